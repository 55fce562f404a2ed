"""`Recorder`: a recording of a user's own torch training loop."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from tmpb_probe.arrays import BLOCK_BYTES, Array
from tmpb_probe.errors import BadInput
from tmpb_probe.learning.shadow import Shadow, flat
from tmpb_probe.recording.container import versions
from tmpb_probe.recording.reader import PathLike, Recording, load_file
from tmpb_probe.recording.schema import DEFAULT_CHANNELS, checked_channels
from tmpb_probe.recording.step_watch import StepWatch
from tmpb_probe.recording.writer import writing
from tmpb_probe.settings import MAX_SEED, REWARD, checked, public_name, whole

_REMEMBERED_BYTES = 32 << 20


class Recorder:
    """Use it as a context manager, and call `step` once a transition, after any optimizer step.

    The recording goes to `out`, or stays in memory; afterwards it is `recorder.recording`. `gamma` lets `values`
    work out returns, and `lr` lets `shocks` give the nominal size. Recordings are pooled only if each has its
    own `seed` and all share their `settings`, a dict of your own labels.
    """

    recording: Recording
    _input_shape: tuple[int, ...]

    def __init__(
        self,
        module: nn.Module,
        out: PathLike | None = None,
        *,
        hidden: Sequence[nn.Module] | None = None,
        channels: str | Iterable[str] = DEFAULT_CHANNELS,
        every: int = 1,
        force: bool = False,
        gamma: float | None = None,
        lr: float | None = None,
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self._module, self._shadow = module, Shadow(module, hidden)
        self._path, self._force = None if out is None else Path(out), force
        self._channels, self._every = checked_channels(channels), whole(1, 10**9).check("every", every)
        self._seed = None if seed is None else whole(0, MAX_SEED).check("seed", seed)
        labels = {public_name(name): value for name, value in (settings or {}).items()}
        known = {name: checked(name, value) for name, value in (("gamma", gamma), ("lr", lr)) if value is not None}
        own = {"task": "own", "rule": "own loop", "model": f"module:{type(module).__name__}"}
        self._settings = json.loads(json.dumps(own | labels | known, default=str), parse_constant=str)
        self._rows: dict[str, list[Any]] = defaultdict(list)
        self._states: dict[bytes, int] = {}
        self._doors: dict[str, int] = {}
        self._given: list[str] | None = None
        self._steps = self._episode = self._t = self._state_count = self._held = 0
        self._status, self._open = "finished", False

    def __enter__(self) -> Self:
        if self._given is not None:
            raise BadInput("a Recorder records once; make a new one")
        self._exits = ExitStack()
        self._writer = self._exits.enter_context(writing(self._path, self._force))
        self._parameters = list(self._module.parameters())
        self._watch = StepWatch(self._module)
        self._exits.callback(self._watch.close)
        self._weights = flat(self._parameters)
        self._follow()
        self._snapshot()
        self._open = True
        return self

    def step(
        self,
        observation: Any,
        *,
        reward: Any,
        td_error: Any = None,
        terminated: Any = False,
        truncated: Any = False,
        value: Any = None,
        door: int | str | None = None,
        trace: Any = None,
    ) -> None:
        """Record the transition that started at `observation`. `trace` is a vector, or a tensor for each parameter."""
        if not self._open:
            raise BadInput("call Recorder.step inside `with tp.Recorder(...) as recorder:`")
        row: dict[str, Any] = {"reward": REWARD.check(f"the reward at step {self._steps}", _number("reward", reward))}
        row |= {
            name: _number(name, given)
            for name, given in (("td_error", td_error), ("value", value))
            if given is not None
        }
        if trace is not None:
            row["trace"] = self._flat_trace(trace)
            row["trace_norm"] = _norm(row["trace"])
        if door is not None:
            row["door"] = self._door_number(door)
        if self._given not in (None, list(row)):
            raise BadInput(
                f"step {self._steps} gives {list(row)}, but the first gave {self._given}; give the same always"
            )
        given, kept = list(row), self._episode % self._every == 0
        state = self._evaluate(observation, kept and "hidden" in self._channels, row)
        self._given = given

        weights = flat(self._parameters)
        with np.errstate(all="ignore"):
            update = weights - self._weights
            row |= {"update": update.astype(np.float32), "update_norm": _norm(update)}
        self._weights = weights
        self._watch.transition(row["update_norm"] != 0, row.get("td_error"))
        self._follow()
        if not all(math.isfinite(row.get(name, 0)) for name in ("update_norm", "td_error", "value")):
            self._status = "diverged"

        terminated, truncated = bool(terminated), bool(truncated) and not bool(terminated)
        row |= {"episode": self._episode, "t": self._t, "terminated": terminated, "truncated": truncated}
        row |= {"state": self._state_number(state), "kept_step": self._steps}
        wide = {"update", "trace", "hidden", "kept_step"}
        wanted = {*self._channels, *["kept_step"] * (self._every > 1)} if kept else set()
        self._keep({name: entry for name, entry in row.items() if name not in wide or name in wanted})
        self._steps, self._t = self._steps + 1, self._t + 1
        if terminated or truncated:
            self._episode, self._t = self._episode + 1, 0
            if self._episode % self._every == 0:
                self._snapshot()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        was_writable, self._open = self._open, False
        if not (self._steps and was_writable):
            failure = error or BadInput("no step was recorded, so there is no recording")
            self._exits.__exit__(type(failure), failure, traceback)
            if error is None:
                raise failure
            return
        with self._exits:
            if self._t or self._episode % self._every:
                self._episode += self._t > 0
                self._snapshot()
            self._flush()
            self._writer.append({name: rows for name, rows in self._labels.items() if len(rows)})
            header = self._header("cut short" if error and self._status == "finished" else self._status)
            arrays = self._writer.finish(header)
        self.recording = load_file(self._path) if self._path else Recording(header, arrays)
        self.recording.model = self._module

    def _follow(self) -> None:
        """Bring the copy up to date: it is to see the next state with the weights that the learner will use."""
        with torch.no_grad():
            for mine, theirs in zip(self._shadow.parameters, self._parameters, strict=True):
                mine.copy_(theirs)
            if self._shadow.buffers:
                for copy, buffer in zip(self._shadow.buffers, self._module.buffers(), strict=True):
                    copy.copy_(buffer)

    def _evaluate(self, observation: Any, wants_hidden: bool, row: dict[str, Any]) -> Array:
        """Add the hidden activations to the row, and return the observation as a vector."""
        like = self._shadow.parameters[0]
        state = observation.detach().clone() if isinstance(observation, Tensor) else torch.tensor(np.array(observation))
        if self._given is not None and state.numel() != math.prod(self._input_shape):
            raise BadInput(f"the observation at step {self._steps} has shape {tuple(state.shape)}, unlike the first")
        vector = flat([state])
        with torch.no_grad(), torch.random.fork_rng([] if like.is_cpu else [like.device], device_type=like.device.type):
            if self._given is None:
                self._input_shape, self._input_dtype = self._fit_input(state.to(like.device), like.dtype)
                self._labels = self._shadow.labels()
            if wants_hidden and len(self._labels["unit_layer"]):
                self._shadow(state.to(like.device, self._input_dtype).reshape(self._input_shape))
                row["hidden"] = self._shadow.hidden().float().cpu().numpy()
        return vector

    def _fit_input(self, state: Tensor, dtype: torch.dtype) -> tuple[tuple[int, ...], torch.dtype]:
        """The module may want a batch axis, and whole numbers as they are or as floats."""
        errors = []
        for candidate in (state, state.to(dtype), state[None], state[None].to(dtype)):
            try:
                self._shadow.check(candidate.clone())
                return tuple(candidate.shape), candidate.dtype
            except BadInput as error:
                errors.append(error)
        raise next((error for error in errors if error.__cause__ is None), errors[1])

    def _flat_trace(self, trace: Any) -> Array:
        parts = trace.values() if isinstance(trace, Mapping) else [trace] if hasattr(trace, "shape") else trace
        if isinstance(trace, Mapping) and all(isinstance(key, Tensor) for key in trace):
            parts = [trace.get(parameter, torch.zeros_like(parameter)) for parameter in self._parameters]
        vector = flat([torch.as_tensor(part) for part in parts])
        if len(vector) != len(self._weights):
            raise BadInput(f"the trace has {len(vector):,} entries, but the module has {len(self._weights):,} weights")
        return vector

    def _door_number(self, door: Any) -> int:
        if isinstance(door, str):
            return self._doors.setdefault(door, len(self._doors))
        number: int = whole(0, 9_999).check("door", _number("door", door))
        self._doors |= {str(missing): missing for missing in range(len(self._doors), number + 1)}
        return number

    def _state_number(self, observation: Array) -> int:
        """Equal observations share a row, for as many as a bounded table remembers."""
        number = self._states.get(key := observation.tobytes(), self._state_count)
        if number == self._state_count:
            self._state_count += 1
            self._rows["observations"].append(observation)
            self._held += observation.nbytes
            if len(self._states) * (len(key) + 200) < _REMEMBERED_BYTES:
                self._states[key] = number
        return number

    def _snapshot(self) -> None:
        if "weights" in self._channels:
            self._keep({"weights": self._weights, "snapshot": self._episode})

    def _keep(self, row: dict[str, Any]) -> None:
        self._open = False  # an interruption in here leaves the datasets uneven, and then nothing is published
        for name, entry in row.items():
            self._rows[name].append(entry)
            self._held += getattr(entry, "nbytes", 40)
        if self._held > BLOCK_BYTES:
            self._flush()
        self._open = True

    def _flush(self) -> None:
        with np.errstate(over="ignore"):
            self._writer.append(self._rows)
        self._rows, self._held = defaultdict(list), 0

    def _header(self, status: str) -> dict[str, Any]:
        details = {
            "doors": list(self._doors),
            "channels": list(self._channels),
            "every": self._every,
            "input_shape": self._input_shape,
            "input_dtype": str(self._input_dtype).removeprefix("torch."),
            "no_step_updates": self._watch.objection(),
            **self._shadow.about(),
        }
        header = {"kind": "recording", "settings": self._settings, "seed": self._seed, "status": status, "command": ""}
        return header | {"versions": versions("torch"), "details": details}


def _number(name: str, given: Any) -> float:
    try:
        return float(given.item() if hasattr(given, "item") else given)
    except (TypeError, ValueError, RuntimeError):
        raise BadInput(f"{name} must be one number, not {given!r}; call step once for each transition") from None


def _norm(vector: Array) -> float:
    return math.sqrt(np.einsum("i,i", vector, vector))  # BLAS would wake its threads, and slow torch's
