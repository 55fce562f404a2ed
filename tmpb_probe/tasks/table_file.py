"""Reward tables as people save them: one column a door, one row a step."""

import csv
import io
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tmpb_probe.domains import REWARD
from tmpb_probe.errors import BadInput

MAX_BYTES = 10_000_000
_INDEX_NAMES = ("step", "t", "time")
_INDEX_LIKE = re.compile(r"step|time|index|idx|unnamed|trial|row|^#|^no?\.?$", re.I)
_DASHES = str.maketrans("−–", "--")
_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class _Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, up to the last filled one


def read_table(path: Path) -> dict[str, list[float]]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"it is larger than the limit of {MAX_BYTES // 10**6} MB")
        return parse_table(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except (BadInput, csv.Error) as error:
        raise BadInput(f"{path}: {error}") from None


def parse_table(text: str) -> dict[str, list[float]]:
    separator = _separator(text)
    header, body = _header_and_body(_rows(text, separator))
    for row in body:
        if len(row.cells) > len(header.cells):
            raise BadInput(
                f"line {row.line}, column {len(row.cells)}: "
                f"the line has {len(row.cells)} fields under {len(header.cells)} headers"
            )
    cells = [
        _Row(row.line, row.cells + [""] * (len(header.cells) - len(row.cells)))
        for row in body
    ]
    columns = [
        i
        for i, name in enumerate(header.cells)
        if name or any(row.cells[i] for row in cells)
    ]
    decimal = _decimal_mark(cells, separator)
    first = header.cells[columns[0]].lower()
    counts = [row.cells[columns[0]] for row in cells] in (
        [str(k + t) for t in range(len(cells))] for k in (0, 1)
    )
    if (
        first in _INDEX_NAMES
        or not first
        or (counts and len(columns) > 1 and _INDEX_LIKE.search(first))
    ):
        _check_index(cells, columns.pop(0), decimal)
    else:
        _refuse_gaps(cells, len(columns))
    table: dict[str, list[float]] = {}
    for column in columns:
        door, where = header.cells[column], f"line {header.line}, column {column + 1}"
        if not door or door in table:
            raise BadInput(
                f"{where}: "
                + (
                    f"a second door is named {door!r}"
                    if door
                    else "the door has no name"
                )
            )
        if door.lower() in _INDEX_NAMES:
            raise BadInput(
                f"{where}: {door!r} reads as a step index, which must be the first column"
            )
        table[door] = _rewards(cells, column, door, decimal)
        if not table[door]:
            raise BadInput(f"{where}: door {door!r} has no rewards")
    if not table:
        raise BadInput(f"line {header.line}, column 2: there is an index but no door")
    return table


def _rows(text: str, separator: str) -> list[_Row]:
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
    )
    rows = []
    for fields in reader:
        cells = [field.strip() for field in fields]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(_Row(reader.line_num, cells))
    return rows


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.translate(_DASHES)))


def _separator(text: str) -> str:
    """The first separator found on a line of numbers; a comma comes late, since it may be a decimal mark."""
    lines = [
        line
        for line in text.splitlines()
        if re.fullmatch(r"""[-−–+0-9.,;|eE"\s]*""", line)
    ]
    numbers = "".join(
        line if ";" not in line and "," not in line else line.strip() for line in lines
    )
    return next((mark for mark in "\t;|," if mark in numbers), None) or max(
        ",\t;", key=text.count
    )


def _header_and_body(rows: list[_Row]) -> tuple[_Row, list[_Row]]:
    """The header is the last row of words above the numbers; what stands above it is a title."""
    numeric = [all(_is_number(cell) for cell in row.cells if cell) for row in rows]
    for i, (row, below) in enumerate(pairwise(rows[:10])):
        numeric[i] &= numeric[i + 1] or not len(row.cells) == 1 < len(
            below.cells
        )  # such as a year under a title
    start = numeric.index(True) if any(numeric) else len(rows)
    # A typo in the first rewards must not turn their row into the header.
    while start > 1 and _may_be_rewards(rows[start - 1], rows[start - 2]):
        start -= 1
    if not rows or start == len(rows):
        raise BadInput(
            f"line {rows[-1].line if rows else 1}, column 1: no row of rewards follows the door names"
        )
    if start == 0:
        raise BadInput(
            f"line {rows[0].line}, column 1: the table starts with numbers; put a row of door names above"
        )
    return rows[start - 1], rows[start:]


def _may_be_rewards(row: _Row, above: _Row) -> bool:
    # No letters, a word for a missing number, or units under the real header.
    odd = any(
        re.fullmatch(r"[\W\d]+|[\W\d]*\d\S*|nan|inf|n/a|na|null|none|#.*", cell, re.I)
        for cell in row.cells
    )
    return (odd or above.cells[0].lower() in _INDEX_NAMES) and len(above.cells) >= len(
        row.cells
    )


def _decimal_mark(rows: list[_Row], separator: str) -> str:
    """Point or comma. A number such as 1,234 is refused unless another number settles what its mark means."""
    marked = [
        (row.line, i, c)
        for row in rows
        for i, c in enumerate(row.cells)
        if _is_number(c) and re.search("[.,]", c)
    ]
    clear = [
        cell for _, _, cell in marked if not _GROUPED.fullmatch(cell.translate(_DASHES))
    ]
    if clear:
        return "," if "," in clear[0] else "."
    for line, column, cell in marked:
        if "," in cell or separator == ";":
            raise BadInput(
                f"line {line}, column {column + 1}: {cell!r} could be a decimal or thousands; "
                "write thousands with no mark, and a decimal with a fourth digit"
            )
    return "."


def _value(row: _Row, column: int, decimal: str) -> float:
    cell, where = row.cells[column], f"line {row.line}, column {column + 1}"
    if not _is_number(cell):
        raise BadInput(f"{where}: {cell!r} is not a number")
    if set(cell) & (set(".,") - {decimal}):
        raise BadInput(
            f"{where}: {cell!r} does not use the decimal mark {decimal!r} of the other numbers"
        )
    value: float = REWARD.check(
        f"{where}: a reward", cell.translate(_DASHES).replace(",", ".")
    )
    return value


def _check_index(rows: list[_Row], column: int, decimal: str) -> None:
    for above, row in pairwise(rows):
        if _value(above, column, decimal) + 1 != _value(row, column, decimal):
            raise BadInput(
                f"line {row.line}, column {column + 1}: step {row.cells[column]} follows step {above.cells[column]}; "
                "the index must count up by 1, with a row for every step"
            )


def _refuse_gaps(rows: list[_Row], doors: int) -> None:
    """With one door and no index, an empty line among the rewards may be an empty cell."""
    gaps = [
        above.line + 1 for above, row in pairwise(rows) if row.line > above.line + 1
    ]
    if doors == 1 and gaps:
        raise BadInput(
            f"line {gaps[0]}, column 1: no reward, though the door goes on below; write 0 if none is paid"
        )


def _rewards(rows: list[_Row], column: int, door: str, decimal: str) -> list[float]:
    length = max((i + 1 for i, row in enumerate(rows) if row.cells[column]), default=0)
    for row in rows[:length]:
        if not row.cells[column]:
            raise BadInput(
                f"line {row.line}, column {column + 1}: no reward for {door!r}, which goes on below; "
                "write 0 if none is paid"
            )
    return [_value(row, column, decimal) for row in rows[:length]]
