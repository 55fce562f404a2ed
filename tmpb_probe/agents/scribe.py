"""The thread that keeps a Recorder's books and writes them.

There Ctrl-C cannot leave the datasets uneven, the loop's autocast and `no_grad` do not
hold, and a loop that stalls is still saved.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from tmpb_probe.agents.books import Block, Books, Event
from tmpb_probe.agents.weights import ModuleState
from tmpb_probe.loading.recordings import Recording, load_file
from tmpb_probe.progress import note
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.journal import Journal
from tmpb_probe.recording.writer import Writer

COMMIT_SECONDS = 4.0
FLUSH_BYTES = 16 << 20


class Scribe:
    """After an error it says so, lets the loop go on, and raises it from `finish`."""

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
        self._thread = ThreadPoolExecutor(1, "tmpb-probe recorder")
        np.empty(30 << 20, np.uint8)
        self._closing = threading.Event()
        self._clock = threading.Thread(target=self._save_while_open, daemon=True)
        if target is not None:
            self._clock.start()

    def put(self, event: Event, nbytes: int) -> None:
        """Queue an event.

        The loop waits while events are entered, which needs the interpreter, but not
        while they are compressed and written.
        """
        if self._failure:
            return
        self._events.append(event)
        self._waiting_bytes += nbytes
        if self._waiting_bytes > FLUSH_BYTES:
            self._waiting_bytes = 0
            self._thread.submit(self._guarded, self._enter).result()
            self._thread.submit(self._guarded, self._write)

    def finish(self, header: Header, end: ModuleState | None) -> Recording:
        """Write the rest, and return the recording."""
        self._closing.set()
        try:
            return self._thread.submit(self._finish, header, end).result()
        finally:
            self._thread.shutdown()

    def discard(self) -> None:
        """Leave no file."""
        self._closing.set()
        self._thread.shutdown()
        if isinstance(self._writer, Journal):
            self._writer.discard()

    def _save_while_open(self) -> None:
        while not self._closing.wait(COMMIT_SECONDS):
            with suppress(RuntimeError):  # the other thread has just been shut down
                self._thread.submit(self._guarded, self._save).result()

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
