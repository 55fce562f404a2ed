"""Holding optimizer steps until the steps after them have spent their momentum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tmpb_probe.agents.motion import Momentum, Motion
from tmpb_probe.agents.watches import Course, Watches
from tmpb_probe.agents.weights import ModuleState, Weights
from tmpb_probe.arrays import Array
from tmpb_probe.momentum import NEGLIGIBLE, tail_steps

MAX_HELD_BYTES = 4 << 30
# A weight with no gradient keeps its momentum. It is waited for this many tails.
_MAX_TAILS = 4

Rows = TypeVar("Rows")


class Change(NamedTuple, Generic[Rows]):
    """One entry of the table of optimizer steps. Both states have the same buffers."""

    start: ModuleState
    end: ModuleState
    motion: Motion
    rows_gradient: Array
    rows: Rows
    rows_bytes: int


@dataclass
class Held(Generic[Rows]):
    """A step, with all that is known of it before its future is."""

    rows: Rows
    terms: Array  # S, and then S ⊙ ḡ for each watch
    entry: Array
    decay: Array
    carried: Array
    other_update: Array
    watched: Array
    other_credit: Array
    nbytes: int


class Settled(NamedTuple, Generic[Rows]):
    """A step with its sums: T, and then U for each watch."""

    step: Held[Rows]
    sums: Array

    @property
    def gains(self) -> Array:
        """A row's contribution is g ⊙ gains[0], and its credits are gains[1:] · g."""
        return np.asarray(self.sums * self.step.entry)

    def watch_columns(self) -> dict[str, Array]:
        """Its entries in the table of optimizer steps."""
        return {
            "watched": self.step.watched,
            "other_credit": self.step.other_credit,
            "carry_credit": np.einsum("wi,i", self.sums[1:], self.step.carried),
        }


class Follower(Generic[Rows]):
    """Takes steps in order and gives them back settled. It always holds the newest."""

    def __init__(self, weights: Weights, watches: Watches, first: ModuleState) -> None:
        self.objection = ""  # why the sums are not to be trusted
        self.watched_first = watches.values(first)
        self._watches = watches
        self._watched = self.watched_first
        self._momentum = Momentum(weights)
        self._held: list[Held[Rows]] = []
        # One weight stands for each parameter.
        self._samples = [span.start for span in weights.spans if span.stop > span.start]

    def add(self, changes: Sequence[Change[Rows]]) -> None:
        """Follow these steps."""
        courses = self._watches.along([(c.start, c.end) for c in changes])
        for change, course in zip(changes, courses, strict=True):
            self._held.append(self._hold(change, course))

    def end_at(self, state: ModuleState) -> None:
        """Count what moved the module since the newest step as no row's part of it."""
        if self._held:
            newest = self._held[-1]
            watched = self._watches.values(state)
            newest.other_credit = newest.other_credit + watched - newest.watched
            newest.watched = watched

    def take_settled(self) -> list[Settled[Rows]]:
        """The oldest steps, once there are enough to be worth a pass backwards."""
        count = self._count_settled()
        if sum(step.nbytes for step in self._held[count:]) > MAX_HELD_BYTES:
            self.objection = (
                "following this module's gradients through so long a momentum would "
                f"take more than {MAX_HELD_BYTES >> 30} GB of memory"
            )
        if self.objection:
            count = len(self._held) - 1
        if count <= 0 or 3 * count < len(self._held) - count:
            return []
        settled = self._settle(count)
        del self._held[:count]
        return settled

    def provisional(self) -> list[Settled[Rows]]:
        """All held steps, as they are if the run ends here."""
        return self._settle(len(self._held))

    def _settle(self, count: int) -> list[Settled[Rows]]:
        """Xₖ = termsₖ + βₖ₊₁ Xₖ₊₁. A running sum, as a copy of all terms is slow."""
        settled = []
        later: Array | float = 0.0
        for position, step in reversed(list(enumerate(self._held))):
            sums = step.terms + later
            later = step.decay * sums
            if position < count:
                settled.append(Settled(step, sums))
        return settled[::-1]

    def _hold(self, change: Change[Rows], course: Course) -> Held[Rows]:
        motion = change.motion
        shares = self._momentum.advance(
            motion, change.rows_gradient, change.start.weights, change.end.weights
        )
        if not shares.explained:
            self.objection = self.objection or (
                "the optimizer did not move the weights as torch's own would have, "
                "from the gradients that it was seen to get"
            )

        moved_between_steps = course.start - self._watched
        self._watched = course.end
        other_credit = np.einsum("wi,i", course.mean_gradient, shares.other_update)
        scale = np.broadcast_to(motion.scale, shares.carried.shape)
        terms = np.vstack([scale, scale * course.mean_gradient])
        vectors = (
            terms,
            motion.entry,
            motion.decay,
            shares.carried,
            shares.other_update,
        )
        return Held(
            rows=change.rows,
            terms=terms,
            entry=motion.entry,
            decay=motion.decay,
            carried=shares.carried,
            other_update=shares.other_update,
            watched=course.end,
            other_credit=other_credit + moved_between_steps,
            nbytes=sum(vector.nbytes for vector in vectors) + change.rows_bytes,
        )

    def _count_settled(self) -> int:
        if len(self._held) < 2:
            return 0
        decays = np.array([self._sampled(step.decay) for step in self._held], float)
        entered = np.array([self._sampled(step.entry) for step in self._held], bool)
        left = np.cumprod(decays[:0:-1], axis=0)[::-1]
        waiting = (entered[:-1] & (left >= NEGLIGIBLE)).any(axis=1)
        count = int(np.argmax([*waiting, True]))

        longest = _MAX_TAILS * tail_steps(decays[decays < 1].max(initial=0))
        return max(count, len(self._held) - 1 - longest)

    def _sampled(self, vector: Array) -> Array:
        if vector.ndim:
            return vector[self._samples]
        return vector.repeat(len(self._samples))


def by_column(entries: Iterator[dict[str, Array]]) -> dict[str, list[Array]]:
    """Entries of a table, as its columns."""
    columns: dict[str, list[Array]] = {}
    for entry in entries:
        for name, cell in entry.items():
            columns.setdefault(name, []).append(cell)
    return columns
