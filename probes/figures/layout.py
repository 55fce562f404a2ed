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
    setting: str = ""  # what tells it from other rows, in brief

    @property
    def alike(self) -> bool:
        """Whether there are several panels, all of one kind. They share a legend."""
        return len(self.panels) > 1 and len({panel.name for panel in self.panels}) == 1


@dataclass(frozen=True)
class Layout:
    """A whole figure. `panel_inches` is without legends, and yields to the user."""

    rows: Sequence[Row]
    panel_inches: tuple[float, float] = (3.9, 2.9)
    heading: str = ""  # above all rows
