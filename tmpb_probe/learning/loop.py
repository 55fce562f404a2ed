"""The only training loop: for recordings and sweeps, our models and users' modules."""

import math
from typing import NamedTuple

from tmpb_probe.arrays import Array
from tmpb_probe.learning.choice import GreedyChoice, NoChoice
from tmpb_probe.learning.course import Course, Episode
from tmpb_probe.learning.kernel.float_mode import FLUSH_SUBNORMALS, swap_float_mode
from tmpb_probe.learning.kernel.jit import inlined, inlined_methods
from tmpb_probe.learning.kernel.lanes import span
from tmpb_probe.learning.kernel.vectors import set_scaled
from tmpb_probe.learning.learner import Learner
from tmpb_probe.learning.luck import episode_key
from tmpb_probe.learning.rules import Rule

DIVERGENCE_FACTOR = 1000.0


class Runs(NamedTuple):
    """What each run keeps from one block of episodes to the next."""

    key: Array  # of its luck
    memory: Array  # run × (weights, then the optimizer's state)
    bound: Array  # the divergence factor times the largest |return| so far
    diverged: Array
    chosen: Array  # run × door: the episodes that took it
    values: Array  # run × surveyed state, after the latest block
    first_error: Array  # the RMS error before training
    last_error: Array  # after the latest block
    error_sum: Array  # of the RMS errors after each episode


class Schedule(NamedTuple):
    """Which episodes to train on."""

    first_number: int
    order: Array  # run × episode: the path that the task drew
    choice: NoChoice | GreedyChoice
    last_walker: Array  # of each path: the latest run that took it, or −1


@inlined_methods
class Survey(NamedTuple):
    """The states whose values are wanted, in groups that a model takes at once."""

    states: Array
    group_start: Array
    true_values: Array  # NaN if unknown
    every_episode: bool

    def measure(self, learner: Learner, values: Array) -> float:
        """Evaluate the states, and return their RMS error."""
        for group in range(len(self.group_start) - 1):
            start = self.group_start[group]
            count = self.group_start[group + 1] - start
            states = span(self.states, start, count)
            weights = learner.work.weights
            learner.model.evaluate(weights, states, span(values, start, count))
        squares = 0.0
        for k in range(len(self.true_values)):
            error = values[k] - self.true_values[k]
            squares += error * error
        return math.sqrt(squares / len(self.true_values))


@inlined
def _largest_return(episode: Episode, gamma: float) -> float:
    largest = 0.0
    discounted = 0.0
    for t in range(episode.steps - 1, -1, -1):
        discounted = span(episode.reward, t, 1)[0] + gamma * discounted
        largest = max(largest, abs(discounted))
    return largest


def loop(
    rule: Rule,
    learner: Learner,
    memory: Array,
    runs: Runs,
    schedule: Schedule,
    course: Course,
    survey: Survey,
) -> None:
    """Train each run in turn. The learner's weights and optimizer view `memory`."""
    usual_mode = swap_float_mode(FLUSH_SUBNORMALS)
    for run in range(len(runs.memory)):
        learner.model.start_run(run)
        set_scaled(memory, 1.0, runs.memory[run])
        if schedule.first_number == 0:
            runs.first_error[run] = survey.measure(learner, runs.values[run])
        bound = runs.bound[run]
        for column in range(schedule.order.shape[1]):
            if runs.diverged[run]:
                break
            key = episode_key(runs.key[run], schedule.first_number + column)
            path = schedule.choice.choose(learner, schedule.order[run, column], key)
            episode = course.walk(run, path, key)
            if runs.chosen.shape[1]:
                runs.chosen[run, path] += 1

            has_new_returns = schedule.last_walker[path] != run or course.has_gambles()
            if has_new_returns:
                schedule.last_walker[path] = run
                largest = _largest_return(episode, rule.gamma)
                bound = max(bound, DIVERGENCE_FACTOR * largest)

            runs.diverged[run] = not rule.learn(learner, episode, bound)
            learner.sink.after_episode(path, memory)
            if survey.every_episode:
                runs.error_sum[run] += survey.measure(learner, runs.values[run])
        runs.last_error[run] = survey.measure(learner, runs.values[run])
        runs.bound[run] = bound
        set_scaled(runs.memory[run], 1.0, memory)
    swap_float_mode(usual_mode)
