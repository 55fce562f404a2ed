"""The optimizers of torch.optim, ascending g = factor · vector.

`scale_at(i)` is S, what the latest step multiplied g by. The rest of that step was
momentum from earlier ones.
"""

import math
from typing import NamedTuple

from tmpb_probe.arrays import Array
from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.lanes import lanes
from tmpb_probe.learning.kernel.packs import Pack, any_nonzero, at_least, at_most, root
from tmpb_probe.learning.kernel.vectors import add_scaled, square_sum
from tmpb_probe.settings import Settings

BETA1 = 0.9
BETA2 = 0.999


@inlined_methods
class FreeDivisor(NamedTuple):
    """√v + ε"""

    eps: float

    def of_pack(self, second_moment: Pack, unit: float) -> Pack:
        """The divisor for v = second_moment / unit², times `unit`."""
        return root(second_moment) + unit * self.eps

    def of_number(self, second_moment: float) -> float:
        return math.sqrt(second_moment) + self.eps


@inlined_methods
class BoundedDivisor(NamedTuple):
    """√v + ε, kept where its inverse, the gain, is within its bounds."""

    free: FreeDivisor
    least: float
    most: float

    def of_pack(self, second_moment: Pack, unit: float) -> Pack:
        divisor = self.free.of_pack(second_moment, unit)
        return at_most(at_least(divisor, unit * self.least), unit * self.most)

    def of_number(self, second_moment: float) -> float:
        return min(max(self.free.of_number(second_moment), self.least), self.most)


Divisor = FreeDivisor | BoundedDivisor


@inlined_methods
class Sgd(NamedTuple):
    """θ ← θ + αg"""

    lr: float

    def ascend(self, weights: Array, factor: float, vector: Array) -> None:
        add_scaled(weights, self.lr * factor, vector)

    def scale_at(self, i: slice) -> Pack:
        return self.lr


@inlined_methods
class Momentum(NamedTuple):
    """m ← μm + g;  θ ← θ + αm"""

    lr: float
    mu: float
    momentum: Array

    def ascend(self, weights: Array, factor: float, vector: Array) -> None:
        for i in lanes(vector):
            self.momentum[i] = self.mu * self.momentum[i] + factor * vector[i]
            weights[i] += self.lr * self.momentum[i]

    def scale_at(self, i: slice) -> Pack:
        return self.lr


@inlined_methods
class RmsProp(NamedTuple):
    """v ← ρv + (1 − ρ)g²;  θ ← θ + αg / (√v + ε)"""

    lr: float
    decay: float
    divisor: Divisor
    second_moment: Array

    def ascend(self, weights: Array, factor: float, vector: Array) -> None:
        v = self.second_moment
        for i in lanes(vector):
            g = factor * vector[i]
            v[i] = self.decay * v[i] + (1 - self.decay) * g * g
            if any_nonzero(g):  # the root and the division are most of the cost
                weights[i] += self.scale_at(i) * g

    def scale_at(self, i: slice) -> Pack:
        return self.lr / self.divisor.of_pack(self.second_moment[i], 1.0)


@inlined_methods
class GlobalRmsProp(NamedTuple):
    """RMSprop with one v for all weights, which follows the mean of g²."""

    lr: float
    decay: float
    divisor: Divisor
    weight_count: int  # without padding
    second_moment: Array  # one number

    def ascend(self, weights: Array, factor: float, vector: Array) -> None:
        v = self.second_moment
        mean_square = factor * factor * square_sum(vector) / self.weight_count
        v[0] = self.decay * v[0] + (1 - self.decay) * mean_square
        add_scaled(weights, self.lr / self.divisor.of_number(v[0]) * factor, vector)

    def scale_at(self, i: slice) -> Pack:
        return self.lr / self.divisor.of_number(self.second_moment[0])


@inlined_methods
class Adam(NamedTuple):
    """m ← β₁m + (1 − β₁)g;  v ← β₂v + (1 − β₂)g²;  θ ← θ + α (m/c₁) / (√(v/c₂) + ε)

    After k steps c = 1 − βᵏ.
    """

    lr: float
    divisor: Divisor
    momentum: Array
    second_moment: Array
    corrections: Array  # c₁ and c₂
    folded: Array  # α√c₂ / c₁ and √c₂, which save two divisions a weight

    def ascend(self, weights: Array, factor: float, vector: Array) -> None:
        self.corrections[0] = BETA1 * self.corrections[0] + (1 - BETA1)
        self.corrections[1] = BETA2 * self.corrections[1] + (1 - BETA2)
        unit = math.sqrt(self.corrections[1])
        lr = self.lr * unit / self.corrections[0]
        self.folded[0] = lr
        self.folded[1] = unit
        for i in lanes(vector):
            g = factor * vector[i]
            m = BETA1 * self.momentum[i] + (1 - BETA1) * g
            v = BETA2 * self.second_moment[i] + (1 - BETA2) * g * g
            self.momentum[i] = m
            self.second_moment[i] = v
            weights[i] += lr * m / self.divisor.of_pack(v, unit)

    def scale_at(self, i: slice) -> Pack:
        divisor = self.divisor.of_pack(self.second_moment[i], self.folded[1])
        return self.folded[0] * (1 - BETA1) / divisor


Optimizer = Sgd | Momentum | RmsProp | GlobalRmsProp | Adam


def optimizer_for(
    settings: Settings, count: int, first: Array, second: Array, scalars: Array
) -> Optimizer:
    """An optimizer of `count` weights that keeps its state in the given vectors."""
    lr = settings.lr
    divisor = _divisor_for(settings)
    match settings.opt:
        case "sgd" if settings.momentum:
            return Momentum(lr, settings.momentum, first)
        case "sgd":
            return Sgd(lr)
        case "rmsprop":
            return RmsProp(lr, settings.decay, divisor, second)
        case "rmsprop-global":
            return GlobalRmsProp(lr, settings.decay, divisor, count, scalars[:1])
        case _:
            return Adam(lr, divisor, first, second, scalars[:2], scalars[2:4])


def _divisor_for(settings: Settings) -> Divisor:
    free = FreeDivisor(settings.eps)
    if not settings.min_gain and not settings.max_gain:
        return free
    least = 1 / settings.max_gain if settings.max_gain else 0.0
    most = 1 / settings.min_gain if settings.min_gain else math.inf
    return BoundedDivisor(free, least, most)


def momentum_decay(settings: Settings) -> float:
    """β: how much of the momentum one optimizer step keeps for the next."""
    return {"sgd": settings.momentum, "adam": BETA1}.get(settings.opt, 0.0)
