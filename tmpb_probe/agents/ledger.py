"""Numbering episodes and states, and choosing which weights to keep."""

import hashlib
from collections import defaultdict
from typing import Any

from tmpb_probe.agents.transitions import Transition, ends_episode
from tmpb_probe.agents.weights import ModuleState
from tmpb_probe.arrays import Array

_REMEMBERED_STATES = 50_000
_SPARSE_GROWTH = 1.1


class Ledger:
    """The table of transitions. `take` gives what was entered since its last call."""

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

    def enter(self, transition: Transition, met: ModuleState, sparse: bool) -> bool:
        """Enter a transition that met these weights; say if its wide channels stay.

        `sparse` snapshots grow further apart as the run goes on.
        """
        block = self._block
        for name, entry in transition.items():
            if name not in ("observations", "trace"):
                block[name].append(entry)

        env = transition.get("env", 0)
        if env not in self._running:
            self._running[env] = (self._begin_episode(met, sparse), 0)
        episode, t = self._running.pop(env)
        if not ends_episode(transition):
            self._running[env] = (episode, t + 1)
        block["episode"].append(episode)
        block["t"].append(t)
        block["state"].append(self._state_number(transition["observations"]))

        kept = episode % self._every == 0
        if kept and self._every > 1:
            block["kept_step"].append(self.steps)
        self.steps += 1
        return kept

    def take(self) -> dict[str, list[Any]]:
        """The new rows of each dataset."""
        block = self._block
        self._block = defaultdict(list)
        return {name: rows for name, rows in block.items() if rows}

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
        self._block["observations"].append(observation.reshape(-1))
        if len(self._state_numbers) < _REMEMBERED_STATES:
            self._state_numbers[key] = number
        return number
