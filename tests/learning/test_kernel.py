"""Compiling, its cache, and the vector instructions."""

import os
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numba
import numpy as np
import pytest
from support import cli

import tmpb_probe as tp
from tmpb_probe.learning.activations import Tanh
from tmpb_probe.learning.kernel import compiler
from tmpb_probe.learning.kernel.lanes import lanes
from tmpb_probe.learning.kernel.nonzero import nonzero


def apply(activation, vector):
    for i in lanes(vector):
        vector[i] = activation.output(vector[i])


def count_visits(vector, visits):
    for k in nonzero(vector):
        visits[k] += 1


def test_tanh_is_right_to_rounding_for_every_size():
    sizes = np.concatenate([np.geomspace(1e-200, 1e200, 997), np.linspace(0, 25, 5001)])
    x = np.concatenate([sizes, -sizes, [np.inf, -np.inf, np.nan, 0]])
    found = x.copy()
    compiler.call_compiled(apply, Tanh(), found)
    np.testing.assert_allclose(found, np.tanh(x), rtol=2e-15)
    assert np.nanmax(np.abs(found)) == 1


@pytest.mark.parametrize("length", [8, 56, 64, 72, 200])
@pytest.mark.parametrize("chance", [0, 0.02, 0.5, 1])
def test_each_entry_that_is_not_zero_is_visited_once(length, chance):
    is_set = np.random.default_rng(length).random(length) < chance
    vector = np.where(is_set, np.resize([1.0, -1.0, np.nan], length), -0.0)
    visits = np.zeros(length, np.int64)
    compiler.call_compiled(count_visits, vector, visits)
    np.testing.assert_array_equal(visits, is_set)


def test_our_methods_do_not_reach_a_users_named_tuple(run):
    Point = namedtuple("Point", ["scale", "learn", "evaluate"])
    total = numba.njit(lambda p: p.scale * 2 + p.learn + p.evaluate)
    assert total(Point(1.5, 1, 2.0)) == 6


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("bytes_left", [0, 40])
def test_a_damaged_cache_file_is_replaced(monkeypatch, tmp_path, suffix, bytes_left):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    signature = (numba.float64[::1], numba.int64[::1])
    compile_again = compiler._compile.__wrapped__
    compile_again(count_visits, signature)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(path, bytes_left)

    visits = np.zeros(8, np.int64)
    compile_again(count_visits, signature).entry_point(np.ones(8), visits)
    assert visits.all()
    monkeypatch.setattr(compiler, "_announce", lambda: pytest.fail("it was not saved"))
    compile_again(count_visits, signature)


def test_another_processor_gives_the_same_bits_from_its_own_cache(tmp_path):
    env = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    cli("record", "--opt", "adam", "--episodes", 20, "--out", "a.h5", env=env)
    own = tp.record(opt="adam", episodes=20)
    np.testing.assert_array_equal(tp.load("a.h5")["weights"], own["weights"])
    np.testing.assert_array_equal(tp.load("a.h5")["size"], own["size"])

    Path("job.py").write_text(
        "from tmpb_probe.learning.kernel.compiler import call_compiled\n"
        "def idle(number): pass\n"
        "call_compiled(idle, 1)\n"
    )
    for processor in ({}, {"NUMBA_CPU_NAME": "generic"}):
        env = os.environ | {"NUMBA_CACHE_DIR": "shared"} | processor
        subprocess.run([sys.executable, "job.py"], env=env, check=True)
    assert len(list(Path("shared").rglob("*.nbi"))) == 2


def test_training_leaves_the_floating_point_mode_alone(run):
    assert np.float64(1e-308) / 1e5 > 0
