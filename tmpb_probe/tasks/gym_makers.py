"""Making a fresh environment for each seed, from a name, a function or an instance."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.utils import EzPickle

from tmpb_probe.errors import BadInput
from tmpb_probe.tasks.reach import reachable

Maker = Callable[[], Any]

_PASS_A_FUNCTION = (
    "pass a function that makes a new environment, wrappers and all, as in "
    "task=lambda: gymnasium.make(...)"
)


def maker_of(source: Any, policy: Any) -> Maker:
    """A function that gives an environment like `source`, with a state of its own."""
    if isinstance(source, str):
        return partial(_make_named, source.removeprefix("gym:"))
    if isinstance(source, gymnasium.Env):
        _refuse_reading(source, policy)
        return _Copier(source)
    if not callable(source):
        raise BadInput(
            f"task must be a single gymnasium.Env, not a {type(source).__name__}"
        )
    _check_function(source)
    maker: Maker = source
    return maker


def _make_named(name: str) -> Any:
    try:
        return gymnasium.make(name, disable_env_checker=True)
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise BadInput(
            f"Gymnasium cannot make the environment {name!r}: {error}"
        ) from error


def _check_function(make: Maker) -> None:
    try:
        inspect.signature(make).bind()
    except TypeError:
        raise BadInput(
            "a function that makes the environment must need no arguments"
        ) from None
    first = make()
    if not isinstance(first, gymnasium.Env):
        raise BadInput(
            "a function given as task must return a single gymnasium.Env, not a "
            f"{type(first).__name__}"
        )
    second = make()
    if first.unwrapped is second.unwrapped:
        raise BadInput(
            "the function returns the same environment each time, which the seeds "
            f"would share; {_PASS_A_FUNCTION}"
        )
    first.close()
    second.close()


def _refuse_reading(env: Any, policy: Any) -> None:
    layers = {id(part) for part in reachable(env) if isinstance(part, gymnasium.Env)}
    if any(id(thing) in layers for thing in reachable(policy)):
        raise BadInput(
            "the policy reads your environment, but each seed steps its own copy; "
            "take what is constant out of it beforehand, and the rest from the "
            "observation"
        )


class _Copier:
    """Copies an environment as it is now, in this process or in a worker's.

    Some environments, such as `EzPickle` ones, are copied by calling their constructor
    again, which forgets later changes. So their attributes are copied beside them.
    """

    def __init__(self, env: Any) -> None:
        self._env = env
        self._attributes = [
            (part, dict(vars(part)))
            for part in reachable(env)
            if isinstance(part, gymnasium.Env | EzPickle)
        ]
        self._check()

    def __call__(self) -> Any:
        return copy.deepcopy(self)._env

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for part, attributes in self._attributes:
            vars(part).clear()
            vars(part).update(attributes)

    def _check(self) -> None:
        copies: dict[int, Any] = {}  # by the id of each object that was copied
        try:
            twin = copy.deepcopy(self, copies)._env
        except Exception as error:
            raise BadInput(
                f"each seed needs its own environment, and yours cannot be copied "
                f"({error}); {_PASS_A_FUNCTION}"
            ) from error
        # Functions are not copied, so their variables still lead to the original.
        constant = reachable(*(p for p in reachable(self._env) if _is_space(p)))
        originals = {id(part) for part, _ in self._attributes} | copies.keys()
        originals -= set(map(id, constant))
        for thing in reachable(twin):
            if id(thing) in originals:
                raise BadInput(
                    "a copy of your environment would not behave as it does, since a "
                    "function in it still reads the original's "
                    f"{type(thing).__name__}; {_PASS_A_FUNCTION}"
                )


def _is_space(thing: Any) -> bool:
    return isinstance(thing, spaces.Space)
