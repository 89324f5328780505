"""Turn the ranker's results into questions for the LLM, and its answers back into results."""

import heapq
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from taxograft.errors import TaxograftError
from taxograft.llm.consultation import Consultant, Consultation
from taxograft.llm.instructions import PLACEMENT_INSTRUCTIONS
from taxograft.llm.questions import Question, Reference
from taxograft.methods import IncrementalMethod
from taxograft.placement.audit import Finding
from taxograft.placement.graft import Graft
from taxograft.placement.llm.findings import merge_findings
from taxograft.placement.llm.placements import PlacementMerger
from taxograft.placement.model_loading import FittedModel
from taxograft.placement.results import Candidate, Placement
from taxograft.taxonomy import Term

MAX_HIDDEN_COUNT = 32
# The ranker finds existing concepts easier than real additions, so the hidden concepts are those
# of a larger sample about which it is least sure. It also limits the share of leaves to hide.
_SAMPLE_FACTOR = 3
_MAX_MATCH_COUNT = 3


class LlmReviser:
    candidate_count = 16
    """The ranker's candidates for each term, which also select a pruned outline's branches."""
    _instructions = PLACEMENT_INSTRUCTIONS

    def __init__(self, consultant: Consultant, model: FittedModel) -> None:
        if not isinstance(model.method, IncrementalMethod):
            raise TaxograftError(f"--llm needs the default method, not {model.metadata.method}.")
        self.consultant, self._model, self._method = consultant, model, model.method

    def adopt_model(self, model: FittedModel) -> "LlmReviser":
        """Return a reviser for a changed taxonomy, which shares the budget."""
        return LlmReviser(self.consultant, model)

    def revise_placements(
        self, placements: Sequence[Placement], nest: bool, graft: Graft
    ) -> list[Placement]:
        """Return `placements`, which have `candidate_count` candidates, with the LLM's answers."""
        taxonomy, id_counts = self._model.taxonomy, Counter(p.id for p in placements)
        # Copies of a term share one question.
        terms = [
            None
            if p.status == "error"
            else self._prepare_term(p.term, graft.contexts.get(index, ()))
            for index, p in enumerate(placements)
        ]
        originals: dict[Term, Placement] = {}
        for term, placement in zip(terms, placements, strict=True):
            if term:
                originals.setdefault(term, placement)
        index_by_term = {term: index for index, term in enumerate(originals)}
        index_by_id = {
            placement.id: index_by_term[term]
            for term, placement in zip(terms, placements, strict=True)
            if term and nest and id_counts[placement.id] == 1 and placement.id not in taxonomy
        }
        questions = [
            Question(
                term,
                _build_ranking(placement.candidates, index_by_id),
                _list_match_ids((*placement.matches, *placement.namesakes)),
                can_be_parent=placement.id in index_by_id,
            )
            for term, placement in originals.items()
        ]
        consultation = self._ask_questions(questions)
        stated_parents: dict[int, list[int]] = {}
        for index, links in graft.links.items():
            if (child := index_by_id.get(placements[index].id)) is not None:
                parents = (index_by_id.get(placements[link.parent_index].id) for link in links)
                stated_parents.setdefault(
                    child, [p for p in parents if p is not None and p != child]
                )
        merger = PlacementMerger(
            taxonomy, list(originals.values()), questions, consultation, stated_parents
        )
        revised = merger.merge_placements()
        return [
            replace(revised[index_by_term[term]], id=p.id, term=p.term) if term else p
            for term, p in zip(terms, placements, strict=True)
        ]

    def revise_findings(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the findings that the LLM does not dismiss, with new scores and candidates."""
        questions = [
            Question(
                Term.from_concept(self._model.visible_taxonomy[finding.id]),
                _build_ranking((*finding.candidates, *finding.parents), {}),
                _list_match_ids(finding.matches),
                concept_id=finding.id,
            )
            for finding in findings
        ]
        consultation = self._ask_questions(questions)
        return merge_findings(self._model.taxonomy, findings, questions, consultation)

    def _ask_questions(self, questions: Sequence[Question]) -> Consultation:
        return self.consultant.ask_questions(
            self._model.visible_taxonomy,
            questions,
            self._hidden_questions,
            lambda term, ids: self._method.score_parents([term], [ids])[0],
            self._model.resources.progress,
            self._instructions,
        )

    def _prepare_term(self, term: Term, context: Sequence[str] = ()) -> Term:
        """Keep only what may be sent: no id, and none of the user's other columns."""
        definition = "" if self._model.metadata.names_only else term.definition
        if context:
            definition = f"(its source lists it under {' > '.join(context)}) {definition}".strip()
        return Term(term.label, definition, term.synonyms)

    @cached_property
    def _hidden_questions(self) -> dict[str, Question]:
        """Questions about leaves, by concept id, on which the LLM's trust is measured."""
        taxonomy = self._model.visible_taxonomy
        leaves = [c for c in taxonomy.sorted_concepts if c.parents and not taxonomy.children(c.id)]
        sample = heapq.nsmallest(
            _SAMPLE_FACTOR * MAX_HIDDEN_COUNT,
            leaves,
            key=lambda concept: zlib.crc32(concept.label.encode(errors="replace")),
        )
        assessments = self._method.reassess_concepts([c.id for c in sample], self.candidate_count)
        rankings = {c.id: a.ranking for c, a in zip(sample, assessments, strict=True)}
        hidden_ids = sorted(rankings, key=lambda id: rankings[id][0].confidence)
        del hidden_ids[len(sample) // _SAMPLE_FACTOR :]
        return {
            id: Question(
                self._prepare_term(Term.from_concept(taxonomy[id])),
                {s.id: s.confidence for s in rankings[id] if s.id not in hidden_ids},
            )
            for id in hidden_ids
        }


def _build_ranking(
    candidates: Sequence[Candidate], index_by_id: Mapping[str, int]
) -> dict[Reference, float]:
    return {index_by_id.get(c.id or "", c.id): c.confidence for c in candidates}


def _list_match_ids(matches: Sequence[Candidate]) -> tuple[str, ...]:
    return tuple(str(match.id) for match in matches[:_MAX_MATCH_COUNT])
