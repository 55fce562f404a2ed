"""One parameter's gradient, row by row, in two forms with one interface.

Each holds several batches of one shape along its first axis. `measure(gains)` takes
batch × (1 + watches) × weight, and gives batch × (1 + watches) × row: a row's squared
norm of gains[0] ⊙ g, and then each gains[k] · g. `total()` sums each batch's rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from tmpb_probe.arrays import spans


@dataclass(frozen=True)
class Dense:
    """Each row's gradient in full."""

    gradients: Tensor  # batch × row × weight

    @property
    def nbytes(self) -> int:
        return self.gradients.nbytes

    def dense(self) -> Tensor:
        return self.gradients

    def total(self) -> Tensor:
        return self.gradients.sum(1)

    def measure(self, gains: Tensor) -> Tensor:
        squared_sizes = gains[:, :1].square() @ self.gradients.square().mT
        credits = gains[:, 1:] @ self.gradients.mT
        return torch.cat([squared_sizes, credits], dim=1)


@dataclass(frozen=True)
class Outer:
    """A Linear's weight: a row's gradient is Σ b aᵀ, over its uses of the layer."""

    inputs: Tensor  # a: batch × row × use × in
    gradients: Tensor  # b: batch × row × use × out

    @property
    def nbytes(self) -> int:
        return self.inputs.nbytes + self.gradients.nbytes

    def dense(self, rows: slice = slice(None)) -> Tensor:
        return (self.gradients[:, rows].mT @ self.inputs[:, rows]).flatten(2)

    def total(self) -> Tensor:
        a = self.inputs.flatten(1, 2)
        b = self.gradients.flatten(1, 2)
        if a.shape[2] < b.shape[2]:  # a product with few columns is slow
            return (a.mT @ b).mT.flatten(1)
        return (b.mT @ a).flatten(1)

    def measure(self, gains: Tensor) -> Tensor:
        _, rows, uses, width = self.inputs.shape
        if uses > 1:  # their cross terms need the whole gradient, a few rows at a time
            pieces = [
                Dense(self.dense(span)).measure(gains)
                for span in spans(0, rows, gains[:, 0].nbytes)
            ]
            return torch.cat(pieces, dim=2)

        a = self.inputs[:, :, 0]
        b = self.gradients[:, :, 0]
        t, *by_watch = gains.unflatten(2, (-1, width)).unbind(1)
        squared_sizes = _bilinear(b.square(), t.square(), a.square())
        credits = [_bilinear(b, u, a) for u in by_watch]
        return torch.stack([squared_sizes, *credits], dim=1)


Part = Dense | Outer


def joined(parts: Sequence[Part]) -> Part:
    """The sum of a parameter's gradients in several calls."""
    if len(parts) == 1:
        return parts[0]
    outers = [part for part in parts if isinstance(part, Outer)]
    if len(outers) < len(parts):
        return Dense(torch.stack([part.dense() for part in parts]).sum(0))
    inputs = torch.cat([part.inputs for part in outers], dim=2)
    gradients = torch.cat([part.gradients for part in outers], dim=2)
    return Outer(inputs, gradients)


def _bilinear(left: Tensor, matrices: Tensor, right: Tensor) -> Tensor:
    """leftᵀ M right, for each row."""
    return (right @ matrices.mT).mul_(left).sum(2)
