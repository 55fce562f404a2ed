"""Working on the user's own thread, as undisturbed as on one of ours.

Another thread would be slower. It gets its own heap and its own OpenMP threads, and
once those outnumber the cores they all sleep between operations, the user's too.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import TypeVar

import torch
from torch._compile import _disable_dynamo

Result = TypeVar("Result")


@_disable_dynamo
def run_undisturbed(work: Callable[[], Result], devices: set[str]) -> Result:
    """With gradients on, no autocast on these types of device, and no Ctrl-C."""
    with _signals_put_off(), ExitStack() as modes:
        modes.enter_context(torch.inference_mode(False))
        modes.enter_context(torch.enable_grad())
        for device in filter(torch.amp.is_autocast_available, {"cpu", *devices}):
            modes.enter_context(torch.autocast(device, enabled=False))
        return work()


@contextmanager
def _signals_put_off() -> Iterator[None]:
    """Python's handlers may raise anything anywhere, so they are called afterwards."""
    if threading.current_thread() is not threading.main_thread():  # it gets none
        yield
        return

    found = {number: signal.getsignal(number) for number in signal.valid_signals()}
    handlers = {int(n): handler for n, handler in found.items() if callable(handler)}
    with ExitStack() as calls, ExitStack() as restoring:

        def put_off(number: int, frame: FrameType | None) -> None:
            calls.callback(handlers[number], number, frame)

        for number, handler in handlers.items():
            restoring.callback(signal.signal, number, handler)
            signal.signal(number, put_off)
        yield
