"""The built-in networks. `learner.Model` describes the methods."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.activations import ACTIVATIONS
from tmpb_probe.learning.architecture import Architecture
from tmpb_probe.learning.inputs import Inputs
from tmpb_probe.learning.kernel.constants import Constants
from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.lanes import span
from tmpb_probe.learning.kernel.vectors import aligned_zeros, clear, set_scaled
from tmpb_probe.learning.layers import (
    InputLayer,
    MiddleLayers,
    NoMiddleLayers,
    OutputLayer,
    Shape,
)
from tmpb_probe.learning.layout import LANES, Layout

_WIDEST_PACK = 120  # two of them fit in the registers of AVX-512


@dataclass(frozen=True)
class Copies(Constants):
    """Whether each door has a network of its own, and the length of one's weights."""

    separate: bool
    length: int


@inlined_methods
class Network(NamedTuple):
    """A network of any depth, or one for each door."""

    first: InputLayer
    middle: MiddleLayers | NoMiddleLayers
    last: OutputLayer
    copies: Copies
    door: Array  # of each state
    hidden: Array  # state × unit, for the states evaluated last
    slopes: Array  # the same, and a row to spare
    one: Array  # [1.0]

    def start_run(self, run: int) -> None:
        pass

    def evaluate(self, weights: Array, states: Array, values: Array) -> None:
        length = self.copies.length
        weights = span(weights, self.copy_of(states[0]) * length, length)
        self.first.encode(weights, states, self.hidden)
        self.middle.feed(weights, len(states), self.hidden)
        self.last.read_out(weights, self.hidden, span(values, 0, len(states)))

    def add_gradients(
        self, into: Array, scale: float, factors: Array, weights: Array, states: Array
    ) -> None:
        self.backpropagate(into, scale, factors, weights, states, 0)

    def add_gradient(
        self, into: Array, factor: float, weights: Array, states: Array, t: int
    ) -> None:
        self.backpropagate(into, factor, span(self.one, 0, 1), weights, states, t)

    def copy_hidden(self, into: Array, states: Array, t: int) -> None:
        units = self.first.shape.units
        own = span(into, self.copy_of(states[t]) * units, units)
        clear(into)
        set_scaled(own, 1.0, span(self.hidden, t * units, units))

    def copy_of(self, state: int) -> int:
        """Which network serves the state."""
        return self.door[state] if self.copies.separate else 0

    def backpropagate(
        self,
        into: Array,
        scale: float,
        factors: Array,
        weights: Array,
        states: Array,
        t: int,
    ) -> None:
        """Add scale · Σₖ factorₖ ∇V(sₜ₊ₖ)."""
        count = len(factors)
        units = self.first.shape.units
        hidden = span(self.hidden, t * units, count * units)
        start = self.copy_of(states[0]) * self.copies.length
        into = span(into, start, self.copies.length)
        weights = span(weights, start, self.copies.length)

        self.last.read_out_back(into, scale, factors, weights, hidden, self.slopes)
        self.middle.feed_back(into, weights, count, hidden, self.slopes)
        self.first.encode_back(into, span(states, t, count), self.slopes)


def network_of(
    architecture: Architecture,
    layout: Layout,
    inputs: tuple[Inputs, Inputs],
    door: Array,
) -> Network:
    """With no room to work in yet. `inputs` are the shared and the varying."""
    widths = layout.widths
    *first_units, units = accumulate(widths, initial=0)
    activation = ACTIVATIONS[architecture.activation]

    def shape(packed_widths: tuple[int, ...]) -> Shape:
        pack = _widest_pack(math.gcd(*packed_widths))
        return Shape(widths, tuple(first_units), layout.layer_starts, units, pack)

    middle: MiddleLayers | NoMiddleLayers = NoMiddleLayers()
    if len(widths) > 1:
        middle = MiddleLayers(shape(widths[1:]), activation)
    return Network(
        first=InputLayer(shape(widths[:1]), activation, *inputs),
        middle=middle,
        last=OutputLayer(shape(widths[-1:]), activation),
        copies=Copies(architecture.copies > 1, layout.copy_length),
        door=door,
        hidden=np.empty(0),
        slopes=np.empty(0),
        one=np.ones(1),
    )


def with_room(network: Network, most_states: int) -> Network:
    """The network, for one thread to work on so many states at once."""
    units = network.first.shape.units
    room = aligned_zeros((2 * most_states + 1) * units)
    hidden = room[: most_states * units]
    return network._replace(hidden=hidden, slopes=room[len(hidden) :])


def _widest_pack(width: int) -> int:
    packs = range(LANES, _WIDEST_PACK + 1, LANES)
    return max(pack for pack in packs if width % pack == 0)
