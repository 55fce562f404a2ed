"""A file appears whole or not at all, and never over an earlier one unless that was asked for."""

import errno
import glob
import os
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tmpb_probe.errors import AlreadyExists, BadInput


def refuse_existing(target: Path, force: bool) -> None:
    if target.is_dir():
        raise BadInput(f"{target} is a folder; name a file")
    if target.exists() and not force:
        raise _exists(target)


def _exists(target: Path) -> AlreadyExists:
    return AlreadyExists(
        f"{target} exists; choose another name, or pass --force (force=True) to replace it"
    )


@contextmanager
def publishing(
    target: Path, force: bool, sync: bool = True, rescue: bool = False
) -> Iterator[Path]:
    """Yield a temporary path beside the target, and move it there if the block ends well.

    With `rescue`, work that cannot be made again is kept under another name if the target has appeared meanwhile.
    """
    refuse_existing(target, force)
    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{target.name[:100]}.{socket.gethostname()}."
    _clear_leftovers(target.parent, prefix)
    temporary = target.with_name(
        f"{prefix}{os.getpid()}.{uuid.uuid4().hex[:8]}.partial"
    )
    try:
        yield temporary
        if sync:
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
        if force:
            os.replace(temporary, target)
        else:
            _move_if_absent(temporary, target)
    except AlreadyExists:
        if not rescue:
            raise
        kept = temporary.rename(
            target.with_stem(f"{target.stem}-{uuid.uuid4().hex[:8]}")
        )
        raise AlreadyExists(
            f"{target} appeared while this was being written, so this is in {kept}"
        ) from None
    except OSError as error:
        error.filename = error.filename or (str(target) if error.errno else None)
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def _move_if_absent(source: Path, target: Path) -> None:
    try:
        os.link(source, target)  # unlike a rename, fails if another writer came first
    except FileExistsError:
        raise _exists(target) from None
    except OSError as error:
        if error.errno not in (
            errno.EPERM,
            errno.EOPNOTSUPP,
            errno.ENOSYS,
            errno.EINVAL,
        ):
            raise
        refuse_existing(target, force=False)  # this file system has no hard links
        os.replace(source, target)


def _clear_leftovers(folder: Path, prefix: str) -> None:
    """Remove what killed writers of this target, on this machine, left behind."""
    for path in folder.glob(f"{glob.escape(prefix)}*.partial"):
        import psutil

        writer = path.name.removeprefix(prefix).partition(".")[0]
        if writer.isdigit() and not psutil.pid_exists(int(writer)):
            path.unlink(missing_ok=True)
