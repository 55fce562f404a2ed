"""The `tmpb-probe` command.

Heavy libraries are imported inside the commands, so that `--help` is quick.
"""

import os
import signal
import sys
import threading
from typing import Any, NoReturn

import click

from tmpb_probe.cli.analyze import analyze
from tmpb_probe.cli.help_pages import Group
from tmpb_probe.cli.info import info, list_files
from tmpb_probe.cli.paper import figures, verdict, weighting
from tmpb_probe.cli.train import record, sweep
from tmpb_probe.errors import BadFile, BadInput
from tmpb_probe.progress import note
from tmpb_probe.version import __version__

FAILURE = 1
BAD_USE = 2
INTERRUPTED = 130


@click.group(
    cls=Group,
    commands=[record, analyze, sweep, verdict, weighting, list_files, info, figures],
    examples=["record --lambda 0.3 --opt sgd", "analyze shocks"],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="tmpb-probe")
def commands() -> None:
    """Record a TD learner step by step, and probe why it ends up with its values."""


@commands.result_callback()
def _flush(_: None) -> None:
    """Here click ends quietly if the reader has gone; at exit Python would complain."""
    sys.stdout.flush()


def main() -> None:
    """Run the command, and turn what goes wrong into one line and an exit status."""
    _prepare_process()
    try:
        commands.main(prog_name="tmpb-probe", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort as abort:  # click's word for Ctrl-C, but for any EOFError too
        _report(abort.__cause__ or abort)
    except (Exception, KeyboardInterrupt) as error:
        _report(error)


def _prepare_process() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed, as by >&-
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        stream: Any = getattr(sys, name)
        stream.reconfigure(errors="backslashreplace")
    # A cluster's time limit cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _repeat_lost_interruption
    # The work is spread by our own threads, and the matrices are small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Or a worker process would take this folder's own random.py for the library.
    os.environ["PYTHONSAFEPATH"] = "1"


def _repeat_lost_interruption(unraisable: Any) -> None:
    """Python drops a Ctrl-C that lands in a finalizer, of which h5py runs many."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        again = threading.Timer(0.05, signal.raise_signal, [signal.SIGTERM])
        again.daemon = True
        again.start()
    else:
        sys.__unraisablehook__(unraisable)


def _report(error: BaseException) -> NoReturn:
    match error:
        case KeyboardInterrupt():
            _fail(
                "interrupted. Half-written files were dropped; a sweep, a verdict or "
                "--seeds resumes if you run it again.",
                INTERRUPTED,
            )
        case BadInput():
            _fail(str(error), BAD_USE)
        case BadFile() | OSError() | ImportError():
            _fail(str(error), FAILURE)
        case MemoryError():
            _fail("out of memory", FAILURE)
    if os.environ.get("TMPB_PROBE_DEBUG"):
        raise error
    hint = "set TMPB_PROBE_DEBUG=1 to see where"
    _fail(f"{type(error).__name__}: {error} ({hint})", FAILURE)


def _fail(message: str, status: int) -> NoReturn:
    note(f"Error: {message}")
    sys.exit(status)
