"""Rows of minibatches, against a dense oracle."""

from functools import partial

import numpy as np
import pytest
import torch
from dense_rows import DenseRows, assert_close, assert_matches, residual, weights
from torch import nn, optim

import tmpb_probe as tp

ROWS = 6


class Loop:
    """Twenty recorded transitions, and minibatches of them."""

    def __init__(self, make_net=None, make_optimizer=None, shape=(4,), points=2):
        torch.manual_seed(0)
        self.net = (make_net or mlp)()
        make_optimizer = make_optimizer or partial(optim.Adam, lr=0.003)
        self.optimizer = make_optimizer(self.net.parameters())
        self.states = torch.randn(20, *shape)
        self.targets = torch.randn(20)
        self.dense = DenseRows(self.net, self.watch, points)

    def watch(self, net):
        return net(self.states[:1]).max()

    def __enter__(self):
        self.recorder = tp.Recorder(
            self.net, optimizer=self.optimizer, watch={"first": self.watch}
        ).__enter__()
        for state in self.states:
            self.recorder.step(state, reward=0)
        return self

    def __exit__(self, *error):
        self.recorder.__exit__(*error)
        self.run = self.recorder.recording

    def draw(self, rows=ROWS):
        return torch.randint(20, (rows,))

    def losses(self, ids):
        outputs = self.net(self.states[ids]).reshape(len(ids), -1)
        return (outputs[:, 0] - self.targets[ids]).square() / ROWS

    def backward(self, ids=None):
        ids = self.draw() if ids is None else ids
        self.recorder.batch(ids)
        losses = self.losses(ids)
        self.dense.rows(losses)
        losses.sum().backward()

    def train(self, steps=8):
        for _ in range(steps):
            self.optimizer.zero_grad()
            self.backward()
            self.dense.step(self.optimizer)


def mlp(activation=nn.Tanh):
    return nn.Sequential(
        nn.Linear(4, 8), activation(), nn.Linear(8, 8), activation(), nn.Linear(8, 1)
    )


def two_groups(parameters):
    parameters = list(parameters)
    groups = [
        {"params": parameters[3:], "momentum": 0.5},
        {"params": [*parameters[:2], nn.Parameter(torch.ones(3))], "lr": 0.03},
    ]
    return optim.SGD(groups, 0.01)


OPTIMIZERS = {
    "sgd": partial(optim.SGD, lr=0.05),
    "momentum": partial(optim.SGD, lr=0.01, momentum=0.9, dampening=0.3),
    "decay": partial(optim.SGD, lr=0.01, momentum=0.6, weight_decay=0.1),
    "maximize": partial(optim.SGD, lr=0.003, momentum=0.6, maximize=True),
    "rmsprop": partial(optim.RMSprop, lr=0.001),
    "centered": partial(optim.RMSprop, lr=0.001, centered=True, momentum=0.7),
    "adam": partial(optim.Adam, lr=0.003, weight_decay=0.05, foreach=True),
    "amsgrad": partial(optim.Adam, lr=0.003, amsgrad=True, betas=(0.8, 0.5)),
    "adamw": partial(optim.AdamW, lr=0.003, weight_decay=0.5, fused=True),
    "groups": two_groups,
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimizer_is_followed(name):
    with Loop(make_optimizer=OPTIMIZERS[name]) as loop:
        loop.train()
    assert_matches(loop.run, loop.dense)
    other = abs(loop.run["other_credit"].sum()) / np.abs(loop.dense.credits()).sum()
    assert (other > 1e-4) == (name in ("decay", "adam", "adamw"))


def test_steps_settle_as_the_run_goes_and_a_window_has_its_carry(monkeypatch):
    monkeypatch.setattr("tmpb_probe.agents.scribe.FLUSH_BYTES", 9000)
    with Loop(make_optimizer=partial(optim.SGD, lr=0.02, momentum=0.5)) as loop:
        schedule = optim.lr_scheduler.OneCycleLR(
            loop.optimizer, 0.05, total_steps=70, base_momentum=0.3, max_momentum=0.6
        )
        for _ in range(70):
            loop.train(1)
            schedule.step()
    assert_matches(loop.run, loop.dense)
    assert loop.run["row_optimizer_step"].tolist() == np.repeat(range(70), 6).tolist()
    carry = [loop.dense.credits(slice(k, None))[: k * ROWS].sum() for k in range(70)]
    assert_close(loop.run["carry_credit"][:, 0], carry)


@pytest.mark.parametrize("flush_bytes", [1, 30_000, 10**9])
def test_unlike_steps_may_fall_in_any_blocks(flush_bytes, monkeypatch):
    monkeypatch.setattr("tmpb_probe.agents.scribe.FLUSH_BYTES", flush_bytes)
    rng = np.random.default_rng(0)
    adam = partial(optim.Adam, lr=0.003, betas=(0.6, 0.99))
    with Loop(make_optimizer=adam) as loop:
        for _ in range(60):
            loop.net[2].requires_grad_(bool(rng.random() < 0.8))
            loop.optimizer.zero_grad()
            for _ in range(rng.integers(1, 3)):
                loop.backward(loop.draw(rng.choice([3, ROWS])))
            factor = rng.choice([1, 0.3])
            for parameter in loop.net.parameters():
                if parameter.grad is not None:
                    parameter.grad *= factor
            loop.dense.step(loop.optimizer, factor)
    assert_matches(loop.run, loop.dense)


@pytest.mark.parametrize("cheap_bytes", [0, 3_000, 10**9])
def test_credits_hold_across_kinks_and_changes_of_the_best_action(
    cheap_bytes, monkeypatch
):
    monkeypatch.setattr("tmpb_probe.agents.quadrature._CHEAP_BYTES", cheap_bytes)

    def make():
        return nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))

    with Loop(make, partial(optim.SGD, lr=0.5), points=400) as loop:
        active = set()
        for _ in range(6):
            loop.train(1)
            active.add(tuple(loop.net[0](loop.states[0]).gt(0).tolist()))
    assert len(active) > 1
    assert_matches(loop.run, loop.dense)


class Twice(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.tied = nn.Linear(4, 4)
        self.tied.weight = self.layer.weight

    def forward(self, x):
        return self.tied(self.layer(self.layer(x).tanh()).tanh())


class Folded(nn.Module):
    """Its layer sees three times as many rows."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 2)

    def forward(self, x):
        return self.layer(x.flatten(0, 1)).tanh().view(len(x), -1).sum(1, keepdim=True)


class Loose(nn.Module):
    """Weights outside any layer, a layer used as a function, and an unused one."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(4))
        self.first, self.last, self.unused = (nn.Linear(4, n) for n in (4, 1, 1))

    def forward(self, x):
        return nn.functional.linear(self.first(x * self.gain).tanh(), self.last.weight)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory = nn.LSTM(4, 3, batch_first=True)
        self.last = nn.Linear(3, 1)

    def forward(self, x):
        return self.last(self.memory(x)[0][:, -1])


def headed(width, *layers):
    return lambda: nn.Sequential(
        *(layer() for layer in layers), nn.Flatten(), nn.Linear(width, 1)
    )


def frozen_first():
    net = mlp()
    net[0].weight.requires_grad_(False)
    return net


LINEAR = partial(nn.Linear, 4, 5)
NETS = {
    "twice": (Twice, (4,)),
    "3-D, in place": (headed(15, LINEAR, partial(nn.ELU, inplace=True)), (3, 4)),
    "conv": (headed(27, partial(nn.Conv2d, 2, 3, 3), nn.Tanh), (2, 5, 5)),
    "layer norm": (headed(5, LINEAR, partial(nn.LayerNorm, 5), nn.Tanh), (4,)),
    "batch norm in eval": (headed(5, LINEAR, lambda: nn.BatchNorm1d(5).eval()), (4,)),
    "dropout": (headed(5, LINEAR, nn.Dropout), (4,)),
    "weight norm": (
        headed(5, lambda: nn.utils.parametrizations.weight_norm(LINEAR()), nn.Tanh),
        (4,),
    ),
    "attention": (
        headed(
            12, lambda: nn.TransformerEncoderLayer(4, 2, 8, 0, "gelu", batch_first=True)
        ),
        (3, 4),
    ),
    "folded": (Folded, (3, 4)),
    "loose": (Loose, (4,)),
    "recurrent": (Recurrent, (3, 4)),
    "frozen": (frozen_first, (4,)),
}


@pytest.mark.parametrize("name", NETS)
def test_each_kind_of_layer_is_split_into_rows(name):
    make, shape = NETS[name]
    optimizer = partial(optim.Adam, lr=0.003, eps=1e-4)
    with Loop(make, optimizer, shape) as loop:
        loop.train(4)
    assert_matches(loop.run, loop.dense)
    assert abs(loop.run["other_credit"].sum()) < 1e-5


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


@pytest.mark.parametrize(
    ("layer", "cause"),
    [(partial(nn.BatchNorm1d, 5), "BatchNorm"), (Centred, "between two layers")],
)
def test_coupled_rows_get_no_number(layer, cause):
    with Loop(headed(5, LINEAR, layer)) as loop:
        loop.train(2)
    assert cause in loop.run.header.no_sizes
    assert np.isnan(loop.run["row_size"]).all()


class Halved(optim.SGD):
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.data -= 0.5 * self.param_groups[0]["lr"] * parameter.grad


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (optim.NAdam, "NAdam"),
        (partial(optim.SGD, momentum=0.9, nesterov=True), "Nesterov"),
        (partial(Halved, lr=0.1), "as torch's own"),
    ],
)
def test_an_optimizer_that_cannot_be_followed_gives_no_number(make, cause):
    with Loop(make_optimizer=make) as loop:
        loop.backward()
        loop.optimizer.step()
    assert cause in loop.run.header.no_sizes
    assert loop.run["watched"][0, 0] == pytest.approx(loop.watch(loop.net).item())


def test_clipping_and_a_scaler_are_one_factor_and_skipped_steps_have_no_rows():
    scaler = torch.amp.GradScaler("cpu", init_scale=1024)
    with Loop() as loop:
        for step in range(6):
            ids = loop.draw()
            loop.recorder.batch(ids)
            losses = loop.losses(ids) * (np.inf if step == 2 else 1)
            if step != 2:
                loop.dense.rows(losses)
            loop.optimizer.zero_grad(set_to_none=step < 2)
            scaler.scale(losses.sum()).backward()
            scaler.unscale_(loop.optimizer)
            norm = nn.utils.clip_grad_norm_(loop.net.parameters(), 0.1).item()
            take = partial(scaler.step, loop.optimizer)
            take() if step == 2 else loop.dense.step(loop.optimizer, 0.1 / norm, take)
            scaler.update()
    assert_matches(loop.run, loop.dense)


@pytest.mark.parametrize("divisors", [[1, 1, 3, 3, 3, 3], [1, 2, 3, 4, 5, 5]])
def test_parameters_clipped_apart_each_keep_their_factor(divisors):
    with Loop() as loop:
        loop.backward()
        factors = []
        for parameter, factor in zip(loop.net.parameters(), divisors, strict=True):
            parameter.grad /= factor
            factors.append(torch.full((parameter.numel(),), 1 / factor))
        loop.dense.step(loop.optimizer, torch.cat(factors))
    assert_matches(loop.run, loop.dense)


@pytest.mark.parametrize("other", ["penalty", "data", "ended", "clamp", "unstated"])
def test_what_no_row_explains_is_never_spread_over_the_rows(other):
    with Loop() as loop:
        for _ in range(4):
            loop.optimizer.zero_grad()
            loop.backward()
            if other == "penalty":
                sum(p.square().sum() for p in loop.net.parameters()).backward()
            elif other == "data":
                loop.losses(loop.draw(9)).sum().backward()
            elif other == "ended":
                loop.recorder.batch([])
                loop.losses(loop.draw()).sum().backward()
            loop.dense.step(loop.optimizer)
            if other == "clamp":
                loop.net[4].weight.data.mul_(0.9)
            elif other == "unstated":
                loop.losses(loop.draw()).sum().backward()
                loop.dense.step(loop.optimizer)
    assert_matches(loop.run, loop.dense)
    assert abs(loop.run["other_credit"].sum()) > 1e-3
    assert loop.run["watched"][-1, 0] == pytest.approx(loop.watch(loop.net).item())


@pytest.mark.parametrize("when", ["before", "after", "both"])
def test_batches_add_up_wherever_they_are_stated(when):
    stated, errors = [], []
    with Loop() as loop:
        for _ in range(3):
            loop.optimizer.zero_grad()
            total = 0
            for ids in (loop.draw(), loop.draw()):
                if when != "after":
                    loop.recorder.batch(ids)
                losses = loop.losses(ids)
                if when != "before":
                    loop.recorder.batch(ids, td_error=losses)
                loop.dense.rows(losses)
                total += losses.sum()
                stated += ids.tolist()
                errors += losses.tolist()
            total.backward()
            loop.dense.step(loop.optimizer)
    assert_matches(loop.run, loop.dense)
    assert loop.run["row_step"].tolist() == stated
    if when != "before":
        assert loop.run["row_td_error"].tolist() == errors


def test_a_buffer_that_changes_between_steps_is_other_credit():
    def make():
        return nn.Sequential(nn.BatchNorm1d(4), mlp()).eval()

    shifts = 0.0
    with Loop(make) as loop:
        for _ in range(5):
            loop.train(1)
            before = loop.watch(loop.net).item()
            loop.net[0].running_mean += 0.2
            loop.dense.copy[0].running_mean += 0.2
            shifts += loop.watch(loop.net).item() - before
    assert_matches(loop.run, loop.dense)
    assert loop.run["other_credit"].sum() == pytest.approx(shifts, rel=1e-3)


def test_a_row_of_no_transition_is_other_credit():
    with Loop() as loop:
        ids = loop.draw()
        loop.recorder.batch([-1, *ids[1:]])
        losses = loop.losses(ids)
        loop.dense.rows(losses)
        losses.sum().backward()
        loop.dense.step(loop.optimizer)
    assert_close(loop.run["row_credit"][:, 0], loop.dense.credits()[1:])
    assert_close(loop.run["other_credit"].sum(), loop.dense.credits()[0])


def test_momentum_from_before_the_recording_is_no_rows():
    loop = Loop()
    loop.losses(loop.draw()).sum().backward()
    loop.optimizer.step()
    with loop:
        loop.train(4)
    assert_matches(loop.run, loop.dense)
    assert abs(loop.run["other_credit"].sum()) > 1e-3


def test_two_optimizers_and_a_gradient_that_is_thrown_away():
    """As in an actor-critic, each backward pass also reaches the other's weights."""
    loop = Loop()
    parameters = list(loop.net.parameters())
    loop.optimizer = [optim.Adam(parameters[:2], 0.003), optim.SGD(parameters[2:], 0.1)]
    with loop:
        for optimizer in loop.optimizer * 3:
            optimizer.zero_grad()
            loop.backward()
            loop.dense.step(optimizer)
    assert_matches(loop.run, loop.dense)


def test_rows_that_are_not_along_the_first_axis_get_no_number():
    with Loop() as loop:
        ids = loop.draw()
        loop.recorder.batch(ids)
        loop.losses(ids.repeat(2)).sum().backward()
        loop.optimizer.step()
    assert "first axis" in loop.run.header.no_sizes


def test_a_loop_that_never_states_rows_is_told_to_and_keeps_its_last_weights():
    with Loop() as loop:
        loop.losses(loop.draw()).sum().backward()
        loop.optimizer.step()
    assert "recorder.batch(ids)" in loop.run.header.no_sizes
    np.testing.assert_array_equal(loop.run.weights_at(-1), weights(loop.net))


def test_a_run_without_momentum_has_no_residual_in_float64():
    loop = Loop(lambda: nn.Linear(4, 1).double(), OPTIMIZERS["sgd"])
    loop.states = loop.states.double()
    with loop:
        loop.train()
    assert abs(residual(loop.run)) < 1e-7


def test_an_optimizer_that_the_rows_do_not_reach_may_step_first():
    loop = Loop(Loose, OPTIMIZERS["sgd"])
    apart = optim.SGD(loop.net.unused.parameters(), 0.1)
    with loop:
        loop.backward()
        loop.net.unused.weight.sum().backward()
        apart.step()
        apart.zero_grad()
        loop.dense.step(loop.optimizer)
    assert_matches(loop.run, loop.dense)


def test_without_momentum_a_diverged_step_spoils_no_earlier_row(monkeypatch):
    monkeypatch.setattr("tmpb_probe.agents.scribe.FLUSH_BYTES", 10_000)
    with Loop(make_optimizer=OPTIMIZERS["sgd"]) as loop:
        loop.train(20)
        credits = loop.dense.credits()
        loop.targets[:] = np.nan
        loop.train(9)
    assert loop.run.status == "diverged"
    assert_close(loop.run["row_credit"][: 20 * ROWS, 0], credits)


def test_sparse_gradients_give_no_number_but_a_recording():
    net = nn.Sequential(nn.Embedding(3, 4, sparse=True), nn.Linear(4, 1))
    optimizer = optim.SGD(net.parameters(), 0.1)
    states = torch.tensor([0, 2, 2])
    with tp.Recorder(net, optimizer=optimizer, envs=3) as recorder:
        recorder.batch(recorder.step(states, reward=0))
        net(states).square().sum().backward()
        optimizer.step()
    assert "sparse" in recorder.recording.header.no_sizes
    assert recorder.recording.steps == 3


def test_a_momentum_too_long_to_hold_gives_no_number(monkeypatch):
    monkeypatch.setattr("tmpb_probe.agents.follower.MAX_HELD_BYTES", 10_000)
    with Loop() as loop:
        loop.train()
    assert "memory" in loop.run.header.no_sizes
