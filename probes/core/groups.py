"""Which runs are seeds of one setting, and what tells settings apart."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tmpb_probe.errors import BadInput
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.result import Result

_ROUNDING = 1e-6


@dataclass(frozen=True)
class Identity:
    """What is equal among the seeds of one setting. Each part is a dict, as JSON."""

    settings: str
    labels: str
    fingerprints: str  # these mean little to people, so they are shown only at need


def identity_of(run: Recording) -> Identity:
    """A run that names no seed is like no other."""
    header = run.header
    fingerprints: dict[str, Any] = {
        "cut short": "yes" if header.status == "cut short" else "no",
        "task contents": header.task.digest,
        "module": header.module and header.module.digest,
        "watches": ", ".join(header.watches),
    }
    if header.own_loop:
        # In a user's own loop, format 1 did not follow the optimizer.
        fingerprints["format"] = header.format_version
    if header.seed is None:
        fingerprints["run"] = str(run.path or hex(id(run)))
    return Identity(
        settings=json.dumps(header.settings | {"every": header.every}, sort_keys=True),
        labels=json.dumps(header.labels, sort_keys=True),
        fingerprints=json.dumps(fingerprints),
    )


def by_identity(
    measured: Iterable[tuple[Identity, Result]],
) -> dict[Identity, list[Result]]:
    """Each setting's results, one a seed, in the order of the seeds."""
    groups: dict[Identity, dict[Any, Result]] = {}
    for identity, result in measured:
        by_seed = groups.setdefault(identity, {})
        seed = result.runs[0]["seed"]
        if seed in by_seed:
            result = _one_of(by_seed[seed], result)
        by_seed[seed] = result
    return {
        identity: [by_seed[seed] for seed in sorted(by_seed)]
        for identity, by_seed in groups.items()
    }


def _one_of(first: Result, second: Result) -> Result:
    """Of two results for the same run, the one with more to say."""
    for name, value in first.metrics.items():
        other = second.metrics.get(name)
        if value is None or other is None:
            continue
        if not math.isclose(value, other, rel_tol=_ROUNDING, abs_tol=_ROUNDING**2):
            files = [
                each.runs[0]["file"] or "one in memory" for each in (first, second)
            ]
            raise BadInput(
                f"{' and '.join(files)} have the same settings and seed but differ; "
                "give each run its own seed"
            )
    kept = min(first, second, key=lambda result: len(result.reasons))
    note = "A run that was given twice counts once."
    if note not in kept.notes:
        kept.notes.append(note)
    return kept


def contrasts(identities: list[Identity]) -> list[dict[str, Any]]:
    """For each group, what tells it from the others."""
    found: list[dict[str, Any]] = [{} for _ in identities]
    settings = [json.loads(identity.settings) for identity in identities]
    for name in sorted(_names(settings)):
        _add_if_it_varies(found, settings, name)

    taken = _names(found)
    labels = [json.loads(identity.labels) for identity in identities]
    for name in sorted(_names(labels)):
        shown_as = f"label {name}" if name in taken else name
        _add_if_it_varies(found, labels, name, shown_as)

    fingerprints = [json.loads(identity.fingerprints) for identity in identities]
    for name in _names(fingerprints):
        if not _all_differ(found):
            _add_if_it_varies(found, fingerprints, name)

    if _all_differ(found):
        return found
    return [{"group": number, **contrast} for number, contrast in enumerate(found)]


def _names(dicts: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for each in dicts for name in each))


def _add_if_it_varies(
    found: list[dict[str, Any]],
    facts: list[dict[str, Any]],
    name: str,
    shown_as: str = "",
) -> None:
    """Only groups that have the name count: SGD lacks Adam's settings, for one."""
    values = {json.dumps(each[name]) for each in facts if name in each}
    if len(values) < 2:
        return
    for contrast, each in zip(found, facts, strict=True):
        if name in each:
            contrast[shown_as or name] = each[name]


def _all_differ(found: list[dict[str, Any]]) -> bool:
    return len(set(map(json.dumps, found))) == len(found)
