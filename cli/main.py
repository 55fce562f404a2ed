"""The `tmpb-probe` command. Heavy libraries are imported inside the commands, so that `--help` is quick."""

import os
import signal
import sys
from typing import Any, NoReturn

import click

from tmpb_probe import __version__
from tmpb_probe.cli.analyze import analyze
from tmpb_probe.cli.info import info
from tmpb_probe.cli.options import example
from tmpb_probe.cli.run import figures, record, sweep, verdict
from tmpb_probe.errors import BadFile, BadInput


@click.group(
    commands=[record, analyze, sweep, verdict, figures, info],
    epilog=example("record --lambda 0.3 --opt sgd", "analyze shocks"),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="tmpb-probe")
def commands() -> None:
    """Record a TD learner step by step, and probe why it ends up with the values it has."""


def main() -> None:
    stream: Any
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")
    signal.signal(
        signal.SIGTERM, signal.default_int_handler
    )  # a cluster's time limit cleans up like Ctrl-C
    # The work is spread by our own threads, and the matrices are small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ["PYTHONSAFEPATH"] = (
        "1"  # or a worker process would take the folder's own random.py for the library
    )
    try:
        commands.main(prog_name="tmpb-probe", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        _fail(
            "interrupted. Half-written files were dropped; a sweep, or --seeds, resumes if you run it again.",
            130,
        )
    except BadInput as error:
        _fail(str(error), 2)
    except (BadFile, OSError, ImportError) as error:
        _fail(str(error), 1)
    except MemoryError:
        _fail("out of memory", 1)
    except Exception as error:
        if os.environ.get("TMPB_PROBE_DEBUG"):
            raise
        _fail(
            f"{type(error).__name__}: {error} (set TMPB_PROBE_DEBUG=1 to see where)", 1
        )


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"Error: {message}", err=True)
    sys.exit(status)
