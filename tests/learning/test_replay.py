import numpy as np
import pytest
from oracle import assert_replays
from support import cli

import tmpb_probe as tp
from tmpb_probe import probes

RULES = ["paper", "td-lambda", "lambda-return"]
OPTIMIZERS = [
    {"opt": "sgd"},
    {"momentum": 0.6},
    {"opt": "rmsprop"},
    {"opt": "adam"},
    {"opt": "rmsprop-global"},
]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=str)
def test_every_rule_and_optimizer_equals_torch_and_its_credits_add_up(rule, optimizer):
    run = tp.record(rule=rule, episodes=20, lam=0.6, channels="all", **optimizer)
    assert_replays(run)
    moved = np.add.reduceat(run["update"].astype(float), run.episode_starts[:-1]) + (
        run["carry"] if "carry" in run else 0
    )
    np.testing.assert_allclose(moved, np.diff(run["weights"], axis=0), atol=1e-6)

    metrics = probes.credit(tp.record(rule=rule, episodes=300, **optimizer)).metrics
    assert abs(metrics["residual"]) < 1e-3 * metrics["summed_sizes"]
    credits = sum(
        metrics[f"{name}_credit"]
        for name in ("peak", "end", "quiet", "steady", "carry")
    )
    assert credits + metrics["residual"] == pytest.approx(metrics["gap_change"])


@pytest.mark.parametrize(
    "settings",
    [
        {"target": "attached"},
        {
            "target": "attached",
            "clip": 0.02,
            "opt": "rmsprop",
            "decay": 0.9,
            "eps": 1e-3,
        },
        {"rule": "td-lambda", "clip": 0.03},
        {"lam": 0},
        {"lam": 1, "gamma": 1, "peak_step": 10},
        {"hidden": "7x20x3", "encoding": "bit-time"},
        {"model": "separate", "hidden": "5x9", "encoding": "door-count"},
        {"model": "linear", "encoding": "one-hot", "opt": "rmsprop-global"},
        {"model": "tabular", "rule": "td-lambda"},
        {"task": {"a": [1, -2], "b": [0, 0, -5, 1], "c": [3]}},
        {"task": "gym:CartPole-v1", "rule": "lambda-return", "lr": 1e-3, "episodes": 4},
    ],
    ids=str,
)
def test_models_encodings_and_options_equal_torch(settings):
    assert_replays(tp.record(**{"episodes": 20, "channels": "all"} | settings))


def test_a_processor_without_vector_extensions_gives_the_same_bits():
    cli(
        "record",
        "--opt",
        "rmsprop",
        "--episodes",
        20,
        "--channels",
        "all",
        "--out",
        "a.h5",
        env={"NUMBA_CPU_NAME": "generic"},
    )
    assert_replays(tp.load("a.h5"))
    np.testing.assert_array_equal(
        tp.load("a.h5")["weights"], tp.record(opt="rmsprop", episodes=20)["weights"]
    )


def test_a_tables_lambda_return_update_is_the_sum_of_td_errors_times_traces():
    run = tp.record(
        model="tabular",
        rule="lambda-return",
        lam=0.7,
        lr=0.1,
        episodes=30,
        channels="all",
    )
    backward_view = np.add.reduceat(
        run["td_error"][:, None] * run["trace"], run.episode_starts[:-1]
    )
    np.testing.assert_allclose(
        np.diff(run["weights"], axis=0), 0.1 * backward_view, atol=1e-6
    )


def test_the_optimizers_state_is_recorded_on_request():
    run = tp.record(opt="adam", episodes=1, channels="all", lam=0)
    g = 2 * run["td_error"][0] * run["trace"][0].astype(float)
    np.testing.assert_allclose(run["momentum"], [0 * g, 0.1 * g], rtol=1e-6)
    np.testing.assert_allclose(run["second_moment"], [0 * g, 0.001 * g**2], rtol=1e-6)
