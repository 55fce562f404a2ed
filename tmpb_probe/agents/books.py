"""All that a Recorder works out, from its copies of what the user's loop did."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby
from typing import Any, NamedTuple

import numpy as np

from tmpb_probe.agents.id_check import IdCheck
from tmpb_probe.agents.ledger import Ledger
from tmpb_probe.agents.optimizer_steps import OptimizerStep
from tmpb_probe.agents.row_gradients import TracedStep
from tmpb_probe.agents.row_tables import RowTables
from tmpb_probe.agents.stream_tables import Count, StreamStep, StreamTables
from tmpb_probe.agents.transitions import Columns, as_table
from tmpb_probe.agents.twin import Twin
from tmpb_probe.agents.watches import Watch, Watches
from tmpb_probe.agents.weights import ModuleState, Weights, stacked_buffers
from tmpb_probe.arrays import Array
from tmpb_probe.recording.header import Header

Block = Mapping[str, Any]


class Stepped(NamedTuple):
    """A call of `step`. Only in a stream does it say what became of the weights."""

    columns: Columns
    envs: Sequence[int]
    met: ModuleState
    left: ModuleState | None = None
    optimizer_steps: Sequence[OptimizerStep] = ()


Event = Stepped | TracedStep


@dataclass(frozen=True)
class Choices:
    """What is recorded. The first transition settles it."""

    channels: tuple[str, ...]
    every: int
    sparse_snapshots: bool  # while the loop is not a stream
    has_envs: bool
    watches: Mapping[str, Watch]
    stream_watches: Mapping[str, Watch]


class Books:
    """Turns events into blocks of a recording."""

    def __init__(
        self, weights: Weights, twin: Twin, first: ModuleState, choices: Choices
    ) -> None:
        self.devices = {parameter.device.type for parameter in weights.parameters}
        self._weights = weights
        self._twin = twin
        self._first = first
        self._latest = first
        self._choices = choices
        self._ledger = Ledger(first, choices.every, "weights" in choices.channels)
        self._idle = Count(0, 0)
        self._tables: RowTables | StreamTables | None = None
        self._diverged = False
        self._id_check = IdCheck()

    def enter(self, events: Sequence[Event]) -> Iterator[Block]:
        """Yield the blocks that these events complete."""
        calls = [event for event in events if isinstance(event, Stepped)]
        traced = [event for event in events if isinstance(event, TracedStep)]
        if calls and not self._ledger.steps:
            yield {name: rows for name, rows in self._twin.labels.items() if len(rows)}
        for is_stream, alike in groupby(calls, lambda call: call.left is not None):
            yield from self._enter_transitions(list(alike), is_stream)
        if traced:
            self._latest = traced[-1].step.after
            yield from self._row_tables().add(traced)

    def tail(self, end: ModuleState | None = None) -> Block:
        """The rest, if the run ends here. `end` is the module at its real end."""
        self._latest = end or self._latest
        block: dict[str, Any] = self._ledger.tail(self._latest)
        if self._tables is not None:
            block |= self._tables.tail(end)
        return block

    def complete(self, header: Header) -> Header:
        """The header, with what only the books know."""
        no_sizes = "the loop has taken no optimizer step"
        watches: tuple[str, ...] = ()
        if self._tables is not None:
            no_sizes = self._tables.no_sizes
            if not self._twin.unfaithful:
                watches = self._tables.watches.names

        channels = self._choices.channels
        if not isinstance(self._tables, StreamTables):
            channels = tuple(name for name in channels if name != "update")
        if isinstance(self._tables, RowTables):
            header = replace(header, notes=self._tables.notes)
        if self._diverged or not np.isfinite(self._latest.weights).all():
            header = replace(header, status="diverged")
        return replace(
            header,
            channels=channels,
            watches=watches,
            no_sizes=header.no_sizes or no_sizes,
            module=self._twin.module_facts(),
        )

    def _enter_transitions(
        self, calls: list[Stepped], is_stream: bool
    ) -> Iterator[Block]:
        table = as_table([call.columns for call in calls], [c.envs for c in calls])
        met = [calls[number].met for number in table["call"].tolist()]
        sparse = self._choices.sparse_snapshots and not is_stream
        numbered = self._ledger.enter(table, met, sparse)
        kept = self._ledger.keeps(numbered["episode"])
        for name in ("td_error", "value"):
            self._diverged |= not np.isfinite(table.get(name, 0)).all()

        left_out = {"call", "observations", "trace"}
        if not self._choices.has_envs:
            left_out.add("env")
        yield {name: table[name] for name in table if name not in left_out} | numbered
        if kept.any():
            yield self._wide_channels(table, met, kept)
        if is_stream:
            yield from self._enter_stream(calls, kept)
        else:
            self._idle = self._idle.plus(kept)
            self._id_check.enter(table["observations"])

    def _enter_stream(self, calls: list[Stepped], kept: Array) -> Iterator[Block]:
        steps = [
            StreamStep(call.met, call.left, call.optimizer_steps)
            for call in calls
            if call.left is not None
        ]
        tables = self._stream_tables()
        yield from tables.add(steps, kept)
        self._diverged |= tables.diverged
        self._latest = steps[-1].end

    def _wide_channels(
        self, table: dict[str, Array], met: list[ModuleState], kept: Array
    ) -> Block:
        block = {}
        if "trace" in table:
            block["trace"] = table["trace"][kept]
        if "hidden" in self._choices.channels and len(self._twin.labels["unit_layer"]):
            states = list(compress(met, kept))
            block["hidden"] = self._hidden(states, table["observations"][kept])
        return block

    def _hidden(self, states: list[ModuleState], observations: Array) -> Array:
        weights = np.array([state.weights for state in states])
        shape = (len(states), len(self._twin.labels["unit_layer"]))
        try:
            inputs = self._twin.inputs(observations)
            buffers = stacked_buffers([state.buffers for state in states])
            hidden = self._twin.hidden(weights, buffers, inputs)
            return hidden.reshape(shape)
        except Exception as error:  # users' code, which must not end their recording
            self._twin.unfaithful = f"a copy of the module failed: {error}"
            return np.full(shape, np.nan)

    def _row_tables(self) -> RowTables:
        if not isinstance(self._tables, RowTables):
            watches = self._watches(self._choices.watches)
            self._tables = RowTables(
                self._weights, self._twin, watches, self._first, self._id_check
            )
        return self._tables

    def _stream_tables(self) -> StreamTables:
        if not isinstance(self._tables, StreamTables):
            self._tables = StreamTables(
                self._weights,
                self._watches(self._choices.stream_watches),
                self._first,
                idle=self._idle,
                wide="update" in self._choices.channels,
                thinned=self._choices.every > 1,
            )
        return self._tables

    def _watches(self, functions: Mapping[str, Watch]) -> Watches:
        return Watches(self._twin, functions, self._weights.resolution)
