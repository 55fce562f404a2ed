"""The arguments of `Recorder.step` and `Recorder.batch`, checked and copied."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmpb_probe.agents.batches import NO_TRANSITION, Batch
from tmpb_probe.agents.weights import FlatReader, Weights, as_array, norm
from tmpb_probe.arrays import Array
from tmpb_probe.domains import MAX_REWARD, REWARD, whole
from tmpb_probe.errors import BadInput

MAX_ENVS = 100_000
MAX_OBSERVATION_SIZE = 10_000_000
_REQUIRED = ("observations", "reward", "terminated", "truncated")
_OPTIONAL = ("action", "td_error", "value", "door", "trace")
_ARRAYS = {"observations": "observation", "action": "action"}  # and their arguments
_DOOR_NUMBER = whole(0, 9_999)


# Keyed by dataset. A dict of numbers and arrays costs the garbage collector nothing.
Transition = dict[str, Any]


def ends_episode(transition: Transition) -> bool:
    """By reaching a terminal state, or a time limit."""
    return bool(transition["terminated"] or transition["truncated"])


class TransitionReader:
    """Keeps each call alike to the first. `envs` is a number, a VectorEnv or None."""

    def __init__(
        self, module: nn.Module, weights: Weights, envs: Any, keeps_traces: bool
    ) -> None:
        self.count = 0  # of transitions so far
        self.doors: list[str] = []
        self.envs: int | None = None
        if envs is not None:
            count = getattr(envs, "num_envs", envs)
            self.envs = whole(1, MAX_ENVS).check("envs", count)
        mode = getattr(envs, "metadata", {}).get("autoreset_mode")
        self._resets_in_next_step = getattr(mode, "value", mode) == "NextStep"
        self._ended = [False] * (self.envs or 1)

        self._named_parameters = dict(module.named_parameters())
        self._weights = weights
        self._trace_reader = FlatReader(weights.dtype)
        self._keeps_traces = keeps_traces
        self._doors_named = False
        self._given: list[str] | None = None
        self._first: dict[str, Array] = {}

    def read(self, arguments: dict[str, Any], skip: Any) -> list[Transition]:
        """`arguments` are keyed by dataset. One that is None was not given."""
        given = [name for name in _OPTIONAL if arguments[name] is not None]
        if self._given is not None and given != self._given:
            raise BadInput(
                f"step {self.count} gives {given}, "
                f"but the first gave {self._given}; keep them alike"
            )
        names = (*_REQUIRED, *given)
        if self.envs is None:
            transitions = [self._one(names, arguments)]
        else:
            transitions = self._several(names, arguments)

        skipped = self._skipped(skip)
        self._ended = list(map(ends_episode, transitions))
        if any(skipped):
            pairs = zip(transitions, skipped, strict=True)
            transitions = [transition for transition, out in pairs if not out]
        for number, transition in enumerate(transitions, self.count):
            self._complete(transition, number)
        self._given = given
        self.count += len(transitions)
        return transitions

    def ids(self, transitions: list[Transition]) -> Any:
        """Of the latest call: a number, or with `envs` one for each environment."""
        first = self.count - len(transitions)
        if self.envs is None:
            return first if transitions else NO_TRANSITION
        ids = [NO_TRANSITION] * self.envs
        for number, transition in enumerate(transitions, first):
            ids[transition["env"]] = number
        return np.array(ids, np.int64)

    def batch(self, ids: Any, td_error: Any) -> Batch:
        """Refuses ids that `step` has not given."""
        given = _copied("ids", ids).reshape(-1)
        # A rollout buffer may keep them as floats, which are exact only so far.
        if given.dtype.kind == "f" and len(given):
            exact_below = 2.0 ** (np.finfo(given.dtype).nmant + 1)
            if (given % 1).any() or self.count > exact_below:
                raise BadInput(f"ids must be whole numbers; {given.dtype} ones are not")
        if given.dtype.kind == "b":
            raise BadInput("ids must be the numbers that `step` returned, not a mask")
        known = (given >= NO_TRANSITION) & (given < self.count)
        if not known.all():
            raise BadInput(
                f"`batch` got the id {given[~known][0]}, but `step` has returned "
                f"only the {self.count:,} ids from 0"
            )

        if td_error is not None:
            td_error = _copied("td_error", td_error).reshape(-1)
            if len(td_error) != len(given):
                raise BadInput(
                    f"`batch` got {len(given):,} ids but {len(td_error):,} TD errors"
                )
        return Batch(given.astype(np.int64), td_error)

    def _one(self, names: tuple[str, ...], arguments: dict[str, Any]) -> Transition:
        transition: Transition = {}
        for name in names:
            given = arguments[name]
            if name in _ARRAYS:
                transition[name] = self._array(name, given)
            elif name == "trace":
                transition[name] = self._flat_trace(given)
            elif name == "door" and isinstance(given, str):
                transition[name] = given
            else:
                transition[name] = _number(name, given)
        return transition

    def _several(
        self, names: tuple[str, ...], arguments: dict[str, Any]
    ) -> list[Transition]:
        columns = [self._column(name, arguments[name]) for name in names]
        return [
            dict(zip(names, entries, strict=True), env=env)
            for env, entries in enumerate(zip(*columns, strict=True))
        ]

    def _column(self, name: str, given: Any) -> Any:
        if name in _ARRAYS:
            array = self._array(name, given)
            return [array[env, ...] for env in range(len(array))]
        if name == "trace":
            return [self._flat_trace(given)]
        if _is_vector_of_numbers(given):  # the usual case, which needs no copy
            return self._for_each_env(name, given.tolist())
        if name == "door" and np.asarray(_plain(given)).dtype.kind in "UO":
            return self._for_each_env(name, np.array(given, object).ravel().tolist())
        return self._for_each_env(name, _copied(name, given).ravel().tolist())

    def _skipped(self, skip: Any) -> Any:
        if skip is not None:
            return self._column("skip", skip)
        if self._resets_in_next_step:
            return self._ended
        return ()

    def _complete(self, transition: Transition, number: int) -> None:
        if not abs(transition["reward"]) <= MAX_REWARD:
            REWARD.check(f"the reward at step {number}", transition["reward"])
        terminated = bool(transition["terminated"])
        transition["terminated"] = terminated
        transition["truncated"] = bool(transition["truncated"]) and not terminated
        if "action" in transition:
            transition["action"] = transition["action"].reshape(-1)
        if "door" in transition:
            transition["door"] = self._door_number(transition["door"])
        if "trace" in transition:
            transition["trace_norm"] = norm(transition["trace"])
            if not self._keeps_traces:
                del transition["trace"]

    def _for_each_env(self, name: str, entries: list[Any]) -> list[Any]:
        envs = self.envs or 1
        if len(entries) == 1:
            return entries * envs
        if len(entries) != envs:
            raise BadInput(f"{name} has {len(entries)} entries for {envs} environments")
        return entries

    def _array(self, dataset: str, given: Any) -> Array:
        """A copy, in the type and shape of the first."""
        name = _ARRAYS[dataset]
        array = _copied(name, given)
        first = self._first.setdefault(name, array)
        if array is not first and (array.shape, array.dtype) == (
            first.shape,
            first.dtype,
        ):
            return array

        if self.envs is not None and array.shape[:1] != (self.envs,):
            raise BadInput(
                f"the {name} has shape {array.shape}, but needs a first axis "
                f"with an entry for each of the {self.envs} environments"
            )
        size = array.size // (self.envs or 1)
        if not 0 < size <= MAX_OBSERVATION_SIZE:
            raise BadInput(
                f"the {name} has {size:,} numbers; "
                f"it must have from 1 to {MAX_OBSERVATION_SIZE:,}"
            )
        if array.size != first.size:
            raise BadInput(
                f"the {name} at step {self.count} has shape {array.shape}, "
                "unlike the first"
            )
        if array.dtype != first.dtype:
            cast = array.astype(first.dtype)
            if first.dtype.kind != "f" and not np.array_equal(cast, array):
                raise BadInput(
                    f"the {name} at step {self.count} does not fit the first one's "
                    f"type, {first.dtype}; give all of them as {array.dtype}"
                )
            array = cast
        return array.reshape(first.shape)

    def take_observations_as_floats(self) -> None:
        """From now on. Python's whole numbers may be followed by fractions."""
        self._first["observation"] = self._first["observation"].astype(float)

    def _flat_trace(self, trace: Any) -> Array:
        if self.envs not in (None, 1):
            raise BadInput("a trace belongs to one transition, so not with `envs`")
        parts = trace
        if hasattr(trace, "shape"):
            parts = [trace]
        elif isinstance(trace, Mapping):
            parts = self._in_order(trace)
        vector = self._trace_reader.read(list(map(_as_tensor, parts)))
        if len(vector) != self._weights.count:
            raise BadInput(
                f"the trace has {len(vector):,} entries, "
                f"but the module has {self._weights.count:,} weights"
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

    def _door_number(self, door: Any) -> int:
        if self.doors and self._doors_named != isinstance(door, str):
            raise BadInput("give every door by name, or every door by number")
        self._doors_named = isinstance(door, str)
        if self._doors_named:
            if door not in self.doors:
                self.doors.append(str(door))
            return self.doors.index(door)
        number: int = _DOOR_NUMBER.check("door", door)
        self.doors += map(str, range(len(self.doors), number + 1))
        return number


def _number(name: str, given: Any) -> float:
    try:
        return float(given.item() if hasattr(given, "item") else given)
    except (TypeError, ValueError, RuntimeError):
        raise BadInput(
            f"{name} must be one number, not {given!r}; call `step` once for each "
            "transition, or give the Recorder `envs`"
        ) from None


def _is_vector_of_numbers(given: Any) -> bool:
    return type(given) is np.ndarray and given.ndim == 1 and given.dtype.kind in "biuf"


def _plain(given: Any) -> Any:
    if isinstance(given, Tensor):
        return as_array(given)
    return given


def _as_tensor(given: Any) -> Tensor:
    if isinstance(given, Tensor):
        return given
    return torch.tensor(np.array(given))


def _copied(name: str, given: Any) -> Array:
    try:
        array = np.array(_plain(given))
        if array.dtype.kind in "biuf":
            return array
    except (TypeError, ValueError, RuntimeError):
        pass
    raise BadInput(
        f"the {name} must be an array of numbers, not this {type(given).__name__}"
    )
