"""Credit for any gap, worked out from a recording's updates and its model.

A step's credit is its contribution · G. Without momentum G is ḡ, the gap's gradient
averaged along the optimizer step. With it, Gₖ = Fₖ ⊙ ḡₖ + (1 − Fₖ) ⊙ Gₖ₊₁, where F is
the dataset `spent` and G is 0 past the window's end; see `tmpb_probe.momentum`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.errors import Undefined
from tmpb_probe.momentum import sum_backwards
from tmpb_probe.parallel import ordered_map
from tmpb_probe.probes.core.gaps import Gap
from tmpb_probe.probes.core.networks import Model
from tmpb_probe.probes.core.slopes import Slopes
from tmpb_probe.probes.core.steps import Steps
from tmpb_probe.probes.core.wide import contributions

_UPDATE_ROUNDING = 1e-5  # of a sum of updates, which are stored in float32


@dataclass(frozen=True)
class Allocation:
    """How far each part of a window's training moved the gap within that window."""

    by_step: Array  # for each transition of the window
    other: Array  # what no row caused, at each transition of the window
    carry: float  # what rows before the window caused
    by_weight: Array  # of all three


@dataclass(frozen=True)
class _Leg:
    """Consecutive optimizer steps. The arrays are optimizer step × weight."""

    numbers: slice
    change: Array
    slope: Array  # ḡ
    worth: Array  # G
    spent: Array | None


@dataclass(frozen=True)
class _LegCredit:
    """A leg's part of the allocation."""

    steps: slice
    by_step: Array
    other: Array | float
    by_weight: Array


def allocate(steps: Steps, model: Model, gap: Gap) -> Allocation:
    """Share out the gap's change over a window."""
    steps.require_sizes()
    if "row_step" in steps.run:
        raise Undefined(
            "in minibatches, credit is kept only for what the Recorder watched; "
            "give it this quantity as watch="
        )
    contributions(steps.run)
    if steps.run.every > 1:
        raise Undefined("credit needs every update; record with --every 1")
    return _Allocator(steps, model, gap).allocate()


class _Allocator:
    """Walks the path of the weights a leg at a time; with momentum, backwards."""

    def __init__(self, steps: Steps, model: Model, gap: Gap) -> None:
        self._steps = steps
        self._run = steps.run
        network, self._columns = model.at(gap.states).narrowed()
        self._slopes = Slopes(network, gap.signs)
        self._has_momentum = "spent" in self._run
        self._start = self._run.weights_at(steps.first)[self._columns]
        self._end = self._run.weights_at(steps.last)[self._columns]
        self._retraced_end = self._end

    def allocate(self) -> Allocation:
        first_step = self._steps.rows.start
        by_step = np.empty(self._steps.starts[-1])
        other = np.zeros(len(by_step))
        by_weight = np.zeros(self._run.shapes["weights"][1])
        for part in self._leg_credits():
            place = slice(part.steps.start - first_step, part.steps.stop - first_step)
            by_step[place] = part.by_step
            other[place] = part.other
            by_weight[self._columns] += part.by_weight

        carry = 0.0
        if self._has_momentum and self._steps.first > 0:
            carry = by_weight.sum() - by_step.sum() - other.sum()
        after = self._after_last_step()
        other[-1] += after.sum()
        by_weight[self._columns] += after
        return Allocation(by_step, other, carry, by_weight)

    def _leg_credits(self) -> Iterator[_LegCredit]:
        paths = self._episode_paths if self._run.header.episodic else self._step_paths
        if not self._has_momentum:
            return ordered_map(lambda path: self._credit(self._leg(path)), paths())
        legs = ordered_map(self._leg, paths())
        return ordered_map(self._credit, _followed_backwards(legs))

    def _cut(self, start: int, stop: int) -> list[slice]:
        """Optimizer steps, as the legs in the order in which they are walked."""
        legs = list(spans(start, stop, 8 * self._run.shapes["weights"][1]))
        return legs[::-1] if self._has_momentum else legs

    def _read(self, name: str, rows: slice) -> Array:
        return self._run.read(name, rows).take(self._columns, axis=1)

    def _episode_paths(self) -> Iterator[tuple[slice, Array]]:
        """Each episode is an optimizer step, so the snapshots are the path."""

        def path(episodes: slice) -> tuple[slice, Array]:
            snapshots = slice(episodes.start, episodes.stop + 1)
            return episodes, self._read("weights", snapshots)

        return ordered_map(path, self._cut(self._steps.first, self._steps.last))

    def _step_paths(self) -> Iterator[tuple[slice, Array]]:
        """Each transition is an optimizer step, so its updates retrace the path."""
        legs = self._cut(self._steps.rows.start, self._steps.rows.stop)

        def updates() -> Iterator[Array]:
            return ordered_map(lambda rows: self._read("update", rows), legs)

        weights = self._start
        if not self._has_momentum:
            for rows, update in zip(legs, updates(), strict=True):
                path = np.concatenate([[weights], update]).cumsum(0)
                weights = self._retraced_end = path[-1]
                yield rows, path
            return

        weights = weights + sum(update.sum(0, float) for update in updates())
        self._retraced_end = weights
        for rows, update in zip(legs, updates(), strict=True):
            latest_first = np.concatenate([[weights], -update[::-1]]).cumsum(0)
            path = latest_first[::-1].copy()  # torch takes no reversed view
            weights = path[0]
            yield rows, path

    def _leg(self, numbered_path: tuple[slice, Array]) -> _Leg:
        numbers, path = numbered_path
        slope = self._slopes.along(path)
        spent = None
        if self._has_momentum:
            spent = self._read("spent", numbers).astype(float)
        return _Leg(numbers, np.diff(path, axis=0), slope, slope, spent)

    def _credit(self, leg: _Leg) -> _LegCredit:
        moved = leg.change * leg.slope
        if self._run.header.episodic:
            starts = self._run.episode_starts[leg.numbers.start : leg.numbers.stop + 1]
            steps = slice(starts[0], starts[-1])
            by_step = self._within_episodes(starts, leg.worth)
            return _LegCredit(steps, by_step, 0.0, moved.sum(0))

        by_step = moved.sum(1)
        other: Array | float = 0.0
        if "contribution" in self._run:
            by_step = np.vecdot(self._read("contribution", leg.numbers), leg.worth)
        if "other_update" in self._run:
            other = np.vecdot(self._read("other_update", leg.numbers), leg.slope)
        return _LegCredit(leg.numbers, by_step, other, moved.sum(0))

    def _within_episodes(self, starts: Array, worth: Array) -> Array:
        """The credits of the steps of consecutive episodes, given each episode's G."""

        def of_block(rows: slice, added: Array) -> Array:
            lengths = np.diff(starts.clip(rows.start, rows.stop))
            own_worth = worth.repeat(lengths, axis=0)
            added = added.take(self._columns, axis=1)
            return np.asarray(np.einsum("ij,ij->i", own_worth, added))

        steps = slice(starts[0], starts[-1])
        blocks = self._run.map_blocks(contributions(self._run), steps, of_block)
        return np.concatenate(list(blocks))

    def _after_last_step(self) -> Array:
        """By weight: what a user's loop trained after the last transition it gave."""
        rest = self._end - self._retraced_end
        rounding = _UPDATE_ROUNDING * np.abs(self._end - self._start).max()
        is_own_loop = self._run.header.own_loop
        at_the_end = self._steps.last == self._run.episodes
        if not (is_own_loop and at_the_end and np.abs(rest).max() > rounding):
            return np.zeros(len(rest))
        slope = self._slopes.along(np.array([self._retraced_end, self._end]))
        return np.asarray(rest * slope[0])


def _followed_backwards(legs: Iterable[_Leg]) -> Iterator[_Leg]:
    """Fill in G, for legs that come latest first."""
    later_worth: Array | float = 0.0
    for leg in legs:
        assert leg.spent is not None
        kept = 1 - leg.spent
        worth = leg.spent * leg.slope
        worth[-1] += kept[-1] * later_worth
        sum_backwards(worth, kept)
        later_worth = worth[0]
        yield replace(leg, worth=worth)
