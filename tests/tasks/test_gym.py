import gymnasium
import numpy as np
import pytest
import torch
from support import assert_same_arrays
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.tasks import gym_walker
from tmpb_probe.tasks.lookup import resolve


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1"])
def test_true_values_equal_iterated_policy_evaluation(name):
    table = gymnasium.make(name).unwrapped.P
    values = np.zeros(len(table))
    for _ in range(600):
        before = values.copy()
        for state, actions in table.items():
            moves = [move for outcomes in actions.values() for move in outcomes]
            values[state] = sum(
                chance / 4 * (reward + 0.95 * before[to] * (not ends))
                for chance, to, reward, ends in moves
            )
    solved = resolve(f"gym:{name}").true_values(0.95)
    met = np.isfinite(solved)
    # No step starts from a hole, a cliff or a goal.
    assert met.sum() == {"FrozenLake-v1": 11, "CliffWalking-v1": 37}[name]
    np.testing.assert_allclose(solved[met], values[met], rtol=1e-9)


def test_a_policy_table_is_followed_and_solved():
    policy = np.zeros((16, 4))
    policy[:, 1] = 1  # down
    policy[[8, 13, 14]] = [0, 0, 1, 0]  # right, where the safe path turns
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    run = tp.record(
        task=lake,
        policy=policy,
        model="tabular",
        rule="td-lambda",
        lr=0.5,
        episodes=100,
    )
    assert run["state"][:6].tolist() == [0, 4, 8, 9, 13, 14]
    assert run["true_value"][0] == pytest.approx(0.95**5)
    assert probes.values(run).metrics["rms_error"] < 1e-6


def test_a_wrapper_that_changes_rewards_voids_the_table():
    doubled = gymnasium.wrappers.TransformReward(
        gymnasium.make("FrozenLake-v1"), lambda reward: 2 * reward
    )
    assert np.isnan(resolve(doubled).true_values(0.95)).all()


def test_tuple_observations_are_one_hot_parts():
    run = tp.record(task="gym:Blackjack-v1", model="linear", episodes=30)
    assert run["observations"].shape == (32 * 11 * 2, 32 + 11 + 2)
    assert (run["observations"].sum(1) == 3).all()
    assert_same_arrays(
        run, tp.record(task="gym:Blackjack-v1", model="linear", episodes=30)
    )


def test_without_a_table_values_are_compared_with_returns():
    run = tp.record(
        task="gym:CartPole-v1",
        policy=lambda observation, rng: rng.integers(2),
        rule="td-lambda",
        episodes=6,
    )
    left = np.repeat(run.episode_starts[1:], np.diff(run.episode_starts)) - np.arange(
        run.steps
    )
    returns = (1 - 0.95**left) / 0.05
    estimates = (
        run.module()(torch.tensor(run["observations"][run["state"]]))
        .detach()
        .numpy()[:, 0]
    )
    result = probes.values(run)
    assert result.metrics["rms_error"] == pytest.approx(
        np.sqrt(np.mean((estimates - returns) ** 2))
    )
    assert result.metrics["online_rms_error"] == pytest.approx(
        np.sqrt(np.mean((run["value"] - returns) ** 2))
    )
    assert "observed returns" in result.summary
    assert "no step is a peak" in probes.shocks(run).reasons["peak_mean"]


def test_unlisted_states_are_watched_where_seed_0_resets():
    start, _ = gymnasium.make("CartPole-v1").reset(seed=0)
    np.testing.assert_array_equal(resolve("gym:CartPole-v1").observations(""), [start])


def test_an_endless_episode_is_truncated_at_the_cap(monkeypatch):
    monkeypatch.setattr(gym_walker, "MAX_EPISODE_STEPS", 7)
    run = tp.record(task="gym:CliffWalking-v1", model=nn.Linear(48, 1), episodes=2)
    assert np.flatnonzero(run["truncated"]).tolist() == [6, 13]


def test_a_nan_reward_is_named():
    broken = gymnasium.wrappers.TransformReward(
        gymnasium.make("FrozenLake-v1"), lambda reward: float("nan")
    )
    with pytest.raises(tp.BadInput, match="reward of nan"):
        tp.record(task=broken)


def test_a_subclass_with_its_own_step_does_not_inherit_true_values():
    class Generous(type(gymnasium.make("FrozenLake-v1").unwrapped)):
        def step(self, action):
            state, reward, *rest = super().step(action)
            return state, 10 * reward, *rest

    assert np.isnan(resolve(Generous()).true_values(0.95)).all()


def test_a_file_made_with_a_users_code_is_never_taken_for_a_new_request():
    settings = {
        "task": "gym:CartPole-v1",
        "policy": lambda observation: 0,
        "episodes": 2,
        "out": "a.h5",
    }
    tp.record(**settings)
    with pytest.raises(FileExistsError):
        tp.record(**settings)
    with pytest.raises(tp.BadInput, match="outside Discrete"):
        tp.record(task="gym:CartPole-v1", policy=lambda observation: 7)


@pytest.mark.parametrize(
    ("name", "options", "uniform"),
    [
        ("FrozenLake-v1", {}, True),
        ("FrozenLake-v1", {"max_episode_steps": 5}, False),
        ("CliffWalking-v1", {"is_slippery": True, "max_episode_steps": 40}, True),
    ],
)
def test_episodes_drawn_from_a_table_are_those_of_the_environment(
    name, options, uniform
):
    env = gymnasium.make(name, **options)
    policy = None
    if not uniform:
        policy = np.random.default_rng(0).dirichlet(np.ones(4), 16)
    fast = resolve(env, policy)
    stepped = resolve(gymnasium.Wrapper(env), policy)
    assert fast.seconds_per_step < stepped.seconds_per_step
    blocks = zip(fast.episodes([3, 4], 150), stepped.episodes([3, 4], 150), strict=True)
    for ours, theirs in blocks:
        assert all(map(np.array_equal, ours, theirs))
