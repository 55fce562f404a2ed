"""Numbering episodes and states, and choosing which weights to keep."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tmpb_probe.agents.weights import ModuleState
from tmpb_probe.arrays import Array

_REMEMBERED_STATES = 50_000
_SPARSE_GROWTH = 1.1


class Ledger:
    """Works out what the table of transitions holds beside `step`'s arguments."""

    def __init__(self, first: ModuleState, every: int, snapshots: bool) -> None:
        self.steps = 0
        self._every = every
        self._snapshots = snapshots
        self._block: dict[str, list[Any]] = defaultdict(list)
        self._episodes = 0
        self._running: dict[int, tuple[int, int]] = {}  # episode and t, by environment
        self._state_numbers: dict[bytes, int] = {}
        self._state_count = 0
        self._latest_snapshot = 0
        if snapshots:
            self._block["weights"].append(first.weights)
            self._block["snapshot"].append(0)

    def enter(
        self, table: dict[str, Array], met: Sequence[ModuleState], sparse: bool
    ) -> dict[str, Any]:
        """The new rows of its datasets, for transitions that met these weights.

        `sparse` snapshots grow further apart as the run goes on.
        """
        block = self._block
        ends = table["terminated"] | table["truncated"]
        for env, end, state in zip(table["env"].tolist(), ends, met, strict=True):
            if env not in self._running:
                self._running[env] = (self._begin_episode(state, sparse), 0)
            episode, t = self._running.pop(env)
            if not end:
                self._running[env] = (episode, t + 1)
            block["episode"].append(episode)
            block["t"].append(t)
        block["state"] = list(map(self._state_number, table["observations"]))

        if self._every > 1:
            kept = np.flatnonzero(self.keeps(block["episode"]))
            block["kept_step"] = (self.steps + kept).tolist()
        self.steps += len(ends)
        self._block = defaultdict(list)
        return {name: rows for name, rows in block.items() if rows}

    def keeps(self, episodes: Sequence[int]) -> Array:
        """A mask of those whose wide channels stay."""
        return np.asarray(np.array(episodes) % self._every == 0)

    def tail(self, last: ModuleState) -> dict[str, list[Any]]:
        """The last snapshot, if the run ends here."""
        if not self._snapshots:
            return {}
        return {"weights": [last.weights], "snapshot": [self._episodes]}

    def _begin_episode(self, met: ModuleState, sparse: bool) -> int:
        episode = self._episodes
        self._episodes += 1
        due = episode > 0 and episode % self._every == 0
        if sparse and episode < _SPARSE_GROWTH * self._latest_snapshot:
            due = False
        if due and self._snapshots:
            self._latest_snapshot = episode
            self._block["weights"].append(met.weights)
            self._block["snapshot"].append(episode)
        return episode

    def _state_number(self, observation: Array) -> int:
        """Equal observations share a row, for as many as a bounded table remembers."""
        key = hashlib.sha256(observation.tobytes()).digest()
        number = self._state_numbers.get(key)
        if number is not None:
            return number
        number = self._state_count
        self._state_count += 1
        self._block["observations"].append(observation)
        if len(self._state_numbers) < _REMEMBERED_STATES:
            self._state_numbers[key] = number
        return number
