"""A recording, which looks the same in memory and on disk."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadFile, BadInput, Undefined, import_extra
from tmpb_probe.parallel import ordered_map
from tmpb_probe.recording import format_1
from tmpb_probe.recording.chunks import ChunkReader, chunk_rows
from tmpb_probe.recording.container import CheckedFile, reading
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.schema import CHANNELS, COUNTERS, FIELDS, REQUIRED, dims_of

Outcome = TypeVar("Outcome")
PathLike = str | os.PathLike[str]


class RunData:
    """One run. `run["td_error"]` reads a whole dataset; `read` and `map_blocks` read a part at a time."""

    def __init__(
        self,
        header: Header,
        arrays: Mapping[str, Array | ChunkReader],
        path: Path | None = None,
    ):
        self.header = header
        self.path = path
        self.settings = header.settings | header.labels
        self.labels = header.labels
        self.seed = header.seed
        self.status = header.status
        self.command = header.command
        self.versions = header.versions
        self.doors = list(header.task.doors)
        self.every = header.every
        self.shapes = {
            name: arrays[name].shape
            for name in FIELDS
            if name in arrays and name not in COUNTERS
        }
        self.steps: int = self.shapes["reward"][0]
        self._arrays = arrays

    def __contains__(self, name: str) -> bool:
        return name in self.shapes

    def __getitem__(self, name: str) -> Array:
        return self.read(name, slice(None))

    def __repr__(self) -> str:
        settings = ", ".join(
            f"{name}={value}"
            for name, value in self.settings.items()
            if value is not None
        )
        return f"<Recording {self.path or 'in memory'}: {self.steps:,} steps, {self.status}, seed={self.seed}, {settings}>"

    def require(self, *names: str) -> None:
        for name in names:
            if name in self:
                continue
            channel = next(
                (channel for channel, members in CHANNELS.items() if name in members),
                None,
            )
            if channel and channel not in self.header.channels:
                wanted = ",".join([*self.header.channels, channel])
                raise Undefined(
                    f"`{name}` was not recorded; record with --channels {wanted}"
                )
            raise Undefined(f"this recording has no `{name}`")

    def read(self, name: str, rows: slice) -> Array:
        self.require(name)
        first, last, stride = rows.indices(self.shapes[name][0])
        if stride < 0:
            raise BadInput("rows can be read forwards only")
        return self._arrays[name][first:last][::stride]

    def take(self, name: str, rows: Array) -> Array:
        """Chosen rows, in any order. Each chunk is read once."""
        self.require(name)
        out = np.empty((len(rows), *self.shapes[name][1:]), self._arrays[name].dtype)
        size = self._block_rows(name)
        for block in np.unique(rows // size):
            inside = rows // size == block
            out[inside] = self.read(name, slice(block * size, (block + 1) * size))[
                rows[inside] % size
            ]
        return out

    def map_blocks(
        self, name: str, rows: slice, function: Callable[[slice, Array], Outcome]
    ) -> Iterator[Outcome]:
        """`function(rows, block)` for consecutive blocks of a dataset's rows, on all cores."""
        self.require(name)
        start, stop, _ = rows.indices(self.shapes[name][0])
        size = self._block_rows(name)
        edges = (
            [start, *range(start - start % size + size, stop, size), stop]
            if start < stop
            else []
        )
        return ordered_map(
            lambda rows: function(rows, self.read(name, rows)),
            [slice(*e) for e in pairwise(edges)],
        )

    def _block_rows(self, name: str) -> int:
        return chunk_rows(self.shapes[name], self._arrays[name].dtype.itemsize)

    @cached_property
    def episode_starts(self) -> Array:
        """The first step of each episode, then the number of steps."""
        starts = self.map_blocks(
            "t", slice(None), lambda rows, t: rows.start + np.flatnonzero(t == 0)
        )
        return np.concatenate([*starts, [self.steps]])

    @property
    def episodes(self) -> int:
        return len(self.episode_starts) - 1

    def weights_at(self, episode: int = -1) -> Array:
        """The weights after that many episodes: 0 is the start and −1 the end."""
        self.require("weights")
        rows = np.flatnonzero(
            self["snapshot"]
            == (episode + self.episodes + 1 if episode < 0 else episode)
        )
        if not len(rows):
            kept = (
                f"every {self.every} episodes and the last"
                if self.every > 1
                else f"episodes 0 to {self.episodes}"
            )
            raise Undefined(
                f"there are no weights for episode {episode}; the recording has them for {kept}"
            )
        return self.take("weights", rows).ravel()

    def to_dataframe(self) -> Any:
        """One row a step."""
        names = [name for name in self.shapes if FIELDS[name].dims == ("step",)]
        return (
            import_extra("pandas", "xarray")
            .DataFrame({name: self[name] for name in names})
            .rename_axis("step")
        )


def read_file(path: Path) -> tuple[Header, Mapping[str, Array | ChunkReader]]:
    file = CheckedFile(path, "recording")
    arrays = {name: ChunkReader(file, name) for name in file.datasets if name in FIELDS}
    lengths = {name: array.shape[0] for name, array in arrays.items() if array.shape}
    for name in (*REQUIRED, *arrays):
        expected = tuple(
            lengths.get(dim) for dim in dims_of(name, "kept_step" in arrays)
        )
        if (
            name not in arrays
            or arrays[name].shape != expected
            or arrays[name].dtype.kind not in "iufb"
        ):
            raise BadFile(
                f"{path} is damaged: `{name}` is missing, or its shape or type does not fit the rest"
            )
    with reading(path):
        if file.attributes.format_version == 1:
            return format_1.header_of(file.attributes, arrays), arrays
        return Header.from_attributes(file.attributes), arrays
