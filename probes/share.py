"""Which class of steps moves the weights, and which weights?"""

from contextlib import suppress

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.classes import (
    CLASSES,
    CODES,
    NAME_OF_CODE,
    PEAK,
    by_class,
    in_class_order,
)
from tmpb_probe.probes.core.parts import Parts
from tmpb_probe.probes.core.peaks import PeakChoice
from tmpb_probe.probes.core.pooling import probe
from tmpb_probe.probes.core.result import Result, ratio
from tmpb_probe.probes.core.rows import Rows, by_stretch
from tmpb_probe.probes.core.steps import Steps, Window
from tmpb_probe.probes.core.table import Table, percent
from tmpb_probe.probes.core.wide import KeptSteps, contributions


def _describe(result: Result) -> str:
    if "peak_row_fraction" in result.metrics:
        amount = f"{percent(result.need('peak_row_fraction'))} of the rows trained on"
    else:
        amount = f"{percent(result.need('peak_step_fraction'))} of the steps"
    sentence = (
        f"Peaks are {amount} and make {percent(result.need('peak_share'))} "
        "of the summed update size"
    )
    if "part" in result.about:
        return f"{sentence}. A note gives their share within {result.about['part']}."
    if result.metrics["matched_share"] is None:
        return f"{sentence}."
    matched = result.need("matched_share")
    return f"{sentence}; steady steps at the same t make {percent(matched)}."


@probe(channels=(), describe=_describe)
def share(
    run: Recording,
    *,
    window: Window = None,
    peak_threshold: float | None = None,
    peaks: PeakChoice = "reward",
) -> Result:
    """Each class's fraction of the summed sizes: in all, over time, and by weight."""
    steps = Steps(run, window, peak_threshold, peaks)
    result = steps.new_result()
    result.headline = ("peak_share", "peak_step_fraction", "matched_share")
    with result.defining(*(f"{name}_share" for name in CLASSES)):
        steps.require_sizes()
        _put_shares(result, Rows(steps))
    result.put({"peak_step_fraction": steps.counts["peak"] / len(steps.codes)})
    return result


def _put_shares(result: Result, rows: Rows) -> None:
    rows.require_training()
    counts = rows.zeros()
    sizes = rows.zeros()
    for block in rows.blocks("size"):
        counts += block.sums()
        sizes += block.sums(block.columns["size"])

    total = sizes.sum()
    for name, own in by_class(sizes.sum(1)).items():
        with result.defining(f"{name}_share"):
            rows.require(counts, name)
            part = ratio(own, total, "the summed size of the updates")
            result.put({f"{name}_share": part})
    if rows.in_batches:
        result.put({"peak_row_fraction": _peaks_fraction(counts)})
    result.postpone(_put_tables, rows, counts, sizes)


def _put_tables(result: Result, rows: Rows, counts: Array, sizes: Array) -> None:
    """`counts` and `sizes` are those of the rows, by code and piece."""
    steps = rows.steps
    episodes = {"episode": steps.course_episodes()}
    result.tables["course"] = Table(episodes, _shares(by_stretch(sizes)))
    with suppress(Undefined):
        _note_part(rows, counts, sizes, result)

    step_counts = np.array(list(steps.counts.values()))
    columns = {"step_fraction": step_counts / len(steps.codes)}
    if rows.in_batches:
        columns["row_fraction"] = in_class_order(counts.sum(1)) / counts.sum()
    summed_sizes = in_class_order(sizes.sum(1))
    columns |= {"share": summed_sizes / sizes.sum(), "summed_size": summed_sizes}
    with result.optional("shares by layer, unit and weight, or net displacement"):
        columns |= _by_weight(steps, result)
    result.tables["classes"] = Table({"class": list(CLASSES)}, columns)


def _note_part(rows: Rows, counts: Array, sizes: Array, result: Result) -> None:
    part = Parts(rows, counts, sizes).fair_to("rest")
    if not part.text:
        return
    count = _peaks_fraction(counts[:, part.pieces])
    size = _peaks_fraction(sizes[:, part.pieces])
    result.about["part"] = part.text
    result.notes.append(
        f"Within {part.text}, they are {percent(count)} of the updates "
        f"and make {percent(size)} of the summed size."
    )


def _peaks_fraction(by_code: Array) -> float:
    return float(by_code[PEAK].sum() / by_code.sum())


def _shares(by_code: Array) -> dict[str, Array]:
    """Each class's fraction of sums that have the codes along their first axis."""
    total = by_code.sum(0)
    return {f"{name}_share": own / total for name, own in by_class(by_code).items()}


def _by_weight(steps: Steps, result: Result) -> dict[str, Array]:
    """Put the tables by layer, unit and weight; return more columns for `classes`.

    Parts of a vector add up as Σ|Δθᵢ|, so these shares use that and not the size.
    """
    run = steps.run
    kept = KeptSteps(steps, contributions(run))

    def sums(codes: Array, added: Array) -> Array:
        members = np.equal.outer(CODES, codes).astype(float)
        added = added.astype(float)
        return np.array([members @ added, members @ np.abs(added, out=added)])

    net, moved = np.asarray(sum(kept.map(sums)))  # each is code × weight
    if run.every > 1:
        weighting = _sample_weights(steps, kept)[:, None]
        net *= weighting
        moved *= weighting

    layer = run["weight_layer"]
    unit = run["weight_unit"]
    result.tables["layers"] = _by_label("layer", layer, moved, per_seed=False)
    if unit.max() >= 0:
        result.tables["units"] = _by_label("unit", unit, moved, per_seed=True)
    columns = {"layer": layer, "unit": unit, "moved": moved.sum(0), "net": net.sum(0)}
    result.tables["weights"] = Table(
        {"weight": np.arange(len(layer))}, columns | _shares(moved), per_seed=True
    )
    if run.every == 1:
        return {"net_displacement": np.linalg.norm(in_class_order(net), axis=1)}
    result.notes += [
        f"Shares by layer, unit and weight rest on one episode in {run.every}.",
        "No net displacement: it needs every update; record with --every 1.",
    ]
    return {}


def _sample_weights(steps: Steps, kept: KeptSteps) -> Array:
    """For each code, the factor that gives it its true proportion among kept steps."""
    true = np.bincount(steps.codes, minlength=len(CODES)) / len(steps.codes)
    sampled = np.bincount(kept.codes, minlength=len(CODES)) / len(kept.codes)
    missed = NAME_OF_CODE[(true > 0) & (sampled == 0)]
    if len(missed):
        raise Undefined(
            f"with every = {steps.run.every}, no {missed[0]} step was kept; "
            "record with --every 1"
        )
    return np.divide(true, sampled, out=np.zeros(len(CODES)), where=sampled > 0)


def _by_label(name: str, labels: Array, moved: Array, per_seed: bool) -> Table:
    """Add up the weights of each layer or unit. The label −1 is none."""
    known = labels >= 0
    sums = np.array([np.bincount(labels[known], own[known]) for own in moved])
    keys = {name: np.arange(sums.shape[1])}
    return Table(keys, {"moved": sums.sum(0)} | _shares(sums), per_seed)
