"""Which updates moved a value, or the gap between two?

This is Loss Change Allocation (Lan et al. 2019), applied to a value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.allocation import allocate
from tmpb_probe.probes.core.classes import CLASSES, NAME_OF_CODE, by_class
from tmpb_probe.probes.core.gaps import Gap, chosen_gap
from tmpb_probe.probes.core.networks import Model
from tmpb_probe.probes.core.peaks import PeakChoice
from tmpb_probe.probes.core.pooling import probe
from tmpb_probe.probes.core.result import Result, ratio
from tmpb_probe.probes.core.rows import Rows, by_stretch
from tmpb_probe.probes.core.states import DoorSteps
from tmpb_probe.probes.core.steps import Steps, Window
from tmpb_probe.probes.core.table import Table, text

_METRICS = (
    "gap_change",
    "gap_start",
    "gap_end",
    *(f"{name}_credit" for name in (*CLASSES, "carry", "other")),
    "summed_sizes",
    "residual",
    "residual_fraction",
)
_TOP = 10
_WORRYING_RESIDUAL = 1e-3  # of the summed sizes
_NEGLIGIBLE = 1e-5


@dataclass(frozen=True)
class _Credits:
    """What moved the explained quantity during a window."""

    of_rows: Callable[[slice], Array]
    carry: float
    other: Array  # in the order of time
    other_edges: Array  # how many of those come before each edge of the course


def _describe(result: Result) -> str:
    sentence = f"{result.about.get('gap')} changed by {result.need('gap_change'):+.3g}"
    summed_sizes = result.metrics["summed_sizes"]
    if not summed_sizes:
        return f"{sentence}."
    parts = []
    for name in ("peak", "end", "quiet", "steady", "carry", "other"):
        own = result.metrics[f"{name}_credit"]
        if own is not None and abs(own) > _NEGLIGIBLE * summed_sizes:
            parts.append(f"{name} {own:+.3g}")
    if parts and result.metrics["peak_credit"] is not None:
        sentence += f": {', '.join(parts)}"
    return f"{sentence}. {_largest_mover(result)}."


def _largest_mover(result: Result) -> str:
    cells = result.tables["steps"]
    if "door" not in cells and len(result.runs) == 1:
        top = result.tables["top"].rows()[0]
        return (
            f"Transition {top['transition']} (step {top['step']} of episode "
            f"{top['episode']}, reward {text(top['reward'], 3)}) moved it most, by "
            f"{top['credit']:+.3g}"
        )
    top = cells.where([np.nanargmax(np.abs(cells["credit"]))]).rows()[0]
    where = f"step {top['step']}"
    if "door" in top:
        where += f" of door {top['door']}"
    return f"Among the steps, the largest mover is {where}, with {top['credit']:+.3g}"


@probe(channels=("update", "weights"), describe=_describe)
def credit(
    run: Recording,
    *,
    window: Window = None,
    peak_threshold: float | None = None,
    peaks: PeakChoice = "reward",
    model: Any = None,
    state: str | int | None = None,
    versus: str | int | None = None,
    watch: str | None = None,
) -> Result:
    """How far each transition's updates moved a gap, a value or a watched quantity."""
    rows = Rows(Steps(run, window, peak_threshold, peaks))
    names_states = state is not None or versus is not None
    if watch is not None and names_states:
        raise BadInput("give --watch or --state, not both")
    result = rows.steps.new_result()
    result.headline = ("gap_change", "peak_credit", "steady_credit")
    result.details = () if run.doors else ("top",)

    with result.defining(*_METRICS):
        if watch is not None or (run.header.watches and not names_states):
            credits = _of_watch(rows, _watch_number(run, watch), result)
        else:
            gap = chosen_gap(run, state, versus)
            result.about |= gap.words()
            credits = _of_gap(rows.steps, Model(run, model), gap, result)
        _share_out(rows, credits, result)
    return result


def _watch_number(run: Recording, name: str | None) -> int:
    watches = run.header.watches
    if name is None:
        return 0
    if name in watches:
        return watches.index(name)
    if not watches and run.header.module and run.header.module.not_repeatable:
        raise Undefined(run.header.module.not_repeatable)
    if not watches:
        raise BadInput("this recording watched nothing; give watch= to the Recorder")
    raise BadInput(
        f"nothing named {name!r} was watched, only {', '.join(map(repr, watches))}"
    )


def _put_change(result: Result, start: float, end: float) -> None:
    result.put({"gap_change": end - start, "gap_start": start, "gap_end": end})


def _of_watch(rows: Rows, number: int, result: Result) -> _Credits:
    """The credits that the Recorder stored. A row's is whole, even past the window."""
    run = rows.run
    result.about["gap"] = run.header.watches[number]
    if "watched" not in run:
        raise Undefined("the run ended before its first optimizer step")
    edges = rows.optimizer_steps_before(rows.steps.course_edges)
    first, last = edges[0], edges[-1]

    def at(name: str, step: int) -> float:
        return float(run.read(name, slice(step, step + 1))[:, number].sum())

    def before(step: int) -> float:
        if step == 0:
            return float(run["watched_first"][number])
        return at("watched", step - 1)

    _put_change(result, before(first), before(last))
    rows.steps.require_sizes()
    rows.require_training()
    return _Credits(
        of_rows=lambda span: run.read("row_credit", span)[:, number].astype(float),
        carry=at("carry_credit", first) - at("carry_credit", last),
        other=run.read("other_credit", slice(first, last))[:, number],
        other_edges=edges - first,
    )


def _of_gap(steps: Steps, model: Model, gap: Gap, result: Result) -> _Credits:
    """The credits for any gap, worked out with the model."""
    run = steps.run
    weights = np.array([run.weights_at(steps.first), run.weights_at(steps.last)])
    _put_change(result, *(model.values(weights, gap.states) @ gap.signs))
    found = allocate(steps, model, gap)

    unit = run["weight_unit"]
    columns = {"layer": run["weight_layer"], "unit": unit, "credit": found.by_weight}
    keys = {"weight": np.arange(len(unit))}
    result.tables["weights"] = Table(keys, columns, per_seed=True)
    if unit.max() >= 0:
        by_unit = np.bincount(unit + 1, found.by_weight)
        keys = {"unit": np.arange(-1, unit.max() + 1)}  # −1: the weights of no unit
        result.tables["units"] = Table(keys, {"credit": by_unit}, per_seed=True)

    def of_rows(span: slice) -> Array:
        return found.by_step[span.start - steps.rows.start :][: span.stop - span.start]

    return _Credits(of_rows, found.carry, found.other, steps.course_edges)


def _share_out(rows: Rows, credits: _Credits, result: Result) -> None:
    """Add up the rows' credits by class, over time and by transition."""
    counts = rows.zeros()
    sums = rows.zeros()
    by_step = np.zeros(rows.run.steps)
    uses = np.zeros(rows.run.steps, np.int32)
    summed_sizes = abs(credits.carry) + np.abs(credits.other).sum()
    for block in rows.blocks():
        own = credits.of_rows(block.span)
        counts += block.sums()
        sums += block.sums(own)
        block.add_by_step(by_step, own)
        block.add_by_step(uses, 1)
        summed_sizes += np.abs(own).sum()

    for name, total in by_class(sums.sum(1)).items():
        with result.defining(f"{name}_credit"):
            rows.require(counts, name)
            result.put({f"{name}_credit": total})
    other = credits.other.sum()
    result.put({"carry_credit": credits.carry, "other_credit": other})
    _put_residual(result, sums.sum() + credits.carry + other, summed_sizes)
    result.postpone(_put_course, rows.steps, sums, credits)
    result.postpone(_put_transitions, rows.steps, by_step, uses)


def _put_residual(result: Result, explained: float, summed_sizes: float) -> None:
    residual = result.need("gap_change") - explained
    result.put({"summed_sizes": summed_sizes, "residual": residual})
    what = "the summed size of the credits"
    result.measure("residual_fraction", ratio, abs(residual), summed_sizes, what)
    if abs(residual) > _WORRYING_RESIDUAL * summed_sizes:
        result.notes.append(
            "The credits miss the gap's change by over 0.1% of their sizes; "
            "read them with care."
        )


def _put_course(result: Result, steps: Steps, sums: Array, credits: _Credits) -> None:
    """Running totals. A row counts when it enters, and the carry at once."""
    running = np.pad(by_stretch(sums).cumsum(1), ((0, 0), (1, 0)))
    carry = np.where(steps.course_edges > 0, credits.carry, 0)
    other = np.append(0, credits.other.cumsum())[credits.other_edges]
    columns = by_class(running)
    columns["total"] = running.sum(0) + carry + other
    if credits.carry or "carry" in steps.run:
        columns["carry"] = carry
    if other.any():
        columns["other"] = other
    episodes = {"episode": steps.in_episodes(steps.course_edges)}
    result.tables["course"] = Table(episodes, columns)


def _put_transitions(result: Result, steps: Steps, by_step: Array, uses: Array) -> None:
    """The tables by transition, by episode, and by door and step."""
    run = steps.run
    # A minibatch may replay transitions from before the window.
    earliest_used = int((uses > 0).argmax())
    span = slice(min(earliest_used, steps.rows.start), steps.rows.stop)
    credits = by_step[span]
    episode = steps.run_episodes[span]
    t = run.read("t", span)
    door = run.read("door", span) if "door" in run else None

    pairs = DoorSteps(run.doors, door, t)
    result.tables["steps"] = Table(
        pairs.keys, {"credit": pairs.sums(credits)}, absent=0
    )
    episodes = np.arange(episode.min(), steps.last)
    by_episode = np.bincount(episode, credits)[episodes]
    result.tables["episodes"] = Table({"episode": episodes}, {"credit": by_episode})

    columns = {"episode": episode, "step": t + 1}
    if door is not None:
        columns["door"] = np.array(run.doors, object)[door]
    columns |= _action_columns(run, span)
    columns["reward"] = run.read("reward", span)
    columns["class"] = NAME_OF_CODE.astype(object)[steps.run_codes[span]]
    columns["uses"] = uses[span]
    columns["credit"] = credits
    numbers = {"transition": np.arange(span.start, span.stop)}
    result.tables["transitions"] = Table(numbers, columns, long=True)
    result.tables["top"] = _top(result.tables["transitions"])


def _action_columns(run: Recording, span: slice) -> dict[str, Array]:
    if "action" not in run:
        return {}
    parts = run.read("action", span).T
    if len(parts) == 1:
        return {"action": parts[0]}
    return {f"action_{number}": part for number, part in enumerate(parts)}


def _top(transitions: Table) -> Table:
    """The transitions that moved the quantity most, either way."""
    sizes = np.abs(transitions["credit"])
    count = min(_TOP, len(sizes))
    largest = np.argpartition(-sizes, count - 1)[:count]
    in_order = largest[np.lexsort((largest, -sizes[largest]))]
    columns = transitions.where(in_order).columns
    return Table({"rank": 1 + np.arange(count)}, columns, per_seed=True)
