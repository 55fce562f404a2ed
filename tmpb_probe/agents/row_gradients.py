"""Each row's part of the gradient that an optimizer step got."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from torch import Tensor

from tmpb_probe.agents import rescaling
from tmpb_probe.agents.batches import Batch, Round
from tmpb_probe.agents.id_check import IdCheck
from tmpb_probe.agents.layer_calls import Arrival, Call
from tmpb_probe.agents.optimizer_steps import OptimizerStep
from tmpb_probe.agents.replay import replayed_gradients
from tmpb_probe.agents.twin import Twin
from tmpb_probe.agents.weights import Weights
from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined


class TracedStep(NamedTuple):
    """An optimizer step, with what was seen of its rows. Keys are parameters."""

    step: OptimizerStep
    steps_before: int
    round: Round
    arrivals: dict[int, list[Arrival]]
    raw_gradients: dict[int, Tensor]

    def joined(self, later: "TracedStep") -> "TracedStep":
        """One step, of this and another optimizer's on other parameters."""
        return self._replace(
            step=self.step.joined(later.step),
            arrivals=self.arrivals | later.arrivals,
            raw_gradients=self.raw_gradients | later.raw_gradients,
        )

    def nbytes(self, weights: Weights) -> int:
        """About the memory that it holds, once its layers are split into rows."""
        total = self.step.nbytes
        for index, held in self.arrivals.items():
            for call, _, gradient, _ in held:
                total += (call.nbytes + gradient.nbytes) // len(call.parameters)
                if not call.is_linear:
                    total += max(call.rows, 0) * weights.parameters[index].nbytes
        return total


class Piece(NamedTuple):
    """A parameter's gradient by row in one call, as it was found.

    A Linear's weight has the gradient of the layer's output, and its `inputs`.
    """

    gradients: Tensor
    inputs: Tensor | None = None


class BatchPieces(NamedTuple):
    """A batch, and the pieces of its rows' gradients by parameter."""

    batch: Batch
    pieces: dict[int, list[Piece]]
    factors: Array  # by parameter: what became of its gradient after `backward`

    def layout(self) -> Hashable:
        """Equal for batches whose pieces can be stacked."""
        shapes = [
            (index, tensor.device, tensor.shape)
            for index, pieces in self.pieces.items()
            for piece in pieces
            for tensor in piece
            if tensor is not None
        ]
        return len(self.batch.ids), *shapes


def row_gradients(
    traced: TracedStep, weights: Weights, twin: Twin, id_check: IdCheck
) -> list[BatchPieces]:
    """Raises `Undefined`, with the cause, if they cannot be told."""
    step = traced.step
    if len(step.rules) < len(step.stepped):
        raise Undefined(
            f"a row's gradient cannot be followed through {step.name}, "
            "but only through SGD, RMSprop, Adam and AdamW"
        )
    by_batch = _by_batch(traced.arrivals)
    if not by_batch:
        stated = any(len(batch.ids) for batch in traced.round.batches)
        if stated and step.stepped and not traced.round.reached:
            raise Undefined(
                "no layer was seen to get a gradient from the rows given to `batch`: "
                "call the module's layers with gradients on and then `backward`, and "
                "under torch.compile give the Recorder the compiled module"
            )
        return []

    raw = weights.vector(traced.raw_gradients)
    factors = rescaling.factors(step.gradient, raw, step.stepped, weights)
    found = []
    checks_ids = id_check.is_due()
    for batch, arrivals in by_batch.items():
        if checks_ids and batch.stated.any():
            calls = {one.call for held in arrivals.values() for one in held}
            id_check.check(batch.ids, calls)
        pieces = _pieces(arrivals, len(batch.ids), step, weights, twin)
        found.append(BatchPieces(batch, pieces, factors))
    return found


def _by_batch(
    arrivals: dict[int, list[Arrival]],
) -> dict[Batch, dict[int, list[Arrival]]]:
    positions = defaultdict(set)
    for held in arrivals.values():
        for arrival in held:
            positions[arrival.call.round].add(arrival.call.batches_before)
    owners = {round_: round_.owners() for round_ in positions}

    by_batch: dict[Batch, dict[int, list[Arrival]]] = {}
    for round_, owner_at in owners.items():
        for position in sorted(positions[round_] & owner_at.keys()):
            if len(owner_at[position].ids):
                by_batch[owner_at[position]] = defaultdict(list)
    for index, held in arrivals.items():
        for arrival in held:
            call = arrival.call
            batch = owners[call.round].get(call.batches_before)
            if batch in by_batch:
                by_batch[batch][index].append(arrival)
            if batch in by_batch and call.round.coupled:
                raise Undefined(
                    f"{call.round.coupled} makes each row's output depend on the other "
                    "rows, so the gradient does not split into rows"
                )
    return by_batch


def _pieces(
    arrivals: dict[int, list[Arrival]],
    rows: int,
    step: OptimizerStep,
    weights: Weights,
    twin: Twin,
) -> dict[int, list[Piece]]:
    pieces: dict[int, list[Piece]] = defaultdict(list)
    to_replay: dict[Call, dict[int, list[Arrival]]] = defaultdict(dict)
    for index, held in arrivals.items():
        if not weights.parameters[index].numel():
            continue
        for arrival in _of_these_rows(held, index, rows):
            if arrival.call.is_linear:
                pieces[index].append(_linear_piece(arrival, index, weights))
            else:
                to_replay[arrival.call].setdefault(index, []).append(arrival)

    for call, by_parameter in to_replay.items():
        gradients = replayed_gradients(call, by_parameter, step.before, twin)
        for index, gradient in gradients.items():
            pieces[index].append(Piece(gradient))
    return pieces


def _of_these_rows(held: list[Arrival], index: int, rows: int) -> Iterator[Arrival]:
    """A call with another number of rows is another loss's, unless none fits."""
    fitting = [arrival for arrival in held if arrival.call.rows == rows]
    if not fitting:
        for arrival in held:
            part = arrival.call.part
            if not any(part.children()):
                raise Undefined(
                    f"`batch` named {rows:,} rows, but the layer {part} did not get "
                    "them along its first axis; call `batch` for each forward pass, "
                    "and `batch([])` before one that is not about transitions"
                )
    for arrival in fitting:
        enclosing = arrival.call.enclosing
        if not any(
            call.rows == rows and index in call.parameters for call in enclosing
        ):
            yield arrival


def _linear_piece(arrival: Arrival, index: int, weights: Weights) -> Piece:
    if weights.parameters[index].ndim == 1:  # the bias
        return Piece(arrival.gradient)
    return Piece(arrival.gradient, arrival.call.inputs)
