"""A probe's figure. Each setting is a row, and rows share their scales."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core.comparison import Comparison
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.table import settings_text
from tmpb_probe.probes.figures import credit, overlap, share, shocks, units, values
from tmpb_probe.probes.figures.layout import Layout, Panel, Row
from tmpb_probe.probes.figures.style import GREY, doors_left_out, shortened

_MOST_SETTINGS = 12
_MOST_METRICS = 20
_PANELS: dict[str, Callable[[Result], Iterator[Panel]]] = {
    "shocks": shocks.panels,
    "share": share.panels,
    "overlap": overlap.panels,
    "values": values.panels,
    "credit": credit.panels,
    "units": units.panels,
}


def of_result(result: Result) -> Layout:
    """One row."""
    return Layout([_row(result, result.label())])


def of_comparison(comparison: Comparison) -> Layout:
    """A row for each group."""
    if len(comparison.groups) > _MOST_SETTINGS:
        raise Undefined(
            f"a figure holds at most {_MOST_SETTINGS} settings, not "
            f"{len(comparison.groups)}; use a sweep with --probe"
        )
    rows = []
    for group, contrast in zip(comparison.groups, comparison.contrasts, strict=True):
        row = _row(group, group.label(contrast))
        rows.append(replace(row, setting=settings_text(contrast)))
    return Layout(rows)


def _row(result: Result, label: str) -> Row:
    subject = result.name
    if result.name in ("credit", "units") and "gap" in result.about:
        subject += f" for {result.about['gap']}"
    if result.name == "values":
        label += doors_left_out(len(result.tables.get("doors", ())))
    panels = _PANELS.get(result.name, _own_probe_panels)
    return Row(f"{subject}: {label}", list(panels(result)))


def _own_probe_panels(result: Result) -> Iterator[Panel]:
    if result.known_metrics():
        yield Panel("metrics", partial(_metrics, result))


def _metrics(result: Result, ax: Axes) -> None:
    names = result.known_metrics()[:_MOST_METRICS]
    means = np.array([result.metrics[name] for name in names], float)
    ends = np.array([result.intervals.get(name, (np.nan, np.nan)) for name in names])
    places = -np.arange(len(names))
    ax.barh(places, means, color=GREY, alpha=0.6, xerr=np.abs(ends.T - means))
    ax.set_yticks(places, [shortened(name, 24) for name in names])
    ax.set_xlabel("value")
