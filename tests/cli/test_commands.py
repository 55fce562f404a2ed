import csv
import sys
from pathlib import Path

import matplotlib.image
import pytest
from support import cli

import tmpb_probe as tp
from tmpb_probe import probes, runs
from tmpb_probe.errors import import_extra
from tmpb_probe.sweeps.runner import Runner


def imported(*words):
    lines = cli(*words, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    timed = [line for line in lines if line.startswith("import time")]
    return {line.split("|")[-1].strip() for line in timed}


def test_the_main_job_gives_pythons_numbers_and_never_imports_torch(run):
    assert "torch" not in imported("record", "--episodes", 200)
    for name in ("shocks", "share", "overlap", "values"):
        loaded = imported("analyze", name, "--csv", "a.csv", "--json")
        assert not {"torch", "numba"} & loaded
        with open("a.csv") as file:
            written = {row["metric"]: row["value"] for row in csv.DictReader(file)}
        for metric, value in getattr(probes, name)(run).metrics.items():
            if value is not None:
                assert float(written[metric]) == pytest.approx(float(value))


def test_help_loads_no_heavy_library():
    heavy = {"numpy", "h5py", "numba", "torch", "matplotlib", "rich"}
    assert not heavy & imported("record", "--help")


def test_folders_stand_side_by_side_in_every_probe(command):
    command("record", "--seeds", 3, "--episodes", 20, "--out", "sgd")
    tp.record(seeds=2, episodes=20, lr=0.001, out="slow")
    pooled = command("analyze", "shocks", "--json").json()
    assert len(pooled["intervals"]["peak_mean"]) == 2

    options = "--json", "--csv", "t.csv", "--table", "classes"
    found = command("analyze", "all", "sgd", "slow", *options).json()
    seeds = [[group["seeds"] for group in each["groups"]] for each in found.values()]
    assert seeds == [[3, 2]] * 6
    assert Path("t-share.csv").exists()
    assert not Path("t-values.csv").exists()


def test_peaks_reach_the_probe(command):
    tp.record(episodes=20, out="a.h5")
    found = command("analyze", "share", "a.h5", "--peaks", "1-5", "--json").json()
    assert found["metrics"]["peak_step_fraction"] == 0.5


def test_a_figure_takes_a_size(command):
    tp.record(episodes=20, out="a.h5")
    command("analyze", "share", "a.h5", "--figsize", "8x4", "--fontsize", 7)
    height, width, _ = matplotlib.image.imread("a.share.png").shape
    assert width == 2 * height


def test_your_own_model_is_named_on_the_command_line_and_never_in_the_file(command):
    Path("my_nets.py").write_text(
        "from torch import nn\n"
        "def make(seed):\n"
        "    return nn.Sequential(nn.Linear(12, 3), nn.Tanh(), nn.Linear(3, 1))\n"
    )
    model = "--model", "my_nets:make"
    command("record", *model, "--episodes", 3, "--seeds", 2, "--out", "runs")
    command("sweep", *model, "--episodes", 3, "--seeds", 2, "--out", "s.h5")
    first, second = tp.load("runs")
    assert (first.weights_at(0) != second.weights_at(0)).all()

    found = command("analyze", "values", "runs", *model, "--json").json()
    gaps = tp.load_sweep("s.h5")["value"] @ [-1, 1]
    assert found["metrics"]["gap"] == pytest.approx(gaps.mean())
    for path in ("runs/seed-0000.h5", "s.h5"):
        assert b"my_nets" not in Path(path).read_bytes()


def test_weighting_gives_pythons_numbers_and_its_files(command):
    options = "--profiles", 60, "--episodes", 30, "--seed", 2
    found = command("weighting", *options, "--json", "--csv", "w.csv").json()
    expected = probes.weighting(profiles=60, episodes=30, seed=2)
    assert found["weights"] == pytest.approx(expected.as_dict()["weights"])
    assert Path("w.csv").exists()
    command("weighting", *options)
    assert len(list(Path("recordings").glob("weighting_episodes=30_*.png"))) == 1


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("record --lambda 1.5", 2, "from 0 to 1"),
        ("record --lambda 0.1,0.2", 2, "from 0 to 1"),
        ("record --task missing.csv", 2, "no file"),
        ("record --model absent_module:make", 2, "cannot be imported"),
        ("record --out junk.h5", 2, "--force"),
        ("record --out junk.h5/a.h5", 2, "cannot be written"),
        ("sweep --lambda 0:1:0", 2, "zero"),
        ("sweep --out junk.h5/a.h5", 2, "cannot be written"),
        ("analyze shocks", 2, "tmpb-probe record"),
        ("analyze shocks junk.h5", 1, "not an HDF5 file"),
        ("analyze shocks junk.h5 --figure a.gif", 2, ".png"),
        ("analyze shocks junk.h5 --figsize wide", 2, "--figsize"),
        ("analyze shocks junk.h5 --json --panel a", 2, "--figure"),
        ("analyze all junk.h5 --csv junk.h5/a.csv", 2, "cannot be written"),
        ("weighting --figure junk.h5/a.png", 2, "cannot be written"),
        ("verdict --out junk.h5", 2, ".html"),
        ("verdict --out junk.h5/a.html", 2, "cannot be written"),
        ("info junk.h5", 1, "not an HDF5 file"),
        ("info a\x1b[2J.h5", 2, r"a\x1b[2J.h5"),
        ("list", 2, "no folder"),
    ],
)
def test_bad_use_exits_2_and_a_failure_1_before_any_work(
    command, monkeypatch, words, status, cause
):
    monkeypatch.delattr(Runner, "map")
    monkeypatch.delattr(runs.Capture, "run")
    Path("junk.h5").write_text("junk")
    printed = command(*words.split(), status=status)
    assert cause in printed.err
    assert not printed.out
    assert Path("junk.h5").read_text() == "junk"


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (EOFError("Ran out of input"), 1, "EOFError: Ran out of input"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_only_an_interruption_is_called_one(
    command, monkeypatch, error, status, message
):
    def fail(*_):
        raise error

    monkeypatch.setattr(runs.RecordJob, "write", fail)
    assert message in command("record", status=status).err


def test_a_table_never_replaces_a_recording(command):
    tp.record(episodes=3, out="a.h5")
    assert "HDF5" in command("analyze", "share", "a.h5", "--csv", "a.h5", status=2).err


def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(ImportError, match=r'tmpb-probe\[gym\].*pip install "gymnasium'):
        import_extra("gymnasium", "gym")
