"""Whole-vector operations, for compiled and uncompiled callers alike."""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from tmpb_probe.arrays import Array
from tmpb_probe.learning.kernel.jit import INLINE, inlined
from tmpb_probe.learning.kernel.lanes import lane_sum, lanes, zeros


def aligned_zeros(size: int) -> Array:
    """Starts on a cache line, so that no vector load straddles two."""
    buffer = np.zeros(size + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + size]


@inlined
def clear(vector: Array) -> None:
    for i in lanes(vector):
        vector[i] = 0.0


@inlined
def set_scaled(into: Array, factor: float, vector: Array) -> None:
    for i in lanes(vector):
        into[i] = factor * vector[i]


@inlined
def add_scaled(into: Array, factor: float, vector: Array) -> None:
    for i in lanes(vector):
        into[i] += factor * vector[i]


@inlined
def dot(left: Array, right: Array) -> float:
    total = zeros()
    for i in lanes(left):
        total += left[i] * right[i]
    return lane_sum(total)


@inlined
def norm(vector: Array) -> float:
    return math.sqrt(dot(vector, vector))


def gather(into: Array, row: int, vector: Array, order: Array) -> None:
    into[row] = vector[order]


def _gather_loop(into: Array, row: int, vector: Array, order: Array) -> None:
    for k in range(len(order)):
        into[row, k] = vector[order[k]]


def _compiled_gather(*kinds: Any) -> Any:
    return _gather_loop


overload(gather, jit_options=INLINE, strict=False)(_compiled_gather)
