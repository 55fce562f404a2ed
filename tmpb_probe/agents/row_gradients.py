"""Each row's part of the gradient that an optimizer step got."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tmpb_probe.agents.batches import Batch, Round
from tmpb_probe.agents.id_check import IdCheck
from tmpb_probe.agents.layer_calls import Arrival, Call
from tmpb_probe.agents.optimizer_steps import OptimizerStep
from tmpb_probe.agents.replay import replayed_gradients
from tmpb_probe.agents.row_parts import Dense, Outer, Part, joined
from tmpb_probe.agents.twin import Twin
from tmpb_probe.agents.weights import Weights, as_array, norm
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

    @property
    def nbytes(self) -> int:
        """About the memory that it holds."""
        arrivals = [found for held in self.arrivals.values() for found in held]
        return self.step.nbytes + sum(found.gradient.nbytes for found in arrivals)


@dataclass(frozen=True)
class BatchGradients:
    """A batch's gradients by parameter, and what each was multiplied by afterwards."""

    batch: Batch
    parts: dict[int, Part]
    factors: dict[int, float]

    def measure(self, gains: Array, spans: Sequence[slice]) -> tuple[Array, Array]:
        """The rows' sizes, and their credits (row × watch)."""
        if not self.parts:
            table = np.zeros((len(gains), len(self.batch.ids)))
            return table[0], table[1:].T
        with torch.inference_mode():
            all_gains = torch.from_numpy(gains)
            measured = [
                part.measure(all_gains[:, spans[index]].to(part.device))
                for index, part in self.parts.items()
            ]
            squared_sizes, credits = (
                as_array(torch.stack(by_part))
                for by_part in zip(*measured, strict=True)
            )
        factors = np.array([self.factors[index] for index in self.parts])
        sizes = np.sqrt(np.einsum("p,pr", factors**2, squared_sizes))
        return sizes, np.einsum("p,pwr->rw", factors, credits)


def row_gradients(
    traced: TracedStep, weights: Weights, twin: Twin, id_check: IdCheck
) -> list[BatchGradients]:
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

    factors = _factors(step, weights.vector(traced.raw_gradients), weights)
    found = []
    checks_ids = id_check.is_due()
    for batch, arrivals in by_batch.items():
        if checks_ids and batch.stated.any():
            calls = {one.call for held in arrivals.values() for one in held}
            id_check.check(batch.ids, calls)
        parts = _parts(arrivals, len(batch.ids), step, weights, twin)
        found.append(BatchGradients(batch, parts, factors))
    return found


def summed(batches: Sequence[BatchGradients], weights: Weights) -> Array:
    """The gradient of all rows that are a transition's."""
    total = np.zeros(weights.count, weights.dtype)
    for found in batches:
        stated = found.batch.stated
        all_stated = stated.all()
        for index, part in found.parts.items():
            counted = None
            if not all_stated:
                counted = torch.from_numpy(stated).to(part.device, weights.torch_dtype)
            gradient = as_array(part.total(counted)).reshape(-1)
            total[weights.spans[index]] += found.factors[index] * gradient
    return total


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


def _parts(
    arrivals: dict[int, list[Arrival]],
    rows: int,
    step: OptimizerStep,
    weights: Weights,
    twin: Twin,
) -> dict[int, Part]:
    """Each parameter's gradient by row, summed over its calls."""
    pieces: dict[int, list[Part]] = defaultdict(list)
    to_replay: dict[Call, dict[int, list[Arrival]]] = defaultdict(dict)
    for index, held in arrivals.items():
        for arrival in _of_these_rows(held, index, rows):
            if arrival.call.is_linear:
                pieces[index].append(_linear_part(arrival, index, weights))
            else:
                to_replay[arrival.call].setdefault(index, []).append(arrival)

    for call, by_parameter in to_replay.items():
        gradients = replayed_gradients(call, by_parameter, step.before, twin)
        for index, gradient in gradients.items():
            pieces[index].append(Dense(gradient.to(weights.torch_dtype)))
    return {index: joined(found) for index, found in pieces.items()}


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


def _linear_part(arrival: Arrival, index: int, weights: Weights) -> Part:
    call = arrival.call
    shape = weights.parameters[index].shape
    gradients = arrival.gradient.to(weights.torch_dtype)
    if len(shape) == 1 and gradients.shape == (call.rows, *shape):
        return Dense(gradients)
    gradients = gradients.reshape(call.rows, -1, shape[0])
    if len(shape) == 1:
        return Dense(gradients.sum(1))
    inputs = call.inputs.to(weights.torch_dtype)
    return Outer(inputs.reshape(call.rows, -1, shape[1]), gradients)


def _factors(step: OptimizerStep, raw: Array, weights: Weights) -> dict[int, float]:
    """By what clipping and unscaling multiplied each parameter's gradient.

    Networks may be clipped apart. Any other change, such as clipping by value, is not
    a factor: the parameter takes its neighbour's, and the rest belongs to no row.
    """
    tolerance = max(1e-5, 4 * weights.resolution)
    whole = _ratio(step.gradient, raw, tolerance)
    if whole is not None:
        return dict.fromkeys(step.stepped, whole)

    indices = sorted(step.stepped)
    spans = [weights.spans[index] for index in indices]
    ratios = [_ratio(step.gradient[span], raw[span], tolerance) for span in spans]
    known = [ratio for ratio in ratios if ratio is not None]
    if not known and norm(raw) > 1000 * norm(step.gradient) > 0:
        raise Undefined(
            "between `backward` and the optimizer's step the gradient was both "
            "rescaled and changed in another way, and the two cannot be told apart"
        )

    factors = {}
    latest = (*known, 1.0)[0]
    for index, ratio in zip(indices, ratios, strict=True):
        if ratio is not None:
            latest = ratio
        factors[index] = latest
    return factors


def _ratio(real: Array, raw: Array, tolerance: float) -> float | None:
    """The factor from one to the other, if there is one. One number shows nothing."""
    if np.count_nonzero(raw) < 2:
        return None
    largest = np.abs(raw).argmax()
    ratio = float(real[largest]) / float(raw[largest])
    if np.abs(real - ratio * raw).max() <= tolerance * abs(real[largest]):
        return ratio
    return None
