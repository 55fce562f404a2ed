"""Which hidden units are live in peak episodes, and which in steady ones."""

from dataclasses import dataclass

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.classes import UNMATCHED
from tmpb_probe.probes.core.networks import Model
from tmpb_probe.probes.core.steps import Steps
from tmpb_probe.probes.core.wide import KeptSteps


@dataclass(frozen=True)
class LiveUnits:
    """Whether each unit, along the last axis, is other than 0 in some state."""

    in_peak: Array  # of the episodes with a peak
    in_steady: Array

    @property
    def shared(self) -> Array:
        """Live in both kinds of episode."""
        return np.asarray(self.in_peak & self.in_steady)

    @property
    def either(self) -> Array:
        """Live in some episode."""
        return np.asarray(self.in_peak | self.in_steady)

    def at(self, snapshot: int) -> "LiveUnits":
        """Those of one snapshot."""
        return LiveUnits(self.in_peak[snapshot], self.in_steady[snapshot])


def live_units(model: Model, weights: Array, seen: Array) -> LiveUnits:
    """Snapshot × unit. `seen` is code × state, as from `states.visited`."""
    _require_units(model.run)

    def live_in(codes: slice) -> Array:
        live = np.zeros((len(weights), model.units), bool)
        states = np.flatnonzero(seen[codes].any(0))
        for batch in model.batches(states, len(weights)):
            live |= (model.at(batch).hidden(weights) != 0).any(1)
        return live

    return LiveUnits(live_in(slice(UNMATCHED)), live_in(slice(UNMATCHED, None)))


def recorded_live_units(steps: Steps) -> LiveUnits:
    """Without the model: from the activations recorded in the window's last tenth."""
    _require_units(steps.run)
    steps.require("peak", "steady")
    kept = KeptSteps(steps, "hidden", steps.last_tenth)
    is_steady = kept.codes >= UNMATCHED
    if is_steady.all() or not is_steady.any():
        raise Undefined("the last tenth of the episodes lacks one of the two kinds")

    def live_by_kind(codes: Array, hidden: Array) -> list[Array]:
        live = hidden != 0
        return [live[codes < UNMATCHED].any(0), live[codes >= UNMATCHED].any(0)]

    return LiveUnits(*np.any(list(kept.map(live_by_kind)), 0))


def _require_units(run: Recording) -> None:
    if "unit_layer" not in run:
        raise Undefined(
            "no hidden units were recorded (by default they are the input of each "
            "Linear but the first)"
        )
