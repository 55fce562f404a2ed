"""Where in a sweep do most seeds prefer a worse door?"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from tmpb_probe.errors import BadInput
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.preference import VOID_MEANING
from tmpb_probe.probes.core.report import Part, Report
from tmpb_probe.probes.core.result import optimizer_caveat
from tmpb_probe.probes.core.table import (
    Table,
    notable,
    settings_text,
    shown_doors,
    with_interval,
)
from tmpb_probe.probes.paper.cells import (
    Cell,
    cells_of,
    checkpoint_table,
    metric_estimates,
)
from tmpb_probe.probes.paper.inversions import (
    best_doors_of,
    checkpoint_tally,
    final_tally,
)
from tmpb_probe.probes.paper.stretches import stretches
from tmpb_probe.recording.reader import PathLike
from tmpb_probe.sweeps.store import Sweep, load_sweep

_MOST_CELLS_SHOWN = 300
_MOST_STRETCHES_NAMED = 6


def zone(sweep: Sweep | PathLike, metrics: Sequence[str] = ()) -> "Zone":
    """The inverted fraction of each cell, and the stretches where it is above a half.

    `metrics` names those of the sweep to show and draw; by default, the first of
    each probe.
    """
    if isinstance(sweep, Recording | list):
        raise BadInput("zone takes one sweep; make it with tp.sweep")
    if not isinstance(sweep, Sweep):
        sweep = load_sweep(sweep)
    return Zone(sweep, metrics)


def position(value: float | None) -> float:
    """Where a value lies on a numeric axis: no bound is an infinite one."""
    return np.inf if value is None else value


class Stretch(NamedTuple):
    """Neighbouring cells of the zone along one axis, with the `others` held fixed."""

    axis: str
    start: float | None
    stop: float | None
    others: dict[str, Any]

    def as_dict(self) -> dict[str, Any]:
        """The stretch as it is in the JSON."""
        return self.others | {"axis": self.axis, "start": self.start, "stop": self.stop}

    def __str__(self) -> str:
        where = settings_text({self.axis: self.start})
        if self.stop != self.start:
            where += f" to {position(self.stop):.10g}"
        return f"{where} ({settings_text(self.others)})"


class Zone(Report):
    """`cells` and `zones` are lists of dicts, as in the JSON.

    Zones run along λ, or else the first numeric axis that the sweep varies.
    """

    name = "zone"

    def __init__(self, sweep: Sweep, metrics: Sequence[str] = ()) -> None:
        self.sweep = sweep
        self.axes = sweep.axes
        self.ranked = len(sweep.doors) > 1
        self.numeric = sweep.numeric_axes
        varied = [
            name for name in (*self.numeric, *self.axes) if len(self.axes[name]) > 1
        ]
        self.along = varied[0] if varied else None

        self.tally = final_tally(sweep)
        self.seeds = self.tally.seeds
        self.means = metric_estimates(sweep)
        for name in metrics:
            if name not in self.means:
                raise BadInput(
                    f"the sweep has no metric {name!r}; it has {', '.join(self.means)}"
                )
        self.shown_metrics = list(metrics) or self._headline_metrics()

        self._cells = cells_of(sweep, self.tally, self.means)
        self._stretches = self._find_stretches()
        self.cells = [cell.as_dict() for cell in self._cells]
        self.zones = [stretch.as_dict() for stretch in self._stretches]
        self.tables = {
            "cells": Table.of_rows([cell.as_row() for cell in self._cells]),
            "zones": Table.of_rows(self.zones),
        }
        self.checkpoint_tally = None
        if self.ranked and "checkpoint_value" in sweep.arrays:
            self.checkpoint_tally = checkpoint_tally(sweep)
            self.tables["checkpoints"] = checkpoint_table(sweep, self.checkpoint_tally)

    def _find_stretches(self) -> list[Stretch]:
        axis = self.along if self.along in self.numeric else "lambda"
        fixed = [name for name in dict.fromkeys(("opt", *self.axes)) if name != axis]
        lines: dict[tuple[Any, ...], list[Cell]] = defaultdict(list)
        for cell in sorted(self._cells, key=lambda cell: position(cell.settings[axis])):
            lines[tuple(cell.settings[name] for name in fixed)].append(cell)

        found = []
        for values, line in lines.items():
            others = dict(zip(fixed, values, strict=True))
            points = [cell.settings[axis] for cell in line]
            for first, last in stretches([cell.in_zone for cell in line]):
                found.append(Stretch(axis, points[first], points[last], others))
        return found

    def _headline_metrics(self) -> list[str]:
        """The return lost by choice, or with no doors the error; each probe's first."""
        if self.ranked:
            names = ["lost_return"]
        elif "mean_rms_error" in self.means:
            names = ["mean_rms_error"]
        else:
            names = ["rms_error"]
        for probe in self.sweep.probes:
            names += [m for m in self.sweep.metrics if m.startswith(f"{probe}_")][:1]
        return [
            name
            for name in names
            if name in self.means and np.isfinite(self.means[name].value).any()
        ]

    def label(self) -> str:
        """The settings that the cells share, and the number of seeds."""
        settings = settings_text(notable(self.sweep.settings, "lambda"))
        seeds = "one seed" if self.seeds == 1 else f"{self.seeds} seeds"
        return f"{settings}; {seeds} a cell"

    def heading(self) -> str:
        return f"zone: {self.label()}"

    @property
    def summary(self) -> str:
        """Where the zone is, and how many runs say nothing about it."""
        return f"{self._finding()} {self._failures()}"

    def _finding(self) -> str:
        if not self.ranked:
            finding = "The task has no two doors to rank, so there is no zone."
            if not self.shown_metrics and np.isnan(self.sweep["true_value"]).all():
                finding += (
                    " True values are unknown;"
                    " add --probe values to compare with returns."
                )
            return finding
        if best_doors_of(self.sweep).all():
            return "The doors are equally good, so there is no worse one to prefer."

        unknown = (self.tally.void & ~self.tally.in_zone).sum()
        cells = len(self._cells)
        doubt = f"In {unknown:,} of {cells:,} cells {VOID_MEANING}"
        if unknown == cells:
            return f"Nothing can be said of a zone: in every cell {VOID_MEANING}."
        if unknown and not self._stretches:
            return f"{doubt}. In no other do most seeds prefer a worse door."
        if not self._stretches:
            return "In no cell do most seeds prefer a worse door."

        named = self._stretches[:_MOST_STRETCHES_NAMED]
        finding = f"Most seeds prefer a worse door at {'; '.join(map(str, named))}"
        if len(named) < len(self._stretches):
            finding += f", in {len(self._stretches) - len(named)} more stretches"
        if unknown:
            return f"{finding}. {doubt}, so the zone may reach further."
        return f"{finding}, and nowhere else."

    def _failures(self) -> str:
        tally = self.tally
        runs = self.seeds * len(self._cells)
        counts = [f"{tally.diverged.sum():,} of {runs:,} runs diverged"]
        if tally.collapsed.any():
            counts.append(f"{tally.collapsed.sum():,} collapsed")
        sentence = " and ".join(counts)
        if tally.failed.any():
            sentence += "; means leave those out"
        if tally.tied.any():
            sentence += f". {tally.tied.sum():,} tied, which is not inverted"
        return f"{sentence}."

    def _shown_doors(self) -> list[str]:
        sweep = self.sweep
        if not sweep.doors:
            return []
        contrasted = astuple(sweep.contrast) if sweep.contrast else ()
        first_cell = sweep["true_value"].reshape(-1, len(sweep.doors))[0]
        return [sweep.doors[door] for door in shown_doors(first_cell, contrasted)]

    def _shown_row(self, cell: Cell, doors: list[str]) -> dict[str, Any]:
        row: dict[str, Any] = {
            name: str(cell.settings[name]).lower() for name in self.axes or ["lambda"]
        }
        if cell.inverted:
            row["inverted [95%]"] = with_interval(
                cell.inverted.value, cell.inverted.interval, 2
            )
        for outcome in ("tied", "diverged", "collapsed"):
            if getattr(self.tally, outcome).any():
                row[outcome] = getattr(cell, outcome)
        for door in doors:
            row[f"V({door})"] = cell.values[door].value
        if cell.chosen:
            row |= {f"chosen({door})": cell.chosen[door].value for door in doors}
        for name in self.shown_metrics:
            metric = cell.metrics[name]
            row[name] = with_interval(metric.value, metric.interval)
            if 0 < metric.seeds < self.seeds:
                row[name] += f" ({metric.seeds} seeds)"
        return row

    def shown(self) -> list[Part]:
        doors = self._shown_doors()
        cells = self._cells[:_MOST_CELLS_SHOWN]
        rows = [self._shown_row(cell, doors) for cell in cells]
        parts: list[Part] = [self.summary, Table.of_rows(rows, keys=self.axes)]
        if len(cells) < len(self._cells):
            parts.append(
                f"These are the first {len(cells)} of {len(self._cells):,} cells; "
                "--csv has all."
            )
        if len(doors) < len(self.sweep.doors):
            parts.append(
                f"These are {len(doors)} of {len(self.sweep.doors):,} doors, with the "
                "best among them; --csv has all."
            )
        return [*parts, *optimizer_caveat(self.axes.get("opt", ()))]

    def main_table(self) -> Table:
        return self.tables["cells"]

    def as_dict(self) -> dict[str, Any]:
        entries: dict[str, Any] = {"cells": self.cells, "zones": self.zones}
        if "checkpoints" in self.tables:
            entries["checkpoints"] = self.tables["checkpoints"]
        return entries | {"summary": self.summary, "settings": self.sweep.settings}
