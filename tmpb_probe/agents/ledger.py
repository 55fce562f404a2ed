"""Transitions, one at a time, turned into a recording's blocks."""

from collections import defaultdict, deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.recording.writer import Writer

_REMEMBERED_BYTES = 32 << 20
_WIDE = ("update", "trace", "hidden")


class Ledger:
    """All bookkeeping runs on a thread of its own, where Ctrl-C cannot leave the datasets uneven."""

    def __init__(
        self, writer: Writer, weights: Array, channels: tuple[str, ...], every: int
    ) -> None:
        self._rows: deque[tuple[dict[str, Any], list[Array]]] = deque()
        self._spare: list[
            Array
        ] = []  # the latest row's weights, unless it ended an episode
        self._writer, self._weights, self._channels, self._every = (
            writer,
            [weights],
            channels,
            every,
        )
        self._thread = ThreadPoolExecutor(1)
        self._flushes: deque[Future[None]] = deque()
        self._block: dict[str, list[Any]] = defaultdict(list)
        self._states: dict[bytes, int] = {}
        self.steps = self._episode = self._t = self._state_count = 0
        self._snapshot()

    def add(self, row: dict[str, Any], weights: Array) -> None:
        """Weights that no snapshot can need are let go at once: fresh memory for each row would be most of the cost."""
        held = [weights]
        self._rows.append((row, held))
        self._spare.clear()
        self._spare = [] if row["terminated"] or row["truncated"] else held

    def flush(self) -> None:
        """Start writing the waiting rows. An earlier flush's error is raised here."""
        self._flushes.append(self._thread.submit(self._write))
        while len(self._flushes) > 1:
            self._flushes[0].result()
            self._flushes.popleft()

    def close(self) -> None:
        with self._thread:
            self.flush()
        self._flushes[0].result()
        if self._t or self._episode % self._every:
            self._episode += self._t > 0
            self._snapshot()
            self._write()

    def _write(self) -> None:
        for _ in range(len(self._rows)):
            row, self._weights = self._rows.popleft()
            self._enter(row)
        block, self._block = self._block, defaultdict(list)
        with np.errstate(over="ignore"):
            self._writer.append(block)

    def _enter(self, row: dict[str, Any]) -> None:
        kept = self._episode % self._every == 0
        row |= {
            "episode": self._episode,
            "t": self._t,
            "state": self._state_number(row.pop("observation")),
        }
        if kept and self._every > 1:
            row["kept_step"] = self.steps
        for name, entry in row.items():
            if name not in _WIDE or kept:
                self._block[name].append(entry)
        self.steps, self._t = self.steps + 1, self._t + 1
        if row["terminated"] or row["truncated"]:
            self._episode, self._t = self._episode + 1, 0
            if self._episode % self._every == 0:
                self._snapshot()

    def _state_number(self, observation: Array) -> int:
        """Equal observations share a row, for as many as a bounded table remembers."""
        number = self._states.get(key := observation.tobytes(), self._state_count)
        if number == self._state_count:
            self._state_count += 1
            self._block["observations"].append(observation)
            if len(self._states) * (len(key) + 200) < _REMEMBERED_BYTES:
                self._states[key] = number
        return number

    def _snapshot(self) -> None:
        if "weights" in self._channels:
            self._block["weights"] += self._weights
            self._block["snapshot"].append(self._episode)
