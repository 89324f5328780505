"""Apply a plan to the file's bytes, and verify the result by reading it back."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import TypeVar

from taxograft.editing.batching import batch_relinks, merge_relinks
from taxograft.editing.plan import EditPlan
from taxograft.errors import InputError
from taxograft.formats.document import ReadOptions, UnwritableError, WritableDocument
from taxograft.formats.projects import reread_document
from taxograft.formats.statements import StatementsById
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Taxonomy

T = TypeVar("T")

_ROUND_TRIP_ERROR = (
    "the file's format cannot hold this row: it would be read back as something else"
)


def apply_plan(
    plan: EditPlan, original: WritableDocument, options: ReadOptions
) -> WritableDocument:
    """Return the edited document. It is reparsed after each edit, so writers keep no state."""
    document = original

    def apply_edit(
        ids: Collection[str], edit: Callable[[T], SourceFile], argument: T
    ) -> WritableDocument:
        decisions = [plan.decision_by_id[id] for id in ids]
        try:
            source = edit(argument)
        except UnwritableError as error:
            id, reason = error.args
            raise plan.decision_by_id.get(id, decisions[0]).build_error(reason) from error
        except UnicodeEncodeError as error:
            character, encoding = error.object[error.start], original.source.encoding
            decision = next((d for d in decisions if character in "".join(d.texts)), decisions[0])
            message = f"the taxonomy is in {encoding}, which lacks {character!r}. Save it as UTF-8"
            raise decision.build_error(message) from error
        try:
            return reread_document(original, source, options)
        except InputError as error:
            message = f"this or a later row makes the file unreadable: {error.message}"
            raise decisions[0].build_error(message) from error

    for id, entry in plan.entries.items():
        if original.new_root_error and not entry.parents:
            raise plan.decision_by_id[id].build_error(original.new_root_error)
    undefined_ids = [id for id, entry in plan.entries.items() if not entry.definition]
    if undefined_ids and (warning := original.missing_definition_warning):
        plan.add_warning(warning.format(rows=plan.format_rows(undefined_ids)))
    for ids in _group_by_generation(plan):
        document = apply_edit(ids, document.add_concepts, [plan.entries[id] for id in ids])
        for id in ids:
            if id not in document.taxonomy:
                raise plan.decision_by_id[id].build_error(_ROUND_TRIP_ERROR)
    if plan.synonyms:
        document = apply_edit(plan.synonyms, document.add_synonyms, plan.synonyms)
    for batch in batch_relinks(merge_relinks(plan, document), document):
        for id, relink in batch.items():
            concept_ids = {relink.id, *relink.added_parents} - plan.outside_ids
            if not all(concept_id in document.taxonomy for concept_id in concept_ids):
                raise plan.decision_by_id[id].build_error(_ROUND_TRIP_ERROR)
        document = apply_edit(batch, document.apply_relinks, list(batch.values()))
    if document is not plan.document:
        _verify_result(plan, document)
    if plan.statements:
        statements = {plan.compute_current_id(id): group for id, group in plan.statements.items()}
        for id in plan.statements:
            plan.decision_by_id.setdefault(plan.compute_current_id(id), plan.decision_by_id[id])
        previous_taxonomy = document.taxonomy
        # Many translations could change the language that is selected by default.
        options = replace(options, language=document.get_import_options()[0] or options.language)
        document = apply_edit(statements, document.statements.add_statements, statements)
        _verify_statements(plan, statements, previous_taxonomy, document)
    return document


def _group_by_generation(plan: EditPlan) -> Iterator[list[str]]:
    """Yield the new concepts under existing parents, then their new children, and so on."""
    index_by_id = {id: index for index, id in enumerate(plan.entries)}
    new_parents = {id: [p for p in e.parents if p in index_by_id] for id, e in plan.entries.items()}
    sorter = TopologicalSorter(new_parents)
    sorter.prepare()
    while ids := sorted(sorter.get_ready(), key=index_by_id.__getitem__):
        yield ids
        sorter.done(*ids)


def _verify_statements(
    plan: EditPlan, statements: StatementsById, old: Taxonomy, document: WritableDocument
) -> None:
    """Raise `DecisionError` unless `document` is `old` with `statements`, and nothing else."""
    new, store = document.taxonomy, document.statements
    for id, group in statements.items():
        is_kept = id in new and new.list_stated_parents(id) == old.list_stated_parents(id)
        for expected in group:
            actual = (
                store.list_statements(id, expected.property, expected.language) if is_kept else ()
            )
            if not any(statement.implies(expected) for statement in actual):
                heading = expected.format_heading()
                message = f"the file's format cannot hold {expected.value!r} as its {heading}"
                raise plan.decision_by_id[id].build_error(message)
    if len(new) != len(old) or any(new.get(id) != old[id] for id in old if id not in statements):
        decision = plan.decision_by_id[next(iter(statements))]
        raise decision.build_error("this or a later row would also change other concepts")


def _verify_result(plan: EditPlan, document: WritableDocument) -> None:
    """Raise `DecisionError` unless `document` differs from the original exactly as planned."""
    old, new = plan.document.taxonomy, document.taxonomy
    removed_edges = {(r.id, parent) for r in plan.relinks for parent in r.removed_parents}
    # A logical definition is never edited, so it may still imply an edge that was removed.
    implied_edges = removed_edges & plan.defining_edges

    def build_signature(concept: Concept, parents: Sequence[str]) -> object:
        stated_parents = {parent for parent in parents if (concept.id, parent) not in implied_edges}
        return concept.label, stated_parents, set(concept.synonyms), concept.definition

    mismatched_ids = []
    planned = {id: c for id, c in plan.concepts.items() if id not in plan.outside_ids}
    for id, concept in planned.items():
        if id in plan.entries and "definition" not in plan.document.supported_details:
            concept = replace(concept, definition="")
        actual = new.get(plan.compute_current_id(id))
        parents = [plan.compute_current_id(parent) for parent in concept.parents]
        expected_signature = build_signature(concept, parents)
        actual_parents = plan.list_parents(new, actual.id) if actual else []
        if actual is None or build_signature(actual, actual_parents) != expected_signature:
            mismatched_ids.append(id)
    for id in mismatched_ids:
        if id in plan.decision_by_id:
            raise plan.decision_by_id[id].build_error(_ROUND_TRIP_ERROR)
    if mismatched_ids or len(new) != len(planned) or new.retired.keys() != old.retired.keys():
        description = "other concepts"
        if mismatched_ids:
            description = f"{mismatched_ids[0]}, which no decision is about"
        first_decision = next(iter(plan.decision_by_id.values()))
        raise first_decision.build_error(f"this or a later row would also change {description}")
