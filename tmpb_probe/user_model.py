"""A user's model as it is given: a module, a function of the seed, or their name."""

import inspect
import os
import sys
from importlib import import_module
from typing import Any

from tmpb_probe.errors import BadInput


def user_model(given: Any) -> Any:
    """Check it, and import it if it is named. The name must never come from a file."""
    model = _imported(given) if isinstance(given, str) else given
    if isinstance(model, type):
        # Called as a function, a class would take the seed for one of its sizes.
        raise BadInput(
            f"--model is the class {model.__name__}; give a function from a seed "
            f"to a module, such as `def make(seed): return {model.__name__}()`"
        )
    if not callable(model):
        raise BadInput(
            "--model must be a torch module or a function from a seed to one, "
            f"not {model!r}"
        )
    if inspect.isfunction(model):
        try:
            inspect.signature(model).bind(0)
        except TypeError:
            raise BadInput(
                f"--model's function {model.__name__} must take one argument, the seed"
            ) from None
    return model


def model_label(model: Any) -> str:
    """What a file's settings call it. This is no name that could be imported."""
    if hasattr(model, "parameters"):
        return f"module:{type(model).__name__}"
    function = getattr(model, "func", model)  # inside a functools.partial
    return f"function {getattr(function, '__name__', type(function).__name__)}"


def _imported(name: str) -> Any:
    module_name, _, function_name = name.strip().partition(":")
    words = [*module_name.split("."), function_name]
    if not all(word.isidentifier() for word in words) or module_name.endswith(".py"):
        raise BadInput(
            "--model names your own model as package.module:function, "
            f"such as nets:make for `make` in nets.py, not {name!r}"
        )
    # Last, so that a file in this folder never stands in for a library.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        module = import_module(module_name)
    except ImportError as error:
        raise BadInput(f"--model {name} cannot be imported: {error}") from error
    if not hasattr(module, function_name):
        raise BadInput(f"--model {name}: there is no `{function_name}` in {module}")
    return getattr(module, function_name)
