"""A user's torch module in the training loop."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes

LONG = {"a": np.linspace(-1, 1, 40).tolist(), "b": [1, "2@0.5"]}


def small_network():
    return nn.Sequential(nn.Linear(12, 5), nn.Tanh(), nn.Linear(5, 1))


class Wrapped(nn.Module):
    """The same function of one state, written in some awkward way."""

    def __init__(self, inner, call):
        super().__init__()
        self.inner = inner
        self.call = call

    def forward(self, x):
        return self.call(self.inner, x)


class NumpyIdentity(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, pull):
        return torch.from_numpy(pull.numpy().copy())


def assert_trains_alike(one, other):
    assert one.shapes == other.shapes
    for name in one.shapes:
        rtol = 2e-7 * (one[name].dtype == np.float32)
        np.testing.assert_allclose(one[name], other[name], rtol, 1e-9, err_msg=name)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"rule": "td-lambda", "opt": "adam", "scale": 3, "max_gain": 5},
        {"rule": "lambda-return", "opt": "rmsprop", "true_targets": "4", "min_gain": 3},
        {"target": "attached", "clip": 0.05, "explore": 0.3},
        {"task": LONG, "target": "attached", "lam": 0.9},
        {"task": "gym:CartPole-v1", "lr": 1e-3},
    ],
    ids=lambda settings: str(settings)[:40],
)
def test_a_sequential_equals_the_built_in_network(uncompiled, settings):
    built_in = tp.record(episodes=8, channels="all", **settings)
    own = tp.record(model=built_in.module(0), episodes=8, channels="all", **settings)
    assert_trains_alike(own, built_in)


@pytest.mark.parametrize(
    "call",
    [
        lambda inner, x: inner(x.reshape(12)),
        lambda inner, x: inner(x.mean(0, keepdim=True).expand_as(x)),
        lambda inner, x: inner(x) * len(x),
        lambda inner, x: inner(x) if x[0, 0] > 0 else inner(x) + x[:, :1],
        lambda inner, x: inner(x.mul_(2) / 2),
        lambda inner, x: NumpyIdentity.apply(inner(x)),
    ],
    ids=["no batch", "mixes", "counts", "branches", "in place", "no vmap"],
)
def test_taking_an_episode_as_a_batch_changes_no_module(call):
    plain = small_network()
    nn.init.zeros_(plain[2].weight)
    nn.init.zeros_(plain[2].bias)
    expected = tp.record(model=plain, episodes=6)
    assert_trains_alike(tp.record(model=Wrapped(plain, call), episodes=6), expected)


def test_a_users_module_is_left_as_it_was_and_frozen_weights_stay():
    module = nn.Sequential(
        nn.Linear(12, 6), nn.BatchNorm1d(6), nn.Dropout(), nn.Tanh(), nn.Linear(6, 1)
    )
    module[0].bias.requires_grad_(False)
    before = copy.deepcopy(module.state_dict())
    random = torch.get_rng_state()
    run = tp.record(model=module, episodes=5, out="a.h5")
    assert module.training
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(random, torch.get_rng_state())
    assert torch.equal(run.module(5)[0].bias, module[0].bias)
    assert not torch.equal(run.module(5)[0].weight, module[0].weight)
    assert probes.credit("a.h5", model=module).metrics["residual_fraction"] < 1e-3


class RandomFeatures(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("features", torch.randn(12, 4))
        self.head = nn.Linear(4, 1)

    def forward(self, x):
        return self.head((x @ self.features).sin())


def random_features(seed):
    return RandomFeatures()


def test_a_function_gives_each_seed_its_own_weights_and_buffers():
    random = torch.get_rng_state()
    sweep = tp.sweep(model=random_features, seed=3, seeds=2, episodes=10)
    recorded = tp.record(model=random_features, seed=4, episodes=10)
    assert torch.equal(random, torch.get_rng_state())

    torch.manual_seed(4)
    by_hand = tp.record(model=RandomFeatures(), seed=4, episodes=10)
    np.testing.assert_array_equal(recorded["weights"], by_hand["weights"])
    last = by_hand.module(10).double()
    values = last(torch.tensor(by_hand["observations"][[0, 10]])).detach().ravel()
    np.testing.assert_allclose(sweep["value"][..., 1, :].ravel(), values, rtol=1e-5)


def with_lambda_forward():
    module = small_network().double()
    plain = module.forward
    module.forward = lambda x: plain(x / 2)
    return module


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (nn.Linear(12, 2), "2 outputs"),
        (nn.Linear(5, 1), r"shape \(1, 12\)"),
        (nn.Linear(12, 1).requires_grad_(False), "frozen"),
        (Wrapped(small_network(), lambda inner, x: inner(x.float())), "float64 copy"),
        (Wrapped(small_network(), lambda inner, x: inner(x).detach()), "no gradient"),
        (with_lambda_forward(), "original's weights"),
        (lambda seed: nn.Linear(12, 1, bias=seed == 0), "seed 1 other layers"),
    ],
)
def test_a_model_that_cannot_be_trained_is_refused(model, cause):
    with pytest.raises(tp.BadInput, match=cause):
        tp.record(model=model, seed=1, episodes=2)
