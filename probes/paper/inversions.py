"""Count the runs of a sweep that prefer a worse door."""

from dataclasses import replace

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.preference import Tally, best_doors
from tmpb_probe.sweeps.store import Sweep


def best_doors_of(sweep: Sweep) -> Array:
    """Axes × door: whether no other door is better."""
    return best_doors(sweep["true_value"], _scale(sweep)[..., None])


def final_tally(sweep: Sweep) -> Tally:
    """The counts after the last episode, with the shape of the axes."""
    tally = Tally.of(
        sweep.sound("value"),
        sweep["true_value"][..., None, :],
        sweep["diverged"],
        _scale(sweep)[..., None, None],
    )
    if len(sweep.doors) < 2:  # states are not choices, so none is preferred
        none = np.zeros_like(tally.inverted)
        return replace(tally, inverted=none, tied=none)
    return tally


def checkpoint_tally(sweep: Sweep) -> Tally:
    """The counts during training, as axes × checkpoint."""
    values = sweep["checkpoint_value"]
    # A run that ends collapsed is counted so wherever it values all doors alike.
    alike = np.ptp(values, axis=-1) == 0
    collapsed = alike & sweep["collapsed"][..., None]
    return Tally.of(
        np.where(collapsed[..., None], np.nan, values).swapaxes(-2, -3),
        sweep["true_value"][..., None, None, :],
        sweep["diverged"][..., None, :],
        _scale(sweep)[..., None, None, None],
    )


def _scale(sweep: Sweep) -> Array:
    """How large each cell's values are: of all states, a sweep keeps only this."""
    return statistics.mean(sweep["first_rms_error"])
