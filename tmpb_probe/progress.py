"""Notes and progress bars, always on stderr."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeVar

Item = TypeVar("Item")

_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_LINES = 5.0


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def size_text(size: float) -> str:
    unit = max(0, min(4, (len(str(int(size))) - 1) // 3))
    return f"{size / 1000**unit:.3g} {('B', 'kB', 'MB', 'GB', 'TB')[unit]}"


class Progress:
    """A bar that appears once work proves long; where stderr is no terminal, a line every few seconds."""

    def __init__(self, label: str, total: float) -> None:
        self._label, self._total, self._done = label, total, 0.0
        self._due = 0.0
        self._bar: Any = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def counting(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            self.advance(1)
            yield item

    def advance(self, amount: float) -> None:
        with self._lock:
            self._done += amount
            self._due = (
                self._due or time.monotonic() + _QUIET_SECONDS
            )  # compiling is not counted
            if time.monotonic() < self._due:
                return
            if sys.stderr.isatty():
                self._bar = self._bar or self._start_bar()
                self._bar.update(self._bar.task_ids[0], completed=self._done)
            else:
                note(f"{self._label}: {self._done / self._total:.0%}")
                self._due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def _start_bar(self) -> Any:
        from rich import console, progress

        bar = progress.Progress(
            console=console.Console(stderr=True), transient=True, redirect_stdout=False
        )
        bar.add_task(self._label, total=self._total)
        bar.start()
        return bar
