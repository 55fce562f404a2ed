"""A Recorder never harms its loop, and never loses it."""

import copy
import errno
import io
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from dense_rows import assert_close, residual, weights
from support import wait_until
from torch import nn
from torch.optim import optimizer as torch_optimizers

import tmpb_probe as tp
from tmpb_probe import probes

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")

STATES = torch.randn(16, 3, generator=torch.Generator().manual_seed(0))


def network(*extra):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 6), *extra, nn.ReLU(), nn.Linear(6, 2))


def train(net, forward=None, recorded=True, during=None, **options):
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    recorder = tp.Recorder(net, optimizer=optimizer, **options) if recorded else None
    with recorder or nullcontext():
        for step, state in enumerate(STATES):
            if recorder:
                recorder.step(state, reward=step % 3, terminated=step % 4 == 3)
            if step < 4:
                continue
            ids = torch.randint(step, (4,))
            if recorder:
                recorder.batch(ids)
            optimizer.zero_grad()
            (forward or net)(STATES[ids]).square().mean().backward()
            if during:
                during(step)
            optimizer.step()
    return recorder and recorder.recording


def test_weights_statistics_and_random_streams_are_bit_identical():
    def outcome(recorded):
        net = network(nn.LayerNorm(6), nn.Dropout())
        net.register_forward_hook(lambda _, inputs, output: output + torch.randn(2))
        train(net, recorded=recorded, channels="all")
        return weights(net), torch.get_rng_state()

    assert all(map(torch.equal, outcome(False), outcome(True)))


@pytest.mark.parametrize("options", [{}, {"envs": 2}])
def test_nothing_of_ours_is_global_copied_or_left_behind(options):
    def traces(net):
        global_hooks = [
            len(hooks)
            for owner in (nn.modules.module, torch_optimizers)
            for name, hooks in vars(owner).items()
            if name.startswith("_global_") and isinstance(hooks, dict)
        ]
        on_parameters = [
            bool(p._backward_hooks or p._post_accumulate_grad_hooks)
            for p in net.parameters()
        ]
        attributes = [sorted(vars(part)) for part in net.modules()]
        return global_hooks, on_parameters, attributes

    net = network()
    torch.jit.script(net)  # which leaves a mark of its own
    before = traces(net)
    with tp.Recorder(net, **options) as recorder:
        net(STATES).sum().backward()
        recorder.step(STATES[:2] if options else STATES[0], reward=0)
        assert traces(net) != before
        assert not nn.modules.module._global_forward_hooks
        torch.save(net, io.BytesIO())
        assert b"tmpb_probe" not in pickle.dumps(net)
        assert traces(copy.deepcopy(net))[1:] == before[1:]
        assert torch.equal(torch.jit.script(net)(STATES), net(STATES))
    assert traces(net) == before


def test_a_compiled_module_gives_the_same_rows_or_says_why_not():
    eager = train(network())
    compiled = train(torch.compile(network(), backend="aot_eager", fullgraph=True))
    assert_close(compiled["row_credit"], eager["row_credit"])

    net = network()
    hidden = train(net, torch.compile(net, backend="aot_eager", fullgraph=True))
    assert "compiled module" in hidden.header.no_sizes
    np.testing.assert_allclose(hidden["watched"], eager["watched"], atol=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning")  # of what Dynamo cannot trace
def test_the_books_may_be_kept_inside_a_compiled_step(monkeypatch):
    def backend(module, inputs):
        origins.extend(node.stack_trace or "" for node in module.graph.nodes)
        return module

    def credits(wrap):
        net = network()
        optimizer = torch.optim.Adam(net.parameters(), 0.01)
        with tp.Recorder(net, optimizer=optimizer, envs=4) as recorder:
            step = wrap(lambda states: recorder.step(states, reward=0))
            for states in STATES.split(4):
                recorder.batch(step(states))
                optimizer.zero_grad()
                net(states).square().mean().backward()
                optimizer.step()
        return recorder.recording["row_credit"]

    monkeypatch.setattr("tmpb_probe.agents.scribe.FLUSH_BYTES", 0)
    origins = []
    compiled = credits(partial(torch.compile, backend=backend))
    assert_close(compiled, credits(lambda step: step))
    assert not any("ledger.py" in origin for origin in origins)


def test_the_loop_may_use_vmap_and_grad():
    net = network()

    def by_row(step):
        def loss(parameters, state):
            return torch.func.functional_call(net, parameters, state).sum()

        parameters = dict(net.named_parameters())
        torch.vmap(torch.func.grad(loss), (None, 0))(parameters, STATES[:4])

    run = train(net, during=by_row)
    np.testing.assert_array_equal(run["row_credit"], train(network())["row_credit"])


@pytest.mark.parametrize(
    "mode",
    [torch.no_grad, torch.inference_mode, partial(torch.autocast, "cpu")],
    ids=["no_grad", "inference_mode", "autocast"],
)
def test_the_loops_modes_and_the_books_do_not_meet(mode, monkeypatch):
    def modes():
        grad = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        return *grad, torch.is_autocast_enabled("cpu")

    def record(mode):
        net = network(nn.LayerNorm(6))
        optimizer = torch.optim.Adam(net.parameters(), 0.01)
        with tp.Recorder(net, optimizer=optimizer, channels="all") as recorder:
            for state in STATES:
                ids = [recorder.step(state, reward=0)] * 2
                recorder.batch(ids)
                optimizer.zero_grad()
                net(state.repeat(2, 1)).square().mean().backward()
                optimizer.step()
                with mode(), monkeypatch.context() as patch:
                    patch.setattr("tmpb_probe.agents.scribe.FLUSH_BYTES", 0)
                    before = modes()
                    recorder.step(state, reward=0)
                    assert modes() == before
        return recorder.recording

    plain = record(nullcontext)
    under_mode = record(mode)
    for name in ("row_size", "row_credit", "hidden"):
        np.testing.assert_array_equal(under_mode[name], plain[name])


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_a_signal_during_the_bookkeeping_reaches_the_loop_after_it(error, monkeypatch):
    def handler(number, frame):
        raise error

    def watch(net):
        if len(learned) == 5:
            learned.append("signal")
            signal.raise_signal(signal.SIGINT)
        return net(STATES[0])[0]

    monkeypatch.setattr("tmpb_probe.agents.scribe.FLUSH_BYTES", 0)
    learned = []
    earlier = signal.signal(signal.SIGINT, handler)
    try:
        with pytest.raises(error):
            train(network(), out="a.h5", watch={"left": watch}, during=learned.append)
    finally:
        assert signal.signal(signal.SIGINT, earlier) is handler
    run = tp.load("a.h5")
    assert (run.status, run.steps) == ("cut short", 9)
    assert run.shapes["row_credit"] == (20, 1)
    assert abs(residual(run)) < 1e-3 * np.abs(run["row_credit"]).sum()


CLOSED_BY_A_HANDLER = """
import contextlib, faulthandler, signal, threading, time, torch, tmpb_probe as tp
from tmpb_probe.agents import scribe
scribe.COMMIT_SECONDS, scribe.FLUSH_BYTES = 0.01, 0
def close(number, frame):
    time.sleep(0.1)
    stack.close()
    print(tp.load("a.h5").status)
    signal.raise_signal(signal.SIGUSR1)
    raise SystemExit
def watch(net):
    if signals and threading.current_thread() is threading.main_thread():
        signal.raise_signal(signals.pop())
    return net(torch.ones(1))[0]
signals = []
signal.signal(signal.SIGTERM, close)
signal.signal(signal.SIGUSR1, lambda *_: None)
faulthandler.register(signal.SIGUSR1)
net = torch.nn.Linear(1, 1)
stack = contextlib.ExitStack()
recorder = stack.enter_context(tp.Recorder(net, "a.h5", watch={"one": watch}))
signals.append(signal.SIGTERM)
while True:
    recorder.step([1.0], reward=0)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGUSR1")
def test_a_handler_may_close_the_recorder_and_one_written_in_c_stays():
    line = [sys.executable, "-c", CLOSED_BY_A_HANDLER]
    ended = subprocess.run(line, capture_output=True, text=True, timeout=50)
    assert ended.stdout == "finished\n"
    assert "Current thread" in ended.stderr  # as faulthandler prints it


def test_a_module_that_changes_its_weights_as_it_runs_cannot_change_our_copies():
    net = nn.Sequential(nn.Embedding(3, 4, max_norm=0.1), nn.Linear(4, 1))
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    first = weights(net)
    with tp.Recorder(net, optimizer=optimizer) as recorder:
        net(torch.tensor(0)).backward()
        optimizer.step()
        recorder.step(0, reward=0)
    run = recorder.recording
    np.testing.assert_array_equal(run.weights_at(0), first)
    assert_close(run["update"][0], (weights(net) - first).numpy())
    assert "changes its own weights" in run.header.module.not_repeatable


def test_a_buffer_may_grow():
    def grow(step):
        net.seen = torch.ones(step)

    net = network()
    net.register_buffer("seen", torch.ones(0))
    run = train(net, during=grow)
    assert_close(run["row_size"], train(network())["row_size"])


def test_the_loop_may_run_on_any_thread(monkeypatch):
    monkeypatch.setattr("tmpb_probe.agents.scribe.FLUSH_BYTES", 0)
    with ThreadPoolExecutor(1) as thread:
        elsewhere = thread.submit(train, network()).result()
    here = train(network())
    np.testing.assert_array_equal(elsewhere["row_credit"], here["row_credit"])


def test_a_draw_of_another_thread_is_not_repeated():
    draws = []

    def draw_elsewhere(part, inputs, output):
        thread = threading.Thread(target=lambda: draws.append(torch.rand(()).item()))
        thread.start()
        thread.join()
        return output

    net = network()
    net.register_forward_hook(draw_elsewhere)
    train(net, channels="all")
    assert len(set(draws)) == len(draws) > 12


def test_a_hook_that_only_looks_sees_our_copy_just_once():
    seen = []
    net = network()
    net[0].register_forward_hook(lambda part, *_: seen.append(part is net[0]))
    train(net, channels="all")
    assert (seen.count(True), seen.count(False)) == (12, 1)


def test_what_is_refused_is_refused_before_the_loop():
    net = network()
    foreign = torch.optim.SGD(network().parameters())
    sparse = network()
    sparse.register_buffer("graph", torch.eye(2).to_sparse())
    cases = [
        (sparse, {}, "not sparse"),
        (torch.jit.script(net), {}, "TorchScript"),
        (nn.Linear(4000, 3000, device="meta"), {}, "the limit is"),
        (net, {"optimizer": foreign}, "none of the module's"),
        (net, {"envs": 0}, "envs must be"),
        (net, {"watch": {"two": lambda m: m(STATES[0])}}, "one number"),
        (net, {"watch": {"theirs": lambda m: net(STATES[0])[0]}}, "its argument"),
        (net, {"watch": {"cut": lambda m: m(STATES[0])[0].detach()}}, "no gradient"),
    ]
    for module, options, cause in cases:
        with pytest.raises(tp.BadInput, match=cause):
            tp.Recorder(module, "a.h5", **options)
    assert not list(Path().iterdir())


def test_a_copy_that_is_no_twin_gives_no_credit():
    net = network()
    plain = net.forward
    net.forward = lambda x: plain(x / 2)
    run = train(net)
    assert "`forward` was replaced" in run.header.module.not_repeatable
    assert not run.header.watches
    assert probes.credit(run).metrics["gap_change"] is None
    assert probes.shocks(run).metrics["peak_mean"] > 0


def test_an_attribute_that_changes_is_noticed():
    class Annealed(nn.Module):
        gain = 1.0

        def forward(self, x):
            return self.gain * x

    net = network(Annealed())
    assert not train(net).header.module.not_repeatable
    run = train(net, during=lambda step: setattr(net[1], "gain", step))
    assert "other outputs" in run.header.module.not_repeatable
    assert not run.header.watches


STALLING = """
import time, torch, tmpb_probe as tp
from tmpb_probe.agents import scribe
scribe.COMMIT_SECONDS = 0.05
net = torch.nn.Linear(1, 2)
optimizer = torch.optim.Adam(net.parameters())
with tp.Recorder(net, "a.h5", optimizer=optimizer) as recorder:
    for step in range(30):
        recorder.batch([recorder.step([1.0], reward=step)] * 2)
        net(torch.ones(2, 1)).sum().backward()
        optimizer.step()
    time.sleep(300)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_stalled_loop_opens_while_it_runs_and_after_a_kill():
    def all_is_saved():
        try:
            return tp.load("a.h5").shapes.get("row_credit") == (60, 1)
        except (tp.BadInput, tp.BadFile):
            return False

    with subprocess.Popen([sys.executable, "-c", STALLING]) as process:
        try:
            wait_until(all_is_saved)
        finally:
            process.send_signal(signal.SIGKILL)
    run = tp.load("a.h5")
    assert (run.status, run.steps) == ("cut short", 30)
    metrics = probes.credit(run).metrics
    assert abs(metrics["residual"]) < 1e-3 * abs(metrics["gap_change"])


def test_a_write_error_is_said_at_once_and_raised_after_the_loop(monkeypatch, capsys):
    def disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    def saved_steps():
        try:
            return tp.load("a.h5").steps
        except (tp.BadInput, tp.BadFile):
            return 0

    monkeypatch.setattr("tmpb_probe.agents.scribe.COMMIT_SECONDS", 0.01)
    ended = False
    with (
        pytest.raises(OSError, match="No space"),
        tp.Recorder(network(), "a.h5") as recorder,
    ):
        recorder.step(STATES[0], reward=1)
        wait_until(saved_steps)
        monkeypatch.setattr(os, "fsync", disk_full)
        recorder.step(STATES[0], reward=2)
        wait_until(lambda: "training goes on" in capsys.readouterr().err)
        recorder.step(STATES[0], reward=3)
        ended = True
    assert ended
    assert tp.load("a.h5")["reward"][0] == 1
