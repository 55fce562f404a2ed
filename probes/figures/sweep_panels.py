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
    dots_if_few,
    edges,
    shade,
    zone_key,
)
from tmpb_probe.probes.figures.scales import fraction_scale, include, log_if_wide
from tmpb_probe.probes.figures.style import GREY, colours_of, shortened
from tmpb_probe.probes.figures.sweep_axis import SweepAxis
from tmpb_probe.probes.paper.cells import Estimates
from tmpb_probe.probes.paper.zone import Zone

_VOID = f"over {VOID_FRACTION:.0%} failed or tied"
_INVERTED = "inverted fraction"
_CHOSEN = "fraction of episodes chosen"
_WARM = "magma_r"  # the colours of all but the inverted fraction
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
    _points(part, ax, _fractions(part.zone.tally), "black", "")
    ax.axhline(0.5, color=GREY, linestyle=":", linewidth=1)
    fraction_scale(ax)
    _finish_curves(part, ax, _INVERTED)


def inverted_course(part: Part, ax: Axes) -> None:
    """The phase diagram of one setting and the episodes trained."""
    tally = part.zone.checkpoint_tally
    assert tally is not None
    if len(part.x.places) > 1:
        _phases(part, ax, _checkpoint_axis(part), tally)
        return
    _course_of_cell(part, ax, _fractions(tally), 0, "black", "")
    fraction_scale(ax)
    ax.set_ylabel(_INVERTED)


def choices(part: Part, ax: Axes) -> None:
    """How often each door was chosen in all of training."""
    chosen = part.zone.sweep.sound("chosen_fraction")
    names = part.door_names
    for door, name, colour in zip(part.doors, names, colours_of(names), strict=True):
        _points(part, ax, Estimates.of_means(chosen[..., door]), colour, name)
    fraction_scale(ax)
    _finish_curves(part, ax, _CHOSEN)


def metric(name: str, means: Estimates, part: Part, ax: Axes) -> None:
    """A mean over seeds, as a curve or as a map."""
    if part.y:
        # The few survivors of a void cell would swamp the scale.
        void = part.of(part.zone.tally.void)
        shown = np.where(void, np.nan, part.of(means.value))
        _map(part, ax, part.y, shown, name, cmap=_WARM)
        _mark_void_cells(part, ax, part.y, void)
        return
    _points(part, ax, means, "black", "")
    log_if_wide(ax, part.of(means.value))
    _finish_curves(part, ax, name)


def choices_course(part: Part, ax: Axes) -> None:
    """How often each door was chosen over training, in a part with one cell."""
    names = part.door_names
    for door, name, colour in zip(part.doors, names, colours_of(names), strict=True):
        _course_of_cell(part, ax, _chosen(part, door), 0, colour, name)
    fraction_scale(ax)
    ax.set_ylabel(_CHOSEN)


def door_course(door: int, part: Part, ax: Axes) -> None:
    """How often one door was chosen over training, in each cell."""
    name = f"how often {shortened(part.zone.sweep.doors[door], 20)} is chosen"
    _course(part, ax, _chosen(part, door), name, vmax=1)


def lost_return_course(part: Part, ax: Axes) -> None:
    """The return lost by choice over training, in each cell."""
    lost = part.zone.sweep["checkpoint_lost_return"]
    means = Estimates.of_means(lost.swapaxes(-1, -2))
    _course(part, ax, means, "return lost an episode")


def _fractions(tally: Tally) -> Estimates:
    seeds = np.full(tally.fraction.shape, tally.seeds)
    return Estimates(tally.fraction, *tally.interval, seeds)


def _chosen(part: Part, door: int) -> Estimates:
    chosen = part.zone.sweep["checkpoint_chosen_fraction"][..., door]
    return Estimates.of_means(chosen.swapaxes(-1, -2))


def _course(
    part: Part, ax: Axes, means: Estimates, name: str, vmax: float | None = None
) -> None:
    """Means of axes × checkpoint: a curve for each of a few cells, or else a map."""
    if len(part.x.places) > _MOST_COURSES:
        y = _checkpoint_axis(part)
        _map(part, ax, y, part.of(means.value), name, cmap=_WARM, vmin=0, vmax=vmax)
        return
    shades = np.linspace(1, 0.25, len(part.x.places))
    for cell, colour in enumerate(matplotlib.colormaps[_WARM](shades)):
        label = f"{part.x.title} = {part.x.labels[cell]}"
        _course_of_cell(part, ax, means, cell, colour, label)
    include(ax, 0)
    if vmax == 1:
        fraction_scale(ax)
    ax.set_ylabel(name)


def _course_of_cell(
    part: Part, ax: Axes, means: Estimates, cell: int, colour: Any, label: str
) -> None:
    episodes = part.of(part.zone.sweep["checkpoint_episode"])[cell]
    style = dots_if_few(episodes)
    ax.plot(episodes, part.of(means.value)[cell], color=colour, label=label, **style)
    band(ax, episodes, part.of(means.low)[cell], part.of(means.high)[cell], colour)
    ax.set(title=part.title(), xlabel="episode")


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
    if part.x.words:
        ax.set_xlim(-0.5, len(part.x.places) - 0.5)
    part.x.mark(ax.xaxis)
    ax.set(title=part.title(), ylabel=quantity)


def _checkpoint_axis(part: Part) -> SweepAxis:
    episodes = part.of(part.zone.sweep["checkpoint_episode"])
    if (episodes == episodes[0]).all():
        return SweepAxis.of("episode", episodes[0].tolist(), as_cells=True)
    return SweepAxis.of("checkpoint", range(1, episodes.shape[1] + 1), as_cells=True)


def _phases(part: Part, ax: Axes, y: SweepAxis, tally: Tally) -> None:
    fractions = part.of(tally.fraction)
    _map(part, ax, y, fractions, _INVERTED, cmap="Greens", vmin=0, vmax=1)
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
