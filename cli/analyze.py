"""`analyze`: run probes on recordings, or find the zone of a sweep."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click

from tmpb_probe.cli import current
from tmpb_probe.cli.help_pages import CLASSES, STEPS, Command, Group
from tmpb_probe.cli.options import PATH, Decorator, given, together
from tmpb_probe.cli.outputs import Outputs, with_outputs
from tmpb_probe.errors import BadInput
from tmpb_probe.user_model import user_model

_RECORDINGS = together(
    click.argument("paths", type=PATH, nargs=-1, metavar="[RECORDING|DIR]..."),
    click.option(
        "--window",
        metavar="A:B",
        help="Only the episodes from A up to, not including, B; they count from 0.",
    ),
    click.option(
        "--peaks",
        metavar="RULE",
        help="What a peak is: an outlying reward or td-error, a terminal step, or "
        "STEPS.  [default: reward]",
    ),
    click.option(
        "--peak-threshold",
        metavar="R",
        help="The |reward|, or the |td-error|, from which a step is a peak.",
    ),
)
_MODEL = click.option(
    "--model",
    metavar="MODULE:FUNCTION",
    help="For a recording of your own torch module: the function from a seed to one, "
    "as package.module:function.",
)
_GAP = together(
    click.option(
        "--state",
        metavar="STATE",
        help="DOOR, DOOR:STEP or a state's number.  [default: the peak door's start]",
    ),
    click.option(
        "--versus",
        metavar="STATE",
        help="The state whose value is subtracted.  "
        "[default: none, if --state is given]",
    ),
)
_WATCH = click.option(
    "--watch",
    metavar="NAME",
    help="The quantity to explain, of those that a Recorder watched.  "
    "[default: the first]",
)


class ProbeCommand(NamedTuple):
    """What `--help` knows of a probe without importing it."""

    summary: str
    options: tuple[Decorator, ...] = ()


PROBES = {
    "shocks": ProbeCommand("Update sizes at peak and steady steps."),
    "share": ProbeCommand("Each class of steps' share of the updates."),
    "overlap": ProbeCommand(
        "Units and gradients that both kinds of episode share.", (_MODEL,)
    ),
    "values": ProbeCommand("Estimates against true values.", (_MODEL,)),
    "credit": ProbeCommand(
        "Which updates moved a value, or the gap between two.", (_MODEL, _GAP, _WATCH)
    ),
    "units": ProbeCommand("Which hidden units carry that gap.", (_MODEL, _GAP)),
}


@click.group(
    cls=Group,
    terms=[CLASSES],
    examples=["analyze shocks", "analyze all runs/sgd runs/rmsprop", "analyze zone"],
)
def analyze() -> None:
    """Probe recordings, or find the zone of a sweep.

    With no path, this reads what the last record or sweep gave. A folder stands for
    the recordings in it and in its subfolders. Seeds of one setting are pooled, and
    different settings stand side by side.
    """


def _add_probe(name: str, probe: ProbeCommand) -> None:
    @analyze.command(
        name,
        cls=Command,
        help=probe.summary,
        terms=[CLASSES, STEPS],
        examples=[f"analyze {name}", f"analyze {name} run.h5 --window 0:100 --json"],
    )
    @together(_RECORDINGS, *probe.options)
    @with_outputs
    def one_probe(paths: tuple[Path, ...], outputs: Outputs, **choices: Any) -> None:
        from tmpb_probe import probes

        paths = paths or (current.recall("record"),)
        result = getattr(probes, name)(*paths, **_keywords(choices))
        outputs.emit(result, _beside(paths, name))


for _name, _probe in PROBES.items():
    _add_probe(_name, _probe)


@analyze.command(
    "all",
    cls=Command,
    terms=[CLASSES, STEPS],
    examples=["analyze all", "analyze all run.h5 --figure run.pdf"],
)
@together(_RECORDINGS, _MODEL, _GAP, _WATCH)
@with_outputs
def all_probes(paths: tuple[Path, ...], outputs: Outputs, **choices: Any) -> None:
    """Every probe, in brief.

    Each probe's name is added to those of --csv and --figure.
    """
    from tmpb_probe import probes

    if outputs.panels:
        raise BadInput("--panel names a panel of one probe; run that probe alone")
    for name in PROBES:
        outputs.for_one_of_several(name).check()
    paths = paths or (current.recall("record"),)
    keywords = _keywords(choices)
    results = []
    for name in PROBES:
        probe = getattr(probes, name)
        taken = keywords.keys() & inspect.signature(probe).parameters
        results.append(probe(*paths, **{key: keywords[key] for key in taken}))
    outputs.emit_all(results, partial(_beside, paths))


@analyze.command(
    cls=Command,
    examples=["analyze zone", "analyze zone grid.h5 --csv zone.csv --figure zone.pdf"],
)
@click.argument("path", type=PATH, required=False, metavar="[SWEEP]")
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help="Show and draw this metric, such as share_peak_share; repeatable.",
)
@with_outputs
def zone(path: Path | None, metrics: tuple[str, ...], outputs: Outputs) -> None:
    """Where most seeds of a sweep prefer the worse door."""
    from tmpb_probe import probes

    path = path or current.recall("sweep")
    outputs.emit(probes.zone(path, metrics), _beside((path,), "zone"))


def _keywords(choices: dict[str, Any]) -> dict[str, Any]:
    keywords = given(choices)
    if "model" in keywords:
        keywords["model"] = user_model(keywords["model"])
    return keywords


def _beside(paths: tuple[Path, ...], name: str) -> Path:
    """Where a figure goes unless the user names a file."""
    from tmpb_probe.recording.publish import short_name

    first = paths[0]
    if len(paths) > 1:
        name += "-compared"
    if first.is_dir():
        return first / f"{name}.png"
    return first.with_name(f"{short_name(first.stem)}.{name}.png")
