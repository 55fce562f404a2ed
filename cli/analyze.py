"""`analyze`: run probes on recordings, or find the zone of a sweep."""

import json
from pathlib import Path
from typing import Any

import click

from tmpb_probe.cli import current, options
from tmpb_probe.cli.options import PATH, example, given, together
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.progress import note

PROBES = {
    "shocks": "Update sizes at peak and steady steps.",
    "share": "Each class of steps' share of the updates.",
    "overlap": "Units and gradients that both kinds of episode share.",
    "values": "Estimates against true values.",
    "credit": "Which updates moved the gap between two values.",
    "units": "Which hidden units carry that gap.",
}
_OF_A_GAP = ("credit", "units")

_outputs = together(
    options.as_json,
    click.option(
        "--csv",
        type=PATH,
        metavar="FILE",
        help="Write the main table, or --table, to this file.",
    ),
    click.option(
        "--table", metavar="NAME", help="The table for --csv, such as course."
    ),
    click.option(
        "--figure",
        type=PATH,
        metavar="FILE",
        help="A PNG, SVG or PDF.  [default: a PNG beside the input]",
    ),
)
_inputs = together(
    click.argument("paths", type=PATH, nargs=-1, metavar="[RECORDING|DIR]..."),
    click.option(
        "--window",
        metavar="A:B",
        help="Only the episodes from A up to, not including, B; they count from 0.",
    ),
    click.option(
        "--peak-threshold",
        metavar="R",
        help="The |reward| from which a step is a peak.",
    ),
)
_gap = together(
    click.option(
        "--state",
        help="DOOR, DOOR:STEP or a state's number.  [default: the peak door's start]",
    ),
    click.option(
        "--versus",
        help="The state whose value is subtracted.  [default: none, if --state is given]",
    ),
)


@click.group(
    epilog=example(
        "analyze shocks", "analyze all runs/sgd runs/rmsprop", "analyze zone"
    )
)
def analyze() -> None:
    """Probe recordings, or find the zone of a sweep.

    With no path, this reads what the last record or sweep gave. Seeds of one setting are pooled, and
    different settings stand side by side.
    """


def _add_probe(name: str, summary: str) -> None:
    def command(
        paths: tuple[Path, ...],
        as_json: bool,
        csv: Path | None,
        table: str | None,
        figure: Path | None,
        **choices: Any,
    ) -> None:
        from tmpb_probe import probes

        _check_outputs(csv, table, figure)
        paths = paths or (current.recall("record"),)
        _emit(
            getattr(probes, name)(*paths, **given(choices)),
            paths,
            as_json,
            csv,
            table,
            figure,
        )

    decorated = together(_inputs, *[_gap] * (name in _OF_A_GAP), _outputs)(command)
    analyze.command(
        name,
        help=summary,
        epilog=example(
            f"analyze {name}", f"analyze {name} run.h5 --window 0:100 --json"
        ),
    )(decorated)


for _name, _summary in PROBES.items():
    _add_probe(_name, _summary)


@analyze.command(
    "all", epilog=example("analyze all", "analyze all run.h5 --figure run.pdf")
)
@together(_inputs, _gap, _outputs)
def all_probes(
    paths: tuple[Path, ...],
    as_json: bool,
    csv: Path | None,
    table: str | None,
    figure: Path | None,
    **choices: Any,
) -> None:
    """Every probe that the recordings allow. Each probe's name is added to those of --csv and --figure."""
    from tmpb_probe import probes

    _check_outputs(csv, table, figure)
    paths, found = paths or (current.recall("record"),), {}
    written = False
    for name in PROBES:
        chosen = {
            key: value
            for key, value in given(choices).items()
            if name in _OF_A_GAP or key not in ("state", "versus")
        }
        result = getattr(probes, name)(*paths, **chosen)
        own_csv, own_figure = (
            path and path.with_stem(f"{path.stem}-{name}") for path in (csv, figure)
        )
        if own_csv and (table is None or table in result.tables):
            result.to_csv(own_csv, table)
            written = True
        if as_json:
            found[name] = json.loads(result.to_json())
        else:
            result.print()
        if own_figure or not as_json:
            _save_figure(result, own_figure or _beside(paths, name), required=False)
    if csv and not written:
        raise BadInput(f"no probe has a table {table!r}")
    if as_json:
        click.echo(json.dumps(found))


@analyze.command(
    epilog=example(
        "analyze zone", "analyze zone grid.h5 --csv zone.csv --figure zone.pdf"
    )
)
@click.argument("path", type=PATH, required=False, metavar="[SWEEP]")
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help="Show and draw this metric, such as share_peak_share.",
)
@_outputs
def zone(
    path: Path | None,
    metrics: tuple[str, ...],
    as_json: bool,
    csv: Path | None,
    table: str | None,
    figure: Path | None,
) -> None:
    """Where most seeds of a sweep prefer the worse door."""
    from tmpb_probe import probes

    _check_outputs(csv, table, figure)
    path = path or current.recall("sweep")
    result = probes.zone(path, metrics)
    _emit(result, (path,), as_json, csv, table, figure)


def _check_outputs(csv: Path | None, table: str | None, figure: Path | None) -> None:
    from tmpb_probe.probes.core.report import figure_format

    if table and not csv:
        raise BadInput("--table chooses what --csv writes; give --csv FILE too")
    if figure:
        figure_format(figure)


def _emit(
    result: Any,
    paths: tuple[Path, ...],
    as_json: bool,
    csv: Path | None,
    table: str | None,
    figure: Path | None,
) -> None:
    if csv:
        result.to_csv(csv, table)
    click.echo(result.to_json()) if as_json else result.print()
    if figure or not as_json:
        _save_figure(
            result, figure or _beside(paths, result.name), required=bool(figure)
        )


def _beside(paths: tuple[Path, ...], name: str) -> Path:
    name += "-compared" * (len(paths) > 1)
    return (
        paths[0] / f"{name}.png"
        if paths[0].is_dir()
        else paths[0].with_name(f"{paths[0].stem}.{name}.png")
    )


def _save_figure(result: Any, path: Path, required: bool) -> None:
    try:
        result.figure(path)
        note(f"Figure: {path}")
    except (Undefined, OSError) as reason:
        if required:
            raise
        note(f"No figure: {reason}.")
