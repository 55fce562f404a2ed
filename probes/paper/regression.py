"""Least squares with intervals that allow for uneven scatter."""

from typing import NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core import statistics


class Regression(NamedTuple):
    """The slopes, one a predictor, with 95% intervals; and the variance explained."""

    slopes: Array
    low: Array
    high: Array
    r2: float


def regress(outcome: Array, predictors: Array) -> Regression:
    """Fit outcome ≈ constant + predictors · slopes; `predictors` is sample × predictor.

    The standard errors are MacKinnon and White's HC3: the variance of a slope is
    Σᵢ (wᵢ eᵢ / (1 − hᵢ))², for sample i's weight w in it, residual e and leverage h.
    """
    samples = len(outcome)
    centred = predictors - predictors.mean(0)
    deviations = outcome - outcome.mean()
    sample_weights = np.linalg.pinv(centred)
    slopes = sample_weights @ deviations
    residuals = deviations - centred @ slopes

    leverage = 1 / samples + (centred * sample_weights.T).sum(1)
    errors = np.linalg.norm(sample_weights * residuals / (1 - leverage), axis=1)
    reach = statistics.t_quantile(samples - len(slopes) - 1) * errors
    with np.errstate(invalid="ignore", divide="ignore"):
        r2 = 1 - (residuals @ residuals) / (deviations @ deviations)
    return Regression(slopes, slopes - reach, slopes + reach, float(r2))
