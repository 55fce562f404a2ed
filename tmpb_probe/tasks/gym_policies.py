"""Fixed policies: uniform, a table of probabilities, or a user's function."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from tmpb_probe.errors import BadInput
from tmpb_probe.tasks.gym_states import States

Actor = Callable[[Any], Any]  # from an observation to an action


def checked_policy(policy: Any, states: States, actions: Any) -> Any:
    """None, a function, or a state × action array of probabilities."""
    if policy is None or callable(policy):
        return policy
    if not (states.listed and isinstance(actions, spaces.Discrete)):
        raise BadInput(
            "a policy table needs discrete observations and actions; pass a function "
            "instead"
        )
    if isinstance(policy, Mapping | str):
        raise BadInput(
            "policy must be a function, or a state × action table of probabilities"
        )
    table = np.asarray(policy, float)
    fits = table.shape == (states.count, actions.n)
    if not fits or (table < 0).any() or not np.allclose(table.sum(1), 1):
        raise BadInput(
            f"a policy table must be {states.count} × {actions.n}, with probabilities "
            "in each row"
        )
    return table


def actor(policy: Any, states: States, actions: Any, rng: np.random.Generator) -> Actor:
    """The policy as a function of the observation alone, which draws from `rng`."""
    if callable(policy):
        extra = (rng,) if _takes_rng(policy) else ()
        return partial(_ask, policy, extra, actions)
    if not isinstance(actions, spaces.Discrete):
        actions.seed(int(rng.integers(2**31)))
        return lambda observation: actions.sample()

    first = int(actions.start)
    count = int(actions.n)
    if policy is None:
        return lambda observation: first + int(rng.random() * count)
    edges = policy.cumsum(1)[:, :-1]

    def draw_from_table(observation: Any) -> int:
        own_edges = edges[states.encode(observation)]
        return first + int(own_edges.searchsorted(rng.random(), "right"))

    return draw_from_table


def _takes_rng(policy: Callable[..., Any]) -> bool:
    parameters = inspect.signature(policy).parameters.values()
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if len(positional) < 2:
        return False
    second = positional[1]
    return second.default is second.empty or second.name == "rng"


def _ask(
    policy: Callable[..., Any], extra: tuple[Any, ...], actions: Any, observation: Any
) -> Any:
    action = policy(observation, *extra)
    if not isinstance(actions, spaces.Discrete):
        return action
    if not actions.start <= int(action) < actions.start + actions.n:
        raise BadInput(f"the policy chose {action!r}, which is outside {actions}")
    return int(action)
