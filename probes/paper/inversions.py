"""Count the runs of a sweep that prefer a worse door."""

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.preference import Tally, best_doors, preferences
from tmpb_probe.sweeps.store import Sweep


def inverted_runs(sweep: Sweep) -> Array:
    """Axes × seed: whether the run ended up preferring a worse door."""
    return _preferences(sweep, sweep["value"][..., None, :])[0][..., 0]


def best_doors_of(sweep: Sweep) -> Array:
    """Axes × door: whether no other door is better."""
    return best_doors(sweep["true_value"], _scale(sweep)[..., None])


def final_tally(sweep: Sweep) -> Tally:
    """The counts after the last episode, with the shape of the axes."""
    inverted, tied = _preferences(sweep, sweep["value"][..., None, :])
    return Tally(
        seeds=sweep["diverged"].shape[-1],
        inverted=inverted[..., 0].sum(-1),
        tied=tied[..., 0].sum(-1),
        diverged=sweep["diverged"].sum(-1),
        collapsed=sweep["collapsed"].sum(-1),
    )


def checkpoint_tally(sweep: Sweep) -> Tally:
    """The counts during training, as axes × checkpoint."""
    values = sweep["checkpoint_value"]
    inverted, tied = _preferences(sweep, values)
    failed = np.isnan(values).all(-1)
    # A run that collapses keeps its values until then, and a diverged one never
    # gets them back, so the way that a run ended tells which of the two this is.
    diverged = failed & sweep["diverged"][..., None]
    return Tally(
        seeds=sweep["diverged"].shape[-1],
        inverted=inverted.sum(-2),
        tied=tied.sum(-2),
        diverged=diverged.sum(-2),
        collapsed=(failed & ~diverged).sum(-2),
    )


def _preferences(sweep: Sweep, values: Array) -> tuple[Array, Array]:
    """Inverted and tied, for values of axes × seed × time × door."""
    if len(sweep.doors) < 2:
        neither = np.zeros(values.shape[:-1], bool)
        return neither, neither
    true_values = sweep["true_value"][..., None, None, :]
    return preferences(values, true_values, _scale(sweep)[..., None, None, None])


def _scale(sweep: Sweep) -> Array:
    """The size of each cell's values over all states, of which a sweep keeps this."""
    return statistics.mean(sweep["first_rms_error"])
