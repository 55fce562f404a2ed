"""Blocks of rows go in; a recording, in memory or in a file, comes out."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.parallel import Pool
from tmpb_probe.recording.chunks import ChunkWriter
from tmpb_probe.recording.container import (
    creating,
    name_dimensions,
    set_text,
    write_attributes,
)
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.schema import AS_GIVEN, FIELDS, dims_of


class Writer:
    """Keeps the rows in memory."""

    block_bytes = 1 << 29  # joining blocks costs as much as filling them

    def __init__(self) -> None:
        self._blocks: dict[str, list[Array]] = {}

    def append(self, block: Mapping[str, Any]) -> None:
        for name, rows in block.items():
            self._append(
                name,
                np.asarray(
                    rows, None if FIELDS[name].dtype == AS_GIVEN else FIELDS[name].dtype
                ),
            )

    def _append(self, name: str, rows: Array) -> None:
        self._blocks.setdefault(name, []).append(rows)

    def finish(self, header: Header) -> dict[str, Array]:
        """Store the header, and return whatever arrays stayed in memory."""
        arrays = {}
        while self._blocks:
            name, blocks = self._blocks.popitem()
            arrays[name] = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        return arrays


class FileWriter(Writer):
    block_bytes = 16 << 20

    def __init__(self, file: h5py.File, pool: Pool) -> None:
        self._file, self._pool = file, pool
        self._datasets: dict[str, ChunkWriter] = {}

    def _append(self, name: str, rows: Array) -> None:
        if name not in self._datasets:
            self._datasets[name] = ChunkWriter(self._file, name, rows, self._pool)
        self._datasets[name].append(rows)

    def finish(self, header: Header) -> dict[str, Array]:
        thinned = "kept_step" in self._datasets
        datasets = {name: writer.close() for name, writer in self._datasets.items()}
        for name in list(datasets):
            for dim, length in zip(
                dims_of(name, thinned), datasets[name].shape, strict=True
            ):
                if dim not in datasets:
                    for span in spans(0, length, 8) if length else [slice(0, 0)]:
                        self.append({dim: np.arange(span.start, span.stop)})
                    datasets[dim] = self._datasets[dim].close()
        for name, dataset in datasets.items():
            set_text(dataset, "description", FIELDS[name].description)
        name_dimensions(self._file, {name: dims_of(name, thinned) for name in datasets})
        write_attributes(self._file, header.to_attributes())
        return {}


@contextmanager
def writing(target: Path | None, force: bool, rescue: bool = False) -> Iterator[Writer]:
    if target is None:
        yield Writer()
        return
    with creating(target, force, rescue) as file, Pool() as pool:
        yield FileWriter(file, pool)
