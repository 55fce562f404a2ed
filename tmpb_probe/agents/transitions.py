"""The calls of `Recorder.step`, and the table of transitions that they make."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from tmpb_probe.agents.batches import NO_TRANSITION
from tmpb_probe.agents.step_arguments import Arrays, Doors, Numbers, Traces
from tmpb_probe.agents.weights import Weights, norm
from tmpb_probe.arrays import Array
from tmpb_probe.domains import MAX_REWARD, REWARD, whole
from tmpb_probe.errors import BadInput

MAX_ENVS = 100_000
_REQUIRED = ("observations", "reward", "terminated", "truncated")
_VECTORS = ("observations", "action", "trace")


# By dataset, with an entry for each environment. A dict that holds only arrays costs
# the garbage collector nothing.
Columns = dict[str, Array]


class Transitions(NamedTuple):
    """One call. It is kept as it came, so that the user's loop pays only for copies."""

    columns: Columns
    envs: Sequence[int]  # those that were not skipped
    begins_episode: bool  # in any of them


class TransitionReader:
    """Keeps each call alike to the first. `envs` is a number, a VectorEnv or None."""

    def __init__(
        self, module: nn.Module, weights: Weights, envs: Any, keeps_traces: bool
    ) -> None:
        self.count = 0  # of transitions so far
        self.envs: int | None = None
        if envs is not None:
            count = getattr(envs, "num_envs", envs)
            self.envs = whole(1, MAX_ENVS).check("envs", count)
        mode = getattr(envs, "metadata", {}).get("autoreset_mode")
        self._resets_in_next_step = getattr(mode, "value", mode) == "NextStep"
        self._all_envs = range(self.envs or 1)
        self._just_ended: list[int] = []
        self._between_episodes = set(self._all_envs)
        self._keeps_traces = keeps_traces
        self._given: set[str] | None = None

        self.doors = Doors(self.envs)
        self.observations = Arrays("observation", self.envs)
        self._read: dict[str, Callable[[Any], Array]] = {
            "observations": self.observations.read,
            "action": Arrays("action", self.envs).read,
            "door": self.doors.read,
            "trace": Traces(module, weights, self.envs).read,
        }
        for name in ("reward", "terminated", "truncated", "td_error", "value", "skip"):
            self._read[name] = Numbers(name, self.envs).read

    def read(self, arguments: dict[str, Any], skip: Any) -> Transitions:
        """`arguments` are keyed by dataset. One that is None was not given."""
        columns = {}
        for name, given in arguments.items():
            if given is not None or name in _REQUIRED:
                columns[name] = self._read[name](given)
        if columns.keys() != self._given:
            self._check_names(set(columns))

        envs = self._not_skipped(skip)
        rewards = columns["reward"].tolist()
        ended = []
        for env in envs:
            if not abs(rewards[env]) <= MAX_REWARD:
                step = self.count + envs.index(env)
                REWARD.check(f"the reward at step {step}", rewards[env])
            if columns["terminated"][env] or columns["truncated"][env]:
                ended.append(env)
        if "door" in columns:
            columns["door"] = self._door_numbers(columns["door"], envs)
        if "trace" in columns:
            columns["trace_norm"] = np.array([norm(columns["trace"])])
            if not self._keeps_traces:
                del columns["trace"]

        begins = not self._between_episodes.isdisjoint(envs)
        if begins or ended:
            self._between_episodes.difference_update(envs)
            self._between_episodes.update(ended)
        self._just_ended = ended
        self.count += len(envs)
        return Transitions(columns, envs, begins)

    def ids(self, latest: Transitions) -> Any:
        """A number, or with `envs` one for each environment."""
        first = self.count - len(latest.envs)
        if self.envs is None:
            return first if latest.envs else NO_TRANSITION
        given = np.arange(first, self.count, dtype=np.int64)
        if len(given) == self.envs:
            return given
        ids = np.full(self.envs, NO_TRANSITION, np.int64)
        ids[latest.envs] = given
        return ids

    def first_observation(self, transitions: Transitions) -> Array:
        """In its own shape."""
        observations = transitions.columns["observations"]
        if self.envs is None:
            return observations
        return observations[transitions.envs[0], ...]

    def _check_names(self, given: set[str]) -> None:
        if self._given is not None:
            now, first = (sorted(s.difference(_REQUIRED)) for s in (given, self._given))
            raise BadInput(
                f"step {self.count} gives {now}, "
                f"but the first gave {first}; keep them alike"
            )
        self._given = given

    def _not_skipped(self, skip: Any) -> Sequence[int]:
        if skip is not None:
            skipped = self._read["skip"](skip)
            return [env for env in self._all_envs if not skipped[env]]
        if self._just_ended and self._resets_in_next_step:
            return sorted(set(self._all_envs).difference(self._just_ended))
        return self._all_envs

    def _door_numbers(self, doors: Array, envs: Sequence[int]) -> Array:
        numbers = np.zeros(len(doors), int)
        for env in envs:
            numbers[env] = self.doors.number(doors.item(env))
        return numbers


def as_table(calls: Sequence[Columns], envs: Sequence[Sequence[int]]) -> Columns:
    """A row for each transition of these calls. `call` and `env` say whose it is."""
    width = len(calls[0]["reward"])
    table = {
        "call": np.repeat(np.arange(len(calls)), list(map(len, envs))),
        "env": np.array([env for of_call in envs for env in of_call]),
    }
    for name in calls[0]:
        cells = np.array([columns[name] for columns in calls])
        if name in _VECTORS:
            cells = cells.reshape(len(calls), width, -1)
        table[name] = cells[table["call"], table["env"]]
    table["terminated"] = table["terminated"].astype(bool)
    table["truncated"] = table["truncated"].astype(bool) & ~table["terminated"]
    return table
