"""From a function of one recording to a probe of many: seeds are pooled, and settings never are."""

import functools
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tmpb_probe.digests import is_built_in
from tmpb_probe.errors import BadInput, Undefined
from tmpb_probe.loading.recordings import Recording, Recordings, files_in, load_file
from tmpb_probe.parallel import cores, ordered_map
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.result import Comparison, Result
from tmpb_probe.probes.core.table import Table
from tmpb_probe.progress import Progress
from tmpb_probe.recording.schema import DEFAULT_CHANNELS

_MOST_ROWS_WITH_INTERVALS = 2000
_FILES_A_PROCESS = 32  # about what pays for starting one


def probe(
    function: Callable[..., Any] | None = None,
    *,
    channels: Sequence[str] = DEFAULT_CHANNELS,
    describe: Callable[[Result], str] = lambda result: "",
) -> Callable[..., Any]:
    """Let a function of one recording, which returns a dict of numbers or a `Result`, take any number of them.

    `channels` are those that a sweep must record for its metrics, and `describe` words its summary.
    """
    if function is None:
        return functools.partial(probe, channels=channels, describe=describe)

    def one_run(run: Recording, **options: Any) -> Result:
        with np.errstate(all="ignore"):  # what is not finite becomes null
            result = function(run, **options)
        if not isinstance(result, Result):
            found, result = result, Result()
            result.put(found if isinstance(found, Mapping) else {"value": found})
        return _signed(result, function.__name__, run)

    @functools.wraps(function)
    def many_runs(*recordings: Any, **options: Any) -> Any:
        sources = _sources(recordings)
        # Opening and probing a small file is mostly Python, which threads cannot share.
        plain_files = (
            all(isinstance(source, Path) for source in sources)
            and options.get("model") is None
        )
        count = (
            min(cores(), len(sources) // _FILES_A_PROCESS)
            if plain_files and is_built_in(function)
            else 0
        )
        measured = ordered_map(
            functools.partial(_measure, many_runs, options), sources, count
        )
        with Progress(function.__name__, len(sources)) as progress, closing(measured):
            return _combine(progress.counting(measured), describe)

    vars(many_runs).update(channels=tuple(channels), metrics_of=one_run)
    return many_runs


def _measure(
    probe: Any, options: dict[str, Any], source: Any
) -> tuple[dict[str, Any], Result]:
    run = (
        load_file(source)
        if isinstance(source, Path)
        else source()
        if callable(source)
        else source
    )
    try:
        return _identity(run), probe.metrics_of(run, **options)
    except Undefined as reason:
        if (
            run.status != "diverged"
        ):  # a run that diverged may lack the window; it still counts
            raise
        return _identity(run), _signed(
            Result(notes=[f"{reason}."]), probe.__name__, run
        )


def _signed(result: Result, name: str, run: Recording) -> Result:
    result.name, result.settings, file = (
        name,
        run.settings,
        str(run.path) if run.path else None,
    )
    result.runs = [
        {
            "seed": run.seed,
            "file": file,
            "status": run.status,
            "metrics": result.metrics,
        }
    ]
    return result


def _sources(given: Iterable[Any], top: bool = True) -> list[Any]:
    """Recordings, their files, and functions that load or make one."""
    sources: list[Any] = []
    for item in given:
        if isinstance(item, Recording) or callable(item):
            sources.append(item)
        elif isinstance(item, Recordings):
            sources += [
                path
                if item.model is None
                else functools.partial(load_file, path, item.model)
                for path in item.paths
            ]
        elif isinstance(item, str | os.PathLike):
            sources += files_in(Path(item)) if Path(item).is_dir() else [Path(item)]
        elif isinstance(item, Iterable):
            sources += _sources(item, top=False)
        else:
            raise BadInput(
                f"a probe takes recordings, their paths or a list of them, not a {type(item).__name__}"
            )
    if top and not sources:
        raise BadInput("a probe needs at least one recording")
    return sources


def _identity(run: Recording) -> dict[str, Any]:
    """What must be equal for runs to be seeds of one setting."""
    identity = {
        **run.settings,
        "every": run.every,
        "task contents": run.header.task.digest,
    }
    identity["module"] = run.header.module and run.header.module.digest
    return identity | (
        {"run": str(run.path or hex(id(run)))} if run.seed is None else {}
    )


def _combine(
    measured: Iterable[tuple[dict[str, Any], Result]], describe: Callable[[Result], str]
) -> Result | Comparison:
    grouped: dict[str, dict[Any, Result]] = {}
    for identity, result in measured:
        seeds = grouped.setdefault(json.dumps(identity, sort_keys=True), {})
        first = seeds.setdefault(result.runs[0]["seed"], result)
        if first is not result and _disagree(first, result):
            files = " and ".join(
                str(each.runs[0]["file"] or "one in memory") for each in (first, result)
            )
            raise BadInput(
                f"{files} have the same settings and seed but differ; give each run its own seed"
            )
        if first is not result:
            first.notes.append("A run that was given twice counts once.")
    groups = [
        _pool([seeds[seed] for seed in sorted(seeds)]) for seeds in grouped.values()
    ]
    for group in groups:
        with suppress(Undefined):
            group.summary = describe(group)
    if len(groups) == 1:
        return groups[0]
    return Comparison(
        groups, _contrasts([json.loads(key) for key in grouped]), _differences(groups)
    )


def _disagree(one: Result, other: Result) -> bool:
    pairs = [(value, other.metrics.get(name)) for name, value in one.metrics.items()]
    return any(
        a is not None and b is not None and not np.isclose(a, b, 1e-9, 0)
        for a, b in pairs
    )


def _contrasts(identities: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each group, the settings that differ among the groups that have them; then hashes, while those are needed."""
    hashes, contrasts = (
        ("task contents", "module", "run"),
        list[dict[str, Any]]({} for _ in identities),
    )
    for name in (
        *sorted({name for identity in identities for name in identity} - set(hashes)),
        *hashes,
    ):
        found = [identity[name] for identity in identities if name in identity]
        told_apart = len(set(map(json.dumps, contrasts))) == len(contrasts)
        if len(set(map(json.dumps, found))) > 1 and not (name in hashes and told_apart):
            for contrast, identity in zip(contrasts, identities, strict=True):
                contrast |= {name: identity[name]} if name in identity else {}
    told_apart = len(set(map(json.dumps, contrasts))) == len(contrasts)
    return (
        contrasts
        if told_apart
        else [{"group": k, **contrast} for k, contrast in enumerate(contrasts)]
    )


def _samples(runs: Sequence[Mapping[str, Any]], names: Sequence[str]) -> Any:
    return np.array(
        [[run["metrics"].get(name) for run in runs] for name in names], float
    ).reshape(len(names), len(runs))


def _pool(results: list[Result]) -> Result:
    runs = [result.runs[0] for result in results]
    if len(results) == 1:
        if runs[0]["status"] != "finished":
            results[0].notes.insert(
                0,
                f"This run {_ENDINGS[runs[0]['status']]}; the numbers cover its steps until then.",
            )
        return results[0]
    sound = [result for result in results if not result.count("diverged")]
    pooled = replace(
        (sound or results)[0],
        metrics={},
        reasons={},
        intervals={},
        tables={},
        runs=runs,
    )
    pooled.notes = list(
        dict.fromkeys(note for result in sound for note in result.notes)
    )
    if len(sound) < len(results):
        pooled.notes.insert(
            0,
            f"{len(results) - len(sound)} of {len(results)} runs diverged and are left out of the means.",
        )
    for name in dict.fromkeys(name for result in results for name in result.metrics):
        _pool_metric(pooled, name, sound)
    for name in dict.fromkeys(name for result in sound for name in result.tables):
        pooled.tables[name] = _pool_table(
            {r.runs[0]["seed"]: r.tables[name] for r in sound if name in r.tables}
        )
    return pooled


_ENDINGS = {"diverged": "diverged", "cut short": "was cut short by an exception"}


def _pool_metric(pooled: Result, name: str, sound: list[Result]) -> None:
    found = [
        result.metrics[name] for result in sound if result.metrics.get(name) is not None
    ]
    reason = next(
        (result.reasons[name] for result in sound if name in result.reasons),
        "every run diverged",
    )
    if not found:
        pooled.metrics[name], pooled.reasons[name] = None, reason
        return
    if isinstance(found[0], bool):  # a fraction, which is over all seeds
        count = len(found) + pooled.count("diverged")
        pooled.metrics[name], (low, high) = (
            sum(found) / count,
            statistics.wilson(sum(found), count),
        )
    else:
        pooled.metrics[name], (low, high) = (
            float(np.mean(found)),
            statistics.bootstrap(np.array(found, float)),
        )
    if np.isfinite(low):
        pooled.intervals[name] = float(low), float(high)
    if len(found) < len(sound):
        pooled.notes.append(
            f"{name} is the mean of {len(found)} seeds; in the others, {reason}."
        )


def _pool_table(tables: dict[int, Table]) -> Table:
    first = next(iter(tables.values()))
    names = [
        name
        for name in first.columns
        if all(name in table for table in tables.values())
    ]
    stacked = {
        name: np.concatenate([table[name] for table in tables.values()])
        for name in names
    }
    owner = np.repeat(np.arange(len(tables)), [len(table) for table in tables.values()])
    keys = {name: stacked.pop(name) for name in first.keys}
    if first.per_seed:
        return Table(
            {"seed": np.array(list(tables))[owner], **keys}, stacked, per_seed=True
        )
    if all(
        np.array_equal(table[name], first[name])
        for table in tables.values()
        for name in keys
    ):
        row = np.tile(np.arange(len(first)), len(tables))
    else:
        numbers: dict[Any, int] = {}
        row = np.array(
            [
                numbers.setdefault(key, len(numbers))
                for key in zip(*(k.tolist() for k in keys.values()), strict=True)
            ]
        )
    firsts = np.unique(row, return_index=True)[1]
    values = {}
    for name, column in stacked.items():
        samples = np.full((len(firsts), len(tables)), first.absent, float)
        samples[row, owner] = column
        values[name] = statistics.mean(samples)
        if len(firsts) <= _MOST_ROWS_WITH_INTERVALS:
            values[f"{name}_low"], values[f"{name}_high"] = statistics.bootstrap(
                samples
            )
    return Table({name: column[firsts] for name, column in keys.items()}, values)


def _differences(groups: list[Result]) -> Table:
    by_seed = [
        {
            r["seed"]: r
            for r in g.runs
            if r["seed"] is not None and r["status"] != "diverged"
        }
        for g in groups
    ]
    rows, names = [], list(groups[0].metrics)
    for number, other in enumerate(by_seed[1:], 1):
        if seeds := sorted(other.keys() & by_seed[0].keys()):
            change = _samples([other[seed] for seed in seeds], names) - _samples(
                [by_seed[0][s] for s in seeds], names
            )
            lows, highs = statistics.bootstrap(change)
            for name, middle, low, high in zip(
                names, statistics.mean(change), lows, highs, strict=True
            ):
                row = {"group": number, "metric": name, "difference": middle}
                rows.append(row | {"low": low, "high": high, "seeds": len(seeds)})
    return Table.of_rows(rows)
