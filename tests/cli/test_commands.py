import csv
import shlex
import sys
from pathlib import Path

import click
import pytest
from support import assert_same_arrays, cli, cli_json

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.cli.main import commands
from tmpb_probe.errors import import_extra


def imported(*words):
    lines = cli(*words, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    return {
        line.split("|")[-1].strip() for line in lines if line.startswith("import time")
    }


def test_the_main_job_gives_pythons_numbers_and_never_imports_torch(run):
    assert "torch" not in imported("record", "--episodes", 200)
    for name in ("shocks", "share", "overlap", "values"):
        assert not {"torch", "numba"} & imported("analyze", name, "--csv", "a.csv")
        expected = {
            metric: float(value)
            for metric, value in getattr(probes, name)(run).metrics.items()
        }
        with open("a.csv") as file:
            assert {
                row["metric"]: float(row["value"]) for row in csv.DictReader(file)
            } == pytest.approx(expected)
        assert len(list(Path("recordings").glob(f"*.{name}.png"))) == 1
    assert cli_json("analyze", "share")["metrics"] == pytest.approx(
        probes.share(run).metrics
    )


def test_help_loads_no_heavy_library():
    assert not {"numpy", "h5py", "numba", "torch", "matplotlib", "rich"} & imported(
        "record", "--help"
    )


def test_every_help_has_an_example_that_parses():
    def check(command):
        lines = [
            shlex.split(line)[1:]
            for line in command.epilog.splitlines()
            if "tmpb-probe" in line
        ]
        assert lines
        for words in lines:
            target = commands
            while isinstance(target, click.Group):
                target = target.commands[words.pop(0)]
            target.make_context("example", words)
        for child in getattr(command, "commands", {}).values():
            check(child)

    check(commands)


def test_repeating_a_command_reports_its_file_and_makes_it_current():
    first = cli("record", "--episodes", 5).stdout
    written = Path(first.strip()).stat().st_mtime_ns
    assert cli("record", "--episodes", 6).stdout != first
    assert cli("record", "--episodes", 5).stdout == first
    assert Path(first.strip()).stat().st_mtime_ns == written
    assert cli_json("analyze", "shocks")["settings"]["episodes"] == 5


def test_the_command_that_info_shows_reproduces_the_file():
    Path("my table.csv").write_text("a,b\n1,0\n1,5\n")
    tp.record(
        task="my table.csv",
        model="tabular",
        episodes=9,
        seed=4,
        every=2,
        clip=0.1,
        out="a.h5",
    )
    tp.sweep(
        lam=[0.1, 0.2],
        clip=[None, 0.1],
        episodes=9,
        seeds=2,
        control="flat",
        probes=[probes.share],
        out="b.h5",
    )
    for name, load in (("a.h5", tp.load), ("b.h5", tp.load_sweep)):
        line = next(
            line
            for line in cli("info", name).stdout.splitlines()
            if line.startswith("  command")
        )
        cli(*shlex.split(line)[2:], "--out", f"again-{name}")
        assert_same_arrays(load(name), load(f"again-{name}"))


def test_seeds_make_a_folder_and_folders_stand_side_by_side():
    cli("record", "--seeds", 3, "--episodes", 20, "--out", "sgd")
    tp.record(seeds=2, episodes=20, opt="rmsprop", out="rms")
    assert len(cli_json("analyze", "shocks")["intervals"]["peak_mean"]) == 2
    found = cli_json("analyze", "all", "sgd", "rms", "--figure", "f.svg")
    assert [
        [group["seeds"] for group in result["groups"]] for result in found.values()
    ] == [[3, 2]] * 6
    assert len(list(Path().glob("f-*.svg"))) == 6


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["record", "--lambda", "1.5"], 2, "from 0 to 1"),
        (["record", "--lambda", "0.1,0.2"], 2, "from 0 to 1"),
        (["record", "--task", "missing.csv"], 2, "no file"),
        (["sweep", "--lambda", "0:1:0"], 2, "zero"),
        (["analyze", "shocks"], 2, "tmpb-probe record"),
        (["analyze", "shocks", "junk.h5"], 1, "not an HDF5 file"),
        (["analyze", "shocks", "junk.h5", "--figure", "a.gif"], 2, ".png"),
        (["record", "--out", "junk.h5"], 2, "--force"),
        (["verdict", "--out", "junk.h5"], 2, ".html"),
    ],
)
def test_bad_use_exits_2_and_a_failure_1(words, status, cause):
    Path("junk.h5").write_text("junk")
    done = cli(*words, status=status)
    assert cause in done.stderr
    assert not done.stdout
    assert Path("junk.h5").read_text() == "junk"


def test_a_table_never_replaces_a_recording():
    run = tp.record(episodes=3, out="a.h5")
    with pytest.raises(tp.BadInput, match="HDF5"):
        probes.shocks(run).to_csv("a.h5")


def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(ImportError, match=r'tmpb-probe\[gym\].*pip install "gymnasium'):
        import_extra("gymnasium", "gym")


def test_the_first_run_says_that_it_compiles_and_later_ones_do_not(tmp_path):
    words, env = (
        ("record", "--model", "tabular", "--episodes", 2, "--force"),
        {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
    )
    assert "Compiling" in cli(*words, env=env).stderr
    assert "Compiling" not in cli(*words, env=env).stderr


def test_it_runs_where_no_cache_can_be_written():
    env = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": "/dev/null/cache",
    }
    assert (
        "Compiling"
        in cli(
            "record", "--model", "tabular", "--episodes", 2, "--out", "a.h5", env=env
        ).stderr
    )
    assert tp.load("a.h5").steps == 20
