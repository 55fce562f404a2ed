"""Many seeds of one setting, and what a sweep keeps of each."""

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.backends import Backend
from tmpb_probe.learning.trainer import Trainer
from tmpb_probe.parallel import check_stop
from tmpb_probe.settings import Settings
from tmpb_probe.tasks.base import Episodes

_SECONDS_A_CALL = 0.25  # Ctrl-C waits for the kernel


def run_seconds(cell: Settings, length: int, recorded: bool = False) -> float:
    """Roughly how long one run takes, with `length` weights."""
    dense_steps = cell.task.typical_steps * (
        1 if cell.rule == "td-lambda" or cell.clip else 0.25
    )
    per_episode = 3e-10 * length * dense_steps * (1 if cell.opt == "sgd" else 2.5)
    per_episode += 1e-6 * cell.task.typical_steps * recorded
    return cell.episodes * (
        per_episode if isinstance(cell.model, str) else 2e-4 * cell.task.typical_steps
    )


def checkpoint_episodes(episodes: int, checkpoints: int) -> list[int]:
    return [episodes * k // checkpoints for k in range(1, checkpoints + 1)]


class CellRuns:
    def __init__(
        self,
        cell: Settings,
        backend: Backend,
        first_weights: Array,
        seeds: range,
        checkpoints: int,
    ) -> None:
        self._cell, self._done = cell, 0
        self._every_error = (
            not cell.task.doors
        )  # with no doors to rank, the error is the result
        self._trainer = Trainer(cell, backend, first_weights, self._every_error)
        self._stops = checkpoint_episodes(cell.episodes, checkpoints)
        self._stride = max(
            1,
            int(
                cell.episodes
                * _SECONDS_A_CALL
                / run_seconds(cell, backend.length)
                / len(seeds)
            ),
        )
        self._checkpoints: list[Array] = []

    def train(self, episodes: Episodes) -> None:
        if not self._done:
            self._trainer.train(episodes.between(0, 0))
            self._first_error = self._error()
        start, stop = self._done, self._done + episodes.order.shape[1]
        inside = (edge for edge in self._stops if start < edge < stop)
        for edge in sorted(
            {*inside, *range(start + 2 * self._stride, stop, self._stride), stop}
        ):
            check_stop()
            self._trainer.train(episodes.between(self._done - start, edge - start))
            self._done = edge
            if edge in self._stops:
                self._checkpoints.append(self._values(self._trainer.failed()))

    def _values(self, failed: Array) -> Array:
        values = np.full((len(failed), self._cell.task.state_count), np.nan)
        values[:, self._trainer.surveyed] = np.where(
            failed[:, None], np.nan, self._trainer.runs.values
        )
        return values[:, self._cell.task.watched_states()]

    def _error(self) -> Array:
        with np.errstate(all="ignore"):
            error: Array = np.sqrt(
                np.square(self._trainer.runs.values - self._trainer.true_values).mean(1)
            )
        return error

    def results(self) -> dict[str, Array]:
        diverged = self._trainer.failed()
        collapsed = self._trainer.collapsed()
        failed = diverged | collapsed
        results = {
            "value": self._values(failed),
            "diverged": diverged,
            "collapsed": collapsed,
            "first_rms_error": self._first_error,
        }
        results["rms_error"] = np.where(failed, np.nan, self._error())
        if self._every_error:
            results["mean_rms_error"] = np.where(
                failed, np.nan, self._trainer.runs.error_sum / self._cell.episodes
            )
        return results | (
            {"checkpoint_value": np.stack(self._checkpoints, 1)} if self._stops else {}
        )
