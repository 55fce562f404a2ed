"""The linear model and the table. `learner.Model` describes the methods."""

from typing import NamedTuple

from tmpb_probe.arrays import Array
from tmpb_probe.learning.inputs import Inputs
from tmpb_probe.learning.kernel.jit import inlined_methods


@inlined_methods
class Linear(NamedTuple):
    """V = w · x. A bias is an input that is always 1. A table has one a state."""

    inputs: Inputs

    def start_run(self, run: int) -> None:
        pass

    def evaluate(self, weights: Array, states: Array, values: Array) -> None:
        for t in range(len(states)):
            value = 0.0
            for k in range(self.inputs.sparsity.active):
                weight = weights[self.inputs.which(states[t], k)]
                value += self.inputs.times(states[t], k, weight)
            values[t] = value

    def add_gradients(
        self, into: Array, scale: float, factors: Array, weights: Array, states: Array
    ) -> None:
        for t in range(len(factors)):
            self.add_gradient(into, scale * factors[t], weights, states, t)

    def add_gradient(
        self, into: Array, factor: float, weights: Array, states: Array, t: int
    ) -> None:
        for k in range(self.inputs.sparsity.active):
            position = self.inputs.which(states[t], k)
            into[position] += self.inputs.times(states[t], k, factor)

    def copy_hidden(self, into: Array, states: Array, t: int) -> None:
        pass
