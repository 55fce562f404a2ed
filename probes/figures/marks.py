"""The marks that several figures share. A mark with a label enters the legend."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core.table import Table
from tmpb_probe.probes.figures.style import GREY, ZONE, colours_of

FEWEST_FOR_A_CURVE = 5
_MOST_MARKERS = 30
_MOST_SEPARATE_BARS = 200
_MOST_LEVEL_CHARACTERS = 22
_SHADED: dict[str, Any] = {"color": ZONE, "alpha": 0.16, "linewidth": 0, "zorder": 0}


def line(
    ax: Axes, x: Any, table: Table, column: str, colour: str, label: str, **style: Any
) -> None:
    """A table's column, in a band with its interval where it has one."""
    y = table[column].astype(float)
    known = np.isfinite(y)
    if not known.any():
        return
    is_point = known.sum() == 1
    if is_point:
        style["marker"] = "o"
    ax.plot(x[known], y[known], color=colour, label=label, **style)
    if f"{column}_low" not in table:
        return
    low = table[f"{column}_low"].astype(float)
    high = table[f"{column}_high"].astype(float)
    if is_point:
        ax.vlines(x[known], low[known], high[known], colour, linewidth=1)
    else:
        band(ax, x, low, high, colour)


def dots_if_few(x: Array) -> dict[str, Any]:
    """The style of a line whose points can be told apart."""
    return {"marker": "o", "markersize": 3} if len(x) <= _MOST_MARKERS else {}


def band(ax: Axes, x: Any, low: Any, high: Any, colour: str, label: str = "") -> None:
    """A pale band, as for an interval."""
    ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0, label=label)


def bars(ax: Axes, x: Array, heights: Array, colour: str, label: str = "") -> None:
    """At whole numbers. Many become lines, which cannot be too thin to see."""
    if len(x) <= _MOST_SEPARATE_BARS:
        ax.bar(x, heights, color=colour, label=label)
    else:
        ax.vlines(x, 0, heights, colour, label=label, linewidth=0.8)
    ax.use_sticky_edges = False


def whiskers(table: Table, column: str) -> Array | None:
    """A column's interval as matplotlib's error bars, if it has one."""
    if f"{column}_low" not in table:
        return None
    ends = np.array([table[f"{column}_low"], table[f"{column}_high"]], float)
    return np.asarray(np.abs(ends - table[column].astype(float)))


def key(ax: Axes, label: str, linestyle: str = "--") -> None:
    """A grey entry in the legend, for what a kind of line means in any colour."""
    ax.plot([], [], linestyle, color=GREY, linewidth=1, label=label)


def name_ticks(ax: Axes, places: Any, names: list[str]) -> None:
    """Names along the x axis, slanted if they might touch in a narrow figure."""
    ax.set_xticks(places, names)
    if len(names) * max(map(len, names)) > _MOST_LEVEL_CHARACTERS:
        ax.set_xticks(places, names, rotation=35, ha="right", rotation_mode="anchor")


def zero_line(ax: Axes) -> None:
    """A faint line at y = 0."""
    ax.axhline(0, color="#bbbbbb", linewidth=0.8, zorder=0)


def edges(centres: Array) -> Array:
    """The borders of cells around sorted centres."""
    if len(centres) == 1:
        return np.array([centres[0] - 0.5, centres[0] + 0.5])
    middles = (centres[1:] + centres[:-1]) / 2
    first = 2 * centres[0] - middles[0]
    last = 2 * centres[-1] - middles[-1]
    return np.concatenate([[first], middles, [last]])


def shade(ax: Axes, x: Array, inside: Array, label: str) -> None:
    """The green band, over each stretch of x where `inside` holds."""
    reach = np.diff(x).min() / 2 if len(x) > 1 else 0.5
    left = x - reach
    right = x + reach
    if len(x) >= FEWEST_FOR_A_CURVE:
        left[0] = x[0]
        right[-1] = x[-1]
    changes = np.flatnonzero(np.diff(np.concatenate([[0], inside, [0]])))
    for start, stop in changes.reshape(-1, 2):
        ax.axvspan(left[start], right[stop - 1], label=label, **_SHADED)


def zone_key(ax: Axes, label: str) -> None:
    """The green band's entry in the legend, also for a panel that has no band."""
    ax.fill_between([], [], label=label, **_SHADED)


def door_curves(
    ax: Axes,
    x: Array,
    values: Array,
    true_values: Array,
    doors: Sequence[str],
    unordered: bool = False,
) -> None:
    """Mean estimates in a band with the middle 90% of the seeds; true values dashed.

    `values` is x × seed × door and `true_values` x × door, for the doors to draw.
    `unordered` values of x, such as words, are not joined by curves.
    """
    with warnings.catch_warnings():
        # A cell where every run diverged is a gap in the curve.
        warnings.simplefilter("ignore", RuntimeWarning)
        means = np.nanmean(values, axis=1)
        low, high = np.nanpercentile(values, [5, 95], axis=1)
    for k, (door, colour) in enumerate(zip(doors, colours_of(doors), strict=True)):
        if len(x) >= FEWEST_FOR_A_CURVE and not unordered:
            band(ax, x, low[:, k], high[:, k], colour)
            ax.plot(x, means[:, k], color=colour, label=door)
            ax.plot(x, true_values[:, k], "--", color=colour, linewidth=1)
            continue
        # The doors stand side by side in each cell.
        room = 0.6 * np.diff(edges(x)).min() / len(doors)
        at = x + room * (k - (len(doors) - 1) / 2)
        ax.bar(
            at, high[:, k] - low[:, k], 0.4 * room, low[:, k], color=colour, alpha=0.2
        )
        ax.plot(at, means[:, k], "o", color=colour, label=door)
        ax.hlines(true_values[:, k], at - room / 2, at + room / 2, colour, "--", lw=1)
        ax.use_sticky_edges = False
    key(ax, "true value")
    if values.shape[1] > 1:
        band(ax, [], [], [], GREY, "middle 90% of seeds")
