"""A recording's weights, back in a torch module."""

from itertools import pairwise

import torch
from torch import nn

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.loading.copying import deep_copy
from tmpb_probe.loading.module_source import module_for
from tmpb_probe.recording.header import Header, NetworkSizes

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}


def module_with(header: Header, weights: Array, like: object) -> nn.Module:
    """A copy of `like`, or the built-in model, that holds these weights."""
    if like is not None:
        module = _copy_of(like, header)
    elif header.network is not None:
        module = _built_in(header.network)
    else:
        raise Undefined(
            "a file holds no code: pass a module of the recorded shape as `like`"
        )
    parameters = list(module.parameters())
    pieces = torch.tensor(weights).split([each.numel() for each in parameters])
    with torch.no_grad():
        for parameter, piece in zip(parameters, pieces, strict=True):
            parameter.copy_(piece.view(parameter.shape).to(parameter.dtype))
    return module


def _copy_of(like: object, header: Header) -> nn.Module:
    if not callable(like):
        raise BadInput(
            "the model must be a torch.nn.Module, or a function from a seed to one, "
            f"not {type(like).__name__}"
        )
    module = deep_copy(module_for(like, header.seed or 0))
    if header.module is not None:
        recorded = [list(shape) for shape in header.module.parameter_shapes]
    else:
        assert header.network is not None
        recorded = _shapes(_built_in(header.network))
    if _shapes(module) != recorded:
        raise BadInput(
            f"the module's parameters have the shapes {_shapes(module)}, but the "
            f"recorded ones had {recorded}"
        )
    return module


def _shapes(module: nn.Module) -> list[list[int]]:
    return [list(parameter.shape) for parameter in module.parameters()]


def _built_in(sizes: NetworkSizes) -> nn.Module:
    """An `nn.Sequential`, or a list with one for each door."""
    networks = [_sequential(sizes) for _ in range(sizes.copies)]
    if len(networks) == 1:
        return networks[0]
    return nn.ModuleList(networks)


def _sequential(sizes: NetworkSizes) -> nn.Sequential:
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise((sizes.inputs, *sizes.hidden, 1)):
        if layers:
            layers.append(_ACTIVATIONS[sizes.activation]())
        # Skipping the initialisation leaves the user's random stream alone.
        linear = nn.utils.skip_init(
            nn.Linear, fan_in, fan_out, sizes.bias, dtype=torch.float64
        )
        layers.append(linear)
    return nn.Sequential(*layers)
