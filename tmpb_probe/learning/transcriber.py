"""Makes a tape for each block of a run, and turns it into a recording's datasets."""

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.learning.backends import Backend
from tmpb_probe.learning.backlog import (
    Backlog,
    BacklogKeeper,
    NoBacklog,
    settle_rest,
    settled_datasets,
)
from tmpb_probe.learning.channel import LEFT_OUT, Channel
from tmpb_probe.learning.kernel.vectors import aligned_zeros
from tmpb_probe.learning.layout import padded
from tmpb_probe.learning.optimizers import momentum_decay
from tmpb_probe.learning.sinks import EPISODES, SCALARS, STEPS, Tape, TapeRoom
from tmpb_probe.momentum import tail_steps
from tmpb_probe.progress import size_text
from tmpb_probe.recording.schema import CHANNELS
from tmpb_probe.settings import EPISODIC_RULES, Settings
from tmpb_probe.tasks.base import TERMINAL, Episodes

MAX_BACKLOG_BYTES = 2 << 30


class Transcriber:
    """`memory_orders` is the trainer's. Wide datasets keep one episode in `every`."""

    def __init__(
        self,
        settings: Settings,
        backend: Backend,
        channels: tuple[str, ...],
        every: int,
        memory_orders: dict[str, Array],
    ) -> None:
        self._settings = settings
        self._backend = backend
        self._every = every
        self._episodic = settings.rule in EPISODIC_RULES
        self._steps = 0
        self.episodes = 0

        decay = momentum_decay(settings)
        self.no_sizes = self._why_no_sizes(decay)
        follows = decay > 0 and not self.no_sizes
        exists = {
            "update": True,
            "trace": True,
            "carry": decay > 0 and self._episodic,
            "contribution": follows,
            "spent": follows and every == 1,
        }
        wanted = {name for channel in channels for name in CHANNELS[channel]}
        self._orders = {
            name: backend.weight_order if name in wanted and exists[name] else LEFT_OUT
            for name in exists
        }
        self._orders["hidden"] = backend.unit_order if "hidden" in wanted else LEFT_OUT
        self._snapshot_orders = {
            name: order for name, order in memory_orders.items() if name in wanted
        }
        self._memory_order = np.concatenate([LEFT_OUT, *self._snapshot_orders.values()])

        self._keeper = None
        self._unsettled_episode = np.empty(0, np.int64)  # of each row in the backlog
        if follows:
            self._keeper = BacklogKeeper(
                decay,
                backend.length,
                self._orders["spent"],
            )

    def wide_bytes(self, steps: Array | float) -> Array | float:
        """What the wide datasets take for an episode of so many steps."""
        width = {name: len(order) for name, order in self._orders.items()}
        by_step = ("update", "trace", "hidden", "contribution")
        optimizer_steps = 1 if self._episodic else steps
        return (
            4 * steps * sum(width[name] for name in by_step)
            + 4 * optimizer_steps * width["spent"]
            + 8 * (width["carry"] + len(self._memory_order))
        )

    def tape(self, lengths: Array) -> Tape:
        """With room for episodes of at most these lengths."""
        steps = int(lengths.sum())
        episodes = len(lengths)
        update, backlog = self._update_and_backlog(lengths)
        vectors = aligned_zeros(4 * self._backend.length).reshape(4, -1)
        units = padded(int(self._backend.unit_order.max(initial=0)) + 1)
        return Tape(
            gamma=self._settings.gamma,
            lam=self._settings.lam,
            filled=np.zeros(2, np.int64),
            scalars=np.empty((len(SCALARS), steps)),
            paths=np.empty(episodes, np.int64),
            update=update,
            hidden=Channel.of(self._orders["hidden"], steps, "f4"),
            trace=Channel.of(self._orders["trace"], steps, "f4"),
            carry=Channel.of(self._orders["carry"], episodes, "f8"),
            memory=Channel.of(self._memory_order, episodes, "f8"),
            backlog=backlog,
            room=TapeRoom._make([*vectors, aligned_zeros(units)]),
        )

    def block(
        self, tape: Tape, episodes: Episodes, first_state: int, is_last: bool
    ) -> dict[str, Array]:
        """The datasets of a filled tape, whose states count from `first_state`."""
        block = self._transitions(tape, episodes, first_state)
        episode = block["episode"]
        # An episode that diverged before its first step is none.
        stop = int(episode.max(initial=self.episodes - 1)) + 1
        block |= self._wide_by_step(tape, episode)
        block |= self._wide_by_episode(tape, np.arange(self.episodes, stop))
        if isinstance(tape.backlog, Backlog):
            self._unsettled_episode = np.append(self._unsettled_episode, episode)
            if is_last:
                self._backend.call(settle_rest, tape.backlog)
            block |= self._settled(tape.backlog)
        self._steps += len(episode)
        self.episodes = stop
        return block

    def snapshot(self, memory: Array) -> dict[str, Array]:
        """The weights and moments in this run × memory, after the episodes so far."""
        rows = memory[:, self._memory_order]
        return self._snapshots(rows, np.array([self.episodes]))

    def last_snapshot(self, memory: Array) -> dict[str, Array]:
        """Of the run's end, unless the blocks hold it already."""
        if self.episodes % self._every == 0:
            return {}
        return self.snapshot(memory)

    def _update_and_backlog(
        self, lengths: Array
    ) -> tuple[Channel, Backlog | NoBacklog]:
        order = self._orders["update"]
        rows = int(lengths.sum())
        if not self._keeper:
            return Channel.of(order, rows, "f4"), NoBacklog()
        update, contribution = Channel.pair_of(order, rows + self._keeper.held_rows())
        if not self._episodic:
            return update, self._keeper.backlog(rows, rows, 1, contribution)
        longest = int(lengths.max())
        return update, self._keeper.backlog(len(lengths), rows, longest, contribution)

    def _why_no_sizes(self, decay: float) -> str:
        steps = self._settings.task.typical_steps
        rows_a_step = steps if self._episodic else 1
        optimizer_steps = self._settings.episodes * steps / rows_a_step
        held_steps = min(2 * tail_steps(decay), optimizer_steps)
        needed = 8 * self._backend.length * held_steps * (1 + rows_a_step)
        if needed <= MAX_BACKLOG_BYTES:
            return ""
        return (
            f"following the gradients through momentum needs {size_text(needed)} of "
            f"memory, past the limit of {size_text(MAX_BACKLOG_BYTES)}; record a "
            "smaller model, or with less momentum"
        )

    def _transitions(
        self, tape: Tape, episodes: Episodes, first_state: int
    ) -> dict[str, Array]:
        steps = tape.filled[STEPS]
        paths = tape.paths[: tape.filled[EPISODES]]
        lengths = np.diff(episodes.path_start)[paths]
        episode = np.repeat(np.arange(len(paths)), lengths)[:steps]
        t = np.arange(steps) - (lengths.cumsum() - lengths)[episode]
        place = episodes.path_start[paths][episode] + t
        next_state = episodes.next_state[place]
        terminated = next_state == TERMINAL
        block = {
            "episode": self.episodes + episode,
            "t": t,
            "state": first_state + episodes.state[place],
            "next_state": np.where(terminated, TERMINAL, first_state + next_state),
            "terminated": terminated,
            "truncated": (t == lengths[episode] - 1) & ~terminated,
        }
        block |= zip(SCALARS, tape.scalars[:, :steps], strict=True)
        if self._settings.task.doors:
            block["door"] = paths[episode]
        return block

    def _kept(self, episode: Array) -> Array | slice:
        if self._every == 1:
            return slice(len(episode))  # a view costs no copy
        return np.flatnonzero(episode % self._every == 0)

    def _wide_by_step(self, tape: Tape, episode: Array) -> dict[str, Array]:
        kept = self._kept(episode)
        channels = {"update": tape.update, "trace": tape.trace, "hidden": tape.hidden}
        block = {
            name: channel.rows[kept]
            for name, channel in channels.items()
            if channel.is_kept()
        }
        if self._every > 1:
            block["kept_step"] = self._steps + np.arange(len(episode))[kept]
        return block

    def _wide_by_episode(self, tape: Tape, numbers: Array) -> dict[str, Array]:
        completed = numbers + 1
        kept = self._kept(completed)
        block = self._snapshots(tape.memory.rows[kept], completed[kept])
        if tape.carry.is_kept():
            block["carry"] = tape.carry.rows[self._kept(numbers)]
            block["kept_episode"] = numbers[self._kept(numbers)]
        return block

    def _snapshots(self, rows: Array, completed: Array) -> dict[str, Array]:
        if not self._snapshot_orders:
            return {}
        columns = np.split(rows, len(self._snapshot_orders), axis=1)
        block = dict(zip(self._snapshot_orders, columns, strict=True))
        return block | {"snapshot": completed}

    def _settled(self, backlog: Backlog) -> dict[str, Array]:
        block = settled_datasets(backlog)
        count = len(block["size"])
        episode, self._unsettled_episode = np.split(self._unsettled_episode, [count])
        if "contribution" in block:
            block["contribution"] = block["contribution"][self._kept(episode)]
        return block
