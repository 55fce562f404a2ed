"""How much does each reward count in the value that the learner gives a door?"""

from concurrent.futures import Executor
from typing import Any, Unpack

import numpy as np

from tmpb_probe.keywords import SettingKeywords, shows_settings
from tmpb_probe.probes.core.report import Part, Report
from tmpb_probe.probes.core.table import (
    Table,
    notable,
    plain,
    settings_text,
    with_interval,
)
from tmpb_probe.probes.paper.profiles import measure_weights, peak_door
from tmpb_probe.probes.paper.step_weights import StepWeights
from tmpb_probe.settings import Settings

DEFAULT_PROFILES = 8000
_MOST_STEPS_SHOWN = 30


@shows_settings
def weighting(
    *,
    profiles: int = DEFAULT_PROFILES,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    **settings: Unpack[SettingKeywords],
) -> "Weighting":
    """Regress the peak door's learned value on its rewards, over random profiles.

    A rational learner gives the weights γᵗ and a `peak_weight` of 0. A Peak-End
    learner gives a positive one, and too much to the last step.
    """
    from tmpb_probe.sweeps.runner import Runner

    base = Settings.of(settings)
    with Runner(jobs, scheduler, executor) as runner:
        fit = measure_weights(base, profiles, seed, runner)
    return Weighting(base, int(profiles), fit)


class Weighting(Report):
    """`weights` is a list by step, and `metrics` a dict, as in the JSON."""

    name = "weighting"

    def __init__(self, settings: Settings, profiles: int, fit: StepWeights) -> None:
        self.settings = settings.as_dict()
        self.door = settings.task.doors[peak_door(settings)]
        self.profiles = profiles
        self.left_out = profiles - fit.steps[0].seeds
        self.fit = fit
        self.weights = [step.value for step in fit.steps]

        metrics = {
            "peak_weight": fit.peak.value if fit.peak else None,
            "r2_return": fit.r2_return,
            "r2_peak_end": fit.r2_peak_end,
            "r2_fit": fit.r2_fit,
        }
        self.metrics: dict[str, float | None] = plain(metrics)
        self.intervals = {"peak_weight": fit.peak.interval} if fit.peak else {}
        self.reasons = {
            name: "every run gave the door the same value"
            for name, value in self.metrics.items()
            if value is None
        }
        if fit.peak is None:
            self.reasons["peak_weight"] = "the door's one reward is its own peak"

        columns = {
            "weight": self.weights,
            "weight_low": [step.low for step in fit.steps],
            "weight_high": [step.high for step in fit.steps],
            "rational": fit.rational,
        }
        steps = 1 + np.arange(len(fit.steps))
        self.tables = {"steps": Table({"step": steps}, columns)}

    def label(self) -> str:
        """The settings, and the number of profiles."""
        settings = settings_text(notable(self.settings, "lambda"))
        return f"{settings}; {self.profiles:,} profiles"

    def heading(self) -> str:
        return f"weighting: {self.label()}"

    @property
    def summary(self) -> str:
        """The heaviest step, the last step and the peak, beside what is rational."""
        fit = self.fit
        last = len(fit.steps) - 1
        sentences = [
            f"Behind the door {self.door}, step {fit.heaviest + 1} counts most: "
            f"{self._weight_text(fit.heaviest)}."
        ]
        if fit.heaviest != last:
            sentences.append(f"The last step has {self._weight_text(last)}.")
        if fit.peak:
            sentences.append(
                f"The largest reward gets an extra {fit.peak.text()}, where 0 is "
                "rational."
            )
        if self.left_out:
            sentences.append(
                f"{self.left_out:,} runs diverged or collapsed, and are left out."
            )
        return " ".join(sentences)

    def _weight_text(self, step: int) -> str:
        return (
            f"a weight of {self.weights[step]:z.2f}, where "
            f"{self.fit.rational[step]:.2f} is rational"
        )

    def shown(self) -> list[Part]:
        fit = self.fit
        rows = [
            {
                "step": t + 1,
                "weight [95%]": with_interval(step.value, step.interval, 3),
                "rational": f"{fit.rational[t]:.3g}",
            }
            for t, step in enumerate(fit.steps[:_MOST_STEPS_SHOWN])
        ]
        parts: list[Part] = [self.summary, Table.of_rows(rows)]
        if len(fit.steps) > len(rows):
            parts.append(
                f"These are the first {len(rows)} of {len(fit.steps):,} steps; "
                "--csv has all."
            )
        if self.metrics["r2_fit"] is not None:
            parts.append(
                f"The true return explains {fit.r2_return:.0%} of the variance of the "
                f"learned value, peak and end {fit.r2_peak_end:.0%}, and this fit "
                f"{fit.r2_fit:.0%}."
            )
        return parts + [f"No {name}: {why}." for name, why in self.reasons.items()]

    def main_table(self) -> Table:
        return self.tables["steps"]

    def as_dict(self) -> dict[str, Any]:
        return {
            "weights": self.weights,
            "metrics": self.metrics,
            "intervals": self.intervals,
            "reasons": self.reasons,
            "summary": self.summary,
            "door": self.door,
            "profiles": self.profiles,
            "left_out": self.left_out,
            "settings": self.settings,
            "tables": self.tables,
        }
