"""The updates of a streaming loop, in which each transition is its own row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tmpb_probe.agents.changes import Changes, effects
from tmpb_probe.agents.follower import Follower, Settled, joined_blocks
from tmpb_probe.agents.motion import Motion
from tmpb_probe.agents.optimizer_steps import OptimizerStep
from tmpb_probe.agents.watches import Watches
from tmpb_probe.agents.weights import ModuleState, Weights, norms
from tmpb_probe.arrays import Array, spans

Block = dict[str, Array]


class StreamStep(NamedTuple):
    """What a transition did to the module."""

    start: ModuleState
    end: ModuleState
    optimizer_steps: Sequence[OptimizerStep]  # those with momentum or weight decay


class Count(NamedTuple):
    """Transitions, and those of them whose wide channels are kept."""

    steps: int
    kept: int

    def plus(self, kept: Array) -> "Count":
        return Count(self.steps + len(kept), self.kept + int(kept.sum()))


@dataclass
class _Rows:
    """A block of transitions. The first axis of each array is the transition."""

    numbers: Array
    kept: Array
    gradient: Array
    scale: Array
    other_update: Array = field(init=False)  # known once they are followed

    @property
    def nbytes(self) -> int:
        return 2 * self.gradient.nbytes + self.scale.nbytes


class StreamTables:
    """Turns a stream's steps into blocks of a recording. `idle` steps came before."""

    def __init__(
        self,
        weights: Weights,
        watches: Watches,
        first: ModuleState,
        idle: Count,
        wide: bool,
        thinned: bool,
    ) -> None:
        self.watches = watches
        self.diverged = False
        self._weights = weights
        self._wide = wide
        self._thinned = thinned
        self._follower = Follower[_Rows](weights, watches, first)
        self._entered = idle
        self._settled = idle
        self._started = False
        self._moved = False
        self._followed_from: dict[int, int] = {}  # by parameter: its first such step
        self._has_sizes = False

    @property
    def no_sizes(self) -> str:
        """Why transitions have no size or credit, if so."""
        return self._follower.objection

    def add(self, steps: Sequence[StreamStep], kept: Array) -> Iterator[Block]:
        """Yield the steps' updates, and whatever has been settled.

        `kept` is a mask of the steps whose wide channels are.
        """
        if not self._started:
            self._started = True
            yield from self._idle_updates()
        updates = np.empty((len(steps), self._weights.count), self._weights.dtype)
        for update, step in zip(updates, steps, strict=True):
            np.subtract(step.end.weights, step.start.weights, out=update)
        lengths = norms(updates)
        self.diverged |= not np.isfinite(lengths).all()
        yield {"update_norm": lengths}
        if self._wide and kept.any():
            yield {"update": updates if kept.all() else updates[kept]}

        with_memory = [bool(step.optimizer_steps) for step in steps]
        if any(with_memory) and not self._has_sizes:
            if self._moved and self._settled.steps:
                self._follower.objection = (
                    "the loop began with no momentum or weight decay, and then had some"
                )
            self._has_sizes = True
            yield from self._idle_sizes()
        self._moved |= bool(lengths.any())

        first = self._entered.steps
        self._entered = self._entered.plus(kept)
        if not self._has_sizes and not self.watches.names:
            self._settled = self._entered
            return
        self._follow(steps, first, kept)
        settled = self._follower.take_settled()
        for block in settled:
            self._settled = self._settled.plus(block.steps.rows.kept)
        yield self._block(settled)

    def tail(self, end: ModuleState | None = None) -> Block:
        """The rest, if the run ends here. `end` is the module at its real end."""
        if end is not None:
            self._follower.end_at(end)
        return self._block(self._follower.provisional())

    def _follow(self, steps: Sequence[StreamStep], first: int, kept: Array) -> None:
        changes = Changes.between([s.start for s in steps], [s.end for s in steps])
        numbers = first + np.arange(len(steps))
        placed = [
            (position, optimizer_step)
            for position, step in enumerate(steps)
            for optimizer_step in step.optimizer_steps
        ]
        motion = Motion(self._weights, len(steps), placed)
        rest = changes.moves.copy()
        for position, taken in placed:
            rest[position] -= taken.after.weights - taken.before.weights
        for number, step in enumerate(steps, start=first):
            self._note_followed(number, step)

        # Beside an optimizer's step, a move such as a clamp is not the gradient's.
        followed = self._followed(numbers)
        motion.other_move = motion.other_move + rest * followed
        if not followed.all():
            motion.include_plain(~followed, rest)

        rows = _Rows(numbers, kept, motion.gradient, motion.scale)
        rows.other_update = self._follower.add(changes, motion, motion.gradient, rows)

    def _note_followed(self, number: int, step: StreamStep) -> None:
        stepped = [index for taken in step.optimizer_steps for index in taken.stepped]
        if len(set(stepped)) < len(stepped):
            self._follower.objection = (
                "one transition had several optimizer steps with momentum or "
                "weight decay; pass `optimizer`, and state their rows with `batch`"
            )
        for index in stepped:
            self._followed_from.setdefault(index, number)

    def _followed(self, numbers: Array) -> Array:
        """Step × weight: whether an optimizer with a memory has moved it by then."""
        followed = np.zeros((len(numbers), self._weights.count), bool)
        for index, first in self._followed_from.items():
            followed[numbers >= first, self._weights.spans[index]] = True
        return followed

    def _block(self, blocks: list[Settled[_Rows]]) -> Block:
        return joined_blocks(map(self._columns, blocks))

    def _columns(self, settled: Settled[_Rows]) -> Block:
        rows = settled.steps.rows
        gains = settled.gains
        columns = {}
        if self.watches.names:
            columns = settled.watch_columns()
            columns["steps_before"] = rows.numbers + 1
            columns["row_credit"] = effects(gains[:, 1:], rows.gradient)
        if not self._has_sizes:
            return columns

        contribution = gains[:, 0] * rows.gradient
        columns["size"] = norms(contribution)
        if self._wide and rows.kept.any():
            columns["contribution"] = contribution[rows.kept]
            columns["other_update"] = rows.other_update[rows.kept]
        if self._wide and not self._thinned:
            spent = np.zeros_like(contribution)
            np.divide(rows.scale, settled.sums[:, 0], spent, where=rows.scale != 0)
            columns["spent"] = spent
        return columns

    def _idle_updates(self) -> Iterator[Block]:
        idle = self._entered
        yield from _repeated("update_norm", idle.steps, np.zeros(()))
        if self._wide:
            yield from _repeated("update", idle.kept, self._no_move())
        if not self.watches.names:
            return
        first = self._follower.watched_first
        yield {"watched_first": first}
        yield from _repeated("watched", idle.steps, first)
        for name in ("row_credit", "other_credit", "carry_credit"):
            yield from _repeated(name, idle.steps, np.zeros_like(first))
        if idle.steps:
            yield {"steps_before": np.arange(1, idle.steps + 1)}

    def _idle_sizes(self) -> Iterator[Block]:
        """For the steps that were written before the first one with a memory."""
        idle = self._settled
        yield from _repeated("size", idle.steps, np.zeros(()))
        if self._wide:
            yield from _repeated("contribution", idle.kept, self._no_move())
            yield from _repeated("other_update", idle.kept, self._no_move())
        if self._wide and not self._thinned:
            yield from _repeated("spent", idle.steps, self._no_move())

    def _no_move(self) -> Array:
        return np.zeros(self._weights.count, np.float32)


def _repeated(name: str, count: int, entry: Array) -> Iterator[Block]:
    for span in spans(0, count, entry.nbytes):
        yield {name: np.broadcast_to(entry, (span.stop - span.start, *entry.shape))}
