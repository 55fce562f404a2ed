"""Every probe on real recordings of users' agents."""

import numpy as np
import pytest
import torch
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes

ENVIRONMENTS = 2


class Pixels(nn.Module):
    """Two action values from an image of bytes."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(1, 2, 3)
        self.hidden = nn.Linear(8, 6)
        self.out = nn.Linear(6, 2)

    def forward(self, images):
        features = self.convolution(images.float() / 255).tanh().flatten(1)
        return self.out(self.hidden(features).tanh())


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """Episodes of three steps in two environments; some pay 9 at the second step."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    images = torch.randint(256, (6, 1, 4, 4), dtype=torch.uint8)
    net = Pixels()
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    watch = {
        "first over second": lambda net: net(images[:1])[0] @ torch.tensor([1.0, -1])
    }
    path = tmp_path_factory.mktemp("agent") / "run.h5"
    options = {
        "optimizer": optimizer,
        "envs": ENVIRONMENTS,
        "watch": watch,
        "gamma": 0.9,
    }
    states, rewards = [], []
    with tp.Recorder(net, path, **options) as recorder:
        for turn in range(60):
            t = turn % 3
            if t == 0:
                lucky = rng.random(ENVIRONMENTS) < 0.3
            states += list(3 * lucky + t)
            rewards += list(np.where(lucky & (t == 1), 9.0, 1.0))
            recorder.step(
                images[states[-ENVIRONMENTS:]],
                action=[0, 1],
                reward=rewards[-ENVIRONMENTS:],
                terminated=t == 2,
            )
            ids = rng.integers(len(states), size=8)
            recorder.batch(ids)
            values = net(images[np.array(states)[ids]])[range(8), ids % ENVIRONMENTS]
            optimizer.zero_grad()
            (values - torch.tensor(rewards)[ids]).square().mean().backward()
            optimizer.step()
    return path, net, images


def test_sizes_and_credit_need_no_model(replayed):
    path, net, images = replayed
    run = tp.load(path)
    at_peak = run["reward"][run["row_step"]] == 9
    sizes = run["row_size"].astype(float)
    assert probes.shocks(path).metrics["peak_mean"] == pytest.approx(
        sizes[at_peak].mean()
    )
    peak_share = sizes[at_peak].sum() / sizes.sum()
    assert probes.share(path).metrics["peak_share"] == pytest.approx(peak_share)

    first, second = net(images[:1])[0].tolist()
    assert probes.credit(path).metrics["gap_end"] == pytest.approx(first - second, 1e-4)
    for window in (None, "0:10", "10:30", "30:"):
        result = probes.credit(path, window=window, watch="first over second")
        assert result.metrics["residual_fraction"] < 1e-3
    assert "watch=" in probes.credit(path, model=net, state=0).reasons["peak_credit"]


def test_the_other_probes_take_the_largest_output_of_images(replayed):
    path, net, _ = replayed
    run = tp.load(path)
    observations = torch.tensor(run["observations"]).reshape(-1, 1, 4, 4)
    values = net(observations).amax(1).detach().numpy()

    starts = run["state"][run["t"] == 0]
    start_value = probes.values(path, model=net).metrics["start_value"]
    assert start_value == pytest.approx(values[starts].mean(), 1e-5)
    assert probes.overlap(path, model=net).metrics["jaccard"] == 1

    metrics = probes.units(path, model=net, state=1, versus=0).metrics
    assert metrics["gap"] == pytest.approx(values[1] - values[0], abs=1e-5)
    assert metrics["shared_conductance"] == pytest.approx(metrics["gap"], 0.02)


def streamed(watch=None, weight_decay=0.0):
    """TD(0) under Adam, with one more optimizer step after the last transition."""
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1)).double()
    optimizer = torch.optim.AdamW(net.parameters(), 0.01, weight_decay=weight_decay)
    states = torch.eye(3).double()

    def learn(state, target):
        optimizer.zero_grad()
        (net(state) - target).square().sum().backward()
        optimizer.step()

    with tp.Recorder(net, watch=watch) as recorder:
        for turn in range(90):
            t = turn % 3
            reward = 9.0 if turn % 6 == 1 else 1.0
            learn(states[t], reward)
            recorder.step(states[t], reward=reward, terminated=t == 2)
        learn(states[0], -5.0)
    return recorder.recording


@pytest.mark.parametrize("weight_decay", [0, 0.5])
def test_a_watched_value_has_the_credit_that_the_model_gives_it(weight_decay):
    first_state = torch.eye(3).double()[0]
    run = streamed({"start": lambda net: net(first_state)[0]}, weight_decay)
    stored = probes.credit(run)
    computed = probes.credit(run, state=0)
    assert stored.about["gap"] == "start"
    for name in ("gap_change", "peak_credit", "steady_credit", "other_credit"):
        assert computed.metrics[name] == pytest.approx(stored.metrics[name], 0.01), name
    assert stored.metrics["other_credit"] != 0
    assert computed.metrics["residual_fraction"] < 1e-3
