"""The commands that test the paper: `verdict`, `weighting` and `figures`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from tmpb_probe.cli import current, options
from tmpb_probe.cli.help_pages import RULES, STEPS, Command
from tmpb_probe.cli.options import PATH, given
from tmpb_probe.cli.outputs import Outputs, with_outputs
from tmpb_probe.digests import digest
from tmpb_probe.domains import whole
from tmpb_probe.errors import BadInput
from tmpb_probe.file_names import readable_name
from tmpb_probe.progress import note
from tmpb_probe.settings import DECLARED, public_name


@click.command(
    cls=Command,
    terms=[RULES, STEPS],
    examples=[
        "verdict --out report.html",
        "verdict --rule td-lambda --encoding door-count",
    ],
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

    --lambda is where the claims about update sizes are measured. After an interruption
    the same command finishes the rest.
    """
    from tmpb_probe import probes

    if out and out.suffix.lower() not in (".html", ".htm"):
        raise BadInput(
            f"--out is a web page, so its name must end in .html, unlike {out}"
        )
    result = probes.verdict(out=out, resume=_resume_path(settings), **given(settings))
    if as_json:
        click.echo(result.to_json())
    else:
        result.print()
    if out:
        note(f"Report: {out}")


@click.command(
    cls=Command,
    terms=[RULES, STEPS],
    examples=["weighting --lambda 0.3", "weighting --lambda 1 --figure weights.pdf"],
)
@options.settings
@click.option(
    "--profiles",
    type=int,
    metavar="N",
    help="Reward profiles to draw, each trained with its own seed.  [default: 8000]",
)
@options.workers
@with_outputs
def weighting(outputs: Outputs, **settings: Any) -> None:
    """How much each step's reward counts in the learned value.

    It trains on many reward profiles of the peak door, and regresses that door's
    learned value on them. A rational learner gives step t the weight γᵗ. By default
    the figure goes under ./recordings.
    """
    from tmpb_probe import probes

    result = probes.weighting(**given(settings))
    outputs.emit(result, _default_path("weighting", settings, ".png"))


@click.command(cls=Command, examples=["figures --out docs/figures"])
@click.option(
    "--out", type=PATH, default="docs/figures", show_default=True, help="The folder."
)
@options.seeds
def figures(out: Path, seeds: int) -> None:
    """Make the figures of the paper's mechanism from nothing."""
    from tmpb_probe.probes.figures.gallery import make_figures
    from tmpb_probe.recording.publish import check_target

    check_target(out / "zone.png")
    paths = list(make_figures(out, whole(1, 100_000).check("--seeds", seeds)))
    for path in paths:
        click.echo(path)


def _default_path(command: str, chosen: Mapping[str, Any], suffix: str = "") -> Path:
    """Named after the options as they were typed, apart from where the work runs."""
    what = {k: v for k, v in given(chosen).items() if k not in ("jobs", "scheduler")}
    words = [command, what["task"]] if "task" in what else [command]
    shown = {public_name(name): what[name] for name in DECLARED if name in what}
    name = readable_name(words, shown, digest(sorted(what.items())))
    return current.FOLDER / f"{name}{suffix}"


def _resume_path(chosen: Mapping[str, Any]) -> Path | None:
    from tmpb_probe.recording.publish import check_target

    path = _default_path("verdict", chosen)
    try:
        check_target(path)
    except BadInput:
        note(f"{current.FOLDER} cannot be written, so this verdict could not resume.")
        return None
    return path
