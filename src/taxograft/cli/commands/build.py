"""The `build` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import taxograft
from taxograft.cli import options
from taxograft.cli.llm_options import LlmArguments, with_llm_options
from taxograft.cli.terminal import format_count, print_notice, show_progress
from taxograft.errors import TaxograftError

# Links with a lower confidence are counted as doubtful in the summary.
_DOUBTFUL_CONFIDENCE = 0.5


@with_llm_options
def build(
    llm_arguments: LlmArguments,
    terms_path: Annotated[
        str,
        Argument(
            metavar="TERMS",
            help="One term a line, or a table with a label column. - is standard input.",
        ),
    ],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A table (.csv, .tsv, .xlsx), SKOS (.ttl, .rdf) or OBO (.obo).",
        ),
    ],
    root: Annotated[
        str | None, Option(metavar="LABEL", help="Put all terms under one root with this label.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the output if it exists.")] = False,
    base_iri: Annotated[
        str | None, Option(metavar="IRI", help="In SKOS, the prefix that turns an id into an IRI.")
    ] = None,
    names_only: Annotated[
        bool, Option("--names-only", help="Use labels and synonyms, and no definitions.")
    ] = False,
    language: Annotated[
        str | None, Option(metavar="TAG", help="The terms' language, in place of detection.")
    ] = None,
    encoder: Annotated[
        list[str] | None,
        Option(metavar="NAME_OR_PATH", help="A Hugging Face name or a model directory."),
    ] = None,
    device: Annotated[
        str, Option(metavar="NAME", help="Where to encode: cpu, cuda or cuda:N.")
    ] = "cpu",
    groups: Annotated[
        bool | None,
        Option("--groups/--no-groups", help="Whether the LLM may add missing grouping terms."),
    ] = None,
) -> None:
    """Build a first taxonomy from a flat list of terms."""
    from taxograft.formats.terms import open_terms
    from taxograft.placement.building.output import check_destination
    from taxograft.placement.output import MAX_ERRORS_SHOWN

    options.check_output(output, terms_path, *encoder or [])
    check_destination(output, force, base_iri)
    llm = llm_arguments.build_settings(terms_path, output=output)
    if groups and llm is None:
        raise TaxograftError("--groups needs --llm MODEL.")
    with open_terms(terms_path) as terms, show_progress() as progress:
        draft = taxograft.build(
            terms,
            root=root,
            names_only=names_only,
            language=language,
            encoder=encoder,
            llm=llm,
            propose_groups=groups is not False,
            progress=progress,
            device=device,
        )
    for term in draft.invalid_terms[:MAX_ERRORS_SHOWN]:
        print_notice(f"Left out: {term.error}.")
    if draft.pending_request_count:
        # Otherwise the run that imports the responses would have to replace this run's file.
        print_notice(f"{output} will be written once --llm-import has answered every request.")
        return
    draft.save(output, overwrite=force, base_iri=base_iri)
    _print_summary(draft, output)


def _print_summary(draft: "taxograft.TaxonomyDraft", output: Path) -> None:
    taxonomy = draft.taxonomy
    counts = {
        "at the top level": len(taxonomy.roots),
        f"with a confidence below {_DOUBTFUL_CONFIDENCE}": sum(
            confidence < _DOUBTFUL_CONFIDENCE for confidence in draft.confidences.values()
        ),
        "proposed by the LLM": len(draft.proposed_ids),
        "with a note": len(draft.notes),
    }
    details = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    print_notice(f"Wrote {format_count(len(taxonomy), 'concept')} to {output}: {details}.")
    if draft.invalid_terms:
        print_notice(f"Left out {format_count(len(draft.invalid_terms), 'invalid row')}.")
