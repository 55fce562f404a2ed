"""`Recorder`: a recording of a user's own torch training loop."""

import errno
import json
import math
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from tmpb_probe.agents.ledger import Ledger
from tmpb_probe.agents.shadow import Shadow, flat
from tmpb_probe.agents.step_watch import StepWatch
from tmpb_probe.arrays import BLOCK_BYTES, Array
from tmpb_probe.domains import MAX_SEED, REWARD, whole
from tmpb_probe.errors import BadInput
from tmpb_probe.loading.recordings import Recording, load_file
from tmpb_probe.recording.container import versions
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.reader import PathLike
from tmpb_probe.recording.schema import DEFAULT_CHANNELS, checked_channels
from tmpb_probe.recording.writer import writing
from tmpb_probe.settings import checked, public_name
from tmpb_probe.tasks.facts import TaskFacts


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
        per_step_updates: bool | None = None,
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self._module, self._shadow = module, Shadow(module, hidden)
        self._path, self._force = None if out is None else Path(out), force
        self._channels, self._every = (
            checked_channels(channels),
            whole(1, 10**9).check("every", every),
        )
        self._seed = None if seed is None else whole(0, MAX_SEED).check("seed", seed)
        labels = {public_name(name): value for name, value in (settings or {}).items()}
        known = {
            name: checked(name, value)
            for name, value in (("gamma", gamma), ("lr", lr))
            if value is not None
        }
        own = {
            "task": "own",
            "rule": "own loop",
            "model": f"module:{type(module).__name__}",
        }
        self._settings = own | known
        self._user_labels = json.loads(
            json.dumps(labels, default=str), parse_constant=str
        )
        self._per_step_updates, self._doors, self._doors_named = (
            per_step_updates,
            list[str](),
            False,
        )
        self._given: list[str] = []  # the channels of the first step
        self._steps = self._held = 0
        self._status, self._stage = "finished", "new"

    def __enter__(self) -> Self:
        if self._stage != "new":
            raise BadInput("a Recorder records once; make a new one")
        self._exits, self._grad_enabled = ExitStack(), torch.is_grad_enabled()
        self._writer = self._exits.enter_context(
            writing(self._path, self._force, rescue=True)
        )
        self._parameters = list(self._module.parameters())
        self._weights = flat(self._parameters)
        self._ledger = Ledger(self._writer, self._weights, self._channels, self._every)
        self._watch, self._stage = StepWatch(self._module), "open"
        self._follow()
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
        if self._stage != "open":
            raise BadInput(
                "call Recorder.step inside `with tp.Recorder(...) as recorder:`"
            )
        row: dict[str, Any] = {
            "reward": REWARD.check(
                f"the reward at step {self._steps}", _number("reward", reward)
            )
        }
        row |= {
            name: _number(name, given)
            for name, given in (("td_error", td_error), ("value", value))
            if given is not None
        }
        if trace is not None:
            row["trace_norm"] = _norm(trace := self._flat_trace(trace))
        if door is not None:
            row["door"] = self._door_number(door)
        if self._steps and self._given != list(row):
            raise BadInput(
                f"step {self._steps} gives {list(row)}, but the first gave {self._given}; keep them alike"
            )
        self._given = list(row)
        row |= self._evaluate(observation)

        weights = flat(self._parameters)
        with np.errstate(all="ignore"):
            update = weights - self._weights
            row["update_norm"], wide = _norm(update), {"update": update, "trace": trace}
            row |= {
                name: wide[name].astype(np.float32)
                for name in self._channels
                if wide.get(name) is not None
            }
        self._weights = weights
        self._watch.transition(
            row["observation"], row["update_norm"], row.get("td_error"), weights
        )
        self._follow()
        if not all(
            math.isfinite(row.get(name, 0))
            for name in ("update_norm", "td_error", "value")
        ):
            self._status = "diverged"

        row |= {
            "terminated": bool(terminated),
            "truncated": bool(truncated) and not terminated,
        }
        self._ledger.add(row, weights)
        self._steps, self._held = (
            self._steps + 1,
            self._held + weights.nbytes + row["observation"].nbytes + 1000,
        )
        if self._held > BLOCK_BYTES:
            if (
                self._path
                and shutil.disk_usage(self._path.parent).free < 4 * self._held
            ):
                raise OSError(
                    errno.ENOSPC,
                    "The disk is nearly full; the steps so far are kept",
                    str(self._path),
                )
            self._ledger.flush()
            self._held = 0

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._stage = "closed"
        self._watch.close()
        if isinstance(error, KeyboardInterrupt):
            torch.set_grad_enabled(
                self._grad_enabled
            )  # it may have struck as `step` was switching that
        with self._exits:
            self._ledger.close()
            if not self._ledger.steps:
                raise error or BadInput(
                    "no step was recorded, so there is no recording"
                )
            self._writer.append(
                {name: rows for name, rows in self._labels.items() if len(rows)}
            )
            header = self._header(
                "cut short" if error and self._status == "finished" else self._status
            )
            arrays = self._writer.finish(header)
        self.recording = (
            load_file(self._path) if self._path else Recording(header, arrays)
        )
        self.recording.model = self._module

    def _follow(self) -> None:
        """Bring the copy up to date: it is to see the next state with the weights that the learner will use."""
        with torch.no_grad():
            for mine, theirs in zip(
                self._shadow.parameters, self._parameters, strict=True
            ):
                mine.copy_(theirs)
            if self._shadow.buffers:
                for copy, buffer in zip(
                    self._shadow.buffers, self._module.buffers(), strict=True
                ):
                    copy.copy_(buffer)

    def _evaluate(self, observation: Any) -> dict[str, Array]:
        """The observation as a vector, and the hidden activations there."""
        like = self._shadow.parameters[0]
        state = (
            observation.detach().clone()
            if isinstance(observation, Tensor)
            else torch.tensor(np.array(observation))
        )
        if self._steps and state.numel() != math.prod(self._input_shape):
            raise BadInput(
                f"the observation at step {self._steps} has shape {tuple(state.shape)}, unlike the first"
            )
        found, devices = (
            {"observation": flat([state])},
            [] if like.is_cpu else [like.device],
        )
        with (
            torch.no_grad(),
            torch.random.fork_rng(devices, device_type=like.device.type),
        ):
            if not self._steps:
                self._input_shape, self._input_dtype = self._fit_input(
                    state.to(like.device), like.dtype
                )
                self._labels = self._shadow.labels()
            if "hidden" in self._channels and len(self._labels["unit_layer"]):
                self._shadow(
                    state.to(like.device, self._input_dtype).reshape(self._input_shape)
                )
                found["hidden"] = self._shadow.hidden().float().cpu().numpy()
        return found

    def _fit_input(
        self, state: Tensor, dtype: torch.dtype
    ) -> tuple[tuple[int, ...], torch.dtype]:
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
        parts = [trace] if hasattr(trace, "shape") else trace
        if isinstance(trace, Mapping):
            named = dict(self._module.named_parameters())
            if trace.keys() - {*named, *named.values()}:
                raise BadInput(
                    "the keys of a trace must be the module's parameters, or their names"
                )
            parts = [
                trace.get(p, trace.get(name, torch.zeros_like(p)))
                for name, p in named.items()
            ]
        vector = flat([torch.as_tensor(part) for part in parts])
        if len(vector) != len(self._weights):
            raise BadInput(
                f"the trace has {len(vector):,} entries, but the module has {len(self._weights):,} weights"
            )
        return vector

    def _door_number(self, door: Any) -> int:
        if self._doors and self._doors_named != isinstance(door, str):
            raise BadInput("give every door by name, or every door by number")
        self._doors_named = isinstance(door, str)
        if self._doors_named:
            self._doors += [door] * (door not in self._doors)
            return self._doors.index(door)
        number: int = whole(0, 9_999).check("door", _number("door", door))
        self._doors += map(str, range(len(self._doors), number + 1))
        return number

    def _header(self, status: Any) -> Header:
        said = {
            None: self._watch.objection,
            True: None,
            False: "the Recorder was told that steps share their updates",
        }
        return Header(
            status=status,
            settings=self._settings,
            labels=self._user_labels,
            versions=versions("torch"),
            channels=self._channels,
            task=TaskFacts(tuple(self._doors)),
            seed=self._seed,
            every=self._every,
            gamma=self._settings.get("gamma"),
            lr=self._settings.get("lr"),
            module=self._shadow.facts(
                self._input_shape, str(self._input_dtype).removeprefix("torch.")
            ),
            no_sizes=said[self._per_step_updates] or "",
        )


def _number(name: str, given: Any) -> float:
    try:
        return float(given.item() if hasattr(given, "item") else given)
    except (TypeError, ValueError, RuntimeError):
        raise BadInput(
            f"{name} must be one number, not {given!r}; call step once for each transition"
        ) from None


def _norm(vector: Array) -> float:
    return math.sqrt(
        np.einsum("i,i", vector, vector)
    )  # BLAS would wake its threads, and slow torch's
