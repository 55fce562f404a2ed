"""Putting the results of a grid's shards together as a `Sweep`."""

from functools import cache

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.cell_runs import checkpoint_episodes
from tmpb_probe.recording.versions import versions
from tmpb_probe.settings import public_name
from tmpb_probe.sweeps.grid import Grid
from tmpb_probe.sweeps.schema import FIELDS
from tmpb_probe.sweeps.shard import Shard, ShardResult
from tmpb_probe.sweeps.store import Sweep
from tmpb_probe.tasks.base import Task


class Gathered:
    """What a grid's shards have given so far, as cell × seed × …"""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.processors: set[str] = set()
        self._arrays: dict[str, Array] = {}
        self._metrics: dict[str, Array] = {}
        self._yes_or_no: set[str] = set()

    def add(self, shard: Shard, result: ShardResult) -> None:
        """Take in one shard."""
        self._place(self._arrays, shard, result.arrays)
        self._place(self._metrics, shard, result.metrics)
        self._yes_or_no.update(result.yes_or_no)
        self.processors.add(result.processor)

    def _place(
        self, whole: dict[str, Array], shard: Shard, parts: dict[str, Array]
    ) -> None:
        first_column = shard.seeds.start - self.grid.seeds.start
        columns = slice(first_column, first_column + len(shard.seeds))
        for name, part in parts.items():
            if name not in whole:
                shape = (len(self.grid.cells), len(self.grid.seeds), *part.shape[2:])
                whole[name] = np.full(shape, np.nan, part.dtype)
            whole[name][shard.numbers, columns] = part

    def as_sweep(self, grid: Grid) -> Sweep:
        """The sweep of this grid, or of one that it includes."""
        axes = {public_name(name): values for name, values in grid.axes.items()}
        metrics = self._metrics if grid.probes else {}
        by_cell = {
            name: array
            for name, array in self._arrays.items()
            if grid.checkpoints or "checkpoint" not in FIELDS[name].dims
        }
        by_cell |= _known_without_training(grid) | metrics
        arrays = {
            name: array.reshape(*grid.shape, *array.shape[1:])
            for name, array in by_cell.items()
        }
        first = grid.cells[0]
        processors = " and ".join(sorted(self.processors))
        return Sweep(
            arrays=arrays,
            axes=axes,
            settings=grid.settings,
            doors=list(grid.task.doors),
            contrast=first.task.facts(first.gamma).contrast,
            seed=grid.seeds.start,
            probes=list(grid.probes),
            metrics=list(metrics),
            yes_or_no=sorted(self._yes_or_no & metrics.keys()),
            command=grid.command(),
            versions=versions("numba") | {"processor": processors},
        )


def _known_without_training(grid: Grid) -> dict[str, Array]:
    @cache
    def true_values(task: Task, gamma: float) -> Array:
        values: Array = task.true_values(gamma)[task.watched_states()]
        return values

    known = {
        "true_value": np.array([true_values(c.task, c.gamma) for c in grid.cells]),
    }
    if grid.checkpoints:
        known["checkpoint_episode"] = np.array(
            [checkpoint_episodes(c.episodes, grid.checkpoints) for c in grid.cells]
        )
    return known
