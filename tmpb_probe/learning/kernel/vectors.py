"""Whole-vector operations, for compiled and uncompiled callers alike."""

import math

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.kernel.jit import compiled_as, inlined
from tmpb_probe.learning.kernel.lanes import lanes
from tmpb_probe.learning.kernel.packs import lane_sum, zeros

_CACHE_LINE = 64


def aligned_zeros(size: int) -> Array:
    """Starts on a cache line, so that no vector load straddles two."""
    buffer = np.zeros(size + _CACHE_LINE // 8)
    start = -buffer.ctypes.data % _CACHE_LINE // 8
    return buffer[start : start + size]


@inlined
def clear(vector: Array) -> None:
    """vector ← 0"""
    for i in lanes(vector):
        vector[i] = -0.0  # a plain 0 compiles to memset, whose call is slower


@inlined
def set_scaled(into: Array, factor: float, vector: Array) -> None:
    """into ← factor · vector"""
    for i in lanes(vector):
        into[i] = factor * vector[i]


@inlined
def add_scaled(into: Array, factor: float, vector: Array) -> None:
    """into ← into + factor · vector"""
    for i in lanes(vector):
        into[i] += factor * vector[i]


def _square_sum_by_packs(vector: Array) -> float:
    total = zeros()
    for i in lanes(vector):
        total += vector[i] * vector[i]
    return lane_sum(total)


@compiled_as(_square_sum_by_packs)
def square_sum(vector: Array) -> float:
    """‖vector‖²"""
    return float(vector.dot(vector))


@inlined
def norm(vector: Array) -> float:
    """‖vector‖"""
    return math.sqrt(square_sum(vector))


def _gather_one_by_one(into: Array, row: int, vector: Array, order: Array) -> None:
    for k in range(len(order)):
        into[row, k] = vector[order[k]] + 0.0  # never −0


@compiled_as(_gather_one_by_one)
def gather(into: Array, row: int, vector: Array, order: Array) -> None:
    """Fill a row with the vector's entries at `order`."""
    if len(order):
        np.add(vector.take(order), 0.0, out=into[row])
