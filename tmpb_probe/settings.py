"""Every setting of a run. Options, sweep axes and the stored JSON derive from this.

`--help` reads this file, so it imports the tasks, and numpy, only once they are needed.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from tmpb_probe.domains import (
    BELOW_ONE,
    MAX_SEED,
    NOT_NEGATIVE,
    POSITIVE,
    UNIT,
    Domain,
    choice,
    or_none,
    whole,
)
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.tasks import two_door_parameters as two_door
from tmpb_probe.user_model import model_label, user_model

if TYPE_CHECKING:
    from tmpb_probe.tasks.base import Task

DEFAULT_TASK = two_door.NAME
TASK_KEYWORDS = ("task", "policy")  # they choose the task, and are never axes
EPISODIC_RULES = ("paper", "lambda-return")  # the optimizer steps once an episode

# Named only where they are used, so that runs without them pool across file formats.
_OMITTED_AT_DEFAULT = (
    "activation",
    "explore",
    "scale",
    "scale_at",
    "true_targets",
    "min_gain",
    "max_gain",
)
_BUILT_IN_MODELS = choice("mlp", "linear", "tabular", "separate")


def _model(value: Any) -> Any:
    if isinstance(value, str) and ":" not in value:
        return _BUILT_IN_MODELS.convert(value)
    return user_model(value)


def _widths(value: Any) -> str:
    if not isinstance(value, tuple | list):
        value = str(value).lower().split("x")
    if not 1 <= len(value) <= 32:
        raise ValueError
    return "x".join(str(whole(1, 65_536).convert(width)) for width in value)


def _steps(value: Any) -> str:
    """Only the task can tell whether these steps exist."""
    if not isinstance(value, str):
        return str(whole(1, 10**9).convert(value))
    if not value.strip():
        raise ValueError
    return value.strip()


MODEL = Domain(f"{_BUILT_IN_MODELS.allowed}, or package.module:function", _model)
WIDTHS = Domain("up to 32 layer widths from 1 to 65,536, such as 16 or 64x64", _widths)
STEPS = Domain("steps such as peak:3, steady:2-4 or 3-10, joined by +", _steps)


class Scope(NamedTuple):
    """Where a setting has an effect."""

    text: str
    holds: Callable[[Settings], bool]


class Declared(NamedTuple):
    """All that is said of one setting."""

    default: Any
    domain: Domain
    meaning: str
    scope: Scope


def _only(name: str, *values: str) -> Scope:
    text = f"--{name} {' or '.join(values)}"
    return Scope(text, lambda settings: getattr(settings, name) in values)


_EVERYWHERE = Scope("", lambda settings: True)
_DOORS = Scope("tasks with doors", lambda settings: bool(settings.task.doors))
_NETWORKS = _only("model", "mlp", "separate")
_RMSPROP = _only("opt", "rmsprop", "rmsprop-global")
_ADAPTIVE = _only("opt", "rmsprop", "rmsprop-global", "adam")
_SCALED = Scope("a --scale other than 1", lambda settings: settings.scale != 1)


def _setting(
    default: Any, domain: Domain, meaning: str, scope: Scope = _EVERYWHERE
) -> Any:
    declared = Declared(default, domain, meaning, scope)
    return field(default=default, metadata={"declared": declared})


def _of_two_door(name: str) -> Any:
    scope = Scope(
        f"--task {two_door.NAME}", lambda settings: name in settings.task.parameters
    )
    return _setting(*two_door.PARAMETERS[name], scope)


@dataclass(frozen=True)
class Settings:
    """What decides a run, apart from its seed. Build one with `Settings.of`."""

    task: Task
    lam: float = _setting(0.3, UNIT, "Trace parameter λ")
    opt: str = _setting(
        "sgd", choice("sgd", "rmsprop", "adam", "rmsprop-global"), "Optimizer"
    )
    rule: str = _setting(
        "paper", choice("paper", "td-lambda", "lambda-return"), "Learning rule"
    )
    lr: float = _setting(0.01, POSITIVE, "Learning rate α")
    gamma: float = _setting(0.95, UNIT, "Discount γ")
    episodes: int = _setting(1000, whole(1, 100_000_000), "Episodes to train for")
    explore: float = _setting(
        1.0, UNIT, "Chance of a random door, in place of the one valued most", _DOORS
    )

    model: Any = _setting("mlp", MODEL, "Value model")
    hidden: str = _setting("16", WIDTHS, "Hidden layers", _NETWORKS)
    activation: str = _setting(
        "relu", choice("relu", "tanh"), "Hidden activation", _NETWORKS
    )
    encoding: str = _setting(
        "door-time",
        choice("door-time", "one-hot", "bit-time", "door-count"),
        "Input",
        _DOORS,
    )

    momentum: float = _setting(0.0, BELOW_ONE, "Momentum", _only("opt", "sgd"))
    decay: float = _setting(0.99, BELOW_ONE, "Decay of the second moment", _RMSPROP)
    eps: float = _setting(1e-8, POSITIVE, "ε, added to the root", _ADAPTIVE)
    target: str = _setting(
        "detached",
        choice("detached", "attached"),
        "The loss's target",
        _only("rule", "paper"),
    )
    clip: float | None = _setting(None, or_none(POSITIVE), "Largest ‖α g‖ of one step")

    scale: float = _setting(
        1.0, NOT_NEGATIVE, "Factor on the g of the task's peak, or of --scale-at"
    )
    scale_at: str | None = _setting(
        None, or_none(STEPS), "Where --scale acts, in place of the peak", _SCALED
    )
    true_targets: str | None = _setting(
        None, or_none(STEPS), "Where the target uses the next state's true value"
    )
    min_gain: float = _setting(
        0.0, or_none(NOT_NEGATIVE, 0.0), "Least 1/(√v + ε)", _ADAPTIVE
    )
    max_gain: float | None = _setting(
        None, or_none(POSITIVE), "Largest 1/(√v + ε)", _ADAPTIVE
    )

    peak_step: int = _of_two_door("peak_step")
    peak_reward: float = _of_two_door("peak_reward")
    end_reward: float = _of_two_door("end_reward")

    def __post_init__(self) -> None:
        """Refuse settings that contradict each other, or the task."""
        if self.max_gain is not None and self.min_gain > self.max_gain:
            raise BadInput(
                f"--min-gain {self.min_gain:g} is above --max-gain {self.max_gain:g}"
            )
        if self.scale != 1 or self.scale_at is not None:
            _check_scaled_steps(self.task, self.scale_at)
        if self.true_targets is not None:
            _check_true_targets(self.task, self.gamma, self.true_targets)

    @staticmethod
    def of(given: Mapping[str, Any], *, strict: bool = True) -> Settings:
        """Check what a user gave, and fill in the rest.

        `strict` refuses a setting that would have no effect.
        """
        values = {
            name: checked(name, value)
            for name, value in given.items()
            if name not in TASK_KEYWORDS
        }
        task = task_of(given).with_parameters(values)
        settings = Settings(task, **{**task.defaults, **task.parameters, **values})
        if strict:
            refuse_idle(values, [settings])
        return settings

    @property
    def module(self) -> Any:
        """A user's torch module or function of the seed; None for a built-in model."""
        return self.model if callable(self.model) else None

    @property
    def from_command(self) -> bool:
        """Whether a command can give these settings, and names no code in doing so."""
        return self.task.from_command and self.module is None

    def applies(self, name: str) -> bool:
        """Whether that setting has an effect here."""
        return DECLARED[name].scope.holds(self)

    def as_dict(self) -> dict[str, Any]:
        """The settings that have an effect, under their public names."""
        return {"task": self.task.name, **common_settings([self])}


DECLARED: dict[str, Declared] = {
    item.name: item.metadata["declared"] for item in fields(Settings) if item.metadata
}


def task_of(given: Mapping[str, Any]) -> Task:
    """The task among a user's keywords."""
    from tmpb_probe.tasks.lookup import resolve

    return resolve(given.get("task", DEFAULT_TASK), given.get("policy"))


@lru_cache(maxsize=64)  # the cells of a sweep ask the same again and again
def _check_scaled_steps(task: Task, steps: str | None) -> None:
    if steps is not None:
        _check_steps(task, "--scale-at", steps)
        return
    try:
        task.peak_states()
    except BadInput as cause:
        raise Undefined(f"--scale needs --scale-at here: {cause}") from None


@lru_cache(maxsize=64)
def _check_true_targets(task: Task, gamma: float, steps: str) -> None:
    import numpy as np

    if not np.isfinite(task.true_values(gamma)).any():
        raise Undefined(
            f"--true-targets needs true values, which are unknown in {task.name}"
        )
    _check_steps(task, "--true-targets", steps)


def _check_steps(task: Task, option: str, steps: str) -> None:
    try:
        task.check_steps(steps)
    except BadInput as cause:
        raise Undefined(f"{option} {steps}: {cause}") from None


def common_settings(cells: Sequence[Settings]) -> dict[str, Any]:
    """The settings that have one value wherever they have an effect, as plain data."""
    common = {}
    for name, declared in DECLARED.items():
        values = {getattr(cell, name) for cell in cells if declared.scope.holds(cell)}
        if len(values) != 1:
            continue
        value = values.pop()
        if callable(value):
            common[name] = model_label(value)
        elif name not in _OMITTED_AT_DEFAULT or value != declared.default:
            common[public_name(name)] = value
    return common


def not_at_default(
    settings: Mapping[str, Any], task_defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """Of settings under their public names, those that a user would have to give."""
    defaults = {public_name(name): item.default for name, item in DECLARED.items()}
    defaults |= {"task": DEFAULT_TASK, **task_defaults}
    return {
        name: value for name, value in settings.items() if value != defaults.get(name)
    }


def public_name(name: str) -> str:
    """The name in files and JSON; Python alone cannot say `lambda`."""
    return "lambda" if name == "lam" else name


def option_name(name: str) -> str:
    """The name on the command line."""
    return "--" + public_name(name).replace("_", "-")


def declared(name: str) -> Declared:
    """The declaration of a setting that a user has named."""
    if name not in DECLARED:
        known = ", ".join([*TASK_KEYWORDS, *DECLARED])
        raise BadInput(f"unknown setting {name!r}; the settings are {known}")
    return DECLARED[name]


def checked(name: str, value: Any) -> Any:
    """One value of a setting, converted to its type."""
    return declared(name).domain.check(option_name(name), value)


def refuse_idle(given: Collection[str], cells: Sequence[Settings]) -> None:
    """Refuse a given setting that has an effect in none of the cells."""
    for name in given:
        if name == "scale_at" and "scale" in given:
            continue  # --scale 1 is the intervention's own control
        if not any(cell.applies(name) for cell in cells):
            raise BadInput(
                f"{option_name(name)} has no effect here: "
                f"it applies only to {DECLARED[name].scope.text}"
            )


def seed_range(seed: Any, seeds: Any, most: int) -> range:
    """`seeds` seeds, counting up from `seed`."""
    count = whole(1, most).check("--seeds", seeds)
    first = whole(0, MAX_SEED - count).check("--seed", seed)
    return range(first, first + count)


def command_line(command: str, options: Mapping[str, Any]) -> str:
    """A shell command. A list repeats its option, and None leaves it out."""
    words = ["tmpb-probe", command]
    for name, given in options.items():
        values = given if isinstance(given, list) else [given]
        for value in values:
            if value is not None:
                words += [option_name(name), str(value)]
    return shlex.join(words)
