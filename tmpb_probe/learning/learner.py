"""What the rules are written against: a model, an optimizer and a sink, joined."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from tmpb_probe.arrays import Array
from tmpb_probe.learning.course import Episode
from tmpb_probe.learning.kernel.constants import Constants
from tmpb_probe.learning.kernel.jit import inlined, inlined_methods
from tmpb_probe.learning.kernel.lanes import span
from tmpb_probe.learning.kernel.vectors import clear, norm
from tmpb_probe.learning.optimizers import Optimizer


class Model(Protocol):
    """A value function on a flat vector of weights.

    It takes several states of one episode at once. The other methods are about the
    states and the weights that it evaluated last.
    """

    def start_run(self, run: int) -> None:
        """The calls that follow are for this run."""

    def evaluate(self, weights: Array, states: Array, values: Array) -> None:
        """Write each V(sₜ) into `values`."""

    def add_gradients(
        self, into: Array, scale: float, factors: Array, weights: Array, states: Array
    ) -> None:
        """Add scale · Σ factorₜ ∇V(sₜ). `into` may be the weights themselves."""

    def add_gradient(
        self, into: Array, factor: float, weights: Array, states: Array, t: int
    ) -> None:
        """Add factor · ∇V(sₜ)."""

    def copy_hidden(self, into: Array, states: Array, t: int) -> None:
        """Write the hidden activations at sₜ."""


@dataclass(frozen=True)
class Length(Constants):
    """Of the weights. Compiled in, it lets the loops over them unroll."""

    value: int


class Workspace(NamedTuple):
    """The vectors of the run that is being trained."""

    length: Length
    weights: Array
    direction: Array  # Σgₜ, or the trace
    scratch: Array
    pair: Array  # two states
    values: Array  # V(sₜ), and one more for the state after the last step
    coefficients: Array  # gₜ is this times ∇V(sₜ), but for an attached target
    factors: Array  # Σgₜ is the sum of these times ∇V(sₜ)


@inlined_methods
class Learner(NamedTuple):
    """`ahead`, in its methods, is the factor on ∇V(sₜ₊₁) beside ∇V(sₜ) in a gₜ."""

    model: Model
    optimizer: Optimizer
    sink: Any
    work: Workspace
    plain_sgd: bool  # then gradients go straight into the weights
    largest_direction: float  # the clip over α; 0 for no clipping

    def estimate_all(self, episode: Episode, bound: float) -> bool:
        """Evaluate the whole episode. Are its values within the bound?"""
        values = span(self.work.values, 0, episode.steps + 1)
        values[episode.steps] = 0.0  # stays if the last state is terminal
        self.model.evaluate(self.work.weights, episode.visited, values)
        return _within(values, bound)

    def estimate_pair(self, episode: Episode, t: int, bound: float) -> bool:
        """Evaluate sₜ and sₜ₊₁. Are their values within the bound?"""
        is_terminal = t + 1 == len(episode.visited)
        pair = span(self.work.pair, 0, 2)
        pair[0] = episode.visited[t]
        pair[1] = episode.visited[t if is_terminal else t + 1]
        values = span(self.work.values, t, 2)
        self.model.evaluate(self.work.weights, pair, values)
        if is_terminal:
            values[1] = 0.0
        return _within(values, bound)

    def has_true_target(self, episode: Episode, t: int) -> bool:
        return len(episode.true_next) > 0 and not math.isnan(episode.true_next[t])

    def next_value(self, episode: Episode, t: int) -> float:
        """V(sₜ₊₁), as the target of step t uses it."""
        value: float = self.work.values[t + 1]
        if self.has_true_target(episode, t):
            value = episode.true_next[t]
        return value

    def td_error_at(self, episode: Episode, t: int, gamma: float) -> float:
        """δₜ = rₜ + γV(sₜ₊₁) − V(sₜ)"""
        target = episode.reward[t] + gamma * self.next_value(episode, t)
        td_error: float = target - self.work.values[t]
        return td_error

    def looks_ahead(self, episode: Episode, t: int, ahead: float) -> bool:
        """Whether ∇V(sₜ₊₁) is a part of gₜ."""
        is_estimated = t + 1 < len(episode.visited)
        return ahead != 0 and is_estimated and not self.has_true_target(episode, t)

    def set_direction(
        self, into: Array, weights: Array, episode: Episode, t: int, ahead: float
    ) -> None:
        """Write gₜ."""
        clear(into)
        factor = self.work.coefficients[t]
        for k in range(t, t + 1 + self.looks_ahead(episode, t, ahead)):
            self.model.add_gradient(into, factor, weights, episode.visited, k)
            factor *= ahead

    def clip_factor(self, size: float) -> float:
        """What a g of this size is multiplied by, to keep ‖αg‖ within the clip."""
        if size > self.largest_direction:
            return self.largest_direction / size
        return 1.0

    def step_on_sum(self, episode: Episode, ahead: float) -> None:
        """One optimizer step on Σgₜ, from the coefficients that the rule has set."""
        work = self.work
        for t in range(len(episode.scale)):
            work.coefficients[t] *= episode.scale[t]
        if self.largest_direction:
            for t in range(episode.steps):
                self.set_direction(work.scratch, work.weights, episode, t, ahead)
                work.coefficients[t] *= self.clip_factor(norm(work.scratch))

        factors = span(work.coefficients, 0, episode.steps)
        if ahead != 0:
            factors = span(work.factors, 0, len(episode.visited))
            self.gather_factors(factors, episode, ahead)

        self.sink.before_step(work.weights)
        direction = span(work.direction, 0, work.length.value)
        into = work.weights
        scale = self.optimizer.lr
        if not self.plain_sgd:
            clear(direction)
            into = direction
            scale = 1.0
        self.model.add_gradients(into, scale, factors, work.weights, episode.visited)
        if not self.plain_sgd:
            self.optimizer.ascend(work.weights, 1.0, direction)
        self.sink.after_summed_step(self, episode, ahead)

    def gather_factors(self, factors: Array, episode: Episode, ahead: float) -> None:
        """Each ∇V(sₜ) is a part of gₜ, and may be one of gₜ₋₁."""
        for t in range(len(factors)):
            factors[t] = self.work.coefficients[t] if t < episode.steps else 0.0
            if t > 0 and self.looks_ahead(episode, t - 1, ahead):
                factors[t] += ahead * self.work.coefficients[t - 1]

    def step_along(self, episode: Episode, t: int, factor: float, trace: Array) -> None:
        """One optimizer step on gₜ = factor · trace."""
        if len(episode.scale):
            factor *= episode.scale[t]
        if self.largest_direction:
            factor *= self.clip_factor(abs(factor) * norm(trace))
        self.sink.before_step(self.work.weights)
        self.optimizer.ascend(self.work.weights, factor, trace)
        self.sink.after_online_step(self, episode, t, factor, trace)


@inlined
def _within(values: Array, bound: float) -> bool:
    inside = True
    for t in range(len(values)):
        inside &= abs(values[t]) <= bound  # false for NaN
    return inside
