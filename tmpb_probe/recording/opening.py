"""Opening a recording's file, of any released format."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from tmpb_probe.errors import BadFile
from tmpb_probe.recording import format_1
from tmpb_probe.recording.checked_file import CheckedFile, reading
from tmpb_probe.recording.chunks import ChunkReader
from tmpb_probe.recording.files import newest_file
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.journal_file import SUFFIX, JournalFile
from tmpb_probe.recording.schema import FIELDS, REQUIRED, dims_of
from tmpb_probe.recording.sources import Source

_NUMBER_KINDS = "biuf"


class Opened(NamedTuple):
    """A recording in today's format, whichever it was stored in."""

    header: Header
    datasets: Mapping[str, Source]
    close: Callable[[], object]


def open_recording(path: Path) -> Opened:
    """Open an HDF5 file, or the journal of a run that has not become one."""
    if not path.is_file():
        return _open(newest_file(path))
    opened = _open(path)
    # Finding a journal reads the whole folder, and none stands for a whole run.
    if opened.header.status != "cut short":
        return opened
    newest = newest_file(path)
    if newest == path:
        return opened
    opened.close()
    return _open(newest)


def _open(path: Path) -> Opened:
    file: CheckedFile | JournalFile
    stored: Mapping[str, Source]
    datasets: dict[str, Source]
    if path.suffix == SUFFIX and path.is_file():
        file = JournalFile(path)
        stored = file.datasets()
    else:
        file = CheckedFile(path, "recording")
        stored = {name: ChunkReader(file, name) for name in file.datasets}
    datasets = {name: source for name, source in stored.items() if name in FIELDS}
    _check_shapes(datasets, path)

    with reading(path):
        if file.attributes.format_version == 1:
            header, datasets = format_1.upgraded(file.attributes, datasets)
        else:
            header = Header.from_attributes(file.attributes)
    return Opened(header, datasets, file.close)


def _check_shapes(datasets: Mapping[str, Source], path: Path) -> None:
    for name in REQUIRED:
        if name not in datasets:
            raise BadFile(f"{path} is damaged: `{name}` is missing")
    thinned = "kept_step" in datasets
    lengths: dict[str, int] = {}
    for name, source in datasets.items():
        dims = dims_of(name, thinned)
        for dim, length in zip(dims, source.shape, strict=False):
            lengths.setdefault(dim, length)
        expected = tuple(lengths.get(dim) for dim in dims)
        if source.shape != expected or source.dtype.kind not in _NUMBER_KINDS:
            raise BadFile(
                f"{path} is damaged: the shape or type of `{name}` does not fit "
                "the rest"
            )
