"""Serialize the save preview for the Finish dialog."""

from taxograft.editing.id_allocation import IdOwnerError
from taxograft.errors import DecisionError
from taxograft.review.finish import SavePreview
from taxograft.review.messages import describe_error
from taxograft.web.review.concept_views import JsonObject

_MAX_DIFF_LINES = 3000
_MAX_DIFF_LINE_CHARACTERS = 5000


def serialize_preview(preview: SavePreview) -> JsonObject:
    body: JsonObject = {
        "held": preview.blocked_count,
        "missing": preview.restorable_count,
        "target": preview.target_name,
    }
    if preview.counts is not None:
        body["counts"] = preview.counts
    if preview.diff is not None:
        body |= _serialize_diff(preview.diff)
    if last_changes := preview.last_changes:
        content = last_changes.downloads["diff"]
        diff = content.decode() if isinstance(content, bytes) else ""
        body["saved"] = {"counts": last_changes.counts, **_serialize_diff(diff)}
    if preview.error is not None:
        body["error"] = describe_error(preview.error)
    if isinstance(preview.error, IdOwnerError):
        body["owners"] = preview.error.owners
    if isinstance(preview.error, DecisionError):
        body["term"] = preview.error.source
    return body | {"key": preview.key, "warnings": preview.warnings}


def _serialize_diff(diff: str) -> JsonObject:
    lines = diff.splitlines()
    visible_lines = [_truncate_line(line) for line in lines[:_MAX_DIFF_LINES]]
    return {"diff": visible_lines, "more": len(lines) - len(visible_lines)}


def _truncate_line(line: str) -> str:
    """Shorten a diff line, since a minified JSON file can be one line of several megabytes."""
    excess_length = len(line) - _MAX_DIFF_LINE_CHARACTERS
    if excess_length <= 0:
        return line
    return f"{line[:_MAX_DIFF_LINE_CHARACTERS]}… and {excess_length:,} more characters"
