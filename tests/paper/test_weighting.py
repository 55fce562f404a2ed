"""The regression on planted evaluators, and `weighting` on real learners."""

import json

import numpy as np
import pytest

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.probes.paper.profiles import draw_profiles
from tmpb_probe.probes.paper.regression import regress
from tmpb_probe.probes.paper.step_weights import fit_step_weights


@pytest.mark.parametrize("sign", [1, -1])
def test_a_peak_end_evaluator_gives_a_positive_peak_weight(sign):
    rewards = draw_profiles(sign * np.array([0, 6.0, 0, 2]), 500, seed=0)
    assert rewards.mean() == pytest.approx(2 * sign, rel=0.1)
    peaks = sign * np.abs(rewards).max(1)
    fit = fit_step_weights(rewards, 3 + (peaks + rewards[:, -1]) / 2, gamma=0.9)
    assert fit.peak.value == pytest.approx(0.5)
    assert [step.value for step in fit.steps] == pytest.approx([0, 0, 0, 0.5])
    assert fit.r2_peak_end == fit.r2_fit == pytest.approx(1)
    returns = rewards @ 0.9 ** np.arange(4)
    correlation = np.corrcoef(returns, peaks + rewards[:, -1])[0, 1]
    assert fit.r2_return == pytest.approx(correlation**2)


def test_the_standard_errors_are_those_of_leaving_each_sample_out():
    generator = np.random.default_rng(1)
    x = generator.exponential(size=(30, 2))
    y = x[:, 0] * generator.normal(size=30)
    design = np.column_stack([np.ones(30), x])
    whole = np.linalg.lstsq(design, y)[0]
    without = [
        np.linalg.lstsq(np.delete(design, k, 0), np.delete(y, k))[0] for k in range(30)
    ]
    errors = np.linalg.norm(without - whole, axis=0)[1:]
    fit = regress(y, x)
    assert fit.slopes == pytest.approx(whole[1:])
    assert fit.high - fit.slopes == pytest.approx(2.05183 * errors, rel=1e-5)


def test_intervals_cover_though_the_scatter_grows_with_the_reward():
    generator = np.random.default_rng(2)
    covered = 0
    for _ in range(400):
        x = generator.exponential(size=(500, 1))
        fit = regress(x[:, 0] * (2 + generator.normal(size=500)), x)
        covered += fit.low[0] < 2 < fit.high[0]
    assert 0.91 < covered / 400 < 0.98


def test_a_few_failed_runs_are_left_out_and_many_are_refused():
    rewards = draw_profiles(np.ones(2), 100, seed=0)
    values = rewards.sum(1)
    values[:10] = np.nan
    assert fit_step_weights(rewards, values, 1).steps[0][::3] == pytest.approx((1, 90))
    values[10] = np.nan
    with pytest.raises(tp.BadInput, match="11% of the runs diverged"):
        fit_step_weights(rewards, values, 1)


def test_at_lambda_1_the_weights_are_the_discounts():
    result = json.loads(probes.weighting(lam=1, profiles=500).to_json())
    assert result["weights"] == pytest.approx(0.95 ** np.arange(10), abs=0.02)
    assert result["metrics"]["peak_weight"] == pytest.approx(0, abs=0.02)
    assert result["metrics"]["r2_return"] > 0.99


def test_inside_the_zone_the_first_rewards_count_most():
    """The expected numbers are an independent prototype's, from 8,000 profiles."""
    result = probes.weighting(lam=0.3, profiles=2000)
    expected = [2.7, 4.3, 3.5, 2.2, 1.8, 1.0, 0.3, 0.1, 0.1, 0.1]
    assert result.weights == pytest.approx(expected, abs=0.2)
    assert list(result.metrics.values()) == pytest.approx(
        [-0.27, 0.61, 0.27, 0.93], abs=0.08
    )


def test_a_tables_weights_are_known_exactly():
    """One visit moves a state by 2αλᵗ, and there is one door."""
    result = probes.weighting(
        task={"only": [1, 5]}, model="tabular", lam=0.5, lr=0.1, episodes=2, profiles=30
    )
    assert result.weights == pytest.approx([1 - 0.8**2, 0.2 * 0.95 * 0.1])


def test_a_door_of_one_step_has_no_peak_weight():
    task = {"sure": [2], "gamble": ["30@0.05"]}
    result = probes.weighting(task=task, model="tabular", profiles=50)
    assert result.door == "gamble"
    assert result.weights == pytest.approx([1], abs=0.01)
    assert result.metrics["peak_weight"] is None
    assert "its own peak" in result.reasons["peak_weight"]
    assert result.figure().axes


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "random-walk"}, "one or more"),
        ({"profiles": 20}, "needs 60 profiles"),
        ({"task": {"a": [0, 0]}}, "pays nothing"),
    ],
)
def test_what_cannot_be_weighed_is_refused(options, cause):
    with pytest.raises(tp.BadInput, match=cause):
        probes.weighting(**options)
