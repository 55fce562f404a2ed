"""Several probes' results of the same runs, in brief."""

from collections.abc import Sequence
from typing import TextIO

from tmpb_probe.probes.core.comparison import Comparison
from tmpb_probe.probes.core.report import Heading, Item, Part, print_parts
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.table import Table

_COMPARED_METRICS = 2  # of each probe


def print_overview(
    reports: Sequence[Result] | Sequence[Comparison], file: TextIO | None = None
) -> None:
    """Print each probe's headline metrics, then every remark once."""
    parts: list[Part] = [reports[0].label()]
    comparisons = [report for report in reports if isinstance(report, Comparison)]
    if comparisons:
        parts += _side_by_side(comparisons)
    for report in reports:
        if isinstance(report, Result) and _findings(report):
            parts += [Heading(report.name), *_findings(report)]
    print_parts([*parts, "", *_remarks(reports)], file)


def _side_by_side(comparisons: list[Comparison]) -> list[Part]:
    """One table for all the probes, and one of their paired differences."""
    means: list[dict[str, str]] = []
    paired: list[dict[str, str]] = []
    for comparison in comparisons:
        shown = [row["metric"] for row in means]
        names = [name for name in _most_telling(comparison) if name not in shown]
        means += comparison.mean_rows(names[:_COMPARED_METRICS])
        paired += comparison.paired_rows(names[:_COMPARED_METRICS])
    legend = [Item(meaning, depth=1) for meaning in comparisons[0].legend().values()]
    tables = [Table.of_rows(rows) for rows in (means, paired) if rows]
    hint = "Run one probe alone for all of its metrics."
    return [*legend, *tables, " ".join([*_gap_sentences(comparisons), hint])]


def _gap_sentences(comparisons: list[Comparison]) -> list[str]:
    """What the gap is, which --state changes for some probes only."""
    probes_by_gap: dict[str, dict[str, None]] = {}  # ordered sets
    for comparison in comparisons:
        for group in comparison.groups:
            if "gap" in group.about and group.known_metrics(brief=True):
                probes_by_gap.setdefault(group.about["gap"], {})[comparison.name] = None
    return [
        f"In {', '.join(names)}, the gap is {gap}."
        for gap, names in probes_by_gap.items()
    ]


def _most_telling(comparison: Comparison) -> list[str]:
    """The headline metrics; last those that are equal in all groups."""

    def is_equal(name: str) -> bool:
        return len({group.metrics.get(name) for group in comparison.groups}) == 1

    return sorted(comparison.known_metrics(brief=True), key=is_equal)


def _findings(report: Result) -> list[Part]:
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
