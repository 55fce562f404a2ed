"""A run that cannot be made again outlives a kill, a full disk and a taken name."""

import errno
import os
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import tmpb_probe as tp
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.journal import Journal
from tmpb_probe.tasks.facts import TaskFacts

HEADER = Header("finished", {}, {}, channels=(), task=TaskFacts())
CUT_SHORT = replace(HEADER, status="cut short")


def steps(*rewards):
    zeros = [0] * len(rewards)
    names = ("episode", "t", "state", "terminated", "truncated")
    return {"reward": rewards, **dict.fromkeys(names, zeros)}


def started(name="a.h5", force=False):
    journal = Journal(Path(name), force)
    observations = np.array([[7, 255]], np.uint8)
    journal.append({"observations": observations})
    journal.append({"weight_layer": [0], "weight_unit": [-1]})
    return journal


def written(rewards, header=HEADER, **options):
    journal = started(**options)
    journal.append(steps(*rewards))
    return journal.finish(header)


def test_a_run_opens_as_of_its_last_commit_and_ends_as_hdf5():
    journal = started()
    journal.append(steps(1, 2))
    journal.commit(HEADER, tail=steps(30))
    early = tp.load("a.h5")
    journal.append(steps(3))
    assert tp.load("a.h5")["reward"].tolist() == [1, 2, 30]
    journal.commit(HEADER)
    assert tp.load("a.h5")["reward"].tolist() == [1, 2, 3]
    assert [run.status for run in tp.load(".")] == ["cut short"]

    journal.finish(HEADER)
    assert os.listdir() == ["a.h5"]
    assert tp.load("a.h5").status == "finished"
    assert early["reward"].tolist() == [1, 2, 30]
    with h5py.File("a.h5") as file:
        assert file["reward"][:].tolist() == [1, 2, 3]
        assert file["observations"].dtype == np.uint8


def test_a_journal_cut_at_any_byte_gives_its_last_whole_commit():
    journal = started()
    ends = []
    for reward in range(3):
        journal.append(steps(reward))
        journal.commit(HEADER, tail=steps(9))
        ends.append(journal.path.stat().st_size)
    whole = journal.path.read_bytes()
    for size in [*range(0, len(whole), 23), *ends]:
        Path("cut.journal").write_bytes(whole[:size])
        commits = sum(end <= size for end in ends)
        if commits:
            assert tp.load("cut.journal")["reward"].tolist() == [*range(commits), 9]
        else:
            with pytest.raises(tp.BadFile):
                tp.load("cut.journal")


def test_a_flipped_bit_in_a_journal_never_changes_a_number():
    journal = started()
    journal.append(steps(1, 2, 3))
    journal.commit(HEADER)
    whole = journal.path.read_bytes()
    refused = 0
    for position in range(0, len(whole), 3):
        data = bytearray(whole)
        data[position] ^= 4
        Path("bad.journal").write_bytes(data)
        try:
            run = tp.load("bad.journal")
            assert run.header == CUT_SHORT
            assert run["reward"].tolist() == [1, 2, 3]
        except tp.BadFile:
            refused += 1
    assert refused > len(whole) / 6


def test_long_datasets_read_across_pieces(monkeypatch):
    monkeypatch.setattr("tmpb_probe.recording.sources._PIECE_BYTES", 50)
    journal = started()
    for start in range(0, 100, 20):
        journal.append(steps(*range(start, start + 20)))
        journal.commit(HEADER, tail=steps(*[-1] * 15))
    growing = tp.load("a.h5")
    assert growing["reward"].tolist() == [*range(100), *[-1] * 15]
    for run in (growing, tp.load(journal.finish(HEADER))):
        assert run.read("reward", slice(17, 63)).tolist() == [*range(17, 63)]
        assert run.take("reward", np.array([99, 0, 40, 0])).tolist() == [99, 0, 40, 0]


def test_a_run_that_was_cut_short_never_replaces_a_finished_one():
    written([1])
    running = started(force=True)
    running.append(steps(2))
    running.commit(HEADER)
    assert tp.load("a.h5")["reward"].tolist() == [1]
    assert tp.load(running.path)["reward"].tolist() == [2]

    kept = running.finish(CUT_SHORT)
    assert tp.load("a.h5")["reward"].tolist() == [1]
    assert tp.load(kept)["reward"].tolist() == [2]


def test_force_replaces_a_run_that_was_cut_short():
    written([1], CUT_SHORT)
    written([2], CUT_SHORT, force=True)
    assert os.listdir() == ["a.h5"]
    assert tp.load("a.h5")["reward"].tolist() == [2]


def test_a_write_error_keeps_what_was_committed(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    journal = started()
    journal.append(steps(1))
    journal.commit(HEADER)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*\.journal"):
        journal.commit(HEADER)
    journal.append(steps(2))
    with pytest.raises(OSError, match="No space"):
        journal.finish(HEADER)
    run = tp.load("a.h5")
    assert (run.status, run["reward"].tolist()) == ("cut short", [1])


def test_a_name_that_was_taken_meanwhile_loses_neither_file():
    journal = started()
    journal.append(steps(3))
    Path("a.h5").write_text("another's")
    with pytest.raises(FileExistsError, match="this is in"):
        journal.finish(HEADER)
    assert Path("a.h5").read_text() == "another's"
    (kept,) = Path().glob("a-*")
    assert tp.load(kept)["reward"].tolist() == [3]


def test_a_long_name_and_a_change_of_folder_do_no_harm():
    name = "峰" * 84 + ".h5"
    journal = started(name)
    journal.append(steps(4))
    journal.commit(HEADER)
    assert tp.load(name).steps == 1
    Path("other").mkdir()
    os.chdir("other")
    journal.finish(HEADER)
    assert tp.load(Path("..", name)).status == "finished"


def test_a_later_journal_stands_for_a_run_that_was_cut_short():
    written([1], CUT_SHORT)
    os.utime("a.h5", (0, 0))
    assert tp.load("a.h5")["reward"].tolist() == [1]
    running = started(force=True)
    running.append(steps(2))
    running.commit(HEADER)
    assert tp.load("a.h5")["reward"].tolist() == [2]
