"""Tasks in which each episode goes through one door, and walks its rewards in turn."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.seeds import uniforms
from tmpb_probe.tasks.base import TERMINAL, Episodes, Task, one_hot, refuse_large
from tmpb_probe.tasks.contrast import contrast_of, without_rounding
from tmpb_probe.tasks.facts import Contrast, RewardLevels, TaskFacts
from tmpb_probe.tasks.gambles import (
    Gamble,
    Reward,
    checked_reward,
    expected,
    outcomes_of,
    packed,
)
from tmpb_probe.tasks.reward_controls import changed_door
from tmpb_probe.tasks.step_choice import StepChoice

MAX_STATES = 100_000


class RewardTable(Task):
    """Doors and their rewards. States are numbered door by door, step by step.

    `table` has each door's cells, which may be gambles, and `reward` has each state's
    expected reward.
    """

    named_peak: int | None = None  # the peak's state, where the task itself names one
    _original: "RewardTable | None" = None  # the table that this one is a variant of

    def __init__(
        self, name: str, table: Mapping[Any, Any], from_command: bool = False
    ) -> None:
        self.name = name
        self.from_command = from_command
        self.table = _checked(table)
        self.doors = tuple(self.table)
        self.lengths = [len(rewards) for rewards in self.table.values()]
        self.path_start = np.cumsum([0, *self.lengths])
        self.state_count = sum(self.lengths)
        self.state_door = np.repeat(np.arange(len(self.doors)), self.lengths)
        self.state_t = np.arange(self.state_count) - self.path_start[self.state_door]
        self._cells = [cell for cells in self.table.values() for cell in cells]
        self.reward = np.array([expected(cell) for cell in self._cells])
        self.gambles = packed(self._cells)

    @property
    def typical_steps(self) -> float:
        """The mean length of a door."""
        return self.state_count / len(self.doors)

    def observations(self, encoding: str) -> Array:
        """State × input: the door and the step, each one-hot or as one number."""
        if encoding == "one-hot":
            return one_hot(self.state_count)
        door = self.state_door[:, None]
        t = self.state_t[:, None]
        if encoding == "door-count":
            return np.hstack([door, t], dtype=float)
        longest = max(self.lengths)
        if encoding == "door-time":
            refuse_large(self.state_count, len(self.doors) + longest)
            door = door == np.arange(len(self.doors))
        else:
            refuse_large(self.state_count, 1 + longest)
        return np.hstack([door, t == np.arange(longest)], dtype=float)

    def true_values(self, gamma: float) -> Array:
        """Each state's expected return. Equal doors get exactly the same value."""
        values = self.reward.copy()
        for state in np.flatnonzero(self.state_t)[::-1]:
            values[state - 1] += gamma * values[state]
        starts = self.watched_states()
        sizes = np.add.reduceat(self._largest * gamma**self.state_t, starts)
        values[starts] = without_rounding(values[starts], sizes)
        return values

    def episodes(self, seeds: Sequence[int], count: int) -> Iterator[Episodes]:
        """Doors drawn uniformly. The trainer draws the gambles' outcomes."""
        state = np.arange(self.state_count)
        next_state = state + 1
        next_state[self.path_start[1:] - 1] = TERMINAL
        unlisted = np.empty((0, 0))
        for span in spans(0, count, 8 * len(seeds) + 64):
            draws = uniforms(seeds, "episodes", span.start, span.stop)
            order = (draws * len(self.doors)).astype(np.int64)
            yield Episodes(
                order, self.path_start, state, next_state, self.reward, unlisted
            )

    def watched_states(self) -> Array:
        """Each door's first state."""
        return self.path_start[:-1]

    def check_steps(self, text: str) -> None:
        """Refuse STEPS that name a door or a step that does not exist."""
        StepChoice.parse(text, self.doors, self.lengths)

    def states_of(self, text: str) -> Array:
        """Whether STEPS names each state."""
        choice = StepChoice.parse(text, self.doors, self.lengths)
        return choice.mask(self.state_door, self.state_t)

    def largest_states(self) -> Array:
        """The numbers of the states that may pay the largest |reward|."""
        return np.flatnonzero(self._largest == self._largest.max())

    def peak_states(self) -> Array:
        """Whether each state is the named peak, or else pays the largest |reward|."""
        peaks = np.zeros(self.state_count, bool)
        if self.named_peak is not None:
            peaks[self.named_peak] = True
            return peaks
        levels = self._levels()
        if levels.largest <= levels.median:
            raise Undefined(
                f"{self.name} has no peak: half its rewards or more are of the "
                f"largest size, {levels.largest:g}"
            )
        peaks[self.largest_states()] = True
        return peaks

    def contrast(self, gamma: float) -> Contrast | None:
        """The doors whose gap is explained. A variant keeps those of its original."""
        if self._original is not None:
            return self._original.contrast(gamma)
        if len(self.doors) < 2:
            return None
        worth = self.true_values(gamma)[self.watched_states()]
        return contrast_of(self.state_door, self._largest, worth)

    def with_rewards(self, door: int | str, rewards: Sequence[Any]) -> "RewardTable":
        """A variant with other rewards behind one door, given by name or by number."""
        name = door if isinstance(door, str) else self.doors[door]
        variant = RewardTable(
            f"{self.name} (other rewards)", {**self.table, name: rewards}
        )
        variant._original = self
        return variant

    def changed(self, control: str, gamma: float) -> "RewardTable":
        """The variant under `flat`, `spread`, `no-end` or `peak-at-K`."""
        peaks = self.largest_states().tolist()
        if self.named_peak is not None:
            peaks = [self.named_peak]
        if len(peaks) > 1:
            raise Undefined(
                f"the control {control} needs a single largest |reward|, and this "
                f"table has {len(peaks)}"
            )
        door = int(self.state_door[peaks[0]])
        step = int(self.state_t[peaks[0]])
        after = changed_door(control, self.table[self.doors[door]], step, gamma)
        variant = self.with_rewards(door, after.rewards)
        variant.name = f"{self.name} ({control})"
        if self.named_peak is not None and after.peak is not None:
            variant.named_peak = int(self.path_start[door]) + after.peak
        return variant

    def contents(self) -> Any:
        """The doors and their cells."""
        return [
            (door, [c.outcomes if isinstance(c, Gamble) else c for c in cells])
            for door, cells in self.table.items()
        ]

    def facts(self, gamma: float) -> TaskFacts:
        """Also the contrast, the levels of the rewards and the named peak."""
        return replace(
            super().facts(gamma),
            contrast=self.contrast(gamma),
            levels=self._levels(),
            named_peak=self.named_peak,
        )

    def datasets(self) -> dict[str, Array]:
        """Each state's door, step and expected reward."""
        return {
            "state_door": self.state_door,
            "state_t": self.state_t,
            "state_reward": self.reward,
        }

    @cached_property
    def _largest(self) -> Array:
        """The largest |reward| that each state may pay."""
        return np.array([abs(outcomes_of(cell)[0].amount) for cell in self._cells])

    def _levels(self) -> RewardLevels:
        outcomes = [outcome for cell in self._cells for outcome in outcomes_of(cell)]
        outcomes.sort(key=lambda outcome: abs(outcome.amount))
        weight_so_far = np.cumsum([outcome.chance for outcome in outcomes])
        # The upper of two middle outcomes is the median, whatever the rounding.
        past_half = weight_so_far > self.state_count / 2 + 1e-9
        median = outcomes[past_half.argmax()]
        return RewardLevels(abs(outcomes[-1].amount), abs(float(median.amount)))


def is_list(cells: Any) -> bool:
    """Whether a door's cells have an order, as in a list, an array or a Series."""
    if isinstance(cells, str | bytes | Mapping | Set) or getattr(cells, "ndim", 1) == 0:
        return False
    return hasattr(cells, "__len__")


def _checked(table: Mapping[Any, Any]) -> dict[str, tuple[Reward, ...]]:
    if not table or len({str(door) for door in table}) < len(table):
        raise BadInput(
            "a reward table needs at least one door, and a different name for each"
        )
    for door, cells in table.items():
        if not is_list(cells) or not len(cells):
            raise BadInput(
                f"door {door!r} needs a list of one reward or more, not {cells!r}"
            )
    states = sum(map(len, table.values()))
    if states > MAX_STATES:
        raise BadInput(
            f"the reward table has {states:,} rewards; the limit is {MAX_STATES:,}"
        )
    return {
        str(door): tuple(
            checked_reward(f"door {door!r}, step {step}", cell)
            for step, cell in enumerate(cells, start=1)
        )
        for door, cells in table.items()
    }
