"""What a figure is made of, before it has a size: rows of named panels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes


@dataclass(frozen=True)
class Panel:
    """One plot. `name` is what `figure(panel=...)` chooses it by.

    Panels of one name, such as those of several settings, get the same scales
    unless `own_scale` is set. One that is `on_request` is drawn only if named.
    """

    name: str
    draw: Callable[[Axes], object]
    own_scale: bool = False
    on_request: bool = False


@dataclass(frozen=True)
class Row:
    """Panels under one heading, side by side as far as the width allows."""

    heading: str
    panels: Sequence[Panel]


@dataclass(frozen=True)
class Layout:
    """A whole figure. `panel_inches` holds where the user gives no size."""

    rows: Sequence[Row]
    panel_inches: tuple[float, float] = (3.9, 3.3)
    heading: str = ""  # above all rows
