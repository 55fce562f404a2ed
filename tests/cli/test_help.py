import inspect
import shlex

import click
import pytest

from tmpb_probe import probes
from tmpb_probe.cli.analyze import PROBES, analyze
from tmpb_probe.cli.main import commands
from tmpb_probe.settings import DECLARED


def every_command(command=commands, words=()):
    yield words, command
    for name, child in getattr(command, "commands", {}).items():
        yield from every_command(child, (*words, name))


@pytest.mark.parametrize("columns", [50, 80])
def test_every_help_fits_the_terminal(command, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    for words, _ in every_command():
        lines = command(*words, "--help").out.splitlines()
        assert max(map(len, lines)) <= columns, words


def test_every_help_has_examples_that_parse(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    for words, _ in every_command():
        shown = command(*words, "--help").out.partition("Example:\n")[2]
        examples = shown.replace("\\\n", "").splitlines()
        assert examples
        for example in examples:
            arguments = shlex.split(example)[1:]
            target = commands
            while isinstance(target, click.Group):
                target = target.commands[arguments.pop(0)]
            target.make_context("example", arguments)


def test_help_explains_each_rule_and_class(command):
    rules = command("record", "--help").out.partition("Rules:")[2]
    for rule in DECLARED["rule"].domain.allowed.removeprefix("one of ").split(", "):
        assert f"\n  {rule} " in rules
    classes = command("analyze", "share", "--help").out.partition("Classes")[2]
    for name in ("peak", "end", "quiet", "steady", "matched"):
        assert f"\n  {name} " in classes


@pytest.mark.parametrize("name", PROBES)
def test_a_probes_command_offers_exactly_its_keywords(name):
    outputs = {"as_json", "csv", "table", "figure", "panels", "figsize", "fontsize"}
    offered = {option.name for option in analyze.commands[name].params} - outputs
    keywords = list(inspect.signature(getattr(probes, name)).parameters)[1:]
    assert offered == {"paths", *keywords}
