"""Numbering episodes and states, and choosing which weights to keep."""

import hashlib
from collections import defaultdict
from typing import Any

from tmpb_probe.agents.transitions import Transitions
from tmpb_probe.agents.weights import ModuleState
from tmpb_probe.arrays import Array

_REMEMBERED_STATES = 50_000
_SPARSE_GROWTH = 1.1


class Ledger:
    """The table of transitions. `take` gives what was entered since its last call."""

    def __init__(self, first: ModuleState, every: int, snapshots: bool, envs: bool):
        self.steps = 0
        self._every = every
        self._snapshots = snapshots
        self._has_envs = envs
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
        self, transitions: Transitions, met: ModuleState, sparse: bool
    ) -> list[bool]:
        """Enter transitions that met these weights, and say whose wide channels stay.

        `sparse` snapshots grow further apart as the run goes on.
        """
        columns = transitions.columns
        for name, column in columns.items():
            if name not in ("observations", "trace"):
                self._block[name] += column
        if self._has_envs:
            self._block["env"] += transitions.envs

        kept = []
        for position, env in enumerate(transitions.envs):
            episode, t = self._running.pop(env, None) or self._begin(met, sparse)
            if not (columns["terminated"][position] or columns["truncated"][position]):
                self._running[env] = (episode, t + 1)
            self._block["episode"].append(episode)
            self._block["t"].append(t)
            state = self._state_number(columns["observations"][position])
            self._block["state"].append(state)

            kept.append(episode % self._every == 0)
            if kept[-1] and self._every > 1:
                self._block["kept_step"].append(self.steps)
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

    def _begin(self, met: ModuleState, sparse: bool) -> tuple[int, int]:
        episode = self._episodes
        self._episodes += 1
        due = episode > 0 and episode % self._every == 0
        if sparse and episode < _SPARSE_GROWTH * self._latest_snapshot:
            due = False
        if due and self._snapshots:
            self._latest_snapshot = episode
            self._block["weights"].append(met.weights)
            self._block["snapshot"].append(episode)
        return episode, 0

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
