"""From a layout to a matplotlib figure, at the user's size or in their axes."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from tmpb_probe.domains import POSITIVE
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.probes.figures import legends, lettering
from tmpb_probe.probes.figures.layout import Layout, Panel, Row
from tmpb_probe.probes.figures.scales import share_scales
from tmpb_probe.probes.figures.sizing import Sheet, Size, lines_of, sheet_for
from tmpb_probe.probes.figures.style import is_default, styled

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
    """The wanted panels, in the order of their names."""
    panels = [panel for row in rows for panel in row.panels]
    if not panels:
        raise Undefined("the result has no numbers to draw")
    if wanted is None:
        wanted = [panel.name for panel in panels if not panel.on_request]
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    known = dict.fromkeys(panel.name for panel in panels)
    for name in names or [""]:
        if name not in known:
            raise BadInput(f"there is no panel {name!r}; there are {', '.join(known)}")
    chosen = []
    for row in rows:
        kept = [panel for panel in row.panels if panel.name in names]
        kept.sort(key=lambda panel: names.index(panel.name))
        if kept or row.heading:
            chosen.append(replace(row, panels=kept))
    if all(row.alike for row in chosen):
        chosen.sort(key=lambda row: names.index(row.panels[0].name))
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
    row_of_each = [row for row in rows for _ in row.panels]
    for ax, row in zip(axes, row_of_each, strict=True):
        width, height = ax.bbox.size / figure.dpi
        if row.setting:  # the row's heading, which says this, is not drawn
            ax.set_title(f"{ax.get_title()}\n{row.setting}")
        lettering.wrap_labels(ax, width, height)
        legend = legends.below_axes(ax, width)
        if legend and figure.get_layout_engine() is None:
            legends.make_room(ax, legend)
    return cast(Figure, figure)


def _on_new_figure(layout: Layout, figsize: Size) -> Figure:
    sheet = sheet_for(layout, figsize)
    engine = ConstrainedLayoutEngine(wspace=0.05)
    figure = _NotebookFigure(figsize=(sheet.width, sheet.height), layout=engine)
    FigureCanvasAgg(figure)  # measures text
    lettering.set_heading(figure, layout.heading, sheet.width)
    parts: Any = [figure]
    if len(layout.rows) > 1:
        grid = figure.add_gridspec(len(layout.rows))
        parts = [figure.add_subfigure(grid[k]) for k in range(len(layout.rows))]

    rows = [
        _PlacedRow.on(part, row, sheet)
        for part, row in zip(parts, layout.rows, strict=True)
    ]
    _draw_panels(
        [panel for row in layout.rows for panel in row.panels],
        [ax for row in rows for ax in row.axes],
    )
    heights = [row.finish(sheet) for row in rows]
    if len(rows) > 1:
        grid.set_height_ratios(heights)
    if not sheet.height_is_given:
        figure.set_figheight(
            sum(heights) + lettering.heading_height(layout.heading, sheet.width)
        )
    return figure


@dataclass(frozen=True)
class _PlacedRow:
    """A row, with its figure or subfigure and its axes."""

    row: Row
    part: Any
    axes: list[Axes]

    @staticmethod
    def on(part: Any, row: Row, sheet: Sheet) -> "_PlacedRow":
        lettering.set_heading(part, row.heading, sheet.width)
        if not row.panels:
            return _PlacedRow(row, part, [])
        grid = part.add_gridspec(lines_of(row, sheet.columns), sheet.columns)
        cells = [grid[k] for k in range(len(row.panels))]
        odd_one_out = sheet.columns == 2 and len(cells) > 2 and len(cells) % 2
        if odd_one_out and not row.alike:
            cells[-1] = grid[-1, :]
        return _PlacedRow(row, part, [part.add_subplot(cell) for cell in cells])

    def finish(self, sheet: Sheet) -> float:
        """Add the legends, and return the height that the row then needs."""
        width, plot_height = lettering.plot_size(
            sheet.width / sheet.columns, sheet.panel_height
        )
        for ax in self.axes:
            lettering.wrap_labels(ax, width, plot_height)
        height = lines_of(self.row, sheet.columns) * sheet.panel_height
        height += lettering.heading_height(self.row.heading, sheet.width)
        if self.row.alike:
            legend = legends.below_row(self.part, self.axes, sheet.width)
            return height + legends.inches_high(legend)
        for first in range(0, len(self.axes), sheet.columns):
            line = self.axes[first : first + sheet.columns]
            height += max(
                legends.inches_high(legends.below_axes(ax, width)) for ax in line
            )
        return height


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
