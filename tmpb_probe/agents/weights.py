"""A module's tensors as flat vectors, in the order of `parameters_to_vector`."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tmpb_probe.arrays import Array

_LONGEST_FLOAT32_SUM = 50_000  # its error is then about 1e-6


Buffers = tuple[Tensor, ...]


class ModuleState(NamedTuple):
    """Copies of a module's weights and buffers at one moment."""

    weights: Array
    buffers: Buffers

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self.weights.nbytes + sum(buffer.nbytes for buffer in self.buffers)


class Weights:
    """The live parameters of a user's module. Each is known by its index."""

    def __init__(self, module: nn.Module) -> None:
        self.parameters: list[Tensor] = list(module.parameters())
        self.index_of = {parameter: k for k, parameter in enumerate(self.parameters)}
        edges = [0, *accumulate(parameter.numel() for parameter in self.parameters)]
        self.spans = [slice(start, stop) for start, stop in pairwise(edges)]
        self.count = edges[-1]

        types = {parameter.dtype for parameter in self.parameters}
        self.resolution = max(torch.finfo(dtype).eps for dtype in types)
        self.torch_dtype = torch.float32  # nothing narrower holds a sum
        if torch.float64 in types:
            self.torch_dtype = torch.float64
        self.dtype = torch.empty(0, dtype=self.torch_dtype, device="cpu").numpy().dtype

        self._module = module
        self._has_buffers = bool(list(module.buffers()))
        self._reader = FlatReader(self.dtype)

    def state(self) -> ModuleState:
        """The module as it is now."""
        buffers: Buffers = ()
        if self._has_buffers:
            buffers = tuple(kept.detach().clone() for kept in self._module.buffers())
        return ModuleState(self.read(), buffers)

    def read(self) -> Array:
        """A copy of the weights as they are now."""
        return self._reader.read(self.parameters)

    def vector(
        self, tensors: dict[int, Tensor], reader: "FlatReader | None" = None
    ) -> Array:
        """These tensors in the places of their parameters, and 0 elsewhere.

        Give a `reader` for tensors that are refilled in place between calls.
        """
        if len(tensors) == len(self.spans):
            in_order = [tensors[index] for index in range(len(tensors))]
            if reader:
                return reader.read(in_order)
            pieces = list(map(as_array, in_order))
            return np.concatenate(pieces, axis=None, dtype=self.dtype)
        vector = np.zeros(self.count, self.dtype)
        for index, tensor in tensors.items():
            vector[self.spans[index]] = as_array(tensor).reshape(-1)
        return vector


class FlatReader:
    """`flat`, but quicker for tensors that come again with new contents."""

    def __init__(self, dtype: Any) -> None:
        self._dtype = dtype
        self._addresses: list[int] = []
        self._views: list[Array] = []  # they keep those addresses from being reused

    def read(self, tensors: Sequence[Tensor]) -> Array:
        """One new vector."""
        addresses = [tensor.data_ptr() for tensor in tensors]
        if addresses != self._addresses:
            self._views = [as_array(tensor).reshape(-1) for tensor in tensors]
            self._addresses = [view.ctypes.data for view in self._views]
        return np.concatenate(self._views, dtype=self._dtype)


def stacked_buffers(by_state: Sequence[Buffers]) -> list[Tensor]:
    """Each buffer, with the states along a first axis."""
    by_buffer = zip(*by_state, strict=True)
    return [torch.stack(copies) for copies in by_buffer]


def as_array(tensor: Tensor) -> Array:
    """A tensor of any device, layout and precision. It may share its memory."""
    try:
        return tensor.numpy(force=tensor.requires_grad or not tensor.is_cpu)
    except TypeError:  # numpy has neither sparse arrays nor bfloat16
        return tensor.to_dense().float().numpy(force=True)


def flat(tensors: Sequence[Tensor]) -> Array:
    """Tensors as one new float64 vector."""
    return np.concatenate([as_array(t) for t in tensors], axis=None, dtype=float)


def norms(vectors: Array) -> Array:
    """Along the last axis. BLAS would wake its threads, and slow torch's."""
    return np.asarray(np.sqrt(_squared_norms(vectors), dtype=float))


def norm(vector: Array) -> float:
    """Of one vector."""
    return math.sqrt(_squared_norms(vector))


def _squared_norms(vectors: Array) -> Any:
    if vectors.shape[-1] > _LONGEST_FLOAT32_SUM:
        return np.einsum("...i,...i", vectors, vectors, dtype=float)
    return np.einsum("...i,...i", vectors, vectors)
