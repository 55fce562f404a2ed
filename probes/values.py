"""What did the learner come to believe, how wrong is it, and what did it choose?"""

from typing import Any

import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.errors import Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.endings import FAILURES, ending_of
from tmpb_probe.probes.core.gaps import contrasted_doors, door_gap
from tmpb_probe.probes.core.networks import Model
from tmpb_probe.probes.core.peaks import PeakChoice
from tmpb_probe.probes.core.pooling import probe
from tmpb_probe.probes.core.preference import preferences
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.returns import observed_returns
from tmpb_probe.probes.core.rows import Rows
from tmpb_probe.probes.core.states import (
    DoorSteps,
    evenly,
    start_states,
    state_keys,
    state_names,
)
from tmpb_probe.probes.core.steps import Steps, Window
from tmpb_probe.probes.core.table import Table, percent, shown_doors, text
from tmpb_probe.tasks.base import TERMINAL

_COURSE_POINTS = 201
_DOOR_METRICS = ("gap", "true_gap", "inverted", "tied")
_NO_TRUTH = "it needs true values, and this task's are unknown"


def _describe(result: Result) -> str:
    metrics = result.metrics
    sentences = []
    if metrics["rms_error"] is not None:
        error = text(metrics["rms_error"], 3)
        sentences.append(
            f"The RMS error against {result.about['reference']} is {error}."
        )
    if metrics["true_gap"] is not None and metrics["gap"] is not None:
        sentences.append(
            f"{result.about['gap']} is {text(metrics['gap'], 3)}, "
            f"and truly {text(metrics['true_gap'], 3)}."
        )
    if metrics["inverted"] is not None:
        sentences.append(_preference_text(metrics["inverted"], metrics["tied"]))
    if "choices" in result.tables and metrics["lost_return"] is not None:
        lost = text(metrics["lost_return"], 3)
        sentences.append(f"The doors chosen lose a return of {lost} an episode.")
    return " ".join(sentences)


def _preference_text(inverted: bool | float, tied: bool | float) -> str:
    if inverted is True:
        return "The run is inverted: it prefers a worse door."
    if tied is True:
        return "The run is tied: it prefers no door."
    if inverted is False:
        return "The run is not inverted."
    sentence = (
        f"{percent(inverted)} of the seeds are inverted (they prefer a worse door)"
    )
    if tied:
        sentence += f", and {percent(tied)} are tied"
    return f"{sentence}."


@probe(channels=("weights",), describe=_describe)
def values(
    run: Recording,
    *,
    window: Window = None,
    peak_threshold: float | None = None,
    peaks: PeakChoice = "reward",
    model: Any = None,
) -> Result:
    """The last estimates, against true values or else against observed returns."""
    steps = Steps(run, window, peak_threshold, peaks)
    has_truth = "true_value" in run
    reference = "true values" if has_truth else "observed returns"
    result = steps.new_result(classed=False, reference=reference)
    result.headline = ("gap", "true_gap", "inverted", "rms_error", "online_rms_error")
    starts = start_states(run)

    with result.defining("rms_error", "mean_rms_error", "start_value", *_DOOR_METRICS):
        network = Model(run, model)
        weights = run.weights_at(steps.last)[None]
        result.put({"start_value": _start_value(steps, network, weights)})
        with result.defining(*_DOOR_METRICS):
            _put_doors(result, network, weights, starts)
        if not has_truth:
            raise Undefined(_NO_TRUTH)
        _put_rms_error(result, steps, network, weights)
        _put_course(result, steps, network, starts)
    if not has_truth:
        result.notes.append(
            "True values are unknown, so errors are against observed returns, "
            "whose own spread they include."
        )
        del result.reasons["rms_error"]
        with result.defining("rms_error", "online_rms_error"):
            _put_returns(result, steps, model)
    result.measure("late_abs_td_error", _late_abs_td_error, steps)
    with result.defining("lost_return"):
        _put_choices(result, steps, starts)
    return result


def _start_value(steps: Steps, model: Model, weights: Array) -> float:
    """The mean estimate of the states where the window's episodes start."""
    first_states = steps.run.take("state", steps.rows.start + steps.starts[:-1])
    states, counts = np.unique(first_states, return_counts=True)
    return float(model.values(weights, states)[0] @ counts / counts.sum())


def _put_doors(
    result: Result, model: Model, weights: Array, starts: dict[int, int]
) -> None:
    run = model.run
    contrast = contrasted_doors(run, starts)
    gap = door_gap(run, starts, contrast)
    result.about |= gap.words()
    result.put({"gap": model.values(weights, gap.states)[0] @ gap.signs})

    states = np.array(list(starts.values()))
    estimates = model.values(weights, states)[0]
    names = {"door": [run.doors[door] for door in starts]}
    result.tables["doors"] = Table(names, {"estimate": estimates})
    if "true_value" not in run:
        raise Undefined(_NO_TRUTH)
    truth = run["true_value"]
    result.tables["doors"].columns["true_value"] = truth[states]
    result.put({"true_gap": truth[gap.states] @ gap.signs})

    ending = ending_of(run)
    if ending in FAILURES:
        raise Undefined(f"the run {ending}")
    inverted, tied = preferences(estimates, truth[states], np.abs(truth).max())
    result.put({"inverted": inverted, "tied": tied})


def _put_rms_error(result: Result, steps: Steps, model: Model, weights: Array) -> None:
    truth = steps.run["true_value"]
    estimates = model.values(weights, np.arange(len(truth)))[0]
    result.put({"rms_error": _rms((estimates - truth)[np.isfinite(truth)])})
    result.postpone(_put_states, steps, estimates)


def _put_states(result: Result, steps: Steps, estimates: Array) -> None:
    truth = steps.run["true_value"]
    states = np.flatnonzero(np.isfinite(truth))
    columns = {
        "estimate": estimates[states],
        "true_value": truth[states],
        "td_error": _td_errors_left(steps, estimates)[states],
    }
    result.tables["states"] = Table(state_keys(steps.run, states), columns)


def _rms(errors: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(errors**2, -1)))


def _td_errors_left(steps: Steps, estimates: Array) -> Array:
    """Each state's mean δ over the window's transitions, under the last weights."""
    run = steps.run
    targets = np.zeros(len(estimates))
    visits = np.zeros(len(estimates))
    for rows in spans(steps.rows.start, steps.rows.stop, 32):
        state = run.read("state", rows)
        following = run.read("next_state", rows)
        later = np.where(following == TERMINAL, 0, estimates[following])
        target = run.read("reward", rows) + later * run.header.gamma
        targets += np.bincount(state, target, len(estimates))
        visits += np.bincount(state, None, len(estimates))
    return np.asarray(targets / visits - estimates)


def _put_course(
    result: Result, steps: Steps, model: Model, starts: dict[int, int]
) -> None:
    """The error and the start values at each snapshot."""
    run = steps.run
    truth = run["true_value"]
    states = np.flatnonzero(np.isfinite(truth))
    shown = _shown_starts(run, starts)
    network = model.at(states)

    def error_and_starts(_: slice, block: Array) -> Array:
        found = []
        for part in spans(0, len(block), 8 * len(states) * (1 + model.units)):
            estimates = network.values(block[part])
            errors = _rms(estimates - truth[states])
            at_starts = estimates[:, states.searchsorted(shown)]
            found.append(np.column_stack([errors, at_starts]))
        return np.concatenate(found)

    episodes = run["snapshot"]
    rows = slice(*episodes.searchsorted([steps.first, steps.last + 1]).tolist())
    course = np.concatenate(list(run.map_blocks("weights", rows, error_and_starts)))
    points = evenly(np.arange(len(course)), _COURSE_POINTS)
    names = ["rms_error", *(f"V({name})" for name in state_names(run, shown))]
    columns = dict(zip(names, course[points].T, strict=True))
    result.tables["course"] = Table({"episode": episodes[rows][points]}, columns)

    if run.every > 1:
        raise Undefined(
            "it needs the weights after every episode; record with --every 1"
        )
    result.put({"mean_rms_error": course[1:, 0].mean()})


def _shown_starts(run: Recording, starts: dict[int, int]) -> Array:
    """The start states of the doors that figures show, or the run's first state."""
    if not starts:
        return run.read("state", slice(1))
    states = np.array(list(starts.values()))
    contrast = run.header.task.contrast
    first = [contrast.peak, contrast.other] if contrast else []
    return np.asarray(states[shown_doors(run["true_value"][states], first)])


def _put_returns(result: Result, steps: Steps, module: Any) -> None:
    """Errors against observed returns: of the last weights, and of the values seen."""
    run = steps.run
    returns = observed_returns(steps)

    def read(name: str) -> Array:
        return np.asarray(run.read(name, steps.rows)[returns.steps])

    columns = {"return": returns.values}
    with result.defining("online_rms_error"):
        columns["online_estimate"] = read("value")
        result.put({"online_rms_error": _rms(read("value") - returns.values)})
    with result.defining("rms_error"):
        states, position = np.unique(read("state"), return_inverse=True)
        model = Model(run, module)
        estimates = model.values(run.weights_at(steps.last)[None], states)[0]
        columns["estimate"] = estimates[position]
        result.put({"rms_error": _rms(columns["estimate"] - returns.values)})
    if "td_error" in run:
        columns["online_td_error"] = read("td_error")

    pairs = DoorSteps(run.doors, read("door") if "door" in run else None, read("t"))
    means = {
        name: pairs.sums(column) / pairs.counts for name, column in columns.items()
    }
    result.tables["steps"] = Table(pairs.keys, means)
    if run.header.module and run.header.module.outputs > 1:
        result.notes.append(
            "A state's value is its largest output, but the returns are those of the "
            "actions taken, so exploration counts as error."
        )
    if len(returns.steps) < steps.starts[-1]:
        result.notes.append(
            "Steps too near a time limit, or the end of the run, to show a whole "
            "return are left out."
        )


def _late_abs_td_error(steps: Steps) -> float:
    """The mean |δ| that the learner saw in the window's last tenth."""
    run = steps.run
    name = "td_error"
    rows = slice(steps.rows.start + steps.last_tenth, steps.rows.stop)
    if "row_td_error" in run:
        name = "row_td_error"
        places = np.array([steps.last_tenth, steps.starts[-1]])
        rows = slice(*Rows(steps).rows_before(places).tolist())
    if rows.start == rows.stop:
        raise Undefined("no batch was trained on in the last tenth of the episodes")
    sums = run.map_blocks(name, rows, lambda _, errors: np.abs(errors).sum(dtype=float))
    return float(sum(sums) / (rows.stop - rows.start))


def _put_choices(result: Result, steps: Steps, starts: dict[int, int]) -> None:
    """How often each door is taken, and how far its true value falls short."""
    run = steps.run
    if len(starts) < 2:
        raise Undefined("there are not two doors to compare")
    door = run.take("door", steps.rows.start + steps.starts[:-1])
    chooses = run.header.own_loop or run.header.settings.get("explore", 1) < 1
    ends = np.unique(np.ceil(steps.course_episodes())).astype(int)
    stretch = ends.searchsorted(np.arange(steps.first, steps.last), "right")
    if chooses:
        _put_chosen_fractions(result, run.doors, door, stretch, ends)
    if "true_value" not in run:
        raise Undefined(_NO_TRUTH)

    worth = run["true_value"][list(starts.values())]
    lost = worth.max() - worth[door]
    result.put({"lost_return": lost.mean()})
    if chooses:
        by_stretch = np.bincount(stretch, lost) / np.bincount(stretch)
        result.tables["losses"] = Table({"episode": ends}, {"lost_return": by_stretch})


def _put_chosen_fractions(
    result: Result, doors: list[str], door: Array, stretch: Array, ends: Array
) -> None:
    """Each episode has its `door`, and a `stretch` that ends at one of `ends`."""
    counts = np.zeros((len(ends), len(doors)))
    np.add.at(counts, (stretch, door), 1)
    keys = {"episode": ends.repeat(len(doors)), "door": np.tile(doors, len(ends))}
    fractions = counts / counts.sum(1, keepdims=True)
    result.tables["choices"] = Table(keys, {"chosen_fraction": fractions.ravel()})
    if "doors" in result.tables:
        result.tables["doors"].columns["chosen_fraction"] = counts.sum(0) / len(door)
