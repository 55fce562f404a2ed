"""The claims on trial. Each is declared with its test, its decision rule and its scope."""

from collections.abc import Callable
from typing import NamedTuple

from tmpb_probe.probes.paper.claims import rules, scopes
from tmpb_probe.probes.paper.claims.evidence import Evidence


class Claim(NamedTuple):
    statement: str
    test: str
    rule: str
    decide: Callable[[Evidence], rules.Finding]
    scope: Callable[[Evidence], str]
    needs_zone: bool = (
        True  # it is about the cause of the baseline's zone, so that zone must exist
    )


_HAS_ZONE = "Supported if some cell is in and λ = 0 and 1 are out; refuted if all are out, or an end is in."
_REMOVES = "Supported if the baseline's zone is all out under the control; refuted if a cell of it stays in."
_NEEDS = (
    "Refuted if the control has a cell that is in. Supported if it learned, the baseline's zone is all out "
    "under it, and no cell is in or unsure."
)
_ABOVE_ZERO = "Supported if the interval lies above 0; refuted if none of it does."

CLAIMS = {
    "zone": Claim(
        "The worse door wins at intermediate λ",
        "baseline",
        _HAS_ZONE,
        lambda e: rules.has_zone(e.baseline),
        lambda e: scopes.snapshot(e.baseline),
        needs_zone=False,
    ),
    "overestimation": Claim(
        "There, the peak door is overestimated",
        "baseline",
        _ABOVE_ZERO,
        rules.overestimates,
        scopes.largest_estimate,
    ),
    "rmsprop-removes": Claim(
        "RMSprop removes it",
        "rmsprop",
        _REMOVES,
        lambda e: rules.removes_zone(e, "rmsprop"),
        lambda e: (
            f"{scopes.largest(e, 'rmsprop')} The learning rate is the same, which is not the same step size."
        ),
    ),
    "peak-share": Claim(
        "The peak moves weights out of proportion",
        "share probe",
        _ABOVE_ZERO,
        rules.share_exceeds_steps,
        scopes.matched_size,
        needs_zone=False,
    ),
    "single-update": Claim(
        "One peak update can exceed a steady episode",
        "shocks probe",
        "Supported if it happens in any seed; refuted if it never does.",
        rules.one_update_exceeds,
        scopes.matched_exceeding,
        needs_zone=False,
    ),
    "traces-produce-it": Claim(
        "Eligibility traces produce it",
        "td-lambda",
        _HAS_ZONE,
        lambda e: rules.has_zone(e["td-lambda"]),
        lambda e: scopes.snapshot(e["td-lambda"]),
    ),
    "needs-large-steps": Claim(
        "It needs steps too large for SGD to absorb",
        "small-steps",
        _NEEDS,
        lambda e: rules.is_needed(e, "small-steps"),
        lambda e: (
            "This tests absolute size, not salience relative to other steps. "
            + scopes.zones(e, "clip-0.1", "clip-0.03")
        ),
    ),
    "global-scale-suffices": Claim(
        "One running gradient scale removes it",
        "rmsprop-global",
        _REMOVES,
        lambda e: rules.removes_zone(e, "rmsprop-global"),
        lambda e: (
            "Scaling each weight both damps shocks and undoes λᵗ; this test cannot tell those apart."
        ),
    ),
    "needs-sharing": Claim(
        "It needs weights shared between doors",
        "separate-networks",
        _NEEDS,
        lambda e: rules.is_needed(e, "separate-networks"),
        lambda e: (
            "Each network still shares weights across time. "
            + scopes.zones(e, "linear")
        ),
    ),
    "overestimation-needs-sharing": Claim(
        "Overestimation needs shared weights",
        "tabular",
        "Supported if the baseline overestimates and a table's interval passes the true value at no λ; "
        "refuted if it lies above it at some λ.",
        rules.table_never_overestimates,
        lambda e: (
            "A table can be inverted without overestimating. "
            + scopes.zones(e, "tabular")
        ),
    ),
    "needs-peak": Claim(
        "It needs a salient peak",
        "spread",
        _NEEDS,
        lambda e: rules.is_needed(e, "spread"),
        lambda e: (
            "Spread keeps the reward early, and flat does not. "
            + scopes.zones(e, "flat")
        ),
    ),
    "end-matters": Claim(
        "The end counts, as in the Peak-End rule",
        "no-end",
        "Supported if the zone's mean gap moves by over 10%; refuted if the interval lies within 10%.",
        rules.end_moves_gap,
        scopes.end_weight,
    ),
    "horizon": Claim(
        "A rival account: only the first steps are learned",
        "peak-at-1…4, longer",
        "Supported if the zone's centre rises with each later peak and falls under longer, every interval clear "
        "of 0; refuted if an interval lies wholly the other way.",
        rules.zone_shifts,
        lambda e: f"The account predicts only these two shifts. {e.horizon.summary}",
    ),
}
