"""The steps of a window of episodes, each with its class. A class comes from rewards alone."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.domains import number
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.parallel import ordered_map
from tmpb_probe.probes.core.result import Result

Outcome = TypeVar("Outcome")
Window = str | tuple[int | None, int | None] | None

# A step has one code. Matched steps are steady ones too, so a class is a set of codes.
PEAK, END, QUIET, UNMATCHED, MATCHED = CODES = range(5)
CLASSES = {
    "peak": [PEAK],
    "end": [END],
    "quiet": [QUIET],
    "steady": [UNMATCHED, MATCHED],
    "matched": [MATCHED],
}
MEMBERS = np.array(
    [[code in codes for code in CODES] for codes in CLASSES.values()]
)  # class × code
_COURSE_POINTS = 50


class Steps:
    """`window` is "A:B" or (A, B): the episodes from A up to, but not including, B, counted from 0."""

    def __init__(
        self, run: Recording, window: Window = None, peak_threshold: float | None = None
    ) -> None:
        self.run = run
        self.first, self.last = _episode_range(window, run.episodes)
        self.window = None if window is None else (self.first, self.last)
        self.rows = slice(*run.episode_starts[[self.first, self.last]].tolist())
        self.starts = run.episode_starts[self.first : self.last + 1] - self.rows.start
        if peak_threshold is not None:
            peak_threshold = number("a number of 0 or more", lambda r: r >= 0).check(
                "--peak-threshold", peak_threshold
            )
        self._given_threshold = peak_threshold

    def new_result(self, **about: str) -> Result:
        """An empty result for this window."""
        result, settings = Result(window=self.window, about=about), self.run.settings
        two_door = "state_reward" in self.run and "peak_step" in settings
        if (
            two_door
            and abs(self.run["state_reward"][9 + settings["peak_step"]])
            < self.levels[0]
        ):
            result.notes.append(
                "The reward at --peak-step is below the peak threshold, so it is not classed as a peak."
            )
        return result

    def blocks(self, *names: str) -> Iterator[tuple[Array, ...]]:
        """The codes, and these one-number-a-step datasets, a block at a time."""
        parts = list(spans(self.rows.start, self.rows.stop, 32))
        read = ordered_map(
            lambda rows: [self.run.read(name, rows) for name in names], parts
        )
        for rows, datasets in zip(parts, read, strict=True):
            yield self.codes_at(rows), *datasets

    def codes_at(self, rows: slice) -> Array:
        return self.codes[rows.start - self.rows.start : rows.stop - self.rows.start]

    def map_wide(
        self, name: str, function: Callable[[Array, Array], Outcome], start: int = 0
    ) -> Iterator[Outcome]:
        """`function(codes, block)` over the kept steps of a wide channel, from step `start` of the window on."""
        self.run.require(name)
        rows, codes = slice(self.rows.start + start, self.rows.stop), self.codes[start:]
        if self.run.every > 1:
            kept = self.run["kept_step"]
            rows = slice(*np.searchsorted(kept, [rows.start, rows.stop]).tolist())
            codes = self.codes[kept[rows] - self.rows.start]
        if not len(codes):
            raise Undefined(
                f"none of these episodes kept `{name}`; record with a smaller --every"
            )
        first = rows.start
        return self.run.map_blocks(
            name,
            rows,
            lambda at, block: function(
                codes[at.start - first : at.stop - first], block
            ),
        )

    @property
    def last_tenth(self) -> int:
        """The step of the window where its last tenth begins: at an episode's start, unless there are only a few."""
        episodes = self.last - self.first
        return int(
            self.starts[episodes * 9 // 10]
            if episodes >= 10
            else self.starts[-1] * 9 // 10
        )

    def require_updates(self) -> None:
        if objection := self.run.header.no_sizes:
            raise Undefined(objection)

    @cached_property
    def levels(self) -> tuple[float, float]:
        """The peak threshold and the median |r|, both of the whole run, so that a window changes no class."""
        if (
            "state_reward" in self.run
        ):  # exact, where a sample's median could differ from seed to seed
            sizes = np.sort(np.abs(self.run["state_reward"]))
            threshold, median = sizes[-1], sizes[len(sizes) // 2]
        else:
            threshold, median = self._reward_quantiles(0.99, 0.5)
        return float(
            threshold if self._given_threshold is None else self._given_threshold
        ), float(median)

    def _reward_quantiles(self, *fractions: float) -> Array:
        found = list(
            self.run.map_blocks(
                "reward",
                slice(None),
                lambda _, r: np.unique(np.abs(r), return_counts=True),
            )
        )
        sizes, counts = (np.concatenate(parts) for parts in zip(*found, strict=True))
        order, ranks = np.argsort(sizes), np.array(fractions) * (self.run.steps - 1)
        below, above = (
            sizes[order][counts[order].cumsum().searchsorted(at(ranks), "right")]
            for at in (np.floor, np.ceil)
        )
        return np.asarray(below + (above - below) * (ranks % 1))

    @cached_property
    def codes(self) -> Array:
        run, (threshold, median) = self.run, self.levels
        blocks = run.map_blocks(
            "reward",
            slice(None),
            lambda _, r: (np.abs(r) >= threshold) & (np.abs(r) > median),
        )
        peak = np.concatenate(list(blocks))
        starts, lengths = run.episode_starts[:-1], np.diff(run.episode_starts)
        has_peak = np.logical_or.reduceat(peak, starts)
        codes = np.repeat(np.where(has_peak, QUIET, UNMATCHED).astype(np.int8), lengths)
        ended = np.ones(len(starts), bool)  # only the last episode can be unfinished
        ended[-1] = (
            run.read("terminated", slice(-1, None))[0]
            or run.read("truncated", slice(-1, None))[0]
        )
        codes[(starts + lengths - 1)[has_peak & ended]] = END
        codes[peak] = PEAK
        peak_time, at = np.zeros(lengths.max(), bool), np.flatnonzero(peak)
        peak_time[at - starts[starts.searchsorted(at, "right") - 1]] = True
        at_peak_time = np.concatenate(
            list(run.map_blocks("t", slice(None), lambda _, t: peak_time[t]))
        )
        codes[at_peak_time & (codes == UNMATCHED)] = MATCHED
        return codes[self.rows]

    @cached_property
    def counts(self) -> dict[str, int]:
        by_code = [np.count_nonzero(self.codes == code) for code in CODES]
        return dict(zip(CLASSES, (MEMBERS @ by_code).tolist(), strict=True))

    @cached_property
    def has_peak(self) -> Array:
        """For each episode of the window."""
        return np.asarray(self.codes[self.starts[:-1]] < UNMATCHED)

    def mask(self, name: str) -> Array:
        """Which steps of the window belong to a class."""
        return np.asarray(
            self.codes >= UNMATCHED
            if name == "steady"
            else self.codes == CLASSES[name][0]
        )

    def require(self, *names: str) -> None:
        for name in names:
            if self.counts[name]:
                continue
            if not self.counts["peak"]:
                threshold, median = self.levels
                raise Undefined(
                    f"no step is a peak: no |r| reaches {threshold:g} and exceeds the median, {median:g}"
                )
            if name in ("steady", "matched") and not self.counts["steady"]:
                raise Undefined("every episode has a peak, so no step is steady")
            raise Undefined(f"no step is of the class {name}")

    @cached_property
    def course_edges(self) -> Array:
        """Steps of the window that cut it into stretches: at episodes' starts, unless there are only a few."""
        edges = self.starts if len(self.starts) > 5 else np.arange(self.starts[-1] + 1)
        return np.asarray(
            edges[
                np.unique(
                    np.linspace(0, len(edges) - 1, _COURSE_POINTS + 1)
                    .round()
                    .astype(int)
                )
            ]
        )

    def course_episodes(self) -> Array:
        """Where each stretch ends, in episodes."""
        return np.interp(
            self.course_edges[1:], self.starts, np.arange(self.first, self.last + 1)
        )

    def course_sums(
        self, names: tuple[str, ...], measures: Callable[..., list[Any]]
    ) -> Array:
        """Measure × stretch × class: sums of `measures(codes, *datasets)`, where None counts the steps."""
        stretches, done, total = len(self.course_edges) - 1, 0, np.zeros(())
        for codes, *datasets in self.blocks(*names):
            inside = np.diff(self.course_edges.clip(done, done + len(codes)))
            cells = np.repeat(np.arange(stretches) * len(CODES), inside) + codes
            total = total + np.array(
                [
                    np.bincount(cells, m, stretches * len(CODES))
                    for m in measures(codes, *datasets)
                ]
            )
            done += len(codes)
        by_code = np.reshape(total, (-1, stretches, len(CODES)))
        return np.stack([by_code[..., codes].sum(-1) for codes in CLASSES.values()], -1)


def _episode_range(window: Window, episodes: int) -> tuple[int, int]:
    try:
        ends: Any = (
            (None, None)
            if window is None
            else window.split(":")
            if isinstance(window, str)
            else window
        )
        first, last = (
            default if end in (None, "") else int(end)
            for end, default in zip(ends, (0, 10**18), strict=True)
        )
        if not 0 <= first < last:
            raise ValueError
    except (ValueError, TypeError):
        raise BadInput(
            f"--window must be A:B with 0 ≤ A < B, such as 0:100, not {window!r}"
        ) from None
    if not episodes:
        raise Undefined("the run ended before its first step")
    if first >= episodes:
        raise Undefined(
            f"the window starts at episode {first:,}, but the run has only {episodes:,} episodes"
        )
    return first, min(last, episodes)
