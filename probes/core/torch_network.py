"""The interface of `networks.py` for a torch module."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from tmpb_probe.agents.shadow import Shadow
from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.loading.recordings import Recording

_one_at_a_time = threading.Lock()  # a call swaps the module's parameters
_ACTIVATION_TOLERANCE = 0.03  # of the largest: enough for half precision


class _InFloat64(TorchFunctionMode):
    """Lets a float64 copy run a `forward` that says `x.float()` or `image / 255`."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is Tensor.float:
            return args[0].double()
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and result.dtype == torch.float32:
            return result.double()
        return result


class RecordedModule:
    """A recording's module, as a private float64 copy.

    `like` is the user's module, or None for a built-in model.
    """

    def __init__(self, run: Recording, like: Any) -> None:
        self._run = run
        self._facts = run.header.module
        hidden = self._facts.hidden_modules if self._facts else None
        self.shadow = Shadow(run.module(like=like), hidden)
        self.shadow.in_float64()
        self._parameters = dict(self.shadow.module.named_parameters())
        # Buffers are not recorded, so a module that has some cannot repeat a step.
        if self._facts and "hidden" in run and not self.shadow.buffers:
            self._check_first_step()

    def _check_first_step(self) -> None:
        run = self._run
        first_state = run.read("state", slice(1))
        found = self.at(first_state).hidden(run.weights_at(0)[None]).ravel()
        recorded = run.read("hidden", slice(1)).ravel()
        tolerance = _ACTIVATION_TOLERANCE * np.abs(recorded).max() + 1e-6
        if found.shape != recorded.shape or np.abs(found - recorded).max() > tolerance:
            raise BadInput(
                "this is not the recorded module: with the first weights it gives "
                "other activations"
            )

    def inputs(self, states: Array) -> Tensor:
        """The states, each as the module takes it, along a new first axis."""
        observations = self._run.take("observations", states)
        shape: tuple[int, ...] = (1, -1)
        dtype = torch.float64
        if self._facts:
            shape = self._facts.input_shape
            if "float" not in self._facts.input_dtype:
                dtype = getattr(torch, self._facts.input_dtype)
        return torch.tensor(observations).to(dtype).reshape(len(states), *shape)

    def at(self, states: Array) -> "TorchNetwork":
        """The module at these states."""
        return TorchNetwork(self, self.inputs(states))

    def outputs(self, inputs: Tensor, weights: Tensor | None = None) -> Tensor:
        """The module's outputs, with these weights or else with the copy's own."""
        parameters = None
        if weights is not None:
            sizes = [each.numel() for each in self._parameters.values()]
            pieces = zip(self._parameters.items(), weights.split(sizes), strict=True)
            parameters = {name: new.view(old.shape) for (name, old), new in pieces}
        with _InFloat64():
            outputs: Tensor = self.shadow(inputs.clone(), parameters)
        return outputs

    def value(self, weights: Tensor | None, state: Tensor) -> Tensor:
        """One state's value: the largest output."""
        return self.outputs(state, weights).max()

    def hidden(self, weights: Tensor, state: Tensor) -> Tensor:
        """One state's hidden activations."""
        self.outputs(state, weights)
        return self.shadow.hidden()

    def is_trained(self) -> Array:
        """Whether each weight is trained, and not frozen."""
        parameters = self._parameters.values()
        sizes = [each.numel() for each in parameters]
        return np.repeat([each.requires_grad for each in parameters], sizes)


class TorchNetwork:
    """A module at fixed states. Frozen weights have a gradient of 0, as in training."""

    def __init__(self, module: RecordedModule, states: Tensor) -> None:
        self._module = module
        self._states = states

    def values(self, weights: Array) -> Array:
        """Snapshot × state."""
        return self._for_each_pair(self._module.value, weights)

    def hidden(self, weights: Array) -> Array:
        """Snapshot × state × unit."""
        return self._for_each_pair(self._module.hidden, weights)

    def gradient(self, weights: Array, coefficients: Array) -> Array:
        """Snapshot × weight."""
        factors = torch.tensor(coefficients)

        def for_snapshots(each: Callable[..., Any]) -> Tensor:
            def total(row: Tensor) -> Tensor:
                values: Tensor = each(lambda state: self._module.value(row, state))(
                    self._states
                )
                return values @ factors

            gradients: Tensor = each(torch.func.grad(total))(torch.tensor(weights))
            return gradients

        return np.asarray(_batched(for_snapshots) * self._module.is_trained())

    def state_gradients(self, weights: Array) -> Array:
        """State × weight."""
        gradients = self._for_each_pair(torch.func.grad(self._module.value), weights)
        return np.asarray(gradients[0] * self._module.is_trained())

    def narrowed(self) -> tuple["TorchNetwork", Array]:
        """Any weight may matter."""
        return self, np.arange(self._module.shadow.weight_count)

    def _for_each_pair(
        self, function: Callable[[Tensor, Tensor], Tensor], weights: Array
    ) -> Array:
        """Snapshot × state × what `function(weights, state)` gives."""

        def for_snapshots(each: Callable[..., Any]) -> Tensor:
            def for_states(row: Tensor) -> Any:
                return each(lambda state: function(row, state))(self._states)

            found: Tensor = each(for_states)(torch.tensor(weights))
            return found

        return _batched(for_snapshots)


def _batched(compute: Callable[[Callable[..., Any]], Tensor]) -> Array:
    """`compute(each)`, where `each(function)` maps a function over a first axis."""
    with _one_at_a_time:
        try:
            found = compute(torch.vmap)
        except RuntimeError:  # vmap refuses modules that branch on their input, for one
            found = compute(_looped)
    return np.asarray(found.detach())


def _looped(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda rows: torch.stack([function(row) for row in rows])
