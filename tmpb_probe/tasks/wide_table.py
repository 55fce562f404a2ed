"""The wide layout of a reward table: one column a door, one row a step."""

from typing import NoReturn

from tmpb_probe.errors import BadInput
from tmpb_probe.tasks.column_names import Says, is_unnamed, mentions_probability, says
from tmpb_probe.tasks.columns import (
    LAYOUTS,
    filled_rows,
    is_words,
    named,
    refuse_rows_as_doors,
    reward_at,
    row_numbers,
    without,
)
from tmpb_probe.tasks.gambles import Reward
from tmpb_probe.tasks.sheet import Column, is_number
from tmpb_probe.tasks.step_column import check_steps, counts, rises


def read_wide(columns: list[Column], rows: range) -> dict[str, list[Reward]]:
    """Each door's rewards. Columns of steps and of remarks are left out."""
    steps = named(columns, Says.STEP)
    saved = row_numbers(columns)
    if not steps:
        first = columns[:1] + without(columns, saved)[:1]
        for column in columns:
            if _holds_door_names(column, rows, is_first=column in first):
                refuse_rows_as_doors(str(column))
    for column in steps or saved:
        check_steps(column, rows)

    others = [c for c in without(columns, steps + saved) if not _is_remarks(c)]
    doors: dict[str, list[Reward]] = {}
    for column in others:
        if _is_counter(column, others, rows):
            continue
        _check_door(column, doors)
        filled = filled_rows(column, rows, column.name)
        doors[column.name] = [reward_at(column, row) for row in filled]
    if not doors:
        raise BadInput(f"no column holds rewards; {LAYOUTS}")
    return doors


def _holds_door_names(column: Column, rows: range, is_first: bool) -> bool:
    """Whether a column of a table without steps seems to give each row a door."""
    if says(column.name) is Says.DOOR:
        numbers_doors = len(rows) > 1 and counts(column, rows)
        return is_words(column) or numbers_doors or column.name.lower() == "door"
    # Labels such as t1, t2 and t3 are steps.
    return is_first and is_words(column) and not counts(column, rows)


def _is_remarks(column: Column) -> bool:
    """If every cell has a digit, as `win 30` does, it may be meant as a door."""
    return is_words(column) and not all(
        any(map(str.isdigit, cell)) for cell in column.cells.values()
    )


def _is_counter(column: Column, others: list[Column], rows: range) -> bool:
    """Whether a column with a name such as `trial` or `day` only numbers the rows."""
    kind = says(column.name)
    if kind is Says.COUNTER:
        if counts(column, rows):
            return True
        if rises(column):
            _refuse_unclear(column)
    elif len(rows) > 1 and counts(column, rows):
        if kind is Says.SHORT_COUNTER and column is others[0]:
            if len(others) > 2:
                return True
            _refuse_unclear(column)  # as in day,night
        if kind is Says.PARTLY_STEP:
            _refuse_unclear(column)
    return False


def _refuse_unclear(column: Column) -> NoReturn:
    raise BadInput(
        f"{column} could be a door or the steps. If it is the steps, name it step and "
        "count up by 1; if it is a door, rename it"
    )


def _check_door(column: Column, earlier: dict[str, list[Reward]]) -> None:
    if is_unnamed(column.name):
        raise BadInput(f"{column}: the door has no name")
    if column.name in earlier:
        raise BadInput(f"{column}: a second door is named {column.name!r}")
    cells = column.cells.values()
    if mentions_probability(column.name) and all(
        is_number(cell) and 0 <= float(cell) <= 1 for cell in cells
    ):
        raise BadInput(
            f"{column} reads as probabilities; write a gamble in one cell, as 30@0.05"
        )
