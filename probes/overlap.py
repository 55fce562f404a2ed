"""Do peak and steady episodes use the same units, and the same gradients?"""

from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.classes import MATCHED, PEAK
from tmpb_probe.probes.core.live_units import LiveUnits, live_units, recorded_live_units
from tmpb_probe.probes.core.networks import Model
from tmpb_probe.probes.core.peaks import PeakChoice
from tmpb_probe.probes.core.pooling import probe
from tmpb_probe.probes.core.result import Result, ratio
from tmpb_probe.probes.core.states import evenly, state_names, visited
from tmpb_probe.probes.core.steps import Steps, Window
from tmpb_probe.probes.core.table import Table
from tmpb_probe.probes.core.wide import KeptSteps, contributions

_SHARING = ("shared_units", "jaccard", "untrained_shared_units", "untrained_jaccard")
_UNIT_METRICS = (*_SHARING, "live_units", "peak_update_on_shared")
_COSINES = ("gradient_cosine", "untrained_gradient_cosine")
_COURSE_POINTS = 21
_COURSE_STATES = 1000  # of each class
_MATRIX_STATES = 100
_MATRIX_NUMBERS = 10_000_000  # in the gradients of those states


def _describe(result: Result) -> str:
    def known(*names: str) -> bool:
        return all(result.metrics.get(name) is not None for name in names)

    sentences = []
    if known(*_SHARING):
        sentences.append(
            f"{result.need('shared_units'):.3g} of {result.need('live_units'):.3g} "
            "live units fire in both kinds of episode "
            f"(Jaccard {result.need('jaccard'):.2f}, "
            f"against {result.need('untrained_jaccard'):.2f} before training)."
        )
    if known(*_COSINES):
        sentences.append(
            "The gradients at peak and matched states have cosine "
            f"{result.need('gradient_cosine'):.2f}, "
            f"against {result.need('untrained_gradient_cosine'):.2f} before training."
        )
    return " ".join(sentences)


@probe(channels=("update", "hidden", "weights"), describe=_describe)
def overlap(
    run: Recording,
    *,
    window: Window = None,
    peak_threshold: float | None = None,
    peaks: PeakChoice = "reward",
    model: Any = None,
) -> Result:
    """Shared units and the cosine of gradients, after training and before it."""
    steps = Steps(run, window, peak_threshold, peaks)
    result = steps.new_result()
    result.headline = ("shared_units", "jaccard", "gradient_cosine")
    with result.defining(*_SHARING, *_COSINES, *_UNIT_METRICS):
        network = Model(run, model)
        seen = visited(steps)
        last_and_first = np.array([run.weights_at(steps.last), run.weights_at(0)])
        with result.defining(*_UNIT_METRICS):
            _put_units(result, steps, live_units(network, last_and_first, seen))
        with result.defining(*_COSINES):
            steps.require("peak", "matched")
            _put_cosines(result, _cosines(network, last_and_first, seen))
        result.postpone(_put_tables, steps, network, seen)
    with result.defining("recorded_shared_units", "recorded_jaccard"):
        _put_sharing(result, "recorded_", recorded_live_units(steps))
    return result


def _put_tables(result: Result, steps: Steps, model: Model, seen: Array) -> None:
    with result.optional("cosines by state, or course"):
        weights = steps.run.weights_at(steps.last)[None]
        result.tables["cosines"] = _matrix(model, weights, np.flatnonzero(seen.any(0)))
        if steps.counts["peak"] and steps.counts["steady"]:
            result.tables["course"] = _course(steps, model, seen)


def _put_units(result: Result, steps: Steps, last_and_first: LiveUnits) -> None:
    trained = last_and_first.at(0)
    result.put({"live_units": trained.either.sum()})
    steps.require("peak", "steady")
    _put_sharing(result, "", trained)
    _put_sharing(result, "untrained_", last_and_first.at(1))
    result.put({"peak_update_on_shared": _peak_update_on(trained.shared, steps)})


def _put_sharing(result: Result, prefix: str, live: LiveUnits) -> None:
    shared = live.shared.sum()
    result.put({f"{prefix}shared_units": shared})
    what = "the number of live units"
    result.measure(f"{prefix}jaccard", ratio, shared, live.either.sum(), what)


def _put_cosines(result: Result, last_and_first: Array) -> None:
    for name, cosine in zip(_COSINES, last_and_first, strict=True):
        result.put({name: cosine})
        if np.isnan(cosine):
            result.reasons[name] = "one of the two gradients is 0"


def _cosines(model: Model, weights: Array, seen: Array) -> Array:
    """For each snapshot, between the summed ∇V of peak and of matched states."""

    def summed_gradient(code: int) -> Array:
        total = np.zeros(weights.shape)
        for states in model.batches(np.flatnonzero(seen[code]), len(weights)):
            total += model.at(states).gradient(weights, np.ones(len(states)))
        return total

    peak = _unit_rows(summed_gradient(PEAK))
    matched = _unit_rows(summed_gradient(MATCHED))
    return np.asarray((peak * matched).sum(1))


def _unit_rows(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _peak_update_on(units: Array, steps: Steps) -> float:
    """The fraction of Σ|Δθᵢ| at peak steps that falls on these units' weights."""
    steps.require_sizes()
    unit = steps.run["weight_unit"]
    if unit.max() < 0:
        raise Undefined(
            "weights can be assigned to units only in a chain of Linear layers"
        )
    kept = KeptSteps(steps, contributions(steps.run))
    if not (kept.codes == PEAK).any():
        raise Undefined(
            f"with every = {steps.run.every}, no peak step was kept; "
            "record with --every 1"
        )

    def at_peaks(codes: Array, added: Array) -> Array:
        return np.asarray(np.abs(added[codes == PEAK]).sum(0, float))

    moved = np.asarray(sum(kept.map(at_peaks)))
    on_units = moved[(unit >= 0) & units[unit]].sum()
    return ratio(on_units, moved.sum(), "the recorded update at peaks")


def _matrix(model: Model, weights: Array, states: Array) -> Table:
    """The cosine of ∇V for each pair of some of the states."""
    affordable = max(2, _MATRIX_NUMBERS // weights.size)
    states = evenly(states, min(_MATRIX_STATES, affordable))
    gradients = _unit_rows(model.at(states).state_gradients(weights))
    names = np.array(state_names(model.run, states))
    pairs = {"state": names.repeat(len(names)), "other": np.tile(names, len(names))}
    cosines = {"cosine": (gradients @ gradients.T).ravel()}
    return Table(pairs, cosines, per_seed=not model.run.header.task.listed)


def _course(steps: Steps, model: Model, seen: Array) -> Table:
    snapshots = steps.run["snapshot"]
    in_window = (snapshots >= steps.first) & (snapshots <= steps.last)
    rows = evenly(np.flatnonzero(in_window), _COURSE_POINTS)
    weights = steps.run.take("weights", rows)
    sample = np.zeros_like(seen)
    for code, states in enumerate(seen):
        sample[code, evenly(np.flatnonzero(states), _COURSE_STATES)] = True

    columns = {"gradient_cosine": _cosines(model, weights, sample)}
    if model.units:
        live = live_units(model, weights, sample)
        columns["shared_units"] = live.shared.sum(1)
        columns["live_units"] = live.either.sum(1)
        columns["jaccard"] = columns["shared_units"] / columns["live_units"]
    return Table({"episode": snapshots[rows]}, columns)
