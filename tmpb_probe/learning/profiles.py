"""Runs that each have their own rewards behind one door, trained in one call."""

from collections.abc import Sequence

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.backends import Backend
from tmpb_probe.learning.trainer import OwnRewards, Trainer
from tmpb_probe.settings import Settings
from tmpb_probe.tasks.doors import RewardTable


def start_values(
    settings: Settings,
    backend: Backend,
    seeds: Sequence[int],
    door: int,
    rewards: Array,
) -> Array:
    """What each seed learns that the door is worth, if it pays that row of `rewards`.

    A run that diverges or collapses gives NaN. Interventions act on the same steps in
    every run: `--scale` on the peak of the settings' own task.
    """
    table = settings.task
    assert isinstance(table, RewardTable)
    own_rewards = _with_profiles(table, settings.gamma, door, rewards)
    first_weights = backend.first_weights(seeds)
    trainer = Trainer(settings, backend, first_weights, seeds, own_rewards)
    for episodes in table.episodes(seeds, settings.episodes):
        trainer.train(episodes)
    failed = trainer.diverged() | trainer.collapsed()
    return np.where(failed, np.nan, trainer.runs.values[:, table.path_start[door]])


def _with_profiles(
    table: RewardTable, gamma: float, door: int, profiles: Array
) -> OwnRewards:
    returns = profiles.astype(float)
    for t in range(profiles.shape[1] - 2, -1, -1):
        returns[:, t] += gamma * returns[:, t + 1]

    behind_door = table.state_door == door
    reward = np.tile(table.reward, (len(profiles), 1))
    reward[:, behind_door] = profiles
    true_values = np.tile(table.true_values(gamma), (len(profiles), 1))
    true_values[:, behind_door] = returns
    other_gambles = table.with_rewards(door, profiles[0].tolist()).gambles
    return OwnRewards(reward, true_values, other_gambles)
