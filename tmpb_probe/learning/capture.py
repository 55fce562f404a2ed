"""Train one seed, and feed a recording's writer with what the loop reports."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.learning.backends import Backend
from tmpb_probe.learning.cell_runs import CellRuns
from tmpb_probe.learning.transcriber import Transcriber
from tmpb_probe.progress import size_text
from tmpb_probe.recording.header import Header, Status
from tmpb_probe.recording.versions import versions
from tmpb_probe.recording.writer import FileWriter, Writer
from tmpb_probe.settings import EPISODIC_RULES, Settings, command_line
from tmpb_probe.tasks.base import Episodes

MAX_EPISODE_BYTES = 2 << 30
_NARROW_STEP_BYTES = 80  # of the datasets with one number a step


class Capture:
    """One recorded run. `checkpoints` and `choices` are those of `CellRuns`."""

    def __init__(
        self,
        settings: Settings,
        backend: Backend,
        seed: int,
        channels: tuple[str, ...],
        every: int,
        checkpoints: int = 0,
        choices: bool = False,
    ) -> None:
        self._settings = settings
        self._backend = backend
        self._seed = seed
        self._channels = channels
        self._every = every
        first_weights = backend.first_weights([seed])
        self._runs = CellRuns(
            settings, backend, first_weights, [seed], checkpoints, choices
        )
        self._trainer = self._runs.trainer
        self._transcriber = Transcriber(
            settings, backend, channels, every, self._trainer.memory_orders()
        )

    def expected_bytes(self) -> float:
        """The recording's size before compression."""
        task = self._settings.task
        step_bytes = _NARROW_STEP_BYTES
        if not task.listed:
            step_bytes += self._backend.observations.nbytes
        wide = float(self._transcriber.wide_bytes(task.typical_steps)) / self._every
        return self._settings.episodes * (task.typical_steps * step_bytes + wide)

    def run(
        self,
        writer: Writer,
        advance: Callable[[int], None] = lambda episodes: None,
        drawn: Iterable[Episodes] = (),
    ) -> Header:
        """Feed the writer, and return the recording's header.

        `drawn` may hold this seed's episodes already.
        """
        drawn = drawn or self._settings.task.episodes(
            [self._seed], self._settings.episodes
        )
        memory = self._trainer.runs.memory
        writer.append(self._task_and_model())
        writer.append(self._transcriber.snapshot(memory))
        for episodes, first_state in self._blocks(drawn, writer):
            tape = self._transcriber.tape(self._most_steps(episodes))
            self._runs.train(episodes, tape)
            is_last = self._has_ended()
            writer.append(self._transcriber.block(tape, episodes, first_state, is_last))
            advance(episodes.order.shape[1])
            if is_last:
                break
        writer.append(self._transcriber.last_snapshot(memory))
        return self._header()

    def results(self) -> dict[str, Array]:
        """What a sweep keeps of the finished run, as arrays with one row."""
        return self._runs.results()

    def _has_ended(self) -> bool:
        is_complete = self._trainer.episodes_done == self._settings.episodes
        return is_complete or bool(self._trainer.runs.diverged[0])

    def _task_and_model(self) -> dict[str, Array]:
        task = self._settings.task
        labels = self._backend.labels()
        datasets = {name: rows for name, rows in labels.items() if len(rows)}
        if task.listed:
            datasets["observations"] = self._backend.observations
            datasets |= task.datasets()
            if np.isfinite(self._trainer.true_values).any():
                datasets["true_value"] = task.true_values(self._settings.gamma)
        return datasets

    def _most_steps(self, episodes: Episodes) -> Array:
        """How long each episode may be. A learner that chooses may take any door."""
        lengths = np.diff(episodes.path_start)
        if self._settings.explore < 1:
            lengths[:] = lengths.max()
        steps: Array = lengths[episodes.order[0]]
        return steps

    def _blocks(
        self, drawn: Iterable[Episodes], writer: Writer
    ) -> Iterator[tuple[Episodes, int]]:
        """As many episodes as fill a block, and the number of their first state."""
        # A block is thinned only once it is full, so it must stay small in memory too.
        block_bytes = writer.block_bytes if self._every == 1 else FileWriter.block_bytes
        first_state = 0
        for episodes in drawn:
            if len(episodes.observations):
                writer.append({"observations": episodes.observations})
            block_number = self._episode_bytes(episodes).cumsum() // block_bytes
            edges = np.flatnonzero(np.diff(block_number)) + 1
            for first, last in pairwise([0, *edges, len(block_number)]):
                yield episodes.between(first, last), first_state
            first_state += len(episodes.observations)

    def _episode_bytes(self, episodes: Episodes) -> Array:
        steps = self._most_steps(episodes)
        sizes: Array = steps * _NARROW_STEP_BYTES + self._transcriber.wide_bytes(steps)
        if sizes.max() > MAX_EPISODE_BYTES:
            raise BadInput(
                f"one episode of {steps.max():,} steps needs {size_text(sizes.max())}, "
                f"past the limit of {size_text(MAX_EPISODE_BYTES)}; leave `update` and "
                "`trace` out of --channels, or shrink the model"
            )
        return sizes

    def _status(self) -> Status:
        if self._trainer.diverged()[0]:
            return "diverged"
        if self._trainer.collapsed()[0]:
            return "collapsed"
        return "finished"

    def _command(self) -> str:
        """The command that records this run again, if there is one."""
        if not self._settings.from_command:
            return ""
        options = {
            "seed": self._seed,
            "channels": ",".join(self._channels) or "none",
            "every": self._every,
        }
        return command_line("record", self._settings.as_dict() | options)

    def _header(self) -> Header:
        settings = self._settings
        return Header(
            status=self._status(),
            settings=settings.as_dict(),
            versions=versions("numba" if settings.module is None else "torch"),
            channels=self._channels,
            task=settings.task.facts(settings.gamma),
            seed=self._seed,
            every=self._every,
            command=self._command(),
            gamma=settings.gamma,
            lr=settings.lr,
            episodic=settings.rule in EPISODIC_RULES,
            no_sizes=self._transcriber.no_sizes,
            **self._backend.about(self._seed),
        )
