"""The part of a run in which two classes can be compared fairly.

Updates shrink as training goes on, so a class that falls in one part of a run must be
compared with the steps of that part.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core.classes import class_sum
from tmpb_probe.probes.core.rows import Rows

# With fewer of both, chance alone may put a class into one half of a window.
_ENOUGH_EPISODES = 40
_ENOUGH_PEAKS = 20
_FENCE = 1.5  # Tukey's: this many interquartile ranges past a quartile lie the strays
# So that a lone peak has neighbours:
_LEAST_FRACTION = 0.01  # of the rows
_LONE_EPISODES = 2  # a shorter bunch may hold no episode of the other kind
_LEAST_EPISODES = 8  # so it is widened to this many
_ALIKE = 1.2  # mean sizes within this factor of each other distort no comparison


@dataclass(frozen=True)
class Part:
    """Consecutive pieces of a window."""

    pieces: slice
    text: str = ""  # such as "episodes 0:40, where the peaks fall"; empty for them all


class Parts:
    """Where in a window each class falls.

    `counts` is the number of rows, and `sizes` their summed size, by code and piece.
    """

    def __init__(self, rows: Rows, counts: Array, sizes: Array) -> None:
        self._rows = rows
        self._counts = counts
        self._sizes = sizes
        self._episodes = rows.steps.last - rows.steps.first
        self._many_episodes = self._episodes >= _ENOUGH_EPISODES

    def fair_to(self, other: str) -> Part:
        """Where to compare the peaks with another class, or with the "rest"."""
        self._rows.require(self._counts, "peak", other)
        parts = [self._of_peaks]
        if other != "rest" and self._many_episodes:
            parts.append(self._of_class(other))
        bunches = [part for part in parts if part]
        if not bunches:
            return Part(slice(None))

        start = max(bunch.start for bunch in bunches)
        stop = min(bunch.stop for bunch in bunches)
        inside = self._counts[:, start:stop]
        if not (class_sum(inside, "peak").any() and class_sum(inside, other).any()):
            raise Undefined(
                f"the peaks and the {other} steps fall in different parts of the run, "
                "whose updates differ in size"
            )
        bunched = "peaks" if self._of_peaks else "steady steps"
        text = f"{self._place(start, stop)}, where the {bunched} fall"
        return Part(slice(start, stop), text)

    def _place(self, start: int, stop: int) -> str:
        steps = self._rows.steps
        ends = self._rows.piece_steps[[start, stop]]
        if self._many_episodes:
            first, last = steps.in_episodes(ends)
            return f"episodes {math.floor(first)}:{math.ceil(last)}"
        first, last = steps.rows.start + ends
        return f"transitions {first}:{last}"

    @cached_property
    def _of_peaks(self) -> slice | None:
        if self._many_episodes or self._rows.steps.counts["peak"] >= _ENOUGH_PEAKS:
            return self._of_class("peak")
        return None

    def _of_class(self, name: str) -> slice | None:
        """The pieces that hold a class, if they are few and unlike the window."""
        bunch = self._bunch(name)
        if bunch is None or self._is_typical(bunch):
            return None
        return bunch

    def _is_typical(self, pieces: slice) -> bool:
        """Whether the steps that are no peaks are as large there as in the window."""
        sizes = class_sum(self._sizes, "rest")
        counts = class_sum(self._counts, "rest")
        there = sizes[pieces].sum() / counts[pieces].sum()
        overall = sizes.sum() / counts.sum()
        return bool(overall / _ALIKE <= there <= overall * _ALIKE)

    def _bunch(self, name: str) -> slice | None:
        """The pieces that hold a class, strays aside, if they are half or less."""
        own = class_sum(self._counts, name)
        edges = self._rows.piece_rows
        total = edges[-1] - edges[0]
        so_far = own.cumsum()
        lower_quartile = edges[so_far.searchsorted(0.25 * so_far[-1])]
        upper_quartile = edges[so_far.searchsorted(0.75 * so_far[-1]) + 1]
        reach = _FENCE * (upper_quartile - lower_quartile)
        fenced = self._touching(lower_quartile - reach, upper_quartile + reach)
        held = fenced.start + own[fenced].nonzero()[0]

        first_row = edges[held[0]]
        last_row = edges[held[-1] + 1]
        fraction = (last_row - first_row) / total
        if fraction > 0.5:
            return None
        least = _LEAST_FRACTION
        if self._many_episodes and fraction * self._episodes < _LONE_EPISODES:
            least = max(least, _LEAST_EPISODES / self._episodes)
        margin = max(0, least - fraction) * total / 2
        return self._touching(first_row - margin, last_row + margin)

    def _touching(self, first_row: float, last_row: float) -> slice:
        """The pieces that have a row between those two."""
        edges = self._rows.piece_rows
        start = edges[1:].searchsorted(first_row, "right")
        return slice(int(start), int(edges[:-1].searchsorted(last_row)))
