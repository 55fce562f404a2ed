"""A finished file is never lost on its way to its name."""

import errno
import os
from pathlib import Path

import psutil
import pytest

import tmpb_probe as tp
from tmpb_probe.recording.publish import check_target


def failing(number):
    def call(*paths):
        raise OSError(number, os.strerror(number))

    return call


@pytest.mark.parametrize("number", [errno.ENOTSUP, errno.EPERM, errno.EXDEV, 45])
def test_a_disk_without_hard_links_serves(number, monkeypatch):
    monkeypatch.setattr(os, "link", failing(number))
    assert tp.record(episodes=2, out="a.h5").episodes == 2
    assert os.listdir() == ["a.h5"]


def test_a_target_that_is_held_open_loses_neither_file(monkeypatch):
    tp.record(episodes=2, out="a.h5")
    monkeypatch.setattr(os, "replace", failing(errno.EACCES))
    with pytest.raises(PermissionError, match="this is in") as caught:
        tp.record(episodes=3, out="a.h5", force=True)
    assert tp.load("a.h5").episodes == 2
    assert tp.load(str(caught.value).split()[-1]).episodes == 3


def test_a_name_of_many_bytes_can_be_written():
    name = "峰" * 84 + ".h5"
    assert tp.record(episodes=2, out=name).episodes == 2
    assert os.listdir() == [name]


def test_a_closed_recording_lets_go_of_its_file():
    def open_files():
        return [Path(file.path).name for file in psutil.Process().open_files()]

    tp.record(episodes=2, out="held.h5").close()
    with tp.load("held.h5") as run:
        assert "held.h5" in open_files()
    assert "held.h5" not in open_files()
    with pytest.raises(tp.BadInput, match="closed"):
        run["reward"]


@pytest.mark.parametrize("name", ["file/a.h5", "x" * 300, "."])
def test_a_target_that_cannot_be_written_is_refused(name):
    Path("file").touch()
    with pytest.raises(tp.BadInput):
        check_target(Path(name))


def test_checking_a_target_creates_nothing():
    check_target(Path("new/folder/a.h5"))
    assert not os.listdir()


def test_a_folder_is_searched_through_its_subfolders():
    tp.record(episodes=2, out="runs/sgd", seeds=2)
    tp.record(episodes=3, out="runs/one.h5")
    tp.record(episodes=4, out="runs/.hidden/one.h5")
    tp.sweep(episodes=2, seeds=2, out="runs/sweep.h5")
    assert [run.episodes for run in tp.load("runs")] == [3, 2, 2]
