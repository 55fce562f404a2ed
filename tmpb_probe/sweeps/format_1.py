"""What a sweep of format 1 did not store, or measured by a wrong definition."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.tasks.facts import Contrast
from tmpb_probe.tasks.two_door import two_door

# The metrics that rest on a step's size or credit.
_OF_SIZES = re.compile(
    r"shocks_(\w+_(mean|max)|peak_over_\w+|\w*exceeds_\w+)"
    r"|share_\w+_share"
    r"|overlap_peak_update_on_shared"
    r"|credit_(\w+_credit|summed_sizes|residual\w*)"
)


def null_wrong_sizes(
    arrays: dict[str, Array], settings: Mapping[str, Any], axes: Mapping[str, list[Any]]
) -> bool:
    """Under momentum, a step was given what earlier steps had set going.

    Such metrics become NaN, in place. Returns whether there were any.
    """
    names = [name for name in arrays if _OF_SIZES.fullmatch(name)]
    if not names:
        return False
    has_momentum = np.zeros(arrays["diverged"].shape[:-1], bool)
    for index in np.ndindex(has_momentum.shape):
        cell = _cell(settings, axes, index)
        heavy_ball = cell["opt"] == "sgd" and cell["momentum"] > 0
        has_momentum[index] = heavy_ball or cell["opt"] == "adam"
    for name in names:
        arrays[name] = np.where(has_momentum[..., None], np.nan, arrays[name])
    return bool(has_momentum.any())


def contrast(settings: Mapping[str, Any], axes: Mapping[str, Any]) -> Contrast | None:
    """Of Two-Door alone: a table's rewards were not stored."""
    if not _is_two_door(settings, axes):
        return None
    return two_door().contrast(gamma=1)


def collapsed(
    arrays: Mapping[str, Array],
    settings: Mapping[str, Any],
    axes: Mapping[str, list[Any]],
    has_doors: bool,
) -> Array:
    """Whether each run gives every state the same value, as far as the file shows."""
    value = arrays["value"]
    if not has_doors:  # every state's value was stored
        truth = np.broadcast_to(arrays["true_value"][..., None, :], value.shape)
        estimates = np.where(np.isnan(truth), np.nan, value)
        untrained = (value == 0).all(-1)  # a table that is still as it began
        return np.asarray((_spread(estimates) == 0) & (_spread(truth) > 0) & ~untrained)

    found = np.zeros(value.shape[:-1], bool)
    for run in map(tuple, np.argwhere((_spread(value) == 0) & (value[..., 0] != 0))):
        cell = _cell(settings, axes, run[:-1])
        if not _is_two_door(settings, axes):
            # Only a network whose units are dead gives two doors the very same value.
            differ = _spread(arrays["true_value"][run[:-1]]) > 0
            found[run] = differ and cell["model"] not in ("tabular", "linear")
            continue
        # Only start values were stored, but the error over all states shows the rest.
        truth = two_door().with_parameters(cell).true_values(cell["gamma"])
        error_if_constant = np.sqrt(np.mean((value[run][0] - truth) ** 2))
        found[run] = np.isclose(arrays["rms_error"][run], error_if_constant, 1e-12, 0)
    return found


def _cell(
    settings: Mapping[str, Any], axes: Mapping[str, list[Any]], index: tuple[int, ...]
) -> dict[str, Any]:
    point = {name: axes[name][k] for name, k in zip(axes, index, strict=True)}
    return {**settings, **point}


def _is_two_door(settings: Mapping[str, Any], axes: Mapping[str, Any]) -> bool:
    """Its parameters were stored only if no control had changed the rewards."""
    return all(name in settings or name in axes for name in two_door().parameters)


def _spread(values: Array) -> Array:
    """The range along the last axis, without its NaNs; NaN if there is nothing else."""
    return np.asarray(np.fmax.reduce(values, -1) - np.fmin.reduce(values, -1))
