"""`zone` on planted sweeps, and on small real ones."""

import json

import numpy as np
import pytest
from scipy import stats

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.probes.core.preference import preferences

RIGHT, WRONG, TIED = [2.0, 1.0], [1.0, 2.0], [3.0, 3.0]
DIVERGED, COLLAPSED = [np.nan, np.nan], [353.0, 353.0]


def planted(*cells, true_values=(2.0, 1.0), **arrays):
    """A sweep over λ = 0, 0.1, …, with each cell's runs as given."""
    value = np.array(cells)
    arrays |= {
        "value": value,
        "true_value": np.tile(true_values, (len(cells), 1)),
        "diverged": np.isnan(value[..., 0]),
        "collapsed": value[..., 0] == COLLAPSED[0],
        "first_rms_error": np.ones(value.shape[:2]),
    }
    axes = {"lambda": [k / 10 for k in range(len(cells))]}
    return probes.zone(tp.Sweep(arrays, axes, {"opt": "sgd"}, ["good", "bad"]))


def test_the_zone_is_where_more_than_half_of_all_seeds_are_inverted():
    most = [WRONG] * 3 + [RIGHT]
    half = [WRONG] * 2 + [RIGHT] * 2
    result = planted(half, most, most, [WRONG, WRONG, TIED, DIVERGED], most)
    assert [(zone["start"], zone["stop"]) for zone in result.zones] == [
        (0.1, 0.2),
        (0.4, 0.4),
    ]
    assert "nowhere else" not in result.summary


def test_collapsed_runs_are_counted_apart_and_left_out_of_means():
    (cell,) = planted([RIGHT, WRONG, TIED, COLLAPSED, COLLAPSED, DIVERGED]).cells
    assert (cell["tied"], cell["collapsed"], cell["diverged"]) == (1, 2, 1)
    assert cell["values"] == {"good": 2, "bad": 2}
    assert cell["inverted_fraction"] == 1 / 6


def test_a_cell_where_every_run_failed_has_no_fraction():
    result = planted([DIVERGED, COLLAPSED], [RIGHT, RIGHT])
    cells = json.loads(result.to_json())["cells"]
    assert [cell["inverted_fraction"] for cell in cells] == [None, 0]
    assert result.summary.startswith("In 1 of 2 cells over 10% of the runs diverged")
    assert planted([DIVERGED] * 2).summary.startswith("Nothing can be said")


def test_means_have_students_intervals():
    good = np.array([2.0, 5.0, 11.0])
    (cell,) = planted([[value, 0] for value in good]).cells
    expected = stats.t.interval(0.95, 2, good.mean(), stats.sem(good))
    assert cell["value_intervals"]["good"] == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1, 1e7, 1e-20])
def test_doors_that_differ_by_rounding_are_equal_at_any_scale(unit):
    rounded = (-0.3 * unit) + (0.1 * unit + 0.2 * unit) + 1e-17 * unit
    estimates = unit * np.array([[1, 2], [2, 1]])
    assert rounded != 0
    assert not preferences(estimates, np.array([rounded, 0]), unit)[0].any()
    apart = preferences(estimates, np.array([1e-9 * unit, 0]), unit)[0]
    assert apart.tolist() == [True, False]


def test_equal_doors_have_no_zone():
    stored = planted([WRONG] * 3, true_values=(-0.3 + (0.1 + 0.2), 0))
    task = {"a": [-0.3, 0.1, 0.2], "b": [0, 0, 0]}
    trained = probes.zone(tp.sweep(task=task, gamma=1, lam=[0, 1], seeds=4))
    for result in (stored, trained):
        assert result.zones == []
        assert result.summary.startswith("The doors are equally good")


def test_checkpoints_count_each_ending_and_the_choices():
    course = np.array([[[RIGHT, WRONG], [WRONG, COLLAPSED], [WRONG, DIVERGED]]])
    chosen = np.tile([[0.75, 0.25], [0.5, 0.5]], (1, 3, 1, 1))
    result = planted(
        [WRONG, COLLAPSED, DIVERGED],
        checkpoint_value=course,
        checkpoint_episode=np.array([[5, 10]]),
        checkpoint_chosen_fraction=chosen,
        checkpoint_lost_return=chosen[..., 1],
        chosen_fraction=chosen.mean(2),
        lost_return=np.array([[0.375, 9, 9]]),
    )
    table = result.tables["checkpoints"]
    assert table["inverted_fraction"].tolist() == [2 / 3, 1 / 3]
    assert table["collapsed"].tolist() == table["diverged"].tolist() == [0, 1]
    assert table["tied"].tolist() == [0, 0]
    assert table["chosen(bad)"].tolist() == table["lost_return"].tolist() == [0.25, 0.5]
    assert result.cells[0]["chosen_fractions"] == {"good": 0.625, "bad": 0.375}
    assert result.cells[0]["metrics"]["lost_return"] == 0.375


def test_a_gamble_has_a_zone_of_its_own():
    task = {"sure": [0, 0, 3], "gamble": ["4@0.5"]}
    grid = tp.sweep(task=task, model="tabular", lam=[0, 1], seeds=10)
    result = probes.zone(grid)
    assert [(zone["start"], zone["stop"]) for zone in result.zones] == [(0, 0)]
    assert result.cells[0]["true_values"]["gamble"] == 2


@pytest.mark.parametrize("peak_step", [2, 3])
def test_a_linear_model_settles_at_the_gap_that_the_manual_derives(peak_step):
    lambdas = np.array([0.2, 0.5, 0.9])
    weights = lambdas[:, None] ** np.arange(10)
    differences = np.full(10, -2.0)
    differences[[peak_step - 1, 9]] += 10, 6
    expected = weights @ differences / (weights.sum(1) - 0.95 * weights[:, :9].sum(1))
    grid = tp.sweep(
        model="linear", lam=lambdas, peak_step=peak_step, episodes=10_000, seeds=5
    )
    gaps = np.diff(grid["value"]).mean(1).ravel()
    assert gaps == pytest.approx(expected, abs=0.3)
