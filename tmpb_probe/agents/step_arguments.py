"""One argument of `Recorder.step`, checked and copied, with an entry by environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmpb_probe.agents.weights import FlatReader, Weights, as_array
from tmpb_probe.arrays import Array
from tmpb_probe.domains import whole
from tmpb_probe.errors import BadInput

MAX_OBSERVATION_SIZE = 10_000_000
_DOOR_NUMBER = whole(0, 9_999)
_NUMERIC = "biuf"


class Numbers:
    """A number for each environment, or one for all."""

    def __init__(self, name: str, envs: int | None) -> None:
        self._name = name
        self._envs = envs

    def read(self, given: Any) -> Array:
        """A copy, as a vector."""
        if self._envs is None:
            return np.array([self._one(given)])
        entries = copied(self._name, given)
        if entries.shape == (self._envs,):
            return entries
        return self.for_each_env(entries)

    def for_each_env(self, entries: Array) -> Array:
        """Refuses any other count."""
        envs = self._envs or 1
        if entries.size not in (1, envs):
            raise BadInput(
                f"{self._name} has {entries.size} entries for {envs} environments"
            )
        return np.broadcast_to(entries.ravel(), envs)

    def _one(self, given: Any) -> float:
        try:
            return float(given.item() if hasattr(given, "item") else given)
        except (TypeError, ValueError, RuntimeError):
            raise BadInput(
                f"{self._name} must be one number, not {given!r}; call `step` once for "
                "each transition, or give the Recorder `envs`"
            ) from None


class Arrays:
    """Observations or actions. All get the type and shape of the first."""

    def __init__(self, name: str, envs: int | None) -> None:
        self._name = name
        self._envs = envs
        self._form: tuple[tuple[int, ...], Any] | None = None  # shape and type

    def read(self, given: Any) -> Array:
        """A copy. Without `envs` it has no axis for the environment."""
        array = copied(self._name, given)
        if (array.shape, array.dtype) == self._form:
            return array

        self._check_size(array)
        self._form = self._form or (array.shape, array.dtype)
        shape, dtype = self._form
        if array.size != np.prod(shape):
            raise BadInput(
                f"the {self._name} has shape {array.shape}, unlike the first's {shape}"
            )
        cast = array.astype(dtype, copy=False)
        if dtype.kind != "f" and not np.array_equal(cast, array):
            raise BadInput(
                f"the {self._name} does not fit the first one's type, {dtype}; "
                f"give all of them as {array.dtype}"
            )
        return cast.reshape(shape)

    def take_as_floats(self) -> None:
        """From now on. Python's whole numbers may be followed by fractions."""
        assert self._form is not None
        self._form = (self._form[0], np.dtype(float))

    def _check_size(self, array: Array) -> None:
        if self._envs is not None and array.shape[:1] != (self._envs,):
            raise BadInput(
                f"the {self._name} has shape {array.shape}, but needs a first axis "
                f"with an entry for each of the {self._envs} environments"
            )
        size = array.size // (self._envs or 1)
        if not 0 < size <= MAX_OBSERVATION_SIZE:
            raise BadInput(
                f"the {self._name} has {size:,} numbers; "
                f"it must have from 1 to {MAX_OBSERVATION_SIZE:,}"
            )


class Doors:
    """All by name, or all by number."""

    def __init__(self, envs: int | None) -> None:
        self.names: list[str] = []
        self._numbers = Numbers("door", envs)
        self._are_named = False

    def read(self, given: Any) -> Array:
        """As they were given."""
        if isinstance(given, Tensor) or np.asarray(given).dtype.kind not in "UO":
            return self._numbers.read(given)
        return self._numbers.for_each_env(np.array(given, object))

    def number(self, door: Any) -> int:
        """Its place in `names`, which grows to hold it."""
        if self.names and self._are_named != isinstance(door, str):
            raise BadInput("give every door by name, or every door by number")
        self._are_named = isinstance(door, str)
        if self._are_named:
            if door not in self.names:
                self.names.append(str(door))
            return self.names.index(door)
        number: int = _DOOR_NUMBER.check("door", door)
        self.names += map(str, range(len(self.names), number + 1))
        return number


class Traces:
    """A vector, or a tensor for each parameter, in a list or a dict."""

    def __init__(self, module: nn.Module, weights: Weights, envs: int | None) -> None:
        self._named_parameters = dict(module.named_parameters())
        self._count = weights.count
        self._envs = envs
        self._reader = FlatReader(weights.dtype)

    def read(self, given: Any) -> Array:
        """As one vector."""
        if self._envs not in (None, 1):
            raise BadInput("a trace belongs to one transition, so not with `envs`")
        parts = given
        if hasattr(given, "shape"):
            parts = [given]
        elif isinstance(given, Mapping):
            parts = self._in_order(given)
        vector = self._reader.read(list(map(_as_tensor, parts)))
        if len(vector) != self._count:
            raise BadInput(
                f"the trace has {len(vector):,} entries, "
                f"but the module has {self._count:,} weights"
            )
        return vector

    def _in_order(self, trace: Mapping[Any, Any]) -> list[Any]:
        named = self._named_parameters
        if trace.keys() - {*named, *named.values()}:
            raise BadInput(
                "the keys of a trace must be the module's parameters, or their names"
            )
        by_parameter = {named.get(key, key): part for key, part in trace.items()}
        return [
            by_parameter[p] if p in by_parameter else torch.zeros_like(p)
            for p in named.values()
        ]


def copied(name: str, given: Any) -> Array:
    """Any numbers, as an array of our own."""
    try:
        array = np.array(as_array(given) if isinstance(given, Tensor) else given)
        if array.dtype.kind in _NUMERIC:
            return array
    except (TypeError, ValueError, RuntimeError):
        pass
    raise BadInput(
        f"the {name} must be an array of numbers, not this {type(given).__name__}"
    )


def _as_tensor(given: Any) -> Tensor:
    if isinstance(given, Tensor):
        return given
    return torch.tensor(np.array(given))
