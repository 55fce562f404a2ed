"""Which steps `--scale` and `--true-targets` act on, for each step of a block."""

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.settings import Settings
from tmpb_probe.tasks.base import TERMINAL, Episodes, Task
from tmpb_probe.tasks.step_choice import StepChoice


def step_scales(settings: Settings, episodes: Episodes) -> Array:
    """The factor on each step's g; empty without `--scale`."""
    if settings.scale == 1:
        return np.empty(0)
    if settings.scale_at is None:
        chosen = settings.task.peak_states()[episodes.state]
    else:
        chosen = _named_steps(settings.scale_at, settings.task, episodes)
    return np.where(chosen, float(settings.scale), 1.0)


def true_next_values(settings: Settings, episodes: Episodes, truth: Array) -> Array:
    """Row × step: the next state's true value where the target uses it, else NaN.

    `truth` is row × state. Without `--true-targets` the result has no steps.
    """
    if settings.true_targets is None:
        return np.empty((len(truth), 0))
    if not np.isfinite(truth).any():
        raise Undefined(
            f"--true-targets needs true values, and those of {settings.task.name} are "
            "unknown"
        )
    chosen = _named_steps(settings.true_targets, settings.task, episodes)
    chosen = chosen & (episodes.next_state != TERMINAL)
    return np.where(chosen, truth.take(episodes.next_state, axis=1), np.nan)


def _named_steps(text: str, task: Task, episodes: Episodes) -> Array:
    if task.doors:
        chosen: Array = task.states_of(text)[episodes.state]
        return chosen
    starts = np.repeat(episodes.path_start[:-1], np.diff(episodes.path_start))
    t = np.arange(len(starts)) - starts
    return StepChoice.parse(text, (), None).mask(None, t)
