"""Array types, and the block size that keeps memory flat."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

BLOCK_BYTES = 4 << 20


def spans(start: int, stop: int, row_bytes: int) -> Iterator[slice]:
    """Cut rows into consecutive slices of about `BLOCK_BYTES`."""
    rows = max(1, BLOCK_BYTES // max(1, row_bytes))
    for first in range(start, stop, rows):
        yield slice(first, min(first + rows, stop))
