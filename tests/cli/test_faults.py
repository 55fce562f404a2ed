"""Real processes, killed, interrupted, crowded and starved."""

import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import distributed
import h5py
import pytest
from support import assert_same_arrays, cli, start, wait_until

import tmpb_probe as tp

LONG_RECORD = ("record", "--episodes", 200_000, "--out", "a.h5", "--force")
SWEEP = ("sweep", "--lambda", "0:1:0.1", "--episodes", 20_000, "--seeds", 40)
SWEEP += ("--out", "s.h5")


def leftovers():
    return [path.name for path in Path().glob(".*")]


@pytest.fixture(scope="module")
def whole_sweep():
    return tp.sweep(lam="0:1:0.1", episodes=20_000, seeds=40)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_record_harms_nothing(how):
    tp.record(episodes=3, out="a.h5")
    before = Path("a.h5").read_bytes()
    process = start(*LONG_RECORD)
    wait_until(
        lambda: any(path.stat().st_size > 1e6 for path in Path().glob(".*.partial"))
    )
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == (-9 if how == signal.SIGKILL else 130)
    assert Path("a.h5").read_bytes() == before
    assert len(leftovers()) == (how == signal.SIGKILL)
    for name in leftovers():
        with pytest.raises(tp.BadFile):
            tp.load(name)
    tp.record(episodes=4, out="a.h5", force=True)
    assert not leftovers()


def test_an_interrupted_sweep_resumes_to_the_same_arrays(whole_sweep):
    process = start(*SWEEP, "--jobs", 1)
    wait_until(lambda: len(list(Path().glob(".*.shards/*.npz"))) >= 3)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1]
    assert not Path("s.h5").exists()
    assert "Resuming" in cli(*SWEEP).stderr
    assert_same_arrays(tp.load_sweep("s.h5"), whole_sweep)
    assert not leftovers()


@pytest.mark.parametrize(
    ("words", "limit"),
    [
        (LONG_RECORD, 3_000_000),
        (LONG_RECORD, 2000),
        (("sweep", "--out", "a.h5", "--force"), 500),  # too little for a shard
        (("sweep", "--out", "a.h5", "--force"), 9000),
    ],
)
def test_a_write_that_runs_out_of_room_fails_cleanly(words, limit):
    """A limit on file size fails a write as a full disk does, with no privilege."""
    tp.record(episodes=3, out="a.h5")
    before = Path("a.h5").read_bytes()
    done = cli(
        *words,
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert "File too large" in done.stderr.splitlines()[-1]
    assert Path("a.h5").read_bytes() == before
    assert not list(Path().rglob("*.partial"))


def test_of_two_writers_one_wins_whole():
    writers = {
        lam: start("record", "--lambda", lam, "--episodes", 10_000, "--out", "a.h5")
        for lam in (0.1, 0.9)
    }
    messages = {lam: writer.communicate()[1] for lam, writer in writers.items()}
    winner, loser = sorted(writers, key=lambda lam: writers[lam].returncode)
    assert (writers[winner].returncode, writers[loser].returncode) == (0, 2)
    assert "exists" in messages[loser]
    assert tp.load("a.h5").settings["lambda"] == winner
    assert not leftovers()


def test_two_writers_of_one_sweep_both_succeed(whole_sweep):
    for writer in [start(*SWEEP), start(*SWEEP)]:
        message = writer.communicate()[1]
        assert writer.returncode == 0, message
    assert_same_arrays(tp.load_sweep("s.h5"), whole_sweep)
    assert not leftovers()


@pytest.fixture
def started():
    """Processes that end with the test."""
    processes = []
    yield processes
    for process in processes:
        process.kill()
        process.wait()


def start_dask(started, *words, **options):
    local = (
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    )
    process = subprocess.Popen(
        [sys.executable, "-m", "dask", *words, *local],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        **options,
    )
    started.append(process)
    return process


def start_scheduler(started):
    start_dask(started, "scheduler", "--port", "0", "--scheduler-file", "at.json")
    file = Path("at.json")
    wait_until(lambda: file.exists() and "tcp:" in file.read_text())
    return re.search(r"tcp://[\d.:]+", file.read_text())[0]


def test_dask_finishes_a_sweep_though_a_worker_is_killed(whole_sweep, started):
    address = start_scheduler(started)
    for folder in "ab":  # workers need no shared disk
        Path(folder).mkdir()
        words = "worker", address, "--nthreads", "1", "--no-nanny"
        worker = start_dask(started, *words, cwd=folder)
    with distributed.Client(address) as client:
        client.wait_for_workers(2, timeout=60)
    sweep = start(*SWEEP, "--scheduler", address)
    started.append(sweep)
    wait_until(lambda: len(list(Path().glob(".*.shards/*.npz"))) >= 2)
    worker.kill()
    assert not Path("s.h5").exists()
    message = sweep.communicate(timeout=120)[1]
    assert sweep.returncode == 0, message
    assert_same_arrays(tp.load_sweep("s.h5"), whole_sweep)


def test_a_scheduler_without_the_package_is_named_as_the_cause(started):
    Path("tmpb_probe.py").write_text("raise ImportError")  # found first by `python -m`
    address = start_scheduler(started)
    with pytest.raises(tp.BadInput, match=r"scheduler .* needs tmpb-probe .* has none"):
        tp.sweep(episodes=1, seeds=1, scheduler=address)


def test_a_huge_declared_dataset_is_refused_under_a_memory_cap():
    tp.record(episodes=3, out="a.h5")
    with h5py.File("a.h5", "r+") as file:
        for name in ("step", "reward", "t"):
            file[name].resize((10**12,))
    done = cli(
        "analyze",
        "shocks",
        "a.h5",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)),
    )
    assert "incomplete" in done.stderr
