"""The ways to hand recordings to a probe."""

import functools
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tmpb_probe.errors import BadInput
from tmpb_probe.loading.recordings import Recording, Recordings, load_file
from tmpb_probe.recording.files import recordings_in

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
            sources += recordings_in(Path(item))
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


def opened(source: Source) -> Recording:
    """The recording that a source stands for."""
    if isinstance(source, Path):
        return load_file(source)
    if isinstance(source, Recording):
        return source
    return source()
