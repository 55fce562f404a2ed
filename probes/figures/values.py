"""The panels of `values`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.table import Table
from tmpb_probe.probes.figures.classes import has_numbers
from tmpb_probe.probes.figures.doors import doors_to_draw
from tmpb_probe.probes.figures.layout import Panel
from tmpb_probe.probes.figures.marks import dots_if_few, key, line, zero_line
from tmpb_probe.probes.figures.scales import fraction_scale, include, whole_numbers
from tmpb_probe.probes.figures.style import COLOURS, GREY


@dataclass(frozen=True)
class _Curve:
    """One door's rows of a table by state or step, or all rows without doors."""

    rows: Table
    x: Array
    colour: str
    door: str

    def draw(self, ax: Axes, column: str, label: str = "") -> None:
        style = dots_if_few(self.x)
        line(ax, self.x, self.rows, column, self.colour, self.door or label, **style)

    def draw_reference(self, ax: Axes, column: str) -> None:
        x = self.x
        y = self.rows[column]
        if len(x) == 1:  # a line needs two points
            x = x + np.array([-0.3, 0.3])
            y = y.repeat(2)
        ax.plot(x, y, "--", color=self.colour, linewidth=1)


def panels(result: Result) -> Iterator[Panel]:
    """Those that the result has the numbers for."""
    tables = result.tables
    places = tables.get("states", tables.get("steps", Table({}, {})))
    if has_numbers(places, "estimate", "return"):
        yield Panel("estimates", partial(_estimates, result, places))
    if has_numbers(tables.get("course"), "rms_error"):
        yield Panel("course", partial(_course, result))
    if has_numbers(places, "td_error", "online_td_error"):
        yield Panel("td-errors", partial(_td_errors, result, places))
    if has_numbers(tables.get("choices"), "chosen_fraction"):
        yield Panel("choices", partial(_choices, result))
    if has_numbers(tables.get("losses"), "lost_return"):
        yield Panel("lost_return", partial(_lost_return, tables["losses"]))


def _curves(result: Result, places: Table) -> list[_Curve]:
    if "door" not in places:
        x = places["step" if "step" in places else "number"]
        return [_Curve(places, x, COLOURS["total"], "")]
    curves = []
    for door, colour in doors_to_draw(result, places).items():
        rows = places.where(places["door"] == door)
        curves.append(_Curve(rows, rows["step"], colour, door))
    return curves


def _estimates(result: Result, places: Table, ax: Axes) -> None:
    reference = "true_value" if "true_value" in places else "return"
    at_the_end = "estimate" in places
    estimate = "estimate" if at_the_end else "online_estimate"
    for curve in _curves(result, places):
        if estimate in places:
            curve.draw(ax, estimate, "estimate")
        curve.draw_reference(ax, reference)
    key(ax, "true value" if reference == "true_value" else "mean observed return")
    title = "Observed returns"
    if estimate in places:
        title = "Estimates at the end" if at_the_end else "Estimates during training"
    _finish(ax, places, title, "value")


def _td_errors(result: Result, places: Table, ax: Axes) -> None:
    at_the_end = "td_error" in places
    for curve in _curves(result, places):
        curve.draw(ax, "td_error" if at_the_end else "online_td_error")
    zero_line(ax)
    title = "TD error left" if at_the_end else "Mean TD error during training"
    _finish(ax, places, title, "δ")


def _finish(ax: Axes, places: Table, title: str, quantity: str) -> None:
    whole_numbers(ax)
    ax.set(title=title, xlabel="step" if "step" in places else "state", ylabel=quantity)


def _course(result: Result, ax: Axes) -> None:
    course = result.tables["course"]
    episodes = course["episode"]
    for curve in _curves(result, result.tables["states"]):
        for column in (f"V({state})" for state in curve.rows["state"]):
            if column in course:
                line(ax, episodes, course, column, curve.colour, curve.door or column)
    line(ax, episodes, course, "rms_error", GREY, "RMS error", linestyle=":")
    ax.set(title="Start values", xlabel="episode", ylabel="value")


def _choices(result: Result, ax: Axes) -> None:
    choices = result.tables["choices"]
    for door, colour in doors_to_draw(result, choices).items():
        rows = choices.where(choices["door"] == door)
        line(ax, rows["episode"], rows, "chosen_fraction", colour, door)
    fraction_scale(ax)
    ax.set(title="Doors chosen", xlabel="episode", ylabel="fraction of episodes")


def _lost_return(losses: Table, ax: Axes) -> None:
    line(ax, losses["episode"], losses, "lost_return", COLOURS["total"], "")
    include(ax, 0)
    ax.set(title="Return lost by choice", xlabel="episode", ylabel="return an episode")
