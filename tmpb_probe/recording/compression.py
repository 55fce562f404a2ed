"""HDF5's gzip and Fletcher-32 filters, run outside HDF5, which holds a global lock."""

import math
import zlib

import numpy as np
from isal import isal_zlib

from tmpb_probe.arrays import Array

_SAMPLE_BYTES = 1 << 15
_INCOMPRESSIBLE = 0.9
_CHECKSUM_BYTES = 4
_MODULUS = 65535
_WORDS_A_ROW = 512


def _deflate(array: Array) -> bytes:
    """A zlib stream. Data that a sample shows to be dense are only wrapped."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    if len(data) > 4 * _SAMPLE_BYTES:
        sample = data[len(data) // 2 :][:_SAMPLE_BYTES]
        if len(isal_zlib.compress(sample, 1)) > _INCOMPRESSIBLE * len(sample):
            return zlib.compress(data, 0)
    return isal_zlib.compress(data, 1)


def encode(chunk: Array) -> bytes:
    """A chunk as HDF5 stores it."""
    stream = _deflate(chunk)
    return stream + _fletcher32(stream)


def decode(stored: bytes, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    """The inverse of `encode`. The zlib stream's own checksum guards the data."""
    stream = memoryview(stored)[:-_CHECKSUM_BYTES]
    size = math.prod(shape) * dtype.itemsize
    data = isal_zlib.decompress(stream, bufsize=size + 1)
    return np.frombuffer(data, dtype).reshape(shape)


def _fletcher32(data: bytes) -> bytes:
    """The sum of big-endian 16-bit words wᵢ, and that of their running sums.

    With n words the latter is n Σwᵢ − Σ i wᵢ. Laying the words out in rows turns Σ i wᵢ
    into two short products.
    """
    padding = bytes(-len(data) % (2 * _WORDS_A_ROW))
    words = np.frombuffer(data + padding, ">u2").astype(np.uint32)
    grid = words.reshape(-1, _WORDS_A_ROW)
    by_row = grid.sum(1, np.uint64) % _MODULUS
    by_column = grid.sum(0, np.uint64) % _MODULUS
    weighted = _WORDS_A_ROW * _times_position(by_row) + _times_position(by_column)

    word_count = (len(data) + 1) // 2
    plain_sum = int(by_row.sum())
    running_sum = word_count * plain_sum - weighted
    checksum = _ones_complement(running_sum) << 16 | _ones_complement(plain_sum)
    return checksum.to_bytes(_CHECKSUM_BYTES, "little")


def _times_position(sums: Array) -> int:
    return int(sums @ np.arange(len(sums), dtype=np.uint64))


def _ones_complement(total: int) -> int:
    """HDF5 writes a multiple of the modulus as the modulus, not as 0."""
    return (total - 1) % _MODULUS + 1
