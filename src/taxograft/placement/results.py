"""Placements, and the rules that derive a status from a method's probabilities."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from taxograft.formats.reports import TOP_LEVEL_LABEL as TOP_LEVEL_LABEL
from taxograft.methods import Assessment, Suggestion
from taxograft.placement.duplicates import count_shared_names, may_be_duplicate
from taxograft.placement.translations import find_translated_duplicates
from taxograft.taxonomy import Taxonomy, Term
from taxograft.taxonomy.display import shorten_text, wrap_html
from taxograft.utils import html

Status: TypeAlias = Literal["confident", "review", "exists", "no_fit", "error"]

# Probability thresholds. benchmarks/outcomes.py measures each on validation data.
CONFIDENT_THRESHOLD = 0.9
# These four apply to an LLM's judgements and to earlier saved models. See also `_StatusRules`.
DUPLICATE_THRESHOLD = 0.5
OUT_OF_DOMAIN_THRESHOLD = 0.5
FURTHER_PARENT_THRESHOLD = 0.5
CHILD_THRESHOLD = 0.3
MAX_SMALL_TAXONOMY_SIZE = 500


class _StatusRules(NamedTuple):
    duplicate: float = 0.25
    namesake_duplicate: float = 0.25
    """For a concept with the term's name. It applies only if both have a definition."""
    possible_duplicate: float = 0.12
    """From this probability of being a duplicate, a new term is not confident."""
    shared_name_count: float = 3
    """Two senses of a word seldom share this many names."""
    out_of_domain: float = 0.15
    out_of_domain_without_definition: float = 0.7
    """Without a definition, even an in-domain term can be far from all of a small taxonomy."""
    in_domain_confidence: float = 0.7
    """A term is in the domain if a concept below a root is its parent with this confidence."""
    further_parent: float = 0.4
    child: float = 0.1


_RULES = _StatusRules()
# By its name alone, a new sibling often looks like a duplicate.
_NO_DEFINITION_RULES = _RULES._replace(duplicate=0.5, possible_duplicate=0.25)
# The thresholds belong to a relation network, so earlier saved models keep theirs.
_LEGACY_RULES = _StatusRules(
    duplicate=DUPLICATE_THRESHOLD,
    namesake_duplicate=0.1,
    possible_duplicate=math.inf,
    shared_name_count=math.inf,
    out_of_domain=OUT_OF_DOMAIN_THRESHOLD,
    out_of_domain_without_definition=0.85,
    in_domain_confidence=math.inf,
    further_parent=FURTHER_PARENT_THRESHOLD,
    child=CHILD_THRESHOLD,
)

_PHRASE_BY_RELATION = {
    "matches": "the same as",
    "namesakes": "named like, but distinct from,",
    "further_parents": "also under",
    "children": "above",
}


@dataclass(frozen=True, slots=True)
class Candidate:
    """A concept, or another new term, that is suggested in some relation to the term.

    An `id` of None is the top level, whose path is empty.
    """

    id: str | None
    label: str
    path: tuple[str, ...]
    """The labels from a root down to the candidate."""
    confidence: float
    reason: str = ""
    sibling_ids: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The candidate's children that `reason` cites."""
    imported_from: str = ""
    """The name of the import that defines the concept, or "" if it is the taxonomy's own."""
    parent_id: str | None = field(default=None, compare=False, repr=False)
    """The id of the concept before it on `path`, if there is one and it is known."""

    @classmethod
    def from_taxonomy(
        cls,
        taxonomy: Taxonomy,
        id: str | None,
        confidence: float,
        reason: str = "",
        sibling_ids: tuple[str, ...] = (),
    ) -> Self:
        path = () if id is None else taxonomy.get_label_path(id)
        label = path[-1] if path else TOP_LEVEL_LABEL
        imported_from = "" if id is None else taxonomy[id].imported_from
        parent_ids = () if id is None else taxonomy[id].parents
        if id is not None and parent_ids[1:]:
            parent_ids = taxonomy.path(id)[-2:]
        details = reason, sibling_ids, imported_from, next(iter(parent_ids), None)
        return cls(id, label, path, round(confidence, 4), *details)

    @property
    def has_known_parent(self) -> bool:
        """Whether `parent_id` is valid. None then means that the candidate is a root."""
        return self.parent_id is not None or len(self.path) == 1

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "label": self.label,
            "path": list(self.path),
            "confidence": self.confidence,
            "reason": self.reason,
            **({"imported_from": self.imported_from} if self.imported_from else {}),
        }


@dataclass(frozen=True, slots=True, repr=False)
class Placement:
    """The result for one term."""

    id: str
    """The term's own id, or a provisional one."""
    term: Term
    status: Status
    candidates: tuple[Candidate, ...] = ()
    """Possible parents, best first."""
    matches: tuple[Candidate, ...] = ()
    """The concepts that the term seems to duplicate."""
    namesakes: tuple[Candidate, ...] = ()
    """The concepts that have the term's name, but seem to have another meaning."""
    further_parents: tuple[Candidate, ...] = ()
    """Likely parents besides the first candidate."""
    children: tuple[Candidate, ...] = ()
    """Concepts that probably belong under the term."""
    error: str = ""
    llm_note: str = ""
    """With an LLM: why its answer was not used, or its reason for the status."""
    warnings: tuple[str, ...] = ()
    """What a curator should check. The first candidate's reason repeats them."""
    is_possible_duplicate: bool = False
    """Whether a new term resembles a concept too much to be confident."""
    is_aligned: bool = False
    """Whether the term's stated parent or children were taken into account."""

    @property
    def label(self) -> str:
        return self.term.label

    @property
    def best_match(self) -> Candidate | None:
        """The concept that the term most likely is, if its status is `exists`."""
        return self.matches[0] if self.status == "exists" and self.matches else None

    @property
    def shown_concepts(self) -> tuple[Candidate, ...]:
        """What a display lists: the matches of a duplicate, and otherwise the candidates."""
        return self.matches if self.best_match else self.candidates

    @property
    def note(self) -> str:
        """A summary of the error, or of the results other than the candidates."""
        parts = [self.error or "seems to be from another domain" * (self.status == "no_fit")]
        for name, phrase in _PHRASE_BY_RELATION.items():
            if related := getattr(self, name):
                parts.append(f"{phrase} {', '.join(f'{c.label} ({c.id})' for c in related)}")
        concepts = self.matches or (*self.candidates[:1], *self.further_parents)
        parts += (
            f"{c.label} is imported from {c.imported_from}" for c in concepts if c.imported_from
        )
        return "; ".join(filter(None, [*parts, *self.warnings, self.llm_note]))

    def __repr__(self) -> str:
        detail = f", {shorten_text(self.error)}" if self.error else ""
        for concept in self.shown_concepts[:1]:
            relation = "same as" if self.best_match else "under"
            confidence = format_confidence(concept.confidence)
            detail = f", {relation} {shorten_text(concept.label)!r} ({confidence})"
        return f"<Placement {shorten_text(self.label)!r}: {self.status}{detail}>"

    def _repr_html_(self) -> str:
        summary = ": ".join(filter(None, (self.status, self.note)))
        caption = f"<p><b>{escape(shorten_text(self.label, 200))}</b> {escape(summary)}</p>"
        headings = "Same as" if self.best_match else "Parent", "Id", "Confidence", "Path", "Reason"
        rows = [
            (c.label, c.id or "", format_confidence(c.confidence), " > ".join(c.path), c.reason)
            for c in self.shown_concepts
        ]
        return wrap_html(caption + (html.render_table(headings, rows) if rows else ""))

    def with_warning(self, warning: str) -> Self:
        first, *others = self.candidates
        first = replace(first, reason=f"{first.reason}; {warning}")
        return replace(self, candidates=(first, *others), warnings=(*self.warnings, warning))

    def to_dict(self) -> dict[str, Any]:
        """Return the placement as one record of the JSON Lines output."""
        relation_names = ("candidates", *_PHRASE_BY_RELATION)
        record: dict[str, Any] = {
            "id": self.id,
            "label": self.label,
            "status": self.status,
            **{name: [c.to_dict() for c in getattr(self, name)] for name in relation_names},
            "error": self.error or None,
            "synonyms": list(self.term.synonyms),
            "definition": self.term.definition,
            "extra": dict(self.term.extra),
            **({"llm_note": self.llm_note} if self.llm_note else {}),
        }
        for match, fields in zip(self.matches, record["matches"], strict=True):
            if match.has_known_parent:
                fields["parent_id"] = match.parent_id
        return record


def format_confidence(confidence: float) -> str:
    """Round down, so that a term with the status `review` never shows 90%."""
    return f"{min(int(round(100 * confidence, 6)), 99) or '<1'}%"


def classify_confidence(candidates: Sequence[Candidate], is_calibrated: bool) -> Status:
    """Return "confident" or "review", by the first candidate's confidence."""
    is_confident = is_calibrated and candidates and candidates[0].confidence >= CONFIDENT_THRESHOLD
    return "confident" if is_confident else "review"


def build_placement(
    taxonomy: Taxonomy,
    id: str,
    term: Term,
    prepared_term: Term,
    assessment: Assessment,
    is_calibrated: bool,
    new_paths: Mapping[str, tuple[str, ...]] = MappingProxyType({}),
) -> Placement:
    """Return the placement. `prepared_term` is the term as it was passed to the method.

    `new_paths` has the path of each other new term in the ranking, by id.
    """

    def build_parent(suggestion: Suggestion) -> Candidate:
        id, confidence, reason, _, sibling_ids = suggestion
        if id is not None and (path := new_paths.get(id)):
            return Candidate(id, path[-1], path, round(confidence, 4), reason)
        return Candidate.from_taxonomy(taxonomy, id, confidence, reason, sibling_ids)

    def build_candidates(probabilities: Mapping[str, float]) -> tuple[Candidate, ...]:
        sorted_ids = sorted(probabilities, key=lambda id: -probabilities[id])
        return tuple(Candidate.from_taxonomy(taxonomy, id, probabilities[id]) for id in sorted_ids)

    candidates = tuple(map(build_parent, assessment.ranking))
    namesakes = _score_namesakes(taxonomy.named(term.label), assessment.duplicate_probabilities)
    duplicates = _select_duplicates(taxonomy, prepared_term, assessment, namesakes)
    duplicates |= dict.fromkeys(find_translated_duplicates(taxonomy, term), 1.0)
    is_new = not duplicates and _is_in_domain(taxonomy, prepared_term, assessment)
    status: Status = "exists" if duplicates else "no_fit"
    if is_new:
        status = classify_confidence(candidates, is_calibrated)
    # Further parents and children were estimated for an existing parent, and could close a cycle.
    has_links = is_new and not (candidates and candidates[0].id in new_paths)
    rules = _get_rules(prepared_term, assessment)
    parents = dict(_select_parents(taxonomy, assessment, rules.further_parent)) if has_links else {}
    ancestor_ids = {ancestor for parent in parents for ancestor in taxonomy.ancestors(parent)}
    children = {
        child: probability
        for child, probability in assessment.child_probabilities.items()
        if has_links and probability >= rules.child and child not in ancestor_ids
        if not taxonomy[child].imported_from
    }
    placement = Placement(
        id,
        term,
        status,
        candidates,
        matches=build_candidates(duplicates),
        namesakes=build_candidates({c: p for c, p in namesakes.items() if c not in duplicates}),
        further_parents=build_candidates(dict(list(parents.items())[1:])),
        children=build_candidates(children),
        is_aligned=assessment.is_aligned,
    )
    if is_new and (
        similar_id := _find_possible_duplicate(taxonomy, prepared_term, assessment, namesakes)
    ):
        placement = replace(placement, status="review", is_possible_duplicate=True)
        return placement.with_warning(
            f"perhaps the same as {taxonomy[similar_id].label} ({similar_id})"
        )
    return placement


def _get_rules(term: Term, assessment: Assessment) -> _StatusRules:
    if assessment.is_legacy:
        return _LEGACY_RULES
    return _RULES if term.definition else _NO_DEFINITION_RULES


def _is_in_domain(taxonomy: Taxonomy, term: Term, assessment: Assessment) -> bool:
    rules = _get_rules(term, assessment)
    for id, confidence, *_ in assessment.ranking[:1]:
        is_below_root = id is not None and id in taxonomy and taxonomy[id].parents
        if is_below_root and confidence >= rules.in_domain_confidence:
            return True
    if term.definition or len(taxonomy) > MAX_SMALL_TAXONOMY_SIZE:
        return assessment.out_of_domain_probability < rules.out_of_domain
    return assessment.out_of_domain_probability < rules.out_of_domain_without_definition


def _score_namesakes(ids: Sequence[str], probabilities: Mapping[str, float]) -> dict[str, float]:
    """Return the duplicate probability of each concept in `ids`.

    The method scores only the most similar ones. The others get the lowest of those scores.
    """
    min_probability = min((probabilities[id] for id in ids if id in probabilities), default=1.0)
    return {id: probabilities.get(id, min_probability) for id in ids}


def _select_duplicates(
    taxonomy: Taxonomy, term: Term, assessment: Assessment, namesakes: Mapping[str, float]
) -> dict[str, float]:
    """Return the probability of each concept that `term` seems to duplicate, by concept id."""
    probabilities, rules = assessment.duplicate_probabilities, _get_rules(term, assessment)
    if assessment.is_aligned:  # The probabilities are exclusive, and already weigh equal names.
        plausible = {
            id: p for id, p in probabilities.items() if may_be_duplicate(term.label, taxonomy[id])
        }
        min_probability = max(plausible.values(), default=0) / 2
        is_duplicate = sum(plausible.values()) >= DUPLICATE_THRESHOLD
        return {id: p for id, p in plausible.items() if is_duplicate and p >= min_probability}
    duplicates = {id: p for id, p in probabilities.items() if p >= rules.duplicate}
    for id, probability in namesakes.items():
        has_definitions = term.definition and taxonomy[id].definition
        if probability >= rules.namesake_duplicate or not has_definitions:
            duplicates[id] = probability
    duplicates = {
        id: p for id, p in duplicates.items() if may_be_duplicate(term.label, taxonomy[id])
    }
    if 1 + len(term.synonyms) >= rules.shared_name_count:
        ids = (id for name in (term.label, *term.synonyms) for id in taxonomy.named(name))
        for id in dict.fromkeys(ids):
            if count_shared_names(term, taxonomy[id]) >= rules.shared_name_count:
                duplicates[id] = max(probabilities.get(id, 0), rules.duplicate)
    return duplicates


def _find_possible_duplicate(
    taxonomy: Taxonomy, term: Term, assessment: Assessment, namesakes: Mapping[str, float]
) -> str | None:
    """Return the concept with another name that a curator should compare with the new `term`."""
    probabilities = {
        id: probability
        for id, probability in assessment.duplicate_probabilities.items()
        if probability >= _get_rules(term, assessment).possible_duplicate
        and (assessment.is_aligned or id not in namesakes)
        and may_be_duplicate(term.label, taxonomy[id])
    }
    return max(probabilities, key=probabilities.__getitem__, default=None)


def _select_parents(
    taxonomy: Taxonomy, assessment: Assessment, threshold: float
) -> Iterator[tuple[str, float]]:
    """Yield the first candidate, then the likely parents not above or below an earlier one."""
    if not assessment.ranking or (first_id := assessment.ranking[0].id) is None:
        return
    selected_ids = [first_id]
    yield first_id, assessment.ranking[0].confidence
    probabilities = assessment.parent_probabilities
    likely_ids = [id for id, p in probabilities.items() if p >= threshold]
    # Unless the first is likely too, another likely parent is an alternative, not an addition.
    if first_id not in likely_ids:
        return
    for id in sorted(likely_ids, key=lambda id: -probabilities[id]):
        ancestor_ids = taxonomy.ancestors(id)
        if not any(id in taxonomy.ancestors(p) or p in ancestor_ids for p in selected_ids):
            selected_ids.append(id)
            yield id, probabilities[id]
