"""Observations without their zeros, as the built-in models read them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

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

    def which(self, state: int, k: int) -> int:
        """The input that a state's entry sets."""
        active = self.sparsity.active
        position: int = span(self.position, state * active, active)[k]
        return position

    def times(self, state: int, k: int, factor: Any) -> Any:
        """That input times a number or a pack."""
        if self.sparsity.binary:
            return factor
        active = self.sparsity.active
        return span(self.amount, state * active, active)[k] * factor


def inputs_of(observations: Array, positions: Array, listed: bool) -> Inputs:
    """`positions` numbers the columns. Unless `listed`, any input may be set."""
    # An unsigned index spares compiled code the check for a negative one.
    positions = positions.astype(np.uint32)
    observations = np.asarray(observations, float)
    if not listed:
        dense = Sparsity(len(positions), binary=False)
        return Inputs(
            dense, np.tile(positions, len(observations)), observations.ravel()
        )

    active = int(np.count_nonzero(observations, axis=1).max())
    columns = np.argsort(observations == 0, axis=1, kind="stable")[:, :active]
    amount = np.take_along_axis(observations, columns, axis=1)
    sparsity = Sparsity(active, binary=bool((amount == 1).all()))
    return Inputs(sparsity, positions[columns].ravel(), amount.ravel())
