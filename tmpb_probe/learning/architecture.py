"""The sizes of a built-in model, and where each weight lies in torch's order and in the kernel's."""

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

LANES = 8
MAX_WEIGHTS = 10_000_000


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


@dataclass(frozen=True)
class Architecture:
    """`copies` networks of `Linear → ReLU → … → Linear(…, 1)`. A table is one Linear with no bias."""

    inputs: int
    hidden: tuple[int, ...] = ()
    bias: bool = True
    copies: int = 1

    @property
    def layers(self) -> list[tuple[int, int]]:
        return list(pairwise((self.inputs, *self.hidden, 1)))

    @cached_property
    def copy_size(self) -> int:
        return sum((fan_in + self.bias) * fan_out for fan_in, fan_out in self.layers)

    def split(self, weights: Array) -> Iterator[tuple[Array, Array]]:
        """Views of one copy's layers: (…, out, in) and (…, out), the latter empty where there is no bias."""
        start = 0
        for fan_in, fan_out in self.layers:
            middle = start + fan_in * fan_out
            stop = middle + self.bias * fan_out
            yield (
                weights[..., start:middle].reshape(
                    *weights.shape[:-1], fan_out, fan_in
                ),
                weights[..., middle:stop],
            )
            start = stop

    def first_weights(self, seeds: Sequence[int]) -> Array:
        """Seed × weight. U(±1/√fan_in) as in torch, equal in every copy; a table starts at 0."""
        if not self.bias:
            return np.zeros((len(seeds), self.copy_size))
        bound = np.concatenate(
            [
                np.full((fan_in + 1) * fan_out, fan_in**-0.5)
                for fan_in, fan_out in self.layers
            ]
        )
        draws = uniforms(seeds, "weights", 0, self.copy_size)
        return np.tile((2 * draws - 1) * bound, self.copies)

    def weight_labels(self) -> tuple[Array, Array]:
        """Each weight's layer and hidden unit: the unit it feeds or, in the last layer, the one it reads; else −1."""
        layer, unit = np.zeros(self.copy_size, int), np.full(self.copy_size, -1)
        starts = np.cumsum([0, *self.hidden])
        for depth, (layers, (matrix, bias)) in enumerate(
            zip(self.split(layer), self.split(unit), strict=True)
        ):
            layers[0][:] = layers[1][:] = depth
            if depth < len(self.hidden):
                bias[:] = np.arange(starts[depth], starts[depth + 1])
                matrix[:] = bias[:, None]
            elif self.hidden:
                matrix[:] = np.arange(starts[-2], starts[-1])
        units = [
            np.where(unit < 0, -1, unit + copy * starts[-1])
            for copy in range(self.copies)
        ]
        return np.tile(layer, self.copies), np.concatenate(units)

    @cached_property
    def kernel_layout(self) -> tuple[Array, int]:
        """Where each weight lies in the kernel's vector, and that vector's length.

        A hidden layer is stored as one padded row for each input, then a row of biases. The last layer is one
        row, with its bias at the start of the next lanes.
        """
        order, start = np.empty(self.copy_size, np.int64), 0
        for depth, (matrix, bias) in enumerate(self.split(order)):
            fan_out, fan_in = matrix.shape
            rows = padded(fan_in) if depth or not self.hidden else fan_in
            width = padded(fan_out) if depth < len(self.hidden) else 1
            matrix[:] = start + np.arange(fan_in) * width + np.arange(fan_out)[:, None]
            bias[:] = start + rows * width + np.arange(len(bias))
            start = padded(start + (rows + self.bias) * width)
        return np.concatenate(
            [order + copy * start for copy in range(self.copies)]
        ), start * self.copies

    def unit_order(self) -> Array:
        """Where each hidden unit lies among the kernel's activations."""
        starts = np.cumsum([0, *map(padded, self.hidden * self.copies)])
        ranges = [
            start + np.arange(width)
            for start, width in zip(starts, self.hidden * self.copies, strict=False)
        ]
        return np.concatenate([np.empty(0, np.int64), *ranges])


def observations_for(settings: Settings) -> Array:
    """What the model sees of each state. A table sees which state it is, whatever the encoding."""
    if settings.model != "tabular":
        return settings.task.observations(settings.encoding)
    if not settings.task.listed:
        raise BadInput(
            f"--model tabular needs states that can be listed, and {settings.task.name} has too many"
        )
    return one_hot(settings.task.state_count)


def architecture_for(settings: Settings, inputs: int) -> Architecture:
    if settings.model == "separate" and not settings.task.doors:
        raise BadInput(
            f"--model separate needs a task with doors, and {settings.task.name} has none"
        )
    hidden = (
        tuple(map(int, settings.hidden.split("x")))
        if settings.applies("hidden")
        else ()
    )
    copies = len(settings.task.doors) if settings.model == "separate" else 1
    architecture = Architecture(inputs, hidden, settings.model != "tabular", copies)
    if (count := architecture.copy_size * copies) > MAX_WEIGHTS:
        raise BadInput(
            f"the model would have {count:,} weights; the limit is {MAX_WEIGHTS:,}"
        )
    return architecture
