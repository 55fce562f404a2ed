"""A private copy of a user's torch module, with taps on its hidden activations."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput


class Shadow:
    """Runs in eval mode, so that a value depends on the weights and the state alone.

    The hidden activations are the outputs of `hidden`, or else the input of each Linear but the first one called.
    """

    def __init__(self, module: Any, hidden: Sequence[nn.Module] | Sequence[str] | None = None) -> None:
        if not isinstance(module, nn.Module) or not list(module.parameters()):
            raise BadInput(f"the model must be a torch.nn.Module with parameters, not {type(module).__name__}")
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise BadInput("the module has lazy layers with no weights yet; call it once first")
        names: dict[Any, str] = {key: name for name, part in module.named_modules() for key in (part, name)}
        if any(part not in names for part in hidden or ()):
            raise BadInput("every entry of `hidden` must be a submodule of the model")
        self.hidden_names = None if hidden is None else [names[part] for part in hidden]
        try:
            self.module = copy.deepcopy(module).eval()
        except (RuntimeError, TypeError) as error:
            raise BadInput(f"the module cannot be copied: {error}") from error
        self.parameters, self.buffers = list(self.module.parameters()), list(self.module.buffers())
        self.weight_count = sum(parameter.numel() for parameter in self.parameters)
        self.silenced: Tensor | None = None  # a mask of hidden units to set to 0, in calls on one state
        self._calls: list[tuple[nn.Module, Tensor]] = []
        self._skipped = int(hidden is None)
        for name, part in self.module.named_modules():
            if self.hidden_names is None and isinstance(part, nn.Linear):
                part.register_forward_pre_hook(lambda part, inputs: self._tap(part, inputs[0]))
            elif name in (self.hidden_names or ()):
                part.register_forward_hook(lambda part, inputs, output: self._tap(part, output))

    def _tap(self, part: nn.Module, tensor: Tensor) -> Tensor | None:
        start = sum(seen.numel() for _, seen in self.taps()) if self.silenced is not None else 0
        self._calls.append((part, tensor.detach().clone()))  # a later layer may work in place
        if self.silenced is None or len(self._calls) <= self._skipped:
            return None
        return tensor.masked_fill(self.silenced[start : start + tensor.numel()].view_as(tensor), 0)

    def __call__(self, inputs: Tensor, parameters: dict[str, Tensor] | None = None) -> Any:
        self._calls = []
        return (
            self.module(inputs) if parameters is None else torch.func.functional_call(self.module, parameters, inputs)
        )

    def taps(self) -> list[tuple[nn.Module, Tensor]]:
        """The latest call's hidden activations, each with the module where it was taken."""
        return self._calls[self._skipped :]

    def hidden(self) -> Tensor:
        layers = [tensor.reshape(-1) for _, tensor in self.taps()]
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
            found = f"{output.numel()} outputs" if isinstance(output, Tensor) else f"a {type(output).__name__}"
            raise BadInput(f"the module must give one output, the state's value, but it gives {found}")

    def in_float64(self) -> "Shadow":
        self.module.to("cpu", torch.float64)
        self.parameters = list(self.module.parameters())
        return self

    def bind(self, weights: Array) -> None:
        """Make the parameters views of this vector."""
        pieces = torch.from_numpy(weights[: self.weight_count]).split([p.numel() for p in self.parameters])
        for parameter, piece in zip(self.parameters, pieces, strict=True):
            parameter.data = piece.view(parameter.shape)

    def gradient(self, value: Tensor) -> Array:
        """Frozen and unused weights get 0."""
        trained = [parameter for parameter in self.parameters if parameter.requires_grad]
        found = iter(torch.autograd.grad(value, trained, materialize_grads=True))
        return flat([next(found) if p.requires_grad else torch.zeros_like(p) for p in self.parameters])

    def labels(self) -> dict[str, Array]:
        """Layers and units as of the latest call, on one state. Weights get a unit only in a chain of Linears."""
        owners = [name.rpartition(".")[0] for name, _ in self.module.named_parameters()]
        numbers = {owner: number for number, owner in enumerate(dict.fromkeys(owners))}
        widths = [tensor.numel() for _, tensor in self.taps()]
        unit = {parameter: np.full(parameter.shape, -1) for parameter in self.parameters}
        chain: list[Any] = [part for part, _ in self._calls] if self.hidden_names is None else []
        if len(set(chain)) > 1 and widths == [a.out_features for a, _ in pairwise(chain)]:
            for linear, units in zip(chain, np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1]), strict=False):
                unit.get(linear.weight, units[:, None].copy())[:] = units[:, None]
                unit.get(linear.bias, units.copy())[:] = units
            unit.get(chain[-1].weight, units.copy())[:] = units
        return {
            "weight_layer": np.repeat([numbers[owner] for owner in owners], [p.numel() for p in self.parameters]),
            "weight_unit": np.concatenate([labels.ravel() for labels in unit.values()]),
            "unit_layer": np.repeat(np.arange(len(widths)), np.array(widths, int)),
        }

    def about(self) -> dict[str, Any]:
        shapes = [list(parameter.shape) for parameter in self.parameters]
        return {"module": repr(self.module), "parameter_shapes": shapes, "hidden_modules": self.hidden_names}


def flat(tensors: Sequence[Tensor]) -> Array:
    """Tensors of any device and precision as one new float64 vector, in the order of `parameters_to_vector`."""
    with torch.no_grad():
        return torch.cat([tensor.reshape(-1).cpu() for tensor in tensors]).double().numpy()
