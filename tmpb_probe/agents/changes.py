"""Many changes of the weights in one array.

The books work on such a block at a time. On a small network a call costs more than its
arithmetic, so one call should serve many steps.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch

from tmpb_probe.agents.weights import Buffers, ModuleState
from tmpb_probe.arrays import Array


class Changes(NamedTuple):
    """In order of time. Arrays are change × weight, and buffers stay during each."""

    starts: Array
    ends: Array
    moves: Array
    buffers: list[Buffers]

    @classmethod
    def between(
        cls, starts: Sequence[ModuleState], ends: Sequence[ModuleState]
    ) -> Self:
        """With the buffers of the ends."""
        before = np.array([state.weights for state in starts])
        after = np.array([state.weights for state in ends])
        return cls(before, after, after - before, [state.buffers for state in ends])

    def fresh_starts(self) -> Array:
        """The positions of those that do not begin where the one before them ended."""
        fresh = np.ones(len(self.starts), bool)
        fresh[1:] = (self.starts[1:] != self.ends[:-1]).any(1)
        for position, (earlier, own) in enumerate(pairwise(self.buffers), start=1):
            if not all(map(torch.equal, earlier, own)):
                fresh[position] = True
        return np.flatnonzero(fresh)


def effects(gradients: Array, moves: Array) -> Array:
    """Step × watch, of gradients (step × watch × weight) and moves (step × weight)."""
    return np.asarray(np.vecdot(gradients, moves[:, None]))


def selection(positions: list[int], count: int) -> slice | list[int]:
    """An index of these positions, which makes no copy if they are all there are."""
    if positions == list(range(count)):
        return slice(None)
    return positions
