"""Comparing the private copy with the user's module, on the user's own calls."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from tmpb_probe.agents.call_taps import tap_calls
from tmpb_probe.agents.private_draws import PrivateDraws
from tmpb_probe.agents.twin import Twin

_FIRST_CALLS = (1, 2, 4, 10, 30, 100, 300)
_THEN_EVERY = 997  # a prime, so that it meets each kind of call that a loop makes


class TwinCheck:
    """Finds what a copy lacks: attributes that change, state kept between calls."""

    def __init__(self, module: nn.Module, twin: Twin, exits: ExitStack) -> None:
        self._twin = twin
        self._calls: Counter[nn.Module] = Counter()
        parts = [module]
        if type(module).forward is nn.Module.forward:  # the loop calls its methods
            parts = list(module.children())
        tap_calls(parts, self._on_call, exits)

    def _on_call(
        self, part: nn.Module, call: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        self._calls[part] += 1
        count = self._calls[part]
        if count % _THEN_EVERY and count not in _FIRST_CALLS:
            return call(*args, **kwargs)

        expected = self._predict(part, args, kwargs)
        output = call(*args, **kwargs)
        if not all(map(agree, tree_leaves(output), tree_leaves(expected))):
            self._twin.unfaithful = self._twin.unfaithful or (
                "a copy of the module with the same weights and buffers gave other "
                "outputs, so it also depends on something that changes"
            )
        return output

    def _predict(self, part: nn.Module, args: Any, kwargs: Any) -> Any:
        """The copy's output in the original's mode. None if it is left to chance."""
        copied = self._twin.shadow.copies[part]
        tensors = {
            name.replace("_orig_mod.", ""): tensor
            for name, tensor in (*part.named_parameters(), *part.named_buffers())
        }
        modes = {inner: inner.training for inner in part.modules()}
        with self._twin.in_modes(modes), torch.no_grad(), PrivateDraws() as draws:
            try:
                copies = tree_map_only(Tensor, Tensor.clone, (tensors, args, kwargs))
                output = torch.func.functional_call(copied, *copies)
            except Exception:  # the user's own call will raise it, if it is theirs
                return None
        if draws.drew:
            return None
        return output


def agree(one: Any, other: Any) -> bool:
    """Whether two outputs are equal but for rounding. Only floats are compared."""
    if not isinstance(one, Tensor) or not isinstance(other, Tensor):
        return True
    if not one.is_floating_point() or not one.numel():
        return True
    if one.shape != other.shape:
        return False
    tolerance = max(1e-3, 8 * torch.finfo(one.dtype).eps)
    one = one.detach()
    return not (one - other.detach()).abs().max() > tolerance * (one.abs().max() + 0.01)
