"""Which doors are worth the same, and which two a table contrasts."""

from itertools import pairwise

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.tasks.facts import Contrast

_ROUNDING = 1e-12  # of a sum, as a part of the size of its terms


def without_rounding(worth: Array, size: Array) -> Array:
    """Each door's `worth`, made exactly equal where only rounding parts two doors.

    `size` says how large the terms are that each worth was summed from.
    """
    worth = np.where(np.abs(worth) <= _ROUNDING * size, 0.0, worth)
    for lower, higher in pairwise(np.argsort(worth)):
        if worth[higher] - worth[lower] <= _ROUNDING * max(size[lower], size[higher]):
            worth[higher] = worth[lower]
    return worth


def contrast_of(door: Array, reward: Array, worth: Array) -> Contrast:
    """The peak door, and the best of the others.

    `door` and `reward` list what is paid, and `worth` has one value a door. The peak
    door pays the largest |reward|; of several it is the worst, and then the last.
    """
    largest = np.zeros(len(worth))
    np.maximum.at(largest, door, np.abs(reward))
    worth = without_rounding(worth, np.abs(worth))
    doors = range(len(worth))
    peak = min(reversed(doors), key=lambda k: (-largest[k], worth[k]))
    other = max((k for k in doors if k != peak), key=lambda k: worth[k])
    return Contrast(peak, other)
