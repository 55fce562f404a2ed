"""The Recorder's private copy of a module, run for many weights or rows at once."""

import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from tmpb_probe.agents.private_draws import PrivateDraws
from tmpb_probe.agents.shadow import Shadow, ValueFunction, usual_value
from tmpb_probe.agents.weights import Weights, as_array
from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.recording.header import ModuleFacts


class Twin:
    """A `Shadow`, how it takes an observation, and whether it is true to its original.

    Hold `lock` while using it: the user's thread and the Recorder's both do.
    """

    def __init__(
        self,
        module: nn.Module,
        weights: Weights,
        hidden: Sequence[nn.Module] | None,
        value: ValueFunction | None,
    ) -> None:
        self.shadow = Shadow(module, hidden, value or usual_value)
        self.lock = threading.RLock()
        self.unfaithful = ""  # why it does not compute what the module does
        self.no_value = ""  # why it cannot give a state's value
        self.labels = self.shadow.labels()
        self.facts = self.shadow.facts((), "float32")
        self._weights = weights
        self._names = [name for name, _ in self.shadow.module.named_parameters()]
        self._buffer_names = [name for name, _ in self.shadow.module.named_buffers()]
        self._like = self.shadow.parameters[0]
        self._needs_function = False
        self._suits_vmap: dict[Hashable, bool] = {}
        for part, copied in self.shadow.copies.items():
            _drop_onlookers(copied, list(part._forward_hooks))

    def fit(self, observation: Array) -> None:
        """Find whether the module wants a batch axis, and whole numbers or floats."""
        as_floats = torch.tensor(observation).to(self._like.dtype)
        candidates = [as_floats]
        if observation.dtype.kind != "f":
            candidates.insert(0, torch.tensor(observation))
        candidates += [candidate[None] for candidate in candidates]

        errors = []
        for candidate in candidates:
            try:
                self._take_input(candidate.to(self._like.device))
                return
            except BadInput as error:
                errors.append(error)
        # A wrong output says more than a failure on what may be the wrong input.
        wrong_outputs = [error for error in errors if error.__cause__ is None]
        cause = (wrong_outputs or errors)[-1]
        self.no_value = f"{cause}; give the Recorder a function as `value`"
        self.facts = self.shadow.facts(observation.shape, observation.dtype.name)

    def module_facts(self) -> ModuleFacts:
        """What the header says of the module."""
        reason = self.unfaithful or self.no_value
        if self._needs_function and not reason:
            reason = (
                "a file cannot hold the function given as `value`; "
                "make it the module's method `get_value`"
            )
        return replace(self.facts, not_repeatable=reason)

    def inputs(self, observations: Array) -> Tensor:
        """Observations along a first axis, each as the module takes it."""
        stacked = observations.reshape(-1, *self.facts.input_shape)
        dtype = getattr(torch, self.facts.input_dtype)
        return torch.from_numpy(stacked).to(dtype).to(self._like.device)

    def hidden(
        self, weights: Array, buffers: Sequence[Tensor], inputs: Tensor
    ) -> Array:
        """The hidden activations, for each entry along the arguments' first axis."""

        def activations(module: nn.Module, state: Tensor) -> Tensor:
            self.shadow.value_function(module, state)
            return self.shadow.hidden()

        with torch.no_grad():
            tensors = self.named_tensors(weights, buffers)
            found = self.each_state("hidden", activations, tensors, inputs)
        return as_array(found)

    def each_state(
        self,
        job: Hashable,
        function: Callable[..., Tensor],
        tensors: Mapping[str, Tensor],
        *inputs: Tensor,
    ) -> Tensor:
        """`function(copy, *inputs)`, for each entry along the arguments' first axis."""

        def in_one_state(*entries: Tensor) -> Tensor:
            own = dict(zip(tensors, entries, strict=False))
            found: Tensor = self.shadow.apply(function, own, *entries[len(own) :])
            return found

        return self.each(job, in_one_state, *tensors.values(), *inputs)

    def each(
        self, job: Hashable, function: Callable[..., Tensor], *arguments: Tensor
    ) -> Tensor:
        """`vmap`, or a loop for jobs that it refuses, such as those that branch."""
        with self.lock:
            if self._suits_vmap.get(job, True):
                try:
                    return self._vmapped(job, function, arguments)
                except (RuntimeError, ValueError, UserWarning):
                    self._suits_vmap[job] = False
            entries = [
                [tensor.clone() for tensor in entry]
                for entry in zip(*arguments, strict=True)
            ]
            with PrivateDraws():
                return torch.stack([function(*entry) for entry in entries])

    @contextmanager
    def in_modes(self, modes: Mapping[nn.Module, bool]) -> Iterator[None]:
        """Put the copies of these parts in training mode or not, for a while."""
        with self.lock:
            try:
                for part, training in modes.items():
                    self.shadow.copies[part].training = training
                yield
            finally:
                self.shadow.module.eval()

    def named_tensors(
        self, weights: Array, buffers: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        """Weights (… × weight) and buffers, as the copy takes them."""
        tensors = {}
        places = zip(self._weights.spans, self.shadow.parameters, strict=True)
        for name, (span, like) in zip(self._names, places, strict=True):
            piece = weights[..., span].reshape((*weights.shape[:-1], *like.shape))
            tensors[name] = torch.from_numpy(piece).to(like)
        return tensors | dict(zip(self._buffer_names, buffers, strict=True))

    def gradients(
        self,
        job: Hashable,
        function: Callable[[nn.Module], Tensor],
        weights: Array,
        buffers: Sequence[Tensor],
        out: Array,
    ) -> Array:
        """`function(copy)` in each state. `out` gets its gradients (state × weight)."""
        tensors = self.named_tensors(weights, [buffer.clone() for buffer in buffers])
        leaves = [tensors[name].requires_grad_() for name in self._names]
        versions = [leaf._version for leaf in leaves]
        found = self.each_state(job, function, tensors)
        if [leaf._version for leaf in leaves] != versions:
            raise Undefined("the module changes its own weights as it runs")
        gradients = torch.autograd.grad(found.sum(), leaves, materialize_grads=True)
        for span, gradient in zip(self._weights.spans, gradients, strict=True):
            out[:, span].reshape(gradient.shape, copy=False)[...] = as_array(gradient)
        return as_array(found).reshape(-1)

    def name_of(self, index: int) -> str:
        """A parameter's name in the copy."""
        return self._names[index]

    def reads_original(self, output: Tensor) -> bool:
        """Whether something that the copy computed came from the user's own weights."""
        return bool(weights_behind([output]) & self._weights.index_of.keys())

    def _vmapped(
        self,
        job: Hashable,
        function: Callable[..., Tensor],
        arguments: Sequence[Tensor],
    ) -> Tensor:
        with ExitStack() as first_time:
            if job not in self._suits_vmap:
                first_time.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("error", ".*implemented the batching rule")
            found: Tensor = torch.vmap(function)(*arguments)
        self._suits_vmap[job] = True
        return found

    def _take_input(self, state: Tensor) -> None:
        with PrivateDraws(), torch.inference_mode(False), torch.enable_grad():
            outputs = self.shadow.check(state.clone(), several=True)
            self.labels = self.shadow.labels()
            values = self.shadow(state.clone())
            if self.shadow.value_function is not usual_value:
                self._needs_function = not self._is_usual(state, values)
        if self.reads_original(values):
            self.unfaithful = (
                "a copy of the module goes on using the original's weights, "
                "as it does if `forward` was replaced by a closure"
            )
        dtype = str(state.dtype).removeprefix("torch.")
        facts = self.shadow.facts(tuple(state.shape), dtype)
        self.facts = replace(facts, outputs=outputs)

    def _is_usual(self, state: Tensor, values: Tensor) -> bool:
        try:
            return torch.equal(usual_value(self.shadow.module, state.clone()), values)
        except Exception:
            return False


def weights_behind(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor] = ()
) -> set[Tensor]:
    """The trained tensors that the outputs depend on, other than through the inputs."""
    found = set()
    seen = {None, *(tensor.grad_fn for tensor in inputs)}
    waiting: list[Any] = [tensor.grad_fn for tensor in outputs]
    while waiting:
        node = waiting.pop()
        if node in seen:
            continue
        seen.add(node)
        if hasattr(node, "variable"):
            found.add(node.variable)
        waiting += [earlier for earlier, _ in node.next_functions]
    return found


def _drop_onlookers(copied: nn.Module, keys: list[int]) -> None:
    """A user's hook that returns nothing only looks, and must not go on seeing us."""
    hooks = copied._forward_hooks

    def on_trial(key: int, hook: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            output = hook(*arguments)
            if output is None:
                del hooks[key]
            return output

        return call

    for key in hooks.keys() & keys:
        hooks[key] = on_trial(key, hooks[key])
