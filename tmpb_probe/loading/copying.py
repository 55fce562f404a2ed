"""Copying a user's module as it is in the middle of training."""

import copy
from typing import Any, TypeVar

from torch import Tensor
from torch.overrides import TorchFunctionMode

from tmpb_probe.errors import BadInput

Copied = TypeVar("Copied")


def deep_copy(modules: Copied) -> Copied:
    """A copy of a module, or of a list of them."""
    try:
        with _CopyingResults():
            return copy.deepcopy(modules)
    except (RuntimeError, TypeError) as error:
        raise BadInput(f"the module cannot be copied: {error}") from error


class _CopyingResults(TorchFunctionMode):
    """A module may keep results of its last call, which `deepcopy` refuses."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))
