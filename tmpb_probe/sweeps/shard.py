"""A part of a sweep. It needs nothing but itself, so it runs anywhere."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tmpb_probe import __version__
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


@dataclass(frozen=True)
class Shard:
    """Some cells of one task, and some seeds. The cells share each seed's draws."""

    numbers: list[int]  # of the cells, within their grid
    cells: list[Settings]
    seeds: range
    probes: dict[str, ProbeFunction]
    checkpoints: int
    seconds: float  # a rough guess, which only balances the work
    version: str = __version__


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
    backends = Backends()
    metrics = Metrics(shard.probes, (len(shard.cells), len(shard.seeds)))
    arrays = _train(shard, backends)
    if shard.probes:
        for column, seed in enumerate(shard.seeds):
            drawn = list(shard.cells[0].task.episodes([seed], shard.cells[0].episodes))
            for row, cell in enumerate(shard.cells):
                writer = Writer()
                capture = Capture(cell, backends.of(cell), seed, metrics.channels, 1)
                header = capture.run(writer, drawn=drawn)
                run = Recording(header, writer.finish(header), model=cell.module)
                if run.status == "finished":
                    metrics.measure(run, (row, column))
    return ShardResult(arrays, metrics.values, sorted(metrics.yes_or_no), processor())


def _train(shard: Shard, backends: Backends) -> dict[str, Array]:
    first_weights: dict[Backend, Array] = {}
    cells = []
    for cell in shard.cells:
        backend = backends.of(cell)
        if backend not in first_weights:
            first_weights[backend] = backend.first_weights(shard.seeds)
        cells.append(
            CellRuns(
                cell, backend, first_weights[backend], shard.seeds, shard.checkpoints
            )
        )
    first = shard.cells[0]
    for episodes in first.task.episodes(shard.seeds, first.episodes):
        for runs in cells:
            runs.train(episodes)
    results = [runs.results() for runs in cells]
    return {name: np.array([result[name] for result in results]) for name in results[0]}
