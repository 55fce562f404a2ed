"""Marks for the classes of steps, each in its own colour."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tmpb_probe.probes.core.table import Table
from tmpb_probe.probes.figures.marks import line, name_ticks, whiskers
from tmpb_probe.probes.figures.style import COLOURS, GREY

_BARS_WIDTH = 0.8


def class_style(name: str) -> dict[str, Any]:
    """Matched steps are a part of the steady ones, so their line is dashed."""
    return {"linestyle": "--" if name == "matched" else "-"}


def class_lines(ax: Axes, course: Table, columns: dict[str, str]) -> None:
    """A line by episode for each class; `columns` names each one's column."""
    for name, column in columns.items():
        if column in course:
            x = course["episode"]
            line(ax, x, course, column, COLOURS[name], name, **class_style(name))


def class_bars(ax: Axes, classes: Table, labels: dict[str, str]) -> None:
    """One or two of the table's columns as bars, the second hatched.

    A class with no steps is left out.
    """
    columns = [name for name in labels if has_numbers(classes, name)]
    classes = classes.where(np.isfinite(classes[columns[0]].astype(float)))
    colours = [COLOURS.get(name, GREY) for name in classes["class"]]
    places = np.arange(len(classes))
    width = _BARS_WIDTH / len(columns)
    for k, column in enumerate(columns):
        x = places + width * (k - (len(columns) - 1) / 2)
        errors = whiskers(classes, column)
        ax.bar(x, classes[column], 0.95 * width, yerr=errors, **_fill(colours, k > 0))
        if len(columns) > 1:
            ax.bar(0, np.nan, label=labels[column], **_fill(GREY, k > 0))
    name_ticks(ax, places, classes["class"].tolist())


def has_numbers(table: Table | None, *columns: str) -> bool:
    """Whether the table is there, with a finite number in one of these columns."""
    if table is None:
        return False
    present = (table[name] for name in columns if name in table)
    return any(np.isfinite(column.astype(float)).any() for column in present)


def _fill(colours: Any, hatched: bool) -> dict[str, Any]:
    if hatched:
        return {"color": "none", "edgecolor": colours, "hatch": "////"}
    return {"color": colours}
