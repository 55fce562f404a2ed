"""The updates of a streaming loop, in which each transition is its own row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tmpb_probe.agents.follower import Change, Follower, Settled, by_column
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
    kept: bool  # whether its wide channels are


class Count(NamedTuple):
    """Transitions, and those of them whose wide channels are kept."""

    steps: int
    kept: int

    def plus(self, kept: Sequence[bool]) -> "Count":
        return Count(self.steps + len(kept), self.kept + sum(kept))


class _Row(NamedTuple):
    number: int
    gradient: Array
    kept: bool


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
        self._follower = Follower[_Row](weights, watches, first)
        self._entered = idle
        self._settled = idle
        self._started = False
        self._moved = False
        self._followed = np.zeros(weights.count, bool)  # weights with a memory
        self._has_sizes = False

    @property
    def no_sizes(self) -> str:
        """Why transitions have no size or credit, if so."""
        return self._follower.objection

    def add(self, steps: Sequence[StreamStep], updates: Array) -> Iterator[Block]:
        """Yield the steps' updates, and whatever has been settled."""
        if not self._started:
            self._started = True
            yield from self._idle_updates()
        lengths = norms(updates)
        kept = [step.kept for step in steps]
        self.diverged |= not np.isfinite(lengths).all()
        yield {"update_norm": lengths}
        if self._wide and any(kept):
            yield {"update": updates if all(kept) else updates[kept]}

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
        numbered = enumerate(steps, start=first)
        self._follower.add([self._change(number, step) for number, step in numbered])
        settled = self._follower.take_settled()
        self._settled = self._settled.plus([step.step.rows.kept for step in settled])
        yield self._block(settled)

    def tail(self, end: ModuleState | None = None) -> Block:
        """The rest, if the run ends here. `end` is the module at its real end."""
        if end is not None:
            self._follower.end_at(end)
        return self._block(self._follower.provisional())

    def _change(self, number: int, step: StreamStep) -> Change[_Row]:
        motion = Motion(self._weights)
        rest = step.end.weights - step.start.weights
        stepped: set[int] = set()
        for optimizer_step in step.optimizer_steps:
            if not stepped.isdisjoint(optimizer_step.stepped):
                self._follower.objection = (
                    "one transition had several optimizer steps with momentum or "
                    "weight decay; pass `optimizer`, and state their rows with `batch`"
                )
            stepped.update(optimizer_step.stepped)
            motion.include(optimizer_step)
            rest -= optimizer_step.after.weights - optimizer_step.before.weights
        for optimizer_step in step.optimizer_steps:
            motion.inherit(optimizer_step.first_momentum)
        for index in stepped:
            self._followed[self._weights.spans[index]] = True

        # Beside an optimizer's step, a move such as a clamp is not the gradient's.
        if self._followed.all():
            motion.other_move = motion.other_move + rest
        else:
            motion.other_move = motion.other_move + rest * self._followed
            motion.include_plain(~self._followed, rest)
        if not motion.gradient.ndim:
            motion.gradient = np.zeros_like(rest)
        row = _Row(number, motion.gradient, step.kept)
        start = step.start._replace(buffers=step.end.buffers)
        return Change(start, step.end, motion, motion.gradient, row, rest.nbytes)

    def _block(self, steps: list[Settled[_Row]]) -> Block:
        columns = by_column(map(self._entry, steps))
        return {name: np.array(cells) for name, cells in columns.items()}

    def _entry(self, settled: Settled[_Row]) -> Block:
        row = settled.step.rows
        gains = settled.gains
        entry = {}
        if self.watches.names:
            entry = settled.watch_columns()
            entry["steps_before"] = np.array(row.number + 1)
            entry["row_credit"] = np.einsum("wi,i", gains[1:], row.gradient)
        if not self._has_sizes:
            return entry

        contribution = gains[0] * row.gradient
        entry["size"] = norms(contribution)
        if self._wide and row.kept:
            entry["contribution"] = contribution
            entry["other_update"] = settled.step.other_update
        if self._wide and not self._thinned:
            now = settled.step.terms[0]
            spent = np.zeros_like(now)
            entry["spent"] = np.divide(now, settled.sums[0], spent, where=now != 0)
        return entry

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
