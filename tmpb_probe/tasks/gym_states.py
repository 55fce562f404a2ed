"""Turning an environment's observations into state numbers, or into inputs."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.tasks.base import MAX_OBSERVATION_CELLS


class States:
    """A space is listed if it is discrete, or a tuple of such, and not too large."""

    def __init__(self, space: Any, task_name: str) -> None:
        if not space.is_np_flattenable:
            raise BadInput(f"{task_name} has observations of no fixed size: {space}")
        self.space = space
        self._task_name = task_name
        self._is_tuple = isinstance(space, spaces.Tuple)
        parts = tuple(space) if self._is_tuple else (space,)
        self._ranges = [
            range(int(part.start), int(part.start + part.n))
            for part in parts
            if isinstance(part, spaces.Discrete)
        ]
        count = math.prod(map(len, self._ranges))
        self.listed = (
            len(self._ranges) == len(parts)
            and count * spaces.flatdim(space) <= MAX_OBSERVATION_CELLS
        )
        self.count = count if self.listed else 1

    def inputs(self) -> Array:
        """State × input of a listed space: each part is one-hot."""
        sizes = [len(values) for values in self._ranges]
        digits = np.unravel_index(np.arange(self.count), sizes)
        parts = [
            digit[:, None] == np.arange(size)
            for digit, size in zip(digits, sizes, strict=True)
        ]
        return np.hstack(parts, dtype=float)

    def encode(self, observation: Any) -> Any:
        """The state's number where states are listed, else the network's input."""
        if not self.listed:
            if not isinstance(self.space, spaces.Box):
                observation = spaces.flatten(self.space, observation)
            return np.array(observation, float).ravel()
        digits = observation if self._is_tuple else (observation,)
        state = 0
        for digit, values in zip(digits, self._ranges, strict=True):
            if int(digit) not in values:
                raise BadInput(
                    f"{self._task_name} gave the observation {observation!r}, which is "
                    f"outside {self.space}"
                )
            state = state * len(values) + int(digit) - values.start
        return state
