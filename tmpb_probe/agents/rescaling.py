"""What clipping and a loss scaler did to a gradient before the optimizer got it."""

import numpy as np

from tmpb_probe.agents.weights import Weights, norm
from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined


def factors(real: Array, raw: Array, stepped: list[int], weights: Weights) -> Array:
    """By what each parameter's `raw` gradient was multiplied to give the `real` one.

    Networks may be clipped apart. Any other change, such as clipping by value, is not
    a factor: the parameter takes its neighbour's, and the rest belongs to no row.
    """
    found = np.ones(len(weights.spans))
    if (real == raw).all():
        return found
    tolerance = max(1e-5, 4 * weights.resolution)
    whole = _ratio(real, raw, tolerance)
    if whole is not None:
        return whole * found

    indices = sorted(stepped)
    spans = [weights.spans[index] for index in indices]
    ratios = [_ratio(real[span], raw[span], tolerance) for span in spans]
    known = [ratio for ratio in ratios if ratio is not None]
    if not known and norm(raw) > 1000 * norm(real) > 0:
        raise Undefined(
            "between `backward` and the optimizer's step the gradient was both "
            "rescaled and changed in another way, and the two cannot be told apart"
        )

    latest = (*known, 1.0)[0]
    for index, ratio in zip(indices, ratios, strict=True):
        if ratio is not None:
            latest = ratio
        found[index] = latest
    return found


def _ratio(real: Array, raw: Array, tolerance: float) -> float | None:
    """The factor from one to the other, if there is one. One number shows nothing."""
    if np.count_nonzero(raw) < 2:
        return None
    largest = np.abs(raw).argmax()
    ratio = float(real[largest]) / float(raw[largest])
    if np.abs(real - ratio * raw).max() <= tolerance * abs(real[largest]):
        return ratio
    return None
