"""`info` and `list`: what files hold."""

from pathlib import Path

import click

from tmpb_probe.cli import current
from tmpb_probe.cli.help_pages import Command
from tmpb_probe.cli.options import PATH
from tmpb_probe.errors import BadFile, BadInput


@click.command(cls=Command, examples=["info", "info recordings/run.h5", "info runs"])
@click.argument("path", type=PATH, required=False, metavar="[FILE|DIR]")
def info(path: Path | None) -> None:
    """Check files, and show what they hold and the commands that make them again."""
    from tmpb_probe.cli.contents import entries
    from tmpb_probe.cli.descriptions import description

    path = path or current.recall("record", "sweep")
    found = entries(path, verify=True)
    sound = [entry for entry in found if not entry.problem]
    texts = [description(entry, with_datasets=len(found) == 1) for entry in sound]
    if texts:
        click.echo("\n\n".join(texts))
    if len(sound) < len(found):
        raise BadFile("\n".join(entry.problem for entry in found if entry.problem))
    count = sum(len(entry.paths) for entry in found)
    if count > 1:
        click.echo(f"\nAll {count:,} files are sound.")


@click.command("list", cls=Command, examples=["list", "list runs"])
@click.argument("folder", type=PATH, default=current.FOLDER, metavar="[DIR]")
def list_files(folder: Path) -> None:
    """List the recordings and sweeps in a folder.

    By default it is ./recordings. Subfolders count too. Only the settings that are not
    defaults are shown.
    """
    from tmpb_probe.cli.contents import entries
    from tmpb_probe.cli.descriptions import listing

    if not folder.exists():
        raise BadInput(f"there is no folder {folder}; name one, or record a run first")
    click.echo(listing(entries(folder, verify=False)))
