"""How much each reward of a door counts in the value that a learner gives it."""

from dataclasses import dataclass

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core.preference import VOID_FRACTION
from tmpb_probe.probes.paper.cells import Estimate
from tmpb_probe.probes.paper.regression import regress


@dataclass(frozen=True)
class StepWeights:
    """The fit of value ≈ constant + Σ weightₜ · rₜ + peak weight · largest reward."""

    steps: list[Estimate]
    rational: Array  # γᵗ
    peak: Estimate | None  # None for a door of one step, which is its own peak
    r2_return: float
    r2_peak_end: float
    r2_fit: float

    @property
    def heaviest(self) -> int:
        """The step with the largest weight, from 0."""
        return int(np.argmax([step.value for step in self.steps]))


def fit_step_weights(rewards: Array, values: Array, gamma: float) -> StepWeights:
    """Regress learned `values`, NaN for a failed run, on `rewards` of profile × step.

    Large rewards make runs fail, so the fit is refused if that leaves out many.
    """
    failed = np.isnan(values)
    if failed.mean() > VOID_FRACTION:
        raise Undefined(
            f"{failed.mean():.0%} of the runs diverged or collapsed, and the rest are "
            "no fair sample of the rewards; a smaller --lr may help"
        )
    rewards = rewards[~failed]
    values = values[~failed]
    profiles, length = rewards.shape
    rational = gamma ** np.arange(length)
    peaks = rewards[np.arange(profiles), np.abs(rewards).argmax(1)]

    predictors = rewards
    if length > 1:
        predictors = np.column_stack([rewards, peaks])
    fit = regress(values, predictors)
    slopes = [
        Estimate(float(slope), float(low), float(high), profiles)
        for slope, low, high in zip(fit.slopes, fit.low, fit.high, strict=True)
    ]
    return StepWeights(
        steps=slopes[:length],
        rational=rational,
        peak=slopes[-1] if length > 1 else None,
        r2_return=regress(values, rewards @ rational[:, None]).r2,
        r2_peak_end=regress(values, np.column_stack([peaks, rewards[:, -1]])).r2,
        r2_fit=fit.r2,
    )
