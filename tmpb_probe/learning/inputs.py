"""Observations without their zeros, as the built-in models read them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.kernel.constants import Constants
from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.lanes import span


@dataclass(frozen=True)
class Sparsity(Constants):
    """Compiled in, which lets the short loops over inputs unroll."""

    active: int  # the most inputs that one state sets
    binary: bool  # whether every state sets exactly so many, all to 1


@inlined_methods
class Inputs(NamedTuple):
    """`sparsity.active` entries for each state."""

    sparsity: Sparsity
    position: Array
    amount: Array

    def entry(self, state: int, k: int) -> tuple[int, float]:
        """Which input a state's entry sets, and to what."""
        active = self.sparsity.active
        position = span(self.position, state * active, active)[k]
        if self.sparsity.binary:
            return position, 1.0
        return position, span(self.amount, state * active, active)[k]


def sparse_inputs(observations: Array, positions: Array, listed: bool) -> Inputs:
    """`positions` numbers the columns. Unless `listed`, any input may be set."""
    active = observations.shape[1]
    if listed:
        active = int(np.count_nonzero(observations, axis=1).max())
    columns = np.argsort(observations == 0, axis=1, kind="stable")[:, :active]
    amount = np.take_along_axis(observations, columns, 1).astype(float)
    sparsity = Sparsity(active, binary=listed and bool((amount == 1).all()))
    # An unsigned index spares compiled code the check for a negative one.
    return Inputs(
        sparsity, positions[columns].astype(np.uint32).ravel(), amount.ravel()
    )
