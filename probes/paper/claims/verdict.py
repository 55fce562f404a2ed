"""Run the controls, and decide each claim."""

from concurrent.futures import Executor
from pathlib import Path
from typing import Any, Unpack

from tmpb_probe.keywords import SettingKeywords, shows_settings
from tmpb_probe.probes.core.report import (
    Heading,
    Item,
    Part,
    Report,
    refuse_hdf5,
    write_whole,
)
from tmpb_probe.probes.core.table import Table, notable, settings_text
from tmpb_probe.probes.paper.claims.catalogue import GROUPS
from tmpb_probe.probes.paper.claims.evidence import Trial
from tmpb_probe.probes.paper.claims.gathering import Gathered, gather
from tmpb_probe.probes.paper.claims.judging import Ruling, rulings_on
from tmpb_probe.probes.paper.claims.page import page
from tmpb_probe.probes.paper.claims.story import opening
from tmpb_probe.recording.publish import check_target
from tmpb_probe.recording.reader import PathLike


@shows_settings
def verdict(
    *,
    seeds: int = 200,
    seed: int = 0,
    out: PathLike | None = None,
    resume: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    **settings: Unpack[SettingKeywords],
) -> "Verdict":
    """Put the paper's claims on trial. `lam` is where update sizes are measured.

    `out` names an HTML page. Finished work is kept in a hidden folder beside it, or
    beside the path `resume`, so that the same call goes on after an interruption.
    """
    from tmpb_probe.sweeps.runner import Runner

    if out is not None:
        check_target(Path(out))
        refuse_hdf5(Path(out))
    kept_beside = resume or out
    folder = Path(kept_beside) if kept_beside else None
    with Runner(jobs, scheduler, executor, resume=folder) as runner:
        result = Verdict(gather(settings, seeds, seed, runner))
        if out is not None:
            result.to_html(out)
    return result


class Verdict(Report):
    """`claims` maps each id to a dict, as in the JSON. `sentences` sum them up."""

    name = "verdict"

    def __init__(self, gathered: Gathered) -> None:
        self._gathered = gathered
        self.evidence = gathered.evidence
        self.horizon = gathered.horizon
        self.weighting = gathered.weighting
        self.settings = gathered.settings.as_dict()
        self.seeds = self.evidence.baseline.tally.seeds

        self.rulings = rulings_on(self.evidence)
        self.claims = {ruling.id: ruling.as_dict() for ruling in self.rulings}
        findings = {ruling.id: ruling.finding for ruling in self.rulings}
        self.sentences = opening(self.evidence, findings)
        rows = [
            {"control": name, **row}
            for name, trial in self.evidence.trials.items()
            for row in _table(trial).rows()
        ]
        self.tables = {"controls": Table.of_rows(rows)}
        if self.horizon:
            self.tables |= self.horizon.tables

    def label(self) -> str:
        """The settings, and the number of seeds."""
        return f"{settings_text(notable(self.settings))}; {self.seeds} seeds"

    def heading(self) -> str:
        return f"verdict: {self.label()}"

    @property
    def summary(self) -> str:
        """The opening sentences, as one paragraph."""
        return " ".join(self.sentences)

    def shown(self) -> list[Part]:
        parts: list[Part] = [Item(f"- {sentence}") for sentence in self.sentences]
        for group in GROUPS:
            parts.append(Heading(group))
            for ruling in self.rulings:
                if ruling.claim.group == group:
                    parts += self._shown_claim(ruling)
        parts.append("")
        if self.evidence.not_applicable:
            skipped = ", ".join(self.evidence.not_applicable)
            parts.append(f"Not applicable here: {skipped}.")
        parts.append(
            "Intervals and decision rules are in --json, and in the page of --out."
        )
        return parts

    def _shown_claim(self, ruling: Ruling) -> list[Part]:
        outcome = ruling.finding.verdict.upper()
        parts: list[Part] = [Item(f"{outcome}: {ruling.claim.statement} ({ruling.id})")]
        # What stands in the way of many claims at once has been said at the top.
        if f"judged: {ruling.finding.why}" not in self.summary:
            parts.append(Item(f"- {ruling.reason}", depth=1))
        if ruling.scope:
            parts.append(Item(f"- {ruling.scope}", depth=1))
        return parts

    def main_table(self) -> Table:
        rows = []
        for name, entry in self.claims.items():
            row = {"id": name, **entry}
            row["low"], row["high"] = row.pop("interval")
            rows.append(row)
        return Table.of_rows(rows)

    def as_dict(self) -> dict[str, Any]:
        return {
            "claims": self.claims,
            "summary": self.summary,
            "settings": self.settings,
            "seeds": self.seeds,
            "not_applicable": self.evidence.not_applicable,
            "controls": self.tables["controls"],
            "horizon": self.horizon and self.horizon.as_dict(),
            "weighting": self.weighting and self.weighting.as_dict(),
        }

    def to_html(self, path: PathLike) -> None:
        """Write one page that needs no other file."""
        html = page(self._gathered, self.rulings, self.sentences, self.figure_url())
        write_whole(Path(path), html.encode())


def _table(trial: Trial) -> Table:
    columns = trial.tally.columns() | {"standing": trial.standing}
    return Table({"lambda": trial.lambdas}, columns)
