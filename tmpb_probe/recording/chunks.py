"""Datasets written and read a chunk at a time, past HDF5's filters, which hold a global lock.

The chunks are ordinary gzip with a Fletcher-32 checksum, so any HDF5 reader opens them.
"""

import math
import weakref
import zlib
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import cached_property, lru_cache
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from tmpb_probe.arrays import Array
from tmpb_probe.recording.container import CheckedFile, reading

_CHUNK_BYTES = 1 << 20
_FILTERS = [h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_FLETCHER32]


def chunk_rows(shape: tuple[int, ...], itemsize: int) -> int:
    return max(1, _CHUNK_BYTES // max(1, itemsize * math.prod(shape[1:])))


def encode(chunk: Array) -> bytes:
    data = chunk.reshape(-1).view(np.uint8).data
    sample = data[len(data) // 2 :][: 1 << 15]
    dense = len(data) > 1 << 17 and len(isal_zlib.compress(sample, 1)) > 0.9 * len(
        sample
    )
    packed = zlib.compress(data, 0) if dense else isal_zlib.compress(data, 1)
    return packed + _fletcher32(packed)


def _fletcher32(data: bytes) -> bytes:
    """Sums of big-endian 16-bit words, and of their running sums, in one's complement as in H5checksum.c."""
    words = (
        np.frombuffer(data + bytes(-len(data) % 1024), ">u2")
        .reshape(-1, 512)
        .astype(np.uint32)
    )
    by_row, by_column = words.sum(1, np.uint64) % 65535, words.sum(0, np.uint64) % 65535
    first = int(by_row.sum())
    rows, columns = (
        int(sums @ np.arange(len(sums), dtype=np.uint64))
        for sums in (by_row, by_column)
    )
    second = (len(data) + 1) // 2 * first - (512 * rows + columns)
    return (((second - 1) % 65535 + 1) << 16 | (first - 1) % 65535 + 1).to_bytes(
        4, "little"
    )


class ChunkWriter:
    """Appends rows to one dataset, compressing in the background."""

    def __init__(self, file: h5py.File, name: str, like: Array, pool: Executor) -> None:
        self._file, self._name, self._pool = file, name, pool
        self._buffer = np.empty(
            (chunk_rows(like.shape, like.itemsize), *like.shape[1:]), like.dtype
        )
        self._filled = self.rows = 0
        self._dataset: h5py.Dataset | None = None
        self._encoding: deque[tuple[int, Future[bytes]]] = deque()

    def append(self, rows: Array) -> None:
        while len(rows):
            part, rows = (
                rows[: len(self._buffer) - self._filled],
                rows[len(self._buffer) - self._filled :],
            )
            self._buffer[self._filled : self._filled + len(part)] = part
            self._filled += len(part)
            self.rows += len(part)
            if self._filled == len(self._buffer):
                self._submit()
                self._write(leave=4)

    def close(self) -> h5py.Dataset:
        if (
            self._dataset is None
        ):  # everything fits one chunk, which can be just as long
            self._buffer = self._buffer[: max(1, self._filled)]
        if self._filled:
            self._buffer[self._filled :] = 0
            self._submit()
        return self._write(leave=0)

    def _submit(self) -> None:
        self._encoding.append(
            (self.rows - self._filled, self._pool.submit(encode, self._buffer))
        )
        self._buffer, self._filled = np.empty_like(self._buffer), 0

    def _write(self, leave: int) -> h5py.Dataset:
        chunk, rest = self._buffer.shape, self._buffer.shape[1:]
        if self._dataset is None:
            filters = {"compression": "gzip", "compression_opts": 1, "fletcher32": True}
            self._dataset = self._file.create_dataset(
                self._name,
                (0, *rest),
                self._buffer.dtype,
                chunks=chunk,
                maxshape=(None, *rest),
                **filters,
            )
        self._dataset.id.set_extent((self.rows, *rest))
        while len(self._encoding) > leave:
            start, encoded = self._encoding.popleft()
            self._dataset.id.write_direct_chunk(
                (start, *(0 for _ in rest)), encoded.result()
            )
        return self._dataset


class ChunkReader:
    """Row slices of one dataset. zlib's own checksum guards each chunk."""

    def __init__(self, file: CheckedFile, name: str) -> None:
        self._file, self.stored = file, file.datasets[name]
        self.shape, self.dtype = self.stored.shape, self.stored.dtype

    @cached_property
    def _chunk_rows(self) -> int:
        """0 if another program has stored the dataset in its own way."""
        plist = self.stored.plist
        ours = [plist.get_filter(k)[0] for k in range(plist.get_nfilters())] == _FILTERS
        return (
            plist.get_chunk()[0]
            if ours and plist.get_chunk()[1:] == self.shape[1:]
            else 0
        )

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        with reading(self._file.path):
            if start >= stop or not (size := self._chunk_rows):
                return self.stored.read(slice(start, stop))
            firsts = range(start - start % size, stop, size)
            if len(firsts) == 1:
                return _chunk(weakref.ref(self), firsts[0], size)[
                    start - firsts[0] : stop - firsts[0]
                ]
            out = np.empty((stop - start, *self.shape[1:]), self.dtype)
            for first in firsts:
                part = _chunk(weakref.ref(self), first, size)[
                    max(0, start - first) : stop - first
                ]
                out[max(0, first - start) :][: len(part)] = part
            return out


@lru_cache(maxsize=16)  # probes return to the same rows; a weak key lets the file close
def _chunk(reader: Callable[[], Any], first: int, size: int) -> Array:
    stored = reader().stored
    shape = (size, *stored.shape[1:])
    _, packed = stored.id.read_direct_chunk((first, *(0 for _ in shape[1:])))
    data = isal_zlib.decompress(
        memoryview(packed)[:-4], bufsize=math.prod(shape) * stored.dtype.itemsize + 1
    )
    return np.frombuffer(data, stored.dtype).reshape(shape)
