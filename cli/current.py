"""What the last `record` or `sweep` in this folder gave, which `analyze` and `info` read by default."""

import os
from contextlib import suppress
from pathlib import Path

from tmpb_probe.errors import BadInput
from tmpb_probe.progress import note
from tmpb_probe.recording.publish import publishing

FOLDER = Path("recordings")


def remember(command: str, path: Path) -> None:
    try:
        with publishing(
            FOLDER / f".last-{command}", force=True, sync=False
        ) as temporary:
            temporary.write_bytes(bytes(path))
    except OSError as error:
        note(
            f"Could not make {path} the current file ({error.strerror}); name it in later commands."
        )
        with suppress(OSError):
            (FOLDER / f".last-{command}").unlink()


def recall(*commands: str) -> Path:
    pointers = [
        pointer
        for command in commands
        if (pointer := FOLDER / f".last-{command}").is_file()
    ]
    if not pointers:
        raise BadInput(
            f"no file was named, and none was made here; run `tmpb-probe {commands[0]}` first"
        )
    path = Path(
        os.fsdecode(
            max(pointers, key=lambda pointer: pointer.stat().st_mtime_ns).read_bytes()
        )
    )
    note(f"Reading {path}")
    return path
