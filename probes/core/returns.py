"""The discounted returns that a window's episodes show."""

from dataclasses import dataclass

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core.steps import Steps

_NEGLIGIBLE_TAIL = 1e-3
_RARELY = 0.01


@dataclass(frozen=True)
class Returns:
    """The returns that are whole, or lack only a negligible tail."""

    steps: Array  # the steps of the window that have one
    values: Array


def observed_returns(steps: Steps) -> Returns:
    """Raises `Undefined` if there are none."""
    run = steps.run
    if run.header.gamma is None:
        raise Undefined("returns need the discount; pass gamma to the Recorder")
    gamma = float(run.header.gamma)

    # Bring each episode's steps together, since environments may interleave.
    episode = steps.run_episodes[steps.rows]
    order = np.argsort(episode, kind="stable")
    ends = np.flatnonzero(np.diff(episode[order], append=-1)) + 1
    lengths = np.diff(ends, prepend=0)
    remaining = ends.repeat(lengths) - np.arange(len(order))
    returns = _discounted_sums(run.read("reward", steps.rows)[order], remaining, gamma)

    last_steps = order[ends - 1]
    terminated = run.read("terminated", steps.rows)[last_steps] > 0
    truncated = run.read("truncated", steps.rows)[last_steps] > 0
    whole = terminated.repeat(lengths) | (gamma**remaining <= _NEGLIGIBLE_TAIL)
    if truncated.mean() > _RARELY:
        # Keeping the episodes that ended in time would keep the short returns.
        t = run.read("t", steps.rows)
        room = t[last_steps[truncated]].min() + 1 - t[order]
        whole &= gamma ** room.clip(0) <= _NEGLIGIBLE_TAIL
    if not whole.any():
        raise Undefined(
            "a time limit, or the end of the run, comes too soon to show whole returns"
        )
    return Returns(order[whole], returns[whole])


def _discounted_sums(rewards: Array, remaining: Array, gamma: float) -> Array:
    """In place. `remaining` counts each step and those after it in its episode."""
    reach = 1
    while reach < remaining.max():  # each pass doubles the rewards summed
        goes_on = remaining[:-reach] > reach
        rewards[:-reach] += np.where(goes_on, gamma**reach * rewards[reach:], 0)
        reach *= 2
    return rewards
