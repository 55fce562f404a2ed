"""The 19-state random walk of Sutton and Barto, Reinforcement Learning (2nd edition), figure 12.6."""

from collections.abc import Iterator, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.seeds import stream
from tmpb_probe.tasks.base import Episodes, Task, Walk, blocks_of, one_hot

STATES = 19


class RandomWalk(Task):
    """Start in the middle and step left or right at random. Leaving on the left pays −1, on the right +1."""

    name = "random-walk"
    defaults = MappingProxyType({"gamma": 1.0, "model": "tabular"})
    state_count = STATES
    typical_steps = 100
    seconds_per_step = 2e-7

    def observations(self, encoding: str) -> Array:
        return one_hot(STATES)

    def true_values(self, gamma: float) -> Array:
        moves = (np.eye(STATES, k=1) + np.eye(STATES, k=-1)) / 2
        expected_reward = np.zeros(STATES)
        expected_reward[[0, -1]] = -0.5, 0.5
        return np.linalg.solve(np.eye(STATES) - gamma * moves, expected_reward)

    def episodes(self, seeds: Sequence[int], count: int) -> Iterator[Episodes]:
        return blocks_of([_walks(stream(seed, "episodes")) for seed in seeds], count)

    def contents(self) -> Any:
        return self.name


def _walks(rng: np.random.Generator) -> Iterator[Walk]:
    moves = np.empty(0, np.int64)
    reach = 256
    while True:
        if len(moves) < reach:
            moves = np.append(moves, np.where(rng.random(2048) < 0.5, -1, 1))
        offset = moves[:reach].cumsum()
        left = np.abs(offset) > STATES // 2
        if not left.any():
            reach *= 2
            continue
        steps = int(left.argmax()) + 1
        reward = np.zeros(steps)
        reward[-1] = np.sign(offset[steps - 1])
        yield Walk(np.concatenate(([0], offset[:steps])) + STATES // 2, reward, True)
        moves, reach = moves[steps:], 256
