"""Where in a sweep do most seeds prefer the worse door?"""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.preference import VOID_FRACTION, preferences
from tmpb_probe.probes.core.report import Report
from tmpb_probe.probes.core.result import optimizer_caveat
from tmpb_probe.probes.core.table import (
    MOST_DOORS,
    Table,
    notable,
    plain,
    settings_text,
    with_interval,
)
from tmpb_probe.recording.reader import PathLike
from tmpb_probe.sweeps.store import Sweep, load_sweep

_MOST_SHOWN = 300


def zone(sweep: Sweep | PathLike, metrics: Sequence[str] = ()) -> "Zone":
    """The inverted fraction of each cell, and the stretches where it is above one half.

    `metrics` names those of the sweep to show and draw; by default, the first of each probe.
    """
    if isinstance(sweep, Recording | list):
        raise BadInput("zone takes one sweep; make it with tp.sweep")
    return Zone(sweep if isinstance(sweep, Sweep) else load_sweep(sweep), metrics)


class Zone(Report):
    """`cells` and `zones` are lists of dicts, as in the JSON. Zones run along λ, or else the first numeric axis."""

    name = "zone"

    def __init__(self, sweep: Sweep, metrics: Sequence[str] = ()) -> None:
        self.sweep, self.axes, self.seeds = (
            sweep,
            sweep.axes,
            sweep["diverged"].shape[-1],
        )
        self.numeric = [
            name for name, values in self.axes.items() if not isinstance(values[0], str)
        ]
        self.along = next(
            (name for name in (*self.numeric, *self.axes) if len(self.axes[name]) > 1),
            None,
        )
        self.ranked = len(sweep.doors) > 1
        self.inverted, tied = preferences(
            sweep["value"], sweep["true_value"][..., None, :]
        )
        tied &= self.ranked  # equal values are a tie only between doors
        self.void = (tied | sweep["diverged"]).mean(-1) > VOID_FRACTION
        known = [
            name
            for name in ("rms_error", "mean_rms_error", *sweep.metrics)
            if name in sweep.arrays
        ]
        for name in set(metrics) - set(known):
            raise BadInput(
                f"the sweep has no metric {name!r}; it has {', '.join(known)}"
            )
        flags = sweep.header["details"].get(
            "yes_or_no", ()
        )  # their fractions are over all seeds
        self._samples = {name: sweep[name] for name in known}
        self._samples |= {
            name: np.where(sweep["diverged"], 0, sweep[name]) for name in flags
        }
        self.means = {
            name: _mean_and_interval(samples, name in flags)
            for name, samples in self._samples.items()
        }
        self.shown_metrics = list(metrics) or self._headline_metrics()
        self.cells = self._cells(tied)
        self.zones = self._zones() if self.ranked else []
        self.tables = {
            "cells": Table.of_rows([_flat(cell) for cell in self.cells]),
            "zones": Table.of_rows(self.zones),
        }
        if "checkpoint_value" in sweep.arrays and self.ranked:
            self.tables["checkpoints"] = self._checkpoints()

    def _point(self, index: tuple[int, ...]) -> dict[str, Any]:
        return {
            name: values[k]
            for (name, values), k in zip(self.axes.items(), index, strict=True)
        }

    def _cells(self, tied: Array) -> list[dict[str, Any]]:
        sweep, hits, common = self.sweep, self.inverted.sum(-1), self.sweep.settings
        low, high = statistics.wilson(hits, self.seeds)
        by_door = sweep["value"].swapaxes(-1, -2)[..., : len(sweep.doors), :]
        values, (value_low, value_high) = (
            statistics.mean(by_door),
            statistics.bootstrap(by_door),
        )
        cells = []
        for at in np.ndindex(hits.shape):
            cell = {
                name: common.get(name) for name in ("lambda", "opt", "rule")
            } | self._point(at)
            cell |= {
                "seeds": self.seeds,
                "diverged": sweep["diverged"][at].sum(),
                "inverted_fraction": None,
            }
            if self.ranked:
                cell |= {
                    "inverted_fraction": hits[at] / self.seeds,
                    "interval": (low[at], high[at]),
                    "tied": tied[at].sum(),
                }
            cell["values"] = dict(zip(sweep.doors, values[at], strict=True))
            cell["value_intervals"] = dict(
                zip(
                    sweep.doors,
                    np.array([value_low[at], value_high[at]]).T,
                    strict=True,
                )
            )
            cell["true_values"] = dict(
                zip(sweep.doors, sweep["true_value"][at], strict=False)
            )
            cell["metrics"] = {
                name: middle[at] for name, (middle, _, _) in self.means.items()
            }
            cell["metric_seeds"] = {
                name: (~np.isnan(samples[at])).sum()
                for name, samples in self._samples.items()
            }
            cell["intervals"] = {
                name: (below[at], above[at])
                for name, (_, below, above) in self.means.items()
            }
            cells.append(plain(cell))
        return cells

    def _zones(self) -> list[dict[str, Any]]:
        along = self.along if self.along in self.numeric else "lambda"
        lines: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
        for cell in sorted(self.cells, key=lambda cell: position(cell[along])):
            fixed = {name: cell[name] for name in ("opt", *self.axes) if name != along}
            lines.setdefault(tuple(fixed.items()), []).append(cell)
        zones = []
        for others, line in lines.items():
            for inside, group in groupby(
                line, lambda cell: cell["inverted_fraction"] > 0.5
            ):
                if inside:
                    stretch = [cell[along] for cell in group]
                    zones.append(
                        {
                            **dict(others),
                            "axis": along,
                            "start": stretch[0],
                            "stop": stretch[-1],
                        }
                    )
        return zones

    @cached_property
    def checkpoint_counts(self) -> Array:
        """The inverted, tied and diverged runs, each as axes × checkpoint."""
        values, truth = (
            self.sweep["checkpoint_value"],
            self.sweep["true_value"][..., None, None, :],
        )
        return np.asarray(
            np.sum([*preferences(values, truth), np.isnan(values[..., 0])], -2)
        )

    def _checkpoints(self) -> Table:
        hits, tied, lost = self.checkpoint_counts
        fractions, (low, high) = hits / self.seeds, statistics.wilson(hits, self.seeds)
        index = np.indices(fractions.shape).reshape(fractions.ndim, -1)
        keys = {
            name: np.array(values)[at]
            for (name, values), at in zip(self.axes.items(), index, strict=False)
        }
        columns = {
            "inverted_fraction": fractions,
            "low": low,
            "high": high,
            "tied": tied,
            "diverged": lost,
        }
        return Table(
            keys | {"episode": self.sweep["checkpoint_episode"].ravel()},
            {n: c.ravel() for n, c in columns.items()},
        )

    def label(self) -> str:
        seeds = "one seed" if self.seeds == 1 else f"{self.seeds} seeds"
        return (
            f"{settings_text(notable(self.sweep.settings, 'lambda'))}; {seeds} a cell"
        )

    def heading(self) -> str:
        return f"zone: {self.label()}"

    def _headline_metrics(self) -> list[str]:
        """The first metric of each probe; in a task with no doors to rank, the error too."""
        firsts = [
            next((m for m in self.sweep.metrics if m.startswith(f"{p}_")), "")
            for p in self.sweep.header["details"]["probes"]
        ]
        errors = (
            []
            if self.ranked
            else [
                name for name in ("mean_rms_error", "rms_error") if name in self.means
            ][:1]
        )
        return [
            name
            for name in (*errors, *firsts)
            if name and np.isfinite(self.means[name][0]).any()
        ]

    @property
    def summary(self) -> str:
        lost, tied = (
            sum(cell.get(name, 0) for cell in self.cells)
            for name in ("diverged", "tied")
        )
        trouble = f"{lost:,} of {self.seeds * len(self.cells):,} runs diverged"
        if not self.ranked:
            hint = (
                ""
                if self.shown_metrics
                else " True values are unknown; add --probe values to compare with returns."
            )
            return f"The task has no two doors to rank, so there is no zone.{hint} {trouble}; means leave those out."
        if lost or tied:
            trouble += f" and {tied:,} tied; neither counts as inverted, and means leave out the former"
        if self.void.any():
            trouble += f". In {self.void.sum():,} of {len(self.cells):,} cells that is over {VOID_FRACTION:.0%} of the runs"
        if not self.zones:
            return f"In no cell do most seeds prefer a worse door. {trouble}."
        more = (
            f", in {len(self.zones) - 6} more stretches" if len(self.zones) > 6 else ""
        )
        where = "; ".join(map(_zone_text, self.zones[:6]))
        return f"Most seeds prefer a worse door at {where}{more}, and nowhere else. {trouble}."

    def _shown_row(self, cell: dict[str, Any]) -> dict[str, Any]:
        row = {name: str(cell[name]).lower() for name in self.axes or ("lambda",)}
        if self.ranked:
            row["inverted [95%]"] = with_interval(
                cell["inverted_fraction"], cell["interval"], 2
            )
        row |= {name: cell[name] for name in ("tied", "diverged") if name in cell}
        row |= {
            f"V({door})": value
            for door, value in list(cell["values"].items())[:MOST_DOORS]
        }
        for name in self.shown_metrics:
            count = cell["metric_seeds"][name]
            fewer = f" ({count} seeds)" if 0 < count < self.seeds else ""
            row[name] = (
                with_interval(cell["metrics"][name], cell["intervals"][name]) + fewer
            )
        return row

    def shown(self) -> list[Table | str]:
        parts: list[Table | str] = [
            Table.of_rows(list(map(self._shown_row, self.cells[:_MOST_SHOWN])))
        ]
        if len(self.cells) > _MOST_SHOWN:
            parts.append(
                f"These are the first {_MOST_SHOWN} of {len(self.cells):,} cells; --csv has all."
            )
        if len(self.sweep.doors) > MOST_DOORS:
            parts.append(
                f"These are the first {MOST_DOORS} of {len(self.sweep.doors):,} doors; --csv has all."
            )
        return [*parts, self.summary, *optimizer_caveat(self.axes.get("opt", ()))]

    def main_table(self) -> Table:
        return self.tables["cells"]

    def as_dict(self) -> dict[str, Any]:
        later = (
            {"checkpoints": self.tables["checkpoints"]}
            if "checkpoints" in self.tables
            else {}
        )
        return {
            "cells": self.cells,
            "zones": self.zones,
            **later,
            "summary": self.summary,
            "settings": self.sweep.settings,
        }


def position(value: float | None) -> float:
    """Where a value lies on a numeric axis: no clip is an infinite one."""
    return np.inf if value is None else value


def _mean_and_interval(samples: Array, yes_or_no: bool) -> tuple[Array, Array, Array]:
    if not yes_or_no:
        return statistics.mean(samples), *statistics.bootstrap(samples)
    present = ~np.isnan(samples)
    hits, counts = np.where(
        present.any(-1), [np.nansum(samples, -1), present.sum(-1)], np.nan
    )
    return statistics.mean(samples), *statistics.wilson(hits, counts)


def _zone_text(found: dict[str, Any]) -> str:
    others = {
        name: value
        for name, value in found.items()
        if name not in ("axis", "start", "stop")
    }
    stop = (
        "" if found["stop"] == found["start"] else f" to {position(found['stop']):.10g}"
    )
    return f"{settings_text({found['axis']: found['start']})}{stop} ({settings_text(others)})"


def _flat(cell: dict[str, Any]) -> dict[str, Any]:
    row = {
        name: value
        for name, value in cell.items()
        if not isinstance(value, dict | list)
    }
    row |= dict(
        zip(("inverted_low", "inverted_high"), cell.get("interval", ()), strict=False)
    )
    for door, value in cell["values"].items():
        low, high = cell["value_intervals"][door]
        row |= {
            f"V({door})": value,
            f"V({door})_low": low,
            f"V({door})_high": high,
            f"true({door})": cell["true_values"][door],
        }
    for name, value in cell["metrics"].items():
        row |= {
            name: value,
            f"{name}_low": cell["intervals"][name][0],
            f"{name}_high": cell["intervals"][name][1],
        }
        row[f"{name}_seeds"] = cell["metric_seeds"][name]
    return row
