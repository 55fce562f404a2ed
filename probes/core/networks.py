"""A recording's model, evaluated for many weight vectors and states at once."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.errors import Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.numpy_network import NumpyNetwork

if TYPE_CHECKING:
    from tmpb_probe.probes.core.torch_network import RecordedModule


class Network(Protocol):
    """The model at fixed states. `weights` is snapshot × weight."""

    def values(self, weights: Array) -> Array:
        """Snapshot × state."""

    def hidden(self, weights: Array) -> Array:
        """Snapshot × state × unit."""

    def gradient(self, weights: Array, coefficients: Array) -> Array:
        """Snapshot × weight: the gradient of Σ coefficient · V(state)."""

    def state_gradients(self, weights: Array) -> Array:
        """State × weight: the gradient of each state's value, for one snapshot."""

    def narrowed(self) -> tuple["Network", Array]:
        """The same function of only the weights that can matter, and their places."""


class Model:
    """The built-in network in numpy, or a user's module in torch.

    `module` is that module, or a function from the seed to it.
    """

    def __init__(self, run: Recording, module: Any = None) -> None:
        self.run = run
        self._module = run.model if module is None else module
        if run.header.module and run.header.module.not_repeatable:
            raise Undefined(run.header.module.not_repeatable)
        if run.architecture is None and self._module is None:
            raise Undefined(
                "a file holds no code, so this needs your module: pass it as model=, "
                "or as --model package.module:function"
            )
        run.require("weights")
        self.units = run.shapes.get("unit_layer", (0,))[0]

    def at(self, states: Array) -> Network:
        """The model at these states."""
        architecture = self.run.architecture
        if architecture is None:
            return self.in_torch.at(states)
        copies = np.zeros(len(states), int)
        if architecture.copies > 1:
            copies = self.run["state_door"][states]
        return NumpyNetwork(architecture, self.run.take("observations", states), copies)

    @cached_property
    def in_torch(self) -> "RecordedModule":
        """A private copy of the module. Only this imports torch."""
        from tmpb_probe.probes.core.torch_network import RecordedModule

        if self.run.architecture:
            return RecordedModule(self.run, None)
        return RecordedModule(self.run, self._module)

    def batches(self, states: Array, snapshots: int = 1) -> list[Array]:
        """The states, in parts whose activations fill a block."""
        inputs = self.run.shapes["observations"][1]
        if self.run.architecture is None:
            inputs *= (
                snapshots  # for the layers that are not tapped, such as convolutions
            )
        row_bytes = 8 * (inputs + snapshots * self.units)
        return [states[rows] for rows in spans(0, len(states), row_bytes)]

    def values(self, weights: Array, states: Array) -> Array:
        """Snapshot × state, for any number of states."""
        batches = self.batches(states, len(weights))
        return np.concatenate([self.at(part).values(weights) for part in batches], 1)
