"""The loop's own random numbers, for gambles and for choosing doors.

Each is a hash of the seed, the episode's number and what it is for. So a seed has the
same luck under every setting, whichever doors it takes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.kernel.jit import inlined

# What a number is for. The gamble in state s has FIRST_GAMBLE + s.
EXPLORING = 1
BREAKING_TIES = 2
FIRST_GAMBLE = 3

# The constants of SplitMix64.
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_FIRST_FACTOR = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_FACTOR = np.uint64(0x94D049BB133111EB)

Key = Any  # an unsigned 64-bit number


@inlined
def _mixed(bits: Key) -> Key:
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_FACTOR
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_FACTOR
    return bits ^ (bits >> np.uint64(31))


def run_keys(seeds: Sequence[int]) -> Array:
    """One key for each seed."""
    keys: Array = _mixed(np.array(seeds, np.uint64) + _STRIDE)
    return keys


@inlined
def episode_key(run_key: Key, number: int) -> Key:
    """The key of a run's episode."""
    return run_key + _STRIDE * np.uint64(number)


@inlined
def uniform(key: Key, purpose: int) -> float:
    """An episode's number in [0, 1) for that purpose."""
    bits = _mixed(_mixed(key) + _STRIDE * np.uint64(purpose))
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53
