"""The `apply` command."""

import os
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import taxograft
from taxograft.cli import options
from taxograft.cli.options import (
    ReadingArguments,
    WritingArguments,
    with_reading_options,
    with_writing_options,
)
from taxograft.cli.terminal import format_count, print_notice, write_standard_output
from taxograft.errors import TaxograftError

_MAX_ROWS_SHOWN = 20


class ExportKind(StrEnum):
    robot = "robot"
    kgcl = "kgcl"
    table = "table"


@with_reading_options
@with_writing_options
def apply(
    read_arguments: ReadingArguments,
    write_arguments: WritingArguments,
    path: options.TaxonomyPath,
    decisions_path: Annotated[
        str,
        Argument(
            metavar="DECISIONS",
            help="A table or JSON Lines with label and parents, such as marked-up output of place. "
            "- is standard input.",
        ),
    ],
    output_name: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Where to write the new taxonomy or the export. - is standard output.",
        ),
    ] = None,
    in_place: Annotated[bool, Option("--in-place", help="Edit the taxonomy's files.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the diff and write nothing.")] = False,
    export: Annotated[
        ExportKind | None,
        Option(
            case_sensitive=False,
            help="Write only the changes: a ROBOT template, KGCL commands or a table.",
        ),
    ] = None,
) -> None:
    """Write accepted terms into the taxonomy's own file, and change nothing else.

    The action column says what to do with each row. Without that column, every row is added.
    A column such as label@fr, or one named after a property of the file, is written too.

    \b
    add      Add the term under its parents.
    synonym  Add its names to the concept in "same as", or else in "parents".
    move     Move the existing concept with this id or label under the parents.
    update   Give the existing concept with this id or label the details that it lacks.
    reject   Do nothing. An empty action also does nothing.
    """
    is_piped = output_name == "-"
    output = None if output_name is None or is_piped else Path(output_name)
    if in_place and (output or is_piped or export):
        raise TaxograftError("--in-place cannot be combined with -o or --export.")
    if not (in_place or output or is_piped or dry_run or export):
        raise TaxograftError("Choose an output: -o FILE, --in-place or --dry-run.")
    if output and os.path.realpath(output) == os.path.realpath(path):
        raise TaxograftError("-o names the taxonomy itself. To replace it, use --in-place.")
    if output:
        options.check_output(output, path, decisions_path, write_arguments.id_range)
    decisions = taxograft.read_decisions(decisions_path)
    keywords = write_arguments.keywords | read_arguments.keywords
    revision = taxograft.apply(path, decisions, **keywords)
    if (target := path if in_place else output) and not dry_run:
        revision.save(target, export)
        kind = None if in_place else export or revision.infer_export_kind(Path(target))
        heading = f"Exported to {target} ({kind}):" if kind else f"{target}:"
        if in_place and revision.files.keys() - {Path(path)}:
            heading = f"{target} ({', '.join(file.name for file in revision.files)}):"
    elif is_piped and not (export or dry_run):
        write_standard_output(revision.content)
        heading = "Standard output:"
    else:
        kind = export or (revision.infer_export_kind(output) if output else None)
        write_standard_output(revision.export(kind) if kind else revision.diff.encode())
        heading = "Dry run, nothing written:" if dry_run else "Exported:"
    _print_summary(revision, decisions, heading)


def _print_summary(
    revision: "taxograft.Revision", decisions: Sequence["taxograft.Decision"], heading: str
) -> None:
    added_ids = set(revision.added)
    additions = [
        (decision, id)
        for decision, id in zip(decisions, revision.ids, strict=True)
        if id in added_ids and decision.action == "add"
    ]
    for decision, id in additions[:_MAX_ROWS_SHOWN]:
        position = "" if decision.parents else ", at the top level"
        print_notice(f"row {decision.row}: {' '.join(decision.label.split())} is {id}{position}")
    nouns = {"concepts": "new concept", "parents": "further parent", "details": "further detail"}
    parts = [
        format_count(n, nouns.get(kind, kind[:-1])) for kind, n in revision.counts.items() if n
    ]
    print_notice(f"{heading} {', '.join(parts) or 'no changes'}.")
    if undecided_count := sum(not decision.action for decision in decisions):
        rows = format_count(undecided_count, "undecided row")
        print_notice(f"Left out {rows}, whose action is empty.")
        if undecided_count == len(decisions):
            print_notice("To accept a term, set its action to add.")
