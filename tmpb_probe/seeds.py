"""One seed gives separate streams, so that changing the model never changes the episodes."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np

from tmpb_probe.arrays import Array

Purpose = Literal["weights", "episodes", "policy"]


def _key(seed: int, purpose: Purpose) -> Array:
    return np.array([seed, get_args(Purpose).index(purpose)], np.uint64)


def stream(seed: int, purpose: Purpose) -> np.random.Generator:
    return np.random.Generator(np.random.Philox(key=_key(seed, purpose)))


def uniforms(seeds: Sequence[int], purpose: Purpose, start: int, stop: int) -> Array:
    """Seed × draw: `stream(seed, purpose).random(stop)[start:]`, without the cost of a generator for each seed."""
    rng = stream(0, purpose)
    state: Any = rng.bit_generator.state
    state["state"]["counter"][0], skipped = divmod(
        start, 4
    )  # Philox yields four numbers a count
    draws = np.empty((len(seeds), skipped + stop - start))
    for seed, row in zip(seeds, draws, strict=True):
        state["state"]["key"][0] = seed
        rng.bit_generator.state = state
        rng.random(out=row)
    return draws[:, skipped:]
