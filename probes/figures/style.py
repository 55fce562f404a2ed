"""Colours and fonts. Most colours are Okabe and Ito's, which stay apart under
colour blindness."""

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
    "other": "#8C510A",
    "shared": "#5D3A9B",
    "total": "#000000",
}
GREY = "#555555"
ZONE = "#009E73"  # green means "inverted", and nothing else
_DOOR_COLOURS = (
    "#0072B2",
    "#D55E00",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#5D3A9B",
    "#000000",
    "#999999",
)

# These give way to what the user has set in matplotlib's rcParams.
_PREFERRED: dict[Any, Any] = {
    "axes.titlesize": "medium",
    "figure.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": "small",
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "svg.hashsalt": "tmpb-probe",
    "pdf.fonttype": 42,
}
# A door named $x$ stays text.
_REQUIRED: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False}


def is_default(name: Any) -> bool:
    """Whether the user has left one of matplotlib's rcParams alone."""
    return bool(matplotlib.rcParams[name] == matplotlib.rcParamsDefault[name])


@contextmanager
def styled(fontsize: float | None = None) -> Iterator[None]:
    """Our style, for the length of a block."""
    style = {name: value for name, value in _PREFERRED.items() if is_default(name)}
    if fontsize is not None:
        style["font.size"] = fontsize
    with (
        matplotlib.rc_context(style | _REQUIRED),
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def colours_of(names: Sequence[str]) -> list[str]:
    """A colour for each door. One that is named like a class has that class's."""
    taken = {COLOURS.get(name) for name in names}
    free = [colour for colour in _DOOR_COLOURS if colour not in taken]
    spare = cycle(free or _DOOR_COLOURS)
    return [COLOURS.get(name) or next(spare) for name in names]


def shortened(label: str, most: int) -> str:
    """On one line, and without its middle if it is too long."""
    label = " ".join(label.split())
    if len(label) <= most:
        return label
    half = (most - 1) // 2
    return f"{label[:half]}…{label[-half:]}"


def doors_left_out(count: int) -> str:
    """The end of a heading, where a task has more doors than a figure shows."""
    return f"; {MOST_DOORS} of {count:,} doors" if count > MOST_DOORS else ""


PANEL_INCHES = 3.6, 2.9
_NO_DATE: dict[str, Any] = {
    "png": {"Software": None},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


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
