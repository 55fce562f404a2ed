"""HDF5 datasets written and read a chunk at a time, so that threads can share the work.

The chunks are ordinary gzip with a Fletcher-32 checksum, so any HDF5 reader opens them.
"""

from collections import deque
from concurrent.futures import Executor, Future
from functools import cached_property
from typing import NamedTuple

import h5py
import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.recording.checked_file import CheckedFile, reading
from tmpb_probe.recording.compression import decode, encode
from tmpb_probe.recording.filling import ChunkFiller
from tmpb_probe.recording.sources import InPieces, piece_rows

_FILTERS = [h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_FLETCHER32]
_MOST_WAITING = 4


class _Waiting(NamedTuple):
    first_row: int
    encoded: Future[bytes]


class ChunkWriter:
    """Appends rows to one dataset, compressing in the background."""

    def __init__(self, file: h5py.File, name: str, like: Array, pool: Executor) -> None:
        self._file = file
        self._name = name
        self._pool = pool
        self._row_shape = like.shape[1:]
        self._filler = ChunkFiller(like)
        self._chunk_length = self._filler.chunk_length
        self._dataset: h5py.Dataset | None = None
        self._waiting: deque[_Waiting] = deque()

    def append(self, rows: Array) -> None:
        """Add rows at the dataset's end."""
        for first_row, chunk in self._filler.add(rows):
            self._submit(first_row, chunk)
            self._write(leave=_MOST_WAITING)

    def append_chunk(self, encoded: bytes) -> None:
        """Add a whole chunk that is compressed already."""
        assert not len(self._filler.rest)
        ready: Future[bytes] = Future()
        ready.set_result(encoded)
        self._waiting.append(_Waiting(self._filler.length, ready))
        self._filler.length += self._chunk_length
        self._write(leave=0)

    def close(self) -> h5py.Dataset:
        """Write what is left, and return the dataset."""
        rest = self._filler.rest
        if self._dataset is None:  # everything fits one chunk, which can be as short
            self._chunk_length = max(1, len(rest))
        if len(rest):
            chunk = np.zeros((self._chunk_length, *self._row_shape), rest.dtype)
            chunk[: len(rest)] = rest
            self._submit(self._filler.length - len(rest), chunk)
        return self._write(leave=0)

    def _submit(self, first_row: int, chunk: Array) -> None:
        self._waiting.append(_Waiting(first_row, self._pool.submit(encode, chunk)))

    def _write(self, leave: int) -> h5py.Dataset:
        if self._dataset is None:
            self._dataset = self._create()
        self._dataset.id.set_extent((self._filler.length, *self._row_shape))
        while len(self._waiting) > leave:
            waiting = self._waiting.popleft()
            corner = _corner(waiting.first_row, 1 + len(self._row_shape))
            self._dataset.id.write_direct_chunk(corner, waiting.encoded.result())
        return self._dataset

    def _create(self) -> h5py.Dataset:
        return self._file.create_dataset(
            self._name,
            shape=(0, *self._row_shape),
            maxshape=(None, *self._row_shape),
            dtype=self._filler.rest.dtype,
            chunks=(self._chunk_length, *self._row_shape),
            compression="gzip",
            compression_opts=1,
            fletcher32=True,
        )


class ChunkReader(InPieces):
    """Slices of one dataset's rows."""

    def __init__(self, file: CheckedFile, name: str) -> None:
        self._file = file
        self._stored = file.datasets[name]
        self.shape = self._stored.shape
        self.dtype = self._stored.dtype

    @cached_property
    def _is_ours(self) -> bool:
        """Another program, such as h5repack, may have stored it in its own way."""
        plist = self._stored.plist
        filters = [plist.get_filter(k)[0] for k in range(plist.get_nfilters())]
        return filters == _FILTERS and plist.get_chunk()[1:] == self.shape[1:]

    @cached_property
    def piece_starts(self) -> range:
        if self._is_ours:
            return range(0, self.shape[0], self._stored.plist.get_chunk()[0])
        return range(0, self.shape[0], piece_rows(self.shape, self.dtype.itemsize))

    def read_piece(self, number: int) -> Array:
        start = self.piece_starts[number]
        length = self.piece_starts.step
        with reading(self._file.path):
            if not self._is_ours:
                return self._stored.read(slice(start, start + length))
            corner = _corner(start, len(self.shape))
            _, stored = self._stored.id.read_direct_chunk(corner)
            return decode(stored, (length, *self.shape[1:]), self.dtype)


def _corner(first_row: int, dimensions: int) -> tuple[int, ...]:
    return (first_row,) + (0,) * (dimensions - 1)
