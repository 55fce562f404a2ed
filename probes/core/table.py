"""Columns of results, and their forms as JSON, CSV, text and HTML."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import import_extra
from tmpb_probe.probes.core import terminal
from tmpb_probe.settings import DECLARED, public_name

MOST_DOORS = 8  # in a figure or a printed row
NULL = "–"
_PREVIEW_ROWS = 30


class Table:
    """Named columns of equal length; `table["column"]` is an array.

    `keys` name a row and `values` measure it. Over seeds, rows with equal keys are
    averaged, and `absent` is what a row that a seed lacks stands for: 0 for a sum,
    or NaN to skip it. Rows that mean nothing across seeds, such as hidden units,
    are `per_seed`, and are stacked instead. A `long` table grows with the run, so
    it is neither pooled nor put into JSON.
    """

    def __init__(
        self,
        keys: Mapping[str, Any],
        values: Mapping[str, Any],
        per_seed: bool = False,
        absent: float = math.nan,
        long: bool = False,
    ) -> None:
        self.keys = list(keys)
        self.per_seed = per_seed
        self.absent = absent
        self.long = long
        self.columns = {
            name: _as_array(column) for name, column in {**keys, **values}.items()
        }

    @staticmethod
    def of_rows(rows: Sequence[Mapping[str, Any]], keys: Iterable[str] = ()) -> "Table":
        """From one dict a row. What a row lacks is None."""
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: [row.get(name) for row in rows] for name in names}
        key_columns = {name: columns.pop(name) for name in keys if name in columns}
        return Table(key_columns, columns)

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def where(self, chosen: Any) -> "Table":
        """The rows that a mask, a slice or a list of indices chooses."""
        values = {name: column[chosen] for name, column in self.columns.items()}
        keys = {name: values.pop(name) for name in self.keys}
        return Table(keys, values, self.per_seed, self.absent, self.long)

    def only(self, names: Iterable[str]) -> "Table":
        """The keys, and those of the named columns that it has."""
        keys = {name: self[name] for name in self.keys}
        values = {name: self[name] for name in names if name in self}
        return Table(keys, values, self.per_seed, self.absent, self.long)

    def rows(self) -> list[dict[str, Any]]:
        """One dict a row, with None for what is not finite."""
        columns = [plain(column) for column in self.columns.values()]
        return [
            dict(zip(self.columns, row, strict=True))
            for row in zip(*columns, strict=True)
        ]

    def to_csv(self) -> str:
        """The text of a CSV file."""
        buffer = io.StringIO()
        writer = csv.writer(buffer)
        writer.writerow(map(_spreadsheet_cell, self.columns))
        for row in zip(*map(plain, self.columns.values()), strict=True):
            writer.writerow(map(_spreadsheet_cell, row))
        return buffer.getvalue()

    def to_dataframe(self) -> Any:
        """A pandas DataFrame."""
        pandas = import_extra("pandas", "xarray")
        return pandas.DataFrame(self.columns).infer_objects()

    def lines(self, width: int) -> list[str]:
        """For a terminal. Without keys, the first column names the rows."""
        columns = [
            terminal.Column(name, [text(cell) for cell in column])
            for name, column in self.columns.items()
        ]
        if not columns:
            return []
        naming = max(1, len(self.keys))
        return terminal.table_lines(columns[:naming], columns[naming:], width)

    def html(self) -> str:
        """Every row, as an HTML table."""
        head = "".join(f"<th>{escape(name)}</th>" for name in self.columns)
        rows = [f"<tr>{head}</tr>"]
        for row in self.rows():
            cells = "".join(f"<td>{escape(text(cell))}</td>" for cell in row.values())
            rows.append(f"<tr>{cells}</tr>")
        return f"<table>{''.join(rows)}</table>"

    def __repr__(self) -> str:
        preview = self.where(slice(_PREVIEW_ROWS))
        return "\n".join([*preview.lines(terminal.PIPE_WIDTH), self._caption()])

    def _repr_html_(self) -> str:
        preview = self.where(slice(_PREVIEW_ROWS))
        return for_notebook(f"{preview.html()}<p>{self._caption()}</p>")

    def _caption(self) -> str:
        if len(self) > _PREVIEW_ROWS:
            return f"The first {_PREVIEW_ROWS} of {len(self):,} rows."
        return "One row." if len(self) == 1 else f"{len(self)} rows."


def _as_array(values: Any) -> Array:
    if isinstance(values, np.ndarray):
        return values
    return np.array(values, object if None in values else None)


def _spreadsheet_cell(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell


def for_notebook(html: str) -> str:
    """Keeps MathJax from reading a door named $x$ as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def plain(data: Any) -> Any:
    """Data that strict JSON can hold: what is not finite becomes None."""
    if isinstance(data, np.ndarray | np.generic):
        kind = data.dtype.kind
        if kind in "iubU" or (kind == "f" and np.isfinite(data).all()):
            return data.tolist()
        return plain(data.tolist())
    if isinstance(data, float) and not math.isfinite(data):
        return None
    if isinstance(data, Table):
        return data.rows()
    if isinstance(data, Mapping):
        return {key: plain(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [plain(item) for item in data]
    return data


def text(cell: Any, digits: int = 4) -> str:
    """A cell for people, with a number rounded to so many significant digits."""
    cell = plain(cell)
    if cell is None:
        return NULL
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if not isinstance(cell, float):
        return str(cell)
    if 10**digits - 0.5 <= abs(cell) < 1e9:
        return f"{cell:,.0f}"
    return f"{cell + 0.0:.{digits}g}"  # adding 0 drops the sign of −0


def percent(fraction: float) -> str:
    """Such as "23.7%" or "0.04%". What is nearly none or all is never rounded to it."""
    digits = 3 if fraction >= 0.1 else 2
    if 0.999 < fraction < 1:
        digits = 6
    return f"{text(100.0 * fraction, digits)}%"


def with_interval(value: Any, interval: Sequence[Any] | None, digits: int = 4) -> str:
    """Such as "1.5 [1.2, 1.8]", or the value alone where nothing varies or is known."""
    if not interval or plain(interval[0]) is None:
        return text(value, digits)
    low, high = interval
    if math.isclose(low, high, rel_tol=1e-12):
        return text(value, digits)
    return f"{text(value, digits)} [{text(low, digits)}, {text(high, digits)}]"


def shown_doors(values: Array, first: Iterable[int] = ()) -> list[int]:
    """At most MOST_DOORS doors' numbers, in order, given each one's true value.

    They are those in `first`, such as the task's contrast, and then the best.
    """
    best_first = np.argsort(-np.asarray(values, float), kind="stable").tolist()
    wanted = dict.fromkeys([*map(int, first), *best_first])
    return sorted(list(wanted)[:MOST_DOORS])


def notable(settings: Mapping[str, Any], *always: str) -> dict[str, Any]:
    """What a heading names: the task, rule and optimizer, and all but defaults."""
    defaults = {
        public_name(name): declared.default for name, declared in DECLARED.items()
    }
    leading = ("task", "rule", "opt", *always)
    named = {name: settings[name] for name in leading if name in settings}
    changed = {
        name: value for name, value in settings.items() if value != defaults.get(name)
    }
    return named | changed


def settings_text(settings: Mapping[str, Any]) -> str:
    """Such as "opt = sgd, λ = 0.3"."""
    parts = []
    for name, value in settings.items():
        if isinstance(value, float):
            value = f"{value:.10g}"
        elif value is None:
            value = "none"
        parts.append(f"{'λ' if name == 'lambda' else name} = {value}")
    return ", ".join(parts)
