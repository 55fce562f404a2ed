"""Episodes of a Gymnasium environment under a fixed policy."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from tmpb_probe.arrays import Array
from tmpb_probe.digests import code_digest, source_digest
from tmpb_probe.domains import MAX_REWARD
from tmpb_probe.errors import BadInput
from tmpb_probe.seeds import stream
from tmpb_probe.tasks.base import MAX_OBSERVATION_CELLS, Episodes, Task, Walk, blocks_of

MAX_EPISODE_STEPS = 100_000

# Any other wrapper may change rewards or observations, and the published table would then mislead.
_HARMLESS = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
)


class GymTask(Task):
    """`policy` is None for uniform, a state × action table of probabilities, or `policy(observation[, rng])`."""

    seconds_per_step = 1e-5

    def __init__(self, source: Any, policy: Any = None) -> None:
        self.env = (
            _make(source.removeprefix("gym:")) if isinstance(source, str) else source
        )
        if not isinstance(self.env, gymnasium.Env):
            raise BadInput(
                f"task must be a single gymnasium.Env, not a {type(self.env).__name__}"
            )
        self.name = "gym:" + (
            self.env.spec.id if self.env.spec else type(self.env.unwrapped).__name__
        )
        self.from_command = isinstance(source, str) and policy is None
        self.space: Any = self.env.observation_space
        if not self.space.is_np_flattenable:
            raise BadInput(
                f"{self.name} has observations of no fixed size: {self.space}"
            )
        self._parts = (
            tuple(self.space) if isinstance(self.space, spaces.Tuple) else (self.space,)
        )
        discrete = all(isinstance(part, spaces.Discrete) for part in self._parts)
        count = math.prod(int(part.n) for part in self._parts) if discrete else 0
        self.listed = 0 < count * spaces.flatdim(self.space) <= MAX_OBSERVATION_CELLS
        self.state_count = count if self.listed else 1
        if isinstance(self.space, spaces.Box):
            self.observation_shape = self.space.shape
        self.policy = (
            policy
            if policy is None or callable(policy)
            else self._checked_table(policy)
        )
        env = (
            [source, gymnasium.__version__]
            if isinstance(source, str)
            else code_digest(source)
        )
        self._contents = [
            env,
            source_digest(self.env.unwrapped),
            None if policy is None else code_digest(self.policy),
        ]
        self.user_code = not (
            self.from_command and _is_gymnasiums(type(self.env.unwrapped))
        )

    @cached_property
    def _sample(self) -> list[Walk]:
        sample: list[Walk] = []
        walks = self._walks(0)
        while len(sample) < 20 and sum(len(walk.reward) for walk in sample) < 20_000:
            sample.append(next(walks))
        return sample

    @property
    def typical_steps(self) -> float:
        return float(np.mean([len(walk.reward) for walk in self._sample]))

    def observations(self, encoding: str) -> Array:
        if not self.listed:
            return np.array([self._encode(copy.deepcopy(self.env).reset(seed=0)[0])])
        sizes = [int(part.n) for part in self._parts]
        digits = np.unravel_index(np.arange(self.state_count), sizes)
        return np.hstack(
            [
                d[:, None] == np.arange(size)
                for d, size in zip(digits, sizes, strict=True)
            ],
            dtype=float,
        )

    def true_values(self, gamma: float) -> Array:
        """Solve V = r + γPV over the states that the policy can reach. Time limits play no part."""
        values = np.full(self.state_count, np.nan)
        if not self._table_holds:
            return values
        env: Any = self.env.unwrapped
        actions = len(env.P[0])
        policy = (
            np.full((len(values), actions), 1 / actions)
            if self.policy is None
            else self.policy
        )
        moves, reward = np.zeros((len(values), len(values))), np.zeros(len(values))
        for state, action in np.argwhere(policy):
            for chance, following, paid, terminated in env.P[state][action]:
                reward[state] += policy[state, action] * chance * paid
                moves[state, following] += (
                    0 if terminated else policy[state, action] * chance
                )
        met = (
            np.asarray(getattr(env, "initial_state_distrib", np.ones(len(values)))) > 0
        )
        while (more := met | moves[met].any(0)).sum() > met.sum():
            met = more
        system = np.eye(met.sum()) - gamma * moves[np.ix_(met, met)]
        if gamma < 1 or np.linalg.matrix_rank(system) == len(system):
            values[met] = np.linalg.solve(system, reward[met])
        return values

    def episodes(self, seeds: Sequence[int], count: int) -> Iterator[Episodes]:
        return blocks_of([self._walks(seed) for seed in seeds], count)

    def contents(self) -> Any:
        return self._contents

    @cached_property
    def _table_holds(self) -> bool:
        env: Any = self.env
        while type(env) in _HARMLESS:
            env = env.env
        plain = (
            self.listed
            and isinstance(self.space, spaces.Discrete)
            and not self.space.start
        )
        if not (plain and env is env.unwrapped and hasattr(env, "P")) or callable(
            self.policy
        ):
            return False
        # A subclass with its own `step` inherits a table that may not describe it; so does Taxi's fickle passenger.
        inherited = any(
            _is_gymnasiums(base) for base in type(env).__mro__
        ) and not _is_gymnasiums(type(env).step)
        if inherited or getattr(env, "fickle_passenger", False):
            return False
        met = {
            step
            for w in self._sample
            for step in zip(w.visited[:-1], w.visited[1:], w.reward, strict=True)
        }
        return all(
            any(
                tuple(row[1:3]) == (to, paid)
                for a in range(len(env.P[0]))
                for row in env.P[at][a]
            )
            for at, to, paid in met
        )

    def _checked_table(self, policy: Any) -> Array:
        actions = self.env.action_space
        if not (self.listed and isinstance(actions, spaces.Discrete)):
            raise BadInput(
                "a policy table needs discrete observations and actions; pass a function instead"
            )
        if isinstance(policy, Mapping | str):
            raise BadInput(
                "policy must be a function, or a state × action table of probabilities"
            )
        table = np.asarray(policy, float)
        if (
            table.shape != (self.state_count, actions.n)
            or (table < 0).any()
            or not np.allclose(table.sum(1), 1)
        ):
            raise BadInput(
                f"a policy table must be {self.state_count} × {actions.n}, with probabilities in each row"
            )
        return table

    def _encode(self, observation: Any) -> Any:
        """The state's number where states are listed, else the network's input."""
        if not self.listed:
            box = isinstance(self.space, spaces.Box)
            return np.array(
                observation if box else spaces.flatten(self.space, observation), float
            ).ravel()
        digits = observation if isinstance(self.space, spaces.Tuple) else (observation,)
        state = 0
        for digit, part in zip(digits, self._parts, strict=True):
            size, digit = int(part.n), int(digit) - int(part.start)
            if not 0 <= digit < size:
                raise BadInput(
                    f"{self.name} gave the observation {observation!r}, which is outside {self.space}"
                )
            state = state * size + digit
        return state

    def _actor(self, actions: Any, rng: np.random.Generator) -> Callable[[Any], Any]:
        policy = self.policy
        if callable(policy):
            return partial(_act, policy, (rng,) if _takes_rng(policy) else (), actions)
        if not isinstance(actions, spaces.Discrete):
            actions.seed(int(rng.integers(2**31)))
            return lambda observation: actions.sample()
        first, count = int(actions.start), int(actions.n)
        if policy is None:
            return lambda observation: first + int(rng.random() * count)
        edges = policy.cumsum(1)[:, :-1]
        return lambda observation: (
            first
            + int(edges[self._encode(observation)].searchsorted(rng.random(), "right"))
        )

    def _walks(self, seed: int) -> Iterator[Walk]:
        env = copy.deepcopy(self.env)
        act = self._actor(env.action_space, stream(seed, "policy"))
        observation = env.reset(seed=int(stream(seed, "episodes").integers(2**63)))[0]
        while True:
            rewards: list[float] = []
            visited, terminated, truncated = [self._encode(observation)], False, False
            while not (terminated or truncated or len(rewards) == MAX_EPISODE_STEPS):
                observation, reward, terminated, truncated, _ = env.step(
                    act(observation)
                )
                if not abs(float(reward)) <= MAX_REWARD:
                    raise BadInput(
                        f"{self.name} paid a reward of {reward}; rewards must lie within ±{MAX_REWARD:g}"
                    )
                visited.append(self._encode(observation))
                rewards.append(float(reward))
            walk = Walk(np.array(visited), np.array(rewards), bool(terminated))
            if not np.isfinite(walk.visited).all():
                raise BadInput(
                    f"{self.name} gave an observation that is NaN or infinite"
                )
            yield walk
            observation = env.reset()[0]


def _is_gymnasiums(thing: Any) -> bool:
    return bool(thing.__module__.startswith("gymnasium.envs."))


def _takes_rng(policy: Callable[..., Any]) -> bool:
    plain = [
        p
        for p in inspect.signature(policy).parameters.values()
        if p.kind <= p.POSITIONAL_OR_KEYWORD
    ]
    return len(plain) > 1 and (
        plain[1].default is plain[1].empty or plain[1].name == "rng"
    )


def _act(
    policy: Callable[..., Any], extra: tuple[Any, ...], actions: Any, observation: Any
) -> Any:
    action = policy(observation, *extra)
    if not isinstance(actions, spaces.Discrete):
        return action
    if not actions.start <= int(action) < actions.start + actions.n:
        raise BadInput(f"the policy chose {action!r}, which is outside {actions}")
    return int(action)


def _make(name: str) -> Any:
    try:
        return gymnasium.make(name, disable_env_checker=True)
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise BadInput(
            f"Gymnasium cannot make the environment {name!r}: {error}"
        ) from error
