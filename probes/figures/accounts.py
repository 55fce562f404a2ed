"""The figures of the verdict's controls, the horizon account and the weighting."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tmpb_probe.probes.core.preference import VOID_MEANING
from tmpb_probe.probes.core.table import shown_doors
from tmpb_probe.probes.figures import marks
from tmpb_probe.probes.figures.layout import Layout, Panel, Row
from tmpb_probe.probes.figures.scales import whole_numbers
from tmpb_probe.probes.figures.style import COLOURS, GREY, colours_of, doors_left_out
from tmpb_probe.probes.paper.claims.verdict import Verdict
from tmpb_probe.probes.paper.horizon import Horizon
from tmpb_probe.probes.paper.weighting import Weighting

_RUNS_DRAWN = 30


def controls(verdict: Verdict) -> Layout:
    """A map of the inverted fraction, by control and λ."""
    height = 1.5 + 0.19 * len(verdict.evidence.trials)
    panel = Panel("controls", partial(_control_map, verdict))
    return Layout([Row(verdict.label(), [panel])], panel_inches=(7.8, height))


def _control_map(verdict: Verdict, ax: Axes) -> None:
    trials = verdict.evidence.trials
    lambdas = verdict.evidence.baseline.lambdas
    across = marks.edges(lambdas)
    down = np.arange(len(trials) + 1) - 0.5
    fractions = np.array([trial.tally.fraction for trial in trials.values()])
    mesh = ax.pcolormesh(
        across, down, fractions, cmap="Greens", vmin=0, vmax=1, rasterized=True
    )
    ax.figure.colorbar(mesh, ax=ax, label="inverted fraction", aspect=40)
    ax.hlines(down[1:-1], across[0], across[-1], colors="white", linewidth=1.5)

    rows, columns = np.nonzero([trial.zone for trial in trials.values()])
    if len(rows):
        dots: dict[str, Any] = {"c": "white", "edgecolors": "black", "linewidths": 0.3}
        ax.scatter(lambdas[columns], rows, 7, label="most seeds inverted", **dots)
    rows, columns = np.nonzero([trial.stands("void") for trial in trials.values()])
    if len(rows):
        crosses: dict[str, Any] = {"c": "black", "marker": "x", "linewidths": 0.7}
        ax.scatter(lambdas[columns], rows, 12, label=VOID_MEANING, **crosses)
    ax.set_yticks(range(len(trials)), list(trials))
    ax.invert_yaxis()
    ax.set(xlabel="λ", ylabel="control")


def horizon(result: Horizon) -> Layout:
    """The returns of the first k steps, and a table's exact curve among its runs."""
    contrast = result.settings.task.facts(result.settings.gamma).contrast
    assert contrast is not None
    doors = shown_doors(result.true_values, [contrast.peak, contrast.other])
    panels = [
        Panel("prefixes", partial(_prefixes, result, doors)),
        Panel("curve", partial(_table_curve, result, doors)),
    ]
    return Layout([Row(result.label() + doors_left_out(len(result.doors)), panels)])


def _prefixes(result: Horizon, doors: list[int], ax: Axes) -> None:
    names = [result.doors[door] for door in doors]
    dots = marks.dots_if_few(result.steps)
    for door, name, colour in zip(doors, names, colours_of(names), strict=True):
        ax.plot(result.steps, result.prefixes[:, door], c=colour, label=name, **dots)
    steps = result.steps.astype(float)
    marks.shade(ax, steps, result.favours_worse, "a worse door leads")
    whole_numbers(ax)
    ax.set(
        title="Return of the first k steps",
        xlabel="steps k",
        ylabel="discounted return",
    )


def _table_curve(result: Horizon, doors: list[int], ax: Axes) -> None:
    names = [result.doors[door] for door in doors]
    for door, name, colour in zip(doors, names, colours_of(names), strict=True):
        runs = result.sweep["value"][:, :_RUNS_DRAWN, door]
        lambdas = np.repeat(result.lambdas, runs.shape[1])
        ax.plot(lambdas, runs.ravel(), ".", c=colour, markersize=2, alpha=0.25)
        ax.plot(result.lambdas, result.exact[:, door], c=colour, label=f"{name}, exact")
    ax.plot([], [], ".", c=GREY, markersize=3, label="simulated runs")
    marks.shade(ax, result.lambdas, result.inverted, "inverted")
    ax.set(
        title=f"A table after {result.settings.episodes:,} episodes",
        xlabel="λ",
        ylabel="estimated start value",
    )


def weighting(result: Weighting) -> Layout:
    """The learned weight of each step beside γᵗ."""
    panel = Panel("weights", partial(draw_weights, result))
    return Layout([Row(result.label(), [panel])], panel_inches=(7.0, 3.4))


def draw_weights(result: Weighting, ax: Axes) -> None:
    """The title gives the extra weight of the largest reward."""
    table = result.tables["steps"]
    steps = table["step"]
    dots = marks.dots_if_few(steps)
    marks.zero_line(ax)
    marks.line(ax, steps, table, "weight", COLOURS["peak"], "learned [95%]", **dots)
    marks.line(ax, steps, table, "rational", GREY, "rational, γ^(step − 1)", ls="--")
    whole_numbers(ax)
    ax.set(xlabel=f"step of the door {result.door}", ylabel="weight of its reward")
    peak = result.fit.peak
    if peak:
        ax.set_title(
            f"λ = {result.settings['lambda']:g}: extra weight of the peak "
            f"{peak.value:z.2f} ± {peak.high - peak.value:.2f}"
        )


LAYOUTS: dict[type, Callable[[Any], Layout]] = {
    Verdict: controls,
    Horizon: horizon,
    Weighting: weighting,
}
