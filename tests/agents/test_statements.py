"""Which transitions the rows belong to, however and whenever `batch` is called."""

import numpy as np
import pytest
import torch
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes

STATES = torch.randn(8, 4, generator=torch.Generator().manual_seed(0))
FIRST = [0, 1, 2, 3]
SECOND = [4, 5, 6, 7]
ERRORS = np.ones(4)


def record(learn, net=None, optimizers=None):
    """`learn(recorder, loss)` leaves gradients, or steps its own optimizers."""
    torch.manual_seed(1)
    net = net or nn.Linear(4, 1)
    optimizer = optimizers or torch.optim.SGD(net.parameters(), 0.1)
    with tp.Recorder(net, optimizer=optimizer) as recorder:
        for state in STATES:
            recorder.step(state, reward=1.0)
        learn(recorder, lambda ids: (net(STATES[ids]) - 1).square().mean())
        if optimizers is None:
            optimizer.step()
    return recorder.recording


def sizes_by_transition(run):
    return dict(zip(run["row_step"].tolist(), run["row_size"], strict=True))


def closed_form(ids):
    """A row's gradient is 2 (V − 1) (x, 1) / 4, and SGD takes a tenth of it."""
    torch.manual_seed(1)
    errors = (nn.Linear(4, 1)(STATES) - 1).detach().abs()[:, 0]
    sizes = 0.05 * errors * (STATES.square().sum(1) + 1).sqrt()
    return pytest.approx({k: sizes[k].item() for k in ids}, rel=1e-5)


def second_pass_dropped(recorder, loss):
    recorder.batch(FIRST)
    loss(FIRST).backward()
    recorder.batch(SECOND)
    loss(SECOND)


def first_pass_dropped(recorder, loss):
    loss(FIRST)
    recorder.batch(FIRST, ERRORS)
    kept = loss(SECOND)
    recorder.batch(SECOND, ERRORS)
    kept.backward()


def stated_after_then_another_loss(recorder, loss):
    total = loss(FIRST)
    recorder.batch(FIRST, ERRORS)
    total = total + loss(SECOND)
    recorder.batch(SECOND, ERRORS)
    recorder.batch([])
    (total + loss([0, 0, 0, 0])).backward()


def after_then_before(recorder, loss):
    loss(FIRST).backward()
    recorder.batch(FIRST, ERRORS)
    recorder.batch(SECOND)
    loss(SECOND).backward()


def a_targets_pass_comes_first(recorder, loss):
    loss(SECOND)
    recorder.batch(FIRST)
    loss(FIRST).backward()
    recorder.batch(SECOND)
    loss(SECOND).backward()


@pytest.mark.parametrize(
    ("learn", "trained"),
    [
        (second_pass_dropped, FIRST),
        (first_pass_dropped, SECOND),
        (stated_after_then_another_loss, FIRST + SECOND),
        (after_then_before, FIRST + SECOND),
        (a_targets_pass_comes_first, FIRST + SECOND),
    ],
)
def test_each_row_goes_to_its_own_transition(learn, trained):
    assert sizes_by_transition(record(learn)) == closed_form(trained)


def test_the_ids_of_other_transitions_give_null():
    def learn(recorder, loss):
        recorder.batch(FIRST)
        loss(SECOND).backward()

    assert "other transitions" in probes.credit(record(learn)).reasons["other_credit"]


class Halves(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(2)
        self.actor = nn.Linear(4, 1)
        self.critic = nn.Linear(4, 1)
        self.offset = nn.Parameter(torch.ones(()))

    def get_value(self, states):
        return self.actor(states) + self.critic(states)


@pytest.mark.parametrize("order", ["together", "in turn", "stated twice"])
def test_two_optimizers_give_the_rows_of_one(order):
    def run(split):
        net = Halves()
        layers = [net.actor, net.critic]
        groups = layers if split else [nn.ModuleList(layers)]
        optimizers = [torch.optim.Adam(group.parameters(), 0.01) for group in groups]

        def learn(recorder, _):
            for ids in (FIRST, SECOND, FIRST):
                net.zero_grad()
                recorder.batch(ids)
                for number, layer in enumerate(layers):
                    if split and number and order == "stated twice":
                        recorder.batch(ids)
                    (layer(STATES[ids]) - 1).square().mean().backward()
                    if split and order != "together":
                        optimizers[number].step()
                if not split or order == "together":
                    for optimizer in optimizers:
                        optimizer.step()

        return record(learn, net, optimizers)

    one, two = run(split=False), run(split=True)
    for name in ("row_step", "row_size", "row_credit"):
        np.testing.assert_allclose(two[name], one[name], rtol=1e-5)


def test_what_the_rows_leave_out_is_said():
    net = Halves()
    optimizer = torch.optim.SGD(net.parameters(), 0.1)

    def learn(recorder, _):
        recorder.batch(FIRST)
        for _ in range(3):
            (net.offset * net.get_value(STATES[FIRST])).sum().backward()
            optimizer.step()

    run = record(learn, net, optimizer)
    for probe in (probes.shocks, probes.share, probes.credit):
        notes = " ".join(probe(run).notes)
        assert "2 of 3 optimizer steps had no stated rows" in notes
        assert "gradient of offset" in notes


def test_a_layer_is_repeated_in_the_mode_that_it_ran_in():
    class Doubling(nn.Linear):
        def forward(self, states):
            return super().forward(states) * (2 if self.training else 1)

    def learn(recorder, loss):
        recorder.batch(FIRST)
        loss(FIRST).backward()

    run = record(learn, Doubling(4, 1))
    assert not run.header.no_sizes
    assert (run["row_size"] > 0).all()


def test_a_module_that_keeps_its_last_result_can_be_probed():
    class Keeping(nn.Linear):
        def forward(self, states):
            self.latest = super().forward(states)
            return self.latest

    run = record(lambda recorder, loss: loss(FIRST).backward(), Keeping(4, 1))
    expected = run.model(STATES[0]).item()
    assert probes.values(run).metrics["start_value"] == pytest.approx(expected)
