"""The plain sentences that open a verdict. Each is made from the findings."""

from collections.abc import Mapping

import numpy as np

from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.paper.claims import scopes, zone_rules
from tmpb_probe.probes.paper.claims.catalogue import CLAIMS, About
from tmpb_probe.probes.paper.claims.evidence import Evidence
from tmpb_probe.probes.paper.claims.findings import OUTCOMES, Finding, Outcome
from tmpb_probe.probes.paper.claims.judging import (
    FEWEST_SEEDS,
    TOO_FEW_SEEDS,
    preferred_door,
    require_subject,
)
from tmpb_probe.probes.paper.claims.wording import WORDS, capitalized

Findings = Mapping[str, Finding]

_NEEDS = (
    "needs-full-shock",
    "needs-large-steps",
    "needs-peak",
    "needs-sharing",
    "needs-late-targets",
)


def opening(evidence: Evidence, findings: Findings) -> list[str]:
    """The effect, its cause, the remedy and the parallel, as far as they are known."""
    sentences = [
        _effect(evidence),
        _obstacle(evidence),
        _needs(findings, "refuted", "The preference remains {}."),
        _needs(findings, "supported", "The preference vanishes {}."),
        _remedy(evidence, findings),
        _plain_sgd(findings),
        _people(evidence, findings),
        _counts(evidence, findings),
    ]
    return [sentence for sentence in sentences if sentence]


def _effect(evidence: Evidence) -> str:
    baseline = evidence.baseline
    if not baseline.zone.any():
        most = scopes.largest_fraction(evidence, "baseline")
        return f"{capitalized(baseline.outcome())}. {most}".strip()
    truth = baseline.true_values
    worse = preferred_door(evidence)
    best = truth.argmax()
    estimates = statistics.mean(baseline.values.swapaxes(1, 2))
    lead = estimates[:, worse] - estimates[:, best]
    at = np.where(baseline.zone, lead, -np.inf).argmax()
    return (
        f"Most seeds are inverted at {baseline.at(baseline.zone)}: they prefer the "
        f"worse door {evidence.doors[worse]}. At λ = {baseline.lambdas[at]:g} its "
        f"mean estimate is {estimates[at, worse]:.3g} for a true {truth[worse]:.3g}, "
        f"and that of {evidence.doors[best]} is {estimates[at, best]:.3g} for a true "
        f"{truth[best]:.3g}."
    )


def _obstacle(evidence: Evidence) -> str:
    """Why many claims at once cannot be judged, if that is so."""
    if evidence.baseline.tally.seeds < FEWEST_SEEDS:
        return f"No claim is judged: {TOO_FEW_SEEDS}."
    subjects = {
        About.TASK: "No claim is judged",
        About.ZONE: "Few claims can be judged",
        About.PEAK: "No claim about the peak is judged",
    }
    for about, consequence in subjects.items():
        try:
            require_subject(about, evidence)
        except Undefined as reason:
            return f"{consequence}: {reason}."
    return ""


def _needs(findings: Findings, outcome: Outcome, sentence: str) -> str:
    controls = [
        WORDS[CLAIMS[name].test] for name in _NEEDS if findings[name].verdict == outcome
    ]
    if not controls:
        return ""
    if len(controls) == 1:
        return sentence.format(controls[0])
    return sentence.format(f"{', '.join(controls[:-1])}, and {controls[-1]}")


def _remedy(evidence: Evidence, findings: Findings) -> str:
    removes = findings["rmsprop-removes"].verdict
    if removes == "inconclusive":
        return ""
    if removes == "refuted":
        return "RMSprop does not remove it."

    shrinking = findings["rmsprop-damps-shocks"].verdict
    if shrinking == "inconclusive" or "rmsprop-enlarges" not in evidence.trials:
        return "RMSprop removes it."
    enlarging = zone_rules.removes_zone(evidence, "rmsprop-enlarges").verdict
    enough = {"supported": "is", "refuted": "is not", "inconclusive": "may be"}
    return (
        f"RMSprop removes it. For that, shrinking SGD's steps {enough[shrinking]} "
        f"enough, and enlarging them {enough[enlarging]} enough."
    )


def _plain_sgd(findings: Findings) -> str:
    finding = findings["adaptive-is-necessary"]
    if finding.verdict == "inconclusive":
        return ""
    return f"{capitalized(finding.why)}."


def _people(evidence: Evidence, findings: Findings) -> str:
    verdict = findings["peak-end-weighting"].verdict
    if verdict == "inconclusive":
        return ""
    if verdict == "supported":
        return (
            "The learner weighs the peak and the end extra, as the Peak-End rule does."
        )
    weights = evidence.step_weights()
    step = weights.heaviest
    return (
        "Unlike the Peak-End rule, the learner shows no extra weight for peak or end: "
        f"in the zone, step {step + 1} counts most, with a weight of "
        f"{weights.steps[step].value:.2f} where {weights.rational[step]:.2f} is "
        "rational."
    )


def _counts(evidence: Evidence, findings: Findings) -> str:
    verdicts = [finding.verdict for finding in findings.values()]
    counts = ", ".join(f"{verdicts.count(kind)} {kind}" for kind in OUTCOMES)
    sentence = f"Of {len(verdicts)} claims: {counts}."
    tallies = [trial.tally for trial in evidence.trials.values()]
    diverged = sum(tally.diverged.sum() for tally in tallies)
    collapsed = sum(tally.collapsed.sum() for tally in tallies)
    if diverged or collapsed:
        runs = sum(tally.seeds * tally.diverged.size for tally in tallies)
        sentence += (
            f" Of the controls' {runs:,} runs, {diverged:,} diverged and "
            f"{collapsed:,} collapsed."
        )
    return sentence
