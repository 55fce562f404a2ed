"""A user's torch module in the training loop, which then runs uncompiled."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tmpb_probe.agents.module_copy import ModuleCopy
from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.learning.architecture import observations_for
from tmpb_probe.learning.layout import padded
from tmpb_probe.loading.module_source import module_for
from tmpb_probe.settings import Settings

_TRIAL_STATES = 32
_FIRST_OF_TWO = np.array([1.0, 0.0])


class ModuleBackend:
    """The `learning.backends.Backend` of a module, or of a function of the seed.

    It serves one thread.
    """

    def __init__(self, settings: Settings) -> None:
        self.observations = observations_for(settings)
        self._source = settings.module
        self._shape = settings.task.observation_shape
        self._trial_inputs = self._as_inputs(_trial_rows(self.observations))

        first = ModuleCopy(module_for(self._source, 0), self._trial_inputs)
        self._copies = {0: first}
        self.length = padded(len(first.first_weights))
        self.trained_count = len(first.trained_order)
        self.weight_order = np.arange(len(first.first_weights))
        self.unit_order = np.arange(len(first.labels["unit_layer"]))

    def first_weights(self, seeds: Sequence[int]) -> Array:
        return np.array([self._copy(seed).first_weights for seed in seeds])

    def labels(self) -> dict[str, Array]:
        return self._copies[0].labels

    def about(self, seed: int) -> dict[str, Any]:
        return {"module": self._copy(seed).shadow.facts((1, *self._shape), "float64")}

    def model(
        self, seeds: Sequence[int], unlisted: Array, most_states: int
    ) -> "ModuleModel":
        rows = self.observations
        if len(unlisted):
            rows = np.vstack([unlisted, rows])
        return ModuleModel([self._copy(seed) for seed in seeds], self._as_inputs(rows))

    def call(self, function: Callable[..., None], *arguments: Any) -> None:
        with np.errstate(all="ignore"), torch.enable_grad():
            function(*arguments)

    def _as_inputs(self, rows: Array) -> Array:
        return np.asarray(rows, float).reshape(len(rows), *self._shape)

    def _copy(self, seed: int) -> ModuleCopy:
        """A function's modules may differ in more than weights, as in their buffers."""
        first = self._copies[0]
        if isinstance(self._source, torch.nn.Module):
            return first
        if seed not in self._copies:
            copy = ModuleCopy(module_for(self._source, seed), self._trial_inputs)
            if not copy.is_built_like(first):
                raise BadInput(
                    f"the model's function gives seed {seed} other layers than seed 0; "
                    "the seeds of one setting must have parameters of the same shapes"
                )
            self._copies[seed] = copy
        return self._copies[seed]


def _trial_rows(observations: Array) -> Array:
    """Varied states to try the module on. The first is the task's own first."""
    rng = np.random.default_rng(0)
    if len(observations) > 1:
        others = rng.permutation(len(observations))[:_TRIAL_STATES]
        return observations[[0, *others]]
    nearby = rng.normal(observations, size=(_TRIAL_STATES, observations.shape[1]))
    return np.vstack([observations, nearby])


class ModuleModel:
    """A `learning.learner.Model`. An episode is one batch, where the module allows."""

    def __init__(self, copies: list[ModuleCopy], inputs: Array) -> None:
        self._copies = copies
        self._inputs = inputs

    def start_run(self, run: int) -> None:
        self._copy = self._copies[run]

    def evaluate(self, weights: Array, states: Array, values: Array) -> None:
        self._copy.load(weights)
        self._values, self._layers = self._copy.forward(self._inputs[states])
        values[: len(states)] = self._values.detach().numpy()
        self._gradients: dict[int, Array] = {}
        self._hidden: Array | None = None

    def add_gradients(
        self, into: Array, scale: float, factors: Array, weights: Array, states: Array
    ) -> None:
        all_factors = np.zeros(len(self._values))
        all_factors[: len(factors)] = factors
        gradient = self._copy.gradient(self._values, all_factors)
        into[: len(gradient)] += scale * gradient

    def add_gradient(
        self, into: Array, factor: float, weights: Array, states: Array, t: int
    ) -> None:
        if t not in self._gradients:
            self._gradients = dict(enumerate(self._next_gradients(states, t), start=t))
        gradient = self._gradients[t]
        into[: len(gradient)] += factor * gradient

    def copy_hidden(self, into: Array, states: Array, t: int) -> None:
        if self._hidden is None:
            self._hidden = self._copy.hidden(self._layers, len(self._values))
        into[: self._hidden.shape[1]] = self._hidden[t]

    def _next_gradients(self, states: Array, t: int) -> Array:
        """The gradients of sₜ, and of as many later states as are cheap to add."""
        values: Tensor = self._values
        if len(states) == 1:  # an online rule asks for the first of two
            return self._copy.gradient(values, _FIRST_OF_TWO[: len(values)])[None]
        wanted = states[t : t + self._copy.gradients_at_once]
        if len(wanted) < len(values):
            values, _ = self._copy.forward(self._inputs[wanted])
        return self._copy.each_gradient(values)
