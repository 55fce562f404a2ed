"""The panels of `credit`."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core.classes import CLASSES
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.table import Table, shown_doors, text
from tmpb_probe.probes.figures.classes import class_lines, has_numbers
from tmpb_probe.probes.figures.doors import contrasted
from tmpb_probe.probes.figures.heat import heat_map, label_cells
from tmpb_probe.probes.figures.layout import Panel
from tmpb_probe.probes.figures.marks import name_ticks, zero_line
from tmpb_probe.probes.figures.scales import whole_numbers
from tmpb_probe.probes.figures.style import COLOURS, GREY, shortened
from tmpb_probe.probes.figures.units import one_seed, unit_bars

_MOST_BINS = 100  # longer episodes are summed over runs of steps
_ROUNDING = 1e-4  # of the largest class's credit; rows are stored in float32


def panels(result: Result) -> Iterator[Panel]:
    """Those that the result has the numbers for."""
    tables = result.tables
    if has_numbers(tables.get("steps"), "credit"):
        draw = _by_door_and_step if "door" in tables["steps"] else _by_step
        yield Panel("steps", partial(draw, result))
    if has_numbers(tables.get("course"), "total"):
        yield Panel("course", partial(_course, tables["course"]))
    if has_numbers(tables.get("units"), "credit"):
        yield Panel("units", partial(_by_unit, tables["units"]))
    if has_numbers(tables.get("top"), "credit"):
        # With doors, the credit by door and step says more.
        has_doors = "door" in tables["top"]
        yield Panel("transitions", partial(_top, tables["top"]), on_request=has_doors)


def _bins(cells: Table) -> tuple[Array, int]:
    """Each cell's bin, and the number of steps in a bin."""
    width = math.ceil(cells["step"].max() / _MOST_BINS)
    return (cells["step"] - 1) // width, width


def _step_label(width: int) -> str:
    return "step" if width == 1 else f"step (sums of {width:,})"


def _say_if_zero(ax: Axes, cells: Table) -> None:
    if not cells["credit"].any():
        ax.text(0.5, 0.6, "every credit is 0", ha="center", transform=ax.transAxes)


def _by_step(result: Result, ax: Axes) -> None:
    cells = result.tables["steps"]
    bins, width = _bins(cells)
    sums = np.bincount(bins, cells["credit"])
    middles = np.arange(len(sums)) * width + (width + 1) / 2
    ax.bar(middles, sums, 0.8 * width, color=GREY)
    zero_line(ax)
    whole_numbers(ax)
    _say_if_zero(ax, cells)
    ax.set(title="Credit by step", xlabel=_step_label(width), ylabel="credit")


def _by_door_and_step(result: Result, ax: Axes) -> None:
    """Doors are columns, so that the cells are wide enough for upright numbers."""
    cells = result.tables["steps"]
    names = list(dict.fromkeys(cells["door"]))
    number = {name: k for k, name in enumerate(names)}
    doors = np.array([number[name] for name in cells["door"]])
    bins, width = _bins(cells)
    grid = np.full((bins.max() + 1, len(names)), np.nan)  # NaN past a door's end
    grid[bins, doors] = 0
    np.add.at(grid, (bins, doors), cells["credit"])

    shown = _main_doors(np.nansum(np.abs(grid), axis=0), contrasted(result, names))
    heat_map(ax, grid[:, shown])
    label_cells(ax, grid[:, shown])
    _say_if_zero(ax, cells)
    ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(lambda row, _: f"{row * width + 1:.0f}")
    name_ticks(ax, range(len(shown)), [shortened(names[door], 14) for door in shown])
    ax.set(title="Credit by door and step", xlabel="door", ylabel=_step_label(width))
    if len(shown) < len(names):
        ax.set_xlabel(f"the main {len(shown)} of {len(names):,} doors met")


def _main_doors(moved: Array, explained: list[int]) -> list[int]:
    """Of many doors, those whose gap is explained and those that moved it most."""
    shown = shown_doors(moved, explained)
    if len(shown) == len(moved) or not moved.any():
        return shown
    return [door for door in shown if moved[door] or door in explained]


def _course(course: Table, ax: Axes) -> None:
    moved = [name for name in CLASSES if course[name].any()]
    noise = _ROUNDING * max(np.abs(course[name]).max() for name in CLASSES)
    for name in ("carry", "other"):
        if name in course and np.abs(course[name]).max() > noise:
            moved.append(name)
    class_lines(ax, course, {name: name for name in (*moved, "total")})
    zero_line(ax)
    ax.set(title="Running total by class", xlabel="episode", ylabel="credit")


def _by_unit(units: Table, ax: Axes) -> None:
    units, of_seed = one_seed(units.where(units["unit"] >= 0))
    unit_bars(ax, units, units["credit"])
    ax.set(title=f"Credit by unit{of_seed}", ylabel="credit")


def _top(top: Table, ax: Axes) -> None:
    top, of_seed = one_seed(top)
    places = np.arange(len(top))
    for name in CLASSES:
        members = top["class"] == name
        if members.any():
            credits = top["credit"][members]
            ax.barh(places[members], credits, color=COLOURS[name], label=name)
    ax.axvline(0, color=GREY, linewidth=0.8)
    named = [name for name in ("episode", "step", "action") if name in top]
    labels = [", ".join(text(row[name], 2) for name in named) for row in top.rows()]
    ax.set_yticks(places, labels, size="small")
    ax.yaxis.set_inverted(True)
    ax.use_sticky_edges = False
    title = f"The largest movers{of_seed}"
    ax.set(title=title, xlabel="credit", ylabel=", ".join(named))
