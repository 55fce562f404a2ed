"""A recording's data, which look the same in memory and on disk."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.parallel import ordered_map
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.schema import CHANNELS, COUNTERS, FIELDS
from tmpb_probe.recording.sources import Source, piece_rows

Outcome = TypeVar("Outcome")
PathLike = str | os.PathLike[str]


class RunData:
    """`run["td_error"]` reads a whole dataset; `read` and `map_blocks` read a part."""

    def __init__(
        self, header: Header, datasets: Mapping[str, Source], path: Path | None = None
    ) -> None:
        self.header = header
        self.path = path
        self.settings = header.settings | header.labels  # for people, never for code
        self.labels = header.labels
        self.seed = header.seed
        self.status = header.status
        self.command = header.command
        self.versions = header.versions
        self.doors = list(header.task.doors)
        self.every = header.every
        self.shapes = {
            name: datasets[name].shape
            for name in FIELDS
            if name in datasets and name not in COUNTERS
        }
        self.steps = self.shapes["reward"][0]
        self._datasets = datasets

    def __contains__(self, name: str) -> bool:
        return name in self.shapes

    def __getitem__(self, name: str) -> Array:
        return self.read(name, slice(None))

    def require(self, *names: str) -> None:
        """Raise `Undefined`, with the way to get it, for a dataset that is absent."""
        for name in names:
            if name not in self:
                raise Undefined(self._why_absent(name))

    def _why_absent(self, name: str) -> str:
        for channel, members in CHANNELS.items():
            if name in members and channel not in self.header.channels:
                wanted = ",".join([*self.header.channels, channel])
                return f"`{name}` was not recorded; record with --channels {wanted}"
        return f"this recording has no `{name}`"

    def _source(self, name: str) -> Source:
        self.require(name)
        if not self._datasets:
            raise BadInput("the recording is closed; open it again with tp.load")
        return self._datasets[name]

    def read(self, name: str, rows: slice) -> Array:
        """A slice of a dataset's rows."""
        source = self._source(name)
        start, stop, stride = rows.indices(source.shape[0])
        if stride < 0:
            raise BadInput("rows can be read forwards only")
        return source[start:stop][::stride]

    def take(self, name: str, rows: Array) -> Array:
        """Chosen rows, in any order. Each block of the dataset is read once."""
        source = self._source(name)
        if isinstance(source, np.ndarray):
            return np.asarray(source[rows])
        taken = np.empty((len(rows), *source.shape[1:]), source.dtype)
        length = piece_rows(source.shape, source.dtype.itemsize)
        blocks = rows // length
        order = np.argsort(blocks, kind="stable")
        edges = np.flatnonzero(np.diff(blocks[order], prepend=-1, append=-1))
        for first, last in pairwise(edges):
            places = order[first:last]
            start = int(blocks[places[0]]) * length
            taken[places] = source[start : start + length][rows[places] - start]
        return taken

    def map_blocks(
        self, name: str, rows: slice, function: Callable[[slice, Array], Outcome]
    ) -> Iterator[Outcome]:
        """`function(rows, block)` for consecutive blocks of a dataset, on all cores."""
        source = self._source(name)
        start, stop, _ = rows.indices(source.shape[0])
        if start >= stop:
            return iter(())
        length = piece_rows(source.shape, source.dtype.itemsize)
        inner_edges = range(start - start % length + length, stop, length)
        blocks = [slice(*ends) for ends in pairwise([start, *inner_edges, stop])]
        return ordered_map(lambda block: function(block, source[block]), blocks)

    @cached_property
    def episode_starts(self) -> Array:
        """The first step of each episode, then the number of steps."""

        def starts_in(rows: slice, t: Array) -> Array:
            return np.asarray(rows.start + np.flatnonzero(t == 0))

        starts = self.map_blocks("t", slice(None), starts_in)
        return np.concatenate([*starts, [self.steps]])

    @property
    def episodes(self) -> int:
        """How many episodes began."""
        return len(self.episode_starts) - 1

    def weights_at(self, episode: int = -1) -> Array:
        """The weights after that many episodes: 0 is the start and −1 the end."""
        self.require("weights")
        wanted = episode
        if episode < 0:
            wanted += self.episodes + 1
        snapshots = self["snapshot"]
        rows = np.flatnonzero(snapshots == wanted)
        if not len(rows):
            nearest = snapshots[np.abs(snapshots - wanted).argmin()]
            raise Undefined(
                f"there are no weights for episode {episode}; the nearest that were "
                f"kept are for episode {nearest}, and the channel `weights` with "
                "--every 1 keeps all"
            )
        return self.take("weights", rows[-1:]).ravel()
