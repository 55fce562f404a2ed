"""The arguments of `Recorder.step` and `Recorder.batch`, checked and copied."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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
_FLAGS = ("terminated", "truncated")
_DOOR_NUMBER = whole(0, 9_999)


@dataclass
class Transitions:
    """Those of one call. Each column is named as its dataset, with one entry each."""

    envs: list[int]
    columns: dict[str, list[Any]] = field(default_factory=dict)


class TransitionReader:
    """Keeps each call alike to the first. `envs` is a number, a VectorEnv or None."""

    def __init__(self, module: nn.Module, weights: Weights, envs: Any) -> None:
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
        self._doors_named = False
        self._given: list[str] | None = None
        self._first: dict[str, Array] = {}

    def read(self, arguments: dict[str, Any], skip: Any) -> Transitions:
        """`arguments` are keyed by dataset. One that is None was not given."""
        given = [
            name
            for name, entry in arguments.items()
            if entry is not None or name in ("observations", "reward")
        ]
        optional = [name for name in given if name not in _FLAGS]
        if self._given is not None and optional != self._given:
            raise BadInput(
                f"step {self.count} gives {optional}, "
                f"but the first gave {self._given}; keep them alike"
            )
        columns = {name: self._column(name, arguments[name]) for name in given}
        self._given = optional
        if "trace" in columns:
            columns["trace_norm"] = [norm(trace) for trace in columns["trace"]]

        never = [False] * len(self._ended)
        flags = [columns.get(name, never) for name in _FLAGS]
        ends = list(zip(*flags, strict=True))
        columns["terminated"] = [bool(terminal) for terminal, _ in ends]
        columns["truncated"] = [bool(cut and not terminal) for terminal, cut in ends]
        envs = self._taking_part(skip)
        self._ended = [any(end) for end in ends]
        if len(envs) < len(ends):
            columns = {
                name: [column[env] for env in envs] for name, column in columns.items()
            }

        for offset, reward in enumerate(columns["reward"]):
            if not abs(reward) <= MAX_REWARD:
                REWARD.check(f"the reward at step {self.count + offset}", reward)
        if "door" in columns:
            columns["door"] = [self._door_number(door) for door in columns["door"]]
        self.count += len(envs)
        return Transitions(envs, columns)

    def ids(self, transitions: Transitions) -> Any:
        """Of the latest call: a number, or with `envs` one for each environment."""
        first = self.count - len(transitions.envs)
        if self.envs is None:
            return first if transitions.envs else NO_TRANSITION
        ids = np.full(self.envs, NO_TRANSITION, np.int64)
        ids[transitions.envs] = np.arange(first, self.count)
        return ids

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

    def _taking_part(self, skip: Any) -> list[int]:
        if skip is not None:
            skipped = self._numbers("skip", skip)
        elif self._resets_in_next_step:
            skipped = list(self._ended)
        else:
            return list(range(len(self._ended)))
        return [env for env, left_out in enumerate(skipped) if not left_out]

    def _column(self, name: str, given: Any) -> list[Any]:
        if name == "observations":
            return list(self._arrays("observation", given))
        if name == "action":
            actions = self._arrays("action", given)
            return list(actions.reshape(len(actions), -1))
        if name == "trace":
            return [self._flat_trace(given)]
        if name == "door" and np.asarray(_plain(given)).dtype.kind in "UO":
            return self._for_each_env(name, np.array(given, object).ravel().tolist())
        return self._numbers(name, given)

    def _numbers(self, name: str, given: Any) -> list[Any]:
        if self.envs is not None:
            numbers = _copied(name, given).astype(float).ravel().tolist()
            return self._for_each_env(name, numbers)
        try:
            return [float(given.item() if hasattr(given, "item") else given)]
        except (TypeError, ValueError, RuntimeError):
            raise BadInput(
                f"{name} must be one number, not {given!r}; call `step` once for each "
                "transition, or give the Recorder `envs`"
            ) from None

    def _for_each_env(self, name: str, entries: list[Any]) -> list[Any]:
        envs = self.envs or 1
        if len(entries) == 1:
            return entries * envs
        if len(entries) != envs:
            raise BadInput(f"{name} has {len(entries)} entries for {envs} environments")
        return entries

    def _arrays(self, name: str, given: Any) -> Array:
        """Along an axis of environments, in the type and shape of the first."""
        array = _copied(name, given)
        if self.envs is None:
            array = array[None]
        elif array.shape[:1] != (self.envs,):
            raise BadInput(
                f"the {name} has shape {array.shape}, but needs a first axis "
                f"with an entry for each of the {self.envs} environments"
            )
        if name not in self._first and not 0 < array[0].size <= MAX_OBSERVATION_SIZE:
            raise BadInput(
                f"the {name} has {array[0].size:,} numbers; "
                f"it must have from 1 to {MAX_OBSERVATION_SIZE:,}"
            )

        first = self._first.setdefault(name, array)
        if array.size != first.size:
            raise BadInput(
                f"the {name} at step {self.count} has shape {array.shape[1:]}, "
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
        vector = self._trace_reader.read([_as_tensor(part) for part in parts])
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
