"""Parse a completion, and keep only what refers to the request's own terms and concepts."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from taxograft.llm.prompts import TOP_LEVEL_ALIAS, Request
from taxograft.llm.questions import Answer, Judgement, Question, Reference
from taxograft.llm.text import flatten_text
from taxograft.llm.tokens import truncate_to_tokens
from taxograft.taxonomy import Taxonomy, Term, normalize_label

MAX_PARENT_COUNT = 3
MAX_BRANCH_COUNT = 2
_MAX_JUDGEMENT_COUNT = 50
_MAX_REASON_TOKENS = 120
_MAX_RECORD_CHARACTERS = 20_000
_MAX_PROPOSED_LABEL_CHARACTERS = 80

# XML, and therefore a workbook, cannot hold these.
_NONCHARACTER = re.compile(r"[\ufffe\uffff]")
_RECORD_START = re.compile(r'\{\s*"')
# Chinese and Japanese put no space around an alias, so only ASCII letters extend it to a word.
_ALIAS = re.compile(rf"\b(?:[cn]\d+|^{TOP_LEVEL_ALIAS}(?= level$|$))\b", re.ASCII)


class AnswerParser:
    def __init__(self, request: Request, questions: Sequence[Question], taxonomy: Taxonomy) -> None:
        self._request, self._questions, self._taxonomy = request, questions, taxonomy

    def parse_answers(self, text: str) -> dict[int, Answer]:
        """Return the usable answers by question index. A truncated text has its complete ones."""
        answers = {}
        # Some servers leave a reasoning model's drafts in the text.
        for record in _iter_records(text.rpartition("</think>")[2]):
            for index in self._resolve_alias(record["term"]):
                if not isinstance(index, int) or index not in self._request.indices:
                    continue
                if answer := self._build_answer(index, record):
                    answers[index] = answer
        return answers

    def _build_answer(self, index: int, record: Mapping[str, Any]) -> Answer | None:
        stated_parents = record.get("parents")
        stated_pairs = list(stated_parents.items()) if isinstance(stated_parents, dict) else []
        parents = {
            reference: probability
            for alias, value in stated_pairs[:_MAX_JUDGEMENT_COUNT]
            for reference in self._resolve_alias(alias)
            if (probability := _parse_probability(value)) and self._can_be_parent(reference, index)
        }
        best_references = sorted(parents, key=lambda r: -parents[r])[:MAX_PARENT_COUNT]
        scale = 1 / max(sum(parents[reference] for reference in best_references), 1)
        # The reason is about the model's first choice, which may have been invalid.
        has_reason = parents and best_references[0] in self._resolve_alias(stated_pairs[0][0])
        branch_ids = (
            id
            for alias in _as_list(record.get("open"))
            for id in self._resolve_alias(alias)
            if isinstance(id, str) and id in self._request.pruned_ids
        )
        answer = Answer(
            {reference: scale * parents[reference] for reference in best_references},
            self._clean_reason(record.get("reason")) if has_reason else "",
            duplicates=self._parse_judgements(record.get("same_as"), index),
            duplicate_terms={
                other: judgement
                for other, judgement in self._iter_judgements(record.get("same_as"))
                if isinstance(other, int) and other != index
            },
            further_parents=self._parse_judgements(record.get("also_under"), index),
            children=self._parse_judgements(record.get("children"), index),
            unrelated=self._parse_judgement(record.get("unrelated")),
            branch_ids=tuple(islice(branch_ids, MAX_BRANCH_COUNT)),
        )
        is_usable = (
            parents or answer.duplicates or answer.unrelated.probability or answer.branch_ids
        )
        return answer if is_usable else None

    def _can_be_parent(self, reference: Reference, index: int) -> bool:
        if isinstance(reference, int):
            terms = self._questions[index].term, self._questions[reference].term
            # This excludes the term itself, and a copy of it in another letter case.
            is_same = len({(normalize_label(t.label), t.definition) for t in terms}) == 1
            return not is_same and self._questions[reference].can_be_parent
        own_id = self._questions[index].concept_id
        return None in (reference, own_id) or own_id not in self._taxonomy.ancestors(str(reference))

    def _parse_judgements(self, items: object, index: int) -> dict[str, Judgement]:
        return {
            id: judgement
            for id, judgement in self._iter_judgements(items)
            if isinstance(id, str) and id != self._questions[index].concept_id
        }

    def _iter_judgements(self, items: object) -> Iterator[tuple[Reference, Judgement]]:
        for item in _as_list(items):
            if isinstance(item, dict) and (judgement := self._parse_judgement(item)).probability:
                yield from ((r, judgement) for r in self._resolve_alias(item.get("id")))

    def _parse_judgement(self, item: object) -> Judgement:
        fields = item if isinstance(item, dict) else {}
        return Judgement(
            _parse_probability(fields.get("p")), self._clean_reason(fields.get("reason"))
        )

    def _resolve_alias(self, text: object) -> list[Reference]:
        """Return the one reference whose alias starts `text`, or none if it was not shown."""
        match = _ALIAS.match(text.strip()) if isinstance(text, str) else None
        references = self._request.references
        return [references[match[0]]] if match and match[0] in references else []

    def _clean_reason(self, reason: object) -> str:
        """Return one short line, with labels in place of aliases, which users never see."""

        def replace_alias(match: re.Match[str]) -> str:
            if (reference := self._request.references.get(match[0])) is None:
                return match[0]
            if isinstance(reference, int):
                label = self._questions[reference].term.label
            else:
                label = self._taxonomy[reference].label
            # The prompt's format is "c12 label", and models follow it in their reasons too.
            return "" if match.string[match.end() :].lstrip().startswith(label) else label

        text = _ALIAS.sub(replace_alias, reason[:1000]) if isinstance(reason, str) else ""
        return truncate_to_tokens(flatten_text(text), _MAX_REASON_TOKENS)


def parse_proposed_terms(text: str) -> list[Term]:
    """Return the new terms that a completion proposes, each with a short label of one line."""
    terms = []
    for record in _iter_records(text.rpartition("</think>")[2]):
        label, definition = (
            flatten_text(_NONCHARACTER.sub("", value)) if isinstance(value, str) else ""
            for value in (record["term"], record.get("definition"))
        )
        is_valid = any(map(str.isalpha, label)) and len(label) <= _MAX_PROPOSED_LABEL_CHARACTERS
        # An alias refers to a term that the list has.
        if is_valid and not _ALIAS.match(label):
            terms.append(Term(label, truncate_to_tokens(definition, _MAX_REASON_TOKENS)))
    return terms


def _iter_records(text: str) -> Iterator[dict[str, Any]]:
    """Yield each JSON object with a "term", also from inside an array, a code fence or prose."""
    decoder = json.JSONDecoder(strict=False)
    for match in _RECORD_START.finditer(text):
        with suppress(ValueError, RecursionError):
            record, _ = decoder.raw_decode(
                text[(start := match.start()) : start + _MAX_RECORD_CHARACTERS]
            )
            if "term" in record:
                yield record


def _as_list(value: object) -> list[object]:
    return value[:_MAX_JUDGEMENT_COUNT] if isinstance(value, list) else [value]


def _parse_probability(value: object) -> float:
    """Return 0 for anything but a number from 0 to 1."""
    with suppress(ValueError, OverflowError):
        if isinstance(value, int | float | str) and 0 <= (probability := float(value)) <= 1:
            return probability
    return 0
