"""The scales of axes."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

_WIDE_RATIO = 100


def log_scale(ax: Axes, which: Literal["x", "y"]) -> None:
    """A logarithmic axis, with plain numbers at a few decades."""
    if which == "x":
        ax.set_xscale("log")
    else:
        ax.set_yscale("log")
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.set_major_formatter("{x:g}")
    axis.set_major_locator(LogLocator(numticks=4 if which == "x" else 7))
    axis.set_minor_locator(NullLocator())


def log_if_wide(ax: Axes, values: Any) -> None:
    """A logarithmic y axis, if the values span decades."""
    values = np.asarray(values, float)
    positive = values[np.isfinite(values) & (values > 0)]
    if (values < 0).any() or not len(positive):
        return
    if positive.max() > _WIDE_RATIO * positive.min():
        log_scale(ax, "y")


def whole_numbers(ax: Axes) -> None:
    """Ticks at whole numbers only, for an x axis of steps or units."""
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def include(ax: Axes, *heights: float) -> None:
    """Let the y axis reach these heights, whatever is drawn."""
    ax.update_datalim([(0, height) for height in heights], updatex=False)
    ax.autoscale_view()


def fraction_scale(ax: Axes) -> None:
    """From 0 to 1, which an interval over few seeds may pass."""
    ax.set_ylim(-0.04, 1.04)


def never_negative(ax: Axes) -> None:
    """End the y axis at 0, which an interval over few seeds may pass."""
    if ax.get_yscale() == "linear" and ax.dataLim.y0 < 0:
        ax.set_ylim(bottom=0)


def share_scales(axes: list[Axes]) -> None:
    """Give maps of one kind the same colours, and other plots the same limits."""
    maps = [
        mark
        for ax in axes
        for mark in (*ax.images, *ax.collections)
        if mark.colorbar is not None
    ]
    if maps:
        limits = np.array([mark.get_clim() for mark in maps], float)
        for mark in maps:
            mark.set_clim(np.nanmin(limits), np.nanmax(limits))
        return
    if any(ax.get_yscale() == "log" for ax in axes):
        positive = all(ax.get_yscale() == "log" or ax.dataLim.y0 >= 0 for ax in axes)
        for ax in axes:
            if positive:
                log_scale(ax, "y")
            else:
                ax.set_yscale("linear")
    x_limits = np.array([ax.get_xlim() for ax in axes])
    y_limits = np.array([ax.get_ylim() for ax in axes])
    for ax in axes:
        ax.set_xlim(x_limits.min(), x_limits.max())
        if not ax.yaxis_inverted():
            ax.set_ylim(y_limits.min(), y_limits.max())
