"""Runs of one setting, trained a block of episodes at a time."""

from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.architecture import LANES
from tmpb_probe.learning.backends import Backend
from tmpb_probe.learning.kernel.vectors import aligned_zeros
from tmpb_probe.learning.learner import Learner, Workspace
from tmpb_probe.learning.loop import DIVERGENCE_FACTOR, Runs, Survey
from tmpb_probe.learning.optimizers import optimizer_for
from tmpb_probe.learning.rules import rule_for
from tmpb_probe.learning.sinks import Silent
from tmpb_probe.settings import Settings
from tmpb_probe.tasks.base import Episodes

_NO_SINK = Silent()


class Trainer:
    """`first_weights` has a row for each run. With `every_error`, the RMS error is taken after each episode."""

    def __init__(
        self,
        settings: Settings,
        backend: Backend,
        first_weights: Array,
        every_error: bool = False,
    ) -> None:
        self.settings, self.backend = settings, backend
        length, count = backend.length, len(first_weights)
        self._memory = aligned_zeros(3 * length + LANES)
        self._weights, first, second, scalars = (
            self._memory[k * length : (k + 1) * length] for k in range(4)
        )
        self._first = first_weights
        self._rule = rule_for(settings)
        self._optimizer = optimizer_for(
            settings, backend.trained_count, first, second, scalars
        )

        truth = settings.task.true_values(settings.gamma)
        self.surveyed = (
            np.flatnonzero(np.isfinite(truth))
            if np.isfinite(truth).any()
            else np.arange(len(truth))
        )
        self.true_values = truth[self.surveyed]
        self._scored = self.true_values if every_error else np.empty(0)
        memory = np.zeros((count, len(self._memory)))
        memory[:, backend.weight_order] = first_weights
        values = np.zeros((count, len(self.surveyed)))
        self.runs = Runs(
            memory,
            np.full(count, DIVERGENCE_FACTOR),
            np.zeros(count, bool),
            values,
            np.zeros(count),
        )

    def train(self, episodes: Episodes, sink: Any = _NO_SINK) -> None:
        settings, length = self.settings, self.backend.length
        slots = int(np.diff(episodes.path_start).max()) + 1
        largest_direction = settings.clip / settings.lr if settings.clip else 0.0
        buffers = (
            aligned_zeros(length),
            aligned_zeros(length),
            np.zeros(slots),
            np.zeros(slots),
        )
        work = Workspace(self._weights, *buffers, largest_direction)
        learner = Learner(
            self.backend.model(episodes.observations, slots),
            self._optimizer,
            sink,
            work,
        )
        survey = Survey(self.surveyed + len(episodes.observations), self._scored)
        self.backend.run(self._rule, learner, self._memory, self.runs, episodes, survey)

    def failed(self) -> Array:
        """Which runs have diverged, if training ends here: the last update is checked too."""
        bounded = (np.abs(self.runs.values) <= self.runs.bound[:, None]).all(1)
        failed: Array = (
            self.runs.diverged | ~bounded | ~np.isfinite(self.runs.memory).all(1)
        )
        return failed

    def collapsed(self) -> Array:
        """Which runs have learned to give one value to states that differ."""
        values = self.runs.values
        with np.errstate(all="ignore"):
            flat = np.ptp(values, axis=1) <= 1e-12 * np.abs(values).max(1)
        differ = np.ptp(self.true_values) > 1e-9 * np.abs(self.true_values).max()
        moved = (self.runs.memory[:, self.backend.weight_order] != self._first).any(1)
        collapsed: Array = flat & differ & moved & ~self.failed()
        return collapsed

    def memory_orders(self) -> dict[str, Array]:
        """Where the weights, and each vector of the optimizer's state, lie in a run's memory."""
        order, length = self.backend.weight_order, self.backend.length
        orders = {
            "weights": order,
            "momentum": order + length,
            "second_moment": order + 2 * length,
        }
        if self.settings.opt == "rmsprop-global":
            orders["second_moment"] = np.full_like(order, 3 * length)
        return {
            name: at
            for name, at in orders.items()
            if name in ("weights", *self._optimizer._fields)
        }
