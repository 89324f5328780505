"""Export a plan for another tool, for a taxonomy whose file is generated."""

import io
from collections.abc import Iterator, Sequence

from taxograft.editing import kgcl, robot
from taxograft.editing.plan import EditPlan
from taxograft.errors import TaxograftError
from taxograft.formats.document import DETAIL_FIELDS, Relink, UnwritableError, group_by_key
from taxograft.formats.statements import Statement
from taxograft.formats.tabular.io import delimited, workbook

EXPORT_KINDS = ("robot", "kgcl", "table")
TABLE_HEADINGS = ("id", "label", "action", "parents", "old parent", *DETAIL_FIELDS)


def export_plan(plan: EditPlan, kind: str, suffix: str) -> bytes:
    """Return the export's content. `suffix` selects a table's format: .csv, .xlsx, or else TSV."""
    if kind != "table":
        for id, decision in plan.decision_by_id.items():
            ids = (id, *plan.concepts[id].parents) if id in plan.concepts else (id,)
            if invalid_ids := [name for name in ids if len(name.split()) > 1]:
                raise decision.build_error(
                    f"{kind} needs ids, and {invalid_ids[0]!r} is not one. Use --export table"
                )
        _check_links(plan)
    if kind == "kgcl":
        return kgcl.export_commands(plan)
    delimiter = "," if suffix == ".csv" else "\t"
    if kind == "robot":
        if suffix == ".xlsx":
            raise TaxograftError("ROBOT reads a template as .tsv or .csv, not as .xlsx.")
        return robot.export_template(plan, delimiter)
    file = io.BytesIO()
    if suffix == ".xlsx":
        workbook.write_sheet(_build_table_rows(plan), file)
    else:
        delimited.write_rows(_build_table_rows(plan), file, delimiter)
    return file.getvalue()


def is_table_header(headings: Sequence[str]) -> bool:
    """Whether `headings` are those of an exported table, which may have further columns."""
    return tuple(headings[: len(TABLE_HEADINGS)]) == TABLE_HEADINGS


def _check_links(plan: EditPlan) -> None:
    new_links = [Relink(id, entry.parents) for id, entry in plan.entries.items() if entry.parents]
    try:
        plan.document.check_relinks([*new_links, *plan.relinks])
    except UnwritableError as error:
        raise plan.decision_by_id[error.args[0]].build_error(error.args[1]) from error


def _build_table_rows(plan: EditPlan) -> Iterator[list[str]]:
    """Yield a table of decisions in which every id is final."""
    rows = list(_iter_table_records(plan))
    headings = list(dict.fromkeys([*TABLE_HEADINGS, *(heading for row in rows for heading in row)]))
    yield headings
    yield from ([row.get(heading, "") for heading in headings] for row in rows)


def _iter_table_records(plan: EditPlan) -> Iterator[dict[str, str]]:
    def join_values(id: str, values: Sequence[str]) -> str:
        if value := next((value for value in values if "|" in value), ""):
            raise plan.decision_by_id[id].build_error(f"a table would split {value!r} at its |")
        return "|".join(values)

    def build_record(*cells: str) -> dict[str, str]:
        return dict(zip(TABLE_HEADINGS, cells, strict=False))

    def build_cells(id: str, statements: Sequence[Statement]) -> dict[str, str]:
        groups = group_by_key((_format_heading(plan, s), s) for s in statements)
        return {
            heading: group[0].value
            if group[0].property.is_single
            else join_values(id, [statement.value for statement in group])
            for heading, group in groups.items()
        }

    synonyms = {id: list(names) for id, names in plan.synonyms.items()}
    cells_by_id, update_rows = dict(plan.unused_cells), list[tuple[str, dict[str, str]]]()
    for id, statements in plan.requested_statements.items():
        cells = build_cells(id, [s for s in statements if not s.has_qualifiers()])
        # In the row of a new concept, these columns are filled already.
        update_rows.append((id, {h: cells.pop(h) for h in DETAIL_FIELDS if h in cells}))
        cells_by_id[id] = cells_by_id.get(id, {}) | cells
        for synonym in (statement for statement in statements if statement.has_qualifiers()):
            qualifiers = {
                "synonym scope": synonym.scope,
                "synonym type": synonym.synonym_type,
                "synonym references": join_values(id, synonym.references),
            }
            update_rows.append((id, build_cells(id, [synonym]) | qualifiers))
    for id, entry in plan.entries.items():
        # The label cell of a synonym row is not split.
        synonyms.setdefault(id, []).extend(name for name in entry.synonyms if "|" in name)
        names = "|".join(name for name in entry.synonyms if "|" not in name)
        details = [names, entry.definition, join_values(id, entry.references), entry.contributor]
        record = build_record(id, entry.label, "add", join_values(id, entry.parents), "", *details)
        yield cells_by_id.pop(id, {}) | record
    for id, separate_names in synonyms.items():
        yield from (build_record("", name, "synonym", id) for name in separate_names)
    for relink in plan.relinks:
        action = "move" if relink.removed_parents else "add"
        label = plan.decision_by_id[relink.id].label
        parent_cells = "|".join(relink.added_parents), "|".join(relink.removed_parents)
        yield build_record(relink.id, label, action, *parent_cells)
    for id, cells in [*cells_by_id.items(), *update_rows]:
        if cells:
            yield build_record(id, plan.concepts[id].label, "update") | cells


def _format_heading(plan: EditPlan, statement: Statement) -> str:
    if statement.property.role == "label" and not statement.language:
        return f"label@{plan.document.statements.language}"  # `label` identifies the concept.
    return statement.format_heading()
