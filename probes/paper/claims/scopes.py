"""What a verdict does and does not say. Every number comes from the evidence."""

import numpy as np

from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.paper.claims.evidence import Evidence
from tmpb_probe.probes.paper.claims.wording import WORDS, capitalized
from tmpb_probe.probes.paper.claims.zone_rules import accurate


def zones(evidence: Evidence, *controls: str) -> str:
    """Where the zone is under each of those controls that applies."""
    sentences = [
        f"{capitalized(WORDS[name])}, {evidence[name].outcome()}."
        for name in controls
        if name in evidence.trials
    ]
    return " ".join(sentences)


def largest_fraction(evidence: Evidence, control: str) -> str:
    """The most seeds that a control inverts, at any λ where that is known."""
    trial = evidence[control]
    void = trial.stands("void")
    if void.all():
        return ""
    fractions = np.where(void, -1, trial.tally.fraction)
    at = fractions.argmax()
    where = "Over all λ"
    if void.any():
        where = f"Apart from {trial.at(void)}, where too many runs failed or tied"
    if not fractions[at]:
        return f"{where}, no seed is inverted."
    return (
        f"{where}, the most is {trial.tally.inverted[at]} of {trial.tally.seeds} "
        f"seeds, at λ = {trial.lambdas[at]:g}."
    )


def snapshot(evidence: Evidence, control: str) -> str:
    """Where the end of training hides an earlier inversion."""
    trial = evidence[control]
    if trial.course is None:
        return ""
    episodes = trial.course.episodes
    tally = trial.course.tally
    low, _ = tally.interval  # among so many looks, a bare majority may be noise
    passed = (low > 0.5) & trial.stands("out")[:, None]
    sentence = f"This is a snapshot after {episodes[-1]:,} episodes"
    if not passed.any():
        return f"{sentence}; later the zone may differ."
    fractions = np.where(passed, tally.fraction, 0)
    row, column = np.unravel_index(fractions.argmax(), fractions.shape)
    earlier = trial.at(passed.sum(1) > 0)
    return (
        f"{sentence}. Earlier, most seeds were inverted at {earlier} "
        f"({fractions[row, column]:.0%} at λ = {trial.lambdas[row]:g} after "
        f"{episodes[column]:,} episodes)."
    )


def largest_estimate(evidence: Evidence) -> str:
    """The peak door's highest mean estimate in the zone."""
    baseline = evidence.baseline
    estimates = statistics.mean(evidence.peak_values())
    at = np.where(baseline.zone, estimates, -np.inf).argmax()
    return (
        f"The estimate is highest at λ = {baseline.lambdas[at]:g}: {estimates[at]:.3g}."
    )


def matched_size(evidence: Evidence) -> str:
    """The peak's update beside the fair comparison."""
    ratio = statistics.mean(evidence.size_metric("shocks_peak_over_matched"))
    return (
        f"Over the run, a peak update is {ratio:.2f} times a steady one at the same "
        "step."
    )


def matched_exceeding(evidence: Evidence) -> str:
    """`single-update` with the roles of the doors swapped."""
    by_seed = evidence.size_metric("shocks_matched_exceeds_peak_episode")
    return (
        f"Conversely, {statistics.mean(by_seed):.1%} of the steady updates at the "
        "same step exceed a whole peak episode."
    )


def shock_sizes(evidence: Evidence) -> str:
    """The zone under other factors. Under 0 the peak's reward may go unlearned."""
    text = zones(evidence, "matched-times-0.25", "peak-times-4", "peak-times-0")
    if "peak-times-0" not in evidence.trials:
        return text
    estimates = evidence.peak_values("peak-times-0")[evidence.baseline.zone]
    if np.isnan(estimates).all():
        return text
    return (
        f"{text} That is no test if the reward goes unlearned: over the baseline's "
        f"zone the door is then valued at {np.nanmean(estimates):.3g}, for a true "
        f"{evidence.peak_truth:.3g}."
    )


def late_targets(evidence: Evidence) -> str:
    """What true targets do to the peak door's value, and a step later to the zone."""
    estimates = evidence.peak_values("late-targets")[evidence.baseline.zone]
    later = zones(evidence, "later-targets")
    if np.isnan(estimates).all():
        return later
    return (
        f"Over the baseline's zone the peak door is then valued at "
        f"{np.nanmean(estimates):.3g}, for a true {evidence.peak_truth:.3g}. {later}"
    )


def rmsprop_accuracy(evidence: Evidence) -> str:
    """Where RMSprop passes the test that SGD is put to."""
    trial = evidence["rmsprop"]
    return (
        f"RMSprop's mean estimates pass that test at {trial.at(accurate(trial))}. "
        "Single seeds may be further off."
    )


def early_weights(evidence: Evidence) -> str:
    """The weights of the first three rewards, beside the rational ones."""
    weights = evidence.step_weights()
    learned = ", ".join(f"{step.value:.2f}" for step in weights.steps[:3])
    rational = ", ".join(f"{weight:.2f}" for weight in weights.rational[:3])
    return (
        f"At the zone's centre the first rewards weigh {learned}, where {rational} "
        "is rational. This says nothing about people."
    )
