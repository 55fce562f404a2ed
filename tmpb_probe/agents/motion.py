"""An optimizer's step as vectors over the weights, and whose momentum it spends."""

from typing import NamedTuple

import numpy as np

from tmpb_probe.agents.optimizer_rules import Rule
from tmpb_probe.agents.optimizer_steps import OptimizerStep
from tmpb_probe.agents.weights import Weights, norm
from tmpb_probe.arrays import Array


class Motion:
    """m ← decay ⊙ m + entry ⊙ g + other_entry, and Δw = scale ⊙ m + other_move.

    It starts as no step at all. What is equal for all weights stays one number.
    """

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        zero = np.zeros((), weights.dtype)
        self.decay: Array = np.ones((), weights.dtype)
        self.scale: Array = zero
        self.entry: Array = zero
        self.gradient: Array = zero
        self.other_entry: Array = zero
        self.other_move: Array = zero

    def include(self, step: OptimizerStep) -> None:
        """Add a step, which must not share parameters with an earlier one."""
        for span, rule in self._runs(step):
            before = step.before.weights[span]
            scale: Array | float = -rule.rate
            entry: Array | float = rule.entry
            if rule.divides != "nothing":
                root = np.sqrt(step.second_moment[span] / rule.correction) + rule.eps
                if rule.divides == "rate":
                    scale = scale / root
                else:
                    entry = entry / root

            self.decay = self._with(self.decay, span, rule.decay)
            self.scale = self._with(self.scale, span, scale)
            self.entry = self._with(self.entry, span, rule.sign * entry)
            self.gradient = self._with(self.gradient, span, step.gradient[span])
            if rule.weight_decay:
                pull = entry * rule.weight_decay * before
                self.other_entry = self._with(self.other_entry, span, pull)
            if rule.shrink:
                pull = -rule.shrink * before
                self.other_move = self._with(self.other_move, span, pull)

    def include_plain(self, where: Array, move: Array) -> None:
        """Add a move that is its own gradient, for the weights of a mask."""
        self.decay = np.where(where, 0, self.decay)
        self.scale = np.where(where, 1, self.scale)
        self.entry = np.where(where, 1, self.entry)
        self.gradient = np.where(where, move, self.gradient)

    def inherit(self, momentum: Array | None) -> None:
        """Once all steps are included, add momentum from before the recording."""
        if momentum is not None:
            self.other_entry = self.other_entry + self.decay * momentum

    def _with(self, vector: Array, span: slice, entries: Array | float) -> Array:
        count = self._weights.count
        if span.stop - span.start == count:
            return np.asarray(entries, vector.dtype)
        if not vector.ndim:
            vector = np.full(count, vector)
        vector[span] = entries
        return vector

    def _runs(self, step: OptimizerStep) -> list[tuple[slice, Rule]]:
        """Neighbouring parameters with one rule, joined."""
        runs: list[tuple[slice, Rule]] = []
        for index, rule in step.rules.items():
            span = self._weights.spans[index]
            if runs and runs[-1][0].stop == span.start and runs[-1][1] == rule:
                earlier, _ = runs.pop()
                span = slice(earlier.start, span.stop)
            runs.append((span, rule))
        return runs


class Shares(NamedTuple):
    """Of one step."""

    carried: Array  # the momentum that earlier rows brought into it
    other_update: Array  # the part of Δw that belongs to no row
    explained: bool  # whether the weights moved as the rule says


class Momentum:
    """An optimizer's m, kept in two parts: the rows', and the rest."""

    def __init__(self, weights: Weights) -> None:
        self._rows = np.zeros(weights.count, weights.dtype)
        self._other = np.zeros_like(self._rows)
        self._resolution = weights.resolution

    def advance(
        self, motion: Motion, rows_gradient: Array, start: Array, end: Array
    ) -> Shares:
        """Take the step from `start` to `end`, with the rows' part of its gradient."""
        carried = motion.decay * self._rows
        self._rows = carried + motion.entry * rows_gradient
        self._other *= motion.decay
        self._other += motion.other_entry
        if rows_gradient is not motion.gradient:
            self._other += motion.entry * (motion.gradient - rows_gradient)
        other_update = motion.scale * self._other + motion.other_move

        moved = end - start
        miss = norm(motion.scale * self._rows + other_update - moved)
        allowed = (0.01 + 32 * self._resolution) * norm(moved)
        wrong = miss > allowed and miss > allowed + self._resolution * norm(end)
        return Shares(carried, other_update, explained=not wrong)
