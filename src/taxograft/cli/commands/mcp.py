"""The `mcp` command."""

import os
import signal
from importlib.util import find_spec
from typing import Annotated

from typer import Option

from taxograft.cli import options
from taxograft.cli.options import (
    ModelArguments,
    ReadingArguments,
    WritingArguments,
    with_model_options,
    with_reading_options,
    with_writing_options,
)
from taxograft.cli.terminal import print_notice
from taxograft.errors import MissingExtraError
from taxograft.utils.progress import ignore_progress


@with_reading_options
@with_model_options
@with_writing_options
def mcp(
    read_arguments: ReadingArguments,
    model_arguments: ModelArguments,
    write_arguments: WritingArguments,
    path: options.TaxonomyPath,
    allow_write: Annotated[
        bool, Option("--allow-write", help="Add apply_changes, which writes to the taxonomy.")
    ] = False,
) -> None:
    """Serve the taxonomy to an agent, over the Model Context Protocol on stdio."""
    if not find_spec("mcp"):
        raise MissingExtraError("taxograft mcp", "mcp")
    from taxograft.mcp.server import create_server

    settings = model_arguments.build_settings(read_arguments, ignore_progress)
    server = create_server(
        path, read_arguments.keywords, write_arguments.keywords, settings, allow_write
    )
    # An exception cannot interrupt the thread that reads stdin, so it would not end the process.
    # The default action is safe, because writes are atomic.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    print_notice(f"Serving {path} to an MCP client on stdio.")
    try:
        server.run()
    except* BrokenPipeError:
        print_notice("The client has disconnected.")
    # A normal exit would wait for the threads of cancelled calls, which may train for minutes.
    os._exit(0)
