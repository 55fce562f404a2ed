"""95% intervals. Seeds are the unit, never steps."""

from functools import lru_cache
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array

Z95 = 1.959963984540054
RESAMPLES = 2000


def wilson(hits: Any, count: Any) -> tuple[Array, Array]:
    centre = (hits + Z95**2 / 2) / (count + Z95**2)
    half = Z95 * np.sqrt(hits * (count - hits) / count + Z95**2 / 4) / (count + Z95**2)
    return np.where(hits == 0, 0.0, centre - half), np.where(
        hits == count, 1.0, centre + half
    )


def mean(samples: Array) -> Array:
    """Over the last axis, without NaN; NaN if nothing is left."""
    present = ~np.isnan(samples)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(present, samples, 0).sum(-1) / present.sum(-1))


@lru_cache(maxsize=2)
def _draws(seeds: int, batch: int, size: int) -> Array:
    """Seed × resample: how often each seed is drawn. The same for every quantity, which keeps contrasts paired."""
    picks = np.random.default_rng([seeds, batch]).integers(seeds, size=(size, seeds))
    counts = np.bincount(
        (picks + seeds * np.arange(size)[:, None]).ravel(), minlength=size * seeds
    )
    return counts.reshape(size, seeds).T.astype(float)


def resampled_means(samples: Array) -> Array:
    """Replace the last axis, of seeds, by the means of a seeded bootstrap over them."""
    seeds, present = samples.shape[-1], ~np.isnan(samples)
    size = max(1, min(RESAMPLES, 2_000_000 // seeds))
    filled, means = np.where(present, samples, 0.0), []
    for batch in range(-(-RESAMPLES // size)):
        draws = _draws(seeds, batch, size)
        with np.errstate(invalid="ignore"):
            means.append(filled @ draws / (seeds if present.all() else present @ draws))
    return np.concatenate(means, -1)[..., :RESAMPLES]


def percentiles(resampled: Array) -> tuple[Array, Array]:
    """The middle 95% along the last axis, without NaN."""
    ordered = np.sort(resampled, -1)
    last = np.maximum(0, (~np.isnan(ordered)).sum(-1, keepdims=True) - 1)
    low, high = (
        np.take_along_axis(ordered, np.rint(q * last).astype(int), -1)[..., 0]
        for q in (0.025, 0.975)
    )
    return low, high


def bootstrap(samples: Array) -> tuple[Array, Array]:
    """The interval of the mean over the last axis; NaN with fewer than two seeds."""
    rows = samples.reshape(-1, samples.shape[-1])
    ends = np.empty((2, len(rows)))
    for start in range(0, len(rows), 1000):
        ends[:, start : start + 1000] = percentiles(
            resampled_means(rows[start : start + 1000])
        )
    ends[:, (~np.isnan(rows)).sum(1) < 2] = np.nan
    return ends[0].reshape(samples.shape[:-1]), ends[1].reshape(samples.shape[:-1])
