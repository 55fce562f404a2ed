"""A file appears whole or not at all, and never over an earlier one unless asked."""

import glob
import os
import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tmpb_probe.digests import digest
from tmpb_probe.errors import AlreadyExists, BadInput

# File systems allow 255 bytes a name. This leaves room for what we add to one.
_MOST_NAME_BYTES = 160


def short_name(name: str) -> str:
    """The name or, if it is long, its start and a hash: safe to add an ending to."""
    encoded = os.fsencode(name)
    if len(encoded) <= _MOST_NAME_BYTES:
        return name
    start = encoded[:_MOST_NAME_BYTES].decode(errors="ignore")
    return f"{start}-{digest(name)}"


def sibling(target: Path, word: str) -> Path:
    """A new name beside the target."""
    unique = uuid.uuid4().hex[:8]
    return target.with_name(f"{short_name(target.stem)}-{word}-{unique}{target.suffix}")


def refuse_existing(target: Path, force: bool) -> None:
    """Refuse a folder, and without `force` a file."""
    if target.is_dir():
        raise BadInput(f"{target} is a folder; name a file")
    if target.exists() and not force:
        raise _exists(target)


def check_target(target: Path) -> None:
    """Refuse, before any work, a target that cannot be written. Nothing is created."""
    try:
        refuse_existing(target, force=True)
        nearest = next(
            folder for folder in target.absolute().parents if folder.exists()
        )
        with tempfile.TemporaryFile(dir=nearest):
            pass
    except OSError as error:
        raise BadInput(f"{target} cannot be written: {error.strerror}") from error


@contextmanager
def publishing(
    target: Path, force: bool, sync: bool = True, rescue: bool = False
) -> Iterator[Path]:
    """Yield a temporary path beside the target, and move it there if all ends well.

    If the move fails, the file is kept under another name, which the error gives.
    If another writer came first, it is kept only with `rescue`.
    """
    refuse_existing(target, force or rescue)
    target.parent.mkdir(parents=True, exist_ok=True)
    for leftover in abandoned(target, ".partial", hidden=True):
        leftover.unlink(missing_ok=True)
    temporary = work_file(target, ".partial", hidden=True)
    try:
        yield temporary
        if sync:
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
    except BaseException as error:
        _remove(temporary)
        if isinstance(error, OSError) and error.errno and not error.filename:
            error.filename = str(target)
        raise
    _publish(temporary, target, force, rescue)


def _publish(temporary: Path, target: Path, force: bool, rescue: bool) -> None:
    try:
        if force:
            os.replace(temporary, target)
        else:
            _move_if_absent(temporary, target)
    except AlreadyExists:
        if not rescue:
            _remove(temporary)
            raise
        kept = _keep(temporary, target)
        raise AlreadyExists(
            f"{target} appeared while this was being written, so this is in {kept}"
        ) from None
    except OSError as error:
        if not temporary.exists():
            raise
        kept = _keep(temporary, target)
        message = f"{target} could not be written ({error.strerror})"
        raise OSError(error.errno, f"{message}, so this is in {kept}") from error


def _move_if_absent(source: Path, target: Path) -> None:
    try:
        os.link(source, target)  # unlike a rename, fails if another writer came first
    except FileExistsError:
        raise _exists(target) from None
    except OSError:  # systems differ in how they say that a disk has no hard links
        refuse_existing(target, force=False)
        os.replace(source, target)
    else:
        _remove(source)


def _keep(temporary: Path, target: Path) -> Path:
    try:
        return temporary.rename(sibling(target, "kept"))
    except OSError:
        return temporary


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _exists(target: Path) -> AlreadyExists:
    return AlreadyExists(
        f"{target} exists; choose another name, or pass --force (force=True) to "
        "replace it"
    )


def work_file(target: Path, suffix: str, hidden: bool = False) -> Path:
    """A new name beside the target, which tells this machine and this process."""
    unique = uuid.uuid4().hex[:4]
    return target.with_name(f"{_prefix(target, hidden)}{os.getpid()}-{unique}{suffix}")


def abandoned(target: Path, suffix: str, hidden: bool = False) -> Iterator[Path]:
    """The work files of this target whose process, on this machine, has ended."""
    prefix = _prefix(target, hidden)
    for path in target.parent.glob(f"{glob.escape(prefix)}*{suffix}"):
        import psutil

        process = path.name.removeprefix(prefix).partition("-")[0]
        if process.isdigit() and not psutil.pid_exists(int(process)):
            yield path


def _prefix(target: Path, hidden: bool) -> str:
    machine = digest(socket.gethostname())[:8]
    prefix = f"{short_name(target.name)}.{machine}-"
    if hidden:
        return "." + prefix
    return prefix
