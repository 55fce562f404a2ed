"""A Gymnasium environment under a fixed policy, as a task."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from tmpb_probe.arrays import Array
from tmpb_probe.digests import code_digest, source_digest
from tmpb_probe.tasks.base import Episodes, Task, blocks_of, same_walks
from tmpb_probe.tasks.gym_makers import maker_of
from tmpb_probe.tasks.gym_policies import checked_policy
from tmpb_probe.tasks.gym_states import States
from tmpb_probe.tasks.gym_table import TransitionTable, is_gymnasiums, published_table
from tmpb_probe.tasks.gym_walker import Walker

_SECONDS_PER_ENV_STEP = 1e-5
_SECONDS_PER_TABLE_STEP = 1e-6


class GymTask(Task):
    """`source` is `gym:ID`, an environment, or a function that makes one.

    `policy` is None for uniform, a state × action table of probabilities, or a
    function `policy(observation[, rng])`.
    """

    def __init__(self, source: Any, policy: Any = None) -> None:
        make = maker_of(source, policy)
        with closing(make()) as env:
            kind = type(env.unwrapped)
            self.name = "gym:" + (env.spec.id if env.spec else kind.__name__)
            self.from_command = isinstance(source, str) and policy is None
            self.user_code = not (self.from_command and is_gymnasiums(kind))

            self._states = States(env.observation_space, self.name)
            self.listed = self._states.listed
            self.state_count = self._states.count
            if isinstance(env.observation_space, spaces.Box):
                self.observation_shape = env.observation_space.shape

            policy = checked_policy(policy, self._states, env.action_space)
            self._contents = _contents(source, make, env, policy)
            walker = Walker(self.name, make, self._states, policy, self.user_code)
            self._walker = walker.checked()
            self._sample = self._walker.sample()
            self._table = published_table(env, self._states, policy, self._sample)

        self._source: Walker | TransitionTable = self._walker
        self.seconds_per_step = _SECONDS_PER_ENV_STEP
        if self._table and is_gymnasiums(kind) and self._draws_alike(self._table):
            self._source = self._table
            self.seconds_per_step = _SECONDS_PER_TABLE_STEP

    @property
    def typical_steps(self) -> float:
        """The mean length of a few episodes."""
        return float(np.mean([len(walk.reward) for walk in self._sample]))

    def observations(self, encoding: str) -> Array:
        """Every state one-hot, or else the one that `reset(seed=0)` gives."""
        if self.listed:
            return self._states.inputs()
        return np.array([self._walker.start_state()])

    def true_values(self, gamma: float) -> Array:
        """Exact where the environment publishes a table that holds, and else NaN."""
        if self._table is None:
            return np.full(self.state_count, np.nan)
        return self._table.true_values(gamma, self._sample)

    def episodes(self, seeds: Sequence[int], count: int) -> Iterator[Episodes]:
        """Each seed has an environment, and a stream for the policy, of its own."""
        return blocks_of([self._source.walks(seed, count) for seed in seeds], count)

    def contents(self) -> Any:
        """Hashes of the environment, of its source file and of the policy."""
        return self._contents

    def _draws_alike(self, table: TransitionTable) -> bool:
        if table.start_chances is None:
            return False
        return same_walks(list(table.walks(0, len(self._sample))), self._sample)


def _contents(source: Any, make: Any, env: Any, policy: Any) -> list[Any]:
    named = isinstance(source, str)
    return [
        [source, gymnasium.__version__] if named else code_digest(make),
        source_digest(env.unwrapped),
        None if policy is None else code_digest(policy),
    ]
