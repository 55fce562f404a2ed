"""What all figures share. The colours are Okabe and Ito's, which stay apart under colour blindness."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core.table import MOST_DOORS, Table

COLOURS = {
    "peak": "#D55E00",
    "steady": "#0072B2",
    "matched": "#56B4E9",
    "end": "#CC79A7",
    "quiet": "#999999",
    "carry": "#E69F00",
    "shared": "#009E73",
    "total": "#000000",
}
ZONE = "#009E73"
PANEL_INCHES = 3.6, 2.9
_OTHERS = (
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
    "#999999",
    "#0072B2",
    "#D55E00",
)
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "figure.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.4,
    "text.parse_math": False,  # a door named $x$ stays text
    "text.usetex": False,
    "svg.hashsalt": "tmpb-probe",
    "pdf.fonttype": 42,
}
_NO_DATE: dict[str, Any] = {
    "png": {"Software": None},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


@contextmanager
def styled() -> Iterator[None]:
    with (
        matplotlib.rc_context(_STYLE),
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        """Shows in a notebook even if pyplot was never imported."""
        return render(self, "png")


def render(figure: Figure, suffix: str) -> bytes:
    """The same figure always gives the same bytes."""
    with styled():
        figure.savefig(
            buffer := io.BytesIO(), format=suffix, dpi=170, metadata=_NO_DATE[suffix]
        )
    return buffer.getvalue()


def canvas(
    rows: int, columns: int, inches: tuple[float, float] = PANEL_INCHES
) -> Figure:
    return NotebookFigure(
        figsize=(max(5.0, inches[0] * columns), inches[1] * rows + 0.3),
        layout="constrained",
    )


def set_heading(owner: Any, text: str) -> None:
    owner.suptitle(textwrap.fill(text, int(owner.figure.get_figwidth() * 14.5)))


def doors_left_out(count: int) -> str:
    """The end of a heading."""
    return (
        f"; curves of the first {MOST_DOORS} of {count:,} doors"
        if count > MOST_DOORS
        else ""
    )


def colours_of(names: Sequence[str]) -> list[str]:
    """A door named like a class has that class's colour."""
    taken = {COLOURS.get(name) for name in names}
    spare = cycle([colour for colour in _OTHERS if colour not in taken] or _OTHERS)
    return [COLOURS.get(name) or next(spare) for name in names]


def line(
    ax: Any, x: Any, table: Table, column: str, colour: str, label: str, **style: Any
) -> None:
    """With its interval over seeds, where it has one."""
    y = table[column].astype(float)
    if (known := np.isfinite(y)).any():
        ax.plot(
            x[known],
            y[known],
            color=colour,
            label=label,
            **{"marker": "o" if known.sum() == 1 else "", **style},
        )
        if f"{column}_low" in table:
            ax.fill_between(
                x,
                table[f"{column}_low"],
                table[f"{column}_high"],
                color=colour,
                alpha=0.22,
                linewidth=0,
            )


def whiskers(table: Table, column: str) -> Array | None:
    if f"{column}_low" not in table:
        return None
    return np.abs(
        [
            table[f"{column}_low"] - table[column],
            table[f"{column}_high"] - table[column],
        ]
    )


def finish(ax: Any, title: str, x: str, y: str, **legend: Any) -> None:
    ax.set(title=title, xlabel=x, ylabel=y)
    if x.startswith(("step", "unit", "hidden unit")):
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    marks = [
        mark
        for mark in (*ax.lines, *ax.collections, *ax.containers, *ax.patches)
        if not mark.get_label().startswith(("_child", "_no", "_container"))
    ]
    if marks := [mark for mark in marks if mark.get_label()][:12]:
        legend = {"ncols": 2, "fontsize": 6.5, **legend} if len(marks) > 6 else legend
        ax.legend(
            marks,
            [textwrap.shorten(mark.get_label(), 999)[:28] for mark in marks],
            **legend,
        )


def log_scale(ax: Any, which: str) -> None:
    getattr(ax, f"set_{which}scale")("log")
    axis = getattr(ax, f"{which}axis")
    axis.set_major_formatter("{x:g}")
    axis.set_major_locator(LogLocator(numticks=5 if which == "x" else 9))
    axis.set_minor_locator(NullLocator())


def log_if_wide(ax: Any, values: Any) -> None:
    """A logarithmic y axis, if the values span decades."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    if (
        (values >= 0).all()
        and values.any()
        and values.max() > 100 * values[values > 0].min()
    ):
        log_scale(ax, "y")


def edges(centres: Array) -> Array:
    """The borders of cells around sorted centres."""
    middles = (centres[1:] + centres[:-1]) / 2
    if not len(middles):
        return np.array([centres[0] - 0.5, centres[0] + 0.5])
    return np.concatenate(
        [[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]]
    )


def door_curves(
    ax: Any, x: Array, values: Array, true_values: Array, doors: Sequence[str]
) -> None:
    """Mean estimates of x × seed × door, in a band with the middle 90% of the seeds; true values dashed."""
    for k, (door, colour) in enumerate(
        zip(doors[:MOST_DOORS], colours_of(doors[:MOST_DOORS]), strict=True)
    ):
        with warnings.catch_warnings():
            warnings.simplefilter(
                "ignore", RuntimeWarning
            )  # a cell where every run diverged is a gap
            mean, band = (
                np.nanmean(values[..., k], 1),
                np.nanpercentile(values[..., k], [5, 95], axis=1),
            )
        if len(x) < 5:
            ax.vlines(x, *band, color=colour, alpha=0.25, linewidth=7)
            ax.plot(x, mean, "o", color=colour, label=door)
            reach = np.diff(edges(x)) / 4
            ax.hlines(
                true_values[:, k],
                x - reach,
                x + reach,
                colors=colour,
                linestyles="dashed",
                linewidth=1,
            )
        else:
            ax.fill_between(x, *band, color=colour, alpha=0.2, linewidth=0)
            ax.plot(x, mean, color=colour, label=door)
            ax.plot(x, true_values[:, k], "--", color=colour, linewidth=1)
    ax.plot([], [], "--", color="#555555", linewidth=1, label="true value")
