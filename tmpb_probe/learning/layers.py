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
from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.lanes import lanes, span
from tmpb_probe.learning.kernel.packs import lane_sum, zeros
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
    shared: Inputs  # equal all through an episode: the bias, and a door's inputs
    varying: Inputs

    def encode(self, weights: Array, states: Array, hidden: Array) -> None:
        """Work out the first layer's activations."""
        shape = self.shape
        width = shape.widths[0]
        for j in lanes(span(hidden, 0, width), shape):
            shared = zeros(shape)
            for k in range(self.shared.sparsity.active):
                row, amount = self.shared.entry(states[0], k)
                shared += amount * span(weights, row * width, width)[j]
            for t in range(len(states)):
                total = shared
                for k in range(self.varying.sparsity.active):
                    row, amount = self.varying.entry(states[t], k)
                    total += amount * span(weights, row * width, width)[j]
                span(hidden, t * shape.units, width)[j] = self.activation.output(total)

    def encode_back(self, into: Array, states: Array, slopes: Array) -> None:
        """Add the gradient."""
        shape = self.shape
        width = shape.widths[0]
        for j in lanes(span(slopes, 0, width), shape):
            total = zeros(shape)
            for t in range(len(states)):
                slope = span(slopes, t * shape.units, width)[j]
                total += slope
                for k in range(self.varying.sparsity.active):
                    row, amount = self.varying.entry(states[t], k)
                    span(into, row * width, width)[j] += amount * slope
            for k in range(self.shared.sparsity.active):
                row, amount = self.shared.entry(states[0], k)
                span(into, row * width, width)[j] += amount * total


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

    Most ReLUs are 0. Listing the others spares a branch that is hard to predict.
    """

    shape: Shape
    activation: Relu | Tanh
    listed: Array  # some units of a layer
    sums: Array  # one number for each unit of a layer

    def feed(self, weights: Array, count: int, hidden: Array) -> None:
        """Work out the activations of all hidden layers but the first."""
        shape = self.shape
        for layer in range(1, len(shape.widths)):
            fan_in = shape.widths[layer - 1]
            width = shape.widths[layer]
            rows = span(weights, shape.starts[layer], (fan_in + 1) * width)
            for t in range(count):
                units = span(hidden, t * shape.units, shape.units)
                below = span(units, shape.first_units[layer - 1], fan_in)
                above = span(units, shape.first_units[layer], width)
                live = self.list_live(below)
                for j in lanes(above, shape):
                    total = span(rows, fan_in * width, width)[j]
                    for n in range(live):
                        k = self.listed[n]
                        total += below[k] * span(rows, k * width, width)[j]
                    above[j] = self.activation.output(total)

    def feed_back(
        self, into: Array, weights: Array, count: int, hidden: Array, slopes: Array
    ) -> None:
        """Add the gradients, and work out the slopes of all layers but the last."""
        shape = self.shape
        for layer in range(len(shape.widths) - 1, 0, -1):
            fan_in = shape.widths[layer - 1]
            first = shape.first_units[layer - 1]

            sums = span(self.sums, 0, fan_in)
            clear(sums)
            for t in range(count):
                clear(span(slopes, t * shape.units + first, fan_in))
                for i in lanes(sums):
                    sums[i] += span(hidden, t * shape.units + first, fan_in)[i]
            live = self.list_live(sums)

            self.pull_down(into, weights, count, hidden, slopes, layer, live)
            for t in range(count):
                below = span(hidden, t * shape.units + first, fan_in)
                pulls = span(slopes, t * shape.units + first, fan_in)
                for i in lanes(pulls):
                    pulls[i] = self.activation.pull_back(below[i], pulls[i])

    def pull_down(
        self,
        into: Array,
        weights: Array,
        count: int,
        hidden: Array,
        slopes: Array,
        layer: int,
        live: int,
    ) -> None:
        """Add one layer's gradient, and sum its pull on each listed unit below it."""
        shape = self.shape
        fan_in = shape.widths[layer - 1]
        width = shape.widths[layer]
        start = shape.starts[layer]
        above = shape.first_units[layer]
        below = shape.first_units[layer - 1]
        biases = span(into, start + fan_in * width, width)
        for j in lanes(biases, shape):
            for t in range(count):
                biases[j] += span(slopes, t * shape.units + above, width)[j]
            for n in range(live):
                k = self.listed[n]
                outgoing = span(weights, start + k * width, width)[j]
                total = span(into, start + k * width, width)[j]
                for t in range(count):
                    slope = span(slopes, t * shape.units + above, width)[j]
                    unit = t * shape.units + below
                    total += span(hidden, unit, fan_in)[k] * slope
                    span(slopes, unit, fan_in)[k] += lane_sum(slope * outgoing)
                span(into, start + k * width, width)[j] = total

    def list_live(self, hidden: Array) -> int:
        """List and count the units that matter."""
        count = 0
        for k in range(len(hidden)):
            span(self.listed, count, 1)[0] = k
            count += self.activation.passes_gradient(hidden[k])
        return count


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
