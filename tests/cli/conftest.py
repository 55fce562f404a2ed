import json
import sys
from typing import NamedTuple

import pytest

from tmpb_probe.cli import main


class Printed(NamedTuple):
    out: str
    err: str

    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not strict JSON")

        return json.loads(self.out, parse_constant=refuse)


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command in this process, which saves the second that starting takes."""
    monkeypatch.setattr(main, "_prepare_process", lambda: None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delenv("COLUMNS", raising=False)

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["tmpb-probe", *map(str, words)])
        capsys.readouterr()
        exit_status = 0
        try:
            main.main()
        except SystemExit as ending:
            exit_status = ending.code
        printed = Printed(*capsys.readouterr())
        assert exit_status == status, printed.err
        return printed

    return run
