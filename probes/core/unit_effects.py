"""What hidden units do to a gap: their conductance, and the gap without them."""

from contextlib import ExitStack

import numpy as np
import torch
from captum.attr import LayerConductance
from torch import Tensor, nn

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core.gaps import Gap
from tmpb_probe.probes.core.torch_network import RecordedModule

_PATH_POINTS = 512


class UnitEffects:
    """A module at fixed weights, and the gap to explain."""

    def __init__(self, module: RecordedModule, weights: Array, gap: Gap) -> None:
        self._module = module
        self._shadow = module.shadow
        self._states = module.inputs(gap.states)
        self._signs = gap.signs
        self._shadow.bind(weights.copy())

    def gap_without(self, silenced: Array) -> float:
        """The gap with the units of this mask set to 0."""
        self._shadow.silenced = torch.from_numpy(silenced)
        with torch.no_grad():
            values = [self._module.value(None, state).item() for state in self._states]
        self._shadow.silenced = None
        return float(self._signs @ values)

    def conductance(self) -> Array:
        """Each unit's, along the straight path from the second state to the first."""
        if len(self._states) < 2:
            raise Undefined(
                "conductance runs between two states; name them with --state and "
                "--versus"
            )
        self._module.value(None, self._states[0])
        layers = [layer for layer, _ in self._shadow.taps]
        if len(set(layers)) < len(layers):
            raise Undefined(
                "the module calls one layer twice, and captum would report only the "
                "last call"
            )
        try:
            return np.concatenate([self._of_layer(layer) for layer in layers])
        except (RuntimeError, IndexError, ValueError) as error:
            raise Undefined(
                "conductance needs a module that takes a batch of inputs between the "
                f"two states, and this one fails: {error}"
            ) from error

    def _of_layer(self, layer: nn.Module) -> Array:
        states = self._states.double()
        has_batch_axis = states.dim() > 2 and states.shape[1] == 1
        if not has_batch_axis:
            states = states[:, None]
        at_input = self._shadow.hidden_names is None
        with ExitStack() as hooks:
            if at_input:
                hooks.enter_context(layer.register_forward_pre_hook(_own_input))
            found = LayerConductance(self._values, layer).attribute(
                states[0],
                baselines=states[1],
                n_steps=_PATH_POINTS,
                method="riemann_trapezoid",  # even steps; captum sums from the left
                attribute_to_layer_input=at_input,
            )
        assert isinstance(found, Tensor)
        return np.asarray(found.detach()).ravel()

    def _values(self, batch: Tensor) -> Tensor:
        return self._module.outputs(batch).reshape(len(batch), -1).amax(1)


def _own_input(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    """A copy, so that what a skip path reads from the same tensor is not counted."""
    return inputs[0].clone()
