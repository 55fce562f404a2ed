"""The layout of a journal: a file that only grows, so that a kill cannot spoil it.

After the signature come entries. Each is the length and the CRC-32 of a JSON text, that
text, and then the pieces that it lists, compressed as HDF5's chunks are. An entry with
attributes is a commit: the run consists of all plain entries before the last commit,
and that commit's own pieces. A piece replaces any earlier ones from its first row on.
"""

import json
import math
import os
import struct
import threading
import weakref
import zlib
from collections.abc import Iterator, Sequence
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
from tmpb_probe.recording.compression import decode, encode
from tmpb_probe.recording.sources import InPieces, piece_rows

SUFFIX = ".journal"
SIGNATURE = b"tmpb-probe journal\n"

_LENGTH_AND_CRC = struct.Struct("<II")
_BEST_ZLIB_RATIO = 1032


@dataclass(frozen=True)
class _Piece:
    dataset: str
    first_row: int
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


class Rows(NamedTuple):
    """What becomes one piece."""

    dataset: str
    first_row: int
    array: Array


def entry_parts(
    all_rows: Sequence[Rows], attributes: Attributes | None = None
) -> list[bytes]:
    """The bytes of one entry, in order."""
    pieces = []
    streams = []
    for dataset, first_row, array in all_rows:
        stream = encode(array)
        streams.append(stream)
        pieces.append(
            _Piece(dataset, first_row, array.dtype.str, array.shape, len(stream))
        )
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

    def datasets(self) -> dict[str, "JournalDataset"]:
        """Each dataset, by name."""
        by_name: dict[str, list[_Placed]] = {}
        for placed in self._committed:
            own = by_name.setdefault(placed.piece.dataset, [])
            while own and own[-1].piece.first_row >= placed.piece.first_row:
                own.pop()
            own.append(placed)
        with reading(self.path):
            return {name: JournalDataset(self, own) for name, own in by_name.items()}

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


class JournalDataset(InPieces):
    """Slices of one dataset's rows."""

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
        self._starts = [piece.first_row for piece, _ in pieces]
        if self._starts != edges[:-1]:
            raise ValueError(f"`{first.dataset}` lacks some of its rows")
        self.shape = (edges[-1], *first.shape[1:])

    @property
    def piece_starts(self) -> list[int]:
        return self._starts

    def stored_chunk(self, number: int) -> bytes | None:
        """A piece as it is stored, if it is as long as a chunk."""
        placed = self._pieces[number]
        if placed.piece.shape[0] != piece_rows(self.shape, self.dtype.itemsize):
            return None
        return self._file.read(placed)

    def read_piece(self, number: int) -> Array:
        placed = self._pieces[number]
        with reading(self._file.path):
            return decode(self._file.read(placed), placed.piece.shape, self.dtype)
