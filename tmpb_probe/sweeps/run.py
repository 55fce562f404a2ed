"""`sweep`: many seeds over a grid of settings."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from tmpb_probe.errors import AlreadyExists
from tmpb_probe.identity import already_done
from tmpb_probe.keywords import SettingKeywords, shows_settings
from tmpb_probe.progress import note
from tmpb_probe.recording.reader import PathLike
from tmpb_probe.sweeps.grid import DEFAULT_SEEDS, Grid
from tmpb_probe.sweeps.probing import ProbeFunction
from tmpb_probe.sweeps.resume import clear_shards
from tmpb_probe.sweeps.runner import Runner
from tmpb_probe.sweeps.store import Sweep, load_sweep


@shows_settings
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
    **settings: Unpack[SettingKeywords],
) -> Sweep:
    """Train `seeds` runs in every cell of a grid.

    Each setting is a value, a list, or a range "start:stop:step". With `out` the result
    is also a file, and an interrupted sweep resumes. The work goes to `jobs` cores, to
    the Dask `scheduler` at an address, or to any `executor`.
    """
    grid = Grid(settings, seeds, seed, probes, control, checkpoints)
    if out is not None:
        return sweep_to_file(grid, Path(out), force, jobs, scheduler, executor)
    with Runner(jobs, scheduler, executor) as runner:
        return runner.run({"sweep": grid})["sweep"]


def sweep_to_file(
    grid: Grid,
    out: Path,
    force: bool,
    jobs: Any,
    scheduler: str | None,
    executor: Executor | None = None,
) -> Sweep:
    """Run what `out`, and the shards beside it, do not hold yet."""
    job = "" if grid.has_user_code else grid.job
    if already_done(out, "sweep", job, force):
        note(f"{out} holds this sweep already.")
        clear_shards(out)
        return load_sweep(out)

    with Runner(jobs, scheduler, executor, resume=out) as runner:
        result = runner.run({"sweep": grid})["sweep"]
        try:
            result.save(out, force, job)
        except AlreadyExists:
            # A second writer of this very sweep does no harm; anything else is refused.
            if not already_done(out, "sweep", job, force):
                raise
    return replace(result, path=out)
