"""Eight numbers at a time: the one place with vector tricks.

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
from tmpb_probe.learning.jit import signed_like

Function = TypeVar("Function", bound=Callable[..., Any])

_INT, _INT32 = ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ZEROS = ir.Constant(_VECTOR, [0.0] * LANES)


def _new_type(name: str, stored_as: Any, base: Any = types.Type, *arguments: Any) -> Any:
    """A numba type, importable from here so that the compile cache can pickle it."""
    kind = globals()[name] = type(name, (base,), {"__module__": __name__})
    register_model(kind)(lambda manager, instance: models.PrimitiveModel(manager, instance, stored_as))
    return kind(name, *arguments)


_PACK = _new_type("_Pack", _VECTOR)
_PLACE = _new_type("_Place", _INT)
_PLACES = _new_type("_Places", ir.ArrayType(_INT, 2).as_pointer(), types.SimpleIteratorType, _PLACE)


def _compiles_to(result: Any, emit: Callable[..., Any]) -> Callable[[Function], Function]:
    """Give a numpy function a compiled meaning: `emit(context, builder, signature, arguments)`."""

    def register(function: Function) -> Function:
        typer = signed_like(function, lambda *kinds: kinds[0] if result == "first" else result)
        type_callable(function)(lambda context: typer)
        lower_builtin(function, types.VarArg(types.Any))(emit)
        return function

    return register


def _shuffle(builder: Any, vector: Any, picks: Iterable[int]) -> Any:
    mask = list(picks)
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT32, len(mask)), mask))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _PACK:
        return value
    scalar = context.cast(builder, value, kind, types.float64)
    return _shuffle(builder, builder.insert_element(_ZEROS, scalar, _INT32(0)), [0] * LANES)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]], inbounds=True), _VECTOR.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments), align=8)


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = _spread(context, builder, arguments[2], signature.args[2])
    builder.store(value, _address(context, builder, signature, arguments), align=8)
    return context.get_dummy_value()


def _arithmetic(instruction: str, *operations: Any) -> None:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = [_spread(context, builder, *pair) for pair in zip(arguments, signature.args, strict=True)]
        return getattr(builder, instruction)(*operands)

    for operation in operations:
        type_callable(operation)(lambda context: lambda a, b: _PACK if _PACK in (a, b) else None)
        for kinds in ((_PACK, _PACK), (_PACK, types.Number), (types.Number, _PACK)):
            lower_builtin(operation, *kinds)(emit)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv)
type_callable(operator.getitem)(lambda context: lambda array, place: _PACK if place == _PLACE else None)
type_callable(operator.setitem)(lambda context: lambda array, place, value: types.none if place == _PLACE else None)
lower_builtin(operator.getitem, types.Array, _PLACE)(_load)
lower_builtin(operator.setitem, types.Array, _PLACE, types.Any)(_store)


def _next_place(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    cursor, stop = (builder.gep(arguments[0], [_INT32(0), _INT32(field)]) for field in (0, 1))
    place = builder.load(cursor)
    result.set_valid(builder.icmp_signed("<", place, builder.load(stop)))
    result.yield_(place)
    builder.store(builder.add(place, _INT(LANES), flags=["nsw"]), cursor)


lower_builtin("iternext", _PLACES)(iternext_impl(RefType.UNTRACKED)(_next_place))


def _emit_lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    length = context.make_array(signature.args[0])(context, builder, arguments[0]).nitems
    return cgutils.alloca_once_value(builder, cgutils.pack_array(builder, [_INT(0), length]))


@_compiles_to(_PLACES, _emit_lanes)
def lanes(vector: Array) -> Iterable[slice]:
    return (slice(None),)


def _emit_span(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    start, length = (context.cast(builder, arguments[k], signature.args[k], types.int64) for k in (1, 2))
    view = context.make_array(signature.args[0])(context, builder, arguments[0])
    view.data = builder.gep(view.data, [start], inbounds=True)
    view.nitems, view.shape = length, cgutils.pack_array(builder, [length])
    return view._getvalue()


@_compiles_to("first", _emit_span)
def span(vector: Array, start: int, length: int) -> Array:
    """A view with no bounds check, so that a constant length stays constant."""
    return vector[start : start + length]


@_compiles_to(_PACK, lambda context, builder, signature, arguments: _ZEROS)
def zeros() -> Any:
    return 0.0


def _emit_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    total = arguments[0]
    while (half := total.type.count // 2) > 0:
        total = builder.fadd(_shuffle(builder, total, range(half)), _shuffle(builder, total, range(half, 2 * half)))
    return builder.extract_element(total, _INT32(0))


@_compiles_to(types.float64, _emit_sum)
def lane_sum(pack: Any) -> float:
    return float(pack.sum())


def _emit_root(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64"), arguments)


@_compiles_to(_PACK, _emit_root)
def root(pack: Any) -> Any:
    return np.sqrt(pack)


def _emit_nonzero(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    flags = builder.bitcast(builder.fcmp_unordered("!=", arguments[0], _ZEROS), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", flags, flags.type(0))


@_compiles_to(types.boolean, _emit_nonzero)
def any_nonzero(pack: Any) -> bool:
    return bool(pack.any())


def _emit_relu(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", _ZEROS, arguments[0]), _ZEROS, arguments[0])


@_compiles_to(_PACK, _emit_relu)
def relu(pack: Any) -> Any:
    return np.maximum(pack, 0)


def _emit_where_active(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", arguments[0], _ZEROS), arguments[1], _ZEROS)


@_compiles_to(_PACK, _emit_where_active)
def where_active(activation: Any, pack: Any) -> Any:
    return np.where(activation > 0, pack, 0)


def _emit_float_mode(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return _INT(0)
    slot = cgutils.alloca_once(builder, _INT32)
    kind = ir.FunctionType(ir.VoidType(), [slot.type])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.stmxcsr"), [slot])
    before = builder.load(slot)
    builder.store(builder.trunc(arguments[0], _INT32), slot)
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.ldmxcsr"), [slot])
    return builder.zext(before, _INT)


FLUSH_SUBNORMALS = 0x9FC0  # x86's MXCSR: the usual masks and rounding, with flush-to-zero and denormals-are-zero


@_compiles_to(types.int64, _emit_float_mode)
def swap_float_mode(mode: int) -> int:
    """Set the thread's floating-point mode and return the old one. Compiled x86 code only: it is slow on subnormals."""
    return 0
