"""Short hashes that tell one job from another."""

import hashlib
import inspect
import json
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]


def is_built_in(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("tmpb_probe.")


def source_digest(thing: Any) -> str:
    """A hash of the file that defines a function, or an object's class; empty if there is none."""
    with suppress(TypeError, OSError):
        defined = inspect.unwrap(thing) if inspect.isroutine(thing) else type(thing)
        return hashlib.sha256(Path(inspect.getfile(defined)).read_bytes()).hexdigest()
    return ""


def code_digest(thing: Any) -> str:
    """A hash of a user's function or object. Where it cannot be pickled, it equals nothing."""
    import cloudpickle

    try:
        # What can be imported is pickled by name, so an edit shows only in its file.
        return digest([cloudpickle.dumps(thing).hex(), source_digest(thing)])
    except Exception:
        return uuid.uuid4().hex


def structure_digest(module: Any) -> str:
    """A hash of what a torch module computes, apart from its weights. Its repr hides functional layers."""
    parts = []
    for part in module.modules():
        code = getattr(type(part).forward, "__code__", None)
        choices = {
            name: getattr(v, "__name__", v)
            for name, v in vars(part).items()
            if inspect.isroutine(v) or isinstance(v, str)
        }
        parts.append([choices, code.co_names if code else None])
    return digest([repr(module), parts])


def module_digest(module: Any) -> str:
    numbers = [
        tensor.detach().cpu().double().numpy().tobytes()
        for tensor in (*module.parameters(), *module.buffers())
    ]
    frozen = [parameter.requires_grad for parameter in module.parameters()]
    return digest(
        [
            structure_digest(module),
            source_digest(module),
            frozen,
            hashlib.sha256(b"".join(numbers)).hexdigest(),
        ]
    )
