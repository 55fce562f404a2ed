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
from tmpb_probe.learning.capture import Capture
from tmpb_probe.learning.cell_runs import CellRuns, run_seconds
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.recording.schema import DEFAULT_CHANNELS, checked_channels
from tmpb_probe.recording.writer import Writer
from tmpb_probe.settings import Settings
from tmpb_probe.sweeps.grid import Grid, ProbeFunction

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


def plan(grid: Grid) -> list[Shard]:
    """Depends on the grid alone, so that a sweep resumes with any number of jobs."""
    backends, groups = _Backends(), defaultdict(list)
    for number, cell in enumerate(grid.cells):
        groups[
            cell.task, cell.episodes, backends.of(cell).length, cell.rule, cell.opt
        ].append(number)
    seconds = {
        key: run_seconds(grid.cells[group[0]], key[2], bool(grid.probes))
        for key, group in groups.items()
    }
    draws = {
        key: 2e-5 + key[1] * key[0].typical_steps * key[0].seconds_per_step
        for key in groups
    }
    total = len(grid.seeds) * sum(
        seconds[key] * len(group) + draws[key] for key, group in groups.items()
    )
    target = min(SHARD_SECONDS, max(SHARD_SECONDS / 25, total / 24))

    shards = []
    for key, group in groups.items():
        most_runs = max(
            1,
            _SHARD_BYTES
            // (32 * key[2] + 8 * (2 + grid.checkpoints) * key[0].state_count),
        )
        # Enough cells to spread the cost of the draws, and enough seeds to spread that of each call.
        cells = min(len(group), most_runs, max(1, int(80 * draws[key] / seconds[key])))
        per_seed = draws[key] + cells * seconds[key]
        seeds = max(1, min(most_runs // cells, int(target / per_seed)))
        for part in _even_parts(len(group), cells):
            members = [grid.cells[number] for number in group[part]]
            for chosen in (
                grid.seeds[rows] for rows in _even_parts(len(grid.seeds), seeds)
            ):
                cost = len(chosen) * (draws[key] + len(members) * seconds[key])
                shards.append(
                    Shard(
                        group[part],
                        members,
                        chosen,
                        grid.probes,
                        grid.checkpoints,
                        cost,
                    )
                )
    return shards


def _even_parts(count: int, most: int) -> Iterator[slice]:
    parts = math.ceil(count / most)
    return (slice(k * count // parts, (k + 1) * count // parts) for k in range(parts))


def run_shard(shard: Shard) -> dict[str, Array]:
    """Arrays of cell × seed × …"""
    if shard.version != __version__:
        raise BadInput(
            f"a worker runs tmpb-probe {__version__}, but the sweep was started with {shard.version}"
        )
    backends = _Backends()
    first_weights = {
        id(b): b.first_weights(shard.seeds)
        for b in {backends.of(cell) for cell in shard.cells}
    }
    cells = [
        CellRuns(
            cell,
            backends.of(cell),
            first_weights[id(backends.of(cell))],
            shard.seeds,
            shard.checkpoints,
        )
        for cell in shard.cells
    ]
    for episodes in shard.cells[0].task.episodes(shard.seeds, shard.cells[0].episodes):
        for cell in cells:
            cell.train(episodes)
    results = [cell.results() for cell in cells]
    arrays = {
        name: np.array([result[name] for result in results]) for name in results[0]
    }
    return (
        arrays | _probe_metrics(shard, backends, arrays["diverged"])
        if shard.probes
        else arrays
    )


def _probe_metrics(
    shard: Shard, backends: _Backends, diverged: Array
) -> dict[str, Array]:
    channels = checked_channels(
        c
        for probe in shard.probes.values()
        for c in getattr(probe, "channels", DEFAULT_CHANNELS)
    )
    metrics: dict[str, Array] = defaultdict(lambda: np.full(diverged.shape, np.nan))
    for column, seed in enumerate(shard.seeds):
        drawn = list(shard.cells[0].task.episodes([seed], shard.cells[0].episodes))
        for row in np.flatnonzero(~diverged[:, column]):
            cell, writer = shard.cells[row], Writer()
            header = Capture(cell, backends.of(cell), seed, channels, 1).run(
                writer, drawn=drawn
            )
            run = Recording(
                header,
                writer.finish(header),
                model=None if isinstance(cell.model, str) else cell.model,
            )
            for name, probe in shard.probes.items():
                outcome = getattr(probe, "metrics_of", probe)(run)
                found = getattr(outcome, "metrics", outcome)
                for metric, value in (
                    found if isinstance(found, Mapping) else {"value": found}
                ).items():
                    stored = re.sub(r"\W", "_", f"{name}_{metric}")
                    metrics[f"probe:{stored}"][row, column] = _as_number(
                        name, metric, value
                    )
                    if isinstance(value, bool | np.bool_):
                        metrics[f"flag:{stored}"][row, column] = 1
    return metrics


def _as_number(probe: str, metric: str, value: Any) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError):
        raise BadInput(
            f"the probe {probe} must give one number or None for {metric!r}, not {value!r}"
        ) from None
