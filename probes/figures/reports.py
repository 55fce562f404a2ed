"""Which figure belongs to which kind of report."""

from collections.abc import Callable
from typing import Any

from tmpb_probe.probes.core.comparison import Comparison
from tmpb_probe.probes.core.report import Report
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.figures import accounts, probe_figure, sweep_figure
from tmpb_probe.probes.figures.drawing import Drawing, draw_layout
from tmpb_probe.probes.figures.layout import Layout
from tmpb_probe.probes.paper.zone import Zone

_LAYOUTS: dict[type, Callable[[Any], Layout]] = {
    Result: probe_figure.of_result,
    Comparison: probe_figure.of_comparison,
    Zone: sweep_figure.of_zone,
    **accounts.LAYOUTS,
}


def draw(report: Report, *options: Any) -> Drawing:
    """A report's figure; `options` are those of `draw_layout`."""
    kind = next(kind for kind in type(report).__mro__ if kind in _LAYOUTS)
    return draw_layout(_LAYOUTS[kind](report), *options)
