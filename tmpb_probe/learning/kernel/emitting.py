"""Giving a Python function a compiled meaning in LLVM's instructions."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from tmpb_probe.learning.kernel.jit import signed_like

Function = TypeVar("Function", bound=Callable[..., Any])

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)


class Call(NamedTuple):
    """A call that is being compiled, in the order of numba's lowering functions."""

    context: Any
    builder: Any
    signature: Any
    arguments: Any

    def cast(self, number: int, kind: Any) -> Any:
        """An argument as that numba type."""
        given = self.signature.args[number]
        return self.context.cast(self.builder, self.arguments[number], given, kind)

    def array(self, number: int) -> Any:
        """An argument that is an array, with its fields by name."""
        structure = self.context.make_array(self.signature.args[number])
        return structure(self.context, self.builder, self.arguments[number])

    def intrinsic(self, name: str, result: Any, argument: Any) -> Any:
        """Call one of LLVM's own functions."""
        kind = ir.FunctionType(result, [argument.type])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, [argument])


def lower(function: Any, kinds: tuple[Any, ...], emit: Callable[[Call], Any]) -> None:
    """Compile calls of the function, on arguments of these kinds, with `emit`."""
    lower_builtin(function, *kinds)(lambda *parts: emit(Call(*parts)))


def compiles_to(
    result: Callable[..., Any], emit: Callable[[Call], Any]
) -> Callable[[Function], Function]:
    """`result` gives the numba type of a call from its arguments' types."""

    def register(function: Function) -> Function:
        typer = signed_like(function, lambda *kinds: result(*kinds))
        type_callable(function)(lambda context: typer)
        lower(function, (types.VarArg(types.Any),), emit)
        return function

    return register


def like_first(first: Any, *_: Any) -> Any:
    """The result has the type of the first argument."""
    return first
