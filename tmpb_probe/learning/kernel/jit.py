"""Plain functions, and NamedTuples with methods, that compiled code can call.

They stay plain Python for every other caller. Compiled, they allocate nothing and
cannot return an array of their own making, not even a view.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from numba import types
from numba.core.datamodel.models import TupleModel
from numba.extending import overload, overload_method, register_model, typeof_impl

from tmpb_probe.learning.kernel.pipelines import InlinedPipeline

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Reference counting (_nrt) is off. There is no fastmath: it would hide divergence.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINE = {
    **OPTIONS,
    "forceinline": True,
    "no_cpython_wrapper": True,
    "pipeline_class": InlinedPipeline,
}

_method_names: set[str] = set()


class _Record(types.NamedTuple):  # type: ignore[misc]
    """Our NamedTuples. Methods put on numba's own type would reach users' too."""

    def __bool__(self) -> bool:
        return True  # or numba takes a record with no fields for a missing `self`


class _RecordModel(TupleModel):  # type: ignore[misc]
    """A record is one argument. numba would pass its hundreds of numbers singly."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value


register_model(_Record)(_RecordModel)


def inlined(function: Function) -> Function:
    """Let compiled code call this function."""
    return compiled_as(function)(function)


def compiled_as(twin: Callable[..., Any]) -> Callable[[Function], Function]:
    """Let compiled code call a function, and run `twin` in its place."""

    def register(function: Function) -> Function:
        overload(function, jit_options=_INLINE, strict=False)(lambda *kinds: twin)
        return function

    return register


def inlined_methods(cls: Class) -> Class:
    """Let compiled code call the methods of this NamedTuple, if it is passed one.

    Among all such classes, methods of one name must take equally many arguments, and
    no field may have a method's name.
    """
    typeof_impl.register(cls)(_type_of_record)
    for name, member in vars(cls).items():
        is_method = inspect.isfunction(member) and not name.startswith("_")
        if is_method and name not in _method_names:
            _method_names.add(name)
            register = overload_method(_Record, name, jit_options=_INLINE, strict=False)
            register(_finder(member))
    return cls


def _type_of_record(record: Any, context: Any) -> _Record:
    return _Record([typeof_impl(field, context) for field in record], type(record))


def _finder(method: Callable[..., Any]) -> Callable[..., Any]:
    def find(self: _Record, *kinds: Any) -> Any:
        return getattr(self.instance_class, method.__name__, None)

    return signed_like(method, find)


def signed_like(model: Callable[..., Any], typer: Function) -> Function:
    """numba matches a call's arguments against the signature of its typer."""
    typer.__signature__ = inspect.signature(model)  # type: ignore[attr-defined]
    return typer
