"""The settings as keywords that editors and `help` can see."""

import inspect
from collections.abc import Callable
from typing import Any, TypedDict, TypeVar

from tmpb_probe.settings import DECLARED, DEFAULT_TASK

Function = TypeVar("Function", bound=Callable[..., Any])


class SettingKeywords(TypedDict, total=False):
    """For editors, which read the source. A test keeps it equal to `Settings`.

    Each takes text as well as a value, and in a sweep a list or a range.
    """

    task: Any
    policy: Any
    lam: Any
    opt: Any
    rule: Any
    lr: Any
    gamma: Any
    episodes: Any
    explore: Any
    model: Any
    hidden: Any
    activation: Any
    encoding: Any
    momentum: Any
    decay: Any
    eps: Any
    target: Any
    clip: Any
    scale: Any
    scale_at: Any
    true_targets: Any
    min_gain: Any
    max_gain: Any
    peak_step: Any
    peak_reward: Any
    end_reward: Any


def shows_settings(function: Function) -> Function:
    """List the settings, in place of `**settings`, in the signature and docstring."""
    defaults = {"task": DEFAULT_TASK, "policy": None}
    defaults |= {name: declared.default for name, declared in DECLARED.items()}

    signature = inspect.signature(function)
    own = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
        for name, default in defaults.items()
        if name not in signature.parameters
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *added])

    lines = [inspect.getdoc(function) or "", "", "Settings:"]
    for name, declared in DECLARED.items():
        lines.append(f"    {name}: {declared.meaning}; {declared.domain.allowed}.")
    function.__doc__ = "\n".join(lines)
    return function
