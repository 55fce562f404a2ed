"""A verdict as one self-contained HTML page."""

import base64
from importlib.resources import files
from typing import TYPE_CHECKING

import jinja2

from tmpb_probe.probes.core.preference import VOID_FRACTION
from tmpb_probe.probes.core.table import with_interval
from tmpb_probe.probes.figures.style import render
from tmpb_probe.probes.paper.horizon import LAMBDAS
from tmpb_probe.probes.paper.zone import Zone

if TYPE_CHECKING:
    from tmpb_probe.probes.paper.claims.verdict import Verdict


def page(verdict: "Verdict") -> str:
    baseline = Zone(verdict.evidence.baseline.sweep)
    figures = [
        (baseline.figure(), f"The baseline. {baseline.summary}"),
        (verdict.figure(), "The inverted fraction under each control."),
        (verdict.horizon.figure(), f"The horizon account. {verdict.horizon.summary}"),
    ]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(
        files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    ).render(
        verdict=verdict,
        figures=[
            (base64.b64encode(render(figure, "png")).decode(), caption)
            for figure, caption in figures
        ],
        versions=baseline.sweep.header["versions"],
        commands=[
            verdict.command(out="report.html"),
            verdict.command("sweep", **{"lambda": LAMBDAS, "control": "NAME"}),
        ],
        void=f"{VOID_FRACTION:.0%}",
        with_interval=with_interval,
    )
