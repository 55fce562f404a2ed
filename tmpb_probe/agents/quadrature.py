"""Averaging a gradient along changes of the weights, across the kinks of ReLUs."""

from typing import NamedTuple

import numpy as np

from tmpb_probe.agents.changes import Changes
from tmpb_probe.arrays import Array

# A stretch is halved until the gradient's change across it, times its length, is this
# part of the gradient. That brackets a ReLU's kink, where a fixed rule would miss it.
_TOLERANCE = 0.004
_MAX_HALVINGS = 10


class _Stretch(NamedTuple):
    """A part of one change, from this fraction of it, with its ends' gradients."""

    change: int
    start: float
    first: Array
    last: Array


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

        def effects(gradients: Array) -> Array:
            return np.asarray(np.vecdot(np.abs(gradients), self._reaches[:, None]))

        self._allowed = max(_TOLERANCE, 4 * resolution) * effects(self.means)
        is_rough = (effects(last - first) > self._allowed).any(1)
        self._rough = [
            _Stretch(change, 0.0, first[change], last[change])
            for change in np.flatnonzero(is_rough).tolist()
        ]

    @property
    def has_rough_stretches(self) -> bool:
        """Whether `means` still needs the gradients at their `middles`."""
        return bool(self._rough) and self._length > 2**-_MAX_HALVINGS

    def middles(self) -> tuple[Array, Array]:
        """Each rough stretch's change, and the weights at its middle."""
        starts, _, moves, _ = self._changes
        weights = np.empty((len(self._rough), moves.shape[1]), moves.dtype)
        for middle, stretch in zip(weights, self._rough, strict=True):
            fraction = stretch.start + self._length / 2
            np.multiply(moves[stretch.change], fraction, out=middle)
            middle += starts[stretch.change]
        return np.array([stretch.change for stretch in self._rough]), weights

    def refine(self, middles: Array) -> None:
        """Correct the means by the gradients at the middles."""
        length = self._length
        half = self._length = length / 2
        stretches = self._rough
        self._rough = []
        differences = np.empty((3, *middles.shape[1:]), middles.dtype)
        left, right, bend = differences
        lengths = np.array([[half], [half], [length]])

        for (change, start, first, last), middle in zip(stretches, middles, strict=True):
            np.subtract(middle, first, out=left)
            np.subtract(last, middle, out=right)
            np.subtract(right, left, out=bend)
            effects = np.vecdot(np.abs(differences), self._reaches[change])
            matters = (lengths * effects > self._allowed[change]).any(1)
            left_is_rough, right_is_rough, is_kinked = matters.tolist()

            # One trapezoid becomes two, or Simpson's rule where the bend is slight.
            bend *= length / (4 if is_kinked else 3)
            self.means[change] -= bend
            if is_kinked and left_is_rough:
                self._rough.append(_Stretch(change, start, first, middle))
            if is_kinked and right_is_rough:
                self._rough.append(_Stretch(change, start + half, middle, last))
