"""Running grids: on this machine, on any executor, or on Dask."""

from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from tmpb_probe.domains import whole
from tmpb_probe.errors import BadInput
from tmpb_probe.parallel import cores, local_pool, map_on
from tmpb_probe.progress import Progress, note
from tmpb_probe.sweeps.cluster import on_dask
from tmpb_probe.sweeps.gathering import Gathered
from tmpb_probe.sweeps.grid import Grid
from tmpb_probe.sweeps.resume import SavedShards, clear_shards
from tmpb_probe.sweeps.shard import Shard, run_shard
from tmpb_probe.sweeps.store import Sweep

Key = TypeVar("Key")
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_WAITING = 4096  # enough to keep a cluster busy
_PYTHON_SECONDS_A_STEP = 1e-6  # a task that is slower to draw from is stepped in Python


class _Missing(NamedTuple):
    """A shard that has to be run, and where its result goes."""

    shard: Shard
    gathered: Gathered
    saved: SavedShards | None


class Runner:
    """Where work runs. Use it in a `with` block.

    With `resume`, finished shards are kept beside that path until the block ends well,
    and those that an earlier attempt left there are not run again.
    """

    def __init__(
        self,
        jobs: Any = None,
        scheduler: str | None = None,
        executor: Executor | None = None,
        resume: Path | None = None,
    ) -> None:
        if sum(choice is not None for choice in (jobs, scheduler, executor)) > 1:
            raise BadInput(
                "--jobs, --scheduler and an executor each say where the work runs; "
                "give one of them"
            )
        self._jobs = None if jobs is None else whole(1, 4096).check("--jobs", jobs)
        self._scheduler = scheduler
        self._executor = executor
        self._resume = resume
        self._connection = ExitStack()

    def __enter__(self) -> Self:
        if self._scheduler is not None:
            self._executor = self._connection.enter_context(on_dask(self._scheduler))
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._connection.close()
        if self._resume and error_type is None:
            clear_shards(self._resume)

    def map(
        self,
        function: Callable[[Item], Outcome],
        items: Iterable[Item],
        python_seconds: float = 0,
        has_module: bool = False,
    ) -> Generator[Outcome, None, None]:
        """Each item's result, in order. For `python_seconds` see `local_pool`.

        A user's module holds the GIL, so by default it gets one thread.
        """
        if self._executor is not None:
            yield from map_on(
                self._executor, function, items, _MOST_WAITING, cancel=True
            )
            return
        jobs = self._jobs or (1 if has_module else cores())
        with local_pool(jobs, python_seconds) as pool:
            yield from map_on(pool, function, items, _MOST_WAITING)

    def run(
        self, grids: Mapping[Key, Grid], label: str = "Sweeping"
    ) -> dict[Key, Sweep]:
        """Each grid's sweep, under one progress bar. Equal grids are run once."""
        distinct: list[Gathered] = []
        sources: dict[Key, Gathered] = {}
        for key in sorted(grids, key=lambda key: -grids[key].checkpoints):
            source = next((g for g in distinct if g.grid.includes(grids[key])), None)
            if source is None:
                source = Gathered(grids[key])
                distinct.append(source)
            sources[key] = source

        self._run_missing(self._load_saved(distinct), label)
        processors = {name for gathered in distinct for name in gathered.processors}
        if len(processors) > 1:
            note(
                f"The runs were shared among {' and '.join(sorted(processors))}. "
                "Their last bits differ, so a repeat may not give the same numbers."
            )
        return {key: sources[key].as_sweep(grid) for key, grid in grids.items()}

    def _load_saved(self, distinct: list[Gathered]) -> list[_Missing]:
        missing = []
        for gathered in distinct:
            saved = None
            if self._resume:
                saved = SavedShards(self._resume, gathered.grid.job)
            for shard in gathered.grid.shards:
                result = saved and saved.load(shard)
                if result:
                    gathered.add(shard, result)
                else:
                    missing.append(_Missing(shard, gathered, saved))
        total = sum(len(gathered.grid.shards) for gathered in distinct)
        if len(missing) < total:
            note(f"Resuming: {total - len(missing):,} of {total:,} shards are done.")
        return missing

    def _run_missing(self, missing: list[_Missing], label: str) -> None:
        shards = [each.shard for each in missing]
        has_module = all(shard.cells[0].module is not None for shard in shards)
        results = self.map(run_shard, shards, self._python_seconds(missing), has_module)
        seconds = sum(shard.seconds for shard in shards)
        with Progress(label, seconds) as progress, closing(results):
            for (shard, gathered, saved), result in zip(missing, results, strict=True):
                if saved:
                    saved.save(shard, result)
                gathered.add(shard, result)
                progress.advance(shard.seconds)

    def _python_seconds(self, missing: list[_Missing]) -> float:
        """The work that holds the GIL, if processes may take it and would gain."""
        in_python = 0.0
        total = 0.0
        for shard, gathered, _ in missing:
            grid = gathered.grid
            if grid.has_user_code:
                return 0
            if grid.probes or grid.task.seconds_per_step > _PYTHON_SECONDS_A_STEP:
                in_python += shard.seconds
            total += shard.seconds
        threads = self._jobs or cores()
        if in_python * threads <= total:  # the other threads have kernels to run
            return 0
        return in_python
