"""What the claims are judged on: plain numbers, which a test can plant."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core.preference import VOID_MEANING, Tally, preferences
from tmpb_probe.probes.paper.step_weights import StepWeights
from tmpb_probe.probes.paper.stretches import lambdas_text
from tmpb_probe.tasks.facts import Contrast

Standing = Literal["in", "out", "unsure", "void"]

# The two sources of evidence that are no controls.
PROBED = "update sizes"
WEIGHTING = "weighting"


@dataclass(frozen=True)
class Course:
    """How the runs stood during training."""

    episodes: Array  # checkpoint
    tally: Tally  # λ × checkpoint


@dataclass(frozen=True)
class Trial:
    """The runs of one control, over λ. Every control has the same seeds."""

    lambdas: Array
    values: Array  # λ × seed × door; NaN where the run diverged or collapsed
    true_values: Array  # door
    diverged: Array  # λ × seed
    error_fall: Array  # λ × seed: the RMS error before training less that after
    course: Course | None = None

    @cached_property
    def inverted(self) -> Array:
        """λ × seed: whether the run prefers a worse door."""
        return preferences(self.values, self.true_values)[0]

    @cached_property
    def tally(self) -> Tally:
        """How the runs of each λ ended."""
        return Tally.of(self.values, self.true_values, self.diverged)

    @property
    def zone(self) -> Array:
        """Whether most seeds are inverted, at each λ."""
        return self.tally.in_zone

    @cached_property
    def standing(self) -> Array:
        """Whether each λ is in the zone or out of it beyond doubt, or why neither."""
        low, high = self.tally.interval
        cases = [low > 0.5, self.tally.void, high < 0.5]
        return np.select(cases, ["in", "void", "out"], "unsure")

    def stands(self, standing: Standing) -> Array:
        """Whether each λ has that standing."""
        return np.asarray(self.standing == standing)

    def at(self, chosen: Array) -> str:
        """The chosen λ, as text."""
        return lambdas_text(self.lambdas, chosen)

    def outcome(self) -> str:
        """A clause that says where the zone is, and where that is not known."""
        void = self.stands("void") & ~self.zone
        if void.all():
            return f"at every λ {VOID_MEANING}"
        clause = "at no λ are most seeds inverted"
        if self.zone.any():
            clause = f"most seeds are inverted at {self.at(self.zone)}"
        if void.any():
            clause += f" (but at {self.at(void)} {VOID_MEANING})"
        return clause


@dataclass(frozen=True)
class Evidence:
    """`evidence["rmsprop"]` is that control's trial, or raises `Undefined`."""

    trials: Mapping[str, Trial]
    doors: tuple[str, ...]
    contrast: Contrast
    # The peak door's largest return over its first k steps, for any k from 0: what a
    # learner may believe for no other reason than that it has yet to learn the rest.
    best_prefix: float
    lam: float  # where the update sizes were measured
    sizes: Mapping[str, Array] = field(default_factory=dict)  # metric → seed
    weights: StepWeights | None = None  # at the zone's centre
    not_applicable: Mapping[str, str] = field(default_factory=dict)  # the reasons

    def __getitem__(self, control: str) -> Trial:
        self.require(control)
        return self.trials[control]

    def require(self, source: str) -> None:
        """Raise `Undefined` if the task or the settings did not allow that source."""
        if source in self.not_applicable:
            raise Undefined(f"not applicable: {self.not_applicable[source]}")

    @property
    def baseline(self) -> Trial:
        """The runs with the user's own settings."""
        return self.trials["baseline"]

    @property
    def peak_door(self) -> str:
        """The name of the door that pays the peak."""
        return self.doors[self.contrast.peak]

    def peak_values(self, control: str = "baseline") -> Array:
        """λ × seed: the estimates of the peak door."""
        return self[control].values[..., self.contrast.peak]

    @property
    def peak_truth(self) -> float:
        """The peak door's true value."""
        return float(self.baseline.true_values[self.contrast.peak])

    def size_metric(self, name: str) -> Array:
        """A metric of `shocks` or `share`, for each seed."""
        self.require(PROBED)
        if name not in self.sizes or np.isnan(self.sizes[name]).all():
            raise Undefined("not applicable: no run has the class of steps it needs")
        return self.sizes[name]

    def step_weights(self) -> StepWeights:
        """How much each of the peak door's rewards counts, at the zone's centre."""
        self.require(WEIGHTING)
        if self.weights is None:
            raise Undefined("the baseline has no zone to measure the weights in")
        return self.weights


def centre(lambdas: Array, zone: Array) -> Array:
    """The mean λ of a zone, along the last axis; NaN if it is empty."""
    with np.errstate(invalid="ignore"):
        return np.asarray(zone @ lambdas / zone.sum(-1))
