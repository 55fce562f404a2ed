"""Nothing is lost to a reader that stops early, or to an interruption."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import COMMAND, cli

import tmpb_probe as tp
from tmpb_probe.sweeps import runner

# A table's verdict needs the fewest compiled trainers.
VERDICT = "verdict", "--model", "tabular", "--episodes", 20, "--seeds", 2, "--jobs", 1


class ClosedPipe(io.StringIO):
    def write(self, text):
        raise BrokenPipeError(32, "Broken pipe")


def test_analyze_all_saves_every_file_though_nobody_reads(command, monkeypatch):
    tp.record(episodes=5, out="a.h5")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", ClosedPipe())
        patch.setattr(sys, "stderr", ClosedPipe())
        command("analyze", "all", "a.h5", "--csv", "t.csv", status=1)
    assert len(list(Path().glob("t-*.csv"))) == 6
    assert len(list(Path().glob("a.*.png"))) == 6


def test_a_closed_pipe_ends_the_command_quietly():
    tp.record(episodes=5, out="a.h5")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, "analyze", "share", "a.h5"],
        stdout=writer,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONUNBUFFERED": ""},
    )
    os.close(writer)
    assert b"Broken" not in done.stderr
    assert Path("a.share.png").exists()


def test_record_needs_no_standard_output():
    cli("record", "--episodes", 3, "--out", "a.h5", preexec_fn=lambda: os.close(1))
    assert tp.load("a.h5").steps == 30


def test_an_interruption_inside_a_finalizer_still_stops_the_command():
    program = """
import signal, time
from tmpb_probe.cli import main

class Interrupted:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

def work(**_):
    Interrupted()
    for _ in range(1000):
        time.sleep(0.01)

main.record.callback = work
main.main()
"""
    done = subprocess.run(
        [sys.executable, "-c", program, "record"], capture_output=True
    )
    assert done.returncode == 130
    assert b"Traceback" not in done.stderr


def test_an_interrupted_verdict_resumes_and_saves_before_it_prints(
    command, monkeypatch
):
    shards_run = []
    run_shard = runner.run_shard

    def counted(shard):
        shards_run.append(shard)
        return run_shard(shard)

    def interrupted(shard):
        if len(shards_run) == 5:
            raise KeyboardInterrupt
        return counted(shard)

    monkeypatch.setattr(runner, "run_shard", counted)
    expected = command(*VERDICT, "--json").json()
    total = len(shards_run)

    shards_run.clear()
    monkeypatch.setattr(runner, "run_shard", interrupted)
    command(*VERDICT, status=130)
    monkeypatch.setattr(runner, "run_shard", counted)
    resumed = command(*VERDICT, "--json")
    assert "Resuming: 5 of" in resumed.err
    assert len(shards_run) == total
    assert resumed.json() == expected
    assert not list(Path("recordings").iterdir())

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", ClosedPipe())
        command(*VERDICT, "--out", "report.html", status=1)
    assert "</html>" in Path("report.html").read_text()


@pytest.mark.parametrize("option", ["--panel", "--table"])
def test_a_wrong_name_is_answered_with_the_right_ones(command, option):
    tp.record(episodes=5, out="a.h5")
    words = "analyze", "share", "a.h5", "--csv", "a.csv", option, "nothing"
    assert "course" in command(*words, status=2).err
