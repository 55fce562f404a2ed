"""A probe's results for several settings, side by side."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tmpb_probe.probes.core.report import Item, Part, Report
from tmpb_probe.probes.core.result import Result, optimizer_caveat, remarks
from tmpb_probe.probes.core.table import Table, notable, settings_text, with_interval

_LONGEST_COLUMN_LABEL = 18
_DIGITS = 3


@dataclass(repr=False)
class Comparison(Report):
    """Results whose settings differ.

    Attributes:
        contrasts: for each group, the settings that tell it from the others.
        differences: each later group less the first, paired seed by seed. Its
            column `group` is an index into `groups`.
    """

    groups: list[Result]
    contrasts: list[dict[str, Any]]
    differences: Table

    def __post_init__(self) -> None:
        self.name = self.groups[0].name
        self.labels = [settings_text(contrast) for contrast in self.contrasts]
        self.by_label = dict(zip(self.labels, self.groups, strict=True))
        parts: dict[str, list[tuple[str, Table]]] = {}
        for label, group in self.by_label.items():
            for name, table in group.tables.items():
                parts.setdefault(name, []).append((label, table))
        self.tables = {name: _stacked(tables) for name, tables in parts.items()}
        self.tables["differences"] = self.differences

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """Each group's metrics, by its label."""
        return {label: group.metrics for label, group in self.by_label.items()}

    def label(self) -> str:
        """The notable settings that all groups share, the window and their number."""
        first = self.groups[0]
        shared = {
            name: value
            for name, value in notable(first.settings, "lambda").items()
            if all(group.settings.get(name) == value for group in self.groups)
        }
        parts = [settings_text(shared)]
        if first.window and all(g.window == first.window for g in self.groups):
            parts.append(f"episodes {first.window[0]}:{first.window[1]}")
        parts.append(f"{len(self.groups)} settings side by side")
        return "; ".join(filter(None, parts))

    def heading(self) -> str:
        return f"{self.name}: {self.label()}"

    def legend(self) -> dict[str, str]:
        """What each group is called in tables, and what that stands for.

        Long labels would crowd the numbers out, so they give way to #1, #2 and so on.
        """
        numbered = max(map(len, self.labels)) > _LONGEST_COLUMN_LABEL
        meanings = {}
        for number, (label, group) in enumerate(self.by_label.items(), 1):
            meaning = f"{label} ({group.seeds_text()})"
            if numbered:
                meanings[f"#{number}"] = f"#{number}: {meaning}"
            else:
                meanings[label] = meaning
        return meanings

    def known_metrics(self, brief: bool = False) -> list[str]:
        """Those that some group has; see `Result.known_metrics`."""
        known = (name for group in self.groups for name in group.known_metrics(brief))
        return list(dict.fromkeys(known))

    def mean_rows(self, names: list[str]) -> list[dict[str, str]]:
        """For each of these metrics, the groups side by side."""
        groups = dict(zip(self.legend(), self.groups, strict=True))
        return [
            {"metric": name}
            | {title: group.cell(name, _DIGITS) for title, group in groups.items()}
            for name in names
        ]

    def paired_rows(self, names: list[str]) -> list[dict[str, str]]:
        """For each of these metrics, each later group less the first."""
        terms = [f"({title})" if " " in title else title for title in self.legend()]
        cells: dict[str, dict[str, str]] = {name: {} for name in names}
        for row in self.differences.rows():
            if row["metric"] in cells and row["difference"] is not None:
                interval = row["low"], row["high"]
                cell = with_interval(row["difference"], interval, _DIGITS)
                cells[row["metric"]][f"{terms[row['group']]} − {terms[0]}"] = cell
        return [
            {"paired difference": name, **cells[name]} for name in names if cells[name]
        ]

    def caveats(self) -> list[str]:
        """What a reader must know to compare these groups."""
        found = optimizer_caveat(group.about.get("optimizer") for group in self.groups)
        paired = {row["group"] for row in self.differences.rows()}
        unpaired = [
            label
            for number, label in enumerate(self.labels[1:], 1)
            if number not in paired
        ]
        if unpaired:
            found.append(
                f"No paired difference for {'; '.join(unpaired)}: no sound run has "
                f"the same seed as one with {self.labels[0]}."
            )
        return found

    def shown(self) -> list[Part]:
        sentences = [
            Item(f"{meaning}. {group.summary}")
            for meaning, group in zip(self.legend().values(), self.groups, strict=True)
        ]
        names = self.known_metrics()
        tables = map(Table.of_rows, (self.mean_rows(names), self.paired_rows(names)))
        return [
            *sentences,
            *filter(len, tables),
            *remarks(self.by_label),
            *self.caveats(),
        ]

    def main_table(self) -> Table:
        return _stacked(
            [(label, group.main_table()) for label, group in self.by_label.items()]
        )

    def as_dict(self) -> dict[str, Any]:
        groups = [
            {"label": label, **group.as_dict()}
            for label, group in self.by_label.items()
        ]
        return {"probe": self.name, "groups": groups, "differences": self.differences}


def _stacked(tables: list[tuple[str, Table]]) -> Table:
    """One table of several, with each one's label in the column `group`."""
    lengths = [len(table) for _, table in tables]
    labels = np.array([label for label, _ in tables], object)
    columns = {"group": labels.repeat(lengths)}
    for name in dict.fromkeys(name for _, table in tables for name in table.columns):
        parts = [
            table.columns.get(name, np.full(len(table), None)) for _, table in tables
        ]
        mixed = len({part.dtype.kind for part in parts}) > 1
        columns[name] = np.concatenate(parts, dtype=object if mixed else None)
    return Table({}, columns, long=any(table.long for _, table in tables))
