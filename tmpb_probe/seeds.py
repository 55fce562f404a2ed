"""One seed gives separate streams, so that another model meets the same episodes."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np

from tmpb_probe.arrays import Array

Purpose = Literal["weights", "episodes", "policy"]

_DRAWS_A_COUNT = 4  # of Philox


def stream(seed: int, purpose: Purpose) -> np.random.Generator:
    """The seed's random numbers for that purpose."""
    key = np.array([seed, get_args(Purpose).index(purpose)], np.uint64)
    return np.random.Generator(np.random.Philox(key=key))


def uniforms(seeds: Sequence[int], purpose: Purpose, start: int, stop: int) -> Array:
    """Seed × draw: `stream(seed, purpose).random(stop)[start:]`.

    One generator serves all the seeds, since making one costs more than its draws.
    """
    rng = stream(0, purpose)
    count, skipped = divmod(start, _DRAWS_A_COUNT)
    state: Any = rng.bit_generator.state
    state["state"]["counter"][0] = count
    draws = np.empty((len(seeds), skipped + stop - start))
    for seed, row in zip(seeds, draws, strict=True):
        state["state"]["key"][0] = seed
        rng.bit_generator.state = state
        rng.random(out=row)
    return draws[:, skipped:]
