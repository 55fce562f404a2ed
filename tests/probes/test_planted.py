"""Each probe on recordings whose answers can be worked out by hand."""

import numpy as np
import pytest
import torch
from oracle import network, with_weights
from support import planted
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.probes.core.networks import Model

# (reward, update size)
EPISODES = [
    [(0, 1), (-9, 8), (1, 2)],
    [(1, 1), (1, 2), (1, 3)],
    [(0, 1), (-9, 4), (1, 2)],
    [(1, 1), (1, 10), (1, 1)],
    [(0, 1), (-9, 15), (1, 2)],
]


def test_shocks():
    result = probes.shocks(planted(EPISODES, lr=0.1))
    assert result.metrics == pytest.approx(
        {
            **{
                "peak_mean": 9,
                "steady_mean": 3,
                "matched_mean": 6,
                "peak_over_steady": 3,
                "peak_over_matched": 1.5,
            },
            **{"peak_max": 15, "steady_max": 10, "matched_max": 10},
            **{
                "exceeds_steady_episode": 0.5,
                "matched_exceeds_peak_episode": 0.5,
            },  # 15 > 12, not 4 > 6; 10 > 7, not 2 > 11
            **{"peak_abs_td_error": 9, "peak_trace_norm": 5, "peak_nominal": 4.5},
        }
    )
    assert result.tables["events"].rows()[0] == {
        "rank": 1,
        "episode": 4,
        "step": 2,
        "class": "peak",
        "size": 15,
    }
    distribution = result.tables["distribution"]
    assert distribution["end"][
        (distribution["size_from"] <= 2) & (distribution["size_to"] > 2)
    ] == [1]


def test_share():
    result = probes.share(planted(EPISODES))
    shares = {
        "peak_share": 27,
        "end_share": 6,
        "quiet_share": 3,
        "steady_share": 18,
        "matched_share": 12,
    }
    assert result.metrics == pytest.approx(
        {name: size / 54 for name, size in shares.items()} | {"peak_step_fraction": 0.2}
    )
    assert result.tables["classes"]["net_displacement"][3] == pytest.approx(
        np.hypot(12, 6)
    )
    assert result.tables["weights"]["peak_share"] == pytest.approx([0, 27 / 33])


def test_windows_and_thresholds():
    run = planted(EPISODES)
    assert probes.shocks(run, window="1:3").metrics["peak_over_matched"] == 2
    assert probes.shocks(run, window=(3, None)).metrics["peak_mean"] == 15
    assert (
        "no step is a peak"
        in probes.shocks(run, peak_threshold=10).reasons["peak_mean"]
    )
    assert (
        probes.shocks(run, peak_threshold=0).metrics["peak_mean"] == 9
    )  # 1 does not exceed the median
    for window, cause in (("3", "A:B"), ("4:2", "A:B"), ("5:9", "only 5 episodes")):
        with pytest.raises(tp.BadInput, match=cause):
            probes.shocks(run, window=window)


def test_the_levels_are_numpys_quantiles():
    rewards = np.random.default_rng(0).normal(size=301).round(1)
    levels = probes.Steps(planted([[(reward, 1) for reward in rewards[:-1]]])).levels
    assert levels == pytest.approx(np.quantile(np.abs(rewards[:-1]), [0.99, 0.5]))


def test_credit_for_a_linear_value():
    # The first state is (1, 0), so its value is weight 0, which the even steps of the run move.
    metrics = probes.credit(planted(EPISODES)).metrics
    expected = {
        "gap_change": 21,
        "peak_credit": 0,
        "end_credit": 6,
        "quiet_credit": 3,
        "steady_credit": 12,
        "residual": 0,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


@pytest.fixture
def four_units():
    """Unit 0 fires for both doors, 1 for jolt alone, 2 for calm alone and 3 never."""
    net = nn.Sequential(
        nn.Linear(2, 4, bias=False), nn.ReLU(), nn.Linear(4, 1, bias=False)
    )
    net = with_weights(
        net.double(), np.array([1, 2, -1, 1, 3, -1, -1, -1, 1, 2, 1, 5.0])
    )
    with tp.Recorder(net, gamma=0.5) as recorder:
        for door, state, rewards in [
            ("calm", [1, 0], (1, 2)),
            ("jolt", [0, 1], (9, 0)),
        ] * 10:
            for t, reward in enumerate(rewards):
                recorder.step(
                    state, reward=reward, td_error=0, door=door, terminated=t == 1
                )
    return recorder.recording


def test_overlap(four_units):
    metrics = probes.overlap(four_units).metrics
    assert (
        metrics["shared_units"],
        metrics["live_units"],
        metrics["recorded_shared_units"],
    ) == (1, 3, 1)
    assert metrics["jaccard"] == pytest.approx(1 / 3)
    # ∇V has the non-zero entries (1, 1; 1, 3) for calm and (1, 2; 2, 1) for jolt; they meet in 1 · 2.
    assert metrics["gradient_cosine"] == pytest.approx(2 / np.sqrt(12 * 10))


def test_units(four_units):
    result = probes.units(four_units)
    assert result.tables["units"]["conductance"] == pytest.approx([1, 2, -3, 0])
    assert result.tables["units"]["group"].tolist() == [
        "shared",
        "peak_only",
        "steady_only",
        "dead",
    ]
    assert result.tables["units"]["gap_without"] == pytest.approx([-1, -2, 3, 0])
    assert (result.metrics["gap"], result.metrics["gap_without_steady_only"]) == (0, 3)


def test_values_against_returns(four_units):
    # Both doors are valued at 4; the returns are 2, 2, 9 and 0.
    assert probes.values(four_units).metrics["rms_error"] == pytest.approx(
        np.sqrt((4 + 4 + 25 + 16) / 4)
    )


def test_values_of_a_table():
    # V goes (0, 0) → (0.5, 1) → (1.25, 1.5), for true values of (3, 2).
    run = tp.record(
        task={"a": [1, 2]},
        model="tabular",
        rule="td-lambda",
        lam=0,
        gamma=1,
        lr=0.5,
        episodes=2,
    )
    result, errors = (
        probes.values(run),
        np.sqrt([(2.5**2 + 1) / 2, (1.75**2 + 0.25) / 2]),
    )
    assert (
        result.metrics["rms_error"],
        result.metrics["mean_rms_error"],
    ) == pytest.approx((errors[1], errors.mean()))
    assert result.tables["states"]["td_error"] == pytest.approx([1.25, 0.5])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"hidden": "7x20x3", "encoding": "bit-time"},
        {"model": "separate", "hidden": "5x9", "encoding": "door-count"},
        {"model": "tabular"},
    ],
    ids=str,
)
def test_the_numpy_network_equals_autograd(settings):
    run, states, mix = (
        tp.record(episodes=9, **settings),
        np.array([0, 4, 12]),
        np.array([1.0, -2, 0.5]),
    )
    nets = with_weights(network(run), run["weights"][-1])
    values = torch.cat(
        [
            nets[s // 10 % len(nets)](torch.tensor(run["observations"][s]))
            for s in states
        ]
    )
    gradient = torch.autograd.grad(values @ torch.tensor(mix), list(nets.parameters()))
    ours = Model(run).at(states)
    np.testing.assert_allclose(
        ours.values(run["weights"])[-1], values.detach(), atol=1e-12
    )
    np.testing.assert_allclose(
        ours.gradient(run["weights"], mix)[-1],
        nn.utils.parameters_to_vector(gradient),
        atol=1e-12,
    )


def test_conductance_equals_its_closed_form(run):
    net, x = run.module(), torch.tensor(run["observations"])
    expected = net[2].weight[0] * (net[:2](x[12]) - net[:2](x[0]))
    found = probes.units(run, state="peak:3", versus="steady").tables["units"][
        "conductance"
    ]
    np.testing.assert_allclose(found, expected.detach(), atol=1e-10)


def test_every_roll_up_of_credit_has_the_same_total(run):
    result = probes.credit(run, state="peak:5", window="20:150")
    before, after = (
        run.module(k)(torch.tensor(run["observations"][14])).item() for k in (20, 150)
    )
    for name in ("steps", "episodes", "weights", "units"):
        assert result.tables[name]["credit"].sum() == pytest.approx(
            after - before, rel=1e-3
        )
    with pytest.raises(tp.BadInput, match="no state"):
        probes.credit(run, state="peak:11")


def test_a_peak_on_every_door_leaves_no_steady_class():
    result = probes.shocks(
        tp.record(task={"a": [-1, -7], "b": [-1, -7, -2]}, model="tabular", episodes=9)
    )
    assert result.metrics["peak_mean"] > 0
    assert "every episode has a peak" in result.reasons["steady_mean"]


def test_credit_adds_up_through_steps_that_cross_many_kinks():
    metrics = probes.credit(
        tp.record(rule="td-lambda", encoding="door-count", seed=4)
    ).metrics
    assert metrics["residual_fraction"] < 1e-3


def test_a_cell_that_a_seed_never_visits_has_no_credit():
    result = probes.credit(tp.record(seeds=6, episodes=11), window="10:11")
    assert len(result.tables["steps"]) == 20
    assert result.tables["steps"]["credit"].sum() == pytest.approx(
        result.metrics["gap_change"], rel=1e-2
    )


def test_ties_are_reported():
    result = probes.values(
        tp.record(task={"a": [0, 1], "b": [0, 2]}, model="tabular", lam=0, episodes=9)
    )
    assert (result.metrics["tied"], result.metrics["inverted"]) == (True, False)
    assert "tied" in result.summary


def test_a_time_limit_does_not_select_the_short_returns():
    def record(limit):
        with tp.Recorder(nn.Linear(1, 1), gamma=0.5) as recorder:
            for length in (2, limit) * 3:
                for t in range(length):
                    last = t == length - 1
                    recorder.step(
                        [0.0], reward=1, terminated=last and length == 2, truncated=last
                    )
        return probes.values(recorder.recording)

    assert "time limit" in record(5).reasons["rms_error"]
    assert record(10).tables["steps"]["return"] == pytest.approx(
        [(1.5 + 2 - 0.5**9) / 2]
    )


def test_a_skip_path_is_no_hidden_layer_and_another_module_is_refused():
    class Skipping(nn.Module):
        def __init__(self, activation):
            super().__init__()
            self.activation, self.layers = (
                activation,
                nn.ModuleList([nn.Linear(12, 5), nn.Linear(5, 1), nn.Linear(12, 1)]),
            )

        def forward(self, x):
            return self.layers[1](self.activation(self.layers[0](x))) + self.layers[2](
                x
            )

    runs = [
        tp.record(model=Skipping(f), episodes=9, seed=k)
        for k, f in enumerate((torch.relu, torch.tanh))
    ]
    assert runs[0]["hidden"].shape == (90, 5)
    assert "skips it" in repr(probes.units(runs[0]))
    assert len(probes.shocks(runs).groups) == 2
    with pytest.raises(tp.BadInput, match="not the recorded module"):
        probes.values(runs[0], model=runs[1].model)
