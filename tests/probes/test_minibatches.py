"""Probes read rows, and class them by their transition."""

import tracemalloc

import numpy as np
import pytest

import tmpb_probe as tp
from tmpb_probe import probes

# Transitions 0 to 5 have the classes peak, end, matched, steady, peak and end.
EPISODES = [[9, 0], [1, 1], [9, 0]]


@pytest.fixture
def replay(plant):
    """Three optimizer steps of three rows, one after each episode."""
    first = np.array([1, 2, 4, 8, 16, 32, 64, 128, 256])
    return plant(
        EPISODES,
        {"watches": ("first", "second")},
        action=[[0], [1], [0], [1], [1], [0]],
        row_step=[0, 1, 0, 2, 0, 3, 4, 2, 0],
        row_optimizer_step=[0, 0, 0, 1, 1, 1, 2, 2, 2],
        row_size=[6, 1, 4, 2, 2, 1, 4, 2, 4],
        row_td_error=[1, -1, 1, 9, 1, 0, 1, -7, 1],
        row_credit=np.column_stack([first, -first]),
        steps_before=[2, 4, 6],
        watched_first=[10, 0],
        other_credit=[[0.5, 0], [0.25, 0], [0, 0]],
        carry_credit=[[0, 0], [3, 0], [20, 0]],
        watched=[[14.5, -7], [53.75, -63], [521.75, -511]],
    )


def test_sizes_are_means_over_rows(replay):
    metrics = probes.shocks(replay).metrics
    assert (metrics["peak_mean"], metrics["peak_max"]) == (4, 6)
    assert metrics["peak_over_matched"] == 2
    assert metrics["peak_over_rest"] == 4 / 1.5
    assert metrics["exceeds_steady_episode"] == 0  # 4 is less than 2 + 2 + 1
    shares = probes.share(replay).metrics
    assert shares["peak_share"] == 20 / 26
    assert (shares["peak_row_fraction"], shares["peak_step_fraction"]) == (5 / 9, 1 / 3)


def test_a_window_holds_the_rows_trained_on_during_it(replay):
    assert probes.shocks(replay, window="1:2").metrics["peak_mean"] == 2
    assert probes.values(replay).metrics["late_abs_td_error"] == 3


def test_td_errors_of_rows_choose_peaks(replay):
    steps = probes.Steps(replay, peaks="td-error")
    assert np.flatnonzero(steps.mask("peak")).tolist() == [2]


def test_stored_credits(replay):
    result = probes.credit(replay)
    expected = {
        "gap_start": 10,
        "gap_change": 511.75,
        "peak_credit": 1 + 4 + 16 + 64 + 256,
        "matched_credit": 8 + 128,
        "other_credit": 0.75,
        "carry_credit": 0,
        "residual": 0,
    }
    assert {name: result.metrics[name] for name in expected} == expected
    table = result.tables["transitions"]
    assert table["credit"].tolist() == [277, 2, 136, 32, 64, 0]
    assert table["uses"].tolist() == [4, 1, 2, 1, 1, 0]
    assert table.rows()[2] == {
        "transition": 2,
        "episode": 1,
        "step": 1,
        "action": 0,
        "reward": 1,
        "class": "matched",
        "uses": 2,
        "credit": 136,
    }
    assert result.tables["episodes"]["credit"].tolist() == [279, 168, 64]
    assert result.tables["course"]["total"][-1] == 511.75
    assert probes.credit(replay, watch="second").metrics["peak_credit"] == -341
    with pytest.raises(tp.BadInput, match="'first', 'second'"):
        probes.credit(replay, watch="third")


def test_a_windows_carry_is_what_comes_in_less_what_goes_out(replay):
    result = probes.credit(replay, window="1:2")
    assert result.metrics["carry_credit"] == 3 - 20
    assert result.metrics["residual"] == 0
    assert result.tables["transitions"]["credit"].tolist() == [16, 0, 8, 32]


def test_a_window_without_training_gives_the_reason(plant):
    run = plant(
        EPISODES,
        row_step=[0],
        row_optimizer_step=[0],
        row_size=[1],
        steps_before=[6],
    )
    for probe, name in ((probes.shocks, "peak_mean"), (probes.share, "peak_share")):
        assert "no batch" in probe(run, window="0:2").reasons[name]
    assert "was trained on" in probes.shocks(run).reasons["steady_mean"]


def test_memory_does_not_grow_with_the_rows(plant, monkeypatch):
    monkeypatch.setattr("tmpb_probe.arrays.BLOCK_BYTES", 1 << 16)

    def memory_for(steps):
        rows = np.arange(100 * steps)
        run = plant(
            EPISODES * 100,
            {"watches": ("value",)},
            row_step=rows % 600,
            row_optimizer_step=rows // (len(rows) // 600),
            row_size=np.ones(len(rows)),
            row_credit=np.ones((len(rows), 1)),
            steps_before=np.arange(600) + 1,
            watched_first=[0],
            **dict.fromkeys(
                ("watched", "other_credit", "carry_credit"), np.zeros((600, 1))
            ),
        )
        tracemalloc.start()
        for probe in (probes.shocks, probes.share, probes.credit):
            probe(run)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert memory_for(6000) < memory_for(600) + 500_000  # under a byte a row
