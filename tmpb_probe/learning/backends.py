"""What the trainer needs to know of a model, and that knowledge for built-in ones."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, Protocol

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.architecture import architecture_for, observations_for
from tmpb_probe.learning.inputs import Inputs, inputs_of
from tmpb_probe.learning.kernel.compiler import call_compiled
from tmpb_probe.learning.layout import layout_of
from tmpb_probe.learning.learner import Model
from tmpb_probe.learning.linear import Linear
from tmpb_probe.learning.network import Network, network_of, with_room
from tmpb_probe.recording.header import NetworkSizes
from tmpb_probe.settings import Settings


class Backend(Protocol):
    """One kind of model on one task's observations."""

    observations: Array
    length: int  # of the loop's weight vector
    trained_count: int
    weight_order: Array  # where each of torch's weights lies in that vector
    unit_order: Array

    def first_weights(self, seeds: Sequence[int]) -> Array:
        """Seed × weight, in torch's order."""

    def labels(self) -> dict[str, Array]:
        """The datasets that say what each weight and unit belongs to."""

    def about(self, seed: int) -> dict[str, Any]:
        """The header's field that describes the model."""

    def model(self, seeds: Sequence[int], unlisted: Array, most_states: int) -> Model:
        """The model for a block, whose own observations are numbered first."""

    def call(self, function: Callable[..., None], *arguments: Any) -> None:
        """Run the training loop, or a part of it."""


class BuiltIn:
    """The `Backend` of the compiled models."""

    def __init__(self, settings: Settings) -> None:
        self.observations = observations_for(settings)
        self._architecture = architecture_for(settings, self.observations.shape[1])
        self._layout = layout_of(self._architecture)
        self.length = self._layout.copy_length * self._architecture.copies
        self.weight_order = self._layout.weight_order
        self.unit_order = self._layout.unit_order
        self.trained_count = len(self.weight_order)

        self._listed = settings.task.listed
        self._door = settings.task.datasets().get("state_door", np.empty(0, np.int64))
        self._model = self._model_on(self.observations)

    def first_weights(self, seeds: Sequence[int]) -> Array:
        return self._architecture.first_weights(seeds)

    def labels(self) -> dict[str, Array]:
        return self._architecture.labels()

    def about(self, seed: int) -> dict[str, Any]:
        return {"network": NetworkSizes(**asdict(self._architecture))}

    def model(self, seeds: Sequence[int], unlisted: Array, most_states: int) -> Model:
        model = self._model
        if len(unlisted):
            model = self._model_on(np.vstack([unlisted, self.observations]))
        if isinstance(model, Network):
            return with_room(model, most_states)
        return model

    def call(self, function: Callable[..., None], *arguments: Any) -> None:
        call_compiled(function, *arguments)

    def _model_on(self, observations: Array) -> Linear | Network:
        if self._architecture.hidden:
            inputs = self._shared_and_varying(observations)
            return network_of(self._architecture, self._layout, inputs, self._door)
        if self._architecture.bias:
            observations = np.column_stack([observations, np.ones(len(observations))])
        return Linear(inputs_of(observations, self.weight_order, self._listed))

    def _shared_and_varying(self, observations: Array) -> tuple[Inputs, Inputs]:
        rows = np.arange(observations.shape[1])
        shared = np.zeros(len(rows), bool)
        if len(self._door):
            first_of_door = np.searchsorted(self._door, self._door)
            shared = (observations == observations[first_of_door]).all(axis=0)
        return (
            inputs_of(observations[:, shared], rows[shared], self._listed),
            inputs_of(observations[:, ~shared], rows[~shared], self._listed),
        )
