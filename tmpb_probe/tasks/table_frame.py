"""Reward tables that are in memory, read as their files would be."""

import csv
import io
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from tmpb_probe.tasks.column_names import Says, says
from tmpb_probe.tasks.doors import is_list
from tmpb_probe.tasks.sheet import Row, columns_of, refuse_many_cells
from tmpb_probe.tasks.step_column import counts
from tmpb_probe.tasks.table_layouts import Reading, read_columns


def read_frame(frame: Any) -> Reading:
    """The doors in a pandas DataFrame. A refusal names the row's label."""
    refuse_many_cells(frame.size)
    names = [str(name) for name in frame.columns]
    # An index of unnamed numbers says nothing: it may be left over from a filter.
    has_index = any(frame.index.names) or frame.index.dtype.kind == "O"
    if has_index:
        names = [str(name or "") for name in frame.index.names] + names
    text = frame.to_csv(index=has_index, header=False, na_rep="NA")
    cells = csv.reader(io.StringIO(text, newline=""))
    rows = [
        Row(f"row {label}", own) for label, own in zip(frame.index, cells, strict=False)
    ]
    return read_columns(columns_of(names, rows))


def doors_of_dict(table: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """A dict's keys are its doors, unless it is plainly a DataFrame's columns."""
    names = [str(name) for name in table]
    kinds = [says(name) for name in names]
    is_long = Says.DOOR in kinds and Says.REWARD in kinds
    indexes = (Says.STEP, Says.ROW_NUMBERS)
    if not is_long and not any(kind in indexes for kind in kinds):
        return table
    if not all(map(is_list, table.values())):
        return table

    refuse_many_cells(len(table) * max(map(len, table.values())))
    rows = [
        Row(f"entry {number}", [str(cell) for cell in cells])
        for number, cells in enumerate(zip_longest(*table.values(), fillvalue=""), 1)
    ]
    columns = columns_of(names, rows)
    has_steps = len(rows) > 1 and any(
        kind in indexes and counts(column, range(len(rows)))
        for kind, column in zip(kinds, columns, strict=True)
    )
    if is_long or has_steps:
        return read_columns(columns).doors
    return table
