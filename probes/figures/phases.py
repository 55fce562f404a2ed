"""A sweep's figure: estimates against what it varied, and a phase diagram where it varied two numbers."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tmpb_probe.probes import statistics
from tmpb_probe.probes.figures.style import ZONE, canvas, door_curves, edges, finish, log_scale, set_heading
from tmpb_probe.probes.table import settings_text
from tmpb_probe.probes.zone import Zone

from tmpb_probe.arrays import Array

_MOST_PANELS, _PER_ROW = 12, 4


class _Axis:
    """Where an axis's values lie on the page. Numbers that span decades, and words, are spaced evenly."""

    def __init__(self, name: str, values: Sequence[Any]) -> None:
        self.name = "λ" if name == "lambda" else name.replace("_", " ")
        numeric = all(isinstance(value, int | float) for value in values)
        self.order = np.argsort(values) if numeric else np.arange(len(values))
        self.values = [values[k] for k in self.order]
        gaps = np.diff(self.values) if numeric else np.empty(0)
        self.even = len(gaps) < 1 or gaps.max() > 5 * gaps.min()
        self.x = np.arange(len(values), dtype=float) if self.even else np.array(self.values, float)

    def mark(self, axis: Any) -> None:
        if self.even or len(self.x) < 7:
            stride = -(-len(self.x) // 8)
            axis.set_ticks(self.x[::stride], [f"{value}".lower() for value in self.values[::stride]])


def zone(result: Zone) -> Figure:
    along = result.along
    across = next((name for name in result.numeric if name != along and len(result.axes[name]) > 1), None)
    others = [name for name in result.axes if name not in (along, across)]
    x = _Axis(along, result.axes[along]) if along else _Axis("lambda", [result.cells[0]["lambda"]])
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
            ax = figure.add_subplot(
                bands * len(kinds),
                columns,
                (k // columns * len(kinds) + number) * columns + k % columns + 1,
                sharey=first,
            )
            first = first or (None if "episodes" in others else ax)
            kind(ax, partial(view, panel=panel), k == 0)
            x.mark(ax.xaxis)
            lost = int(view(result.sweep["diverged"], panel).sum())
            title = settings_text({name: result.axes[name][at] for name, at in zip(others, panel, strict=True)})
            ax.set_title(title + (f" ({lost:,} runs diverged)" if lost else ""))
    cut = f"; the first {len(panels)} of {np.prod(shape)} panels" if len(panels) < np.prod(shape) else ""
    set_heading(figure, result.label() + cut)
    return figure


def _kinds(result: Zone, x: _Axis, y: _Axis | None) -> list[Callable[..., None]]:
    """The rows of the figure."""
    sweep, fraction = result.sweep, result.inverted.mean(-1)

    def estimates(ax: Any, view: Any, with_legend: bool) -> None:
        door_curves(ax, x.x, view(sweep["value"]), view(sweep["true_value"]), sweep.doors)
        shade(ax, x.x, view(fraction) > 0.5)
        ax.fill_between([], [], color="#555555", alpha=0.2, linewidth=0, label="middle 90% of seeds")
        finish(ax, "", x.name, "estimated start value")
        ax.get_legend().set_visible(with_legend)

    def course(ax: Any, view: Any, _: bool) -> None:
        episodes, fractions = view(sweep["checkpoint_episode"]), view(result.checkpoint_fractions())
        same = (episodes == episodes[0]).all()
        rows = _Axis("episode", episodes[0].tolist()) if same else _Axis("checkpoint", range(1, episodes.shape[1] + 1))
        _phase(ax, x, rows, fractions, "inverted fraction", (0, 1))

    def metric(name: str, means: Sequence[Array]) -> Callable[..., None]:
        def draw(ax: Any, view: Any, _: bool) -> None:
            middle, low, high = map(view, means)
            if y:
                return _phase(ax, x, y, middle, name, (None, None))
            ax.errorbar(
                x.x,
                middle,
                np.abs([low - middle, high - middle]),
                color="black",
                marker="o",
                markersize=3,
                elinewidth=0.8,
            )
            if np.nanmin(middle, initial=np.inf) > 0 and np.nanmax(middle, initial=0) > 300 * np.nanmin(
                middle, initial=np.inf
            ):
                log_scale(ax, "y")
            return finish(ax, "", x.name, name)

        return draw

    kinds: list[Callable[..., None]] = []
    if result.ranked and y:
        kinds.append(lambda ax, view, _: _phase(ax, x, y, view(fraction), "inverted fraction", (0, 1)))
    elif result.ranked:
        kinds += [estimates, course] if "checkpoint_value" in sweep.arrays else [estimates]
    kinds += [metric(name, result.means[name]) for name in result.shown_metrics]
    value = sweep["value"].mean(-1)
    return kinds or [metric("estimated value", (statistics.mean(value), *statistics.bootstrap(value)))]


def shade(ax: Any, x: Array, inside: Array, label: str = "most seeds inverted") -> None:
    borders = edges(x).clip(*((x[0], x[-1]) if len(x) >= 5 else (None, None)))
    for start, stop in np.flatnonzero(np.diff(np.concatenate([[0], inside, [0]]))).reshape(-1, 2):
        ax.axvspan(borders[start], borders[stop], color=ZONE, alpha=0.14, linewidth=0, label=label, zorder=0)
        label = ""


def _phase(ax: Any, x: _Axis, y: _Axis, values: Array, label: str, limits: tuple[Any, Any]) -> None:
    colours = "viridis" if limits[0] is None else "Greens"
    mesh = ax.pcolormesh(
        edges(x.x), edges(y.x), values.T, cmap=colours, vmin=limits[0], vmax=limits[1], rasterized=True
    )
    ax.figure.colorbar(mesh, ax=ax, label=label)
    y.mark(ax.yaxis)
    ax.set(xlabel=x.name, ylabel=y.name)
