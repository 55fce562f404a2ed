"""The transitions of a window of episodes, each with its class."""

from functools import cached_property
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.classes import (
    CODES,
    UNMATCHED,
    by_class,
    classify,
    codes_of,
)
from tmpb_probe.probes.core.peaks import PeakChoice, Peaks, peak_rule
from tmpb_probe.probes.core.result import Result

Window = str | tuple[int | None, int | None] | None

_COURSE_POINTS = 50
_FEW_EPISODES = 5  # too few to cut a course at their starts


class Steps:
    """The transitions of a window of episodes, each with its class.

    `window` is "A:B" or (A, B): the episodes from A up to, but not including, B,
    counted from 0. Where episodes interleave, it holds all transitions from the start
    of episode A to that of B. `peaks` is "reward", "td-error", "terminal", STEPS, or
    a function from a recording to a mask.

    Attributes:
        first, last: A and B.
        rows: the window's slice of the datasets that have one entry a transition.
        starts: each episode's first step, counted within the window; then its length.
    """

    def __init__(
        self,
        run: Recording,
        window: Window = None,
        peak_threshold: float | None = None,
        peaks: PeakChoice = "reward",
    ) -> None:
        self.run = run
        self.first, self.last = _episode_range(window, run.episodes)
        self.window = None if window is None else (self.first, self.last)
        starts = run.episode_starts[self.first : self.last + 1]
        self.rows = slice(int(starts[0]), int(starts[-1]))
        self.starts = starts - starts[0]
        self._rule = peak_rule(peaks, peak_threshold)

    @cached_property
    def peaks(self) -> Peaks:
        """The peaks of the whole run."""
        return self._rule.find(self.run)

    @cached_property
    def run_episodes(self) -> Array:
        """The episode of each transition of the whole run."""
        if "env" in self.run:
            return self.run["episode"]
        numbers = np.arange(self.run.episodes, dtype=np.int32)
        return numbers.repeat(np.diff(self.run.episode_starts))

    @cached_property
    def run_codes(self) -> Array:
        """The code of each transition of the whole run."""
        return classify(self.run, self.peaks.mask, self.run_episodes)

    @property
    def codes(self) -> Array:
        """The code of each transition of the window."""
        return self.run_codes[self.rows]

    def mask(self, name: str) -> Array:
        """Which transitions of the window belong to a class, or to the "rest"."""
        return np.asarray(np.any([self.codes == code for code in codes_of(name)], 0))

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many transitions of the window each class has."""
        by_code = np.array([np.count_nonzero(self.codes == code) for code in CODES])
        return {name: int(count) for name, count in by_class(by_code).items()}

    @cached_property
    def has_peak(self) -> Array:
        """For each episode of the window."""
        return np.asarray(self.codes[self.starts[:-1]] < UNMATCHED)

    def require(self, *names: str) -> None:
        """Raise `Undefined` if one of these classes is empty."""
        for name in names:
            if not self.counts[name]:
                raise Undefined(self.why_empty(name))

    def why_empty(self, name: str) -> str:
        """Why a class has no transition in the window, or no row."""
        if not self.peaks.mask.any():
            return f"no step is a peak: {self.peaks.why_none}"
        if self.counts.get(name):
            return f"no step of the class {name} was trained on"
        if not self.counts["peak"]:
            return "no step of these episodes is a peak"
        if name in ("steady", "matched") and not self.counts["steady"]:
            return "every episode has a peak, so no step is steady"
        return f"no step is of the class {name}"

    def require_sizes(self) -> None:
        """Raise `Undefined` if the recording does not know what each row added."""
        if self.run.header.no_sizes:
            raise Undefined(self.run.header.no_sizes)

    @property
    def last_tenth(self) -> int:
        """The step of the window where its last tenth begins.

        That is an episode's start, unless there are only a few.
        """
        episodes = self.last - self.first
        if episodes < 10:
            return int(self.starts[-1] * 9 // 10)
        return int(self.starts[episodes * 9 // 10])

    @cached_property
    def course_edges(self) -> Array:
        """Steps of the window that cut it into stretches, from 0 to its length.

        They are episodes' starts, unless there are only a few.
        """
        if len(self.starts) <= _FEW_EPISODES:
            return _spread_up_to(int(self.starts[-1]))
        return np.asarray(self.starts[_spread_up_to(len(self.starts) - 1)])

    def course_episodes(self) -> Array:
        """Where each stretch ends, in episodes."""
        return self.in_episodes(self.course_edges[1:])

    def in_episodes(self, steps: Array) -> Array:
        """Places in the window, counted in the run's episodes."""
        episodes = np.arange(self.first, self.last + 1)
        return np.asarray(np.interp(steps, self.starts, episodes))

    def new_result(self, classed: bool = True, **about: str) -> Result:
        """An empty result for this window. If `classed`, it says what a peak is."""
        header = self.run.header
        result = Result(window=self.window, about=about, notes=list(header.notes))
        if "opt" in header.settings:
            result.about["optimizer"] = header.settings["opt"]
        if classed and self.peaks.mask.any():
            result.notes.append(f"Peaks are {self.peaks.meaning}.")
        if classed and self._misses_named_peak():
            result.notes.append(
                "The reward at --peak-step is below the peak threshold, "
                "so it is not classed as a peak."
            )
        return result

    def _misses_named_peak(self) -> bool:
        task = self.run.header.task
        if task.named_peak is None or task.levels is None:
            return False
        threshold = self._rule.threshold
        if threshold is None:
            threshold = task.levels.largest
        reward = self.run["state_reward"][task.named_peak]
        return self._rule.choice == "reward" and abs(reward) < threshold


def _spread_up_to(last: int) -> Array:
    """Whole numbers from 0 to `last`, evenly spread: as many as a course needs."""
    points = min(last, _COURSE_POINTS)
    return np.linspace(0, last, points + 1).round().astype(int)


def _episode_range(window: Window, episodes: int) -> tuple[int, int]:
    first, last = _parsed(window)
    if not episodes:
        raise Undefined("the run ended before its first step")
    if first >= episodes:
        raise Undefined(
            f"the window starts at episode {first:,}, "
            f"but the run has only {episodes:,} episodes"
        )
    return first, min(last or episodes, episodes)


def _parsed(window: Window) -> tuple[int, int | None]:
    """A and B; B is None where the window is open."""
    if window is None:
        return 0, None
    ends: Any = window.split(":") if isinstance(window, str) else window
    try:
        first, last = (None if end in (None, "") else int(end) for end in ends)
        first = first or 0
        if first >= 0 and (last is None or last > first):
            return first, last
    except (ValueError, TypeError):
        pass
    raise BadInput(
        f"--window must be A:B with 0 ≤ A < B, such as 0:100, not {window!r}"
    )
