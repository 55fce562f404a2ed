"""Cases worked by hand, seeds, and runs that go wrong."""

import numpy as np
import pytest
from support import assert_same_arrays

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
BY_HAND = {
    "the trace lasts through the final update": ([0, 1], {}, [0.072, 0.1]),
    "the trace holds the value's gradient": ([-2], {}, [-0.2]),
    "the TD error is applied once": ([-2], {"opt": "adam", "lr": 0.01}, [-0.01]),
    "the target is detached": ([1, 0], {}, [0.1, 0]),
    "epsilon lies outside the root": (
        [1e-4],
        {"opt": "rmsprop", "lr": 0.01},
        [0.01 * 1e-4 / (1e-5 + 1e-8)],
    ),
    "whole-number rewards": (
        [1, 1],
        {"rule": "lambda-return", "lam": 1, "lr": 1},
        [1.9, 1],
    ),
    "a scaled step scales its whole trace": (
        [0, 1],
        {"scale": 3, "scale_at": "2"},
        [0.216, 0.3],
    ),
    "a true target": ([0, 1], {"true_targets": "1"}, [0.09 + 0.072, 0.1]),
    "a gain of 1 is SGD": (
        [0, 1],
        {"opt": "rmsprop", "min_gain": 1, "max_gain": 1},
        [0.072, 0.1],
    ),
}


@pytest.mark.parametrize("case", BY_HAND)
def test_one_episode_by_hand(uncompiled, case):
    rewards, settings, expected = BY_HAND[case]
    run = tp.record(task={"a": rewards}, **TABLE | settings)
    np.testing.assert_allclose(run["weights"][-1], expected, atol=1e-9)


def test_the_trace_does_not_outlive_its_episode(uncompiled):
    run = tp.record(task={"a": [0], "b": [1]}, **TABLE | {"episodes": 20})
    assert run["weights"][-1, 0] == 0 < run["weights"][-1, 1]


def test_seeds_are_paired_and_a_longer_run_extends_a_shorter_one(run, monkeypatch):
    other = tp.record(episodes=50, opt="adam", lam=0.9)
    np.testing.assert_array_equal(other["door"], run["door"][:500])
    np.testing.assert_array_equal(other["weights"][0], run["weights"][0])
    shorter = tp.record(episodes=50)
    np.testing.assert_array_equal(shorter["weights"], run["weights"][:51])
    assert (tp.record(episodes=50, seed=1)["door"] != other["door"]).any()
    monkeypatch.setattr(Writer, "block_bytes", 30_000)
    assert_same_arrays(tp.record(episodes=200), run)


@pytest.mark.parametrize("start", [0, 3, 4, 9])
def test_bulk_draws_are_each_seeds_own_stream(start):
    chosen = [0, 7, 2**62]
    expected = [seeds.stream(seed, "episodes").random(20)[start:] for seed in chosen]
    found = seeds.uniforms(chosen, "episodes", start, 20)
    np.testing.assert_array_equal(found, expected)


def test_first_weights_fill_torchs_range():
    first = np.array([run["weights"][0] for run in tp.record(seeds=200, episodes=1)])
    for part, bound in ((first[:, :208], 12**-0.5), (first[:, 208:], 0.25)):
        assert 0.99 * bound < np.abs(part).max() <= bound
        assert part.std() == pytest.approx(bound / 3**0.5, rel=0.03)


@pytest.mark.parametrize(
    "settings",
    [{"rule": "paper"}, {"rule": "td-lambda"}, {"momentum": 0.5, "model": "linear"}],
    ids=str,
)
def test_a_diverging_run_stops_and_keeps_its_steps(uncompiled, settings):
    run = tp.record(lr=0.3, lam=0.9, out="a.h5", **settings)
    assert run.status == "diverged"
    assert 0 < run.steps < 2000
    assert np.abs(run["value"]).max() <= 1000 * 16.06
    moves = run["contribution" if "momentum" in settings else "update"]
    change = run["weights"][-1] - run["weights"][0]
    np.testing.assert_allclose(moves.sum(0), change, rtol=1e-4, atol=1e-3)
    assert probes.credit(run).as_dict()["diverged"] == 1


def test_divergence_in_the_very_last_update_is_seen():
    assert tp.record(lr=1e4, episodes=1).status == "diverged"
    assert tp.sweep(lr=1e4, episodes=1, seeds=1)["diverged"].all()


def test_a_network_whose_units_have_all_died_has_collapsed():
    settings = {"lr": 0.05, "lam": 0.9, "episodes": 100}
    sweep = tp.sweep(seeds=40, checkpoints=1, **settings)
    runs = tp.record(seeds=40, **settings)
    collapsed = sweep["collapsed"].ravel()
    assert 0 < collapsed.sum() < (~sweep["diverged"]).sum()
    for run, has_collapsed in zip(runs, collapsed, strict=True):
        assert has_collapsed == (run.status == "collapsed")
        if run.status != "diverged":
            module = run.module(100)
            values = module(module[0].weight.new_tensor(run["observations"]))
            assert has_collapsed == (len(values.unique()) == 1)
    assert np.isnan(sweep["value"][sweep["collapsed"]]).all()
    assert np.isnan(sweep["checkpoint_value"][sweep["collapsed"]]).all()


def test_equal_values_are_no_collapse_if_unlearned_or_true(uncompiled):
    unlearned = tp.record(task={"a": [0, 1]}, model="tabular", lam=0, episodes=5)
    assert not unlearned["weights"].any()
    assert unlearned.status == "finished"
    true = tp.record(task={"a": [1], "b": [1]}, model="tabular", lr=0.5, episodes=20)
    assert (true["weights"][-1] == 1).all()
    assert true.status == "finished"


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
        ({"task": "gym:CartPole-v1", "model": "tabular"}, "listed"),
        ({"episodes": 10**8, "hidden": 2000}, "--every"),
    ],
)
def test_nonsense_is_refused_with_its_cause(uncompiled, settings, cause, tmp_path):
    with pytest.raises(tp.BadInput, match=cause):
        tp.record(out="a.h5", **settings)
    assert not list(tmp_path.iterdir())
