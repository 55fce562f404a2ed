"""`Recorder`: a recording of a user's own torch training loop."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn
from torch.optim import Optimizer

from tmpb_probe.agents.batches import read_batch
from tmpb_probe.agents.books import Books, Choices
from tmpb_probe.agents.observer import Kind, Observer
from tmpb_probe.agents.own_steps import ADVICE
from tmpb_probe.agents.scribe import Scribe
from tmpb_probe.agents.shadow import ValueFunction, check_module, uncompiled
from tmpb_probe.agents.transitions import TransitionReader, Transitions
from tmpb_probe.agents.twin import Twin
from tmpb_probe.agents.twin_check import TwinCheck
from tmpb_probe.agents.watches import Watch, checked_watches, default_watch
from tmpb_probe.agents.weights import Weights
from tmpb_probe.domains import MAX_SEED, whole
from tmpb_probe.errors import BadInput
from tmpb_probe.learning.architecture import MAX_WEIGHTS
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.reader import PathLike
from tmpb_probe.recording.schema import DEFAULT_CHANNELS, checked_channels
from tmpb_probe.recording.versions import versions
from tmpb_probe.settings import checked, public_name
from tmpb_probe.tasks.facts import TaskFacts


class Recorder:
    """Records a training loop of your own, and never changes what it computes.

    Use it as a context manager, and call `step` for every transition. A loop that
    learns from minibatches also calls `batch`. The recording goes to `out`, or stays in
    memory; afterwards it is `recorder.recording`.

    Args:
        optimizer: the module's optimizer, or several. `batch` needs it.
        envs: how many environments step together, or a Gymnasium `VectorEnv`.
        watch: names, each with a function from the module to one number, whose change
            is credited to the transitions. By default, the first observation's value.
        value: a function `(module, observation)` that gives a state's value or values,
            if neither the module nor its `get_value` or `predict_values` does.
        hidden: the submodules whose outputs are the hidden activations.
        channels, every, force: as in `record`.
        gamma, lr: let `values` work out returns, and `shocks` the nominal size.
        per_step_updates: overrules the detection of updates that transitions share.
        seed, settings: recordings with their own seeds and equal labels are pooled.
    """

    recording: Recording

    def __init__(
        self,
        module: nn.Module,
        out: PathLike | None = None,
        *,
        optimizer: Optimizer | Sequence[Optimizer] | None = None,
        envs: Any = None,
        watch: Mapping[str, Watch] | None = None,
        value: ValueFunction | None = None,
        hidden: Sequence[nn.Module] | None = None,
        channels: str | Iterable[str] | None = None,
        every: int = 1,
        force: bool = False,
        gamma: float | None = None,
        lr: float | None = None,
        per_step_updates: bool | None = None,
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        _check_tensors(module)
        self._module = module
        self._weights = Weights(module)
        self._twin = Twin(module, self._weights, hidden, value)
        self._channels = None
        if channels is not None:
            self._channels = checked_channels(channels)
        keeps_traces = "trace" in (self._channels or ())
        self._reader = TransitionReader(module, self._weights, envs, keeps_traces)
        self._kind = _kind_of_loop(optimizer, self._reader.envs)
        self._awaited = _awaited_parameters(self._weights, optimizer)
        self._watches = None
        if watch is not None:
            self._watches = checked_watches(self._twin, watch)
        self._target = None
        if out is not None:
            self._target = Path(out)
        self._force = force
        self._per_step_updates = per_step_updates
        self._header = _first_header(module, every, gamma, lr, seed, settings or {})
        self._stage = "new"

    def __enter__(self) -> Self:
        if self._stage != "new":
            raise BadInput("a Recorder records once; make a new one")
        self._scribe = Scribe(self._target, self._force, self._header_so_far)
        self._exits = ExitStack()
        self._observer = Observer(
            self._module,
            self._weights,
            self._kind,
            self._awaited,
            self._scribe.put,
            self._exits,
        )
        self._observer.trust_steps = self._per_step_updates is True
        TwinCheck(self._module, self._twin, self._exits)
        self._grad_enabled = torch.is_grad_enabled()
        self._stage = "open"
        return self

    def step(
        self,
        observation: Any,
        *,
        reward: Any,
        action: Any = None,
        td_error: Any = None,
        terminated: Any = False,
        truncated: Any = False,
        value: Any = None,
        door: Any = None,
        trace: Any = None,
        skip: Any = None,
    ) -> Any:
        """Record the transition that started at `observation`, and return its id.

        With `envs`, every argument and the result have an entry for each environment.
        Where `skip` is true, as for a reset step, nothing is recorded and the id is −1.
        `trace` is a vector, or a tensor for each parameter.
        """
        self._check_open("step")
        arguments = {
            "observations": observation,
            "reward": reward,
            "terminated": False if terminated is None else terminated,
            "truncated": False if truncated is None else truncated,
            "action": action,
            "td_error": td_error,
            "value": value,
            "door": door,
            "trace": trace,
        }
        transitions = self._reader.read(arguments, skip)
        if transitions.envs:
            if self._scribe.books is None:
                self._open_books(transitions)
            self._observer.step(transitions)
        return self._reader.ids(transitions)

    def batch(self, ids: Any, td_error: Any = None) -> None:
        """State which transitions are the rows of the next optimizer step.

        `ids` are what `step` returned, in the order of the forward pass's first axis.
        Call it before that pass or, with the rows' `td_error`, after it.
        """
        self._check_open("batch")
        self._observer.batch(read_batch(ids, td_error, self._reader.count))

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._stage = "closed"
        self._exits.close()
        if isinstance(error, KeyboardInterrupt):  # it may strike as we switch this
            torch.set_grad_enabled(self._grad_enabled)
        if not self._observer.steps:
            self._scribe.discard()
            if error is None:
                raise BadInput("no step was recorded, so there is no recording")
            return

        end = self._observer.end(interrupted=error is not None)
        header = self._header_so_far()
        if error is not None:
            header = replace(header, status="cut short")
        self.recording = self._scribe.finish(header, end)
        self.recording.model = self._module

    def _check_open(self, method: str) -> None:
        if self._stage != "open":
            raise BadInput(
                f"call Recorder.{method} inside `with tp.Recorder(...) as recorder:`"
            )

    def _open_books(self, transitions: Transitions) -> None:
        """The first transition shows how the module takes one, and what loop it is."""
        observation = self._reader.first_observation(transitions)
        columns = transitions.columns
        self._twin.fit(observation)
        if self._twin.no_value and self._kind == "stream" and not self._watches:
            raise BadInput(self._twin.no_value)
        takes_floats = "float" in self._twin.facts.input_dtype
        if takes_floats and observation.dtype == int:
            self._reader.observations.take_as_floats()
            columns["observations"] = columns["observations"].astype(float)
        self._observer.own_steps.outputs = self._twin.facts.outputs
        self._observer.decide(transitions)

        channels = self._channels
        if channels is None:
            channels = DEFAULT_CHANNELS
            if self._observer.kind != "stream":
                channels = tuple(name for name in channels if name != "hidden")
        self._observer.meet_every_step = "hidden" in channels

        watches = stream_watches = self._watches or {}
        if self._watches is None and self._kind != "stream":
            watches = default_watch(self._twin, observation)
            if "door" not in columns:  # doors have their gap to explain
                stream_watches = watches
        choices = Choices(
            channels=channels,
            every=self._header.every,
            sparse_snapshots=self._channels is None and self._header.every == 1,
            has_envs=self._reader.envs is not None,
            watches=watches,
            stream_watches=stream_watches,
        )
        first = self._observer.first
        self._scribe.books = Books(self._weights, self._twin, first, choices)

    def _header_so_far(self) -> Header:
        return replace(
            self._header,
            task=TaskFacts(tuple(self._reader.doors.names)),
            no_sizes=self._why_updates_are_not_own(),
        )

    def _why_updates_are_not_own(self) -> str:
        if self._observer.kind != "stream":
            return ""
        if self._per_step_updates is False:
            return "the Recorder was told that steps share their updates"
        objection = self._observer.own_steps.objection
        if objection and self._per_step_updates is None:
            return f"{objection}; {ADVICE}"
        return self._observer.unfollowed


def _check_tensors(module: Any) -> None:
    check_module(module)
    count = sum(parameter.numel() for parameter in module.parameters())
    if count > MAX_WEIGHTS:
        raise BadInput(
            f"the module has {count:,} weights; the limit is {MAX_WEIGHTS:,}"
        )
    if not all(parameter.is_floating_point() for parameter in module.parameters()):
        raise BadInput("the module's weights must be real floating-point numbers")
    if any(
        t.layout != torch.strided for t in (*module.parameters(), *module.buffers())
    ):
        raise BadInput("the module's weights and buffers must be dense, not sparse")


def _kind_of_loop(optimizer: Any, envs: int | None) -> Kind:
    if envs not in (None, 1):
        return "batches"
    if optimizer is None:
        return "stream"
    return "unknown"


def _awaited_parameters(weights: Weights, optimizer: Any) -> set[int]:
    """Those that several optimizers share out among them; none if there is one."""
    if optimizer is None:
        return set()
    optimizers = [optimizer]
    if isinstance(optimizer, Sequence):
        optimizers = list(optimizer)
    if not all(isinstance(one, Optimizer) for one in optimizers):
        raise BadInput("optimizer must be a torch.optim.Optimizer, or a list of them")
    groups = [group for one in optimizers for group in one.param_groups]
    held = [p for group in groups for p in group["params"] if p in weights.index_of]
    if not held:
        raise BadInput("the optimizer holds none of the module's parameters")
    if len(optimizers) == 1:
        return set()
    return {weights.index_of[p] for p in held if p.requires_grad}


def _first_header(
    module: nn.Module,
    every: int,
    gamma: float | None,
    lr: float | None,
    seed: int | None,
    labels: Mapping[str, Any],
) -> Header:
    settings = {
        "task": "own",
        "rule": "own loop",
        "model": f"module:{type(uncompiled(module)).__name__}",
    }
    known = {"gamma": gamma, "lr": lr}
    numbers = {name: checked(name, x) for name, x in known.items() if x is not None}
    if seed is not None:
        seed = whole(0, MAX_SEED).check("seed", seed)
    named = {public_name(name): label for name, label in labels.items()}
    return Header(
        status="finished",
        settings=settings | numbers,
        # Whatever JSON cannot hold, such as a path or NaN, is kept as text.
        labels=json.loads(json.dumps(named, default=str), parse_constant=str),
        versions=versions("torch"),
        channels=(),
        task=TaskFacts(),
        seed=seed,
        every=whole(1, 10**9).check("every", every),
        gamma=numbers.get("gamma"),
        lr=numbers.get("lr"),
    )
