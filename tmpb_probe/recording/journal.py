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

import numpy as np

from tmpb_probe.arrays import BLOCK_BYTES, Array
from tmpb_probe.errors import AlreadyExists
from tmpb_probe.progress import note
from tmpb_probe.recording.files import is_replaceable
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.journal_file import (
    SIGNATURE,
    SUFFIX,
    JournalFile,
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
from tmpb_probe.recording.writer import writing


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
        self._waiting: dict[str, list[Array]] = {}
        self._waiting_bytes = 0
        self._failure: OSError | None = None

    def append(self, block: Mapping[str, Any]) -> None:
        """Add rows to each of the named datasets. They count from the next commit."""
        for name, rows in block.items():
            array = as_stored(name, rows)
            self._waiting.setdefault(name, []).append(array)
            self._waiting_bytes += array.nbytes
        if self._waiting_bytes > BLOCK_BYTES:
            self._write_waiting()

    def commit(self, header: Header, tail: Mapping[str, Any] | None = None) -> None:
        """Make what was appended the run that `tp.load` opens, as `cut short`.

        `tail` has provisional rows that follow the others until the next commit.
        """
        if header.status == "finished":
            header = replace(header, status="cut short")
        provisional = {
            name: as_stored(name, rows) for name, rows in (tail or {}).items()
        }
        self._commit(header, provisional)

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

    def _commit(self, header: Header, provisional: Mapping[str, Array]) -> None:
        self._write_waiting()
        self._write(entry_parts(provisional, header.to_attributes()), sync=True)

    def _write_waiting(self) -> None:
        joined = {name: np.concatenate(parts) for name, parts in self._waiting.items()}
        self._waiting = {}
        self._waiting_bytes = 0
        self._write(entry_parts(joined), sync=False)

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
        return OSError(error.errno, message)

    def _convert(self, header: Header, target: Path) -> None:
        with (
            closing(JournalFile(self.path)) as journal,
            writing(target, self._force, rescue=True) as writer,
        ):
            for name, dataset in journal.datasets().items():
                for number in range(len(dataset.piece_starts)):
                    writer.append({name: dataset.read_piece(number)})
            writer.finish(header)
