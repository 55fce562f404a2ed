"""Gathering a dataset's rows into whole chunks, for HDF5 files and journals alike."""

from collections.abc import Iterator

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.recording.sources import piece_rows


class ChunkFiller:
    """Takes rows in any portions, and gives each chunk once it is whole."""

    def __init__(self, like: Array) -> None:
        self.chunk_length = piece_rows(like.shape, like.itemsize)
        self.length = 0  # of the dataset so far
        self._chunk = np.empty((self.chunk_length, *like.shape[1:]), like.dtype)

    @property
    def rest(self) -> Array:
        """The rows after the last whole chunk."""
        return self._chunk[: self.length % self.chunk_length]

    def add(self, rows: Array) -> Iterator[tuple[int, Array]]:
        """Yield the first row's number, and the chunk, of each that these complete."""
        while len(rows):
            filled = len(self.rest)
            count = min(len(rows), self.chunk_length - filled)
            self._chunk[filled : filled + count] = rows[:count]
            rows = rows[count:]
            self.length += count
            if filled + count == self.chunk_length:
                whole = self._chunk
                self._chunk = np.empty_like(whole)
                yield self.length - self.chunk_length, whole
