"""A sweep's figure: estimates against what it varied, and a phase diagram where it varied two numbers."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.preference import VOID_FRACTION
from tmpb_probe.probes.core.table import settings_text
from tmpb_probe.probes.figures.style import (
    ZONE,
    canvas,
    door_curves,
    doors_left_out,
    edges,
    finish,
    log_if_wide,
    set_heading,
)
from tmpb_probe.probes.paper.zone import Zone, position

_MOST_PANELS, _PER_ROW = 12, 4
_SHADED = {"color": ZONE, "alpha": 0.14, "linewidth": 0}
_VOID = f"over {VOID_FRACTION:.0%} diverged or tied"


class _Axis:
    """Where an axis's values lie on the page. Words, numbers that span decades and uneven cells are spaced evenly."""

    def __init__(self, name: str, values: Sequence[Any], as_cells: bool = True) -> None:
        self.name = "λ" if name == "lambda" else name.replace("_", " ")
        self.words = isinstance(values[0], str)
        places = (
            np.arange(len(values))
            if self.words
            else np.array(list(map(position, values)), float)
        )
        self.order = np.argsort(places)
        self.values, gaps = [values[k] for k in self.order], np.diff(places[self.order])
        self.even = self.words or not len(gaps) or not np.isfinite(gaps).all()
        unevenness = 1.5 if as_cells else np.inf if name in ("lambda", "gamma") else 5
        self.even = self.even or gaps.max() / gaps.min() > unevenness
        self.x = (
            np.arange(len(values), dtype=float) if self.even else places[self.order]
        )

    def mark(self, axis: Any) -> None:
        if self.even or (
            len(self.x) < 7 and np.ptp(self.x) < 12 * np.diff(self.x).min()
        ):
            stride = -(-len(self.x) // 8)
            axis.set_ticks(
                self.x[::stride],
                [f"{value}".lower() for value in self.values[::stride]],
            )


def zone(result: Zone) -> Figure:
    along = result.along
    across = next(
        (
            name
            for name in result.numeric
            if name != along and len(result.axes[name]) > 1
        ),
        None,
    )
    others = [name for name in result.axes if name not in (along, across)]
    as_cells = bool(across) or "checkpoints" in result.tables
    x = (
        _Axis(along, result.axes[along], as_cells)
        if along
        else _Axis("lambda", [result.cells[0]["lambda"]])
    )
    y = _Axis(across, result.axes[across]) if across else None

    def view(array: Array, panel: tuple[int, ...]) -> Array:
        """One panel's part, as x × (y ×) the rest."""
        names = list(result.axes)
        leading = [names.index(name) for name in (*others, along, across) if name]
        part = np.moveaxis(array, leading, range(len(leading)))[panel]
        part = (part if along else part[None])[x.order]
        return np.asarray(part[:, y.order] if y else part)

    kinds = _kinds(result, x, y)
    shape = tuple(len(result.axes[name]) for name in others)
    panels = list(islice(np.ndindex(shape), _MOST_PANELS))
    columns = min(len(panels), _PER_ROW)
    bands = -(-len(panels) // columns)
    figure = canvas(bands * len(kinds), columns, (4.3, 3.1))
    for number, kind in enumerate(kinds):
        first = None
        for k, panel in enumerate(panels):
            row = k // columns * len(kinds) + number
            ax = figure.add_subplot(
                bands * len(kinds),
                columns,
                row * columns + k % columns + 1,
                sharey=first,
            )
            first = first or (None if "episodes" in others else ax)
            kind(ax, partial(view, panel=panel), k == 0)
            x.mark(ax.xaxis)
            lost = int(view(result.sweep["diverged"], panel).sum())
            title = settings_text(
                {
                    name: result.axes[name][at]
                    for name, at in zip(others, panel, strict=True)
                }
            )
            ax.set_title(title + (f" ({lost:,} runs diverged)" if lost else ""))
    cut = (
        f"; the first {len(panels)} of {np.prod(shape)} panels"
        if len(panels) < np.prod(shape)
        else ""
    )
    cut += "; after the last episode" * bool(
        y and "checkpoint_value" in result.sweep.arrays
    )
    set_heading(
        figure,
        result.label() + cut + ("" if y else doors_left_out(len(result.sweep.doors))),
    )
    return figure


def _kinds(result: Zone, x: _Axis, y: _Axis | None) -> list[Callable[..., None]]:
    """The rows of the figure."""
    sweep, fraction = result.sweep, result.inverted.mean(-1)

    def estimates(ax: Any, view: Any, with_legend: bool) -> None:
        door_curves(
            ax, x.x, view(sweep["value"]), view(sweep["true_value"]), sweep.doors
        )
        shade(ax, x.x, view(fraction) > 0.5, label="")
        _mark_void(ax, x, view(result.void))
        ax.fill_between(
            [], [], color="#555555", alpha=0.2, linewidth=0, label="middle 90% of seeds"
        )
        if result.zones:  # the one legend serves every panel
            ax.fill_between([], [], **_SHADED, label="most seeds inverted")
        legend = {"ncols": 2, "loc": "upper left"} if len(x.x) < 5 else {}
        if legend:  # matplotlib does not steer a legend clear of bars
            ax.set_ymargin(0.35)
        finish(ax, "", x.name, "estimated start value", **legend)
        ax.get_legend().set_visible(with_legend)

    def course(ax: Any, view: Any, _: bool) -> None:
        episodes = view(sweep["checkpoint_episode"])
        inverted, tied, diverged = map(view, result.checkpoint_counts)
        same = (episodes == episodes[0]).all()
        rows = (
            _Axis("episode", episodes[0].tolist())
            if same
            else _Axis("checkpoint", range(1, episodes.shape[1] + 1))
        )
        _phase(
            ax,
            x,
            rows,
            inverted / result.seeds,
            (tied + diverged) / result.seeds > VOID_FRACTION,
        )

    def metric(name: str, means: Sequence[Array]) -> Callable[..., None]:
        def draw(ax: Any, view: Any, _: bool) -> None:
            middle, low, high = map(view, means)
            if y:
                return _phase(ax, x, y, middle, view(result.void), name)
            style = {
                "color": "black",
                "marker": "o",
                "markersize": 3,
                "linestyle": "" if x.words else "-",
            }
            ax.errorbar(
                x.x,
                middle,
                np.abs([low - middle, high - middle]),
                elinewidth=0.8,
                **style,
            )
            log_if_wide(ax, middle)
            _mark_void(ax, x, view(result.void))
            return finish(ax, "", x.name, name)

        return draw

    kinds: list[Callable[..., None]] = []
    if result.ranked and y:
        kinds.append(
            lambda ax, view, _: _phase(ax, x, y, view(fraction), view(result.void))
        )
    elif result.ranked:
        kinds += (
            [estimates, course] if "checkpoint_value" in sweep.arrays else [estimates]
        )
    kinds += [metric(name, result.means[name]) for name in result.shown_metrics]
    value, states = sweep["value"].mean(-1), sweep["value"].shape[-1]
    name = (
        f"mean estimate of {states:,} states, met or not"
        if states > 1
        else "estimate of one start state"
    )
    return kinds or [
        metric(name, (statistics.mean(value), *statistics.bootstrap(value)))
    ]


def _mark_void(ax: Any, x: _Axis, void: Array) -> None:
    if void.any():
        marks = {
            "transform": ax.get_xaxis_transform(),
            "color": "black",
            "markersize": 4,
            "label": _VOID,
        }
        ax.plot(x.x[void], np.full(void.sum(), 0.02), "x", **marks)


def shade(ax: Any, x: Array, inside: Array, label: str) -> None:
    reach = np.diff(x).min() / 2 if len(x) > 1 else 0.5
    left, right = np.clip(
        [x - reach, x + reach], *((x[0], x[-1]) if len(x) >= 5 else (-np.inf, np.inf))
    )
    for start, stop in np.flatnonzero(
        np.diff(np.concatenate([[0], inside, [0]]))
    ).reshape(-1, 2):
        ax.axvspan(left[start], right[stop - 1], **_SHADED, label=label, zorder=0)
        label = ""


def _phase(
    ax: Any, x: _Axis, y: _Axis, values: Array, void: Array, metric: str = ""
) -> None:
    """The inverted fraction, or a metric. The few survivors of a void cell would swamp a metric's scale."""
    colours = (
        {"cmap": "viridis"} if metric else {"cmap": "Greens", "vmin": 0, "vmax": 1}
    )
    shown = np.where(void, np.nan, values) if metric else values
    mesh = ax.pcolormesh(edges(x.x), edges(y.x), shown.T, rasterized=True, **colours)
    ax.figure.colorbar(mesh, ax=ax, label=metric or "inverted fraction")
    if void.any():
        ax.plot(
            x.x[void.nonzero()[0]],
            y.x[void.nonzero()[1]],
            "x",
            color="black",
            markersize=4,
        )
    y.mark(ax.yaxis)
    ax.set(xlabel=x.name + f"   (×: {_VOID})" * bool(void.any()), ylabel=y.name)
