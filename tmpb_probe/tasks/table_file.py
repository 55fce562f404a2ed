"""Finding the header and the cells in a table's file, as people save one."""

import csv
import io
import re
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from tmpb_probe.errors import BadInput
from tmpb_probe.tasks.column_names import Says, says
from tmpb_probe.tasks.columns import refuse_rows_as_doors
from tmpb_probe.tasks.sheet import (
    Column,
    Row,
    columns_of,
    is_missing,
    is_reward,
    refuse_many_cells,
)
from tmpb_probe.tasks.table_layouts import Reading, read_columns

MAX_BYTES = 10_000_000
_SEPARATORS = "\t;|,"  # a comma comes last, since it may be a decimal mark
_FIRST_LINES = 50  # enough to show the separator and the header


class _Line(NamedTuple):
    number: int
    cells: list[str]  # stripped, up to the last filled one


def read_table(path: Path) -> Reading:
    """The doors in a file. A refusal names the file, and the line and column."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"it is larger than the limit of {MAX_BYTES // 10**6} MB")
        return parse_table(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except (BadInput, csv.Error) as error:
        raise BadInput(f"{path}: {error}") from None


def parse_table(text: str) -> Reading:
    """The doors in a file's text."""
    separator = max(_SEPARATORS, key=lambda mark: _fit(text, mark))
    refuse_many_cells(text.count(separator) + text.count("\n"))
    lines = _lines(text, separator)
    start = _first_of_body(lines)
    header = lines[start - 1]
    body = lines[start:]
    if len(header.cells) == 1:
        _refuse_empty_lines(body)
    rows = [Row(f"line {line.number}", line.cells) for line in body]
    return read_columns(_columns(header.cells, rows, separator))


def _columns(names: list[str], rows: list[Row], separator: str) -> list[Column]:
    # Remarks at the right often have no heading; a number there is a mistake.
    beyond = [cell for row in rows for cell in row.cells[len(names) :] if cell]
    if beyond and all(cell[0].isalpha() for cell in beyond):
        names = names + [""] * (max(len(row.cells) for row in rows) - len(names))
    return columns_of(names, rows, point_may_group=separator == ";")


def _lines(text: str, separator: str, most: int | None = None) -> list[_Line]:
    source = io.StringIO(text, newline=None)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    lines = []
    for fields in islice(reader, most):
        cells = [field.strip() for field in fields]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            lines.append(_Line(reader.line_num, cells))
    return lines


def _fit(text: str, separator: str) -> tuple[bool, int, int]:
    """How well a separator cuts the first lines into rewards; larger is better."""
    lines = _lines(text[: csv.field_size_limit()], separator, _FIRST_LINES)
    cut = [line.cells for line in lines if len(line.cells) > 1]
    rewards = [sum(map(is_reward, cells)) for cells in cut]
    parts_rewards = separator != "," and max(rewards, default=0) > 1
    return parts_rewards, sum(rewards), len(cut)


def _first_of_body(lines: list[_Line]) -> int:
    """The header is the last line of words above the rewards; above it are titles."""
    top = _end_of_narrow_titles(lines)
    below = lines[top : top + _FIRST_LINES]
    numeric = {k for _, cells in below for k, c in enumerate(cells) if is_reward(c)}

    def holds_rewards(line: _Line) -> bool:
        cells = [cell for k, cell in enumerate(line.cells) if k in numeric]
        filled = [cell for cell in cells if not is_missing(cell)]
        return bool(filled) and all(map(is_reward, filled))

    start = next((k for k in range(top, len(lines)) if holds_rewards(lines[k])), None)
    if start is None:
        start = len(lines)
    # A typo in the first rewards must not turn their line into the header.
    while start > top + 1 and _may_be_rewards(lines[start - 1], lines[start - 2]):
        start -= 1

    if start == len(lines):
        last = lines[-1].number if lines else 1
        raise BadInput(f"line {last}: no row of rewards follows the door names")
    if start == 0 or _starts_with_name_and_numbers(lines[start - 1], lines[start:]):
        if 0 not in numeric:
            refuse_rows_as_doors("column 1")
        raise BadInput(
            f"line {lines[0].number}: the table starts with numbers; put a row of door "
            "names above"
        )
    return start


def _starts_with_name_and_numbers(header: _Line, body: list[_Line]) -> bool:
    """Whether a lone title stands right above rows that are doors."""
    return len(header.cells) == 1 < len(body[0].cells) and body[0].cells[0].isalpha()


def _end_of_narrow_titles(lines: list[_Line]) -> int:
    """A title may hold numbers, such as a year, if the header is wider than it is."""
    top = 0
    widest = 0
    for index, (line, below) in enumerate(pairwise(lines[:_FIRST_LINES])):
        names = [cell for cell in line.cells if cell and not is_missing(cell)]
        if len(names) > 1 and all(map(is_reward, names)):
            break
        is_words = len(names) > 1 and not any(map(is_reward, names))
        if is_words and len(names) > widest and any(map(is_reward, below.cells)):
            top = index
        widest = max(widest, len(line.cells))
    return top


def _may_be_rewards(line: _Line, above: _Line) -> bool:
    """Whether a line has signs or digits for names, or is units under the header."""
    if len(above.cells) < len(line.cells) or _names_steps(line):
        return False
    odd = re.compile(r"[\W\d]+|\W*\d\S*|nan|inf|n/a|na|null|none|#.+", re.I)
    return any(map(odd.fullmatch, line.cells)) or _names_steps(above)


def _names_steps(line: _Line) -> bool:
    return any(says(cell) is Says.STEP for cell in line.cells)


def _refuse_empty_lines(body: list[_Line]) -> None:
    """In a table of one column, an empty line may be an empty cell."""
    for above, line in pairwise(body):
        if line.number > above.number + 1:
            raise BadInput(
                f"line {above.number + 1}, column 1: no reward, though the door goes "
                "on below; write 0 if none is paid"
            )
