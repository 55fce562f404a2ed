"""How large a figure is, and how its panels flow into lines."""

import math
from dataclasses import dataclass

import matplotlib
import numpy as np

from tmpb_probe.domains import POSITIVE
from tmpb_probe.errors import BadInput
from tmpb_probe.probes.figures.layout import Layout, Row
from tmpb_probe.probes.figures.style import is_default

Size = float | tuple[float, float] | None

_MOST_COLUMNS = 4
_LEAST_INCHES = 5.0  # of a figure whose width is ours to choose
_NARROWEST_PANEL = 0.62  # of its own width; a narrower one moves to the next line
_HEADING_INCHES = 0.3
_USUAL_POINTS = 10  # the font size that a layout's inches are meant for


@dataclass(frozen=True)
class Sheet:
    """A figure's size in inches, and the number of panels side by side."""

    width: float
    height: float
    columns: int


def lines_of(row: Row, columns: int) -> int:
    """How many lines of panels a row takes."""
    return math.ceil(len(row.panels) / columns)


def sheet_for(layout: Layout, figsize: Size) -> Sheet:
    """What the user gave, as `figsize` or else in rcParams, is kept exactly."""
    given = _given_inches(figsize)
    zoom = matplotlib.rcParams["font.size"] / _USUAL_POINTS
    panel_width, panel_height = (zoom * inches for inches in layout.panel_inches)
    longest = max(len(row.panels) for row in layout.rows)
    most = min(longest, _MOST_COLUMNS)

    def own_height(columns: int) -> float:
        lines = sum(lines_of(row, columns) for row in layout.rows)
        return float(lines * panel_height + zoom * _HEADING_INCHES * len(layout.rows))

    if len(given) == 2:
        width, height = given

        def room(columns: int) -> float:
            """How much of its own size a panel gets, in the tighter direction."""
            return float(
                min(width / columns / panel_width, height / own_height(columns))
            )

        return Sheet(width, height, max(range(1, most + 1), key=room))

    if given:
        fitting = int(given[0] / (_NARROWEST_PANEL * panel_width))
        most = max(1, min(most, fitting))
    # Five panels lie better as three and two than as four and one.
    columns = math.ceil(longest / math.ceil(longest / most))
    own_width = max(zoom * _LEAST_INCHES, columns * panel_width)
    if not given:
        return Sheet(own_width, own_height(columns), columns)
    # Text keeps its size, so a narrowed panel loses less of its height.
    shrink = min(1.0, given[0] / columns / panel_width) ** 0.4
    return Sheet(given[0], shrink * own_height(columns), columns)


def _given_inches(figsize: Size) -> list[float]:
    if figsize is None and is_default("figure.figsize"):
        return []
    if figsize is None:
        figsize = matplotlib.rcParams["figure.figsize"]
    given = np.ravel(figsize).tolist()
    if len(given) > 2:
        raise BadInput(f"figsize is a width, or a width and a height, not {figsize}")
    return [POSITIVE.check("figsize", inches) for inches in given]
