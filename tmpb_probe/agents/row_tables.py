"""The tables of rows and optimizer steps, for a loop that states its batches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tmpb_probe.agents.follower import Change, Follower, Settled, by_column
from tmpb_probe.agents.id_check import IdCheck
from tmpb_probe.agents.motion import Motion
from tmpb_probe.agents.row_gradients import (
    BatchGradients,
    TracedStep,
    row_gradients,
    summed,
)
from tmpb_probe.agents.twin import Twin
from tmpb_probe.agents.watches import Watches
from tmpb_probe.agents.weights import ModuleState, Weights
from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined

Block = dict[str, Array]


class _StepRows(NamedTuple):
    number: int
    steps_before: int
    batches: list[BatchGradients]


class RowTables:
    """Turns traced optimizer steps into blocks of a recording."""

    def __init__(
        self,
        weights: Weights,
        twin: Twin,
        watches: Watches,
        first: ModuleState,
        id_check: IdCheck,
    ) -> None:
        self.watches = watches
        self._weights = weights
        self._twin = twin
        self._follower = Follower[_StepRows](weights, watches, first)
        self._steps = 0
        self._id_check = id_check
        self._steps_with_rows = 0
        self._left_out: set[int] = set()  # parameters whose gradient has no rows
        self._has_errors = False
        self._rows_written = 0
        self._errors_written = 0

    @property
    def no_sizes(self) -> str:
        """Why rows have no size or credit, if so."""
        if self._follower.objection or self._steps_with_rows:
            return self._follower.objection
        return (
            "no optimizer step had stated rows; call `recorder.batch(ids)` "
            "with the transitions that each one learns from"
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """What the rows do not cover."""
        if self.no_sizes:
            return ()
        notes = []
        if self._steps_with_rows < self._steps:
            notes.append(
                f"{self._steps - self._steps_with_rows:,} of {self._steps:,} optimizer "
                "steps had no stated rows. Sizes leave them out, and their effect is "
                "other_credit; call `batch` before every step."
            )
        if self._left_out:
            names = ", ".join(map(self._twin.name_of, sorted(self._left_out)))
            notes.append(
                f"The gradient of {names} came through no layer's call, so it has no "
                "rows. Sizes leave it out, and its effect is other_credit."
            )
        return tuple(notes)

    def add(self, steps: Sequence[TracedStep]) -> Iterator[Block]:
        """Follow these steps, and yield what is settled."""
        if not self._steps and self.watches.names:
            yield {"watched_first": self._follower.watched_first}
        self._follower.add([self._change(traced) for traced in steps])

        if self._has_errors and self._errors_written < self._rows_written:
            yield {"row_td_error": np.full(self._rows_written, np.nan, np.float32)}
            self._errors_written = self._rows_written
        block = self._block(self._follower.take_settled())
        self._rows_written += len(block.get("row_step", ()))
        self._errors_written += len(block.get("row_td_error", ()))
        yield block

    def tail(self, end: ModuleState | None = None) -> Block:
        """The rest, if the run ends here. `end` is the module at its real end."""
        if end is not None:
            self._follower.end_at(end)
        return self._block(self._follower.provisional())

    def _change(self, traced: TracedStep) -> Change[_StepRows]:
        batches = [BatchGradients(batch, {}, {}) for batch in traced.round.batches]
        if not self._follower.objection:
            try:
                batches = row_gradients(
                    traced, self._weights, self._twin, self._id_check
                )
            except Undefined as error:
                self._follower.objection = str(error)
        batches = [found for found in batches if found.batch.stated.any()]
        if batches:
            self._steps_with_rows += 1
            self._note_left_out(traced)
        self._has_errors |= any(found.batch.td_error is not None for found in batches)

        motion = Motion(self._weights)
        motion.include(traced.step)
        motion.inherit(traced.step.first_momentum)
        rows = _StepRows(self._steps, traced.steps_before, batches)
        self._steps += 1
        return Change(
            start=traced.step.before,
            end=traced.step.after,
            motion=motion,
            rows_gradient=summed(batches, self._weights),
            rows=rows,
            rows_bytes=sum(p.nbytes for batch in batches for p in batch.parts.values()),
        )

    def _note_left_out(self, traced: TracedStep) -> None:
        for index in set(traced.step.stepped) - traced.arrivals.keys() - self._left_out:
            if traced.step.gradient[self._weights.spans[index]].any():
                self._left_out.add(index)

    def _block(self, steps: list[Settled[_StepRows]]) -> Block:
        if not steps:
            return {}
        by_batch = by_column(entry for step in steps for entry in self._rows_of(step))
        block = {name: np.concatenate(cells) for name, cells in by_batch.items()}
        block["steps_before"] = np.array([s.step.rows.steps_before for s in steps])
        if self.watches.names:
            by_step = by_column(step.watch_columns() for step in steps)
            block |= {name: np.stack(cells) for name, cells in by_step.items()}
        return block

    def _rows_of(self, settled: Settled[_StepRows]) -> Iterator[Block]:
        rows = settled.step.rows
        gains = settled.gains
        for found in rows.batches:
            batch = found.batch
            sizes, credits = found.measure(gains, self._weights.spans)
            if self._follower.objection:
                sizes[:] = credits[:] = np.nan
            columns = {
                "row_step": batch.ids,
                "row_optimizer_step": np.full(len(batch.ids), rows.number),
                "row_size": sizes,
            }
            if self.watches.names:
                columns["row_credit"] = credits
            if batch.td_error is not None:
                columns["row_td_error"] = batch.td_error
            elif self._has_errors:
                columns["row_td_error"] = np.full(len(batch.ids), np.nan)
            stated = batch.stated
            yield {name: column[stated] for name, column in columns.items()}
