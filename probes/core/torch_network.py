"""The interface of `networks.py` for a user's torch module."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tmpb_probe.agents.shadow import Shadow
from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.loading.recordings import Recording

_one_at_a_time = threading.Lock()  # a call swaps the module's parameters


def shadow_of(run: Recording, module: Any) -> Shadow:
    shadow = Shadow(
        run.module(like=None if run.architecture else module),
        run.header.module and run.header.module.hidden_modules,
    )
    shadow.in_float64()
    # Buffers are not recorded, so a module that has some cannot repeat the first step.
    if "hidden" in run and not run.architecture and not shadow.buffers:
        first = TorchNetwork(
            shadow, run, run.take("observations", run.read("state", slice(1)))
        )
        found, recorded = (
            first.hidden(run.weights_at(0)[None]).ravel(),
            run.read("hidden", slice(1)).ravel(),
        )
        if (
            found.shape != recorded.shape
            or np.abs(found - recorded).max() > 0.03 * np.abs(recorded).max() + 1e-6
        ):
            raise BadInput(
                "this is not the recorded module: with the first weights it gives other activations"
            )
    return shadow


class TorchNetwork:
    def __init__(self, shadow: Shadow, run: Recording, observations: Array) -> None:
        whole_numbers = "float" not in (
            kind := run.header.module.input_dtype if run.header.module else "float64"
        )
        self.shadow, shape = (
            shadow,
            run.header.module.input_shape if run.header.module else (1, -1),
        )
        self.states = torch.tensor(
            observations, dtype=getattr(torch, kind) if whole_numbers else None
        )
        self.states = self.states.reshape(len(observations), *shape)
        self._names = [name for name, _ in shadow.module.named_parameters()]

    def _value(self, weights: Tensor, state: Tensor) -> Tensor:
        pieces = weights.split(
            [parameter.numel() for parameter in self.shadow.parameters]
        )
        parameters = zip(self._names, pieces, self.shadow.parameters, strict=True)
        value: Tensor = self.shadow(
            state.clone(),
            {name: piece.view(like.shape) for name, piece, like in parameters},
        )
        return value.reshape(())

    def _hidden(self, weights: Tensor, state: Tensor) -> Tensor:
        self._value(weights, state)
        return self.shadow.hidden()

    def _for_all(
        self, function: Callable[[Tensor, Tensor], Tensor], weights: Array
    ) -> Array:
        rows = torch.tensor(weights)
        with _one_at_a_time:
            try:
                found = torch.vmap(torch.vmap(function, (None, 0)), (0, None))(
                    rows, self.states
                )
            except (
                RuntimeError
            ):  # vmap refuses some modules, such as those that branch on their input
                found = torch.stack(
                    [
                        torch.stack([function(row, state) for state in self.states])
                        for row in rows
                    ]
                )
        return np.asarray(found.detach())

    def values(self, weights: Array) -> Array:
        return self._for_all(self._value, weights)

    def hidden(self, weights: Array) -> Array:
        return self._for_all(self._hidden, weights)

    def gradient(self, weights: Array, coefficients: Array) -> Array:
        """Frozen weights get 0, as in training."""
        trained = np.concatenate(
            [np.full(p.numel(), p.requires_grad) for p in self.shadow.parameters]
        )
        return np.asarray(
            coefficients
            @ self._for_all(torch.func.grad(self._value), weights)
            * trained
        )

    def narrowed(self) -> tuple["TorchNetwork", Array]:
        return self, np.arange(self.shadow.weight_count)
