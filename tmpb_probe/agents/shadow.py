"""A private copy of a user's torch module, with taps on its hidden activations."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tmpb_probe.arrays import Array
from tmpb_probe.digests import structure_digest
from tmpb_probe.errors import BadInput
from tmpb_probe.loading.copying import deep_copy
from tmpb_probe.recording.header import ModuleFacts

# How the actor-critics of Stable-Baselines3 and CleanRL give a state's value.
_VALUE_METHODS = ("predict_values", "get_value")

ValueFunction = Callable[[Any, Tensor], Any]


class Tap(NamedTuple):
    """A layer of hidden activations, and the submodule at which it was taken."""

    part: nn.Module
    activations: Tensor


def usual_value(module: Any, inputs: Tensor) -> Any:
    """What the module's value method gives, or else the module itself."""
    for name in _VALUE_METHODS:
        if hasattr(module, name):
            return getattr(module, name)(inputs)
    return module(inputs)


class Shadow:
    """Runs in eval mode, so that a value depends on the weights and the state alone.

    The hidden activations are the outputs of `hidden`, or else the input of each Linear
    but the first one called.
    """

    def __init__(
        self,
        module: Any,
        hidden: Sequence[nn.Module] | Sequence[str] | None = None,
        value: ValueFunction = usual_value,
    ) -> None:
        check_module(module)
        self.module, self.copies = _eager_copy(module)
        self.parameters = list(self.module.parameters())
        self.buffers = list(self.module.buffers())
        self.weight_count = sum(parameter.numel() for parameter in self.parameters)
        self.value_function = value
        self.hidden_names = self._names_of(hidden)
        self.taps: list[Tap] = []  # of the latest call
        # A mask of the hidden units to set to 0, in calls on one state.
        self.silenced: Tensor | None = None
        self._first_linear: Tap | None = None
        self._host = _Host(self.module)

        for name, part in self.module.named_modules():
            if self.hidden_names is None and isinstance(part, nn.Linear):
                part.register_forward_pre_hook(self._tap_input)
            elif name in (self.hidden_names or ()):
                part.register_forward_hook(self._tap_output)

    def __call__(
        self, inputs: Tensor, parameters: Mapping[str, Tensor] | None = None
    ) -> Any:
        """The outputs, with the copy's own parameters or with these."""
        if parameters is None:
            self._clear_taps()
            return self.value_function(self.module, inputs)
        # A call may update its buffers.
        buffers = {name: kept.clone() for name, kept in self.module.named_buffers()}
        return self.apply(self.value_function, {**parameters, **buffers}, inputs)

    def apply(
        self, function: Callable[..., Any], tensors: Mapping[str, Tensor], *inputs: Any
    ) -> Any:
        """`function(copy, *inputs)`, with these parameters and buffers in place."""
        self._clear_taps()
        hosted = {f"module.{name}": tensor for name, tensor in tensors.items()}
        return torch.func.functional_call(self._host, hosted, (function, *inputs))

    def hidden(self) -> Tensor:
        """The latest call's hidden activations, as one vector."""
        layers = [tap.activations.reshape(-1) for tap in self.taps]
        if not layers:
            return torch.empty(0)
        return torch.cat(layers)

    def check(self, state: Tensor, several: bool = False) -> int:
        """How many outputs this one state gets. Refuses what is not a value."""
        try:
            output = self(state)
        except Exception as error:
            raise BadInput(
                f"the module fails on a {state.dtype} input of shape "
                f"{tuple(state.shape)}: {error}"
            ) from error
        if not isinstance(output, Tensor):
            raise BadInput(
                "the module must give a tensor, the state's value, "
                f"but it gives a {type(output).__name__}"
            )
        if output.numel() != 1 and not several:
            raise BadInput(
                "the module must give one output, the state's value, "
                f"but it gives {output.numel()} outputs"
            )
        return output.numel()

    def in_float64(self) -> "Shadow":
        """Move the copy to the CPU, and then, as MPS has no float64, widen it."""
        self.module.cpu().double()
        self.parameters = list(self.module.parameters())
        return self

    def bind(self, weights: Array) -> None:
        """Make the parameters views of this vector."""
        sizes = [parameter.numel() for parameter in self.parameters]
        pieces = torch.from_numpy(weights[: self.weight_count]).split(sizes)
        for parameter, piece in zip(self.parameters, pieces, strict=True):
            parameter.data = piece.view(parameter.shape)

    def labels(self) -> dict[str, Array]:
        """The layers of weights and units, as of the latest call, on one state."""
        owners = [name.rpartition(".")[0] for name, _ in self.module.named_parameters()]
        numbers = {owner: number for number, owner in enumerate(dict.fromkeys(owners))}
        layers = [numbers[owner] for owner in owners]
        sizes = [parameter.numel() for parameter in self.parameters]
        widths = [tap.activations.numel() for tap in self.taps]

        units = self._units_of_weights(widths)
        weight_units = [
            np.broadcast_to(units.get(parameter, -1), parameter.shape).ravel()
            for parameter in self.parameters
        ]
        return {
            "weight_layer": np.repeat(layers, sizes),
            "weight_unit": np.concatenate(weight_units),
            "unit_layer": np.repeat(np.arange(len(widths)), np.array(widths, int)),
        }

    def facts(self, input_shape: tuple[int, ...], input_dtype: str) -> ModuleFacts:
        """What a recording keeps of the module."""
        return ModuleFacts(
            text=repr(self.module),
            digest=structure_digest(self.module),
            parameter_shapes=tuple(tuple(p.shape) for p in self.parameters),
            hidden_modules=self.hidden_names,
            input_shape=input_shape,
            input_dtype=input_dtype,
        )

    def _names_of(self, hidden: Sequence[Any] | None) -> tuple[str, ...] | None:
        if hidden is None:
            return None
        name_of = {part: name for name, part in self.module.named_modules()}
        known: dict[Any, str] = {name: name for name in name_of.values()}
        known |= {part: name_of[copied] for part, copied in self.copies.items()}
        if any(part not in known for part in hidden):
            raise BadInput("every entry of `hidden` must be a submodule of the model")
        return tuple(known[part] for part in hidden)

    def _units_of_weights(self, widths: list[int]) -> dict[Tensor, Array]:
        """Weights have a unit only in a chain of Linears."""
        if self._first_linear is None or not self.taps:
            return {}
        chain: list[Any] = [tap.part for tap in (self._first_linear, *self.taps)]
        feeding = chain[:-1]
        if len(set(chain)) < len(chain):
            return {}
        if widths != [linear.out_features for linear in feeding]:
            return {}

        layers = np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
        units = {chain[-1].weight: layers[-1]}
        for linear, layer in zip(feeding, layers, strict=True):
            units[linear.weight] = layer[:, None]
            units[linear.bias] = layer
        return units

    def _clear_taps(self) -> None:
        self.taps = []
        self._first_linear = None

    def _tap_input(self, linear: nn.Module, inputs: tuple[Tensor]) -> Tensor | None:
        if self._first_linear is None:
            self._first_linear = Tap(linear, inputs[0])
        if inputs[0] is self._first_linear.activations:  # a skip path reads it too
            return None
        return self._tap_output(linear, inputs, inputs[0])

    def _tap_output(self, part: nn.Module, _: Any, output: Tensor) -> Tensor | None:
        # A later layer may work in place.
        self.taps.append(Tap(part, output.detach().clone()))
        if self.silenced is None:
            return None
        stop = sum(tap.activations.numel() for tap in self.taps)
        mask = self.silenced[stop - output.numel() : stop]
        return output.masked_fill(mask.view_as(output), 0)


class _Host(nn.Module):
    """Lets `functional_call` run any function of a module, not only its `forward`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, function: Callable[..., Any], *inputs: Any) -> Any:
        return function(self.module, *inputs)


def uncompiled(module: nn.Module) -> nn.Module:
    """The module inside a wrapper of `torch.compile`, or the module itself."""
    return dict(module.named_children()).get("_orig_mod", module)


def check_module(module: Any) -> None:
    """Refuse what cannot be shadowed."""
    if not isinstance(module, nn.Module) or not list(module.parameters()):
        raise BadInput(
            "the model must be a torch.nn.Module with parameters, "
            f"not {type(module).__name__}"
        )
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise BadInput(
            "the module has lazy layers with no weights yet; call it once first"
        )
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise BadInput(
            "the layers of a TorchScript module cannot be read; "
            "pass the module that it was made from, and train that"
        )


def _eager_copy(module: nn.Module) -> tuple[nn.Module, dict[nn.Module, nn.Module]]:
    """A copy with nothing compiled, and which of its parts copies which."""
    parts = list(module.modules())
    copied = deep_copy([uncompiled(part) for part in parts])
    for part in copied:
        for name, child in list(part.named_children()):
            setattr(part, name, uncompiled(child))
    return copied[0].eval(), dict(zip(parts, copied, strict=True))
