"""The result of a probe for one setting, and several of those side by side."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core.report import Report
from tmpb_probe.probes.core.table import (
    Table,
    notable,
    plain,
    settings_text,
    with_interval,
)


@dataclass(repr=False)
class Result(Report):
    """`metrics` holds numbers, or None with a line in `reasons`. Over seeds they are means, with `intervals`."""

    name: str = ""
    metrics: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    about: dict[str, str] = field(
        default_factory=dict
    )  # words that sentences and figures need
    summary: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    runs: list[dict[str, Any]] = field(
        default_factory=list
    )  # each one's seed, file, status and metrics
    window: tuple[int, int] | None = None

    def put(self, metrics: Mapping[str, Any]) -> None:
        for name, value in metrics.items():
            self.metrics[name] = plain(
                value.item() if hasattr(value, "item") else value
            )
            if self.metrics[name] is None:
                self.reasons[name] = (
                    "the probe gave none" if value is None else "it is not finite"
                )

    @contextmanager
    def defining(self, *names: str) -> Iterator[None]:
        """If the block raises `Undefined`, those of these metrics that it has not set are null, for that reason."""
        self.metrics |= {name: None for name in names if name not in self.metrics}
        try:
            yield
        except Undefined as reason:
            self.reasons |= {
                name: str(reason)
                for name in names
                if self.metrics[name] is None and name not in self.reasons
            }

    def measure(self, name: str, compute: Callable[..., Any], *arguments: Any) -> None:
        with self.defining(name):
            self.put({name: compute(*arguments)})

    def need(self, name: str) -> float:
        """A metric to compute with, whose reason passes on if it is null."""
        if self.metrics.get(name) is None:
            raise Undefined(self.reasons.get(name, f"{name} is null"))
        value: float = self.metrics[name]
        return value

    @contextmanager
    def optional(self, what: str) -> Iterator[None]:
        """If the block raises `Undefined`, a note says what is missing and why."""
        try:
            yield
        except Undefined as reason:
            self.notes.append(f"No {what}: {reason}.")

    def count(self, status: str) -> int:
        return sum(run["status"] == status for run in self.runs)

    def seeds_text(self) -> str:
        if len(self.runs) == 1:
            status = self.runs[0]["status"]
            return "one seed" + ("" if status == "finished" else f", {status.upper()}")
        trouble = [
            f", {self.count(status)} {status}"
            for status in ("diverged", "cut short")
            if self.count(status)
        ]
        return f"{len(self.runs)} seeds{''.join(trouble)}"

    def label(self, also: Mapping[str, Any] | None = None) -> str:
        named = notable(self.settings, "lambda")
        episodes = (
            f"; episodes {self.window[0]}:{self.window[1]}" if self.window else ""
        )
        return (
            f"{settings_text(named | dict(also or {}))}{episodes}; {self.seeds_text()}"
        )

    def heading(self) -> str:
        return f"{self.name}: {self.label()}"

    def cell(self, name: str) -> str:
        return with_interval(self.metrics.get(name), self.intervals.get(name))

    def remarks(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.reasons.items():
            by_reason.setdefault(reason, []).append(name)
        return [
            *(
                f"No {', '.join(names)}: {reason}."
                for reason, names in by_reason.items()
            ),
            *self.notes,
        ]

    def shown(self) -> list[Table | str]:
        column = "mean [95% interval]" if len(self.runs) > 1 else "value"
        table = Table(
            {"metric": list(self.metrics)}, {column: list(map(self.cell, self.metrics))}
        )
        details = [
            self.tables[name]
            for name in ("doors", "classes")
            if 0 < len(self.tables.get(name, ())) <= 20
        ]
        brief = [
            Table(
                {},
                {
                    n: c
                    for n, c in t.columns.items()
                    if not n.endswith(("_low", "_high"))
                },
            )
            for t in details
        ]
        return [table, *brief, *filter(None, [self.summary]), *self.remarks()]

    def main_table(self) -> Table:
        rows = []
        for name, value in self.metrics.items():
            low, high = self.intervals.get(name, (math.nan, math.nan))
            number = math.nan if value is None else float(value)
            rows.append(
                {
                    "metric": name,
                    "value": number,
                    "low": low,
                    "high": high,
                    "reason": self.reasons.get(name, ""),
                }
            )
        context = {
            "rule": self.settings.get("rule", ""),
            "seeds": len(self.runs),
            "diverged": self.count("diverged"),
        }
        return Table.of_rows(
            [row | context | {"cut_short": self.count("cut short")} for row in rows]
        )

    def as_dict(self) -> dict[str, Any]:
        counts = {
            "seeds": len(self.runs),
            "diverged": self.count("diverged"),
            "cut_short": self.count("cut short"),
        }
        fields = (
            "metrics",
            "reasons",
            "summary",
            "notes",
            "about",
            "settings",
            "window",
            "runs",
            "tables",
        )
        intervals = {"intervals": self.intervals} if len(self.runs) > 1 else {}
        return {
            "probe": self.name,
            **counts,
            **{name: getattr(self, name) for name in fields},
            **intervals,
        }


@dataclass(repr=False)
class Comparison(Report):
    """Results whose settings differ. `differences` pairs each group with the first, seed by seed."""

    groups: list[Result]
    contrasts: list[
        dict[str, Any]
    ]  # for each group, the settings that tell it from the others
    differences: Table

    def __post_init__(self) -> None:
        self.name, self.labels = (
            self.groups[0].name,
            list(map(settings_text, self.contrasts)),
        )
        names = dict.fromkeys(name for group in self.groups for name in group.tables)
        self.tables = {
            name: self._stacked([g.tables.get(name) for g in self.groups])
            for name in names
        }
        self.tables["differences"] = self.differences

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """Each group's metrics, by its label."""
        return {
            label: group.metrics
            for label, group in zip(self.labels, self.groups, strict=True)
        }

    def _stacked(self, tables: list[Table | None]) -> Table:
        parts = [
            (label, table)
            for label, table in zip(self.labels, tables, strict=True)
            if table is not None
        ]
        return Table.of_rows(
            [{"group": label, **row} for label, table in parts for row in table.rows()]
        )

    def heading(self) -> str:
        return f"{self.name}: {len(self.groups)} settings side by side"

    def shown(self) -> list[Table | str]:
        names = list(
            dict.fromkeys(name for group in self.groups for name in group.metrics)
        )
        columns = {
            label: list(map(group.cell, names))
            for label, group in zip(self.labels, self.groups, strict=True)
        }
        if len(self.groups) == 2 and len(self.differences):
            found = {
                r["metric"]: with_interval(r["difference"], (r["low"], r["high"]))
                for r in self.differences.rows()
            }
            columns["second − first, paired"] = [found.get(name, "–") for name in names]
        lines = []
        for contrast, group in zip(self.contrasts, self.groups, strict=True):
            lines.append(
                " ".join([f"{group.label(contrast)}.", group.summary, *group.remarks()])
            )
        return [
            Table({"metric": names}, columns),
            *lines,
            *optimizer_caveat(g.settings.get("opt") for g in self.groups),
        ]

    def main_table(self) -> Table:
        return self._stacked([group.main_table() for group in self.groups])

    def as_dict(self) -> dict[str, Any]:
        groups = [
            {"label": label, **group.as_dict()}
            for label, group in zip(self.labels, self.groups, strict=True)
        ]
        return {"probe": self.name, "groups": groups, "differences": self.differences}


def optimizer_caveat(optimizers: Any) -> list[str]:
    caveat = "One learning rate is not one step size: an adaptive optimizer divides each step by its recent gradients."
    return [caveat] if len(set(optimizers)) > 1 else []


def ratio(top: float, bottom: float, what: str) -> float:
    if not bottom:
        raise Undefined(f"{what} is 0")
    return top / bottom
