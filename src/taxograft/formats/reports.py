"""The columns and keys that `place` and `audit` write, for reading their output again."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

from taxograft.formats.document import PATH_SEPARATOR
from taxograft.formats.headings import INPUT_SUFFIX
from taxograft.formats.tabular.io import columns, frames
from taxograft.formats.tabular.io.cells import format_value
from taxograft.formats.tabular.io.records import Record

CANDIDATE_HEADINGS = ("parents", "parent label", "confidence", "path", "reason")
PLACEMENT_HEADINGS = (
    *("id", "label", "status", "action", *CANDIDATE_HEADINGS),
    *("note", "same as", "also under", "children", "synonyms", "definition"),
)
RUNNER_UP_HEADING = re.compile(r"rank \d+ (?:id|label|confidence|path|reason)")
MATCH_PREFIX = "the same as "
"""Starts the `reason` of a row whose `path` leads to the match rather than to the parent."""
ITEM_PREFIX = "item: "
"""Starts each `reason` from `classify`, whose rows must not become concepts."""
TOP_LEVEL_LABEL = "(top level)"

_TERM_HEADINGS = ("id", "label", "synonyms", "definition")
_CANDIDATE_KEYS = ("candidates", "matches", "namesakes", "further_parents")
_PLACEMENT_KEYS = frozenset({*_CANDIDATE_KEYS, "children", "status", "error", "extra", "llm_note"})
_FINDING_KEYS = frozenset(
    {*_CANDIDATE_KEYS, "kind", "score", "parents", "parent_paths", "llm_note"}
)


def name_input_column(name: str, used_headings: Collection[str] = ()) -> str:
    """Return the heading in `place`'s sheet for the user's column `name`."""
    while _is_sheet_heading(name) or name.casefold() in used_headings:
        name += INPUT_SUFFIX
    return name


def is_report_header(headings: Collection[str]) -> bool:
    """Whether `headings` are those of a sheet from `place` or `audit`."""
    folded_headings = set(map(str.casefold, headings))
    if folded_headings >= {"status", "parents", "confidence"}:
        return True
    has_own_heading = not folded_headings.isdisjoint(["confidence", "rank 2 id", "also under"])
    return has_own_heading and not folded_headings.isdisjoint(["parent label", "same as"])


def restore_input_heading(heading: str) -> str | None:
    """Return the name that a sheet's column had in the input, or None if it holds a result."""
    name = heading.removesuffix(INPUT_SUFFIX)
    if name.casefold() in _TERM_HEADINGS or heading.casefold() == "action":
        return heading
    if _is_sheet_heading(heading) or heading.casefold() == "now under":
        return None
    return name if _is_sheet_heading(name) else heading


def is_report_record(record: Mapping[str, Any]) -> bool:
    """Whether `record` is from the JSON Lines output of `place` or `audit`."""
    values = [record[key] for key in _CANDIDATE_KEYS if key in record]
    has_own_shape = "status" in record or "kind" in record or any(values)
    return bool(values) and has_own_shape and all(map(_is_candidate_list, values))


def restore_term_record(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the term's own keys if `record` is a result, and otherwise `record` itself."""
    if not is_report_record(record):
        return record
    fields = _select_own_fields(record)
    for name, value in _get_extra(record).items():
        fields.setdefault(name + INPUT_SUFFIX * (name in _TERM_HEADINGS), value)
    return fields


def convert_to_sheet_record(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the row that the sheet has for a result, with the keys that the user has set."""
    if not is_report_record(record):
        return record
    fields, matches = _select_own_fields(record), record.get("matches") or []
    row = {"status": record.get("status"), "action": None, **_describe_parent(record)}
    row["same as"] = [match["id"] for match in matches]
    row.setdefault("note", record.get("error"))
    paths = record.get("parent_paths")
    if isinstance(paths, list) and len(paths) == 1 and "parents" not in fields:
        # A finding's `parents` are the current ones, so an edit to them must not be ignored.
        row["old parent"] = record.get("parents")
    overrides = {role: fields.pop(key) for role, key in _find_decision_keys(tuple(fields))}
    overrides = {role: value for role, value in overrides.items() if value is not None}
    if "parents" in overrides:
        row |= {"parent label": None, "path": None, "same as": None}
    extra = {name_input_column(name): value for name, value in _get_extra(record).items()}
    return fields | row | overrides | {k: value for k, value in extra.items() if k not in fields}


def convert_result_frame(
    table: frames.MemoryTable, convert_fields: Callable[[Mapping[str, Any]], Mapping[str, Any]]
) -> frames.MemoryTable:
    """Apply `convert_fields` to each row, if the frame was read from the JSON Lines output."""
    if "candidates" not in table.headings:
        return table
    records = [
        Record(
            row.line, convert_fields(dict(zip(table.headings, row.cells, strict=True))), row.error
        )
        for row in table.rows
    ]
    return frames.build_list_table(records, table.name) if records else table


@lru_cache(1024)
def _find_decision_keys(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return (heading, key) for the keys that fill the action, the parents or `same as`."""
    roles = columns.match_columns(keys, columns.DECISION_HEADINGS)
    if parent_columns := columns.detect_roles(keys).get("parents"):
        roles["parents"] = parent_columns
    return [(role, keys[indices[0]]) for role, indices in roles.items()]


def _is_sheet_heading(heading: str) -> bool:
    return (name := heading.casefold()) in PLACEMENT_HEADINGS or bool(
        RUNNER_UP_HEADING.fullmatch(name)
    )


def _is_candidate_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(c, dict) and "id" in c for c in value)


def _select_own_fields(record: Mapping[str, Any]) -> dict[str, Any]:
    result_keys = _FINDING_KEYS if "parent_paths" in record else _PLACEMENT_KEYS
    fields = {key: value for key, value in record.items() if key not in result_keys}
    parents, paths = record.get("parents"), record.get("parent_paths")
    is_unedited = (
        isinstance(parents, list) and isinstance(paths, list) and len(parents) == len(paths)
    )
    return fields if is_unedited or "parents" not in record else fields | {"parents": parents}


def _get_extra(record: Mapping[str, Any]) -> Mapping[str, Any]:
    return extra if isinstance(extra := record.get("extra"), dict) else {}


def _describe_parent(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the cells for the parent that the sheet shows: the match's, or the best candidate."""
    matches = record.get("matches") if record.get("status") == "exists" else None
    candidates = record.get("candidates") or []
    if matches and "parent_id" in matches[0]:
        id, path = matches[0]["parent_id"], _get_path(matches[0])[:-1]
    elif candidates:
        id, path = candidates[0]["id"], _get_path(candidates[0])
    else:
        note = record.get("error") or "it has no candidates"
        return {"parents": None, "parent label": None, "status": "error", "note": note}
    label = path[-1] if path else TOP_LEVEL_LABEL * (id is None)
    cells = {"parents": [id], "parent label": label, "path": PATH_SEPARATOR.join(path)}
    if not matches and str(reason := candidates[0].get("reason")).startswith(ITEM_PREFIX):
        cells["reason"] = reason
    return cells


def _get_path(candidate: Mapping[str, Any]) -> list[str]:
    return list(map(format_value, path)) if isinstance(path := candidate.get("path"), list) else []
