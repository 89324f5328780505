"""The command line: a thin layer over the Python API."""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from taxograft.cli.commands.apply import apply
from taxograft.cli.commands.audit import audit
from taxograft.cli.commands.build import build
from taxograft.cli.commands.check import check
from taxograft.cli.commands.classify import classify
from taxograft.cli.commands.evaluate import evaluate
from taxograft.cli.commands.info import info
from taxograft.cli.commands.mcp import mcp
from taxograft.cli.commands.place import place
from taxograft.cli.commands.review import review
from taxograft.cli.commands.serve import serve
from taxograft.cli.commands.train import train
from taxograft.cli.terminal import configure_logging, sanitize_for_terminal
from taxograft.errors import TaxograftError

app = typer.Typer(
    help="Place new terms in a taxonomy.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(place, classify, build, review, apply, audit, check),
    *(info, evaluate, train, serve, mcp),
):
    app.command()(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"taxograft {version('taxograft')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    configure_logging()


def main() -> None:
    # Reading allocates many objects and no cycles. Collection would take 25% of the time.
    gc.set_threshold(100_000)
    # Unlike the default action, SystemExit runs the clean-up of temporary files.
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    if sys.stdout is None:  # The descriptor was closed, as by `>&-`.
        sys.stdout = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115
    try:
        _run_command()
    except TaxograftError as error:
        _exit_with_error(str(error))
    except OSError as error:
        # The interpreter would flush what is buffered again, and print that failure too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        location = error.filename or "input or output failed"
        _exit_with_error(f"{location}: {error.strerror or error}.")


def _run_command() -> None:
    try:
        app(prog_name="taxograft")
    finally:
        sys.stdout.flush()


def _exit_with_error(message: str) -> NoReturn:
    sys.exit(f"Error: {sanitize_for_terminal(message)}")
