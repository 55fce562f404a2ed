"""Holding optimizer steps until the steps after them have spent their momentum."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from tmpb_probe.agents.changes import Changes, effects
from tmpb_probe.agents.motion import Momentum, Motion
from tmpb_probe.agents.watches import Watches
from tmpb_probe.agents.weights import ModuleState, Weights
from tmpb_probe.arrays import Array
from tmpb_probe.momentum import NEGLIGIBLE, sum_backwards, tail_steps

MAX_HELD_BYTES = 4 << 30
# A weight with no gradient keeps its momentum. It is waited for this many tails.
_MAX_TAILS = 4


class _TakesMemory(Protocol):
    @property
    def nbytes(self) -> int: ...


Rows = TypeVar("Rows", bound=_TakesMemory)


@dataclass
class Held(Generic[Rows]):
    """A block of steps, with all that is known of it before its future is.

    The first axis of each array is the step.
    """

    rows: Rows
    sums: Array  # T, and then U for each watch, if the run ends with this block
    decay: Array
    onward: Array  # how much of a step's momentum is left at the block's last step
    entry: Array
    carried: Array
    watched: Array
    other_credit: Array

    @property
    def nbytes(self) -> int:
        """About the memory that it holds."""
        return sum(field.nbytes for field in vars(self).values())


class Settled(NamedTuple, Generic[Rows]):
    """A block with its whole sums: step × (T, then each watch's U) × weight."""

    steps: Held[Rows]
    sums: Array

    @property
    def gains(self) -> Array:
        """A row's contribution is g ⊙ gains[k, 0], and its credits gains[k, 1:] · g."""
        return np.asarray(self.sums * self.steps.entry[:, None])

    def watch_columns(self) -> dict[str, Array]:
        """Its entries in the table of optimizer steps."""
        return {
            "watched": self.steps.watched,
            "other_credit": self.steps.other_credit,
            "carry_credit": effects(self.sums[:, 1:], self.steps.carried),
        }


class Follower(Generic[Rows]):
    """Takes blocks of steps in order and gives them back settled.

    It always holds the newest.
    """

    def __init__(self, weights: Weights, watches: Watches, first: ModuleState) -> None:
        self.objection = ""  # why the sums are not to be trusted
        self.watched_first = watches.values(first)
        self._watches = watches
        self._watched = self.watched_first
        self._momentum = Momentum(weights)
        self._held: list[Held[Rows]] = []
        # One weight stands for each parameter.
        self._samples = [span.start for span in weights.spans if span.stop > span.start]

    def add(
        self, changes: Changes, motion: Motion, rows_gradient: Array, rows: Rows
    ) -> Array:
        """Follow these steps. Returns the part of each change that is no row's."""
        shares = self._momentum.advance(changes, motion, rows_gradient)
        if not shares.explained:
            self.objection = self.objection or (
                "the optimizer did not move the weights as torch's own would have, "
                "from the gradients that it was seen to get"
            )

        course = self._watches.along(changes)
        moved_between = course.start - np.vstack([self._watched, course.end[:-1]])
        self._watched = course.end[-1].copy()
        other_credit = effects(course.mean_gradient, shares.other_update)

        self._held.append(
            Held(
                rows=rows,
                sums=_sums_within(motion, course.mean_gradient),
                decay=motion.decay,
                onward=_left_at_end(motion.decay),
                entry=motion.entry,
                carried=shares.carried,
                watched=course.end,
                other_credit=other_credit + moved_between,
            )
        )
        return shares.other_update

    def end_at(self, state: ModuleState) -> None:
        """Count what moved the module since the newest step as no row's part of it."""
        if self._held:
            newest = self._held[-1]
            watched = self._watches.values(state)
            newest.other_credit[-1] += watched - newest.watched[-1]
            newest.watched[-1] = watched

    def take_settled(self) -> list[Settled[Rows]]:
        """The oldest blocks, as far as their momentum is spent."""
        ends = np.cumsum([len(block.sums) for block in self._held])
        count = int((ends <= self._settled_steps()).sum())
        if sum(block.nbytes for block in self._held[count:]) > MAX_HELD_BYTES:
            self.objection = (
                "following this module's gradients through so long a momentum would "
                f"take more than {MAX_HELD_BYTES >> 30} GB of memory"
            )
        if self.objection:
            count = len(self._held) - 1
        if 3 * count < len(self._held) - count:  # too few for a pass over all blocks
            return []
        settled = self._settle(count)
        del self._held[:count]
        return settled

    def provisional(self) -> list[Settled[Rows]]:
        """All held blocks, as they are if the run ends here."""
        return self._settle(len(self._held))

    def _settle(self, count: int) -> list[Settled[Rows]]:
        """The first blocks, with what their momentum did in later blocks added.

        In Xₖ = termsₖ + βₖ₊₁ Xₖ₊₁, `later` is β X at the next block's first step.
        """
        if not count:
            return []
        settled = []
        later = np.zeros_like(self._held[0].sums[0])
        for number, block in reversed(list(enumerate(self._held))):
            if number < count:
                sums = block.onward[:, None] * later
                sums += block.sums
                settled.append(Settled(block, sums))
            if block.decay[0].any():
                later = block.decay[0] * (block.sums[0] + block.onward[0] * later)
            else:  # not even the NaN of a diverged step reaches back
                later = np.zeros_like(later)
        return settled[::-1]

    def _settled_steps(self) -> int:
        decays = np.vstack([self._sampled(block.decay) for block in self._held])
        entered = np.vstack([self._sampled(block.entry) for block in self._held]) != 0
        left = _left_at_end(decays.astype(float))[:-1]
        waiting = (entered[:-1] & (left >= NEGLIGIBLE)).any(axis=1)
        count = int(np.argmax(np.append(waiting, True)))

        longest = _MAX_TAILS * tail_steps(float(decays[decays < 1].max(initial=0)))
        return max(count, len(decays) - 1 - longest)

    def _sampled(self, vectors: Array) -> Array:
        if vectors.shape[1] > 1:
            return vectors[:, self._samples]
        return vectors.repeat(len(self._samples), axis=1)


def joined_blocks(blocks: Iterable[dict[str, Array]]) -> dict[str, Array]:
    """Blocks of the same datasets, as one."""
    columns: dict[str, list[Array]] = {}
    for block in blocks:
        for name, cells in block.items():
            columns.setdefault(name, []).append(cells)
    return {name: np.concatenate(parts) for name, parts in columns.items()}


def _left_at_end(decay: Array) -> Array:
    """How much of each step's momentum is left at the last one."""
    left = np.ones_like(decay)
    left[:-1] = np.cumprod(decay[:0:-1], axis=0)[::-1]
    return left


def _sums_within(motion: Motion, mean_gradient: Array) -> Array:
    steps, watches, weights = mean_gradient.shape
    sums = np.empty((steps, 1 + watches, weights), motion.scale.dtype)
    sums[:, 0] = motion.scale
    np.multiply(motion.scale[:, None], mean_gradient, out=sums[:, 1:])
    if motion.decay.any():
        sum_backwards(sums, motion.decay[1:])
    return sums
