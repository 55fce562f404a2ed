"""Evidence with known answers: 100 seeds at λ = 0, 0.25, 0.5, 0.75 and 1."""

from dataclasses import replace

import numpy as np

from tmpb_probe.probes.paper.cells import Estimate
from tmpb_probe.probes.paper.claims.evidence import Evidence, Trial
from tmpb_probe.probes.paper.step_weights import StepWeights
from tmpb_probe.tasks.facts import Contrast

SEEDS = 100
LAMBDAS = np.linspace(0, 1, 5)
STEADY, PEAK = 16.0, 12.0
NONE = (0, 0, 0, 0, 0)
ZONE = (0, 100, 100, 0, 0)
UNSURE = (0, 50, 50, 0, 0)


def trial(inverted=NONE, *, failed=NONE, tied=NONE, learned=True, off=0.0, high=30.0):
    """So many runs at each λ value the peak door at `high`, fail, or tie.

    The others have the true values, plus `off`.
    """
    values = np.tile([STEADY + off, PEAK + off], (len(LAMBDAS), SEEDS, 1))
    for at, row in enumerate(values):
        row[: inverted[at], 1] = high
        row[inverted[at] : inverted[at] + tied[at]] = STEADY
        row[SEEDS - failed[at] :] = np.nan
    fall = np.where(np.isnan(values[..., 0]), np.nan, 1.0 if learned else -1.0)
    return Trial(LAMBDAS, values, np.array([STEADY, PEAK]), np.isnan(fall), fall)


def scatter(mean, spread):
    """One number a seed. The interval is the mean ± a fifth of the spread."""
    return mean + spread * np.resize([1.0, -1.0], SEEDS)


def with_values(base, steady=None, peak=None, true_values=None):
    """A trial with other estimates of a door, by seed or by λ and seed."""
    values = base.values.copy()
    for door, estimates in enumerate([steady, peak]):
        if estimates is not None:
            values[..., door] = estimates
    values[np.isnan(values).any(-1)] = np.nan
    truth = base.true_values if true_values is None else np.array(true_values, float)
    return replace(base, values=values, true_values=truth)


def weights(peak, end, reach=0.02):
    """Three steps, whose rational weights are 1, 0.9 and 0.81."""

    def estimate(value):
        return Estimate(value, value - reach, value + reach, 1000)

    steps = [estimate(1.5), estimate(2.5), estimate(end)]
    return StepWeights(steps, 0.9 ** np.arange(3), estimate(peak), 0.5, 0.5, 0.5)


def evidence(trials=None, **fields):
    """The baseline has its zone at λ = 0.25 and 0.5, unless `trials` has another."""
    given = {
        "trials": {"baseline": trial(ZONE), **(trials or {})},
        "doors": ("calm", "spiky"),
        "contrast": Contrast(peak=1, other=0),
        "best_prefix": PEAK,
        "lam": 0.25,
    }
    return Evidence(**(given | fields))
