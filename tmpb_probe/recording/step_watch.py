"""Telling whether each optimizer step of a user's loop belongs to one transition."""

from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

_watches: WeakKeyDictionary[nn.Module, "StepWatch"] = WeakKeyDictionary()


class StepWatch:
    """Only looks: its hooks return nothing, so values and gradients pass unchanged."""

    def __init__(self, module: nn.Module) -> None:
        self._module, self._first = module, next(module.parameters())
        self._optimizer_stepped = self._ever_moved = self._batched = False
        self._idle_transitions = self._states_in_gradient = 0
        _watches[module] = self
        self._hooks = [module.register_forward_hook(_after_forward), register_optimizer_step_post_hook(self._stepped)]

    def close(self) -> None:
        _watches.pop(self._module, None)
        for hook in self._hooks:
            hook.remove()

    def _stepped(self, optimizer: Any, *_: Any) -> None:
        if not self._optimizer_stepped:
            owned = (parameter is self._first for group in optimizer.param_groups for parameter in group["params"])
            self._optimizer_stepped = any(owned)

    def count_states(self, gradient: Tensor) -> None:
        self._states_in_gradient += int(gradient.count_nonzero())

    def transition(self, moved: bool, td_error: float | None) -> None:
        # With δ = 0, or an optimizer step too small to show, weights that stand still are no sign of batching.
        self._idle_transitions += not (moved or self._optimizer_stepped or td_error == 0)
        self._ever_moved |= moved
        self._batched |= moved and self._states_in_gradient > 2  # one transition has two states
        self._optimizer_stepped, self._states_in_gradient = False, 0

    def objection(self) -> str | None:
        """Why a step's change of the weights is not that transition's own update, if it is not."""
        if self._batched:
            return "one optimizer step covers several transitions (its gradient came from a batch of states)"
        if self._idle_transitions and self._ever_moved:
            return (
                f"one optimizer step covers several transitions ({self._idle_transitions:,} had no step of their own)"
            )
        return None


def _after_forward(module: nn.Module, _: Any, output: Any) -> None:
    """A plain function, so that the user can still copy and pickle the module."""
    if isinstance(output, Tensor) and output.requires_grad and module in _watches:
        output.register_hook(_watches[module].count_states)
