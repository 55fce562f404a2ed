"""A private copy of a user's torch module, with taps on its hidden activations."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmpb_probe.arrays import Array
from tmpb_probe.digests import structure_digest
from tmpb_probe.errors import BadInput
from tmpb_probe.recording.header import ModuleFacts


class Shadow:
    """Runs in eval mode, so that a value depends on the weights and the state alone.

    The hidden activations are the outputs of `hidden`, or else the input of each Linear but the first one called.
    """

    def __init__(
        self, module: Any, hidden: Sequence[nn.Module] | Sequence[str] | None = None
    ) -> None:
        if not isinstance(module, nn.Module) or not list(module.parameters()):
            raise BadInput(
                f"the model must be a torch.nn.Module with parameters, not {type(module).__name__}"
            )
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise BadInput(
                "the module has lazy layers with no weights yet; call it once first"
            )
        names: dict[Any, str] = {
            key: name for name, part in module.named_modules() for key in (part, name)
        }
        if any(part not in names for part in hidden or ()):
            raise BadInput("every entry of `hidden` must be a submodule of the model")
        self.hidden_names = None if hidden is None else [names[part] for part in hidden]
        try:
            self.module = copy.deepcopy(module).eval()
        except (RuntimeError, TypeError) as error:
            raise BadInput(f"the module cannot be copied: {error}") from error
        self.parameters, self.buffers = (
            list(self.module.parameters()),
            list(self.module.buffers()),
        )
        self.weight_count = sum(parameter.numel() for parameter in self.parameters)
        self.silenced: Tensor | None = (
            None  # a mask of hidden units to set to 0, in calls on one state
        )
        self.taps: list[
            tuple[nn.Module, Tensor]
        ] = []  # the latest call's hidden activations, by where taken
        self._first: tuple[nn.Module, Tensor] | None = (
            None  # the first Linear called, and its input
        )
        for name, part in self.module.named_modules():
            if self.hidden_names is None and isinstance(part, nn.Linear):
                part.register_forward_pre_hook(
                    lambda part, inputs: self._tap_input(part, inputs[0])
                )
            elif name in (self.hidden_names or ()):
                part.register_forward_hook(
                    lambda part, inputs, output: self._tap(part, output)
                )

    def _tap_input(self, linear: nn.Module, tensor: Tensor) -> Tensor | None:
        self._first = self._first or (linear, tensor)
        return (
            None if tensor is self._first[1] else self._tap(linear, tensor)
        )  # a skip path reads the same input

    def _tap(self, part: nn.Module, tensor: Tensor) -> Tensor | None:
        self.taps.append(
            (part, tensor.detach().clone())
        )  # a later layer may work in place
        if self.silenced is None:
            return None
        stop = sum(seen.numel() for _, seen in self.taps)
        return tensor.masked_fill(
            self.silenced[stop - tensor.numel() : stop].view_as(tensor), 0
        )

    def __call__(
        self, inputs: Tensor, parameters: dict[str, Tensor] | None = None
    ) -> Any:
        self.taps, self._first = [], None
        if parameters is None:
            return self.module(inputs)
        buffers = {
            name: buffer.clone() for name, buffer in self.module.named_buffers()
        }  # a call may update them
        return torch.func.functional_call(self.module, parameters | buffers, inputs)

    def hidden(self) -> Tensor:
        layers = [tensor.reshape(-1) for _, tensor in self.taps]
        return torch.cat(layers) if layers else torch.empty(0)

    def check(self, state: Tensor) -> None:
        """Refuse a module that does not turn this one state into one number."""
        try:
            output = self(state)
        except (RuntimeError, ValueError, IndexError, TypeError) as error:
            raise BadInput(
                f"the module fails on a {state.dtype} input of shape {tuple(state.shape)}: {error}"
            ) from error
        if not isinstance(output, Tensor) or output.numel() != 1:
            found = (
                f"{output.numel()} outputs"
                if isinstance(output, Tensor)
                else f"a {type(output).__name__}"
            )
            raise BadInput(
                f"the module must give one output, the state's value, but it gives {found}"
            )

    def in_float64(self) -> "Shadow":
        self.module.to("cpu", torch.float64)
        self.parameters = list(self.module.parameters())
        return self

    def bind(self, weights: Array) -> None:
        """Make the parameters views of this vector."""
        pieces = torch.from_numpy(weights[: self.weight_count]).split(
            [p.numel() for p in self.parameters]
        )
        for parameter, piece in zip(self.parameters, pieces, strict=True):
            parameter.data = piece.view(parameter.shape)

    def gradient(self, value: Tensor) -> Array:
        """Frozen and unused weights get 0."""
        trained = [
            parameter for parameter in self.parameters if parameter.requires_grad
        ]
        found = iter(torch.autograd.grad(value, trained, materialize_grads=True))
        return flat(
            [
                next(found) if p.requires_grad else torch.zeros_like(p)
                for p in self.parameters
            ]
        )

    def labels(self) -> dict[str, Array]:
        """Layers and units as of the latest call, on one state. Weights get a unit only in a chain of Linears."""
        owners = [name.rpartition(".")[0] for name, _ in self.module.named_parameters()]
        numbers = {owner: number for number, owner in enumerate(dict.fromkeys(owners))}
        widths = [tensor.numel() for _, tensor in self.taps]
        unit = {
            parameter: np.full(parameter.shape, -1) for parameter in self.parameters
        }
        chain: list[Any] = (
            [part for part, _ in (self._first, *self.taps)] if self._first else []
        )
        if len(set(chain)) == len(chain) > 1 and widths == [
            linear.out_features for linear in chain[:-1]
        ]:
            layers = np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
            owned = [(chain[-1].weight, layers[-1])]
            for linear, units in zip(chain, layers, strict=False):
                owned += [(linear.weight, units[:, None]), (linear.bias, units)]
            unit |= {
                p: np.broadcast_to(units, p.shape) for p, units in owned if p in unit
            }
        return {
            "weight_layer": np.repeat(
                [numbers[owner] for owner in owners],
                [p.numel() for p in self.parameters],
            ),
            "weight_unit": np.concatenate([labels.ravel() for labels in unit.values()]),
            "unit_layer": np.repeat(np.arange(len(widths)), np.array(widths, int)),
        }

    def facts(self, input_shape: tuple[int, ...], input_dtype: str) -> ModuleFacts:
        return ModuleFacts(
            text=repr(self.module),
            digest=structure_digest(self.module),
            parameter_shapes=tuple(
                tuple(parameter.shape) for parameter in self.parameters
            ),
            hidden_modules=None
            if self.hidden_names is None
            else tuple(self.hidden_names),
            input_shape=input_shape,
            input_dtype=input_dtype,
        )


def flat(tensors: Sequence[Tensor]) -> Array:
    """Tensors of any device and precision as one new float64 vector, in the order of `parameters_to_vector`."""
    known = (
        tensor.float() if tensor.dtype == torch.bfloat16 else tensor
        for tensor in tensors
    )  # numpy lacks it
    return np.concatenate(
        [tensor.numpy(force=True) for tensor in known], axis=None, dtype=float
    )
