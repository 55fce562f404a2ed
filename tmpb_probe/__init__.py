"""Record a TD learner step by step and probe why it ends up with the values it has."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

from tmpb_probe.version import __version__ as __version__

# Inside a checkout this folder shadows the installed package, which alone holds
# `probes` and `cli`.
__path__ = extend_path(__path__, __name__)
__all__ = [
    "BadFile",
    "BadInput",
    "Recorder",
    "Recording",
    "Sweep",
    "load",
    "load_sweep",
    "record",
    "sweep",
]

if TYPE_CHECKING:
    from tmpb_probe.agents.recorder import Recorder
    from tmpb_probe.errors import BadFile, BadInput
    from tmpb_probe.loading.recordings import Recording, load
    from tmpb_probe.runs import record
    from tmpb_probe.sweeps.run import sweep
    from tmpb_probe.sweeps.store import Sweep, load_sweep

_HOMES = {
    "BadFile": "errors",
    "BadInput": "errors",
    "Recorder": "agents.recorder",
    "Recording": "loading.recordings",
    "Sweep": "sweeps.store",
    "load": "loading.recordings",
    "load_sweep": "sweeps.store",
    "record": "runs",
    "sweep": "sweeps.run",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` and the probes load no numba or torch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
