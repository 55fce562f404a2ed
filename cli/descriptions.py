"""The text of `info` and `list`. Paths and commands stay whole, so as to be copied."""

import sys
from collections.abc import Mapping, Sequence

from tmpb_probe.cli.contents import Entry
from tmpb_probe.loading.recordings import Recording, load_file
from tmpb_probe.probes.core import terminal
from tmpb_probe.probes.core.table import settings_text
from tmpb_probe.progress import size_text
from tmpb_probe.recording.schema import dims_of
from tmpb_probe.settings import not_at_default
from tmpb_probe.sweeps.store import Sweep, load_sweep

_MOST_NAMES = 20


def listing(entries: Sequence[Entry]) -> str:
    """Each entry's name, and below it what sets it apart."""
    lines = []
    for entry in entries:
        lines.append(terminal.printable(entry.name))
        lines += _wrapped(entry.problem or _brief(entry), "  ", "  ")
    return "\n".join(lines)


def _brief(entry: Entry) -> str:
    if entry.own_loop:
        parts = [settings_text(entry.settings)]
    else:
        changed = not_at_default(entry.settings, {})
        parts = [settings_text(changed) or "default settings"]
    if entry.kind == "sweep":
        parts.insert(0, f"sweep over {', '.join(entry.axes or ['seeds'])}")
    if entry.seeds:
        word = "seed" if len(entry.seeds) == 1 else "seeds"
        parts.append(f"{word} {entry.seeds_text()}")
    parts += [entry.status_text(), size_text(entry.size)]
    return "; ".join(filter(None, parts))


def description(entry: Entry, with_datasets: bool) -> str:
    """All that an entry says of itself. Its first file gives the shapes."""
    if entry.kind == "sweep":
        sweep = load_sweep(entry.paths[0])
        facts = _sweep_facts(sweep, entry) | _common_facts(sweep)
        command = sweep.command
        shapes = {name: sweep.shape_text(name) for name in sweep.arrays}
    else:
        with load_file(entry.paths[0]) as run:
            facts = _recording_facts(run, entry) | _common_facts(run)
            command = run.command
            shapes = _recording_shapes(run)
        if command and len(entry.paths) > 1 and entry.has_every_seed():
            command += f" --seeds {len(entry.seeds)}"

    what = f"a {entry.kind}"
    if len(entry.paths) > 1:
        what = f"{len(entry.paths):,} recordings"
    lines = [terminal.printable(f"{entry.name}: {what} of {size_text(entry.size)}")]
    facts["command"] = command or "none: it needs Python objects or your code"
    lines += _aligned(facts)
    if with_datasets:
        lines += ["datasets", *_aligned(shapes)]
    return "\n".join(lines)


def _sweep_facts(sweep: Sweep, entry: Entry) -> dict[str, str]:
    axes = [
        f"{name}: {_some(['none' if v is None else str(v) for v in values])}"
        for name, values in sweep.axes.items()
    ]
    return {
        "runs": sweep.runs_text(),
        "seeds": entry.seeds_text(),
        "axes": "; ".join(axes),
    }


def _recording_facts(run: Recording, entry: Entry) -> dict[str, str]:
    facts = {}
    if len(entry.paths) == 1:
        length = f"{run.episodes:,} episodes and {run.steps:,} steps"
        facts["status"] = f"{entry.status_text()}, after {length}"
        facts["seed"] = entry.seeds_text()
    else:
        facts["status"] = entry.status_text()
        facts["seeds"] = entry.seeds_text()
    if "row_step" in run:
        rows = run.shapes["row_step"][0]
        optimizer_steps = run.shapes["steps_before"][0]
        facts["rows"] = f"{rows:,}, in {optimizer_steps:,} optimizer steps"
    facts["watched"] = _some(run.header.watches)
    facts["no sizes"] = run.header.no_sizes
    if run.header.module:
        facts["module"] = " ".join(run.header.module.text.split())
    return facts


def _common_facts(source: Recording | Sweep) -> dict[str, str]:
    versions = [f"{name} {version}" for name, version in source.versions.items()]
    return {
        "doors": _some(source.doors),
        "settings": settings_text(source.settings),
        "versions": ", ".join(versions),
    }


def _recording_shapes(run: Recording) -> dict[str, str]:
    shapes = {}
    for name, shape in run.shapes.items():
        dims = dims_of(name, "kept_step" in run)
        if dims != (name,):
            sizes = zip(dims, shape, strict=True)
            shapes[name] = " × ".join(f"{dim} ({size:,})" for dim, size in sizes)
    return shapes


def _some(names: Sequence[str]) -> str:
    if len(names) <= _MOST_NAMES:
        return ", ".join(names)
    return f"{', '.join(names[:3])}, …, {names[-1]} ({len(names):,} in all)"


def _aligned(facts: Mapping[str, str]) -> list[str]:
    """Two columns, without the empty facts."""
    width = max(map(len, facts)) + 2
    lines = []
    for name, fact in facts.items():
        label = f"  {terminal.printable(name):<{width}}"
        if name == "command":
            lines.append(label + terminal.printable(fact))
        elif fact:
            lines += _wrapped(fact, label, " " * len(label))
    return lines


def _wrapped(text: str, first: str, later: str) -> list[str]:
    return terminal.wrap(text, terminal.width_of(sys.stdout), first, later)
