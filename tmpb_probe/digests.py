"""Short hashes that tell one job from another."""

import hashlib
import inspect
import json
import uuid
from pathlib import Path
from typing import Any


def digest(data: Any) -> str:
    """A hash of plain data."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]


def is_built_in(function: Any) -> bool:
    """Whether this package defines it."""
    return str(getattr(function, "__module__", "")).startswith("tmpb_probe.")


def source_digest(thing: Any) -> str:
    """A hash of the file that defines a function or an object's class, or else ""."""
    defined = inspect.unwrap(thing) if inspect.isroutine(thing) else type(thing)
    try:
        source = Path(inspect.getfile(defined)).read_bytes()
    except (TypeError, OSError):
        return ""
    return hashlib.sha256(source).hexdigest()


def code_digest(thing: Any) -> str:
    """A hash of a user's function or object. What cannot be pickled equals nothing."""
    import cloudpickle

    try:
        # What can be imported is pickled by name, so an edit shows only in its file.
        return digest([cloudpickle.dumps(thing).hex(), source_digest(thing)])
    except Exception:
        return uuid.uuid4().hex


def structure_digest(module: Any) -> str:
    """A hash of what a torch module computes, apart from its weights."""
    return digest([repr(module), [_unprinted(part) for part in module.modules()]])


def _unprinted(part: Any) -> list[Any]:
    """What a repr hides: the functions that a part holds, and those that it calls."""
    held = {
        name: getattr(value, "__name__", value)
        for name, value in vars(part).items()
        if inspect.isroutine(value) or isinstance(value, str)
    }
    code = getattr(type(part).forward, "__code__", None)
    return [held, code.co_names if code else None]


def module_digest(module: Any) -> str:
    """A hash of a torch module: its structure, its source and its weights."""
    numbers = hashlib.sha256()
    for tensor in (*module.parameters(), *module.buffers()):
        numbers.update(tensor.detach().cpu().double().numpy().tobytes())
    trained = [parameter.requires_grad for parameter in module.parameters()]
    return digest(
        [structure_digest(module), source_digest(module), trained, numbers.hexdigest()]
    )
