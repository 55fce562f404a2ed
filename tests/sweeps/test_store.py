"""A sweep as a file, of either format, and in a notebook."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray
from support import ROOT, assert_same_arrays

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.tasks.facts import Contrast


def test_a_file_gives_back_all_that_the_sweep_held():
    axes = {"clip": [None, 0.1], "true_targets": [None, "peak:3"]}
    made = tp.sweep(
        **axes, episodes=9, seed=3, seeds=2, probes=[probes.values], out="a.h5"
    )
    loaded = tp.load_sweep("a.h5")
    assert_same_arrays(loaded, made)
    assert vars(loaded) | {"arrays": None} == vars(made) | {"arrays": None}
    assert loaded.axes == axes
    assert loaded.numeric_axes == ["clip"]
    assert loaded.contrast == Contrast(peak=1, other=0)
    assert "values_inverted" in loaded.yes_or_no
    assert len(loaded.to_dataframe()) == 4 * 2 * 2
    with xarray.open_dataset("a.h5", engine="h5netcdf") as dataset:
        cell = dataset.sel(clip=np.inf, true_targets="peak:3", seed=4, door="peak")
        assert cell["value"] == made["value"][0, 1, 1, 1]


def test_the_released_sample_opens_whole():
    path = ROOT / "recordings/samples/sweep-format-1.h5"
    sweep = tp.load_sweep(path)
    with h5py.File(path) as file:
        names = json.loads(file.attrs["details"])["arrays"]
        for name in names:
            np.testing.assert_array_equal(sweep[name], file[name])
    assert set(sweep.arrays) == {*names, "collapsed"}
    assert sweep.contrast == Contrast(peak=1, other=0)


def as_format_1(sweep, **arrays):
    kept = {name: a for name, a in sweep.arrays.items() if name != "collapsed"}
    sweep.arrays.clear()
    sweep.arrays.update(kept | arrays)
    sweep.save(Path("old.h5"), force=True)
    with h5py.File("old.h5", "r+") as file:
        file.attrs["format_version"] = 1
    return tp.load_sweep("old.h5")


def test_format_1_runs_of_two_door_are_collapsed_only_if_every_state_is_equal():
    sweep = tp.sweep(peak_reward=[10, 30], episodes=1, seeds=2)
    truth = tp.record(peak_reward=30, episodes=1)["true_value"]
    value = sweep["value"].copy()
    error = sweep["rms_error"].copy()
    value[1] = 353.0
    error[1, 0] = np.sqrt(np.mean((353 - truth) ** 2))
    old = as_format_1(sweep, value=value, rms_error=error)
    assert old["collapsed"].tolist() == [[False, False], [True, False]]
    assert old["value"][1, 0, 0] == 353
    assert np.isnan(old.sound("value")).all(-1).tolist() == old["collapsed"].tolist()


def test_format_1_networks_that_value_a_tables_doors_alike_are_collapsed():
    task = {"short": [-2, -9], "long": [-2, -4, -4]}
    sweep = tp.sweep(task=task, model="mlp,tabular", episodes=5, seeds=2)
    value = sweep["value"].copy()
    value[:, 0] = 353.0
    old = as_format_1(sweep, value=value)
    assert old["collapsed"].tolist() == [[True, False], [False, False]]


def test_format_1_runs_without_doors_show_their_collapse():
    sweep = tp.sweep(task="random-walk", rule="td-lambda", episodes=1, seeds=3)
    value = sweep["value"].copy()
    value[0] = 0  # a table that has not begun to learn
    value[1] = 5
    assert as_format_1(sweep, value=value)["collapsed"].tolist() == [False, True, False]


def test_format_1_sizes_are_null_in_the_cells_with_momentum(capsys):
    sweep = tp.sweep(
        momentum=[0, 0.5], episodes=20, seeds=2, probes=[probes.share, probes.shocks]
    )
    old = as_format_1(sweep)
    for name in ("share_peak_share", "shocks_peak_over_matched", "shocks_peak_max"):
        np.testing.assert_array_equal(old[name][0], sweep[name][0])
        assert np.isnan(old[name][1]).all()
    for name in ("value", "share_peak_step_fraction", "shocks_peak_abs_td_error"):
        np.testing.assert_array_equal(old[name], sweep[name])
    assert sweep.command in capsys.readouterr().err


def test_a_file_whose_arrays_do_not_fit_its_axes_is_damaged():
    sweep = tp.sweep(lam=[0, 1], episodes=1, seeds=2)
    sweep.arrays["rms_error"] = sweep["rms_error"][:1]
    sweep.save(Path("a.h5"), force=False)
    with pytest.raises(tp.BadFile, match="rms_error"):
        tp.load_sweep("a.h5")


def test_a_notebook_shows_the_arrays_and_text_stays_text():
    task = {"<b>": [0, 5], "other": [1, 1]}
    sweep = tp.sweep(task=task, true_targets="<b>:1", model="tabular", seeds=2)
    page = sweep._repr_html_()
    assert "seed (2) × door (2)" in page
    assert "true_targets=&lt;b&gt;:1" in page
