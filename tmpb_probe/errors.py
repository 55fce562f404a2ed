"""The errors that users are meant to see."""

from importlib import import_module
from types import ModuleType


class BadInput(ValueError):
    """A request that makes no sense. Commands exit 2."""


class AlreadyExists(BadInput, FileExistsError):
    """The target holds something else."""


class BadFile(ValueError):
    """A file that is damaged, foreign or of the wrong kind. Commands exit 1."""


class Undefined(BadInput):
    """What was asked for does not exist for this recording or task."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module}, from the extra tmpb-probe[{extra}]: "
            f"run  {_install_command(extra)}"
        ) from error


def _install_command(extra: str) -> str:
    """Naming the libraries themselves works however this package was installed."""
    from importlib.metadata import requires

    words = ["pip", "install"]
    for requirement in requires("tmpb-probe") or []:
        library, _, condition = requirement.partition(";")
        if f'extra == "{extra}"' in condition:
            words.append(f'"{library}"')
    return " ".join(words)
