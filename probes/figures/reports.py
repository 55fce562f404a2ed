"""Which figure belongs to which report."""

from typing import Any

from tmpb_probe.probes.figures import accounts, phases, probe_figure
from tmpb_probe.probes.figures.drawing import Drawing, draw_layout
from tmpb_probe.probes.figures.style import styled


def draw(report: Any, *options: Any) -> Drawing:
    """A report's figure; `options` are those of `draw_layout`."""
    layouts = getattr(accounts, "LAYOUTS", {})
    if type(report) in layouts:
        return draw_layout(layouts[type(report)](report), *options)
    with styled():
        if report.name == "zone":
            return Drawing(phases.zone(report))
        if report.name == "verdict":
            return Drawing(accounts.controls(report))
        if report.name == "horizon":
            return Drawing(accounts.horizon(report))
    of = (
        probe_figure.of_comparison
        if hasattr(report, "groups")
        else probe_figure.of_result
    )
    return draw_layout(of(report), *options)
