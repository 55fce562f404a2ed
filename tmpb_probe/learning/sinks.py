"""Where the loop reports each step: nowhere, or into the rows of a recording."""

from typing import Any, NamedTuple

from tmpb_probe.arrays import Array
from tmpb_probe.learning.channel import Channel
from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.lanes import lanes
from tmpb_probe.learning.kernel.vectors import (
    add_scaled,
    clear,
    norm,
    set_scaled,
)
from tmpb_probe.learning.learner import Episode, Learner, add_direction


@inlined_methods
class Silent(NamedTuple):
    unused: int = 0  # numba cannot type an empty NamedTuple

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

    def after_episode(self, memory: Array) -> None:
        pass


@inlined_methods
class Tape(NamedTuple):
    gamma: float
    lam: float
    filled: Array  # steps and episodes so far
    scalars: Array  # value, td_error, trace_norm and update_norm × step
    update: Channel
    hidden: Channel
    trace: Channel
    carry: Channel  # by episode
    memory: Channel  # by episode: the weights and the optimizer's state
    vectors: Array  # four of the weights' length, to work in
    units: Array
    backlog: Any

    def before_step(self, weights: Array) -> None:
        set_scaled(self.vectors[0], 1.0, weights)

    def after_summed_step(
        self, learner: Learner, episode: Episode, ahead: float
    ) -> None:
        """Split the optimizer's step among the transitions, by taking their gradients again at the old weights."""
        before, scale, trace, carry = (
            self.vectors[0],
            self.vectors[1],
            self.vectors[2],
            self.vectors[3],
        )
        update = learner.work.scratch
        for i in lanes(scale):
            scale[i] = learner.optimizer.scale(i)
            carry[i] = learner.work.weights[i] + -1.0 * (
                before[i] + scale[i] * learner.work.direction[i]
            )
        self.carry.put(self.filled[1], carry)
        clear(trace)
        for t in range(episode.steps):
            set_scaled(trace, self.gamma * self.lam, trace)
            learner.model.add_gradient(trace, 1.0, before, episode.state[t], t)
            clear(update)
            add_direction(
                update,
                learner.work.coefficients[t],
                learner.model,
                before,
                episode,
                t,
                ahead,
            )
            self.backlog.hold_row(1.0, update)
            for i in lanes(update):
                update[i] *= scale[i]
            self.write(learner, episode, t, t, trace, update)
        self.backlog.hold_step(learner.optimizer)

    def after_online_step(
        self, learner: Learner, episode: Episode, t: int, factor: float, trace: Array
    ) -> None:
        update = learner.work.scratch
        set_scaled(update, 1.0, learner.work.weights)
        add_scaled(update, -1.0, self.vectors[0])
        self.write(learner, episode, t, 0, trace, update)
        self.backlog.hold_row(factor, trace)
        self.backlog.hold_step(learner.optimizer)

    def after_episode(self, memory: Array) -> None:
        self.memory.put(self.filled[1], memory)
        self.filled[1] += 1

    def write(
        self,
        learner: Learner,
        episode: Episode,
        t: int,
        slot: int,
        trace: Array,
        update: Array,
    ) -> None:
        row = self.filled[0]
        self.scalars[0, row] = learner.work.values[t]
        self.scalars[1, row] = learner.td_error_at(episode, t, self.gamma)
        self.scalars[2, row] = norm(trace)
        self.scalars[3, row] = norm(update)
        learner.model.copy_hidden(self.units, episode.state[t], slot)
        self.hidden.put(row, self.units)
        self.update.put(row, update)
        self.trace.put(row, trace)
        self.filled[0] += 1
