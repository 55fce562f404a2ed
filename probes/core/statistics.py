"""95% intervals. Seeds are the unit, never steps."""

import math
from functools import cache
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array

COVERAGE = 0.95
Z95 = 1.959963984540054

_NEWTON_STEPS = 12
_QUADRATURE_POINTS = 16


def wilson(hits: Any, count: Any) -> tuple[Array, Array]:
    """The interval of the fraction `hits / count`."""
    widened_count = count + Z95**2
    centre = (hits + Z95**2 / 2) / widened_count
    half = Z95 * np.sqrt(hits * (count - hits) / count + Z95**2 / 4) / widened_count
    low = np.where(hits == 0, 0.0, centre - half)
    high = np.where(hits == count, 1.0, centre + half)
    return low, high


def paired_wilson(first: Array, second: Array) -> tuple[float, float]:
    """Newcombe's interval for the fraction of `first` less that of `second`.

    Both are yes or no for the same seeds. It joins the two Wilson intervals, with
    their correlation, so it has a width even where all seeds agree.
    """
    count = len(first)
    one = first.mean()
    other = second.mean()
    covariance = (first & second).mean() - one * other
    if covariance > 0:
        covariance = max(0.0, covariance - 0.5 / count)  # a continuity correction
    spread = math.sqrt(one * (1 - one) * other * (1 - other))
    correlation = covariance / spread if spread else 0.0

    def joined(a: Any, b: Any) -> float:
        return math.sqrt(max(0.0, a**2 - 2 * correlation * a * b + b**2))

    one_low, one_high = wilson(first.sum(), count)
    other_low, other_high = wilson(second.sum(), count)
    low = one - other - joined(one - one_low, other_high - other)
    high = one - other + joined(one_high - one, other - other_low)
    return low, high


def mean(samples: Array) -> Array:
    """Over the last axis, without NaN; NaN if nothing is left."""
    present = ~np.isnan(samples)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(present, samples, 0).sum(-1) / present.sum(-1))


def t_interval(samples: Array) -> tuple[Array, Array]:
    """Student's interval of the mean over the last axis, without NaN.

    Both ends are NaN where fewer than two samples are left.
    """
    present = ~np.isnan(samples)
    count = present.sum(-1)
    centre = mean(samples)
    with np.errstate(all="ignore"):
        deviations = np.where(present, samples - centre[..., None], 0)
        standard_error = np.sqrt((deviations**2).sum(-1) / (count - 1) / count)

    counts, position = np.unique(count, return_inverse=True)
    quantiles = np.array([t_quantile(int(each) - 1) for each in counts])
    half = quantiles[position].reshape(np.shape(count)) * standard_error
    return np.asarray(centre - half), np.asarray(centre + half)


@cache
def t_quantile(degrees: int) -> float:
    """The t with P(|T| < t) = 95%, for ν degrees of freedom; NaN for none.

    With t = √ν tan θ, that chance is the integral of c · cos(θ)^(ν − 1) from 0 to θ.
    It is concave, so Newton's method climbs to it from the normal quantile.
    """
    if degrees < 1:
        return math.nan
    log_ratio = math.lgamma((degrees + 1) / 2) - math.lgamma(degrees / 2)
    constant = 2 * math.exp(log_ratio) / math.sqrt(math.pi)
    points, weights = _quadrature()

    angle = math.atan(Z95 / math.sqrt(degrees))
    for _ in range(_NEWTON_STEPS):
        chance = constant * angle * (weights @ np.cos(angle * points) ** (degrees - 1))
        density = constant * math.cos(angle) ** (degrees - 1)
        angle += (COVERAGE - chance) / density
    return math.sqrt(degrees) * math.tan(angle)


@cache
def _quadrature() -> tuple[Array, Array]:
    """Gauss-Legendre points and weights for integrals from 0 to 1."""
    points, weights = np.polynomial.legendre.leggauss(_QUADRATURE_POINTS)
    return (points + 1) / 2, weights / 2
