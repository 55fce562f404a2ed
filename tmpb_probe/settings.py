"""Every setting of a run, declared once. Options, sweep axes and the stored JSON derive from this."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple

from tmpb_probe.domains import (
    BELOW_ONE,
    MAX_SEED,
    POSITIVE,
    REWARD,
    UNIT,
    Domain,
    choice,
    number,
    whole,
)
from tmpb_probe.errors import BadInput

if TYPE_CHECKING:
    from tmpb_probe.tasks.base import Task

EPISODIC_RULES = ("paper", "lambda-return")  # the optimizer steps once an episode


def _widths(value: Any) -> str:
    parts = value if isinstance(value, tuple | list) else str(value).lower().split("x")
    if not 1 <= len(parts) <= 32:
        raise ValueError
    return "x".join(str(whole(1, 65_536).convert(part)) for part in parts)


_MODELS = choice("mlp", "linear", "tabular", "separate")
MODEL = Domain(
    _MODELS.allowed,
    lambda value: value if hasattr(value, "parameters") else _MODELS.convert(value),
)
WIDTHS = Domain("up to 32 layer widths from 1 to 65,536, such as 16 or 64x64", _widths)
CLIP = Domain(
    f"{POSITIVE.allowed}, or none",
    lambda value: None if value in (None, "none") else POSITIVE.convert(value),
    True,
)


class Scope(NamedTuple):
    """Where a setting has an effect."""

    text: str
    holds: Callable[[Settings], bool]


def _only(name: str, *values: str) -> Scope:
    return Scope(
        f"--{name} {' or '.join(values)}",
        lambda settings: getattr(settings, name) in values,
    )


_EVERYWHERE = Scope("", lambda settings: True)
_TWO_DOOR = Scope("--task two-door", lambda settings: settings.task.name == "two-door")
_DOORS = Scope("tasks with doors", lambda settings: bool(settings.task.doors))


def _setting(
    default: Any, domain: Domain, meaning: str, scope: Scope = _EVERYWHERE
) -> Any:
    return field(
        default=default,
        metadata={"declared": Declared(default, domain, meaning, scope)},
    )


class Declared(NamedTuple):
    default: Any
    domain: Domain
    meaning: str
    scope: Scope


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
    model: Any = _setting("mlp", MODEL, "Value model")
    hidden: str = _setting(
        "16", WIDTHS, "Hidden layers", _only("model", "mlp", "separate")
    )
    encoding: str = _setting(
        "door-time",
        choice("door-time", "one-hot", "bit-time", "door-count"),
        "Input",
        _DOORS,
    )
    momentum: float = _setting(0.0, BELOW_ONE, "Momentum", _only("opt", "sgd"))
    decay: float = _setting(
        0.99,
        BELOW_ONE,
        "Decay of the second moment",
        _only("opt", "rmsprop", "rmsprop-global"),
    )
    eps: float = _setting(
        1e-8,
        POSITIVE,
        "ε, added to the root",
        _only("opt", "rmsprop", "rmsprop-global", "adam"),
    )
    target: str = _setting(
        "detached",
        choice("detached", "attached"),
        "The loss's target",
        _only("rule", "paper"),
    )
    clip: float | None = _setting(None, CLIP, "Largest ‖α g‖ of one step")
    activation: str = _setting(
        "relu",
        choice("relu", "tanh"),
        "Hidden activation",
        _only("model", "mlp", "separate"),
    )
    explore: float = _setting(1.0, UNIT, "Chance of a random door", _DOORS)
    scale: float = _setting(
        1.0,
        number("a finite number of 0 or more", lambda k: k >= 0),
        "Factor on some steps' g",
    )
    scale_at: str | None = _setting(
        None, Domain("STEPS", str), "The steps that --scale acts on"
    )
    true_targets: str | None = _setting(
        None, Domain("STEPS", str), "Steps whose target uses the true value"
    )
    min_gain: float | None = _setting(
        None,
        CLIP,
        "Least 1/(√v + ε)",
        _only("opt", "rmsprop", "rmsprop-global", "adam"),
    )
    max_gain: float | None = _setting(
        None,
        CLIP,
        "Largest 1/(√v + ε)",
        _only("opt", "rmsprop", "rmsprop-global", "adam"),
    )
    peak_step: int = _setting(
        3, whole(1, 10), "Step of the peak, counted from 1", _TWO_DOOR
    )
    peak_reward: float = _setting(10.0, REWARD, "Reward at the peak", _TWO_DOOR)
    end_reward: float = _setting(
        6.0, REWARD, "Reward at the peak door's last step", _TWO_DOOR
    )

    @staticmethod
    def of(given: Mapping[str, Any], *, strict: bool = True) -> Settings:
        """Check what a user gave and fill in the rest. `strict` refuses a setting that would have no effect."""
        from tmpb_probe.tasks import resolve
        from tmpb_probe.tasks.doors import two_door

        values = {
            name: checked(name, value)
            for name, value in given.items()
            if name not in ("task", "policy")
        }
        task = resolve(given.get("task", "two-door"), given.get("policy"))
        if task.name == "two-door":
            task = two_door(
                *(
                    values.get(name, DECLARED[name].default)
                    for name in _TWO_DOOR_SETTINGS
                )
            )
        settings = Settings(task, **{**task.defaults, **values})
        if strict:
            refuse_idle(list(values), [settings])
        return settings

    @property
    def module(self) -> Any:
        """A user's torch module, or their function from a seed to one; None for a built-in model."""
        return None if isinstance(self.model, str) else self.model

    def applies(self, name: str) -> bool:
        return DECLARED[name].scope.holds(self)

    def as_dict(self) -> dict[str, Any]:
        """The settings that have an effect, under their public names."""
        values = {
            public_name(name): getattr(self, name)
            for name in DECLARED
            if self.applies(name)
        }
        if not isinstance(self.model, str):
            values["model"] = f"module:{type(self.model).__name__}"
        return {"task": self.task.name, **values}


DECLARED: dict[str, Declared] = {
    item.name: item.metadata["declared"] for item in fields(Settings) if item.metadata
}
_TWO_DOOR_SETTINGS = ("peak_step", "peak_reward", "end_reward")


def public_name(name: str) -> str:
    """The name in files and JSON; Python alone cannot say `lambda`."""
    return "lambda" if name == "lam" else name


def option_name(name: str) -> str:
    return "--" + public_name(name).replace("_", "-")


def declared(name: str) -> Declared:
    if name not in DECLARED:
        raise BadInput(
            f"unknown setting {name!r}; the settings are task, policy, {', '.join(DECLARED)}"
        )
    return DECLARED[name]


def checked(name: str, value: Any) -> Any:
    return declared(name).domain.check(option_name(name), value)


def refuse_idle(given: list[str], cells: list[Settings]) -> None:
    for name in given:
        if not any(cell.applies(name) for cell in cells):
            raise BadInput(
                f"{option_name(name)} has no effect here: it applies only to {DECLARED[name].scope.text}"
            )


def seed_range(seed: Any, seeds: Any, most: int) -> range:
    count = whole(1, most).check("--seeds", seeds)
    first = whole(0, MAX_SEED - count).check("--seed", seed)
    return range(first, first + count)


def command_line(command: str, options: Mapping[str, Any]) -> str:
    """A shell command with these options. A list repeats its option, and None leaves it out."""
    words = ["tmpb-probe", command]
    for name, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            words += [] if value is None else [option_name(name), str(value)]
    return shlex.join(words)
