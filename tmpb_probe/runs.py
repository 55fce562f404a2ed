"""`record`: train, and keep everything."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, Unpack

from tmpb_probe.agents.backend_choice import backend_for
from tmpb_probe.arrays import Array
from tmpb_probe.digests import digest
from tmpb_probe.domains import whole
from tmpb_probe.errors import BadInput
from tmpb_probe.file_names import readable_name
from tmpb_probe.identity import already_done, has_user_code, identity
from tmpb_probe.keywords import SettingKeywords, shows_settings
from tmpb_probe.learning.capture import Capture
from tmpb_probe.loading.recordings import Recording, Recordings
from tmpb_probe.parallel import ordered_map
from tmpb_probe.progress import Progress, note, size_text
from tmpb_probe.recording.compression import encode
from tmpb_probe.recording.reader import PathLike
from tmpb_probe.recording.schema import (
    DEFAULT_CHANNELS,
    FIELDS,
    WIDE,
    checked_channels,
)
from tmpb_probe.recording.writer import Writer, writing
from tmpb_probe.settings import Settings, not_at_default, seed_range

Outcome = TypeVar("Outcome")

MAX_SEEDS = 100_000
_LARGE_BYTES = 100e6  # from here on, the size is told and checked beforehand
_SAMPLE_BYTES = 4e6


@shows_settings
def record(
    *,
    out: PathLike | None = None,
    seed: int = 0,
    seeds: int | None = None,
    force: bool = False,
    channels: str | Iterable[str] = DEFAULT_CHANNELS,
    every: int = 1,
    **settings: Unpack[SettingKeywords],
) -> Any:
    """Train one run and return its `Recording`, in memory unless `out` names a file.

    With `seeds`, train that many, counting up from `seed`, and return a sequence; `out`
    is then a folder. `model` may be a torch module, or a function from a seed to one.
    `task` may be a dict of reward lists, a DataFrame, or a Gymnasium environment or a
    function that makes one, with an optional `policy`.
    """
    job = RecordJob(settings, seed, seeds, channels, every)
    runs: list[Recording] | Recordings
    if out is None:
        runs = job.in_memory()
    else:
        statuses = job.write(Path(out), force)
        runs = Recordings(list(statuses), job.settings.module)
    return runs if job.is_folder else runs[0]


class RecordJob:
    """A checked request for recordings."""

    def __init__(
        self,
        given: Mapping[str, Any],
        seed: Any,
        seeds: Any,
        channels: str | Iterable[str],
        every: Any,
    ) -> None:
        self.settings = Settings.of(given)
        self.is_folder = seeds is not None
        self.seeds = seed_range(seed, seeds if self.is_folder else 1, MAX_SEEDS)
        self.channels = checked_channels(channels)
        self.every: int = whole(1, 10**9).check("--every", every)
        self._backend = backend_for(self.settings)

    def default_name(self) -> str:
        """A file's or folder's name, from the settings that are not defaults."""
        task = self.settings.task
        options = not_at_default(self.settings.as_dict(), task.defaults)
        options.pop("task", None)
        if self.seeds.start:
            options["seed"] = self.seeds.start
        if self.is_folder:
            options["seeds"] = len(self.seeds)
        if self.every > 1:
            options["every"] = self.every
        if self.channels != DEFAULT_CHANNELS:
            options["channels"] = "+".join(self.channels) or "none"
        job = digest([self._identity, self.seeds.start, len(self.seeds)])
        name = readable_name([task.name], options, job)
        return name if self.is_folder else f"{name}.h5"

    def in_memory(self) -> list[Recording]:
        """Record every seed."""
        size = self._run_bytes() * len(self.seeds)
        if size > _LARGE_BYTES:
            import psutil

            _check_room(size, psutil.virtual_memory().available, "of memory")

        def record_seed(seed: int) -> Recording:
            writer = Writer()
            header = self._capture(seed).run(writer, progress.advance)
            arrays = writer.finish(header)
            return Recording(header, arrays, model=self.settings.module)

        with self._progress(len(self.seeds)) as progress:
            return self._map(record_seed, self.seeds)

    def write(self, out: Path, force: bool) -> dict[Path, str]:
        """Record the seeds that `out` does not hold yet; return each file's status."""
        paths = self._paths(out)
        statuses: dict[int, str] = {}
        for seed, path in paths.items():
            attributes = already_done(path, "recording", self._job(seed), force)
            if attributes:
                statuses[seed] = attributes.status
        missing = [seed for seed in self.seeds if seed not in statuses]
        if missing:
            self._check_disk(out, len(missing))
        else:
            note(f"{out} holds this run already.")

        def record_seed(seed: int) -> str:
            with writing(paths[seed], force) as writer:
                header = self._capture(seed).run(writer, progress.advance)
                writer.finish(replace(header, job=self._job(seed)))
            return header.status

        with self._progress(len(missing)) as progress:
            recorded = self._map(record_seed, missing)
            statuses.update(zip(missing, recorded, strict=True))
        return {path: statuses[seed] for seed, path in paths.items()}

    def _paths(self, out: Path) -> dict[int, Path]:
        if not self.is_folder:
            return {self.seeds.start: out}
        if out.exists() and not out.is_dir():
            raise BadInput(f"{out} is a file, but --seeds writes a folder")
        return {seed: out / f"seed-{seed:04d}.h5" for seed in self.seeds}

    @cached_property
    def _identity(self) -> list[Any]:
        return [identity(self.settings), self.channels, self.every]

    def _job(self, seed: int) -> str:
        if has_user_code(self.settings):
            return ""
        return digest([self._identity, seed])

    def _map(
        self, function: Callable[[int], Outcome], seeds: Iterable[int]
    ) -> list[Outcome]:
        if self.settings.module is not None:  # it holds the GIL, and we have one copy
            return [function(seed) for seed in seeds]
        return list(ordered_map(function, seeds))

    def _progress(self, runs: int) -> Progress:
        return Progress("Recording", runs * self.settings.episodes)

    def _capture(self, seed: int) -> Capture:
        return Capture(self.settings, self._backend, seed, self.channels, self.every)

    def _run_bytes(self) -> float:
        return self._capture(self.seeds.start).expected_bytes()

    def _check_disk(self, out: Path, runs: int) -> None:
        run_bytes = self._run_bytes()
        if runs * run_bytes <= _LARGE_BYTES:
            return
        nearest = next(p for p in (out, *out.absolute().parents) if p.exists())
        size = runs * run_bytes * self._compression(run_bytes)
        _check_room(size, shutil.disk_usage(nearest).free, "on the disk")

    def _compression(self, run_bytes: float) -> float:
        """The ratio that the first few megabytes of a run reach."""
        compressed = 0.0
        raw = 0.0
        for name, rows in self._sample(run_bytes).items():
            grows = FIELDS[name].dims[0] in ("step", "snapshot", "optimizer_step")
            if grows and rows.size:
                kept = 1 / self.every if name in WIDE else 1
                compressed += kept * len(encode(rows))
                raw += kept * rows.nbytes
        return compressed / raw

    def _sample(self, run_bytes: float) -> dict[str, Array]:
        """The start of a run, with nothing thinned."""
        fraction = _SAMPLE_BYTES / (run_bytes * self.every)
        episodes = self.settings.episodes
        start = replace(
            self.settings, episodes=min(episodes, 1 + int(episodes * fraction))
        )
        writer = Writer()
        header = Capture(start, self._backend, 0, self.channels, 1).run(writer)
        return writer.finish(header)


def _check_room(size: float, free: int, where: str) -> None:
    if size > free:
        raise BadInput(
            f"the recording needs about {size_text(size)} {where}, and "
            f"{size_text(free)} is free; shrink it with --every N, --channels "
            "(such as weights, or none), or fewer --episodes or --seeds"
        )
    note(f"Expected size: about {size_text(size)} {where}.")
