"""Maps of signed numbers."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.text import Text

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core.table import text

# Without its darkest ends, so that black numbers can be read on all of it.
_COLOURS = ListedColormap(matplotlib.colormaps["PuOr_r"](np.linspace(0.2, 0.8, 255)))
_FAINTEST_LABELLED = 0.02  # of the largest cell
_MOST_LABELS = 200


def heat_map(ax: Axes, values: Array, limit: float = 0) -> None:
    """Row × column, with 0 white. By default the largest cell sets the scale."""
    limit = limit or _largest(values)
    image = ax.imshow(
        values,
        _COLOURS,
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        interpolation="nearest",
    )
    ax.figure.colorbar(image, ax=ax)


def label_cells(ax: Axes, values: Array) -> None:
    """Write each number that is not negligible into its cell."""
    if values.size > _MOST_LABELS:
        return
    for row, column in np.argwhere(
        np.abs(values) > _FAINTEST_LABELLED * _largest(values)
    ):
        words = text(values[row, column], 3).replace("-", "−")
        label = _CellLabel(column, row, words, ha="center", va="center", size="small")
        label.set_in_layout(False)
        ax.add_artist(label)


def _largest(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0


class _CellLabel(Text):
    """Drawn only if it fits its cell, which is known only once the layout is."""

    def draw(self, renderer: Any) -> None:
        corners = self.get_transform().transform([(0, 0), (1, 1)])
        width, height = np.abs(corners[1] - corners[0])
        box = self.get_window_extent(renderer)
        if box.width <= width and 0.8 * box.height <= height:
            super().draw(renderer)
