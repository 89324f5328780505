"""The thorough method: a ranker ensemble, with a reranker for the terms of low confidence."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from taxograft.encoders.device import CPU
from taxograft.encoders.language import is_english
from taxograft.errors import TaxograftError
from taxograft.methods.base import (
    Assessment,
    IncrementalMethod,
    MethodResources,
    MethodState,
    Suggestion,
    TrainingConfig,
    get_confidences,
)
from taxograft.methods.ranker.retrieval import MAX_CANDIDATES
from taxograft.methods.thorough.budget import EMPTY_PLAN, plan_inference
from taxograft.methods.thorough.ensemble import (
    ENSEMBLE_VERSION,
    RankerEnsemble,
    merge_states,
    split_state,
)
from taxograft.methods.thorough.language_model import MAX_CACHED_STATES
from taxograft.methods.thorough.migration import migrate_format_1
from taxograft.methods.thorough.reranker import LanguageModelReranker
from taxograft.taxonomy import Taxonomy, Term

logger = logging.getLogger(__name__)

# The reranker is slow, and seldom changes a top candidate with at least this confidence.
_RERANKING_THRESHOLD = 0.85
# The language model's cache always retains this many hidden states.
_MAX_BATCH_TERMS = MAX_CACHED_STATES // 2
# Saved models store the reranker's tensors under this prefix.
_RERANKER_KEY_PREFIX = "guess"


@dataclass(frozen=True)
class Thorough(IncrementalMethod):
    version = f"8-{ENSEMBLE_VERSION}"
    is_calibrated = True

    taxonomy: Taxonomy
    resources: MethodResources
    ensemble: RankerEnsemble
    reranker: LanguageModelReranker | None
    """None unless the taxonomy is in English."""
    is_taxonomy_edited: bool = False
    """Whether `taxonomy` has been replaced since training."""

    @classmethod
    def fit(cls, taxonomy: Taxonomy, resources: MethodResources, training: TrainingConfig) -> Self:
        if not is_english(taxonomy, resources.encoder, resources.cache):
            logger.info("The language model of --effort thorough is for English, so it is skipped.")
            ensemble = RankerEnsemble.fit(taxonomy, resources, training, EMPTY_PLAN)
            return cls(taxonomy, resources, ensemble, None)
        if resources.device != CPU:
            logger.info("The language model runs on the CPU, whatever the device.")
        ensemble = RankerEnsemble.fit(taxonomy, resources, training, plan_inference(taxonomy))
        return cls(taxonomy, resources, ensemble, LanguageModelReranker.fit(taxonomy))

    def get_state(self) -> MethodState:
        if self.is_taxonomy_edited:
            raise TaxograftError(
                "A placer with thorough effort cannot be saved after adopting another taxonomy. "
                "Train a new placer on that taxonomy, and save it instead."
            )
        states = {_RERANKER_KEY_PREFIX: self.reranker.serialize_state()} if self.reranker else {}
        return {**self.ensemble.serialize_state(), **merge_states(states)}

    @classmethod
    def migrate_state(cls, state: MethodState, format_version: int) -> MethodState:
        return migrate_format_1(state) if format_version == 1 else state

    @classmethod
    def from_state(
        cls, taxonomy: Taxonomy, resources: MethodResources, options: Any, state: MethodState
    ) -> Self:
        reranker_state = split_state(state, [_RERANKER_KEY_PREFIX]).get(_RERANKER_KEY_PREFIX)
        reranker = (
            LanguageModelReranker.deserialize_state(taxonomy, reranker_state)
            if reranker_state
            else None
        )
        ensemble = RankerEnsemble.deserialize_state(taxonomy, resources, state)
        return cls(taxonomy, resources, ensemble, reranker)

    def rank_parents(
        self, terms: Sequence[Term], top: int, explain: bool = False
    ) -> list[list[Suggestion]]:
        starts = range(0, len(terms), _MAX_BATCH_TERMS)
        batches = (terms[start : start + _MAX_BATCH_TERMS] for start in starts)
        return [ranking[:top] for batch in batches for ranking in self._rank_chunk(batch)]

    def assess_terms(
        self, terms: Sequence[Term], top: int, keep_contexts: bool = False
    ) -> list[Assessment]:
        primary_ranker = self.ensemble.primary_ranker
        assessments = list(primary_ranker.assess_terms(terms, 1))
        rankings = self.rank_parents(terms, max(top, MAX_CANDIDATES))
        contexts = [assessment.context for assessment in assessments]
        if terms and keep_contexts and self.ranks_jointly:
            contexts = [*primary_ranker.build_contexts(terms, rankings)]
        return [
            replace(assessment, ranking=ranking[:top], context=context)
            for assessment, ranking, context in zip(assessments, rankings, contexts, strict=True)
        ]

    @property
    def ranks_jointly(self) -> bool:
        return self.ensemble.primary_ranker.ranks_jointly

    def rank_batch(
        self, terms: Sequence[Term], assessments: Sequence[Assessment]
    ) -> list[list[Suggestion]]:
        return self.ensemble.primary_ranker.rank_batch(terms, assessments)

    def nest_terms(
        self, terms: Sequence[Term], assessments: Sequence[Assessment]
    ) -> dict[str, Suggestion]:
        return self.ensemble.primary_ranker.nest_terms(terms, assessments)

    def score_parents(
        self, terms: Sequence[Term], parents: Sequence[Sequence[str | None]]
    ) -> list[list[float]]:
        return [
            get_confidences(
                self._rerank_if_uncertain(term, self.ensemble.rank_term(term, ids), ids), ids
            )
            for term, ids in zip(terms, parents, strict=True)
        ]

    def adopt_taxonomy(self, taxonomy: Taxonomy) -> Self:
        ensemble = self.ensemble.adopt_taxonomy(taxonomy)
        reranker = self.reranker and replace(self.reranker, taxonomy=taxonomy)
        return type(self)(taxonomy, self.resources, ensemble, reranker, is_taxonomy_edited=True)

    def reassess_concepts(self, ids: Sequence[str], top: int) -> list[Assessment]:
        """Use only the primary ranker, so that an audit gives the same result at either effort."""
        return self.ensemble.primary_ranker.reassess_concepts(ids, top)

    def _rank_chunk(self, terms: Sequence[Term]) -> Iterator[list[Suggestion]]:
        progress = self.resources.progress
        pairs = list(zip(terms, self.ensemble.rank_terms(terms, progress), strict=True))
        if self.reranker:
            uncertain_terms = [term for term, ranking in pairs if not can_skip_reranking(ranking)]
            self.reranker.precompute_states(uncertain_terms, progress)
        for completed_count, (term, ranking) in enumerate(pairs, 1):
            yield self._rerank_if_uncertain(term, ranking)
            progress("Reranking", completed_count, len(terms))

    def _rerank_if_uncertain(
        self, term: Term, ranking: list[Suggestion], required_ids: Sequence[str | None] = ()
    ) -> list[Suggestion]:
        if can_skip_reranking(ranking) or not self.reranker:
            return ranking
        extended_ranking = self.ensemble.rank_term(
            term, [*required_ids, *self.reranker.propose_candidates(term)]
        )
        weights = self.reranker.get_weights(bool(self.ensemble.language_model_rankers))
        return self.reranker.rerank_candidates(term, extended_ranking, weights)


def can_skip_reranking(ranking: list[Suggestion]) -> bool:
    """Return whether the top candidate is confident enough to skip the reranker."""
    return ranking[0].confidence >= _RERANKING_THRESHOLD
