"""The decision rules: from evidence to supported, refuted or inconclusive."""

from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.preference import VOID_FRACTION
from tmpb_probe.probes.paper.claims.evidence import Cells, Evidence

Outcome = Literal["supported", "refuted", "inconclusive"]
END_MATTERS_FROM = 0.1
_ROUNDING = 1e-9


class Effect(NamedTuple):
    name: str
    value: float
    low: float
    high: float


class Finding(NamedTuple):
    verdict: Outcome
    why: str
    effect: Effect | None = None


def _decide(
    effect: Effect, supported: object, refuted: object, yes: str, no: str, neither: str
) -> Finding:
    if refuted:
        return Finding("refuted", no, effect)
    return (
        Finding("supported", yes, effect)
        if supported
        else Finding("inconclusive", neither, effect)
    )


def mean_effect(name: str, by_seed: Array) -> Effect:
    low, high = statistics.bootstrap(by_seed)
    return Effect(name, float(statistics.mean(by_seed)), float(low), float(high))


def _largest_fraction(cells: Cells, among: Array) -> Effect:
    at = int(np.where(among, cells.fraction, -1).argmax())
    return Effect(
        f"largest inverted fraction (λ = {cells.lambdas[at]:g})",
        cells.fraction[at],
        cells.low[at],
        cells.high[at],
    )


def _unsettled(cells: Cells, among: Array) -> str:
    parts = [
        f"{kind} at {cells.text(cells.are(kind) & among)}"
        for kind in ("unsure", "void")
        if (cells.are(kind) & among).any()
    ]
    return "cells are " + " and ".join(parts)


def has_zone(cells: Cells) -> Finding:
    inside, ends, everywhere = (
        cells.are("in"),
        [0, -1],
        np.ones(len(cells.lambdas), bool),
    )
    where = f"cells are in at {cells.text(inside)}"
    return _decide(
        _largest_fraction(cells, everywhere),
        supported=inside.any() and cells.are("out")[ends].all(),
        refuted=cells.are("out").all() or inside[ends].any(),
        yes=f"{where}, and both ends are out",
        no=f"{where}, which includes an end" if inside.any() else "every cell is out",
        neither=_unsettled(cells, everywhere),
    )


def removes_zone(evidence: Evidence, control: str) -> Finding:
    cells, zone = evidence[control], evidence.zone
    return _decide(
        _largest_fraction(cells, zone),
        supported=cells.are("out")[zone].all(),
        refuted=cells.are("in")[zone].any(),
        yes=f"the baseline's zone, {cells.text(zone)}, is all out",
        no=f"{cells.text(cells.are('in') & zone)} stays in",
        neither="within the baseline's zone, " + _unsettled(cells, zone),
    )


def is_needed(evidence: Evidence, control: str) -> Finding:
    cells, void = evidence[control], evidence[control].are("void")
    fall = statistics.mean(
        (cells.sweep["first_rms_error"] - cells.sweep["rms_error"])[~void].T
    )
    learned = statistics.bootstrap(fall)[0] > 0
    clear = cells.are("out")[evidence.zone].all() and not cells.are("unsure").any()
    return _decide(
        _largest_fraction(cells, ~void | void.all()),
        supported=learned and clear,
        refuted=cells.are("in").any(),
        yes=f"{control} learns and has no zone"
        + (f"; cells are void at {cells.text(void)}" if void.any() else ""),
        no=f"under {control}, cells are in at {cells.text(cells.are('in'))}",
        neither=f"{control} did not learn: its error did not fall"
        if clear
        else _unsettled(cells, evidence.zone | ~void),
    )


def peak_errors(evidence: Evidence, cells: Cells) -> Array:
    """λ × seed: the peak door's estimate less its true value."""
    return np.asarray(
        (cells.sweep["value"] - cells.sweep["true_value"][:, None])[
            ..., evidence.peak_door
        ]
    )


def overestimates(evidence: Evidence) -> Finding:
    errors = statistics.mean(peak_errors(evidence, evidence.baseline)[evidence.zone].T)
    effect = mean_effect("peak door's estimate − true value, over the zone", errors)
    return _sign(
        effect,
        "the estimate lies above the true value",
        "the estimate does not lie above the true value",
    )


def _sign(effect: Effect, yes: str, no: str) -> Finding:
    return _decide(
        effect,
        effect.low > _ROUNDING,
        effect.high <= _ROUNDING,
        yes,
        no,
        "the interval includes 0",
    )


def table_never_overestimates(evidence: Evidence) -> Finding:
    cells = evidence["tabular"]
    errors = peak_errors(evidence, cells)
    low, high = statistics.bootstrap(errors)
    at = int(np.nan_to_num(statistics.mean(errors), nan=-np.inf).argmax())
    sound = cells.sweep["diverged"].mean(1) <= VOID_FRACTION
    if overestimates(evidence).verdict != "supported":
        raise Undefined("the baseline is not shown to overestimate")
    return _decide(
        mean_effect(
            f"a table's largest estimate − true value (λ = {cells.lambdas[at]:g})",
            errors[at],
        ),
        supported=(sound & (high <= _ROUNDING)).all(),
        refuted=(sound & (low > _ROUNDING)).any(),
        yes="a table overestimates at no λ",
        no=f"a table overestimates at {cells.text(sound & (low > _ROUNDING))}",
        neither=f"unsettled at {cells.text(~sound | ~(high <= _ROUNDING))}",
    )


def _probed(evidence: Evidence, name: str) -> Array:
    values = evidence.metric(name)
    if (missing := np.isnan(values).mean()) > VOID_FRACTION:
        raise Undefined(
            f"{missing:.0%} of the runs at λ = {evidence.settings.lam:g} diverged or lack the steps it needs"
        )
    return values


def share_exceeds_steps(evidence: Evidence) -> Finding:
    share = _probed(evidence, "share_peak_share")
    steps = np.where(
        np.isnan(share), np.nan, evidence.metric("share_peak_step_fraction")
    )
    effect = mean_effect(
        f"peak share − its fraction of steps (λ = {evidence.settings.lam:g})",
        share - steps,
    )
    why = f"peaks make {statistics.mean(share):.1%} of the summed size in {statistics.mean(steps):.1%} of the steps"
    return _sign(effect, why, why)


def one_update_exceeds(evidence: Evidence) -> Finding:
    name = f"fraction of peak updates that do (λ = {evidence.settings.lam:g})"
    fractions = _probed(evidence, "shocks_exceeds_steady_episode")
    if happens := int((fractions > 0).sum()):
        why = f"it happens in {happens} of {np.isfinite(fractions).sum()} seeds"
        return Finding("supported", why, mean_effect(name, fractions))
    return Finding("refuted", "it happens in no seed", mean_effect(name, fractions))


def end_moves_gap(evidence: Evidence) -> Finding:
    values = np.array(
        [
            cells.sweep["value"][evidence.zone]
            for cells in (evidence.baseline, evidence["no-end"])
        ]
    )
    gaps = values[..., evidence.peak_door] - values[..., evidence.other_door]
    paired = statistics.mean(
        np.where(np.isnan(gaps).any(0), np.nan, gaps).swapaxes(1, 2)
    )
    (before, after), (resampled_before, resampled_after) = (
        statistics.mean(paired),
        statistics.resampled_means(paired),
    )
    with np.errstate(all="ignore"):
        low, high = map(
            float,
            statistics.percentiles(
                (resampled_after - resampled_before) / np.abs(resampled_before)
            ),
        )
        effect = Effect(
            "relative change of the zone's mean gap",
            (after - before) / abs(before),
            low,
            high,
        )
    return _decide(
        effect,
        supported=low > END_MATTERS_FROM or high < -END_MATTERS_FROM,
        refuted=low >= -END_MATTERS_FROM and high <= END_MATTERS_FROM,
        yes=f"the gap moves by more than {END_MATTERS_FROM:.0%}",
        no=f"the gap moves by less than {END_MATTERS_FROM:.0%}",
        neither=f"the interval reaches across {END_MATTERS_FROM:.0%}",
    )


def _centre(evidence: Evidence, control: str) -> Array:
    """The mean λ of the cells where most seeds are inverted: as found, then in each resample."""
    cells = evidence[control]
    if not cells.are("in").any():
        raise Undefined(f"{control} has no cell that is in, so its zone has no centre")
    inside = (
        np.column_stack(
            [cells.fraction, statistics.resampled_means(cells.inverted.astype(float))]
        )
        > 0.5
    )
    return statistics.mean(np.where(inside.T, cells.lambdas, np.nan))


def zone_shifts(evidence: Evidence) -> Finding:
    later = [f"peak-at-{step}" for step in (1, 2, 3, 4)]
    centres = {name: _centre(evidence, name) for name in (*later, "baseline", "longer")}
    shifts = np.array(
        [
            centres[high] - centres[low]
            for low, high in (*pairwise(later), ("longer", "baseline"))
        ]
    )
    low, high = statistics.percentiles(shifts[:, 1:])
    least = int(shifts[:, 0].argmin())
    seen = "centres: " + ", ".join(
        f"{name} {centre[0]:.2f}" for name, centre in centres.items()
    )
    effect = Effect(
        "smallest of the four predicted shifts of the centre",
        shifts[least, 0],
        low[least],
        high[least],
    )
    return _decide(
        effect,
        (low > 0).all(),
        (high <= 0).any(),
        seen,
        seen,
        f"a shift's interval includes 0; {seen}",
    )
