"""Where the values of a sweep's axis lie on the page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import MaxNLocator

from tmpb_probe.arrays import Array
from tmpb_probe.probes.figures.marks import FEWEST_FOR_A_CURVE, name_ticks
from tmpb_probe.probes.figures.style import shortened
from tmpb_probe.probes.paper.zone import position

# How many times the widest gap between values may exceed the narrowest.
_UNEVEN_CELLS = 1.5
_UNEVEN_CURVE = 5
_MOST_TICKS = 6


@dataclass(frozen=True)
class SweepAxis:
    """Numbers lie where they belong. Words, and numbers too uneven for that, are
    spaced evenly."""

    title: str
    order: Array  # indices into the sweep's axis, from left to right
    labels: list[str]
    places: Array
    to_scale: bool
    words: bool

    @staticmethod
    def of(name: str, values: Sequence[Any], as_cells: bool) -> "SweepAxis":
        """`as_cells` says that each value will be drawn as a cell of a map."""
        words = any(isinstance(value, str) for value in values)
        ranks = np.arange(len(values), dtype=float)
        numbers = ranks
        if not words:
            numbers = np.array([position(value) for value in values], float)
        order = np.argsort(numbers)
        to_scale = not words and _is_even_enough(name, numbers[order], as_cells)
        return SweepAxis(
            title="λ" if name == "lambda" else name.replace("_", " "),
            order=order,
            labels=[_label(values[k]) for k in order],
            places=numbers[order] if to_scale else ranks,
            to_scale=to_scale,
            words=words,
        )

    def mark(self, axis: Axis) -> None:
        """Title an axis, and tick its values if they are few or not to scale."""
        axis.set_label_text(self.title)
        if self.to_scale and len(self.places) >= FEWEST_FOR_A_CURVE:
            if (self.places % 1 == 0).all():
                axis.set_major_locator(
                    MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True)
                )
            return
        stride = math.ceil(len(self.places) / _MOST_TICKS)
        if self.words and len(self.places) <= 4 * _MOST_TICKS:
            stride = 1
        labels = self.labels[::stride]
        if isinstance(axis, XAxis):
            name_ticks(axis.axes, self.places[::stride], labels)
        else:
            axis.set_ticks(self.places[::stride], labels)


def _is_even_enough(name: str, numbers: Array, as_cells: bool) -> bool:
    gaps = np.diff(numbers)
    if not len(gaps) or not np.isfinite(gaps).all():
        return False
    if as_cells:
        return bool(gaps.max() <= _UNEVEN_CELLS * gaps.min())
    if name in ("lambda", "gamma") and len(numbers) >= FEWEST_FOR_A_CURVE:
        return True
    return bool(gaps.max() <= _UNEVEN_CURVE * gaps.min())


def _label(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, float):
        return f"{value:.10g}"
    return shortened(str(value), 20)
