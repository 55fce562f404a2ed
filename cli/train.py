"""`record` and `sweep`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from tmpb_probe.cli import current, options
from tmpb_probe.cli.analyze import PROBES
from tmpb_probe.cli.help_pages import RULES, STEPS, Command
from tmpb_probe.cli.options import PATH, given
from tmpb_probe.progress import note

_FAILURES = {
    "diverged": "diverged and stopped there; the steps until then are kept",
    "collapsed": "collapsed: every state has the same value",
}


@click.command(
    cls=Command,
    terms=[RULES, STEPS],
    examples=[
        "record --lambda 0.3 --opt sgd",
        "record --rule td-lambda --seeds 20 --out runs/td",
    ],
)
@options.settings
@click.option(
    "--seeds",
    type=int,
    metavar="COUNT",
    help="Record this many seeds into a folder, one file each.",
)
@click.option(
    "--out",
    type=PATH,
    help="The file, or with --seeds the folder.  [default: under ./recordings]",
)
@options.force
@click.option(
    "--channels",
    metavar="LIST",
    default="update,hidden,weights",
    help="Wide channels to keep, of update, hidden, weights, trace and optimizer; "
    "or all, or none.  [default: the first three]",
)
@click.option(
    "--every",
    type=int,
    default=1,
    metavar="N",
    help="Keep wide channels for every Nth episode only.",
)
def record(
    seed: int,
    seeds: int | None,
    out: Path | None,
    force: bool,
    channels: str,
    every: int,
    **settings: Any,
) -> None:
    """Train a learner, and record every step to HDF5."""
    from tmpb_probe.runs import RecordJob

    job = RecordJob(given(settings), seed, seeds, channels, every)
    if out is None:
        out = current.FOLDER / job.default_name()
    elif out.is_dir() and not job.is_folder:
        out = out / job.default_name()
    statuses = Counter(job.write(out, force).values())
    current.remember("record", out)
    click.echo(out)

    for status, meaning in _FAILURES.items():
        if statuses[status]:
            which = f"{statuses[status]} of the {seeds} runs" if seeds else "The run"
            note(f"{which} {meaning}. A smaller --lr may help.")


@click.command(
    cls=Command,
    terms=[RULES, STEPS],
    examples=[
        "sweep --lambda 0:1:0.05 --opt sgd,rmsprop --seeds 200",
        "sweep --lambda 0:1:0.05 --true-targets none,3-10",
        "analyze zone",
    ],
)
@options.settings
@options.seeds
@click.option(
    "--probe",
    "probe_names",
    type=click.Choice(PROBES),
    multiple=True,
    metavar="NAME",
    help=f"Add the metrics of one of {', '.join(PROBES)}; repeatable.",
)
@click.option(
    "--control",
    metavar="NAME",
    help="Apply a control of the verdict, such as spread or small-steps.",
)
@click.option(
    "--checkpoints",
    type=int,
    default=0,
    metavar="N",
    help="Keep the start values, and the choices, N times during training.",
)
@click.option("--out", type=PATH, help="The file.  [default: under ./recordings]")
@options.force
@options.workers
def sweep(
    seed: int,
    seeds: int,
    probe_names: tuple[str, ...],
    control: str | None,
    checkpoints: int,
    out: Path | None,
    force: bool,
    jobs: int | None,
    scheduler: str | None,
    **settings: Any,
) -> None:
    """Train many seeds over a grid of settings.

    Each setting but --task is a value, a list a,b or a range start:stop:step, which
    includes its stop. After an interruption the same command finishes the rest.
    """
    from tmpb_probe import probes
    from tmpb_probe.sweeps.grid import Grid
    from tmpb_probe.sweeps.run import sweep_to_file

    chosen = [getattr(probes, name) for name in probe_names]
    grid = Grid(given(settings), seeds, seed, chosen, control, checkpoints)
    out = out or current.FOLDER / grid.default_name()
    result = sweep_to_file(grid, out, force, jobs, scheduler)
    current.remember("sweep", out)
    click.echo(out)
    note(f"{result.runs_text()}.")
