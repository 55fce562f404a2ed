"""A user's model is a torch module, or a function from a seed to one."""

import threading
from typing import Any

import torch
from torch import nn

from tmpb_probe.errors import BadInput

_generator_lock = threading.Lock()


def module_for(source: Any, seed: int) -> nn.Module:
    """The module itself, or what the function makes once torch is seeded.

    The user's generator ends where it was.
    """
    if isinstance(source, nn.Module):
        return source
    with _generator_lock:
        before = torch.get_rng_state()
        try:
            torch.default_generator.manual_seed(seed)
            module = source(seed)
        finally:
            torch.set_rng_state(before)
    if not isinstance(module, nn.Module):
        raise BadInput(
            "the model's function must return a torch.nn.Module, "
            f"not a {type(module).__name__}"
        )
    return module
