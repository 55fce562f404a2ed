"""The wide layout of a reward table: one column a door, one row a step."""

from itertools import pairwise

from tmpb_probe.errors import BadInput
from tmpb_probe.tasks.column_names import (
    Says,
    is_unnamed,
    mentions_probability,
    names_one_step,
    says,
)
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
from tmpb_probe.tasks.step_column import check_steps, counts, position, rises


def read_wide(columns: list[Column], rows: range) -> dict[str, list[Reward]]:
    """Each door's rewards. Columns of steps and of remarks are left out."""
    steps = named(columns, Says.STEP)
    saved = row_numbers(columns)
    if not steps:
        first = columns[:1] + without(columns, saved)[:1]
        for column in columns:
            if _holds_door_names(column, rows, is_first=column in first):
                refuse_rows_as_doors(str(column))
        if sum(names_one_step(column.name) for column in columns) > 2:
            raise BadInput(
                f"the header holds steps, as if each row were a door; {LAYOUTS}"
            )
    for column in steps or saved:
        check_steps(column, rows)

    others = [c for c in without(columns, steps + saved) if not _is_remarks(c)]
    doors: dict[str, list[Reward]] = {}
    for column in others:
        if _is_counter(column, others, rows, has_steps=bool(steps)):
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
        is_door = column.name.lower() == "door"
        return is_door or is_words(column) or _numbers_doors(column)
    # Labels such as t1, t2 and t3 are steps.
    return is_first and is_words(column) and not counts(column, rows)


def _numbers_doors(column: Column) -> bool:
    """Whether its cells are such as 1, 1, 2, 2 or 0, 1, 2."""
    cells = column.cells.values()
    if not all(map(is_number, cells)):
        return False
    seen = list(dict.fromkeys(map(float, cells)))
    in_turn = all(later == earlier + 1 for earlier, later in pairwise(seen))
    return len(seen) > 1 and seen[0] in (0, 1) and in_turn


def _is_remarks(column: Column) -> bool:
    """If every cell has a digit, as `win 30` does, it may be meant as a door."""
    return is_words(column) and not all(
        any(map(str.isdigit, cell)) for cell in column.cells.values()
    )


def _is_counter(
    column: Column, others: list[Column], rows: range, has_steps: bool
) -> bool:
    """Whether a column only numbers the rows. Refused if it may, or may be a door."""
    kind = says(column.name)
    counting = len(rows) > 1 and counts(column, rows)
    is_first = column is others[0]
    spare = len(others) > 2  # without it, two doors would still be left

    if kind is Says.COUNTER:
        if counts(column, rows):
            return True
        unclear = spare or rises(column)
    elif kind is Says.SHORT_COUNTER and is_first:
        if counting and spare:
            return True
        unclear = counting or (spare and rises(column))
    elif kind is Says.PARTLY_STEP:
        unclear = counting
    else:
        could_be_steps = spare and not has_steps and counting and len(rows) > 2
        unclear = could_be_steps and is_first and position(column, 0) in (0, 1)
    if unclear:
        raise BadInput(
            f"{column} could be a door or the steps. If it is the steps, name it step "
            "and count up by 1; if it is a door, rename it and add a column step; if "
            "it is neither, remove it"
        )
    return False


def _check_door(column: Column, earlier: dict[str, list[Reward]]) -> None:
    if is_unnamed(column.name):
        raise BadInput(f"{column}: the door has no name")
    if column.name in earlier:
        raise BadInput(f"{column}: a second door is named {column.name!r}")
    if says(column.name) is Says.PERSON:
        raise BadInput(f"{column} is no door; keep one person's rows, and remove it")
    if column.name.lower() in ("total", "sum") and len(earlier) > 1:
        raise BadInput(f"{column} seems to add up the doors; remove it, or rename it")
    cells = column.cells.values()
    are_fractions = all(is_number(cell) and 0 <= float(cell) <= 1 for cell in cells)
    if mentions_probability(column.name) and are_fractions:
        raise BadInput(
            f"{column} reads as probabilities; write a gamble in one cell, as 30@0.05"
        )
