"""Legends lie below their axes, where they cover no data at any size."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.transforms import offset_copy

from tmpb_probe.probes.figures.style import shortened

_MOST_ENTRIES = 12
_LONGEST_LABEL = 36


def entries(ax: Axes) -> dict[str, Any]:
    """The marks that have a label, by label. Unlike matplotlib, this keeps a door
    whose name begins with an underscore."""
    found: dict[str, Any] = {}
    for mark in (*ax.lines, *ax.collections, *ax.containers, *ax.patches):
        label = str(mark.get_label() or "")
        if label and not label.startswith(("_child", "_nolegend", "_container")):
            found.setdefault(label, mark)
    return found


def add_legend(ax: Axes, marks: dict[str, Any], inches: float) -> Legend:
    """Below the x label, in as many columns as fit into so many inches."""
    figure: Any = ax.get_figure(root=True)
    labels = [shortened(label, _LONGEST_LABEL) for label in marks][:_MOST_ENTRIES]
    handles = list(marks.values())[:_MOST_ENTRIES]
    x_axis = ax.xaxis.get_tightbbox()
    drop = (ax.bbox.y0 - x_axis.y0) / figure.dpi if x_axis else 0
    for rows in range(1, len(labels) + 1):
        legend = ax.legend(
            handles,
            labels,
            ncols=-(-len(labels) // rows),
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=offset_copy(ax.transAxes, figure, y=-drop),
            borderaxespad=0.1,
        )
        if legend.get_window_extent().width <= inches * figure.dpi:
            break
    return legend


def make_room(ax: Axes, legend: Legend) -> None:
    """Where no layout engine will, the axes give up the legend's height, as they
    would give up a colour bar's width."""
    box = ax.get_position()
    taken = min(0.5, legend.get_window_extent().height / ax.bbox.height) * box.height
    ax.set_position((box.x0, box.y0 + taken, box.width, box.height - taken))
