"""ḡ: a gap's gradient, averaged along each step of a path of weights."""

from dataclasses import dataclass

import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.probes.core.networks import Network

_MIDDLE = np.array([0.5])
_MIDPOINTS = (np.arange(4) + 0.5) / 4
_PIECES = 4
_MOST_CUTS = 12
_EXACT = 1e-6  # of a step's rise
_TOLERANCE = 3e-4  # the same
_LEAST_MISS = 1e-11
_ROUNDING = 1e-14  # of a value


@dataclass(frozen=True)
class _Segments:
    """Straight lines in weight space, along the first axis."""

    start: Array
    change: Array
    rise: Array  # of the gap, from start to end
    allowed: Array  # how far ḡ · change may miss the rise

    def points(self, chosen: slice | Array, fractions: Array) -> Array:
        """Fraction × segment × weight."""
        steps = fractions[:, None, None] * self.change[chosen]
        return np.asarray(self.start[chosen] + steps)

    def misses(self, slopes: Array) -> Array:
        """How far each ḡ · change is from the rise."""
        return np.asarray(
            np.abs(self.rise - np.einsum("ij,ij->i", slopes, self.change))
        )

    def only(self, chosen: Array) -> "_Segments":
        """Some of them."""
        parts = self.start, self.change, self.rise, self.allowed
        return _Segments(*(part[chosen] for part in parts))


class Slopes:
    """Averages the gradient of Σ signs · V(state) by the midpoint rule.

    Most steps are so short that their middle alone gives the gap's rise. The others
    get four points and, where those miss it too, as at a ReLU's kink, are cut up.
    """

    def __init__(self, network: Network, signs: Array) -> None:
        self._network = network
        self._signs = signs

    def gap(self, weights: Array) -> Array:
        """The gap at each weight vector, which lie along the last axis."""
        values = self._network.values(weights.reshape(-1, weights.shape[-1]))
        return np.asarray(values @ self._signs).reshape(weights.shape[:-1])

    def along(self, path: Array) -> Array:
        """ḡ between each row of weights and the next."""
        values = self._network.values(path)
        rise = np.diff(values @ self._signs)
        change = np.diff(path, axis=0)
        segments = _Segments(path[:-1], change, rise, _TOLERANCE * np.abs(rise))
        noise = max(_LEAST_MISS, _ROUNDING * np.abs(values).max())
        return self._refined(segments, noise, _MOST_CUTS)

    def _refined(self, segments: _Segments, noise: float, cuts_left: int) -> Array:
        slopes = self._mean_at(_MIDDLE, segments)
        exact = _EXACT * np.abs(segments.rise) + noise
        curved = np.flatnonzero(segments.misses(slopes) > exact)
        slopes[curved] = self._mean_at(_MIDPOINTS, segments.only(curved))
        if not cuts_left:
            return slopes
        rough = np.flatnonzero(segments.misses(slopes) > segments.allowed + noise)
        width = slopes.shape[1]
        for batch in spans(0, len(rough), 32 * _PIECES * width):
            pieces = self._cut(segments, rough[batch])
            by_piece = self._refined(pieces, noise, cuts_left - 1)
            slopes[rough[batch]] = by_piece.reshape(_PIECES, -1, width).mean(0)
        return slopes

    def _mean_at(self, fractions: Array, segments: _Segments) -> Array:
        slopes = np.empty_like(segments.start)
        count, width = slopes.shape
        for batch in spans(0, count, 32 * len(fractions) * width):
            points = segments.points(batch, fractions)
            gradients = self._network.gradient(points.reshape(-1, width), self._signs)
            slopes[batch] = gradients.reshape(points.shape).mean(0)
        return slopes

    def _cut(self, segments: _Segments, chosen: Array) -> _Segments:
        ends = segments.points(chosen, np.linspace(0, 1, _PIECES + 1))
        width = ends.shape[-1]
        return _Segments(
            start=ends[:-1].reshape(-1, width),
            change=np.diff(ends, axis=0).reshape(-1, width),
            rise=np.diff(self.gap(ends), axis=0).ravel(),
            allowed=np.tile(segments.allowed[chosen] / 2, _PIECES),
        )
