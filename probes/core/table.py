"""Columns of results, and their forms as JSON, CSV and text."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.settings import DECLARED, public_name

MOST_DOORS = 8  # in a figure or a printed row


class Table:
    """`keys` name a row and `values` measure it. Over seeds, rows with equal keys are averaged.

    Rows that mean nothing across seeds, such as hidden units, are `per_seed`: those are stacked instead.
    `absent` is what a row that a seed lacks stands for: 0 for a sum, and otherwise NaN, which means skip.
    """

    def __init__(
        self,
        keys: Mapping[str, Any],
        values: Mapping[str, Any],
        per_seed: bool = False,
        absent: float = math.nan,
    ) -> None:
        self.keys, self.per_seed, self.absent = list(keys), per_seed, absent
        self.columns = {
            name: _column(column) for name, column in {**keys, **values}.items()
        }

    @staticmethod
    def of_rows(rows: Sequence[Mapping[str, Any]]) -> "Table":
        names = dict.fromkeys(name for row in rows for name in row)
        return Table({}, {name: [row.get(name) for row in rows] for name in names})

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows: {', '.join(self.columns)}>"

    def where(self, chosen: Any) -> "Table":
        columns = {name: column[chosen] for name, column in self.columns.items()}
        return Table(
            {name: columns.pop(name) for name in self.keys},
            columns,
            self.per_seed,
            self.absent,
        )

    def rows(self) -> list[dict[str, Any]]:
        columns = [plain(column) for column in self.columns.values()]
        return [
            dict(zip(self.columns, row, strict=True))
            for row in zip(*columns, strict=True)
        ]

    def to_csv(self) -> str:
        text = io.StringIO()
        rows = [self.columns, *(row.values() for row in self.rows())]
        csv.writer(text).writerows(
            [_spreadsheet_cell(cell) for cell in row] for row in rows
        )
        return text.getvalue()


def _column(values: Any) -> Array:
    return (
        values
        if isinstance(values, np.ndarray)
        else np.array(values, object if None in values else None)
    )


def _spreadsheet_cell(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return (
        f"'{cell}"
        if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        else cell
    )


def plain(data: Any) -> Any:
    """Data that strict JSON can hold: what is not finite becomes None."""
    if isinstance(data, np.ndarray | np.generic):
        exact = data.dtype.kind in "iubU" or (
            data.dtype.kind == "f" and np.isfinite(data).all()
        )
        return data.tolist() if exact else plain(data.tolist())
    if isinstance(data, float):
        return data if math.isfinite(data) else None
    if isinstance(data, Table):
        return data.rows()
    if isinstance(data, Mapping):
        return {key: plain(value) for key, value in data.items()}
    return [plain(item) for item in data] if isinstance(data, list | tuple) else data


def text(cell: Any, digits: int = 4) -> str:
    """A cell for people."""
    cell = plain(cell)
    if cell is None:
        return "–"
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 10**digits <= abs(cell) < 1e9 else f"{cell:.{digits}g}"
    return ("yes" if cell else "no") if isinstance(cell, bool) else str(cell)


def with_interval(value: Any, interval: Sequence[Any] | None, digits: int = 4) -> str:
    if not interval or plain(interval[0]) is None:
        return text(value, digits)
    return f"{text(value, digits)} [{text(interval[0], digits)}, {text(interval[1], digits)}]"


def notable(settings: Mapping[str, Any], *always: str) -> dict[str, Any]:
    """What a heading names: the task, rule and optimizer, and whatever is not at its default."""
    defaults = {
        public_name(name): declared.default for name, declared in DECLARED.items()
    }
    named = {
        name: settings[name]
        for name in ("task", "rule", "opt", *always)
        if name in settings
    }
    return named | {
        name: value for name, value in settings.items() if value != defaults.get(name)
    }


def settings_text(settings: Mapping[str, Any]) -> str:
    shown = {
        name: f"{value:.10g}" if isinstance(value, float) else value
        for name, value in settings.items()
    }
    return ", ".join(
        f"{'λ' if name == 'lambda' else name} = {'none' if value is None else value}"
        for name, value in shown.items()
    )
