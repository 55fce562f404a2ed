"""Train one run on each of many random reward profiles for the peak door."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.domains import MAX_SEED, whole
from tmpb_probe.errors import Undefined
from tmpb_probe.probes.paper.door_tasks import table_of
from tmpb_probe.probes.paper.step_weights import StepWeights, fit_step_weights
from tmpb_probe.settings import Settings

if TYPE_CHECKING:
    from tmpb_probe.sweeps.runner import Runner

MOST_PROFILES = 1_000_000
MOST_REWARDS = 20_000_000  # in all profiles together
_PROFILES_A_WEIGHT = 5  # with fewer, the fit's intervals are not to be trusted
_BATCH = 250


class Batch(NamedTuple):
    """Some profiles, as run × step, and the seeds that they are trained with."""

    settings: Settings
    door: int
    seeds: range
    rewards: Array


def peak_door(settings: Settings) -> int:
    """The door whose rewards are drawn anew."""
    contrast = table_of(settings, fewest_doors=1).contrast(settings.gamma)
    return contrast.peak if contrast else 0


def draw_profiles(door_rewards: Array, profiles: int, seed: int) -> Array:
    """Profile × step: exponential, with the door's mean |r| and the sign of its sum."""
    mean_size = np.abs(door_rewards).mean()
    if not mean_size:
        raise Undefined("the peak door pays nothing on average at any step")
    sign = -1 if door_rewards.sum() < 0 else 1
    generator = np.random.default_rng([seed, len(door_rewards)])
    return sign * generator.exponential(mean_size, (profiles, len(door_rewards)))


def measure_weights(
    settings: Settings, profiles: Any, seed: Any, runner: "Runner"
) -> StepWeights:
    """Profile k is trained with seed + k; the other doors stay as they are."""
    task = table_of(settings, fewest_doors=1)
    door = peak_door(settings)
    count = whole(1, MOST_PROFILES).check("--profiles", profiles)
    first = whole(0, MAX_SEED - count).check("--seed", seed)
    _check_count(count, task.lengths[door])

    seeds = range(first, first + count)
    rewards = draw_profiles(task.reward[task.state_door == door], count, first)
    parts = [slice(start, start + _BATCH) for start in range(0, count, _BATCH)]
    batches = [Batch(settings, door, seeds[part], rewards[part]) for part in parts]
    values = np.concatenate(list(runner.map(_learned_values, batches)))
    return fit_step_weights(rewards, values, settings.gamma)


def _check_count(profiles: int, steps: int) -> None:
    fewest = _PROFILES_A_WEIGHT * (steps + 2)
    if profiles < fewest:
        raise Undefined(
            f"weighing a door of {steps:,} steps needs {fewest:,} profiles or more, "
            f"not {profiles:,}"
        )
    if profiles * steps > MOST_REWARDS:
        raise Undefined(
            f"{profiles:,} profiles of {steps:,} steps are past the limit of "
            f"{MOST_REWARDS:,} rewards in all"
        )


def _learned_values(batch: Batch) -> Array:
    from tmpb_probe.agents.backend_choice import backend_for
    from tmpb_probe.learning.profiles import start_values

    backend = backend_for(batch.settings)
    return start_values(batch.settings, backend, batch.seeds, batch.door, batch.rewards)
