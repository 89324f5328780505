"""Resolve references to concepts. A reference is an id, a unique label or a path of labels."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from operator import attrgetter

from taxograft.formats.document import PATH_SEPARATOR
from taxograft.taxonomy import Concept, normalize_label
from taxograft.taxonomy.labels import LabelMatch, compare_labels, compute_label_key, decode_entities

# Values that mean "no parent", unless a concept has that id or label.
NO_PARENT_MARKERS = {
    *("0", "-1", "-", "–", "—", "null", "none", "nan", "na", "n/a", "#n/a", "\\n"),
    *("root", "top level", "(top level)"),
}
_NUMBER = re.compile(r"0*(\d+)(?:\.0)?")
_MAX_NUMBER_LENGTH = 39


class _LazyConceptIndex:
    """Concept ids by one normalized field. It is built lazily, since exact ids do not need it."""

    def __init__(
        self, concepts: list[Concept], field: str, compute_key: Callable[[str], str]
    ) -> None:
        self._concepts, self._get_field, self._indexed_count = concepts, attrgetter(field), 0
        self._compute_key = compute_key
        self._ids_by_key: dict[str, list[str]] = {}

    def __getitem__(self, name: str) -> set[str]:
        for concept in self._concepts[self._indexed_count :]:
            key = self._compute_key(self._get_field(concept))
            self._ids_by_key.setdefault(key, []).append(concept.id)
        self._indexed_count = len(self._concepts)
        return set(self._ids_by_key.get(self._compute_key(name), ()))


class ReferenceResolver:
    """Looks up concepts by reference, ignoring differences of case and number formatting."""

    def __init__(self, concepts: Iterable[Concept]) -> None:
        self._concept_list = list(concepts)
        self.concepts = {concept.id: concept for concept in self._concept_list}
        self._id_index = _LazyConceptIndex(self._concept_list, "id", self._compute_key)
        self._label_index = _LazyConceptIndex(self._concept_list, "label", self._compute_key)

    def add_concept(self, concept: Concept) -> None:
        self.concepts[concept.id] = concept
        self._concept_list.append(concept)

    def find_by_label(self, label: str) -> Collection[str]:
        return self._label_index[label]

    def find_candidates(self, reference: str) -> list[str]:
        """Return the sorted ids that match `reference`. A path may omit its leading segments."""
        if reference in self.concepts:
            return [reference]
        candidate_ids = self._find_by_id(reference) or self.find_by_label(reference)
        if candidate_ids or ">" not in reference:
            return sorted(candidate_ids)
        segments = split_path(reference)
        # Each pair is a candidate and its ancestor that matches the current segment.
        pairs = {(id, id) for id in self.find_by_label(segments[-1])}
        for segment in reversed(segments[:-1]):
            segment_ids = self.find_by_label(segment)
            pairs = {
                (id, parent)
                for id, ancestor in pairs
                for parent in self.concepts[ancestor].parents
                if parent in segment_ids
            }
        full_path_ids = {id for id, ancestor in pairs if not self.concepts[ancestor].parents}
        return sorted(full_path_ids or {id for id, _ in pairs})

    def find_id(self, reference: str) -> str | None:
        """Return the id, or None if `reference` is unknown. Raise LookupError if ambiguous."""
        candidate_ids = self.find_candidates(reference)
        if len(candidate_ids) > 1:
            raise LookupError(self.describe_ambiguity(reference, candidate_ids))
        return candidate_ids[0] if candidate_ids else None

    def resolve_parents(self, references: Iterable[str]) -> tuple[str, ...]:
        """Return the ids for the references in a parents cell. Unknown ones are kept unchanged."""
        ids = []
        for reference in references:
            if id := self.find_id(reference):
                ids.append(id)
            elif normalize_reference(reference) not in NO_PARENT_MARKERS:
                items = [item.strip() for item in re.split("[;,]", reference) if item.strip()]
                item_ids = [self.find_id(item) for item in items]
                resolved_items = [id or item for id, item in zip(item_ids, items, strict=True)]
                is_list = all(item_ids) or not self.concepts.keys().isdisjoint(items)
                ids += resolved_items if is_list else [reference]
        return tuple(ids)

    def describe_ambiguity(self, reference: str, candidate_ids: list[str]) -> str:
        choices = " or ".join(map(self._describe_concept, candidate_ids[:5]))
        return f"{reference!r} is ambiguous: it may be {choices}. Give its id or its path."

    def _find_by_id(self, reference: str) -> Collection[str]:
        return self._id_index[reference]

    @staticmethod
    def _compute_key(name: str) -> str:
        return normalize_reference(name)

    def _describe_concept(self, id: str) -> str:
        parents = [self.concepts[p].label for p in self.concepts[id].parents if p in self.concepts]
        return f"{id} (under {parents[0]})" if parents and PATH_SEPARATOR not in id else id


class DecisionReferenceResolver(ReferenceResolver):
    """A stricter resolver for decisions, where a wrong match would be written to the file.

    HTML escaping is ignored, an exact label takes precedence over normalized matches, and
    "CO" does not match "Co".
    """

    def find_by_label(self, label: str) -> Collection[str]:
        return _select_best_matches(
            label, {i: self.concepts[i].label for i in self._label_index[label]}
        )

    def find_label_matches(self, label: str) -> list[Concept]:
        """Return the concepts whose label is, or may be, the same as `label`."""
        concepts = map(self.concepts.__getitem__, sorted(self._label_index[label]))
        return [c for c in concepts if compare_labels(label, c.label) != LabelMatch.DIFFERENT]

    def _find_by_id(self, reference: str) -> Collection[str]:
        # An id that is a label, or a path of labels, is matched as labels are.
        ids = self._id_index[reference]
        return [id for id in ids if id != self.concepts[id].label and PATH_SEPARATOR not in id]

    @staticmethod
    def _compute_key(name: str) -> str:
        return normalize_reference(decode_entities(name))


def _select_best_matches(label: str, labels_by_id: Mapping[str, str]) -> set[str]:
    matches = {id: compare_labels(label, other) for id, other in labels_by_id.items()}
    if not (best_match := max(matches.values(), default=LabelMatch.DIFFERENT)):
        # A remaining label with a different key is numerically equal, as 7 and 007 are.
        key = compute_label_key(label)
        return {id for id, other in labels_by_id.items() if compute_label_key(other) != key}
    return {id for id, match in matches.items() if match == best_match}


def split_path(path: str) -> list[str]:
    separator = PATH_SEPARATOR if PATH_SEPARATOR in path else ">"
    return [segment.strip() for segment in path.split(separator)]


def normalize_reference(reference: str) -> str:
    """Normalize as a label, and strip leading zeros and a trailing ".0" from a number.

    Spreadsheets drop such zeros, and data frames append the ".0".
    """
    key = normalize_label(reference)
    number = _NUMBER.fullmatch(key) if len(key) <= _MAX_NUMBER_LENGTH else None
    return number[1] if number else key
