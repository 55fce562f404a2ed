"""From a layout to a matplotlib figure, at the user's size or in their axes."""

import io
import textwrap
from collections.abc import Iterable, Sequence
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
from tmpb_probe.probes.figures.sizing import Size, lines_of, sheet_for
from tmpb_probe.probes.figures.style import is_default, styled

_HEADING_SHARE = 0.12  # of the height of a line of panels
_MARGIN_EMS = 5  # what the y axis takes of a panel's width
_CHARACTER_EMS = 0.54
_DPI = 170
_NO_DATE: dict[str, Any] = {
    "png": {"Software": None},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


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


def _chosen(rows: Sequence[Row], wanted: str | Iterable[str] | None) -> list[Row]:
    panels = [panel for row in rows for panel in row.panels]
    if not panels:
        raise Undefined("the result has no numbers to draw")
    if wanted is None:
        wanted = [panel.name for panel in panels if not panel.on_request]
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    known = dict.fromkeys(panel.name for panel in panels)
    if not names or not set(names) <= set(known):
        raise BadInput(f"there is no panel {wanted!r}; there are {', '.join(known)}")
    chosen = []
    for row in rows:
        kept = [panel for panel in row.panels if panel.name in names]
        if kept or row.heading:
            chosen.append(Row(row.heading, kept))
    return chosen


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
    sheet = sheet_for(layout, figsize)
    figure = _NotebookFigure(figsize=(sheet.width, sheet.height), layout="constrained")
    FigureCanvasAgg(figure)  # measures text
    _set_heading(figure, layout.heading, sheet.width)
    parts: Any = [figure]
    if len(layout.rows) > 1:
        heights = [lines_of(row, sheet.columns) + _HEADING_SHARE for row in layout.rows]
        parts = figure.subfigures(len(heights), height_ratios=heights)

    panels: list[Panel] = []
    axes = []
    for part, row in zip(parts, layout.rows, strict=True):
        _set_heading(part, row.heading, sheet.width)
        if row.panels:
            panels += row.panels
            axes += _axes_of_row(part, row, sheet.columns)
    _draw_panels(panels, axes)
    margin = _MARGIN_EMS * matplotlib.rcParams["font.size"] / 72
    for ax in axes:
        _fit_text(ax, sheet.width / sheet.columns - margin)
    return figure


def _axes_of_row(part: Any, row: Row, columns: int) -> list[Axes]:
    grid = part.add_gridspec(lines_of(row, columns), columns)
    cells = [grid[k] for k in range(len(row.panels))]
    if columns == 2 and len(cells) > 2 and len(cells) % 2:
        cells[-1] = grid[-1, :]  # the odd one takes its whole line
    return [part.add_subplot(cell) for cell in cells]


def _set_heading(owner: Any, heading: str, inches: float) -> None:
    if heading:
        owner.suptitle(_wrapped(heading, inches))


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
