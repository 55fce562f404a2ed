"""The hidden units' activations, a pack at a time."""

from typing import NamedTuple

from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.packs import Pack, at_least, at_most, where_positive

_SATURATED = 20.0  # tanh rounds to ±1 from here on
_HALVINGS = 4


@inlined_methods
class Relu(NamedTuple):
    """h = max(x, 0)"""

    def output(self, total: Pack) -> Pack:
        return at_least(total, 0.0)

    def pull_back(self, hidden: Pack, pull: Pack) -> Pack:
        """pull · dh/dx"""
        return where_positive(hidden, pull)


@inlined_methods
class Tanh(NamedTuple):
    """h = tanh x"""

    def output(self, total: Pack) -> Pack:
        """Lambert's continued fraction at a = x / 16, and tanh 2a = 2h / (1 + h²).

        The C library's tanh takes one number at a time, and differs between systems.
        """
        a = at_least(at_most(total, _SATURATED), -_SATURATED) * 0.5**_HALVINGS
        square = a * a
        above = a * (10395.0 + square * (1260.0 + square * 21.0))
        below = 10395.0 + square * (4725.0 + square * (210.0 + square))
        for _ in range(_HALVINGS):
            product = above * below
            below = above * above + below * below
            above = product + product
        return at_least(at_most(above / below, 1.0), -1.0)  # despite rounding

    def pull_back(self, hidden: Pack, pull: Pack) -> Pack:
        """pull · dh/dx"""
        return pull * (1.0 - hidden * hidden)


ACTIVATIONS: dict[str, Relu | Tanh] = {"relu": Relu(), "tanh": Tanh()}
