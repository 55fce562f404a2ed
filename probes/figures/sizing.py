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
_SHRINKING = (
    0.4  # text keeps its size, so a narrowed panel loses less height than width
)
_USUAL_POINTS = 10  # the font size that a layout's inches are meant for


@dataclass(frozen=True)
class Sheet:
    """A figure's size in inches, and the number of panels side by side.

    Unless its height is given, a figure then grows by its headings and legends.
    """

    width: float
    height: float
    columns: int
    panel_height: float
    height_is_given: bool = False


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

    def lines(columns: int) -> int:
        return sum(lines_of(row, columns) for row in layout.rows)

    if len(given) == 2:
        width, height = given

        def room(columns: int) -> float:
            """How much of its own size a panel gets, in the tighter direction."""
            across = width / columns / panel_width
            return float(min(across, height / lines(columns) / panel_height))

        columns = max(range(1, most + 1), key=room)
        return Sheet(width, height, columns, height / lines(columns), True)

    if given:
        fitting = int(given[0] / (_NARROWEST_PANEL * panel_width))
        most = max(1, min(most, fitting))
    # Five panels lie better as three and two than as four and one.
    columns = math.ceil(longest / math.ceil(longest / most))
    width = given[0] if given else max(zoom * _LEAST_INCHES, columns * panel_width)
    panel_height *= min(1.0, width / columns / panel_width) ** _SHRINKING
    return Sheet(width, lines(columns) * panel_height, columns, panel_height)


def _given_inches(figsize: Size) -> list[float]:
    if figsize is None and is_default("figure.figsize"):
        return []
    if figsize is None:
        figsize = matplotlib.rcParams["figure.figsize"]
    given = np.ravel(figsize).tolist()
    if len(given) > 2:
        raise BadInput(f"figsize is a width, or a width and a height, not {figsize}")
    return [POSITIVE.check("figsize", inches) for inches in given]
