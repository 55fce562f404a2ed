"""`overlap` and `units`, and the networks that they evaluate."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.learning.architecture import Architecture
from tmpb_probe.probes.core.networks import Model
from tmpb_probe.recording.header import NetworkSizes


def test_overlap(four_units):
    metrics = probes.overlap(four_units).metrics
    assert (metrics["shared_units"], metrics["live_units"]) == (1, 3)
    assert metrics["recorded_shared_units"] == 1
    assert metrics["jaccard"] == pytest.approx(1 / 3)
    # Apart from zeros, ∇V is (1, 1; 1, 3) for calm and (1, 2; 2, 1) for jolt. They
    # meet in 1 · 2.
    assert metrics["gradient_cosine"] == pytest.approx(2 / np.sqrt(12 * 10))


def test_the_peaks_update_on_the_shared_units(run):
    net = run.module()
    fires = (net[:2](torch.tensor(run["observations"]).double()) > 0).numpy()
    shared = np.flatnonzero(fires[:10].any(0) & fires[10:].any(0))
    moved = np.abs(run["update"][run["state"] == 12]).sum(0, float)
    expected = moved[np.isin(run["weight_unit"], shared)].sum() / moved.sum()
    found = probes.overlap(run).metrics["peak_update_on_shared"]
    assert found == pytest.approx(expected)


def test_units(four_units):
    result = probes.units(four_units)
    table = result.tables["units"]
    assert table["conductance"] == pytest.approx([1, 2, -3, 0])
    assert table["group"].tolist() == ["shared", "peak_only", "steady_only", "dead"]
    assert table["gap_without"] == pytest.approx([-1, -2, 3, 0])
    groups = ("shared", "peak_only", "steady_only")
    sums = [result.metrics[f"{group}_conductance"] for group in groups]
    assert sums == pytest.approx([1, 2, -3])
    assert (result.metrics["gap"], result.metrics["gap_without_steady_only"]) == (0, 3)


@pytest.mark.parametrize(
    "sizes",
    [
        NetworkSizes(3, (16,)),
        NetworkSizes(3, (7, 20, 3), activation="tanh"),
        NetworkSizes(3, (5, 9), copies=2),
        NetworkSizes(3, bias=False),
    ],
    ids=str,
)
def test_the_numpy_network_equals_autograd(plant, sizes):
    rng = np.random.default_rng(0)
    count = Architecture(**vars(sizes)).copy_size * sizes.copies
    run = plant(
        [[0]],
        {"network": sizes},
        observations=rng.normal(size=(20, 3)),
        state_door=np.arange(20) // 10,
        weights=rng.normal(size=(2, count)),
        snapshot=[0, 1],
    )
    states = np.array([0, 4, 12])
    module = run.module()
    nets = module if isinstance(module, nn.ModuleList) else [module, module]
    inputs = torch.tensor(run["observations"]).double()
    values = [nets[state // 10](inputs[state])[0] for state in states]
    gradients = [
        torch.autograd.grad(value, list(module.parameters()), materialize_grads=True)
        for value in values
    ]
    gradients = np.array(
        [nn.utils.parameters_to_vector(each).detach().numpy() for each in gradients]
    )

    ours = Model(run).at(states)
    weights = run["weights"]
    mix = np.array([1.0, -2, 0.5])
    assert ours.values(weights)[-1] == pytest.approx([each.item() for each in values])
    assert ours.gradient(weights, mix)[-1] == pytest.approx(mix @ gradients)
    assert ours.state_gradients(weights[-1:]) == pytest.approx(gradients)


def test_conductance_equals_its_closed_form(run):
    net = run.module()
    inputs = torch.tensor(run["observations"]).double()
    expected = net[2].weight[0] * (net[:2](inputs[12]) - net[:2](inputs[0]))
    table = probes.units(run, state="peak:3", versus="steady").tables["units"]
    np.testing.assert_allclose(table["conductance"], expected.detach(), atol=1e-10)


def test_flipping_the_signs_of_tanh_units_changes_nothing(two_doors):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1)).double()
    found = []
    for _ in range(2):
        run = two_doors(net)
        found.append(probes.overlap(run).metrics | probes.units(run).metrics)
        for parameter in (net[0].weight, net[0].bias, net[2].weight):
            parameter.data *= -1
    assert found[0] == pytest.approx(found[1])
    assert found[0]["live_units"] == found[0]["recorded_shared_units"] == 8


class Residual(nn.Module):
    """c(h + b(h)), where b passes nothing on."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = nn.Linear(2, 6), nn.Linear(6, 6), nn.Linear(6, 1)
        nn.init.zeros_(self.b.weight)

    def forward(self, x):
        h = torch.tanh(self.a(x))
        return self.c(h + self.b(h))


def test_a_layer_conducts_only_what_passes_through_it(two_doors):
    torch.manual_seed(0)
    result = probes.units(two_doors(Residual()))
    table = result.tables["units"]
    gap = result.metrics["gap"]
    assert np.bincount(table["layer"], table["conductance"]) == pytest.approx([0, gap])
    assert result.metrics["shared_conductance"] == pytest.approx(gap)
    assert "skips it" in " ".join(result.notes)


class Skipping(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.activation = activation
        self.a, self.b, self.skip = nn.Linear(2, 5), nn.Linear(5, 1), nn.Linear(2, 1)

    def forward(self, x):
        return self.b(self.activation(self.a(x))) + self.skip(x)


def test_a_skip_path_is_no_hidden_layer_and_another_module_is_refused(two_doors):
    torch.manual_seed(0)
    run = two_doors(Skipping(torch.relu), seed=0)
    other = two_doors(Skipping(torch.tanh), seed=1)
    result = probes.units(run)
    assert len(result.tables["units"]) == 5
    assert "skips it" in " ".join(result.notes)
    assert len(probes.shocks(run, other).groups) == 2
    with pytest.raises(tp.BadInput, match="not the recorded module"):
        probes.values(run, model=other.model)


def test_a_module_that_branches_on_its_input_gives_the_same(four_units):
    class Branching(nn.Sequential):
        def forward(self, x):
            return super().forward(x if x.sum() > 0 else -x)

    branching = Branching(*four_units.model)
    expected = probes.overlap(four_units).metrics
    assert probes.overlap(four_units, model=branching).metrics == pytest.approx(
        expected
    )


def test_the_model_may_be_a_function_of_the_seed(two_doors):
    def make(seed):
        activation = nn.Tanh() if seed == 7 else nn.ReLU()
        return nn.Sequential(nn.Linear(2, 3), activation, nn.Linear(3, 1))

    run = two_doors(make(7), seed=7, out="run.h5")
    assert "model=" in probes.values("run.h5").reasons["gap"]
    assert probes.values("run.h5", model=make).metrics == probes.values(run).metrics


def test_a_module_that_a_copy_cannot_repeat_gives_null(four_units):
    facts = replace(four_units.header.module, not_repeatable="it keeps state")
    four_units.header = replace(four_units.header, module=facts)
    for probe, name in [
        (probes.values, "gap"),
        (probes.overlap, "jaccard"),
        (probes.credit, "gap_change"),
        (probes.units, "gap"),
    ]:
        assert probe(four_units).reasons[name] == "it keeps state"


def test_a_gap_of_mere_rounding_is_no_sign_of_a_skip_path(two_doors):
    net = nn.Sequential(nn.Linear(2, 1), nn.ReLU(), nn.Linear(1, 1)).double()
    weights = torch.tensor([1, 2, 0, 1e-15, 3], dtype=float)
    nn.utils.vector_to_parameters(weights, net.parameters())
    assert "skips" not in repr(probes.units(two_doors(net)))
