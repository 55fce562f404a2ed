"""The HDF5 conventions that recordings and sweeps share, and the one check on opening."""

import json
import math
import os
import platform
import re
import sys
import weakref
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from tmpb_probe import __version__
from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadFile, BadInput
from tmpb_probe.recording.publish import publishing

FORMAT_VERSION = 2
_TEXT = ("kind", "status", "command")
_JSON = ("settings", "details", "versions")
_MAX_CHUNK_BYTES = 128 << 20


@dataclass(frozen=True)
class Attributes:
    """A file's attributes. Each kind of file has a typed header, which alone reads `details`."""

    kind: str
    status: str
    seed: int | None
    command: str
    settings: dict[str, Any]
    details: dict[str, Any]
    versions: dict[str, str]
    format_version: int = FORMAT_VERSION


@cache
def processor() -> str:
    with suppress(OSError):
        if found := re.search(
            r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()
        ):
            return f"{platform.machine()} {found[1]}"
    return f"{platform.machine()} {platform.processor()}".strip()


def versions(*libraries: str) -> dict[str, str]:
    """What produced a result. The libraries must have been imported."""
    found = {
        name: str(sys.modules[name].__version__)
        for name in ("numpy", "h5py", *libraries)
    }
    return {
        "tmpb-probe": __version__,
        "python": platform.python_version(),
        **found,
        "processor": processor(),
    }


@contextmanager
def creating(target: Path, force: bool, rescue: bool = False) -> Iterator[h5py.File]:
    with publishing(target, force, rescue=rescue) as temporary:
        try:
            # v110 checksums the metadata. With a chunk cache, a full disk crashes the process.
            file = h5py.File(
                temporary, "x", libver=("v110", "v110"), locking=False, rdcc_nbytes=0
            )
            try:
                yield file
            except BaseException:
                with suppress(OSError, RuntimeError):
                    os.truncate(temporary, 0)  # on a full disk, closing needs room
                    file.close()
                raise
            file.close()
        except (OSError, RuntimeError) as error:
            if not (found := re.search(r"errno = (\d+)", str(error))):
                raise
            raise OSError(
                int(found[1]), os.strerror(int(found[1])), str(target)
            ) from None


def set_text(owner: Any, name: str, text: str) -> None:
    """Fixed-length strings lie in checksummed metadata; variable-length ones do not."""
    data = text.encode(errors="backslashreplace")
    owner.attrs.create(name, data, dtype=h5py.string_dtype(length=max(1, len(data))))


def write_attributes(file: h5py.File, attributes: Attributes) -> None:
    header = vars(attributes)
    file.attrs["format_version"] = FORMAT_VERSION
    if header.get("seed") is not None:
        file.attrs["seed"] = header["seed"]
    for name in (*_TEXT, *_JSON):
        set_text(
            file,
            name,
            header[name]
            if name in _TEXT
            else json.dumps(header[name], allow_nan=False),
        )
    file.attrs["checksum"] = zlib.crc32(
        b"".join(file.attrs[name] for name in (*_TEXT, *_JSON))
    )


def name_dimensions(file: h5py.File, dims: Mapping[str, tuple[str, ...]]) -> None:
    """A dataset that bears the name of its one dimension is that dimension's scale."""
    scales = {name: file[name] for name in dims if dims[name] == (name,)}
    for name, scale in scales.items():
        scale.make_scale(name)
    for name in dims.keys() - scales.keys():
        for axis, dim in zip(file[name].dims, dims[name], strict=True):
            axis.attach_scale(scales[dim])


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
    """A dataset that has passed the check. h5py's own wrapper would double the time to open a file."""

    id: Any
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    plist: Any

    def read(self, rows: Any) -> Array:
        return np.asarray(h5py.Dataset(self.id)[rows])


class CheckedFile:
    """An open file of which it is sure that reading it follows no link and invents no zeros."""

    def __init__(self, path: Path, kind: str | None) -> None:
        if not path.is_file():
            raise BadInput(f"there is no file {path}")
        self.path, handles = path, ExitStack()
        self.close = weakref.finalize(self, handles.close)
        # Through a Python file HDF5 takes no lock, which finished files do not need and some clusters refuse.
        raw = handles.enter_context(path.open("rb"))
        if (start := raw.read(8)) != b"\x89HDF\r\n\x1a\n":
            raise BadFile(f"{path} is {'not an HDF5 file' if start else 'empty'}")
        with reading(path):
            file = handles.enter_context(h5py.File(raw, "r"))
            self.attributes = _read_header(file, path)
            if kind and self.attributes.kind != kind:
                hint = (
                    "; `analyze zone` and tp.load_sweep read sweeps"
                    if kind == "recording"
                    else ""
                )
                raise BadFile(
                    f"{path} is a {self.attributes.kind}, where a {kind} is wanted{hint}"
                )
            root, links = file.id, file.id.links
            self.datasets = {
                name: _checked_dataset(root, links, name, path) for name in file
            }


def _read_header(file: h5py.File, path: Path) -> Attributes:
    attrs = file.attrs
    if "format_version" in attrs and int(attrs["format_version"]) > FORMAT_VERSION:
        raise BadFile(
            f"{path} has format {attrs['format_version']}, newer than the format {FORMAT_VERSION} "
            "that this version reads; upgrade tmpb-probe"
        )
    if "format_version" not in attrs or "kind" not in attrs:
        raise BadFile(f"{path} is an HDF5 file, but not one that tmpb-probe wrote")
    stored = {name: attrs[name] for name in (*_TEXT, *_JSON)}
    texts = {
        name: text if isinstance(text, str) else text.decode()
        for name, text in stored.items()
    }
    if zlib.crc32("".join(texts.values()).encode()) != attrs["checksum"]:
        raise BadFile(f"{path} is damaged: its attributes do not match their checksum")
    header: dict[str, Any] = {
        name: text if name in _TEXT else json.loads(text)
        for name, text in texts.items()
    }
    return Attributes(
        **header,
        seed=int(attrs["seed"]) if "seed" in attrs else None,
        format_version=int(attrs["format_version"]),
    )


def _checked_dataset(root: Any, links: Any, name: str, path: Path) -> Stored:
    if links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
        raise BadFile(
            f"{path} is refused: {name!r} is a link, which could lead outside the file"
        )
    dataset = h5py.h5d.open(root, name.encode())
    plist, shape, dtype = dataset.get_create_plist(), dataset.shape, dataset.dtype
    if plist.get_external_count() or plist.get_layout() == h5py.h5d.VIRTUAL:
        raise BadFile(f"{path} is refused: {name!r} has external or virtual storage")
    if plist.get_layout() == h5py.h5d.CHUNKED:
        chunk = plist.get_chunk()
        needed = math.prod(
            -(-size // part) for size, part in zip(shape, chunk, strict=True)
        )
        complete = (
            dataset.get_num_chunks() == needed
            and 8 * math.prod(chunk) <= _MAX_CHUNK_BYTES
        )
    else:
        complete = dataset.get_storage_size() >= math.prod(shape) * dtype.itemsize
    if not complete:
        raise BadFile(
            f"{path} is damaged: {name!r} is incomplete, with less data than its shape {shape} declares"
        )
    # h5py spells the native byte order out, which takes numpy off its fast paths.
    return Stored(dataset, shape, np.dtype(dtype.str), plist)
