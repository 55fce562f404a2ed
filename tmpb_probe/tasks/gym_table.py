"""The table `P` in which some environments publish their transitions."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.utils.seeding import np_random

from tmpb_probe.arrays import Array
from tmpb_probe.seeds import stream
from tmpb_probe.tasks import gym_walker
from tmpb_probe.tasks.base import Walk
from tmpb_probe.tasks.gym_states import States

# Any other wrapper may change rewards or observations, and the table would mislead.
_HARMLESS = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
)


class Move(NamedTuple):
    """One thing that an action may lead to. States are counted from 0."""

    chance: float
    to: int
    reward: float
    terminated: bool


@dataclass(frozen=True)
class TransitionTable:
    """An environment's moves, and a policy that is uniform (None) or a table."""

    moves: dict[int, list[list[Move]]]  # by state, then by action
    state_count: int
    policy: Array | None
    start_chances: Array | None
    time_limit: int

    def true_values(self, gamma: float, sample: list[Walk]) -> Array:
        """Solve V = r + γPV over the states that the policy reaches; NaN elsewhere.

        Time limits play no part.
        """
        onward = np.zeros((self.state_count, self.state_count))
        reward = np.zeros(self.state_count)
        for state, actions in self.moves.items():
            for action, moves in enumerate(actions):
                chosen = 1 / len(actions)
                if self.policy is not None:
                    chosen = self.policy[state, action]
                for move in moves:
                    reward[state] += chosen * move.chance * move.reward
                    if not move.terminated:
                        onward[state, move.to] += chosen * move.chance

        met = self._possible_starts(sample)
        newly_met = met
        while newly_met.any():
            newly_met = onward[newly_met].any(0) & ~met
            met = met | newly_met
        values = np.full(self.state_count, np.nan)
        if not self.moves.keys() >= set(np.flatnonzero(met).tolist()):
            return values
        system = np.eye(met.sum()) - gamma * onward[np.ix_(met, met)]
        if gamma < 1 or np.linalg.matrix_rank(system) == len(system):
            values[met] = np.linalg.solve(system, reward[met])
        return values

    def allows(self, walk: Walk) -> bool:
        """Whether each of an episode's transitions is in the table."""
        for t, reward in enumerate(walk.reward):
            ends = walk.terminated and t == len(walk.reward) - 1
            seen = (walk.visited[t + 1], reward, ends)
            actions = self.moves.get(walk.visited[t], [])
            if not any(move[1:] == seen for moves in actions for move in moves):
                return False
        return True

    def walks(self, seed: int, count: int) -> Iterator[Walk]:
        """The episodes that Gymnasium's toy environments give, ten times as fast.

        They use one draw to start and one for each step, and so does this.
        """
        assert self.start_chances is not None
        env_draws = _draws(np_random(gym_walker.first_reset_seed(seed))[0])
        policy_draws = _draws(stream(seed, "policy"))
        start_edges = np.cumsum(self.start_chances).tolist()
        edges = {
            state: [list(accumulate(m.chance for m in moves)) for moves in actions]
            for state, actions in self.moves.items()
        }
        policy_edges = None
        if self.policy is not None:
            policy_edges = self.policy.cumsum(1)[:, :-1].tolist()

        for _ in range(count):
            state = bisect_right(start_edges, next(env_draws)) % self.state_count
            visited = [state]
            rewards = []
            for _ in range(self.time_limit):
                actions = self.moves[state]
                if policy_edges is None:
                    action = int(next(policy_draws) * len(actions))
                else:
                    action = bisect_right(policy_edges[state], next(policy_draws))
                moves = actions[action]
                drawn = bisect_right(edges[state][action], next(env_draws))
                _, state, reward, terminated = moves[drawn % len(moves)]
                visited.append(state)
                rewards.append(reward)
                if terminated:
                    break
            yield Walk(np.array(visited), np.array(rewards), terminated)

    def _possible_starts(self, sample: list[Walk]) -> Array:
        starts = np.zeros(self.state_count, bool)
        if self.start_chances is None:
            starts[list(self.moves)] = True
        else:
            starts[self.start_chances > 0] = True
        starts[[walk.visited[0] for walk in sample]] = True
        return starts


def is_gymnasiums(thing: Any) -> bool:
    """Whether a class or a function belongs to one of Gymnasium's own environments."""
    return str(thing.__module__).startswith("gymnasium.envs.")


def published_table(
    env: Any, states: States, policy: Any, sample: list[Walk]
) -> TransitionTable | None:
    """The environment's table, unless anything suggests that it does not hold."""
    time_limit = gym_walker.MAX_EPISODE_STEPS
    while type(env) in _HARMLESS and "step" not in vars(env):
        if isinstance(env, wrappers.TimeLimit):
            time_limit = min(time_limit, env._max_episode_steps)
        env = env.env
    both = (states.space, env.action_space)
    discrete = states.listed and all(isinstance(s, spaces.Discrete) for s in both)
    if callable(policy) or not discrete or _steps_in_its_own_way(env):
        return None
    try:
        moves = _moves(env)
    except (AttributeError, LookupError, TypeError, ValueError):
        return None  # there is no P, or it is something else of that name

    starts: Any = np.asarray(getattr(env, "initial_state_distrib", ()))
    if starts.shape != (states.count,):
        starts = None
    table = TransitionTable(moves, states.count, policy, starts, time_limit)
    if all(map(table.allows, sample)):
        return table
    return None


def _steps_in_its_own_way(env: Any) -> bool:
    """Whether it may have a table that was written for another `step`."""
    if env is not env.unwrapped or "step" in vars(env):
        return True
    inherits_table = any(map(is_gymnasiums, type(env).__mro__))
    if inherits_table and not is_gymnasiums(type(env).step):
        return True
    return bool(getattr(env, "fickle_passenger", False))  # Taxi's table leaves it out


def _moves(env: Any) -> dict[int, list[list[Move]]]:
    first_state = int(env.observation_space.start)
    first_action = int(env.action_space.start)
    states = range(first_state, first_state + int(env.observation_space.n))
    actions = range(first_action, first_action + int(env.action_space.n))

    def read(entries: Any) -> list[Move]:
        moves = [
            Move(float(chance), states.index(int(to)), float(reward), bool(terminated))
            for chance, to, reward, terminated in entries
        ]
        if not abs(sum(move.chance for move in moves) - 1) < 1e-6:
            raise ValueError("these are not the chances of an action's outcomes")
        return moves

    # States in which episodes end need no entry.
    has_keys = hasattr(env.P, "keys")
    return {
        number: [read(env.P[state][action]) for action in actions]
        for number, state in enumerate(states)
        if not has_keys or env.P.get(state)
    }


def _draws(rng: np.random.Generator) -> Iterator[float]:
    while True:
        yield from rng.random(256).tolist()
