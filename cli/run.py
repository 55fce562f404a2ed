"""The commands that train: record, sweep, verdict and figures."""

from pathlib import Path
from typing import Any

import click

from tmpb_probe.cli import current, options
from tmpb_probe.cli.analyze import PROBES
from tmpb_probe.cli.options import PATH, example, given
from tmpb_probe.domains import whole
from tmpb_probe.errors import BadInput
from tmpb_probe.progress import note


@click.command(
    epilog=example(
        "record --lambda 0.3 --opt sgd",
        "record --rule td-lambda --seeds 20 --out runs/td",
    )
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
    show_default=True,
    help="Wide channels to keep, of update, hidden, weights, trace and optimizer; or all, or none.",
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
    if out is None or (out.is_dir() and seeds is None):
        out = (out or current.FOLDER) / job.default_name()
    diverged = sum(status == "diverged" for status in job.write(out, force).values())
    current.remember("record", out)
    click.echo(out)
    if diverged:
        which = "The run" if seeds is None else f"{diverged} of the {seeds} runs"
        note(
            f"{which} diverged and stopped there; the steps until then are kept. A smaller --lr may help."
        )


@click.command(
    epilog=example(
        "sweep --lambda 0:1:0.05 --opt sgd,rmsprop --seeds 200", "analyze zone"
    )
)
@options.settings
@options.seeds
@click.option(
    "--probe",
    "names",
    type=click.Choice(PROBES),
    multiple=True,
    help="Add this probe's metrics; repeatable.",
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
    help="Keep the start values N times during training.",
)
@click.option("--out", type=PATH, help="The file.  [default: under ./recordings]")
@options.force
@options.workers
def sweep(
    seed: int,
    seeds: int,
    names: tuple[str, ...],
    control: str | None,
    checkpoints: int,
    out: Path | None,
    force: bool,
    jobs: int | None,
    scheduler: str | None,
    **settings: Any,
) -> None:
    """Train many seeds over a grid of settings.

    Each setting but --task is a value, a list a,b or a range start:stop:step, which includes its stop.
    After an interruption the same command finishes the rest.
    """
    from tmpb_probe import probes
    from tmpb_probe.sweeps.grid import Grid
    from tmpb_probe.sweeps.run import sweep_to_file

    grid = Grid(
        given(settings),
        seeds,
        seed,
        [getattr(probes, name) for name in names],
        control,
        checkpoints,
    )
    out = out or current.FOLDER / grid.default_name()
    diverged = sweep_to_file(grid, out, force, jobs, scheduler)["diverged"]
    current.remember("sweep", out)
    click.echo(out)
    note(f"{diverged.size:,} runs, of which {diverged.sum():,} diverged.")


@click.command(
    epilog=example(
        "verdict --out report.html", "verdict --rule td-lambda --encoding door-count"
    )
)
@options.settings
@options.seeds
@options.as_json
@click.option(
    "--out", type=PATH, metavar="REPORT.html", help="Also write a self-contained page."
)
@options.workers
def verdict(as_json: bool, out: Path | None, **settings: Any) -> None:
    """Run every control over λ, and decide each claim of the paper.

    --lambda is where the two claims about update sizes are measured.
    """
    from tmpb_probe import probes

    if out and out.suffix.lower() not in (".html", ".htm"):
        raise BadInput(
            f"--out is a web page, so its name must end in .html, unlike {out}"
        )
    result = probes.verdict(**given(settings))
    click.echo(result.to_json()) if as_json else result.print()
    if out:
        result.to_html(out)
        note(f"Report: {out}")


@click.command(epilog=example("figures --out docs/figures"))
@click.option(
    "--out", type=PATH, default="docs/figures", show_default=True, help="The folder."
)
@options.seeds
def figures(out: Path, seeds: int) -> None:
    """Make every figure of the manual from nothing."""
    from tmpb_probe.probes.figures.gallery import make_figures

    for path in make_figures(out, whole(1, 100_000).check("--seeds", seeds)):
        click.echo(path)
