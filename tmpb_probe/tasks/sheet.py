"""A reward table's named columns of text, whether from a file or a DataFrame."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tmpb_probe.errors import BadInput

MAX_CELLS = 1_000_000

_MISSING = {"", "na", "n/a", "#n/a", "nan", "<na>"}
_MINUS_SIGNS = str.maketrans("−–", "--")
_DIGITS = r"(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)"
_NUMBER = re.compile(rf"[+-]?{_DIGITS}(?:[eE][+-]?[0-9]+)?")
_GAMBLE = re.compile(rf"{_NUMBER.pattern}\s*@.*", re.DOTALL)
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Row(NamedTuple):
    """A row's cells, and what a message calls it, such as `line 3`."""

    name: str
    cells: Sequence[str]


@dataclass(frozen=True)
class Column:
    """One column. `cells` has only the filled ones, by their row, counted from 0."""

    name: str
    number: int
    cells: dict[int, str]
    row_names: Sequence[str]

    def __str__(self) -> str:
        if not self.name:
            return f"column {self.number}"
        return f"column {self.number} ({self.name!r})"

    def place(self, row: int) -> str:
        """Where a cell is, for a message."""
        return f"{self.row_names[row]}, {self}"


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or says so as R, pandas and spreadsheets do."""
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """Whether a cell is one number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell.translate(_MINUS_SIGNS)))


def is_reward(cell: str) -> bool:
    """Whether a cell is a number or starts as a gamble does."""
    return is_number(cell) or bool(_GAMBLE.fullmatch(cell.translate(_MINUS_SIGNS)))


def columns_of(
    names: Sequence[str], rows: Sequence[Row], point_may_group: bool = False
) -> list[Column]:
    """The columns, with every number written as Python reads it.

    `point_may_group` says that the source may write a thousand as 1.000.
    """
    row_names = [row.name for row in rows]
    columns = [
        Column(name.strip(), number, {}, row_names)
        for number, name in enumerate(names, start=1)
    ]
    for index, row in enumerate(rows):
        if len(row.cells) > len(columns):
            raise BadInput(
                f"{row.name}, column {len(row.cells)}: "
                f"the line has {len(row.cells)} fields under {len(columns)} headers"
            )
        for column, cell in zip(columns, row.cells, strict=False):
            if not is_missing(cell.strip()):
                column.cells[index] = cell.strip()
    _standardize_numbers(columns, point_may_group)
    return columns


def refuse_many_cells(count: int) -> None:
    """Refuse a table before the work of reading its cells."""
    if count > MAX_CELLS:
        raise BadInput(f"the table has more than the limit of {MAX_CELLS:,} cells")


class _Marked(NamedTuple):
    """A number with a point or a comma in it."""

    text: str
    column: Column
    row: int

    def __str__(self) -> str:
        return f"{self.column.place(self.row)}: {self.text!r}"


def _standardize_numbers(columns: list[Column], point_may_group: bool) -> None:
    marked = []
    for column in columns:
        for row, cell in column.cells.items():
            if not is_reward(cell):
                continue
            cell = cell.translate(_MINUS_SIGNS)
            column.cells[row] = cell.replace(",", ".")
            for number in _NUMBER.findall(cell):
                if "." in number or "," in number:
                    marked.append(_Marked(number, column, row))
    marked.sort(key=lambda number: number.row)
    _refuse_unclear_marks(marked, point_may_group)


def _refuse_unclear_marks(marked: list[_Marked], point_may_group: bool) -> None:
    """A number such as 1,234 is a decimal only if another number shows that it is."""
    clear = next((n for n in marked if not _THOUSANDS.fullmatch(n.text)), None)
    mark = "."
    if clear and "," in clear.text:
        mark = ","
    for number in marked:
        if clear and mark not in number.text:
            raise BadInput(
                f"{number} does not use the decimal mark {mark!r} of the other "
                "numbers; use one mark for decimals, and none for thousands"
            )
        if not clear and (point_may_group or "," in number.text):
            raise BadInput(
                f"{number} could be a decimal or thousands; write thousands with no "
                "mark, and a decimal with a fourth digit"
            )
