"""Which file a name stands for, and which files a folder holds."""

import glob
import os
from contextlib import closing
from pathlib import Path

import h5py

from tmpb_probe.errors import BadFile, BadInput
from tmpb_probe.recording.checked_file import CheckedFile
from tmpb_probe.recording.journal_file import SUFFIX, JournalFile
from tmpb_probe.recording.publish import short_name


def is_replaceable(target: Path) -> bool:
    """Whether a run that was cut short may stand for the target.

    It may if there is nothing there, or only another such run.
    """
    if not target.exists():
        return True
    try:
        with closing(CheckedFile(target, None)) as file:
            return file.attributes.status == "cut short"
    except BadFile:
        return False


def newest_file(path: Path) -> Path:
    """The path or, unless it holds a whole run, a later journal of that name."""
    pattern = f"{glob.escape(short_name(path.name))}.*{SUFFIX}"
    journals = [
        each for each in path.parent.glob(pattern) if _is_journal_of(each, path)
    ]
    if not journals or not is_replaceable(path):
        return path
    candidates = [journal for journal in journals if _has_steps(journal)]
    if path.exists():
        candidates.append(path)
    return max(candidates or journals, key=os.path.getmtime)


def files_in(folder: Path) -> list[Path]:
    """The .h5 files in a folder and its subfolders, with the runs not yet whole."""
    found = []
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        visible = [Path(parent, name) for name in names if not name.startswith(".")]
        found += _files_among(visible)
    if not found:
        raise BadInput(f"there are no .h5 files in {folder}")
    return sorted(found)


def recordings_in(folder: Path) -> list[Path]:
    """`files_in`, less the sweeps. A damaged file stays in, so that it is reported."""
    recordings = [path for path in files_in(folder) if not _is_sweep(path)]
    if not recordings:
        raise BadInput(f"{folder} holds only sweeps; `analyze zone` reads those")
    return recordings


def _is_sweep(path: Path) -> bool:
    try:
        with h5py.File(path, "r", locking=False) as file:
            return bool(file.attrs["kind"] == b"sweep")
    except Exception:
        return False


def _files_among(paths: list[Path]) -> list[Path]:
    by_name = {short_name(path.name): path for path in paths if path.suffix == ".h5"}
    for journal in paths:
        if journal.suffix == SUFFIX and _has_steps(journal):
            name = _target_name(journal)
            whole = by_name.get(name)
            if whole is None or _is_later(journal, whole):
                by_name[name] = journal
    return list(by_name.values())


def _is_later(journal: Path, other: Path) -> bool:
    if other.suffix != SUFFIX and not is_replaceable(other):
        return False
    return os.path.getmtime(journal) > os.path.getmtime(other)


def _target_name(journal: Path) -> str:
    """A journal is named TARGET.WRITER.journal."""
    return journal.stem.rpartition(".")[0]


def _is_journal_of(journal: Path, target: Path) -> bool:
    return _target_name(journal) == short_name(target.name)


def _has_steps(journal: Path) -> bool:
    try:
        JournalFile(journal).close()
    except (BadFile, OSError):
        return False
    return True
