"""What every task provides, and the form in which episodes reach the trainer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tmpb_probe.arrays import BLOCK_BYTES, Array
from tmpb_probe.digests import digest
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.tasks.facts import TaskFacts
from tmpb_probe.tasks.gambles import Gambles
from tmpb_probe.tasks.step_choice import StepChoice

TERMINAL = -1
MAX_OBSERVATION_CELLS = 25_000_000
_STEP_BYTES = 32  # what a walk takes in a block beside its states, roughly
_WALK_BYTES = 256
_TRIAL_EPISODES = 2000
_TRIAL_STEPS = 300_000


class Episodes(NamedTuple):
    """A block of episodes for several runs.

    Each distinct path is stored once, and `order` says which run walks which.
    """

    order: Array  # run × episode: a path
    path_start: Array  # path + 1: where its steps begin
    state: Array
    next_state: Array  # TERMINAL at a path's end, unless the path was truncated
    reward: Array
    observations: Array  # state × input, if the task cannot list its states; else empty

    def between(self, first: int, last: int) -> "Episodes":
        """The episodes first:last of each run."""
        return self._replace(order=np.ascontiguousarray(self.order[:, first:last]))


class Walk(NamedTuple):
    """One episode.

    `visited` has one entry more than `reward`: state numbers, or rows of observations.
    """

    visited: Array
    reward: Array
    terminated: bool


class Task(ABC):
    """A source of episodes. What it can list or solve, it also tells."""

    name: str  # for people; nothing is decided by it
    state_count: int
    from_command: bool = True  # whether `--task NAME` rebuilds it
    user_code: bool = False
    defaults: Mapping[str, Any] = {}  # settings whose default differs in this task
    parameters: Mapping[str, Any] = {}  # settings that only this task has
    doors: tuple[str, ...] = ()
    gambles: Gambles | None = None  # if any, `Episodes.reward` is the expected reward
    listed: bool = True  # whether `observations` holds every state
    observation_shape: tuple[int, ...] = (-1,)
    seconds_per_step: float = 1e-9  # roughly, to draw one; it sizes a sweep's shards

    @property
    @abstractmethod
    def typical_steps(self) -> float:
        """Roughly how long an episode is."""

    @abstractmethod
    def observations(self, encoding: str) -> Array:
        """State × input: every state, or one start state if they cannot be listed."""

    @abstractmethod
    def true_values(self, gamma: float) -> Array:
        """The value of each state of `observations`; NaN if unknown or never met."""

    @abstractmethod
    def episodes(self, seeds: Sequence[int], count: int) -> Iterator[Episodes]:
        """Each seed's first `count` episodes, in blocks."""

    @abstractmethod
    def contents(self) -> Any:
        """Plain data that is equal for equal tasks."""

    def facts(self, gamma: float) -> TaskFacts:
        """What a recording's header keeps of the task."""
        return TaskFacts(self.doors, digest(self.contents()), self.listed)

    def watched_states(self) -> Array:
        """The states whose values a sweep keeps."""
        return np.arange(self.state_count)

    def datasets(self) -> dict[str, Array]:
        """What a recording needs in order to stand without the task."""
        return {}

    def with_parameters(self, values: Mapping[str, Any]) -> "Task":
        """The task with those of `values` that are its own parameters."""
        return self

    def check_steps(self, text: str) -> None:
        """Refuse STEPS that do not exist. Only trials show how long episodes get."""
        choice = StepChoice.parse(text, (), None)
        step = max(stretch.first for stretch in choice.stretches)
        if step <= self.typical_steps:
            return
        count = min(_TRIAL_EPISODES, math.ceil(_TRIAL_STEPS / self.typical_steps))
        trials = self.episodes([0], count)
        longest = max(np.diff(block.path_start).max() for block in trials)
        if step > longest:
            raise BadInput(
                f"none of {count:,} trial episodes has a step {step}; the longest "
                f"ends at step {longest}"
            )

    def states_of(self, text: str) -> Array:
        """Whether STEPS names each state."""
        raise Undefined(
            f"naming the steps {text!r} needs a task with doors, where each step has "
            f"its own state, and {self.name} has none"
        )

    def peak_states(self) -> Array:
        """Whether each state's reward is the task's peak."""
        raise Undefined(
            f"a peak is known before training only in a task with doors, and "
            f"{self.name} has none"
        )

    def changed(self, control: str, gamma: float) -> "Task":
        """The task under a control that changes its rewards."""
        raise Undefined(f"the control {control} needs a task with doors")


def refuse_large(states: int, inputs: int) -> None:
    """Refuse a table of observations that would not fit in memory."""
    if states * inputs > MAX_OBSERVATION_CELLS:
        raise BadInput(
            f"{states:,} states with {inputs:,} inputs each is past the limit of "
            f"{MAX_OBSERVATION_CELLS:,} in all; choose a smaller task, or a model and "
            "encoding with fewer inputs"
        )


def one_hot(count: int) -> Array:
    """State × input, with one input for each state."""
    refuse_large(count, count)
    return np.eye(count)


def same_walks(these: Sequence[Walk], those: Sequence[Walk]) -> bool:
    """Whether two lists hold the same episodes."""
    return len(these) == len(those) and all(
        np.array_equal(this.visited, that.visited)
        and np.array_equal(this.reward, that.reward)
        and this.terminated == that.terminated
        for this, that in zip(these, those, strict=True)
    )


def blocks_of(walkers: Sequence[Iterator[Walk]], count: int) -> Iterator[Episodes]:
    """Draw `count` episodes from each walker, and pack them a block at a time."""
    walks: list[Walk] = []
    held_bytes = 0
    for episode in range(count):
        for walker in walkers:
            walk = next(walker)
            walks.append(walk)
            held_bytes += walk.visited.nbytes + _STEP_BYTES * len(walk.reward)
            held_bytes += _WALK_BYTES
        if held_bytes > BLOCK_BYTES or episode == count - 1:
            yield _pack(walks, len(walkers))
            walks = []
            held_bytes = 0


def _pack(walks: list[Walk], runs: int) -> Episodes:
    """One block of walks that are listed episode by episode, then run by run."""
    lengths = [len(walk.reward) for walk in walks]
    path_start = np.cumsum([0, *lengths])
    visited = np.concatenate([walk.visited for walk in walks])
    observations = np.empty((0, 0))
    if visited.ndim == 2:
        observations = visited
        visited = np.arange(len(observations))

    # Each earlier walk has visited one state more than it has steps.
    earlier_walks = np.repeat(np.arange(len(walks)), lengths)
    position = np.arange(path_start[-1]) + earlier_walks
    next_state = visited[position + 1]
    last_steps = path_start[1:] - 1
    next_state[last_steps[[walk.terminated for walk in walks]]] = TERMINAL
    return Episodes(
        order=np.arange(len(walks)).reshape(-1, runs).T.copy(),
        path_start=path_start,
        state=visited[position],
        next_state=next_state,
        reward=np.concatenate([walk.reward for walk in walks]),
        observations=observations,
    )
