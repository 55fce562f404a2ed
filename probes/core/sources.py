"""The ways to hand recordings to a probe."""

import functools
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py

from tmpb_probe.errors import BadInput
from tmpb_probe.loading.recordings import Recording, Recordings, files_in, load_file

Source = Recording | Path | Callable[[], Recording]


def sources_in(given: Iterable[Any]) -> list[Source]:
    """Flatten recordings, files, folders, functions and lists of them, unopened."""
    sources: list[Source] = []
    for item in given:
        if isinstance(item, Recording) or callable(item):
            sources.append(item)
        elif isinstance(item, Recordings) and item.model is None:
            sources += item.paths
        elif isinstance(item, Recordings):
            load = functools.partial(load_file, model=item.model)
            sources += [functools.partial(load, path) for path in item.paths]
        elif isinstance(item, str | os.PathLike) and Path(item).is_dir():
            sources += _recordings_in(Path(item))
        elif isinstance(item, str | os.PathLike):
            sources.append(Path(item))
        elif isinstance(item, Iterable):
            sources += sources_in(item)
        else:
            raise BadInput(
                "a probe takes recordings, their paths or a list of them, "
                f"not a {type(item).__name__}"
            )
    return sources


def _recordings_in(folder: Path) -> list[Path]:
    """A folder of runs often holds sweeps too."""
    paths = [path for path in files_in(folder) if not _is_sweep(path)]
    if not paths:
        raise BadInput(f"{folder} holds only sweeps, which `analyze zone` reads")
    return paths


def _is_sweep(path: Path) -> bool:
    """What cannot be read is none, and is reported when it is opened."""
    with suppress(Exception), path.open("rb") as raw, h5py.File(raw, "r") as file:
        return file.attrs["kind"] in ("sweep", b"sweep")
    return False


def opened(source: Source) -> Recording:
    """The recording that a source stands for."""
    if isinstance(source, Path):
        return load_file(source)
    if isinstance(source, Recording):
        return source
    return source()
