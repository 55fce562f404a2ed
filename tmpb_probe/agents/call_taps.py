"""Seeing the calls of a user's modules, in a way that copying them does not see.

A forward hook would be copied, pickled and scripted with its module. A tap sits where
`Module.compile` puts its replacement for a module's call, which none of those take
along. Under `torch.compile`, `vmap` and tracing it only passes the call on.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

_SLOT = "_compiled_call_impl"

# Takes the module, its real call and that call's arguments, and returns its result.
Listener = Callable[
    [nn.Module, Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any
]


def tap_calls(parts: Iterable[nn.Module], listener: Listener, exits: ExitStack) -> None:
    """Send the parts' calls through the listener, until `exits` is closed."""
    for part in parts:
        tap = _Tap(part, listener)
        vars(part)[_SLOT] = tap
        exits.callback(tap.remove)


def is_compiled(part: nn.Module) -> bool:
    """Whether `part.compile()` was called."""
    call = vars(part).get(_SLOT)
    while isinstance(call, _Tap):
        call = call.replaced
    return call is not None


class _Tap:
    def __init__(self, part: nn.Module, listener: Listener) -> None:
        self.part = part
        self.listener: Listener | None = listener
        self.replaced = vars(part).get(_SLOT)
        self.call = self.replaced or part._call_impl

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (
            torch.compiler.is_compiling()
            or torch._C._are_functorch_transforms_active()
            or torch._C._get_tracing_state()
            or self.listener is None
        ):
            return self.call(*args, **kwargs)
        return self.listener(self.part, self.call, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """A few modules, such as RNNs, do copy the slot. There it becomes None."""
        return type(None), ()

    def remove(self) -> None:
        """Taps lie on top of each other, and may be removed in any order."""
        self.listener = None
        attributes = vars(self.part)
        top = attributes.get(_SLOT)
        while isinstance(top, _Tap) and top.listener is None:
            top = top.replaced
        if top is None:
            attributes.pop(_SLOT, None)
        else:
            attributes[_SLOT] = top
