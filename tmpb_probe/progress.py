"""Notes and progress bars, always on stderr."""

import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Self, TypeVar

Item = TypeVar("Item")

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # all but the line break
_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_LINES = 5.0


def note(text: str) -> None:
    """Tell the user. If nobody listens any more, the work goes on."""
    # A file's own text may be in it, and must not drive the terminal.
    text = _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
    if sys.stderr is not None:
        with suppress(OSError):
            print(text, file=sys.stderr, flush=True)


def size_text(size: float) -> str:
    """Bytes, such as `3.6 MB`."""
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


class Progress:
    """A bar that appears once work proves long; with no terminal, a line at times."""

    def __init__(self, label: str, total: float) -> None:
        self._label = label
        self._total = total
        self._done = 0.0
        self._due: float | None = None
        self._bar: Any = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def counting(self, items: Iterable[Item]) -> Iterator[Item]:
        """The items, each of which advances the bar by one."""
        for item in items:
            self.advance(1)
            yield item

    def advance(self, amount: float) -> None:
        """Add to the work that is done. Any thread may call this."""
        with self._lock:
            self._done += amount
            now = time.monotonic()
            if self._due is None:  # from the first result, so compiling is not counted
                self._due = now + _QUIET_SECONDS
            if now < self._due:
                return
            if sys.stderr is not None and sys.stderr.isatty():
                self._draw_bar()
            else:
                note(f"{self._label}: {self._done / self._total:.0%}")
                self._due = now + _SECONDS_BETWEEN_LINES

    def _draw_bar(self) -> None:
        if self._bar is None:
            from rich import console, progress

            self._bar = progress.Progress(
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task(self._label, total=self._total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=self._done)
