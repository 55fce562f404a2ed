"""Which hidden units carry the gap between two values?"""

from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.networks import Model
from tmpb_probe.probes.core.pooling import probe
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.states import Gap, chosen_gap, visited
from tmpb_probe.probes.core.steps import Steps, Window
from tmpb_probe.probes.core.table import Table
from tmpb_probe.probes.overlap import active_units

GROUPS = ("shared", "peak_only", "steady_only")
_CONDUCTANCES = tuple(f"{group}_conductance" for group in GROUPS)
_ABLATIONS = tuple(f"gap_without_{group}" for group in GROUPS)
_PATH_POINTS = 512


def _describe(result: Result) -> str:
    shared, peak, steady = (result.need(name) for name in _CONDUCTANCES)
    return (
        f"{result.about['gap']} is {result.need('gap'):.3g}. Shared units conduct {shared:.3g} of it, "
        f"the peak episodes' own {peak:.3g} and the steady ones' own {steady:.3g}; "
        f"without the shared units it is {result.need('gap_without_shared'):.3g}."
    )


@probe(channels=("weights",), describe=_describe)
def units(
    run: Recording,
    *,
    window: Window = None,
    peak_threshold: float | None = None,
    model: Any = None,
    state: str | int | None = None,
    versus: str | int | None = None,
) -> Result:
    """Each unit's conductance for the gap at the window's last weights, and the gap with units set to 0."""
    steps, gap = Steps(run, window, peak_threshold), chosen_gap(run, state, versus)
    result = steps.new_result(gap=gap.name)
    with result.defining("gap", *_CONDUCTANCES, "conductance_residual", *_ABLATIONS):
        network, weights = Model(run, model), run.weights_at(steps.last)
        result.put({"gap": network.values(weights[None], gap.states)[0] @ gap.signs})
        in_peak, in_steady = (
            active[0] for active in active_units(network, weights[None], visited(steps))
        )
        if run.architecture and run.architecture.copies > 1:
            raise Undefined(
                "each door has a network of its own, so no path through the units joins the two states"
            )
        in_torch, layer = network.in_torch(gap.states), run["unit_layer"]
        in_torch.shadow.bind(weights.copy())
        members = dict(
            zip(
                GROUPS,
                (in_peak & in_steady, in_peak & ~in_steady, in_steady & ~in_peak),
                strict=True,
            )
        )
        columns = {
            "layer": layer,
            "gap_without": np.array(
                [
                    _ablated(in_torch, gap, np.arange(len(layer)) == u)
                    for u in range(len(layer))
                ]
            ),
        }
        with result.defining(*_CONDUCTANCES, "conductance_residual"):
            columns["conductance"] = conductance = _conductance(in_torch)
            result.put(
                {
                    "conductance_residual": np.abs(
                        np.bincount(layer, conductance) - result.need("gap")
                    ).max()
                }
            )
            if result.need("conductance_residual") > 0.01 * np.abs(conductance).sum():
                result.notes.append(
                    "A layer does not conduct the whole gap: some path through the module skips it."
                )
            steps.require("peak", "steady")
            # Every layer conducts the whole gap, so groups are summed within one: the last.
            in_last = conductance * (layer == layer.max())
            result.put(
                {
                    f"{name}_conductance": in_last[chosen].sum()
                    for name, chosen in members.items()
                }
            )
        with result.defining(*_ABLATIONS):
            steps.require("peak", "steady")
            columns["group"] = np.select(list(members.values()), GROUPS, "dead")
            result.put(
                {
                    f"gap_without_{name}": _ablated(in_torch, gap, chosen)
                    for name, chosen in members.items()
                }
            )
        result.tables["units"] = Table(
            {"unit": np.arange(len(layer))}, columns, per_seed=True
        )
    return result


def _ablated(network: Any, gap: Gap, silenced: Array) -> float:
    import torch

    network.shadow.silenced = torch.from_numpy(silenced)
    with torch.no_grad():
        values = [network.shadow(state.clone()).item() for state in network.states]
    network.shadow.silenced = None
    return float(gap.signs @ values)


def _conductance(network: Any) -> Array:
    from captum.attr import LayerConductance

    shadow, states = network.shadow, network.states
    if len(states) < 2:
        raise Undefined(
            "conductance runs between two states; name them with --state and --versus"
        )
    if not states.is_floating_point():
        raise Undefined(
            "conductance needs inputs that can be interpolated, and the module takes whole numbers"
        )
    shadow(states[0].clone())
    layers = [layer for layer, _ in shadow.taps]
    if len(set(layers)) < len(layers):
        raise Undefined(
            "the module calls one layer twice, and captum would report only the last call"
        )
    inputs, baseline = (
        states if states.dim() > 2 and states.shape[1] == 1 else states[:, None]
    )
    options = {
        "n_steps": _PATH_POINTS,
        "method": "riemann_trapezoid",
        "attribute_to_layer_input": shadow.hidden_names is None,
    }
    found = [
        LayerConductance(lambda x: shadow(x).reshape(-1), layer).attribute(
            inputs, baseline, **options
        )
        for layer in layers
    ]
    return np.concatenate([part.detach().numpy().ravel() for part in found])
