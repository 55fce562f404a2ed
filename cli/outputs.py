"""Where a result goes. Targets are checked before the work, and saved before printing.

So nothing is lost to a bad name, or to a reader such as `head` that stops early.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tmpb_probe.cli import options
from tmpb_probe.cli.options import PATH, together
from tmpb_probe.domains import POSITIVE
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.progress import note

if TYPE_CHECKING:
    from tmpb_probe.probes.core.report import Report

_OPTIONS = together(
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
    click.option(
        "--panel",
        "panels",
        multiple=True,
        metavar="NAME",
        help="Draw only this panel; repeatable. A wrong name lists the right ones.",
    ),
    click.option(
        "--figsize",
        metavar="W[xH]",
        help="The figure's width, or its width and height, in inches.",
    ),
    click.option("--fontsize", metavar="POINTS", help="The size of the figure's text."),
)


@dataclass(frozen=True)
class Outputs:
    """What the user asked to have printed and written."""

    as_json: bool
    csv: Path | None
    table: str | None
    figure: Path | None
    panels: tuple[str, ...]
    figsize: str | None
    fontsize: str | None

    def check(self) -> None:
        """Refuse what could not be written."""
        from tmpb_probe.probes.core.report import figure_format, refuse_hdf5
        from tmpb_probe.recording.publish import check_target

        if self.table and not self.csv:
            raise BadInput("--table chooses what --csv writes; give --csv FILE too")
        if self.figure:
            figure_format(self.figure)
        if self._style() and self.as_json and not self.figure:
            raise BadInput("with --json there is no figure; give --figure FILE too")
        for target in (self.csv, self.figure):
            if target:
                check_target(target)
                refuse_hdf5(target)

    def for_one_of_several(self, name: str) -> Outputs:
        """The same, with a result's name added to those of the files."""

        def named(path: Path | None) -> Path | None:
            return path and path.with_stem(f"{path.stem}-{name}")

        return replace(self, csv=named(self.csv), figure=named(self.figure))

    def emit(self, result: Report, default_figure: Path) -> None:
        """Save one result, and print it."""
        if self.csv:
            result.to_csv(self.csv, self.table)
        try:
            figure_note = self._save_figure(result, default_figure)
        finally:
            if self.as_json:
                click.echo(result.to_json())
            else:
                result.print()
        if figure_note:
            note(figure_note)

    def emit_all(
        self, results: Sequence[Any], default_figure: Callable[[str], Path]
    ) -> None:
        """Save several probes' results, and print them in brief."""
        from tmpb_probe.probes.core.overview import print_overview

        having_table = [
            result.name
            for result in results
            if self.table is None or self.table in result.tables
        ]
        if not having_table:
            raise BadInput(f"no probe has a table {self.table!r}")
        figure_notes = []
        for result in results:
            own = self.for_one_of_several(result.name)
            if own.csv and result.name in having_table:
                result.to_csv(own.csv, self.table)
            try:
                figure_notes.append(
                    own._save_figure(result, default_figure(result.name))
                )
            except Undefined as reason:
                figure_notes.append(f"No figure of {result.name}: {reason}.")

        if self.as_json:
            objects = {result.name: json.loads(result.to_json()) for result in results}
            click.echo(json.dumps(objects))
        else:
            print_overview(results)
        for figure_note in filter(None, figure_notes):
            note(figure_note)

    def _save_figure(self, result: Report, default: Path) -> str:
        """Return what to tell the user. A figure that nobody asked for may fail."""
        if self.as_json and not self.figure:
            return ""
        path = self.figure or default
        try:
            result.figure(path, **self._style())
        except (Undefined, OSError) as reason:
            if self.figure or self._style():
                raise
            return f"No figure of {result.name}: {reason}."
        return f"Figure: {path}"

    def _style(self) -> dict[str, Any]:
        style: dict[str, Any] = {}
        if self.panels:
            style["panel"] = self.panels
        if self.figsize is not None:
            sides = self.figsize.lower().split("x", 1)
            style["figsize"] = tuple(POSITIVE.check("--figsize", x) for x in sides)
        if self.fontsize is not None:
            style["fontsize"] = POSITIVE.check("--fontsize", self.fontsize)
        return style


def with_outputs(command: Callable[..., None]) -> Any:
    """Add the options above, and hand them to the command, checked, as `outputs`."""

    @functools.wraps(command)
    def checked_first(**chosen: Any) -> None:
        outputs = Outputs(*(chosen.pop(field.name) for field in fields(Outputs)))
        outputs.check()
        command(outputs=outputs, **chosen)

    return _OPTIONS(checked_first)
