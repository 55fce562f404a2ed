"""What both layouts of a reward table ask of its columns."""

import re
from collections.abc import Sequence
from typing import NoReturn

from tmpb_probe.errors import BadInput
from tmpb_probe.tasks.column_names import Says, is_unnamed, says
from tmpb_probe.tasks.gambles import Reward, checked_reward
from tmpb_probe.tasks.sheet import Column, is_reward

LAYOUTS = """write one column a door and one row a step,

    step,steady,peak
    1,2,0
    2,2,10

or one row a reward, under the header door,step,reward"""


def named(columns: list[Column], *kinds: Says) -> list[Column]:
    """The columns whose names say one of these things."""
    return [column for column in columns if says(column.name) in kinds]


def without(columns: list[Column], others: Sequence[Column]) -> list[Column]:
    """The columns that are not among `others`."""
    numbers = {column.number for column in others}
    return [column for column in columns if column.number not in numbers]


def is_named_remarks(column: Column) -> bool:
    """Whether a column is called `notes` or the like, and is no door of that name."""
    has_rewards_only = column.cells and all(map(is_reward, column.cells.values()))
    return says(column.name) is Says.REMARKS and not has_rewards_only


def is_words(column: Column) -> bool:
    """Whether no cell could be a reward that we fail to read, such as $2 or EUR 5."""
    like_reward = re.compile(r"\W*\d.*|\w{1,3}\W+\d\S*|\W+|#.*|-?inf|true|false", re.I)
    cells = column.cells.values()
    return bool(cells) and not any(map(like_reward.fullmatch, cells))


def row_numbers(columns: list[Column]) -> list[Column]:
    """The indexes that pandas and R save with a table."""
    saved = named(columns, Says.ROW_NUMBERS)
    if columns and is_unnamed(columns[0].name):
        saved.append(columns[0])
    # R names a saved index X on reading it, and saves it again after a new one.
    names = [column.name for column in columns]
    if saved and names[1:2] == ["X"] and "Y" not in names:
        saved.append(columns[1])
    return saved


def reward_at(column: Column, row: int) -> Reward:
    """The reward in a filled cell."""
    cell = column.cells[row]
    if not is_reward(cell):
        raise BadInput(f"{column.place(row)}: {cell!r} is not a number or a gamble")
    return checked_reward(column.place(row), cell)


def filled_rows(column: Column, rows: Sequence[int], door: str) -> Sequence[int]:
    """The rows up to the door's last reward, which must have no hole."""
    length = sum(row in column.cells for row in rows)
    if not length:
        raise BadInput(f"{column}: door {door!r} has no rewards")
    for row in rows[:length]:
        if row not in column.cells:
            raise BadInput(
                f"{column.place(row)}: no reward for {door!r}, which goes on below; "
                "write 0 if none is paid"
            )
    return rows[:length]


def refuse_rows_as_doors(place: str) -> NoReturn:
    """Show how a table is laid out to a user whose first column holds names."""
    raise BadInput(f"{place} holds names, as if each row were a door; {LAYOUTS}")
