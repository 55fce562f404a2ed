"""The manual's commands and examples run, and its tables are the code's."""

import inspect
import re
import runpy
import shlex
import shutil

import click
import numpy as np
import pytest
from click.testing import CliRunner
from support import ROOT

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.cli.main import commands
from tmpb_probe.recording.schema import AS_GIVEN, DATASETS
from tmpb_probe.settings import DECLARED, option_name

DOCS = ROOT / "docs"
EXAMPLES = DOCS / "examples"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def read(path):
    return path.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read(page), re.S)


def command_lines(page):
    """The words after `tmpb-probe` in each of a page's commands."""
    lines = "".join(blocks(page, "console")).replace("\\\n", " ").splitlines()
    words = (shlex.split(line, comments=True) for line in lines)
    return [line[1:] for line in words if line[:1] == ["tmpb-probe"]]


def table_rows(page):
    """Every row of a page's tables, as a list of cells."""
    rows = re.findall(r"^\|(.*)\|$", read(page), re.M)
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", row)] for row in rows]


def by_name(path):
    return path.name


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", DOCS / "tutorial.md"], ids=by_name
)
def test_the_commands_run(page):
    shutil.copytree(EXAMPLES, "docs/examples")
    lines = command_lines(page)
    assert len(lines) >= 5
    # Other tests check these commands' numbers, so here they may be rough.
    quicker = {"verdict": ["--seeds", "2"], "weighting": ["--profiles", "100"]}
    for words in lines:
        done = CliRunner().invoke(commands, words + quicker.get(words[0], []))
        assert done.exit_code == 0, (words, done.exception, done.output)
        assert done.stdout, words


@pytest.mark.parametrize("page", PAGES, ids=by_name)
def test_every_command_and_option_exists(page):
    for words in command_lines(page):
        command = commands
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        options = {name for option in command.params for name in option.opts}
        assert {word for word in words if word.startswith("--")} <= options


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("own_*.py")), ids=by_name)
def test_the_examples_run(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert "seed" in capsys.readouterr().out


def test_the_other_examples_have_tests_of_their_own():
    tests = "".join(map(read, (ROOT / "tests").rglob("test_*.py")))
    for path in EXAMPLES.glob("*.py"):
        assert path.name.startswith("own_") or path.stem in tests, path.name


def test_the_python_page_runs(capsys, tmp_path):
    exec("".join(blocks(DOCS / "python.md", "python")), {})
    assert "Most seeds prefer a worse door at λ = 0.3" in capsys.readouterr().out
    assert {"share.pdf", "mine.pdf"} <= {path.name for path in tmp_path.iterdir()}


def test_the_python_page_lists_every_call_with_its_arguments():
    page = read(DOCS / "python.md")
    for module, prefix in ((tp, "tp."), (probes, "probes.")):
        for name in module.__all__:
            assert re.search(rf"`({prefix})?{name}\b", page), name
    modules = {"tp": tp, "probes": probes}
    calls = re.findall(r"^\| `(tp|probes)\.(\w+)\((.*?)\)`", page, re.M)
    assert len(calls) >= 8
    for module, name, arguments in calls:
        known = inspect.signature(getattr(modules[module], name)).parameters
        assert set(arguments.split(", ")) - {"**settings", "..."} <= set(known), name


def test_the_python_page_lists_the_panels(run):
    listed = {row[0]: row[1] for row in table_rows(DOCS / "python.md")}
    for name in ("shocks", "share", "overlap", "values", "credit", "units"):
        with pytest.raises(tp.BadInput, match="there are") as refusal:
            getattr(probes, name)(run).figure(panel="?")
        for panel in str(refusal.value).split("there are ")[1].split(", "):
            assert f"`{panel}`" in listed[f"`{name}`"]


def test_the_table_of_settings_is_the_codes():
    rows = table_rows(DOCS / "commands.md")
    for name, setting in DECLARED.items():
        default = str(setting.default).lower()
        described = [setting.meaning, setting.domain.allowed, default]
        assert [f"`{option_name(name)}`", *described, setting.scope.text] in rows


def test_the_table_of_datasets_is_the_codes():
    rows = table_rows(DOCS / "format.md")
    for name, field in DATASETS.items():
        kind = AS_GIVEN if field.dtype == AS_GIVEN else np.dtype(field.dtype).name
        assert [f"`{name}`", " × ".join(field.dims), kind, field.description] in rows


@pytest.mark.parametrize(
    ("example", "page"),
    [("own_probe.py", "probes.md"), ("gamble.py", "experiments.md")],
)
def test_examples_are_quoted_exactly(example, page):
    assert read(EXAMPLES / example) in blocks(DOCS / page, "python")


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)$", read(page), re.M)
    return {re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings}


def links(page):
    return re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", read(page))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=by_name)
def test_links_lead_somewhere(page):
    for name, anchor in links(page):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), (name, anchor)


def test_every_page_and_figure_is_linked():
    linked = {
        (page.parent / name).resolve() for page in PAGES for name, _ in links(page)
    }
    wanted = [*DOCS.glob("*.md"), *DOCS.glob("*.ipynb"), *DOCS.glob("figures/*")]
    assert [path.name for path in wanted if path.resolve() not in linked] == []
