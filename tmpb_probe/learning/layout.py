"""Where a built-in model's weights and units lie in the training loop's vectors.

A hidden layer is stored as one padded row for each input, then a row of biases. The
last layer is one padded row, and then its bias.
"""

from dataclasses import dataclass

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.architecture import Architecture

LANES = 8


def padded(size: int) -> int:
    """The next multiple of `LANES`."""
    return -(-size // LANES) * LANES


@dataclass(frozen=True)
class Layout:
    """The two orders lead from torch's numbering to the loop's."""

    widths: tuple[int, ...]  # of the hidden layers, padded
    layer_starts: tuple[int, ...]  # within a copy
    copy_length: int
    weight_order: Array
    unit_order: Array


def layout_of(architecture: Architecture) -> Layout:
    """Lay the copies out one after another."""
    widths = tuple(map(padded, architecture.hidden))
    row_counts = (architecture.inputs, *widths)
    if not widths:
        row_counts = (padded(architecture.inputs),)

    order = np.empty(architecture.copy_size, np.int64)
    starts = [0]
    layers = zip(architecture.split(order), row_counts, (*widths, 1), strict=True)
    for (matrix, bias), rows, width in layers:
        fan_out, fan_in = matrix.shape
        matrix[:] = starts[-1] + np.arange(fan_in) * width + np.arange(fan_out)[:, None]
        bias[:] = starts[-1] + rows * width + np.arange(len(bias))
        starts.append(padded(starts[-1] + (rows + architecture.bias) * width))
    copy_length = starts.pop()

    is_unit = [
        place < size for size in architecture.hidden for place in range(padded(size))
    ]
    copy_starts = copy_length * np.arange(architecture.copies)
    return Layout(
        widths=widths,
        layer_starts=tuple(starts),
        copy_length=copy_length,
        weight_order=np.add.outer(copy_starts, order).ravel(),
        unit_order=np.flatnonzero(is_unit * architecture.copies),
    )
