"""The HDF5 attributes that recordings and sweeps share."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py

from tmpb_probe.errors import BadFile

FORMAT_VERSION = 2

_PLAIN = ("kind", "status", "command")
_JSON = ("settings", "details", "versions")


@dataclass(frozen=True)
class Attributes:
    """Each kind of file has a typed header, which alone reads `details`."""

    kind: str
    status: str
    seed: int | None
    command: str
    settings: dict[str, Any]
    details: dict[str, Any]
    versions: dict[str, str]
    format_version: int = FORMAT_VERSION


def set_text(owner: Any, name: str, text: str) -> None:
    """Store text at a fixed length, which puts it in checksummed metadata."""
    data = text.encode(errors="backslashreplace")
    owner.attrs.create(name, data, dtype=h5py.string_dtype(length=max(1, len(data))))


def write_attributes(file: h5py.File, attributes: Attributes) -> None:
    """Store the attributes, with a checksum of their texts."""
    file.attrs["format_version"] = FORMAT_VERSION
    if attributes.seed is not None:
        file.attrs["seed"] = attributes.seed
    for name in _PLAIN:
        set_text(file, name, getattr(attributes, name))
    for name in _JSON:
        set_text(file, name, json.dumps(getattr(attributes, name), allow_nan=False))
    stored = b"".join(file.attrs[name] for name in _PLAIN + _JSON)
    file.attrs["checksum"] = zlib.crc32(stored)


def refuse_newer(format_version: int, path: Path) -> None:
    """Refuse a file that a later release wrote in a later format."""
    if format_version > FORMAT_VERSION:
        raise BadFile(
            f"{path} has format {format_version}, newer than the format "
            f"{FORMAT_VERSION} that this version reads; upgrade tmpb-probe"
        )


def read_attributes(file: h5py.File, path: Path) -> Attributes:
    """The attributes of a file that is ours, not too new, and matches its checksum."""
    stored = dict(file.attrs)
    refuse_newer(stored.get("format_version", 0), path)
    if "format_version" not in stored or "kind" not in stored:
        raise BadFile(f"{path} is an HDF5 file, but not one that tmpb-probe wrote")

    texts = {name: _text(stored[name]) for name in _PLAIN + _JSON}
    if zlib.crc32("".join(texts.values()).encode()) != stored["checksum"]:
        raise BadFile(f"{path} is damaged: its attributes do not match their checksum")
    return Attributes(
        kind=texts["kind"],
        status=texts["status"],
        seed=int(stored["seed"]) if "seed" in stored else None,
        command=texts["command"],
        settings=json.loads(texts["settings"]),
        details=json.loads(texts["details"]),
        versions=json.loads(texts["versions"]),
        format_version=int(stored["format_version"]),
    )


def _text(stored: str | bytes) -> str:
    if isinstance(stored, bytes):
        return stored.decode()
    return stored
