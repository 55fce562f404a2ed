"""Telling whether each update of a streaming loop belongs to one transition."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from tmpb_probe.agents.call_taps import tap_calls
from tmpb_probe.agents.weights import Weights, as_array, norm
from tmpb_probe.arrays import Array

SEVERAL = "one optimizer step covers several transitions"
ADVICE = "pass `optimizer` to the Recorder, and state each step's rows with `batch`"


class OwnSteps:
    """Looks at which states a gradient came from, and which transitions got a step."""

    def __init__(self, module: nn.Module, weights: Weights, exits: ExitStack) -> None:
        self.objection = ""  # why a change of the weights is not its transition's own
        self.optimizer_stepped = False
        self._module = module
        self._weights = weights
        self._states: Counter[nn.Module] = Counter()
        self._inputs: list[Array] = []
        self._latest_step: tuple[Array, Array, float | None] | None = None
        self._gradients: dict[Tensor, Tensor | None] = {}
        self.outputs = 0  # of the module for one state, once that is known

        # A loop may call `forward` or another method, which only its layers show.
        linears = [part for part in module.modules() if isinstance(part, nn.Linear)]
        heads = [part for part in linears if part.out_features == 1]
        tap_calls({module, *(heads or linears[-1:])}, self._on_call, exits)

        # A GradScaler skips the steps whose gradient is not finite.
        self._gradient_hooks = exits.enter_context(ExitStack())
        for parameter in weights.parameters:
            if parameter.requires_grad:
                hook = parameter.register_post_accumulate_grad_hook(self._keep_gradient)
                self._gradient_hooks.enter_context(hook)

    def misfit(self, observation: Array) -> str:
        """Why the gradient since the last transition is not this one's, if so."""
        if max(self._states.values(), default=0) > 2:  # a transition has two states
            return f"{SEVERAL} (its gradient came from a batch of states)"
        if self._inputs and not any(_holds(seen, observation) for seen in self._inputs):
            return "an optimizer step learned from other states than its transition's"
        return ""

    def transition(
        self, observation: Array, td_error: float | None, start: Array, end: Array
    ) -> None:
        """Judge the transition that took the weights from `start` to `end`."""
        if _differ(start, end):
            self.objection = self.objection or self.misfit(observation)
            self._latest_step = (start, end, td_error)
            if not self.optimizer_stepped:  # so there is no scaler either
                self._gradient_hooks.close()
        elif self._needs_no_step(td_error, end):
            pass
        elif self._latest_step is None:
            return  # a warm-up, unless the first step turns out to hold its gradients
        else:
            self.objection = f"{SEVERAL} (some had no step of their own)"
        self.optimizer_stepped = False
        self._forget()

    def _needs_no_step(self, td_error: float | None, weights: Array) -> bool:
        if self.optimizer_stepped or td_error == 0:
            return True
        kept = [found for found in self._gradients.values() if found is not None]
        if not all(np.isfinite(as_array(gradient)).all() for gradient in kept):
            return True
        if td_error is None or self._latest_step is None:
            return False

        # A step in proportion to the latest one may be lost in the weights' precision.
        start, end, latest_error = self._latest_step
        if not latest_error:
            return False
        size = norm(end - start) * abs(td_error / latest_error)
        return bool(size < 10 * self._weights.resolution * norm(weights))

    def _forget(self) -> None:
        self._states.clear()
        self._inputs.clear()
        self._gradients.clear()

    def _keep_gradient(self, parameter: Tensor) -> None:
        self._gradients[parameter] = parameter.grad

    def _on_call(
        self, part: nn.Module, call: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        output = call(*args, **kwargs)
        if isinstance(output, Tensor) and output.grad_fn is not None:
            seen = None
            if part is self._module and args and isinstance(args[0], Tensor):
                seen = as_array(args[0]).copy()
            arrive = partial(self._on_gradient, part, seen, output.output_nr)
            output.grad_fn.register_prehook(arrive)
        return output

    def _on_gradient(
        self, part: nn.Module, seen: Array | None, slot: int, gradients: Any
    ) -> None:
        gradient = gradients[slot]
        if gradient is None:
            return
        states = 1
        if gradient.numel() > 1:
            outputs = getattr(part, "out_features", self.outputs or gradient.shape[-1])
            if gradient.numel() % outputs == 0:
                states = int(as_array(gradient).reshape(-1, outputs).any(1).sum())
        self._states[part] += states
        if seen is not None and len(self._inputs) < 2:
            self._inputs.append(seen)


def _differ(one: Array, other: Array) -> bool:
    return bool(one[-1] != other[-1]) or not np.array_equal(one, other)


def _holds(states: Array, observation: Array) -> bool:
    """Whether the observation is among the states of a call, or that cannot be told."""
    if states.tobytes() == observation.tobytes() or states.size % observation.size:
        return True
    wanted = observation.astype(float).reshape(-1)
    distance = np.abs(states.reshape(-1, wanted.size) - wanted).max(1).min()
    return bool(distance <= 0.01 * np.abs(wanted).max())  # the loop may have rounded it
