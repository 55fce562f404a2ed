"""torch's optimizers, each written as one rule.

    m ← decay · m + entry · g        Δw = −rate · m − shrink · w

g is the gradient, turned round under `maximize`, plus `weight_decay` · w. An adaptive
optimizer divides the rate, or what enters m, by √(second moment / correction) + eps.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, NamedTuple

from torch import Tensor, optim

_FOLLOWED = (optim.SGD, optim.RMSprop, optim.Adam, optim.AdamW)
_MOMENTUM_NAMES = re.compile(r"momentum.*|b(eta)?_?1|betas?|exp_avg|velocity|history.*")

Settings = Mapping[str, Any]


class Rule(NamedTuple):
    """What one step did to one parameter."""

    rate: float
    decay: float = 0.0
    entry: float = 1.0
    sign: float = 1.0
    weight_decay: float = 0.0
    shrink: float = 0.0
    divides: Literal["nothing", "rate", "entry"] = "nothing"
    correction: float = 1.0
    eps: float = 0.0


def is_followed(optimizer: optim.Optimizer) -> bool:
    """Whether a `Rule` describes it. A subclass is checked against what it does."""
    nesterov = any(group.get("nesterov") for group in optimizer.param_groups)
    return isinstance(optimizer, _FOLLOWED) and not nesterov


def name_of(optimizer: optim.Optimizer) -> str:
    """For messages."""
    name = type(optimizer).__name__
    if any(group.get("nesterov") for group in optimizer.param_groups):
        return f"{name} with Nesterov momentum"
    return name


def has_momentum(optimizer: optim.Optimizer) -> bool:
    """Whether its settings or its state, whatever its class, name a momentum."""
    for group in optimizer.param_groups:
        for name in _momentum_names(tuple(group)):
            decay = group[name]
            if isinstance(decay, tuple | list):  # betas
                decay = decay[0]
            if decay:
                return True
    if isinstance(optimizer, _FOLLOWED):
        return False
    some_state: Settings = next(iter(optimizer.state.values()), {})
    return bool(_momentum_names(tuple(some_state)))


@cache
def _momentum_names(names: tuple[Any, ...]) -> list[Any]:
    return [name for name in names if _MOMENTUM_NAMES.fullmatch(str(name))]


def has_weight_decay(optimizer: optim.Optimizer) -> bool:
    """Whether a part of its step comes from no gradient."""
    return any(group.get("weight_decay") for group in optimizer.param_groups)


def momentum_in(state: Settings) -> Tensor | None:
    """A parameter's m, once the optimizer has one."""
    momentum: Tensor | None = state.get("exp_avg", state.get("momentum_buffer"))
    return momentum


def second_moment_in(state: Settings) -> Tensor | None:
    """What an adaptive optimizer takes the root of."""
    found: Tensor | None = state.get("exp_avg_sq", state.get("square_avg"))
    if "max_exp_avg_sq" in state:
        found = state["max_exp_avg_sq"]
    elif "grad_avg" in state:  # centered
        mean = state["grad_avg"]
        found = state["square_avg"].addcmul(mean, mean, value=-1)
    return found


def rule_of(
    optimizer: optim.Optimizer, group: Settings, count: float, fresh: bool
) -> Rule:
    """Of a parameter's step number `count`, which is `fresh` if it had no momentum."""
    if isinstance(optimizer, optim.SGD):
        rule = _sgd_rule(group, fresh)
    elif isinstance(optimizer, optim.RMSprop):
        rule = _rmsprop_rule(group)
    else:
        decoupled = isinstance(optimizer, optim.AdamW)
        rule = _adam_rule(group, count, decoupled)

    if group.get("maximize"):
        rule = rule._replace(sign=-1.0)
    if fresh:
        rule = rule._replace(decay=0.0)
    return rule


def _sgd_rule(group: Settings, fresh: bool) -> Rule:
    entry = 1.0
    if group["momentum"] and not fresh:
        entry -= group["dampening"]
    return Rule(
        rate=float(group["lr"]),
        decay=group["momentum"],
        entry=entry,
        weight_decay=float(group["weight_decay"]),
    )


def _rmsprop_rule(group: Settings) -> Rule:
    return Rule(
        rate=float(group["lr"]),
        decay=group["momentum"],
        weight_decay=float(group["weight_decay"]),
        divides="entry",
        eps=group["eps"],
    )


def _adam_rule(group: Settings, count: float, decoupled: bool) -> Rule:
    lr = float(group["lr"])
    first, second = map(float, group["betas"])
    weight_decay = float(group["weight_decay"])
    shrink = 0.0
    if decoupled or group.get("decoupled_weight_decay"):
        shrink = lr * weight_decay
        weight_decay = 0.0
    return Rule(
        rate=lr / (1 - first**count),
        decay=first,
        entry=1 - first,
        weight_decay=weight_decay,
        shrink=shrink,
        divides="rate",
        correction=1 - second**count,
        eps=group["eps"],
    )
