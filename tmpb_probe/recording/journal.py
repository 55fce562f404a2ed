"""Writing a run that cannot be made again, so that it outlives a kill or a full disk.

HDF5 files do not survive a killed writer. So the run grows in a journal beside its
target, which `tp.load` can open at any time, and becomes HDF5 at its end.
"""

import os
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tmpb_probe.arrays import Array
from tmpb_probe.errors import AlreadyExists
from tmpb_probe.progress import note
from tmpb_probe.recording.files import is_replaceable
from tmpb_probe.recording.filling import ChunkFiller
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.journal_file import (
    SIGNATURE,
    SUFFIX,
    JournalFile,
    Rows,
    entry_parts,
)
from tmpb_probe.recording.publish import (
    abandoned,
    check_target,
    refuse_existing,
    sibling,
    work_file,
)
from tmpb_probe.recording.schema import as_stored
from tmpb_probe.recording.writer import writing_file


class _DatasetEnd:
    """The rows of a dataset that do not fill a chunk yet.

    A commit saves them as short pieces. Once whole, the chunk replaces those, and can
    be copied into the HDF5 file without being compressed again.
    """

    def __init__(self, name: str, like: Array) -> None:
        self._name = name
        self._filler = ChunkFiller(like)
        self._saved = 0

    def add(self, rows: Array) -> list[Rows]:
        """Take rows, and return the chunks that they complete."""
        whole = []
        for first_row, chunk in self._filler.add(rows):
            whole.append(Rows(self._name, first_row, chunk))
            self._saved = first_row + len(chunk)
        return whole

    def unsaved(self) -> list[Rows]:
        """The rows that no piece holds yet. An empty dataset gets an empty piece."""
        if 0 < self._filler.length == self._saved:
            return []
        start = self._saved % self._filler.chunk_length
        piece = Rows(self._name, self._saved, self._filler.rest[start:])
        self._saved = self._filler.length
        return [piece]

    def followed_by(self, rows: Array) -> list[Rows]:
        """Pieces that come after the dataset's end, without becoming part of it."""
        rows = rows.astype(self._filler.rest.dtype, copy=False)
        end = self._filler.length
        length = self._filler.chunk_length
        return [
            Rows(self._name, end + start, rows[start : start + length])
            for start in range(0, len(rows), length)
        ]


class Journal:
    """Call it from one thread at a time. After a write error, every call raises it."""

    def __init__(self, target: Path, force: bool) -> None:
        check_target(target)
        refuse_existing(target, force)
        self._target = target.absolute()  # the user's loop may change folder
        self._force = force
        self._target.parent.mkdir(parents=True, exist_ok=True)
        self.path = work_file(self._target, SUFFIX)
        self._file = self.path.open("xb")
        self._file.write(SIGNATURE)
        self._ends: dict[str, _DatasetEnd] = {}
        self._has_commit = False
        self._failure: OSError | None = None

    def append(self, block: Mapping[str, Any]) -> None:
        """Add rows to each of the named datasets. They count from the next commit."""
        for name, rows in block.items():
            array = as_stored(name, rows)
            whole_chunks = self._end(name, array).add(array)
            if whole_chunks:
                self._write(entry_parts(whole_chunks), sync=False)

    def commit(self, header: Header, tail: Mapping[str, Any] | None = None) -> None:
        """Make what was appended the run that `tp.load` opens, as `cut short`.

        `tail` has provisional rows that follow the others until the next commit.
        """
        if header.status == "finished":
            header = replace(header, status="cut short")
        self._commit(header, tail or {})

    def finish(self, header: Header) -> Path:
        """Turn the journal into an HDF5 file, and return that file's path."""
        self._commit(header, {})
        self._file.close()
        target = self._target
        if header.status == "cut short" and not is_replaceable(target):
            target = sibling(target, "cut-short")
        try:
            self._convert(header, target)
        except AlreadyExists:  # the error says under which name it is kept
            self.discard()
            raise
        except OSError as error:
            raise self._with_whereabouts(error) from error
        self.discard()

        if target != self._target:
            note(
                f"The run was cut short, so {self._target} stays; this is in {target}."
            )
        elif self._force and header.status != "cut short":
            for earlier in abandoned(target, SUFFIX):
                earlier.unlink(missing_ok=True)
        return target

    def discard(self) -> None:
        """Remove the journal."""
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):  # on Windows, a reader may hold it open
            self.path.unlink()

    def _end(self, name: str, like: Array) -> _DatasetEnd:
        if name not in self._ends:
            self._ends[name] = _DatasetEnd(name, like)
        return self._ends[name]

    def _commit(self, header: Header, tail: Mapping[str, Any]) -> None:
        provisional = []
        for name, rows in tail.items():
            array = as_stored(name, rows)
            provisional += self._end(name, array).followed_by(array)
        unsaved = [rows for end in self._ends.values() for rows in end.unsaved()]
        self._write(entry_parts(unsaved), sync=False)
        self._write(entry_parts(provisional, header.to_attributes()), sync=True)
        self._has_commit = True

    def _write(self, parts: list[bytes], sync: bool) -> None:
        if self._failure:  # an entry after a torn one could never be read
            raise self._failure
        try:
            self._file.writelines(parts)
            self._file.flush()
            if sync:
                os.fsync(self._file.fileno())
        except OSError as error:
            self._failure = self._with_whereabouts(error)
            with suppress(OSError):
                self._file.close()
            raise self._failure from error

    def _with_whereabouts(self, error: OSError) -> OSError:
        message = f"{error.strerror}; what was saved until then is in {self.path}"
        if not self._has_commit:
            message = f"{error.strerror}; nothing of {self._target} could be saved"
        return OSError(error.errno, message)

    def _convert(self, header: Header, target: Path) -> None:
        with (
            closing(JournalFile(self.path)) as journal,
            writing_file(target, self._force, rescue=True) as writer,
        ):
            for name, dataset in journal.datasets().items():
                for number in range(len(dataset.piece_starts)):
                    chunk = dataset.stored_chunk(number)
                    if chunk is None:
                        writer.append({name: dataset.read_piece(number)})
                    else:
                        writer.append_chunk(name, dataset[:0], chunk)
            writer.finish(header)
