"""Creating an HDF5 file, for recordings and sweeps alike."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py

from tmpb_probe.recording.publish import publishing


@contextmanager
def creating(target: Path, force: bool, rescue: bool = False) -> Iterator[h5py.File]:
    """A new file, which appears at the target once the block has ended well."""
    with publishing(target, force, rescue=rescue) as temporary, _plain_errors(target):
        file = h5py.File(
            temporary,
            "x",
            libver=("v110", "v110"),  # checksums the metadata; older tools open it
            locking=False,
            rdcc_nbytes=0,  # with a chunk cache, a full disk crashes the process
        )
        try:
            yield file
        except BaseException:
            with suppress(OSError, RuntimeError):
                os.truncate(temporary, 0)  # on a full disk, closing needs room
                file.close()
            raise
        file.close()


@contextmanager
def _plain_errors(target: Path) -> Iterator[None]:
    """HDF5 buries the system's error number in a long message."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        found = re.search(r"errno = (\d+)", str(error))
        if not found:
            raise
        number = int(found[1])
        raise OSError(number, os.strerror(number), str(target)) from None


def name_dimensions(file: h5py.File, dims: Mapping[str, tuple[str, ...]]) -> None:
    """Attach to each axis its scale: the dataset that bears the dimension's name."""
    scales = {name: file[name] for name in dims if dims[name] == (name,)}
    for name, scale in scales.items():
        scale.make_scale(name)
    for name in dims.keys() - scales.keys():
        for axis, dim in zip(file[name].dims, dims[name], strict=True):
            axis.attach_scale(scales[dim])
