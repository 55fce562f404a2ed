"""A part of a sweep. It needs nothing but itself, so it runs anywhere."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tmpb_probe.agents.backend_choice import backend_for
from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.learning.backends import Backend
from tmpb_probe.learning.capture import Capture
from tmpb_probe.learning.cell_runs import CellRuns
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.recording.versions import processor
from tmpb_probe.recording.writer import Writer
from tmpb_probe.settings import Settings
from tmpb_probe.sweeps.probing import Metrics, ProbeFunction
from tmpb_probe.tasks.base import Episodes
from tmpb_probe.version import __version__

BySeed = dict[str, Array]  # one cell's arrays, each seed × …


@dataclass(frozen=True)
class Shard:
    """Some cells of one task, and some seeds. The cells share each seed's draws."""

    numbers: list[int]  # of the cells, within their grid
    cells: list[Settings]
    seeds: range
    probes: dict[str, ProbeFunction]
    checkpoints: int
    choices: bool  # whether to count the doors that are chosen
    seconds: float  # a rough guess, which only balances the work
    version: str = __version__

    def draw(self, seeds: Sequence[int]) -> Iterator[Episodes]:
        """Those seeds' episodes, which are the same in all of its cells."""
        cell = self.cells[0]
        return cell.task.episodes(seeds, cell.episodes)


class ShardResult(NamedTuple):
    """The arrays and metrics are cell × seed × …"""

    arrays: dict[str, Array]
    metrics: dict[str, Array]
    yes_or_no: list[str]  # the metrics that are 1 or 0
    processor: str


class Backends:
    """One backend for all the cells that have the same model."""

    def __init__(self) -> None:
        self._made: dict[tuple[Any, ...], Backend] = {}

    def of(self, cell: Settings) -> Backend:
        """The backend that trains this cell."""
        model = cell.model, cell.hidden, cell.activation, cell.encoding
        if model not in self._made:
            self._made[model] = backend_for(cell)
        return self._made[model]


def run_shard(shard: Shard) -> ShardResult:
    """Train, and probe, each of its runs."""
    if shard.version != __version__:
        raise BadInput(
            f"a worker runs tmpb-probe {__version__}, "
            f"but the sweep was started with {shard.version}"
        )
    metrics = Metrics(shard.probes, (len(shard.cells), len(shard.seeds)))
    by_cell = _record_and_probe(shard, metrics) if shard.probes else _train(shard)
    arrays = {name: np.array([cell[name] for cell in by_cell]) for name in by_cell[0]}
    return ShardResult(arrays, metrics.values, sorted(metrics.yes_or_no), processor())


def _train(shard: Shard) -> list[BySeed]:
    """All seeds of a cell at once, keeping only what the sweep holds."""
    backends = Backends()
    first_weights: dict[Backend, Array] = {}
    cells = []
    for cell in shard.cells:
        backend = backends.of(cell)
        if backend not in first_weights:
            first_weights[backend] = backend.first_weights(shard.seeds)
        weights = first_weights[backend]
        cells.append(
            CellRuns(
                cell, backend, weights, shard.seeds, shard.checkpoints, shard.choices
            )
        )
    for episodes in shard.draw(shard.seeds):
        for runs in cells:
            runs.train(episodes)
    return [runs.results() for runs in cells]


def _record_and_probe(shard: Shard, metrics: Metrics) -> list[BySeed]:
    """One run at a time, so that one recording is in memory."""
    backends = Backends()
    results: list[list[BySeed]] = [[] for _ in shard.cells]
    for column, seed in enumerate(shard.seeds):
        drawn = list(shard.draw([seed]))
        for row, cell in enumerate(shard.cells):
            capture = Capture(
                cell,
                backends.of(cell),
                seed,
                metrics.channels,
                every=1,
                checkpoints=shard.checkpoints,
                choices=shard.choices,
            )
            writer = Writer()
            header = capture.run(writer, drawn=drawn)
            results[row].append(capture.results())
            if header.status == "finished":
                run = Recording(header, writer.finish(header), model=cell.module)
                metrics.measure(run, (row, column))
    return [_joined(seeds) for seeds in results]


def _joined(seeds: list[BySeed]) -> BySeed:
    return {name: np.concatenate([seed[name] for seed in seeds]) for name in seeds[0]}
