"""What placements and findings share: the wording of the LLM's part, and its weighting."""

from collections.abc import Mapping, Sequence

from taxograft.llm.dispatcher import Failure
from taxograft.llm.questions import Answer, Judgement, Reference
from taxograft.placement.results import Candidate, Placement
from taxograft.taxonomy import Taxonomy

_FAILURE_PREFIX = "the ranker's result, with no LLM answer: "


def describe_failure(failure: Failure) -> str:
    return _FAILURE_PREFIX + failure.cause


def has_llm_answer(placement: Placement) -> bool:
    """Whether a placement that was made with an LLM includes its answer."""
    return placement.status != "error" and _FAILURE_PREFIX not in placement.llm_note


def select_reason(reference: Reference, answer: Answer, ranker_reason: str) -> str:
    if answer.reason and reference == next(iter(answer.parents), ""):
        return f"LLM: {answer.reason}"
    return ranker_reason or "also considered by the LLM" * (reference in answer.parents)


def blend_judgements(
    taxonomy: Taxonomy,
    ranker_candidates: Sequence[Candidate],
    judgements: Mapping[str, Judgement],
    trust: float,
) -> list[Candidate]:
    """Return the concepts of both sides, best first, with the trust-weighted mean probability."""
    probabilities = {str(c.id): (1 - trust) * c.confidence for c in ranker_candidates}
    for id, judgement in judgements.items():
        probabilities[id] = probabilities.get(id, 0) + trust * judgement.probability
    reasons = {id: f"LLM: {reason}" for id, (_, reason) in judgements.items() if reason}
    return [
        Candidate.from_taxonomy(taxonomy, id, probabilities[id], reasons.get(id, ""))
        for id in sorted(probabilities, key=lambda id: -probabilities[id])
    ]
