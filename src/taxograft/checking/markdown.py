"""Format check reports as a comment for a pull request."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar, get_args

from taxograft.checking.changes import Change, ChangeKind, LabelPath
from taxograft.checking.diagnostics import Diagnostic
from taxograft.utils.markdown import escape_markdown, format_code, format_table

if TYPE_CHECKING:
    from taxograft.checking.report import CheckReport
    from taxograft.placement import Candidate, Finding

T = TypeVar("T")

# GitHub rejects a comment of more than 65,536 characters.
MAX_COMMENT_BYTES = 60_000
_FOOTER_BYTES = 100
_ROW_LIMITS = (200, 100, 50, 25, 10, 3, 0)
_MAX_NAME_LENGTH = 120
_MAX_MESSAGE_LENGTH = 500
_MAX_PATH_LABELS = 4
_MAX_CELL_LINES = 3
_MIN_RUNNER_UP_CONFIDENCE = 0.05


def format_markdown(reports: Sequence["CheckReport"]) -> str:
    """Return at most `MAX_COMMENT_BYTES` of Markdown. Longer tables are cut, and say so."""
    reports = sorted(reports, key=lambda report: (not report.errors, not report.changes))
    for row_limit in _ROW_LIMITS:
        sections = list(_iter_fitting_sections(reports, row_limit))
        if len(sections) == len(reports):
            return "".join(sections).removesuffix("\n")
    return "".join(sections) + f"{len(reports) - len(sections):,} more taxonomies are not shown.\n"


def _iter_fitting_sections(reports: Sequence["CheckReport"], row_limit: int) -> Iterator[str]:
    size = _FOOTER_BYTES
    for report in reports:
        section = ""
        for block in _iter_blocks(report, row_limit):
            section += f"{block}\n\n"
            if size + len(section.encode()) > MAX_COMMENT_BYTES:
                return
        size += len(section.encode())
        yield section


def _iter_blocks(report: "CheckReport", row_limit: int) -> Iterator[str]:
    def iter_section(
        title: str,
        headings: Sequence[str],
        items: Sequence[T],
        format_row: Callable[[T], list[str]],
    ) -> Iterator[str]:
        if items:
            yield f"### {title} ({len(items):,})"
        if rows := items[:row_limit]:
            yield format_table(headings, map(format_row, rows))
            if len(rows) < len(items):
                yield f"And {len(items) - len(rows):,} more, which `--json` lists."

    yield f"## Taxonomy check: {_format_id(report.path)}"
    comparison = f"Compared with {_format_id(report.since)}." if report.since else ""
    sentences = (f"{report.format_summary()}.", comparison, _format_message(report.note))
    yield " ".join(filter(None, sentences))
    problem_headings = ("Location", "Kind", "Problem")
    yield from iter_section("Errors", problem_headings, report.errors, _format_diagnostic)
    finding_headings = ("Concept", "Finding", "Current parents", "Suggestions")
    yield from iter_section("Audit findings", finding_headings, report.findings, _format_finding)
    if report.findings:
        yield "Findings are a model's advice, and may be wrong."
    for kind in get_args(ChangeKind):
        headings = {"moved": ("From", "To"), "renamed": ("Earlier label",)}.get(kind, ("Parents",))
        title = "Definition or synonyms edited" if kind == "edited" else kind.title()
        changes = [change for change in report.changes if change.kind == kind]
        yield from iter_section(title, ("Concept", *headings), changes, _format_change)
    yield from iter_section("Warnings", problem_headings, report.warnings, _format_diagnostic)


def _format_diagnostic(diagnostic: Diagnostic) -> list[str]:
    location, kind = _format_id(diagnostic.location), format_code(diagnostic.kind)
    return [location, kind, _format_message(diagnostic.message)]


def _format_change(change: Change) -> list[str]:
    concept = _format_concept(change.label or change.old_label, change.id or change.old_id)
    if change.kind == "moved":
        return [concept, _format_parents(change.old_parents), _format_parents(change.parents)]
    if change.kind == "renamed":
        return [concept, _format_label(change.old_label)]
    return [concept, _format_parents(change.parents if change.id else change.old_parents)]


def _format_finding(finding: "Finding") -> list[str]:
    current_ids = {parent.id for parent in finding.parents} or {None}
    candidates = [c for c in finding.candidates if c.id not in current_ids]
    candidates[1:] = [c for c in candidates[1:] if c.confidence >= _MIN_RUNNER_UP_CONFIDENCE]
    suggestions = [_format_candidate("Merge with", match) for match in finding.matches]
    if finding.kind != "duplicate":
        suggestions += [_format_candidate("Move to", c) for c in candidates[:_MAX_CELL_LINES]]
    kind = f"{finding.kind.replace('_', ' ')} (score {finding.score:.2f})"
    return [
        _format_concept(finding.label, finding.id),
        _join_lines(filter(None, [kind, _format_message(finding.llm_note)])),
        _join_lines(map(_format_position, finding.parents)) or _format_path(()),
        _join_lines(suggestions, 2 * _MAX_CELL_LINES),
    ]


def _format_candidate(action: str, candidate: "Candidate") -> str:
    reason = f": {_format_message(candidate.reason)}" if candidate.reason else ""
    return f"{action} {_format_position(candidate)} ({candidate.confidence:.0%}){reason}"


def _format_position(candidate: "Candidate") -> str:
    return _format_path(candidate.path) + _format_id_suffix(candidate.label, candidate.id)


def _format_concept(label: str, id: str) -> str:
    return _format_label(label) + _format_id_suffix(label, id)


def _format_id_suffix(label: str, id: str | None) -> str:
    return "" if id in (None, label) else f" {_format_id(id or '')}"


def _format_parents(paths: Sequence[LabelPath]) -> str:
    return _join_lines(map(_format_path, paths or [()]))


def _format_path(path: LabelPath) -> str:
    labels = ["…"] * (len(path) > _MAX_PATH_LABELS) + list(path[-_MAX_PATH_LABELS:])
    return " > ".join(map(_format_label, labels)) or "(top level)"


def _join_lines(lines: Iterable[str], max_count: int = _MAX_CELL_LINES) -> str:
    items = list(lines)
    hidden_count = len(items) - max_count
    return "<br>".join(items[:max_count] + [f"and {hidden_count:,} more"] * (hidden_count > 0))


def _format_label(label: str) -> str:
    return escape_markdown(_truncate_text(label, _MAX_NAME_LENGTH))


def _format_message(message: str) -> str:
    return escape_markdown(_truncate_text(message, _MAX_MESSAGE_LENGTH))


def _format_id(id: str) -> str:
    """Keep the end, which distinguishes IRIs and paths."""
    return format_code(id if len(id) <= _MAX_NAME_LENGTH else f"…{id[-_MAX_NAME_LENGTH:]}")


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[:max_length]}…"
