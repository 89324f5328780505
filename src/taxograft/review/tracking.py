"""Find saved terms in a taxonomy file that may have been edited since."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from taxograft.review.draft import ReviewDraft, SavedLocation
from taxograft.review.entries import ConceptSnapshot, ReviewEntry
from taxograft.review.saves import ReviewSave, SavedTerm, index_saved_terms
from taxograft.review.taxonomy_file import TaxonomyFile
from taxograft.taxonomy import Concept, normalize_label


def build_draft(
    file: TaxonomyFile,
    is_output: bool,
    entries: Mapping[str, ReviewEntry],
    saves: Sequence[ReviewSave],
) -> ReviewDraft:
    """Return the draft of `entries` on `file`, which is the output if `is_output`."""
    locations: dict[str, SavedLocation] = {}
    absent_terms: dict[tuple[str, str], str] = {}
    saved_terms = index_saved_terms(saves)
    for entry_id, (term, save) in saved_terms.items():
        # The input is not expected to contain what was saved to an output.
        is_expected = is_output or not save.output
        is_confirmed = is_expected and save.status == "complete"
        concept = (_find_edited_concept if is_confirmed else _find_exact_concept)(term, file)
        if term.is_new and concept is None and entry_id in entries:
            absent_terms[term.concept.id, term.concept.label] = entry_id
        if term.version is None:
            continue
        snapshot = ConceptSnapshot(term.concept.label, term.concept.parents)
        if concept and (term.is_new or (is_expected and _has_additions(concept, term))):
            locations[entry_id] = SavedLocation(term.version, snapshot, concept.id)
        elif is_expected or (term.is_new and file.has_ids and file.is_id_used(term.concept.id)):
            is_possible = is_expected and term.is_new and term.concept.id in file.taxonomy
            possible_id = term.concept.id if is_possible else None
            message = _describe_absence(term, save, file, is_possible)
            if entry_id in entries and entries[entry_id].concept_id:
                message = f"Its move was saved, but {file.name} no longer has it."
            locations[entry_id] = SavedLocation(term.version, snapshot, None, message, possible_id)
    relinked_entries = {id: _relink_parents(entry, absent_terms) for id, entry in entries.items()}
    saved_ids = {id: term.concept.id for id, (term, _) in saved_terms.items()}
    return ReviewDraft(file.taxonomy, relinked_entries, locations, saved_ids)


def _find_exact_concept(term: SavedTerm, file: TaxonomyFile) -> Concept | None:
    """Return the term's concept only if it is as it was saved."""
    saved_concept, concept = term.concept, file.full_taxonomy.get(term.concept.id)
    if not concept or not _has_same_text(concept, saved_concept):
        return None
    return concept if file.has_ids or set(saved_concept.parents) <= set(concept.parents) else None


def _find_edited_concept(term: SavedTerm, file: TaxonomyFile) -> Concept | None:
    """Return the term's concept, even if it has been renamed, retired, moved or renumbered."""
    saved_concept, taxonomy = term.concept, file.full_taxonomy
    concept = file.find_concept(saved_concept.id)
    if concept and _is_edited_version(concept, saved_concept):
        return concept
    # Renumbering changes an id, as does a move if the id is a path or a code.
    for id in taxonomy.named(saved_concept.label):
        if id not in term.namesakes and _has_same_text(taxonomy[id], saved_concept):
            return taxonomy[id]
    # Renaming changes it too, if the id is a label or a path.
    same_definition = () if file.has_ids else file.find_by_definition(saved_concept.definition)
    renamed_concepts = [c for c in same_definition if c.parents == saved_concept.parents]
    return renamed_concepts[0] if len(renamed_concepts) == 1 else None


def _has_same_text(concept: Concept, saved_concept: Concept) -> bool:
    return (concept.label, concept.definition) == (saved_concept.label, saved_concept.definition)


def _is_edited_version(concept: Concept, saved_concept: Concept) -> bool:
    """Distinguish an edited concept from one that reused the id after a deletion or a revert."""
    if concept.retired:
        return True
    name_keys = map(normalize_label, (concept.label, *concept.synonyms))
    if normalize_label(saved_concept.label) in name_keys:
        # A concept that lacks the saved definition may be an unrelated stub.
        return bool(concept.definition or not saved_concept.definition)
    if concept.definition or saved_concept.definition:
        return concept.definition == saved_concept.definition
    return set(concept.parents) == set(saved_concept.parents)


def _has_additions(concept: Concept, term: SavedTerm) -> bool:
    """Return False if the entry added synonyms or parents, and `concept` has none of them."""
    additions = {*term.added_synonyms, *term.added_parents}
    current_values = (concept.label, *concept.synonyms, *concept.parents)
    return concept.retired or not additions or not additions.isdisjoint(current_values)


def _describe_absence(
    term: SavedTerm, save: ReviewSave, file: TaxonomyFile, is_possible: bool
) -> str:
    saved_concept, concept = term.concept, file.find_concept(term.concept.id)
    subject = "It was saved" if save.status == "complete" else "It may have been saved"
    if not term.is_new:
        outcome = f"an addition to “{saved_concept.label}”, which {file.name} no longer has"
    elif concept is None:
        outcome = f"{saved_concept.id}, which is not in {file.name}"
    elif concept.retired:
        outcome = f"{saved_concept.id}, which is retired in {file.name}"
    elif concept.label == saved_concept.label:
        outcome = f"{saved_concept.id}, which has another definition in {file.name}"
    else:
        outcome = f"{saved_concept.id}, which is “{concept.label}” in {file.name}"
    remedy = "Choosing a parent" if is_possible else "Accepting"
    return f"{subject} as {outcome}. {remedy} adds it again; rejecting leaves the file as it is."


def _relink_parents(entry: ReviewEntry, absent_terms: Mapping[tuple[str, str], str]) -> ReviewEntry:
    """Replace the id of a saved parent that is not in the file with the id of its entry.

    `absent_terms` maps the id and label of such a parent to that entry id.
    """
    replacements = {
        id: absent_terms[id, snapshot.label]
        for id, snapshot in entry.snapshots.items()
        if id in entry.parents and (id, snapshot.label) in absent_terms
    }
    if not replacements:
        return entry
    return replace(
        entry,
        parents=tuple(replacements.get(id, id) for id in entry.parents),
        snapshots={
            id: snapshot for id, snapshot in entry.snapshots.items() if id not in replacements
        },
    )
