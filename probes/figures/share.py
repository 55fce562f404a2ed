"""The panels of `share`."""

from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes

from tmpb_probe.probes.core.classes import CLASSES
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.table import Table
from tmpb_probe.probes.figures.classes import class_bars, class_lines, has_numbers
from tmpb_probe.probes.figures.layout import Panel
from tmpb_probe.probes.figures.scales import fraction_scale

_SHARES = {name: f"{name}_share" for name in CLASSES}


def panels(result: Result) -> Iterator[Panel]:
    """Those that the result has the numbers for."""
    tables = result.tables
    if has_numbers(tables.get("classes"), "share"):
        yield Panel("classes", partial(_classes, tables["classes"]))
    if has_numbers(tables.get("course"), *_SHARES.values()):
        yield Panel("course", partial(_course, tables["course"]))
    if has_numbers(tables.get("classes"), "net_displacement"):
        yield Panel("displacement", partial(_displacement, tables["classes"]))


def _present(classes: Table) -> Table:
    return classes.where(classes["step_fraction"] > 0)


def _classes(classes: Table, ax: Axes) -> None:
    labels = {"share": "of summed size"}
    if "row_fraction" in classes:
        labels["row_fraction"] = "of minibatch rows"
    else:
        labels["step_fraction"] = "of steps"
    class_bars(ax, _present(classes), labels)
    ax.set(title="Share by class", ylabel="fraction")


def _course(course: Table, ax: Axes) -> None:
    columns = {
        name: share for name, share in _SHARES.items() if (course[share] > 0).any()
    }
    class_lines(ax, course, columns)
    fraction_scale(ax)
    ax.set(
        title="Share over training", xlabel="episode", ylabel="fraction of summed size"
    )


def _displacement(classes: Table, ax: Axes) -> None:
    labels = {"summed_size": "summed size", "net_displacement": "net displacement"}
    class_bars(ax, _present(classes), labels)
    ax.set(title="What is left after cancelling", ylabel="distance in weight space")
