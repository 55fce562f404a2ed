"""The errors that users are meant to see."""

import json
from importlib import import_module
from types import ModuleType


class BadInput(ValueError):
    """A request that makes no sense. Commands exit 2."""


class AlreadyExists(BadInput, FileExistsError):
    """The target holds something else."""


class BadFile(ValueError):
    """A file that is damaged, foreign or of the wrong kind. Commands exit 1."""


class Undefined(BadInput):
    """What was asked for does not exist for this recording or task; the message says why."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        from importlib.metadata import requires

        # Naming the libraries themselves works however this package was installed.
        wanted = [
            line.split(";")[0]
            for line in requires("tmpb-probe") or []
            if f'extra == "{extra}"' in line
        ]
        command = " ".join(["pip install", *map(json.dumps, wanted)])
        raise ImportError(
            f"this needs {module}, from the extra tmpb-probe[{extra}]: run  {command}"
        ) from error
