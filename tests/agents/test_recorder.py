"""Streaming loops as the manual shows them, and what they may get wrong."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from dense_rows import weights
from support import planted
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes


class Noisy(nn.Module):
    """Functional activations, a random stream and running statistics."""

    def __init__(self):
        super().__init__()
        self.last, self.first, self.middle = (
            nn.Linear(128, 1),
            nn.Linear(4, 128),
            nn.Linear(128, 128),
        )
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        x = nn.functional.layer_norm(self.first(x), (128,)).relu()
        x = nn.functional.layer_norm(self.middle(x), (128,)).relu()
        return self.last(x) + 1e-3 * torch.randn(())


def stream(recorded):
    torch.manual_seed(0)
    net = Noisy()
    trace, state, seen = (
        [torch.zeros_like(p) for p in net.parameters()],
        torch.randn(4),
        [],
    )
    with tp.Recorder(net, "a.h5", gamma=0.9) if recorded else nullcontext() as recorder:
        for step in range(40):
            following, reward = torch.randn(4), float(step % 7 == 0)
            value, before = net(state), weights(net)
            hidden = nn.functional.layer_norm(net.first(state), (128,)).relu().detach()
            delta = reward + 0.9 * net(following).item() - value.item()
            net.zero_grad()
            value.backward()
            for p, z in zip(net.parameters(), trace, strict=True):
                p.data.add_(z.mul_(0.7).add_(p.grad), alpha=1e-3 * delta)
            if recorder:
                recorder.step(
                    state, reward=reward, td_error=delta, value=value, trace=trace
                )
            seen.append(
                (
                    (weights(net) - before).numpy(),
                    hidden,
                    torch.cat([z.ravel() for z in trace]).norm(),
                )
            )
            state = following
    return net, torch.get_rng_state(), seen


def test_the_recorder_changes_nothing_and_sees_everything():
    plain, plain_random, _ = stream(recorded=False)
    net, random, seen = stream(recorded=True)
    assert all(map(torch.equal, net.state_dict().values(), plain.state_dict().values()))
    assert all(
        torch.equal(a.grad, b.grad)
        for a, b in zip(net.parameters(), plain.parameters(), strict=True)
    )
    assert torch.equal(random, plain_random)
    run = tp.load("a.h5")
    updates, hidden, trace_norms = map(
        np.array, zip(*((u, h.numpy(), z.item()) for u, h, z in seen), strict=True)
    )
    np.testing.assert_array_equal(run["update"], updates.astype(np.float32))
    np.testing.assert_allclose(run["hidden"][:, :128], hidden, atol=1e-5)
    np.testing.assert_allclose(run["trace_norm"], trace_norms, rtol=1e-5)
    np.testing.assert_array_equal(run["weights"][-1], weights(net))

    shocks = probes.shocks(run, peak_threshold=1)  # a continuing task is one episode
    assert shocks.metrics["peak_mean"] == pytest.approx(run["update_norm"][::7].mean())
    assert "no step is steady" in shocks.reasons["peak_over_steady"]
    assert probes.share(run).metrics["end_share"] is None
    for probe in (
        probes.shocks,
        probes.share,
        probes.overlap,
        probes.values,
        probes.credit,
        probes.units,
    ):
        result = probe(run)
        assert {name for name, value in result.metrics.items() if value is None} == set(
            result.reasons
        )


@pytest.mark.parametrize(
    ("every", "states", "null"),
    [(1, 1, False), (1, 2, False), (4, 1, True), (1, 8, True)],
)
def test_a_step_over_several_transitions_gives_no_per_step_number(every, states, null):
    net = nn.Linear(3, 1)
    optimizer = torch.optim.Adam(net.parameters())
    with tp.Recorder(net) as recorder:
        for step in range(24):
            inputs = torch.randn(states, 3)
            net(inputs).square().sum().backward()
            if step % every == every - 1:
                optimizer.step()
                optimizer.zero_grad()
            reward = 5 * (step % 8 == 1)
            ended = step % 4 == 3
            recorder.step(inputs[0], reward=reward, td_error=1.0, terminated=ended)
    run = recorder.recording
    results = {
        "peak_mean": probes.shocks(run),
        "peak_share": probes.share(run),
        "peak_credit": probes.credit(run, state=0),
    }
    for name, result in results.items():
        assert (result.metrics[name] is None) == null
        assert ("several transitions" in result.reasons.get(name, "")) == null
    assert probes.shocks(run).metrics["peak_abs_td_error"] == 1


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_module_on_any_device_trains_alike_and_can_be_probed(device, dtype):
    def train(recorded):
        torch.manual_seed(0)
        net = Noisy().to(device, dtype)
        net.last.register_forward_hook(
            lambda part, inputs, output: output + 1e-3 * torch.randn_like(output)
        )
        optimizer, history = torch.optim.Adam(net.parameters(), 0.01), []
        with (
            tp.Recorder(net, "a.h5", gamma=0.9)
            if recorded
            else nullcontext() as recorder
        ):
            for step, state in enumerate(
                torch.randn(40, 4, device=device, dtype=dtype)
            ):
                history.append(
                    nn.utils.parameters_to_vector(net.parameters())
                    .detach()
                    .cpu()
                    .double()
                    .numpy()
                )
                delta = (reward := 5.0 * (step % 8 == 1)) - net(state)
                optimizer.zero_grad()
                delta.square().backward()
                optimizer.step()
                if recorder:
                    trace = [p.grad for p in net.parameters()]
                    recorder.step(
                        state,
                        reward=reward,
                        td_error=delta,
                        terminated=step % 4 == 3,
                        trace=trace,
                    )
        return net, np.array(history), torch.rand(4, device=device)

    (_, plain, plain_random), (net, history, random) = train(False), train(True)
    assert np.array_equal(history, plain) and torch.equal(random, plain_random)
    run = tp.load("a.h5")
    np.testing.assert_array_equal(
        run["update"][:-1], np.diff(history, axis=0).astype(np.float32)
    )
    assert probes.shocks(run).metrics["peak_mean"] == pytest.approx(
        run["size"][1::8].mean()
    )
    assert probes.overlap(run, model=net).metrics["shared_units"] > 0
    assert next(net.parameters()).device.type == device


def test_a_step_with_no_error_is_not_mistaken_for_batching():
    assert probes.shocks(planted([[(0, 0), (9, 2), (0, 0)]])).metrics["peak_mean"] == 2


def test_chosen_modules_are_read_before_an_in_place_relu():
    net = nn.Sequential(nn.Linear(1, 1), nn.ReLU(inplace=True), nn.Linear(1, 1))
    nn.init.constant_(net[0].weight, -1)
    nn.init.zeros_(net[0].bias)
    with tp.Recorder(net, hidden=[net[0]]) as recorder:
        recorder.step([1], reward=0)
    assert recorder.recording["hidden"].tolist() == [[-1]]
    assert "td_error" not in recorder.recording


def test_batch_norm_embeddings_and_low_precision_are_taken():
    modules = [
        (nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Linear(3, 1)), [0.5, 1]),
        (nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 3), nn.Linear(3, 1)), 4),
        (nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1)).bfloat16(), np.ones(2)),
    ]
    for net, observation in modules:
        with tp.Recorder(net, gamma=1) as recorder:
            recorder.step(observation, reward=1, terminated=True)
        assert recorder.recording["hidden"].shape == (1, 3)
        assert probes.values(recorder.recording).metrics["rms_error"] > 0
    assert modules[0][0][1].num_batches_tracked == 0


def test_an_exception_keeps_the_steps_so_far():
    with (
        pytest.raises(tp.BadInput, match="reward at step 2"),
        tp.Recorder(nn.Linear(1, 1), "a.h5") as recorder,
    ):
        for reward in (1, 2, float("nan")):
            recorder.step([0.0], reward=reward, td_error=0)
    run = tp.load("a.h5")
    assert (run.status, run["reward"].tolist()) == ("cut short", [1, 2])
    assert "CUT SHORT" in repr(probes.share(run))


@pytest.mark.parametrize(
    ("module", "steps", "cause"),
    [
        (nn.Linear(3, 1), [{}], "fails on"),
        (nn.Linear(1, 1), [], "no step"),
        (nn.Linear(1, 1), [{"trace": torch.ones(5)}], "5 entries"),
        (nn.Linear(1, 1), [{"td_error": torch.ones(5)}], "one number"),
    ],
)
def test_misuse_is_named_and_leaves_no_file(module, steps, cause):
    with (
        pytest.raises(tp.BadInput, match=cause),
        tp.Recorder(module, "a.h5") as recorder,
    ):
        for options in steps:
            recorder.step([0.0], reward=0, **options)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "learn_from",
    [lambda net: net.forward(torch.randn(8, 3)), lambda net: net(torch.randn(3))],
)
def test_replay_is_not_taken_for_the_transitions_own_update(learn_from):
    net = nn.Sequential(nn.Linear(3, 1))
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    with tp.Recorder(net) as recorder:
        for step in range(8):
            learn_from(net).sum().backward()
            optimizer.step()
            recorder.step(np.ones(3), reward=5 * (step == 1), td_error=1.0)
    assert "optimizer step" in probes.shocks(recorder.recording).reasons["peak_mean"]


def test_a_warm_up_and_updates_lost_to_rounding_are_not_batching():
    net = nn.Linear(1, 1)
    nn.init.ones_(net.bias)
    with tp.Recorder(net) as recorder:
        for step, td_error in enumerate([1, 1, 1, 1e-9, 1e-9, 1]):
            net.bias.data += 0.1 * td_error * (step > 1)
            recorder.step([0.0], reward=step // 5, td_error=td_error)
    assert probes.shocks(recorder.recording).metrics["peak_mean"] == pytest.approx(
        0.1, rel=1e-5
    )


def test_a_trace_by_name_is_put_in_the_order_of_the_weights():
    with tp.Recorder(nn.Linear(1, 1), channels="all") as recorder:
        recorder.step(
            [0.0],
            reward=0,
            trace={"bias": torch.tensor([2.0]), "weight": torch.tensor([[1.0]])},
        )
    assert recorder.recording["trace"].tolist() == [[1, 2]]


def test_a_recording_is_kept_if_its_name_is_taken_meanwhile():
    with (
        pytest.raises(FileExistsError, match="this is in"),
        tp.Recorder(nn.Linear(1, 1), "a.h5") as recorder,
    ):
        recorder.step([0.0], reward=3)
        Path("a.h5").write_text("someone else's")
    assert Path("a.h5").read_text() == "someone else's"
    assert tp.load(next(Path().glob("a-*.h5")))["reward"].tolist() == [3]


def test_many_flushes_and_thinning_keep_the_datasets_in_step(monkeypatch):
    monkeypatch.setattr("tmpb_probe.agents.scribe.FLUSH_BYTES", 3000)
    run = planted([[(0, k), (1, 0)] for k in range(25)], out="a.h5", every=10)
    assert run["kept_step"].tolist() == [0, 1, 20, 21, 40, 41]
    assert run["weights"][:, 0].tolist() == [0, 45, 190, 300]
