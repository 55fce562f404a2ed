"""A recording with its model, and opening one file or a folder of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, Self, overload

from tmpb_probe.errors import import_extra
from tmpb_probe.learning.architecture import Architecture
from tmpb_probe.recording.files import recordings_in
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.opening import open_recording
from tmpb_probe.recording.reader import PathLike, RunData
from tmpb_probe.recording.schema import DATASETS, dims_of
from tmpb_probe.recording.sources import Source


class Recording(RunData):
    """One run. `run["td_error"]` reads a whole dataset, and `run.shapes` lists them."""

    def __init__(
        self,
        header: Header,
        datasets: Mapping[str, Source],
        path: Path | None = None,
        model: Any = None,
        release_file: Callable[[], object] = lambda: None,
    ) -> None:
        super().__init__(header, datasets, path)
        self.model = model  # the user's module, where this process knows it
        self._release_file = release_file

    def close(self) -> None:
        """Let go of the file, or of the memory. The data cannot be read afterwards."""
        self._datasets = {}
        self._release_file()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def architecture(self) -> Architecture | None:
        """The layout of a built-in model; None for a user's module."""
        if self.header.network is None:
            return None
        return Architecture(**asdict(self.header.network))

    def module(self, episode: int = -1, like: Any = None) -> Any:
        """A torch module with the weights after that many episodes.

        It is a copy of `like`, or else of the recorded model.
        """
        from tmpb_probe.loading.to_torch import module_with

        if like is None:
            like = self.model
        return module_with(self.header, self.weights_at(episode), like)

    def to_dataframe(self) -> Any:
        """One row a transition."""
        pandas = import_extra("pandas", "xarray")
        names = [name for name in self.shapes if dims_of(name, False) == ("step",)]
        columns = {name: self[name] for name in names}
        if "action" in self and self.shapes["action"][1] == 1:
            columns["action"] = self["action"][:, 0]
        return pandas.DataFrame(columns).rename_axis("step")

    def _heading(self) -> str:
        place = self.path or "in memory"
        facts = [f"{self.steps:,} steps", self.status, f"seed={self.seed}"]
        for name, value in self.settings.items():
            if value is not None:
                facts.append(f"{name}={value}")
        return f"Recording {place}: {', '.join(facts)}"

    def __repr__(self) -> str:
        return f"<{self._heading()}>"

    def _repr_html_(self) -> str:
        rows = ["<tr><th>dataset</th><th>dimensions</th><th></th></tr>"]
        for name, shape in self.shapes.items():
            if name not in DATASETS:
                continue
            dims = zip(dims_of(name, "kept_step" in self), shape, strict=True)
            sizes = " × ".join(f"{dim} ({length:,})" for dim, length in dims)
            cells = [name, sizes, DATASETS[name].description]
            row = "".join(f"<td>{escape(cell)}</td>" for cell in cells)
            rows.append(f"<tr>{row}</tr>")
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(self._heading())}'
            f"</p><table>{''.join(rows)}</table></div>"
        )


class Recordings(Sequence[Recording]):
    """Files opened as they are used, since a process may hold only so many."""

    def __init__(self, paths: Sequence[Path], model: Any = None) -> None:
        self.paths = list(paths)
        self.model = model

    def __len__(self) -> int:
        return len(self.paths)

    @overload
    def __getitem__(self, index: int) -> Recording: ...

    @overload
    def __getitem__(self, index: slice) -> "Recordings": ...

    def __getitem__(self, index: int | slice) -> "Recording | Recordings":
        if isinstance(index, slice):
            return Recordings(self.paths[index], self.model)
        return load_file(self.paths[index], self.model)

    def __repr__(self) -> str:
        names = [str(path) for path in self.paths[:2]]
        if len(self) > len(names):
            names.append("…")
        return f"<{len(self)} recordings: {', '.join(names)}>"


def load(path: PathLike) -> Any:
    """A file gives a `Recording`, and a folder a sequence of them.

    A Recorder's run that was killed, or is still going, opens as `cut short`.
    """
    if Path(path).is_dir():
        return Recordings(recordings_in(Path(path)))
    return load_file(Path(path))


def load_file(path: Path, model: Any = None) -> Recording:
    """Open one recording. `model` is the user's module, if this process knows it."""
    opened = open_recording(path)
    return Recording(opened.header, opened.datasets, path, model, opened.close)
