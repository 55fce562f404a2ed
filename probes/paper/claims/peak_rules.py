"""The decision rules that ask about the peak door's value, updates and rewards."""

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.preference import VOID_FRACTION
from tmpb_probe.probes.paper.claims.evidence import Evidence
from tmpb_probe.probes.paper.claims.findings import Effect, Finding, mean_effect

END_MATTERS_FROM = 1.1  # the learned gap's move over the true gap's
_ROUNDING = 1e-9


def overestimates(evidence: Evidence) -> Finding:
    """Over the zone, is the peak door valued above anything that its rewards add to?"""
    truth = evidence.peak_truth
    estimates = statistics.mean(evidence.peak_values()[evidence.baseline.zone].T)
    name = "peak door's estimate − true value, over the zone"
    effect = mean_effect(name, estimates - truth)
    rounding = _ROUNDING * abs(truth)
    why = (
        f"over the zone it is valued at {truth + effect.value:.3g}, "
        f"for a true {truth:.3g}"
    )
    if effect.high <= rounding:
        return Finding("refuted", why, effect)
    if effect.low > evidence.best_prefix - truth + rounding:
        return Finding("supported", why, effect)
    if effect.low > rounding:
        why += (
            "; a learner that has yet to learn the negative rewards may give "
            f"{evidence.best_prefix:.3g}"
        )
        return Finding("inconclusive", why, effect)
    return Finding("inconclusive", f"{why}, which the interval includes", effect)


def table_never_overestimates(evidence: Evidence) -> Finding:
    """If the baseline overestimates, does a table at no λ?"""
    table = evidence["tabular"]
    if overestimates(evidence).verdict != "supported":
        raise Undefined("the baseline is not shown to overestimate")
    excess = evidence.peak_values("tabular") - evidence.best_prefix
    low, high = statistics.t_interval(excess)
    rounding = _ROUNDING * max(abs(evidence.peak_truth), evidence.best_prefix)
    sound = table.tally.failed / table.tally.seeds <= VOID_FRACTION
    above = sound & (low > rounding)
    not_above = sound & (high <= rounding)

    effect = None
    if sound.any():
        at = np.where(sound, statistics.mean(excess), -np.inf).argmax()
        name = f"a table's largest overestimate (λ = {table.lambdas[at]:g})"
        effect = mean_effect(name, excess[at])
    if above.any():
        why = f"a table overestimates at {table.at(above)}"
        return Finding("refuted", why, effect)
    if not_above.all():
        return Finding("supported", "a table overestimates at no λ", effect)
    why = f"it is unclear whether a table overestimates at {table.at(~not_above)}"
    return Finding("inconclusive", why, effect)


def share_exceeds_steps(evidence: Evidence) -> Finding:
    """Do peaks make more of the summed update size than of the steps?"""
    share = _from_most_runs(evidence, "share_peak_share")
    steps = evidence.size_metric("share_peak_step_fraction")
    steps = np.where(np.isnan(share), np.nan, steps)
    name = f"peak share − its fraction of steps (λ = {evidence.lam:g})"
    effect = mean_effect(name, share - steps)
    why = (
        f"peaks make {statistics.mean(share):.1%} of the summed update size in "
        f"{statistics.mean(steps):.1%} of the steps"
    )
    if effect.high <= _ROUNDING:
        return Finding("refuted", why, effect)
    if effect.low > _ROUNDING:
        return Finding("supported", why, effect)
    return Finding("inconclusive", f"{why}, which may be chance", effect)


def one_update_exceeds(evidence: Evidence) -> Finding:
    """Is a peak's update ever larger than a steady episode's updates together?"""
    fractions = _from_most_runs(evidence, "shocks_exceeds_steady_episode")
    name = f"fraction of peak updates that do (λ = {evidence.lam:g})"
    effect = mean_effect(name, fractions)
    seeds = (fractions > 0).sum()
    if not seeds:
        return Finding("refuted", "it happens in no seed", effect)
    why = (
        f"{effect.value:.1%} of them do, in {seeds} of "
        f"{np.isfinite(fractions).sum()} seeds"
    )
    return Finding("supported", why, effect)


def _from_most_runs(evidence: Evidence, metric: str) -> Array:
    values = evidence.size_metric(metric)
    missing = np.isnan(values).mean()
    if missing > VOID_FRACTION:
        raise Undefined(
            f"{missing:.0%} of the runs at λ = {evidence.lam:g} diverged, collapsed "
            "or lack the steps it needs"
        )
    return values


def end_moves_gap(evidence: Evidence) -> Finding:
    """Does the end reward move the learned gap more than it moves the true one?"""
    baseline = evidence.baseline
    no_end = evidence["no-end"]
    true_move = _gap(evidence, baseline.true_values - no_end.true_values)
    if not true_move:
        raise Undefined("the end reward adds nothing to the true value")
    moves = _gap(evidence, baseline.values - no_end.values)[baseline.zone]
    if np.isnan(moves).mean() > VOID_FRACTION:
        raise Undefined("too many of the zone's runs diverged or collapsed")
    learned_move = statistics.mean(moves.T)
    name = "the learned gap's move over the true gap's"
    effect = mean_effect(name, learned_move / true_move)
    why = (
        f"the end reward adds {true_move:.3g} to the true gap between the doors, "
        f"and {statistics.mean(learned_move):.3g} to the learned one"
    )
    if effect.high <= END_MATTERS_FROM:
        return Finding("refuted", why, effect)
    if effect.low > END_MATTERS_FROM:
        return Finding("supported", why, effect)
    why += f"; the interval of their ratio includes {END_MATTERS_FROM}"
    return Finding("inconclusive", why, effect)


def _gap(evidence: Evidence, values: Array) -> Array:
    contrast = evidence.contrast
    return np.asarray(values[..., contrast.peak] - values[..., contrast.other])


def weighs_peak_and_end(evidence: Evidence) -> Finding:
    """Do the largest reward and the last one count for more than they should?"""
    weights = evidence.step_weights()
    peak = weights.peak
    if peak is None:
        raise Undefined("the peak door has one step, which is both its peak and end")
    end = weights.steps[-1]
    rational = weights.rational[-1]
    extra = [peak.low > _ROUNDING, end.low > rational + _ROUNDING]

    effect = Effect("extra weight of the largest reward", peak.value, *peak.interval)
    why = (
        f"the largest reward gets an extra weight of {peak.text()}, and the last a "
        f"weight of {end.text()} where {rational:.2f} is rational"
    )
    if all(extra):
        return Finding("supported", why, effect)
    if any(extra):
        return Finding("inconclusive", f"{why}; only one of them is extra", effect)
    return Finding("refuted", why, effect)
