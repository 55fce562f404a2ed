import numpy as np
import pytest

from tmpb_probe.learning.backends import BuiltIn


@pytest.fixture
def uncompiled(monkeypatch):
    """Run the one loop as plain Python. Each compiled variant takes seconds to make."""

    def call(self, function, *arguments):
        with np.errstate(all="ignore"):
            function(*arguments)

    monkeypatch.setattr(BuiltIn, "call", call)
