"""Many seeds of one setting, and what a sweep keeps of each."""

from collections.abc import Sequence

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.backends import Backend
from tmpb_probe.learning.sinks import Sink
from tmpb_probe.learning.trainer import Trainer
from tmpb_probe.settings import Settings
from tmpb_probe.tasks.base import Episodes


def checkpoint_episodes(episodes: int, checkpoints: int) -> list[int]:
    """After how many episodes each checkpoint lies."""
    return [episodes * k // checkpoints for k in range(1, checkpoints + 1)]


class CellRuns:
    """Trains a run for each seed.

    The results say which doors were taken if the learner chooses, or with `choices`.
    """

    def __init__(
        self,
        cell: Settings,
        backend: Backend,
        first_weights: Array,
        seeds: Sequence[int],
        checkpoints: int,
        choices: bool = False,
    ) -> None:
        self.trainer = Trainer(cell, backend, first_weights, seeds)
        self._cell = cell
        self._choices = bool(cell.task.doors) and (choices or cell.explore < 1)
        self._watched = cell.task.watched_states()

        # Checkpoints that training never reaches stay NaN.
        self._pauses = checkpoint_episodes(cell.episodes, checkpoints)
        self._reached = 0
        shape = (len(seeds), checkpoints, len(self._watched))
        self._checkpoint_values = np.full(shape, np.nan)
        self._checkpoint_chosen = np.full(shape if self._choices else 0, np.nan)
        self._chosen_before = self.trainer.runs.chosen.copy()

    def train(self, episodes: Episodes, sink: Sink | None = None) -> None:
        """Train on the next block."""
        self.trainer.train(episodes, sink, self._pauses, self._keep_checkpoint)

    def results(self) -> dict[str, Array]:
        """Arrays of seed × …. A run that has diverged or collapsed has NaN."""
        runs = self.trainer.runs
        diverged = self.trainer.diverged()
        collapsed = self.trainer.collapsed()
        failed = diverged | collapsed
        results = {
            "value": self._values(failed),
            "diverged": diverged,
            "collapsed": collapsed,
            "first_rms_error": runs.first_error,
            "rms_error": np.where(failed, np.nan, runs.last_error),
        }
        if not self._cell.task.doors:  # with nothing to rank, the error is the result
            unknown = failed | np.isnan(runs.first_error)
            mean_error = runs.error_sum / self._cell.episodes
            results["mean_rms_error"] = np.where(unknown, np.nan, mean_error)
        if self._pauses:
            results["checkpoint_value"] = self._checkpoint_values
        if self._choices:
            results["chosen_fraction"] = _fractions(runs.chosen, failed)
            results["lost_return"] = self._lost_return(results["chosen_fraction"])
        if self._choices and self._pauses:
            chosen = self._checkpoint_chosen
            results["checkpoint_chosen_fraction"] = chosen
            results["checkpoint_lost_return"] = self._lost_return(chosen)
        return results

    def _keep_checkpoint(self) -> None:
        failed = self.trainer.diverged() | self.trainer.collapsed()
        self._checkpoint_values[:, self._reached] = self._values(failed)
        if self._choices:
            chosen = self.trainer.runs.chosen
            fractions = _fractions(chosen - self._chosen_before, failed)
            self._checkpoint_chosen[:, self._reached] = fractions
            self._chosen_before = chosen.copy()
        self._reached += 1

    def _values(self, failed: Array) -> Array:
        values = np.full((len(failed), self._cell.task.state_count), np.nan)
        values[:, self.trainer.surveyed] = self.trainer.runs.values
        values[failed] = np.nan
        return values[:, self._watched]

    def _lost_return(self, chosen_fraction: Array) -> Array:
        """The best door's true value less the chosen one's, on average."""
        worth = self.trainer.true_values[0, self._watched]
        lost: Array = (chosen_fraction * (worth.max() - worth)).sum(axis=-1)
        return lost


def _fractions(counts: Array, failed: Array) -> Array:
    episodes = np.where(failed, np.nan, counts.sum(axis=1))
    fractions: Array = counts / episodes[:, None]
    return fractions
