"""Ask the LLM a batch of questions in up to two rounds, and measure how far to trust it."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

from taxograft.llm.answers import AnswerParser
from taxograft.llm.completions import Completion
from taxograft.llm.dispatcher import Dispatcher, Failure
from taxograft.llm.instructions import AUDIT_INSTRUCTIONS, PLACEMENT_INSTRUCTIONS
from taxograft.llm.outline import TaxonomyView
from taxograft.llm.prompts import Request, RequestPlanner
from taxograft.llm.questions import Answer, Question
from taxograft.llm.settings import LlmSettings
from taxograft.llm.trust import MIN_TRUST, Observation, estimate_trust
from taxograft.taxonomy import Taxonomy, Term
from taxograft.utils.cache import Cache
from taxograft.utils.progress import ProgressCallback

logger = logging.getLogger(__name__)

ParentScorer: TypeAlias = Callable[[Term, Sequence[str]], Sequence[float]]
"""Scores concepts as parents of a term. Higher is better."""

# The descendants of an opened branch that are scored, to select those that the outline shows.
MAX_OPENED_CONCEPTS = 2000
_CALIBRATION_BILLED_TERM_COUNT = 20
_MIN_ANSWERED_SHARE = 0.25
# A truncated reply that is longer than this, and has no valid answer, did not lack room.
_MAX_PARTIAL_ANSWER_CHARACTERS = 500

_UNUSABLE = Failure("the response has no valid answer for it")
_TRUNCATED = Failure("the response was truncated")
_REFUSED = Failure("the model refused")
_UNTRUSTED = Failure("the model did no better than the ranker on hidden concepts")
_UNMEASURED = Failure("too few hidden concepts were answered to measure the trust")


class Consultation(NamedTuple):
    results: list[Answer | Failure]
    """One for each question."""
    trust: float
    is_measured: bool
    """False if the taxonomy has no leaves to hide, so that `trust` is only the prior mean."""


class _Batch:
    """The state of one list of questions across the rounds."""

    def __init__(self, planner: RequestPlanner, requests: list[Request]) -> None:
        self.planner, self.requests = planner, requests
        self.results: dict[int, Answer | Failure] = {}

    def record_outcome(self, request: Request, outcome: Completion | Failure) -> dict[int, Answer]:
        """Return the usable answers. They replace earlier results, which a failure does not."""
        if isinstance(outcome, Failure):
            answers, failure = {}, outcome
        else:
            parser = AnswerParser(request, self.planner.questions, self.planner.view.taxonomy)
            answers = parser.parse_answers(outcome.text)
            failure = _classify_omission(outcome, bool(answers))
        self.results = dict.fromkeys(request.indices, failure) | self.results | answers
        return answers


class Consultant:
    """The LLM of one placer."""

    def __init__(self, settings: str | LlmSettings, cache: Cache) -> None:
        self.settings = LlmSettings(settings) if isinstance(settings, str) else settings
        self._dispatcher = Dispatcher(self.settings, cache)

    def ask_questions(
        self,
        taxonomy: Taxonomy,
        questions: Sequence[Question],
        hidden_questions: Mapping[str, Question],
        score_parents: ParentScorer,
        progress: ProgressCallback,
        instructions: str = PLACEMENT_INSTRUCTIONS,
    ) -> Consultation:
        """Ask `questions`, and `hidden_questions`, which are about leaves, by concept id.

        The hidden concepts have requests of their own. These depend on the taxonomy alone, so the
        cache answers them for later batches.
        """
        context, usage = self.settings.limits.context, Counter[str]()
        if any(question.concept_id is not None for question in questions):
            instructions = AUDIT_INSTRUCTIONS
        planner = RequestPlanner(TaxonomyView(taxonomy), questions, instructions, context)
        batch = _Batch(planner, planner.plan_first_round())
        hidden_view = TaxonomyView(taxonomy, hidden_questions)
        asked_hidden = list(hidden_questions.values()) if questions else []
        planner = RequestPlanner(hidden_view, asked_hidden, PLACEMENT_INSTRUCTIONS, context)
        calibration = _Batch(planner, planner.plan_first_round(_CALIBRATION_BILLED_TERM_COUNT))

        pending = [(b, request) for b in (calibration, batch) for request in b.requests]
        for is_first_round in (True, False):
            prompts = [request.prompt for _, request in pending]
            outcomes = self._dispatcher.complete_prompts(prompts, usage, progress)
            finished, pending = zip(pending, outcomes, strict=True), []
            for (owner, request), outcome in finished:
                answers = owner.record_outcome(request, outcome)
                if is_first_round and isinstance(outcome, Completion):
                    requests = _plan_follow_up(
                        owner.planner, request, outcome, answers, score_parents
                    )
                    pending += [(owner, follow_up) for follow_up in requests]
            observations = _list_observations(calibration, list(hidden_questions), is_first_round)
            if (trust := estimate_trust(observations)) < MIN_TRUST:
                break
        self._dispatcher.finish_run(usage)

        if questions:
            _log_trust(observations, trust, bool(hidden_questions))
        results = [batch.results[index] for index in range(len(questions))]
        if trust < MIN_TRUST or len(observations) < _MIN_ANSWERED_SHARE * len(hidden_questions):
            failure = _UNTRUSTED if trust < MIN_TRUST else _UNMEASURED
            results = [failure if isinstance(result, Answer) else result for result in results]
        failures = Counter(result.cause for result in results if isinstance(result, Failure))
        for cause, count in failures.items():
            logger.warning("%d term(s) keep the ranker's result: %s.", count, cause)
        return Consultation(results, trust, bool(hidden_questions))


def _classify_omission(completion: Completion, has_answers: bool) -> Failure:
    """Return why `completion` lacks the answer to a question."""
    if completion.is_refused:
        return _REFUSED
    # A reasoning model may use up its limit before it answers. A weak model repeats itself.
    reply = completion.text.rpartition("</think>")[2].partition("<think>")[0]
    is_off_format = not has_answers and len(reply) > _MAX_PARTIAL_ANSWER_CHARACTERS
    return _TRUNCATED if completion.is_truncated and not is_off_format else _UNUSABLE


def _plan_follow_up(
    planner: RequestPlanner,
    request: Request,
    completion: Completion,
    answers: Mapping[int, Answer],
    score_parents: ParentScorer,
) -> list[Request]:
    """Open the chosen branches, and ask again for missing answers.

    The result depends on this response alone, so a resumed run builds the same requests.
    """
    # A model that had room but gave no valid answer would not do better on a second attempt.
    is_cut_short = _classify_omission(completion, bool(answers)) != _UNUSABLE
    opened_ids: dict[int, Sequence[str]] = {}
    for index in request.indices:
        if (answer := answers.get(index)) is None:
            if answers or is_cut_short:
                opened_ids[index] = ()
        elif answer.branch_ids:
            term = planner.questions[index].term
            opened_ids[index] = _open_branches(planner.view, term, answer, score_parents)
    term_count = len(request.indices)
    return planner.plan_second_round(
        opened_ids, math.ceil(term_count / 2) if is_cut_short else term_count
    )


def _open_branches(
    view: TaxonomyView, term: Term, answer: Answer, score_parents: ParentScorer
) -> list[str]:
    """Return the model's earlier choices, then the descendants of its branches, likeliest first."""
    limit = MAX_OPENED_CONCEPTS // len(answer.branch_ids)
    links = (link for id in answer.branch_ids for link in islice(view.iter_links(id), limit))
    ids = list(dict.fromkeys(child for _, child in links))
    scores = dict(zip(ids, score_parents(term, ids), strict=True))
    chosen_ids = (id for id in (*answer.branch_ids, *answer.parents) if isinstance(id, str))
    return [*chosen_ids, *sorted(ids, key=lambda id: -scores[id])]


def _list_observations(
    calibration: _Batch, hidden_ids: Sequence[str], is_first_round: bool
) -> list[Observation]:
    def is_evidence(result: Answer | Failure) -> bool:
        if isinstance(result, Failure):
            return result == _UNUSABLE  # Other failures, such as a timeout, are not the model's.
        # An answer that opens a branch is provisional until the second round.
        return bool(result.parents) and not (is_first_round and result.branch_ids)

    return [
        Observation(
            calibration.planner.questions[index].ranking,
            result.parents if isinstance(result, Answer) else {},
            calibration.planner.view.taxonomy[hidden_ids[index]].parents,
        )
        for index, result in sorted(calibration.results.items())
        if is_evidence(result)
    ]


def _log_trust(observations: Sequence[Observation], trust: float, has_leaves: bool) -> None:
    if not has_leaves:
        logger.warning(
            "The taxonomy has too few leaves to test the LLM on, so no term is confident."
        )
    elif observations:
        logger.info(
            "Of %d hidden concepts, the LLM placed %d right and the ranker %d. Trust: %.2f.",
            len(observations),
            sum(next(iter(o.stated), None) in o.expected for o in observations),
            sum(next(iter(o.ranking), None) in o.expected for o in observations),
            trust,
        )
