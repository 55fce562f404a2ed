"""Giving each seed its own state of the random generators that a user's code holds."""

import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from tmpb_probe.tasks.reach import reachable

# A generator may be shared by all seeds, and a sweep draws seeds in several threads.
_ONE_SEED_AT_A_TIME = threading.RLock()


class _Generator(NamedTuple):
    """One way to handle the generators of Python, numpy and torch."""

    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]
    seed: Callable[[int], Any]


class SeededGenerators:
    """The global generators, and all that `roots` can reach, in one seed's states."""

    def __init__(self, seed: int, *roots: Any) -> None:
        self._generators = _generators(roots)
        self._states = [generator.get_state() for generator in self._generators]
        seeds = np.random.SeedSequence(seed).generate_state(len(self._generators))
        with self.in_use():
            for generator, own in zip(self._generators, seeds.tolist(), strict=True):
                generator.seed(own)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Put this seed's states in, and afterwards the user's states back."""
        with _ONE_SEED_AT_A_TIME:
            users = self._swap(self._states)
            try:
                yield
            finally:
                self._states = self._swap(users)

    def _swap(self, states: list[Any]) -> list[Any]:
        before = [generator.get_state() for generator in self._generators]
        for generator, state in zip(self._generators, states, strict=True):
            generator.set_state(state)
        return before


def generator_states(*roots: Any) -> set[bytes]:
    """The present states of the global generators, and of all that `roots` reach."""
    return {pickle.dumps(generator.get_state()) for generator in _generators(roots)}


def _generators(roots: tuple[Any, ...]) -> list[_Generator]:
    things = reachable(*roots)
    # A space makes its generator on first use, and may have just done so.
    things += [thing.np_random for thing in things if isinstance(thing, spaces.Space)]
    things += [np.random, random]
    torch = sys.modules.get("torch")
    if torch and any(thing is torch or _is_torchs(thing) for thing in things):
        things.append(torch.default_generator)
    distinct = {id(thing): thing for thing in things}
    return [found for found in map(_as_generator, distinct.values()) if found]


def _is_torchs(thing: Any) -> bool:
    kind = thing if isinstance(thing, type) else type(thing)
    return any(str(base.__module__).startswith("torch") for base in kind.__mro__)


def _as_generator(thing: Any) -> _Generator | None:
    if thing is random or type(thing) is random.Random:
        return _Generator(thing.getstate, thing.setstate, thing.seed)
    if thing is np.random or isinstance(thing, np.random.RandomState):
        get_state = partial(thing.get_state, legacy=False)
        return _Generator(get_state, thing.set_state, thing.seed)
    if isinstance(thing, np.random.Generator):
        bits = thing.bit_generator
        set_state = partial(setattr, bits, "state")
        return _Generator(
            lambda: bits.state,
            set_state,
            lambda seed: set_state(type(bits)(seed).state),
        )
    torch = sys.modules.get("torch")
    if torch and isinstance(thing, torch.Generator):
        return _Generator(
            lambda: thing.get_state().numpy(),
            lambda state: thing.set_state(torch.from_numpy(state)),
            thing.manual_seed,
        )
    return None
