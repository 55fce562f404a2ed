"""Which updates moved a value, or the gap between two? Loss Change Allocation (Lan et al. 2019), for a value."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from tmpb_probe.probes.networks import Model
from tmpb_probe.probes.pooling import probe
from tmpb_probe.probes.result import Result, ratio
from tmpb_probe.probes.states import Gap, chosen_gap, door_step_cells, door_step_keys, evenly
from tmpb_probe.probes.steps import CLASSES, CODES, MEMBERS, Steps, Window
from tmpb_probe.probes.table import Table, text

from tmpb_probe.arrays import Array, spans
from tmpb_probe.errors import Undefined
from tmpb_probe.parallel import ordered_map
from tmpb_probe.recording.reader import Recording
from tmpb_probe.settings import EPISODIC_RULES

_CREDITS = (*(f"{name}_credit" for name in CLASSES), "carry_credit", "summed_sizes", "residual", "residual_fraction")
_POINTS, _MORE_POINTS, _TOLERANCE = 4, 64, 2e-4


def _describe(result: Result) -> str:
    sentence = f"{result.about.get('gap')} changed by {result.need('gap_change'):+.3g}"
    credits = {name: result.metrics[f"{name}_credit"] for name in ("peak", "end", "quiet", "steady", "carry")}
    parts = [f"{name} {credit:+.3g}" for name, credit in credits.items() if credit]
    if not parts:
        return sentence + "."
    cells = result.tables["steps"]
    top = cells.where([np.nanargmax(np.abs(cells["credit"]))]).rows()[0]
    where = f"step {top['step']}" + (f" of door {top['door']}" if "door" in top else "")
    sentence += f": {', '.join(parts)}, residual {text(result.need('residual'), 2)}"
    return f"{sentence}. The largest mover is {where}, with {top['credit']:+.3g}."


@probe(channels=("update", "weights"), describe=_describe)
def credit(
    run: Recording,
    *,
    window: Window = None,
    peak_threshold: float | None = None,
    model: Any = None,
    state: str | int | None = None,
    versus: str | int | None = None,
) -> Result:
    """An update's credit is Δθₜ · ḡ, with ḡ the gap's gradient averaged along the optimizer step that applied it."""
    steps, gap = Steps(run, window, peak_threshold), chosen_gap(run, state, versus)
    result = Result(window=steps.window, about={"gap": gap.name})
    with result.defining("gap_change", "gap_start", "gap_end", *_CREDITS):
        network = Model(run, model)
        start, end = (
            network.values(np.array([run.weights_at(steps.first), run.weights_at(steps.last)]), gap.states) @ gap.signs
        )
        result.put({"gap_change": end - start, "gap_start": start, "gap_end": end})
        steps.require_updates()
        run.require("update")
        if run.every > 1:
            raise Undefined("credit needs every update; record with --every 1")
        allocator = _Allocator(steps, network, gap)
        _roll_up(steps, allocator, result)
    return result


class _Part(NamedTuple):
    """The credits of consecutive steps, or of the carries of consecutive episodes."""

    rows: slice
    by_row: Array
    by_weight: Array
    is_carry: bool = False


class _Allocator:
    def __init__(self, steps: Steps, model: Model, gap: Gap) -> None:
        self._steps, self._run, self._signs = steps, steps.run, gap.signs
        self._network, self.columns = model.at(gap.states).narrowed()

    def parts(self) -> Iterator[_Part]:
        if self._run.settings.get("rule") in EPISODIC_RULES and "task_digest" in self._run.details:
            for parts in self._run.map_blocks("weights", slice(self._steps.first, self._steps.last), self._of_episodes):
                yield from parts
        else:
            yield from ordered_map(lambda block: self._of_online_steps(*block), self._online_blocks())

    def _mean_gradient(self, path: Array) -> Array:
        """ḡ between consecutive rows of weights. A step that crosses a kink of a ReLU may need more points."""
        start, change = path[:-1], np.diff(path, axis=0)
        gradient = self._midpoint_rule(start, change, _POINTS)
        terms = gradient * change
        missed = np.diff(self._network.values(path) @ self._signs) - terms.sum(1)
        if (rough := np.abs(missed) > _TOLERANCE * np.abs(terms).sum(1) + 1e-12).any():
            gradient[rough] = self._midpoint_rule(start[rough], change[rough], _MORE_POINTS)
        return gradient

    def _midpoint_rule(self, start: Array, change: Array, points: int) -> Array:
        means = []
        for rows in spans(0, len(start), 32 * points * start.shape[1]):
            along = start[rows] + ((np.arange(points) + 0.5) / points)[:, None, None] * change[rows]
            means.append(
                self._network.gradient(along.reshape(-1, along.shape[-1]), self._signs).reshape(along.shape).mean(0)
            )
        return np.concatenate(means)

    def _of_episodes(self, episodes: slice, weights: Array) -> list[_Part]:
        run, starts = self._run, self._run.episode_starts[episodes.start : episodes.stop + 1]
        after = run.read("weights", slice(episodes.stop, episodes.stop + 1))
        gradient = self._mean_gradient(np.concatenate([weights[:, self.columns], after[:, self.columns]]))

        def of_steps(rows: slice, update: Array) -> _Part:
            own = np.repeat(gradient, np.diff(starts.clip(rows.start, rows.stop)), axis=0)
            return _part(rows, np.multiply(own, update[:, self.columns], out=own))

        parts = list(run.map_blocks("update", slice(starts[0], starts[-1]), of_steps))
        if "carry" in run:
            parts.append(
                _part(episodes, run.read("carry", episodes)[:, self.columns] * gradient)._replace(is_carry=True)
            )
        return parts

    def _online_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Each step is an optimizer step, so summing the updates retraces the path of the weights."""
        weights = self._run.weights_at(self._steps.first)[None, self.columns]
        for rows, update in self._run.map_blocks(
            "update", self._steps.rows, lambda rows, u: (rows, u[:, self.columns])
        ):
            weights = np.concatenate([weights[-1:], update]).cumsum(0)
            yield rows, weights

    def _of_online_steps(self, rows: slice, path: Array) -> _Part:
        return _part(rows, np.diff(path, axis=0) * self._mean_gradient(path))


def _part(rows: slice, terms: Array) -> _Part:
    return _Part(rows, terms.sum(1), terms.sum(0))


def _roll_up(steps: Steps, allocator: _Allocator, result: Result) -> None:
    run, longest = steps.run, int(np.diff(steps.starts).max())
    by_step, carries = np.empty(len(steps.codes)), np.zeros(steps.last - steps.first)
    by_weight = np.zeros(run.shapes["weights"][1])
    for part in allocator.parts():
        into, first = (carries, steps.first) if part.is_carry else (by_step, steps.rows.start)
        into[part.rows.start - first : part.rows.stop - first] = part.by_row
        by_weight[allocator.columns] += part.by_weight

    by_episode = np.array(
        [np.add.reduceat(np.where(steps.codes == code, by_step, 0), steps.starts[:-1]) for code in CODES]
    )
    by_class = dict(zip(CLASSES, MEMBERS @ by_episode, strict=True)) | ({"carry": carries} if "carry" in run else {})
    for name in CLASSES:
        with result.defining(f"{name}_credit"):
            steps.require(name)
            result.put({f"{name}_credit": by_class[name].sum()})
    sizes, residual = (
        np.abs(by_step).sum() + np.abs(carries).sum(),
        result.need("gap_change") - by_step.sum() - carries.sum(),
    )
    result.put({"carry_credit": carries.sum(), "summed_sizes": sizes, "residual": residual})
    result.measure("residual_fraction", ratio, abs(residual), sizes, "the summed size of the credits")

    totals, counts = np.zeros((2, longest * max(1, len(run.doors))))
    for rows in spans(steps.rows.start, steps.rows.stop, 32):
        cells = door_step_cells(run, rows, longest)
        totals += np.bincount(cells, by_step[rows.start - steps.rows.start :][: len(cells)], len(totals))
        counts += np.bincount(cells, None, len(totals))
    result.tables["steps"] = Table(door_step_keys(run, np.flatnonzero(counts), longest), {"credit": totals[counts > 0]})
    episodes, total = np.arange(steps.first, steps.last), by_episode.sum(0) + carries
    result.tables["episodes"] = Table({"episode": episodes}, {"credit": total})
    shown = evenly(np.arange(len(episodes) + 1), 201)
    running = {name: np.append(0, credits.cumsum())[shown] for name, credits in (by_class | {"total": total}).items()}
    result.tables["course"] = Table({"episode": steps.first + shown}, running)
    layer, unit = run["weight_layer"], run["weight_unit"]
    result.tables["weights"] = Table(
        {"weight": np.arange(len(unit))}, {"layer": layer, "unit": unit, "credit": by_weight}, True
    )
    if unit.max() >= 0:
        by_unit = np.bincount(unit + 1, by_weight)  # unit −1 gathers the weights of no unit
        result.tables["units"] = Table({"unit": np.arange(-1, len(by_unit) - 1)}, {"credit": by_unit}, True)
