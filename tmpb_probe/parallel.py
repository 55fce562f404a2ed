"""Work spread over the cores: by threads where it releases the GIL (kernels, zlib, numpy), else by processes."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_worker = threading.local()


def cores() -> int:
    return (
        len(os.sched_getaffinity(0))
        if hasattr(os, "sched_getaffinity")
        else os.cpu_count() or 1
    )


class Stopped(Exception):
    """Ends a worker whose result nobody waits for any more."""


def check_stop() -> None:
    """Long work calls this between blocks, since Ctrl-C reaches only the main thread."""
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise Stopped


class Pool(ThreadPoolExecutor):
    """Leaving its `with` block drops the waiting work and stops the running."""

    def __init__(self, workers: int | None = None) -> None:
        self._stop = threading.Event()
        super().__init__(
            workers or cores(),
            initializer=setattr,
            initargs=(_worker, "stop", self._stop),
        )

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self.shutdown(cancel_futures=True)


@contextmanager
def processes(workers: int | None = None) -> Iterator[Executor]:
    """Processes that stay for a few seconds after use, so that the next call finds them ready.

    They know nothing of the user's script, so they are for this package's own code.
    """
    import multiprocessing

    import loky

    workers = workers or cores()
    if (
        workers == 1 or multiprocessing.current_process().daemon
    ):  # a daemon may have no children
        with Pool(workers) as threads:
            yield threads
        return
    one_thread = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    # Other arguments give new workers, so a relative path never leads into an earlier folder.
    home = os.getpid(), os.getcwd(), os.stat(".").st_ino
    pool = loky.get_reusable_executor(
        workers, initializer=_start_process, initargs=home, env=one_thread
    )
    pool.drops_its_work = (
        True  # and loky's shutdown trips over futures that a caller has cancelled
    )
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise


def _start_process(parent: int, *_: object) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    _worker.stop = threading.Event()
    threading.Thread(target=leave_with_parent, daemon=True).start()


def ordered_map(
    function: Callable[[Item], Outcome], items: Iterable[Item], process_count: int = 0
) -> Generator[Outcome, None, None]:
    """`map` on all cores, with few results held at a time. Inside a worker the cores are taken already."""
    rest = iter(items)
    first = list(islice(rest, 2))
    items = chain(first, rest)
    if len(first) < 2 or hasattr(_worker, "stop"):
        for item in items:
            check_stop()
            yield function(item)
        return
    with processes(process_count) if process_count > 1 else Pool() as pool:
        waiting: deque[Future[Outcome]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * cores():
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
