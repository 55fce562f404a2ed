"""Work spread over the cores by threads. The heavy parts (kernels, zlib, numpy) release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_worker = threading.local()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
        super().__init__(workers or cores(), initializer=setattr, initargs=(_worker, "stop", self._stop))

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self.shutdown(cancel_futures=True)


def ordered_map(function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """`map` on all cores, with few results held at a time. Inside a worker the cores are taken already."""
    rest = iter(items)
    first = list(islice(rest, 2))
    items = chain(first, rest)
    if len(first) < 2 or hasattr(_worker, "stop"):
        for item in items:
            check_stop()
            yield function(item)
        return
    with Pool() as pool:
        waiting: deque[Future[Outcome]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * cores():
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
