"""Finished shards, kept in a hidden folder beside the target until it is whole."""

import glob
import io
import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np

from tmpb_probe.recording.publish import short_name
from tmpb_probe.sweeps.shard import Shard, ShardResult

_ANY_JOB = "[0-9a-f]" * 16


class SavedShards:
    """The folder is named after the job, so work from other settings is never found."""

    def __init__(self, target: Path, job: str) -> None:
        self._folder = target.with_name(f"{_prefix(target)}.{job}.shards")

    def load(self, shard: Shard) -> ShardResult | None:
        """None if it is absent, or half written or damaged, which its CRC shows."""
        try:
            with self._path(shard).open("rb") as file:
                stored = dict(np.load(file))
            about = json.loads(stored.pop("about").item())
            arrays = {name: stored[name] for name in about["arrays"]}
            metrics = dict(zip(about["metrics"], stored["metrics"], strict=True))
            return ShardResult(arrays, metrics, about["yes_or_no"], about["processor"])
        except Exception:
            return None

    def save(self, shard: Shard, result: ShardResult) -> None:
        """Keep a result for `load`."""
        about = {
            "arrays": list(result.arrays),
            "metrics": list(result.metrics),
            "yes_or_no": result.yes_or_no,
            "processor": result.processor,
        }
        data = io.BytesIO()
        np.savez(
            data,
            allow_pickle=False,
            about=json.dumps(about),
            metrics=np.array(list(result.metrics.values())),
            **result.arrays,
        )
        self._folder.mkdir(parents=True, exist_ok=True)
        # Another writer of this target may just have finished, and cleared the folder.
        with suppress(FileNotFoundError):
            self._path(shard).write_bytes(data.getvalue())

    def _path(self, shard: Shard) -> Path:
        cells = f"{shard.numbers[0]}-{shard.numbers[-1]}"
        seeds = f"{shard.seeds.start}-{shard.seeds.stop}"
        return self._folder / f"{cells}_{seeds}.npz"


def clear_shards(target: Path) -> None:
    """Remove all that was kept for this target, by abandoned jobs too."""
    pattern = f"{glob.escape(_prefix(target))}.{_ANY_JOB}.shards"
    for folder in target.parent.glob(pattern):
        shutil.rmtree(folder, ignore_errors=True)


def _prefix(target: Path) -> str:
    return "." + short_name(target.name)
