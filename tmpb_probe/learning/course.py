"""A block of episodes, with its gambles and interventions, as the loop walks it."""

from typing import NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.lanes import span
from tmpb_probe.learning.luck import FIRST_GAMBLE, Key, uniform
from tmpb_probe.tasks.base import TERMINAL
from tmpb_probe.tasks.gambles import Gambles

NO_GAMBLES = Gambles(np.empty(0, np.int64), np.empty(0), np.empty(0))


class Episode(NamedTuple):
    """One episode. The arrays of the two interventions are empty where unused."""

    steps: int
    visited: Array  # s₀, s₁, …, and the state after the last step unless it is terminal
    reward: Array
    scale: Array  # the factor on each gₜ
    true_next: Array  # the true V(sₜ₊₁) where the target uses it, else NaN


@inlined_methods
class Course(NamedTuple):
    """Paths as in `tasks.base.Episodes`, with one entry for each of their steps.

    `reward` and `true_next` have one row for all runs, or a row for each.
    """

    path_start: Array
    state: Array
    next_state: Array
    reward: Array
    scale: Array
    true_next: Array
    gambles: Gambles
    visited: Array  # room for one episode's states
    drawn: Array  # room for one episode's rewards

    def has_gambles(self) -> bool:
        return len(self.gambles.start) > 0

    def walk(self, run: int, path: int, key: Key) -> Episode:
        """The run's episode along this path."""
        start = self.path_start[path]
        steps = self.path_start[path + 1] - start
        row = min(run, len(self.reward) - 1)

        visited = span(self.state, start, steps)
        last_state = self.next_state[start + steps - 1]
        if last_state != TERMINAL:
            for t in range(steps):
                self.visited[t] = visited[t]
            self.visited[steps] = last_state
            visited = span(self.visited, 0, steps + 1)

        reward = span(self.reward[row], start, steps)
        if self.has_gambles():
            for t in range(steps):
                self.drawn[t] = self.outcome(visited[t], reward[t], key)
            reward = span(self.drawn, 0, steps)

        scale = span(self.scale, start, min(steps, len(self.scale)))
        true_next = self.true_next[row]
        true_next = span(true_next, start, min(steps, len(true_next)))
        return Episode(steps, visited, reward, scale, true_next)

    def outcome(self, state: int, sure_reward: float, key: Key) -> float:
        """What leaving the state pays in this episode."""
        first = span(self.gambles.start, state, 2)[0]
        count = span(self.gambles.start, state, 2)[1] - first
        if count == 0:
            return sure_reward
        luck = uniform(key, FIRST_GAMBLE + state)
        edges = span(self.gambles.cumulative_chance, first, count)
        passed = 0
        for k in range(count - 1):
            passed += luck >= edges[k]
        amount: float = span(self.gambles.amount, first + passed, 1)[0]
        return amount
