"""The 19-state random walk of Sutton and Barto's book (2nd edition, figure 12.6)."""

from collections.abc import Iterator, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.seeds import stream
from tmpb_probe.tasks.base import Episodes, Task, Walk, blocks_of, one_hot

STATES = 19
_MIDDLE = STATES // 2
_MOVES_DRAWN_AT_ONCE = 2048
_MOVES_SEARCHED_FIRST = 256  # most walks end within these


class RandomWalk(Task):
    """Start in the middle, and step left or right at random.

    Leaving on the left pays −1, and on the right +1.
    """

    name = "random-walk"
    defaults = MappingProxyType({"gamma": 1.0, "model": "tabular"})
    state_count = STATES
    typical_steps = 100
    seconds_per_step = 2e-7

    def observations(self, encoding: str) -> Array:
        """Each state is one-hot."""
        return one_hot(STATES)

    def true_values(self, gamma: float) -> Array:
        """Solve V = r + γPV."""
        moves = (np.eye(STATES, k=1) + np.eye(STATES, k=-1)) / 2
        expected_reward = np.zeros(STATES)
        expected_reward[0] = -0.5
        expected_reward[-1] = 0.5
        return np.linalg.solve(np.eye(STATES) - gamma * moves, expected_reward)

    def episodes(self, seeds: Sequence[int], count: int) -> Iterator[Episodes]:
        """Each seed's walks follow one another in its stream of moves."""
        return blocks_of([_walks(stream(seed, "episodes")) for seed in seeds], count)

    def contents(self) -> Any:
        """There is only one such task."""
        return self.name


def _walks(rng: np.random.Generator) -> Iterator[Walk]:
    moves = np.empty(0, np.int64)
    searched = _MOVES_SEARCHED_FIRST
    while True:
        if len(moves) < searched:
            goes_left = rng.random(_MOVES_DRAWN_AT_ONCE) < 0.5
            moves = np.append(moves, np.where(goes_left, -1, 1))
        offset = moves[:searched].cumsum()
        outside = np.abs(offset) > _MIDDLE
        if not outside.any():
            searched *= 2
            continue

        steps = int(outside.argmax()) + 1
        reward = np.zeros(steps)
        reward[-1] = np.sign(offset[steps - 1])
        visited = _MIDDLE + np.concatenate(([0], offset[:steps]))
        yield Walk(visited, reward, terminated=True)
        moves = moves[steps:]
        searched = _MOVES_SEARCHED_FIRST
