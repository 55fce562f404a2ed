"""What produced a result: the libraries and the processor."""

import platform
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from tmpb_probe.version import __version__


@cache
def processor() -> str:
    """The processor's architecture and, where the system tells it, its model."""
    model = platform.processor()
    with suppress(OSError):
        found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        if found:
            model = found[1]
    return f"{platform.machine()} {model}".strip()


def versions(*libraries: str) -> dict[str, str]:
    """The versions to store with a result. The libraries must have been imported."""
    found = {"tmpb-probe": __version__, "python": platform.python_version()}
    for name in ("numpy", "h5py", *libraries):
        found[name] = str(sys.modules[name].__version__)
    found["processor"] = processor()
    return found
