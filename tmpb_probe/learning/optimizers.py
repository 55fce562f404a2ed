"""The optimizers of torch.optim, ascending g = factor · vector.

`scale(i)` is what the latest step multiplied g by; the rest of that step was momentum from earlier ones.
"""

import math
from typing import Any, NamedTuple

from tmpb_probe.arrays import Array
from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.lanes import any_nonzero, lanes, root
from tmpb_probe.learning.kernel.vectors import add_scaled, dot
from tmpb_probe.settings import Settings

BETA1, BETA2 = 0.9, 0.999


@inlined_methods
class Sgd(NamedTuple):
    """θ ← θ + αg"""

    lr: float

    def ascend(self, weights: Array, factor: float, vector: Array) -> None:
        add_scaled(weights, self.lr * factor, vector)

    def scale(self, i: slice) -> Any:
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

    def scale(self, i: slice) -> Any:
        return self.lr


@inlined_methods
class RmsProp(NamedTuple):
    """v ← ρv + (1 − ρ)g²;  θ ← θ + αg / (√v + ε)"""

    lr: float
    decay: float
    eps: float
    second_moment: Array

    def ascend(self, weights: Array, factor: float, vector: Array) -> None:
        for i in lanes(vector):
            g = factor * vector[i]
            self.second_moment[i] = (
                self.decay * self.second_moment[i] + (1 - self.decay) * g * g
            )
            if any_nonzero(g):  # the root and the division are most of the cost
                weights[i] += self.scale(i) * g

    def scale(self, i: slice) -> Any:
        return self.lr / (root(self.second_moment[i]) + self.eps)


@inlined_methods
class GlobalRmsProp(NamedTuple):
    """RMSprop with one v for all weights, which follows the mean of g²."""

    lr: float
    decay: float
    eps: float
    weight_count: int  # without padding
    second_moment: Array  # one number

    def ascend(self, weights: Array, factor: float, vector: Array) -> None:
        mean_square = factor * factor * dot(vector, vector) / self.weight_count
        self.second_moment[0] = (
            self.decay * self.second_moment[0] + (1 - self.decay) * mean_square
        )
        add_scaled(weights, self.shared_scale() * factor, vector)

    def shared_scale(self) -> float:
        return self.lr / (math.sqrt(self.second_moment[0]) + self.eps)

    def scale(self, i: slice) -> Any:
        return self.shared_scale()


@inlined_methods
class Adam(NamedTuple):
    """m ← β₁m + (1 − β₁)g;  v ← β₂v + (1 − β₂)g²;  θ ← θ + α (m / c₁) / (√(v / c₂) + ε), with c = 1 − βᵏ"""

    lr: float
    eps: float
    momentum: Array
    second_moment: Array
    corrections: Array  # c₁ and c₂

    def ascend(self, weights: Array, factor: float, vector: Array) -> None:
        self.corrections[0] = BETA1 * self.corrections[0] + (1 - BETA1)
        self.corrections[1] = BETA2 * self.corrections[1] + (1 - BETA2)
        lr, eps = self.corrected()
        for i in lanes(vector):
            g = factor * vector[i]
            self.momentum[i] = BETA1 * self.momentum[i] + (1 - BETA1) * g
            self.second_moment[i] = BETA2 * self.second_moment[i] + (1 - BETA2) * g * g
            weights[i] += lr * self.momentum[i] / (root(self.second_moment[i]) + eps)

    def corrected(self) -> tuple[float, float]:
        """α and ε with the corrections folded in, which saves two divisions a weight."""
        root_c2 = math.sqrt(self.corrections[1])
        return self.lr * root_c2 / self.corrections[0], self.eps * root_c2

    def scale(self, i: slice) -> Any:
        lr, eps = self.corrected()
        return lr * (1 - BETA1) / (root(self.second_moment[i]) + eps)


Optimizer = Sgd | Momentum | RmsProp | GlobalRmsProp | Adam


def optimizer_for(
    settings: Settings, count: int, first: Array, second: Array, scalars: Array
) -> Optimizer:
    """An optimizer of `count` weights that keeps its state in the given zeroed vectors."""
    match settings.opt:
        case "sgd":
            return (
                Momentum(settings.lr, settings.momentum, first)
                if settings.momentum
                else Sgd(settings.lr)
            )
        case "rmsprop":
            return RmsProp(settings.lr, settings.decay, settings.eps, second)
        case "rmsprop-global":
            return GlobalRmsProp(
                settings.lr, settings.decay, settings.eps, count, scalars[:1]
            )
        case _:
            return Adam(settings.lr, settings.eps, first, second, scalars[:2])
