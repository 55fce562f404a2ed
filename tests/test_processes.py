"""Work that goes to processes gives what threads give, and leaves nothing behind."""

import signal
from pathlib import Path

import psutil
import pytest
from support import assert_same_arrays, cli, start, wait_until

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


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_gymnasium_sweep_leaves_no_worker_and_resumes(how):
    words = "sweep", "--task", "gym:FrozenLake-v1", "--seeds", 24, "--out", "s.h5"
    process = start(*words)
    wait_until(lambda: len(list(Path().glob(".*.shards/*.npz"))) >= 2)
    workers = psutil.Process(process.pid).children()
    assert workers
    process.send_signal(how)
    # The pipe closes when the last worker ends.
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert "Resuming" in cli(*words).stderr
    assert_same_arrays(
        tp.load_sweep("s.h5"), tp.sweep(task="gym:FrozenLake-v1", seeds=24, jobs=1)
    )
