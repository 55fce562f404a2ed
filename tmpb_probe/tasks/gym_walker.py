"""Stepping a Gymnasium environment, so that seeds are independent and repeatable."""

from collections.abc import Iterator
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tmpb_probe.domains import MAX_REWARD
from tmpb_probe.errors import BadInput
from tmpb_probe.seeds import stream
from tmpb_probe.tasks.base import Walk, same_walks
from tmpb_probe.tasks.generators import SeededGenerators, generator_states
from tmpb_probe.tasks.gym_makers import Maker
from tmpb_probe.tasks.gym_policies import Actor, actor
from tmpb_probe.tasks.gym_states import States

MAX_EPISODE_STEPS = 100_000
_SAMPLE_EPISODES = 20
_SAMPLE_STEPS = 20_000
_STEPS_AT_ONCE = 200  # between two swaps of the generators' states, which take time


def first_reset_seed(seed: int) -> int:
    """What a seed's environment is first reset with."""
    return int(stream(seed, "episodes").integers(2**63))


@dataclass(frozen=True)
class Walker:
    """Draws each seed's episodes from an environment of its own."""

    name: str
    make: Maker
    states: States
    policy: Any
    user_code: bool  # which may draw from any generator, or ignore its seed
    seeds_each_reset: bool = False  # with 31 bits, which any generator takes

    def walks(self, seed: int, count: int) -> Iterator[Walk]:
        """The seed's first `count` episodes."""
        with closing(self.make()) as env:
            in_use = self._seeded(env, seed)
            act = actor(
                self.policy, self.states, env.action_space, stream(seed, "policy")
            )
            reset_seeds = self._reset_seeds(seed)
            while count:
                walks: list[Walk] = []
                steps = 0
                with in_use():
                    while count and steps < _STEPS_AT_ONCE:
                        walks.append(self._episode(env, act, next(reset_seeds)))
                        steps += len(walks[-1].reward)
                        count -= 1
                yield from walks

    def sample(self) -> list[Walk]:
        """A few episodes of seed 0."""
        sample = []
        steps = 0
        for walk in self.walks(0, _SAMPLE_EPISODES):
            sample.append(walk)
            steps += len(walk.reward)
            if steps >= _SAMPLE_STEPS:
                break
        return sample

    def start_state(self) -> Any:
        """The state that `reset(seed=0)` gives."""
        with closing(self.make()) as env, self._seeded(env, 0)():
            observation, _ = env.reset(seed=0)
            return self.states.encode(observation)

    def checked(self) -> "Walker":
        """A walker whose seeds are seen to repeat and to differ, or a refusal.

        Gymnasium seeds the first reset only. An environment that remakes its generator
        at each reset, or takes no seed past 32 bits, gets a small seed at each.
        """
        if not self.user_code:
            return self
        walker = replace(self, seeds_each_reset=True)
        # An error that has another cause comes again with the other walker.
        with suppress(Exception):
            if self._repeats():
                walker = self
        if walker is not self and not walker._repeats():
            raise BadInput(
                f"{self.name} gave other episodes when one seed was run again. In the "
                "environment, draw from self.np_random, and keep no state outside it; "
                "in a policy, draw from its second argument. A function that makes "
                "the environment must make the same one each time"
            )
        if walker._states_after_reset(0) & walker._states_after_reset(1):
            raise BadInput(
                f"{self.name} gives a generator a fixed seed when it is reset, so all "
                "seeds would get the same draws; call super().reset(seed=seed), and "
                "draw from self.np_random"
            )
        return walker

    def _repeats(self) -> bool:
        return same_walks(self.sample(), self.sample())

    def _states_after_reset(self, seed: int) -> set[bytes]:
        with closing(self.make()) as env, self._seeded(env, seed)():
            env.reset(seed=next(self._reset_seeds(seed)))
            return generator_states(env, self.policy)

    def _seeded(self, env: Any, seed: int) -> Any:
        """What gives the context in which this seed's environment is stepped."""
        if not self.user_code:
            return nullcontext
        # Unless `reset` hands its seed on, Gymnasium would seed this one from entropy.
        env.unwrapped.np_random = np.random.default_rng(0)
        return SeededGenerators(seed, env, self.policy).in_use

    def _reset_seeds(self, seed: int) -> Iterator[int | None]:
        rng = stream(seed, "episodes")
        while self.seeds_each_reset:
            yield int(rng.integers(2**31))
        yield first_reset_seed(seed)
        while True:
            yield None

    def _episode(self, env: Any, act: Actor, reset_seed: int | None) -> Walk:
        encode = self.states.encode
        observation, _ = env.reset(seed=reset_seed)
        visited = [encode(observation)]
        rewards = []
        for _ in range(MAX_EPISODE_STEPS):
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            reward = float(reward)
            if not abs(reward) <= MAX_REWARD:
                raise BadInput(
                    f"{self.name} paid a reward of {reward}; rewards must lie within "
                    f"±{MAX_REWARD:g}"
                )
            visited.append(encode(observation))
            rewards.append(reward)
            if terminated or truncated:
                break
        walk = Walk(np.array(visited), np.array(rewards), bool(terminated))
        if not np.isfinite(walk.visited).all():
            raise BadInput(f"{self.name} gave an observation that is NaN or infinite")
        return walk
