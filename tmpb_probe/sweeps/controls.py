"""Controls: each changes one thing about a run, to see whether an effect needs it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.settings import Settings, checked
from tmpb_probe.tasks import reward_controls
from tmpb_probe.tasks.base import Task
from tmpb_probe.tasks.doors import RewardTable
from tmpb_probe.tasks.two_door_parameters import overruled_by


class Need(NamedTuple):
    """What a control requires of the run that it changes."""

    text: str
    is_met: Callable[[Settings], bool]


@dataclass(frozen=True)
class Control:
    """It fixes `settings`, and works out each of `derived` from the run."""

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    derived: Mapping[str, Callable[[Settings], Any]] = field(default_factory=dict)
    needs: tuple[Need, ...] = ()
    overrules: tuple[str, ...] = ()  # parameters of the task that lose their effect

    @property
    def changes(self) -> set[str]:
        """The settings whose given values it does not keep."""
        return {*self.settings, *self.derived, *self.overrules}

    def apply(self, run: Settings) -> Settings:
        """The changed settings. Raises `Undefined` where the run does not allow it."""
        for need in self.needs:
            if not need.is_met(run):
                raise Undefined(f"the control {self.name} needs {need.text}")
        try:
            derived = {name: derive(run) for name, derive in self.derived.items()}
            return replace(run, **self.settings, **derived)
        except BadInput as cause:
            raise self.refusal(cause) from None

    def refusal(self, cause: BadInput) -> Undefined:
        """Blame the control, and not the user's settings, for what it runs into."""
        subject = f"the control {self.name}"
        if str(cause).startswith(subject):
            return Undefined(str(cause))
        return Undefined(f"{subject} does not apply: {cause}")


class _Peak(NamedTuple):
    task: RewardTable
    door: int
    step: int  # counted from 1


def _peak(run: Settings) -> _Peak:
    states = np.flatnonzero(run.task.peak_states())
    if len(states) != 1:
        raise Undefined(f"it needs a single peak, and this task has {len(states)}")
    task = run.task
    assert isinstance(task, RewardTable)  # no other task has peak states
    return _Peak(task, task.state_door[states[0]], task.state_t[states[0]] + 1)


def _matched_step(run: Settings) -> str:
    """The peak's step behind the door that the peak door is contrasted with."""
    peak = _peak(run)
    contrast = peak.task.contrast(run.gamma)
    if contrast is None:
        raise Undefined("it needs two doors or more")
    return f"{peak.task.doors[contrast.other]}:{peak.step}"


def _steps_from_peak(delay: int, run: Settings) -> str:
    peak = _peak(run)
    first = peak.step + delay
    last = max(peak.task.lengths)
    if first >= last:  # a last step's target is its reward, which is true already
        raise Undefined(f"no step from step {first} on has a next state")
    if run.true_targets is not None:
        return f"{run.true_targets}+{first}-{last}"
    return f"{first}-{last}"


def _ten_times_the_episodes(run: Settings) -> Any:
    return checked("episodes", 10 * run.episodes)


@lru_cache(maxsize=1024)  # cells that share a task object share their draws
def _changed_task(task: Task, name: str, gamma: float) -> Task:
    return task.changed(name, gamma)


_DOORS = Need("a task with doors", lambda run: bool(run.task.doors))
_NETWORK = Need(
    "--model mlp, as it gives each door a built-in network",
    lambda run: run.model in ("mlp", "separate"),
)
_BUILT_IN = Need(
    "a built-in model, as it changes the number of inputs",
    lambda run: run.module is None,
)
_NOTHING_SCALED = Need("a run without --scale", lambda run: run.scale == 1)
_NO_OTHER_STEPS_SCALED = Need(
    "a run without --scale-at", lambda run: run.scale == 1 or run.scale_at is None
)
_SCALED_STEPS_NAMED = Need(
    "--scale-at beside --scale, as it leaves no peak",
    lambda run: run.scale == 1 or run.scale_at is not None,
)

_FIXED = (
    Control("baseline"),
    Control("sgd", {"opt": "sgd"}),
    Control("rmsprop", {"opt": "rmsprop"}),
    Control("rmsprop-global", {"opt": "rmsprop-global"}),
    Control("rmsprop-shrinks", {"opt": "rmsprop", "min_gain": 0.0, "max_gain": 1.0}),
    Control("rmsprop-enlarges", {"opt": "rmsprop", "min_gain": 1.0, "max_gain": None}),
    Control("td-lambda", {"rule": "td-lambda"}),
    Control("separate-networks", {"model": "separate"}, needs=(_DOORS, _NETWORK)),
    Control("linear", {"model": "linear"}),
    Control("tabular", {"model": "tabular"}),
    Control("one-hot", {"encoding": "one-hot"}, needs=(_DOORS, _BUILT_IN)),
    Control("longer", derived={"episodes": _ten_times_the_episodes}),
    Control(
        "small-steps",
        derived={"lr": lambda run: run.lr / 10, "episodes": _ten_times_the_episodes},
    ),
    Control("late-targets", derived={"true_targets": partial(_steps_from_peak, 0)}),
    Control("later-targets", derived={"true_targets": partial(_steps_from_peak, 1)}),
)
NAMES = (
    *(control.name for control in _FIXED),
    "clip-C",
    "peak-times-K",
    "matched-times-K",
    *reward_controls.NAMES,
)


def control(name: str) -> Control:
    """The control of that name."""
    for fixed in _FIXED:
        if fixed.name == name:
            return fixed
    if reward_controls.is_reward_control(name):
        return _reward_control(name)
    if name.startswith("clip-"):
        return Control(name, {"clip": checked("clip", name.removeprefix("clip-"))})
    where, _, factor = name.partition("-times-")
    if where == "peak":
        settings = {"scale": checked("scale", factor), "scale_at": None}
        return Control(name, settings, needs=(_NO_OTHER_STEPS_SCALED,))
    if where == "matched":
        settings = {"scale": checked("scale", factor)}
        return Control(name, settings, {"scale_at": _matched_step}, (_NOTHING_SCALED,))
    raise BadInput(f"--control must be one of {', '.join(NAMES)}, not {name!r}")


def _reward_control(name: str) -> Control:
    derived = {"task": lambda run: _changed_task(run.task, name, run.gamma)}
    needs = (_SCALED_STEPS_NAMED,) if name in ("flat", "spread") else ()
    return Control(name, derived=derived, needs=needs, overrules=overruled_by(name))
