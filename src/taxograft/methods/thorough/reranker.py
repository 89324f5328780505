"""Rerank candidates by a language model's few-shot prediction of the term's parent.

Only the distribution of the first predicted token is used. One forward pass therefore scores every
concept, and can also propose a parent that shares no word with the term.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from taxograft.encoders import EncoderInput
from taxograft.methods.adjacency import AdjacencyList
from taxograft.methods.arrays import FloatArray, IntArray, decode_json, encode_json
from taxograft.methods.base import MethodState, Suggestion
from taxograft.methods.ranker.columns import Features
from taxograft.methods.ranker.lexical.tokenization import hash_stem, tokenize_text
from taxograft.methods.thorough import ensemble, prompts
from taxograft.methods.thorough.language_model import (
    LARGE_MODEL,
    PromptedLanguageModel,
    get_first_token_id,
    get_shared_model,
)
from taxograft.taxonomy import Concept, Taxonomy, Term
from taxograft.utils.progress import ProgressCallback

# Each feature has two weights: one for use after the primary ranker alone, and one for use after
# language model rankers, which carry much of the same information. benchmarks/signals.py fits them
# on validation terms. Saved models store their weights under these feature names, so a changed
# formula needs a new name.
WEIGHTS = {
    "first word": (0.11, 0.06),
    "last word": (0.07, 0.03),
    "likeliest name": (0.11, 0.04),
    "parent's last word": (0.04, 0.01),
    "first word, for any term": (0.04, -0.01),
    "last word, for any term": (-0.01, 0.0),
    "likeliest name, for any term": (-0.08, 0.03),
    "parent's last word, for any term": (-0.08, -0.06),
    "first word is in the term": (-0.36, -0.23),
    "none of these": (0.09, -0.54),
    "the ranking so far": (0.91, 0.96),
}
SINGLE_RANKER_WEIGHTS, ENSEMBLE_WEIGHTS = np.array([*WEIGHTS.values()]).T

_PROPOSAL_COUNT = 5
# A concept with many children is a likelier parent. Only proposals need this prior, because the
# ranker applies it to its candidates.
_CHILD_COUNT_WEIGHT = 0.5
_MAX_NAMES_PER_CONCEPT = 5


class ConceptTokenTable(NamedTuple):
    """The reranker's inputs, with one row per concept. A word is represented by its first token."""

    first_word_tokens: IntArray
    """Shape (concepts, 5): the first word of each name, label first, repeated to fill the row."""
    last_word_tokens: IntArray
    """The last word of the label."""
    parent_last_word_tokens: IntArray
    """The last word of the first parent's label. A root uses `last_word_tokens`."""
    first_stem_hashes: IntArray
    """The hash of the label's first stem."""
    log_child_counts: FloatArray

    @classmethod
    def from_taxonomy(cls, taxonomy: Taxonomy) -> Self:
        def build_row(concept: Concept) -> list[int]:
            names = (concept.label, *concept.synonyms)[:_MAX_NAMES_PER_CONCEPT]
            name_words = [prompts.split_name(name) for name in names]
            first_words = [words[0] for words in name_words] * _MAX_NAMES_PER_CONCEPT
            row_words = [*first_words[:_MAX_NAMES_PER_CONCEPT], name_words[0][-1]]
            return [get_first_token_id(word) for word in row_words]

        token_ids = np.array([*map(build_row, taxonomy.sorted_concepts)])
        parent_edges = AdjacencyList.from_taxonomy(taxonomy)
        indices, parent_indices = np.arange(len(token_ids)), parent_edges.first_targets[:-1]
        is_root = parent_indices == len(token_ids)
        first_stem_hashes = [[*_hash_stems(c.label), 0][0] for c in taxonomy.sorted_concepts]
        return cls(
            first_word_tokens=token_ids[:, :-1],
            last_word_tokens=token_ids[:, -1],
            parent_last_word_tokens=token_ids[np.where(is_root, indices, parent_indices), -1],
            first_stem_hashes=np.array(first_stem_hashes, np.uint64),
            log_child_counts=np.log1p(parent_edges.reverse_edges().count_edges(indices)),
        )


@dataclass(frozen=True)
class LanguageModelReranker:
    """A linear model over the next-token log probabilities and the ensemble's confidences."""

    taxonomy: Taxonomy
    language_model: PromptedLanguageModel
    weights: Mapping[str, Sequence[float]] = field(default_factory=lambda: WEIGHTS)

    @classmethod
    def fit(cls, taxonomy: Taxonomy) -> Self:
        return cls(taxonomy, get_shared_model(LARGE_MODEL, prompts.build_prefix(taxonomy, "text")))

    def serialize_state(self) -> MethodState:
        return {**self.language_model.serialize_state(), "weights": encode_json(self.weights)}

    @classmethod
    def deserialize_state(cls, taxonomy: Taxonomy, state: MethodState) -> Self:
        weights = {}
        for name, (single_weight, ensemble_weight) in dict(decode_json(state["weights"])).items():
            if name not in WEIGHTS:
                raise ValueError(f"the reranker needs the unknown feature {name!r}")
            weights[name] = float(single_weight), float(ensemble_weight)
        return cls(taxonomy, PromptedLanguageModel.deserialize_state(state), weights)

    def get_weights(self, has_language_model_rankers: bool) -> FloatArray:
        """Return the weight of each column of `extract_features`."""
        return np.array([pair[has_language_model_rankers] for pair in self.weights.values()])

    def precompute_states(self, terms: Sequence[Term], progress: ProgressCallback) -> None:
        """Cache the hidden states of `terms` in batches, which is faster than one at a time."""
        self.language_model.compute_hidden_states(
            [prompts.format_query(EncoderInput.from_item(term)) for term in terms], progress
        )

    def propose_candidates(self, term: Term) -> list[str]:
        """Return the ids of the likeliest parents among all concepts, best first."""
        features = self._extract_concept_features(term, slice(None))
        names = tuple(name for name in self.weights if name in features.names)
        scores = features.select_columns(names) @ np.array([self.weights[n][0] for n in names])
        scores += _CHILD_COUNT_WEIGHT * self._token_table.log_child_counts
        top_indices = np.argsort(-scores, kind="stable")[:_PROPOSAL_COUNT]
        return [self.taxonomy.sorted_concepts[i].id for i in top_indices]

    def rerank_candidates(
        self, term: Term, ranking: list[Suggestion], weights: FloatArray
    ) -> list[Suggestion]:
        return ensemble.rerank_by_logits(ranking, self.extract_features(term, ranking) @ weights)

    def extract_features(self, term: Term, ranking: list[Suggestion]) -> FloatArray:
        """Return a matrix of shape (len(ranking) + 1, features). The last row is "none of these".

        The language model's features are centred on their confidence-weighted mean, so they are
        0 for "top level".
        """
        rows = [row for row, suggestion in enumerate(ranking) if suggestion.id is not None]
        concept_indices = [self.taxonomy.index_by_id[str(ranking[row].id)] for row in rows]
        names, raw_values = self._extract_concept_features(term, concept_indices)
        mean = np.average(raw_values, 0, [ranking[row].confidence + 1e-30 for row in rows])
        centred_values = np.zeros((len(ranking) + 1, len(mean)))
        centred_values[rows] = raw_values - mean
        is_none = np.arange(len(centred_values)) == len(ranking)
        log_confidences = ensemble.compute_log_probabilities([s.confidence for s in ranking])
        values = np.column_stack([centred_values, is_none, log_confidences])
        features = Features((*names, "none of these", "the ranking so far"), values)
        return features.select_columns(tuple(self.weights))

    def _extract_concept_features(self, term: Term, indices: slice | list[int]) -> Features:
        """Return the language model's features for the concepts at `indices`, one row each."""
        table, text = self._token_table, EncoderInput.from_item(term)
        log_probabilities = self.language_model.predict_next_token(prompts.format_query(text))
        baseline = self.language_model.predict_next_token(_format_baseline_query())
        first_words = table.first_word_tokens[indices]
        best_name_indices = log_probabilities[first_words].argmax(axis=1)
        token_ids = {
            "first word": first_words[:, 0],
            "last word": table.last_word_tokens[indices],
            "likeliest name": first_words[np.arange(len(first_words)), best_name_indices],
            "parent's last word": table.parent_last_word_tokens[indices],
        }
        columns = {name: log_probabilities[ids] for name, ids in token_ids.items()}
        columns |= {f"{name}, for any term": baseline[ids] for name, ids in token_ids.items()}
        # The language model tends to repeat the term, and the ranker already scores shared words.
        term_stem_hashes = np.array(_hash_stems(prompts.format_names(text)), np.uint64)
        is_in_term = np.isin(table.first_stem_hashes[indices], term_stem_hashes)
        all_columns = {**columns, "first word is in the term": is_in_term}
        return Features(tuple(all_columns), np.column_stack([*all_columns.values()]))

    @cached_property
    def _token_table(self) -> ConceptTokenTable:
        return ConceptTokenTable.from_taxonomy(self.taxonomy)


@cache
def _format_baseline_query() -> str:
    """Return a query without content, which measures a token's probability regardless of the term.

    A module constant would download the language model on import, for its tokenizer.
    """
    return prompts.format_query(EncoderInput(("it",)))


def _hash_stems(text: str) -> list[int]:
    return [stem_hash for word in tokenize_text(text) if (stem_hash := hash_stem(word))]
