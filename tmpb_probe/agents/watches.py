"""Watched quantities, and their gradients averaged along each change of the weights."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tmpb_probe.agents.changes import Changes
from tmpb_probe.agents.private_draws import PrivateDraws
from tmpb_probe.agents.quadrature import Quadrature
from tmpb_probe.agents.twin import Twin, weights_behind
from tmpb_probe.agents.weights import Buffers, ModuleState, stacked_buffers
from tmpb_probe.arrays import Array, spans
from tmpb_probe.errors import BadInput

DEFAULT_NAME = "value of the first observation"
MAX_WATCHES = 100

Watch = Callable[[Any], Tensor]


class Course(NamedTuple):
    """The watched quantities along some changes of the weights."""

    start: Array  # change × watch
    end: Array  # change × watch
    mean_gradient: Array  # change × watch × weight


class Watches:
    """The functions that a user watches, evaluated on the private copy."""

    def __init__(self, twin: Twin, functions: Mapping[str, Watch], resolution: float):
        self.names = tuple(functions)
        self._twin = twin
        self._functions = list(functions.values())
        self._resolution = resolution

    def values(self, state: ModuleState) -> Array:
        """Each quantity, in this state of the module."""
        values, _ = self._evaluate(np.array([state.weights]), [state.buffers])
        return np.asarray(values[0])

    def along(self, changes: Changes) -> Course:
        """The course of each change."""
        count, width = changes.ends.shape
        if not self.names:
            nothing = np.empty((count, 0))
            no_gradient = np.empty((count, 0, width), np.float32)
            return Course(nothing, nothing, no_gradient)

        def at(positions: Array, weights: Array) -> tuple[Array, Array]:
            buffers = [changes.buffers[position] for position in positions]
            return self._evaluate(weights, buffers)

        # Most changes start where the one before ended, which is evaluated once.
        fresh = changes.fresh_starts()
        values, gradients = at(
            np.concatenate([np.arange(count), fresh]),
            np.concatenate([changes.ends, changes.starts[fresh]]),
        )
        starts = np.arange(count) - 1
        starts[fresh] = count + np.arange(len(fresh))

        quadrature = Quadrature(
            changes, gradients[starts], gradients[:count], self._resolution
        )
        while quadrature.has_rough_stretches:
            _, inside = at(*quadrature.points())
            quadrature.refine(inside)
        return Course(values[starts], values[:count], quadrature.means)

    def _evaluate(self, weights: Array, buffers: list[Buffers]) -> tuple[Array, Array]:
        """Values (state × watch) and gradients (state × watch × weight)."""
        count, width = weights.shape
        values = np.full((count, len(self.names)), np.nan)
        gradients = np.empty((*values.shape, width), weights.dtype)
        try:
            for span in spans(0, count, weights[0].nbytes // 2):
                own_buffers = stacked_buffers(buffers[span])
                for k, function in enumerate(self._functions):
                    values[span, k] = self._twin.gradients(
                        k, function, weights[span], own_buffers, gradients[span, k]
                    )
        except Exception as error:  # users' code, which must not end their recording
            self._twin.unfaithful = f"a watch failed on a copy of the module: {error}"
            gradients[:] = np.nan
        return values, gradients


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
    state = twin.inputs(observation[None].copy())[0]

    def value(module: nn.Module) -> Tensor:
        outputs: Tensor = twin.shadow.value_function(module, state.clone())
        return outputs.max()

    return {DEFAULT_NAME: value}
