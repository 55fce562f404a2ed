"""Where the loop reports each step: nowhere, or onto a tape for a recording."""

from typing import NamedTuple

from tmpb_probe.arrays import Array
from tmpb_probe.learning.backlog import Backlog, NoBacklog
from tmpb_probe.learning.channel import Channel
from tmpb_probe.learning.course import Episode
from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.lanes import lanes, span
from tmpb_probe.learning.kernel.vectors import clear, norm, set_scaled
from tmpb_probe.learning.learner import Learner

# The rows of a tape's `scalars`, and the places in its `filled`.
SCALARS = ("reward", "value", "td_error", "trace_norm", "update_norm")
STEPS = 0
EPISODES = 1


@inlined_methods
class Silent(NamedTuple):
    """Keeps nothing."""

    def before_step(self, weights: Array) -> None:
        pass

    def after_summed_step(
        self, learner: Learner, episode: Episode, ahead: float
    ) -> None:
        pass

    def after_online_step(
        self, learner: Learner, episode: Episode, t: int, factor: float, trace: Array
    ) -> None:
        pass

    def after_episode(self, path: int, memory: Array) -> None:
        pass


class TapeRoom(NamedTuple):
    """Vectors that a tape works in."""

    before: Array  # the weights before the optimizer's step
    scale: Array
    trace: Array
    update: Array
    units: Array


@inlined_methods
class Tape(NamedTuple):
    """Keeps a block of one run. It changes nothing that the run goes on with."""

    gamma: float
    lam: float
    filled: Array
    scalars: Array  # scalar × step
    paths: Array  # by episode
    update: Channel
    hidden: Channel
    trace: Channel
    carry: Channel  # by episode
    memory: Channel  # by episode: the weights and the optimizer's state
    backlog: Backlog | NoBacklog
    room: TapeRoom

    def before_step(self, weights: Array) -> None:
        set_scaled(self.room.before, 1.0, weights)

    def after_summed_step(
        self, learner: Learner, episode: Episode, ahead: float
    ) -> None:
        """Split the step among the transitions, by taking each one's gradient."""
        before, scale, trace, update, _ = self.room
        for i in lanes(scale):
            scale[i] = learner.optimizer.scale_at(i)
        if self.carry.is_kept():
            for i in lanes(update):
                fresh = scale[i] * learner.work.direction[i]
                update[i] = learner.work.weights[i] - (before[i] + fresh)
            self.carry.put(self.filled[EPISODES], update)

        clear(trace)
        for t in range(episode.steps):
            set_scaled(trace, self.gamma * self.lam, trace)
            learner.model.add_gradient(trace, 1.0, before, episode.visited, t)
            learner.set_direction(update, before, episode, t, ahead)
            self.backlog.hold_row(1.0, update)
            for i in lanes(update):
                update[i] *= scale[i]
            self.write_hidden(learner, episode.visited, t)
            self.write_step(learner, episode, t, trace)
        self.backlog.hold_step(learner.optimizer)

    def after_online_step(
        self, learner: Learner, episode: Episode, t: int, factor: float, trace: Array
    ) -> None:
        update = self.room.update
        for i in lanes(update):
            update[i] = learner.work.weights[i] - self.room.before[i]
        self.backlog.hold_row(factor, trace)
        self.backlog.hold_step(learner.optimizer)
        self.write_hidden(learner, span(episode.visited, t, 1), 0)
        self.write_step(learner, episode, t, trace)

    def after_episode(self, path: int, memory: Array) -> None:
        self.paths[self.filled[EPISODES]] = path
        self.memory.put(self.filled[EPISODES], memory)
        self.filled[EPISODES] += 1

    def write_hidden(self, learner: Learner, states: Array, t: int) -> None:
        if self.hidden.is_kept():
            learner.model.copy_hidden(self.room.units, states, t)
            self.hidden.put(self.filled[STEPS], self.room.units)

    def write_step(
        self, learner: Learner, episode: Episode, t: int, trace: Array
    ) -> None:
        """The step's update is in the room."""
        row = self.filled[STEPS]
        self.scalars[0, row] = episode.reward[t]
        self.scalars[1, row] = learner.work.values[t]
        self.scalars[2, row] = learner.td_error_at(episode, t, self.gamma)
        self.scalars[3, row] = norm(trace)
        self.scalars[4, row] = norm(self.room.update)
        self.update.put(row, self.room.update)
        self.trace.put(row, trace)
        self.filled[STEPS] += 1


Sink = Silent | Tape
