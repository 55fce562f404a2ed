"""Numbers a pack at a time: the one place with vector tricks.

`for i in lanes(x): y[i] += a * x[i]` compiles to vector instructions, which numba does not find by itself in
loops this short. Uncompiled, `i` is the whole array and numpy does the same. Compiled code needs contiguous
float64 arrays whose length is a multiple of `LANES`. Nothing is fused or reordered, so NaN is never lost and
the result does not depend on the processor's vector width.
"""

import operator
import platform
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model, type_callable

from tmpb_probe.arrays import Array
from tmpb_probe.learning.architecture import LANES
from tmpb_probe.learning.kernel.jit import signed_like

Function = TypeVar("Function", bound=Callable[..., Any])

_INT, _INT32 = ir.IntType(64), ir.IntType(32)


def _vector(width: int) -> Any:
    return ir.VectorType(ir.DoubleType(), width)


class _Pack(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"pack({width})")


class _Place(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"place({width})")


class _Places(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__(f"places({width})", _Place(width))


register_model(_Pack)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _vector(kind.width))
)
register_model(_Place)(lambda manager, kind: models.PrimitiveModel(manager, kind, _INT))
register_model(_Places)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, ir.ArrayType(_INT, 2).as_pointer()
    )
)


def _compiles_to(
    result: Callable[..., Any], emit: Callable[..., Any]
) -> Callable[[Function], Function]:
    """Give a numpy function a compiled meaning: `result(*types)` and `emit(context, builder, signature, arguments)`."""

    def register(function: Function) -> Function:
        typer = signed_like(function, lambda *kinds: result(*kinds))
        type_callable(function)(lambda context: typer)
        lower_builtin(function, types.VarArg(types.Any))(emit)
        return function

    return register


def _like_first(first: Any, *_: Any) -> Any:
    return first


def _width(sizes: Any) -> int:
    return LANES if sizes is None else int(sizes.values.lanes)


def _zeros_like(vector: Any) -> Any:
    return ir.Constant(vector.type, None)


def _shuffle(builder: Any, vector: Any, picks: Iterable[int]) -> Any:
    mask = list(picks)
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(_INT32, len(mask)), mask)
    )


def _spread(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    if isinstance(kind, _Pack):
        return value
    scalar = context.cast(builder, value, kind, types.float64)
    return _shuffle(
        builder,
        builder.insert_element(ir.Constant(_vector(1), None), scalar, _INT32(0)),
        [0] * width,
    )


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(
        builder.gep(data, [arguments[1]], inbounds=True),
        _vector(signature.args[1].width).as_pointer(),
    )


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments), align=8)


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = _spread(
        context, builder, arguments[2], signature.args[2], signature.args[1].width
    )
    builder.store(value, _address(context, builder, signature, arguments), align=8)
    return context.get_dummy_value()


def _arithmetic(instruction: str, *operations: Any) -> None:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width = signature.return_type.width
        operands = [
            _spread(context, builder, *pair, width)
            for pair in zip(arguments, signature.args, strict=True)
        ]
        return getattr(builder, instruction)(*operands)

    for operation in operations:
        type_callable(operation)(
            lambda context: (
                lambda a, b: next((k for k in (a, b) if isinstance(k, _Pack)), None)
            )
        )
        for kinds in ((_Pack, _Pack), (_Pack, types.Number), (types.Number, _Pack)):
            lower_builtin(operation, *kinds)(emit)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv)
type_callable(operator.getitem)(
    lambda context: lambda array, j: _Pack(j.width) if isinstance(j, _Place) else None
)
type_callable(operator.setitem)(
    lambda context: (
        lambda array, j, value: types.none if isinstance(j, _Place) else None
    )
)
lower_builtin(operator.getitem, types.Array, _Place)(_load)
lower_builtin(operator.setitem, types.Array, _Place, types.Any)(_store)


def _next_place(
    context: Any, builder: Any, signature: Any, arguments: Any, result: Any
) -> None:
    cursor, stop = (
        builder.gep(arguments[0], [_INT32(0), _INT32(field)]) for field in (0, 1)
    )
    place = builder.load(cursor)
    result.set_valid(builder.icmp_signed("<", place, builder.load(stop)))
    result.yield_(place)
    builder.store(
        builder.add(place, _INT(signature.args[0].yield_type.width), flags=["nsw"]),
        cursor,
    )


lower_builtin("iternext", _Places)(iternext_impl(RefType.UNTRACKED)(_next_place))


def _emit_lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    length = context.make_array(signature.args[0])(
        context, builder, arguments[0]
    ).nitems
    return cgutils.alloca_once_value(
        builder, cgutils.pack_array(builder, [_INT(0), length])
    )


@_compiles_to(lambda vector, sizes=None: _Places(_width(sizes)), _emit_lanes)
def lanes(vector: Array, sizes: Any = None) -> Iterable[slice]:
    """`LANES` places at a time, or else `sizes.lanes`, a compiled-in constant that must divide the length."""
    return (slice(None),)


def _emit_span(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    start, length = (
        context.cast(builder, arguments[k], signature.args[k], types.int64)
        for k in (1, 2)
    )
    view = context.make_array(signature.args[0])(context, builder, arguments[0])
    view.data = builder.gep(view.data, [start], inbounds=True)
    view.nitems, view.shape = length, cgutils.pack_array(builder, [length])
    return view._getvalue()


@_compiles_to(_like_first, _emit_span)
def span(vector: Array, start: int, length: int) -> Array:
    """A view with no bounds check, so that a constant length stays constant."""
    return vector[start : start + length]


def _emit_zeros(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.get_constant_null(signature.return_type)


@_compiles_to(lambda sizes=None: _Pack(_width(sizes)), _emit_zeros)
def zeros(sizes: Any = None) -> Any:
    return 0.0


def _emit_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    total = arguments[0]
    while (half := total.type.count // 2) > 0:
        total = builder.fadd(
            _shuffle(builder, total, range(half)),
            _shuffle(builder, total, range(half, 2 * half)),
        )
    return builder.extract_element(total, _INT32(0))


@_compiles_to(lambda pack: types.float64, _emit_sum)
def lane_sum(pack: Any) -> float:
    return float(pack.sum())


def _emit_root(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = ir.FunctionType(vector := arguments[0].type, [vector])
    return builder.call(
        cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.sqrt.v{vector.count}f64"
        ),
        arguments,
    )


@_compiles_to(_like_first, _emit_root)
def root(pack: Any) -> Any:
    return np.sqrt(pack)


def _emit_nonzero(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (pack,) = arguments
    flags = builder.bitcast(
        builder.fcmp_unordered("!=", pack, _zeros_like(pack)),
        ir.IntType(pack.type.count),
    )
    return builder.icmp_unsigned("!=", flags, flags.type(0))


@_compiles_to(lambda pack: types.boolean, _emit_nonzero)
def any_nonzero(pack: Any) -> bool:
    return bool(pack.any())


def _emit_relu(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    zero = _zeros_like(arguments[0])
    return builder.select(
        builder.fcmp_ordered(">", zero, arguments[0]), zero, arguments[0]
    )


@_compiles_to(_like_first, _emit_relu)
def relu(pack: Any) -> Any:
    return np.maximum(pack, 0)


def _emit_where_active(
    context: Any, builder: Any, signature: Any, arguments: Any
) -> Any:
    zero = _zeros_like(arguments[0])
    return builder.select(
        builder.fcmp_ordered(">", arguments[0], zero), arguments[1], zero
    )


@_compiles_to(_like_first, _emit_where_active)
def where_active(activation: Any, pack: Any) -> Any:
    return np.where(activation > 0, pack, 0)


def _emit_float_mode(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return _INT(0)
    slot = cgutils.alloca_once(builder, _INT32)
    kind = ir.FunctionType(ir.VoidType(), [slot.type])
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.stmxcsr"),
        [slot],
    )
    before = builder.load(slot)
    builder.store(builder.trunc(arguments[0], _INT32), slot)
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.ldmxcsr"),
        [slot],
    )
    return builder.zext(before, _INT)


FLUSH_SUBNORMALS = 0x9FC0  # x86's MXCSR: the usual masks and rounding, with flush-to-zero and denormals-are-zero


@_compiles_to(lambda mode: types.int64, _emit_float_mode)
def swap_float_mode(mode: int) -> int:
    """Set the thread's floating-point mode and return the old one. Compiled x86 code only: it is slow on subnormals."""
    return 0
