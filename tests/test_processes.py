"""Work that goes to processes gives what threads give, and leaves nothing behind."""

import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import cli, start, wait_until

import tmpb_probe as tp
from tmpb_probe import parallel, probes

pytestmark = pytest.mark.skipif(
    parallel.cores() < 2, reason="one core uses no processes"
)


def test_many_files_give_what_runs_in_memory_give_in_each_folder(monkeypatch):
    for lam in ("0.1", "0.9"):
        Path(lam).mkdir()
        monkeypatch.chdir(lam)
        tp.record(lam=lam, episodes=10, seeds=64, out="runs")
        from_files, in_memory = (
            probes.shocks("runs"),
            probes.shocks(tp.record(lam=lam, episodes=10, seeds=64)),
        )
        assert (from_files.metrics, from_files.intervals) == (
            in_memory.metrics,
            in_memory.intervals,
        )
    assert psutil.Process().children()
    Path("runs/seed-0040.h5").write_bytes(Path("runs/seed-0040.h5").read_bytes()[:5000])
    with pytest.raises(tp.BadFile, match="seed-0040"):
        probes.shocks("runs")


# CartPole is stepped in Python.
GYM_SWEEP = "sweep", "--task", "gym:CartPole-v1", "--lr", 1e-4, "--episodes", 400
GYM_SWEEP += "--seeds", 24, "--out", "s.h5"


def stop_a_sweep(how):
    process = start(*GYM_SWEEP)
    wait_until(lambda: len(list(Path().glob(".*.shards/*.npz"))) >= 2)
    assert psutil.Process(process.pid).children()
    process.send_signal(how)
    # The pipe closes only when the last worker ends.
    assert "Traceback" not in process.communicate(timeout=60)[1]
    return process.returncode


def test_a_killed_sweep_leaves_no_worker_and_resumes():
    on_threads = tp.sweep(task="gym:CartPole-v1", lr=1e-4, episodes=400, seeds=2)
    stop_a_sweep(signal.SIGKILL)
    assert "Resuming" in cli(*GYM_SWEEP, "--jobs", 1).stderr
    resumed = tp.load_sweep("s.h5")
    assert np.isfinite(on_threads["value"]).all()
    np.testing.assert_array_equal(resumed["value"][:2], on_threads["value"])


def test_an_interrupted_sweep_leaves_no_worker():
    assert stop_a_sweep(signal.SIGINT) == 130
