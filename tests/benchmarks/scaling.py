"""Time and memory of commands at two sizes, ten times apart."""

import sys
import time
from pathlib import Path

from probing import PROBES
from timing import python

# A small parent starts the command, since a child inherits its parent's peak.
_PARENT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_LONG_DOORS = "--encoding door-count --lr 1e-9 --rule td-lambda --episodes 300"
_CASES = {
    "record --force --channels all --opt adam --out N.h5 --episodes N": 10_000,
    **{f"analyze {name} --json N.h5": 10_000 for name in PROBES},
    "record --force --out many-N --seeds N": 20,
    "analyze share --json many-N": 20,
    "sweep --force --seeds N": 10_000,
    "sweep --force --opt rmsprop --seeds 20 --episodes N": 50_000,
    f"sweep --force {_LONG_DOORS} --task N.csv": 100,
    "weighting --profiles N": 8000,
}


def _footprint(pattern, size):
    """Seconds and peak megabytes."""
    words = pattern.replace("N", str(size)).split()
    start = time.perf_counter()
    kilobytes = int(python("-c", _PARENT, sys.executable, "-m", "tmpb_probe", *words))
    return time.perf_counter() - start, kilobytes / 1000


def scaling():
    yield "command | N | seconds | peak MB"
    for steps in (100, 1000):
        Path(f"{steps}.csv").write_text("a,b\n" + "1,0\n" * (steps - 1) + "1,9\n")
    for pattern, size in _CASES.items():
        _footprint(pattern, size)  # compiles
        small, small_megabytes = _footprint(pattern, size)
        large, large_megabytes = _footprint(pattern, 10 * size)
        yield (
            f"`{pattern}` | {size:,} → {10 * size:,} | {small:.2f} → {large:.2f} | "
            f"{small_megabytes:.0f} → {large_megabytes:.0f}"
        )
