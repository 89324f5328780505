"""Ask the LLM which grouping terms a list lacks, and then for the parent of each of its terms."""

import logging
from collections import Counter
from collections.abc import Sequence

from taxograft.llm.answers import AnswerParser, parse_proposed_terms
from taxograft.llm.completions import Completion
from taxograft.llm.dispatcher import Dispatcher, Failure, Prompt
from taxograft.llm.instructions import DATA_NOTICE
from taxograft.llm.outline import OutlinePruner, TaxonomyView
from taxograft.llm.prompts import MAX_TERMS_PER_REQUEST, RequestPlanner
from taxograft.llm.questions import Answer, Question
from taxograft.llm.settings import LlmSettings
from taxograft.llm.tokens import estimate_tokens
from taxograft.taxonomy import Taxonomy, Term
from taxograft.utils.cache import Cache
from taxograft.utils.progress import ProgressCallback

logger = logging.getLogger(__name__)

MAX_PROPOSED_TERMS = 60
_TOKENS_PER_PROPOSAL = 50
_MAX_OUTLINE_TOKENS = 60_000
_MAX_OUTPUT_TOKENS = 16_000
_MARKUP_TOKENS = 80

GROUPING_INSTRUCTIONS = f"""\
You help to build a taxonomy from a flat list of terms. Propose the grouping terms that it lacks.

<outline> is a rough first draft by a simple program: one term a line, as an id and a label, \
indented under its parent. [+N] means that N more children are not shown. Its links will be \
revised, so ignore its mistakes.
{DATA_NOTICE}
- Propose a broader term only if at least two terms of the list belong directly under it, and a \
curator would miss it. A good taxonomy may need none.
- Never propose a term that the list has, or a synonym of one, or a group such as "other".
- Write in the language and the style of the labels.

Reply with one line of JSON for each proposal, most useful first, and nothing else:
{{"term": "label", "definition": "at most 20 words"}}
If there is none, reply with [].
"""

LINKING_INSTRUCTIONS = f"""\
You build a taxonomy from a flat list of terms. Give each term its direct parent in that list.

<batch> lists the terms that can be parents, as an id and a label.
<definitions> describes some of them.
<terms> has the terms to answer now, with the guesses of a simple program. These are wrong about \
half of the time, and often lack the right parent.
{DATA_NOTICE}
- Choose the most specific term that the term is a kind of or, among topics, a subtopic of.
- A term that is parallel to another is its sibling, not its child. Being related is not enough.
- If no term of the list is broader, answer "top".

Reply with one line of JSON for each term of <terms>, in order, and nothing else:
{{"term": "n1 label", "parents": {{"n12 label": 0.8, "n40 label": 0.15}}}}
"parents" has the one to three likeliest direct parents, best first, each with the probability \
that a curator chooses exactly it. Be calibrated: of the answers with 0.9, nine in ten should be \
right. Use only ids that you were shown, or "top" for no parent.
Add "same_as": [{{"id": "n7", "p": 0.9}}] only if the term means exactly the same as that one.
"""

_UNANSWERED = Failure("the response has no valid answer for it")


class ListConsultant:
    """The LLM of one run of `build`."""

    def __init__(
        self, settings: str | LlmSettings, cache: Cache, progress: ProgressCallback
    ) -> None:
        self._settings = LlmSettings(settings) if isinstance(settings, str) else settings
        self._dispatcher, self._progress = Dispatcher(self._settings, cache), progress
        self._usage = Counter[str]()

    @property
    def pending_request_count(self) -> int:
        return self._dispatcher.exported_count

    def propose_terms(self, draft: Taxonomy) -> list[Term]:
        """Return the grouping terms that the LLM misses in `draft`. They may be redundant."""
        context = self._settings.limits.context
        output_tokens = min(context // 4, _MAX_OUTPUT_TOKENS)
        max_count = min(len(draft) // 2, MAX_PROPOSED_TERMS, output_tokens // _TOKENS_PER_PROPOSAL)
        overhead = output_tokens + estimate_tokens(GROUPING_INSTRUCTIONS) + _MARKUP_TOKENS
        view = TaxonomyView(draft)
        pruner = OutlinePruner(view, min(context - overhead, _MAX_OUTLINE_TOKENS))
        pruner.add_links(view.iter_links(None))
        outline = pruner.build_outline().text
        text = f"<outline>\n{outline}\n</outline>\nReply with at most {max_count} line(s) of JSON."
        prompt = Prompt(
            GROUPING_INSTRUCTIONS, text, _TOKENS_PER_PROPOSAL * max_count // 2, output_tokens
        )
        [outcome] = self._dispatcher.complete_prompts([prompt], self._usage, self._progress)
        if isinstance(outcome, Completion):
            return parse_proposed_terms(outcome.text)[:max_count]
        if not self.pending_request_count:
            logger.warning("The LLM proposed no grouping terms: %s.", outcome.cause)
        return []

    def ask_questions(
        self, questions: Sequence[Question], indices: Sequence[int]
    ) -> dict[int, Answer | Failure]:
        """Ask the questions at `indices`, and once more those that a response left out."""
        view, context = TaxonomyView(Taxonomy([])), self._settings.limits.context
        planner = RequestPlanner(view, questions, LINKING_INSTRUCTIONS, context)
        results: dict[int, Answer | Failure] = dict.fromkeys(indices, _UNANSWERED)
        requests = planner.plan_second_round(dict.fromkeys(indices, ()), MAX_TERMS_PER_REQUEST)
        for is_first_round in (True, False):
            prompts = [request.prompt for request in requests]
            outcomes = self._dispatcher.complete_prompts(prompts, self._usage, self._progress)
            finished, requests = zip(requests, outcomes, strict=True), []
            for request, outcome in finished:
                if isinstance(outcome, Failure):
                    results |= dict.fromkeys(request.indices, outcome)
                    continue
                answers = AnswerParser(request, questions, view.taxonomy).parse_answers(
                    outcome.text
                )
                results |= answers
                # A model that had room but gave no valid answer would not do better next time.
                if is_first_round and (answers or outcome.is_truncated or outcome.is_refused):
                    missing = dict.fromkeys((i for i in request.indices if i not in answers), ())
                    requests += planner.plan_second_round(missing, (len(request.indices) + 1) // 2)
        return results

    def finish_run(self) -> None:
        self._dispatcher.finish_run(self._usage)
