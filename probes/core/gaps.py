"""What a probe explains: the gap between two states' values, or one state's value."""

from dataclasses import dataclass

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.states import NamedState, find_state, start_states
from tmpb_probe.tasks.contrast import contrast_of
from tmpb_probe.tasks.facts import Contrast


@dataclass(frozen=True)
class Gap:
    """Σ signs · V(states)."""

    states: Array
    signs: Array
    name: str
    doors: tuple[str, ...]  # of the states that are named by their door

    @staticmethod
    def between(*picks: NamedState) -> "Gap":
        """The first state's value, less the second's if there is one."""
        states = np.array([pick.number for pick in picks])
        signs = np.array([1.0, -1.0])[: len(picks)]
        name = " − ".join(f"V({pick.name})" for pick in picks)
        doors = tuple(pick.door for pick in picks if pick.door is not None)
        return Gap(states, signs, name, doors)

    def words(self) -> dict[str, str]:
        """What a result says about it."""
        roles = ("peak_door", "other_door")
        return {"gap": self.name, **dict(zip(roles, self.doors, strict=False))}


def chosen_gap(
    run: Recording, state: str | int | None = None, versus: str | int | None = None
) -> Gap:
    """The states that a user named; else the contrasted doors; else the first state."""
    if state is None and versus is not None:
        raise BadInput("--versus needs --state")
    if versus is not None and state is not None:
        return Gap.between(find_state(run, state), find_state(run, versus))
    if state is not None:
        return Gap.between(find_state(run, state))

    starts = start_states(run)
    if len(starts) < 2:
        first_state = int(run.read("state", slice(1))[0])
        return Gap.between(find_state(run, first_state))
    return door_gap(run, starts, contrasted_doors(run, starts))


def door_gap(run: Recording, starts: dict[int, int], contrast: Contrast) -> Gap:
    """The start value of the peak door, less that of the other."""
    picks = [
        NamedState(starts[door], f"{run.doors[door]}:1", run.doors[door])
        for door in (contrast.peak, contrast.other)
    ]
    return Gap.between(*picks)


def contrasted_doors(run: Recording, starts: dict[int, int]) -> Contrast:
    """The task's own choice. In a user's loop, it is made from the rewards seen."""
    if len(starts) < 2:
        raise Undefined("there are not two doors to compare")
    if run.header.task.contrast is not None:
        return run.header.task.contrast

    doors = list(starts)
    door = np.searchsorted(doors, run["door"])
    reward = run["reward"]
    mean_total = np.bincount(door, reward) / np.bincount(door, run["t"] == 0)
    found = contrast_of(door, reward, mean_total)
    return Contrast(doors[found.peak], doors[found.other])
