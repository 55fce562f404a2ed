"""Naming states, and finding those that a window visits."""

from typing import Any, NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.classes import CODES
from tmpb_probe.probes.core.steps import Steps


class NamedState(NamedTuple):
    """A state as a user named it."""

    number: int
    name: str
    door: str | None


def state_count(run: Recording) -> int:
    """How many states the recording numbers."""
    return run.shapes["observations"][0]


def visited(steps: Steps) -> Array:
    """Code × state: whether a step of that code starts from that state."""
    seen = np.zeros((len(CODES), state_count(steps.run)), bool)
    blocks = steps.run.map_blocks("state", steps.rows, lambda *block: block)
    for rows, states in blocks:
        seen[steps.run_codes[rows], states] = True
    return seen


def evenly(items: Array, most: int) -> Array:
    """At most that many items, evenly spread, with the first and the last."""
    if len(items) <= most:
        return items
    return np.asarray(items[np.linspace(0, len(items) - 1, most).round().astype(int)])


def state_names(run: Recording, states: Array) -> list[str]:
    """DOOR:STEP, with steps counted from 1, or the state's number."""
    if "state_door" not in run:
        return [f"state {state}" for state in states.tolist()]
    doors = run["state_door"][states].tolist()
    times = run["state_t"][states].tolist()
    return [f"{run.doors[door]}:{t + 1}" for door, t in zip(doors, times, strict=True)]


def state_keys(run: Recording, states: Array) -> dict[str, Any]:
    """The columns that name states in a table."""
    keys: dict[str, Any] = {"state": np.array(state_names(run, states))}
    if "state_door" not in run:
        return keys | {"number": states}
    doors = np.array(run.doors)[run["state_door"][states]]
    return keys | {"door": doors, "step": run["state_t"][states] + 1}


def start_states(run: Recording) -> dict[int, int]:
    """Each door's first state. In a user's loop, where its first episode started."""
    if "state_t" in run:
        return dict(enumerate(np.flatnonzero(run["state_t"] == 0).tolist()))
    if "door" not in run:
        return {}
    episode_doors = run.take("door", run.episode_starts[:-1])
    doors, first_episodes = np.unique(episode_doors, return_index=True)
    states = run.take("state", run.episode_starts[first_episodes])
    return dict(zip(doors.tolist(), states.tolist(), strict=True))


def find_state(run: Recording, pick: str | int) -> NamedState:
    """The state DOOR, DOOR:STEP, or that of this number."""
    text = f"{pick}:1" if pick in run.doors else str(pick)
    door, _, step = text.rpartition(":")
    if door in run.doors and step.isdecimal():
        states = _states_at(run, run.doors.index(door), int(step) - 1)
        if len(states):
            return NamedState(int(states[0]), text, door)
    elif text.isdecimal() and int(text) < state_count(run):
        (name,) = state_names(run, np.array([int(text)]))
        return NamedState(int(text), name, None)

    forms = f"a number below {state_count(run):,}"
    if run.doors:
        forms = (
            f"DOOR or DOOR:STEP, with a door of {', '.join(run.doors)} and a step it "
            f"has, or {forms}"
        )
    raise BadInput(f"there is no state {pick!r}; give {forms}")


def _states_at(run: Recording, door: int, t: int) -> Array:
    if "state_door" in run:
        return np.flatnonzero((run["state_door"] == door) & (run["state_t"] == t))
    return np.asarray(run["state"][(run["door"] == door) & (run["t"] == t)])


class DoorSteps:
    """Transitions, gathered by their door and their step within the episode.

    Attributes:
        keys: the columns `door`, if there are doors, and `step`, counted from 1.
        counts: how many transitions each of those pairs has.
    """

    def __init__(self, doors: list[str], door: Array | None, t: Array) -> None:
        longest = int(t.max()) + 1
        self._cells = t.astype(np.int64)
        if door is not None:
            self._cells += door * np.int64(longest)
        counts = np.bincount(self._cells)
        self._used = np.flatnonzero(counts)
        self.counts = counts[self._used]
        self.keys = {"step": self._used % longest + 1}
        if door is not None:
            self.keys = {"door": np.array(doors)[self._used // longest]} | self.keys

    def sums(self, values: Array) -> Array:
        """The sum of one value a transition, for each pair."""
        return np.asarray(np.bincount(self._cells, values)[self._used])
