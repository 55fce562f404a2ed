"""`record`: train, and keep everything."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tmpb_probe.digests import digest
from tmpb_probe.domains import whole
from tmpb_probe.errors import BadInput
from tmpb_probe.identity import already_done, has_user_code, identity, readable_name
from tmpb_probe.learning.backends import backend_for
from tmpb_probe.learning.capture import Capture
from tmpb_probe.loading.recordings import Recording, Recordings
from tmpb_probe.parallel import ordered_map
from tmpb_probe.progress import Progress, note, size_text
from tmpb_probe.recording.chunks import encode
from tmpb_probe.recording.reader import PathLike
from tmpb_probe.recording.schema import DEFAULT_CHANNELS, FIELDS, checked_channels
from tmpb_probe.recording.writer import Writer, writing
from tmpb_probe.settings import Settings, seed_range

MAX_SEEDS = 100_000
_LONG_BYTES = 100e6


def record(
    *,
    out: PathLike | None = None,
    seed: int = 0,
    seeds: int | None = None,
    force: bool = False,
    channels: str | Iterable[str] = DEFAULT_CHANNELS,
    every: int = 1,
    **settings: Any,
) -> Any:
    """Train one run and return its `Recording`, in memory unless `out` names a file.

    With `seeds`, train that many, counting up from `seed`, and return a sequence; `out` is then a folder.
    `settings` are those of the command, with `lam` for λ. `model` may be a torch module, and `task` a dict of
    reward lists or a Gymnasium environment with an optional `policy`.
    """
    job = RecordJob(settings, seed, seeds, channels, every)
    runs = (
        job.in_memory()
        if out is None
        else Recordings(list(job.write(Path(out), force)), job.module)
    )
    return runs[0] if seeds is None else runs


class RecordJob:
    """A checked request for recordings."""

    def __init__(
        self,
        given: Mapping[str, Any],
        seed: Any,
        seeds: Any,
        channels: str | Iterable[str],
        every: Any,
    ):
        self.settings = Settings.of(given)
        self.seeds, self.many = (
            seed_range(seed, 1 if seeds is None else seeds, MAX_SEEDS),
            seeds is not None,
        )
        self.channels, self.every = (
            checked_channels(channels),
            whole(1, 10**9).check("--every", every),
        )
        self.module = (
            None if isinstance(self.settings.model, str) else self.settings.model
        )
        self._backend = backend_for(self.settings)

    def default_name(self) -> str:
        settings = self.settings
        words = [
            settings.task.name,
            settings.rule,
            settings.opt,
            f"lambda{settings.lam:g}",
        ]
        job = digest(
            [
                identity(settings),
                self.channels,
                self.every,
                self.seeds.start,
                len(self.seeds),
            ]
        )
        return readable_name(words, job) + ("" if self.many else ".h5")

    def in_memory(self) -> list[Recording]:
        if (size := self._capture(0).expected_bytes() * len(self.seeds)) > _LONG_BYTES:
            import psutil

            self._check_room(size, psutil.virtual_memory().available, "of memory")
        with Progress(
            "Recording", len(self.seeds) * self.settings.episodes
        ) as progress:
            made = ordered_map(
                lambda seed: self._record(seed, None, False, progress), self.seeds
            )
            return [
                Recording(header, arrays, model=self.module) for header, arrays in made
            ]

    def write(self, out: Path, force: bool) -> dict[Path, str]:
        """Record the seeds that `out` does not hold yet, and return every file's status."""
        if self.many and out.exists() and not out.is_dir():
            raise BadInput(f"{out} is a file, but --seeds writes a folder")
        paths = {
            seed: out / f"seed-{seed:04d}.h5" if self.many else out
            for seed in self.seeds
        }
        common = [identity(self.settings), self.channels, self.every]
        jobs = {
            seed: "" if has_user_code(self.settings) else digest([common, seed])
            for seed in self.seeds
        }
        headers = {
            seed: already_done(paths[seed], "recording", jobs[seed], force)
            for seed in self.seeds
        }
        missing = [seed for seed in self.seeds if not headers[seed]]
        if not missing:
            note(f"{out} holds this run already.")
        elif (size := self._capture(0).expected_bytes() * len(missing)) > _LONG_BYTES:
            free = shutil.disk_usage(
                next(
                    folder
                    for folder in (out, *out.absolute().parents)
                    if folder.exists()
                )
            ).free
            self._check_room(
                size * self._compression(size / len(missing)), free, "on the disk"
            )
        with Progress("Recording", len(missing) * self.settings.episodes) as progress:
            made = ordered_map(
                lambda seed: self._record(
                    seed, paths[seed], force, progress, jobs[seed]
                )[0],
                missing,
            )
            headers |= dict(zip(missing, made, strict=True))
        return {paths[seed]: header.status for seed, header in headers.items()}

    def _capture(self, seed: int) -> Capture:
        # A copy of a user's module serves one thread.
        backend = self._backend if self.module is None else backend_for(self.settings)
        return Capture(self.settings, backend, seed, self.channels, self.every)

    def _record(
        self,
        seed: int,
        path: Path | None,
        force: bool,
        progress: Progress,
        job: str = "",
    ) -> tuple[Any, Any]:
        with writing(path, force) as writer:
            header = self._capture(seed).run(writer, progress.advance)
            header = replace(header, job=job)
            return header, writer.finish(header)

    def _compression(self, run_bytes: float) -> float:
        """The ratio that the first few megabytes of a run reach."""
        episodes = min(
            self.settings.episodes,
            1 + int(self.settings.episodes * 4e6 / run_bytes / self.every),
        )
        writer = Writer()
        header = Capture(
            replace(self.settings, episodes=episodes),
            self._backend,
            0,
            self.channels,
            1,
        ).run(writer)
        kept = [
            (FIELDS[name].dims, rows)
            for name, rows in writer.finish(header).items()
            if rows.size
        ]
        growing = [
            (rows, 1 / self.every if len(dims) > 1 else 1)
            for dims, rows in kept
            if dims[0] in ("step", "snapshot")
        ]
        return sum(len(encode(rows)) * share for rows, share in growing) / sum(
            r.nbytes * share for r, share in growing
        )

    @staticmethod
    def _check_room(size: float, free: int, where: str) -> None:
        if size > free:
            raise BadInput(
                f"the recording needs about {size_text(size)} {where}, and {size_text(free)} is free; shrink it with "
                "--every N, --channels (such as weights, or none), or fewer --episodes or --seeds"
            )
        note(f"Expected size: about {size_text(size)} {where}.")
