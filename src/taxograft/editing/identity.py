"""Decide whether a term to add is an existing concept. An equal label is not sufficient."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from taxograft.editing.decisions import Decision
from taxograft.formats.document import Document, IdScheme, collapse_whitespace
from taxograft.formats.references import DecisionReferenceResolver
from taxograft.taxonomy import Concept
from taxograft.taxonomy.labels import LabelMatch, compare_labels, compute_label_key


class IdentityResolver:
    def __init__(
        self, document: Document, references: DecisionReferenceResolver, warn: Callable[[str], None]
    ) -> None:
        self._add_warning = warn
        self._document, self._references = document, references

    def find_existing(self, decision: Decision, parents: Collection[str]) -> str | None:
        """Return the id of the existing concept that `decision` refers to, or None if it is new.

        Raise `DecisionError` if that is ambiguous.
        """
        namesakes = self._references.find_label_matches(decision.label)
        siblings = [
            c for c in namesakes if set(c.parents) & set(parents) or not (c.parents or parents)
        ]
        if siblings:
            return self._select_sibling(decision, siblings)
        namesakes = [c for c in namesakes if _has_same_label(decision, c)]
        if self._document.id_scheme is IdScheme.LABEL:
            return self._find_by_label_id(decision, namesakes)
        if decision.id or len(namesakes) != 1 or self._allows_duplicate_labels:
            return None
        [concept] = namesakes
        if decision.definition and concept.definition:
            return concept.id if _has_same_definition(decision, concept) else None
        if concept.id not in self._document.taxonomy:
            message = "row %d: another row adds %r elsewhere, so this is a second concept."
            self._add_warning(message % (decision.row, concept.label))
            return None
        if concept.imported_from:
            raise decision.build_error(
                f"{self._format_name(concept)} has this label, and is imported from "
                f"{concept.imported_from}. To add a second concept, write new:1 in the column 'id'"
            )
        raise decision.build_error(
            f"{self._format_name(concept)} has this label. To give that concept a further parent, "
            f"write {concept.id} in the column 'id'. To add a second concept, write new:1 there"
        )

    def _select_sibling(self, decision: Decision, siblings: Sequence[Concept]) -> str | None:
        """Choose among the concepts that have the term's label and one of its parents."""
        matches = [concept for concept in siblings if _has_same_label(decision, concept)]
        if not matches and decision.id:
            return None
        if not matches:
            raise decision.build_error(
                f"{self._format_name(siblings[0])} differs from it only in letter case, and may be "
                "another concept. Spell it as the file does, or write new:1 in the column 'id' to "
                "add it"
            )
        for concept in matches:
            if _has_same_definition(decision, concept):
                return concept.id
        return matches[0].id

    def _find_by_label_id(self, decision: Decision, namesakes: Sequence[Concept]) -> str | None:
        """Match the term in a file whose ids are labels, where no two concepts can share one."""
        for concept in namesakes:
            is_named_by_id = compare_labels(decision.id, concept.id) == LabelMatch.SAME
            if is_named_by_id or _has_same_definition(decision, concept):
                return concept.id
        if namesakes:
            raise decision.build_error(
                f"{self._format_name(namesakes[0])} has this label, and labels are this file's "
                "ids. To give that concept a further parent, list its present parent too. To add "
                "another concept, change the label"
            )
        return None

    def _format_name(self, concept: Concept) -> str:
        concepts = self._references.concepts
        position = f"under {concepts[concept.parents[0]].label!r}" if concept.parents else "a root"
        id = f"{concept.id}, " * (concept.id != concept.label)
        return f"the concept {concept.label!r} ({id}{position})"

    @cached_property
    def _allows_duplicate_labels(self) -> bool:
        """Whether the format allows duplicate labels, or over 1% of the file's are duplicates."""
        taxonomy = self._document.own_taxonomy
        labels = {compute_label_key(concept.label) for concept in taxonomy.values()}
        return self._document.has_duplicate_labels or len(labels) < 0.99 * len(taxonomy)


def _has_same_label(decision: Decision, concept: Concept) -> bool:
    return compare_labels(collapse_whitespace(decision.label), concept.label) == LabelMatch.SAME


def _has_same_definition(decision: Decision, concept: Concept) -> bool:
    definition = collapse_whitespace(decision.definition)
    return bool(concept.definition) and definition == concept.definition
