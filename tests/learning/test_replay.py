"""Every rule, optimizer, model and intervention against its twin in torch."""

import gymnasium
import numpy as np
import pytest
from oracle import assert_replays

import tmpb_probe as tp

RULES = ["paper", "td-lambda", "lambda-return"]
OPTIMIZERS = [
    {"opt": "sgd"},
    {"momentum": 0.6},
    {"opt": "rmsprop"},
    {"opt": "adam"},
    {"opt": "rmsprop-global"},
]
PEAK_STATE = 12


def record(**settings):
    return tp.record(**{"episodes": 8, "lam": 0.6, "channels": "all"} | settings)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=str)
def test_every_rule_and_optimizer(uncompiled, rule, optimizer):
    assert_replays(record(rule=rule, **optimizer))


@pytest.mark.parametrize("rule", RULES)
def test_tanh_under_every_rule(uncompiled, rule):
    assert_replays(record(rule=rule, activation="tanh", hidden="5x3", lr=0.05))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("clip", [None, 0.05])
def test_scaled_steps_under_every_rule(uncompiled, rule, clip):
    run = record(rule=rule, clip=clip, scale=4)
    assert_replays(run, scaled=run["state"] == PEAK_STATE)
    run = record(rule=rule, clip=clip, scale=0.25, scale_at="steady:2-4+9")
    assert_replays(run, scaled=np.isin(run["state"], [1, 2, 3, 8, 18]))


@pytest.mark.parametrize(
    "settings",
    [*({"rule": rule} for rule in RULES), {"target": "attached"}],
    ids=str,
)
def test_true_targets_under_every_rule(uncompiled, settings):
    run = record(true_targets="3-5+peak:10", **settings)
    assert_replays(run, true_targets=np.isin(run["t"], [2, 3, 4]))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("opt", ["rmsprop", "rmsprop-global", "adam"])
def test_bounds_on_the_gain_under_every_rule(uncompiled, rule, opt):
    settings = {"rule": rule, "opt": opt, "episodes": 4, "lr": 1e-4}
    free = record(**settings)
    for bound in ({"max_gain": 0.5}, {"min_gain": 30}):
        run = record(**settings, **bound)
        assert_replays(run)
        assert not np.allclose(run["weights"], free["weights"], 0, 1e-7)


@pytest.mark.parametrize(
    "settings",
    [
        {"lam": 0},
        {"lam": 1, "gamma": 1, "peak_step": 10},
        {"target": "attached", "clip": 0.02, "opt": "rmsprop", "eps": 1e-3},
        {"model": "separate", "hidden": "5x9", "encoding": "door-count"},
        {"model": "linear", "encoding": "one-hot", "opt": "rmsprop-global"},
        {"model": "tabular", "rule": "td-lambda"},
        {"task": {"a": [1, -2], "b": [0, 0, -5, 1], "c": [3]}},
        {"task": {"a": [1], "b": [2]}, "rule": "td-lambda"},
        {"task": "gym:CartPole-v1", "model": "linear", "episodes": 3},
    ],
    ids=str,
)
def test_models_encodings_and_options(uncompiled, settings):
    assert_replays(record(**settings))


@pytest.mark.parametrize(
    "settings",
    [*({"rule": rule} for rule in RULES), {"target": "attached"}],
    ids=str,
)
def test_a_time_limit_bootstraps_and_clears_the_trace(uncompiled, settings):
    task = gymnasium.make("CartPole-v1", max_episode_steps=5)
    run = record(task=task, episodes=4, **settings)
    assert run["truncated"].sum() == 4
    assert not run["terminated"].any()
    assert (run["next_state"] >= 0).all()
    assert_replays(run)


@pytest.mark.parametrize("rule", RULES)
def test_steps_are_named_by_number_where_there_are_no_doors(uncompiled, rule):
    task = gymnasium.make("FrozenLake-v1", max_episode_steps=3)
    run = record(task=task, rule=rule, true_targets="3", scale=2, scale_at="1")
    assert run["truncated"].any()
    assert_replays(run, true_targets=run["t"] == 2, scaled=run["t"] == 0)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"target": "attached", "clip": 0.05},
        {"opt": "adam", "min_gain": 2, "max_gain": 30},
        {"rule": "td-lambda", "opt": "adam"},
        # Layers of one pack, of an odd number of vectors, and of several packs.
        {"hidden": "70x20x130", "encoding": "bit-time", "lr": 0.003},
        {"activation": "tanh", "rule": "lambda-return", "opt": "rmsprop", "lr": 0.05},
    ],
    ids=str,
)
def test_compiled_code_with_all_that_the_loop_can_do(settings):
    task = {"steady": [2] * 10, "peak": [0, 0, "20@0.5", 0, 0, 0, 0, 0, 0, 6]}
    run = record(task=task, scale=3, true_targets="5-6", **settings)
    assert run.episodes == 8
    assert_replays(
        run, scaled=run["state"] == PEAK_STATE, true_targets=np.isin(run["t"], [4, 5])
    )


def test_a_tables_lambda_return_update_sums_td_errors_times_traces(uncompiled):
    run = record(model="tabular", rule="lambda-return", lr=0.1, episodes=30)
    pushes = run["td_error"][:, None] * run["trace"]
    backward_view = np.add.reduceat(pushes, run.episode_starts[:-1])
    moves = np.diff(run["weights"], axis=0)
    np.testing.assert_allclose(moves, 0.1 * backward_view, atol=1e-6)


def test_the_optimizers_state_is_recorded_on_request():
    run = record(opt="adam", episodes=1, lam=0)
    g = 2 * run["td_error"][0] * run["trace"][0].astype(float)
    np.testing.assert_allclose(run["momentum"], [0 * g, 0.1 * g], rtol=1e-6)
    np.testing.assert_allclose(run["second_moment"], [0 * g, 0.001 * g**2], rtol=1e-6)
