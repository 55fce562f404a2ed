"""Array types, the block size that keeps memory flat, and equality of values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BLOCK_BYTES = 4 << 20
_ROUNDING = 1e-12  # values that differ by less than this part of their size are equal


def spans(start: int, stop: int, row_bytes: int) -> Iterator[slice]:
    """Cut rows into consecutive slices of about `BLOCK_BYTES`."""
    rows = max(1, BLOCK_BYTES // max(1, row_bytes))
    for first in range(start, stop, rows):
        yield slice(first, min(first + rows, stop))


def all_equal(values: Array) -> Array:
    """Along the last axis, but for rounding."""
    with np.errstate(all="ignore"):
        largest = np.abs(values).max(axis=-1)
        equal: Array = np.ptp(values, axis=-1) <= _ROUNDING * largest
    return equal
