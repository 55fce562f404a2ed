"""A sweep's figure follows what it varied: curves along one setting, maps of two
numeric ones, and a panel for each value of any others."""

import math
from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np
from matplotlib.axes import Axes

from tmpb_probe.probes.core.table import shown_doors
from tmpb_probe.probes.figures import sweep_panels
from tmpb_probe.probes.figures.layout import Layout, Panel, Row
from tmpb_probe.probes.figures.marks import FEWEST_FOR_A_CURVE
from tmpb_probe.probes.figures.style import doors_left_out
from tmpb_probe.probes.figures.sweep_axis import SweepAxis
from tmpb_probe.probes.figures.sweep_panels import Part
from tmpb_probe.probes.paper.cells import Estimates
from tmpb_probe.probes.paper.zone import Zone

_MOST_PARTS = 12
_MOST_CURVED_PARTS = 3  # a second numeric setting with more values makes a map

Kinds = dict[str, Callable[[Part, Axes], None]]


def of_zone(zone: Zone) -> Layout:
    """With several parts, each kind of panel is a row."""
    drawn = _drawn_axes(zone)
    shape = {name: len(v) for name, v in zone.axes.items() if name not in drawn}
    parts = _parts(zone, drawn, shape)
    two_axes = len(drawn) == 2

    heading = zone.label()
    if len(parts) < math.prod(shape.values()):
        heading += f"; the first {len(parts)} of {math.prod(shape.values())} parts"
    if two_axes and zone.checkpoint_tally:
        heading += "; after the last episode"
    if not two_axes:
        heading += doors_left_out(len(zone.sweep.doors))

    rows = []
    for name, draw in _kinds(zone, two_axes).items():
        own_scale = "episodes" in shape
        on_request = draw is sweep_panels.inverted_curve  # the shading sums it up
        rows.append(
            [Panel(name, partial(draw, part), own_scale, on_request) for part in parts]
        )
    if len(parts) == 1:
        rows = [[row[0] for row in rows]]
    return Layout([Row("", row) for row in rows], (4.2, 3.0), heading)


def _drawn_axes(zone: Zone) -> tuple[str, ...]:
    """The settings along x and, in a map, along y."""
    if zone.along is None:
        return ()
    has_curves = len(zone.axes[zone.along]) >= FEWEST_FOR_A_CURVE
    most_parts = _MOST_CURVED_PARTS if has_curves else 1
    for name in zone.numeric:
        if name != zone.along and len(zone.axes[name]) > most_parts:
            return zone.along, name
    return (zone.along,)


def _parts(zone: Zone, drawn: tuple[str, ...], shape: dict[str, int]) -> list[Part]:
    as_cells = len(drawn) == 2 or zone.checkpoint_tally is not None
    axes = [SweepAxis.of(name, zone.axes[name], as_cells) for name in drawn]
    if not axes:
        axes = [SweepAxis.of("lambda", [zone.cells[0]["lambda"]], as_cells)]
    y = axes[1] if len(axes) == 2 else None
    doors = _doors(zone)
    return [
        Part(zone, dict(zip(shape, at, strict=True)), drawn, axes[0], y, doors)
        for at in islice(np.ndindex(*shape.values()), _MOST_PARTS)
    ]


def _doors(zone: Zone) -> list[int]:
    """The contrasted doors, each cell's best, and then the first cell's next best."""
    sweep = zone.sweep
    if not zone.ranked:
        return []
    true_values = sweep["true_value"].reshape(-1, len(sweep.doors))
    first = true_values.argmax(1).tolist()
    if sweep.contrast:
        first = [sweep.contrast.peak, sweep.contrast.other, *first]
    return shown_doors(true_values[0], first)


def _kinds(zone: Zone, two_axes: bool) -> Kinds:
    """The kinds of panel, by the names that `figure(panel=...)` takes."""
    kinds: Kinds = {}
    if zone.ranked and two_axes:
        kinds["inverted"] = sweep_panels.inverted_map
    elif zone.ranked:
        kinds["estimates"] = sweep_panels.estimates
        kinds["inverted"] = sweep_panels.inverted_curve
        if zone.checkpoint_tally:
            kinds["course"] = sweep_panels.inverted_course
        kinds |= _choice_kinds(zone)
    for name in zone.shown_metrics:
        title = name.replace("_", " ")
        kinds.setdefault(name, partial(sweep_panels.metric, title, zone.means[name]))
    return kinds or _bare_kinds(zone)


def _choice_kinds(zone: Zone) -> Kinds:
    sweep = zone.sweep
    if "chosen_fraction" not in sweep.arrays:
        return {}
    if "checkpoint_chosen_fraction" not in sweep.arrays:
        return {"choices": sweep_panels.choices}
    kinds: Kinds = {"choices": sweep_panels.choices_course}
    if zone.along is not None:
        # Each door needs a panel of its own, except that one of two says it all.
        peak = sweep.contrast.peak if sweep.contrast else 0
        kinds = {"choices": partial(sweep_panels.door_course, peak)}
        others = [door for door in _doors(zone) if door != peak]
        if len(others) > 1:
            for door in others:
                name = f"choices:{sweep.doors[door]}"
                kinds[name] = partial(sweep_panels.door_course, door)
    return kinds | {"lost_return": sweep_panels.lost_return_course}


def _bare_kinds(zone: Zone) -> Kinds:
    """For a task with no doors, no true values and no probe."""
    values = zone.sweep.sound("value")
    name = "estimate of one start state"
    if values.shape[-1] > 1:
        name = f"mean estimate of {values.shape[-1]:,} states, met or not"
    means = Estimates.of_means(values.mean(-1))
    return {"estimates": partial(sweep_panels.metric, name, means)}
