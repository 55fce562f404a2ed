"""Tasks in which each episode picks a door uniformly and walks its rewards: Two-Door and users' tables."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.domains import REWARD
from tmpb_probe.errors import BadInput
from tmpb_probe.seeds import uniforms
from tmpb_probe.tasks.base import TERMINAL, Episodes, Task, one_hot, refuse_large
from tmpb_probe.tasks.facts import Contrast, RewardLevels, TaskFacts

MAX_STATES = 100_000


class RewardTable(Task):
    """States are numbered door by door, step by step."""

    named_peak: int | None = None  # the state that Two-Door's settings call the peak

    def __init__(
        self, name: str, table: Mapping[Any, Any], from_command: bool = False
    ) -> None:
        self.name, self.from_command = name, from_command
        self.table = _checked(table)
        self.doors = tuple(self.table)
        lengths = [len(rewards) for rewards in self.table.values()]
        self.path_start = np.cumsum([0, *lengths])
        self.reward = np.concatenate(list(self.table.values()))
        self.state_count, self.typical_steps = sum(lengths), sum(lengths) / len(lengths)
        self.state_door = np.repeat(np.arange(len(lengths)), lengths)
        self.state_t = np.arange(self.state_count) - self.path_start[self.state_door]

    def observations(self, encoding: str) -> Array:
        door, t = self.state_door[:, None], self.state_t[:, None]
        if encoding == "one-hot":
            return one_hot(self.state_count)
        if encoding == "door-count":
            return np.hstack([door, t], dtype=float)
        refuse_large(
            self.state_count,
            t.max() + 1 + (len(self.doors) if encoding == "door-time" else 1),
        )
        door_part = (
            door == np.arange(len(self.doors)) if encoding == "door-time" else door
        )
        return np.hstack([door_part, t == np.arange(t.max() + 1)], dtype=float)

    def true_values(self, gamma: float) -> Array:
        values = self.reward.copy()
        for state in np.flatnonzero(self.state_t)[::-1]:
            values[state - 1] += gamma * values[state]
        return values

    def episodes(self, seeds: Sequence[int], count: int) -> Iterator[Episodes]:
        state = np.arange(self.state_count)
        next_state = state + 1
        next_state[self.path_start[1:] - 1] = TERMINAL
        for span in spans(0, count, 8 * len(seeds) + 64):
            order = (
                uniforms(seeds, "episodes", span.start, span.stop) * len(self.doors)
            ).astype(np.int64)
            yield Episodes(
                order, self.path_start, state, next_state, self.reward, np.empty((0, 0))
            )

    def largest_states(self) -> Array:
        return np.flatnonzero(np.abs(self.reward) == np.abs(self.reward).max())

    def contents(self) -> Any:
        return list(self.table.items())

    def facts(self, gamma: float) -> TaskFacts:
        sizes = np.sort(np.abs(self.reward))
        levels = RewardLevels(float(sizes[-1]), float(sizes[len(sizes) // 2]))
        contrast = None
        if self.named_peak is not None:
            contrast = Contrast(1, 0)
        elif len(self.doors) > 1:
            contrast = Contrast(
                *rivals(
                    self.state_door,
                    self.reward,
                    self.true_values(gamma)[self.watched_states()],
                )
            )
        return replace(
            super().facts(gamma),
            contrast=contrast,
            levels=levels,
            named_peak=self.named_peak,
        )

    def watched_states(self) -> Array:
        return self.path_start[:-1]

    def datasets(self) -> dict[str, Array]:
        return {
            "state_door": self.state_door,
            "state_t": self.state_t,
            "state_reward": self.reward,
        }


def rivals(door: Array, reward: Array, worth: Array) -> tuple[int, int]:
    """The peak door, which pays the largest |reward| (the worst of several), and the best of the other doors."""
    largest = np.zeros(len(worth))
    np.maximum.at(largest, door, np.abs(reward))
    peak = min(range(len(worth)), key=lambda k: (-largest[k], worth[k], -k))
    return peak, max(range(len(worth)), key=lambda k: (k != peak, worth[k]))


def _checked(table: Mapping[Any, Any]) -> dict[str, tuple[float, ...]]:
    if not table or len({str(door) for door in table}) < len(table):
        raise BadInput(
            "a reward table needs at least one door, and a different name for each"
        )
    for door, rewards in table.items():
        if (
            isinstance(rewards, str | Mapping | Set)
            or not hasattr(rewards, "__len__")
            or not len(rewards)
        ):
            raise BadInput(
                f"door {door!r} needs a list of one reward or more, not {rewards!r}"
            )
    if (states := sum(map(len, table.values()))) > MAX_STATES:
        raise BadInput(
            f"the reward table has {states:,} rewards; the limit is {MAX_STATES:,}"
        )
    return {
        str(door): tuple(
            REWARD.check(f"the reward of {door!r} at step {t + 1}", r)
            for t, r in enumerate(rewards)
        )
        for door, rewards in table.items()
    }


@lru_cache(maxsize=1024)
def two_door(
    peak_step: int = 3, peak_reward: float = 10.0, end_reward: float = 6.0
) -> RewardTable:
    """The paper's task. A peak at the last step adds to the end reward."""
    peak = [0.0] * 10
    peak[peak_step - 1] += peak_reward
    peak[-1] += end_reward
    table = RewardTable(
        "two-door", {"steady": [2.0] * 10, "peak": peak}, from_command=True
    )
    table.named_peak = 10 + peak_step - 1
    return table
