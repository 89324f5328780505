"""The plain sentences that open the evaluation report."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from taxograft.evaluation.metrics import BULK_ACCEPT_TARGET, CalibrationMetrics
from taxograft.placement.results import CONFIDENT_THRESHOLD
from taxograft.taxonomy import Query, Taxonomy

if TYPE_CHECKING:
    from taxograft.evaluation.evaluator import Evaluation

# With fewer terms, the 95% interval of H@1 can be over 35 points wide.
SMALL_SAMPLE_SIZE = 30
# Below this confidence, the method itself expects a prediction to be incorrect.
MIN_THRESHOLD = 0.5


def get_min_threshold(evaluation: "Evaluation") -> float:
    """Return the lowest threshold that the report may recommend for Accept many."""
    # Held-out leaves are easier than real additions, so they cannot justify lowering the default.
    return CONFIDENT_THRESHOLD if evaluation.queries == "held-out" else MIN_THRESHOLD


def describe_queries(evaluation: "Evaluation", taxonomy_name: str, queries_name: str) -> str:
    """State which terms were placed in which taxonomy. Either name may be empty."""
    terms, taxonomy = _format_term_count(evaluation.scores.n), taxonomy_name or "the taxonomy"
    return {
        "held-out": f"Taxograft removed {terms} from {taxonomy}, chosen at random among its "
        "leaves, and placed each again as if it were new.",
        "release": f"Taxograft placed in {taxonomy} the {terms} that "
        f"{queries_name or 'a later release'} added.",
        "test": f"Taxograft placed {terms} from {queries_name or 'a test set'} in {taxonomy}.",
    }[evaluation.queries]


def describe_inputs(evaluation: "Evaluation", taxonomy: Taxonomy, queries: Sequence[Query]) -> str:
    """State whether the figures are from names alone, with definitions or with an LLM."""
    defined_count = sum(bool(query.term.definition) for query in queries)
    if evaluation.names_only or not (defined_count or any(c.definition for c in taxonomy.values())):
        inputs = "from names alone"
    elif defined_count:
        inputs = f"with definitions ({defined_count:,} of {_format_term_count(len(queries))})"
    else:
        inputs = "with the taxonomy's definitions, but from the terms' names alone"
    llm = "without an LLM"
    if evaluation.llm:
        answered_terms = _format_term_count(evaluation.llm_answer_count)
        llm = f"with the LLM {evaluation.llm}, whose answer was used for {answered_terms}"
    return f"The figures are for the method {evaluation.method}, {inputs}, and {llm}."


def describe_accuracy(evaluation: "Evaluation", error_count: int) -> tuple[str, str]:
    """Return how often the first suggestion was right, and the sentences that qualify it."""
    scores = evaluation.scores
    headline = (
        f"The first suggestion was right for {scores.n - error_count:,} of "
        f"{_format_term_count(scores.n)} ({scores.h1:.1f}%)."
    )
    details = (
        f"A right parent was among the first five for {scores.h5:.1f}%. On other terms like "
        f"these, expect the first to be right for {format_interval(scores.intervals['h1'])}."
    )
    if scores.n < SMALL_SAMPLE_SIZE:
        details += " So few terms give only a rough estimate."
    return headline, details


def describe_threshold(
    calibration: CalibrationMetrics | None, min_threshold: float
) -> tuple[str, str]:
    """Return the advice for Accept many and its evidence. None stands for uncalibrated scores."""
    if calibration is None:
        return "Accept many is not available.", "This method's scores are not probabilities."
    if (cut := calibration.select_bulk_accept_cut(min_threshold)) is None:
        return (
            "No threshold can be recommended for Accept many.",
            f"No first suggestion had a confidence of {min_threshold:.0%} or more.",
        )
    threshold = f"{cut.min_confidence:.0%}"
    evidence = (
        f"{_format_term_count(cut.n)} ({cut.coverage:.1f}%) had a confidence of {threshold} or "
        f"more, and the first suggestion was right for {cut.hit_count:,} of them. On other terms "
        f"like these, expect {format_interval(cut.interval)}."
    )
    if cut.meets_target:
        return f"For Accept many, use a threshold of {threshold}.", evidence
    if 100 * cut.hit_count >= BULK_ACCEPT_TARGET * cut.n:
        headline = "Too few terms were confident to recommend a threshold for Accept many."
    else:
        headline = "No threshold can be recommended for Accept many."
    return headline, (
        f"The best supported is {threshold}: {evidence} A recommendation needs at least "
        f"{BULK_ACCEPT_TARGET}%, so check the terms before you accept them."
    )


def format_interval(interval: tuple[float, float]) -> str:
    """Round outwards, so that a lower bound just below the target never appears to meet it."""
    return f"{math.floor(interval[0])}% to {math.ceil(interval[1])}%"


def _format_term_count(count: int) -> str:
    return f"{count:,} term{'s' * (count != 1)}"
