"""Which updates moved a value, or the gap between two? Loss Change Allocation (Lan et al. 2019), for a value."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.errors import Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.parallel import ordered_map
from tmpb_probe.probes.core.networks import Model
from tmpb_probe.probes.core.pooling import probe
from tmpb_probe.probes.core.result import Result, ratio
from tmpb_probe.probes.core.states import (
    Gap,
    chosen_gap,
    door_step_cells,
    door_step_keys,
)
from tmpb_probe.probes.core.steps import CLASSES, Steps, Window
from tmpb_probe.probes.core.table import Table, text

_CREDITS = (
    *(f"{name}_credit" for name in CLASSES),
    "carry_credit",
    "summed_sizes",
    "residual",
    "residual_fraction",
)
_POINTS, _PIECES, _MOST_SPLITS = 4, 4, 12
_TOLERANCE, _ROUNDING = 3e-4, 1e-11


def _describe(result: Result) -> str:
    sentence = f"{result.about.get('gap')} changed by {result.need('gap_change'):+.3g}"
    credits = {
        name: result.metrics[f"{name}_credit"]
        for name in ("peak", "end", "quiet", "steady", "carry")
    }
    parts = [f"{name} {credit:+.3g}" for name, credit in credits.items() if credit]
    if not parts:
        return sentence + "."
    cells = result.tables["steps"]
    top = cells.where([np.nanargmax(np.abs(cells["credit"]))]).rows()[0]
    where = f"step {top['step']}" + (f" of door {top['door']}" if "door" in top else "")
    sentence += f": {', '.join(parts)}, residual {text(result.need('residual'), 2)}"
    return f"{sentence}. Among the steps, the largest mover is {where}, with {top['credit']:+.3g}."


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
    result = steps.new_result(gap=gap.name)
    with result.defining("gap_change", "gap_start", "gap_end", *_CREDITS):
        network = Model(run, model)
        start, end = (
            network.values(
                np.array([run.weights_at(steps.first), run.weights_at(steps.last)]),
                gap.states,
            )
            @ gap.signs
        )
        result.put({"gap_change": end - start, "gap_start": start, "gap_end": end})
        steps.require_updates()
        run.require("update")
        if run.every > 1:
            raise Undefined("credit needs every update; record with --every 1")
        by_step, carries, by_weight = _Allocator(steps, network, gap).credits()
        _sum_by_class(steps, by_step, carries, result)
        result.tables |= {
            "steps": _by_door_and_step(steps, by_step),
            **_by_weight_and_unit(run, by_weight),
        }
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

    def credits(self) -> tuple[Array, Array, Array]:
        """By step, by episode's carry, and by weight."""
        steps, by_weight = self._steps, np.zeros(self._run.shapes["weights"][1])
        by_step, carries = (
            np.empty(len(steps.codes)),
            np.zeros(steps.last - steps.first),
        )
        for part in self._parts():
            into, first = (
                (carries, steps.first) if part.is_carry else (by_step, steps.rows.start)
            )
            into[part.rows.start - first : part.rows.stop - first] = part.by_row
            by_weight[self.columns] += part.by_weight
        return by_step, carries, by_weight

    def _parts(self) -> Iterator[_Part]:
        if self._run.header.episodic:
            for parts in self._run.map_blocks(
                "weights", slice(self._steps.first, self._steps.last), self._of_episodes
            ):
                yield from parts
        else:
            yield from ordered_map(
                lambda block: self._of_online_steps(*block), self._online_blocks()
            )

    def _mean_gradient(self, path: Array) -> Array:
        """ḡ between consecutive rows of weights."""
        rise = np.diff(self._network.values(path) @ self._signs)
        return self._average(
            path[:-1],
            np.diff(path, axis=0),
            rise,
            _TOLERANCE * np.abs(rise),
            _MOST_SPLITS,
        )

    def _average(
        self, start: Array, change: Array, rise: Array, allowed: Array, splits: int
    ) -> Array:
        """The midpoint rule. A stretch where it misses the gap's rise, as at a ReLU's kink, is cut into pieces."""
        gradient, width = np.empty_like(start), start.shape[1]
        for rows in spans(0, len(start), 32 * _POINTS * width):
            along = _along(
                start[rows], change[rows], (np.arange(_POINTS) + 0.5) / _POINTS
            )
            gradient[rows] = (
                self._network.gradient(along.reshape(-1, width), self._signs)
                .reshape(along.shape)
                .mean(0)
            )
        missed = np.abs(rise - np.einsum("ij,ij->i", gradient, change))
        rough = (
            np.flatnonzero(missed > allowed + _ROUNDING) if splits else np.empty(0, int)
        )
        for cut in (rough[part] for part in spans(0, len(rough), 32 * _PIECES * width)):
            ends = _along(start[cut], change[cut], np.linspace(0, 1, _PIECES + 1))
            rises = np.diff(
                (self._network.values(ends.reshape(-1, width)) @ self._signs).reshape(
                    _PIECES + 1, -1
                ),
                axis=0,
            )
            pieces = (
                ends[:-1].reshape(-1, width),
                np.diff(ends, axis=0).reshape(-1, width),
                rises.ravel(),
            )
            averages = self._average(
                *pieces, np.tile(allowed[cut] / 2, _PIECES), splits - 1
            )
            gradient[cut] = averages.reshape(_PIECES, -1, width).mean(0)
        return gradient

    def _of_episodes(self, episodes: slice, weights: Array) -> list[_Part]:
        run, starts = (
            self._run,
            self._run.episode_starts[episodes.start : episodes.stop + 1],
        )
        after = run.read("weights", slice(episodes.stop, episodes.stop + 1))
        gradient = self._mean_gradient(
            np.concatenate([weights[:, self.columns], after[:, self.columns]])
        )

        def of_steps(rows: slice, update: Array) -> _Part:
            own = np.repeat(
                gradient, np.diff(starts.clip(rows.start, rows.stop)), axis=0
            )
            return _part(rows, np.multiply(own, update[:, self.columns], out=own))

        parts = list(run.map_blocks("update", slice(starts[0], starts[-1]), of_steps))
        if "carry" in run:
            parts.append(
                _part(
                    episodes, run.read("carry", episodes)[:, self.columns] * gradient
                )._replace(is_carry=True)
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


def _along(start: Array, change: Array, fractions: Array) -> Array:
    return np.asarray(start + fractions[:, None, None] * change)


def _part(rows: slice, terms: Array) -> _Part:
    return _Part(rows, terms.sum(1), terms.sum(0))


def _sum_by_class(steps: Steps, by_step: Array, carries: Array, result: Result) -> None:
    edges = steps.course_edges
    running = {
        name: np.add.reduceat(by_step * steps.mask(name), edges[:-1]).cumsum()
        for name in CLASSES
    }
    carried = np.append(0, carries.cumsum())[
        steps.starts.searchsorted(edges[1:], "right") - 1
    ]
    running["total"] = np.add.reduceat(by_step, edges[:-1]).cumsum() + carried
    running |= {"carry": carried} if "carry" in steps.run else {}
    course = {name: np.append(0, totals) for name, totals in running.items()}
    result.tables["course"] = Table(
        {"episode": np.append(steps.first, steps.course_episodes())}, course
    )
    by_episode = np.add.reduceat(by_step, steps.starts[:-1]) + carries
    result.tables["episodes"] = Table(
        {"episode": np.arange(steps.first, steps.last)}, {"credit": by_episode}
    )

    for name in CLASSES:
        with result.defining(f"{name}_credit"):
            steps.require(name)
            result.put({f"{name}_credit": running[name][-1]})
    sizes, residual = (
        np.abs(by_step).sum() + np.abs(carries).sum(),
        result.need("gap_change") - by_episode.sum(),
    )
    result.put(
        {"carry_credit": carries.sum(), "summed_sizes": sizes, "residual": residual}
    )
    result.measure(
        "residual_fraction",
        ratio,
        abs(residual),
        sizes,
        "the summed size of the credits",
    )
    if abs(residual) > 1e-3 * sizes:
        result.notes.append(
            "The credits miss the gap's change by over 0.1% of their sizes; read them with care."
        )


def _by_door_and_step(steps: Steps, by_step: Array) -> Table:
    run, longest = steps.run, int(np.diff(steps.starts).max())
    totals, counts = np.zeros((2, longest * max(1, len(run.doors))))
    for rows in spans(steps.rows.start, steps.rows.stop, 32):
        cells = door_step_cells(run, rows, longest)
        totals += np.bincount(
            cells, by_step[rows.start - steps.rows.start :][: len(cells)], len(totals)
        )
        counts += np.bincount(cells, None, len(totals))
    return Table(
        door_step_keys(run, np.flatnonzero(counts), longest),
        {"credit": totals[counts > 0]},
        absent=0,
    )


def _by_weight_and_unit(run: Recording, by_weight: Array) -> dict[str, Table]:
    unit = run["weight_unit"]
    columns = {"layer": run["weight_layer"], "unit": unit, "credit": by_weight}
    tables = {
        "weights": Table({"weight": np.arange(len(unit))}, columns, per_seed=True)
    }
    if unit.max() >= 0:
        by_unit = np.bincount(
            unit + 1, by_weight
        )  # unit −1 gathers the weights of no unit
        tables["units"] = Table(
            {"unit": np.arange(-1, len(by_unit) - 1)},
            {"credit": by_unit},
            per_seed=True,
        )
    return tables
