"""Which of a run's transitions are peaks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.domains import number
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.tasks.step_choice import StepChoice

PeakChoice = str | Callable[[Recording], Any] | None

_PERCENTILE = 0.99
_THRESHOLD = number("a number of 0 or more", lambda value: value >= 0)


@dataclass(frozen=True)
class Peaks:
    """The peaks of a whole run, so that a window changes no class."""

    mask: Array
    meaning: str  # completes "Peaks are …"
    why_none: str  # completes "no step is a peak: …"


@dataclass(frozen=True)
class PeakRule:
    """What a user asked to count as a peak. See `peak_rule`."""

    choice: str | Callable[[Recording], Any]
    threshold: float | None

    def find(self, run: Recording) -> Peaks:
        """Apply the rule to a run."""
        if callable(self.choice):
            return _chosen_by(self.choice, run)
        if self.choice == "reward":
            return _large_rewards(run, self.threshold)
        if self.choice == "td-error":
            return _outliers(_td_error_sizes(run), "|δ|", self.threshold)
        if self.choice == "terminal":
            ends = run["terminated"] > 0
            return Peaks(ends, "the terminal steps", "no episode terminates")
        return _named_steps(self.choice, run)


def peak_rule(choice: PeakChoice, threshold: float | None) -> PeakRule:
    """Check `peaks` and `peak_threshold`.

    The choice is "reward", "td-error", "terminal", STEPS, or a function from a
    recording to one truth value a transition.
    """
    if choice is None:
        choice = "reward"
    if isinstance(choice, int):
        choice = str(choice)
    if not (isinstance(choice, str) or callable(choice)):
        raise BadInput(
            "peaks must be reward, td-error, terminal, STEPS such as peak:3, or a "
            f"function from a recording to a mask, not a {type(choice).__name__}"
        )
    if threshold is None:
        return PeakRule(choice, None)
    if choice not in ("reward", "td-error"):
        raise BadInput("--peak-threshold goes only with --peaks reward or td-error")
    return PeakRule(choice, _THRESHOLD.check("--peak-threshold", threshold))


def _large_rewards(run: Recording, threshold: float | None) -> Peaks:
    sizes = np.abs(run["reward"])
    levels = run.header.task.levels
    if levels is None:
        return _outliers(sizes, "|r|", threshold)
    # The task's own levels are exact, where a sample's would differ from seed to seed.
    if threshold is None:
        threshold = levels.largest
    return _at_least(threshold, levels.median, sizes, "|r|")


def _outliers(sizes: Array, symbol: str, threshold: float | None) -> Peaks:
    """Sizes above the 99th percentile or, if there are none, the largest."""
    known = sizes[np.isfinite(sizes)]
    if not len(known):
        raise Undefined(f"no step has a finite {symbol}")
    largest = known.max()
    median, percentile = np.quantile(known, [0.5, _PERCENTILE], overwrite_input=True)
    if threshold is not None:
        return _at_least(threshold, median, sizes, symbol)
    if largest <= percentile:
        return _at_least(largest, median, sizes, symbol)
    meaning = f"the steps with {symbol} > {percentile:g}, the 99th percentile"
    return Peaks(sizes > percentile, meaning, "")


def _at_least(threshold: float, median: float, sizes: Array, symbol: str) -> Peaks:
    why_none = (
        f"no {symbol} reaches {threshold:g} and exceeds the median, {median:g}; "
        "--peaks chooses others, such as terminal or td-error"
    )
    if threshold > median:
        meaning = f"the steps with {symbol} ≥ {threshold:g}"
        return Peaks(sizes >= threshold, meaning, why_none)
    meaning = f"the steps with {symbol} > {median:g}, the median"
    return Peaks(sizes > median, meaning, why_none)


def _td_error_sizes(run: Recording) -> Array:
    """Each transition's |δ|. In minibatches, the mean over its uses; NaN with none."""
    if "row_td_error" in run:
        return _mean_over_uses(run, spans(0, run.shapes["row_step"][0], 32))
    if "td_error" in run:
        return np.asarray(np.abs(run["td_error"]))
    raise Undefined("--peaks td-error needs TD errors; pass td_error to the Recorder")


def _mean_over_uses(run: Recording, blocks: Iterable[slice]) -> Array:
    totals = np.zeros(run.steps)
    uses = np.zeros(run.steps)
    for rows in blocks:
        sizes = np.abs(run.read("row_td_error", rows), dtype=float)
        given = ~np.isnan(sizes)
        steps = run.read("row_step", rows)[given]
        np.add.at(totals, steps, sizes[given])
        np.add.at(uses, steps, 1.0)
    with np.errstate(invalid="ignore"):
        return totals / uses


def _named_steps(text: str, run: Recording) -> Peaks:
    lengths = None
    if "state_door" in run:
        lengths = np.bincount(run["state_door"]).tolist()
    try:
        choice = StepChoice.parse(text, run.doors, lengths)
    except BadInput as error:
        raise BadInput(
            f"--peaks takes reward, td-error, terminal or STEPS, and {error}"
        ) from None
    door = run["door"] if "door" in run else None
    mask = choice.mask(door, run["t"])
    return Peaks(mask, f"the steps {text}", f"the run never reaches the steps {text}")


def _chosen_by(function: Callable[[Recording], Any], run: Recording) -> Peaks:
    mask = np.asarray(function(run))
    if mask.shape != (run.steps,) or not np.isin(mask, (0, 1)).all():
        raise BadInput(
            f"the function for peaks must give True or False for each of the "
            f"{run.steps:,} steps, not {mask.dtype} of shape {mask.shape}"
        )
    meaning = "the steps that your function chose"
    return Peaks(mask.astype(bool), meaning, "your function chose none")
