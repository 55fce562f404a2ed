from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_arrays
from torch import nn

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.probes.core.preference import preferences
from tmpb_probe.settings import Settings
from tmpb_probe.sweeps import controls, shards
from tmpb_probe.sweeps.axes import axis_values


def test_any_cell_and_seed_equals_record():
    axes = {
        "lam": [0.2, 0.7],
        "opt": ["sgd", "rmsprop"],
        "peak_step": [2, 5],
        "episodes": [30, 41],
    }
    grid = tp.sweep(
        **axes,
        seed=3,
        seeds=2,
        checkpoints=3,
        probes=[probes.share, probes.values],
        out="a.h5",
    )
    with xarray.open_dataset("a.h5", engine="h5netcdf") as dataset:
        for lam, opt, step, episodes, seed in [
            (0.2, "sgd", 5, 41, 3),
            (0.7, "rmsprop", 2, 30, 4),
        ]:
            cell = dataset.sel(
                {
                    "lambda": lam,
                    "opt": opt,
                    "peak_step": step,
                    "episodes": episodes,
                    "seed": seed,
                }
            )
            run = tp.record(
                lam=lam, opt=opt, peak_step=step, episodes=episodes, seed=seed
            )
            np.testing.assert_allclose(
                cell["value"],
                probes.values(run).tables["doors"]["estimate"],
                rtol=1e-12,
            )
            early = probes.values(run, window=(0, episodes // 3)).tables["doors"][
                "estimate"
            ]
            np.testing.assert_allclose(cell["checkpoint_value"][0], early, rtol=1e-12)
            assert cell["true_value"].sel(door="peak") == run["true_value"][10]
            assert float(cell["rms_error"]) == pytest.approx(
                probes.values(run).metrics["rms_error"], rel=1e-12
            )
            assert cell["share_peak_share"] == probes.share(run).metrics["peak_share"]
    assert_same_arrays(tp.load_sweep("a.h5"), grid)
    assert len(grid.to_dataframe()) == 16 * 2 * 2


def test_recording_does_not_change_a_bit():
    grid = tp.sweep(model="tabular", seeds=1, episodes=300)
    np.testing.assert_array_equal(
        grid["value"][0],
        tp.record(model="tabular", episodes=300)["weights"][-1, [0, 10]],
    )


@pytest.mark.parametrize(
    "task",
    [
        {},
        {"task": "random-walk", "rule": "td-lambda"},
        {"task": "gym:CartPole-v1", "lr": 1e-4},
    ],
    ids=str,
)
def test_the_result_does_not_depend_on_how_the_work_is_split(task, monkeypatch):
    settings = {"lam": "0:1:0.5", "seeds": 5, "episodes": 40, "checkpoints": 3, **task}
    expected = tp.sweep(**settings, jobs=1)
    monkeypatch.setattr(shards, "SHARD_SECONDS", 1e-6)
    with ThreadPoolExecutor(3) as executor:
        assert_same_arrays(tp.sweep(**settings, executor=executor), expected)


def test_figure_2_agrees_with_the_prototypes():
    result = probes.zone(tp.sweep(lam="0:1:0.05", opt="sgd,rmsprop", seeds=200))
    assert [(zone["opt"], zone["stop"]) for zone in result.zones] == [("sgd", 0.45)]
    assert result.zones[0]["start"] in (0.2, 0.25)
    cells = {(cell["opt"], cell["lambda"]): cell for cell in result.cells}
    # Inverted fraction, and mean and deviation of the peak door, over 400 seeds of independent float64 prototypes.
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


def test_equal_values_are_no_tie_in_a_task_without_doors():
    grid = tp.sweep(
        task="random-walk",
        rule="td-lambda",
        lam=[0, 0.4],
        lr=[0.5, 1],
        episodes=10,
        seeds=50,
    )
    assert not probes.zone(grid).figure().axes[0].collections[0].get_array().mask.any()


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


def test_ties_are_counted_at_checkpoints():
    result = probes.zone(tp.sweep(lr=0.2, episodes=200, seeds=20, checkpoints=2))
    assert result.tables["checkpoints"]["tied"][-1] == result.cells[0]["tied"] > 2
    assert any("diverged or tied" in ax.get_xlabel() for ax in result.figure().axes)


def test_a_figure_says_that_it_leaves_doors_out():
    result = probes.zone(
        tp.sweep(task={f"d{k}": [1, k] for k in range(10)}, episodes=5, seeds=2)
    )
    assert "first 8 of 10 doors" in result.figure().get_suptitle().replace("\n", " ")


def test_a_diverging_cell_is_counted_and_stops_no_other():
    result = probes.zone(tp.sweep(lr=[0.01, 1e4], seeds=4, probes=[probes.shocks]))
    assert [(cell["diverged"], cell["inverted_fraction"]) for cell in result.cells] == [
        (0, 1),
        (4, 0),
    ]
    assert (
        result.cells[1]["values"]["peak"]
        is result.cells[1]["metrics"]["shocks_peak_mean"]
        is None
    )
    assert result.figure().axes[0].get_xlabel() == "lr"
    assert "In 1 of 2 cells" in result.summary


def test_ties_are_no_inversions():
    estimates = np.array([[1, 2, 0], [2, 2, 0], [0, 1, 3], [np.nan] * 3])
    inverted, tied = preferences(estimates, np.array([5.0, 1, 5]))
    assert (inverted.tolist(), tied.tolist()) == (
        [True, False, False, False],
        [False, True, False, False],
    )


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ({"lam": "0:1:0.25", "peak_step": "1:3:1"}, ("λ", "peak step")),
        ({"lam": "0:1:0.25", "checkpoints": 4}, ("λ", "episode")),
        ({"opt": "sgd,rmsprop"}, ("opt", "estimated start value")),
        ({"clip": "none,0.1", "probes": [probes.share]}, ("clip", "share_peak_share")),
        ({}, ("λ", "estimated start value")),
        (
            {"task": "random-walk", "rule": "td-lambda", "lr": [0.1, 0.2]},
            ("lr", "mean_rms_error"),
        ),
    ],
)
def test_the_figure_follows_what_was_varied(settings, labels):
    figure = probes.zone(tp.sweep(episodes=20, seeds=3, **settings)).figure("a.pdf")
    assert labels in [(ax.get_xlabel(), ax.get_ylabel()) for ax in figure.axes]


def test_a_users_probe_and_module_run_in_a_sweep():
    def last(run):
        return {"value": run["value"][-1], "never": None}

    module = nn.Linear(12, 1)
    grid = tp.sweep(model=module, lam=[0.1, 0.5], episodes=3, seeds=2, probes=[last])
    assert (
        grid["last_value"][1, 1]
        == tp.record(model=module, lam=0.5, episodes=3, seed=1)["value"][-1]
    )
    assert np.isnan(grid["last_never"]).all()


@pytest.mark.parametrize("name", ["flat", "spread", "peak-at-1", "peak-at-10"])
def test_reward_controls_keep_the_true_values(name):
    settings = Settings.of({"gamma": 0.9, "peak_step": 4, "peak_reward": 5})
    changed = controls.control(name)(settings).task
    assert changed.table["peak"][3] < 5
    np.testing.assert_allclose(
        changed.true_values(0.9)[[0, 10]], settings.task.true_values(0.9)[[0, 10]]
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"lam": "1:0:0.1"}, "empty"),
        ({"lam": "0:1:0"}, "step of zero"),
        ({"lam": "0:1:1e-9"}, "1,000,000,001 values"),
        ({"lam": "0:1:0.001", "gamma": "0:1:0.001"}, "1,002,001 cells"),
        ({"seeds": 10**9}, "1,000,000,000 runs"),
        ({"lam": []}, "none"),
        ({"lam": "0.1,0.10"}, "twice"),
        ({"lam": "0:2:1"}, "from 0 to 1"),
        ({"opt": "sgd,adam", "decay": 0.9}, "no effect"),
        ({"control": "bigger"}, "one of"),
        ({"control": "rmsprop", "opt": "sgd,adam"}, "cannot be an axis"),
        ({"control": "longer", "episodes": "10,20"}, "cannot be an axis"),
        ({"checkpoints": 9, "episodes": 5}, "at most"),
        ({"probes": ["share"]}, "functions"),
    ],
)
def test_a_senseless_grid_is_refused(settings, cause):
    with pytest.raises(tp.BadInput, match=cause):
        tp.sweep(**settings)


@given(st.integers(0, 100), st.integers(0, 100), st.integers(1, 100))
def test_a_range_includes_its_stop_exactly(start, stop, step):
    step *= 1 if stop >= start else -1
    expected = [k / 100 for k in range(start, stop + (1 if step > 0 else -1), step)]
    assert axis_values("lam", f"{start / 100}:{stop / 100}:{step / 100}") == expected


@given(
    st.sampled_from(["lam", "episodes", "opt", "hidden", "clip"]),
    st.text("0123456789:,.-e xnaif", max_size=14) | st.text(max_size=6),
)
def test_any_text_gives_an_axis_or_a_clear_error(name, text):
    with suppress(tp.BadInput):
        values = axis_values(name, text)
        assert values is None or len(set(values)) == len(values) > 0
