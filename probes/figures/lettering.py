"""Headings and labels, wrapped to the room that they have. Sizes are in inches."""

from itertools import chain
from typing import Any

import matplotlib
from matplotlib.axes import Axes

from tmpb_probe.probes.core import terminal

# Lengths in multiples of the font's size.
_CHARACTER_EMS = 0.54
_LINE_EMS = 1.5
_Y_AXIS_EMS = 5
_X_AXIS_EMS = 4
_SHORTEST_LINE = 12  # characters


def set_heading(owner: Any, heading: str, width: float) -> None:
    """Above a figure or a subfigure."""
    if heading:
        owner.suptitle(_wrapped(heading, width))


def heading_height(heading: str, width: float) -> float:
    """What `set_heading` takes."""
    return _inches(_LINE_EMS) * len(_wrapped(heading, width).splitlines())


def plot_size(width: float, height: float) -> tuple[float, float]:
    """About what ticks and labels leave of a panel."""
    return width - _inches(_Y_AXIS_EMS), height - _inches(_X_AXIS_EMS)


def wrap_labels(ax: Axes, width: float, height: float) -> None:
    """Wrap the title and the axes' labels of a plot of this size."""
    ax.title.set_text(_wrapped(ax.get_title(), width))
    ax.xaxis.label.set_text(_wrapped(ax.get_xlabel(), width))
    ax.yaxis.label.set_text(_wrapped(ax.get_ylabel(), height))


def _wrapped(text: str, room: float) -> str:
    characters = max(_SHORTEST_LINE, int(room / _inches(_CHARACTER_EMS)))
    lines = (terminal.wrap(line, characters) for line in text.split("\n"))
    return "\n".join(chain.from_iterable(lines))


def _inches(ems: float) -> float:
    return float(ems * matplotlib.rcParams["font.size"] / 72)
