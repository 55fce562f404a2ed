"""The part of a run in which two classes can be compared fairly.

Updates shrink as training goes on, so a class that falls in one part of a run must be
compared with the steps of that part.
"""

from dataclasses import dataclass

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core.classes import codes_of
from tmpb_probe.probes.core.rows import Rows

# With fewer of both, chance alone may put a class into one half of a window.
_ENOUGH_EPISODES = 40
_ENOUGH_PEAKS = 20
_FENCE = 1.5  # Tukey's: this many interquartile ranges past a quartile lie the strays
_LEAST_FRACTION = 0.01  # of the rows, so that a lone peak has neighbours


@dataclass(frozen=True)
class Part:
    """Consecutive pieces of a window."""

    pieces: slice
    text: str = ""  # such as "episodes 0:40, where the peaks fall"; empty for them all


def fair_part(rows: Rows, counts: Array, other: str) -> Part:
    """Where to compare the peaks with another class. `counts` is code × piece."""
    found = {name: _part_of(rows, counts, name) for name in ("peak", other)}
    parts = {name: part for name, part in found.items() if part}
    if not parts:
        return Part(slice(None))

    start = max(part.start for part in parts.values())
    stop = min(part.stop for part in parts.values())
    pieces = slice(start, stop)
    if not all(counts[codes_of(name), pieces].any() for name in found):
        raise Undefined(
            f"the peaks and the {other} steps fall in different parts of the run"
        )
    first, last = rows.steps.in_episodes(rows.piece_steps[[start, stop]])
    what = "peaks" if "peak" in parts else "steady steps"
    episodes = f"episodes {np.floor(first):.0f}:{np.ceil(last):.0f}"
    if rows.steps.last - rows.steps.first < _ENOUGH_EPISODES:
        steps = rows.steps.rows.start + rows.piece_steps[[start, stop]]
        episodes = f"transitions {steps[0]}:{steps[1]}"
    return Part(pieces, f"{episodes}, where the {what} fall")


def _part_of(rows: Rows, counts: Array, name: str) -> slice | None:
    """The pieces that hold a class, strays aside, if they are half or less."""
    steps = rows.steps
    many_episodes = steps.last - steps.first >= _ENOUGH_EPISODES
    many_peaks = name == "peak" and steps.counts["peak"] >= _ENOUGH_PEAKS
    if not (many_episodes or many_peaks):
        return None

    own = counts[codes_of(name)].sum(0)
    edges = rows.piece_rows
    so_far = own.cumsum()
    quartiles = so_far.searchsorted(so_far[-1] * np.array([0.25, 0.75]))
    lower = edges[quartiles[0]]
    upper = edges[quartiles[1] + 1]
    reach = _FENCE * (upper - lower)
    within_fences = (edges[1:] > lower - reach) & (edges[:-1] < upper + reach)
    held = np.flatnonzero(within_fences & (own > 0))

    first_row = edges[held[0]]
    last_row = edges[held[-1] + 1]
    total = edges[-1] - edges[0]
    if 2 * (last_row - first_row) > total:
        return None
    margin = max(0, _LEAST_FRACTION * total - (last_row - first_row)) / 2
    inside = (edges[1:] > first_row - margin) & (edges[:-1] < last_row + margin)
    pieces = np.flatnonzero(inside)
    return slice(pieces[0], pieces[-1] + 1)
