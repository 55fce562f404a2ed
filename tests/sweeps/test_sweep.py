"""What a sweep's runs give."""

import numpy as np
import pytest
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.sweeps import shard


@pytest.mark.parametrize("chosen", [[], [probes.share, probes.values]], ids=len)
def test_any_cell_and_seed_equals_record(chosen):
    axes = {
        "lam": [0.2, 0.7],
        "momentum": [0, 0.5],
        "peak_step": [2, 5],
        "episodes": [30, 41],
    }
    grid = tp.sweep(**axes, lr=0.003, seed=3, seeds=2, checkpoints=3, probes=chosen)
    dataset = grid.to_xarray().rename({"lambda": "lam"})
    for point in [(0.2, 0, 5, 41, 3), (0.7, 0.5, 2, 30, 4)]:
        settings = dict(zip([*axes, "seed"], point, strict=True))
        cell = dataset.sel(settings)
        run = tp.record(**settings, lr=0.003)
        final = probes.values(run)
        early = probes.values(run, window=(0, run.episodes // 3))

        def assert_close(one, other):
            np.testing.assert_allclose(one, other, rtol=1e-12)

        assert_close(cell["value"], final.tables["doors"]["estimate"])
        assert_close(cell["checkpoint_value"][0], early.tables["doors"]["estimate"])
        assert_close(cell["rms_error"], final.metrics["rms_error"])
        assert cell["true_value"].sel(door="peak") == run["true_value"][10]
        if chosen:
            assert cell["share_peak_share"] == probes.share(run).metrics["peak_share"]


def test_a_probed_sweep_trains_each_run_once(monkeypatch):
    monkeypatch.delattr(shard, "CellRuns")
    grid = tp.sweep(episodes=20, seeds=2, probes=[probes.values])
    np.testing.assert_allclose(grid["value"] @ [-1, 1], grid["values_gap"])


def test_choices_are_counted_in_every_cell_of_an_axis():
    grid = tp.sweep(explore=[0.2, 1], episodes=50, seeds=2)
    for row, explore in enumerate(grid.axes["explore"]):
        through_peak = tp.record(explore=explore, episodes=50, seed=1)["door"].mean()
        assert grid["chosen_fraction"][row, 1, 1] == pytest.approx(through_peak)
    assert "chosen_fraction" not in tp.sweep(episodes=5, seeds=2).arrays


def test_a_control_keeps_the_doors_that_are_contrasted():
    grid = tp.sweep(control="flat", episodes=5, seeds=1, probes=[probes.values])
    assert grid["values_true_gap"][0] == pytest.approx(-3.244, abs=1e-3)


def test_recording_does_not_change_a_bit():
    grid = tp.sweep(model="tabular", seeds=1, episodes=300)
    np.testing.assert_array_equal(
        grid["value"][0],
        tp.record(model="tabular", episodes=300)["weights"][-1, [0, 10]],
    )


def test_figure_2_agrees_with_the_prototypes():
    result = probes.zone(tp.sweep(lam="0:1:0.05", opt="sgd,rmsprop", seeds=200))
    assert [(zone["opt"], zone["stop"]) for zone in result.zones] == [("sgd", 0.45)]
    assert result.zones[0]["start"] in (0.2, 0.25)
    cells = {(cell["opt"], cell["lambda"]): cell for cell in result.cells}
    # The inverted fraction, and the peak door's mean and deviation, over 400 seeds of
    # independent float64 prototypes.
    expected = {
        ("sgd", 0.15): (0.235, 21.48, 6.85),
        ("sgd", 0.3): (0.99, 35.89, 3.5),
        ("sgd", 0.5): (0.033, 15.83, 1.97),
        ("rmsprop", 0.15): (0.4, 13.92, 2.46),
        ("rmsprop", 0.3): (0.02, 12.01, 1.55),
    }
    error = 4 * np.sqrt(1 / 200 + 1 / 400)
    for key, (fraction, mean, deviation) in expected.items():
        assert abs(cells[key]["inverted_fraction"] - fraction) < error * np.sqrt(
            fraction * (1 - fraction)
        )
        assert abs(cells[key]["values"]["peak"] - mean) < error * deviation


@pytest.mark.parametrize(
    ("lam", "lr", "expected"), [(0, 0.8, 0.344), (0.8, 0.3, 0.263)]
)
def test_the_random_walk_agrees_with_sutton_and_barto(lam, lr, expected):
    # Figure 12.6 of the book, read from a public reproduction to ±0.002.
    grid = tp.sweep(
        task="random-walk", rule="td-lambda", lam=lam, lr=lr, episodes=10, seeds=2000
    )
    assert grid["mean_rms_error"].mean() == pytest.approx(expected, abs=0.006)
    run = tp.record(
        task="random-walk", rule="td-lambda", lam=lam, lr=lr, episodes=10, seed=7
    )
    assert grid["mean_rms_error"][7] == pytest.approx(
        probes.values(run).metrics["mean_rms_error"]
    )
    np.testing.assert_allclose(run["true_value"], np.arange(-9, 10) / 10, atol=1e-12)


def test_a_yes_or_no_metric_is_the_fraction_that_the_probe_gives():
    settings = {"lr": 0.05, "episodes": 200, "seeds": 20}
    tp.sweep(**settings, probes=[probes.values], out="s.h5")
    (cell,), pooled = probes.zone("s.h5").cells, probes.values(tp.record(**settings))
    assert cell["diverged"] and cell["inverted_fraction"]
    assert (
        cell["metrics"]["values_inverted"]
        == pooled.metrics["inverted"]
        == cell["inverted_fraction"]
    )
    assert cell["intervals"]["values_inverted"] == list(pooled.intervals["inverted"])


def test_whether_a_table_has_a_peak_does_not_depend_on_the_seed():
    grid = tp.sweep(control="flat", episodes=21, seeds=20, probes=[probes.share])
    assert np.isnan(grid["share_peak_share"]).all()


def test_a_diverging_cell_is_counted_and_stops_no_other():
    grid = tp.sweep(lr=[0.01, 1e4], episodes=50, seeds=4, probes=[probes.shocks])
    assert grid["diverged"].sum(-1).tolist() == [0, 4]
    for name in ("value", "shocks_peak_mean"):
        assert np.isfinite(grid[name][0]).all()
        assert np.isnan(grid[name][1]).all()


def test_a_collapsed_run_is_counted_and_has_no_metrics():
    grid = tp.sweep(lr=0.2, episodes=200, seeds=20, probes=[probes.share])
    collapsed = grid["collapsed"]
    assert f"{collapsed.sum()} collapsed" in grid.runs_text()
    assert np.isnan(grid["share_peak_share"][collapsed]).all()
    assert (
        tp.record(lr=0.2, episodes=200, seed=collapsed.argmax()).status == "collapsed"
    )


def test_a_users_probe_and_model_run_in_a_sweep():
    def last(run):
        return {"value": run["value"][-1], "never": None, "flag:odd": run.seed % 2 == 1}

    def make(seed):
        return nn.Linear(12, 1)

    grid = tp.sweep(model=make, lam=[0.1, 0.5], episodes=3, seeds=2, probes=[last])
    alone = tp.record(model=make, lam=0.5, episodes=3, seed=1)
    assert grid["last_value"][1, 1] == alone["value"][-1]
    assert np.isnan(grid["last_never"]).all()
    assert grid.yes_or_no == ["last_flag_odd"]


@pytest.mark.parametrize(
    ("metrics", "cause"),
    [
        ({"error": 1}, "which the sweep uses"),
        ({"a b": 1, "a-b": 2}, "both be stored"),
        ({"list": [1, 2]}, "one number"),
    ],
)
def test_metrics_that_cannot_be_stored_are_refused(metrics, cause):
    def rms(run):
        return metrics

    with pytest.raises(tp.BadInput, match=cause):
        tp.sweep(episodes=1, seeds=1, probes=[rms])
