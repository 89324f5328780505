"""Notices and progress on standard error, and tables on standard output."""

import io
import logging
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from taxograft.utils.progress import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    from rich.console import Console

# Seconds between the progress lines of a run whose standard error is a file or a pipe.
_PROGRESS_INTERVAL_SECONDS = 15


def sanitize_for_terminal(text: str) -> str:
    """Replace control characters, which the terminal would interpret as commands."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "\ufffd", text)


def create_console() -> "Console":
    """Return a console for standard output that never interprets text as markup."""
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    return Console(markup=False, emoji=False, highlight=False)


def write_standard_output(data: bytes) -> None:
    """Write UTF-8 `data` unchanged, or to a terminal without its control characters."""
    if sys.stdout.isatty() and data:
        lines = re.split("\r?\n", data.decode(errors="replace").expandtabs())
        data = "\n".join(map(sanitize_for_terminal, lines)).encode()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def print_notice(message: str) -> None:
    print(sanitize_for_terminal(message), file=sys.stderr)


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_notice(record.getMessage())


def configure_logging() -> None:
    log = logging.getLogger("taxograft")
    log.handlers, log.propagate = [_NoticeHandler()], False
    log.setLevel(logging.INFO)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Show a progress bar on a terminal, and periodic lines elsewhere.

    A placer keeps its callback, so the callback does nothing after the block.
    """
    reporter = _open_progress_bar() if sys.stderr.isatty() else nullcontext(_create_line_reporter())
    with reporter as report_progress:
        yield lambda step, done, total: report_progress(step, done, total)
        report_progress = ignore_progress


@contextmanager
def _open_progress_bar() -> Iterator[ProgressCallback]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        tasks = {}

        def report_progress(step: str, done: int, total: int) -> None:
            if step not in tasks:
                tasks[step] = bar.add_task(step)
            bar.update(tasks[step], completed=done, total=total)
            if done == total:
                bar.remove_task(tasks.pop(step))

        yield report_progress


def _create_line_reporter() -> ProgressCallback:
    last_time = time.monotonic()

    def report_progress(step: str, done: int, total: int) -> None:
        nonlocal last_time
        if time.monotonic() - last_time > _PROGRESS_INTERVAL_SECONDS:
            last_time = time.monotonic()
            print_notice(f"{step}: {done / total:.0%}")

    return report_progress
