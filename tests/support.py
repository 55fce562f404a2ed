"""Running the command, and planting recordings whose answers are known."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

import tmpb_probe as tp

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "tmpb_probe"]


def cli(*words, status=0, env=None, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, words)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        **options,
    )
    assert "Traceback" not in done.stderr
    assert done.returncode == status, done.stderr
    return done


def cli_json(*words):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return json.loads(cli(*words, "--json").stdout, parse_constant=refuse)


def start(*words):
    return subprocess.Popen(
        [*COMMAND, *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs ignore Ctrl-C, and pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_same_arrays(one, other):
    names = one.shapes if hasattr(one, "shapes") else one.arrays
    assert set(names) == set(other.shapes if hasattr(other, "shapes") else other.arrays)
    for name in names:
        np.testing.assert_array_equal(one[name], other[name], err_msg=name)


def planted(episodes, module=None, **options):
    """Episodes of (reward, size) steps. Step k moves weight k mod 2 by its size."""
    module = module or torch.nn.Linear(2, 1, bias=False, dtype=torch.float64)
    torch.nn.init.zeros_(module.weight)
    with tp.Recorder(module, **options) as recorder:
        count = 0
        for episode in episodes:
            for t, (reward, size) in enumerate(episode):
                module.weight.data[0, count % 2] += size
                recorder.step(
                    [1.0, t],
                    reward=reward,
                    td_error=size,
                    terminated=t == len(episode) - 1,
                    trace=[[3.0, 4.0]],
                )
                count += 1
    return recorder.recording
