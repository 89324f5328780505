"""Let the LLM revise the links of a built taxonomy, and keep the grouping terms that it uses."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import cast

import numpy as np

from taxograft.llm.building import ListConsultant
from taxograft.llm.dispatcher import Failure
from taxograft.llm.questions import Answer, Question, Reference
from taxograft.llm.trust import MIN_TRUST, combine_probabilities
from taxograft.placement.building.entries import Entry, EntryList, Origin, build_taxonomy
from taxograft.placement.building.links import Rankings, link_entries, sort_entries
from taxograft.placement.llm.judgements import describe_failure
from taxograft.taxonomy import Term

logger = logging.getLogger(__name__)

MIN_GROUP_SIZE = 2
_ASKED_CANDIDATE_COUNT = 8
_MIN_DUPLICATE_PROBABILITY = 0.5
# The ranker's links of at least this confidence are mostly right, and so can test the model.
_TEST_LINK_CONFIDENCE = 0.8
# The trust rises from 0 to 1 between these shares of the test links that the model confirms.
_CONFIRMED_SHARE_RANGE = (0.3, 0.7)
# The model starts with this many confirmed links, because a short list has few to test it on.
_PRIOR_LINK_COUNT = 3


class LlmRevision:
    """`rank_entries` returns the ranker's result for a list of entries."""

    def __init__(
        self,
        consultant: ListConsultant,
        entry_list: EntryList,
        rank_entries: Callable[[Sequence[Entry]], Rankings],
        root_id: str | None,
        names_only: bool,
    ) -> None:
        self._consultant, self._entry_list = consultant, entry_list
        self._rank_entries, self._root_id, self._names_only = rank_entries, root_id, names_only

    def revise_links(self, rankings: Rankings, propose_groups: bool) -> list[Entry]:
        """Return the linked entries. A term without a usable answer keeps its `rankings`."""
        entries = self._entry_list.entries
        draft = link_entries(entries, rankings, self._root_id)
        if propose_groups and len(entries) >= MIN_GROUP_SIZE:
            self._add_proposals(self._consultant.propose_terms(build_taxonomy(draft)))
        # The next requests depend on the proposals, so they cannot be exported before those.
        if self._consultant.pending_request_count:
            return draft
        guesses = self._rank_entries(entries) if len(entries) > len(draft) else rankings
        # In the order of the tree, the terms of one request share their candidates.
        entry_by_id = {entry.id: replace(entry, notes=[*entry.notes]) for entry in entries}
        ordered = [entry_by_id[e.id] for e in link_entries(entries, guesses, self._root_id)]
        answers = self._ask_for_parents(ordered, guesses)
        trust = _estimate_trust(rankings, answers, ordered)
        if trust < MIN_TRUST:
            logger.warning("The LLM's answers are ignored, since it confirms too few clear links.")
            return draft
        revised = {
            entry.id: _combine_rankings(guesses[entry.id], answers[entry.id], trust)
            if entry.id in answers
            else rankings.get(entry.id, {None: 1.0})
            for entry in ordered
        }
        return self._drop_small_groups(link_entries(ordered, revised, self._root_id))

    def _add_proposals(self, terms: Sequence[Term]) -> None:
        entry_list = self._entry_list
        names = (name for entry in entry_list.entries for name in (entry.label, *entry.synonyms))
        keys = set(map(entry_list.compute_key, names))
        for term in terms:
            if (key := entry_list.compute_key(term.label)) not in keys:
                keys.add(key)
                entry_list.add_entry(Entry(term.label, term.definition, origin=Origin.PROPOSED))
        entry_list.assign_ids()

    def _ask_for_parents(
        self, entries: Sequence[Entry], guesses: Rankings
    ) -> dict[str, dict[str | None, float]]:
        """Return the stated probabilities by id, and add the other results to the notes."""
        ids: dict[Reference, str | None] = {None: None, **{i: e.id for i, e in enumerate(entries)}}
        references = {id: reference for reference, id in ids.items()}
        questions = [
            Question(
                Term(entry.label, "" if self._names_only else entry.definition, entry.synonyms),
                {
                    references[id]: probability
                    for id, probability in islice(guesses[entry.id].items(), _ASKED_CANDIDATE_COUNT)
                },
                can_be_parent=True,
            )
            for entry in entries
        ]
        indices = [i for i, e in enumerate(entries) if not e.parents and e.id != self._root_id]
        results = self._consultant.ask_questions(questions, indices)
        for index, result in results.items():
            if isinstance(result, Failure):
                entries[index].notes.append(describe_failure(result))
            else:
                entries[index].notes += [
                    f'LLM: may be the same as "{entries[other].label}" ({entries[other].id})'
                    for other, judgement in result.duplicate_terms.items()
                    if judgement.probability >= _MIN_DUPLICATE_PROBABILITY
                ]
        failures = Counter(r.cause for r in results.values() if isinstance(r, Failure))
        for cause, count in failures.items():
            logger.warning("%d term(s) keep the ranker's result: %s.", count, cause)
        return {
            entries[index].id: {ids[reference]: p for reference, p in result.parents.items()}
            for index, result in results.items()
            if isinstance(result, Answer) and result.parents
        }

    def _drop_small_groups(self, entries: Sequence[Entry]) -> list[Entry]:
        """Remove each proposal with too few children, which move up to its parent."""
        children = {entry.id: list[Entry]() for entry in entries}
        kept = []
        for entry in reversed(entries):  # Children come before their parents.
            members = [entry]
            if entry.origin is Origin.PROPOSED and len(children[entry.id]) < MIN_GROUP_SIZE:
                members = children[entry.id]
                for member in members:
                    member.parents = entry.parents
                    member.confidence = round((member.confidence or 0) * (entry.confidence or 0), 3)
            else:
                kept.append(entry)
            for parent in entry.parents[:1]:
                children[parent] += members
        return sort_entries(kept)


def _combine_rankings(
    ranking: Mapping[str | None, float], stated: Mapping[str | None, float], trust: float
) -> dict[str | None, float]:
    combined = combine_probabilities(dict(ranking.items()), dict(stated.items()), trust)
    return cast(dict[str | None, float], combined)


def _estimate_trust(
    rankings: Rankings, answers: Mapping[str, Mapping[str | None, float]], entries: Sequence[Entry]
) -> float:
    """Return a trust from 0 to 1, by how many of the ranker's clearest links the model confirms.

    The model confirms a link also if it puts other terms between the two.
    """
    parents = {entry.id: next(iter(entry.parents), None) for entry in entries}
    parents |= {id: next(iter(stated)) for id, stated in answers.items()}

    def is_confirmed(id: str | None, parent_id: str) -> bool:
        visited = set()
        while id is not None and id not in visited and id != parent_id:
            visited.add(id)
            id = parents[id]
        return id == parent_id

    results = [
        is_confirmed(id, parent_id)
        for id in answers.keys() & rankings.keys()
        for parent_id, probability in islice(rankings[id].items(), 1)
        if parent_id is not None and probability >= _TEST_LINK_CONFIDENCE
    ]
    share = (sum(results) + _PRIOR_LINK_COUNT) / (len(results) + _PRIOR_LINK_COUNT)
    trust = float(np.interp(share, _CONFIRMED_SHARE_RANGE, (0, 1)))
    if results:
        message = "Of the ranker's %d clearest links, the LLM confirmed %d. Trust: %.2f."
        logger.info(message, len(results), sum(results), trust)
    return trust
