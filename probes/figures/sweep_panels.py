"""The panels of one part of a sweep: its cells along one axis, or two."""

from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core.preference import VOID_FRACTION, Tally
from tmpb_probe.probes.core.table import settings_text
from tmpb_probe.probes.figures.marks import (
    band,
    door_curves,
    edges,
    shade,
    zone_key,
)
from tmpb_probe.probes.figures.scales import include, log_if_wide
from tmpb_probe.probes.figures.style import GREY, colours_of
from tmpb_probe.probes.figures.sweep_axis import SweepAxis
from tmpb_probe.probes.paper.cells import Estimates
from tmpb_probe.probes.paper.zone import Zone

_VOID = f"over {VOID_FRACTION:.0%} failed or tied"
_MOST_COURSES = 4  # more would hide one another


@dataclass(frozen=True)
class Part:
    """The cells of a sweep at one value of each axis that is not drawn."""

    zone: Zone
    fixed: dict[str, int]  # an index into each of those axes
    drawn: tuple[str, ...]  # the names of x, and of y if there is one
    x: SweepAxis
    y: SweepAxis | None
    doors: list[int]  # those to show

    def of(self, array: Array) -> Array:
        """This part of one of the sweep's arrays, as x × (y ×) the rest."""
        names = list(self.zone.axes)
        leading = [names.index(name) for name in (*self.fixed, *self.drawn)]
        moved = np.moveaxis(array, leading, range(len(leading)))
        cells = moved[tuple(self.fixed.values())]
        if not self.drawn:
            return np.asarray(cells)[None]
        if self.y:
            return np.asarray(cells[self.x.order][:, self.y.order])
        return np.asarray(cells[self.x.order])

    @property
    def door_names(self) -> list[str]:
        return [self.zone.sweep.doors[door] for door in self.doors]

    def title(self) -> str:
        """The fixed settings, and the runs that are left out of the means."""
        axes = self.zone.axes
        fixed = {name: axes[name][at] for name, at in self.fixed.items()}
        tally = self.zone.tally
        failures = {"diverged": tally.diverged, "collapsed": tally.collapsed}
        counts = [
            f"{self.of(runs).sum():,} {status}"
            for status, runs in failures.items()
            if self.of(runs).any()
        ]
        return "; ".join(filter(None, [settings_text(fixed), ", ".join(counts)]))


def estimates(part: Part, ax: Axes) -> None:
    """Each door's learned start value, with the zone shaded."""
    sweep = part.zone.sweep
    values = part.of(sweep.sound("value"))[..., part.doors]
    true_values = part.of(sweep["true_value"])[..., part.doors]
    door_curves(ax, part.x.places, values, true_values, part.door_names, part.x.words)
    shade(ax, part.x.places, part.of(part.zone.tally.in_zone), "")
    if part.zone.zones:
        zone_key(ax, "most seeds inverted")
    _finish_curves(part, ax, "estimated start value")


def inverted_map(part: Part, ax: Axes) -> None:
    """The phase diagram of two settings."""
    assert part.y is not None
    _phases(part, ax, part.y, part.zone.tally)


def inverted_curve(part: Part, ax: Axes) -> None:
    """The fraction of seeds that prefer a worse door."""
    tally = part.zone.tally
    seeds = np.full(tally.fraction.shape, tally.seeds)
    _points(part, ax, Estimates(tally.fraction, *tally.interval, seeds), "black", "")
    ax.axhline(0.5, color=GREY, linestyle=":", linewidth=1)
    include(ax, 0, 1)
    _finish_curves(part, ax, "inverted fraction")


def inverted_course(part: Part, ax: Axes) -> None:
    """The phase diagram of one setting and the episodes trained."""
    assert part.zone.checkpoint_tally is not None
    _phases(part, ax, _checkpoint_axis(part), part.zone.checkpoint_tally)


def choices(part: Part, ax: Axes) -> None:
    """How often each door was chosen in all of training."""
    chosen = part.zone.sweep.sound("chosen_fraction")
    names = part.door_names
    for door, name, colour in zip(part.doors, names, colours_of(names), strict=True):
        _points(part, ax, Estimates.of_means(chosen[..., door]), colour, name)
    include(ax, 0, 1)
    _finish_curves(part, ax, "fraction of episodes chosen")


def metric(name: str, means: Estimates, part: Part, ax: Axes) -> None:
    """A mean over seeds, as a curve or as a map."""
    if part.y:
        # The few survivors of a void cell would swamp the scale.
        void = part.of(part.zone.tally.void)
        shown = np.where(void, np.nan, part.of(means.value))
        _map(part, ax, part.y, shown, name, cmap="magma_r")
        _mark_void_cells(part, ax, part.y, void)
        return
    _points(part, ax, means, "black", "")
    log_if_wide(ax, part.of(means.value))
    _finish_curves(part, ax, name)


def course(name: str, samples: Array, part: Part, ax: Axes) -> None:
    """A mean over training, of axes × seed × checkpoint: a curve for each of a few
    cells, or else a map."""
    means = Estimates.of_means(part.of(samples).swapaxes(-1, -2))
    if len(part.x.places) > _MOST_COURSES:
        _map(part, ax, _checkpoint_axis(part), means.value, name, cmap="magma_r")
        return
    episodes = part.of(part.zone.sweep["checkpoint_episode"])
    colours = matplotlib.colormaps["magma"](np.linspace(0, 0.75, len(episodes)))
    for k, label in enumerate(part.x.labels):
        label = f"{part.x.title} = {label}"
        ax.plot(episodes[k], means.value[k], ".-", color=colours[k], label=label)
        band(ax, episodes[k], means.low[k], means.high[k], colours[k])
    include(ax, 0)
    ax.set(title=part.title(), xlabel="episode", ylabel=name)


def _points(part: Part, ax: Axes, means: Estimates, colour: str, label: str) -> None:
    middle = part.of(means.value)
    ends = np.array([part.of(means.low), part.of(means.high)])
    ax.errorbar(
        part.x.places,
        middle,
        np.abs(ends - middle),
        fmt="o" if part.x.words else "o-",
        color=colour,
        label=label,
        markersize=3,
        elinewidth=0.8,
    )


def _finish_curves(part: Part, ax: Axes, quantity: str) -> None:
    void = part.of(part.zone.tally.void)
    if void.any():
        # On the x axis itself, since they have no height.
        style = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        _crosses(ax, part.x.places[void], np.zeros(void.sum()), **style)
    part.x.mark(ax.xaxis)
    ax.set(title=part.title(), ylabel=quantity)


def _checkpoint_axis(part: Part) -> SweepAxis:
    episodes = part.of(part.zone.sweep["checkpoint_episode"])
    if (episodes == episodes[0]).all():
        return SweepAxis.of("episode", episodes[0].tolist(), as_cells=True)
    return SweepAxis.of("checkpoint", range(1, episodes.shape[1] + 1), as_cells=True)


def _phases(part: Part, ax: Axes, y: SweepAxis, tally: Tally) -> None:
    fractions = part.of(tally.fraction)
    _map(part, ax, y, fractions, "inverted fraction", cmap="Greens", vmin=0, vmax=1)
    _mark_void_cells(part, ax, y, part.of(tally.void))


def _map(
    part: Part, ax: Axes, y: SweepAxis, values: Array, name: str, **colours: Any
) -> None:
    borders = edges(part.x.places), edges(y.places)
    mesh = ax.pcolormesh(*borders, values.T, rasterized=True, **colours)
    ax.figure.colorbar(mesh, ax=ax, label=name)
    part.x.mark(ax.xaxis)
    y.mark(ax.yaxis)
    ax.set_title(part.title())


def _mark_void_cells(part: Part, ax: Axes, y: SweepAxis, void: Array) -> None:
    if void.any():
        columns, rows = void.nonzero()
        _crosses(ax, part.x.places[columns], y.places[rows])


def _crosses(ax: Axes, x: Array, y: Array, **style: Any) -> None:
    ax.plot(x, y, "x", color="black", markersize=4, label=_VOID, **style)
