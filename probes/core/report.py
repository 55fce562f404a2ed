"""What every kind of result can do: print, show in a notebook, and become JSON, CSV, a DataFrame or a figure."""

import io
import json
import re
from abc import ABC, abstractmethod
from html import escape
from pathlib import Path
from typing import Any

from tmpb_probe.errors import BadInput, import_extra
from tmpb_probe.probes.core.table import Table, plain, text
from tmpb_probe.recording.publish import publishing
from tmpb_probe.recording.reader import PathLike

FIGURE_FORMATS = (".png", ".svg", ".pdf")


class Report(ABC):
    name: str
    tables: dict[str, Table]

    @abstractmethod
    def heading(self) -> str: ...

    @abstractmethod
    def shown(self) -> list[Table | str]:
        """The tables and sentences for people."""

    @abstractmethod
    def as_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def main_table(self) -> Table: ...

    def table(self, name: str | None = None) -> Table:
        if name is not None and name not in self.tables:
            raise BadInput(
                f"{self.name} has no table {name!r} here; it has {', '.join(self.tables) or 'none'}"
            )
        return self.main_table() if name is None else self.tables[name]

    def to_json(self) -> str:
        return json.dumps(plain(self.as_dict()), allow_nan=False)

    def to_csv(self, path: PathLike, table: str | None = None) -> None:
        write_whole(Path(path), self.table(table).to_csv().encode())

    def to_dataframe(self, table: str | None = None) -> Any:
        return (
            import_extra("pandas", "xarray")
            .DataFrame(self.table(table).columns)
            .infer_objects()
        )

    def figure(self, path: PathLike | None = None) -> Any:
        """A matplotlib figure, also saved if `path` names a PNG, SVG or PDF file."""
        from tmpb_probe.probes.figures import draw
        from tmpb_probe.probes.figures.style import render

        suffix = figure_format(path) if path else ""
        figure = draw(self)
        if path:
            write_whole(Path(path), render(figure, suffix))
        return figure

    def print(self, file: Any = None) -> None:
        from rich import box, console, table

        screen = console.Console(
            file=file, markup=False, emoji=False, highlight=False, force_jupyter=False
        )
        screen.width = (
            screen.width if screen.is_terminal else 400
        )  # in a pipe, a row stays one line
        screen.print(_printable(self.heading()), style="bold", soft_wrap=True)
        for part in self.shown():
            if isinstance(part, str):
                screen.print(_printable(part), soft_wrap=True)
                continue
            grid = table.Table(box=box.SIMPLE_HEAD, pad_edge=False)
            for name in part.columns:
                grid.add_column(_printable(name), overflow="fold")
            for row in part.rows():
                grid.add_row(*(_printable(text(cell)) for cell in row.values()))
            with screen.capture() as captured:
                screen.print(grid)
            screen.file.write(re.sub(r" +\n", "\n", captured.get()))

    def __repr__(self) -> str:
        self.print(buffer := io.StringIO())
        return buffer.getvalue()

    def _repr_html_(self) -> str:
        parts = [
            f"<p>{escape(part)}</p>" if isinstance(part, str) else html_table(part)
            for part in self.shown()
        ]
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(self.heading())}</b>{"".join(parts)}</div>'


def html_table(table: Table) -> str:
    head = "".join(f"<th>{escape(name)}</th>" for name in table.columns)
    rows = (
        "".join(f"<td>{escape(text(cell))}</td>" for cell in row.values())
        for row in table.rows()
    )
    return f"<table><tr>{head}</tr>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _printable(line: str) -> str:
    """Control characters in a door's name must not reach the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], line)


def figure_format(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in FIGURE_FORMATS:
        raise BadInput(
            f"a figure's name must end in {', '.join(FIGURE_FORMATS)}, unlike {path}"
        )
    return suffix[1:]


def write_whole(path: Path, data: bytes) -> None:
    """Replaces an earlier table, figure or page, which can be made again; never a recording or a sweep."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) == b"\x89HDF":
                raise BadInput(f"{path} is an HDF5 file; choose another name")
    with publishing(path, force=True, sync=False) as temporary:
        temporary.write_bytes(data)
