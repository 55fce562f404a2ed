"""Calling a function as machine code, which is compiled once and kept on disk."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

from tmpb_probe.digests import digest
from tmpb_probe.learning.kernel.constants import Constants
from tmpb_probe.learning.kernel.jit import OPTIONS
from tmpb_probe.learning.kernel.pipelines import OutermostPipeline
from tmpb_probe.progress import note

_entry_points: dict[Hashable, Callable[..., None]] = {}
_lock = threading.Lock()


def call_compiled(function: Callable[..., None], *arguments: Any) -> None:
    """Call the function, compiled for these arguments. It releases the GIL."""
    variant = (function, *_kinds(arguments))
    entry_point = _entry_points.get(variant)
    if entry_point is None:
        signature = tuple(map(numba.typeof, arguments))
        with _lock:
            entry_point = _compile(function, signature).entry_point
        _entry_points[variant] = entry_point
    entry_point(*arguments)


def _kinds(values: tuple[Any, ...]) -> list[Hashable]:
    """Equal only where numba's types are, and far quicker to work out."""
    kinds: list[Any] = [type(values)]
    for value in values:
        if type(value) is np.ndarray:
            kinds += value.dtype, value.ndim, value.flags.c_contiguous
        elif isinstance(value, tuple):
            kinds += _kinds(value)
        elif isinstance(value, Constants):
            kinds.append(value)
        else:
            kinds.append(type(value))
    return kinds


class _Cache(FunctionCache):  # type: ignore[misc]
    """A cache that is damaged, or cannot be written, costs only time."""

    def load_overload(self, *arguments: Any) -> Any:
        """The compiled code, or None."""
        with suppress(Exception):  # unpickling a damaged file may raise anything
            if found := super().load_overload(*arguments):
                return found
        _announce()
        return None

    def save_overload(self, *arguments: Any) -> None:
        """Replace whatever is there."""
        with suppress(OSError):
            self.flush()
            super().save_overload(*arguments)


@cache
def _compile(function: Callable[..., None], signature: tuple[Any, ...]) -> Any:
    twin = FunctionType(function.__code__, function.__globals__)
    dispatcher = numba.njit(nogil=True, pipeline_class=OutermostPipeline, **OPTIONS)(
        twin
    )

    # numba watches only the function's own file, and processes that share a cache's
    # index can mix up its entries. So each variant gets a name, and thereby an index,
    # of its own. A cluster's nodes may share the folder, but not the processor.
    processor = dispatcher.targetctx.codegen().magic_tuple()
    variant = digest([_source_digest(), str(signature), processor, numba.__version__])
    twin.__qualname__ = f"{function.__name__}_{variant}"
    try:
        dispatcher._cache = _Cache(twin)
    except RuntimeError:  # no folder for it is writable
        _announce()
    dispatcher.compile(signature)
    return dispatcher.overloads[signature]


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@cache
def _announce() -> None:
    note(
        "Compiling the trainer for these settings. This takes a few seconds, once; "
        "later runs load it from a cache."
    )
