"""Loops in which each transition has its own optimizer step."""

from functools import partial

import numpy as np
import pytest
import torch
from dense_rows import DenseRows, assert_close, assert_matches, weights
from torch import nn, optim

import tmpb_probe as tp
from tmpb_probe import probes

STATES = torch.eye(4)


def first_value(net):
    return net(STATES[0])[0]


def stream(make_optimizer, steps=40, warm_up=0, named=False, **options):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
    optimizer = make_optimizer(net.parameters())
    dense = DenseRows(net, first_value, points=2)
    if named:
        options["optimizer"] = optimizer
    with tp.Recorder(net, **options) as recorder:
        for step in range(-warm_up, steps):
            t = step % 4
            reward = 5.0 * (step % 8 == 1)
            error = reward - net(STATES[t])[0]
            if step >= 0:
                optimizer.zero_grad()
                dense.rows([error.square()])
                error.square().backward()
                dense.step(optimizer)
            recorder.step(STATES[t], reward=reward, td_error=error, terminated=t == 3)
    return recorder.recording, dense


OPTIMIZERS = {
    "sgd": partial(optim.SGD, lr=0.01),
    "momentum": partial(optim.SGD, lr=0.003, momentum=0.5),
    "decay": partial(optim.SGD, lr=0.01, weight_decay=0.3),
    "rmsprop": partial(optim.RMSprop, lr=0.001, momentum=0.5),
    "adamw": partial(optim.AdamW, lr=0.003, weight_decay=0.3),
}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_step_is_followed_with_or_without_its_optimizer(name, named, monkeypatch):
    monkeypatch.setattr("tmpb_probe.agents.scribe.FLUSH_BYTES", 5000)
    options = {} if named else {"watch": {"first": first_value}}
    run, dense = stream(OPTIMIZERS[name], named=named, **options)
    assert_matches(run, dense)
    assert run["steps_before"].tolist() == list(range(1, 41))
    assert ("size" in run) == (name != "sgd")
    if name != "sgd":
        assert_close(run["contribution"], dense.contributions.numpy())
        moved = run["contribution"].sum(0) + run["other_update"].sum(0)
        assert_close(moved, run.weights_at(-1) - run.weights_at(0))


def test_a_rule_by_hand_keeps_its_updates_when_an_optimizer_takes_over():
    net = nn.Linear(4, 1, bias=False)
    optimizer = optim.SGD(net.parameters(), 0.1, momentum=0.5)
    with tp.Recorder(net) as recorder:
        for step, state in enumerate(STATES):
            net.zero_grad()
            net(state).backward()
            if step < 2:
                net.weight.data -= 0.3 * net.weight.grad
            else:
                optimizer.step()
            recorder.step(state, reward=0)
    assert_close(recorder.recording["size"], [0.3, 0.3, 0.15, 0.1])


def test_spent_lets_the_probe_credit_any_state():
    run, dense = stream(OPTIMIZERS["adamw"])
    table = probes.credit(run, state=0).tables["transitions"].to_dataframe()
    assert_close(table.sort_values("transition")["credit"], dense.credits())


@pytest.mark.parametrize("named", [False, True])
def test_a_warm_up_already_written_gets_sizes_of_zero(named, monkeypatch):
    monkeypatch.setattr("tmpb_probe.agents.scribe.FLUSH_BYTES", 3000)
    options = {"out": "a.h5", "every": 2, "watch": {"first": first_value}}
    run, dense = stream(OPTIMIZERS["momentum"], 8, 12, named, **options)
    assert_close(run["size"], [*np.zeros(12), *dense.sizes])
    assert_close(run["row_credit"][:, 0], [*np.zeros(12), *dense.credits()])
    assert run.shapes["contribution"] == run.shapes["update"] == (12, 31)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (optim.NAdam, "NAdam"),
        (optim.Adamax, "Adamax"),
        (partial(optim.SGD, momentum=0.9, nesterov=True), "Nesterov"),
    ],
)
def test_a_momentum_that_cannot_be_followed_gives_no_number(make, cause):
    net = nn.Linear(4, 1)
    optimizer = make(net.parameters())
    with tp.Recorder(net) as recorder:
        for reward in (0, 0, 5, 0):
            net(STATES[0]).backward()
            optimizer.step()
            recorder.step(STATES[0], reward=reward)
    assert cause in probes.shocks(recorder.recording).reasons["peak_mean"]


def test_an_optimizer_with_no_momentum_needs_no_following():
    net = nn.Linear(4, 1)
    optimizer = optim.Adagrad(net.parameters(), 0.5)
    with tp.Recorder(net) as recorder:
        net(STATES[0]).backward()
        optimizer.step()
        recorder.step(STATES[0], reward=0)
    assert not recorder.recording.header.no_sizes
    assert recorder.recording["update_norm"] == pytest.approx([0.5 * 2**0.5])


@pytest.mark.parametrize("fused", [False, True])
def test_a_step_that_a_scaler_skips_is_not_a_shared_one(fused):
    net = nn.Linear(4, 1)
    optimizer = optim.Adam(net.parameters(), fused=fused)
    scaler = torch.amp.GradScaler("cpu")
    factors = [np.inf, np.inf, np.inf, 1, 1, np.inf, 1]
    with tp.Recorder(net) as recorder:
        for factor in factors:
            scaler.scale(factor * net(STATES[0])).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            recorder.step(STATES[0], reward=0, td_error=1)
    assert not recorder.recording.header.no_sizes
    assert (recorder.recording["size"] > 0).tolist() == np.isfinite(factors).tolist()


def test_training_after_the_last_step_is_in_the_last_weights_and_is_no_ones():
    net = nn.Linear(4, 1)
    with tp.Recorder(net, watch={"first": first_value}) as recorder:
        net.bias.data += 1
        recorder.step(STATES[0], reward=0, terminated=True)
        net.bias.data += 2
    run = recorder.recording
    np.testing.assert_array_equal(run.weights_at(-1), weights(net))
    assert (run["row_credit"][0, 0], run["other_credit"][0, 0]) == pytest.approx((1, 2))


def test_a_label_changes_no_fact():
    plain, _ = stream(OPTIMIZERS["sgd"], 16, lr=0.01)
    labels = {"rule": "paper", "lr": 7, "opt": "adam"}
    labelled, _ = stream(OPTIMIZERS["sgd"], 16, lr=0.01, settings=labels)
    assert labelled.labels == labels
    assert probes.shocks(labelled).metrics == probes.shocks(plain).metrics
