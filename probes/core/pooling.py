"""From a function of one recording to a probe of many.

Seeds are pooled, and settings never are.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from tmpb_probe.digests import is_built_in
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.parallel import ordered_map
from tmpb_probe.probes.core.comparison import Comparison
from tmpb_probe.probes.core.endings import ending_of
from tmpb_probe.probes.core.groups import (
    Identity,
    by_identity,
    contrasts,
    identity_of,
)
from tmpb_probe.probes.core.over_seeds import paired_differences, pooled
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.sources import Source, opened, sources_in
from tmpb_probe.progress import Progress
from tmpb_probe.recording.schema import DEFAULT_CHANNELS

_SECONDS_A_FILE = 0.025


def probe(
    function: Callable[..., Any] | None = None,
    *,
    channels: Sequence[str] = DEFAULT_CHANNELS,
    describe: Callable[[Result], str] = lambda result: "",
) -> Callable[..., Any]:
    """Let a function of one recording take any number of them.

    The function returns a dict of numbers, or a `Result`. `channels` are those that a
    sweep must record for its metrics, and `describe` words its summary.
    """
    if function is None:
        return functools.partial(probe, channels=channels, describe=describe)

    def one_run(run: Recording, **options: Any) -> Result:
        with np.errstate(all="ignore"):  # what is not finite becomes null
            found = function(run, **options)
        return _signed(_as_result(found), function.__name__, run)

    @functools.wraps(function)
    def many_runs(*recordings: Any, **options: Any) -> Any:
        sources = sources_in(recordings)
        if not sources:
            raise BadInput("a probe needs at least one recording")
        measure = functools.partial(_measure, many_runs, options, len(sources))
        seconds = _seconds_for_processes(function, sources, options)
        measured = ordered_map(measure, sources, python_seconds=seconds)
        with Progress(function.__name__, len(sources)) as progress, closing(measured):
            groups = by_identity(progress.counting(measured))

        results = [pooled(seeds) for seeds in groups.values()]
        for result in results:
            if result.metrics:  # else no run reaches the window
                with suppress(Undefined):
                    result.summary = describe(result)
        if len(results) == 1:
            return results[0]
        return Comparison(results, contrasts(list(groups)), paired_differences(results))

    vars(many_runs).update(channels=tuple(channels), metrics_of=one_run)
    return many_runs


def _seconds_for_processes(
    function: Callable[..., Any], sources: list[Source], options: dict[str, Any]
) -> float:
    """The work that other processes could take: our own probes, on files.

    Opening and probing a small file is mostly Python, which threads cannot share.
    """
    only_files = all(isinstance(source, Path) for source in sources)
    users_code = any(map(callable, options.values())) or not is_built_in(function)
    if users_code or not only_files:
        return 0
    return _SECONDS_A_FILE * len(sources)


def _measure(
    probe: Any, options: dict[str, Any], run_count: int, source: Source
) -> tuple[Identity, Result]:
    run = opened(source)
    try:
        result = probe.metrics_of(run, **options)
        with np.errstate(all="ignore"):
            result.complete()
    except Undefined as reason:
        # A run that ended early may lack the window; it still counts.
        if run.status not in ("diverged", "cut short"):
            raise
        result = _signed(Result(notes=[f"No metrics: {reason}."]), probe.__name__, run)
    if run_count > 1:
        tables = result.tables.items()
        result.tables = {name: table for name, table in tables if not table.long}
    return identity_of(run), result


def _as_result(found: Any) -> Result:
    if isinstance(found, Result):
        return found
    if not isinstance(found, Mapping):
        found = {"value": found}
    result = Result()
    result.put(found)
    return result


def _signed(result: Result, name: str, run: Recording) -> Result:
    result.name = name
    result.settings = run.settings
    result.runs = [
        {
            "seed": run.seed,
            "file": run.path and str(run.path),
            "status": ending_of(run),
            "metrics": result.metrics,
        }
    ]
    return result
