"""Telling whether a file already holds the job that is asked for, and naming a job's file."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from tmpb_probe import __version__
from tmpb_probe.digests import digest, module_digest
from tmpb_probe.errors import BadFile
from tmpb_probe.recording.container import CheckedFile
from tmpb_probe.recording.publish import refuse_existing
from tmpb_probe.settings import Settings


def identity(settings: Settings) -> list[Any]:
    """Plain data that is equal only for settings that train alike."""
    module = None if isinstance(settings.model, str) else module_digest(settings.model)
    return [__version__, settings.as_dict(), digest(settings.task.contents()), module]


def has_user_code(settings: Settings) -> bool:
    """Such code can change in ways that no hash sees, so its finished file is never taken for a new request."""
    return settings.task.user_code or not isinstance(settings.model, str)


def already_done(target: Path, kind: str, job: str, force: bool) -> Any:
    """The target's header if it holds this very job, else nothing. Anything else there is refused, unless `force`."""
    if target.is_file() and not force:
        with suppress(BadFile):
            if (
                job
                and (header := CheckedFile(target, kind).attributes).details.get("job")
                == job
            ):
                return header
    refuse_existing(target, force)
    return None


def readable_name(words: list[Any], job: str) -> str:
    return (
        "_".join(
            re.sub(r"[^\w.-]+", "-", Path(str(word)).name)[:24].strip(".")
            for word in words
        )
        + f"_{job[:10]}"
    )
