"""A folder of runs: names, `list` and `info`."""

import shlex
from pathlib import Path

import h5py
import pytest
import torch
from support import assert_same_arrays

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.recording.journal import Journal


def name_of(printed):
    return Path(printed.out.strip()).name.rpartition("_")[0]


def test_a_run_is_named_after_its_settings_that_are_not_defaults(command):
    made = command("record", "--lr", 0.02, "--episodes", 5, "--opt", "sgd")
    assert name_of(made) == "two-door_lr=0.02_episodes=5"
    made = command("record", "--episodes", 5, "--seeds", 2, "--seed", 7)
    assert name_of(made) == "two-door_episodes=5_seed=7_seeds=2"
    made = command("sweep", "--lambda", "0,1", "--episodes", 5, "--control", "flat")
    assert name_of(made) == "sweep_two-door_lambda_episodes=5_control=flat"


def test_a_long_name_in_any_script_can_be_written_and_analysed(command):
    name = "实验" * 42
    Path(f"{name}.c").write_text("a,b\n1,0\n1,5\n")
    made = command(
        "record", "--task", f"{name}.c", "--episodes", 2, "--model", "tabular"
    )
    assert name_of(made).startswith("实验")
    command("sweep", "--episodes", 2, "--seeds", 2, "--out", f"{name}.h5")
    assert "Figure: 实验" in command("analyze", "zone").err


def test_repeating_a_command_reports_its_file_and_makes_it_current(command):
    first = command("record", "--episodes", 5).out
    written = Path(first.strip()).stat().st_mtime_ns
    assert command("record", "--episodes", 6).out != first
    assert command("record", "--episodes", 5).out == first
    assert Path(first.strip()).stat().st_mtime_ns == written
    assert command("analyze", "shocks", "--json").json()["settings"]["episodes"] == 5


@pytest.fixture
def runs():
    tp.record(episodes=5, seeds=3, out="runs/sgd")
    tp.record(episodes=5, lr=0.003, seed=4, out="runs/slow.h5")
    tp.sweep(episodes=5, lam=[0, 1], seeds=2, out="runs/grid.h5")


def test_list_shows_what_sets_each_entry_apart(command, runs):
    Path("runs/junk.h5").write_text("junk")
    lines = command("list", "runs").out.splitlines()
    listed = dict(zip(lines[::2], lines[1::2], strict=True))
    assert list(listed) == ["runs/grid.h5", "runs/junk.h5", "runs/sgd/", "runs/slow.h5"]
    assert "sweep over lambda; episodes = 5; seeds 0-1" in listed["runs/grid.h5"]
    assert "not an HDF5 file" in listed["runs/junk.h5"]
    assert listed["runs/sgd/"].startswith("  episodes = 5; seeds 0-2; 3 finished")
    assert listed["runs/slow.h5"].startswith("  lr = 0.003, episodes = 5; seed 4")


def test_list_keeps_other_settings_apart_within_a_folder_of_seeds(command):
    tp.record(episodes=5, seeds=2, out="recordings/a")
    tp.record(episodes=6, seed=2, seeds=1, out="recordings/a")
    listed = command("list").out
    assert "episodes = 5; seeds 0-1" in listed
    assert "episodes = 6; seed 2" in listed


def test_info_describes_and_checks_every_file_of_a_folder(command, runs):
    shown = command("info", "runs").out
    for expected in ("grid.h5: a sweep", "sgd/: 3 recordings", "lr = 0.003", "All 5"):
        assert expected in shown

    damaged = Path("runs/sgd/seed-0002.h5")
    data = bytearray(damaged.read_bytes())
    with h5py.File(damaged) as file:
        data[file["update"].id.get_chunk_info(0).byte_offset + 20] ^= 0xFF
    damaged.write_bytes(data)
    printed = command("info", "runs", status=1)
    assert "seed-0002.h5 is damaged" in printed.err
    assert "lr = 0.003" in printed.out
    assert "sound" not in printed.out


def test_analyze_looks_into_subfolders_and_passes_over_sweeps(command, runs):
    groups = command("analyze", "values", "runs", "--json").json()["groups"]
    assert [group["seeds"] for group in groups] == [3, 1]


def test_the_command_that_info_shows_reproduces_the_file(command):
    Path("my table.csv").write_text("Safe,Big Win\n1,0\n1,5\n")
    common = {"task": "my table.csv", "model": "tabular", "episodes": 9}
    tp.record(**common, seed=4, every=2, clip=0.1, out="run.h5")
    tp.record(**common, seed=4, seeds=2, out="folder")
    tp.sweep(
        **common,
        lam=[0.1, 0.2],
        true_targets=[None, "Big Win:1"],
        seeds=2,
        control="flat",
        probes=[probes.share],
        out="sweep.h5",
    )
    loaders = {
        "run.h5": tp.load,
        "folder": lambda path: tp.load(path)[1],
        "sweep.h5": tp.load_sweep,
    }
    for name, load in loaders.items():
        line = command("info", name).out.partition("\n  command")[2].splitlines()[0]
        command(*shlex.split(line)[1:], "--out", f"again-{name}")
        assert_same_arrays(load(name), load(f"again-{name}"))


def test_a_run_that_is_still_going_is_listed_and_described(command):
    run = tp.record(episodes=3)
    journal = Journal(Path("recordings/going.h5"), force=False)
    journal.append({name: run[name] for name in run.shapes})
    journal.commit(run.header)
    assert "cut short or still going" in command("list").out
    assert "after 3 episodes" in command("info", "recordings/going.h5").out
    journal.discard()


def test_an_agents_file_is_listed_described_and_explained_by_watch(command):
    net = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    watch = {
        "at zero": lambda net: net(torch.zeros(1, 2))[0, 0],
        "at one": lambda net: net(torch.ones(1, 2))[0, 0],
    }
    with tp.Recorder(net, "runs/a.h5", optimizer=optimizer, watch=watch) as recorder:
        ids = [recorder.step([1.0, t], reward=t, terminated=t == 2) for t in range(3)]
        for _ in range(2):
            recorder.batch(ids)
            optimizer.zero_grad()
            net(torch.ones(3, 2)).sum().backward()
            optimizer.step()
    shown = command("info", "runs").out
    assert "6, in 2 optimizer steps" in shown
    assert "at zero, at one" in shown
    assert "rule = own loop" in command("list", "runs").out

    # Six rows each lower three weights by 0.1.
    found = command("analyze", "all", "runs", "--watch", "at one", "--json").json()
    assert found["credit"]["metrics"]["gap_change"] == pytest.approx(-1.8, rel=1e-5)
