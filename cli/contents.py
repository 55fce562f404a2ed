"""What the files of a folder hold, with the seeds of one setting as one entry."""

import re
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tmpb_probe.errors import BadFile
from tmpb_probe.loading.recordings import load_file
from tmpb_probe.progress import Progress
from tmpb_probe.recording.checked_file import CheckedFile
from tmpb_probe.recording.files import files_in, newest_file
from tmpb_probe.recording.journal_file import SUFFIX as JOURNAL
from tmpb_probe.sweeps.store import load_sweep

_SEED_FILE = re.compile(r"seed-\d+\.h5")  # as `record --seeds` names them


@dataclass
class Entry:
    """A sweep, a recording, the seeds of one recording, or a file that is refused."""

    kind: str
    paths: list[Path]
    settings: dict[str, Any] = field(default_factory=dict)
    statuses: Counter[str] = field(default_factory=Counter)  # of its runs
    seeds: list[int] = field(default_factory=list)
    axes: list[str] = field(default_factory=list)
    identity: tuple[Any, ...] = ()  # with the settings, equal for seeds of one run
    own_loop: bool = False  # then our defaults say nothing about it
    problem: str = ""

    @property
    def name(self) -> str:
        """The file, or the folder of several."""
        if len(self.paths) == 1:
            return str(self.paths[0])
        return f"{self.paths[0].parent}/"

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(path.stat().st_size for path in self.paths if path.exists())

    def status_text(self) -> str:
        """Such as `finished`, or `18 finished, 2 diverged`."""
        if self.statuses.total() == 1:
            return next(self.statuses.elements())
        counts = self.statuses.most_common()
        return ", ".join(f"{count:,} {status}" for status, count in counts)

    def seeds_text(self) -> str:
        """Such as `0-19`."""
        if not self.seeds:
            return "none"
        if len(self.seeds) == 1:
            return str(self.seeds[0])
        span = f"{min(self.seeds)}-{max(self.seeds)}"
        if self.has_every_seed():
            return span
        return f"{len(self.seeds):,} of {span}"

    def has_every_seed(self) -> bool:
        """Whether its seeds count up without a gap."""
        return max(self.seeds) - min(self.seeds) + 1 == len(self.seeds)


def entries(path: Path, verify: bool) -> list[Entry]:
    """Of a folder and its subfolders, or of one file. `verify` reads all the data."""
    paths = files_in(path) if path.is_dir() else [newest_file(path)]
    found: dict[Any, Entry] = {}
    with Progress("Reading", len(paths)) as progress:
        for file in progress.counting(paths):
            entry = _entry(file, verify)
            first = found.setdefault(_group(entry), entry)
            if first is not entry:
                first.paths += entry.paths
                first.statuses += entry.statuses
                first.seeds += entry.seeds
    return list(found.values())


def _group(entry: Entry) -> Any:
    path = entry.paths[0]
    if entry.kind == "recording" and _SEED_FILE.fullmatch(path.name):
        return path.parent, repr(entry.settings), entry.identity
    return path


def _entry(path: Path, verify: bool) -> Entry:
    try:
        if _is_sweep(path):
            return _sweep(path)
        return _recording(path, verify)
    except (BadFile, OSError) as error:
        return Entry("unreadable", [path], problem=str(error))


def _is_sweep(path: Path) -> bool:
    if path.suffix == JOURNAL:
        return False
    with closing(CheckedFile(path, None)) as file:
        return file.attributes.kind == "sweep"


def _sweep(path: Path) -> Entry:
    sweep = load_sweep(path)
    ended = {
        "finished": ~sweep.left_out,
        "diverged": sweep["diverged"],
        "collapsed": sweep["collapsed"],
    }
    counts = {status: int(runs.sum()) for status, runs in ended.items() if runs.any()}
    return Entry(
        "sweep",
        [path],
        sweep.settings,
        statuses=Counter(counts),
        seeds=sweep.coordinates()["seed"].tolist(),
        axes=list(sweep.axes),
    )


def _recording(path: Path, verify: bool) -> Entry:
    with load_file(path) as run:
        if verify:
            for name in run.shapes:
                list(run.map_blocks(name, slice(None), lambda rows, block: None))
        header = run.header
    status: str = header.status
    if path.suffix == JOURNAL:
        status = "cut short or still going"
    return Entry(
        "recording",
        [path],
        run.settings,
        statuses=Counter([status]),
        seeds=[] if header.seed is None else [header.seed],
        identity=(header.task.digest, header.every, header.channels),
        own_loop=header.own_loop,
    )
