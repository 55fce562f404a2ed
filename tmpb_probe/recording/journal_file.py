"""The layout of a journal: a file that only grows, so that a kill cannot spoil it.

After the signature come entries. Each is the length and the CRC-32 of a JSON text, that
text, and then the compressed pieces that it lists. An entry with attributes is a
commit: the run consists of all plain entries before the last commit, and that commit's
own pieces.
"""

import json
import math
import os
import struct
import threading
import weakref
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadFile
from tmpb_probe.recording.attributes import Attributes, refuse_newer
from tmpb_probe.recording.checked_file import MAX_CHUNK_BYTES, reading
from tmpb_probe.recording.compression import deflate, inflate
from tmpb_probe.recording.sources import InPieces, piece_rows

SUFFIX = ".journal"
SIGNATURE = b"tmpb-probe journal\n"

_LENGTH_AND_CRC = struct.Struct("<II")
_BEST_ZLIB_RATIO = 1032


@dataclass(frozen=True)
class _Piece:
    dataset: str
    dtype: str
    shape: tuple[int, ...]
    stored_bytes: int


@dataclass(frozen=True)
class _Entry:
    pieces: list[_Piece]
    attributes: Attributes | None


class _Placed(NamedTuple):
    piece: _Piece
    position: int


def entry_parts(
    arrays: Mapping[str, Array], attributes: Attributes | None = None
) -> list[bytes]:
    """The bytes of one entry, in order."""
    pieces = []
    streams = []
    for name, array in arrays.items():
        length = piece_rows(array.shape, array.itemsize)
        for start in range(0, max(1, len(array)), length):
            rows = array[start : start + length]
            streams.append(deflate(rows))
            pieces.append(_Piece(name, rows.dtype.str, rows.shape, len(streams[-1])))
    text = json.dumps(msgspec.to_builtins(_Entry(pieces, attributes))).encode()
    return [_LENGTH_AND_CRC.pack(len(text), zlib.crc32(text)) + text, *streams]


class JournalFile:
    """An open journal, as of its last whole commit. Its writer may still be running."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb")
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, self._file.close)
        with reading(path):
            self.attributes, self._committed = self._last_commit()
        refuse_newer(self.attributes.format_version, path)

    def datasets(self) -> dict[str, "_JournalDataset"]:
        """Each dataset, by name."""
        by_name: dict[str, list[_Placed]] = {}
        for placed in self._committed:
            by_name.setdefault(placed.piece.dataset, []).append(placed)
        with reading(self.path):
            return {name: _JournalDataset(self, own) for name, own in by_name.items()}

    def read(self, placed: _Placed) -> bytes:
        """One piece, as stored."""
        with self._lock:
            self._file.seek(placed.position)
            return self._file.read(placed.piece.stored_bytes)

    def _last_commit(self) -> tuple[Attributes, list[_Placed]]:
        if self._file.read(len(SIGNATURE)) != SIGNATURE:
            raise BadFile(f"{self.path} is not a journal of tmpb-probe")
        attributes = None
        committed: list[_Placed] = []
        uncommitted: list[_Placed] = []
        provisional: list[_Placed] = []
        for entry, placed in self._whole_entries():
            if entry.attributes is None:
                uncommitted += placed
            else:
                attributes = entry.attributes
                committed += uncommitted
                uncommitted = []
                provisional = placed
        if attributes is None:
            raise BadFile(f"{self.path} holds no step: its run has saved none so far")
        return attributes, committed + provisional

    def _whole_entries(self) -> Iterator[tuple[_Entry, list[_Placed]]]:
        size = os.fstat(self._file.fileno()).st_size
        position = len(SIGNATURE)
        while position + _LENGTH_AND_CRC.size <= size:
            self._file.seek(position)
            length, crc = _LENGTH_AND_CRC.unpack(self._file.read(_LENGTH_AND_CRC.size))
            position += _LENGTH_AND_CRC.size + length
            if length == 0 or position > size:  # a power cut can leave zeros
                return
            text = self._file.read(length)
            if zlib.crc32(text) != crc:
                raise ValueError("an entry does not match its checksum")
            entry = msgspec.convert(json.loads(text), _Entry)
            placed = []
            for piece in entry.pieces:
                placed.append(_Placed(piece, position))
                position += abs(piece.stored_bytes)
            if position > size:
                return
            yield entry, placed


class _JournalDataset(InPieces):
    def __init__(self, file: JournalFile, pieces: list[_Placed]) -> None:
        self._file = file
        self._pieces = pieces
        first = pieces[0].piece
        self.dtype = np.dtype(first.dtype)
        for piece, _ in pieces:
            declared_bytes = math.prod(piece.shape) * self.dtype.itemsize
            possible_bytes = min(MAX_CHUNK_BYTES, _BEST_ZLIB_RATIO * piece.stored_bytes)
            alike = piece.dtype == first.dtype and piece.shape[1:] == first.shape[1:]
            if not alike or not 0 <= declared_bytes <= possible_bytes:
                raise ValueError(f"the pieces of `{piece.dataset}` do not fit together")
        edges = [0, *accumulate(piece.shape[0] for piece, _ in pieces)]
        self._starts = edges[:-1]
        self.shape = (edges[-1], *first.shape[1:])

    @property
    def piece_starts(self) -> list[int]:
        return self._starts

    def read_piece(self, number: int) -> Array:
        placed = self._pieces[number]
        with reading(self._file.path):
            return inflate(self._file.read(placed), placed.piece.shape, self.dtype)
