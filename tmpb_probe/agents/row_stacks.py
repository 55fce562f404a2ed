"""The rows of many optimizer steps, stacked so that one product serves them all."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tmpb_probe.agents.changes import selection
from tmpb_probe.agents.row_gradients import BatchPieces, Piece
from tmpb_probe.agents.row_parts import Dense, Outer, Part, joined
from tmpb_probe.agents.weights import Weights, as_array
from tmpb_probe.arrays import Array


class _Member(NamedTuple):
    position: int  # of its step
    first_row: int
    found: BatchPieces


class _Stack(NamedTuple):
    """Batches of one shape, each from another step."""

    steps: slice | list[int]
    rows: Array  # batch × row: their places among all rows
    parts: dict[int, Part]  # by parameter


class RowStacks:
    """Rows are in the order of `batches`, which has an entry for each step."""

    def __init__(self, weights: Weights, batches: Sequence[list[BatchPieces]]) -> None:
        self._weights = weights
        self._steps = len(batches)
        self._rows = 0
        alike: dict[Hashable, list[_Member]] = defaultdict(list)
        for position, of_step in enumerate(batches):
            for ordinal, found in enumerate(of_step):
                if found.pieces:
                    member = _Member(position, self._rows, found)
                    alike[ordinal, found.layout()].append(member)
                self._rows += len(found.batch.ids)

        self._stacks = [self._stack(members) for members in alike.values()]

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return sum(p.nbytes for stack in self._stacks for p in stack.parts.values())

    def total(self) -> Array:
        """Step × weight: the gradient of all rows that are a transition's."""
        total = np.zeros((self._steps, self._weights.count), self._weights.dtype)
        for stack in self._stacks:
            for index, part in stack.parts.items():
                total[stack.steps, self._weights.spans[index]] += as_array(part.total())
        return total

    def measure(self, gains: Array) -> tuple[Array, Array]:
        """The rows' sizes, and their credits (row × watch)."""
        table = np.zeros((self._rows, gains.shape[1]))
        for stack in self._stacks:
            own_gains = torch.from_numpy(gains[stack.steps])
            measured = np.zeros((len(own_gains), gains.shape[1], stack.rows.shape[1]))
            for index, part in stack.parts.items():
                on_weights = own_gains[..., self._weights.spans[index]]
                measured += as_array(part.measure(on_weights.to(part.gradients.device)))
            table[stack.rows] = measured.mT
        return np.sqrt(table[:, 0]), table[:, 1:]

    def _stack(self, members: list[_Member]) -> _Stack:
        steps = selection([member.position for member in members], self._steps)
        stated = np.array([member.found.batch.stated for member in members])
        factors = np.array([member.found.factors for member in members])
        first_rows = np.array([[member.first_row] for member in members])

        stacker = _Stacker(self._weights, stated)
        parts = {}
        for index in members[0].found.pieces:
            by_call = zip(*(m.found.pieces[index] for m in members), strict=True)
            parts[index] = joined(
                [stacker.part(call, index, factors[:, index]) for call in by_call]
            )
        return _Stack(steps, first_rows + np.arange(stated.shape[1]), parts)


class _Stacker:
    """For one stack. A Linear's weight and bias share their gradients' copy."""

    def __init__(self, weights: Weights, stated: Array) -> None:
        self._weights = weights
        self._stated = stated  # batch × row
        self._made: dict[Hashable, Tensor] = {}

    def part(self, pieces: Sequence[Piece], index: int, factors: Array) -> Part:
        """Of one call in each batch, times that batch's factor."""
        parameter = self._weights.parameters[index]
        gradients = self._gradients([piece.gradients for piece in pieces], factors)
        inputs = [piece.inputs for piece in pieces if piece.inputs is not None]
        if inputs:
            outputs, width = parameter.shape
            return Outer(
                self._stacked(inputs).unflatten(2, (-1, width)),
                gradients.unflatten(2, (-1, outputs)),
            )
        if gradients.shape[2] == parameter.numel():
            return Dense(gradients)
        return Dense(gradients.unflatten(2, (-1, parameter.numel())).sum(2))

    def _gradients(self, tensors: list[Tensor], factors: Array) -> Tensor:
        key = (*map(id, tensors), factors.tobytes())
        if key not in self._made:
            gradients = self._made[key] = self._stacked(tensors)
            counted = self._stated * factors[:, None]
            if (counted != 1).any():
                gradients *= torch.from_numpy(counted[..., None]).to(gradients)
        return self._made[key]

    def _stacked(self, tensors: list[Tensor]) -> Tensor:
        whole = torch.stack(tensors).to(self._weights.torch_dtype)
        return whole.reshape(*self._stated.shape, -1)
