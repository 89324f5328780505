"""Split a batch of questions into prompts that fit the model's context window.

A prompt's sections go from the most to the least stable, so that providers' prefix caches apply:
instructions, outline, batch, definitions, terms.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice, zip_longest
from typing import NamedTuple, TypeVar

from taxograft.llm.dispatcher import Prompt
from taxograft.llm.outline import Outline, OutlinePruner, TaxonomyView
from taxograft.llm.questions import Question, Reference
from taxograft.llm.text import escape_text
from taxograft.llm.tokens import estimate_tokens
from taxograft.taxonomy import Concept, Term

T = TypeVar("T")

TOP_LEVEL_ALIAS = "top"
MAX_TERMS_PER_REQUEST = 80
# Below the output limit of most hosted models.
MAX_OUTPUT_TOKENS = 16_000
EXPECTED_TOKENS_PER_ANSWER = 90
_MAX_TOKENS_PER_ANSWER = 150

# Each request repeats the outline, so these bound the cost of a term in a large batch.
_WHOLE_OUTLINE_TOKENS_PER_TERM = 900
_PRUNED_OUTLINE_TOKENS_PER_TERM = 450
# A smaller batch gets the allowance of this many terms.
_MIN_BILLED_TERM_COUNT = 100
_MIN_PRUNED_OUTLINE_TOKENS = 6000
_MAX_BATCH_LIST_TOKENS = 10_000
_DEFINITION_TOKENS_PER_TERM = 130
# The maximum shares of the input that the instructions leave. The outline gets the remainder.
_TERMS_SHARE, _BATCH_LIST_SHARE, _DEFINITIONS_SHARE = 0.36, 0.12, 0.1
_MARKUP_TOKENS = 80

_SHOWN_CANDIDATE_COUNT = 6
_DEFINED_CANDIDATE_COUNT = 4
_SAMPLED_CHILD_COUNT = 5


class Request(NamedTuple):
    prompt: Prompt
    indices: Sequence[int]
    """The questions that it asks."""
    references: Mapping[str, Reference]
    """What each alias in the prompt stands for. An answer may use no other alias."""
    pruned_ids: frozenset[str]


class RequestPlanner:
    """Builds the requests for one batch of questions, which are identified by their indices."""

    def __init__(
        self, view: TaxonomyView, questions: Sequence[Question], instructions: str, context: int
    ) -> None:
        self.view, self.questions, self._instructions = view, questions, instructions
        self._max_output_tokens = min(context // 4, MAX_OUTPUT_TOKENS)
        overhead = self._max_output_tokens + estimate_tokens(instructions) + _MARKUP_TOKENS
        self._input_tokens = context - overhead
        # Related terms become neighbours, and the input's row order has no effect.
        self._order = sorted(range(len(questions)), key=self._get_sort_key)
        self._positions = {index: position for position, index in enumerate(self._order)}
        self._estimate_term_tokens = cache(
            lambda index: estimate_tokens(self._format_term(index, None))
        )
        self._batch_list_tokens = min(
            _BATCH_LIST_SHARE * self._input_tokens, _MAX_BATCH_LIST_TOKENS
        )

    def plan_first_round(self, min_billed_count: int = _MIN_BILLED_TERM_COUNT) -> list[Request]:
        groups = list(self._group_questions(self._order, MAX_TERMS_PER_REQUEST))
        billed_count = max(len(self._order), min_billed_count) / max(len(groups), 1)
        max_tokens = min(_WHOLE_OUTLINE_TOKENS_PER_TERM * billed_count, self._input_tokens)
        whole_outline = self.view.render_whole(int(max_tokens))
        return [self._build_request(group, whole_outline, {}) for group in groups]

    def plan_second_round(
        self, opened_ids: Mapping[int, Sequence[str]], max_term_count: int
    ) -> list[Request]:
        """`opened_ids` has, for each question to ask again, the concepts to show, best first."""
        groups = self._group_questions(list(opened_ids), max_term_count)
        return [self._build_request(group, None, opened_ids) for group in groups]

    def _get_sort_key(self, index: int) -> tuple[tuple[str, ...], str, str]:
        question = self.questions[index]
        parent_id = next((id for id in question.ranking if isinstance(id, str)), None)
        path = () if parent_id is None else self.view.taxonomy.get_label_path(parent_id)
        return path, question.term.label, question.term.definition

    def _group_questions(self, indices: Sequence[int], max_count: int) -> Iterator[list[int]]:
        """Yield consecutive groups of about equal size."""
        max_count = min(max_count, self._max_output_tokens // _MAX_TOKENS_PER_ANSWER)
        group_size = math.ceil(len(indices) / max(math.ceil(len(indices) / max_count), 1))
        group, token_count = list[int](), 0
        for index in indices:
            token_count += self._estimate_term_tokens(index)
            is_full = len(group) == group_size or token_count > _TERMS_SHARE * self._input_tokens
            if group and is_full:
                yield group
                group, token_count = [], self._estimate_term_tokens(index)
            group.append(index)
        if group:
            yield group

    def _build_request(
        self,
        indices: Sequence[int],
        outline: Outline | None,
        opened_ids: Mapping[int, Sequence[str]],
    ) -> Request:
        """Use `outline` if it fits, and otherwise prune one for these questions."""
        batch_lines = self._list_batch(indices)
        definition_tokens = min(
            _DEFINITION_TOKENS_PER_TERM * max(len(indices), 10),
            int(_DEFINITIONS_SHARE * self._input_tokens),
        )
        term_tokens = sum(map(self._estimate_term_tokens, indices))
        batch_text = "\n".join(batch_lines.values())
        free_tokens = (
            self._input_tokens - term_tokens - definition_tokens - estimate_tokens(batch_text)
        )
        if outline is None or estimate_tokens(outline.text) > free_tokens:
            allowance = max(
                _PRUNED_OUTLINE_TOKENS_PER_TERM * len(indices), _MIN_PRUNED_OUTLINE_TOKENS
            )
            outline = self._prune_outline(indices, opened_ids, min(allowance, free_tokens))
        aliases: dict[Reference, str] = {None: TOP_LEVEL_ALIAS}
        aliases.update(outline.aliases.items())
        aliases.update((index, self._get_term_alias(index)) for index in (*batch_lines, *indices))
        sections = {
            "outline": outline.text,
            "batch": batch_text,
            "definitions": "\n".join(self._list_definitions(indices, aliases, definition_tokens)),
            "terms": "\n".join(self._format_term(index, aliases) for index in indices),
        }
        text = "".join(f"<{name}>\n{body}\n</{name}>\n" for name, body in sections.items() if body)
        prompt = Prompt(
            self._instructions,
            f"{text}Reply with {len(indices)} line(s) of JSON, one for each term of <terms>.",
            EXPECTED_TOKENS_PER_ANSWER * len(indices),
            self._max_output_tokens,
        )
        references = {alias: reference for reference, alias in aliases.items()}
        return Request(prompt, indices, references, outline.pruned_ids)

    def _prune_outline(
        self, indices: Sequence[int], opened_ids: Mapping[int, Sequence[str]], max_tokens: int
    ) -> Outline:
        view, pruner = self.view, OutlinePruner(self.view, max_tokens)
        rankings = [self._list_related_ids(self.questions[index]) for index in indices]
        leading_ids = list(dict.fromkeys(_interleave(ids[:3] for ids in rankings)))
        pruner.add_concepts(leading_ids, 0.6)
        pruner.add_concepts(_interleave(opened_ids.get(index, ()) for index in indices), 0.7)
        pruner.add_concepts(_interleave(ids[:_SHOWN_CANDIDATE_COUNT] for ids in rankings), 0.25)
        if not any(opened_ids.get(index) for index in indices):
            pruner.add_links(view.iter_links(None), 0.2)  # The model chooses branches from these.
        samples = (islice(view.iter_links(id), _SAMPLED_CHILD_COUNT) for id in leading_ids)
        pruner.add_links(_interleave(samples), 0.2)
        pruner.add_concepts(_interleave(rankings), 0.15)
        parent_ids = (parent for id in leading_ids for parent in view.taxonomy[id].parents)
        nearby_ids = dict.fromkeys([*leading_ids, *parent_ids])
        pruner.add_links(_interleave(map(view.iter_links, nearby_ids)))
        pruner.add_links(view.iter_links(None))
        return pruner.build_outline()

    def _list_related_ids(self, question: Question) -> list[str]:
        """Return the concepts that the question's text refers to, most important first."""
        own_ids: tuple[str, ...] = ()
        if question.concept_id is not None:
            own_ids = (question.concept_id, *self.view.taxonomy[question.concept_id].parents)
        references = (*own_ids, *question.match_ids, *question.ranking)
        return [id for id in references if isinstance(id, str)]

    def _list_batch(self, indices: Sequence[int]) -> dict[int, str]:
        """Return a line for each possible new parent. If too many, keep the likeliest."""
        suggested = _interleave(self.questions[index].ranking for index in indices)
        start, stop = self._positions[indices[0]], self._positions[indices[-1]] + 1
        neighbours = _interleave([self._order[stop:], reversed(self._order[:start])])
        lines, token_count = {}, 0
        for index in chain(indices, suggested, self._order[start:stop], neighbours):
            if isinstance(index, int) and index not in lines:
                line = f"{self._get_term_alias(index)} {self._get_label(index)}"
                token_count += estimate_tokens(line) + 1
                if token_count > self._batch_list_tokens:
                    break
                lines[index] = line
        parent_indices = (index for index in lines if self.questions[index].can_be_parent)
        return {i: lines[i] for i in sorted(parent_indices, key=self._positions.__getitem__)}

    def _list_definitions(
        self, indices: Sequence[int], aliases: Mapping[Reference, str], max_tokens: int
    ) -> Iterator[str]:
        questions = (self.questions[index] for index in indices)
        rankings = ((*q.match_ids, *islice(q.ranking, _DEFINED_CANDIDATE_COUNT)) for q in questions)
        for reference in dict.fromkeys(_interleave(rankings)):
            if reference is None or reference not in aliases or reference in indices:
                continue
            if description := _describe_item(self._get_item(reference), 20, 55):
                line = f"{aliases[reference]} {self._get_label(reference)}{description}"
                if (max_tokens := max_tokens - estimate_tokens(line) - 1) < 0:
                    return
                yield line

    def _format_term(self, index: int, aliases: Mapping[Reference, str] | None) -> str:
        """Without `aliases`, return a text that is at least as long as the final one."""
        question = self.questions[index]

        def format_references(heading: str, references: Iterable[Reference]) -> str:
            names = [
                f"{aliases[r] if aliases else 'c00000'} {escape_text(self._get_label(r), 20)}"
                for r in islice(references, _SHOWN_CANDIDATE_COUNT)
                if aliases is None or r in aliases
            ]
            return f"\n\t{heading}: {'; '.join(names)}" if names else ""

        description = _describe_item(question.term, 40, min(160, self._input_tokens // 10))
        text = f"{self._get_term_alias(index)} {self._get_label(index)}{description}"
        if (id := question.concept_id) is not None:
            text += format_references("its own concept", [id])
            text += format_references("now under", self.view.taxonomy[id].parents or [None])
        text += format_references("possibly the same as", question.match_ids)
        return text + format_references("guesses", question.ranking) + "\n"

    def _get_term_alias(self, index: int) -> str:
        return f"n{self._positions[index] + 1}"

    def _get_item(self, reference: str | int) -> Concept | Term:
        if isinstance(reference, int):
            return self.questions[reference].term
        return self.view.taxonomy[reference]

    def _get_label(self, reference: Reference) -> str:
        return "level" if reference is None else escape_text(self._get_item(reference).label)


def _describe_item(item: Concept | Term, synonym_tokens: int, definition_tokens: int) -> str:
    synonyms = escape_text("; ".join(item.synonyms), synonym_tokens)
    definition = escape_text(item.definition, definition_tokens)
    return f" [also: {synonyms}]" * bool(synonyms) + f" [definition: {definition}]" * bool(
        definition
    )


def _interleave(iterables: Iterable[Iterable[T]]) -> Iterator[T]:
    """Yield the first item of each iterable, then the second of each, and so on, except None."""
    return (item for row in zip_longest(*iterables) for item in row if item is not None)
