"""Telling whether each optimizer step of a user's loop belongs to one transition."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from tmpb_probe.arrays import Array

_SEVERAL = "one optimizer step covers several transitions"


class StepWatch:
    """Only looks. Its hooks are torch's global ones, so the module can still be copied, saved and scripted."""

    def __init__(self, module: nn.Module) -> None:
        self.objection: str | None = (
            None  # why a change of the weights is not its transition's own update
        )
        self._module, self._parameters = module, set(module.parameters())
        # A loop may call `forward` or another method, which no hook on the module itself would see.
        self._watched = {
            module,
            *(
                part
                for part in module.modules()
                if getattr(part, "out_features", 0) == 1
            ),
        }
        self._resolution = max(
            torch.finfo(parameter.dtype).eps for parameter in self._parameters
        )
        self._states: Counter[nn.Module] = Counter()
        self._inputs: list[Tensor] = []
        self._optimizer_stepped = False
        self._size_per_error: float | None = None
        self._hooks = [
            nn.modules.module.register_module_forward_hook(self._after_forward),
            register_optimizer_step_post_hook(self._after_optimizer),
        ]

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def _after_forward(
        self, part: nn.Module, inputs: tuple[Any, ...], output: Any
    ) -> None:
        if (
            part in self._watched
            and isinstance(output, Tensor)
            and output.requires_grad
        ):
            seen = (
                inputs[0]
                if part is self._module and inputs and isinstance(inputs[0], Tensor)
                else None
            )
            output.register_hook(
                partial(
                    self._after_backward,
                    part,
                    None if seen is None else seen.detach().clone(),
                )
            )

    def _after_backward(
        self, part: nn.Module, seen: Tensor | None, gradient: Tensor
    ) -> None:
        self._states[part] += (
            1 if gradient.numel() == 1 else int(gradient.count_nonzero())
        )
        if seen is not None and len(self._inputs) < 2:
            self._inputs.append(seen)

    def _after_optimizer(self, optimizer: Any, *_: Any) -> None:
        self._optimizer_stepped |= any(
            p in self._parameters
            for group in optimizer.param_groups
            for p in group["params"]
        )

    def transition(
        self, observation: Array, size: float, td_error: float | None, weights: Array
    ) -> None:
        if size:
            if (
                max(self._states.values(), default=0) > 2
            ):  # one transition has two states
                self.objection = (
                    f"{_SEVERAL} (its gradient came from a batch of states)"
                )
            elif self._inputs and not any(
                _holds(seen, observation) for seen in self._inputs
            ):
                self.objection = (
                    self.objection
                    or "an optimizer step learned from other states than its transition's"
                )
            self._size_per_error = size / abs(td_error) if td_error else np.inf
        elif not (
            self._optimizer_stepped
            or td_error == 0
            or self._rounds_to_nothing(td_error, weights)
        ):
            if self._size_per_error is None:
                return  # a warm-up, unless the first step turns out to hold these gradients
            self.objection = f"{_SEVERAL} (some had no step of their own)"
        self._optimizer_stepped, self._states, self._inputs = False, Counter(), []

    def _rounds_to_nothing(self, td_error: float | None, weights: Array) -> bool:
        """Whether a step in proportion to the latest one would be lost in the weights' precision."""
        if td_error is None or self._size_per_error is None:
            return False
        return bool(
            self._size_per_error * abs(td_error)
            < 10 * self._resolution * np.linalg.norm(weights)
        )


def _holds(seen: Tensor, observation: Array) -> bool:
    rows = seen.cpu().double().numpy()
    if rows.size % observation.size:
        return True  # it cannot be told
    distance = np.abs(rows.reshape(-1, observation.size) - observation).max(1).min()
    return bool(
        distance <= 0.01 * np.abs(observation).max()
    )  # the loop may round it to its precision
