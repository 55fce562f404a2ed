"""Every claim comes out in all three ways on planted evidence."""

from dataclasses import replace

import numpy as np
import pytest
from paper.planted_evidence import (
    NONE,
    PEAK,
    SEEDS,
    STEADY,
    UNSURE,
    ZONE,
    evidence,
    scatter,
    trial,
    weights,
    with_values,
)

from tmpb_probe.probes.paper.claims.catalogue import CLAIMS, About
from tmpb_probe.probes.paper.claims.findings import OUTCOMES
from tmpb_probe.probes.paper.claims.judging import judge, scope_of
from tmpb_probe.tasks.facts import Contrast

YES, NO, OPEN = OUTCOMES


def under(control, *inverted, **how):
    return evidence({control: trial(*inverted, **how)})


def zone_cases(control):
    yield YES, under(control, (0, 60, 0, 0, 0))
    yield OPEN, under(control, (0, 59, 0, 0, 0))
    yield OPEN, under(control, (0, 41, 0, 0, 0))
    yield NO, under(control, (0, 40, 0, 0, 0))
    yield NO, under(control, (90, 90, 0, 0, 0))
    yield NO, under(control, (0, 0, 0, 90, 90))
    yield OPEN, under(control, (50, 90, 0, 0, 0))
    yield OPEN, under(control, (0, 90, 0, 0, 50))
    yield NO, under(control, failed=(0, 0, 10, 0, 0))
    yield OPEN, under(control, failed=(0, 0, 11, 0, 0))
    yield OPEN, under(control, failed=(100,) * 5)
    yield YES, under(control, (0, 80, 0, 0, 0), failed=(0, 20, 0, 0, 0))


def removal_cases(control, **others):
    def case(*inverted, **how):
        return evidence({control: trial(*inverted, **how), **others})

    yield YES, case(NONE)
    yield YES, case((100, 40, 0, 0, 0))
    yield NO, case((0, 0, 60, 0, 0))
    yield OPEN, case((0, 0, 50, 0, 0))
    yield OPEN, case(failed=(0, 0, 100, 0, 0))


def need_cases(control):
    yield YES, under(control, NONE)
    yield NO, under(control, (0, 0, 0, 60, 0))
    yield OPEN, under(control, (0, 0, 0, 50, 0))
    yield OPEN, under(control, learned=False)
    yield OPEN, under(control, failed=(0, 0, 0, 100, 0))
    yield YES, under(control, tied=(100, 0, 0, 0, 0))
    yield OPEN, under(control, tied=(0, 100, 0, 0, 0))


def valued(peak, truth=(STEADY, PEAK), best_prefix=PEAK, table=None):
    """The zone's runs value the peak door at `peak`, and the other door below it."""
    inside = np.array(ZONE)[:, None] > 0
    baseline = with_values(
        trial(), np.where(inside, -99, 99), peak + np.zeros(SEEDS), truth
    )
    trials = {"baseline": baseline}
    if table is not None:
        trials["tabular"] = with_values(trial(), peak=table, true_values=truth)
    return evidence(trials, best_prefix=best_prefix)


def overestimation_cases():
    yield YES, valued(scatter(13, 1))
    yield OPEN, valued(scatter(12, 1))
    yield NO, valued(scatter(11, 1))
    yield NO, valued(PEAK)
    # A pain that is not yet learned is not overestimated.
    yield OPEN, valued(-3, truth=(-8, -12), best_prefix=0)
    yield YES, valued(3, truth=(-8, -12), best_prefix=0)


def table_cases():
    yield YES, valued(30, table=scatter(11, 1))
    yield OPEN, valued(30, table=scatter(12, 1))
    yield NO, valued(30, table=np.array([[11], [11], [13], [11], [11]]))
    yield OPEN, valued(30, table=np.array([[11], [11], [np.nan], [11], [11]]))
    yield OPEN, valued(30, table=np.where(np.arange(SEEDS) < 50, 13, np.nan))
    yield OPEN, valued(11, table=11)
    yield YES, valued(3, truth=(-8, -12), best_prefix=0, table=-3)


def shares(share):
    steps = np.full(SEEDS, 0.05)
    return evidence(
        sizes={"share_peak_share": share, "share_peak_step_fraction": steps}
    )


def share_cases():
    yield YES, shares(scatter(0.06, 0.01))
    yield OPEN, shares(scatter(0.05, 0.01))
    yield NO, shares(scatter(0.04, 0.01))
    yield OPEN, shares(np.where(np.arange(SEEDS) < 11, np.nan, 0.5))


def exceeding(fractions):
    return evidence(sizes={"shocks_exceeds_steady_episode": fractions})


def exceeding_cases():
    yield YES, exceeding(np.where(np.arange(SEEDS) == 7, 0.01, 0))
    yield NO, exceeding(np.zeros(SEEDS))
    yield OPEN, exceeding(np.where(np.arange(SEEDS) < 11, np.nan, 0))
    yield OPEN, evidence()


def without_end(learned_move, true_move=4):
    """The end reward adds so much to the peak door's estimate and true value."""
    baseline = trial(ZONE)
    peak = baseline.values[..., 1] - learned_move
    no_end = with_values(baseline, peak=peak, true_values=(STEADY, PEAK - true_move))
    return evidence({"no-end": no_end})


def end_cases():
    yield YES, without_end(scatter(4.7, 1))
    yield OPEN, without_end(scatter(4.4, 1))
    yield NO, without_end(scatter(4, 1))  # a perfect learner, whose gap moves by 29%
    yield NO, without_end(-9)
    yield YES, without_end(-9, true_move=-4)
    yield OPEN, without_end(1, true_move=0)
    yield OPEN, without_end(np.where(np.arange(SEEDS) < 50, 9, np.nan))


def shifted(*peaks, longer=(0, 100, 0, 0, 0)):
    trials = {f"peak-at-{k + 1}": trial(zone) for k, zone in enumerate(peaks)}
    return evidence(trials | {"longer": trial(longer)})


def horizon_cases():
    at = (100 * np.eye(5, dtype=int)).tolist()
    yield YES, shifted(at[0], at[1], at[2], at[3])
    yield NO, shifted(at[0], at[2], at[1], at[3])
    yield NO, shifted(at[0], at[1], at[1], at[3])
    yield NO, shifted(at[0], at[1], at[2], at[3], longer=at[3])
    yield OPEN, shifted(at[0], at[1], (0, 100, 55, 0, 0), at[3])
    yield OPEN, shifted(at[0], at[1], at[2], NONE)


def damping_cases():
    yield from removal_cases("rmsprop-shrinks", rmsprop=trial(NONE))
    yield OPEN, evidence({"rmsprop": trial(ZONE), "rmsprop-shrinks": trial(ZONE)})
    yield OPEN, evidence({"rmsprop": trial(UNSURE), "rmsprop-shrinks": trial(NONE)})


def optimizers(sgd, rmsprop):
    return evidence({"baseline": sgd, "rmsprop": rmsprop})


def adaptive_cases():
    exact = trial()
    off = trial(ZONE, off=0.7)  # 4.4% of one door, and 5.8% of the other
    yield NO, optimizers(trial(ZONE, off=0.5), off)
    yield YES, optimizers(off, exact)
    yield YES, optimizers(trial(ZONE, off=-0.7), exact)
    yield YES, optimizers(trial(failed=(50,) * 5), exact)
    yield OPEN, optimizers(off, off)
    yield OPEN, optimizers(with_values(exact, peak=scatter(12.6, 1)), exact)
    yield YES, evidence({"baseline": exact, "sgd": off, "rmsprop": exact})
    worth_nothing = with_values(exact, peak=0.1, true_values=(STEADY, 0))
    yield NO, optimizers(worth_nothing, worth_nothing)


def weighting_cases():
    yield YES, evidence(weights=weights(peak=0.3, end=1.0))
    yield NO, evidence(weights=weights(peak=-0.3, end=0.1))
    yield NO, evidence(weights=weights(peak=0, end=0.81))
    yield OPEN, evidence(weights=weights(peak=0.05, end=0.1))
    yield OPEN, evidence(weights=weights(peak=0, end=0.86))
    yield NO, evidence(weights=weights(peak=-0.1, end=0.04, reach=0.25))
    yield OPEN, evidence(weights=replace(weights(0, 1), peak=None))


CASES = {
    "zone": zone_cases("baseline"),
    "overestimation": overestimation_cases(),
    "peak-share": share_cases(),
    "single-update": exceeding_cases(),
    "traces-produce-it": zone_cases("td-lambda"),
    "needs-full-shock": need_cases("peak-times-0.25"),
    "needs-large-steps": need_cases("small-steps"),
    "needs-peak": need_cases("spread"),
    "needs-sharing": need_cases("separate-networks"),
    "overestimation-needs-sharing": table_cases(),
    "needs-late-targets": need_cases("late-targets"),
    "horizon": horizon_cases(),
    "rmsprop-removes": removal_cases("rmsprop"),
    "rmsprop-damps-shocks": damping_cases(),
    "global-scale-suffices": removal_cases("rmsprop-global"),
    "adaptive-is-necessary": adaptive_cases(),
    "end-matters": end_cases(),
    "peak-end-weighting": weighting_cases(),
}
CASES = {name: list(cases) for name, cases in CASES.items()}


@pytest.mark.parametrize("name", CLAIMS)
def test_a_claim_comes_out_as_planted(name):
    expected = [outcome for outcome, _ in CASES[name]]
    assert set(expected) == set(OUTCOMES)
    findings = [judge(CLAIMS[name], planted) for _, planted in CASES[name]]
    assert [finding.verdict for finding in findings] == expected
    assert all(finding.why and "nan" not in finding.why for finding in findings)


def decisive(name):
    """Evidence that would support the claim, and evidence that would refute it."""
    by_outcome = dict(reversed(CASES[name]))
    return by_outcome[YES], by_outcome[NO]


def with_baseline(planted, baseline, **fields):
    return replace(planted, trials={**planted.trials, "baseline": baseline}, **fields)


@pytest.mark.parametrize("name", CLAIMS)
@pytest.mark.parametrize("true_values", [(12, 16), (12, 12)])
def test_nothing_is_judged_unless_the_peak_door_is_worse(name, true_values):
    for planted in decisive(name):
        baseline = with_values(planted.baseline, true_values=true_values)
        changed = with_baseline(planted, baseline)
        finding = judge(CLAIMS[name], changed)
        assert finding.verdict == OPEN
        assert "no door is better than spiky" in finding.why
        assert scope_of(CLAIMS[name], changed) == ""


ABOUT_THE_PEAK = {
    "overestimation",
    "peak-share",
    "single-update",
    "needs-full-shock",
    "needs-peak",
    "overestimation-needs-sharing",
    "needs-late-targets",
    "horizon",
    "end-matters",
    "peak-end-weighting",
}


@pytest.mark.parametrize("name", CLAIMS)
def test_claims_about_the_peak_need_the_peak_door_to_make_the_zone(name):
    for planted in decisive(name):
        two = planted.baseline
        third = np.full((*two.values.shape[:2], 1), -200.0)
        three = replace(
            two,
            values=np.concatenate([two.values, third], -1),
            true_values=np.append(two.true_values, -200),
        )
        doors = (*planted.doors, "awful")
        changed = with_baseline(planted, three, doors=doors, contrast=Contrast(2, 0))
        finding = judge(CLAIMS[name], changed)
        if name in ABOUT_THE_PEAK:
            assert finding.verdict == OPEN
            assert "wrongly preferred is spiky, but awful pays the peak" in finding.why
        else:
            assert finding.verdict == judge(CLAIMS[name], planted).verdict


@pytest.mark.parametrize(
    "name", sorted(set(CLAIMS) - {"zone", "adaptive-is-necessary"})
)
def test_without_a_clear_zone_there_is_no_cause(name):
    assert CLAIMS[name].about is not About.TASK
    for planted in decisive(name):
        finding = judge(CLAIMS[name], with_baseline(planted, trial((0, 55, 0, 0, 0))))
        assert finding == (OPEN, "the baseline has no clear zone to explain", None)


@pytest.mark.parametrize(("seeds", "outcome"), [(19, OPEN), (20, YES)])
def test_too_few_seeds_settle_nothing(seeds, outcome):
    whole = trial(ZONE)
    few = replace(
        whole, values=whole.values[:, :seeds], diverged=whole.diverged[:, :seeds]
    )
    assert judge(CLAIMS["zone"], evidence({"baseline": few})).verdict == outcome


def test_a_control_that_does_not_apply_gives_its_reason():
    planted = evidence(not_applicable={"spread": "it needs a later peak"})
    finding = judge(CLAIMS["needs-peak"], planted)
    assert finding == (OPEN, "not applicable: it needs a later peak", None)


def test_effects_are_the_planted_numbers():
    def effect(name, planted):
        return judge(CLAIMS[name], planted).effect[1:]

    # t(99) = 1.9842, and ±1 has a standard error of 1 / √99.
    reach = 1.9842 / np.sqrt(99)
    assert effect("overestimation", valued(scatter(15, 1))) == pytest.approx(
        (3, 3 - reach, 3 + reach), abs=1e-4
    )
    assert effect("end-matters", without_end(scatter(2, 4))) == pytest.approx(
        (0.5, 0.5 - reach, 0.5 + reach), abs=1e-4
    )
    assert effect("rmsprop-removes", under("rmsprop", (90, 5, 20, 0, 0)))[0] == 0.2
    assert effect("overestimation-needs-sharing", valued(30, table=11))[0] == -1
    off = optimizers(trial(ZONE, off=0.3), trial())
    assert effect("adaptive-is-necessary", off)[0] == pytest.approx(0.3 / PEAK)
    assert effect("zone", under("baseline", failed=(100, 0, 0, 0, 0)))[0] == 0
    assert judge(CLAIMS["zone"], under("baseline", failed=(100,) * 5)).effect is None


@pytest.mark.parametrize(
    ("name", "planted", "why"),
    [
        (
            "needs-peak",
            under("spread", UNSURE),
            "with the peak spread over the steps up to it, it is unclear whether most "
            "seeds are inverted at λ = 0.25–0.5",
        ),
        (
            "zone",
            under("baseline", failed=(0, 0, 0, 0, 100)),
            "over 10% of the runs diverged, collapsed or tied at λ = 1",
        ),
        (
            "overestimation",
            valued(scatter(12, 1)),
            "over the zone it is valued at 12, for a true 12, which the interval "
            "includes",
        ),
        (
            "overestimation",
            valued(-3, truth=(-8, -12), best_prefix=0),
            "over the zone it is valued at -3, for a true -12; a learner that has yet "
            "to learn the negative rewards may give 0",
        ),
        (
            "end-matters",
            without_end(1, true_move=0),
            "the end reward adds nothing to the true value",
        ),
    ],
)
def test_an_open_claim_says_why(name, planted, why):
    assert judge(CLAIMS[name], planted)[:2] == (OPEN, why)
