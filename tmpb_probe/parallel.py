"""Work spread over the cores.

Threads serve work that releases the GIL: kernels, zlib and numpy. Processes serve long
work in Python, if it is this package's own: they know nothing of the user's script.
"""

import math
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

_SECONDS_WORTH_PROCESSES = 1.5  # about the work that pays for starting them
_LEAST_SECONDS_A_PROCESS = 0.25
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

_worker = threading.local()


def cores() -> int:
    """How many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Stopped(Exception):
    """Ends a worker whose result nobody waits for any more."""


def check_stop() -> None:
    """Long work calls this between blocks, as Ctrl-C reaches only the main thread."""
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise Stopped


class Pool(ThreadPoolExecutor):
    """Threads. Leaving the `with` block drops waiting work and stops running work."""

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
def local_pool(
    jobs: int | None = None, python_seconds: float = 0
) -> Iterator[Executor]:
    """Threads or processes, by how long the work holds the GIL in our own code."""
    import multiprocessing

    workers = jobs or cores()
    may_have_children = not multiprocessing.current_process().daemon
    if python_seconds > _SECONDS_WORTH_PROCESSES and workers > 1 and may_have_children:
        busy = math.ceil(python_seconds / _LEAST_SECONDS_A_PROCESS)
        with _processes(min(workers, busy)) as pool:
            yield pool
    else:
        with Pool(workers) as pool:
            yield pool


@contextmanager
def _processes(workers: int) -> Iterator[Executor]:
    """They stay for a few seconds after use, so that the next call finds them ready."""
    import loky

    # Other arguments give new workers, so no relative path leads to an earlier folder.
    home = os.getpid(), os.getcwd(), os.stat(".").st_ino
    pool = loky.get_reusable_executor(
        workers, initializer=_start_process, initargs=home, env=_ONE_THREAD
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


def map_on(
    pool: Executor,
    function: Callable[[Item], Outcome],
    items: Iterable[Item],
    ahead: int,
    cancel: bool = False,
) -> Generator[Outcome, None, None]:
    """`map` on a pool, submitting at most `ahead` items beyond the one awaited.

    A `local_pool` drops its work when it is left. Any other needs `cancel`.
    """
    waiting: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        if cancel:
            for future in waiting:
                future.cancel()


def ordered_map(
    function: Callable[[Item], Outcome],
    items: Iterable[Item],
    python_seconds: float = 0,
) -> Generator[Outcome, None, None]:
    """`map` on all cores, with few results held at a time. See `local_pool`."""
    rest = iter(items)
    first_two = list(islice(rest, 2))
    items = chain(first_two, rest)
    cores_are_taken = hasattr(_worker, "stop")
    if len(first_two) < 2 or cores_are_taken:
        for item in items:
            check_stop()
            yield function(item)
        return
    with local_pool(python_seconds=python_seconds) as pool:
        yield from map_on(pool, function, items, ahead=2 * cores())
