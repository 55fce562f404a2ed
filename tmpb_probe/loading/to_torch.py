"""A recording's weights, back in a torch module."""

import copy
from typing import TYPE_CHECKING

import torch
from torch import nn

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.learning.architecture import Architecture

if TYPE_CHECKING:
    from tmpb_probe.recording.reader import RunData


def module_with(run: "RunData", weights: Array, like: nn.Module | None) -> nn.Module:
    if like is not None and not isinstance(like, nn.Module):
        raise BadInput(
            f"the model must be a torch.nn.Module, not {type(like).__name__}"
        )
    if like is None and run.architecture is None:
        raise Undefined(
            "a file holds no code: pass a module of the recorded shape as `like`"
        )
    built_in = _built_in(run.architecture) if run.architecture else None
    module = copy.deepcopy(like) if like is not None else built_in
    assert module is not None
    shapes = [list(parameter.shape) for parameter in module.parameters()]
    recorded = (
        [list(p.shape) for p in built_in.parameters()]
        if built_in
        else list(map(list, run.header.module.parameter_shapes))
    )
    if shapes != recorded:
        raise BadInput(
            f"the module's parameters have the shapes {shapes}, but the recorded ones had {recorded}"
        )
    with torch.no_grad():
        pieces = torch.tensor(weights).split(
            [parameter.numel() for parameter in module.parameters()]
        )
        for parameter, piece in zip(module.parameters(), pieces, strict=True):
            parameter.copy_(piece.view(parameter.shape))
    return module


def _built_in(architecture: Architecture) -> nn.Module:
    """An `nn.Sequential`, or a list with one for each door. Building it draws no random number."""
    networks = []
    for _ in range(architecture.copies):
        layers: list[nn.Module] = []
        for fan_in, fan_out in architecture.layers:
            layers += [
                nn.utils.skip_init(
                    nn.Linear, fan_in, fan_out, architecture.bias, dtype=torch.float64
                ),
                nn.ReLU(),
            ]
        networks.append(nn.Sequential(*layers[:-1]))
    return networks[0] if architecture.copies == 1 else nn.ModuleList(networks)
