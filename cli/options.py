"""Options that several commands share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from tmpb_probe.settings import DECLARED, DEFAULT_TASK, option_name

PATH = click.Path(path_type=Path)
Decorator = Callable[[Any], Any]

_METAVARS = {
    "hidden": "WIDTHS",
    "explore": "P",
    "scale": "K",
    "scale_at": "STEPS",
    "true_targets": "STEPS",
    "min_gain": "G",
    "max_gain": "G",
}


def together(*decorators: Decorator) -> Decorator:
    """One decorator that adds these options, in this order."""

    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the user gave, so that Python's defaults hold for the rest."""
    return {name: value for name, value in options.items() if value is not None}


def _setting(name: str) -> Decorator:
    declared = DECLARED[name]
    text = f"{declared.meaning}: {declared.domain.allowed}."
    if declared.scope.text:
        text += f" Only with {declared.scope.text}."
    text += f"  [default: {str(declared.default).lower()}]"
    metavar = _METAVARS.get(name, "X" if declared.domain.numeric else "NAME")
    return click.option(option_name(name), name, metavar=metavar, help=text)


settings = together(
    click.option(
        "--task",
        metavar="NAME",
        help="two-door, random-walk, gym:ID or a reward table's file.  "
        f"[default: {DEFAULT_TASK}]",
    ),
    *map(_setting, DECLARED),
    click.option(
        "--seed",
        type=int,
        default=0,
        show_default=True,
        metavar="N",
        help="The first seed.",
    ),
)
seeds = click.option(
    "--seeds",
    type=int,
    default=200,
    show_default=True,
    metavar="COUNT",
    help="Seeds for each cell.",
)
force = click.option("--force", is_flag=True, help="Replace an existing file.")
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object instead."
)
workers = together(
    click.option("--jobs", type=int, metavar="N", help="Cores to use.  [default: all]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler."),
)
