"""Which path an episode takes: the one drawn for it, or the door valued most."""

import math
from typing import NamedTuple

from tmpb_probe.arrays import Array
from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.lanes import span
from tmpb_probe.learning.learner import Learner
from tmpb_probe.learning.luck import BREAKING_TIES, EXPLORING, Key, uniform


@inlined_methods
class NoChoice(NamedTuple):
    """Every episode is as the task drew it."""

    def choose(self, learner: Learner, drawn: int, key: Key) -> int:
        return drawn


@inlined_methods
class GreedyChoice(NamedTuple):
    """The drawn door with the chance `explore`, and else the one valued most."""

    explore: float
    first_states: Array  # of each door
    worth: Array  # room for their values

    def choose(self, learner: Learner, drawn: int, key: Key) -> int:
        if uniform(key, EXPLORING) < self.explore:
            return drawn

        doors = len(self.first_states)
        most = -math.inf
        for door in range(doors):
            state = span(self.first_states, door, 1)
            worth = span(self.worth, door, 1)
            learner.model.evaluate(learner.work.weights, state, worth)
            most = max(most, worth[0])

        ties = 0
        for door in range(doors):
            ties += self.worth[door] == most
        to_skip = 0
        if ties > 1:
            to_skip = int(uniform(key, BREAKING_TIES) * ties)
        for door in range(doors):
            if self.worth[door] == most:
                if to_skip == 0:
                    return door
                to_skip -= 1
        return drawn  # no value is a number, and the episode will say so
