"""Averaging a gradient along changes of the weights, across the kinks of ReLUs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tmpb_probe.agents.changes import Changes, effects
from tmpb_probe.arrays import Array

# A stretch is halved until the gradient's change across it, times its length, is this
# part of the gradient. That brackets a ReLU's kink, where a fixed rule would miss it.
_TOLERANCE = 0.004
_MAX_HALVINGS = 10
# Asking for gradients at all costs about as much as this many bytes of them. So a few
# small stretches ask at once for the points that their next halvings may need.
_CHEAP_BYTES = 700_000
_POINTS_AHEAD = (7, 3)


class _Stretch(NamedTuple):
    """A part of one change, from this fraction of it, with its ends' gradients."""

    change: int
    start: float
    first: Array
    last: Array
    inside: Array = np.empty(0)  # the gradients at 2ⁿ − 1 even points, once known


class Quadrature:
    """Begins with trapezoids, and halves all rough stretches at once.

    Gradients are change × watch × weight. Each weight counts by how far it moves.
    """

    def __init__(
        self, changes: Changes, first: Array, last: Array, resolution: float
    ) -> None:
        self.means = first + last
        self.means /= 2
        self._changes = changes
        self._reaches = np.abs(changes.moves)
        self._length = 1.0  # of every rough stretch

        whole = effects(np.abs(self.means), self._reaches)
        self._allowed = max(_TOLERANCE, 4 * resolution) * whole
        across = effects(np.abs(last - first), self._reaches)
        is_rough = (across > self._allowed).any(1)
        self._rough = [
            _Stretch(change, 0.0, first[change], last[change])
            for change in np.flatnonzero(is_rough).tolist()
        ]

    @property
    def has_rough_stretches(self) -> bool:
        """Whether `means` still needs the gradients at some `points`."""
        return bool(self._rough) and self._length > 2**-_MAX_HALVINGS

    def points(self) -> tuple[Array, Array]:
        """Points inside the rough stretches: each one's change, and its weights."""
        moves = self._changes.moves
        affordable = _CHEAP_BYTES / (len(self._rough) * moves[0].nbytes)
        count = next((n for n in _POINTS_AHEAD if n <= affordable), 1)
        offsets = np.arange(1, count + 1, dtype=moves.dtype)[:, None]
        offsets *= self._length / (count + 1)

        weights = np.empty((len(self._rough), count, moves.shape[1]), moves.dtype)
        for inside, stretch in zip(weights, self._rough, strict=True):
            np.multiply(stretch.start + offsets, moves[stretch.change], out=inside)
            inside += self._changes.starts[stretch.change]
        changes = np.repeat([stretch.change for stretch in self._rough], count)
        return changes, weights.reshape(len(changes), -1)

    def refine(self, gradients: Array) -> None:
        """Correct the means by the gradients at the latest `points`."""
        by_stretch = gradients.reshape(len(self._rough), -1, *gradients.shape[1:])
        self._rough = [
            stretch._replace(inside=inside)
            for stretch, inside in zip(self._rough, by_stretch, strict=True)
        ]
        while self.has_rough_stretches and len(self._rough[0].inside):
            self._rough = [half for one in self._rough for half in self._halve(one)]
            self._length /= 2

    def _halve(self, stretch: _Stretch) -> Iterator[_Stretch]:
        """Correct its change's mean, and yield the halves that are still rough."""
        change, start, first, last, inside = stretch
        centre = len(inside) // 2
        middle = inside[centre]
        differences = np.empty((3, *middle.shape), middle.dtype)
        left, right, bend = differences
        np.subtract(middle, first, out=left)
        np.subtract(last, middle, out=right)
        np.subtract(right, left, out=bend)

        across = effects(np.abs(differences), self._reaches[change, None])
        lengths = self._length * np.array([[0.5], [0.5], [1]])
        matters = (lengths * across > self._allowed[change]).any(1)
        left_is_rough, right_is_rough, is_kinked = matters.tolist()

        # One trapezoid becomes two, or Simpson's rule where the bend is slight.
        bend *= self._length / (4 if is_kinked else 3)
        self.means[change] -= bend
        if is_kinked and left_is_rough:
            yield _Stretch(change, start, first, middle, inside[:centre])
        if is_kinked and right_is_rough:
            halfway = start + self._length / 2
            yield _Stretch(change, halfway, middle, last, inside[centre + 1 :])
