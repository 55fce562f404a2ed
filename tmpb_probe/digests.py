"""Short hashes that tell one job from another."""

import hashlib
import inspect
import json
import marshal
import uuid
from typing import Any


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]


def code_digest(thing: Any) -> str:
    """A hash of a user's function or object. Where it cannot be pickled, it equals nothing."""
    import cloudpickle

    # An importable function is pickled by name, so an edit shows only in its code.
    code = getattr(inspect.unwrap(thing), "__code__", None)
    try:
        return hashlib.sha256(cloudpickle.dumps(thing) + marshal.dumps(code, 2)).hexdigest()[:16]
    except Exception:
        return uuid.uuid4().hex
