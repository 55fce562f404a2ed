"""Run the controls, and decide each claim."""

from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path
from typing import Any

from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core.report import Report, write_whole
from tmpb_probe.probes.core.table import (
    Table,
    notable,
    plain,
    settings_text,
    with_interval,
)
from tmpb_probe.probes.paper.claims.catalogue import CLAIMS, Claim
from tmpb_probe.probes.paper.claims.evidence import Evidence
from tmpb_probe.probes.paper.claims.rules import Finding
from tmpb_probe.recording.reader import PathLike
from tmpb_probe.settings import command_line

FEWEST_SEEDS = 20


def verdict(
    *,
    seeds: int = 200,
    seed: int = 0,
    out: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    **settings: Any,
) -> "Verdict":
    """Put the paper's claims on trial. `lam` is where shocks are measured, and `out` names an HTML page."""
    from tmpb_probe.sweeps.run import workers

    with workers(jobs, scheduler, executor) as pool:
        result = Verdict(Evidence(settings, seeds, seed, pool))
    if out is not None:
        result.to_html(out)
    return result


def judge(claim: Claim, evidence: Evidence) -> Finding:
    """Whatever a claim's own rule says, too few seeds settle nothing, and no zone has no cause."""
    no_zone = claim.needs_zone and not evidence.zone.any()
    no_zone &= claim.test not in evidence.not_applicable  # that reason comes first
    try:
        finding = (
            Finding("inconclusive", "the baseline has no cell that is in")
            if no_zone
            else claim.decide(evidence)
        )
    except Undefined as reason:
        return Finding("inconclusive", str(reason))
    if evidence.baseline.seeds < FEWEST_SEEDS:
        return Finding(
            "inconclusive",
            f"a verdict needs {FEWEST_SEEDS} seeds or more",
            finding.effect,
        )
    return finding


class Verdict(Report):
    """`claims` maps each id to a dict with its verdict, effect, interval, reason, rule and scope."""

    name = "verdict"

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.settings, self.seeds = (
            evidence,
            evidence.settings.as_dict(),
            evidence.baseline.seeds,
        )
        self.horizon = evidence.horizon
        self.claims = {name: self._entry(claim) for name, claim in CLAIMS.items()}
        rows = [
            {"control": name, **row}
            for name, cells in evidence.controls.items()
            for row in cells.table().rows()
        ]
        self.tables = {"controls": Table.of_rows(rows), **self.horizon.tables}

    def _entry(self, claim: Claim) -> dict[str, Any]:
        finding, scope = judge(claim, self.evidence), ""
        with suppress(Undefined):
            scope = claim.scope(self.evidence).strip()
        name, value, low, high = finding.effect or (None, None, None, None)
        entry = {
            "verdict": finding.verdict,
            "claim": claim.statement,
            "test": claim.test,
        }
        effect = {
            "effect_name": name,
            "effect": plain(value),
            "interval": plain((low, high)),
        }
        return {
            **entry,
            **effect,
            "why": finding.why,
            "rule": claim.rule,
            "scope": scope,
        }

    def label(self) -> str:
        return f"{settings_text(notable(self.settings))}; {self.seeds} seeds"

    def heading(self) -> str:
        return f"verdict: {self.label()}"

    def command(self, name: str = "verdict", **options: Any) -> str:
        """Empty if the settings hold something that only Python can give."""
        if not (
            self.evidence.settings.task.from_command
            and isinstance(self.evidence.settings.model, str)
        ):
            return ""
        first = self.evidence.baseline.sweep.header["seed"]
        return command_line(
            name, self.settings | {"seed": first or None, "seeds": self.seeds} | options
        )

    @property
    def summary(self) -> str:
        verdicts = [entry["verdict"] for entry in self.claims.values()]
        counts = ", ".join(
            f"{verdicts.count(kind)} {kind}"
            for kind in ("supported", "refuted", "inconclusive")
        )
        lost = int(self.tables["controls"]["diverged"].sum())
        return f"Of {len(verdicts)} claims: {counts}. {lost:,} of the controls' runs diverged."

    def shown(self) -> list[Table | str]:
        rows, remarks = [], []
        for name, entry in self.claims.items():
            effect = with_interval(entry["effect"], entry["interval"], 3)
            row = {"id": name, "claim": entry["claim"], "test": entry["test"]}
            row |= {
                "effect [95%]": f"{entry['effect_name']}: {effect}"
                if entry["effect_name"]
                else effect
            }
            if entry["verdict"] == "inconclusive":
                rows.append(row | {"verdict": f"inconclusive: {entry['why']}"})
            else:
                rows.append(row | {"verdict": entry["verdict"]})
                remarks.append(f"{name}: {entry['why']}. {entry['scope']}")
        if skipped := self.evidence.not_applicable:
            remarks.append(
                f"Controls that are not applicable to this task: {', '.join(skipped)}."
            )
        return [Table.of_rows(rows), self.summary, "", *remarks]

    def main_table(self) -> Table:
        rows = [
            {
                "id": name,
                **entry,
                "low": entry["interval"][0],
                "high": entry["interval"][1],
            }
            for name, entry in self.claims.items()
        ]
        return Table.of_rows(
            [
                {name: cell for name, cell in row.items() if name != "interval"}
                for row in rows
            ]
        )

    def as_dict(self) -> dict[str, Any]:
        context = {
            "settings": self.settings,
            "seeds": self.seeds,
            "not_applicable": self.evidence.not_applicable,
        }
        return {
            "claims": self.claims,
            "summary": self.summary,
            **context,
            "controls": self.tables["controls"],
            "horizon": self.horizon.as_dict(),
        }

    def to_html(self, path: PathLike) -> None:
        """One page that needs no other file."""
        from tmpb_probe.probes.paper.claims.page import page

        write_whole(Path(path), page(self).encode())
