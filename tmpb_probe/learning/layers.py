"""The layers of a built-in network. Each takes all of an episode's states at once.

That keeps a row of weights, and its gradient, in registers for the whole episode.
`hidden` holds the activations, and `slopes` the derivatives by the units' summed
inputs, both as state × unit. A backward pass reads each weight before it adds to the
same place of `into`, so `into` may be the weights themselves.
"""

from dataclasses import dataclass
from typing import NamedTuple

from tmpb_probe.arrays import Array
from tmpb_probe.learning.activations import Relu, Tanh
from tmpb_probe.learning.inputs import Inputs
from tmpb_probe.learning.kernel.constants import Constants
from tmpb_probe.learning.kernel.jit import inlined, inlined_methods
from tmpb_probe.learning.kernel.lanes import lanes, span
from tmpb_probe.learning.kernel.nonzero import nonzero
from tmpb_probe.learning.kernel.packs import Pack, lane_sum, zeros
from tmpb_probe.learning.kernel.vectors import clear


@dataclass(frozen=True)
class Shape(Constants):
    """The hidden layers' sizes, compiled in. All are padded."""

    widths: tuple[int, ...]
    first_units: tuple[int, ...]  # where each layer's units start
    starts: tuple[int, ...]  # where each layer's weights start, the output's too
    units: int
    lanes: int  # the width of one kind of layer's packs


@inlined_methods
class InputLayer(NamedTuple):
    """From the observations to the first hidden layer."""

    shape: Shape
    activation: Relu | Tanh
    shared: Inputs  # equal all through an episode, as those that name a door are
    varying: Inputs

    def encode(self, weights: Array, states: Array, hidden: Array) -> None:
        """Work out the first layer's activations."""
        shape = self.shape
        width = shape.widths[0]
        biases = span(weights, shape.starts[1] - width, width)
        for j in lanes(biases, shape):
            shared = _add_rows(biases[j], self.shared, states[0], weights, width, j)
            for t in range(len(states)):
                total = _add_rows(shared, self.varying, states[t], weights, width, j)
                span(hidden, t * shape.units, width)[j] = self.activation.output(total)

    def encode_back(self, into: Array, states: Array, slopes: Array) -> None:
        """Add the gradient."""
        shape = self.shape
        width = shape.widths[0]
        biases = span(into, shape.starts[1] - width, width)
        for j in lanes(biases, shape):
            total = zeros(shape)
            for t in range(len(states)):
                slope = span(slopes, t * shape.units, width)[j]
                total += slope
                _add_to_rows(slope, self.varying, states[t], into, width, j)
            biases[j] += total
            _add_to_rows(total, self.shared, states[0], into, width, j)


@inlined
def _add_rows(
    total: Pack, inputs: Inputs, state: int, rows: Array, width: int, j: slice
) -> Pack:
    """total + Σ input · its row"""
    for k in range(inputs.sparsity.active):
        row = span(rows, inputs.which(state, k) * width, width)
        total = total + inputs.times(state, k, row[j])
    return total


@inlined
def _add_to_rows(
    slope: Pack, inputs: Inputs, state: int, rows: Array, width: int, j: slice
) -> None:
    """Each input's row gains input · slope."""
    for k in range(inputs.sparsity.active):
        row = span(rows, inputs.which(state, k) * width, width)
        row[j] += inputs.times(state, k, slope)


@inlined_methods
class NoMiddleLayers(NamedTuple):
    """In a network with one hidden layer."""

    def feed(self, weights: Array, count: int, hidden: Array) -> None:
        pass

    def feed_back(
        self, into: Array, weights: Array, count: int, hidden: Array, slopes: Array
    ) -> None:
        pass


@inlined_methods
class MiddleLayers(NamedTuple):
    """From each hidden layer to the next, for `count` states.

    `slopes` must have a spare row after theirs.
    """

    shape: Shape
    activation: Relu | Tanh

    def feed(self, weights: Array, count: int, hidden: Array) -> None:
        """Work out the activations of all hidden layers but the first."""
        shape = self.shape
        for layer in range(1, len(shape.widths)):
            fan_in = shape.widths[layer - 1]
            width = shape.widths[layer]
            rows = span(weights, shape.starts[layer], (fan_in + 1) * width)
            for t in range(count):
                below = span(hidden, self.first_unit(t, layer - 1), fan_in)
                above = span(hidden, self.first_unit(t, layer), width)
                for j in lanes(above, shape):
                    total = span(rows, fan_in * width, width)[j]
                    for k in nonzero(below):
                        total = total + below[k] * span(rows, k * width, width)[j]
                    above[j] = self.activation.output(total)

    def feed_back(
        self, into: Array, weights: Array, count: int, hidden: Array, slopes: Array
    ) -> None:
        """Add the gradients, and work out the slopes of all layers but the last."""
        spare = span(slopes, count * self.shape.units, self.shape.units)
        for layer in range(len(self.shape.widths) - 1, 0, -1):
            for t in range(count):
                self.pull_down(weights, layer, t, hidden, slopes, spare)
            self.add_to_layer(into, layer, count, hidden, slopes, spare)

    def first_unit(self, t: int, layer: int) -> int:
        """Where a state's layer starts in `hidden` and `slopes`."""
        return t * self.shape.units + self.shape.first_units[layer]

    def pull_down(
        self,
        weights: Array,
        layer: int,
        t: int,
        hidden: Array,
        slopes: Array,
        spare: Array,
    ) -> None:
        """From one state's slopes in this layer, work out those in the layer below."""
        shape = self.shape
        fan_in = shape.widths[layer - 1]
        width = shape.widths[layer]
        rows = span(weights, shape.starts[layer], fan_in * width)
        outputs = span(hidden, self.first_unit(t, layer - 1), fan_in)
        below = span(slopes, self.first_unit(t, layer - 1), fan_in)
        above = span(slopes, self.first_unit(t, layer), width)
        pulls = span(spare, 0, fan_in)

        clear(pulls)
        for i in lanes(below):
            below[i] = self.activation.pull_back(outputs[i], 1.0)
        for j in lanes(above, shape):
            slope = above[j]
            for k in nonzero(below):
                pulls[k] += lane_sum(slope * span(rows, k * width, width)[j])
        for i in lanes(below):
            below[i] *= pulls[i]

    def add_to_layer(
        self,
        into: Array,
        layer: int,
        count: int,
        hidden: Array,
        slopes: Array,
        spare: Array,
    ) -> None:
        """Add all the states' gradients, loading and storing each row once."""
        shape = self.shape
        fan_in = shape.widths[layer - 1]
        width = shape.widths[layer]
        rows = span(into, shape.starts[layer], (fan_in + 1) * width)

        activity = span(spare, 0, fan_in)
        for i in lanes(activity):
            squares = zeros()
            for t in range(count):
                output = span(hidden, self.first_unit(t, layer - 1), fan_in)[i]
                squares += output * output
            activity[i] = squares

        biases = span(rows, fan_in * width, width)
        for j in lanes(biases, shape):
            for t in range(count):
                biases[j] += span(slopes, self.first_unit(t, layer), width)[j]
            for k in nonzero(activity):
                total = span(rows, k * width, width)[j]
                for t in range(count):
                    below = span(hidden, self.first_unit(t, layer - 1), fan_in)
                    above = span(slopes, self.first_unit(t, layer), width)
                    total = total + below[k] * above[j]
                span(rows, k * width, width)[j] = total


@inlined_methods
class OutputLayer(NamedTuple):
    """From the last hidden layer to the value."""

    shape: Shape
    activation: Relu | Tanh

    def read_out(self, weights: Array, hidden: Array, values: Array) -> None:
        """Work out the values."""
        shape = self.shape
        width = shape.widths[-1]
        row = span(weights, shape.starts[-1], width)
        bias = span(weights, shape.starts[-1] + width, 1)[0]
        for t in range(len(values)):
            below = span(hidden, t * shape.units + shape.first_units[-1], width)
            total = zeros(shape)
            for j in lanes(row, shape):
                total += below[j] * row[j]
            values[t] = lane_sum(total) + bias

    def read_out_back(
        self,
        into: Array,
        scale: float,
        factors: Array,
        weights: Array,
        hidden: Array,
        slopes: Array,
    ) -> None:
        """Add the gradient of scale · Σ factorₜ V(sₜ), and start the slopes."""
        shape = self.shape
        width = shape.widths[-1]
        start = shape.starts[-1]
        for j in lanes(span(weights, start, width), shape):
            outgoing = scale * span(weights, start, width)[j]
            total = zeros(shape)
            for t in range(len(factors)):
                unit = t * shape.units + shape.first_units[-1]
                below = span(hidden, unit, width)[j]
                total += factors[t] * below
                slope = self.activation.pull_back(below, factors[t] * outgoing)
                span(slopes, unit, width)[j] = slope
            span(into, start, width)[j] += scale * total

        factor_sum = 0.0
        for t in range(len(factors)):
            factor_sum += factors[t]
        span(into, start + width, 1)[0] += scale * factor_sum
