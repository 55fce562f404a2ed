"""Columns that number a table's steps."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

from tmpb_probe.errors import BadInput
from tmpb_probe.tasks.column_names import is_time
from tmpb_probe.tasks.sheet import Column, is_number

_ROUNDED = 0.05  # of the spacing: 0.33, 0.67 and 1 are evenly spaced


def position(column: Column, row: int) -> float:
    """The number in a cell such as `3`, `step 3` or `1:30`."""
    cell = column.cells.get(row, "")
    if is_number(cell):
        return float(cell)
    if re.fullmatch(r"[0-9]+(:[0-9]{2}){1,2}", cell):
        parts = reversed(cell.split(":"))
        return sum(float(part) * 60.0**k for k, part in enumerate(parts))
    labelled = re.fullmatch(r"\D*([0-9]+)\D*", cell)
    if not labelled:
        raise BadInput(f"{column.place(row)}: {cell!r} is not the number of a step")
    return float(labelled[1])


def spacing(column: Column, positions: Sequence[float]) -> float:
    """By how much the column should rise at each step, given its sorted positions."""
    if not is_time(column.name) or len(positions) < 2:
        return 1.0
    least = min(later - earlier for earlier, later in pairwise(positions))
    # Two times, such as 3 and 10, may be all the steps, or only those that pay.
    if least <= 0 or (len(positions) == 2 and positions[0] not in (0, least)):
        return 1.0
    return least


def check_steps(column: Column, rows: Sequence[int], rise: float | None = None) -> None:
    """Refuse unless these rows are consecutive steps, `rise` apart if that is known."""
    positions = [position(column, row) for row in rows]
    rise = rise or spacing(column, positions)
    for k in range(1, len(rows)):
        if not math.isclose(positions[k] - positions[k - 1], rise, rel_tol=_ROUNDED):
            raise BadInput(
                f"{column.place(rows[k])}: step {column.cells[rows[k]]} follows step "
                f"{column.cells[rows[k - 1]]}; steps must count up by {rise:g}, with a "
                "row for each. If this column is a door, rename it"
            )


def counts(column: Column, rows: Sequence[int]) -> bool:
    """Whether the column could be these rows' steps."""
    try:
        check_steps(column, rows)
    except BadInput:
        return False
    return len(rows) > 1 or position(column, rows[0]) in (0, 1)


def rises(column: Column) -> bool:
    """Whether the column has numbers only, each above the last."""
    cells = list(column.cells.values())
    if len(cells) < 2 or not all(map(is_number, cells)):
        return False
    return all(float(a) < float(b) for a, b in pairwise(cells))
