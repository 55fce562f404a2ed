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


def share_scales(axes: list[Axes]) -> None:
    """Give plots of one kind the same limits. Colour maps choose their own."""
    if any(ax.images or not ax.get_autoscaley_on() for ax in axes):
        return
    logarithmic = any(ax.get_yscale() == "log" for ax in axes)
    if logarithmic and all(ax.dataLim.y0 >= 0 for ax in axes):
        for ax in axes:
            log_scale(ax, "y")
    elif logarithmic:
        for ax in axes:
            ax.set_yscale("linear")
    x_limits = np.array([ax.get_xlim() for ax in axes])
    y_limits = np.array([ax.get_ylim() for ax in axes])
    for ax in axes:
        ax.set_xlim(x_limits.min(), x_limits.max())
        ax.set_ylim(y_limits.min(), y_limits.max())
