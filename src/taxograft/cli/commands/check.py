"""The `check` command."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

import taxograft
from taxograft.cli import config, options
from taxograft.cli.llm_options import LlmArguments, with_llm_options
from taxograft.cli.options import ModelArguments, ReadingArguments, with_reading_options
from taxograft.cli.terminal import (
    create_console,
    print_notice,
    sanitize_for_terminal,
    show_progress,
)
from taxograft.errors import InputError, TaxograftError
from taxograft.utils.files import open_output

_MAX_LINES_BY_SEVERITY = {"error": 100, "warning": 5}


class ExitStatus(IntEnum):
    PASSED = 0
    FAILED = 1
    NOT_CHECKED = 2
    """Also the status of a usage error."""
    HAS_FINDINGS = 3


@with_reading_options
@options.expand_option_group(ModelArguments)
@with_llm_options
def check(
    context: Context,
    read_arguments: ReadingArguments,
    model_arguments: ModelArguments,
    llm_arguments: LlmArguments,
    paths: Annotated[
        list[str],
        Argument(
            metavar="TAXONOMY...",
            help="Files or directories, each one taxonomy. "
            "A taxograft.toml beside one gives the defaults of its options.",
        ),
    ],
    since: Annotated[
        str | None,
        Option(
            metavar="REF_OR_FILE",
            help="Also audit what changed since this git ref or earlier file, and print Markdown.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the report to a .md or .json file."),
    ] = None,
    as_json: options.JsonFlag = False,
    strict: Annotated[bool, Option("--strict", help="Fail on warnings too.")] = False,
    fail_on_findings: Annotated[
        bool, Option("--fail-on-findings", help="Exit with 3 if the audit has findings.")
    ] = False,
) -> None:
    """Fail on cycles, dangling parents and other structural errors, for CI and pre-commit.

    Exit status: 0 if it passes, 1 for errors, 2 if the check could not run, 3 for findings.
    """
    paths, reports, has_skipped_file = list(dict.fromkeys(paths)), [], False
    prints_markdown = str(output) == "-" or (since is not None and output is None)
    output = None if str(output) == "-" else output
    try:
        _validate_arguments(paths, since, output, llm_arguments, fail_on_findings)
        llm = llm_arguments.build_settings(*paths, since, output=output)
        defaults_by_path = {path: config.find_defaults(path) for path in paths}
        for path, defaults in defaults_by_path.items():
            reading = config.apply_defaults(context, read_arguments, defaults)
            model = config.apply_defaults(context, model_arguments, defaults)
            try:
                with (
                    config.forbid_configured_downloads(context, defaults_by_path.values()),
                    show_progress() as progress,
                ):
                    settings = reading.keywords
                    if since is not None:
                        settings |= {**model.build_settings(reading, progress), "llm": llm}
                    reports.append(taxograft.check(path, since, **settings))
            except TaxograftError as error:
                print_notice(f"Error: {error}")
                has_skipped_file = True
        _print_reports(reports, as_json, prints_markdown, strict)
        if output is not None and reports:
            with open_output(output) as file:
                file.write(_encode_reports(reports, output.suffix.lower() == ".json"))
    except TaxograftError as error:
        print_notice(f"Error: {error}")
        raise Exit(ExitStatus.NOT_CHECKED) from error
    if has_skipped_file:
        raise Exit(ExitStatus.NOT_CHECKED)
    if any(report.errors or (strict and report.warnings) for report in reports):
        raise Exit(ExitStatus.FAILED)
    if fail_on_findings and any(report.findings for report in reports):
        raise Exit(ExitStatus.HAS_FINDINGS)


def _validate_arguments(
    paths: Sequence[str],
    since: str | None,
    output: Path | None,
    llm_arguments: LlmArguments,
    fail_on_findings: bool,
) -> None:
    if since is None and (llm_arguments.llm or fail_on_findings):
        flag = "--llm" if llm_arguments.llm else "--fail-on-findings"
        raise TaxograftError(f"{flag} applies to the audit, which needs --since REF_OR_FILE.")
    if since == "":
        raise TaxograftError("--since is empty. Pass a git ref or an earlier file.")
    if since and paths[1:] and Path(since).is_file():
        raise InputError(since, f"this is an earlier version of one taxonomy, not {len(paths)}.")
    if llm_arguments.llm_export and paths[1:]:
        raise TaxograftError("--llm-export holds the requests for one taxonomy. Pass only one.")
    if output is not None:
        if output.suffix.lower() not in (".md", ".json", ""):
            raise InputError(output, "the report must be a .md or a .json file.")
        options.check_output(output, *paths, since)


def _print_reports(
    reports: Sequence["taxograft.CheckReport"], as_json: bool, as_markdown: bool, strict: bool
) -> None:
    """Print the text, to standard error if standard output gets another format."""
    lines = [line for report in reports for line in _iter_lines(report, strict)]
    if as_json or as_markdown:
        for line in lines:
            print_notice(line)
        sys.stdout.buffer.write(_encode_reports(reports, as_json))
    elif lines:
        create_console().print("\n".join(map(sanitize_for_terminal, lines)), soft_wrap=True)


def _encode_reports(reports: Sequence["taxograft.CheckReport"], as_json: bool) -> bytes:
    from taxograft.checking.markdown import format_markdown

    if as_json:
        return f"{json.dumps([report.to_dict() for report in reports], indent=2)}\n".encode()
    return format_markdown(reports).encode()


def _iter_lines(report: "taxograft.CheckReport", strict: bool) -> Iterator[str]:
    counts, hidden_counts = Counter[str](), Counter[str]()
    for diagnostic in (*report.errors, *report.warnings):
        counts[diagnostic.kind] += 1
        max_count = _MAX_LINES_BY_SEVERITY["error" if strict else diagnostic.severity]
        if counts[diagnostic.kind] <= max_count:
            yield str(diagnostic)
        else:
            hidden_counts[diagnostic.kind] += 1
    for kind, count in hidden_counts.items():
        yield f"{report.path}: and {count:,} more [{kind}], which --json lists"
    yield f"{report.path}: {report.format_summary()}. {report.note}".rstrip()
