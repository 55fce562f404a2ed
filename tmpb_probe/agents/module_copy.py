"""The float64 copy of a user's module that the trainer evaluates and differentiates."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tmpb_probe.agents.shadow import Shadow
from tmpb_probe.agents.weights import flat
from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput

# A batch's separate gradients cost its size squared, but only one call of autograd.
_MOST_GRADIENTS = 32
_MOST_GRADIENT_NUMBERS = 200_000


class ModuleCopy:
    """Takes states in batches only if, on `trial_inputs`, that changes no number."""

    def __init__(self, module: nn.Module, trial_inputs: Array) -> None:
        self.shadow = Shadow(module).in_float64()
        self._parameters = list(self.shadow.module.parameters())
        self._trained = [p for p in self._parameters if p.requires_grad]
        if not self._trained:
            raise BadInput(
                "every parameter of the module is frozen, so there is nothing to train"
            )
        sizes = [p.numel() for p in self._parameters]
        is_trained = [p.requires_grad for p in self._parameters]
        self.trained_order = np.flatnonzero(np.repeat(is_trained, sizes))
        self.first_weights = flat(self._parameters)

        # The parameters view a vector of their own, so that a gradient can still be
        # taken after the loop has moved its weights.
        self._weights = self.first_weights.copy()
        pieces = torch.from_numpy(self._weights).split(sizes)
        for parameter, piece in zip(self._parameters, pieces, strict=True):
            parameter.data = piece.view(parameter.shape)

        self._takes_batches = False
        self.gradients_at_once = 1
        with torch.enable_grad():
            self._check(module, torch.tensor(trial_inputs[:1]))
            self.labels = self.shadow.labels()
            self._try_batches(trial_inputs)

    def is_built_like(self, other: "ModuleCopy") -> bool:
        """Whether the two have the same weights and units, whatever their values."""
        return np.array_equal(self.trained_order, other.trained_order) and all(
            np.array_equal(labels, other.labels[name])
            for name, labels in self.labels.items()
        )

    def load(self, weights: Array) -> None:
        """Take the weights at the start of this vector."""
        self._weights[:] = weights[: len(self._weights)]

    def forward(self, inputs: Array) -> tuple[Tensor, list[Tensor]]:
        """The states' values, and their hidden layers. `inputs` may be overwritten."""
        batch = torch.from_numpy(inputs)
        if self._takes_batches:
            return self._call(batch)
        values, layers = zip(*(self._call(row[None]) for row in batch), strict=True)
        by_layer = zip(*layers, strict=True)
        return torch.cat(values), [torch.stack(layer) for layer in by_layer]

    @staticmethod
    def hidden(layers: list[Tensor], count: int) -> Array:
        """State × unit, from what `forward` gave for so many states."""
        columns = [layer.numpy().reshape(count, -1) for layer in layers]
        return np.concatenate(columns or [np.empty((count, 0))], axis=1)

    def gradient(self, values: Tensor, factors: Array) -> Array:
        """Of Σ factor · value. Frozen and unused weights get 0."""
        parts = torch.autograd.grad(
            values,
            self._trained,
            torch.from_numpy(factors),
            retain_graph=True,
            allow_unused=True,
        )
        gradient: Array = self._joined(parts, 1)[0]
        return gradient

    def each_gradient(self, values: Tensor) -> Array:
        """Value × weight."""
        if len(values) == 1:
            return self.gradient(values, np.ones(1))[None]
        parts = torch.autograd.grad(
            values,
            self._trained,
            torch.from_numpy(np.eye(len(values))),
            retain_graph=True,
            allow_unused=True,
            is_grads_batched=True,
        )
        return self._joined(parts, len(values))

    def _call(self, batch: Tensor) -> tuple[Tensor, list[Tensor]]:
        values = self.shadow(batch).reshape(len(batch))
        return values, [tensor for _, tensor in self.shadow.taps]

    def _joined(self, parts: Sequence[Tensor | None], rows: int) -> Array:
        columns = [
            np.zeros((rows, p.numel()))
            if part is None
            else part.numpy().reshape(rows, -1)
            for p, part in zip(self._trained, parts, strict=True)
        ]
        joined = np.concatenate(columns, axis=1)
        if len(self._trained) == len(self._parameters):
            return joined
        with_frozen = np.zeros((rows, len(self._weights)))
        with_frozen[:, self.trained_order] = joined
        return with_frozen

    def _check(self, original: nn.Module, state: Tensor) -> None:
        try:
            self.shadow.check(state.clone())
        except BadInput as error:
            if "dtype" not in str(error):
                raise
            raise BadInput(
                f"{error}; it is trained as a float64 copy, so it must not cast to "
                "another type, nor use layers that are not its own submodules"
            ) from error

        value = self.shadow(state)
        if not value.requires_grad:
            raise BadInput(
                "the module's output has no gradient, so it cannot be trained"
            )
        theirs = [p for p in original.parameters() if p.requires_grad]
        pulls = torch.autograd.grad(value.sum(), theirs, allow_unused=True)
        if any(pull is not None for pull in pulls):
            raise BadInput(
                "a copy of the module still uses the original's weights, as it does if "
                "`forward` is a lambda; make it a method of the module's class"
            )

    def _try_batches(self, inputs: Array) -> None:
        # A last layer that starts at 0 would hide any difference.
        self._weights += np.random.default_rng(0).normal(0, 0.01, len(self._weights))
        self._takes_batches = self._batches_agree(inputs)
        at_once = min(_MOST_GRADIENTS, _MOST_GRADIENT_NUMBERS // len(self._weights))
        if self._takes_batches and at_once > 1 and self._has_each_gradient(inputs):
            self.gradients_at_once = at_once

    def _batches_agree(self, inputs: Array) -> bool:
        def outputs(values: Tensor, layers: list[Tensor]) -> Array:
            hidden = self.hidden(layers, len(inputs))
            return np.column_stack([values.detach().numpy(), hidden])

        try:
            alone = outputs(*self.forward(inputs.copy()))
            together = outputs(*self._call(torch.tensor(inputs)))
            return np.allclose(alone, together, rtol=1e-10, atol=1e-12)
        except Exception:  # a user's code may refuse a batch in any way
            return False

    def _has_each_gradient(self, inputs: Array) -> bool:
        try:
            self.each_gradient(self._call(torch.tensor(inputs[:2]))[0])
        except RuntimeError:  # a backward pass that vmap cannot take
            return False
        return True
