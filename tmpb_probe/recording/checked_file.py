"""The one check on opening an HDF5 file. Recordings get shared, so none is trusted."""

import math
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadFile, BadInput
from tmpb_probe.recording.attributes import read_attributes

MAX_CHUNK_BYTES = 128 << 20
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever goes wrong inside as damage to the file."""
    try:
        yield
    except (BadFile, MemoryError):
        raise
    except Exception as error:
        raise BadFile(f"{path} is damaged: {error}") from error


class Stored(NamedTuple):
    """A dataset that has passed the check.

    It holds h5py's low-level objects: its wrappers double the time to open a file.
    """

    id: Any
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    plist: Any

    def read(self, rows: Any) -> Array:
        """Read through HDF5's own filters."""
        return np.asarray(h5py.Dataset(self.id)[rows])


class CheckedFile:
    """An open file, the reading of which follows no link and invents no zeros."""

    def __init__(self, path: Path, kind: str | None) -> None:
        if not path.is_file():
            raise BadInput(f"there is no file {path}")
        self.path = path
        with ExitStack() as handles:
            # Through a Python file HDF5 takes no lock, which some clusters refuse.
            raw = handles.enter_context(path.open("rb"))
            _check_signature(raw.read(len(HDF5_SIGNATURE)), path)
            with reading(path):
                file = handles.enter_context(h5py.File(raw, "r"))
                self.attributes = read_attributes(file, path)
                _check_kind(self.attributes.kind, kind, path)
                root = file.id
                self.datasets = {name: _checked(root, name, path) for name in file}
            self.close = weakref.finalize(self, handles.pop_all().close)


def _check_signature(start: bytes, path: Path) -> None:
    if not start:
        raise BadFile(f"{path} is empty")
    if start != HDF5_SIGNATURE:
        raise BadFile(f"{path} is not an HDF5 file")


def _check_kind(found: str, wanted: str | None, path: Path) -> None:
    if wanted in (None, found):
        return
    message = f"{path} is a {found}, where a {wanted} is wanted"
    if wanted == "recording":
        message += "; `analyze zone` and tp.load_sweep read sweeps"
    raise BadFile(message)


def _checked(root: Any, name: str, path: Path) -> Stored:
    if root.links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
        raise BadFile(
            f"{path} is refused: {name!r} is a link, which could lead outside the file"
        )
    dataset = h5py.h5d.open(root, name.encode())
    # h5py spells the native byte order out, which takes numpy off its fast paths.
    dtype = np.dtype(dataset.dtype.str)
    stored = Stored(dataset, dataset.shape, dtype, dataset.get_create_plist())

    layout = stored.plist.get_layout()
    if stored.plist.get_external_count() or layout == h5py.h5d.VIRTUAL:
        raise BadFile(f"{path} is refused: {name!r} has external or virtual storage")
    if layout == h5py.h5d.CHUNKED:
        complete = _has_every_chunk(stored)
    else:
        declared_bytes = math.prod(stored.shape) * dtype.itemsize
        complete = dataset.get_storage_size() >= declared_bytes
    if not complete:
        raise BadFile(
            f"{path} is damaged: {name!r} is incomplete, with less data than its "
            f"shape {stored.shape} declares"
        )
    return stored


def _has_every_chunk(stored: Stored) -> bool:
    chunk = stored.plist.get_chunk()
    if math.prod(chunk) * stored.dtype.itemsize > MAX_CHUNK_BYTES:
        return False
    along_axes = zip(stored.shape, chunk, strict=True)
    needed = math.prod(math.ceil(size / part) for size, part in along_axes)
    return bool(stored.id.get_num_chunks() == needed)
