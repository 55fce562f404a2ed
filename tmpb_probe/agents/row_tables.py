"""The tables of rows and optimizer steps, for a loop that states its batches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tmpb_probe.agents.batches import NO_TRANSITION, Batch
from tmpb_probe.agents.changes import Changes
from tmpb_probe.agents.follower import Follower, Settled, joined_blocks
from tmpb_probe.agents.id_check import IdCheck
from tmpb_probe.agents.motion import Motion
from tmpb_probe.agents.row_gradients import BatchPieces, TracedStep, row_gradients
from tmpb_probe.agents.row_stacks import RowStacks
from tmpb_probe.agents.twin import Twin
from tmpb_probe.agents.watches import Watches
from tmpb_probe.agents.weights import ModuleState, Weights
from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined

Block = dict[str, Array]


class _StepRows(NamedTuple):
    """The rows of a block of optimizer steps."""

    steps_before: Array  # by step
    batches: list[Batch]
    numbers: list[int]  # of each batch's step
    stacks: RowStacks

    @property
    def nbytes(self) -> int:
        return self.stacks.nbytes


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
        self._follow(steps)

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

    def _follow(self, steps: Sequence[TracedStep]) -> None:
        taken = [traced.step for traced in steps]
        motion = Motion(self._weights, len(taken), list(enumerate(taken)))
        batches = [self._batches(traced) for traced in steps]
        stacks = RowStacks(self._weights, batches)

        numbered = enumerate(batches, start=self._steps)
        rows = _StepRows(
            steps_before=np.array([traced.steps_before for traced in steps]),
            batches=[found.batch for of_step in batches for found in of_step],
            numbers=[number for number, of_step in numbered for _ in of_step],
            stacks=stacks,
        )
        self._steps += len(steps)
        changes = Changes.between([s.before for s in taken], [s.after for s in taken])
        self._follower.add(changes, motion, stacks.total(), rows)

    def _batches(self, traced: TracedStep) -> list[BatchPieces]:
        unscaled = np.ones(len(self._weights.spans))
        batches = [BatchPieces(batch, {}, unscaled) for batch in traced.round.batches]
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
        return batches

    def _note_left_out(self, traced: TracedStep) -> None:
        for index in set(traced.step.stepped) - traced.arrivals.keys() - self._left_out:
            if traced.step.gradient[self._weights.spans[index]].any():
                self._left_out.add(index)

    def _block(self, blocks: list[Settled[_StepRows]]) -> Block:
        return joined_blocks(map(self._columns, blocks))

    def _columns(self, settled: Settled[_StepRows]) -> Block:
        rows = settled.steps.rows
        columns = {"steps_before": rows.steps_before}
        if rows.batches:
            columns |= self._row_columns(settled)
        if self.watches.names:
            columns |= settled.watch_columns()
        return columns

    def _row_columns(self, settled: Settled[_StepRows]) -> Block:
        rows = settled.steps.rows
        sizes, credits = rows.stacks.measure(settled.gains)
        if self._follower.objection:
            sizes[:] = credits[:] = np.nan

        ids = np.concatenate([batch.ids for batch in rows.batches])
        lengths = [len(batch.ids) for batch in rows.batches]
        columns = {
            "row_step": ids,
            "row_optimizer_step": np.repeat(rows.numbers, lengths),
            "row_size": sizes,
        }
        if self.watches.names:
            columns["row_credit"] = credits
        if self._has_errors:
            columns["row_td_error"] = np.concatenate(list(map(_errors, rows.batches)))
        stated = ids != NO_TRANSITION
        return {name: column[stated] for name, column in columns.items()}


def _errors(batch: Batch) -> Array:
    if batch.td_error is None:
        return np.full(len(batch.ids), np.nan)
    return batch.td_error
