"""Write placements and findings as JSON Lines, or as a table with one row for each.

A streamed run renders each chunk of terms to an `OutputPart`, and `join_parts` concatenates them.
"""

import io
import json
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import lru_cache, partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self, TypeVar

from taxograft.errors import InputError
from taxograft.formats.reports import RUNNER_UP_HEADING
from taxograft.formats.tabular.io import delimited, workbook
from taxograft.formats.tabular.io.cells import format_value
from taxograft.placement.audit import Finding
from taxograft.placement.audit_report import render_audit_report
from taxograft.placement.results import Placement
from taxograft.placement.rows import (
    build_finding_rows,
    build_placement_rows,
    build_runner_up_headings,
)
from taxograft.utils import markdown
from taxograft.utils.files import open_output

if TYPE_CHECKING:
    from taxograft.placement.placer import Placer

Record = TypeVar("Record", Placement, Finding)

OUTPUT_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".md")
AUDIT_SUFFIXES = (*OUTPUT_SUFFIXES, ".html")
DELIMITER_BY_SUFFIX = {".csv": ",", ".tsv": "\t"}
# A worksheet's row limit, less the header.
MAX_WORKBOOK_ROWS = 1_048_575
MAX_ERRORS_SHOWN = 5
FINDING_HEADINGS = ("Score", "Concept", "Doubt", "Now under", "Suggested")

# Markdown is for reading. It omits the columns that only `apply` needs, or that `note` describes.
_NON_MARKDOWN_HEADINGS = frozenset(
    {"action", "same as", "also under", "children", "synonyms", "definition"}
)
_MAX_CACHED_CELLS = 1 << 14
_PLACEMENT_ACTIONS = ("add", "synonym", "reject")
_FINDING_ACTIONS = ("move", "reject")
_JSON_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=str)
_TEMPORAL_TYPES: dict[str, Any] = {kind.__name__: kind for kind in (date, datetime, time)}


def save(placements: Sequence[Placement], path: str | PathLike[str]) -> None:
    """Write placements to a file, atomically.

    Args:
        placements: The results of `Placer.place`.
        path: A .csv, .tsv, .xlsx, .jsonl or .md file.

    Raises:
        InputError: If the extension is unknown, or the file cannot be replaced safely.
    """
    save_records(placements, path, validate_suffix(path, OUTPUT_SUFFIXES), write_placements)


def save_findings(
    findings: Sequence[Finding],
    path: str | PathLike[str],
    *,
    taxonomy_path: str | PathLike[str] | None = None,
    placer: "Placer | None" = None,
) -> None:
    """Write the results of `Placer.audit`, as `save` does. `path` may also end in .html.

    An HTML page names the file `taxonomy_path`, and says whether `placer` used definitions or an
    LLM.
    """
    write_records = partial(write_findings, taxonomy_path=taxonomy_path, placer=placer)
    save_records(findings, path, validate_suffix(path, AUDIT_SUFFIXES), write_records)


def save_records(
    records: Sequence[Record],
    path: str | PathLike[str],
    suffix: str,
    write_records: Callable[[Sequence[Record], BinaryIO, str], None],
) -> None:
    """Replace `path` with `records` in the format of `suffix`, which need not be its own."""
    check_row_count(path, len(records))
    check_replaceable(path)
    with open_output(path) as file:
        write_records(records, file, suffix)


def write_placements(placements: Sequence[Placement], file: BinaryIO, suffix: str) -> None:
    if suffix == ".jsonl":
        file.writelines(map(encode_json_line, placements))
    else:
        _write_table(build_placement_rows(placements), file, suffix, _PLACEMENT_ACTIONS)


def write_findings(
    findings: Sequence[Finding],
    file: BinaryIO,
    suffix: str,
    taxonomy_path: str | PathLike[str] | None = None,
    placer: "Placer | None" = None,
) -> None:
    if suffix == ".jsonl":
        file.writelines(map(encode_json_line, findings))
    elif suffix == ".md":
        rows = [[cell.replace("\n", "; ") for cell in format_finding(f)] for f in findings]
        file.write(_encode_markdown_header(FINDING_HEADINGS) + _encode_markdown_rows(rows))
    elif suffix == ".html":
        file.write(render_audit_report(findings, taxonomy_path, placer))
    else:
        _write_table(build_finding_rows(findings), file, suffix, _FINDING_ACTIONS)


def validate_suffix(path: str | PathLike[str], allowed: Sequence[str]) -> str:
    if (suffix := Path(path).suffix.lower()) not in allowed:
        raise InputError(path, f"the output's name must end in one of: {', '.join(allowed)}.")
    return suffix


def check_replaceable(path: str | PathLike[str]) -> None:
    """Reject an existing output that holds decisions, which writing it again would erase."""
    if os.path.isfile(path):  # noqa: PTH113
        # The editing layer is slow to import, and a new output does not need it.
        from taxograft.editing.marked_sheets import check_unmarked

        check_unmarked(path)


def check_row_count(path: str | PathLike[str], record_count: int) -> None:
    if Path(path).suffix.lower() == ".xlsx" and record_count > MAX_WORKBOOK_ROWS:
        limit = f"a workbook holds {MAX_WORKBOOK_ROWS:,} rows, not {record_count:,}"
        raise InputError(path, f"{limit}. Write .csv, .tsv or .jsonl instead.")


def format_finding(finding: Finding) -> tuple[str, ...]:
    """Return human-readable cells for FINDING_HEADINGS."""
    suggestions = [f"{c.label} ({c.confidence:.0%})" for c in finding.candidates[:3]]
    merges = [f"merge with {c.label} ({c.id})" for c in finding.matches]
    notes = [finding.llm_note] * bool(finding.llm_note)
    return (
        f"{finding.score:.2f}",
        finding.label + f"\n{finding.id}" * (finding.id != finding.label),
        finding.kind.replace("_", " "),
        "\n".join(parent.label for parent in finding.parents),
        "\n".join(merges + suggestions * (finding.kind != "duplicate") + notes),
    )


def _write_table(
    rows: list[list[object]], file: BinaryIO, suffix: str, actions: Sequence[str]
) -> None:
    if suffix == ".xlsx":
        _write_sheet(rows[0], rows[1:], file, actions)
    elif suffix == ".md":
        headings, *cells = _select_markdown_columns(rows)
        file.write(_encode_markdown_header(headings) + _encode_markdown_rows(cells))
    else:
        delimited.write_rows(rows, file, DELIMITER_BY_SUFFIX[suffix])


def _write_sheet(
    headings: list[object], rows: Iterable[list[object]], file: BinaryIO, actions: Sequence[str]
) -> None:
    workbook.write_sheet(
        chain([headings], rows),
        file,
        choices_by_column={headings.index("action"): actions},
        collapsed_columns=[i for i, heading in enumerate(headings) if _is_runner_up(heading)],
    )


def _is_runner_up(heading: object) -> bool:
    return RUNNER_UP_HEADING.fullmatch(str(heading)) is not None


def _select_markdown_columns(rows: list[list[object]]) -> list[list[object]]:
    columns = [
        column
        for column, heading in enumerate(rows[0])
        if heading not in _NON_MARKDOWN_HEADINGS and not _is_runner_up(heading)
    ]
    return [[row[column] for column in columns] for row in rows]


def _encode_markdown_header(headings: Sequence[object]) -> bytes:
    table = markdown.format_table([markdown.escape_markdown(str(h)) for h in headings], [])
    return f"{table}\n".encode()


def _encode_markdown_rows(rows: Iterable[Sequence[object]]) -> bytes:
    escape_text = lru_cache(_MAX_CACHED_CELLS)(markdown.escape_markdown)  # Parents recur often.
    lines = (markdown.format_table_row(map(escape_text, map(format_value, row))) for row in rows)
    return "".join(f"{line}\n" for line in lines).encode()


def encode_json_line(record: Placement | Finding) -> bytes:
    fields = record.to_dict()
    if extra := fields.get("extra"):
        fields["extra"] = {name: _replace_non_finite(value) for name, value in extra.items()}
    return _JSON_ENCODER.encode(fields).encode(errors="backslashreplace") + b"\n"


def _replace_non_finite(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


class StatusCounts(NamedTuple):
    statuses: dict[str, int]
    errors: list[str]
    """The first MAX_ERRORS_SHOWN error messages."""

    @classmethod
    def from_placements(cls, placements: Sequence[Placement]) -> Self:
        errors = [p.error for p in placements if p.error]
        return cls(dict(Counter(p.status for p in placements)), errors[:MAX_ERRORS_SHOWN])

    @property
    def term_count(self) -> int:
        return sum(self.statuses.values())

    def merge_with(self, other: "StatusCounts") -> "StatusCounts":
        statuses = Counter(self.statuses) + Counter(other.statuses)
        return StatusCounts(dict(statuses), (self.errors + other.errors)[:MAX_ERRORS_SHOWN])


class OutputPart(NamedTuple):
    data: bytes
    headings: list[object]
    """A part whose terms all have few candidates has fewer columns than the others."""
    counts: StatusCounts

    @classmethod
    def from_placements(cls, placements: Sequence[Placement], suffix: str) -> Self:
        counts = StatusCounts.from_placements(placements)
        if suffix == ".jsonl":
            return cls(b"".join(map(encode_json_line, placements)), [], counts)
        if suffix == ".md":
            headings, *rows = _select_markdown_columns(build_placement_rows(placements))
            return cls(_encode_markdown_rows(rows), headings, counts)
        headings, *rows = build_placement_rows(placements)
        if suffix == ".xlsx":
            return cls(json.dumps(rows, default=_encode_temporal).encode(), headings, counts)
        file = io.BytesIO()
        delimited.write_rows(rows, file, DELIMITER_BY_SUFFIX[suffix])
        return cls(file.getvalue(), headings, counts)


def join_parts(
    parts: Iterable[OutputPart], headings: list[object], path: Path, suffix: str = ""
) -> None:
    """Write `parts` to `path`, as `save` would. `headings` are those of the widest part."""
    check_replaceable(path)
    with open_output(path) as file:
        if (suffix := suffix or path.suffix.lower()) == ".xlsx":
            _write_sheet(headings, _iter_sheet_rows(parts, headings), file, _PLACEMENT_ACTIONS)
        else:
            file.write(encode_header(headings, suffix))
            file.writelines(encode_part(part, headings, suffix) for part in parts)


def widen_headings(headings: list[object], rank_count: int, suffix: str) -> list[object]:
    """Return a part's `headings` with columns for `rank_count` candidates, to fit later parts."""
    if suffix not in DELIMITER_BY_SUFFIX:
        return headings
    return list(dict.fromkeys([*headings, *build_runner_up_headings(rank_count)]))


def encode_header(headings: list[object], suffix: str) -> bytes:
    if suffix not in DELIMITER_BY_SUFFIX:
        return _encode_markdown_header(headings) if suffix == ".md" else b""
    delimited.write_rows([headings], file := io.BytesIO(), DELIMITER_BY_SUFFIX[suffix])
    return file.getvalue()


def encode_part(part: OutputPart, headings: list[object], suffix: str) -> bytes:
    padding = DELIMITER_BY_SUFFIX.get(suffix, "") * (len(headings) - len(part.headings))
    return _pad_rows(part.data, padding)


def _pad_rows(rows: bytes, padding: str) -> bytes:
    if not padding:
        return rows
    # A line break inside quotes is not the end of a row.
    return re.sub(rb'("[^"]*")|\r\n', lambda match: match[1] or f"{padding}\r\n".encode(), rows)


def _iter_sheet_rows(parts: Iterable[OutputPart], headings: list[object]) -> Iterator[list[object]]:
    for part in parts:
        padding = [""] * (len(headings) - len(part.headings))
        yield from (row + padding for row in json.loads(part.data, object_hook=_decode_temporal))


def _encode_temporal(cell: date | time | timedelta) -> dict[str, object]:
    """Encode a date, time or duration, the only cell types that JSON lacks."""
    value = cell.total_seconds() if isinstance(cell, timedelta) else cell.isoformat()
    return {type(cell).__name__: value}


def _decode_temporal(cell: dict[str, Any]) -> object:
    ((type_name, value),) = cell.items()
    if type_name in _TEMPORAL_TYPES:
        return _TEMPORAL_TYPES[type_name].fromisoformat(value)
    return timedelta(seconds=value)
