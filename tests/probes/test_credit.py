"""Credit worked out with the model, with momentum and without."""

import json

import numpy as np
import pytest
import torch
from oracle import Twin
from support import planted

import tmpb_probe as tp
from tmpb_probe import arrays, probes


def test_credit_for_a_linear_value():
    # The first state is (1, 0), so its value is weight 0, which the even steps move.
    episodes = [[(0, 1), (-9, 8), (1, 2)], [(1, 1), (1, 12), (1, 3)], [(0, 4), (-9, 4)]]
    result = probes.credit(planted(episodes))
    expected = {
        "gap_change": 19,
        "peak_credit": 0,
        "end_credit": 2,
        "quiet_credit": 5,
        "steady_credit": 12,
        "carry_credit": 0,
        "other_credit": 0,
        "residual": 0,
    }
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)
    assert result.tables["transitions"]["credit"].tolist() == [1, 0, 2, 0, 12, 0, 4, 0]
    assert result.tables["top"]["transition"][:3].tolist() == [4, 6, 2]
    assert "Transition 4 (step 2 of episode 1, reward 1)" in result.summary


@pytest.mark.parametrize("rule", ["paper", "td-lambda", "lambda-return"])
@pytest.mark.parametrize("optimizer", [{"momentum": 0.9}, {"opt": "adam"}], ids=str)
def test_sizes_and_credits_equal_the_dense_oracle(rule, optimizer, monkeypatch):
    episodes = 8 if rule == "td-lambda" else 20
    run = tp.record(rule=rule, episodes=episodes, **optimizer)
    twin = Twin(run)
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 20_000)  # G must cross many blocks

    def gap(value):
        return value(10) - value(0)

    is_peak = run["state"] == 12
    sizes = twin.datasets()["size"]
    peak_mean = probes.shocks(run).metrics["peak_mean"]
    assert peak_mean == pytest.approx(sizes[is_peak].mean(), rel=1e-3)
    moved = np.abs(twin.datasets()["contribution"])
    by_weight = probes.share(run).tables["weights"]["moved"]
    assert by_weight == pytest.approx(moved.sum(0), rel=1e-3)

    per_episode = 10 if rule == "td-lambda" else 1
    for first, last in [(0, episodes), (3, 6)]:
        result = probes.credit(run, window=(first, last))
        expected = twin.credits(gap, slice(first * per_episode, last * per_episode), 8)
        inside = expected[10 * first : 10 * last]
        found = result.tables["transitions"]["credit"]
        assert np.abs(found - inside).sum() < 0.01 * np.abs(inside).sum()
        peak_credit = inside[is_peak[10 * first : 10 * last]].sum()
        assert result.metrics["peak_credit"] == pytest.approx(peak_credit, rel=0.01)
        carry = expected[: 10 * first].sum()
        assert result.metrics["carry_credit"] == pytest.approx(carry, rel=0.01)
        assert result.metrics["residual_fraction"] < 1e-3


def test_only_the_step_with_a_gradient_gets_credit_under_momentum():
    run = tp.record(rule="td-lambda", lam=0, model="tabular", lr=1e-4, momentum=0.9)
    metrics = probes.credit(run, state="peak:3").metrics
    assert metrics["peak_credit"] == pytest.approx(metrics["gap_change"], rel=1e-5)
    assert metrics["summed_sizes"] == pytest.approx(metrics["gap_change"], rel=1e-5)


def test_momentum_at_a_tenth_of_the_rate_is_explained_as_sgd_is():
    sgd = tp.record(rule="td-lambda", lr=1e-3)
    momentum = tp.record(rule="td-lambda", lr=1e-4, momentum=0.9)
    for probe, name in ((probes.share, "peak_share"), (probes.credit, "peak_credit")):
        expected = probe(sgd).metrics[name]
        assert probe(momentum).metrics[name] == pytest.approx(expected, rel=0.02)


def test_every_roll_up_has_the_same_total(run):
    result = probes.credit(run, state="peak:5", window="20:150")
    state = torch.tensor(run["observations"][14]).double()
    change = (run.module(150)(state) - run.module(20)(state)).item()
    for name in ("transitions", "steps", "episodes", "weights", "units"):
        assert result.tables[name]["credit"].sum() == pytest.approx(change, rel=1e-3)
    assert result.tables["course"]["total"][-1] == pytest.approx(change, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"state": "peak:11"}, "no state"),
        ({"versus": "peak"}, "needs --state"),
        ({"watch": "gap"}, "watched nothing"),
        ({"watch": "gap", "state": "peak"}, "not both"),
    ],
)
def test_what_cannot_be_explained_is_refused(run, options, cause):
    with pytest.raises(tp.BadInput, match=cause):
        probes.credit(run, **options)


def test_credit_adds_up_through_steps_that_cross_many_kinks():
    run = tp.record(rule="td-lambda", encoding="door-count", seed=4, episodes=300)
    assert probes.credit(run).metrics["residual_fraction"] < 1e-3


def test_a_cell_that_a_seed_never_visits_has_no_credit():
    result = probes.credit(tp.record(seeds=6, episodes=11), window="10:11")
    cells = result.tables["steps"]
    assert len(cells) == 20
    assert cells["credit"].sum() == pytest.approx(result.metrics["gap_change"], 1e-2)


def test_all_transitions_are_neither_pooled_nor_in_json(run):
    assert len(probes.credit(run).tables["transitions"]) == run.steps
    assert "transitions" not in json.loads(probes.credit(run).to_json())["tables"]
    pooled = probes.credit(tp.record(seeds=3, episodes=5))
    assert "transitions" not in pooled.tables
    assert len(pooled.tables["top"]) == 30
