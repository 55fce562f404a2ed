"""Sentences and tables as lines that fit a terminal. No number is ever broken."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import TextIO

from rich.cells import cell_len

PIPE_WIDTH = 100
_GUTTER = "  "
_LONGEST_NUMBER = 32  # with its interval
_NARROWEST = 20
# Spaces, except those inside "λ = 0.3" and inside an interval, "[1.5, 2]".
_BREAK = re.compile(r"(?<!=) +(?!= |[-+\d.e,]+\])")
_COMMAND = "`tmpb-probe"
_CONTINUATION = " \\"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def width_of(file: TextIO) -> int:
    """COLUMNS if it is set, else the terminal's width, else that of a pipe."""
    with suppress(KeyError, ValueError):
        return int(os.environ["COLUMNS"]) or PIPE_WIDTH
    with suppress(OSError, AttributeError):  # not a terminal, or not a file
        return os.get_terminal_size(file.fileno()).columns or PIPE_WIDTH
    return PIPE_WIDTH


def printable(text: str) -> str:
    """Control characters, as in a door's name, are spelled out."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def wrap(text: str, width: int, first: str = "", later: str = "") -> list[str]:
    """Lines broken at spaces only, indented by `first` and then by `later`.

    A command in backticks can still be pasted, since its lines end in a backslash.
    """
    lines: list[str] = []
    open_end = ""  # what the last line must end in, if it is broken here
    for word in _BREAK.split(printable(text).strip()):
        opens = word.startswith(_COMMAND)
        closes = "`" in word[1:]
        in_command = (opens or bool(open_end)) and not closes
        next_end = _CONTINUATION if in_command else ""
        if not lines:
            lines.append(first + word)
        elif cell_len(f"{lines[-1]} {word}{next_end}") <= width:
            lines[-1] += f" {word}"
        else:
            lines[-1] += open_end
            lines.append(later + word)
        open_end = next_end
    return lines


@dataclass(frozen=True)
class Column:
    """A column's text, and the width that it is wrapped to."""

    title: str
    cells: Sequence[str]
    width: int = 0

    def at_most(self, limit: int) -> "Column":
        """With its cells wrapped at `limit`, and its title wrapped above them."""
        lines = [line for cell in self.cells for line in wrap(cell, limit)]
        lines += wrap(self.title, 0)
        return replace(self, width=max(map(cell_len, lines)))

    def unwrapped(self) -> "Column":
        """Wide enough for its title and each cell to take one line."""
        texts = map(printable, (self.title, *self.cells))
        return replace(self, width=max(map(cell_len, texts)))


def table_lines(keys: list[Column], values: list[Column], width: int) -> list[str]:
    """A table in the first form that fits: whole, wrapped, in parts, or as a list."""
    whole = [column.unwrapped() for column in keys + values]
    if _width(whole) <= width:
        return _grid(whole)
    for limit in range(width, _LONGEST_NUMBER, -4):
        wrapped = [column.at_most(limit) for column in whole]
        if _width(wrapped) <= width:
            return _grid(wrapped)
    for limit in (_LONGEST_NUMBER, _NARROWEST):
        keys = [column.at_most(limit) for column in keys]
        values = [column.at_most(limit) for column in values]
        if values and all(_width([*keys, column]) <= width for column in values):
            return _in_parts(keys, values, width)
    return _as_list(keys, values, width)


def _width(columns: list[Column]) -> int:
    return sum(column.width for column in columns) + len(_GUTTER) * (len(columns) - 1)


def _grid(columns: list[Column]) -> list[str]:
    lines = _row_lines(columns, [column.title for column in columns])
    lines.append("-" * _width(columns))
    for row in zip(*(column.cells for column in columns), strict=True):
        lines += _row_lines(columns, row)
    return lines


def _row_lines(columns: list[Column], row: Sequence[str]) -> list[str]:
    wrapped = [
        wrap(cell, column.width) for column, cell in zip(columns, row, strict=True)
    ]
    lines = []
    for pieces in zip_longest(*wrapped, fillvalue=""):
        padded = [
            piece + " " * (column.width - cell_len(piece))
            for column, piece in zip(columns, pieces, strict=True)
        ]
        lines.append(_GUTTER.join(padded).rstrip())
    return lines


def _in_parts(keys: list[Column], values: list[Column], width: int) -> list[str]:
    """Several tables, one below the other, each of which repeats the keys."""
    lines: list[str] = []
    part = list(keys)
    for column in values:
        if _width([*part, column]) > width:
            lines += [*_grid(part), ""]
            part = list(keys)
        part.append(column)
    return lines + _grid(part)


def _as_list(keys: list[Column], values: list[Column], width: int) -> list[str]:
    """Each row's name, and below it the row's values."""
    lines = []
    if len(values) == 1:
        lines += wrap(f"{keys[0].title}: {values[0].title}", width)
    for row in range(len(keys[0].cells)):
        name = ", ".join(column.cells[row] for column in keys)
        if len(keys) > 1:
            name = ", ".join(f"{key.title} = {key.cells[row]}" for key in keys)
        if len(values) == 1:
            lines += wrap(f"{name}: {values[0].cells[row]}", width, later="    ")
            continue
        lines += wrap(name, width)
        for column in values:
            lines += wrap(f"{column.title}: {column.cells[row]}", width, "  ", "    ")
    return lines
