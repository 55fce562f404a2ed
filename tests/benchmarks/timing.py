"""Timing calls and commands, and laying the results out as rows."""

import os
import subprocess
import sys
import time
from pathlib import Path

from tmpb_probe.settings import option_name

HERE = Path(__file__).resolve().parent

_MOST_TRIES = 8
_ENOUGH_SECONDS = 2.5
_TOO_LONG_TO_REPEAT = 10


def best(function, *arguments, **options):
    """The least of a few timings, in seconds."""
    times = []
    while len(times) < _MOST_TRIES:
        start = time.perf_counter()
        function(*arguments, **options)
        times.append(time.perf_counter() - start)
        enough = _ENOUGH_SECONDS if len(times) > 1 else _TOO_LONG_TO_REPEAT
        if sum(times) > enough:
            break
    return min(times)


def python(*words, env=None):
    """Run Python as a process, and return its output."""
    line = [sys.executable, *map(str, words)]
    environment = os.environ | (env or {})
    return subprocess.run(line, check=True, capture_output=True, env=environment).stdout


def command(*words, env=None, **settings):
    """Run tmpb-probe as a process."""
    options = []
    for name, value in settings.items():
        if isinstance(value, list):
            value = ",".join(map(str, value))
        options += [option_name(name), value]
    python("-m", "tmpb_probe", *words, *options, env=env)


def label(settings):
    """The settings that make a case differ from the default."""
    parts = []
    for name, value in settings.items():
        speaks_for_itself = name in ("task", "rule", "opt")
        parts.append(str(value) if speaks_for_itself else f"{name} {value}")
    return ", ".join(parts) or "default"


def beside(ours, theirs):
    """Three cells: our seconds, the alternative's, and their ratio."""
    return f"{ours:.3g} | {theirs:.3g} | **{theirs / ours:.1f}**"
