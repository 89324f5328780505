"""Merge the LLM's answers into an audit's findings."""

from collections.abc import Sequence
from dataclasses import replace

from taxograft.llm.consultation import Consultation
from taxograft.llm.dispatcher import Failure
from taxograft.llm.questions import Answer, Question
from taxograft.llm.trust import combine_probabilities
from taxograft.placement.audit import Finding, FindingKind
from taxograft.placement.llm.judgements import blend_judgements, describe_failure, select_reason
from taxograft.placement.llm.link_graph import LinkGraph
from taxograft.placement.results import DUPLICATE_THRESHOLD, Candidate
from taxograft.taxonomy import Taxonomy

# A finding whose new score is below this is dismissed.
MIN_SCORE = 0.5


def merge_findings(
    taxonomy: Taxonomy,
    findings: Sequence[Finding],
    questions: Sequence[Question],
    consultation: Consultation,
) -> list[Finding]:
    """Return the findings that remain, highest score first."""
    merged, graph = [], LinkGraph(taxonomy)
    for finding, question, result in zip(findings, questions, consultation.results, strict=True):
        if isinstance(result, Failure):
            merged.append(replace(finding, llm_note=describe_failure(result)))
        elif revised := _revise_finding(taxonomy, finding, question, result, consultation.trust):
            merged.append(revised)
    merged.sort(key=lambda finding: (-finding.score, finding.label))

    # Two findings could otherwise suggest each other's concept as the parent.
    for index, finding in enumerate(merged):
        candidates = tuple(c for c in finding.candidates if not graph.is_below(c.id, finding.id))
        graph.added_parents[finding.id] += [c.id for c in candidates[:1]]
        merged[index] = replace(finding, candidates=candidates)
    return merged


def _revise_finding(
    taxonomy: Taxonomy, finding: Finding, question: Question, answer: Answer, trust: float
) -> Finding | None:
    ranking = question.ranking
    misplacement_score = finding.score * (finding.kind != "duplicate")
    if answer.parents:
        ranking = combine_probabilities(ranking, answer.parents, trust)
        # The ranker selected the concept for its low confidence, so that is not counted twice.
        current_ids = taxonomy[finding.id].parents or (None,)
        doubt = 1 - sum(answer.parents.get(id, 0) for id in current_ids)
        misplacement_score += trust * (doubt - misplacement_score)
        if next(iter(ranking)) in current_ids:
            misplacement_score = 0  # There is no better parent to move it to.
    suspects = blend_judgements(taxonomy, finding.matches, answer.duplicates, trust)
    # The model cannot overrule a copy that has the same name and definition.
    copy_ids = {c.id for c in finding.matches if c.confidence == 1}
    copy_ids.intersection_update(taxonomy.named(finding.label))
    matches = (
        *(replace(c, confidence=1.0) for c in suspects if c.id in copy_ids),
        *(c for c in suspects if c.id not in copy_ids and c.confidence >= DUPLICATE_THRESHOLD),
    )
    scored_kinds: list[tuple[float, FindingKind]] = [
        (misplacement_score, "misplaced" if finding.parents else "no_parent"),
        (matches[0].confidence if matches else 0, "duplicate"),
    ]
    score, kind = max(scored_kinds)
    if score < MIN_SCORE:
        return None
    reasons = {candidate.id: candidate.reason for candidate in finding.candidates}
    candidates = tuple(
        Candidate.from_taxonomy(taxonomy, id, p, select_reason(id, answer, reasons.get(id, "")))
        for id, p in ranking.items()
        if not isinstance(id, int)
    )
    return replace(
        finding,
        kind=kind,
        score=round(score, 4),
        candidates=candidates,
        matches=matches,
        llm_note=matches[0].reason if kind == "duplicate" else "",
    )
