"""Audit a taxonomy: mask each concept, and compare its predicted parents with its actual ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from taxograft.methods import Assessment
from taxograft.placement.duplicates import may_be_duplicate
from taxograft.placement.results import Candidate
from taxograft.taxonomy import Taxonomy

FindingKind: TypeAlias = Literal["misplaced", "duplicate", "no_parent"]

# A concept is reported if the confidence of each of its parents is below this.
MIN_PARENT_CONFIDENCE = 0.01
# Stricter than for a new term, since a curator has accepted both concepts.
MIN_DUPLICATE_PROBABILITY = 0.8
# The score caps for duplicates and isolated concepts, so that clear misplacements rank first.
MAX_DUPLICATE_SCORE = 0.7
MAX_NO_PARENT_SCORE = 0.75


@dataclass(frozen=True, slots=True)
class Finding:
    """A concept that the audit suspects of being misplaced, duplicated or in need of a parent."""

    id: str
    label: str
    kind: FindingKind
    score: float
    """From 0 to 1, for sorting. It is not a probability."""
    parents: tuple[Candidate, ...]
    """Its current parents."""
    candidates: tuple[Candidate, ...]
    """The parents that it would get as a new term, best first."""
    matches: tuple[Candidate, ...] = ()
    """The concepts that it seems to duplicate."""
    llm_note: str = ""
    """With an LLM: why its answer was not used, or its reason for a duplicate."""

    def to_dict(self) -> dict[str, Any]:
        """Return the finding as one record of the JSON Lines output."""
        return {
            "id": self.id,
            "label": self.label,
            "kind": self.kind,
            "score": self.score,
            "parents": [parent.id for parent in self.parents],
            "parent_paths": [list(parent.path) for parent in self.parents],
            "candidates": [candidate.to_dict() for candidate in self.candidates],
            "matches": [match.to_dict() for match in self.matches],
            **({"llm_note": self.llm_note} if self.llm_note else {}),
        }


def build_findings(
    taxonomy: Taxonomy, ids: Sequence[str], assessments: list[Assessment]
) -> list[Finding]:
    """Return the findings, highest score first. A pair of duplicates is listed once."""
    findings, reported_pairs = [], set[frozenset[str]]()

    def build_candidates(rows: Iterable[tuple[Any, ...]]) -> tuple[Candidate, ...]:
        return tuple(Candidate.from_taxonomy(taxonomy, *row) for row in rows)

    for id, assessment in zip(ids, assessments, strict=True):
        duplicates = {
            other_id: probability
            for other_id, probability in _find_duplicates(taxonomy, id, assessment).items()
            if frozenset((id, other_id)) not in reported_pairs
        }
        if not (scored_kinds := list(_score_finding_kinds(taxonomy, id, assessment, duplicates))):
            continue
        reported_pairs.update(frozenset((id, other_id)) for other_id in duplicates)
        score, kind = max(scored_kinds)
        concept, confidences = taxonomy[id], assessment.current_parent_confidences
        finding = Finding(
            id,
            concept.label,
            kind,
            round(score, 4),
            parents=build_candidates((p, confidences.get(p, 0)) for p in concept.parents),
            candidates=build_candidates((s.id, s.confidence, s.reason) for s in assessment.ranking),
            matches=build_candidates(duplicates.items()),
        )
        findings.append(finding)
    return sorted(findings, key=lambda finding: (-finding.score, finding.label))


def _find_duplicates(taxonomy: Taxonomy, id: str, assessment: Assessment) -> dict[str, float]:
    """Return the probability of each likely duplicate of concept `id`, by concept id."""
    duplicates = {
        other_id: probability
        for other_id, probability in assessment.duplicate_probabilities.items()
        if probability >= MIN_DUPLICATE_PROBABILITY
        and may_be_duplicate(taxonomy[id].label, taxonomy[other_id])
    }
    return duplicates | dict.fromkeys(_find_exact_copies(taxonomy, id), 1.0)


def _find_exact_copies(taxonomy: Taxonomy, id: str) -> list[str]:
    """Return the other concepts with the same name and definition."""
    concept = taxonomy[id]
    namesake_ids = taxonomy.named(concept.label) if concept.definition else ()
    return [c for c in namesake_ids if c != id and taxonomy[c].definition == concept.definition]


def _score_finding_kinds(
    taxonomy: Taxonomy, id: str, assessment: Assessment, duplicates: dict[str, float]
) -> Iterator[tuple[float, FindingKind]]:
    # Several parents split the probability, so only the best one counts.
    if (confidence := max(assessment.current_parent_confidences.values())) < MIN_PARENT_CONFIDENCE:
        yield 1 - confidence ** (1 / 6), "misplaced" if taxonomy[id].parents else "no_parent"
    if taxonomy.edge_count and not taxonomy[id].parents and not taxonomy.children(id):
        yield MAX_NO_PARENT_SCORE * (1 - confidence), "no_parent"
    if duplicates:
        yield MAX_DUPLICATE_SCORE * max(duplicates.values()), "duplicate"
