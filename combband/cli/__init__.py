"""The `combband` command: one module per subcommand, each with lazy imports of slow modules."""

import os
import sys
import traceback
import warnings
from io import TextIOWrapper
from typing import Annotated

import typer

import combband
from combband._utils import log
from combband.cli.check import run_check_command
from combband.cli.exit_status import (
    EXIT_CLOSED_PIPE,
    EXIT_INTERNAL_ERROR,
    EXIT_INTERRUPTED,
    classify_error,
)
from combband.cli.paper import run_paper_command
from combband.cli.project import project
from combband.cli.replay import run_replay_command
from combband.cli.run import run_experiment_command
from combband.cli.verify import run_verify_command

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command("verify")(run_verify_command)
app.command("replay")(run_replay_command)
app.command("project")(project)
app.command("run")(run_experiment_command)
app.command("paper")(run_paper_command)
# A claim may start with a minus sign.
app.command("check", context_settings={"ignore_unknown_options": True})(run_check_command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"combband {combband.__version__}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Check regret proofs, and project exactly, for combinatorial bandits."""


def main() -> None:
    """Run a subcommand, and convert its errors to a message and an exit status."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log.enable_logging()
    warnings.formatwarning = lambda message, *_, **__: f"combband: warning: {message}\n"
    try:
        sys.exit(_run_command())
    except BrokenPipeError:
        # Python flushes both streams at exit, and a failure there would replace the status.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        sys.exit(EXIT_CLOSED_PIPE)


def _run_command() -> int | str | None:
    """Return the exit status. Raises BrokenPipeError if an output pipe is closed."""
    try:
        app()
    except SystemExit as request:
        # typer and rich turn a closed pipe into status 1, and typer does so with EOFError too.
        cause = request.__context__
        if isinstance(cause, BrokenPipeError):
            raise cause from None
        return _report_error(cause) if isinstance(cause, typer.Abort) else request.code
    except BrokenPipeError:
        raise
    except Exception as error:
        return _report_error(error)
    return 0


def _report_error(error: Exception) -> int:
    """Print `error` to standard error, and return its exit status."""
    status = classify_error(error)
    if status == EXIT_INTERNAL_ERROR:
        traceback.print_exception(error)
        print(
            "combband: Internal error. Please report it with the traceback above.", file=sys.stderr
        )
    elif status != EXIT_INTERRUPTED:
        print(f"combband: {_format_error(error)}", file=sys.stderr)
    return status


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}."
    return str(error)
