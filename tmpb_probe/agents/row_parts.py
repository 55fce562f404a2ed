"""One parameter's gradient, row by row, in two forms with one interface.

`measure(gains)` takes (1 + watches) × weights. It gives each row's squared norm of
gains[0] ⊙ g, and (watch × row) each gains[k] · g. `total(counted)` sums the rows for
which `counted` is 1, or all of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from tmpb_probe.arrays import spans


@dataclass(frozen=True)
class Dense:
    """Each row's gradient in full."""

    gradients: Tensor  # row × weight

    @property
    def device(self) -> torch.device:
        return self.gradients.device

    @property
    def nbytes(self) -> int:
        return self.gradients.nbytes

    def dense(self) -> Tensor:
        return self.gradients

    def total(self, counted: Tensor | None) -> Tensor:
        if counted is None:
            return self.gradients.sum(0)
        return counted @ self.gradients

    def measure(self, gains: Tensor) -> tuple[Tensor, Tensor]:
        squared_sizes = self.gradients.square() @ gains[0].square()
        return squared_sizes, gains[1:] @ self.gradients.T


@dataclass(frozen=True)
class Outer:
    """A Linear's weight: a row's gradient is Σ b aᵀ, over its uses of the layer."""

    inputs: Tensor  # a: row × use × in
    gradients: Tensor  # b: row × use × out

    @property
    def device(self) -> torch.device:
        return self.gradients.device

    @property
    def nbytes(self) -> int:
        return self.inputs.nbytes + self.gradients.nbytes

    def dense(self, rows: slice = slice(None)) -> Tensor:
        return (self.gradients[rows].mT @ self.inputs[rows]).flatten(1)

    def total(self, counted: Tensor | None) -> Tensor:
        gradients = self.gradients
        if counted is not None:
            gradients = gradients * counted.view(-1, 1, 1)
        return gradients.flatten(0, 1).T @ self.inputs.flatten(0, 1)

    def measure(self, gains: Tensor) -> tuple[Tensor, Tensor]:
        rows, uses, width = self.inputs.shape
        if uses > 1:  # their cross terms need the whole gradient, a few rows at a time
            pieces = [
                Dense(self.dense(span)).measure(gains)
                for span in spans(0, rows, gains[0].nbytes)
            ]
            squared_sizes, credits = zip(*pieces, strict=True)
            return torch.cat(squared_sizes), torch.cat(credits, dim=1)

        inputs = self.inputs[:, 0]
        gradients = self.gradients[:, 0]
        matrices = gains.unflatten(1, (-1, width))
        # (b²)ᵀ T² (a²), and bᵀ U a
        sizes = (inputs.square() @ matrices[0].square().T).mul_(gradients.square())
        pulls = (inputs @ matrices[1:].mT).mul_(gradients)
        return sizes.sum(1), pulls.sum(2)


Part = Dense | Outer


def joined(parts: Sequence[Part]) -> Part:
    """The sum of a parameter's gradients in several calls."""
    if len(parts) == 1:
        return parts[0]
    outers = [part for part in parts if isinstance(part, Outer)]
    if len(outers) < len(parts):
        return Dense(torch.stack([part.dense() for part in parts]).sum(0))
    inputs = torch.cat([part.inputs for part in outers], dim=1)
    gradients = torch.cat([part.gradients for part in outers], dim=1)
    return Outer(inputs, gradients)
