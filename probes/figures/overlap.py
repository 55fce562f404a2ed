"""The panels of `overlap`."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.table import Table
from tmpb_probe.probes.figures.classes import has_numbers
from tmpb_probe.probes.figures.heat import heat_map
from tmpb_probe.probes.figures.layout import Panel
from tmpb_probe.probes.figures.marks import key, line
from tmpb_probe.probes.figures.scales import include
from tmpb_probe.probes.figures.style import COLOURS, shortened
from tmpb_probe.probes.figures.units import one_seed

_STATE_TICKS = 4


def panels(result: Result) -> Iterator[Panel]:
    """Those that the result has the numbers for."""
    tables = result.tables
    if has_numbers(tables.get("cosines"), "cosine"):
        yield Panel("cosines", partial(_cosines, tables["cosines"]))
    if has_numbers(tables.get("course"), "jaccard", "gradient_cosine"):
        yield Panel("course", partial(_course, result))
    if has_numbers(tables.get("course"), "live_units"):
        yield Panel("units", partial(_units, tables["course"]))


def _cosines(pairs: Table, ax: Axes) -> None:
    pairs, of_seed = one_seed(pairs)
    states = list(dict.fromkeys(pairs["state"]))
    number = {state: k for k, state in enumerate(states)}
    rows = [number[state] for state in pairs["state"]]
    columns = [number[state] for state in pairs["other"]]
    matrix = np.full((len(states), len(states)), np.nan)
    matrix[rows, columns] = pairs["cosine"]
    heat_map(ax, matrix, limit=1)
    ticks = range(0, len(states), math.ceil(len(states) / _STATE_TICKS))
    labels = [shortened(states[k], 14) for k in ticks]
    ax.set_xticks(ticks, labels, rotation=30, ha="right")
    ax.set_yticks(ticks, labels)
    ax.set_title(f"Cosine of ∇V between states{of_seed}")


def _course(result: Result, ax: Axes) -> None:
    course = result.tables["course"]
    for column, colour, label in (
        ("jaccard", COLOURS["shared"], "Jaccard of units"),
        ("gradient_cosine", COLOURS["total"], "cosine of gradients"),
    ):
        if has_numbers(course, column):
            line(ax, course["episode"], course, column, colour, label)
            untrained = result.metrics.get(f"untrained_{column}")
            if untrained is not None:
                ax.axhline(untrained, color=colour, linestyle=":", linewidth=1)
    key(ax, "before training", ":")
    include(ax, 0, 1)
    ax.set(title="Overlap over training", xlabel="episode", ylabel="overlap")


def _units(course: Table, ax: Axes) -> None:
    line(ax, course["episode"], course, "live_units", COLOURS["total"], "live")
    line(ax, course["episode"], course, "shared_units", COLOURS["shared"], "shared")
    include(ax, 0)
    ax.set(title="Hidden units over training", xlabel="episode", ylabel="units")
