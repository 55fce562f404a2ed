"""Drawing. Nothing here measures: every mark comes from a result."""

from typing import Any

from matplotlib.figure import Figure

from tmpb_probe.probes.figures import accounts, phases, probe_panels
from tmpb_probe.probes.figures.style import styled

_DRAWERS: dict[str, Any] = {
    "Zone": phases.zone,
    "Verdict": accounts.controls,
    "Horizon": accounts.horizon,
}


def draw(report: Any) -> Figure:
    with styled():
        figure: Figure = _DRAWERS.get(type(report).__name__, probe_panels.probe_figure)(
            report
        )
        return figure
