"""`info`: what a file holds, and the command that makes it again."""

from pathlib import Path
from typing import Any

import click

from tmpb_probe.cli import current
from tmpb_probe.cli.options import PATH, example
from tmpb_probe.progress import size_text


@click.command(epilog=example("info", "info recordings/run.h5"))
@click.argument("path", type=PATH, required=False, metavar="[FILE]")
def info(path: Path | None) -> None:
    """Check a recording or a sweep, and show what it holds and the command that reproduces it."""
    from tmpb_probe.loading.recordings import files_in

    path = path or current.recall("record", "sweep")
    files = files_in(path) if path.is_dir() else [path]
    _describe(files[0])
    if len(files) > 1:
        for other in files[1:]:
            _verified(other)
        click.echo(
            f"\nThat is the first of {len(files)} files in {path}; all are sound."
        )


def _verified(path: Path) -> tuple[dict[str, Any], Any]:
    """The header, and the sweep or recording, once all of its data has been read."""
    from tmpb_probe.loading.recordings import load_file
    from tmpb_probe.recording.container import CheckedFile
    from tmpb_probe.sweeps.store import load_sweep

    header = vars(CheckedFile(path, None).attributes)
    if header["kind"] == "sweep":
        return header, load_sweep(path)
    run = load_file(path)
    for name in run.shapes:
        sum(run.map_blocks(name, slice(None), lambda rows, block: 0))
    return header, run


def _describe(path: Path) -> None:
    from tmpb_probe.probes.core.table import settings_text
    from tmpb_probe.recording.schema import dims_of

    header, run = _verified(path)
    if header["kind"] == "sweep":
        shapes = {
            name: zip(run.dims(name), array.shape, strict=True)
            for name, array in run.arrays.items()
        }
        facts = {
            "runs": f"{run['diverged'].size:,}, of which {run['diverged'].sum():,} diverged"
        }
    else:
        dims = {name: dims_of(name, "kept_step" in run) for name in run.shapes}
        shapes = {
            name: zip(dims[name], shape, strict=True)
            for name, shape in run.shapes.items()
            if dims[name] != (name,)
        }
        facts = {
            "status": f"{run.status}, after {run.episodes:,} episodes and {run.steps:,} steps",
            "seed": str(run.seed),
        }
    facts |= {
        "doors": ", ".join(run.doors) or "none",
        "settings": settings_text(header["settings"]),
    }
    facts["versions"] = ", ".join(
        f"{name} {version}" for name, version in header["versions"].items()
    )
    facts["command"] = header["command"] or "none: it was made from Python objects"

    click.echo(f"{path}: a {header['kind']} of {size_text(path.stat().st_size)}")
    for name, fact in facts.items():
        click.echo(f"  {name:<10}{fact}")
    click.echo("datasets")
    for name, shape in shapes.items():
        click.echo(
            f"  {name:<{max(map(len, shapes)) + 2}}{' × '.join(f'{dim} ({size:,})' for dim, size in shape)}"
        )
