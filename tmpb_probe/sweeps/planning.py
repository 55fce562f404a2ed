"""Splitting a grid into shards.

The plan depends on the grid alone, so a sweep resumes with any number of jobs.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tmpb_probe.learning.trainer import run_seconds
from tmpb_probe.settings import Settings
from tmpb_probe.sweeps.probing import ProbeFunction
from tmpb_probe.sweeps.shard import Backends, Shard
from tmpb_probe.tasks.base import Task

SHARD_SECONDS = 0.25  # the longest, unless one run is longer
_SHORTEST_FRACTION = 1 / 25  # of that; below it, handing out a shard costs too much
_SHARDS_WANTED = 24  # so that a small sweep uses every core too
_SHARD_BYTES = 48 << 20
_BYTES_A_WEIGHT = 32  # with its first value and the optimizer's moments
_SECONDS_TO_SEED = 2e-5
_TRAINING_PER_DRAW = 80  # beyond this ratio, sharing the draws gains nothing


class Workload(NamedTuple):
    """What cells have in common if they share their draws and cost about the same."""

    task: Task
    episodes: int
    weights: int
    rule: str
    opt: str


class Group(NamedTuple):
    """The cells of one workload, and the cost of one seed."""

    numbers: list[int]
    seconds_to_draw: float
    seconds_a_run: float
    bytes_a_run: int

    def seconds_a_seed(self, cells: int) -> float:
        """To draw one seed's episodes, and train that many cells on them."""
        return self.seconds_to_draw + cells * self.seconds_a_run


def plan(
    cells: Sequence[Settings],
    seeds: range,
    probes: dict[str, ProbeFunction],
    checkpoints: int,
) -> list[Shard]:
    """Shards that hold each cell and seed once."""
    groups = _groups(cells, bool(probes), checkpoints)
    seconds_a_seed = sum(group.seconds_a_seed(len(group.numbers)) for group in groups)
    even_share = len(seeds) * seconds_a_seed / _SHARDS_WANTED
    shortest = SHARD_SECONDS * _SHORTEST_FRACTION
    target_seconds = min(SHARD_SECONDS, max(shortest, even_share))

    choices = any(cell.explore < 1 for cell in cells)
    shards = []
    for group in groups:
        most_cells, most_seeds = _shard_shape(group, target_seconds)
        for cell_part in _even_parts(len(group.numbers), most_cells):
            numbers = group.numbers[cell_part]
            members = [cells[number] for number in numbers]
            for seed_part in _even_parts(len(seeds), most_seeds):
                chosen = seeds[seed_part]
                seconds = len(chosen) * group.seconds_a_seed(len(members))
                shards.append(
                    Shard(
                        numbers, members, chosen, probes, checkpoints, choices, seconds
                    )
                )
    return shards


def _groups(cells: Sequence[Settings], probed: bool, checkpoints: int) -> list[Group]:
    backends = Backends()
    numbers_of: dict[Workload, list[int]] = defaultdict(list)
    for number, cell in enumerate(cells):
        weights = backends.of(cell).length
        workload = Workload(cell.task, cell.episodes, weights, cell.rule, cell.opt)
        numbers_of[workload].append(number)

    groups = []
    for workload, numbers in numbers_of.items():
        seconds_a_run = run_seconds(cells[numbers[0]], workload.weights, probed)
        value_bytes = 8 * (2 + checkpoints) * workload.task.state_count
        bytes_a_run = _BYTES_A_WEIGHT * workload.weights + value_bytes
        groups.append(
            Group(numbers, _seconds_to_draw(workload), seconds_a_run, bytes_a_run)
        )
    return groups


def _seconds_to_draw(workload: Workload) -> float:
    steps = workload.episodes * workload.task.typical_steps
    return _SECONDS_TO_SEED + steps * workload.task.seconds_per_step


def _shard_shape(group: Group, target_seconds: float) -> tuple[int, int]:
    """Enough cells to spread the cost of the draws, then seeds to fill the time."""
    most_runs = max(1, _SHARD_BYTES // group.bytes_a_run)
    worth_sharing = _TRAINING_PER_DRAW * group.seconds_to_draw / group.seconds_a_run
    cells = min(len(group.numbers), most_runs, max(1, int(worth_sharing)))
    seeds_in_time = int(target_seconds / group.seconds_a_seed(cells))
    seeds = max(1, min(most_runs // cells, seeds_in_time))
    return cells, seeds


def _even_parts(count: int, most: int) -> Iterator[slice]:
    parts = math.ceil(count / most)
    for part in range(parts):
        yield slice(part * count // parts, (part + 1) * count // parts)
