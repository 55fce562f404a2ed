"""From the named columns of a file or a DataFrame to doors."""

from typing import NamedTuple

from tmpb_probe.errors import BadInput
from tmpb_probe.tasks.column_names import is_unnamed
from tmpb_probe.tasks.columns import is_named_remarks
from tmpb_probe.tasks.gambles import Reward
from tmpb_probe.tasks.long_table import door_column, read_long
from tmpb_probe.tasks.sheet import Column
from tmpb_probe.tasks.wide_table import read_wide


class Reading(NamedTuple):
    """Each door's rewards, and the names of the columns that hold none of them."""

    doors: dict[str, list[Reward]]
    left_out: list[str]


def read_columns(columns: list[Column]) -> Reading:
    """The doors that these columns describe. What is ambiguous is refused."""
    columns = [c for c in columns if c.cells or not is_unnamed(c.name)]
    if not any(column.cells for column in columns):
        raise BadInput("no row of rewards follows the door names")
    rows = range(1 + max(max(column.cells, default=0) for column in columns))
    content = [column for column in columns if not is_named_remarks(column)]
    door = door_column(content, rows)
    if door:
        return Reading(read_long(content, door, rows), [])
    doors = read_wide(content, rows)
    left_out = [c.name for c in columns if c.name and c.name not in doors]
    return Reading(doors, left_out)
