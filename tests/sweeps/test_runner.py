"""Several grids on one pool, and resuming."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import assert_same_arrays

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.sweeps import planning, runner, shard
from tmpb_probe.sweeps.grid import Grid

SMALL = {"lam": "0,0.5", "episodes": 20}


@pytest.fixture
def shards_run(monkeypatch):
    seen = []

    def counted(part):
        seen.append(part)
        return shard.run_shard(part)

    monkeypatch.setattr(runner, "run_shard", counted)
    return seen


def leave_shards(monkeypatch, **settings):
    """A sweep that fails just before its file is written."""
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(tp.Sweep, "save", lambda *_: 1 / 0)
        tp.sweep(**settings, out="s.h5")
    return sorted(Path().glob(".*.shards/*.npz"))


def test_equal_grids_run_once_and_each_gets_its_own_sweep(shards_run):
    options = {"peak-at-3": {}, "baseline": {"checkpoints": 2}, "flat": {}}
    grids = {name: Grid(SMALL, 3, control=name, **options[name]) for name in options}
    with runner.Runner() as workers:
        sweeps = workers.run(grids)
    assert len(shards_run) == len(grids["baseline"].shards + grids["flat"].shards)
    for name, sweep in sweeps.items():
        alone = tp.sweep(**SMALL, seeds=3, control=name, **options[name])
        assert_same_arrays(sweep, alone)
        assert sweep.settings == alone.settings


@pytest.mark.parametrize(
    "task",
    [{}, {"task": "random-walk", "rule": "td-lambda"}, {"explore": [0.3, 1]}],
    ids=str,
)
def test_the_result_does_not_depend_on_how_the_work_is_split(task, monkeypatch):
    settings = {"lam": "0:1:0.5", "seeds": 5, "episodes": 40, "checkpoints": 3, **task}
    expected = tp.sweep(**settings, jobs=1)
    monkeypatch.setattr(planning, "SHARD_SECONDS", 1e-6)
    with ThreadPoolExecutor(3) as executor:
        assert_same_arrays(tp.sweep(**settings, executor=executor), expected)


def test_resuming_runs_only_the_damaged_shard(monkeypatch, shards_run):
    monkeypatch.setattr(planning, "SHARD_SECONDS", 1e-6)
    settings = {**SMALL, "seeds": 2, "probes": [probes.values]}
    damaged = leave_shards(monkeypatch, **settings)[1]
    data = bytearray(damaged.read_bytes())
    data[data.index(b"value.npy") + 160] ^= 1
    damaged.write_bytes(data)

    shards_run.clear()
    resumed = tp.sweep(**settings, out="s.h5")
    assert len(shards_run) == 1
    assert_same_arrays(resumed, tp.sweep(**settings))


def test_saved_shards_keep_which_metrics_are_yes_or_no(monkeypatch):
    settings = {**SMALL, "seeds": 1, "probes": [probes.values]}
    leave_shards(monkeypatch, **settings)
    monkeypatch.setattr(runner, "run_shard", None)
    assert "values_inverted" in tp.sweep(**settings, out="s.h5").yes_or_no


@pytest.mark.parametrize(
    "other", [{"lr": 0.001}, {"peak_reward": 9}, {"lam": "0,0.6"}], ids=str
)
def test_shards_of_other_settings_are_never_mixed_in(monkeypatch, other):
    settings = {**SMALL, "seeds": 3, "control": "flat"}
    assert leave_shards(monkeypatch, **settings | other)
    assert_same_arrays(tp.sweep(**settings, out="s.h5"), tp.sweep(**settings))
    assert not list(Path().glob(".*"))


def test_a_sweep_names_its_workers_processors_and_tells_of_a_mix(monkeypatch, capsys):
    monkeypatch.setattr(planning, "SHARD_SECONDS", 1e-6)
    monkeypatch.setattr(shard, "processor", lambda: "old node")
    assert tp.sweep(**SMALL, seeds=2).versions["processor"] == "old node"
    leave_shards(monkeypatch, **SMALL, seeds=2)[0].unlink()
    assert "node" not in capsys.readouterr().err

    monkeypatch.setattr(shard, "processor", lambda: "new node")
    tp.sweep(**SMALL, seeds=2, out="s.h5")
    assert tp.load_sweep("s.h5").versions["processor"] == "new node and old node"
    assert "new node and old node" in capsys.readouterr().err
