"""Vector environments, actions, images and modules with several heads."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from dense_rows import residual, weights
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes


def test_environments_keep_their_own_episodes():
    ends = [(0, 0), (1, 0), (0, 0), (0, 1), (0, 0)]
    with tp.Recorder(nn.Linear(1, 2), envs=2) as recorder:
        ids = [
            recorder.step(
                np.full((2, 1), k, np.float32),
                action=[k, -k],
                reward=1,
                terminated=ended,
                door=["left", "right"],
                skip=[k == 2, False],
            ).tolist()
            for k, ended in enumerate(ends)
        ]
    run = recorder.recording
    assert ids == [[0, 1], [2, 3], [-1, 4], [5, 6], [7, 8]]
    assert run["env"].tolist() == run["door"].tolist() == [0, 1, 0, 1, 1, 0, 1, 0, 1]
    assert run["episode"].tolist() == [0, 1, 0, 1, 1, 2, 1, 2, 3]
    assert run["t"].tolist() == [0, 0, 1, 1, 2, 0, 3, 1, 0]
    assert run["action"].ravel().tolist() == [0, 0, 1, -1, -2, 3, -3, 4, -4]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_environments_reset_steps_are_left_out(mode):
    options = {"autoreset_mode": mode}
    envs = gym.make_vec("CartPole-v1", 3, "sync", vector_kwargs=options)
    states, _ = envs.reset(seed=0)
    with tp.Recorder(nn.Linear(4, 2), envs=envs) as recorder:
        for _ in range(40):
            following, rewards, terminated, _, _ = envs.step(np.zeros(3, int))
            recorder.step(states, reward=rewards, terminated=terminated)
            states = following
    run = recorder.recording
    assert set(run["reward"]) == {1}  # a reset step pays 0
    assert (run.steps == 120) == (mode == "SameStep")
    assert np.abs(run["observations"][run["state"][run["t"] == 0]]).max() <= 0.05


class Eyes(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten())
        self.actor = nn.Linear(72, 2)
        self.critic = nn.Linear(72, 1)

    def forward(self, images):
        features = self.body(images / 255)
        return self.actor(features), self.critic(features)


class WithMethod(Eyes):
    def get_value(self, images):
        return self(images)[1]


def watch_images(agent, **options):
    images = torch.randint(256, (60, 1, 8, 8), dtype=torch.uint8)
    optimizer = torch.optim.Adam(agent.parameters(), 0.003)
    met = []
    with tp.Recorder(agent, "a.h5", optimizer=optimizer, gamma=0.9, **options) as rec:
        for step, image in enumerate(images):
            met.append(weights(agent))
            rec.step(image, action=step % 2, reward=step == 7, terminated=step % 2)
            if step % 6 == 5:
                ids = torch.randint(step, (5,))
                logits, values = agent(images[ids])
                rec.batch(ids, 1 - values)
                optimizer.zero_grad()
                ((1 - values).square().mean() + logits.square().mean()).backward()
                optimizer.step()
    return tp.load("a.h5"), images, met


def test_a_convolutional_actor_critic_works_with_every_probe():
    torch.manual_seed(0)
    agent = WithMethod()
    run, images, met = watch_images(agent)
    assert run["observations"].dtype == np.uint8
    assert "update" not in run and "hidden" not in run
    assert abs(residual(run)) < 1e-3 * np.abs(run["row_credit"]).sum()

    value = agent.get_value(images[:1]).item()
    assert probes.credit(run).metrics["gap_end"] == pytest.approx(value, abs=1e-5)
    assert probes.shocks(run, peaks="terminal").metrics["peak_mean"] > 0
    assert probes.values(run, model=agent).metrics["rms_error"] > 0
    assert 10 < len(run["snapshot"]) < 30
    for episode in run["snapshot"][:-1]:
        np.testing.assert_array_equal(run.weights_at(episode), met[2 * episode])
    np.testing.assert_array_equal(run.weights_at(-1), weights(agent))


def test_a_module_with_no_single_value_needs_a_function_for_credit_only():
    agent = Eyes()
    run, _, _ = watch_images(agent)
    assert "`value`" in run.header.module.not_repeatable
    assert not run.header.watches and run["row_size"].min() > 0

    run, images, _ = watch_images(agent, value=lambda net, x: net(x)[1], force=True)
    assert run["watched"][-1, 0] == pytest.approx(agent(images[:1])[1].item(), abs=1e-5)


def test_acting_with_gradients_on_adds_no_row_and_loses_none():
    net = nn.Linear(2, 2)
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    with tp.Recorder(net, optimizer=optimizer) as recorder:
        recorder.step(torch.ones(2), reward=0)
        for rows in (3, 3, 1):
            for _ in range(200):
                net(torch.ones(1, 2))
            recorder.batch([0] * rows)
            optimizer.zero_grad()
            net(torch.ones(rows, 2))[:, 0].sum().backward()
            optimizer.step()
    assert recorder.recording["row_size"] == pytest.approx([0.01 * 3**0.5] * 7)


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda r: r.batch([2]), "only the 2 ids"),
        (lambda r: r.batch([0.5]), "whole numbers"),
        (lambda r: r.batch([0, 1], td_error=[1.0]), "1 TD errors"),
        (lambda r: r.step(np.ones((3, 1)), reward=0), "first axis"),
        (lambda r: r.step(np.ones((2, 1)), reward=[1, 2, 3]), "3 entries for 2"),
        (lambda r: r.step({"a": 1}, reward=0), "not this dict"),
        (lambda r: r.step(np.full((2, 1), 0.5), reward=0), "uint8"),
    ],
)
def test_a_mistake_is_named_and_the_steps_before_it_are_kept(misuse, cause):
    with (
        pytest.raises(tp.BadInput, match=cause),
        tp.Recorder(nn.Linear(1, 1), "a.h5", envs=2) as recorder,
    ):
        recorder.step(np.ones((2, 1), np.uint8), reward=0)
        misuse(recorder)
    assert (tp.load("a.h5").status, tp.load("a.h5").steps) == ("cut short", 2)
