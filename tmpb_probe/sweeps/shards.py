"""Splitting a grid into shards, and running one. A shard needs nothing but itself, so it runs anywhere."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tmpb_probe import __version__
from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.learning.backends import Backend, backend_for
from tmpb_probe.learning.trainer import Trainer
from tmpb_probe.parallel import check_stop
from tmpb_probe.recording.capture import Capture
from tmpb_probe.recording.reader import Recording
from tmpb_probe.recording.schema import DEFAULT_CHANNELS, checked_channels
from tmpb_probe.recording.writer import Writer
from tmpb_probe.settings import Settings
from tmpb_probe.sweeps.grid import Grid, ProbeFunction
from tmpb_probe.tasks.base import Episodes

SHARD_SECONDS = 0.25
_SHARD_BYTES = 48 << 20


class Shard(NamedTuple):
    """Some cells of one task, and some seeds. The cells share each seed's draws."""

    numbers: list[int]
    cells: list[Settings]
    seeds: range
    probes: dict[str, ProbeFunction]
    checkpoints: int
    seconds: float  # a rough guess, which only balances the work
    version: str = __version__


class _Backends(dict[Any, Backend]):
    def of(self, cell: Settings) -> Backend:
        key = cell.model, cell.hidden, cell.encoding
        return self[key] if key in self else self.setdefault(key, backend_for(cell))


def run_seconds(cell: Settings, length: int, recorded: bool = False) -> float:
    """Roughly how long one run takes, with `length` weights."""
    dense_steps = cell.task.typical_steps * (1 if cell.rule == "td-lambda" or cell.clip else 0.25)
    per_episode = 3e-10 * length * dense_steps * (1 if cell.opt == "sgd" else 2.5)
    per_episode += 1e-6 * cell.task.typical_steps * recorded
    return cell.episodes * (per_episode if isinstance(cell.model, str) else 2e-4 * cell.task.typical_steps)


def plan(grid: Grid) -> list[Shard]:
    """Depends on the grid alone, so that a sweep resumes with any number of jobs."""
    backends, groups = _Backends(), defaultdict(list)
    for number, cell in enumerate(grid.cells):
        groups[cell.task, cell.episodes, backends.of(cell).length, cell.rule, cell.opt].append(number)
    seconds = {key: run_seconds(grid.cells[group[0]], key[2], bool(grid.probes)) for key, group in groups.items()}
    draws = {key: 2e-5 + key[1] * key[0].typical_steps * key[0].seconds_per_step for key in groups}
    total = len(grid.seeds) * sum(seconds[key] * len(group) + draws[key] for key, group in groups.items())
    target = min(SHARD_SECONDS, max(SHARD_SECONDS / 25, total / 24))

    shards = []
    for key, group in groups.items():
        most_runs = max(1, _SHARD_BYTES // (32 * key[2] + 8 * (2 + grid.checkpoints) * key[0].state_count))
        # Enough cells to spread the cost of the draws, and enough seeds to spread that of each call.
        cells = min(len(group), most_runs, max(1, int(80 * draws[key] / seconds[key])))
        per_seed = draws[key] + cells * seconds[key]
        seeds = max(1, min(most_runs // cells, int(target / per_seed)))
        for part in _even_parts(len(group), cells):
            members = [grid.cells[number] for number in group[part]]
            for chosen in (grid.seeds[rows] for rows in _even_parts(len(grid.seeds), seeds)):
                cost = len(chosen) * (draws[key] + len(members) * seconds[key])
                shards.append(Shard(group[part], members, chosen, grid.probes, grid.checkpoints, cost))
    return shards


def _even_parts(count: int, most: int) -> Iterator[slice]:
    parts = math.ceil(count / most)
    return (slice(k * count // parts, (k + 1) * count // parts) for k in range(parts))


def checkpoint_episodes(episodes: int, checkpoints: int) -> list[int]:
    return [episodes * k // checkpoints for k in range(1, checkpoints + 1)]


def run_shard(shard: Shard) -> dict[str, Array]:
    """Arrays of cell × seed × …"""
    if shard.version != __version__:
        raise BadInput(f"a worker runs tmpb-probe {__version__}, but the sweep was started with {shard.version}")
    backends = _Backends()
    first_weights = {id(b): b.first_weights(shard.seeds) for b in {backends.of(cell) for cell in shard.cells}}
    cells = [_CellRuns(cell, backends.of(cell), first_weights[id(backends.of(cell))], shard) for cell in shard.cells]
    for episodes in shard.cells[0].task.episodes(shard.seeds, shard.cells[0].episodes):
        for cell in cells:
            cell.train(episodes)
    results = [cell.results() for cell in cells]
    arrays = {name: np.array([result[name] for result in results]) for name in results[0]}
    return arrays | _probe_metrics(shard, backends, arrays["diverged"]) if shard.probes else arrays


class _CellRuns:
    def __init__(self, cell: Settings, backend: Backend, first_weights: Array, shard: Shard) -> None:
        self._cell, self._done = cell, 0
        self._every_error = not cell.task.doors  # with no doors to rank, the error is the result
        self._trainer = Trainer(cell, backend, first_weights, self._every_error)
        self._stops = checkpoint_episodes(cell.episodes, shard.checkpoints)
        self._stride = max(1, int(cell.episodes * SHARD_SECONDS / run_seconds(cell, backend.length) / len(shard.seeds)))
        self._checkpoints: list[Array] = []

    def train(self, episodes: Episodes) -> None:
        if not self._done:
            self._trainer.train(episodes.between(0, 0))
            self._first_error = self._error()
        start, stop = self._done, self._done + episodes.order.shape[1]
        inside = (edge for edge in self._stops if start < edge < stop)
        for edge in sorted({*inside, *range(start + 2 * self._stride, stop, self._stride), stop}):
            check_stop()
            self._trainer.train(episodes.between(self._done - start, edge - start))
            self._done = edge
            if edge in self._stops:
                self._checkpoints.append(self._values(self._trainer.failed()))

    def _values(self, failed: Array) -> Array:
        values = np.full((len(failed), self._cell.task.state_count), np.nan)
        values[:, self._trainer.surveyed] = np.where(failed[:, None], np.nan, self._trainer.runs.values)
        return values[:, self._cell.task.watched_states()]

    def _error(self) -> Array:
        with np.errstate(all="ignore"):
            error: Array = np.sqrt(np.square(self._trainer.runs.values - self._trainer.true_values).mean(1))
        return error

    def results(self) -> dict[str, Array]:
        failed = self._trainer.failed()
        results = {"value": self._values(failed), "diverged": failed, "first_rms_error": self._first_error}
        results["rms_error"] = np.where(failed, np.nan, self._error())
        if self._every_error:
            results["mean_rms_error"] = np.where(failed, np.nan, self._trainer.runs.error_sum / self._cell.episodes)
        return results | ({"checkpoint_value": np.stack(self._checkpoints, 1)} if self._stops else {})


def _probe_metrics(shard: Shard, backends: _Backends, diverged: Array) -> dict[str, Array]:
    channels = checked_channels(
        c for probe in shard.probes.values() for c in getattr(probe, "channels", DEFAULT_CHANNELS)
    )
    metrics: dict[str, Array] = defaultdict(lambda: np.full(diverged.shape, np.nan))
    for column, seed in enumerate(shard.seeds):
        drawn = list(shard.cells[0].task.episodes([seed], shard.cells[0].episodes))
        for row in np.flatnonzero(~diverged[:, column]):
            cell, writer = shard.cells[row], Writer()
            header = Capture(cell, backends.of(cell), seed, channels, 1).run(writer, drawn=drawn)
            run = Recording(header, writer.finish(header), model=None if isinstance(cell.model, str) else cell.model)
            for name, probe in shard.probes.items():
                outcome = getattr(probe, "metrics_of", probe)(run)
                found = getattr(outcome, "metrics", outcome)
                for metric, value in (found if isinstance(found, Mapping) else {"value": found}).items():
                    stored = re.sub(r"\W", "_", f"{name}_{metric}")
                    metrics[f"probe:{stored}"][row, column] = _as_number(name, metric, value)
                    if isinstance(value, bool | np.bool_):
                        metrics[f"flag:{stored}"][row, column] = 1
    return metrics


def _as_number(probe: str, metric: str, value: Any) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError):
        raise BadInput(f"the probe {probe} must give one number or None for {metric!r}, not {value!r}") from None
