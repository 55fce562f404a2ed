"""The panels of `shocks`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from tmpb_probe.probes.core.classes import CLASSES
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.table import Table
from tmpb_probe.probes.figures.classes import (
    class_bars,
    class_lines,
    class_style,
    has_numbers,
)
from tmpb_probe.probes.figures.layout import Panel
from tmpb_probe.probes.figures.scales import log_if_wide, log_scale, never_negative
from tmpb_probe.probes.figures.style import COLOURS

_SIZE = "update size ‖Δθ‖"
_MOST_DECADES = 6
_MEANS = {name: f"{name}_mean" for name in CLASSES}


def panels(result: Result) -> Iterator[Panel]:
    """Those that the result has the numbers for."""
    tables = result.tables
    if has_numbers(tables.get("distribution"), *CLASSES):
        yield Panel("distribution", partial(_distribution, tables["distribution"]))
    if has_numbers(tables.get("course"), *_MEANS.values()):
        yield Panel("course", partial(_course, tables["course"]))
    if has_numbers(tables.get("classes"), "mean"):
        yield Panel("classes", partial(_classes, result))
    elif has_numbers(tables.get("classes"), "abs_td_error"):
        yield Panel("td-errors", partial(_td_errors, tables["classes"]))


def _distribution(bins: Table, ax: Axes) -> None:
    """Each class's survival curve, which needs no choice of bin width to be read."""
    names = [name for name in CLASSES if has_numbers(bins, name)]
    inner = bins["size_from"] > 0
    sizes = bins["size_from"][inner]
    for name in names:
        at_or_above = bins[name][::-1].cumsum()[::-1][inner]
        ax.plot(
            sizes, at_or_above, color=COLOURS[name], label=name, **class_style(name)
        )
    filled = np.nansum([bins[name] for name in names], axis=0) > 0
    used = bins["size_to"][filled].clip(sizes[0], sizes[-1])
    log_scale(ax, "x")
    ax.set_xlim(max(used[0] / 10, used[-1] / 10**_MOST_DECADES), used[-1] * 2)
    ax.set(title="Distribution of sizes", xlabel=_SIZE, ylabel="fraction at or above")


def _course(course: Table, ax: Axes) -> None:
    class_lines(ax, course, _MEANS)
    log_if_wide(ax, [course[name] for name in _MEANS.values() if name in course])
    never_negative(ax)
    ax.set(title="Mean size over training", xlabel="episode", ylabel=_SIZE)


def _classes(result: Result, ax: Axes) -> None:
    classes = result.tables["classes"]
    labels = {"mean": "applied", "nominal": "nominal α|δ|‖z‖"}
    class_bars(ax, classes, labels)
    log_if_wide(ax, [classes[name] for name in labels if name in classes])
    never_negative(ax)
    title = "Mean size by class"
    if "part" in result.about:
        title += " (all episodes, unlike the ratios)"
    ax.set(title=title, ylabel=_SIZE)


def _td_errors(classes: Table, ax: Axes) -> None:
    class_bars(ax, classes, {"abs_td_error": ""})
    never_negative(ax)
    ax.set(title="Mean TD error by class", ylabel="|δ|")
