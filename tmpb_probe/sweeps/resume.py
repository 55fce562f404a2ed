"""Finished shards, kept beside the target until the sweep is whole."""

import glob
import shutil
from pathlib import Path

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.recording.publish import publishing
from tmpb_probe.sweeps.shards import Shard


class SavedShards:
    """The folder is named after the job, so work from other settings is never found."""

    def __init__(self, target: Path, job: str) -> None:
        self._target = target
        self._folder = target.with_name(f".{target.name[:100]}.{job}.shards")

    def _path(self, shard: Shard) -> Path:
        return (
            self._folder
            / f"{shard.numbers[0]}-{shard.numbers[-1]}_{shard.seeds.start}-{shard.seeds.stop}.npz"
        )

    def load(self, shard: Shard) -> dict[str, Array] | None:
        try:
            with self._path(shard).open("rb") as file:
                return dict(np.load(file))
        except Exception:  # absent, or damaged and failing its CRC: it is run again
            return None

    def save(self, shard: Shard, arrays: dict[str, Array]) -> None:
        try:
            with (
                publishing(self._path(shard), force=True, sync=False) as temporary,
                temporary.open("wb") as file,
            ):
                np.savez(file, allow_pickle=False, **arrays)
        except FileNotFoundError:
            pass  # another writer of this target has finished, and cleared the folder

    def clear(self) -> None:
        """Once the target is whole, this also clears what abandoned sweeps of that name left."""
        for folder in self._target.parent.glob(
            f".{glob.escape(self._target.name[:100])}.{'[0-9a-f]' * 16}.shards"
        ):
            shutil.rmtree(folder, ignore_errors=True)
