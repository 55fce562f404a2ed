import numpy as np
import pytest
from oracle import Twin
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes

GAMBLE = {"sure": [2] + [0] * 9, "gamble": ["30@0.2"] + [0] * 9}


def test_values_against_returns(four_units):
    # Both doors are valued at 4; the returns are 2, 2, 9 and 0.
    error = probes.values(four_units).metrics["rms_error"]
    assert error == pytest.approx(np.sqrt((4 + 4 + 25 + 16) / 4))


def test_values_of_a_table():
    # V goes (0, 0) → (0.5, 1) → (1.25, 1.5), for true values of (3, 2).
    settings = {
        "model": "tabular",
        "rule": "td-lambda",
        "lam": 0,
        "gamma": 1,
        "lr": 0.5,
    }
    result = probes.values(tp.record(task={"a": [1, 2]}, episodes=2, **settings))
    errors = np.sqrt([(2.5**2 + 1) / 2, (1.75**2 + 0.25) / 2])
    assert result.metrics["rms_error"] == pytest.approx(errors[1])
    assert result.metrics["mean_rms_error"] == pytest.approx(errors.mean())
    assert result.tables["states"]["td_error"] == pytest.approx([1.25, 0.5])


def test_ties_are_reported():
    task = {"a": [0, 1], "b": [0, 2]}
    result = probes.values(tp.record(task=task, model="tabular", lam=0, episodes=9))
    assert (result.metrics["tied"], result.metrics["inverted"]) == (True, False)
    assert "tied" in result.summary


def test_doors_that_differ_by_rounding_alone_are_equal():
    task = {"a": [-0.3, 0.1, 0.2], "b": [0, 0, 0]}
    runs = tp.record(task=task, gamma=1, episodes=20, seeds=6)
    assert probes.values(runs).metrics["inverted"] == 0


def test_a_control_keeps_the_doors_that_the_task_contrasts():
    grid = tp.sweep(control="flat", probes=[probes.values], seeds=1, episodes=20)
    assert grid["values_true_gap"].item() == pytest.approx(-3.244, abs=1e-3)


def test_a_time_limit_does_not_select_the_short_returns():
    def probed(limit):
        with tp.Recorder(nn.Linear(1, 1), gamma=0.5) as recorder:
            for length in (2, limit) * 3:
                for t in range(length):
                    last = t == length - 1
                    ended = last and length == 2
                    recorder.step([0.0], reward=1, terminated=ended, truncated=last)
        return probes.values(recorder.recording)

    assert "time limit" in probed(5).reasons["rms_error"]
    mean_return = (1.5 + 2 - 0.5**9) / 2
    assert probed(10).tables["steps"]["return"] == pytest.approx([mean_return])


def test_returns_follow_each_environment(plant):
    run = plant(
        [[0] * 5],
        {"gamma": 0.5},
        env=[0, 1, 0, 1, 1],
        episode=[0, 1, 0, 1, 1],
        t=[0, 0, 1, 1, 2],
        terminated=[0, 0, 1, 0, 1],
        reward=[1, 10, 2, 20, 40],
        value=[2, 30, 2, 40, 35],
    )
    result = probes.values(run)
    assert result.tables["steps"]["return"].tolist() == [16, 21, 40]
    assert result.metrics["online_rms_error"] == pytest.approx(np.sqrt(25 / 5))


def test_choices_and_the_return_lost():
    run = tp.record(explore=0.3, episodes=200)
    result = probes.values(run, window="100:200")
    took_peak = run["door"][run["t"] == 0][100:]
    true_gap = result.metrics["true_gap"]
    assert result.metrics["lost_return"] == pytest.approx(-true_gap * took_peak.mean())
    assert result.tables["doors"]["chosen_fraction"][1] == took_peak.mean()

    by_stretch = took_peak.reshape(50, 2).mean(1)
    choices = result.tables["choices"]
    peak_door = choices.where(choices["door"] == "peak")
    assert peak_door["episode"].tolist() == list(range(102, 201, 2))
    assert peak_door["chosen_fraction"] == pytest.approx(by_stretch)
    assert result.tables["losses"]["lost_return"] == pytest.approx(
        -true_gap * by_stretch
    )


def test_every_probe_on_a_gamble():
    run = tp.record(task=GAMBLE, episodes=60)
    wins = run["reward"] == 30
    shocks = probes.shocks(run)
    assert shocks.tables["classes"]["steps"][0] == wins.sum() > 0
    assert shocks.metrics["peak_mean"] == pytest.approx(run["update_norm"][wins].mean())
    assert probes.share(run).metrics["peak_step_fraction"] == wins.mean()
    assert probes.values(run).metrics["true_gap"] == pytest.approx(4)
    credit = probes.credit(run).metrics
    by_step = Twin(run).credits(lambda value: value(10) - value(0), points=8)
    assert credit["peak_credit"] == pytest.approx(by_step[wins].sum(), rel=0.01)
    assert credit["residual_fraction"] < 1e-3
    assert probes.overlap(run).metrics["jaccard"] > 0
    assert probes.units(run).metrics["conductance_residual"] < 1e-9
