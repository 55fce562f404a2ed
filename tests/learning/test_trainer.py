import gymnasium
import numpy as np
import pytest
import torch
from oracle import assert_replays
from support import assert_same_arrays
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes, seeds
from tmpb_probe.recording.writer import Writer

TABLE = {
    "model": "tabular",
    "rule": "td-lambda",
    "gamma": 0.9,
    "lam": 0.8,
    "lr": 0.1,
    "episodes": 1,
}


@pytest.mark.parametrize(
    ("rewards", "settings", "expected"),
    [
        ([0, 1], {}, [0.072, 0.1]),  # the trace lasts through the final update
        ([-2], {}, [-0.2]),  # the trace holds ∇V, not the loss's gradient
        ([-2], {"opt": "adam", "lr": 0.01}, [-0.01]),  # δ is applied once
        ([1, 0], {}, [0.1, 0]),  # the target is detached
        (
            [1e-4],
            {"opt": "rmsprop", "lr": 0.01},
            [0.01 * 1e-4 / (1e-5 + 1e-8)],
        ),  # ε lies outside the root
        (
            [1, 1],
            {"rule": "lambda-return", "lam": 1, "lr": 1},
            [1.9, 1],
        ),  # whole-number rewards
    ],
)
def test_one_episode_by_hand(rewards, settings, expected):
    np.testing.assert_allclose(
        tp.record(task={"a": rewards}, **TABLE | settings)["weights"][-1],
        expected,
        atol=1e-9,
    )


def test_the_trace_does_not_outlive_its_episode():
    run = tp.record(task={"a": [0], "b": [1]}, **TABLE | {"episodes": 20})
    assert run["weights"][-1, 0] == 0 < run["weights"][-1, 1]


def test_a_time_limit_bootstraps_and_clears_the_trace():
    run = tp.record(
        task=gymnasium.make("CartPole-v1", max_episode_steps=5),
        rule="td-lambda",
        episodes=4,
        channels="all",
    )
    assert run["truncated"].sum() == 4
    assert not run["terminated"].any()
    assert (run["next_state"] >= 0).all()
    assert_replays(run)


def test_seeds_are_paired_and_a_longer_run_extends_a_shorter_one(run, monkeypatch):
    other = tp.record(episodes=50, opt="adam", lam=0.9)
    np.testing.assert_array_equal(other["door"], run["door"][:500])
    np.testing.assert_array_equal(other["weights"][0], run["weights"][0])
    np.testing.assert_array_equal(
        tp.record(episodes=50)["weights"], run["weights"][:51]
    )
    assert (tp.record(episodes=50, seed=1)["door"] != other["door"]).any()
    monkeypatch.setattr(Writer, "block_bytes", 30_000)
    assert_same_arrays(tp.record(episodes=200), run)


@pytest.mark.parametrize("start", [0, 3, 4, 9])
def test_bulk_draws_are_each_seeds_own_stream(start):
    expected = [
        seeds.stream(seed, "episodes").random(20)[start:] for seed in (0, 7, 2**62)
    ]
    np.testing.assert_array_equal(
        seeds.uniforms([0, 7, 2**62], "episodes", start, 20), expected
    )


def test_first_weights_fill_torchs_range():
    first = np.array([run["weights"][0] for run in tp.record(seeds=200, episodes=1)])
    for part, bound in ((first[:, :208], 12**-0.5), (first[:, 208:], 0.25)):
        assert 0.99 * bound < np.abs(part).max() <= bound
        assert part.std() == pytest.approx(bound / 3**0.5, rel=0.03)


@pytest.mark.parametrize("rule", ["paper", "td-lambda"])
def test_a_diverging_run_stops_and_keeps_its_steps(rule):
    run = tp.record(rule=rule, lr=0.3, lam=0.9, out="a.h5")
    assert run.status == "diverged"
    assert 0 < run.steps < 1000
    assert np.abs(run["value"]).max() <= 1000 * 16.06
    np.testing.assert_allclose(
        run["update"].sum(0),
        run["weights"][-1] - run["weights"][0],
        rtol=1e-4,
        atol=1e-3,
    )
    for probe in (
        probes.shocks,
        probes.share,
        probes.overlap,
        probes.values,
        probes.credit,
        probes.units,
    ):
        assert probe(run).as_dict()["diverged"] == 1
        assert "DIVERGED" in repr(probe(run))


def test_divergence_in_the_very_last_update_is_seen():
    assert tp.record(lr=1e4, episodes=1).status == "diverged"
    assert tp.sweep(lr=1e4, episodes=1, seeds=1)["diverged"].all()


def test_training_leaves_the_floating_point_mode_alone(run):
    assert np.float64(1e-308) / 1e5 > 0


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"rule": "td-lambda", "opt": "adam"},
        {"rule": "lambda-return", "opt": "rmsprop"},
        {"target": "attached", "clip": 0.05},
    ],
    ids=str,
)
def test_a_sequential_equals_the_built_in_network(settings):
    built_in = tp.record(episodes=20, **settings)
    module = built_in.module(0)
    own = tp.record(model=module, episodes=20, **settings)
    assert own.shapes == built_in.shapes
    for name in own.shapes:
        np.testing.assert_allclose(
            own[name],
            built_in[name],
            atol=1e-9,
            rtol=2e-7 * (own[name].dtype == np.float32),
        )
    np.testing.assert_array_equal(
        nn.utils.parameters_to_vector(module.parameters()).detach(),
        built_in["weights"][0],
    )
    for probe in (probes.overlap, probes.values, probes.credit, probes.units):
        assert probe(own).metrics == pytest.approx(probe(built_in).metrics, abs=1e-6)


def test_a_users_module_is_left_as_it_was_and_frozen_weights_stay():
    module = nn.Sequential(
        nn.Linear(12, 6), nn.BatchNorm1d(6), nn.Dropout(), nn.Tanh(), nn.Linear(6, 1)
    )
    module[0].bias.requires_grad_(False)
    before, random = (
        {name: tensor.clone() for name, tensor in module.state_dict().items()},
        torch.get_rng_state(),
    )
    run = tp.record(model=module, episodes=5, out="a.h5")
    assert module.training
    assert all(
        torch.equal(before[name], tensor)
        for name, tensor in module.state_dict().items()
    )
    assert torch.equal(random, torch.get_rng_state())
    assert torch.equal(run.module(5)[0].bias, module[0].bias)
    assert not torch.equal(run.module(5)[0].weight, module[0].weight)
    assert "model=" in probes.credit("a.h5").reasons["gap_change"]
    assert probes.credit("a.h5", model=module).metrics["residual_fraction"] < 1e-3
    with pytest.raises(tp.BadInput, match="shapes"):
        probes.values("a.h5", model=nn.Linear(12, 1))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"lam": 1.5}, "from 0 to 1"),
        ({"lr": float("nan")}, "finite number above 0"),
        ({"peak_step": 11}, "from 1 to 10"),
        ({"episodes": 2.5}, "whole number"),
        ({"opt": "lion"}, "sgd, rmsprop"),
        ({"hidden": "0"}, "widths"),
        ({"hidden": "9000x9000"}, "limit"),
        ({"opt": "adam", "momentum": 0.9}, "only to --opt sgd"),
        ({"task": "random-walk", "peak_step": 2}, "two-door"),
        ({"task": "random-walk", "model": "separate"}, "doors"),
        ({"lambda_": 0.3}, "unknown setting"),
        ({"channels": "updates"}, "update, hidden"),
        ({"seed": -1}, "--seed"),
        ({"model": nn.Linear(12, 2)}, "2 outputs"),
        ({"model": nn.Linear(5, 1)}, r"shape \(1, 12\)"),
        ({"task": {"a": [1, float("nan")]}}, "'a' at step 2"),
        ({"task": "gym:Nowhere-v0"}, "Nowhere"),
        ({"task": "gym:CartPole-v1", "model": "tabular"}, "listed"),
        ({"episodes": 10**8, "hidden": 2000}, "--every"),
    ],
)
def test_nonsense_is_refused_with_its_cause(settings, cause, tmp_path):
    with pytest.raises(tp.BadInput, match=cause):
        tp.record(out="a.h5", **settings)
    assert not list(tmp_path.iterdir())
