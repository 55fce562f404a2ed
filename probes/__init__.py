"""Probes turn recordings, or sweeps, into results."""

from typing import Any

from tmpb_probe.probes.core.pooling import probe
from tmpb_probe.probes.core.report import Report
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.steps import Steps
from tmpb_probe.probes.core.table import Table
from tmpb_probe.probes.credit import credit
from tmpb_probe.probes.overlap import overlap
from tmpb_probe.probes.paper.claims.verdict import verdict
from tmpb_probe.probes.paper.horizon import horizon
from tmpb_probe.probes.paper.weighting import weighting
from tmpb_probe.probes.paper.zone import zone
from tmpb_probe.probes.share import share
from tmpb_probe.probes.shocks import shocks
from tmpb_probe.probes.units import units
from tmpb_probe.probes.values import values

__all__ = [
    "Result",
    "Steps",
    "Table",
    "credit",
    "horizon",
    "overlap",
    "probe",
    "share",
    "shocks",
    "units",
    "values",
    "verdict",
    "weighting",
    "zone",
]


def _draw(*arguments: Any) -> Any:
    """Load matplotlib only when a figure is asked for."""
    from tmpb_probe.probes.figures.reports import draw

    return draw(*arguments)


Report.drawer = _draw
