"""Controls that change the peak door's rewards. All but `no-end` keep its value."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.tasks.gambles import Reward, added, expected, scaled

NAMES = ("flat", "spread", "no-end", "peak-at-K")
_LEAST_DISCOUNT = 1e-6  # a peak that keeps its value is divided by its step's discount


class PeakDoor(NamedTuple):
    """A door's rewards, and the step of its peak, from 0, if it still has one."""

    rewards: Sequence[Reward]
    peak: int | None


def is_reward_control(name: str) -> bool:
    """Whether `name` is one of these controls."""
    return bool(re.fullmatch(r"flat|spread|no-end|peak-at-[1-9][0-9]{0,5}", name))


def changed_door(
    name: str, rewards: Sequence[Reward], peak: int, gamma: float
) -> PeakDoor:
    """The door under a control. Raises `Undefined` where the door does not allow it."""
    if not is_reward_control(name):
        raise BadInput(f"{name!r} is not one of the controls {', '.join(NAMES)}")

    def require(condition: object, needs: str) -> None:
        if not condition:
            raise Undefined(f"the control {name} needs {needs}")

    changed = list(rewards)
    discount = gamma ** np.arange(len(rewards))
    if name == "flat":
        worth = np.array([expected(reward) for reward in rewards]) @ discount
        return PeakDoor([worth / discount.sum()] * len(rewards), None)

    if name == "no-end":
        has_end = peak < len(rewards) - 1 and rewards[-1] != 0
        require(has_end, "an end reward apart from the peak")
        changed[-1] = 0.0
        return PeakDoor(changed, peak)

    changed[peak] = 0.0
    if name == "spread":
        require(peak > 0, "a peak after the first step")
        part = expected(rewards[peak]) * discount[peak] / discount[: peak + 1].sum()
        for step in range(peak + 1):
            changed[step] = added(changed[step], part)
        return PeakDoor(changed, None)

    step = int(name.removeprefix("peak-at-")) - 1
    require(step < len(rewards), f"a peak door of {step + 1} steps or more")
    require(
        discount[step] > _LEAST_DISCOUNT, "a discount that leaves that step some weight"
    )
    moved = scaled(rewards[peak], discount[peak] / discount[step])
    changed[step] = added(changed[step], moved)
    return PeakDoor(changed, step)
