"""The claims on trial. Each is declared with its test, decision rule and scope."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from tmpb_probe.probes.paper.claims import peak_rules, scopes, zone_rules
from tmpb_probe.probes.paper.claims.evidence import PROBED, WEIGHTING, Evidence
from tmpb_probe.probes.paper.claims.findings import Finding

EFFECT = "The effect"
CAUSE = "Its cause"
REMEDY = "The remedy"
PEOPLE = "The parallel with people"
GROUPS = (EFFECT, CAUSE, REMEDY, PEOPLE)


class About(Enum):
    """What must be there before a claim can be judged."""

    TASK = auto()  # a peak door that is worse than another
    ZONE = auto()  # also a zone in the baseline
    PEAK = auto()  # also that the door preferred there is the peak door


@dataclass(frozen=True)
class Claim:
    """`test` names the control, or the other source of evidence, that decides it."""

    group: str
    statement: str
    about: About
    test: str
    rule: str
    decide: Callable[[Evidence], Finding]
    scope: Callable[[Evidence], str]


_HAS_ZONE = (
    "Supported if some λ is in, and λ = 0 and 1 are out. Refuted if all are out, or "
    "an end is in."
)
_REMOVES = (
    "Supported if the baseline's zone is all out under the control. Refuted if a λ of "
    "it stays in."
)
_NEEDS = (
    "Refuted if any λ is in under the control. Supported if the control learned, and "
    "every λ is out but for ties outside the baseline's zone."
)


def _needs(
    statement: str, about: About, control: str, scope: Callable[[Evidence], str]
) -> Claim:
    """A claim that the effect needs something, which the control takes away."""

    def decide(evidence: Evidence) -> Finding:
        return zone_rules.is_needed(evidence, control)

    return Claim(CAUSE, statement, about, control, _NEEDS, decide, scope)


CLAIMS = {
    "zone": Claim(
        EFFECT,
        "The worse door wins at intermediate λ",
        About.TASK,
        test="baseline",
        rule=_HAS_ZONE,
        decide=lambda evidence: zone_rules.has_zone(evidence, "baseline"),
        scope=lambda evidence: scopes.snapshot(evidence, "baseline"),
    ),
    "overestimation": Claim(
        EFFECT,
        "There, the peak door is overestimated",
        About.PEAK,
        test="baseline",
        rule=(
            "Supported if the interval lies above the true value, and above the return "
            "of the first k steps for every k from 0. Refuted if none of it lies above "
            "the true value."
        ),
        decide=peak_rules.overestimates,
        scope=scopes.largest_estimate,
    ),
    "peak-share": Claim(
        EFFECT,
        "The peak moves weights out of proportion",
        About.PEAK,
        test=PROBED,
        rule="Supported if the interval lies above 0. Refuted if none of it does.",
        decide=peak_rules.share_exceeds_steps,
        scope=scopes.matched_size,
    ),
    "single-update": Claim(
        EFFECT,
        "One peak update can exceed a steady episode",
        About.PEAK,
        test=PROBED,
        rule="Supported if it happens in any seed. Refuted if it never does.",
        decide=peak_rules.one_update_exceeds,
        scope=scopes.matched_exceeding,
    ),
    "traces-produce-it": Claim(
        CAUSE,
        "Eligibility traces produce it",
        About.ZONE,
        test="td-lambda",
        rule=_HAS_ZONE,
        decide=lambda evidence: zone_rules.has_zone(evidence, "td-lambda"),
        scope=lambda evidence: scopes.snapshot(evidence, "td-lambda"),
    ),
    "needs-full-shock": _needs(
        "It needs the peak's update at full size",
        About.PEAK,
        "peak-times-0.25",
        scopes.shock_sizes,
    ),
    "needs-large-steps": _needs(
        "It needs steps too large for SGD to absorb",
        About.ZONE,
        "small-steps",
        lambda evidence: (
            "This tests absolute size, not salience beside other steps. "
            + scopes.zones(evidence, "clip-0.1", "clip-0.03")
        ),
    ),
    "needs-peak": _needs(
        "It needs a salient peak",
        About.PEAK,
        "spread",
        lambda evidence: (
            "That keeps the reward early. " + scopes.zones(evidence, "flat")
        ),
    ),
    "needs-sharing": _needs(
        "It needs weights shared between doors",
        About.ZONE,
        "separate-networks",
        lambda evidence: (
            "Each network still shares weights across time. "
            + scopes.zones(evidence, "linear")
        ),
    ),
    "overestimation-needs-sharing": Claim(
        CAUSE,
        "Overestimation needs shared weights",
        About.PEAK,
        test="tabular",
        rule=(
            "Supported if the baseline overestimates, and no part of a table's "
            "interval does at any λ. Refuted if all of it does at some λ."
        ),
        decide=peak_rules.table_never_overestimates,
        scope=lambda evidence: (
            "A table can be inverted without overestimating. "
            + scopes.zones(evidence, "tabular")
        ),
    ),
    "needs-late-targets": _needs(
        "A rival account: it needs bootstrapping from late states",
        About.PEAK,
        "late-targets",
        scopes.late_targets,
    ),
    "horizon": Claim(
        CAUSE,
        "A rival account: only the first steps are learned",
        About.PEAK,
        test="peak-at-1…4, longer",
        rule=(
            "Supported if the zone's centre rises with each later peak and falls under "
            "longer, with every interval clear of 0. Refuted if no part of some "
            "interval lies the predicted way."
        ),
        decide=zone_rules.zone_shifts,
        scope=lambda evidence: (
            "The account predicts these two shifts, and not the overestimation."
        ),
    ),
    "rmsprop-removes": Claim(
        REMEDY,
        "RMSprop removes it",
        About.ZONE,
        test="rmsprop",
        rule=_REMOVES,
        decide=lambda evidence: zone_rules.removes_zone(evidence, "rmsprop"),
        scope=lambda evidence: (
            scopes.largest_fraction(evidence, "rmsprop")
            + " The learning rate is the same, which is not the same step size."
        ),
    ),
    "rmsprop-damps-shocks": Claim(
        REMEDY,
        "RMSprop removes it by damping",
        About.ZONE,
        test="rmsprop-shrinks",
        rule=f"Judged only if RMSprop removes it. {_REMOVES}",
        decide=zone_rules.damping_removes_zone,
        scope=lambda evidence: scopes.zones(evidence, "rmsprop-enlarges"),
    ),
    "global-scale-suffices": Claim(
        REMEDY,
        "One running gradient scale removes it",
        About.ZONE,
        test="rmsprop-global",
        rule=_REMOVES,
        decide=lambda evidence: zone_rules.removes_zone(evidence, "rmsprop-global"),
        scope=lambda evidence: f"In all, {evidence['rmsprop-global'].outcome()}.",
    ),
    "adaptive-is-necessary": Claim(
        REMEDY,
        "Rational values need an adaptive optimizer",
        About.TASK,
        test="sgd, rmsprop",
        rule=(
            "Refuted if under SGD some λ is out, with the interval of every door's "
            f"mean within {zone_rules.ACCURATE_WITHIN:.0%} of its true value. "
            "Supported if RMSprop has such a λ, and SGD clearly has none."
        ),
        decide=zone_rules.needs_adaptive_optimizer,
        scope=scopes.rmsprop_accuracy,
    ),
    "end-matters": Claim(
        PEOPLE,
        "The end counts extra, as in the Peak-End rule",
        About.PEAK,
        test="no-end",
        rule=(
            f"Supported if the interval lies above {peak_rules.END_MATTERS_FROM}; a "
            "perfect learner gives 1. Refuted if none of it does."
        ),
        decide=peak_rules.end_moves_gap,
        scope=lambda evidence: scopes.zones(evidence, "no-end"),
    ),
    "peak-end-weighting": Claim(
        PEOPLE,
        "The learner weighs peak and end extra",
        About.PEAK,
        test=WEIGHTING,
        rule=(
            "Supported if both intervals lie above the rational weights. Refuted if "
            "neither does."
        ),
        decide=peak_rules.weighs_peak_and_end,
        scope=scopes.early_weights,
    ),
}
