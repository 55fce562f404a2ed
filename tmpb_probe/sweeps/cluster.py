"""Connecting to a Dask scheduler."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pkgutil import resolve_name

from tmpb_probe.errors import BadInput, import_extra
from tmpb_probe.progress import note
from tmpb_probe.version import __version__


@contextmanager
def on_dask(address: str) -> Iterator[Executor]:
    """The workers of the scheduler at that address. Each shard checks its worker."""
    distributed = import_extra("distributed", "dask")
    with distributed.Client(address, timeout=10, set_as_default=False) as client:
        # The scheduler unpickles what it hands out, so it imports this package.
        try:
            found = client.run_on_scheduler(resolve_name, "tmpb_probe:__version__")
        except ImportError:
            found = "none"
        if found != __version__:
            raise BadInput(
                f"the scheduler at {address} needs tmpb-probe {__version__}, as its "
                f"workers do, and has {found}"
            )
        if not client.nthreads():
            note(f"Waiting for a worker to join {address}.")
        yield client.get_executor(pure=False)
