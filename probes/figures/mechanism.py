"""The figures that explain the effect: the task, the drift and the interventions."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.figures import marks
from tmpb_probe.probes.figures.accounts import draw_weights
from tmpb_probe.probes.figures.layout import Layout, Panel, Row
from tmpb_probe.probes.figures.scales import whole_numbers
from tmpb_probe.probes.figures.style import colours_of
from tmpb_probe.probes.paper.claims.evidence import Trial
from tmpb_probe.probes.paper.claims.verdict import Verdict
from tmpb_probe.probes.paper.weighting import Weighting
from tmpb_probe.tasks.doors import RewardTable


def rewards(task: RewardTable, gamma: float) -> Layout:
    """Each door's rewards, under its true value."""
    panels = [
        Panel("rewards", partial(_door_rewards, task, gamma, door))
        for door in range(len(task.doors))
    ]
    return Layout([Row("", panels)], panel_inches=(3.8, 2.0))


def _door_rewards(task: RewardTable, gamma: float, door: int, ax: Axes) -> None:
    behind = task.state_door == door
    worth = task.true_values(gamma)[behind][0]
    colour = colours_of(task.doors)[door]
    ax.bar(task.state_t[behind] + 1, task.reward[behind], color=colour)
    whole_numbers(ax)
    title = f"{task.doors[door]}: true value {worth:.2f} at γ = {gamma:g}"
    ax.set(title=title, xlabel="step", ylabel="reward")


def drift(results: Mapping[str, Result], heading: str) -> Layout:
    """Every state's estimate beside its true value, for `values` results by title."""
    panels = [
        Panel("states", partial(_states, title, result))
        for title, result in results.items()
    ]
    return Layout([Row(heading, panels)], panel_inches=(3.8, 3.2))


def _states(title: str, result: Result, ax: Axes) -> None:
    states = result.tables["states"]
    doors = list(dict.fromkeys(states["door"]))
    for door, colour in zip(doors, colours_of(doors), strict=True):
        table = states.where(states["door"] == door)
        steps = table["step"]
        marks.line(ax, steps, table, "estimate", colour, door, marker="o", markersize=3)
        ax.plot(steps, table["true_value"], "--", color=colour, linewidth=1)
    marks.key(ax, "true value")
    whole_numbers(ax)
    ax.set(title=title, xlabel="step", ylabel="value of the state")


def trials(verdict: Verdict, titles: Mapping[str, str]) -> Layout:
    """The doors' estimates against λ under some controls, given as name → title."""
    evidence = verdict.evidence
    panels = [
        Panel("estimates", partial(_trial, title, evidence[name], evidence.doors))
        for name, title in titles.items()
    ]
    heading = f"After {verdict.settings['episodes']:,} episodes; {verdict.seeds} seeds"
    return Layout([Row(heading, panels)], panel_inches=(3.8, 3.3))


def _trial(title: str, trial: Trial, doors: Sequence[str], ax: Axes) -> None:
    true_values = np.tile(trial.true_values, (len(trial.lambdas), 1))
    marks.door_curves(ax, trial.lambdas, trial.values, true_values, doors)
    marks.shade(ax, trial.lambdas, trial.zone, "most seeds inverted")
    ax.set(title=title, xlabel="λ", ylabel="estimated start value")


def weights(results: Sequence[Weighting]) -> Layout:
    """Several weightings side by side."""
    panels = [Panel("weights", partial(draw_weights, result)) for result in results]
    heading = f"{results[0].profiles:,} random reward profiles for each λ"
    return Layout([Row(heading, panels)], panel_inches=(4.4, 3.2))
