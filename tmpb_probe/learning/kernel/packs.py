"""Packs: several float64 numbers in vector registers, and arithmetic on them.

Uncompiled, a pack is a numpy array. Nothing is fused or reordered, so NaN is never
lost, and no result depends on the processor's vector width.
"""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model, type_callable

from tmpb_probe.learning.kernel.emitting import (
    INT32,
    Call,
    compiles_to,
    like_first,
    lower,
)
from tmpb_probe.learning.layout import LANES

Pack = Any


class PackType(types.Type):  # type: ignore[misc]
    """The numba type of a pack. Its width is a multiple of `LANES`."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.vector = ir.VectorType(ir.DoubleType(), width)
        super().__init__(f"pack({width})")


register_model(PackType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector)
)


def pack_type_of(shape: Any) -> PackType:
    """From the numba type of `Constants` with a field `lanes`, or from None."""
    if shape is None:
        return PackType(LANES)
    return PackType(shape.values.lanes)


def as_pack(call: Call, number: int, width: int) -> Any:
    """An argument that is a pack, or a number that is copied into every lane."""
    if isinstance(call.signature.args[number], PackType):
        return call.arguments[number]
    empty = ir.Constant(PackType(1).vector, None)
    single = call.builder.insert_element(
        empty, call.cast(number, types.float64), INT32(0)
    )
    return _pick(call, single, [0] * width)


def _pick(call: Call, vector: Any, lanes: Iterable[int]) -> Any:
    picks = list(lanes)
    mask = ir.Constant(ir.VectorType(INT32, len(picks)), picks)
    return call.builder.shuffle_vector(vector, vector, mask)


def _operands(call: Call) -> list[Any]:
    width = call.signature.return_type.width
    return [as_pack(call, number, width) for number in range(len(call.arguments))]


def _the_pack(left: Any, right: Any) -> Any:
    return next((kind for kind in (left, right) if isinstance(kind, PackType)), None)


def _arithmetic(instruction: str, *operations: Any) -> None:
    def emit(call: Call) -> Any:
        return getattr(call.builder, instruction)(*_operands(call))

    for operation in operations:
        type_callable(operation)(lambda context: _the_pack)
        lower(operation, (PackType, PackType), emit)
        lower(operation, (PackType, types.Number), emit)
        lower(operation, (types.Number, PackType), emit)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv)


def _emit_zeros(call: Call) -> Any:
    return call.context.get_constant_null(call.signature.return_type)


@compiles_to(lambda shape=None: pack_type_of(shape), _emit_zeros)
def zeros(shape: Any = None) -> Pack:
    """As wide as the packs of `lanes(vector, shape)`."""
    return 0.0


def _emit_sum(call: Call) -> Any:
    (pack,) = call.arguments
    parts = [
        _pick(call, pack, range(start, start + LANES))
        for start in range(0, pack.type.count, LANES)
    ]
    while len(parts) > 1:  # as a tree, so that few additions wait for others
        parts = [*parts[2:], call.builder.fadd(parts[0], parts[1])]
    (total,) = parts
    while total.type.count > 1:
        half = total.type.count // 2
        lower_half = _pick(call, total, range(half))
        upper_half = _pick(call, total, range(half, 2 * half))
        total = call.builder.fadd(lower_half, upper_half)
    return call.builder.extract_element(total, INT32(0))


@compiles_to(lambda pack: types.float64, _emit_sum)
def lane_sum(pack: Pack) -> float:
    """The sum of the pack's numbers."""
    return float(pack.sum())


def _emit_root(call: Call) -> Any:
    (pack,) = call.arguments
    return call.intrinsic(f"llvm.sqrt.v{pack.type.count}f64", pack.type, pack)


@compiles_to(like_first, _emit_root)
def root(pack: Pack) -> Pack:
    """Square roots."""
    return np.sqrt(pack)


def _emit_any_nonzero(call: Call) -> Any:
    (pack,) = call.arguments
    nonzero = call.builder.fcmp_unordered("!=", pack, ir.Constant(pack.type, None))
    bits = call.builder.bitcast(nonzero, ir.IntType(pack.type.count))
    return call.builder.icmp_unsigned("!=", bits, bits.type(0))


@compiles_to(lambda pack: types.boolean, _emit_any_nonzero)
def any_nonzero(pack: Pack) -> bool:
    """NaN is not zero."""
    return bool(pack.any())


def _emit_at_least(call: Call) -> Any:
    pack, least = _operands(call)
    return call.builder.select(call.builder.fcmp_ordered(">", least, pack), least, pack)


@compiles_to(like_first, _emit_at_least)
def at_least(pack: Pack, least: float) -> Pack:
    """NaN stays NaN."""
    return np.maximum(pack, least)


def _emit_at_most(call: Call) -> Any:
    pack, most = _operands(call)
    return call.builder.select(call.builder.fcmp_ordered("<", most, pack), most, pack)


@compiles_to(like_first, _emit_at_most)
def at_most(pack: Pack, most: float) -> Pack:
    """NaN stays NaN."""
    return np.minimum(pack, most)


def _emit_where_positive(call: Call) -> Any:
    test, pack = call.arguments
    zero = ir.Constant(pack.type, None)
    return call.builder.select(call.builder.fcmp_ordered(">", test, zero), pack, zero)


@compiles_to(like_first, _emit_where_positive)
def where_positive(test: Pack, pack: Pack) -> Pack:
    """The pack where `test` is above 0, and 0 elsewhere."""
    return np.where(test > 0, pack, 0)
