"""Flushing subnormal numbers to 0 on x86, which is slow on them.

λᵗ, traces and idle second moments all become subnormal in long runs.
"""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tmpb_probe.learning.kernel.emitting import INT32, INT64, Call, compiles_to

# x86's MXCSR: the usual masks and rounding, flush-to-zero and denormals-are-zero.
FLUSH_SUBNORMALS = 0x9FC0


def _emit_swap(call: Call) -> Any:
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return INT64(0)
    builder = call.builder
    mode = cgutils.alloca_once(builder, INT32)
    call.intrinsic("llvm.x86.sse.stmxcsr", ir.VoidType(), mode)
    before = builder.load(mode)
    builder.store(builder.trunc(call.arguments[0], INT32), mode)
    call.intrinsic("llvm.x86.sse.ldmxcsr", ir.VoidType(), mode)
    return builder.zext(before, INT64)


@compiles_to(lambda mode: types.int64, _emit_swap)
def swap_float_mode(mode: int) -> int:
    """In compiled code, set the thread's floating-point mode and return the old one."""
    return 0
