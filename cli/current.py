"""What the last `record` or `sweep` here gave, which other commands read by default."""

import os
from contextlib import suppress
from pathlib import Path

from tmpb_probe.errors import BadInput
from tmpb_probe.progress import note

FOLDER = Path("recordings")


def remember(command: str, path: Path) -> None:
    """Make the path the current one of that command."""
    from tmpb_probe.recording.publish import publishing

    try:
        with publishing(_pointer(command), force=True, sync=False) as temporary:
            temporary.write_bytes(bytes(path))
    except OSError as error:
        note(
            f"Could not make {path} the current file ({error.strerror}); "
            "name it in later commands."
        )
        with suppress(OSError):  # or later commands would read an earlier file
            _pointer(command).unlink()


def recall(*commands: str) -> Path:
    """The path that the latest of these commands gave."""
    pointers = [path for path in map(_pointer, commands) if path.is_file()]
    if not pointers:
        raise BadInput(
            "no file was named, and none was made here; "
            f"run `tmpb-probe {commands[0]}` first"
        )
    latest = max(pointers, key=lambda pointer: pointer.stat().st_mtime_ns)
    path = Path(os.fsdecode(latest.read_bytes()))
    note(f"Reading {path}")
    return path


def _pointer(command: str) -> Path:
    return FOLDER / f".last-{command}"
