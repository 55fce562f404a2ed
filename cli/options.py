"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tmpb_probe.settings import DECLARED, option_name

PATH = click.Path(path_type=Path)
Decorator = Callable[[Any], Any]


def example(*lines: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  tmpb-probe {line}" for line in lines)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _setting(name: str) -> Decorator:
    default, domain, meaning, scope = DECLARED[name]
    where = f" Only with {scope.text}." if scope.text else ""
    return click.option(
        option_name(name),
        name,
        metavar="X",
        help=f"{meaning}: {domain.allowed}.{where}  [default: {str(default).lower()}]",
    )


settings = together(
    click.option(
        "--task",
        metavar="NAME",
        help="two-door, random-walk, gym:ID or a reward table's file.  [default: two-door]",
    ),
    *map(_setting, DECLARED),
    click.option(
        "--seed", type=int, default=0, show_default=True, help="The first seed."
    ),
)
force = click.option("--force", is_flag=True, help="Replace an existing file.")
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object instead."
)
workers = together(
    click.option("--jobs", type=int, help="Cores to use.  [default: all]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler."),
)
seeds = click.option(
    "--seeds",
    type=int,
    default=200,
    show_default=True,
    metavar="COUNT",
    help="Seeds for each cell.",
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
