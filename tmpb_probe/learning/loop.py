"""The training loop: the only one, for recordings and sweeps, built-in models and users' modules."""

import math
from typing import Any, NamedTuple

from tmpb_probe.arrays import Array
from tmpb_probe.learning.kernel.jit import inlined
from tmpb_probe.learning.kernel.lanes import FLUSH_SUBNORMALS, span, swap_float_mode
from tmpb_probe.learning.kernel.vectors import set_scaled
from tmpb_probe.learning.learner import Episode, Learner
from tmpb_probe.tasks.base import Episodes

DIVERGENCE_FACTOR = 1000.0


class Runs(NamedTuple):
    """What each run keeps from one block of episodes to the next."""

    memory: Array  # run × (weights, then the optimizer's state)
    bound: Array  # the divergence factor times the largest |return| so far
    diverged: Array
    values: Array  # run × surveyed state, after the latest block
    error_sum: Array  # of the RMS errors after each episode


class Survey(NamedTuple):
    states: Array
    true_values: (
        Array  # of those states; empty unless the error after every episode is wanted
    )


@inlined
def _next_episode(episodes: Episodes, path: int, gamma: float, bound: float) -> Episode:
    start = episodes.path_start[path]
    steps = episodes.path_start[path + 1] - start
    reward = span(episodes.reward, start, steps)
    discounted = 0.0
    for t in range(steps - 1, -1, -1):
        discounted = reward[t] + gamma * discounted
        if DIVERGENCE_FACTOR * abs(discounted) > bound:
            bound = DIVERGENCE_FACTOR * abs(discounted)
    return Episode(
        steps,
        span(episodes.state, start, steps),
        span(episodes.next_state, start, steps),
        reward,
        bound,
    )


@inlined
def _survey(learner: Learner, survey: Survey, values: Array) -> float:
    """Evaluate the states, and return their RMS error."""
    for k in range(len(survey.states)):
        values[k] = learner.model.forward(learner.work.weights, survey.states[k], 0)
    squares = 0.0
    for k in range(len(survey.true_values)):
        squares += (values[k] - survey.true_values[k]) * (
            values[k] - survey.true_values[k]
        )
    return math.sqrt(squares / max(1, len(survey.true_values)))


def loop(
    rule: Any,
    learner: Learner,
    memory: Array,
    runs: Runs,
    episodes: Episodes,
    survey: Survey,
) -> None:
    """Train each run in turn on its episodes. The learner's weights and optimizer state are views of `memory`."""
    usual_mode = swap_float_mode(FLUSH_SUBNORMALS)
    for run in range(len(runs.memory)):
        set_scaled(memory, 1.0, runs.memory[run])
        for number in range(episodes.order.shape[1]):
            if runs.diverged[run]:
                break
            episode = _next_episode(
                episodes, episodes.order[run, number], rule.gamma, runs.bound[run]
            )
            runs.bound[run] = episode.bound
            runs.diverged[run] = not rule.learn(learner, episode)
            learner.sink.after_episode(memory)
            if len(survey.true_values):
                runs.error_sum[run] += _survey(learner, survey, runs.values[run])
        _survey(learner, survey, runs.values[run])
        set_scaled(runs.memory[run], 1.0, memory)
    swap_float_mode(usual_mode)
