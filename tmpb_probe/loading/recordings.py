"""A recording with its model, and opening one file or a folder of them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, overload

from tmpb_probe.errors import BadInput
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.reader import PathLike, RunData, read_file


class Recording(RunData):
    """One run. `run["td_error"]` reads a whole dataset; `read` and `map_blocks` read a part at a time."""

    def __init__(
        self,
        header: Header,
        arrays: Mapping[str, Any],
        path: Path | None = None,
        model: Any = None,
    ):
        super().__init__(header, arrays, path)
        self.model = (
            model  # the user's module, where this process knows it; never in a file
        )

    @property
    def architecture(self) -> Any:
        from tmpb_probe.learning.architecture import Architecture

        sizes = self.header.network
        return sizes and Architecture(
            sizes.inputs, sizes.hidden, sizes.bias, sizes.copies
        )

    def module(self, episode: int = -1, like: Any = None) -> Any:
        """A torch module with the weights after that many episodes: a copy of `like`, or the built-in model."""
        from tmpb_probe.loading.to_torch import module_with

        return module_with(
            self, self.weights_at(episode), self.model if like is None else like
        )


class Recordings(Sequence[Recording]):
    """Files opened as they are used, since a process may hold only so many."""

    def __init__(self, paths: Sequence[Path], model: Any = None) -> None:
        self.paths, self.model = list(paths), model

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
        return f"<{len(self)} recordings: {', '.join(map(str, self.paths[:2]))}{', …' * (len(self) > 2)}>"


def load(path: PathLike) -> Any:
    """A file gives a `Recording`, and a folder a sequence of them."""
    return (
        Recordings(files_in(Path(path)))
        if Path(path).is_dir()
        else load_file(Path(path))
    )


def files_in(folder: Path) -> list[Path]:
    paths = sorted(
        path for path in folder.glob("*.h5") if not path.name.startswith(".")
    )
    if not paths:
        raise BadInput(f"there are no .h5 files in {folder}")
    return paths


def load_file(path: Path, model: Any = None) -> Recording:
    header, arrays = read_file(path)
    return Recording(header, arrays, path, model)
