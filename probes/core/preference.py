"""When a run prefers the wrong door."""

import numpy as np

from tmpb_probe.arrays import Array

VOID_FRACTION = (
    0.1  # a cell says little once more of its runs than this diverged or tied
)


def best_doors(true_values: Array) -> Array:
    """Along the last axis. Doors that differ by rounding alone are equally good."""
    return np.asarray(
        np.isclose(true_values, true_values.max(-1, keepdims=True), rtol=1e-12, atol=0)
    )


def preferences(estimates: Array, true_values: Array) -> tuple[Array, Array]:
    """Whether each run is inverted, and whether it is tied; doors are the last axis. NaN is neither."""
    best = best_doors(true_values)
    for_best, for_worse = (
        np.where(doors, estimates, -np.inf).max(-1) for doors in (best, ~best)
    )
    return for_worse > for_best, for_worse == for_best
