"""Do peak and steady episodes use the same hidden units, and the same directions in weight space?"""

from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.networks import Model
from tmpb_probe.probes.core.pooling import probe
from tmpb_probe.probes.core.result import Result, ratio
from tmpb_probe.probes.core.states import evenly, state_names, visited
from tmpb_probe.probes.core.steps import MATCHED, PEAK, UNMATCHED, Steps, Window
from tmpb_probe.probes.core.table import Table

_UNIT_METRICS = (
    "shared_units",
    "jaccard",
    "untrained_shared_units",
    "untrained_jaccard",
)
_COSINES = ("gradient_cosine", "untrained_gradient_cosine")
_COURSE_POINTS, _COURSE_STATES, _MATRIX_STATES = 21, 1000, 100


def _describe(result: Result) -> str:
    parts = []
    if (jaccard := result.metrics["jaccard"]) is not None:
        parts.append(
            f"{result.need('shared_units'):.3g} of {result.need('live_units'):.3g} live units fire in both kinds of "
            f"episode (Jaccard {jaccard:.2f}, against {result.need('untrained_jaccard'):.2f} before training)."
        )
    if (cosine := result.metrics["gradient_cosine"]) is not None:
        parts.append(
            f"The gradients at peak and matched states have cosine {cosine:.2f}, "
            f"against {result.need('untrained_gradient_cosine'):.2f} before training."
        )
    return " ".join(parts)


@probe(channels=("update", "hidden", "weights"), describe=_describe)
def overlap(
    run: Recording,
    *,
    window: Window = None,
    peak_threshold: float | None = None,
    model: Any = None,
) -> Result:
    """Shared units and the cosine of gradients, at the window's last weights and, as the chance level, at the first."""
    steps = Steps(run, window, peak_threshold)
    result = steps.new_result()
    with result.defining(
        *_UNIT_METRICS, *_COSINES, "live_units", "peak_update_on_shared"
    ):
        network, seen = Model(run, model), visited(steps)
        ends = np.array([run.weights_at(steps.last), run.weights_at(0)])
        with result.defining(*_UNIT_METRICS, "live_units", "peak_update_on_shared"):
            in_peak, in_steady = active_units(network, ends, seen)
            result.put({"live_units": (in_peak | in_steady)[0].sum()})
            steps.require("peak", "steady")
            for k, prefix in enumerate(("", "untrained_")):
                _put_shared(result, prefix, in_peak[k], in_steady[k])
            result.put(
                {"peak_update_on_shared": _on_units(steps, (in_peak & in_steady)[0])}
            )
        with result.defining(*_COSINES):
            steps.require("peak", "matched")
            for name, cosine in zip(
                _COSINES, _cosines(network, ends, seen), strict=True
            ):
                result.put({name: cosine})
                if np.isnan(cosine):
                    result.reasons[name] = "one of the two gradients is 0"
        result.tables["cosines"] = _matrix(
            network, ends[:1], np.flatnonzero(seen.any(0))
        )
        if steps.counts["peak"] and steps.counts["steady"]:
            result.tables["course"] = _course(steps, network, seen)
    with result.defining("recorded_shared_units", "recorded_jaccard"):
        _put_shared(result, "recorded_", *_recorded_units(steps))
    return result


def active_units(model: Model, weights: Array, seen: Array) -> tuple[Array, Array]:
    """Snapshot × unit, for peak episodes and for steady ones: whether it is above 0 in some state of theirs."""
    if not model.units:
        raise Undefined(
            "no hidden units were recorded (by default they are the input of each Linear but the first)"
        )
    active = np.zeros((2, len(weights), model.units), bool)
    for kind, codes in enumerate((seen[:UNMATCHED], seen[UNMATCHED:])):
        for states in model.batches(np.flatnonzero(codes.any(0)), len(weights)):
            active[kind] |= (model.at(states).hidden(weights) > 0).any(1)
    return active[0], active[1]


def _put_shared(result: Result, prefix: str, in_peak: Array, in_steady: Array) -> None:
    shared, live = (in_peak & in_steady).sum(), (in_peak | in_steady).sum()
    result.put({f"{prefix}shared_units": shared})
    result.measure(f"{prefix}jaccard", ratio, shared, live, "the number of live units")


def _cosines(model: Model, weights: Array, seen: Array) -> Array:
    peak, matched = np.zeros((2, *weights.shape))
    for total, code in ((peak, PEAK), (matched, MATCHED)):
        for states in model.batches(np.flatnonzero(seen[code]), len(weights)):
            total += model.at(states).gradient(weights, np.ones(len(states)))
    return np.asarray(
        (peak * matched).sum(1)
        / np.linalg.norm(peak, axis=1)
        / np.linalg.norm(matched, axis=1)
    )


def _on_units(steps: Steps, units: Array) -> float:
    """The fraction of Σ|Δθᵢ| at peak steps that falls on these units' weights."""
    steps.require_updates()
    unit = steps.run["weight_unit"]
    if unit.max() < 0:
        raise Undefined(
            "weights can be assigned to units only in a chain of Linear layers"
        )
    moved = np.asarray(
        sum(
            steps.map_wide(
                "update",
                lambda codes, update: np.abs(update[codes == PEAK]).sum(0, float),
            )
        )
    )
    return ratio(
        moved[(unit >= 0) & units[unit]].sum(),
        moved.sum(),
        "the recorded update at peaks",
    )


def _matrix(model: Model, weights: Array, states: Array) -> Table:
    states = evenly(states, max(2, min(_MATRIX_STATES, 10_000_000 // weights.size)))
    network = model.at(states)
    gradients = np.concatenate(
        [network.gradient(weights, one) for one in np.eye(len(states))]
    )
    gradients /= np.linalg.norm(gradients, axis=1, keepdims=True)
    names = np.array(state_names(model.run, states))
    pairs = {"state": np.repeat(names, len(names)), "other": np.tile(names, len(names))}
    return Table(
        pairs,
        {"cosine": (gradients @ gradients.T).ravel()},
        per_seed=not model.run.header.task.listed,
    )


def _course(steps: Steps, model: Model, seen: Array) -> Table:
    snapshots = steps.run["snapshot"]
    rows = evenly(
        np.flatnonzero((snapshots >= steps.first) & (snapshots <= steps.last)),
        _COURSE_POINTS,
    )
    weights, sample = steps.run.take("weights", rows), np.zeros_like(seen)
    for code, states in enumerate(seen):
        sample[code, evenly(np.flatnonzero(states), _COURSE_STATES)] = True
    columns = {"gradient_cosine": _cosines(model, weights, sample)}
    if model.units:
        in_peak, in_steady = active_units(model, weights, sample)
        shared, live = (in_peak & in_steady).sum(1), (in_peak | in_steady).sum(1)
        columns |= {
            "shared_units": shared,
            "live_units": live,
            "jaccard": shared / live,
        }
    return Table({"episode": snapshots[rows]}, columns)


def _recorded_units(steps: Steps) -> Array:
    """The same sets without the model: from the activations recorded in the window's last tenth."""
    if "unit_layer" not in steps.run:
        raise Undefined(
            "no hidden units were recorded (by default they are the input of each Linear but the first)"
        )
    steps.require("peak", "steady")

    def active(codes: Array, hidden: Array) -> Array:
        return np.array(
            [
                np.append((hidden[kind] > 0).any(0), kind.any())
                for kind in (codes < UNMATCHED, codes >= UNMATCHED)
            ]
        )

    found = np.any(list(steps.map_wide("hidden", active, steps.last_tenth)), 0)
    if not found[:, -1].all():
        raise Undefined("the last tenth of the episodes lacks one of the two kinds")
    return np.asarray(found[:, :-1])
