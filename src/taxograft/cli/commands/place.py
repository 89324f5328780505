"""The `place` command."""

from typing import Annotated

from typer import Argument, Option

import taxograft
from taxograft.cli import options
from taxograft.cli.llm_options import LlmArguments, with_llm_options
from taxograft.cli.options import (
    ModelArguments,
    ReadingArguments,
    with_model_options,
    with_reading_options,
)
from taxograft.cli.runner import RunArguments, open_term_source, run_placement, with_run_options


@with_reading_options
@with_model_options
@with_llm_options
@with_run_options
def place(
    read_arguments: ReadingArguments,
    model_arguments: ModelArguments,
    llm_arguments: LlmArguments,
    run_arguments: RunArguments,
    path: options.TaxonomyPath,
    terms_path: Annotated[
        str | None,
        Argument(
            metavar="[TERMS]",
            help="One term a line, or a table or JSON Lines with a label. - is standard input.",
        ),
    ] = None,
    term: Annotated[
        list[str] | None, Option(metavar="LABEL", help="A term to place. May be repeated.")
    ] = None,
    definition: Annotated[
        list[str] | None, Option(metavar="TEXT", help="The definition of each --term.")
    ] = None,
    nest: Annotated[
        bool, Option("--nest/--no-nest", help="Whether a new term may be another's parent.")
    ] = True,
) -> None:
    """Rank the possible parents of new terms, and give each term a status.

    \b
    confident  The first candidate's confidence is at least 0.9.
    review     The confidence is lower, so check the candidates.
    exists     The term seems to duplicate an existing concept.
    no_fit     The term seems to be from another domain.
    error      The row is invalid, and the output says why.

    A long input is streamed. After an interruption, the same command resumes a file.
    """
    run_placement(
        path,
        terms_path,
        read_arguments,
        model_arguments,
        llm_arguments,
        run_arguments,
        open_inputs=lambda: open_term_source(terms_path, term or [], definition or []),
        create_placer=lambda taxonomy, settings: taxograft.Placer(taxonomy, **settings),
        nest=nest,
    )
