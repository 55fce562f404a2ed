"""Where a dataset's rows come from: an array, stored pieces, or a computation."""

import bisect
import math
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from tmpb_probe.arrays import Array

_PIECE_BYTES = 1 << 20


def piece_rows(shape: tuple[int, ...], itemsize: int) -> int:
    """How many rows are stored, and read, together."""
    row_bytes = itemsize * math.prod(shape[1:])
    return max(1, _PIECE_BYTES // max(1, row_bytes))


class Source(Protocol):
    """What a recording needs of a dataset. A numpy array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(frozen=True)
class Computed:
    """A dataset that is worked out when it is read, by `rows(start, stop)`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    rows: Callable[[int, int], Array]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        if start >= stop:
            return np.empty((0, *self.shape[1:]), self.dtype)
        return self.rows(start, stop).astype(self.dtype)


class InPieces(ABC):
    """A dataset stored as compressed pieces of whole rows."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    @abstractmethod
    def piece_starts(self) -> Sequence[int]:
        """The first row of each piece."""

    @abstractmethod
    def read_piece(self, number: int) -> Array:
        """One piece, decompressed."""

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        if start >= stop:
            return np.empty((0, *self.shape[1:]), self.dtype)
        starts = self.piece_starts
        first = bisect.bisect_right(starts, start) - 1
        last = bisect.bisect_left(starts, stop)
        parts = []
        for number in range(first, last):
            piece = _cached_piece(weakref.ref(self), number)
            offset = starts[number]
            parts.append(piece[max(0, start - offset) : stop - offset])
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts)


@lru_cache(maxsize=16)  # probes return to the same rows; a weak key lets a file close
def _cached_piece(source: Callable[[], Any], number: int) -> Array:
    piece: Array = source().read_piece(number)
    return piece
