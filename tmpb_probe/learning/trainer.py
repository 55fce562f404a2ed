"""Runs of one setting, trained a block of episodes at a time."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tmpb_probe.arrays import Array, all_equal
from tmpb_probe.learning.backends import Backend
from tmpb_probe.learning.choice import GreedyChoice, NoChoice
from tmpb_probe.learning.course import NO_GAMBLES, Course
from tmpb_probe.learning.interventions import step_scales, true_next_values
from tmpb_probe.learning.kernel.vectors import aligned_zeros
from tmpb_probe.learning.layout import LANES
from tmpb_probe.learning.learner import Learner, Length, Workspace
from tmpb_probe.learning.loop import DIVERGENCE_FACTOR, Runs, Schedule, Survey, loop
from tmpb_probe.learning.luck import run_keys
from tmpb_probe.learning.optimizers import Sgd, optimizer_for
from tmpb_probe.learning.rules import rule_for
from tmpb_probe.learning.sinks import Silent, Sink
from tmpb_probe.parallel import check_stop
from tmpb_probe.settings import Settings
from tmpb_probe.tasks.base import Episodes, Task
from tmpb_probe.tasks.gambles import Gambles

_SECONDS_A_CALL = 0.25  # Ctrl-C waits for compiled code


class OwnRewards(NamedTuple):
    """In place of a table's rewards. The two arrays are run × state."""

    reward: Array
    true_values: Array
    gambles: Gambles | None


def run_seconds(settings: Settings, length: int, recorded: bool = False) -> float:
    """Roughly how long one run takes, with `length` weights."""
    steps = settings.task.typical_steps
    online = settings.rule == "td-lambda"
    if settings.module is not None:
        return settings.episodes * 2e-4 * (steps if online else 1 + steps / 50)
    passes_over_weights = steps if online or settings.clip else steps / 5
    seconds_a_pass = length * (2e-10 if settings.opt == "sgd" else 7e-10)
    recording = 1e-6 * steps if recorded else 0
    return settings.episodes * (passes_over_weights * seconds_a_pass + recording)


class Trainer:
    """One run for each seed. `first_weights` has a row for each.

    `surveyed` lists the states of `runs.values`: those with a true value, or else all.
    In a task without doors, their RMS error is summed after every episode.
    """

    def __init__(
        self,
        settings: Settings,
        backend: Backend,
        first_weights: Array,
        seeds: Sequence[int],
        own_rewards: OwnRewards | None = None,
    ) -> None:
        self._settings = settings
        self._backend = backend
        self._first_weights = first_weights
        self._seeds = seeds
        self._own_rewards = own_rewards
        self.episodes_done = 0

        length = backend.length
        self._memory = aligned_zeros(3 * length + LANES)
        self._weights, *state = (self._memory[k * length :][:length] for k in range(4))
        self._optimizer = optimizer_for(settings, backend.trained_count, *state)

        if own_rewards:
            self._truth = own_rewards.true_values
        else:
            self._truth = _true_values(settings.task, settings.gamma)[None]
        known = np.isfinite(self._truth[0])
        self.surveyed = np.flatnonzero(known if known.any() else ~known)
        self.true_values = self._truth[:, self.surveyed]

        count = len(seeds)
        self.runs = Runs(
            key=run_keys(seeds),
            memory=np.zeros((count, len(self._memory))),
            bound=np.full(count, DIVERGENCE_FACTOR),
            diverged=np.zeros(count, bool),
            chosen=np.zeros((count, len(settings.task.doors)), np.int64),
            values=np.zeros((count, len(self.surveyed))),
            first_error=np.zeros(count),
            last_error=np.zeros(count),
            error_sum=np.zeros(count),
        )
        self.runs.memory[:, backend.weight_order] = first_weights

    def train(
        self,
        episodes: Episodes,
        sink: Sink | None = None,
        pauses: Sequence[int] = (),
        at_pause: Callable[[], None] = lambda: None,
    ) -> None:
        """Train on a block, and call `at_pause` after each listed count of episodes."""
        survey = self._survey(len(episodes.observations))
        longest = int((episodes.path_start[1:] - episodes.path_start[:-1]).max())
        most_states = longest + 1
        if not self._settings.task.doors:  # the survey is one group
            most_states = max(most_states, len(self.surveyed))
        learner = self._learner(episodes, most_states, sink)
        course = self._course(episodes, longest)
        rule = rule_for(self._settings)

        first = self.episodes_done
        for stop in self._stops(first, first + episodes.order.shape[1], pauses):
            check_stop()
            order = episodes.order[:, self.episodes_done - first : stop - first]
            schedule = Schedule(
                first_number=self.episodes_done,
                order=np.ascontiguousarray(order),
                choice=self._choice(),
                last_walker=np.full(len(episodes.path_start), -1),
            )
            self._backend.call(
                loop, rule, learner, self._memory, self.runs, schedule, course, survey
            )
            self.episodes_done = stop
            if stop in pauses:
                at_pause()

    def diverged(self) -> Array:
        """Which runs have diverged. The latest update is checked too."""
        runs = self.runs
        bounded = (np.abs(runs.values) <= runs.bound[:, None]).all(axis=1)
        finite = np.isfinite(runs.memory).all(axis=1)
        diverged: Array = runs.diverged | ~bounded | ~finite
        return diverged

    def collapsed(self) -> Array:
        """Which runs give one value to states whose true values differ.

        A table that is still at 0 does so too, but has only not learned yet.
        """
        collapsed = all_equal(self.runs.values)
        if collapsed.any():
            collapsed &= np.isfinite(self.true_values).all()
            collapsed &= ~all_equal(self.true_values)
            weights = self.runs.memory[:, self._backend.weight_order]
            collapsed &= (weights != self._first_weights).any(axis=1)
            collapsed &= ~self.diverged()
        return collapsed

    def memory_orders(self) -> dict[str, Array]:
        """Where the weights, and the optimizer's moments, lie in a run's memory."""
        order = self._backend.weight_order
        length = self._backend.length
        orders = {"weights": order}
        if "momentum" in self._optimizer._fields:
            orders["momentum"] = order + length
        if self._settings.opt == "rmsprop-global":
            orders["second_moment"] = np.full_like(order, 3 * length)
        elif "second_moment" in self._optimizer._fields:
            orders["second_moment"] = order + 2 * length
        return orders

    def _stops(self, first: int, last: int, pauses: Sequence[int]) -> list[int]:
        """After which episodes the loop returns."""
        seconds = len(self._seeds) * run_seconds(self._settings, self._backend.length)
        stride = max(1, int(self._settings.episodes * _SECONDS_A_CALL / seconds))
        stops = {*range(first + 2 * stride, last, stride), last}
        stops |= {pause for pause in pauses if first < pause < last}
        return sorted(stops)

    def _learner(
        self, episodes: Episodes, most_states: int, sink: Sink | None
    ) -> Learner:
        length = self._backend.length
        return Learner(
            model=self._backend.model(self._seeds, episodes.observations, most_states),
            optimizer=self._optimizer,
            sink=Silent() if sink is None else sink,
            work=Workspace(
                length=Length(length),
                weights=self._weights,
                direction=aligned_zeros(length),
                scratch=aligned_zeros(length),
                pair=np.zeros(2, np.int64),
                values=np.zeros(most_states),
                coefficients=np.zeros(most_states),
                factors=np.zeros(most_states),
            ),
            plain_sgd=isinstance(self._optimizer, Sgd),
            largest_direction=(self._settings.clip or 0.0) / self._settings.lr,
        )

    def _course(self, episodes: Episodes, longest: int) -> Course:
        reward = episodes.reward[None]
        gambles = self._settings.task.gambles
        if self._own_rewards:
            reward = self._own_rewards.reward
            gambles = self._own_rewards.gambles
        return Course(
            path_start=episodes.path_start,
            state=episodes.state,
            next_state=episodes.next_state,
            reward=reward,
            scale=step_scales(self._settings, episodes),
            true_next=true_next_values(self._settings, episodes, self._truth),
            gambles=gambles or NO_GAMBLES,
            visited=np.zeros(longest + 1, episodes.state.dtype),
            drawn=np.zeros(longest),
        )

    def _choice(self) -> NoChoice | GreedyChoice:
        task = self._settings.task
        if self._settings.explore == 1 or not task.doors:
            return NoChoice()
        worth = np.zeros(len(task.doors))
        return GreedyChoice(self._settings.explore, task.watched_states(), worth)

    def _survey(self, unlisted: int) -> Survey:
        task = self._settings.task
        truth = self.true_values[0]
        first_states = task.watched_states() if task.doors else [0]
        return Survey(
            states=self.surveyed + unlisted,
            group_start=np.concatenate([first_states, [len(truth)]]),
            true_values=np.ascontiguousarray(truth),
            every_episode=not task.doors and not math.isnan(truth[0]),
        )


@lru_cache(maxsize=64)  # the cells of a sweep ask the same again and again
def _true_values(task: Task, gamma: float) -> Array:
    return task.true_values(gamma)
