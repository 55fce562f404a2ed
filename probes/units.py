"""Which hidden units carry the gap between two values?"""

from typing import TYPE_CHECKING, Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.gaps import chosen_gap
from tmpb_probe.probes.core.live_units import live_units
from tmpb_probe.probes.core.networks import Model
from tmpb_probe.probes.core.peaks import PeakChoice
from tmpb_probe.probes.core.pooling import probe
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.states import visited
from tmpb_probe.probes.core.steps import Steps, Window
from tmpb_probe.probes.core.table import Table

if TYPE_CHECKING:
    from tmpb_probe.probes.core.unit_effects import UnitEffects

GROUPS = ("shared", "peak_only", "steady_only")
_CONDUCTANCES = tuple(f"{group}_conductance" for group in GROUPS)
_ABLATIONS = tuple(f"gap_without_{group}" for group in GROUPS)
_WHOLE = 0.01  # how far a whole layer may miss the gap, of the summed conductances
_ROUNDING = 1e-12  # of a value


def _describe(result: Result) -> str:
    sentence = f"{result.about.get('gap')} is {result.need('gap'):.3g}."
    if result.metrics["shared_conductance"] is not None:
        shared, peak, steady = map(result.need, _CONDUCTANCES)
        sentence += (
            f" Shared units conduct {shared:.3g} of it, the peak episodes' own "
            f"{peak:.3g} and the steady ones' own {steady:.3g}."
        )
    if result.metrics["gap_without_shared"] is not None:
        without = result.need("gap_without_shared")
        sentence += f" Without the shared units it is {without:.3g}."
    return sentence


@probe(channels=("weights",), describe=_describe)
def units(
    run: Recording,
    *,
    window: Window = None,
    peak_threshold: float | None = None,
    peaks: PeakChoice = "reward",
    model: Any = None,
    state: str | int | None = None,
    versus: str | int | None = None,
) -> Result:
    """Each unit's conductance for the gap, and the gap with units set to 0."""
    steps = Steps(run, window, peak_threshold, peaks)
    gap = chosen_gap(run, state, versus)
    result = steps.new_result(gap=gap.name)
    result.headline = ("gap", "shared_conductance", "gap_without_shared")
    with result.defining("gap", *_CONDUCTANCES, "conductance_residual", *_ABLATIONS):
        network = Model(run, model)
        weights = run.weights_at(steps.last)
        values = network.values(weights[None], gap.states)[0]
        rounding = _ROUNDING * np.abs(values).max()
        result.put({"gap": values @ gap.signs})
        members = _groups(network, weights, steps)
        if run.architecture and run.architecture.copies > 1:
            raise Undefined(
                "each door has a network of its own, so no path through the units "
                "joins the two states"
            )

        from tmpb_probe.probes.core.unit_effects import UnitEffects  # imports torch

        effects = UnitEffects(network.in_torch, weights, gap)
        layer = run["unit_layer"]
        columns = {}
        with result.defining(*_CONDUCTANCES, "conductance_residual"):
            columns["conductance"] = effects.conductance()
            counted = _of_one_layer(columns["conductance"], layer, rounding, result)
            steps.require("peak", "steady")
            for name, chosen in members.items():
                result.put({f"{name}_conductance": counted[chosen].sum()})
        with result.defining(*_ABLATIONS):
            steps.require("peak", "steady")
            columns["group"] = np.select(list(members.values()), GROUPS, "dead")
            for name, chosen in members.items():
                result.put({f"gap_without_{name}": effects.gap_without(chosen)})
        result.postpone(_put_table, effects, layer, columns)
    return result


def _put_table(
    result: Result, effects: "UnitEffects", layer: Array, columns: dict[str, Array]
) -> None:
    numbers = np.arange(len(layer))
    without_each = [effects.gap_without(numbers == unit) for unit in numbers]
    columns = {"layer": layer, "gap_without": np.array(without_each), **columns}
    result.tables["units"] = Table({"unit": numbers}, columns, per_seed=True)


def _groups(model: Model, weights: Array, steps: Steps) -> dict[str, Array]:
    """Each group's units, as a mask."""
    live = live_units(model, weights[None], visited(steps)).at(0)
    return {
        "shared": live.shared,
        "peak_only": live.in_peak & ~live.in_steady,
        "steady_only": live.in_steady & ~live.in_peak,
    }


def _of_one_layer(
    conductance: Array, layer: Array, rounding: float, result: Result
) -> Array:
    """The conductances of the last layer that carries the whole gap, and else 0.

    In a chain every layer carries it, so a sum over several would count it again.
    """
    missed = np.abs(np.bincount(layer, conductance) - result.need("gap"))
    result.put({"conductance_residual": missed.max()})
    is_whole = missed <= _WHOLE * np.abs(conductance).sum() + rounding
    if not is_whole.all():
        result.notes.append(
            "A layer does not conduct the whole gap: "
            "some path through the module skips it."
        )
    if is_whole.any():
        return np.asarray(conductance * (layer == np.flatnonzero(is_whole)[-1]))
    if len(missed) == 1:
        return conductance
    raise Undefined(
        "no one hidden layer conducts the whole gap; the table has each unit's part"
    )
