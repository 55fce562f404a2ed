"""The sizes of a built-in model, and its weights in torch's order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.seeds import uniforms
from tmpb_probe.settings import Settings
from tmpb_probe.tasks.base import one_hot

MAX_WEIGHTS = 10_000_000
_NO_UNIT = -1


@dataclass(frozen=True)
class Architecture:
    """`copies` networks of `Linear → activation → … → Linear(…, 1)`.

    A table is one Linear with no bias.
    """

    inputs: int
    hidden: tuple[int, ...] = ()
    bias: bool = True
    copies: int = 1
    activation: str = "relu"

    @property
    def layers(self) -> list[tuple[int, int]]:
        """Each layer's numbers of inputs and outputs."""
        return list(pairwise((self.inputs, *self.hidden, 1)))

    @cached_property
    def copy_size(self) -> int:
        """The number of weights in one copy."""
        return sum((fan_in + self.bias) * fan_out for fan_in, fan_out in self.layers)

    def split(self, weights: Array) -> Iterator[tuple[Array, Array]]:
        """Views of one copy's layers: (…, out, in), and (…, out) or empty biases."""
        start = 0
        for fan_in, fan_out in self.layers:
            middle = start + fan_in * fan_out
            stop = middle + self.bias * fan_out
            shape = (*weights.shape[:-1], fan_out, fan_in)
            yield weights[..., start:middle].reshape(shape), weights[..., middle:stop]
            start = stop

    def first_weights(self, seeds: Sequence[int]) -> Array:
        """Seed × weight: U(±1/√fan_in) as in torch, equal in every copy.

        A table starts at 0.
        """
        if not self.bias:
            return np.zeros((len(seeds), self.copy_size))
        bounds = [
            np.full((fan_in + 1) * fan_out, fan_in**-0.5)
            for fan_in, fan_out in self.layers
        ]
        draws = uniforms(seeds, "weights", 0, self.copy_size)
        return np.tile((2 * draws - 1) * np.concatenate(bounds), self.copies)

    def labels(self) -> dict[str, Array]:
        """The datasets that say what each weight and unit belongs to."""
        sizes = [(fan_in + self.bias) * fan_out for fan_in, fan_out in self.layers]
        weight_layer = np.repeat(np.arange(len(sizes)), sizes)
        unit_layer = np.repeat(np.arange(len(self.hidden)), np.array(self.hidden, int))
        unit = self._weight_unit(unit_layer)
        units_by_copy = [
            np.where(unit == _NO_UNIT, _NO_UNIT, unit + copy * len(unit_layer))
            for copy in range(self.copies)
        ]
        return {
            "weight_layer": np.tile(weight_layer, self.copies),
            "weight_unit": np.concatenate(units_by_copy),
            "unit_layer": np.tile(unit_layer, self.copies),
        }

    def _weight_unit(self, unit_layer: Array) -> Array:
        """The unit that each weight of a copy feeds or, in the last layer, reads."""
        unit = np.full(self.copy_size, _NO_UNIT)
        for depth, (matrix, bias) in enumerate(self.split(unit)):
            if depth < len(self.hidden):
                bias[:] = np.flatnonzero(unit_layer == depth)
                matrix[:] = bias[:, None]
            elif self.hidden:
                matrix[:] = np.flatnonzero(unit_layer == depth - 1)
        return unit


def observations_for(settings: Settings) -> Array:
    """What the model sees of each state. A table sees which state it is."""
    task = settings.task
    if settings.model != "tabular":
        return task.observations(settings.encoding)
    if not task.listed:
        raise BadInput(
            f"--model tabular needs states that can be listed, and {task.name} has "
            "too many"
        )
    return one_hot(task.state_count)


def architecture_for(settings: Settings, inputs: int) -> Architecture:
    """The built-in model that the settings ask for."""
    task = settings.task
    if not settings.applies("hidden"):
        return Architecture(inputs, bias=settings.model != "tabular")

    copies = len(task.doors) if settings.model == "separate" else 1
    if not copies:
        raise BadInput(
            f"--model separate needs a task with doors, and {task.name} has none"
        )
    hidden = tuple(map(int, settings.hidden.split("x")))
    architecture = Architecture(inputs, hidden, True, copies, settings.activation)
    count = architecture.copy_size * copies
    if count > MAX_WEIGHTS:
        raise BadInput(
            f"the model would have {count:,} weights; the limit is {MAX_WEIGHTS:,}"
        )
    return architecture
