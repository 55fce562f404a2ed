"""STEPS: how users name steps of a task, such as `peak:3`, `3-10` or `steady`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput

_RANGE = re.compile(r"([0-9]{1,15})(?:\s*[-–]\s*([0-9]{1,15}))?")
_DOORS_SHOWN = 10


class _Stretch(NamedTuple):
    """Consecutive steps, counted from 1, with both ends included."""

    door: int | None  # None: every door
    first: int = 1
    last: int | None = None  # None: to the door's end


@dataclass(frozen=True)
class StepChoice:
    """Some steps of some doors."""

    stretches: tuple[_Stretch, ...]

    @staticmethod
    def parse(
        text: str, doors: Sequence[str], lengths: Sequence[int] | None
    ) -> "StepChoice":
        """Read STEPS, and refuse a door or a step that does not exist.

        `lengths` has each door's number of steps, or is None where those are unknown.
        """
        stretches = []
        for part in _parts(str(text), doors):
            stretch = _stretch(part, doors)
            if lengths is not None:
                _refuse_past_end(part, stretch, doors, lengths)
            stretches.append(stretch)
        return StepChoice(tuple(stretches))

    def mask(self, door: Array | None, t: Array) -> Array:
        """Whether each step is chosen, given its door and its `t`, counted from 0."""
        chosen = np.zeros(np.shape(t), bool)
        for stretch in self.stretches:
            inside = t >= stretch.first - 1
            if stretch.last is not None:
                inside &= t < stretch.last
            if stretch.door is not None:
                inside &= door == stretch.door
            chosen |= inside
        return chosen


def _parts(text: str, doors: Sequence[str]) -> list[str]:
    """Split at each +, unless it belongs to a door's name."""
    with_plus = sorted((door for door in doors if "+" in door), key=len, reverse=True)
    names = "".join(rf"{re.escape(door)}(?:\s*:[^+]*)?\s*|" for door in with_plus)
    parts = re.findall(rf"\s*({names}[^+]*)\+", text + "+")
    return [part.strip() for part in parts]


def _stretch(part: str, doors: Sequence[str]) -> _Stretch:
    if part in doors:
        if _RANGE.fullmatch(part):
            raise BadInput(
                f"{part!r} could be a door or a step; write DOOR:FIRST-LAST for one "
                "door's steps, or FIRST-LAST for those of every door"
            )
        return _Stretch(doors.index(part))

    name, colon, steps = (piece.strip() for piece in part.rpartition(":"))
    numbers = _RANGE.fullmatch(steps)
    if not numbers or (colon and name not in doors):
        raise BadInput(f"{part!r} names no steps; {_how_to_write(doors)}")
    first = int(numbers[1])
    last = int(numbers[2] or first)
    if not 1 <= first <= last:
        raise BadInput(f"{part!r} names no steps: they count up from 1")
    door = doors.index(name) if colon else None
    return _Stretch(door, first, last)


def _how_to_write(doors: Sequence[str]) -> str:
    if not doors:
        return "there are no doors, so write steps such as 3 or 2-4, joined by +"
    names = ", ".join(map(repr, doors[:_DOORS_SHOWN]))
    if len(doors) > _DOORS_SHOWN:
        names += ", …"
    return f"write DOOR, DOOR:3, DOOR:2-4 or 2-4, joined by +. The doors are {names}"


def _refuse_past_end(
    part: str, stretch: _Stretch, doors: Sequence[str], lengths: Sequence[int]
) -> None:
    if stretch.door is None:
        length = max(lengths)
        walk = "the longest episode"
    else:
        length = lengths[stretch.door]
        walk = f"door {doors[stretch.door]!r}"
    if stretch.last is not None and stretch.last > length:
        raise BadInput(
            f"{part!r} names step {stretch.last}, but {walk} ends at step {length}"
        )
