"""Steps whose contribution is not known yet, because momentum has not spent them.

These are the sums of `momentum.py`, inside the training loop where they are compiled:

    contribution = g ⊙ Tₖ      Tₖ = Sₖ + β Tₖ₊₁      spent = Sₖ / Tₖ

A row is one transition's g. Once two tails of optimizer steps are held, the older
tail is settled, so the results do not depend on how a run is cut into blocks.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.channel import Channel
from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.lanes import lanes
from tmpb_probe.learning.kernel.packs import lane_sum, zeros
from tmpb_probe.learning.kernel.vectors import aligned_zeros, clear, set_scaled
from tmpb_probe.momentum import tail_steps

# Places in a ring's `counts`.
TAKEN = 0
SETTLED = 1


@inlined_methods
class Ring(NamedTuple):
    """The latest entries of an endless list."""

    entries: Array
    counts: Array

    def place(self, number: int) -> int:
        """Where the entry of that number lies, while it is held."""
        return number % len(self.entries)

    def push(self) -> int:
        """Count one more entry, and return its place."""
        self.counts[TAKEN] += 1
        return self.place(self.counts[TAKEN] - 1)

    def held(self) -> int:
        """How many entries are not settled."""
        count: int = self.counts[TAKEN] - self.counts[SETTLED]
        return count


class Settled(NamedTuple):
    """Where one block's results go. They start at these numbers of the run."""

    first_step: int
    first_row: int
    size: Array
    contribution: Channel
    spent: Channel


@inlined_methods
class NoBacklog(NamedTuple):
    """Without momentum a step's contribution is its update."""

    def hold_row(self, factor: float, vector: Array) -> None:
        pass

    def hold_step(self, optimizer: Any) -> None:
        pass


@inlined_methods
class Backlog(NamedTuple):
    """Takes an optimizer step's rows, and then the step."""

    decay: float
    tail: int
    directions: Ring  # by row: g
    scales: Ring  # by optimizer step: S
    row_ends: Ring  # by optimizer step: how many rows had come by then
    total: Array  # T
    scratch: Array
    out: Settled

    def hold_row(self, factor: float, vector: Array) -> None:
        """Keep g = factor · vector."""
        set_scaled(self.directions.entries[self.directions.push()], factor, vector)

    def hold_step(self, optimizer: Any) -> None:
        """Keep the scale of the step that the optimizer has just taken."""
        scale = self.scales.entries[self.scales.push()]
        for i in lanes(scale):
            scale[i] = optimizer.scale_at(i)
        self.row_ends.entries[self.row_ends.push()][0] = self.directions.counts[TAKEN]
        if self.scales.held() == 2 * self.tail:
            self.settle(self.tail)

    def settle(self, count: int) -> None:
        """Work T out backwards, and let go of the `count` oldest steps."""
        oldest = self.scales.counts[SETTLED]
        oldest_row = self.directions.counts[SETTLED]
        clear(self.total)
        for step in range(self.scales.counts[TAKEN] - 1, oldest - 1, -1):
            scale = self.scales.entries[self.scales.place(step)]
            for i in lanes(scale):
                self.total[i] = scale[i] + self.decay * self.total[i]
            if step >= oldest + count:
                continue
            self.write_spent(step, scale)
            first_row = oldest_row
            if step > oldest:
                first_row = self.row_end(step - 1)
            for row in range(first_row, self.row_end(step)):
                self.write_contribution(row)
                self.directions.counts[SETTLED] += 1
        self.scales.counts[SETTLED] += count
        self.row_ends.counts[SETTLED] += count

    def row_end(self, step: int) -> int:
        """The number of the first row after this optimizer step."""
        end: int = self.row_ends.entries[self.row_ends.place(step)][0]
        return end

    def write_spent(self, step: int, scale: Array) -> None:
        if self.out.spent.is_kept():
            for i in lanes(scale):
                self.scratch[i] = scale[i] / self.total[i]
            self.out.spent.put(step - self.out.first_step, self.scratch)

    def write_contribution(self, row: int) -> None:
        direction = self.directions.entries[self.directions.place(row)]
        squares = zeros()
        for i in lanes(direction):
            contribution = direction[i] * self.total[i]
            squares += contribution * contribution
            self.scratch[i] = contribution
        self.out.size[row - self.out.first_row] = math.sqrt(lane_sum(squares))
        self.out.contribution.put(row - self.out.first_row, self.scratch)


def settle_rest(backlog: Backlog) -> None:
    """The run ends here, so nothing that is held moves the weights any further."""
    backlog.settle(backlog.scales.held())


class BacklogKeeper:
    """Keeps a run's backlog from one block to the next.

    `spent_order` says which weights of `spent` are kept.
    """

    def __init__(self, decay: float, length: int, spent_order: Array) -> None:
        self._decay = decay
        self._tail = tail_steps(decay)
        self._length = length
        self._spent_order = spent_order
        self._directions = _empty_ring(length, float)
        self._scales = _empty_ring(length, float)
        self._row_ends = _empty_ring(1, np.int64)
        self._most_rows_a_step = 1

    def held_rows(self) -> int:
        """How many rows the next block may settle beside its own."""
        return self._directions.held()

    def backlog(
        self, steps: int, rows: int, most_rows_a_step: int, contribution: Channel
    ) -> Backlog:
        """With room for a block of at most so many optimizer steps and rows."""
        self._most_rows_a_step = max(self._most_rows_a_step, most_rows_a_step)
        most_steps = 2 * self._tail
        most_rows = most_steps * self._most_rows_a_step
        self._directions = _with_room(self._directions, rows, most_rows)
        self._scales = _with_room(self._scales, steps, most_steps)
        self._row_ends = _with_room(self._row_ends, steps, most_steps)

        steps += self._scales.held()
        rows += self._directions.held()
        out = Settled(
            first_step=int(self._scales.counts[SETTLED]),
            first_row=int(self._directions.counts[SETTLED]),
            size=np.empty(rows),
            contribution=contribution,
            spent=Channel.of(self._spent_order, steps, "f4"),
        )
        return Backlog(
            self._decay,
            self._tail,
            self._directions,
            self._scales,
            self._row_ends,
            total=aligned_zeros(self._length),
            scratch=aligned_zeros(self._length),
            out=out,
        )


def settled_datasets(backlog: Backlog) -> dict[str, Array]:
    """What the block has settled."""
    out = backlog.out
    rows = backlog.directions.counts[SETTLED] - out.first_row
    steps = backlog.scales.counts[SETTLED] - out.first_step
    datasets = {"size": out.size[:rows]}
    if out.contribution.is_kept():
        datasets["contribution"] = out.contribution.rows[:rows]
    if out.spent.is_kept():
        datasets["spent"] = out.spent.rows[:steps]
    return datasets


def _empty_ring(width: int, dtype: type) -> Ring:
    return Ring(np.empty((0, width), dtype), np.zeros(2, np.int64))


def _with_room(ring: Ring, more: int, most: int) -> Ring:
    """A ring that takes `more` entries, given that it never holds over `most`."""
    capacity, width = ring.entries.shape
    needed = min(ring.held() + more, most)
    if needed <= capacity:
        return ring
    capacity = min(max(needed, 2 * capacity), most)
    entries = aligned_zeros(capacity * width).view(ring.entries.dtype)
    larger = Ring(entries.reshape(capacity, width), ring.counts)
    for number in range(ring.counts[SETTLED], ring.counts[TAKEN]):
        larger.entries[larger.place(number)][:] = ring.entries[ring.place(number)]
    return larger
