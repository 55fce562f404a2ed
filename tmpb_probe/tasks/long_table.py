"""The long layout of a reward table: each row has a door, a step and a reward."""

import unicodedata
from collections import defaultdict
from typing import NamedTuple

from tmpb_probe.errors import BadInput
from tmpb_probe.tasks.column_names import Says
from tmpb_probe.tasks.columns import (
    LAYOUTS,
    filled_rows,
    is_words,
    named,
    reward_at,
    row_numbers,
    without,
)
from tmpb_probe.tasks.gambles import Reward
from tmpb_probe.tasks.sheet import Column
from tmpb_probe.tasks.step_column import check_steps, counts, position, spacing

_COUNTERS = (Says.COUNTER, Says.SHORT_COUNTER)


def door_column(columns: list[Column], rows: range) -> Column | None:
    """The column that names each row's door, if this is the long format."""
    steps = named(columns, Says.STEP, *_COUNTERS)
    others = without(columns, steps + row_numbers(columns))
    worded = [column for column in others if is_words(column)]
    steps_repeat = any(len(set(c.cells.values())) < len(c.cells) for c in steps)
    one_reward = len(without(others, worded)) == 1

    doors = named(others, Says.DOOR)
    if len(doors) > 1 and named(others, Says.REWARD):
        raise BadInput(f"both {doors[0]} and {doors[1]} could name the doors; keep one")
    if doors:
        door = doors[0]
        if named(others, Says.REWARD) or (one_reward and is_words(door)):
            return door
        if steps_repeat and len(others) == 2:
            return door

    full = [column for column in worded if len(column.cells) == len(rows)]
    if len(full) == 1 and one_reward:
        if steps_repeat:
            return full[0]
        if not steps and len(set(full[0].cells.values())) < len(rows):
            raise BadInput(f"{full[0]} could name the doors; name it door, or remarks")
    return None


def read_long(
    columns: list[Column], door: Column, rows: range
) -> dict[str, list[Reward]]:
    """Each door's rewards, in the order of the steps, or else of the rows."""
    parts = _parts(without(columns, [door, *row_numbers(columns)]), rows)
    door_rows = _rows_by_door(door, rows)
    reward = parts.reward
    if parts.step:
        steps = {name: _by_step(parts, name, own) for name, own in door_rows.items()}
        door_rows = {name: [own[0] for own in groups] for name, groups in steps.items()}
        _check_all_steps(parts.step, door_rows)
        if parts.chance:
            groups = [group for own in steps.values() for group in own]
            reward = _as_gambles(reward, parts.chance, groups)
    return {
        name: [reward_at(reward, row) for row in filled_rows(reward, own, name)]
        for name, own in door_rows.items()
    }


class _Parts(NamedTuple):
    """The columns beside that of the doors."""

    reward: Column
    step: Column | None
    chance: Column | None


def _parts(columns: list[Column], rows: range) -> _Parts:
    counters = named(columns, *_COUNTERS)
    # A counter that runs through the whole table numbers its rows, not a door's steps.
    steps = named(columns, Says.STEP) or [c for c in counters if not counts(c, rows)]
    chances = named(columns, Says.CHANCE)[:1]
    if chances and not steps:
        raise BadInput(f"{chances[0]} needs a column named step, to group its outcomes")

    others = without(columns, steps + counters + chances)
    others = [column for column in others if not is_words(column)]
    if not others:
        raise BadInput(f"no column holds rewards; {LAYOUTS}")
    reward = (named(others, Says.REWARD) or others)[0]
    unexplained = without(others, [reward])
    if unexplained:
        raise BadInput(
            f"{unexplained[0]} is not the door, the step or the reward, which is in "
            f"{reward}; remove it"
        )
    return _Parts(reward, next(iter(steps), None), next(iter(chances), None))


def _rows_by_door(door: Column, rows: range) -> dict[str, list[int]]:
    door_rows = defaultdict(list)
    spellings: dict[str, str] = {}
    for row in rows:
        if row not in door.cells:
            raise BadInput(f"{door.place(row)}: the row has no door")
        name = unicodedata.normalize("NFC", door.cells[row])
        plain = unicodedata.normalize("NFKC", name).casefold().strip(".")
        earlier = spellings.setdefault(plain, name)
        if earlier != name:
            raise BadInput(
                f"{door.place(row)}: {name!r} may be {earlier!r} in another spelling; "
                "spell one door alike, and two doors further apart"
            )
        door_rows[name].append(row)
    return door_rows


def _by_step(parts: _Parts, door: str, rows: list[int]) -> list[list[int]]:
    """A door's rows, step by step. Only the outcomes of a gamble share a step."""
    assert parts.step
    rows_at: defaultdict[float, list[int]] = defaultdict(list)
    for row in rows:
        same_step = rows_at[position(parts.step, row)]
        if same_step and not parts.chance:
            raise BadInput(
                f"{parts.step.place(row)}: door {door!r} has step "
                f"{parts.step.cells[row]} twice"
            )
        same_step.append(row)
    return [rows_at[step] for step in sorted(rows_at)]


def _check_all_steps(step: Column, door_rows: dict[str, list[int]]) -> None:
    """Refuse unless all doors start at one step, and go on without a gap."""
    distinct = sorted({position(step, row) for row in step.cells})
    rise = spacing(step, distinct)
    for door, rows in door_rows.items():
        if position(step, rows[0]) != distinct[0]:
            raise BadInput(
                f"{step.place(rows[0])}: door {door!r} starts at step "
                f"{step.cells[rows[0]]}, and another at {distinct[0]:g}; check that "
                "its name is the same in all its rows, and write 0 where none is paid"
            )
        check_steps(step, rows, rise)


def _as_gambles(reward: Column, chance: Column, steps: list[list[int]]) -> Column:
    """The rewards, with all of a step's outcomes written in its first row."""
    gambles = {
        rows[0]: " ".join(
            f"{reward.cells[row]}@{chance.cells.get(row, 1)}" for row in rows
        )
        for rows in steps
        if all(row in reward.cells for row in rows)
    }
    return Column(reward.name, reward.number, gambles, reward.row_names)
