"""Which class of steps moves the weights, and which weights?"""

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.pooling import probe
from tmpb_probe.probes.core.result import Result, ratio
from tmpb_probe.probes.core.steps import CLASSES, MEMBERS, Steps, Window
from tmpb_probe.probes.core.table import Table


def _describe(result: Result) -> str:
    share, steps = result.need("peak_share"), result.need("peak_step_fraction")
    sentence = f"Peaks are {steps:.1%} of the steps and make {share:.1%} of the summed update size"
    matched = result.metrics["matched_share"]
    return sentence + (
        "." if matched is None else f"; steady steps at the same t make {matched:.1%}."
    )


@probe(channels=(), describe=_describe)
def share(
    run: Recording, *, window: Window = None, peak_threshold: float | None = None
) -> Result:
    """Each class's fraction of the summed sizes ‖Δθₜ‖₂: in all, over training, and by layer, unit and weight."""
    steps = Steps(run, window, peak_threshold)
    result, fractions = (
        steps.new_result(),
        np.array(list(steps.counts.values())) / len(steps.codes),
    )
    with result.defining(*(f"{name}_share" for name in CLASSES)):
        steps.require_updates()
        course = steps.course_sums(("update_norm",), lambda codes, size: [size])[0]
        summed = course.sum(0)

        def class_share(name: str) -> float:
            steps.require(name)
            return ratio(
                summed[list(CLASSES).index(name)],
                summed[:-1].sum(),
                "the summed size of the updates",
            )

        for name in CLASSES:
            result.measure(f"{name}_share", class_share, name)
        classes = {
            "step_fraction": fractions,
            "share": _shares(summed),
            "summed_size": summed,
        }
        result.tables["course"] = Table(
            {"episode": steps.course_episodes()}, _share_columns(course.T)
        )
        with result.optional("shares by layer, unit and weight, or net displacement"):
            classes |= _by_weight(steps, result)
        result.tables["classes"] = Table({"class": list(CLASSES)}, classes)
    result.put({"peak_step_fraction": fractions[0]})
    return result


def _shares(by_class: Array) -> Array:
    """Along the first axis. The last class, matched, is part of steady."""
    return np.asarray(by_class / by_class[:-1].sum(0))


def _share_columns(by_class: Array) -> dict[str, Array]:
    return {
        f"{name}_share": shares
        for name, shares in zip(CLASSES, _shares(by_class), strict=True)
    }


def _by_weight(steps: Steps, result: Result) -> dict[str, Array]:
    """Parts of a vector add up as Σ|Δθᵢ|, so these shares use that and not the Euclidean size."""

    def sums(codes: Array, update: Array) -> Array:
        members, update = MEMBERS[:, codes].astype(float), update.astype(float)
        return np.array([members @ update, members @ np.abs(update, out=update)])

    net, moved = np.asarray(sum(steps.map_wide("update", sums)))
    layer, unit = steps.run["weight_layer"], steps.run["weight_unit"]
    for name, labels in (("layer", layer), ("unit", unit)):
        if (known := labels >= 0).any():
            grouped = np.array(
                [np.bincount(labels[known], row[known]) for row in moved]
            )
            columns = {"moved": grouped[:-1].sum(0), **_share_columns(grouped)}
            result.tables[f"{name}s"] = Table(
                {name: np.arange(grouped.shape[1])}, columns, per_seed=name == "unit"
            )
    columns = {
        "layer": layer,
        "unit": unit,
        "moved": moved[:-1].sum(0),
        "net": net[:-1].sum(0),
        **_share_columns(moved),
    }
    result.tables["weights"] = Table(
        {"weight": np.arange(len(layer))}, columns, per_seed=True
    )
    if steps.run.every > 1:
        result.notes.append(
            f"Shares by layer, unit and weight use one episode in {steps.run.every}, as recorded."
        )
        result.notes.append(
            "No net displacement: it needs every update; record with --every 1."
        )
        return {}
    return {"net_displacement": np.linalg.norm(net, axis=1)}
