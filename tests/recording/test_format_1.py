"""Files of format 1 open whole, and follow momentum where they hold what it takes.

Those in format_1/ were written by release 0.1.0, and are never made again.
"""

import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
from oracle import Twin
from support import ROOT, cli

import tmpb_probe as tp
from tmpb_probe import probes

OLD = Path(__file__).parent / "format_1"
SAMPLE = ROOT / "recordings" / "samples" / "recording-format-1.h5"
COUNTERS = {"step", "state_number", "input", "weight", "unit"}


@pytest.mark.parametrize("path", [SAMPLE, *sorted(OLD.iterdir())], ids=lambda p: p.name)
def test_every_dataset_reads_as_it_was_stored(path):
    run = tp.load(path)
    with h5py.File(path) as file:
        for name in file.keys() - COUNTERS:
            np.testing.assert_array_equal(run[name], file[name][:])


@pytest.mark.parametrize("path", [SAMPLE, OLD / "online-momentum.h5"], ids=str)
def test_contributions_are_worked_out_as_torch_finds_them(path, monkeypatch):
    monkeypatch.setattr("tmpb_probe.recording.sources._PIECE_BYTES", 1000)
    run = tp.load(path)
    expected = Twin(run).datasets()
    for name in ("size", "contribution", "spent"):
        in_blocks = list(run.map_blocks(name, slice(None), lambda rows, block: block))
        found = np.concatenate(in_blocks)
        np.testing.assert_allclose(found, expected[name], rtol=1e-4, atol=1e-6)


def test_a_thinned_file_follows_momentum_as_a_new_one_does():
    old = tp.load(OLD / "episodic-momentum.h5")
    cli(*shlex.split(old.command)[1:], "--out", "new.h5")
    new = tp.load("new.h5")
    for name in ("size", "contribution"):
        np.testing.assert_allclose(old[name], new[name], rtol=1e-5)


def test_a_file_that_lacks_adams_scale_gives_null_and_the_command():
    run = tp.load(OLD / "adam.h5")
    for probe, name in [
        (probes.shocks, "peak_mean"),
        (probes.share, "peak_share"),
        (probes.credit, "peak_credit"),
    ]:
        result = probe(run)
        assert result.metrics[name] is None
        assert run.command in result.reasons[name]
    assert probes.credit(run).metrics["gap_change"]


def test_an_own_loop_keeps_its_sizes_only_if_it_shows_that_it_had_no_momentum():
    plain = tp.load(OLD / "own-sgd.h5")
    peaks = np.abs(plain["reward"]) >= 4
    found = probes.shocks(plain, peak_threshold=4).metrics["peak_mean"]
    assert found == pytest.approx(plain["update_norm"][peaks].mean())
    assert "momentum" in probes.shocks(OLD / "own-adam.h5").reasons["peak_mean"]


def test_labels_come_apart_from_settings():
    run = tp.load(OLD / "own-sgd.h5")
    assert run.labels == {"rule": "paper", "agent": "sgd"}
    assert not run.header.episodic
    assert run.header.gamma == 0.9
