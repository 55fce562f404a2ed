"""Controls: each changes one thing about a run, to see whether an effect depends on it."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.settings import Settings, checked
from tmpb_probe.tasks.base import Task
from tmpb_probe.tasks.doors import RewardTable

_OVERRIDES: dict[str, dict[str, Any]] = {
    "baseline": {},
    "rmsprop": {"opt": "rmsprop"},
    "rmsprop-global": {"opt": "rmsprop-global"},
    "td-lambda": {"rule": "td-lambda"},
    "separate-networks": {"model": "separate"},
    "linear": {"model": "linear"},
    "tabular": {"model": "tabular"},
    "one-hot": {"encoding": "one-hot"},
}
_REWARD_CONTROLS = r"flat|spread|no-end|peak-at-[1-9][0-9]{0,5}"
NAMES = (
    *_OVERRIDES,
    "small-steps",
    "longer",
    "clip-C",
    "flat",
    "spread",
    "no-end",
    "peak-at-K",
)


def changes(name: str) -> set[str]:
    """The settings whose given values a control does not keep."""
    scaled = {
        "small-steps": {"lr", "episodes"},
        "longer": {"episodes"},
        "no-end": {"end_reward"},
    }
    return (
        {"peak_step"}
        if name.startswith("peak-at-")
        else scaled.get(name, set(_overridden(name)))
    )


def _overridden(name: str) -> dict[str, Any]:
    """The settings that a control fixes."""
    return (
        {"clip": checked("clip", name[5:])}
        if name.startswith("clip-")
        else _OVERRIDES.get(name, {})
    )


def control(name: str) -> Callable[[Settings], Settings]:
    """The control's change of settings, which raises `Undefined` where the task does not allow it."""
    if name in _OVERRIDES or name.startswith("clip-"):
        return lambda settings: _override(settings, name)
    if name in ("small-steps", "longer"):
        shrink = 10 if name == "small-steps" else 1
        return lambda s: replace(
            s, lr=s.lr / shrink, episodes=checked("episodes", 10 * s.episodes)
        )
    if re.fullmatch(_REWARD_CONTROLS, name):
        return lambda settings: replace(
            settings, task=_change_rewards(settings.task, settings.gamma, name)
        )
    raise BadInput(f"--control must be one of {', '.join(NAMES)}, not {name!r}")


def _override(settings: Settings, name: str) -> Settings:
    if name in ("separate-networks", "one-hot") and not settings.task.doors:
        raise Undefined(f"the control {name} needs a task with doors")
    if name == "separate-networks" and settings.model not in ("mlp", "separate"):
        raise Undefined(
            f"the control {name} gives each door a built-in network, so it needs --model mlp"
        )
    if name == "one-hot" and not isinstance(settings.model, str):
        raise Undefined(
            f"the control {name} changes the number of inputs, which your module fixes"
        )
    return replace(settings, **_overridden(name))


@lru_cache(maxsize=1024)
def _change_rewards(task: Task, gamma: float, name: str) -> RewardTable:
    """All but `no-end` keep the peak door's true value."""

    def require(condition: object, needs: str) -> None:
        if not condition:
            raise Undefined(f"the control {name} needs {needs}")

    require(task.doors, "a task with doors")
    assert isinstance(task, RewardTable)
    peaks = (
        task.largest_states()
        if task.named_peak is None
        else np.array([task.named_peak])
    )
    require(
        len(peaks) == 1, f"a single largest |reward|, and this table has {len(peaks)}"
    )
    door, peak = task.doors[task.state_door[peaks[0]]], task.state_t[peaks[0]]
    rewards = np.array(task.table[door])
    discount = gamma ** np.arange(len(rewards))
    if name == "flat":
        rewards[:] = rewards @ discount / discount.sum()
    elif name == "no-end":
        require(
            peak < len(rewards) - 1 and rewards[-1], "an end reward apart from the peak"
        )
        rewards[-1] = 0
    elif name == "spread":
        require(peak > 0, "a peak after the first step")
        paid, rewards[peak] = rewards[peak], 0
        rewards[: peak + 1] += paid * discount[peak] / discount[: peak + 1].sum()
    else:
        step = int(name.removeprefix("peak-at-")) - 1
        require(step < len(rewards), f"a peak door of {step + 1} steps or more")
        require(discount[step] > 1e-6, "a discount that leaves that step some weight")
        paid, rewards[peak] = rewards[peak], 0
        rewards[step] += paid * (discount[peak] / discount[step])
    return RewardTable(f"{task.name} ({name})", {**task.table, door: rewards})
