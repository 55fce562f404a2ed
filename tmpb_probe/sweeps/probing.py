"""The probes of a sweep, and their metrics for each run."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.recording.schema import DEFAULT_CHANNELS, checked_channels
from tmpb_probe.settings import DECLARED
from tmpb_probe.sweeps.schema import FIELDS

ProbeFunction = Callable[..., Any]


def named_probes(probes: Sequence[ProbeFunction]) -> dict[str, ProbeFunction]:
    """A user's list of probes, by the names that their metrics will start with."""
    if not isinstance(probes, Sequence) or not all(map(callable, probes)):
        raise BadInput(
            "probes must be a list of functions of a recording, such as [probes.share]"
        )
    named: dict[str, ProbeFunction] = {}
    for probe in probes:
        function = getattr(probe, "func", probe)  # inside a functools.partial
        name = getattr(function, "__name__", "probe").strip("<>")
        if named.setdefault(name, probe) is not probe:
            raise BadInput(f"two probes are named {name!r}; give each its own name")
    return named


class Metrics:
    """Cell × seed arrays, named PROBE_METRIC. NaN where nothing was measured."""

    def __init__(
        self, probes: Mapping[str, ProbeFunction], shape: tuple[int, int]
    ) -> None:
        self._probes = probes
        self._shape = shape
        self.values: dict[str, Array] = {}
        self.yes_or_no: set[str] = set()
        self.channels = checked_channels(
            channel
            for probe in probes.values()
            for channel in getattr(probe, "channels", DEFAULT_CHANNELS)
        )

    def measure(self, run: Recording, at: tuple[int, int]) -> None:
        """Probe the run of one cell and seed."""
        seen: set[str] = set()
        for probe_name, probe in self._probes.items():
            for metric, value in _metrics_of(probe, run).items():
                name = re.sub(r"\W", "_", f"{probe_name}_{metric}")
                _refuse_taken(name, seen)
                seen.add(name)
                if name not in self.values:
                    self.values[name] = np.full(self._shape, np.nan)
                self.values[name][at] = _as_number(probe_name, metric, value)
                if isinstance(value, bool | np.bool_):
                    self.yes_or_no.add(name)


def _refuse_taken(name: str, other_metrics: set[str]) -> None:
    if name in other_metrics:
        raise BadInput(f"two metrics would both be stored as {name!r}")
    if name in FIELDS or name in DECLARED:
        raise BadInput(
            f"a probe's metric would be stored as {name!r}, which the sweep uses; "
            "rename the probe"
        )


def _metrics_of(probe: ProbeFunction, run: Recording) -> Mapping[str, Any]:
    """A probe may give a result, a dict of numbers, or one number."""
    outcome = getattr(probe, "metrics_of", probe)(run)
    found = getattr(outcome, "metrics", outcome)
    if isinstance(found, Mapping):
        return found
    return {"value": found}


def _as_number(probe: str, metric: str, value: Any) -> float:
    if value is None:
        return math.nan
    try:
        return float(value)
    except (TypeError, ValueError):
        raise BadInput(
            f"the probe {probe} must give one number or None for {metric!r}, "
            f"not {value!r}"
        ) from None
