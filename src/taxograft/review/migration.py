"""Upgrade an older store. Format 1 has no record of its saves, so they are inferred."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import TopologicalSorter

from taxograft.formats.document import collapse_whitespace, group_by_key
from taxograft.review.baseline import load_output
from taxograft.review.conflicts import find_new_namesakes
from taxograft.review.entries import ReviewEntry
from taxograft.review.files import ReviewFiles
from taxograft.review.saves import ReviewSave, SavedTerm
from taxograft.review.store import STORE_FORMAT_VERSION, ReviewStore
from taxograft.review.taxonomy_file import TaxonomyFile
from taxograft.taxonomy import Concept, normalize_label


def upgrade_store(
    store: ReviewStore, entries: Sequence[ReviewEntry], files: ReviewFiles, input_file: TaxonomyFile
) -> None:
    saves = []
    if store.format_version == 1:
        output_file = load_output(files, input_file, [])
        output_key = files.output_key if output_file else ""
        saves = _infer_saves(entries, output_file or input_file, output_key)
    if store.format_version < STORE_FORMAT_VERSION:
        store.migrate_schema(saves)


def _infer_saves(
    entries: Sequence[ReviewEntry], file: TaxonomyFile, output_key: str
) -> list[ReviewSave]:
    """Return a complete save for exact matches in `file`, and an uncertain one for likely ones.

    `output_key` is the resolved path of `file` if that is the review's output, and otherwise "".
    """
    accepted_entries = {entry.id: entry for entry in entries if entry.is_accepted}
    retired_concepts = file.full_taxonomy.retired.values()
    retired_by_label = group_by_key(
        (normalize_label(c.label).removeprefix("obsolete "), c) for c in retired_concepts
    )
    concept_ids: dict[str, str] = {}
    exact_terms, likely_terms = [], []
    # Parents first, because a child is matched by its parent's concept id.
    parents_by_id = {entry.id: entry.parents for entry in accepted_entries.values()}
    for id in TopologicalSorter(parents_by_id).static_order():
        if (entry := accepted_entries.get(id)) is None:
            continue
        if concept := _find_exact_match(entry, file, concept_ids):
            concept_ids[id] = concept.id
            exact_terms.append(_build_saved_term(entry, concept))
        elif entry.action == "add" and (
            concept := _find_likely_match(entry, file, retired_by_label)
        ):
            concept_ids[id] = concept.id
            saved_concept = replace(concept, label=collapse_whitespace(entry.term.label))
            likely_terms.append(_build_saved_term(entry, saved_concept))
    saves = [
        ReviewSave(tuple(exact_terms), "complete", output_key),
        ReviewSave(tuple(likely_terms), "uncertain", output_key),
    ]
    return [save for save in saves if save.terms]


def _build_saved_term(entry: ReviewEntry, concept: Concept) -> SavedTerm:
    is_new = entry.action == "add"
    label_key = normalize_label(entry.term.label)
    synonyms = tuple(s for s in concept.synonyms if not is_new and normalize_label(s) == label_key)
    return SavedTerm(entry.id, entry.version, concept, is_new, synonyms, (), entry.namesakes)


def _find_exact_match(
    entry: ReviewEntry, file: TaxonomyFile, concept_ids: Mapping[str, str]
) -> Concept | None:
    """Return a concept that appeared after the decision, and is what the decision would write."""
    taxonomy, term = file.full_taxonomy, entry.term
    parents = {concept_ids.get(id, id) for id in entry.parents}
    namesakes = [taxonomy[id] for id in find_new_namesakes(entry, taxonomy)]
    if entry.action == "synonym":
        return next((concept for concept in namesakes if concept.id in parents), None)
    definition = collapse_whitespace(term.definition) if file.stores_definitions else ""
    # Where the id is the path, there is one concept for each parent.
    matches = [
        concept
        for concept in namesakes
        if normalize_label(concept.label) == normalize_label(term.label)
        and concept.definition == definition
        and (parents.intersection(concept.parents) or not (parents or concept.parents))
    ]
    if not matches or not parents <= {id for concept in matches for id in concept.parents}:
        return None
    moved_concepts = (taxonomy[id] for id in entry.moves if id in taxonomy)
    return matches[0] if all(matches[0].id in child.parents for child in moved_concepts) else None


def _find_likely_match(
    entry: ReviewEntry, file: TaxonomyFile, retired_by_label: Mapping[str, Sequence[Concept]]
) -> Concept | None:
    """Return a renamed or retired concept that may have been saved from `entry`.

    A concept that still has the label needs no record: it is reported as a namesake conflict.
    """
    label_key = normalize_label(entry.term.label)
    same_definition = file.find_by_definition(collapse_whitespace(entry.term.definition))
    renamed_concepts = (c for c in same_definition if normalize_label(c.label) != label_key)
    return next(iter((*retired_by_label.get(label_key, ()), *renamed_concepts)), None)
