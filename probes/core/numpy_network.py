"""The interface of `networks.py` for the built-in models."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.architecture import Architecture


class _Copy(NamedTuple):
    """One of the model's networks, and the states that it serves."""

    number: int
    weights: slice
    states: slice | Array


class NumpyNetwork:
    """`copies` says which of the model's networks serves each state."""

    def __init__(
        self, architecture: Architecture, observations: Array, copies: Array
    ) -> None:
        self._architecture = architecture
        self._observations = observations
        self._copy_numbers = copies
        size = architecture.copy_size
        numbers = np.unique(copies).tolist()
        self._copies = []
        for number in numbers:
            states = copies == number if len(numbers) > 1 else slice(None)
            weights = slice(number * size, (number + 1) * size)
            self._copies.append(_Copy(number, weights, states))

    def _layers(self, weights: Array, copy: _Copy) -> list[Array]:
        """The input, each hidden layer and the output."""
        layers = [self._observations[copy.states]]
        for matrix, bias in self._architecture.split(weights[:, copy.weights]):
            total = layers[-1] @ matrix.mT
            if bias.size:
                total += bias[:, None]
            if len(layers) <= len(self._architecture.hidden):
                self._activate(total)
            layers.append(total)
        return layers

    def _activate(self, total: Array) -> None:
        if self._architecture.activation == "tanh":
            np.tanh(total, out=total)
        else:
            np.maximum(total, 0, out=total)

    def _activation_slope(self, output: Array) -> Array:
        if self._architecture.activation == "tanh":
            return np.asarray(1 - output**2)
        return np.asarray(output > 0)

    def values(self, weights: Array) -> Array:
        """Snapshot × state."""
        values = np.empty((len(weights), len(self._observations)))
        for copy in self._copies:
            values[:, copy.states] = self._layers(weights, copy)[-1][..., 0]
        return values

    def hidden(self, weights: Array) -> Array:
        """Snapshot × state × unit. The other networks' units are 0."""
        units = sum(self._architecture.hidden)
        all_units = units * self._architecture.copies
        hidden = np.zeros((len(weights), len(self._observations), all_units))
        for copy in self._copies:
            own = slice(copy.number * units, (copy.number + 1) * units)
            layers = self._layers(weights, copy)[1:-1]
            hidden[:, copy.states, own] = np.concatenate(layers, -1)
        return hidden

    def gradient(self, weights: Array, coefficients: Array) -> Array:
        """Snapshot × weight. The coefficients are by state, or snapshot × state."""
        gradient = np.zeros(weights.shape)
        for copy in self._copies:
            inputs = self._layers(weights, copy)[:-1]
            layers = list(self._architecture.split(weights[:, copy.weights]))
            targets = list(self._architecture.split(gradient[:, copy.weights]))
            slope = coefficients[..., copy.states, None]  # by state and output
            for depth in reversed(range(len(layers))):
                into_matrix, into_bias = targets[depth]
                into_matrix[:] = slope.mT @ inputs[depth]
                if into_bias.size:
                    into_bias[:] = np.ones(slope.shape[-2]) @ slope
                if depth:
                    matrix, _ = layers[depth]
                    slope = _product(slope, matrix)
                    slope *= self._activation_slope(inputs[depth])
        return gradient

    def state_gradients(self, weights: Array) -> Array:
        """State × weight."""
        count = len(self._observations)
        repeated = np.broadcast_to(weights, (count, weights.shape[1]))
        return self.gradient(repeated, np.eye(count))

    def narrowed(self) -> tuple["NumpyNetwork", Array]:
        """Leaves out the weights of inputs that are 0 in all these states."""
        architecture = self._architecture
        used = self._observations.any(0)
        kept = np.ones((architecture.copies, architecture.copy_size), bool)
        first_matrix, _ = next(architecture.split(kept))
        first_matrix[:] = used
        smaller = replace(architecture, inputs=int(used.sum()))
        network = NumpyNetwork(smaller, self._observations[:, used], self._copy_numbers)
        return network, np.flatnonzero(kept)


def _product(slope: Array, matrix: Array) -> Array:
    """`slope @ matrix`. Over one output, broadcasting gives the same much faster."""
    if slope.shape[-1] == 1:
        return np.asarray(slope * matrix)
    return np.asarray(slope @ matrix)
