"""Train one seed, and turn what the loop reports into a recording's blocks."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.learning.architecture import padded
from tmpb_probe.learning.backends import Backend
from tmpb_probe.learning.backlog import (
    Follower,
    NoBacklog,
    settle_rest,
    settled_datasets,
)
from tmpb_probe.learning.channel import Channel
from tmpb_probe.learning.kernel.jit import call_compiled
from tmpb_probe.learning.kernel.vectors import aligned_zeros
from tmpb_probe.learning.sinks import Tape
from tmpb_probe.learning.trainer import Trainer
from tmpb_probe.parallel import check_stop
from tmpb_probe.progress import size_text
from tmpb_probe.recording.container import versions
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.schema import CHANNELS
from tmpb_probe.recording.writer import FileWriter, Writer
from tmpb_probe.settings import EPISODIC_RULES, Settings, command_line
from tmpb_probe.tasks.base import TERMINAL, Episodes

MAX_EPISODE_BYTES = 2 << 30
_LEFT_OUT = np.empty(0, np.int64)


class Capture:
    def __init__(
        self,
        settings: Settings,
        backend: Backend,
        seed: int,
        channels: tuple[str, ...],
        every: int,
    ) -> None:
        self.settings, self.backend, self.seed, self.channels, self.every = (
            settings,
            backend,
            seed,
            channels,
            every,
        )
        self.trainer = Trainer(settings, backend, backend.first_weights([seed]))
        wanted = {name for channel in channels for name in CHANNELS[channel]}
        if (
            settings.rule not in EPISODIC_RULES
            or "momentum" not in self.trainer.memory_orders()
        ):
            wanted.discard("carry")
        orders = dict.fromkeys(("update", "trace", "carry"), backend.weight_order) | {
            "hidden": backend.unit_order
        }
        self._orders = {
            name: order
            for name, order in orders.items()
            if name in wanted and len(order)
        }
        self._snapshots = {
            name: order
            for name, order in self.trainer.memory_orders().items()
            if name in wanted
        }
        self._memory_order = np.concatenate([_LEFT_OUT, *self._snapshots.values()])
        self._task_datasets = settings.task.datasets()
        self._steps = self._episodes = self._states = 0

        decay = {"adam": 0.9, "sgd": settings.momentum}.get(settings.opt, 0)
        order = self._orders.get("update", _LEFT_OUT)
        self._follower = decay and Follower(
            decay, backend.length, order, order if every == 1 else _LEFT_OUT
        )
        self._unsettled = _LEFT_OUT

        self._step_bytes = 80 + 4 * sum(
            len(order) for name, order in self._orders.items() if name != "carry"
        )
        self._episode_bytes = 8 * (
            len(self._memory_order) + len(self._orders.get("carry", ()))
        )

    def expected_bytes(self) -> float:
        """Before compression."""
        task = self.settings.task
        narrow = task.typical_steps * (
            80 + (0 if task.listed else self.backend.observations.nbytes)
        )
        wide = task.typical_steps * (self._step_bytes - 80) + self._episode_bytes
        return self.settings.episodes * (narrow + wide / self.every)

    def run(
        self,
        writer: Writer,
        advance: Callable[[int], None] = lambda episodes: None,
        drawn: Iterable[Episodes] = (),
    ) -> Header:
        """Feed the writer, and return the recording's header. `drawn` may hold this seed's episodes already."""
        task = self.settings.task
        writer.append(
            {name: rows for name, rows in self.backend.labels().items() if len(rows)}
        )
        if task.listed:
            writer.append(
                {"observations": self.backend.observations, **self._task_datasets}
            )
            if np.isfinite(truth := task.true_values(self.settings.gamma)).any():
                writer.append({"true_value": truth})
        writer.append(self._snapshot())
        for episodes in self._blocks(
            drawn or task.episodes([self.seed], self.settings.episodes), writer
        ):
            check_stop()
            writer.append(self._train(episodes))
            advance(episodes.order.shape[1])
            if self.trainer.runs.diverged[0]:
                break
        if self._follower:
            backlog = self._follower.backlog(0, 0, 1)
            call_compiled(settle_rest, settle_rest, backlog)
            writer.append(self._settled(backlog, _LEFT_OUT))
        if self._episodes % self.every:
            writer.append(self._snapshot())
        return self._header()

    def _blocks(self, drawn: Iterable[Episodes], writer: Writer) -> Iterator[Episodes]:
        """Whole episodes, as many at a time as fill a block."""
        # A block is thinned only once it is full, so with `every` it stays small in memory too.
        block_bytes = writer.block_bytes if self.every == 1 else FileWriter.block_bytes
        for episodes in drawn:
            if len(episodes.observations):
                writer.append({"observations": episodes.observations})
            steps = np.diff(episodes.path_start)[episodes.order[0]]
            sizes = steps * self._step_bytes + self._episode_bytes
            if sizes.max() > MAX_EPISODE_BYTES:
                raise BadInput(
                    f"one episode of {steps.max():,} steps needs {size_text(sizes.max())}, past the limit of "
                    f"{size_text(MAX_EPISODE_BYTES)}; leave `update` and `trace` out of --channels, or shrink the model"
                )
            edges = np.flatnonzero(np.diff(sizes.cumsum() // block_bytes)) + 1
            for first, last in zip([0, *edges], [*edges, len(sizes)], strict=True):
                yield episodes.between(first, last)
            self._states += len(episodes.observations)

    def _snapshot(self) -> dict[str, Array]:
        rows = {
            name: self.trainer.runs.memory[:, order]
            for name, order in self._snapshots.items()
        }
        return rows | {"snapshot": np.array([self._episodes])} if rows else {}

    def _settled(self, backlog, episode):
        block = settled_datasets(backlog)
        waiting = np.concatenate([self._unsettled, episode])
        settled, self._unsettled = np.split(waiting, [len(block["size"])])
        if self.every > 1 and "contribution" in block:
            block["contribution"] = block["contribution"][settled % self.every == 0]
        return {
            name: rows for name, rows in block.items() if len(rows) or not len(episode)
        }

    def _tape(self, steps: int, episodes: int, longest: int) -> Tape:
        backlog = NoBacklog()
        if self._follower and self.settings.rule in EPISODIC_RULES:
            backlog = self._follower.backlog(episodes, steps, longest)
        elif self._follower:
            backlog = self._follower.backlog(steps, steps, 1)

        def channel(order: Array, rows: int, dtype: str) -> Channel:
            return Channel(
                np.empty((rows, len(order)), dtype), order.astype(np.uint32)
            )  # unsigned: no wrap to check

        update, hidden, trace = (
            channel(self._orders.get(name, _LEFT_OUT), steps, "f4")
            for name in ("update", "hidden", "trace")
        )
        carry = channel(self._orders.get("carry", _LEFT_OUT), episodes, "f8")
        memory = channel(self._memory_order, episodes, "f8")
        vectors = aligned_zeros(4 * self.backend.length).reshape(4, -1)
        units = aligned_zeros(padded(int(self.backend.unit_order.max(initial=0)) + 1))
        filled, scalars = np.zeros(2, np.int64), np.empty((4, steps))
        gamma, lam = self.settings.gamma, self.settings.lam
        return Tape(
            gamma,
            lam,
            filled,
            scalars,
            update,
            hidden,
            trace,
            carry,
            memory,
            vectors,
            units,
            backlog,
        )

    def _train(self, episodes: Episodes) -> dict[str, Array]:
        paths = episodes.order[0]
        lengths = np.diff(episodes.path_start)[paths]
        tape = self._tape(lengths.sum(), len(paths), lengths.max())
        self.trainer.train(episodes, tape)

        steps = int(tape.filled[0])  # fewer than planned if the run diverged
        episode = np.repeat(np.arange(len(paths)), lengths)[:steps]
        t = np.arange(steps) - (lengths.cumsum() - lengths)[episode]
        at = episodes.path_start[paths][episode] + t
        terminated = episodes.next_state[at] == TERMINAL
        block = {
            "episode": self._episodes + episode,
            "t": t,
            "state": self._states + episodes.state[at],
            "next_state": np.where(
                terminated, TERMINAL, self._states + episodes.next_state[at]
            ),
            "terminated": terminated,
            "truncated": (t == lengths[episode] - 1) & ~terminated,
            "reward": episodes.reward[at],
            **dict(
                zip(
                    ("value", "td_error", "trace_norm", "update_norm"),
                    tape.scalars[:, :steps],
                    strict=True,
                )
            ),
        }
        if self.settings.task.doors:
            block["door"] = paths[episode]
        numbers = self._episodes + np.arange(episode[-1] + 1 if steps else 0)
        block |= self._wide(tape, block["episode"], numbers)
        if self._follower:
            block |= self._settled(tape.backlog, block["episode"])
        self._steps, self._episodes = self._steps + steps, self._episodes + len(numbers)
        return block

    def _wide(self, tape: Tape, episode: Array, numbers: Array) -> dict[str, Array]:
        def kept(counted: Array) -> Array | slice:
            return (
                np.flatnonzero(counted % self.every == 0)
                if self.every > 1
                else slice(len(counted))
            )

        block = {
            name: getattr(tape, name).rows[
                kept(numbers if name == "carry" else episode)
            ]
            for name in self._orders
        }
        if self.every > 1:
            block["kept_step"] = self._steps + np.arange(len(episode))[kept(episode)]
        if "carry" in block:
            block["kept_episode"] = numbers[kept(numbers)]
        if self._snapshots:
            columns = np.split(
                tape.memory.rows[kept(numbers + 1)], len(self._snapshots), axis=1
            )
            block |= dict(zip(self._snapshots, columns, strict=True)) | {
                "snapshot": (numbers + 1)[kept(numbers + 1)]
            }
        return block

    def _header(self) -> Header:
        settings, task = self.settings.as_dict(), self.settings.task
        built_in = isinstance(self.settings.model, str)
        options = {
            "seed": self.seed,
            "channels": ",".join(self.channels) or "none",
            "every": self.every,
        }
        return Header(
            settings=settings,
            seed=self.seed,
            status="diverged"
            if self.trainer.failed()[0]
            else "collapsed"
            if self.trainer.collapsed()[0]
            else "finished",
            command=command_line("record", settings | options)
            if task.from_command and built_in
            else "",
            versions=versions("numba" if built_in else "torch"),
            task=task.facts(self.settings.gamma),
            channels=self.channels,
            every=self.every,
            gamma=self.settings.gamma,
            lr=self.settings.lr,
            episodic=self.settings.rule in EPISODIC_RULES,
            **self.backend.about(),
        )
