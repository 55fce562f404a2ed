"""Running users' code without moving torch's random streams.

`fork_rng` rewinds a stream that all threads share, so other threads repeat their draws.
A dispatch mode holds for one thread alone.
"""

from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_BY_SHAPE = {
    torch.ops.aten.rand_like: torch.rand,
    torch.ops.aten.randn_like: torch.randn,
}


class PrivateDraws(TorchDispatchMode):
    """Gives each random operation a generator of its own. `drew` says if one ran."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.drew = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation imports the compiler, for seconds

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return func(*args, **kwargs)

        operation = func.overloadpacket
        if _takes_generator(operation):
            self.drew = True
            device = kwargs.get("device") or getattr(args[0], "device", "cpu")
            return operation(*args, **kwargs | {"generator": torch.Generator(device)})
        if operation in _BY_SHAPE:  # older releases give these no generator
            self.drew = True
            like = args[0]
            kind = {"dtype": kwargs.get("dtype") or like.dtype, "device": like.device}
            generator = torch.Generator(like.device)
            return _BY_SHAPE[operation](like.shape, generator=generator, **kind)
        if _draws(func, args, kwargs):
            self.drew = True
            raise RuntimeError(f"{operation} draws random numbers")
        return func(*args, **kwargs)


@cache
def _takes_generator(operation: Any) -> bool:
    return any(
        argument.name == "generator"
        for overload in operation.overloads()
        for argument in getattr(operation, overload)._schema.arguments
    )


def _draws(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Attention and RNNs count as random, but draw only if they have dropout."""
    schema = func._schema.arguments
    given = {argument.name: argument.default_value for argument in schema}
    given |= dict(zip(given, args, strict=False)) | kwargs
    rate = given.get("dropout_p", given.get("dropout", 1))
    return bool(rate and given.get("train", True))
