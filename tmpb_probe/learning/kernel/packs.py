"""Packs: several float64 numbers in vector registers, and arithmetic on them.

Compiled, a pack is a few vectors of `LANES` numbers; LLVM would take one longer vector
apart unless its length is a power of 2. Uncompiled, a pack is a numpy array. Nothing
is fused or reordered, so NaN is never lost, and no result depends on the processor.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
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

VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ZERO = ir.Constant(VECTOR, None)


class PackType(types.Type):  # type: ignore[misc]
    """The numba type of a pack. Its width is a multiple of `LANES`."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.vector_count = width // LANES
        super().__init__(f"pack({width})")


def _model(manager: Any, kind: PackType) -> Any:
    return models.PrimitiveModel(manager, kind, ir.ArrayType(VECTOR, kind.vector_count))


register_model(PackType)(_model)


def pack_type_of(shape: Any) -> PackType:
    """From the numba type of `Constants` with a field `lanes`, or from None."""
    if shape is None:
        return PackType(LANES)
    return PackType(shape.values.lanes)


def vectors_of(call: Call, number: int, pack: PackType) -> list[Any]:
    """Of an argument that is a pack, or a number that is copied into every lane."""
    if isinstance(call.signature.args[number], PackType):
        return list(cgutils.unpack_tuple(call.builder, call.arguments[number]))
    scalar = call.cast(number, types.float64)
    first_lane = call.builder.insert_element(_ZERO, scalar, INT32(0))
    return [_pick(call, first_lane, [0] * LANES)] * pack.vector_count


def _pick(call: Call, vector: Any, lanes: Iterable[int]) -> Any:
    picks = list(lanes)
    mask = ir.Constant(ir.VectorType(INT32, len(picks)), picks)
    return call.builder.shuffle_vector(vector, vector, mask)


def _by_vector(operation: Callable[..., Any]) -> Callable[[Call], Any]:
    """Emits `operation(call, *vectors)` for each vector of the resulting pack."""

    def emit(call: Call) -> Any:
        pack = call.signature.return_type
        operands = [vectors_of(call, k, pack) for k in range(len(call.arguments))]
        results = [operation(call, *parts) for parts in zip(*operands, strict=True)]
        return cgutils.pack_array(call.builder, results)

    return emit


def _the_pack(left: Any, right: Any) -> Any:
    return next((kind for kind in (left, right) if isinstance(kind, PackType)), None)


def _arithmetic(instruction: str, *operations: Any) -> None:
    @_by_vector
    def emit(call: Call, left: Any, right: Any) -> Any:
        return getattr(call.builder, instruction)(left, right)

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
    # Adding −0 changes no number, so LLVM can drop a sum's first addition.
    negative_zero = ir.Constant(VECTOR, [-0.0] * LANES)
    count = call.signature.return_type.vector_count
    return cgutils.pack_array(call.builder, [negative_zero] * count)


@compiles_to(lambda shape=None: pack_type_of(shape), _emit_zeros)
def zeros(shape: Any = None) -> Pack:
    """As wide as the packs of `lanes(vector, shape)`."""
    return 0.0


def _emit_sum(call: Call) -> Any:
    parts = vectors_of(call, 0, call.signature.args[0])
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


def nonzero_bits(builder: Any, vector: Any) -> Any:
    """Emits an integer with a bit for each lane. NaN is not zero."""
    nonzero = builder.fcmp_unordered("!=", vector, _ZERO)
    return builder.bitcast(nonzero, ir.IntType(LANES))


def _emit_any_nonzero(call: Call) -> Any:
    (vector,) = vectors_of(call, 0, call.signature.args[0])
    bits = nonzero_bits(call.builder, vector)
    return call.builder.icmp_unsigned("!=", bits, bits.type(0))


@compiles_to(lambda pack: types.boolean, _emit_any_nonzero)
def any_nonzero(pack: Pack) -> bool:
    """For a pack of `LANES` numbers."""
    return bool(pack.any())


@_by_vector
def _emit_root(call: Call, vector: Any) -> Any:
    return call.intrinsic(f"llvm.sqrt.v{LANES}f64", VECTOR, vector)


@compiles_to(like_first, _emit_root)
def root(pack: Pack) -> Pack:
    """Square roots."""
    return np.sqrt(pack)


@_by_vector
def _emit_at_least(call: Call, vector: Any, least: Any) -> Any:
    is_below = call.builder.fcmp_ordered(">", least, vector)
    return call.builder.select(is_below, least, vector)


@compiles_to(like_first, _emit_at_least)
def at_least(pack: Pack, least: float) -> Pack:
    """NaN stays NaN."""
    return np.maximum(pack, least)


@_by_vector
def _emit_at_most(call: Call, vector: Any, most: Any) -> Any:
    is_above = call.builder.fcmp_ordered("<", most, vector)
    return call.builder.select(is_above, most, vector)


@compiles_to(like_first, _emit_at_most)
def at_most(pack: Pack, most: float) -> Pack:
    """NaN stays NaN."""
    return np.minimum(pack, most)


@_by_vector
def _emit_where_positive(call: Call, test: Any, vector: Any) -> Any:
    is_positive = call.builder.fcmp_ordered(">", test, _ZERO)
    return call.builder.select(is_positive, vector, _ZERO)


@compiles_to(like_first, _emit_where_positive)
def where_positive(test: Pack, pack: Pack | float) -> Pack:
    """The pack where `test` is above 0, and 0 elsewhere."""
    return np.where(test > 0, pack, 0)
