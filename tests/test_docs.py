"""The manual's commands and examples run, and its tables are the code's."""

import re
import runpy
import shlex

import pytest
from support import ROOT, cli

from tmpb_probe.recording.schema import DIMENSIONS, FIELDS
from tmpb_probe.settings import DECLARED, option_name

DOCS = ROOT / "docs"


def blocks(path, language):
    return re.findall(
        rf"```{language}\n(.*?)```", path.read_text(encoding="utf-8"), re.S
    )


def settings_table():
    rows = [
        f"| `{option_name(name)}` | {meaning} | {domain.allowed} | {str(default).lower()} | {scope.text} |"
        for name, (default, domain, meaning, scope) in DECLARED.items()
    ]
    return "\n".join(
        [
            "| setting | meaning | allowed | default | only with |",
            "| --- | --- | --- | --- | --- |",
            *rows,
        ]
    )


def fields_table():
    kinds = {
        "i1": "int8",
        "i4": "int32",
        "i8": "int64",
        "f4": "float32",
        "f8": "float64",
    }
    rows = [
        f"| `{name}` | {' × '.join(dims)} | {kinds[dtype]} | {description} |"
        for name, (dims, dtype, description) in FIELDS.items()
        if name not in DIMENSIONS
    ]
    return "\n".join(
        ["| dataset | dimensions | type | |", "| --- | --- | --- | --- |", *rows]
    )


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", DOCS / "tutorial.md"], ids=lambda page: page.name
)
def test_the_commands_run(page):
    lines = "".join(blocks(page, "console")).splitlines()
    assert len(lines) >= 5
    for line in lines:
        # A whole verdict takes most of a minute; test_verdict.py checks its results.
        assert cli(*shlex.split(line)[1:], *["--seeds", 2] * ("verdict" in line)).stdout


@pytest.mark.parametrize(
    "path", sorted(DOCS.glob("examples/*.py")), ids=lambda path: path.name
)
def test_the_examples_run(path, capsys):
    runpy.run_path(str(path))
    assert "seed" in capsys.readouterr().out


def test_the_python_page_runs(capsys):
    exec(blocks(DOCS / "python.md", "python")[0], {})
    assert "Most seeds prefer a worse door at λ = 0.3" in capsys.readouterr().out


def test_the_manual_repeats_the_code_exactly():
    assert settings_table() in (DOCS / "commands.md").read_text(encoding="utf-8")
    assert fields_table() in (DOCS / "format.md").read_text(encoding="utf-8")
    assert (DOCS / "examples" / "own_probe.py").read_text() in blocks(
        DOCS / "own.md", "python"
    )


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *DOCS.glob("*.md")):
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            assert (page.parent / target).exists(), (page, target)
            if anchor:
                assert (
                    f"# {anchor.replace('-', ' ')}\n"
                    in (page.parent / target).read_text(encoding="utf-8").lower()
                )
