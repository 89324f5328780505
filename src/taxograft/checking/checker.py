"""The `check` function, which reads a taxonomy, compares it and audits the changes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Unpack

from taxograft.checking.baseline import read_baseline
from taxograft.checking.changes import compare_taxonomies
from taxograft.checking.diagnostics import Diagnostic, list_diagnostics
from taxograft.checking.report import CheckReport
from taxograft.errors import InputError
from taxograft.formats.detection import build_read_options, open_document, resolve_branch_id
from taxograft.formats.document import Document
from taxograft.formats.text.source import translate_read_errors
from taxograft.taxonomy import Taxonomy

if TYPE_CHECKING:
    from taxograft.placement import PlacerSettings


def check(
    path: str | PathLike[str],
    since: str | PathLike[str] | None = None,
    *,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    relation: str | Sequence[str] | None = None,
    branch: str | None = None,
    **settings: "Unpack[PlacerSettings]",
) -> CheckReport:
    """Find a taxonomy's structural problems and, with `since`, audit what has changed.

    Args:
        path: A taxonomy file or directory. `load` documents it and the options for reading it.
        since: An earlier version: a file or directory, or else a git ref.
        settings: `language`, and the other arguments of `Placer`, such as `llm`, for the audit.

    Returns:
        The report. A file that cannot be parsed gives an error in it, and raises nothing.

    Raises:
        TaxograftError: `path` or `since` does not exist, an option is invalid, or the audit's
            model cannot be used.
    """
    path, since = os.fspath(path), None if since is None else os.fspath(since)
    if since is None and (names := sorted(settings.keys() - {"language"})):
        raise TypeError(f"check got the keyword argument {names[0]!r}, which needs `since`.")
    options = build_read_options(settings.get("language"), columns, sheet, relation, format)
    with translate_read_errors(path):
        os.stat(path)  # noqa: PTH116
    try:
        # With `project_path`, missing imports are not logged. The report lists them.
        document = open_document(path, replace(options, project_path=path))
    except InputError as error:
        location = os.fspath(error.source), error.line
        failure = Diagnostic("error", "unreadable_file", "", error.message, *location)
        return CheckReport(path, errors=(failure,))
    branch_id = resolve_branch_id(document, branch) if branch else None
    taxonomy = _select_branch(document.taxonomy, branch_id)
    report = CheckReport(path, len(taxonomy), since=since)
    if since is not None:
        old, note = read_baseline(document, since, options)
        report = replace(report, note=note)
        if old is not None:
            report = _add_changes(report, old, document, branch_id, settings)
    return _add_diagnostics(report, document, taxonomy)


def _select_branch(taxonomy: Taxonomy, branch_id: str | None) -> Taxonomy:
    if branch_id is None:
        return taxonomy
    return taxonomy.extract_branch(branch_id) if branch_id in taxonomy else Taxonomy([])


def _add_changes(
    report: CheckReport,
    old: Taxonomy,
    document: Document,
    branch_id: str | None,
    settings: "PlacerSettings",
) -> CheckReport:
    changes = compare_taxonomies(old, document.taxonomy, document.id_scheme.has_stored_ids)
    old, new = _select_branch(old, branch_id), _select_branch(document.taxonomy, branch_id)
    changes = [change for change in changes if change.id in new or change.old_id in old]
    report = replace(report, changes=tuple(changes))
    # The model sees a concept with only outside parents as a root, and would ask for a parent.
    outside_parents = document.taxonomy.outside_parents
    ids = {
        c.id for c in changes if c.id in new and (new[c.id].parents or c.id not in outside_parents)
    }
    if not ids:
        return report
    from taxograft.checking.change_audit import audit_changes  # It imports NumPy.

    return replace(report, findings=tuple(audit_changes(old, new, ids, settings)))


def _add_diagnostics(report: CheckReport, document: Document, branch: Taxonomy) -> CheckReport:
    def is_in_other_branch(id: str) -> bool:
        """A concept that has lost its only link may have been meant for this branch."""
        concept = document.taxonomy.get(id)
        return concept is not None and bool(concept.parents) and id not in branch

    removed_ids = {change.old_id for change in report.changes if change.kind == "removed"}
    diagnostics = [
        d for d in list_diagnostics(document, removed_ids) if not is_in_other_branch(d.id)
    ]
    return replace(
        report,
        errors=tuple(d for d in diagnostics if d.severity == "error"),
        warnings=tuple(d for d in diagnostics if d.severity == "warning"),
    )
