"""Optimizer steps as vectors over the weights, and whose momentum they spend."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tmpb_probe.agents.changes import Changes, selection
from tmpb_probe.agents.optimizer_rules import Rule
from tmpb_probe.agents.optimizer_steps import OptimizerStep
from tmpb_probe.agents.weights import Weights, norms
from tmpb_probe.arrays import Array

# An optimizer's step, and the position of the change of the weights that it is part of.
PlacedStep = tuple[int, OptimizerStep]


class _Form(NamedTuple):
    """Neighbouring weights, and what their rule divides by the root."""

    start: int
    stop: int
    divides: str


class _Use(NamedTuple):
    """A rule, as one step applied it."""

    position: int
    step: OptimizerStep
    rule: Rule


class Motion:
    """m ← decay ⊙ m + entry ⊙ g + other_entry, and Δw = scale ⊙ m + other_move.

    Each is change × weight, or change × 1 where it is equal for all weights. The steps
    of one change must not share parameters, and weights that have none stand still.
    """

    def __init__(
        self, weights: Weights, count: int, steps: Sequence[PlacedStep]
    ) -> None:
        self._weights = weights
        self._count = count
        self.decay: Array = self._column(1)
        self.scale: Array = self._column(0)
        self.entry: Array = self._column(0)
        self.gradient: Array = self._column(0)
        self.other_entry: Array = self._column(0)
        self.other_move: Array = self._column(0)

        uses = defaultdict(list)
        for position, step in steps:
            for form, rule in self._runs(step):
                uses[form].append(_Use(position, step, rule))
        for form, alike in uses.items():
            self._include(form, alike)
        for position, step in steps:
            if step.first_momentum is not None:  # from before the recording
                self.other_entry = self._widened(self.other_entry)
                self.other_entry[position] += self.decay[position] * step.first_momentum
        self.gradient = self._widened(self.gradient)
        # These are held for long, and parameter groups seldom differ in them.
        self.decay = _narrowed(self.decay)
        self.entry = _narrowed(self.entry)

    def include_plain(self, where: Array, moves: Array) -> None:
        """Add moves that are their own gradient, for the weights of a mask."""
        self.decay = np.where(where, 0, self.decay)
        self.scale = np.where(where, 1, self.scale)
        self.entry = np.where(where, 1, self.entry)
        self.gradient = np.where(where, moves, self.gradient)

    def _include(self, form: _Form, uses: list[_Use]) -> None:
        span = slice(form.start, form.stop)
        positions = selection([use.position for use in uses], self._count)

        def setting(name: str) -> Array:
            by_step = [[getattr(use.rule, name)] for use in uses]
            return np.array(by_step, self._weights.dtype)

        def placed(entries: Array, into: Array) -> Array:
            """`into`, with these entries for the uses' changes and weights."""
            if isinstance(positions, slice) and form[:2] == (0, self._weights.count):
                return entries
            into = self._widened(into)
            into[positions, span] = entries
            return into

        scale = -setting("rate")
        entry = setting("entry")
        if form.divides != "nothing":
            root = np.array([use.step.second_moment[span] for use in uses])
            root /= setting("correction")
            np.sqrt(root, out=root)
            root += setting("eps")
            if form.divides == "rate":
                scale = scale / root
            else:
                entry = entry / root

        gradient = np.array([use.step.gradient[span] for use in uses])
        self.decay = placed(setting("decay"), self.decay)
        self.scale = placed(scale, self.scale)
        self.entry = placed(setting("sign") * entry, self.entry)
        self.gradient = placed(gradient, self.gradient)
        if any(use.rule.weight_decay or use.rule.shrink for use in uses):
            before = np.array([use.step.before.weights[span] for use in uses])
            pull = entry * setting("weight_decay") * before
            self.other_entry = placed(pull, self.other_entry)
            self.other_move = placed(-setting("shrink") * before, self.other_move)

    def _column(self, value: float) -> Array:
        return np.full((self._count, 1), value, self._weights.dtype)

    def _widened(self, vectors: Array) -> Array:
        if vectors.shape[1] == self._weights.count:
            return vectors
        return vectors.repeat(self._weights.count, axis=1)

    def _runs(self, step: OptimizerStep) -> list[tuple[_Form, Rule]]:
        """Neighbouring parameters with one rule, joined."""
        runs: list[tuple[slice, Rule]] = []
        for index, rule in step.rules.items():
            span = self._weights.spans[index]
            if runs and runs[-1][0].stop == span.start and runs[-1][1] == rule:
                earlier, _ = runs.pop()
                span = slice(earlier.start, span.stop)
            runs.append((span, rule))
        return [(_Form(run.start, run.stop, rule.divides), rule) for run, rule in runs]


def _narrowed(vectors: Array) -> Array:
    if (vectors == vectors[:, :1]).all():
        return vectors[:, :1].copy()
    return vectors


class Shares(NamedTuple):
    """Of some changes. Arrays are change × weight."""

    carried: Array  # the momentum that earlier rows brought into each
    other_update: Array  # the part of Δw that belongs to no row
    explained: bool  # whether the weights always moved as the rule says


class Momentum:
    """An optimizer's m, kept in two parts: the rows', and the rest."""

    def __init__(self, weights: Weights) -> None:
        self._rows = np.zeros(weights.count, weights.dtype)
        self._other = np.zeros_like(self._rows)
        self._resolution = weights.resolution

    def advance(self, changes: Changes, motion: Motion, rows_gradient: Array) -> Shares:
        """Make these changes, given the rows' part of their gradients."""
        rows = motion.entry * rows_gradient
        carried = _sum_forwards(rows, motion.decay, self._rows)
        self._rows = rows[-1].copy()

        other = motion.gradient - rows_gradient
        other *= motion.entry
        other += motion.other_entry
        _sum_forwards(other, motion.decay, self._other)
        self._other = other[-1].copy()
        other_update = np.multiply(motion.scale, other, out=other)
        other_update += motion.other_move

        miss = np.multiply(motion.scale, rows, out=rows)
        miss += other_update
        miss -= changes.moves
        allowed = (0.01 + 32 * self._resolution) * norms(changes.moves)
        allowed += self._resolution * norms(changes.ends)
        wrong = norms(miss) > allowed
        return Shares(carried, other_update, explained=not wrong.any())


def _sum_forwards(terms: Array, decay: Array, earlier: Array) -> Array:
    """In place: Xₖ = termsₖ + decayₖ ⊙ Xₖ₋₁. Returns what each got from earlier."""
    carried = np.empty_like(terms)
    for term, kept, brought in zip(terms, decay, carried, strict=True):
        term += np.multiply(kept, earlier, out=brought)
        earlier = term
    return carried
