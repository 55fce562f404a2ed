"""The task, the map of the controls, and the horizon account."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from tmpb_probe.probes.core.preference import preferences
from tmpb_probe.probes.core.table import MOST_DOORS
from tmpb_probe.probes.figures.phases import shade
from tmpb_probe.probes.figures.style import (
    canvas,
    colours_of,
    doors_left_out,
    edges,
    finish,
    set_heading,
)
from tmpb_probe.probes.paper.horizon import Horizon
from tmpb_probe.tasks.doors import RewardTable

if TYPE_CHECKING:
    from tmpb_probe.probes.paper.claims.verdict import Verdict

_RUNS_DRAWN = 30


def task(table: RewardTable, gamma: float) -> Figure:
    figure = canvas(1, len(table.doors), (3.6, 2.2))
    axes = figure.subplots(1, len(table.doors), sharey=True)
    worth = table.true_values(gamma)[table.watched_states()]
    for ax, (door, rewards), colour, value in zip(
        axes, table.table.items(), colours_of(table.doors), worth, strict=True
    ):
        ax.bar(range(1, len(rewards) + 1), rewards, color=colour)
        finish(ax, f"{door}: true value {value:.2f} at γ = {gamma:g}", "step", "reward")
    return figure


def controls(verdict: "Verdict") -> Figure:
    found, lambdas = verdict.evidence.controls, verdict.evidence.baseline.lambdas
    figure = canvas(1, 1, (7.6, 1.3 + 0.2 * len(found)))
    ax = figure.add_subplot()
    fractions = np.array([cells.fraction for cells in found.values()])
    mesh = ax.pcolormesh(
        edges(lambdas),
        np.arange(len(found) + 1) - 0.5,
        fractions,
        cmap="Greens",
        vmin=0,
        vmax=1,
        rasterized=True,
    )
    figure.colorbar(mesh, ax=ax, label="inverted fraction")
    ax.hlines(
        np.arange(1, len(found)) - 0.5,
        edges(lambdas)[0],
        edges(lambdas)[-1],
        colors="white",
        linewidth=1.5,
    )
    for standing, marker, colour in (
        ("in", ".", "white"),
        ("unsure", "_", "black"),
        ("void", "x", "black"),
    ):
        rows, columns = np.nonzero([cells.are(standing) for cells in found.values()])
        if len(rows):
            outline: Any = (
                {"edgecolors": "black", "linewidths": 0.3}
                if standing == "in"
                else {"linewidths": 0.8}
            )
            ax.scatter(
                lambdas[columns],
                rows,
                s=18,
                c=colour,
                marker=marker,
                label=standing,
                **outline,
            )
    ax.set_yticks(range(len(found)), list(found))
    ax.invert_yaxis()
    finish(
        ax,
        "",
        "λ",
        "control",
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=3,
        borderaxespad=0,
    )
    set_heading(figure, verdict.label())
    return figure


def horizon(result: Horizon) -> Figure:
    figure = canvas(1, 2, (4.3, 3.1))
    left, right = figure.subplots(1, 2)
    steps, doors = 1.0 + np.arange(len(result.prefixes)), result.doors[:MOST_DOORS]
    for k, (door, colour) in enumerate(zip(doors, colours_of(doors), strict=True)):
        left.plot(
            steps,
            result.prefixes[:, k],
            color=colour,
            marker="o" if len(steps) <= 30 else "",
            markersize=3,
            label=door,
        )
        runs = result.sweep["value"][:, :_RUNS_DRAWN, k]
        right.plot(
            np.repeat(result.lambdas, runs.shape[1]),
            runs.ravel(),
            ".",
            color=colour,
            markersize=2,
            alpha=0.25,
        )
        exact = np.where(np.isnan(runs).all(1), np.nan, result.exact[:, k])
        right.plot(result.lambdas, exact, color=colour, label=f"{door}, exact")
    right.plot([], [], ".", color="#555555", markersize=3, label="simulated runs")
    shade(left, steps, np.isin(steps, result.misleading), "a worse door leads")
    shade(
        right,
        result.lambdas,
        preferences(result.exact, result.true_values)[0],
        "inverted",
    )
    finish(left, "Return of the first k steps", "steps k", "discounted return")
    finish(
        right,
        f"A table after {result.settings.episodes:,} episodes",
        "λ",
        "estimated start value",
    )
    set_heading(figure, result.label() + doors_left_out(len(result.doors)))
    return figure
