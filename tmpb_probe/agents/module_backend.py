"""A user's torch module in the training loop, which then runs uncompiled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tmpb_probe.agents.shadow import Shadow, flat
from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.learning.architecture import observations_for, padded
from tmpb_probe.learning.learner import Learner
from tmpb_probe.learning.loop import loop
from tmpb_probe.settings import Settings


class ModuleBackend:
    def __init__(self, settings: Settings) -> None:
        self.observations = observations_for(settings)
        self._shape = (1, *settings.task.observation_shape)
        self._shadow = shadow = Shadow(settings.model).in_float64()
        try:
            shadow.check(torch.tensor(self.observations[0]).reshape(self._shape))
        except BadInput as error:
            hint = (
                "; it is trained as a float64 copy, so it must not cast to another type"
                * ("dtype" in str(error))
            )
            raise BadInput(f"{error}{hint}") from error
        self._first, self._labels = flat(shadow.parameters), shadow.labels()
        self.length = padded(shadow.weight_count)
        self.trained_count = sum(
            p.numel() for p in shadow.parameters if p.requires_grad
        )
        if not self.trained_count:
            raise BadInput(
                "every parameter of the module is frozen, so there is nothing to train"
            )
        self.weight_order = np.arange(shadow.weight_count)
        self.unit_order = np.arange(len(self._labels["unit_layer"]))

    def first_weights(self, seeds: Sequence[int]) -> Array:
        return np.tile(self._first, (len(seeds), 1))

    def labels(self) -> dict[str, Array]:
        return self._labels

    def about(self) -> dict[str, Any]:
        return {"module": self._shadow.facts(self._shape, "float64")}

    def model(self, extra_observations: Array, slots: int) -> "ModuleModel":
        rows = (
            np.vstack([extra_observations, self.observations])
            if len(extra_observations)
            else self.observations
        )
        return ModuleModel(
            self._shadow, torch.from_numpy(rows).reshape(len(rows), *self._shape)
        )

    def run(self, rule: Any, learner: Learner, *rest: Any) -> None:
        self._shadow.bind(learner.work.weights)
        with np.errstate(all="ignore"), torch.enable_grad():
            loop(rule, learner, *rest)


class ModuleModel:
    """The interface of `models.py`. A slot's gradient is taken once, before the weights move, and then reused."""

    def __init__(self, shadow: Shadow, states: torch.Tensor) -> None:
        self._shadow, self._states = shadow, states
        self._slots: dict[int, list[Any]] = {}

    def forward(self, weights: Array, state: int, slot: int) -> float:
        value = self._shadow(self._states[state].clone())
        self._slots[slot] = [value, self._shadow.hidden()]
        return float(value.item())

    def add_gradient(
        self, into: Array, factor: float, weights: Array, state: int, slot: int
    ) -> None:
        held = self._slots[slot]
        if isinstance(held[0], torch.Tensor):
            held[0] = self._shadow.gradient(held[0])
        into[: len(held[0])] += factor * held[0]

    def copy_hidden(self, into: Array, state: int, slot: int) -> None:
        hidden = self._slots[slot][1].numpy()
        into[: len(hidden)] = hidden
