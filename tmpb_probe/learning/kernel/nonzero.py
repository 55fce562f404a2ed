"""Walking the entries of a vector that are not 0, without a branch for each.

Half of a network's ReLUs are 0, in a pattern that a processor cannot predict. So 64
entries at a time become the bits of a word, and the loop takes its lowest bit.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from tmpb_probe.arrays import Array
from tmpb_probe.learning.kernel.emitting import INT64, Call, compiles_to
from tmpb_probe.learning.kernel.packs import VECTOR, nonzero_bits
from tmpb_probe.learning.layout import LANES

_WORD = 64


class _Places(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("nonzero places", types.int64)


class _Model(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Places) -> None:
        members = [
            ("data", types.CPointer(types.float64)),
            ("length", types.int64),
            ("start", types.EphemeralPointer(types.int64)),  # of the present word
            ("bits", types.EphemeralPointer(types.int64)),  # that are left of it
        ]
        super().__init__(manager, kind, members)


def _word_at(builder: Any, places: Any, start: Any) -> Any:
    left = builder.sub(places.length, start)
    is_last = builder.icmp_signed("<", left, INT64(_WORD))
    count = builder.select(is_last, left, INT64(_WORD))
    word = cgutils.alloca_once_value(builder, INT64(0))
    with cgutils.for_range_slice(builder, INT64(0), count, INT64(LANES)) as (offset, _):
        address = builder.gep(places.data, [builder.add(start, offset)])
        vector = builder.load(builder.bitcast(address, VECTOR.as_pointer()), align=8)
        bits = builder.zext(nonzero_bits(builder, vector), INT64)
        builder.store(builder.or_(builder.load(word), builder.shl(bits, offset)), word)
    return builder.load(word)


def _emit_places(call: Call) -> Any:
    builder = call.builder
    places = call.context.make_helper(builder, call.signature.return_type)
    places.data = call.array(0).data
    places.length = call.array(0).nitems
    places.start = cgutils.alloca_once_value(builder, INT64(0))
    first_word = _word_at(builder, places, INT64(0))
    places.bits = cgutils.alloca_once_value(builder, first_word)
    return places._getvalue()


def _emit_next(
    context: Any, builder: Any, signature: Any, arguments: Any, result: Any
) -> None:
    places = context.make_helper(builder, signature.args[0], arguments[0])
    test, refill, ready = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)

    builder.position_at_end(test)
    bits = builder.load(places.bits)
    start = builder.load(places.start)
    next_start = builder.add(start, INT64(_WORD), flags=["nsw"])
    has_bits = builder.icmp_signed("!=", bits, INT64(0))
    is_short = builder.icmp_signed("<=", places.length, INT64(_WORD))  # a constant
    is_last = builder.icmp_signed(">=", next_start, places.length)
    builder.cbranch(
        builder.or_(has_bits, builder.or_(is_short, is_last)), ready, refill
    )

    builder.position_at_end(refill)
    builder.store(next_start, places.start)
    builder.store(_word_at(builder, places, next_start), places.bits)
    builder.branch(test)

    builder.position_at_end(ready)
    result.set_valid(has_bits)
    lowest = builder.cttz(bits, ir.IntType(1)(0))
    result.yield_(builder.add(start, lowest, flags=["nsw"]))
    builder.store(builder.and_(bits, builder.sub(bits, INT64(1))), places.bits)


register_model(_Places)(_Model)
lower_builtin("iternext", _Places)(iternext_impl(RefType.UNTRACKED)(_emit_next))


@compiles_to(lambda vector: _Places(), _emit_places)
def nonzero(vector: Array) -> Iterable[int]:
    """The places in rising order. The length must be a multiple of `LANES`."""
    return np.flatnonzero(vector)
