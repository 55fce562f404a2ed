"""Watched quantities, and their gradients averaged along each change of the weights."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tmpb_probe.agents.private_draws import PrivateDraws
from tmpb_probe.agents.twin import Twin, stacked_buffers, weights_behind
from tmpb_probe.agents.weights import ModuleState, as_array
from tmpb_probe.arrays import Array, spans
from tmpb_probe.errors import BadInput

DEFAULT_NAME = "value of the first observation"
MAX_WATCHES = 100

# A stretch is halved until the gradient's change across it, times its length, is this
# part of the gradient. That brackets a ReLU's kink, where a fixed rule would miss it.
_TOLERANCE = 0.004
_MAX_HALVINGS = 10

Watch = Callable[[Any], Tensor]


class Course(NamedTuple):
    """The watched quantities along one change of the weights."""

    start: Array  # watch
    end: Array  # watch
    mean_gradient: Array  # watch × weight


class _Stretch(NamedTuple):
    """A part of one change, as fractions of it, with the gradients at both ends."""

    change: int
    start: float
    length: float
    first: Array
    last: Array


class Watches:
    """The functions that a user watches, evaluated on the private copy."""

    def __init__(self, twin: Twin, functions: Mapping[str, Watch], resolution: float):
        self.names = tuple(functions)
        self._twin = twin
        self._functions = list(functions.values())
        self._tolerance = max(_TOLERANCE, 4 * resolution)

    def values(self, state: ModuleState) -> Array:
        """Each quantity, in this state of the module."""
        values, _ = self._evaluate([state])
        return np.asarray(values[0])

    def along(self, changes: Sequence[tuple[ModuleState, ModuleState]]) -> list[Course]:
        """The course from each start to its end, which has the same buffers."""
        if not self.names:
            nothing = np.empty(0)
            no_gradient = np.empty((0, len(changes[0][0].weights)), np.float32)
            return [Course(nothing, nothing, no_gradient)] * len(changes)

        states: list[ModuleState] = []
        ends = []
        for start, end in changes:
            if not states or not start.equals(states[-1]):
                states.append(start)
            ends.append(len(states))
            states.append(end)
        values, gradients = self._evaluate(states)

        stretches = [
            _Stretch(change, 0.0, 1.0, gradients[end - 1], gradients[end])
            for change, end in enumerate(ends)
        ]
        means = self._integrate(changes, stretches)
        return [
            Course(values[end - 1], values[end], mean)
            for end, mean in zip(ends, means, strict=True)
        ]

    def _integrate(
        self,
        changes: Sequence[tuple[ModuleState, ModuleState]],
        stretches: list[_Stretch],
    ) -> list[Array]:
        """Adaptive quadrature, with all the changes' new points evaluated together."""
        moves = [end.weights - start.weights for start, end in changes]
        reaches = [np.abs(move) for move in moves]
        means = [np.zeros_like(stretch.first) for stretch in stretches]
        allowed = [
            self._tolerance * _effect(np.abs(s.first + s.last), reach) / 2
            for s, reach in zip(stretches, reaches, strict=True)
        ]

        def matters(difference: Array, stretch: _Stretch) -> bool:
            effect = _effect(np.abs(difference), reaches[stretch.change])
            return any(stretch.length * effect > allowed[stretch.change])

        def middle_of(stretch: _Stretch) -> ModuleState:
            start, _ = changes[stretch.change]
            fraction = stretch.start + stretch.length / 2
            weights = start.weights + fraction * moves[stretch.change]
            return ModuleState(weights, start.buffers)

        while stretches:
            rough = []
            for stretch in stretches:
                can_halve = stretch.length > 2**-_MAX_HALVINGS
                if can_halve and matters(stretch.last - stretch.first, stretch):
                    rough.append(stretch)
                else:
                    ends = stretch.first + stretch.last
                    means[stretch.change] += stretch.length / 2 * ends
            if not rough:
                break

            stretches = []
            _, middles = self._evaluate([middle_of(stretch) for stretch in rough])
            for stretch, middle in zip(rough, middles, strict=True):
                change, start, length, first, last = stretch
                bend = first + last - 2 * middle
                if matters(bend, stretch):
                    half = length / 2
                    stretches.append(_Stretch(change, start, half, first, middle))
                    stretches.append(_Stretch(change, start + half, half, middle, last))
                else:
                    means[change] += length * (middle + bend / 6)  # Simpson's rule
        return means

    def _evaluate(self, states: Sequence[ModuleState]) -> tuple[Array, Array]:
        """Values (state × watch) and gradients (state × watch × weight)."""
        like = states[0].weights
        values = np.full((len(states), len(self.names)), np.nan)
        gradients = np.empty((*values.shape, len(like)), like.dtype)
        try:
            for span in spans(0, len(states), like.nbytes // 2):
                self._fill(states[span], values[span], gradients[span])
        except Exception as error:  # users' code, which must not end their recording
            self._twin.unfaithful = f"a watch failed on a copy of the module: {error}"
            gradients[:] = np.nan
        return values, gradients

    def _fill(
        self, states: Sequence[ModuleState], values: Array, gradients: Array
    ) -> None:
        weights = torch.from_numpy(np.stack([state.weights for state in states]))
        weights.requires_grad_()
        buffers = stacked_buffers(states)
        for k, function in enumerate(self._functions):
            copies = [buffer.clone() for buffer in buffers]
            found = self._twin.each_state(("watch", k), function, weights, copies)
            (gradient,) = torch.autograd.grad(found.sum(), weights)
            values[:, k] = as_array(found).reshape(-1)
            gradients[:, k] = gradient.numpy()


def checked_watches(twin: Twin, functions: Any) -> dict[str, Watch]:
    """Refuse what is not a differentiable number made from the module it is given."""
    if not isinstance(functions, Mapping) or len(functions) > MAX_WATCHES:
        raise BadInput(
            f"watch must be a dict of at most {MAX_WATCHES} names, "
            "each with a function of the module"
        )
    for name, function in functions.items():
        try:
            with PrivateDraws(), torch.enable_grad():
                found = twin.shadow.apply(function, {})
        except Exception as error:
            raise BadInput(f"the watch {name!r} fails: {error}") from error
        if not isinstance(found, Tensor) or found.numel() != 1:
            raise BadInput(f"the watch {name!r} must give a tensor with one number")
        if twin.reads_original(found):
            raise BadInput(
                f"the watch {name!r} is given a copy of the module, but reads the "
                "original's weights; use its argument, and do not replace `forward`"
            )
        if not weights_behind([found]) & set(twin.shadow.parameters):
            raise BadInput(
                f"the watch {name!r} has no gradient in the module's weights; "
                "it must not detach its result"
            )
    return {str(name): function for name, function in functions.items()}


def default_watch(twin: Twin, observation: Array) -> dict[str, Watch]:
    """The value of this observation, if the copy can give it."""
    if twin.no_value or twin.unfaithful:
        return {}
    state = twin.inputs([observation])[0]

    def value(module: nn.Module) -> Tensor:
        outputs: Tensor = twin.shadow.value_function(module, state.clone())
        return outputs.max()

    return {DEFAULT_NAME: value}


def _effect(gradients: Array, reach: Array) -> Array:
    return np.asarray(np.einsum("wi,i", gradients, reach))
