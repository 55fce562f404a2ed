"""The built-in value models, on the flat weights of `Architecture.kernel_layout`.

A model gives a state's value and adds a multiple of its gradient to a vector. `forward` leaves the state's
activations in a numbered slot, where `add_gradient` finds them.
"""

from dataclasses import dataclass
from typing import NamedTuple

from tmpb_probe.arrays import Array
from tmpb_probe.learning.architecture import LANES
from tmpb_probe.learning.kernel.constants import Constants
from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.lanes import (
    lane_sum,
    lanes,
    relu,
    span,
    where_active,
    zeros,
)
from tmpb_probe.learning.kernel.vectors import add_scaled, clear, set_scaled


@dataclass(frozen=True)
class Sizes(Constants):
    """Compiled in as constants, which lets the short loops below unroll."""

    inputs: int
    active: int  # the most inputs that one state sets
    binary: bool  # whether every state sets exactly `active` inputs, all to 1
    widths: tuple[int, ...]  # padded
    units: int  # their sum
    lanes: int  # divides every width; a wide pack keeps a layer's sums in registers
    copies: int
    copy_size: int


@inlined_methods
class Inputs(NamedTuple):
    """Observations without their zeros: `active` entries for each state."""

    position: Array
    amount: Array
    door: Array  # the copy that serves each state

    def entry(self, sizes: Sizes, state: int, k: int) -> tuple[int, float]:
        at = state * sizes.active
        amount = 1.0 if sizes.binary else span(self.amount, at, sizes.active)[k]
        return span(self.position, at, sizes.active)[k], amount


@inlined_methods
class Linear(NamedTuple):
    """V = w · x. A bias is one more input that is always 1; a table has one input for each state."""

    sizes: Sizes
    inputs: Inputs
    activations: Array

    def forward(self, weights: Array, state: int, slot: int) -> float:
        value = 0.0
        for k in range(self.sizes.active):
            position, amount = self.inputs.entry(self.sizes, state, k)
            value += amount * weights[position]
        return value

    def add_gradient(
        self, into: Array, factor: float, weights: Array, state: int, slot: int
    ) -> None:
        for k in range(self.sizes.active):
            position, amount = self.inputs.entry(self.sizes, state, k)
            into[position] += factor * amount

    def copy_hidden(self, into: Array, state: int, slot: int) -> None:
        pass


@inlined_methods
class Network(NamedTuple):
    """A ReLU network of any depth, or one for each door."""

    sizes: Sizes
    inputs: Inputs
    activations: Array  # slot × unit
    slopes: Array  # unit: the derivative of V by its pre-activation
    firing: Array

    def copy_of(self, state: int) -> int:
        return self.inputs.door[state] if self.sizes.copies > 1 else 0

    def list_firing(self, hidden: Array) -> int:
        """List and count the units that are not 0, which spares the dense layers a branch that is hard to predict."""
        count = 0
        for k in range(len(hidden)):
            self.firing[count] = k
            count += hidden[k] != 0
        return count

    def forward(self, weights: Array, state: int, slot: int) -> float:
        sizes = self.sizes
        start, unit, width = (
            self.copy_of(state) * sizes.copy_size,
            slot * sizes.units,
            sizes.widths[0],
        )
        hidden = span(self.activations, unit, width)
        for j in lanes(hidden, sizes):
            total = span(weights, start + sizes.inputs * width, width)[j]
            for k in range(sizes.active):
                position, amount = self.inputs.entry(sizes, state, k)
                total += amount * span(weights, start + position * width, width)[j]
            hidden[j] = relu(total)
        start += (sizes.inputs + 1) * width

        for layer in range(1, len(sizes.widths)):
            below, unit, width = hidden, unit + width, sizes.widths[layer]
            hidden, firing = (
                span(self.activations, unit, width),
                span(self.firing, 0, self.list_firing(below)),
            )
            for j in lanes(hidden, sizes):
                total = span(weights, start + len(below) * width, width)[j]
                for n in range(len(firing)):
                    total += (
                        below[firing[n]]
                        * span(weights, start + firing[n] * width, width)[j]
                    )
                hidden[j] = relu(total)
            start += (len(below) + 1) * width

        total = zeros(sizes)
        for j in lanes(hidden, sizes):
            total += hidden[j] * span(weights, start, width)[j]
        value: float = lane_sum(total) + span(weights, start + width, 1)[0]
        return value

    def add_gradient(
        self, into: Array, factor: float, weights: Array, state: int, slot: int
    ) -> None:
        sizes, deep = self.sizes, len(self.sizes.widths) > 1
        activations = span(self.activations, slot * sizes.units, sizes.units)
        width = sizes.widths[-1]
        start, unit = (
            (self.copy_of(state) + 1) * sizes.copy_size - LANES - width,
            sizes.units - width,
        )
        hidden, slope, last = (
            span(activations, unit, width),
            span(self.slopes, unit, width),
            span(weights, start, width),
        )
        span(into, start + width, 1)[0] += factor
        for j in lanes(hidden, sizes):
            span(into, start, width)[j] += factor * hidden[j]
            if deep:
                slope[j] = where_active(hidden[j], factor * last[j])

        for layer in range(len(sizes.widths) - 2, -1, -1):
            above, width = slope, sizes.widths[layer]
            start, unit = start - (width + 1) * len(above), unit - width
            hidden, slope = (
                span(activations, unit, width),
                span(self.slopes, unit, width),
            )
            add_scaled(span(into, start + width * len(above), len(above)), 1.0, above)
            clear(slope)
            firing = span(self.firing, 0, self.list_firing(hidden))
            for n in range(len(firing)):
                row, total, activation = (
                    start + firing[n] * len(above),
                    zeros(sizes),
                    hidden[firing[n]],
                )
                for j in lanes(above, sizes):
                    pull = above[j]
                    total += pull * span(weights, row, len(above))[j]
                    span(into, row, len(above))[j] += activation * pull
                slope[firing[n]] = lane_sum(total)

        start -= (sizes.inputs + 1) * width
        for j in lanes(slope, sizes):
            pull = slope[j] if deep else where_active(hidden[j], factor * last[j])
            span(into, start + sizes.inputs * width, width)[j] += pull
            for k in range(sizes.active):
                position, amount = self.inputs.entry(sizes, state, k)
                span(into, start + position * width, width)[j] += amount * pull

    def copy_hidden(self, into: Array, state: int, slot: int) -> None:
        units = self.sizes.units
        clear(into)
        set_scaled(
            span(into, self.copy_of(state) * units, units),
            1.0,
            span(self.activations, slot * units, units),
        )
