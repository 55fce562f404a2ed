"""A recording's model, evaluated for many weight vectors and states at once."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.errors import Undefined
from tmpb_probe.learning.architecture import Architecture
from tmpb_probe.loading.recordings import Recording


class Network(Protocol):
    """The model at fixed states. `weights` is always snapshot × weight."""

    def values(self, weights: Array) -> Array:
        """Snapshot × state."""

    def hidden(self, weights: Array) -> Array:
        """Snapshot × state × unit."""

    def gradient(self, weights: Array, coefficients: Array) -> Array:
        """Snapshot × weight: the gradient of Σ coefficient · V(state)."""

    def narrowed(self) -> tuple["Network", Array]:
        """The same function of only those weights that these states can touch, and their positions."""


class Model:
    def __init__(self, run: Recording, module: Any = None) -> None:
        self.run, self.module = run, run.model if module is None else module
        if run.architecture is None and self.module is None:
            raise Undefined(
                "a file holds no code, so this needs your module: in Python, pass it as model="
            )
        run.require("weights")
        self.units = run.shapes.get("unit_layer", (0,))[0]
        self._shadow: Any = None

    def at(self, states: Array) -> Network:
        observations, architecture = (
            self.run.take("observations", states),
            self.run.architecture,
        )
        if architecture:
            copies = (
                self.run["state_door"][states]
                if architecture.copies > 1
                else np.zeros(len(states), int)
            )
            return BuiltInNetwork(architecture, observations, copies)
        network: Network = self.in_torch(states)
        return network

    def in_torch(self, states: Array) -> Any:
        from tmpb_probe.probes.core.torch_network import TorchNetwork, shadow_of

        self._shadow = self._shadow or shadow_of(self.run, self.module)
        return TorchNetwork(
            self._shadow, self.run, self.run.take("observations", states)
        )

    def batches(self, states: Array, snapshots: int = 1) -> list[Array]:
        """The states, in parts whose activations fill a block."""
        row_bytes = 8 * (self.run.shapes["observations"][1] + snapshots * self.units)
        return [states[rows] for rows in spans(0, len(states), row_bytes)]

    def values(self, weights: Array, states: Array) -> Array:
        return np.concatenate(
            [
                self.at(part).values(weights)
                for part in self.batches(states, len(weights))
            ],
            1,
        )


class BuiltInNetwork:
    def __init__(
        self, architecture: Architecture, observations: Array, copies: Array
    ) -> None:
        self._architecture, self._observations, self._copies = (
            architecture,
            observations,
            copies,
        )
        size, used = architecture.copy_size, np.unique(copies)
        self._parts = [
            (
                c,
                slice(c * size, (c + 1) * size),
                copies == c if len(used) > 1 else slice(None),
            )
            for c in used
        ]

    def _layers(self, weights: Array, states: Any) -> list[Array]:
        """The input, each hidden layer and the output of one copy."""
        layers = [self._observations[states]]
        for depth, (matrix, bias) in enumerate(self._architecture.split(weights)):
            total = layers[-1] @ matrix.mT
            if bias.size:
                total += bias[:, None]
            layers.append(
                np.maximum(total, 0, out=total)
                if depth < len(self._architecture.hidden)
                else total
            )
        return layers

    def values(self, weights: Array) -> Array:
        values = np.empty((len(weights), len(self._observations)))
        for _, own, states in self._parts:
            values[:, states] = self._layers(weights[:, own], states)[-1][..., 0]
        return values

    def hidden(self, weights: Array) -> Array:
        units = sum(self._architecture.hidden)
        hidden = np.zeros(
            (len(weights), len(self._observations), units * self._architecture.copies)
        )
        for copy, own, states in self._parts:
            hidden[:, states, copy * units : (copy + 1) * units] = np.concatenate(
                self._layers(weights[:, own], states)[1:-1], -1
            )
        return hidden

    def gradient(self, weights: Array, coefficients: Array) -> Array:
        gradient = np.zeros(weights.shape)
        for _, own, states in self._parts:
            inputs, slope = (
                self._layers(weights[:, own], states)[:-1],
                coefficients[states, None],
            )
            layers, gradients = (
                list(self._architecture.split(vector[:, own]))
                for vector in (weights, gradient)
            )
            for depth in reversed(range(len(layers))):
                below, matrix, (into_matrix, into_bias) = (
                    inputs[depth],
                    layers[depth][0],
                    gradients[depth],
                )
                into_matrix[:] = slope.mT @ below
                if into_bias.size:
                    into_bias[:] = np.ones(slope.shape[-2]) @ slope
                if depth:
                    slope = (
                        slope * matrix if slope.shape[-1] == 1 else slope @ matrix
                    ) * (below > 0)
        return gradient

    def narrowed(self) -> tuple[Network, Array]:
        architecture, used = self._architecture, self._observations.any(0)
        touched = np.ones((architecture.copies, architecture.copy_size), bool)
        next(architecture.split(touched))[0][:] = used
        smaller = replace(architecture, inputs=int(used.sum()))
        return BuiltInNetwork(
            smaller, self._observations[:, used], self._copies
        ), np.flatnonzero(touched)
