"""What each verdict does and does not say. Every figure here is measured from the evidence at hand."""

import numpy as np

from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.preference import preferences
from tmpb_probe.probes.paper.claims.evidence import Cells, Evidence
from tmpb_probe.probes.paper.claims.rules import peak_errors


def zones(evidence: Evidence, *controls: str) -> str:
    sentences = []
    for name in filter(evidence.controls.__contains__, controls):
        cells = evidence[name]
        void = (
            f", and void at {cells.text(cells.are('void'))}"
            if cells.are("void").any()
            else ""
        )
        sentences.append(
            f"Under {name}, cells are in at {cells.text(cells.are('in'))}{void}."
        )
    return " ".join(sentences)


def largest(evidence: Evidence, control: str) -> str:
    cells = evidence[control]
    if not cells.fraction[at := cells.fraction.argmax()]:
        return f"Under {control} no seed is inverted at any λ."
    return f"Over all λ, {control} inverts at most {cells.fraction[at]:.0%} of the seeds, at λ = {cells.lambdas[at]:g}."


def snapshot(cells: Cells) -> str:
    """Where the end of the run hides an earlier inversion."""
    fractions = preferences(
        cells.sweep["checkpoint_value"], cells.sweep["true_value"][:, None, None]
    )[0].mean(1)
    episodes = cells.sweep["checkpoint_episode"][0]
    passed = (
        statistics.wilson(np.rint(fractions * cells.seeds), cells.seeds)[0] > 0.5
    ) & cells.are("out")[:, None]
    sentence = f"This is a snapshot after {episodes[-1]:,} episodes"
    if not passed.any():
        return f"{sentence}; no cell that is out now was in at an earlier checkpoint."
    row, column = np.unravel_index(
        np.where(passed, fractions, 0).argmax(), passed.shape
    )
    return (
        f"{sentence}: {cells.text(np.asarray(passed.any(1)))} is out now but was in earlier "
        f"({fractions[row, column]:.0%} at λ = {cells.lambdas[row]:g} after {episodes[column]:,} episodes)."
    )


def largest_estimate(evidence: Evidence) -> str:
    if not evidence.zone.any():
        return ""
    cells = evidence.baseline
    errors = statistics.mean(peak_errors(evidence, cells))
    at = np.where(evidence.zone, errors, -np.inf).argmax()
    truth = cells.sweep["true_value"][at, evidence.peak_door]
    return f"The estimate is highest at λ = {cells.lambdas[at]:g}: {truth + errors[at]:.3g}, for a true {truth:.3g}."


def matched_size(evidence: Evidence) -> str:
    ratio = statistics.mean(evidence.metric("shocks_peak_over_matched"))
    return f"Over the run, a peak update is {ratio:.2f} times a steady one at the same step."


def matched_exceeding(evidence: Evidence) -> str:
    fraction = statistics.mean(evidence.metric("shocks_matched_exceeds_peak_episode"))
    return f"Conversely, {fraction:.1%} of the steady updates at the same step exceed a whole peak episode."


def end_weight(evidence: Evidence) -> str:
    steps = len(evidence.settings.task.contents()[evidence.peak_door][1])
    return (
        f"The paper's loss gives the last step the weight λ^{steps - 1}."
        if evidence.settings.rule == "paper"
        else ""
    )
