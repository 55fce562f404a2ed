"""The numbers in a verdict's scopes and opening sentences are the evidence's."""

from dataclasses import replace

import numpy as np
import pytest
from paper.planted_evidence import NONE, SEEDS, ZONE, evidence, scatter, trial, weights
from paper.planted_evidence import with_values as valued

from tmpb_probe.probes.core.preference import Tally
from tmpb_probe.probes.paper.claims.catalogue import CLAIMS
from tmpb_probe.probes.paper.claims.evidence import PROBED, Course
from tmpb_probe.probes.paper.claims.gathering import CONTROLS
from tmpb_probe.probes.paper.claims.judging import rulings_on, scope_of
from tmpb_probe.probes.paper.claims.story import opening


def with_course(base, inverted_early):
    inverted = np.column_stack([inverted_early, base.tally.inverted])
    none = np.zeros_like(inverted)
    tally = Tally(SEEDS, inverted, none, none, none)
    return replace(base, course=Course(np.array([500, 2000]), tally))


SCOPES = [
    (
        "zone",
        evidence({"baseline": with_course(trial(ZONE), (55, 99, 0, 70, 80))}),
        ["after 2,000 episodes", "at λ = 0.75–1 (80% at λ = 1 after 500 episodes)"],
    ),
    (
        "overestimation",
        evidence({"baseline": valued(trial(), peak=[[0], [20], [25], [0], [0]])}),
        ["highest at λ = 0.5: 25."],
    ),
    (
        "peak-share",
        evidence(sizes={"shocks_peak_over_matched": scatter(1.25, 0.5)}),
        ["is 1.25 times"],
    ),
    (
        "single-update",
        evidence(sizes={"shocks_matched_exceeds_peak_episode": scatter(0.07, 0.01)}),
        ["7.0% of the steady"],
    ),
    (
        "needs-full-shock",
        evidence(
            {
                "matched-times-0.25": trial((0, 0, 100, 100, 0)),
                "peak-times-4": trial((100, 0, 100, 0, 0)),
                "peak-times-0": valued(trial(), peak=[[9], [1], [2], [9], [9]]),
            }
        ),
        ["at λ = 0.5–0.75.", "at λ = 0, 0.5.", "at no λ are", "valued at 1.5,"],
    ),
    (
        "needs-late-targets",
        evidence(
            {
                "late-targets": trial(off=0.5),
                "later-targets": trial((0, 51, 50, 0, 0)),
            }
        ),
        [
            "valued at 12.5, for a true 12.",
            "later, most seeds are inverted at λ = 0.25.",
        ],
    ),
    (
        "needs-sharing",
        evidence({"linear": trial(failed=(0, 0, 0, 100, 100))}),
        ["(but at λ = 0.75–1 over 10% of the runs diverged"],
    ),
    (
        "rmsprop-removes",
        evidence({"rmsprop": trial((46, 3, 0, 0, 0))}),
        ["Over all λ, the most is 46 of 100 seeds, at λ = 0."],
    ),
    (
        "rmsprop-removes",
        evidence({"rmsprop": trial(failed=(0, 0, 0, 0, 100))}),
        ["Apart from λ = 1, where too many runs failed or tied, no seed"],
    ),
    (
        "rmsprop-damps-shocks",
        evidence({"rmsprop-enlarges": trial((0, 0, 0, 99, 0))}),
        ["enlarges SGD's steps, most seeds are inverted at λ = 0.75."],
    ),
    (
        "adaptive-is-necessary",
        evidence({"rmsprop": trial((9, 9, 9, 0, 0))}),
        ["at λ = 0.75–1."],
    ),
    (
        "peak-end-weighting",
        evidence(weights=weights(peak=0, end=0.2)),
        ["weigh 1.50, 2.50, 0.20, where 1.00, 0.90, 0.81 is rational"],
    ),
]


@pytest.mark.parametrize(("name", "planted", "phrases"), SCOPES)
def test_a_scope_gives_the_planted_numbers(name, planted, phrases):
    scope = scope_of(CLAIMS[name], planted)
    assert [phrase for phrase in phrases if phrase not in scope] == []


def test_runs_that_all_failed_are_not_said_to_be_uninverted():
    planted = evidence({"rmsprop": trial(failed=(100,) * 5)})
    assert "no seed" not in scope_of(CLAIMS["rmsprop-removes"], planted)


def story(rest, trials, **fields):
    """The opening, where each control that `trials` leaves out is like `rest`."""
    others = {name: trial(rest) for name in CONTROLS[1:] if name != "sgd"}
    planted = evidence(others | trials, not_applicable={PROBED: "none"}, **fields)
    findings = {ruling.id: ruling.finding for ruling in rulings_on(planted)}
    return " ".join(opening(planted, findings))


def test_the_opening_follows_the_findings():
    removing = ("late-targets", "rmsprop", "rmsprop-enlarges")
    ours = story(
        ZONE,
        {name: trial(NONE) for name in removing},
        weights=weights(peak=-0.3, end=0.1),
    )
    assert ours.startswith(
        "Most seeds are inverted at λ = 0.25–0.5: they prefer the worse door spiky. "
        "At λ = 0.25 its mean estimate is 30 for a true 12, and that of calm is 16 for "
        "a true 16. The preference remains with"
    )
    assert "vanishes when the steps from the peak on bootstrap" in ours
    assert "shrinking SGD's steps is not enough, and enlarging them is enough" in ours
    assert "no extra weight for peak or end: in the zone, step 2 counts most" in ours

    theirs = story(
        NONE,
        {name: trial(ZONE) for name in ("late-targets", "rmsprop-enlarges")},
        weights=weights(peak=0.3, end=1),
    )
    assert "remains when the steps from the peak on" in theirs
    assert "vanishes with the peak's update at a quarter" in theirs
    assert "shrinking SGD's steps is enough, and enlarging them is not" in theirs
    assert "weighs the peak and the end extra" in theirs


def test_the_opening_says_why_nothing_is_judged():
    no_zone = story(NONE, {"baseline": trial(NONE)})
    assert "Few claims can be judged: the baseline has no clear zone" in no_zone
    assert "vanishes" not in no_zone

    failed = story(NONE, {"baseline": trial(failed=(100,) * 5)})
    assert failed.startswith("At every λ over 10% of the runs diverged")
    assert "500 diverged" in failed
