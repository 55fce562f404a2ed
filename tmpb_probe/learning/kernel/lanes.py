"""Walking an array a pack at a time.

`for i in lanes(x): y[i] += a * x[i]` compiles to vector instructions, which numba
does not find by itself in loops this short. Uncompiled, `i` is the whole array and
numpy does the same. Compiled code needs contiguous float64 arrays whose length is a
multiple of the pack's width.
"""

import operator
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model, type_callable

from tmpb_probe.arrays import Array
from tmpb_probe.learning.kernel.emitting import (
    INT32,
    INT64,
    Call,
    compiles_to,
    like_first,
    lower,
)
from tmpb_probe.learning.kernel.packs import VECTOR, PackType, pack_type_of, vectors_of


class _Place(types.Type):  # type: ignore[misc]
    """The index of a pack's first number."""

    def __init__(self, pack: PackType) -> None:
        self.pack = pack
        super().__init__(f"place({pack.width})")


class _Places(types.SimpleIteratorType):  # type: ignore[misc]
    """A pointer to the next place, and to where the places stop."""

    def __init__(self, pack: PackType) -> None:
        super().__init__(f"places({pack.width})", _Place(pack))


_CURSOR_AND_STOP = ir.ArrayType(INT64, 2).as_pointer()
register_model(_Place)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, INT64)
)
register_model(_Places)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _CURSOR_AND_STOP)
)


def _addresses(call: Call) -> list[Any]:
    builder = call.builder
    first = builder.gep(call.array(0).data, [call.arguments[1]], inbounds=True)
    first = builder.bitcast(first, VECTOR.as_pointer())
    count = call.signature.args[1].pack.vector_count
    return [builder.gep(first, [INT64(k)], inbounds=True) for k in range(count)]


def _emit_load(call: Call) -> Any:
    vectors = [call.builder.load(address, align=8) for address in _addresses(call)]
    return cgutils.pack_array(call.builder, vectors)


def _emit_store(call: Call) -> Any:
    vectors = vectors_of(call, 2, call.signature.args[1].pack)
    for vector, address in zip(vectors, _addresses(call), strict=True):
        call.builder.store(vector, address, align=8)
    return call.context.get_dummy_value()


def _type_load(array: Any, place: Any) -> Any:
    return place.pack if isinstance(place, _Place) else None


def _type_store(array: Any, place: Any, value: Any) -> Any:
    return types.none if isinstance(place, _Place) else None


def _emit_next(
    context: Any, builder: Any, signature: Any, arguments: Any, result: Any
) -> None:
    cursor = builder.gep(arguments[0], [INT32(0), INT32(0)])
    stop = builder.gep(arguments[0], [INT32(0), INT32(1)])
    place = builder.load(cursor)
    result.set_valid(builder.icmp_signed("<", place, builder.load(stop)))
    result.yield_(place)
    width = INT64(signature.args[0].yield_type.pack.width)
    builder.store(builder.add(place, width, flags=["nsw"]), cursor)


type_callable(operator.getitem)(lambda context: _type_load)
type_callable(operator.setitem)(lambda context: _type_store)
lower(operator.getitem, (types.Array, _Place), _emit_load)
lower(operator.setitem, (types.Array, _Place, types.Any), _emit_store)
lower_builtin("iternext", _Places)(iternext_impl(RefType.UNTRACKED)(_emit_next))


def _emit_lanes(call: Call) -> Any:
    ends = cgutils.pack_array(call.builder, [INT64(0), call.array(0).nitems])
    return cgutils.alloca_once_value(call.builder, ends)


@compiles_to(lambda vector, shape=None: _Places(pack_type_of(shape)), _emit_lanes)
def lanes(vector: Array, shape: Any = None) -> Iterable[slice]:
    """`LANES` places at a time, or else `shape.lanes`, a compiled-in constant."""
    return (slice(None),)


def _emit_span(call: Call) -> Any:
    start = call.cast(1, types.int64)
    length = call.cast(2, types.int64)
    view = call.array(0)
    view.data = call.builder.gep(view.data, [start], inbounds=True)
    view.nitems = length
    view.shape = cgutils.pack_array(call.builder, [length])
    return view._getvalue()


@compiles_to(like_first, _emit_span)
def span(vector: Array, start: int, length: int) -> Array:
    """A view with no bounds check, so that a constant length stays constant."""
    return vector[start : start + length]
