"""What the rules are written against: a model, an optimizer and a sink, joined."""

from typing import Any, NamedTuple

from tmpb_probe.arrays import Array
from tmpb_probe.learning.kernel.jit import inlined, inlined_methods
from tmpb_probe.learning.kernel.lanes import lanes
from tmpb_probe.learning.kernel.vectors import add_scaled, clear, norm
from tmpb_probe.tasks.base import TERMINAL


class Episode(NamedTuple):
    steps: int
    state: Array
    next_state: Array
    reward: Array
    bound: float  # a value beyond it means that the run has diverged


class Workspace(NamedTuple):
    weights: Array
    direction: Array  # Σgₜ, or the trace
    scratch: Array
    values: Array  # V(sₜ), and one more for the state after the last step
    coefficients: Array  # gₜ is this times ∇V(sₜ)
    largest_direction: float  # the clip over α; 0 for no clipping


@inlined
def add_direction(
    into: Array,
    factor: float,
    model: Any,
    weights: Array,
    episode: Episode,
    t: int,
    ahead: float,
) -> None:
    """Add factor · (∇V(sₜ) + ahead · ∇V(sₜ₊₁))."""
    model.add_gradient(into, factor, weights, episode.state[t], t)
    if ahead != 0 and episode.next_state[t] != TERMINAL:
        model.add_gradient(into, factor * ahead, weights, episode.next_state[t], t + 1)


@inlined_methods
class Learner(NamedTuple):
    model: Any
    optimizer: Any
    sink: Any
    work: Workspace

    def evaluate(self, episode: Episode, t: int, state: int, slot: int) -> bool:
        value = (
            0.0
            if state == TERMINAL
            else self.model.forward(self.work.weights, state, slot)
        )
        self.work.values[t] = value
        return abs(value) <= episode.bound  # false for NaN

    def evaluate_all(self, episode: Episode) -> bool:
        """Evaluate the whole episode under the present weights, sₜ into slot t."""
        bounded = self.evaluate(episode, 0, episode.state[0], 0)
        for t in range(episode.steps):
            bounded &= self.evaluate(episode, t + 1, episode.next_state[t], t + 1)
        return bounded

    def evaluate_pair(self, episode: Episode, t: int) -> bool:
        """Evaluate sₜ into slot 0 and sₜ₊₁ into slot 1."""
        return self.evaluate(episode, t, episode.state[t], 0) & self.evaluate(
            episode, t + 1, episode.next_state[t], 1
        )

    def td_error_at(self, episode: Episode, t: int, gamma: float) -> float:
        """δₜ = rₜ + γV(sₜ₊₁) − V(sₜ)"""
        td_error: float = (
            episode.reward[t] + gamma * self.work.values[t + 1] - self.work.values[t]
        )
        return td_error

    def clipped(self, factor: float, vector: Array) -> float:
        """The factor, shrunk until ‖α · factor · vector‖ is within the clip."""
        size = abs(factor) * norm(vector)
        return (
            factor * (self.work.largest_direction / size)
            if size > self.work.largest_direction
            else factor
        )

    def step_on_sum(self, episode: Episode, ahead: float) -> None:
        """One optimizer step on Σgₜ, with gₜ = coefficientₜ · (∇V(sₜ) + ahead · ∇V(sₜ₊₁))."""
        work = self.work
        for i in lanes(work.direction):
            work.direction[
                i
            ] = (
                -0.0
            )  # a plain 0 compiles to a call of memset, which costs 5% of a small run
        for t in range(episode.steps):
            if work.largest_direction:
                clear(work.scratch)
                add_direction(
                    work.scratch, 1.0, self.model, work.weights, episode, t, ahead
                )
                work.coefficients[t] = self.clipped(work.coefficients[t], work.scratch)
                add_scaled(work.direction, work.coefficients[t], work.scratch)
            else:
                add_direction(
                    work.direction,
                    work.coefficients[t],
                    self.model,
                    work.weights,
                    episode,
                    t,
                    ahead,
                )
        self.sink.before_step(work.weights)
        self.optimizer.ascend(work.weights, 1.0, work.direction)
        self.sink.after_summed_step(self, episode, ahead)

    def step_along(
        self, episode: Episode, t: int, td_error: float, trace: Array
    ) -> None:
        """One optimizer step on gₜ = δₜzₜ."""
        factor = (
            self.clipped(td_error, trace) if self.work.largest_direction else td_error
        )
        self.sink.before_step(self.work.weights)
        self.optimizer.ascend(self.work.weights, factor, trace)
        self.sink.after_online_step(self, episode, t, factor, trace)
