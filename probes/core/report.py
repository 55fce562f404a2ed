"""What every kind of result can do: print, show in a notebook, draw and export."""

import base64
import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TextIO

from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.probes.core import terminal
from tmpb_probe.probes.core.table import Table, for_notebook, plain
from tmpb_probe.recording.publish import publishing
from tmpb_probe.recording.reader import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_FORMATS = (".png", ".svg", ".pdf")
_HDF5_SIGNATURE = b"\x89HDF"


@dataclass(frozen=True)
class Heading:
    """A bold line that opens a group of parts."""

    text: str


@dataclass(frozen=True)
class Item:
    """A sentence whose later lines are indented. `depth` indents all of it."""

    text: str
    depth: int = 0


# What a report shows. A string is a paragraph, and an empty one a blank line.
Part = Table | Heading | Item | str


class Report(ABC):
    """The base of every result."""

    # Figures lie a layer above reports, so `probes/__init__.py` sets this.
    drawer: ClassVar[Callable[..., Any]]

    name: str
    tables: dict[str, Table]

    @abstractmethod
    def heading(self) -> str:
        """One line that says what this is, and of which settings."""

    @abstractmethod
    def shown(self) -> Iterable[Part]:
        """The sentences and tables for people, the most important first."""

    @abstractmethod
    def as_dict(self) -> dict[str, Any]:
        """What the JSON holds."""

    @abstractmethod
    def main_table(self) -> Table:
        """What the CSV holds, unless another table is named."""

    def table(self, name: str | None = None) -> Table:
        """One of `tables`, or without a name the main table."""
        if name is None:
            return self.main_table()
        if name not in self.tables:
            known = ", ".join(self.tables) or "none"
            raise BadInput(f"{self.name} has no table {name!r} here; it has {known}")
        return self.tables[name]

    def to_json(self) -> str:
        """Strict JSON, with null for what is not finite."""
        return json.dumps(plain(self.as_dict()), allow_nan=False)

    def to_csv(self, path: PathLike, table: str | None = None) -> None:
        """Write the main table, or the named one."""
        write_whole(Path(path), self.table(table).to_csv().encode())

    def to_dataframe(self, table: str | None = None) -> Any:
        """The main table, or the named one, as a pandas DataFrame."""
        return self.table(table).to_dataframe()

    def figure(
        self,
        path: PathLike | None = None,
        *,
        panel: str | Iterable[str] | None = None,
        ax: Any = None,
        figsize: float | tuple[float, float] | None = None,
        fontsize: float | None = None,
    ) -> "Figure":
        """A matplotlib figure, also saved if `path` names a PNG, SVG or PDF file.

        `panel` names the panels to draw; a wrong name is answered with the list.
        `ax` is your own axes to draw into, one for each panel. `figsize` is a width,
        or a width and a height, in inches, and `fontsize` is in points; without
        them, matplotlib's rcParams hold.
        """
        suffix = figure_format(path) if path else ""
        drawing = Report.drawer(self, panel, ax, figsize, fontsize)
        if path:
            write_whole(Path(path), drawing.render(suffix))
        figure: Figure = drawing.figure
        return figure

    def figure_url(self) -> str:
        """The whole figure as the data URL of a PNG, for a page to embed."""
        image = Report.drawer(self).render("png")
        return f"data:image/png;base64,{base64.b64encode(image).decode()}"

    def print(self, file: TextIO | None = None) -> None:
        """Print as the command does, fitted to the terminal's width."""
        print_parts(self._parts(), file)

    def _parts(self) -> list[Part]:
        return [Heading(self.heading()), "", *self.shown()]

    def __repr__(self) -> str:
        width = terminal.width_of(sys.stdout)
        return "\n".join(_lines(self._parts(), width, bold=False))

    def _repr_html_(self) -> str:
        pieces = [_html(part) for part in self._parts() if part != ""]
        with suppress(Undefined):  # the text says why there is nothing to draw
            pieces.append(
                f'<img src="{self.figure_url()}" alt="{escape(self.heading())}" '
                'style="max-width: min(100%, 60em)" />'
            )
        return for_notebook("".join(pieces))


def print_parts(parts: Iterable[Part], file: TextIO | None = None) -> None:
    """Print to `file`, or else to the standard output."""
    file = file or sys.stdout
    if file is not None:  # the standard output may be closed
        lines = _lines(parts, terminal.width_of(file), bold=file.isatty())
        file.write("\n".join(lines) + "\n")


def _lines(parts: Iterable[Part], width: int, bold: bool) -> list[str]:
    """Tables and headings are set off by blank lines, never by two in a row."""
    lines: list[str] = []
    for part in parts:
        for line in _lines_of_part(part, width, bold):
            if line or (lines and lines[-1]):
                lines.append(line)
    if lines and not lines[-1]:
        lines.pop()
    return lines


def _lines_of_part(part: Part, width: int, bold: bool) -> list[str]:
    match part:
        case Table():
            return ["", *part.lines(width), ""]
        case Heading(text) if bold:
            return [
                "",
                *(f"\x1b[1m{line}\x1b[0m" for line in terminal.wrap(text, width)),
            ]
        case Heading(text):
            return ["", *terminal.wrap(text, width)]
        case Item(text, depth):
            return terminal.wrap(text, width, "  " * depth, "  " * (depth + 1))
        case _:
            return terminal.wrap(part, width)


def _html(part: Part) -> str:
    match part:
        case Table():
            return part.html()
        case Heading(text):
            return f"<p><b>{escape(text)}</b></p>"
        case Item(text, depth):
            return f'<p style="margin-left: {depth}em">{escape(text)}</p>'
        case _:
            return f"<p>{escape(part)}</p>"


def figure_format(path: PathLike) -> str:
    """The format that a figure's name asks for: png, svg or pdf."""
    suffix = Path(path).suffix.lower()
    if suffix not in FIGURE_FORMATS:
        endings = ", ".join(FIGURE_FORMATS)
        raise BadInput(f"a figure's name must end in {endings}, unlike {path}")
    return suffix.removeprefix(".")


def refuse_hdf5(path: Path) -> None:
    """A table, figure or page can be made again; a recording or a sweep cannot."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE:
                raise BadInput(f"{path} is an HDF5 file; choose another name")


def write_whole(path: Path, data: bytes) -> None:
    """Write all or nothing, in place of an earlier table, figure or page."""
    refuse_hdf5(path)
    with publishing(path, force=True, sync=False) as temporary:
        temporary.write_bytes(data)
