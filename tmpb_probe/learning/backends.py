"""What the trainer needs to know of a model, and that knowledge for the built-in ones."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Protocol

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.architecture import architecture_for, observations_for, padded
from tmpb_probe.learning.kernel.jit import call_compiled
from tmpb_probe.learning.kernel.vectors import aligned_zeros
from tmpb_probe.learning.learner import Learner
from tmpb_probe.learning.loop import loop
from tmpb_probe.learning.models import Inputs, Linear, Network, Sizes
from tmpb_probe.recording.header import NetworkSizes
from tmpb_probe.settings import Settings

_WIDEST_PACK = 64


class Backend(Protocol):
    observations: Array
    length: int  # of the loop's weight vector
    trained_count: int
    weight_order: Array  # where each of torch's weights lies in that vector
    unit_order: Array

    def first_weights(self, seeds: Sequence[int]) -> Array: ...

    def labels(self) -> dict[str, Array]:
        """The datasets that say what each weight and unit belongs to."""

    def about(self) -> dict[str, Any]: ...

    def model(self, extra_observations: Array, slots: int) -> Any:
        """The model for a block of episodes. The block's own observations are numbered first."""

    def run(self, rule: Any, learner: Learner, *rest: Any) -> None: ...


def backend_for(settings: Settings) -> Backend:
    if isinstance(settings.model, str):
        return BuiltIn(settings)
    from tmpb_probe.agents.module_backend import ModuleBackend

    return ModuleBackend(settings)


class BuiltIn:
    def __init__(self, settings: Settings) -> None:
        self.observations = observations_for(settings)
        self.architecture = architecture = architecture_for(
            settings, self.observations.shape[1]
        )
        self.weight_order, self.length = architecture.kernel_layout
        self.trained_count = len(self.weight_order)
        self.unit_order = architecture.unit_order()
        self._door = settings.task.datasets().get("state_door", np.zeros(1, np.int64))

        listed, set_inputs = settings.task.listed, (self.observations != 0).sum(1)
        active = max(1, int(set_inputs.max())) if listed else architecture.inputs
        binary = listed and bool(((self.observations == 1).sum(1) == active).all())
        widths = tuple(map(padded, architecture.hidden))
        self._bias_input = architecture.bias and not widths
        layers = widths or (0,), sum(widths), math.gcd(_WIDEST_PACK, *widths)
        copies = architecture.copies, self.length // architecture.copies
        self._sizes = Sizes(
            architecture.inputs, active + self._bias_input, binary, *layers, *copies
        )
        self._inputs = self._sparse(self.observations)

    def first_weights(self, seeds: Sequence[int]) -> Array:
        return self.architecture.first_weights(seeds)

    def labels(self) -> dict[str, Array]:
        layer, unit = self.architecture.weight_labels()
        hidden = self.architecture.hidden
        unit_layer = np.tile(
            np.repeat(np.arange(len(hidden)), np.array(hidden, int)),
            self.architecture.copies,
        )
        return {"weight_layer": layer, "weight_unit": unit, "unit_layer": unit_layer}

    def about(self) -> dict[str, Any]:
        return {"network": NetworkSizes(**asdict(self.architecture))}

    def model(self, extra_observations: Array, slots: int) -> Linear | Network:
        inputs = self._inputs
        if len(extra_observations):
            inputs = self._sparse(np.vstack([extra_observations, self.observations]))
        activations = aligned_zeros(slots * self._sizes.units)
        if not self._sizes.units:
            return Linear(self._sizes, inputs, activations)
        units = self._sizes.units
        return Network(
            self._sizes,
            inputs,
            activations,
            aligned_zeros(units),
            np.zeros(units, np.uint32),
        )

    def run(self, rule: Any, learner: Learner, *rest: Any) -> None:
        variant = self._sizes, *map(type, (rule, learner.optimizer, learner.sink))
        variant += (type(learner.sink[-1]),)
        call_compiled(loop, variant, rule, learner, *rest)

    def _sparse(self, observations: Array) -> Inputs:
        active = self._sizes.active - self._bias_input
        position = np.argsort(observations == 0, axis=1, kind="stable")[:, :active]
        amount = np.take_along_axis(observations, position, 1)
        if self._bias_input:
            position = np.column_stack(
                [position, np.full(len(position), self.weight_order[-1])]
            )
            amount = np.column_stack([amount, np.ones(len(amount))])
        return Inputs(position.astype(np.uint32).ravel(), amount.ravel(), self._door)
