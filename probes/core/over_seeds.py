"""Means, fractions and paired differences of results, over seeds."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.endings import FAILURES, NOTES
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.table import Table

_MOST_ROWS_WITH_INTERVALS = 2000
_IN_SENTENCES = ("gap", "part")  # the entries of `about` that summaries quote


def pooled(results: list[Result]) -> Result:
    """One result from those of a setting's seeds. Failed runs are only counted."""
    runs = [result.runs[0] for result in results]
    if len(results) == 1:
        if runs[0]["status"] in NOTES:
            results[0].notes.insert(0, NOTES[runs[0]["status"]])
        return results[0]

    sound = [result for result in results if _is_sound(result.runs[0])]
    total = replace(
        (sound or results)[0],
        metrics={},
        reasons={},
        intervals={},
        tables={},
        runs=runs,
        notes=_pooled_notes(sound),
        about=_pooled_about(sound or results),
    )
    total.notes[:0] = [
        f"{total.count(failure)} of {len(runs)} runs {failure} "
        "and are left out of the means."
        for failure in FAILURES
        if total.count(failure)
    ]
    if len({result.about.get("gap") for result in sound}) > 1:
        total.notes.append(
            "The seeds explain the values of different states, and the means mix "
            "them; credit and units take --state and --versus."
        )
    for name in dict.fromkeys(name for result in results for name in result.metrics):
        _pool_metric(total, name, sound)
    for name in dict.fromkeys(name for result in sound for name in result.tables):
        by_seed = {
            result.runs[0]["seed"]: result.tables[name]
            for result in sound
            if name in result.tables
        }
        total.tables[name] = _pooled_table(by_seed)
    return total


def _is_sound(run: dict[str, Any]) -> bool:
    return run["status"] not in FAILURES


def _pooled_notes(sound: list[Result]) -> list[str]:
    """A note that only some seeds have, or that differs in its numbers, names them."""
    alike: dict[str, dict[int, str]] = {}
    for result in sound:
        for note in result.notes:
            wording = re.sub(r"[0-9][0-9.e+-]*", "", note)
            alike.setdefault(wording, {})[result.runs[0]["seed"]] = note

    notes = []
    for by_seed in alike.values():
        seed, note = next(iter(by_seed.items()))
        others = len(by_seed) - 1
        if len(set(by_seed.values())) > 1:
            note = f"Seed {seed}, and {others} more with other numbers: {note}"
        elif not others and len(sound) > 1:
            note = f"Seed {seed}: {note}"
        elif len(by_seed) < len(sound):
            note = f"Seed {seed} and {others} more: {note}"
        notes.append(note)
    return notes


def _pooled_about(results: list[Result]) -> dict[str, str]:
    """Words that differ among the seeds say so."""
    about = {}
    for name in dict.fromkeys(name for result in results for name in result.about):
        found = [result for result in results if name in result.about]
        about[name] = found[0].about[name]
        differs = any(result.about.get(name) != about[name] for result in results)
        if differs and name in _IN_SENTENCES:
            about[name] += f" (in seed {found[0].runs[0]['seed']}; others differ)"
    return about


def _pool_metric(total: Result, name: str, sound: list[Result]) -> None:
    values = [result.metrics.get(name) for result in sound]
    found = [value for value in values if value is not None]
    if not found:
        total.metrics[name] = None
        total.reasons[name] = _why_null(total, name, sound)
        return

    if isinstance(found[0], bool):  # a fraction, which is over all seeds
        count = len(found) + len(total.runs) - len(sound)
        total.metrics[name] = sum(found) / count
        low, high = statistics.wilson(sum(found), count)
    else:
        total.metrics[name] = float(np.mean(found))
        low, high = statistics.t_interval(np.array(found, float))
    if np.isfinite(low):
        total.intervals[name] = (float(low), float(high))
    if len(found) < len(sound):
        total.notes.append(
            f"{name} is the mean over {len(found)} of the {len(sound)} seeds; "
            f"in the others, {_why_null(total, name, sound)}."
        )


def _why_null(total: Result, name: str, sound: list[Result]) -> str:
    if not sound:
        return "every run " + " or ".join(filter(total.count, FAILURES))
    reasons = (result.reasons[name] for result in sound if name in result.reasons)
    return next(reasons, "the probe gave none")


def _pooled_table(by_seed: dict[int, Table]) -> Table:
    """Rows with equal keys are averaged, unless the table is `per_seed`."""
    tables = list(by_seed.values())
    first = tables[0]
    stacked = {
        name: np.concatenate([table[name] for table in tables])
        for name in first.columns
        if all(name in table for table in tables)
    }
    keys = {name: stacked.pop(name) for name in first.keys}
    owner = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    if first.per_seed:
        seeds = np.array(list(by_seed))
        return Table({"seed": seeds[owner], **keys}, stacked, per_seed=True)

    row = _pooled_row_numbers(tables, keys)
    first_use = np.unique(row, return_index=True)[1]
    values = {}
    for name, column in stacked.items():
        samples = np.full((len(first_use), len(tables)), first.absent, float)
        samples[row, owner] = column
        values[name] = statistics.mean(samples)
        if len(first_use) <= _MOST_ROWS_WITH_INTERVALS:
            low, high = statistics.t_interval(samples)
            values |= {f"{name}_low": low, f"{name}_high": high}
    return Table({name: column[first_use] for name, column in keys.items()}, values)


def _pooled_row_numbers(tables: list[Table], keys: dict[str, Array]) -> Array:
    """For each stacked row, a number that it shares with the rows of equal keys."""
    first = tables[0]
    if all(np.array_equal(each[name], first[name]) for each in tables for name in keys):
        return np.tile(np.arange(len(first)), len(tables))
    numbers: dict[tuple[Any, ...], int] = {}
    rows = zip(*(column.tolist() for column in keys.values()), strict=True)
    return np.array([numbers.setdefault(row, len(numbers)) for row in rows])


def paired_differences(groups: list[Result]) -> Table:
    """Each group less the first, over the seeds that are sound in both."""
    baseline = _metrics_by_seed(groups[0])
    rows = []
    for number, group in enumerate(groups[1:], 1):
        other = _metrics_by_seed(group)
        seeds = sorted(other.keys() & baseline.keys())
        if not seeds:
            continue
        for name in groups[0].metrics:
            pairs = [
                (other[seed].get(name), baseline[seed].get(name)) for seed in seeds
            ]
            known = [pair for pair in pairs if None not in pair]
            rows.append({"group": number, "metric": name, **_difference(known)})
    return Table.of_rows(rows)


def _difference(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    """The first of each pair less the second: the mean, and its interval."""
    after, before = np.array(pairs).reshape(-1, 2).T
    change = after.astype(float) - before
    if after.dtype == bool:
        interval: Any = statistics.paired_wilson(after, before)
    else:
        interval = statistics.t_interval(change)
    return {
        "difference": float(statistics.mean(change)),
        "low": float(interval[0]),
        "high": float(interval[1]),
        "seeds": len(pairs),
    }


def _metrics_by_seed(group: Result) -> dict[int, dict[str, Any]]:
    return {
        run["seed"]: run["metrics"]
        for run in group.runs
        if run["seed"] is not None and _is_sound(run)
    }
