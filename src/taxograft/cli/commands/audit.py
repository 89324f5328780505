"""The `audit` command."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Annotated

from typer import Option

import taxograft
from taxograft.cli import options
from taxograft.cli.destination import Destination, OutputFormatOption
from taxograft.cli.llm_options import LlmArguments, with_llm_options
from taxograft.cli.options import (
    ModelArguments,
    ReadingArguments,
    with_model_options,
    with_reading_options,
)
from taxograft.cli.terminal import (
    create_console,
    format_count,
    print_notice,
    sanitize_for_terminal,
    show_progress,
)
from taxograft.errors import TaxograftError

_MAX_FINDINGS_SHOWN = 25


@with_reading_options
@with_model_options
@with_llm_options
def audit(
    read_arguments: ReadingArguments,
    model_arguments: ModelArguments,
    llm_arguments: LlmArguments,
    path: options.TaxonomyPath,
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .csv, .tsv, .xlsx, .jsonl, .md or .html file. - is standard output.",
        ),
    ] = None,
    output_format: OutputFormatOption = None,
    top: Annotated[int, Option(min=1, metavar="N", help="Candidates for each concept.")] = 5,
) -> None:
    """List the concepts that seem misplaced, duplicated or in need of a parent."""
    from taxograft.placement.output import AUDIT_SUFFIXES, write_findings

    check_audit_method(model_arguments)
    inputs = [path, *(model_arguments.encoder or [])]
    destination = Destination.from_options(output, output_format, AUDIT_SUFFIXES, inputs)
    llm = llm_arguments.build_settings(path, output=destination.path if destination else None)
    taxonomy = read_arguments.load_taxonomy(path)
    with show_progress() as progress:
        settings = model_arguments.build_settings(read_arguments, progress)
        settings["llm"] = llm
        placer = taxograft.Placer(taxonomy, **settings)
        findings = placer.audit(top)
    if destination:
        write_records = partial(write_findings, taxonomy_path=path, placer=placer)
        destination.write_results(findings, write_records)
    elif findings:
        _print_findings(findings[:_MAX_FINDINGS_SHOWN])
    kind_counts = Counter(finding.kind.replace("_", " ") for finding in findings)
    summary = ", ".join(f"{n:,} {kind}" for kind, n in kind_counts.most_common()) or "no findings"
    print_notice(f"Checked {format_count(len(taxonomy), 'concept')}: {summary}.")
    if destination is None and len(findings) > _MAX_FINDINGS_SHOWN:
        print_notice(f"These are the first {_MAX_FINDINGS_SHOWN}. -o FILE writes them all.")


def check_audit_method(model_arguments: ModelArguments) -> None:
    """Raise `TaxograftError` before any model is loaded, if the selected one cannot audit."""
    if model_arguments.method not in (None, "ranker") or model_arguments.effort == "thorough":
        raise TaxograftError("Only the default method, at its default effort, can audit.")


def _print_findings(findings: Sequence["taxograft.Finding"]) -> None:
    from rich import box
    from rich.table import Column, Table

    from taxograft.placement.output import FINDING_HEADINGS, format_finding

    columns = (Column(heading, overflow="fold") for heading in FINDING_HEADINGS)
    table = Table(*columns, box=box.HORIZONTALS, show_lines=True, pad_edge=False)
    for cells in map(format_finding, findings):
        table.add_row(*("\n".join(map(sanitize_for_terminal, cell.split("\n"))) for cell in cells))
    create_console().print(table)
