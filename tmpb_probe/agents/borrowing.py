"""Working on the user's own thread, as undisturbed as on one of ours.

Another thread would be slower. It gets its own heap and its own OpenMP threads, and
once those outnumber the cores they all sleep between operations, the user's too.
"""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, TypeVar

import torch
from torch._compile import _disable_dynamo

_ROOM_FOR_A_SIGACTION = 512  # bytes; its layout differs between systems

Result = TypeVar("Result")


def run_undisturbed(work: Callable[[], Result], devices: set[str]) -> Result:
    """With gradients on, no autocast on these types of device, and no Ctrl-C."""
    if "torch._dynamo" in sys.modules:  # else nothing is compiled, and it loads slowly
        return _run_uncompiled(work, devices)
    return _run(work, devices)


def _run(work: Callable[[], Result], devices: set[str]) -> Result:
    with _signals_put_off(), ExitStack() as modes:
        modes.enter_context(torch.inference_mode(False))
        modes.enter_context(torch.enable_grad())
        for device in filter(torch.amp.is_autocast_available, {"cpu", *devices}):
            modes.enter_context(torch.autocast(device, enabled=False))
        return work()


_run_uncompiled = _disable_dynamo(_run)


@contextmanager
def _signals_put_off() -> Iterator[None]:
    """Python's handlers may raise anything anywhere, so they are called afterwards."""
    if threading.current_thread() is not threading.main_thread():  # it gets none
        yield
        return

    found = {number: signal.getsignal(number) for number in signal.valid_signals()}
    handlers = {int(n): handler for n, handler in found.items() if callable(handler)}
    arrived: dict[int, FrameType | None] = {}
    try:
        with ExitStack() as restoring:
            for number, handler in handlers.items():
                _restore_later(number, handler, restoring)
                signal.signal(number, arrived.__setitem__)
            yield
    finally:
        for number, frame in arrived.items():
            handlers[number](number, frame)


def _restore_later(number: int, handler: Any, restoring: ExitStack) -> None:
    """A library in C may have put a handler over Python's, which cannot see it."""
    if os.name == "posix":
        sigaction = ctypes.CDLL(None).sigaction
        action = ctypes.create_string_buffer(_ROOM_FOR_A_SIGACTION)
        sigaction(number, None, action)
        restoring.callback(sigaction, number, action, None)
    restoring.callback(signal.signal, number, handler)
