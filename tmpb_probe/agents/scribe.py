"""When a Recorder's books are kept, and on which thread they are written."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from tmpb_probe.agents.books import Block, Books, Event
from tmpb_probe.agents.borrowing import run_undisturbed
from tmpb_probe.agents.weights import ModuleState
from tmpb_probe.loading.recordings import Recording, load_file
from tmpb_probe.progress import note
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.journal import Journal
from tmpb_probe.recording.writer import Writer

COMMIT_SECONDS = 4.0
FLUSH_BYTES = 20 << 20
_WORTH_A_THREAD_BYTES = 1 << 20  # to compress and write


class Scribe:
    """After an error it says so, lets the loop go on, and raises it from `finish`.

    The loop flushes when enough events wait, and a clock saves every few seconds. Each
    first takes its turn, which gives it the books, the blocks and the writer.
    """

    def __init__(
        self, target: Path | None, force: bool, header: Callable[[], Header]
    ) -> None:
        self.books: Books | None = None  # there are none before the first transition
        self._header = header
        self._writer: Writer | Journal = Writer()
        if target is not None:
            self._writer = Journal(target, force)
        self._events: deque[Event] = deque()
        self._blocks: deque[Block] = deque()
        self._waiting_bytes = 0
        self._unsaved = False
        self._failure: Exception | None = None
        self._compressor = ThreadPoolExecutor(1, "tmpb-probe recorder")
        self._writing: Future[None] | None = None
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._clock = threading.Thread(target=self._save_while_open, daemon=True)
        if target is not None:
            self._clock.start()
        _keep_freed_memory()

    def put(self, event: Event, nbytes: int) -> None:
        """Queue an event."""
        if self._failure:
            return
        self._events.append(event)
        self._waiting_bytes += nbytes
        if self._waiting_bytes > FLUSH_BYTES:
            self._waiting_bytes = 0
            assert self.books is not None
            run_undisturbed(partial(self._in_turn, self._flush), self.books.devices)

    def finish(self, header: Header, end: ModuleState | None) -> Recording:
        """Write the rest, and return the recording."""
        assert self.books is not None
        return run_undisturbed(partial(self._finish, header, end), self.books.devices)

    def discard(self) -> None:
        """Leave no file."""
        self._stop_threads()
        if isinstance(self._writer, Journal):
            self._writer.discard()

    def _stop_threads(self) -> None:
        self._closing.set()
        if self._clock.is_alive():
            self._clock.join()
        self._compressor.shutdown()

    def _save_while_open(self) -> None:
        while not self._closing.wait(COMMIT_SECONDS):
            # On a new thread, so that the OpenMP threads that torch gives it end too.
            # None can start while Python exits.
            with suppress(RuntimeError), ThreadPoolExecutor(1) as thread:
                thread.submit(self._in_turn, self._save)

    def _in_turn(self, work: Callable[[], None]) -> None:
        with self._lock:
            if self._writing is not None:
                self._writing.result()
            self._guarded(work)

    def _flush(self) -> None:
        self._enter()
        columns = [rows for block in self._blocks for rows in block.values()]
        if sum(getattr(rows, "nbytes", 0) for rows in columns) < _WORTH_A_THREAD_BYTES:
            self._write()
        else:
            self._writing = self._compressor.submit(self._guarded, self._write)

    def _guarded(self, work: Callable[[], None]) -> None:
        if self._failure or self._closing.is_set():
            return
        try:
            with np.errstate(all="ignore"):
                work()
        except Exception as error:
            self._failure = error
            self._events.clear()
            note(f"The recording has stopped, and training goes on: {error}")

    def _enter(self) -> None:
        if self.books is None or not self._events:
            return
        events = [self._events.popleft() for _ in range(len(self._events))]
        self._blocks += self.books.enter(events)
        self._unsaved = True

    def _write(self) -> None:
        while self._blocks:
            self._writer.append(self._blocks.popleft())

    def _save(self) -> None:
        self._enter()
        self._write()
        if self.books and self._unsaved and isinstance(self._writer, Journal):
            tail = self.books.tail()
            self._writer.commit(self.books.complete(self._header()), tail)
            self._unsaved = False

    def _finish(self, header: Header, end: ModuleState | None) -> Recording:
        self._stop_threads()
        if self._failure:
            raise self._failure
        assert self.books is not None
        with np.errstate(all="ignore"):
            self._enter()
            self._write()
            self._writer.append(self.books.tail(end))
        header = self.books.complete(header)
        if isinstance(self._writer, Journal):
            return load_file(self._writer.finish(header))
        return Recording(header, self._writer.finish(header))


def _keep_freed_memory() -> None:
    """glibc keeps up to twice the largest block yet freed, if that was under 32 MB.

    Otherwise each flush gives its arrays back, and the next faults them in again.
    """
    np.empty(30 << 20, np.uint8)
