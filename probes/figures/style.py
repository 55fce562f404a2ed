"""Colours and fonts. Most colours are Okabe and Ito's, which stay apart under
colour blindness."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np

from tmpb_probe.probes.core.table import MOST_DOORS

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
