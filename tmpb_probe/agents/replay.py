"""Gradients by row for any layer: its call is repeated on the copy, row by row."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from tmpb_probe.agents.layer_calls import Arrival, Call
from tmpb_probe.agents.twin import Twin
from tmpb_probe.agents.twin_check import agree
from tmpb_probe.agents.weights import ModuleState
from tmpb_probe.errors import Undefined


def replayed_gradients(
    call: Call, arrivals: dict[int, list[Arrival]], state: ModuleState, twin: Twin
) -> dict[int, Tensor]:
    """Row × weight, for each parameter that has arrivals.

    Each row gets its own copy of those weights, so one backward pass serves all rows.
    """
    assert call.circumstances is not None
    modes, buffers, real_outputs = call.circumstances
    copied = twin.shadow.copies[call.part]
    prefix = _prefix(twin, copied)
    tensors = twin.named_tensors(state.weights, state.buffers)
    for name, buffer in buffers.items():
        tensors[prefix + name.replace("_orig_mod.", "")] = buffer
    names = [twin.name_of(index) for index in arrivals]
    weights = [
        tensors[name].expand(call.rows, *tensors[name].shape).requires_grad_()
        for name in names
    ]

    leaves, layout = tree_flatten(call.inputs)
    by_row = [k for k, leaf in enumerate(leaves) if _has_rows(leaf, call.rows)]
    used = sorted({found.output for held in arrivals.values() for found in held})

    def one_row(*given: Tensor) -> Tensor:
        own_leaves = list(leaves)
        for position, row in zip(by_row, given[len(names) :], strict=True):
            own_leaves[position] = row[None].clone()
        args, kwargs = tree_unflatten(own_leaves, layout)
        own = tensors | dict(zip(names, given, strict=False))
        output = twin.shadow.apply(lambda _: copied(*args, **kwargs), own)
        outputs = [leaf for leaf in tree_leaves(output) if isinstance(leaf, Tensor)]
        return torch.cat([outputs[k].reshape(-1) for k in used])

    expected = torch.cat([real_outputs[k].reshape(call.rows, -1) for k in used], dim=1)
    failure = f"the layer {type(copied).__name__} cannot be repeated row by row"
    narrowed = expected.dtype != weights[0].dtype and expected.dtype.itemsize == 2
    try:
        with (
            twin.in_modes(modes),
            torch.autocast(expected.device.type, expected.dtype, enabled=narrowed),
        ):
            found = twin.each(copied, one_row, *weights, *(leaves[k] for k in by_row))
    except Exception as error:
        raise Undefined(f"{failure}: {error}") from error
    if not agree(expected, found) or twin.reads_original(found):
        raise Undefined(f"{failure}: it is random, mixes rows or keeps a state")

    try:
        return _by_parameter(found, weights, arrivals, real_outputs, used)
    except RuntimeError as error:  # as for sparse gradients
        raise Undefined(f"{failure}: {error}") from error


def _by_parameter(
    found: Tensor,
    weights: list[Tensor],
    arrivals: dict[int, list[Arrival]],
    real_outputs: list[Tensor],
    used: list[int],
) -> dict[int, Tensor]:
    """Usually all parameters heard the same arrivals, and one pass does."""
    gradients: dict[int, Tensor] = {}
    passes: dict[tuple[int, ...], tuple[Tensor, ...]] = {}
    for position, (index, held) in enumerate(arrivals.items()):
        key = tuple(map(id, held))
        if key not in passes:
            passes[key] = torch.autograd.grad(
                found,
                weights,
                _output_gradient(real_outputs, used, held).to(found.dtype),
                retain_graph=True,
                materialize_grads=True,
            )
        gradients[index] = passes[key][position].reshape(len(found), -1)
    return gradients


def _output_gradient(
    outputs: list[Tensor], used: list[int], arrivals: list[Arrival]
) -> Tensor:
    rows = arrivals[0].call.rows
    sums = {k: torch.zeros_like(outputs[k]) for k in used}
    for arrival in arrivals:
        sums[arrival.output] += arrival.gradient.reshape(sums[arrival.output].shape)
    return torch.cat([sums[k].reshape(rows, -1) for k in used], dim=1)


def _prefix(twin: Twin, copied: Any) -> str:
    for name, part in twin.shadow.module.named_modules():
        if part is copied and name:
            return f"{name}."
    return ""


def _has_rows(leaf: Any, rows: int) -> bool:
    return isinstance(leaf, Tensor) and leaf.shape[:1] == (rows,)
