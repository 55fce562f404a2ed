"""An optimizer's step as vectors over the weights, and whose momentum it spends."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tmpb_probe.agents.optimizer_rules import Rule
from tmpb_probe.agents.optimizer_steps import OptimizerStep
from tmpb_probe.agents.weights import Weights, norms
from tmpb_probe.arrays import Array


class Motion:
    """m ← decay ⊙ m + entry ⊙ g + other_entry, and Δw = scale ⊙ m + other_move.

    It starts as no step at all.
    """

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self.decay = np.ones(weights.count, weights.dtype)
        self.scale = np.zeros_like(self.decay)
        self.entry = np.zeros_like(self.decay)
        self.gradient = np.zeros_like(self.decay)
        self.other_entry = np.zeros_like(self.decay)
        self.other_move = np.zeros_like(self.decay)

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

            self.decay[span] = rule.decay
            self.scale[span] = scale
            self.entry[span] = rule.sign * entry
            self.gradient[span] = step.gradient[span]
            if rule.weight_decay:
                self.other_entry[span] += entry * rule.weight_decay * before
            if rule.shrink:
                self.other_move[span] = -rule.shrink * before
        if step.first_momentum is not None:
            self.other_entry += self.decay * step.first_momentum

    def include_plain(self, where: Array, move: Array) -> None:
        """Add a move that is its own gradient, for the weights of a mask."""
        np.copyto(self.decay, 0, where=where)
        np.copyto(self.scale, 1, where=where)
        np.copyto(self.entry, 1, where=where)
        np.copyto(self.gradient, move, where=where)

    def _runs(self, step: OptimizerStep) -> Iterator[tuple[slice, Rule]]:
        """Neighbouring parameters with one rule, joined."""
        runs: list[tuple[slice, Rule]] = []
        for index, rule in step.rules.items():
            span = self._weights.spans[index]
            if runs and runs[-1][0].stop == span.start and runs[-1][1] == rule:
                earlier, _ = runs.pop()
                span = slice(earlier.start, span.stop)
            runs.append((span, rule))
        return iter(runs)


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
        self._other += motion.entry * (motion.gradient - rows_gradient)
        self._other += motion.other_entry
        other_update = motion.scale * self._other + motion.other_move

        moved = end - start
        miss = norms(motion.scale * self._rows + other_update - moved)
        allowed = (0.01 + 32 * self._resolution) * norms(moved)
        wrong = miss > allowed and miss > allowed + self._resolution * norms(end)
        return Shares(carried, other_update, explained=not wrong)
