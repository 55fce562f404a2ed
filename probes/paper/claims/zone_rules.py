"""The decision rules that ask where a control has a zone."""

from itertools import pairwise

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.preference import VOID_FRACTION, VOID_MEANING
from tmpb_probe.probes.paper.claims.evidence import Evidence, Trial, centre
from tmpb_probe.probes.paper.claims.findings import (
    Effect,
    Finding,
    Outcome,
    mean_effect,
)
from tmpb_probe.probes.paper.claims.wording import WORDS

ACCURATE_WITHIN = 0.05
LATER_PEAKS = ("peak-at-1", "peak-at-2", "peak-at-3", "peak-at-4")
_RESAMPLES = 2000


def has_zone(evidence: Evidence, control: str) -> Finding:
    """Are most seeds inverted at some λ, but at neither 0 nor 1?"""
    trial = evidence[control]
    inside = trial.stands("in")
    outside = trial.stands("out")
    everywhere = np.ones_like(inside)
    effect = _largest_fraction(trial, everywhere)
    if inside[0] or inside[-1]:
        why = f"{trial.outcome()}, which includes an end of the range"
        return _under(control, "refuted", why, effect)
    if outside.all():
        return _under(control, "refuted", trial.outcome(), effect)
    if inside.any() and outside[0] and outside[-1]:
        return _under(control, "supported", trial.outcome(), effect)
    return _under(control, "inconclusive", _doubts(trial, everywhere), effect)


def removes_zone(evidence: Evidence, control: str) -> Finding:
    """Does the control clear every λ of the baseline's zone?"""
    trial = evidence[control]
    zone = evidence.baseline.zone
    effect = _largest_fraction(trial, zone)
    if trial.stands("in")[zone].any():
        why = f"most seeds are still inverted at {trial.at(trial.zone & zone)}"
        return _under(control, "refuted", why, effect)
    if trial.stands("out")[zone].all():
        most = trial.tally.inverted[zone].max()
        count = f"at most {most}" if most else "none"
        why = f"{count} of {trial.tally.seeds} seeds are inverted at {trial.at(zone)}"
        return _under(control, "supported", why, effect)
    return _under(control, "inconclusive", _doubts(trial, zone), effect)


def is_needed(evidence: Evidence, control: str) -> Finding:
    """Does the control learn, and leave no zone anywhere? It may only move one."""
    trial = evidence[control]
    void = trial.stands("void")
    effect = _largest_fraction(trial, np.ones_like(void))
    if trial.stands("in").any():
        return _under(control, "refuted", trial.outcome(), effect)

    # Ties outside the baseline's zone hide nothing, but runs that failed may.
    few_failed = trial.tally.failed / trial.tally.seeds <= VOID_FRACTION
    only_tied = void & few_failed & ~trial.zone & ~evidence.baseline.zone
    doubtful = ~trial.stands("out") & ~only_tied
    if doubtful.any():
        return _under(control, "inconclusive", _doubts(trial, doubtful), effect)

    fall = mean_effect("", statistics.mean(trial.error_fall[~void].T))
    if not fall.low > 0:
        why = "there is no zone, but the error did not fall: nothing was learned"
        return _under(control, "inconclusive", why, effect)
    return _under(control, "supported", f"it learns, and {trial.outcome()}", effect)


def _under(control: str, verdict: Outcome, why: str, effect: Effect | None) -> Finding:
    """A finding whose reason names its control."""
    if control != "baseline":
        why = f"{WORDS[control]}, {why}"
    return Finding(verdict, why, effect)


def damping_removes_zone(evidence: Evidence) -> Finding:
    """If RMSprop removes the zone, does it when it may only shrink SGD's steps?"""
    if removes_zone(evidence, "rmsprop").verdict != "supported":
        raise Undefined("RMSprop is not shown to remove the zone")
    return removes_zone(evidence, "rmsprop-shrinks")


def needs_adaptive_optimizer(evidence: Evidence) -> Finding:
    """Is RMSprop accurate at some λ, and SGD at none?"""
    sgd = evidence[sgd_control(evidence)]
    errors = _relative_errors(sgd)
    closest = _closest(sgd, errors)
    within = f"every door's mean estimate is within {ACCURATE_WITHIN:.0%} of the truth"
    if accurate(sgd).any():
        why = f"even under SGD, {within} at {sgd.at(accurate(sgd))}"
        return Finding("refuted", why, closest)

    low, high = statistics.t_interval(errors)
    clearly_off = ((low > ACCURATE_WITHIN) | (high < -ACCURATE_WITHIN)).any(1)
    may_be_accurate = ~(clearly_off | sgd.stands("in") | sgd.stands("void"))
    if may_be_accurate.any():
        why = f"it is unclear whether under SGD {within} at {sgd.at(may_be_accurate)}"
        return Finding("inconclusive", why, closest)

    rmsprop = evidence["rmsprop"]
    if accurate(rmsprop).any():
        where = rmsprop.at(accurate(rmsprop))
        why = f"under RMSprop {within} at {where}, and under SGD at no λ"
        return Finding("supported", why, closest)
    why = f"neither optimizer has a λ where {within}"
    return Finding("inconclusive", why, closest)


def sgd_control(evidence: Evidence) -> str:
    """The baseline, unless it has another optimizer."""
    if "sgd" in evidence.trials or "sgd" in evidence.not_applicable:
        return "sgd"
    return "baseline"


def accurate(trial: Trial) -> Array:
    """The λ that are out, with the interval of every door's mean near the truth."""
    low, high = statistics.t_interval(_relative_errors(trial))
    near = (low >= -ACCURATE_WITHIN) & (high <= ACCURATE_WITHIN)
    return np.asarray(trial.stands("out") & near.all(1))


def _relative_errors(trial: Trial) -> Array:
    """λ × door × seed. A door worth 0 is measured against the one of largest size."""
    sizes = np.abs(trial.true_values)
    sizes = np.where(sizes > 0, sizes, sizes.max())
    errors: Array = (trial.values - trial.true_values) / sizes
    return errors.swapaxes(1, 2)


def _closest(trial: Trial, errors: Array) -> Effect | None:
    """The error of the worst door, at the λ where that is least."""
    if trial.stands("void").all():
        return None
    distances = np.nan_to_num(np.abs(statistics.mean(errors)), nan=np.inf)
    distances[trial.stands("void")] = np.inf
    at = distances.max(1).argmin()
    name = f"SGD's least relative error of its worst door (λ = {trial.lambdas[at]:g})"
    return mean_effect(name, errors[at, distances[at].argmax()])


def zone_shifts(evidence: Evidence) -> Finding:
    """Does the zone's centre rise with each later peak, and fall with more episodes?"""
    names = (*LATER_PEAKS, "baseline", "longer")
    centres = {}
    for name in names:
        trial = evidence[name]
        if not trial.stands("in").any():
            raise Undefined(f"{name} has no clear zone, so that has no centre")
        centres[name] = float(centre(trial.lambdas, trial.zone))
    resampled = {name: _resampled_centres(evidence[name]) for name in names}

    shifts = []
    for lower, higher in (*pairwise(LATER_PEAKS), ("longer", "baseline")):
        rises = resampled[higher] - resampled[lower]
        low, high = np.nanpercentile(rises, [2.5, 97.5])
        name = "smallest of the four predicted shifts of the centre"
        shifts.append(Effect(name, centres[higher] - centres[lower], low, high))

    smallest = min(shifts, key=lambda shift: shift.value)
    by_peak = ", ".join(f"{centres[name]:.2f}" for name in LATER_PEAKS)
    why = (
        f"the zone's centre is at {by_peak} with the peak at steps 1 to 4, and goes "
        f"from {centres['baseline']:.2f} to {centres['longer']:.2f} with ten times "
        "the episodes"
    )
    if any(shift.high <= 0 for shift in shifts):
        return Finding("refuted", why, smallest)
    if all(shift.low > 0 for shift in shifts):
        return Finding("supported", why, smallest)
    return Finding("inconclusive", f"{why}; a shift's interval includes 0", smallest)


def _resampled_centres(trial: Trial) -> Array:
    """A bootstrap over seeds. Its draws are the same for all trials, so they pair."""
    seeds = trial.tally.seeds
    generator = np.random.default_rng(0)
    zones = []
    for _ in range(_RESAMPLES):
        drawn = trial.inverted[:, generator.integers(seeds, size=seeds)]
        zones.append(drawn.mean(1) > 0.5)
    return centre(trial.lambdas, np.array(zones))


def _largest_fraction(trial: Trial, among: Array) -> Effect | None:
    """None if no λ among those says anything."""
    telling = among & (~trial.stands("void") | trial.zone)
    if not telling.any():
        return None
    fractions = trial.tally.fraction
    low, high = trial.tally.interval
    at = np.where(telling, fractions, -1).argmax()
    name = f"largest inverted fraction (λ = {trial.lambdas[at]:g})"
    return Effect(name, fractions[at], low[at], high[at])


def _doubts(trial: Trial, among: Array) -> str:
    unsure = trial.stands("unsure") & among
    void = trial.stands("void") & among
    doubts = []
    if unsure.any():
        where = trial.at(unsure)
        doubts.append(f"it is unclear whether most seeds are inverted at {where}")
    if void.any():
        doubts.append(f"{VOID_MEANING} at {trial.at(void)}")
    return ", and ".join(doubts)
