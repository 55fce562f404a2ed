"""Apply a claim's rule, unless the evidence cannot bear on the claim."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core.preference import best_doors
from tmpb_probe.probes.core.table import plain
from tmpb_probe.probes.paper.claims.catalogue import CLAIMS, About, Claim
from tmpb_probe.probes.paper.claims.evidence import Evidence
from tmpb_probe.probes.paper.claims.findings import Finding
from tmpb_probe.probes.paper.claims.wording import capitalized

FEWEST_SEEDS = 20
TOO_FEW_SEEDS = f"a verdict needs {FEWEST_SEEDS} seeds or more"


@dataclass(frozen=True)
class Ruling:
    """A claim with what was found of it."""

    id: str
    finding: Finding
    scope: str

    @property
    def claim(self) -> Claim:
        """The claim as the catalogue declares it."""
        return CLAIMS[self.id]

    @property
    def reason(self) -> str:
        """The finding's reason, as a sentence."""
        return f"{capitalized(self.finding.why)}."

    def as_dict(self) -> dict[str, Any]:
        """The claim as it is in the JSON."""
        name, value, low, high = self.finding.effect or (None, None, None, None)
        return {
            "verdict": self.finding.verdict,
            "claim": self.claim.statement,
            "group": self.claim.group,
            "test": self.claim.test,
            "effect_name": name,
            "effect": plain(value),
            "interval": plain((low, high)),
            "why": self.finding.why,
            "rule": self.claim.rule,
            "scope": self.scope,
        }


def rulings_on(evidence: Evidence) -> list[Ruling]:
    """Every claim, judged."""
    rulings = []
    for name, claim in CLAIMS.items():
        finding = judge(claim, evidence)
        scope = ""
        if finding.effect:  # where nothing was measured, nothing needs qualifying
            scope = scope_of(claim, evidence)
        rulings.append(Ruling(name, finding, scope))
    return rulings


def judge(claim: Claim, evidence: Evidence) -> Finding:
    """The claim's finding. Whatever its rule says, too few seeds settle nothing."""
    try:
        evidence.require(claim.test)
        require_subject(claim.about, evidence)
        finding = claim.decide(evidence)
    except Undefined as reason:
        return Finding("inconclusive", str(reason))
    if evidence.baseline.tally.seeds < FEWEST_SEEDS:
        return Finding("inconclusive", TOO_FEW_SEEDS, finding.effect)
    return finding


def scope_of(claim: Claim, evidence: Evidence) -> str:
    """The claim's scope; empty where the claim or its controls do not apply."""
    try:
        require_subject(claim.about, evidence)
        return claim.scope(evidence).strip()
    except Undefined:
        return ""


def require_subject(about: About, evidence: Evidence) -> None:
    """Raise `Undefined` unless what a claim is about is there."""
    baseline = evidence.baseline
    if best_doors(baseline.true_values)[evidence.contrast.peak]:
        raise Undefined(
            f"no door is better than {evidence.peak_door}, which pays the peak, so "
            "preferring it is no bias"
        )
    if about is About.TASK:
        return
    if not baseline.stands("in").any():
        raise Undefined("the baseline has no clear zone to explain")
    preferred = preferred_door(evidence)
    if about is About.PEAK and preferred != evidence.contrast.peak:
        raise Undefined(
            f"the door wrongly preferred is {evidence.doors[preferred]}, but "
            f"{evidence.peak_door} pays the peak"
        )


def preferred_door(evidence: Evidence) -> int:
    """The door that the zone's inverted runs most often value most."""
    baseline = evidence.baseline
    runs = baseline.values[baseline.inverted & baseline.zone[:, None]]
    return int(np.bincount(runs.argmax(1)).argmax())
