"""Telling whether a file already holds the job that is asked for."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from tmpb_probe.digests import code_digest, digest, module_digest
from tmpb_probe.errors import BadFile
from tmpb_probe.recording.attributes import FORMAT_VERSION, Attributes
from tmpb_probe.recording.checked_file import CheckedFile
from tmpb_probe.recording.publish import check_target, refuse_existing
from tmpb_probe.settings import Settings
from tmpb_probe.version import __version__


def identity(settings: Settings) -> list[Any]:
    """Plain data that is equal only for settings that train alike."""
    task = digest(settings.task.contents())
    model = _model_digest(settings.module)
    return [__version__, FORMAT_VERSION, settings.as_dict(), task, model]


def _model_digest(source: Any) -> str | None:
    if source is None:
        return None
    from tmpb_probe.loading.module_source import module_for

    module = module_for(source, 0)
    if module is source:
        return module_digest(module)
    return digest([code_digest(source), module_digest(module)])


def has_user_code(settings: Settings) -> bool:
    """No hash sees every change in such code, so its files are never reused."""
    return settings.task.user_code or settings.module is not None


def already_done(target: Path, kind: str, job: str, force: bool) -> Attributes | None:
    """The target's attributes if it holds this very job.

    Anything else there is refused, unless `force`, and so is a target that cannot be
    written. An empty `job` matches no file.
    """
    if job and os.path.isfile(target) and not force:
        with suppress(BadFile):
            attributes = CheckedFile(target, kind).attributes
            if attributes.details.get("job") == job:
                return attributes
    check_target(target)
    refuse_existing(target, force)
    return None
