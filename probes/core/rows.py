"""The rows of a window: each use of a transition in an optimizer step.

A row has its transition's class. Without minibatches, the transitions are the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.errors import Undefined
from tmpb_probe.parallel import ordered_map
from tmpb_probe.probes.core.classes import CODES, codes_of
from tmpb_probe.probes.core.steps import Steps

PIECES = 20  # in a stretch of the course


@dataclass(frozen=True)
class Block:
    """Consecutive rows."""

    span: slice  # the rows' numbers
    steps: slice | Array  # the transitions that they use
    codes: Array
    cells: Array  # their code and their piece of the window, as one number
    cell_count: int
    columns: dict[str, Array]

    def sums(self, values: Array | None = None) -> Array:
        """Code × piece: the sums of one value a row, or the numbers of rows."""
        sums = np.bincount(self.cells, values, self.cell_count)
        return sums.reshape(len(CODES), -1)

    def steps_at(self, places: Array) -> Array:
        """The transitions of the rows at these places of the block."""
        if isinstance(self.steps, slice):
            return np.asarray(self.steps.start + places)
        return np.asarray(self.steps[places])

    def add_by_step(self, totals: Array, values: Array | int) -> None:
        """Add one value a row to `totals`, which has one entry a transition."""
        if isinstance(self.steps, slice):
            totals[self.steps] += values
        else:
            np.add.at(totals, self.steps, np.asarray(values, totals.dtype))


class Rows:
    """The rows that were trained on during a window, in the order of training.

    Each stretch of the window's course is cut into `PIECES`, and sums are kept by code
    and piece, so memory does not grow with the rows.

    Attributes:
        piece_steps: the step of the window where each piece starts; then its length.
        piece_rows: the row where each piece starts; then the first row after them.
    """

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.run = steps.run
        self.in_batches = "row_step" in self.run
        edges = steps.course_edges
        offsets = np.diff(edges)[:, None] * np.arange(PIECES) // PIECES
        self.piece_steps = np.append(edges[:-1, None] + offsets, edges[-1])
        self.piece_rows = self.rows_before(self.piece_steps)
        self.span = slice(int(self.piece_rows[0]), int(self.piece_rows[-1]))

    def optimizer_steps_before(self, places: Array) -> Array:
        """How many optimizer steps came before each of these steps of the window."""
        steps = self.steps.rows.start + places
        counts = self.run["steps_before"].searchsorted(steps, "right")
        return np.where(steps == 0, 0, counts)

    def rows_before(self, places: Array) -> Array:
        """How many rows were trained on before each of these steps of the window."""
        if not self.in_batches:
            return np.asarray(self.steps.rows.start + places)
        limits = self.optimizer_steps_before(places)
        counts = self.run.map_blocks(
            "row_optimizer_step", slice(None), lambda _, own: own.searchsorted(limits)
        )
        return sum(counts, np.zeros(len(places), int))

    def zeros(self) -> Array:
        """Code × piece, to add up `Block.sums` in."""
        return np.zeros((len(CODES), len(self.piece_rows) - 1))

    def has(self, name: str) -> bool:
        """Whether the rows have a column, such as "size" or "td_error"."""
        return self._dataset(name) in self.run

    def _dataset(self, name: str) -> str:
        if f"row_{name}" in self.run:
            return f"row_{name}"
        if name == "size" and name not in self.run:
            return "update_norm"  # without momentum, a contribution is the update
        return name

    def blocks(self, *names: str) -> Iterator[Block]:
        """The rows, a block at a time, with these columns."""
        datasets = {name: self._dataset(name) for name in names}
        by_transition = {
            name: self.run[dataset]
            for name, dataset in datasets.items()
            if self.in_batches and not dataset.startswith("row_")
        }
        run_codes = self.steps.run_codes
        pieces = len(self.piece_rows) - 1

        def block(span: slice) -> Block:
            steps = self.run.read("row_step", span) if self.in_batches else span
            columns = {name: column[steps] for name, column in by_transition.items()}
            for name, dataset in datasets.items():
                if name not in columns:
                    columns[name] = self.run.read(dataset, span)
            codes = run_codes[steps]
            lengths = np.diff(self.piece_rows.clip(span.start, span.stop))
            cells = np.arange(pieces).repeat(lengths) + codes * np.int64(pieces)
            return Block(span, steps, codes, cells, len(CODES) * pieces, columns)

        return ordered_map(block, spans(self.span.start, self.span.stop, 64))

    def require(self, counts: Array, *names: str) -> None:
        """Raise `Undefined` if a class has no row. `counts` is code × piece."""
        self.require_training()
        for name in names:
            if not any(counts[code].any() for code in codes_of(name)):
                raise Undefined(self.steps.why_empty(name))

    def require_training(self) -> None:
        """Raise `Undefined` if there are no rows."""
        if self.span.start == self.span.stop:
            raise Undefined("no batch was trained on during these episodes")


def by_stretch(by_piece: Array) -> Array:
    """Add up the pieces, along the last axis, to the stretches of the course."""
    return np.asarray(by_piece.reshape(*by_piece.shape[:-1], -1, PIECES).sum(-1))
