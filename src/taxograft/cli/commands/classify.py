"""The `classify` command."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import taxograft
from taxograft.cli import options
from taxograft.cli.llm_options import LlmArguments, with_llm_options
from taxograft.cli.options import (
    EncodingArguments,
    ModelArguments,
    ReadingArguments,
    with_encoding_options,
    with_reading_options,
)
from taxograft.cli.runner import (
    RunArguments,
    TermSource,
    open_term_source,
    run_placement,
    with_run_options,
)
from taxograft.errors import TaxograftError

if TYPE_CHECKING:
    from taxograft.placement import PlacerSettings


@with_reading_options
@with_encoding_options
@with_llm_options
@with_run_options
def classify(
    read_arguments: ReadingArguments,
    encoding_arguments: EncodingArguments,
    llm_arguments: LlmArguments,
    run_arguments: RunArguments,
    path: options.TaxonomyPath,
    items_path: Annotated[
        str | None,
        Argument(
            metavar="[ITEMS]",
            help="One item a line, or a table with a column such as title or name, and "
            "optionally description. - is standard input.",
        ),
    ] = None,
    item: Annotated[
        list[str] | None, Option(metavar="TITLE", help="An item to classify. May be repeated.")
    ] = None,
    examples: options.ExamplesPath = None,
    inner: options.InnerFlag = False,
) -> None:
    """File products, businesses or documents under existing categories.

    \b
    confident  The first category's confidence is at least 0.9.
    review     The confidence is lower, so check the candidates.
    no_fit     The item resembles no category.
    error      The row is invalid, and the output says why.

    A long input is streamed. After an interruption, the same command resumes.
    """

    def open_inputs() -> TermSource:
        from taxograft.formats.items import open_items

        if (items_path is None) == (not item):
            raise TaxograftError(
                "Give the items one way: as a file, as - for standard input, or by --item. "
                "Quote a title of several words."
            )
        return open_term_source(None, item, []) if item else open_items(str(items_path))

    def create_classifier(
        taxonomy: "taxograft.Taxonomy", settings: "PlacerSettings"
    ) -> "taxograft.Classifier":
        settings["examples"] = examples
        return taxograft.Classifier(taxonomy, inner=inner, **settings)

    run_placement(
        path,
        items_path,
        read_arguments,
        ModelArguments(**asdict(encoding_arguments)),
        llm_arguments,
        run_arguments,
        open_inputs=open_inputs,
        create_placer=create_classifier,
        further_inputs=[examples],
    )
