"""Legends lie below their axes, where they cover no data at any size."""

import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.transforms import offset_copy

from tmpb_probe.probes.figures.style import shortened

_MOST_ENTRIES = 12
_LONGEST_LABEL = 44
_AUTOMATIC_LABELS = ("_child", "_nolegend", "_container")


def below_axes(ax: Axes, inches: float) -> Legend | None:
    """One panel's legend, below its x label and at most so many inches wide."""
    figure: Any = ax.get_figure(root=True)
    x_axis = ax.xaxis.get_tightbbox()
    drop = (ax.bbox.y0 - x_axis.y0) / figure.dpi if x_axis else 0
    return _fitted(
        ax,
        _entries([ax]),
        inches,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=offset_copy(ax.transAxes, figure, y=-drop),
        borderaxespad=0.1,
    )


def below_row(part: Any, axes: list[Axes], inches: float) -> Legend | None:
    """One legend for like panels, at the foot of their figure or subfigure."""
    return _fitted(part, _entries(axes), inches, loc="outside lower center")


def inches_high(legend: Legend | None) -> float:
    """The height that a legend takes."""
    if legend is None:
        return 0
    return legend.get_window_extent().height / legend.figure.dpi


def make_room(ax: Axes, legend: Legend) -> None:
    """Where no layout engine will, the axes give up the legend's height, as they
    would give up a colour bar's width."""
    box = ax.get_position()
    taken = min(0.5, legend.get_window_extent().height / ax.bbox.height) * box.height
    ax.set_position((box.x0, box.y0 + taken, box.width, box.height - taken))


def _entries(axes: list[Axes]) -> dict[str, Any]:
    """The marks that have a label. Unlike matplotlib, this keeps a door whose name
    begins with an underscore."""
    found: dict[str, Any] = {}
    for ax in axes:
        marks: list[Any] = [*ax.lines, *ax.containers, *ax.collections, *ax.patches]
        for mark in marks:
            label = mark.get_label()
            if label and not label.startswith(_AUTOMATIC_LABELS):
                found.setdefault(label, mark)
    return found


def _fitted(
    owner: Any, entries: dict[str, Any], inches: float, **place: Any
) -> Legend | None:
    """In as few rows as the width allows."""
    labels = [shortened(label, _LONGEST_LABEL) for label in entries][:_MOST_ENTRIES]
    marks = list(entries.values())[:_MOST_ENTRIES]
    for rows in range(1, len(labels) + 1):
        columns = math.ceil(len(labels) / rows)
        legend: Legend = owner.legend(marks, labels, ncols=columns, **place)
        fits = legend.get_window_extent().width <= inches * legend.figure.dpi
        if fits or columns == 1:
            return legend
        legend.remove()
    return None
