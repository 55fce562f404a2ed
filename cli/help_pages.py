"""`--help`: the terms that it explains, its examples, and its width."""

import shutil
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

_WIDEST = 100

Terms = Mapping[str, Mapping[str, str]]  # by heading, each term's meaning

RULES: Terms = {
    "Rules": {
        "paper": "The paper's loss Σλᵗδ². Step t gives the direction g = 2λᵗδ∇V, and "
        "the optimizer steps once an episode.",
        "td-lambda": "Online TD(λ). Each step gives g = δz, with the eligibility "
        "trace z, and the optimizer steps at once.",
        "lambda-return": "Each step gives g = (λ-return − V)∇V, and the optimizer "
        "steps once an episode.",
    }
}
STEPS: Terms = {
    "STEPS, counted from 1 and joined by +": {
        "peak:3": "One step of the door named peak.",
        "steady:2-4": "Some steps of one door.",
        "3-10": "Those steps of every door.",
        "steady": "All steps of one door.",
    }
}
CLASSES: Terms = {
    "Classes of steps": {
        "peak": "A step with an outlying |reward|, or what --peaks chooses.",
        "end": "The last step of an episode with a peak.",
        "quiet": "The other steps of an episode with a peak.",
        "steady": "Every step of an episode with no peak.",
        "matched": "The steady steps that come as early in their episode as peaks "
        "do: the fair comparison.",
    }
}


class _Formatter(click.HelpFormatter):
    def __init__(self, width: int | None = None, max_width: int | None = None) -> None:
        super().__init__(width=min(shutil.get_terminal_size().columns, _WIDEST) - 1)

    def write_dl(
        self, rows: Iterable[tuple[str, str]], col_max: int = 30, col_spacing: int = 2
    ) -> None:
        """On a narrow terminal, a long name gets a line of its own."""
        super().write_dl(list(rows), min(col_max, self.width // 4), col_spacing)


class _Context(click.Context):
    formatter_class = _Formatter


class Command(click.Command):
    """A command whose help ends with terms and examples."""

    context_class = _Context

    def __init__(
        self,
        *arguments: Any,
        examples: Sequence[str],
        terms: Sequence[Terms] = (),
        **options: Any,
    ) -> None:
        super().__init__(*arguments, **options)
        self.examples = examples
        self.terms = terms

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """A long example is continued as a shell would take it."""
        for terms in self.terms:
            for heading, meanings in terms.items():
                with formatter.section(heading):
                    formatter.write_dl(list(meanings.items()))
        with formatter.section("Example"):
            for example in self.examples:
                lines = textwrap.wrap(
                    f"tmpb-probe {example}",
                    formatter.width - len(" \\"),
                    initial_indent="  ",
                    subsequent_indent="    ",
                    break_long_words=False,
                    break_on_hyphens=False,
                )
                formatter.write(" \\\n".join(lines) + "\n")


class Group(Command, click.Group):
    """Its commands are listed in the order in which they were added."""

    def format_commands(
        self, ctx: click.Context, formatter: click.HelpFormatter
    ) -> None:
        """Each summary is wrapped, where click would cut it."""
        summaries = [
            (name, command.get_short_help_str(limit=_WIDEST))
            for name, command in self.commands.items()
        ]
        with formatter.section("Commands"):
            formatter.write_dl(summaries)
