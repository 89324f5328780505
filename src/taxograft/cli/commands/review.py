"""The `review` command."""

import sys
import webbrowser
from contextlib import closing
from pathlib import Path
from threading import Thread
from typing import Annotated

from typer import Argument, Option

import taxograft
from taxograft.cli import options
from taxograft.cli.commands.audit import check_audit_method
from taxograft.cli.llm_options import LlmArguments, with_llm_options
from taxograft.cli.options import (
    ModelArguments,
    Port,
    ReadingArguments,
    ServerArguments,
    WritingArguments,
    with_model_options,
    with_reading_options,
    with_server_options,
    with_writing_options,
)
from taxograft.cli.terminal import format_count, print_notice, show_progress
from taxograft.errors import TaxograftError


@with_reading_options
@with_model_options
@with_llm_options
@with_writing_options
@with_server_options
def review(
    read_arguments: ReadingArguments,
    model_arguments: ModelArguments,
    llm_arguments: LlmArguments,
    write_arguments: WritingArguments,
    server_arguments: ServerArguments,
    path: options.TaxonomyPath,
    terms_path: Annotated[
        str | None,
        Argument(
            metavar="[TERMS]",
            help="One term a line, or a table with a label column. - is standard input.",
        ),
    ] = None,
    audit: Annotated[
        bool, Option("--audit", help="Review the audit's findings instead of new terms.")
    ] = False,
    port: Port = 8420,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Where Save writes, if not to the taxonomy."),
    ] = None,
    store: Annotated[
        Path | None,
        Option(metavar="FILE", help="Where decisions are kept, if not in your data directory."),
    ] = None,
    top: Annotated[int, Option(min=1, max=9, metavar="N", help="Candidates for each term.")] = 5,
    browser: Annotated[
        bool, Option("--browser/--no-browser", help="Whether to open the page.")
    ] = True,
) -> None:
    """Decide on new terms, or on the audit's findings, in a web page."""
    from taxograft.review.files import ReviewFiles
    from taxograft.review.session import ReviewSession
    from taxograft.review.store import ReviewStore, get_default_store_path
    from taxograft.web.review.routes import create_review_app

    if audit == bool(terms_path):
        raise TaxograftError("Give either a file of terms, or --audit to review the taxonomy.")
    if audit:
        check_audit_method(model_arguments)
    store = store or get_default_store_path(path, terms_path)
    llm = llm_arguments.build_settings(path, terms_path, str(store), output=output)
    server = server_arguments.create_server(port)
    files = ReviewFiles(path, terms_path, output, read_arguments.keywords, write_arguments.keywords)
    inputs = files.read_inputs()
    with closing(ReviewStore(store)) as review_store:
        if output:
            options.check_output(output, path, terms_path, write_arguments.id_range, str(store))
        with show_progress() as progress:
            settings = model_arguments.build_settings(read_arguments, progress)
            settings["llm"] = llm
            placer = taxograft.Placer(inputs.taxonomy, **settings)
            session = ReviewSession(files, inputs, review_store, placer, top)

        def print_address() -> None:
            entries, url = session.draft.entries.values(), server.get_url(include_token=True)
            decided_count = sum(not entry.is_undecided for entry in entries)
            total = format_count(len(entries), "finding" if audit else "term")
            print_notice(f"{total}, {decided_count:,} decided, kept in {store}")
            print_notice(f"Review them at {url} and stop with Ctrl-C. The same command resumes.")
            if browser:
                # Some browsers do not return until they are closed.
                Thread(target=webbrowser.open, args=[url], daemon=True).start()

        # A request acquires the GIL from the suggestion thread many times, at 5 ms each by default.
        sys.setswitchinterval(0.0005)
        with closing(session.suggestion_worker):
            server.serve_forever(create_review_app(session, server.access_policy), print_address)
