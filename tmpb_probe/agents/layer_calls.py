"""The calls of a module's layers, and the gradients that come back to them."""

from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.parametrize import ParametrizationList
from torch.utils._pytree import tree_leaves, tree_map_only

from tmpb_probe.agents.batches import Batch, Round
from tmpb_probe.agents.call_taps import is_compiled, tap_calls
from tmpb_probe.agents.twin import weights_behind
from tmpb_probe.agents.weights import Weights

_MIXED = -1  # in place of a number of rows
# Gradients that no optimizer takes are forgotten after this many steps of others.
_ROUNDS_KEPT = 8
_SINGLE_CALLS_TRACED = 300


class Circumstances(NamedTuple):
    """What it takes, beside its inputs, to repeat a call and check the repetition."""

    modes: dict[nn.Module, bool]  # `training`, by part
    buffers: dict[str, Tensor]
    outputs: list[Tensor]


@dataclass(eq=False, slots=True)
class Call:
    """One call of a layer, which answers for the gradient of `parameters`."""

    part: nn.Module
    parameters: list[int]
    rows: int
    round: Round
    batches_before: int
    inputs: Any
    circumstances: Circumstances | None = None  # a Linear needs no repeating
    enclosing: tuple["Call", ...] = ()

    @property
    def is_linear(self) -> bool:
        """Then `inputs` is one tensor, and else the call's arguments."""
        return self.circumstances is None

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        if self.circumstances is None:
            return int(self.inputs.nbytes)
        kept = _tensors(self.inputs, self.circumstances.outputs)
        return sum(tensor.numel() * tensor.element_size() for tensor in kept)


class Arrival(NamedTuple):
    """The gradient of one output of a call, in one backward pass."""

    call: Call
    output: int
    gradient: Tensor
    backward_pass: int


@dataclass
class _Frame:
    """What has happened inside a call that is still running."""

    calls: list[Call] = field(default_factory=list)
    rows_of: dict[int, int] = field(default_factory=dict)  # by parameter


class LayerCalls:
    """Keeps, for each parameter, the arrivals that its `.grad` now holds."""

    def __init__(self, module: nn.Module, weights: Weights, exits: ExitStack) -> None:
        self.round = Round(0)
        self._weights = weights
        self._exits = exits
        self._frames: list[_Frame] = []
        self._hooked: set[int] = set()
        self._batch_sizes: set[int] = set()
        self._single_calls = 0
        self._acting_shapes: set[torch.Size] = set()
        self._on_the_way: dict[int, list[Arrival]] = {}
        self._held: dict[int, list[Arrival]] = {}
        self._raw_gradients: dict[int, Tensor] = {}  # before any clipping or unscaling
        # Until the first stated step: recent outputs, and their numbers of rows.
        self._recent: deque[tuple[GradientEdge, int]] | None = deque(maxlen=8)

        self._under = {
            part: [weights.index_of[parameter] for parameter in part.parameters()]
            for part in module.modules()
            if not isinstance(part, ParametrizationList)
        }
        layers = [
            part
            for part, under in self._under.items()
            if (under or isinstance(part, _BatchNorm)) and not _only_chains(part)
        ]
        tap_calls(layers, self._on_call, exits)

    def state(self, batch: Batch, again: bool) -> None:
        """Add a batch to the round."""
        self.round.state(batch, again)
        if len(batch.ids) not in self._batch_sizes:
            self._batch_sizes.add(len(batch.ids))
            self._acting_shapes.clear()

    def take(
        self, stepped: list[int]
    ) -> tuple[dict[int, list[Arrival]], dict[int, Tensor]]:
        """Give up the arrivals and raw gradients of these parameters."""
        arrivals = {k: self._held.pop(k) for k in stepped if k in self._held}
        raw = {k: self._raw_gradients.pop(k) for k in arrivals}
        return arrivals, raw

    def end_round(self) -> None:
        """The batches so far have had their optimizer step."""
        if self.round.batches:
            self._recent = None
        self.round = Round(self.round.number + 1)

        oldest = self.round.number - _ROUNDS_KEPT
        for held in self._held.values():
            held[:] = [found for found in held if found.call.round.number > oldest]
        self._on_the_way.clear()

    def _on_call(
        self, part: nn.Module, call: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        if not torch.is_grad_enabled() or self._is_acting(args):
            return call(*args, **kwargs)
        if args and self._is_plain_linear(part):
            output = call(*args, **kwargs)
            self._note_linear(part, args[0], output)
            return output

        frame = _Frame()
        self._frames.append(frame)
        try:
            output = call(*args, **kwargs)
        finally:
            self._frames.pop()
        self._note_other(part, frame, (args, kwargs), output)
        return output

    def _is_acting(self, args: Any) -> bool:
        """Many loops choose each action with gradients on, and never use those."""
        if self._frames or not args or not isinstance(args[0], Tensor):
            return False
        shape = args[0].shape
        if shape in self._acting_shapes:
            return True

        if 1 in self._batch_sizes or (len(shape) > 1 and shape[0] > 1):
            return False
        # One axis may also hold a number for each row, as an Embedding's input does.
        if len(shape) == 1 and shape[0] in self._batch_sizes:
            return False
        self._single_calls += 1
        if not self._batch_sizes or self._single_calls <= _SINGLE_CALLS_TRACED:
            return False
        self._acting_shapes.add(shape)
        return True

    def _is_plain_linear(self, part: nn.Module) -> bool:
        return (
            type(part).forward is nn.Linear.forward
            and "forward" not in vars(part)
            and not part._forward_hooks
            and not part._forward_pre_hooks
            and part._parameters.get("weight") in self._weights.index_of
        )

    def _note_linear(self, part: nn.Module, inputs: Tensor, output: Tensor) -> None:
        rows = 1
        if inputs.ndim > 1:
            rows = inputs.shape[0]
        calls = []
        trained = self._trained(self._under[part])
        if trained and output.requires_grad:
            call = self._new_call(part, trained, rows, _kept(inputs))
            self._listen(call, [inputs], [output])
            calls.append(call)
        self._tell_enclosing(part, rows, calls)

    def _note_other(
        self, part: nn.Module, frame: _Frame, arguments: Any, output: Any
    ) -> None:
        """It answers for the parameters that no call inside it traced by row."""
        args, kwargs = arguments
        inputs = _tensors(*args, *kwargs.values())
        outputs = [tensor for tensor in _tensors(output) if tensor.requires_grad]
        rows = _MIXED
        if inputs and all(t.shape[:1] == inputs[0].shape[:1] for t in outputs):
            rows = (*inputs[0].shape, 1)[0]
        if set(frame.rows_of.values()) == {1} and inputs and inputs[0].ndim == 1:
            rows = 1  # one state with no batch axis
        if outputs and _uses_batch_statistics(part):
            self.round.coupled = "BatchNorm in training mode"

        left = [k for k in self._under[part] if frame.rows_of.get(k) != rows]
        if left and outputs:
            used = weights_behind(outputs, inputs)
            left = [k for k in left if self._weights.parameters[k] in used]
        if left and outputs:
            kept_inputs = tree_map_only(Tensor, _kept, arguments)
            call = self._new_call(part, self._trained(left), rows, kept_inputs)
            call.circumstances = Circumstances(
                modes={inner: inner.training for inner in part.modules()},
                buffers={name: _kept(kept) for name, kept in part.named_buffers()},
                outputs=[tensor.detach().clone() for tensor in _tensors(output)],
            )
            self._listen(call, inputs, _tensors(output))
            for inner in frame.calls:
                inner.enclosing += (call,)
            frame.calls.append(call)
        self._tell_enclosing(part, rows, frame.calls)

    def _new_call(
        self, part: nn.Module, parameters: list[int], rows: int, inputs: Any
    ) -> Call:
        position = len(self.round.batches)
        self.round.calls.add((position, rows))
        return Call(part, parameters, rows, self.round, position, inputs)

    def _tell_enclosing(self, part: nn.Module, rows: int, calls: list[Call]) -> None:
        if not self._frames:
            return
        frame = self._frames[-1]
        frame.calls += calls
        for index in self._under[part]:
            if frame.rows_of.setdefault(index, rows) != rows or rows == _MIXED:
                frame.rows_of[index] = 0

    def _trained(self, indices: list[int]) -> list[int]:
        """Those that are not frozen, which are listened to from now on."""
        trained = [k for k in indices if self._weights.parameters[k].requires_grad]
        if self._hooked.issuperset(trained):
            return trained
        for index in set(trained) - self._hooked:
            parameter = self._weights.parameters[index]
            before = parameter.register_hook(partial(self._before_adding, index))
            after = parameter.register_post_accumulate_grad_hook(self._after_adding)
            self._exits.enter_context(before)
            self._exits.enter_context(after)
            self._hooked.add(index)
        return trained

    def _listen(self, call: Call, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        if self._recent and call.rows > 1 and not self.round.coupled:
            self._look_for_coupling(call.rows, inputs, self._recent)
        for position, output in enumerate(outputs):
            source = _whole(output)
            if source.grad_fn is None:
                continue
            arrive = partial(self._arrive, call, position, source.output_nr)
            source.grad_fn.register_prehook(arrive)
            if self._recent is not None and call.rows > 1:
                self._recent.append((get_gradient_edge(source), call.rows))

    def _look_for_coupling(
        self, rows: int, inputs: list[Tensor], recent: deque[tuple[GradientEdge, int]]
    ) -> None:
        """The even rows of a layer's input must not depend on earlier odd rows."""
        earlier = [edge for edge, count in recent if count == rows]
        for tensor in inputs:
            if not earlier or not tensor.requires_grad:
                continue
            if tensor.shape[:1] != (rows,):
                continue
            pattern = torch.arange(tensor.numel(), device=tensor.device).cos()
            pattern = pattern.view(tensor.shape).to(tensor.dtype)
            pattern[1::2] = 0
            with suppress(RuntimeError):  # some graphs can be run only once
                gradients = torch.autograd.grad(
                    tensor, earlier, pattern, retain_graph=True, allow_unused=True
                )
                for gradient in _tensors(gradients):
                    if (gradient.reshape(rows, -1)[1::2].abs() > 0).any():
                        self.round.coupled = "an operation between two layers"

    def _arrive(self, call: Call, output: int, slot: int, gradients: Any) -> None:
        gradient = gradients[slot]
        if gradient is None:
            return
        backward_pass = torch._C._current_graph_task_id()
        arrival = Arrival(call, output, gradient.detach(), backward_pass)
        for index in call.parameters:
            waiting = self._on_the_way.get(index)
            # `autograd.grad` sends gradients that never reach `.grad`.
            if waiting and waiting[0].backward_pass == backward_pass:
                waiting.append(arrival)
            else:
                self._on_the_way[index] = [arrival]

    def _before_adding(self, index: int, _: Tensor) -> None:
        if index in self._held:
            gradient = self._weights.parameters[index].grad
            if gradient is None or not gradient.to_dense().any():  # it was zeroed
                del self._held[index]

    def _after_adding(self, parameter: Tensor) -> None:
        if parameter.grad is None:
            return
        index = self._weights.index_of[parameter]
        held = self._held.setdefault(index, [])
        waiting = self._on_the_way.pop(index, None)
        if waiting and waiting[0].backward_pass == torch._C._current_graph_task_id():
            held += waiting
            for found in waiting:
                found.call.round.reached.add(found.call.batches_before)
        self._raw_gradients[index] = parameter.grad.detach().clone()


def _tensors(*trees: Any) -> list[Tensor]:
    tensors = []
    for tree in trees:
        if isinstance(tree, Tensor):
            tensors.append(tree)
        else:
            tensors += [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]
    return tensors


def _kept(tensor: Tensor) -> Tensor:
    """A loop may refill its own tensors, but not the results of its layers."""
    if not tensor.requires_grad:
        return tensor.clone()
    return tensor.detach()


def _whole(output: Tensor) -> Tensor:
    """A hook on a view is lost if a later layer works in place, so take its base."""
    base = output._base
    if base is None or base.grad_fn is None or base.numel() != output.numel():
        return output
    if base.is_contiguous() and output.is_contiguous():
        return base
    return output


def _only_chains(part: nn.Module) -> bool:
    """Its layers answer for all that it does, so it can be spared a tap."""
    return type(part) is nn.Sequential and not is_compiled(part)


def _uses_batch_statistics(part: nn.Module) -> bool:
    return isinstance(part, _BatchNorm) and (part.training or part.running_mean is None)
