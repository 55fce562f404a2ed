"""From a layout to a matplotlib figure, at the user's size or in their axes."""

import io
import math
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from tmpb_probe.domains import POSITIVE
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.probes.figures import legends
from tmpb_probe.probes.figures.layout import Layout, Panel, Row
from tmpb_probe.probes.figures.scales import share_scales
from tmpb_probe.probes.figures.style import is_default, styled

_MOST_COLUMNS = 4
_LEAST_INCHES = 5.0  # of a figure whose size is ours to choose
_NARROWEST_PANEL = 0.62  # of its own width; a narrower one moves to the next line
_CHARACTER_EMS = 0.58
_DPI = 170
_NO_DATE: dict[str, Any] = {
    "png": {"Software": None},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}

Size = float | tuple[float, float] | None


@dataclass(frozen=True)
class Drawing:
    """A figure, which may be the user's own."""

    figure: Figure

    def render(self, suffix: str) -> bytes:
        """A PNG, SVG or PDF. The same figure always gives the same bytes."""
        buffer = io.BytesIO()
        dpi = _DPI if is_default("savefig.dpi") else None
        with styled():
            self.figure.savefig(
                buffer, format=suffix, dpi=dpi, metadata=_NO_DATE[suffix]
            )
        return buffer.getvalue()


class _NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        """Shows in a notebook even if pyplot was never imported."""
        return Drawing(self).render("png")


def draw_layout(
    layout: Layout,
    panel: str | Iterable[str] | None = None,
    ax: Any = None,
    figsize: Size = None,
    fontsize: float | None = None,
) -> Drawing:
    """Draw the chosen panels; `Report.figure` describes the arguments."""
    rows = _chosen(layout.rows, panel)
    if fontsize is not None:
        fontsize = POSITIVE.check("fontsize", fontsize)
    with styled(fontsize):
        if ax is None:
            return Drawing(_on_new_figure(replace(layout, rows=rows), figsize))
        if figsize is not None:
            raise BadInput("your axes' figure has a size already; give ax or figsize")
        return Drawing(_into_axes(rows, list(np.ravel(ax))))


def _chosen(rows: Iterable[Row], wanted: str | Iterable[str] | None) -> list[Row]:
    known = list(dict.fromkeys(panel.name for row in rows for panel in row.panels))
    if not known:
        raise Undefined("the result has nothing to draw")
    if wanted is None:
        return list(rows)
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    if not names or not set(names) <= set(known):
        raise BadInput(f"panel must be among {', '.join(known)}, unlike {wanted!r}")
    return [
        Row(row.heading, [p for name in names for p in row.panels if p.name == name])
        for row in rows
    ]


def _into_axes(rows: list[Row], axes: list[Axes]) -> Figure:
    panels = [panel for row in rows for panel in row.panels]
    if len(panels) != len(axes):
        names = ", ".join(panel.name for panel in panels)
        raise BadInput(
            f"there are {len(panels)} panels ({names}) for {len(axes)} axes; give "
            "one axes for each, or choose with panel="
        )
    figure: Any = axes[0].get_figure(root=True)
    _draw_panels(panels, axes)
    for ax in axes:
        legend = _fit_text(ax, ax.bbox.width / figure.dpi)
        if legend and figure.get_layout_engine() is None:
            legends.make_room(ax, legend)
    result: Figure = figure
    return result


def _on_new_figure(layout: Layout, figsize: Size) -> Figure:
    width, height, columns = _size(layout, figsize)
    lines = [max(1, math.ceil(len(row.panels) / columns)) for row in layout.rows]
    figure = _NotebookFigure(figsize=(width, height), layout="constrained")
    FigureCanvasAgg(figure)  # measures text

    panels: list[Panel] = []
    axes = []
    parts = figure.subfigures(len(lines), squeeze=False, height_ratios=lines)[:, 0]
    for part, row, row_lines in zip(parts, layout.rows, lines, strict=True):
        if row.heading:
            part.suptitle(_wrapped(row.heading, width))
        grid = part.add_gridspec(row_lines, columns)
        panels += row.panels
        axes += [part.add_subplot(grid[k]) for k in range(len(row.panels))]
    _draw_panels(panels, axes)
    margin = 4 * matplotlib.rcParams["font.size"] / 72
    for ax in axes:
        _fit_text(ax, width / columns - margin)
    return figure


def _size(layout: Layout, figsize: Size) -> tuple[float, float, int]:
    """The figure's width and height, and the number of panels side by side."""
    if figsize is None and not is_default("figure.figsize"):
        figsize = matplotlib.rcParams["figure.figsize"]
    given = [] if figsize is None else np.ravel(figsize).tolist()
    if len(given) > 2:
        raise BadInput(f"figsize is a width, or a width and a height, not {figsize}")
    given = [POSITIVE.check("figsize", inches) for inches in given]

    # Panels grow with their text.
    zoom = matplotlib.rcParams["font.size"] / 10
    panel_width, panel_height = zoom * np.array(layout.panel_inches)
    counts = [len(row.panels) for row in layout.rows]
    most = min(max(counts), _MOST_COLUMNS)

    def lines(columns: int) -> int:
        return sum(max(1, math.ceil(count / columns)) for count in counts)

    def room(columns: int) -> float:
        """How much of its own size a panel gets, in the tighter direction."""
        across = given[0] / columns / panel_width
        return float(min(across, given[1] / lines(columns) / panel_height))

    if len(given) == 2:
        return given[0], given[1], max(range(1, most + 1), key=room)
    columns = most
    if given:
        columns = min(most, max(1, int(given[0] / panel_width / _NARROWEST_PANEL)))
    # Five panels lie better as three and two than as four and one.
    columns = math.ceil(max(counts) / math.ceil(max(counts) / columns))
    width = given[0] if given else max(_LEAST_INCHES * zoom, columns * panel_width)
    return width, lines(columns) * panel_height + 0.3 * zoom * len(counts), columns


def _draw_panels(panels: list[Panel], axes: list[Axes]) -> None:
    alike: dict[str, list[Axes]] = {}
    for panel, ax in zip(panels, axes, strict=True):
        panel.draw(ax)
        if not panel.own_scale:
            alike.setdefault(panel.name, []).append(ax)
    for group in alike.values():
        if len(group) > 1:
            share_scales(group)
    # Ticks are made lazily, and would take the font size of a later moment.
    figure: Any = axes[0].get_figure(root=True)
    for ax in figure.axes:
        ax.xaxis.get_major_ticks()
        ax.yaxis.get_major_ticks()


def _fit_text(ax: Axes, inches: float) -> Any:
    """Wrap the title and the x label, and add the legend if it has entries."""
    ax.title.set_text(_wrapped(ax.get_title(), inches))
    ax.xaxis.label.set_text(_wrapped(ax.get_xlabel(), inches))
    marks = legends.entries(ax)
    return legends.add_legend(ax, marks, inches) if marks else None


def _wrapped(text: str, inches: float) -> str:
    character_inches = _CHARACTER_EMS * matplotlib.rcParams["font.size"] / 72
    glued = text.replace(" = ", "\0=\0")
    lines = textwrap.wrap(
        glued, max(12, int(inches / character_inches)), break_on_hyphens=False
    )
    return "\n".join(lines).replace("\0", " ")
