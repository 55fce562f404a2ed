"""Which door a run prefers, and what the runs of a cell say together."""

from dataclasses import dataclass

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core import statistics

VOID_FRACTION = 0.1
VOID_MEANING = f"over {VOID_FRACTION:.0%} of the runs diverged, collapsed or tied"
_ROUNDING = 1e-12


def best_doors(true_values: Array, scale: Array | float = 0.0) -> Array:
    """Whether each door, along the last axis, is as good as any other.

    Doors that differ by rounding alone are equally good. Rounding grows with the
    terms of a sum, which may cancel, so `scale` gives the size of the task's values.
    """
    largest = true_values.max(-1, keepdims=True)
    tolerance = _ROUNDING * np.fmax(np.abs(largest), scale)
    return np.asarray(true_values >= largest - tolerance)


def preferences(
    estimates: Array, true_values: Array, scale: Array | float = 0.0
) -> tuple[Array, Array]:
    """Whether each run is inverted, and whether it is tied. NaN is neither.

    Doors are the last axis, and `scale` is that of `best_doors`.
    """
    best = best_doors(true_values, scale)
    for_best = np.where(best, estimates, -np.inf).max(-1)
    for_worse = np.where(best, -np.inf, estimates).max(-1)
    return for_worse > for_best, for_worse == for_best


@dataclass(frozen=True)
class Tally:
    """How many of each cell's runs ended in each way. No run is counted twice."""

    seeds: int
    inverted: Array
    tied: Array
    diverged: Array
    collapsed: Array

    @staticmethod
    def of(
        estimates: Array,
        true_values: Array,
        diverged: Array,
        scale: Array | float = 0.0,
    ) -> "Tally":
        """Count `estimates` of cells × seed × door, which are NaN where a run failed.

        `diverged` is cells × seed; a run that failed otherwise has collapsed.
        """
        failed = np.isnan(estimates).all(-1)
        inverted, tied = preferences(estimates, true_values, scale)
        return Tally(
            seeds=estimates.shape[-2],
            inverted=inverted.sum(-1),
            tied=tied.sum(-1),
            diverged=(failed & diverged).sum(-1),
            collapsed=(failed & ~diverged).sum(-1),
        )

    @property
    def failed(self) -> Array:
        """The runs that have no values."""
        return np.asarray(self.diverged + self.collapsed)

    @property
    def fraction(self) -> Array:
        """The inverted fraction of all seeds; NaN where every run failed."""
        return self._where_known(self.inverted / self.seeds)

    @property
    def interval(self) -> tuple[Array, Array]:
        """The Wilson interval of `fraction`."""
        low, high = statistics.wilson(self.inverted, self.seeds)
        return self._where_known(low), self._where_known(high)

    @property
    def in_zone(self) -> Array:
        """The zone: the cells where most seeds are inverted."""
        return np.asarray(2 * self.inverted > self.seeds)

    @property
    def void(self) -> Array:
        """The cells where so many runs prefer no door that the rest say little."""
        return np.asarray((self.failed + self.tied) / self.seeds > VOID_FRACTION)

    def columns(self) -> dict[str, Array]:
        """The tally as a table shows it."""
        low, high = self.interval
        return {
            "inverted_fraction": self.fraction,
            "low": low,
            "high": high,
            "tied": self.tied,
            "diverged": self.diverged,
            "collapsed": self.collapsed,
        }

    def _where_known(self, values: Array) -> Array:
        return np.where(self.failed < self.seeds, values, np.nan)
