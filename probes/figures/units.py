"""The panels of `units`, and bars by hidden unit."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.table import Table
from tmpb_probe.probes.figures.classes import has_numbers
from tmpb_probe.probes.figures.layout import Panel
from tmpb_probe.probes.figures.marks import bars, zero_line
from tmpb_probe.probes.figures.scales import whole_numbers
from tmpb_probe.probes.figures.style import COLOURS, GREY

_GROUPS = {
    "shared": (COLOURS["shared"], "shared"),
    "peak_only": (COLOURS["peak"], "peak only"),
    "steady_only": (COLOURS["steady"], "steady only"),
}


def panels(result: Result) -> Iterator[Panel]:
    """Those that the result has the numbers for."""
    if has_numbers(result.tables.get("units"), "conductance"):
        yield Panel("conductance", partial(_conductance, result))
    if has_numbers(result.tables.get("units"), "gap_without"):
        yield Panel("ablation", partial(_ablation, result))


def one_seed(table: Table) -> tuple[Table, str]:
    """Units do not match across seeds: the first seed's rows, and a title's end."""
    if "seed" not in table:
        return table, ""
    seed = table["seed"][0]
    return table.where(table["seed"] == seed), f" (seed\N{NO-BREAK SPACE}{seed})"


def unit_bars(ax: Axes, units: Table, heights: Array) -> None:
    """A bar for each unit, in its group's colour if it has one."""
    groups = units.columns.get("group", np.full(len(units), ""))
    for group in sorted(set(groups)):
        colour, label = _GROUPS.get(group, (GREY, ""))
        members = groups == group
        bars(ax, units["unit"][members], heights[members], colour, label)
    zero_line(ax)
    whole_numbers(ax)
    ax.set_xlabel("hidden unit")


def _conductance(result: Result, ax: Axes) -> None:
    units, of_seed = one_seed(result.tables["units"])
    unit_bars(ax, units, units["conductance"])
    ax.set(title=f"Conductance by unit{of_seed}", ylabel="conductance")


def _ablation(result: Result, ax: Axes) -> None:
    units, of_seed = one_seed(result.tables["units"])
    runs = result.runs
    if "seed" in units:
        runs = [run for run in runs if run["seed"] == units["seed"][0]]
    unit_bars(ax, units, units["gap_without"] - runs[0]["metrics"]["gap"])
    ax.set(title=f"Ablating one unit{of_seed}", ylabel="change of the gap")
