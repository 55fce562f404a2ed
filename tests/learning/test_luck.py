"""Gambles, and a learner that chooses its door."""

import numpy as np
import pytest
from oracle import assert_replays
from scipy import stats

import tmpb_probe as tp
from tmpb_probe.agents.backend_choice import backend_for
from tmpb_probe.learning.capture import Capture
from tmpb_probe.recording.writer import Writer
from tmpb_probe.settings import Settings

RARE_WIN = {"sure": [2], "gamble": ["30@0.05"]}
TABLE = {"model": "tabular", "channels": "weights"}


def rewards_by_episode(run, state):
    here = run["state"] == state
    return dict(zip(run["episode"][here], run["reward"][here], strict=True))


def test_outcomes_have_their_chances_and_are_independent():
    cell = "12@0.25 -4@0.5"
    task = {"a": [cell, cell]}
    rewards = [
        tp.record(task=task, episodes=20_000, seed=seed, **TABLE)["reward"]
        for seed in (0, 1)
    ]
    outcomes, counts = np.unique(rewards[0], return_counts=True)
    assert outcomes.tolist() == [-4, 0, 12]
    assert stats.chisquare(counts, [20_000, 10_000, 10_000]).pvalue > 1e-3

    # Between steps, episodes and seeds, and between seeds an episode apart.
    own, other = rewards
    series = [own[0:-2:2], own[1:-2:2], own[2::2], other[0:-2:2], other[2::2]]
    assert np.abs(np.corrcoef(series) - np.eye(5)).max() < 4 / 20_000**0.5


def test_a_seeds_outcomes_are_the_same_under_every_setting(request, monkeypatch):
    task = {"sure": [2], "gamble": [0, "3@0.5"]}
    usual = rewards_by_episode(tp.record(task=task, episodes=200, **TABLE), 2)

    request.getfixturevalue("uncompiled")
    monkeypatch.setattr(Writer, "block_bytes", 3000)
    run = tp.record(task=task, episodes=200, opt="rmsprop", explore=0.7)
    other = rewards_by_episode(run, 2)
    both = usual.keys() & other.keys()
    assert 40 < len(both) < len(usual)
    assert [usual[k] for k in both] == [other[k] for k in both]


def test_sgd_learns_a_gambles_mean_and_rmsprop_less():
    settings = {"task": RARE_WIN, "model": "tabular", "episodes": 4000, "seeds": 1000}
    sgd = tp.sweep(**settings)["value"][..., 1]
    assert sgd.mean() == pytest.approx(1.5, abs=0.07)
    assert sgd.std() == pytest.approx(0.655, abs=0.06)  # of the moving average
    rmsprop = tp.sweep(opt="rmsprop", **settings)["value"][..., 1]
    assert rmsprop.mean() == pytest.approx(1.25, abs=0.05)


def test_a_rare_huge_win_is_no_divergence():
    task = {"a": ["1e7@0.0001 -1000@0.9999"]}  # worth 0.1
    run = tp.record(task=task, episodes=50_000, lr=0.4, **TABLE)
    assert run["value"].max() > 1e6
    assert run.status == "finished"


def test_a_greedy_learner_takes_the_door_that_it_values_most(uncompiled):
    task = {"a": [-1], "b": [-3, 1, -2], "c": [-2, -2]}
    run = tp.record(task=task, explore=0, episodes=40, lr=0.1, channels="all")
    doors = run["door"][run["t"] == 0]
    starts = run["observations"][run["state_t"] == 0]
    for episode, door in enumerate(doors):
        module = run.module(episode)
        assert door == module(module[0].weight.new_tensor(starts)).argmax()
    assert set(doors) == {0, 1, 2}
    assert_replays(run)


def test_ties_are_broken_evenly_and_exploring_is_uniform():
    settings = {"model": "tabular", "seeds": 4000}
    tied = tp.sweep(
        task={"a": [0], "b": [-1], "c": [0]}, explore=0, episodes=1, **settings
    )
    np.testing.assert_allclose(tied["chosen_fraction"].mean(-2), 1 / 3, atol=0.03)

    task = {"a": [-2], "b": [1], "c": [0]}
    sweep = tp.sweep(task=task, explore=0.3, episodes=200, checkpoints=2, **settings)
    late = sweep["checkpoint_chosen_fraction"][..., 1, :].mean(-2)
    np.testing.assert_allclose(late.ravel(), [0.1, 0.8, 0.1], atol=0.003)
    lost = sweep["checkpoint_lost_return"][..., 1].mean()
    assert lost == pytest.approx(0.1 * 3 + 0.1 * 1, abs=0.007)


def test_a_recorded_run_gives_the_sweeps_numbers():
    task = {"steady": [2] * 10, "peak": [0, 0, "20@0.5", 0, 0, 0, 0, 0, 0, 6]}
    given = {"task": task, "explore": 0.4, "scale": 2, "episodes": 90}
    sweep = tp.sweep(seed=3, seeds=2, checkpoints=4, **given)

    settings = Settings.of(given)
    capture = Capture(settings, backend_for(settings), 4, (), 1, checkpoints=4)
    capture.run(Writer())
    for name, (result,) in capture.results().items():
        by_seed = sweep[name].reshape(2, *result.shape)
        np.testing.assert_array_equal(result, by_seed[1], err_msg=name)

    run = tp.record(seed=4, **given)
    peak_doors = run["door"][run["t"] == 0]
    worth = run["true_value"][[0, 10]]
    assert sweep["chosen_fraction"][..., 1, 1] == pytest.approx(peak_doors.mean())
    lost = (worth.max() - worth[peak_doors]).mean()
    assert sweep["lost_return"][..., 1] == pytest.approx(lost)
