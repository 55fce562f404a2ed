"""The result of a probe for one setting."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core.report import Item, Part, Report
from tmpb_probe.probes.core.table import (
    Table,
    notable,
    plain,
    settings_text,
    with_interval,
)

TROUBLES = ("diverged", "collapsed", "cut short")  # the statuses but "finished"
_MOST_DETAIL_ROWS = 20
_MOST_NULLS_NAMED = 4


@dataclass(repr=False)
class Result(Report):
    """What a probe found for one setting.

    Attributes:
        metrics: numbers, or None with a line in `reasons`. Over seeds they are
            means, with 95% `intervals`.
        about: words that sentences and figures need.
        runs: each run's seed, file, status and own metrics.
        headline: the few metrics that matter most; nulls among them are passed over.
        details: the tables that are printed too, if they are short.
        postponed: see `postpone`.
    """

    name: str = ""
    metrics: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    about: dict[str, str] = field(default_factory=dict)
    summary: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    runs: list[dict[str, Any]] = field(default_factory=list)
    window: tuple[int, int] | None = None
    headline: Sequence[str] = ()
    details: Sequence[str] = ("doors", "classes")
    postponed: list[Callable[[], None]] = field(default_factory=list)

    def put(self, metrics: Mapping[str, Any]) -> None:
        """Set metrics. None, and what is not finite, become null."""
        for name, value in metrics.items():
            number = value.item() if hasattr(value, "item") else value
            self.metrics[name] = plain(number)
            if number is None:
                self.reasons[name] = "the probe gave none"
            elif self.metrics[name] is None:
                self.reasons[name] = "it is not finite"

    @contextmanager
    def defining(self, *names: str) -> Iterator[None]:
        """If the block raises `Undefined`, that is why those still unset are null."""
        for name in names:
            self.metrics.setdefault(name, None)
        try:
            yield
        except Undefined as reason:
            for name in names:
                if self.metrics[name] is None:
                    self.reasons.setdefault(name, str(reason))

    def measure(self, name: str, compute: Callable[..., Any], *arguments: Any) -> None:
        """Set a metric to `compute(*arguments)`, or to null if that is undefined."""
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

    def postpone(self, add_tables: Callable[..., None], *arguments: Any) -> None:
        """Leave `add_tables(result, *arguments)` for `complete`.

        A sweep keeps only metrics, so it is spared that work.
        """
        self.postponed.append(partial(add_tables, self, *arguments))

    def complete(self) -> None:
        """Do what was postponed."""
        while self.postponed:
            self.postponed.pop(0)()

    def count(self, status: str) -> int:
        """How many runs ended with this status."""
        return sum(run["status"] == status for run in self.runs)

    def seeds_text(self) -> str:
        """Such as "20 seeds, 2 diverged"."""
        troubles = [status for status in TROUBLES if self.count(status)]
        if len(self.runs) == 1:
            return ", ".join(["one seed", *map(str.upper, troubles)])
        counts = [f"{self.count(status)} {status}" for status in troubles]
        return ", ".join([f"{len(self.runs)} seeds", *counts])

    def label(self, also: Mapping[str, Any] | None = None) -> str:
        """The notable settings and those in `also`, the window and the seeds."""
        parts = [settings_text({**notable(self.settings, "lambda"), **(also or {})})]
        if self.window:
            parts.append(f"episodes {self.window[0]}:{self.window[1]}")
        parts.append(self.seeds_text())
        return "; ".join(filter(None, parts))

    def heading(self) -> str:
        return f"{self.name}: {self.label()}"

    def cell(self, name: str, digits: int = 4) -> str:
        """A metric for people, with its interval."""
        return with_interval(self.metrics.get(name), self.intervals.get(name), digits)

    def known_metrics(self, brief: bool = False) -> list[str]:
        """Those that are not null: the headline, and unless `brief` the others."""
        names = list(self.headline)
        if not (brief and names):
            names += [name for name in self.metrics if name not in names]
        return [name for name in names if self.metrics.get(name) is not None]

    def shown(self) -> list[Part]:
        parts: list[Part] = [self.summary]
        names = self.known_metrics()
        if names:
            title = "mean [95% interval]" if len(self.runs) > 1 else "value"
            parts.append(Table({"metric": names}, {title: [*map(self.cell, names)]}))
        for name in self.details:
            if 0 < len(self.tables.get(name, ())) <= _MOST_DETAIL_ROWS:
                parts += _without_blanks(self.tables[name])
        return parts + remarks({"": self})

    def main_table(self) -> Table:
        rows = []
        for name, value in self.metrics.items():
            low, high = self.intervals.get(name, (math.nan, math.nan))
            row = {
                "metric": name,
                "value": math.nan if value is None else float(value),
                "low": low,
                "high": high,
                "reason": self.reasons.get(name, ""),
                "rule": self.settings.get("rule", ""),
            }
            rows.append(row | self._counts())
        return Table.of_rows(rows)

    def as_dict(self) -> dict[str, Any]:
        found = {
            "probe": self.name,
            **self._counts(),
            "metrics": self.metrics,
            "reasons": self.reasons,
            "summary": self.summary,
            "notes": self.notes,
            "about": self.about,
            "settings": self.settings,
            "window": self.window,
            "runs": self.runs,
            "tables": {
                name: table for name, table in self.tables.items() if not table.long
            },
            "csv_only": [name for name, table in self.tables.items() if table.long],
        }
        if len(self.runs) > 1:
            found["intervals"] = self.intervals
        return found

    def _counts(self) -> dict[str, int]:
        return {
            "seeds": len(self.runs),
            "diverged": self.count("diverged"),
            "cut_short": self.count("cut short"),
            "collapsed": self.count("collapsed"),
        }


def remarks(results: Mapping[str, Result]) -> list[Part]:
    """Each reason for a null and each note, once. One that holds for only some of
    the results begins with their labels."""
    nulls: dict[str, dict[str, None]] = {}  # ordered sets
    holders: dict[str, dict[str, None]] = {}
    for label, result in results.items():
        for name, reason in result.reasons.items():
            nulls.setdefault(reason, {})[name] = None
        for remark in (*result.reasons.values(), *result.notes):
            holders.setdefault(remark, {})[label] = None
    parts: list[Part] = []
    for remark, labels in holders.items():
        if remark in nulls:
            remark = f"No {_some_of(list(nulls[remark]))}: {remark}."
        if len(labels) < len(results):
            remark = f"({'; '.join(labels)}) {remark}"
        parts.append(Item(remark))
    return parts


def _some_of(names: list[str]) -> str:
    """A few names, and the number of the rest."""
    if len(names) <= _MOST_NULLS_NAMED:
        return ", ".join(names)
    named = names[: _MOST_NULLS_NAMED - 1]
    return f"{', '.join(named)} or {len(names) - len(named)} more"


def _without_blanks(table: Table) -> list[Table]:
    """Without intervals and what is all null; or no table, if that leaves none."""
    names = [
        name
        for name, column in table.columns.items()
        if name not in table.keys
        and not name.endswith(("_low", "_high"))
        and any(cell is not None for cell in plain(column))
    ]
    if not names:
        return []
    cells = [[row[name] for name in names] for row in table.rows()]
    # A class with no steps has counts of 0, and nothing else.
    filled = [any(row) or None not in row for row in cells]
    return [table.only(names).where(filled)] if any(filled) else []


def optimizer_caveat(optimizers: Iterable[Any]) -> list[str]:
    """A sentence for wherever optimizers are compared."""
    if len(set(optimizers) - {None}) < 2:
        return []
    return [
        "One learning rate is not one step size: an adaptive optimizer divides each "
        "step by its recent gradients."
    ]


def ratio(top: float, bottom: float, what: str) -> float:
    """`top / bottom`, which is undefined where `what`, the bottom, is 0."""
    if not bottom:
        raise Undefined(f"{what} is 0")
    return top / bottom
