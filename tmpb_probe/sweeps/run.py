"""`sweep`: run a grid's shards on this machine, an executor or Dask, and gather them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.domains import whole
from tmpb_probe.errors import AlreadyExists, BadInput, import_extra
from tmpb_probe.identity import already_done
from tmpb_probe.learning.cell_runs import checkpoint_episodes
from tmpb_probe.parallel import Pool, processes
from tmpb_probe.progress import Progress, note
from tmpb_probe.recording.container import versions
from tmpb_probe.recording.reader import PathLike
from tmpb_probe.settings import public_name
from tmpb_probe.sweeps.grid import Grid, ProbeFunction
from tmpb_probe.sweeps.resume import SavedShards
from tmpb_probe.sweeps.shards import Shard, plan, run_shard
from tmpb_probe.sweeps.store import Sweep, load_sweep

DEFAULT_SEEDS = 200
_MOST_WAITING = 1024
_PROCESS_SECONDS = 1.5  # about the work that pays for starting processes


def sweep(
    *,
    seeds: int = DEFAULT_SEEDS,
    seed: int = 0,
    probes: Sequence[ProbeFunction] = (),
    control: str | None = None,
    checkpoints: int = 0,
    out: PathLike | None = None,
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    **settings: Any,
) -> Sweep:
    """Train `seeds` runs in every cell of a grid. Each setting is a value, a list or a range "start:stop:step".

    With `out` the result is also a file, and an interrupted sweep resumes. The work goes to `jobs` cores, to
    the Dask `scheduler` at an address, or to any `executor`.
    """
    grid = Grid(settings, seeds, seed, probes, control, checkpoints)
    return run_grid(
        grid, None if out is None else Path(out), force, jobs, scheduler, executor
    )


def run_grid(
    grid: Grid,
    out: Path | None,
    force: bool,
    jobs: Any,
    scheduler: str | None,
    executor: Executor | None = None,
) -> Sweep:
    shards = plan(grid)
    job = "" if out is None or grid.has_user_code else grid.job
    if out and already_done(out, "sweep", job, force):
        note(f"{out} holds this sweep already.")
        SavedShards(out, grid.job).clear()
        return load_sweep(out)
    saved = SavedShards(out, grid.job) if out else None
    seconds = sum(shard.seconds for shard in shards)
    holds_gil = bool(grid.probes) or grid.task.seconds_per_step > 1e-6
    in_processes = holds_gil and seconds > _PROCESS_SECONDS and not grid.has_user_code
    with (
        workers(jobs, scheduler, executor, in_processes) as pool,
        Progress("Sweeping", seconds) as progress,
    ):
        result = gather(grid, shards, pool, progress, saved)
    if not (out and saved):
        return result
    result.header["details"]["job"] = job
    try:
        result.save(out, force)
    except AlreadyExists:
        already_done(
            out, "sweep", job, force
        )  # a second writer of this very sweep does no harm
    saved.clear()
    return replace(result, path=out)


@contextmanager
def workers(
    jobs: Any,
    scheduler: str | None,
    executor: Executor | None,
    in_processes: bool = False,
) -> Iterator[Executor]:
    if sum(choice is not None for choice in (jobs, scheduler, executor)) > 1:
        raise BadInput(
            "--jobs, --scheduler and an executor each say where the work runs; give one of them"
        )
    if executor is not None:
        yield executor
    elif scheduler is not None:
        with import_extra("distributed", "dask").Client(
            scheduler, timeout=10, set_as_default=False
        ) as client:
            if not client.nthreads():
                note(f"Waiting for a worker to join {scheduler}.")
            yield client.get_executor(pure=False)
    else:
        count = None if jobs is None else whole(1, 4096).check("--jobs", jobs)
        with processes(count) if in_processes else Pool(count) as pool:
            yield pool


def gather(
    grid: Grid,
    shards: list[Shard],
    pool: Executor,
    progress: Progress,
    saved: SavedShards | None = None,
) -> Sweep:
    arrays: dict[str, Array] = {}

    def place(shard: Shard, result: dict[str, Array]) -> None:
        columns = slice(
            shard.seeds.start - grid.seeds.start, shard.seeds.stop - grid.seeds.start
        )
        for name, part in result.items():
            if name not in arrays:
                arrays[name] = np.full(
                    (len(grid.cells), len(grid.seeds), *part.shape[2:]),
                    np.nan,
                    part.dtype,
                )
            arrays[name][shard.numbers, columns] = part
        progress.advance(shard.seconds)

    missing = []
    for shard in shards:
        if saved and (result := saved.load(shard)):
            place(shard, result)
        else:
            missing.append(shard)
    if len(missing) < len(shards):
        note(
            f"Resuming: {len(shards) - len(missing):,} of {len(shards):,} shards are done."
        )

    def finished(shard: Shard, result: dict[str, Array]) -> None:
        if saved:
            saved.save(shard, result)
        place(shard, result)

    _run_all(missing, pool, finished)
    return _assemble(grid, arrays)


def _run_all(
    shards: list[Shard],
    pool: Executor,
    finished: Callable[[Shard, dict[str, Array]], None],
) -> None:
    waiting: dict[Future[dict[str, Array]], Shard] = {}
    remaining = iter(shards)
    try:
        while True:
            waiting |= {
                pool.submit(run_shard, s): s
                for s in islice(remaining, _MOST_WAITING - len(waiting))
            }
            if not waiting:
                return
            for future in wait(waiting, return_when=FIRST_COMPLETED).done:
                finished(waiting.pop(future), future.result())
    finally:
        if not getattr(pool, "drops_its_work", False):
            for future in waiting:
                future.cancel()


def _assemble(grid: Grid, by_cell: dict[str, Array]) -> Sweep:
    true_values = cache(
        lambda task, gamma: task.true_values(gamma)[task.watched_states()]
    )
    by_cell["true_value"] = np.array(
        [true_values(cell.task, cell.gamma) for cell in grid.cells]
    )
    if grid.checkpoints:
        by_cell["checkpoint_episode"] = np.array(
            [checkpoint_episodes(c.episodes, grid.checkpoints) for c in grid.cells]
        )
    metrics, flags = (
        {
            name.removeprefix(kind): by_cell.pop(name)
            for name in list(by_cell)
            if name.startswith(kind)
        }
        for kind in ("probe:", "flag:")
    )
    axes = {public_name(name): values for name, values in grid.axes.items()}
    for name in metrics.keys() & {*by_cell, *axes}:
        raise BadInput(
            f"a probe's metric would be stored as {name!r}, which the sweep uses; rename the probe"
        )
    arrays = {
        name: array.reshape(*grid.shape, *array.shape[1:])
        for name, array in (by_cell | metrics).items()
    }
    details = {
        "axes": axes,
        "doors": list(grid.task.doors),
        "arrays": list(arrays),
        "metrics": list(metrics),
    }
    header = {
        "kind": "sweep",
        "settings": grid.common_settings(),
        "seed": grid.seeds.start,
        "status": "finished",
    }
    details |= {"probes": list(grid.probes), "yes_or_no": sorted(flags)}
    return Sweep(
        header
        | {
            "command": grid.command(),
            "versions": versions("numba"),
            "details": details,
        },
        arrays,
    )
