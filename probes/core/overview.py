"""Several probes' results of the same runs, in brief."""

from collections.abc import Sequence
from typing import TextIO

from tmpb_probe.probes.core.comparison import Comparison
from tmpb_probe.probes.core.report import Heading, Item, Part, print_parts
from tmpb_probe.probes.core.result import Result


def print_overview(
    reports: Sequence[Result | Comparison], file: TextIO | None = None
) -> None:
    """Print each probe's sentence and headline metrics, then every remark once."""
    parts: list[Part] = [reports[0].label()]
    if isinstance(reports[0], Comparison):
        parts += [Item(meaning, depth=1) for meaning in reports[0].legend().values()]
    for report in reports:
        findings = _findings(report)
        if findings:
            parts += [Heading(report.name), *findings]
    print_parts([*parts, "", *_remarks(reports)], file)


def _findings(report: Result | Comparison) -> list[Part]:
    if isinstance(report, Comparison):
        return [*report.metric_tables(brief=True)]
    parts: list[Part] = [report.summary] if report.summary else []
    numbers = [
        f"{name} = {report.cell(name)}" for name in report.known_metrics(brief=True)
    ]
    if len(report.runs) == 1 and numbers:  # without intervals they fit on one line
        numbers = ["; ".join(numbers)]
    parts += [Item(line, depth=1) for line in numbers]
    return parts


def _remarks(reports: Sequence[Result | Comparison]) -> list[Part]:
    """One reason often makes nulls in several probes."""
    probes_by_reason: dict[str, dict[str, None]] = {}  # ordered sets
    notes = []
    for report in reports:
        groups = [report] if isinstance(report, Result) else report.groups
        for group in groups:
            for reason in group.reasons.values():
                probes_by_reason.setdefault(reason, {})[report.name] = None
            if group.known_metrics(brief=True):  # else there is nothing to qualify
                notes += group.notes
        if isinstance(report, Comparison):
            notes += report.caveats()
    reasons = [
        f"Nulls in {', '.join(names)}: {reason}."
        for reason, names in probes_by_reason.items()
    ]
    return [Item(remark) for remark in dict.fromkeys(reasons + notes)]
