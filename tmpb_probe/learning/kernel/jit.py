"""How plain functions and NamedTuples with methods become one cached machine-code loop."""

import hashlib
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.extending import overload, overload_method

from tmpb_probe.digests import digest
from tmpb_probe.progress import note

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Kernels allocate nothing, so reference counting (_nrt) is off. No fastmath: it would hide divergence.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINE = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}

_method_names: set[str] = set()
_lock = threading.Lock()


def inlined(function: Function) -> Function:
    """Let compiled code call this function. It stays plain Python for other callers."""
    overload(function, jit_options=INLINE, strict=False)(lambda *kinds: function)
    return function


def inlined_methods(cls: Class) -> Class:
    """Let compiled code call this NamedTuple's methods. No method may share its name with any such field."""
    for name, member in vars(cls).items():
        if (
            inspect.isfunction(member)
            and not name.startswith("_")
            and name not in _method_names
        ):
            _method_names.add(name)
            overload_method(
                numba.types.BaseNamedTuple, name, jit_options=INLINE, strict=False
            )(_finder(member))
    return cls


def _finder(method: Callable[..., Any]) -> Callable[..., Any]:
    def find(self: Any, *kinds: Any) -> Any:
        return getattr(self.instance_class, method.__name__, None)

    return signed_like(method, find)


def signed_like(model: Callable[..., Any], function: Function) -> Function:
    """numba matches a call's arguments against the signature of the function that types it."""
    function.__signature__ = inspect.signature(model)  # type: ignore[attr-defined]
    return function


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@cache
def _announce() -> None:
    note(
        "Compiling the trainer for these settings. This takes a few seconds, once; later runs load it from a cache."
    )


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, _: Any) -> None:
        _announce()

    def on_end(self, _: Any) -> None:
        pass


_compiled: dict[Any, Any] = {}


def call_compiled(function: Callable[..., None], variant: Any, *arguments: Any) -> None:
    """Call the function as machine code. Arguments of one `variant` must always have the same types."""
    with _lock:
        if variant not in _compiled:
            _compiled[variant] = _compile(function, tuple(map(numba.typeof, arguments)))
    _compiled[variant].entry_point(*arguments)


def _compile(function: Callable[..., None], signature: tuple[Any, ...]) -> Any:
    # numba watches only the function's own file, and two processes that share a cache index can mix up its
    # entries. So each variant gets a name, and thereby an index, of its own.
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = (
        f"{function.__name__}_{digest([_source_digest(), str(signature)])}"
    )
    try:
        dispatcher = numba.njit(cache=True, nogil=True, **_OPTIONS)(twin)
    except RuntimeError:  # no folder for the cache is writable
        dispatcher = numba.njit(nogil=True, **_OPTIONS)(twin)
    # A full disk fails only the saving of the cache, after the code is ready.
    with event.install_listener("numba:compile", _Announcer()), suppress(OSError):
        dispatcher.compile(signature)
    return dispatcher.overloads[signature]
