"""Naming states, finding those that a window visits, and choosing the pair whose gap is explained."""

from typing import NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.steps import CODES, Steps
from tmpb_probe.tasks.doors import rivals


def visited(steps: Steps) -> Array:
    """Code × state: whether a step of that code starts from that state."""
    seen = np.zeros((len(CODES), steps.run.shapes["observations"][0]), bool)
    for codes, state in steps.blocks("state"):
        seen[codes, state] = True
    return seen


def evenly(items: Array, most: int) -> Array:
    return (
        items
        if len(items) <= most
        else items[np.linspace(0, len(items) - 1, most).round().astype(int)]
    )


def state_names(run: Recording, states: Array) -> list[str]:
    """DOOR:STEP, with steps counted from 1, or the state's number."""
    if "state_door" not in run:
        return [f"state {state}" for state in states]
    return [
        f"{run.doors[door]}:{t + 1}"
        for door, t in zip(
            run["state_door"][states], run["state_t"][states], strict=True
        )
    ]


def start_states(run: Recording) -> dict[int, int]:
    """Each door's first state. In a user's own loop that is where the door's first episode started."""
    if "state_t" in run:
        return dict(enumerate(np.flatnonzero(run["state_t"] == 0).tolist()))
    if "door" not in run:
        return {}
    doors, first = np.unique(
        run.take("door", run.episode_starts[:-1]), return_index=True
    )
    return dict(
        zip(
            doors.tolist(),
            run.take("state", run.episode_starts[first]).tolist(),
            strict=True,
        )
    )


def rival_doors(run: Recording) -> tuple[int, int]:
    """The peak door, and the best of the others."""
    starts = start_states(run)
    if len(starts) < 2:
        raise Undefined("there are not two doors to compare")
    if "peak_step" in run.settings and "state_reward" in run:
        return 1, 0  # Two-Door names its own
    if "state_reward" in run:
        door, reward = run["state_door"], run["state_reward"]
        worth = run["true_value"][list(starts.values())]
    else:
        door, reward = np.searchsorted(list(starts), run["door"]), run["reward"]
        worth = np.bincount(door, reward) / np.bincount(door, run["t"] == 0)
    peak, other = rivals(door, reward, worth)
    return list(starts)[peak], list(starts)[other]


class Gap(NamedTuple):
    """V(state) − V(versus), or one state's value."""

    states: Array
    signs: Array
    name: str


def chosen_gap(
    run: Recording, state: str | int | None, versus: str | int | None
) -> Gap:
    if state is None and versus is not None:
        raise BadInput("--versus needs --state")
    if state is not None:
        picks = [_state(run, pick) for pick in (state, versus) if pick is not None]
    elif len(starts := start_states(run)) > 1:
        picks = [(starts[door], f"{run.doors[door]}:1") for door in rival_doors(run)]
    else:
        picks = [_state(run, int(run.read("state", slice(1))[0]))]
    states, names = zip(*picks, strict=True)
    return Gap(
        np.array(states),
        np.array([1.0, -1.0])[: len(picks)],
        " − ".join(f"V({name})" for name in names),
    )


def _state(run: Recording, pick: str | int) -> tuple[int, str]:
    door, _, step = (pick, "", "1") if pick in run.doors else str(pick).rpartition(":")
    if door in run.doors and step.isdecimal():
        where = ("state_door", "state_t") if "state_door" in run else ("door", "t")
        for row in np.flatnonzero(
            (run[where[0]] == run.doors.index(str(door)))
            & (run[where[1]] == int(step) - 1)
        )[:1]:
            return int(
                row if "state_door" in run else run["state"][row]
            ), f"{door}:{step}"
    elif str(pick).isdecimal() and int(pick) < run.shapes["observations"][0]:
        return int(pick), state_names(run, np.array([int(pick)]))[0]
    by_door = (
        f"DOOR or DOOR:STEP, with a door of {', '.join(run.doors)} and a step it has, or "
        if run.doors
        else ""
    )
    raise BadInput(
        f"there is no state {pick!r}; give {by_door}a number below {run.shapes['observations'][0]:,}"
    )


def door_step_keys(run: Recording, cells: Array, longest: int) -> dict[str, Array]:
    """The columns that name cells numbered door · longest + t."""
    door = {"door": np.array(run.doors)[cells // longest]} if "door" in run else {}
    return door | {"step": cells % longest + 1}


def door_step_cells(run: Recording, rows: slice, longest: int) -> Array:
    return run.read("t", rows) + (
        run.read("door", rows).astype(np.int64) * longest if "door" in run else 0
    )
