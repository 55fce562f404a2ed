"""Blocks of rows go in; a recording, in memory or in a file, comes out."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.parallel import Pool
from tmpb_probe.recording.attributes import set_text, write_attributes
from tmpb_probe.recording.chunks import ChunkWriter
from tmpb_probe.recording.container import creating, name_dimensions
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.schema import FIELDS, as_stored, dims_of


class Writer:
    """Keeps the rows in memory."""

    block_bytes = 1 << 29  # joining blocks costs as much as filling them

    def __init__(self) -> None:
        self._blocks: dict[str, list[Array]] = {}

    def append(self, block: Mapping[str, Any]) -> None:
        """Add rows to each of the named datasets."""
        for name, rows in block.items():
            self._append(name, as_stored(name, rows))

    def _append(self, name: str, rows: Array) -> None:
        self._blocks.setdefault(name, []).append(rows)

    def finish(self, header: Header) -> dict[str, Array]:
        """Store the header, and return whatever arrays stayed in memory."""
        arrays = {}
        while self._blocks:  # one at a time, so that only one is held twice
            name, blocks = self._blocks.popitem()
            arrays[name] = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        return arrays


class FileWriter(Writer):
    """Writes the rows to an open HDF5 file."""

    block_bytes = 16 << 20

    def __init__(self, file: h5py.File, pool: Pool) -> None:
        self._file = file
        self._pool = pool
        self._writers: dict[str, ChunkWriter] = {}

    def _append(self, name: str, rows: Array) -> None:
        self._writer(name, rows).append(rows)

    def append_chunk(self, name: str, like: Array, encoded: bytes) -> None:
        """Add a compressed chunk to a dataset that so far has whole chunks only."""
        self._writer(name, like).append_chunk(encoded)

    def _writer(self, name: str, like: Array) -> ChunkWriter:
        if name not in self._writers:
            self._writers[name] = ChunkWriter(self._file, name, like, self._pool)
        return self._writers[name]

    def finish(self, header: Header) -> dict[str, Array]:
        thinned = "kept_step" in self._writers
        datasets = {name: writer.close() for name, writer in self._writers.items()}
        for name, dataset in list(datasets.items()):
            for dim, length in zip(dims_of(name, thinned), dataset.shape, strict=True):
                if dim not in datasets:
                    datasets[dim] = self._counter(dim, length)

        for name, dataset in datasets.items():
            set_text(dataset, "description", FIELDS[name].description)
        name_dimensions(self._file, {name: dims_of(name, thinned) for name in datasets})
        write_attributes(self._file, header.to_attributes())
        return {}

    def _counter(self, dim: str, length: int) -> h5py.Dataset:
        """0, 1, 2, … along a dimension: xarray needs a scale on every axis."""
        writer = ChunkWriter(self._file, dim, np.arange(0), self._pool)
        for span in spans(0, length, 8):
            writer.append(np.arange(span.start, span.stop))
        return writer.close()


@contextmanager
def writing_file(
    target: Path, force: bool, rescue: bool = False
) -> Iterator[FileWriter]:
    """A writer to a file, which appears once the block has ended well."""
    with creating(target, force, rescue) as file, Pool() as pool:
        yield FileWriter(file, pool)


def writing(target: Path | None, force: bool) -> AbstractContextManager[Writer]:
    """A writer to the target or, if there is none, to memory."""
    if target is None:
        return nullcontext(Writer())
    return writing_file(target, force)
