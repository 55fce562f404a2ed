"""What `zone` reports of each cell of a sweep, at the end and during training."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.preference import Tally
from tmpb_probe.probes.core.table import Table, plain
from tmpb_probe.sweeps.store import Sweep

_ALWAYS_NAMED = ("lambda", "opt", "rule")


class Estimate(NamedTuple):
    """A mean or a fraction with its 95% interval, and the seeds that it rests on."""

    value: float
    low: float
    high: float
    seeds: int

    @property
    def interval(self) -> tuple[float, float]:
        return self.low, self.high

    def text(self) -> str:
        """The value and its interval, to two decimals."""
        return f"{self.value:z.2f} [{self.low:z.2f}, {self.high:z.2f}]"

    def columns(self, name: str) -> dict[str, float]:
        """The value and the interval's ends, as the columns of a table."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


class Estimates(NamedTuple):
    """An `Estimate` for each place in an array."""

    value: Array
    low: Array
    high: Array
    seeds: Array

    @staticmethod
    def of_means(samples: Array) -> "Estimates":
        """Over the last axis, which is that of seeds, without NaN."""
        low, high = statistics.t_interval(samples)
        seeds = (~np.isnan(samples)).sum(-1)
        return Estimates(statistics.mean(samples), low, high, seeds)

    @staticmethod
    def of_fractions(answers: Array) -> "Estimates":
        """The same for answers of 1 or 0."""
        seeds = (~np.isnan(answers)).sum(-1)
        asked = np.where(seeds > 0, seeds, np.nan)
        hits = np.where(seeds > 0, np.nansum(answers, -1), np.nan)
        low, high = statistics.wilson(hits, asked)
        return Estimates(hits / asked, low, high, seeds)

    def at(self, index: tuple[int, ...]) -> Estimate:
        """The estimate at one place."""
        return Estimate(*(array[index].item() for array in self))

    def columns(self, name: str) -> dict[str, Array]:
        """The values and the intervals' ends, as the columns of a table."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


@dataclass(frozen=True)
class Cell:
    """One setting of a sweep. Means leave out the runs that diverged or collapsed."""

    settings: dict[str, Any]
    seeds: int
    diverged: int
    collapsed: int
    tied: int
    in_zone: bool
    inverted: Estimate | None  # None where there are no two doors to rank
    values: dict[str, Estimate]  # by door
    true_values: dict[str, float]
    chosen: dict[str, Estimate]  # by door; empty unless the learner chooses
    metrics: dict[str, Estimate]

    def as_dict(self) -> dict[str, Any]:
        """The cell as it is in the JSON."""
        entry = self._counts()
        if self.inverted:
            entry["interval"] = self.inverted.interval
        entry["values"] = _values(self.values)
        entry["value_intervals"] = _intervals(self.values)
        entry["true_values"] = self.true_values
        if self.chosen:
            entry["chosen_fractions"] = _values(self.chosen)
            entry["chosen_intervals"] = _intervals(self.chosen)
        entry["metrics"] = _values(self.metrics)
        entry["metric_seeds"] = {
            name: metric.seeds for name, metric in self.metrics.items()
        }
        entry["intervals"] = _intervals(self.metrics)
        return dict(plain(entry))

    def as_row(self) -> dict[str, Any]:
        """The cell as it is in the CSV."""
        row = self._counts()
        if self.inverted:
            row["inverted_low"] = self.inverted.low
            row["inverted_high"] = self.inverted.high
        for door, value in self.values.items():
            row |= value.columns(f"V({door})")
            row[f"true({door})"] = self.true_values[door]
        for door, fraction in self.chosen.items():
            row |= fraction.columns(f"chosen({door})")
        for name, metric in self.metrics.items():
            row |= metric.columns(name)
            row[f"{name}_seeds"] = metric.seeds
        return dict(plain(row))

    def _counts(self) -> dict[str, Any]:
        counts = self.settings | {
            "seeds": self.seeds,
            "diverged": self.diverged,
            "collapsed": self.collapsed,
            "inverted_fraction": None,
        }
        if self.inverted:
            counts["inverted_fraction"] = self.inverted.value
            counts["tied"] = self.tied
        return counts


def _values(estimates: dict[str, Estimate]) -> dict[str, float]:
    return {name: estimate.value for name, estimate in estimates.items()}


def _intervals(estimates: dict[str, Estimate]) -> dict[str, tuple[float, float]]:
    return {name: estimate.interval for name, estimate in estimates.items()}


def metric_estimates(sweep: Sweep) -> dict[str, Estimates]:
    """Each number that the sweep keeps of a run, over the seeds of each cell."""
    estimates = {}
    for name in ("rms_error", "mean_rms_error", "lost_return", *sweep.metrics):
        if name in sweep.yes_or_no:
            # As with the inverted fraction, a run that failed counts as a no.
            failed = sweep.left_out
            counted = failed & ~failed.all(-1, keepdims=True)
            answers = np.where(counted, 0, sweep.sound(name))
            estimates[name] = Estimates.of_fractions(answers)
        elif name in sweep.arrays:
            estimates[name] = Estimates.of_means(sweep.sound(name))
    return estimates


def cells_of(sweep: Sweep, tally: Tally, metrics: dict[str, Estimates]) -> list[Cell]:
    """The cells in the order of the sweep's arrays."""
    axes = sweep.axes
    common = {name: sweep.settings.get(name) for name in _ALWAYS_NAMED}
    doors = list(enumerate(sweep.doors))
    ranked = len(doors) > 1
    seeds = np.full(tally.inverted.shape, tally.seeds)
    inverted = Estimates(tally.fraction, *tally.interval, seeds)
    in_zone = tally.in_zone
    values = _by_door(sweep, "value")
    chosen = _by_door(sweep, "chosen_fraction")

    cells = []
    for at in np.ndindex(seeds.shape):
        point = {name: axes[name][k] for name, k in zip(axes, at, strict=True)}
        cell = Cell(
            settings=common | point,
            seeds=tally.seeds,
            diverged=int(tally.diverged[at]),
            collapsed=int(tally.collapsed[at]),
            tied=int(tally.tied[at]),
            in_zone=bool(in_zone[at]),
            inverted=inverted.at(at) if ranked else None,
            values=_each_at(values, at),
            true_values={door: float(sweep["true_value"][at][k]) for k, door in doors},
            chosen=_each_at(chosen, at),
            metrics=_each_at(metrics, at),
        )
        cells.append(cell)
    return cells


def _each_at(named: dict[str, Estimates], at: tuple[int, ...]) -> dict[str, Estimate]:
    return {name: estimates.at(at) for name, estimates in named.items()}


def _by_door(sweep: Sweep, name: str) -> dict[str, Estimates]:
    if name not in sweep.arrays:
        return {}
    by_seed = sweep.sound(name)
    return {
        door: Estimates.of_means(by_seed[..., k]) for k, door in enumerate(sweep.doors)
    }


def checkpoint_table(sweep: Sweep, tally: Tally) -> Table:
    """One row for each cell and checkpoint."""
    columns = tally.columns()
    if "checkpoint_chosen_fraction" in sweep.arrays:
        for k, door in enumerate(sweep.doors):
            chosen = sweep.sound("checkpoint_chosen_fraction")[..., k].swapaxes(-1, -2)
            columns |= Estimates.of_means(chosen).columns(f"chosen({door})")
        lost = sweep.sound("checkpoint_lost_return").swapaxes(-1, -2)
        columns |= Estimates.of_means(lost).columns("lost_return")

    shape = tally.inverted.shape
    positions = np.indices(shape).reshape(len(shape), -1)
    keys = {
        name: np.array(values)[positions[dimension]]
        for dimension, (name, values) in enumerate(sweep.axes.items())
    }
    keys["episode"] = sweep["checkpoint_episode"].ravel()
    return Table(keys, {name: column.ravel() for name, column in columns.items()})
