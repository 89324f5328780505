"""An ensemble of rankers on different encoders, which make errors on different terms.

Their confidences are combined by a weighted geometric mean. In the arrays here, the "choices" axis
has one entry for each candidate of a ranking, and a last entry for "none of these".
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Self, TypeAlias, cast

import numpy as np
import safetensors.numpy
from scipy.optimize import minimize
from scipy.special import softmax

from taxograft.encoders import EncoderInput
from taxograft.methods.arrays import BoolArray, FloatArray, IntArray
from taxograft.methods.base import MethodResources, MethodState, Suggestion, TrainingConfig
from taxograft.methods.options import MethodOptions
from taxograft.methods.ranker.method import MAX_TRAINING_CONCEPTS, Ranker
from taxograft.methods.ranker.retrieval import MAX_CANDIDATES
from taxograft.methods.ranker.serialization import PARENT_NETWORK, deserialize_networks
from taxograft.methods.ranker.training import fine_tune_network, select_training_indices
from taxograft.methods.thorough import prompts
from taxograft.methods.thorough.budget import InferencePlan
from taxograft.methods.thorough.encoder import (
    HiddenStateEncoder,
    WhitenedStateEncoder,
    fit_encoder_and_index,
)
from taxograft.taxonomy import Concept, Taxonomy, Term
from taxograft.utils.progress import ProgressCallback

WeightingExample: TypeAlias = tuple[FloatArray, BoolArray]
"""Scores of shape (signals, choices), and a mask of the correct choices of shape (choices,)."""

# A ranker's confidence in a choice is raised to this fraction of the highest among the rankers.
MIN_RELATIVE_CONFIDENCE = 0.02
# The standard deviation of the Gaussian prior on the rankers' weights.
_WEIGHT_PRIOR_STD = 0.2
_MAX_WEIGHTING_CONCEPTS = 500
# Additional examples cost little compared with running the language model.
_MAX_LANGUAGE_MODEL_EXAMPLES = 3 * MAX_TRAINING_CONCEPTS

# The primary ranker's pretrained network, trained further on the language model's vectors.
_PRETRAINED_WEIGHTS = files(__package__).joinpath("prior.safetensors").read_bytes()
ENSEMBLE_VERSION = f"{zlib.crc32(_PRETRAINED_WEIGHTS)}-{Ranker.version}"


@dataclass(frozen=True)
class RankerEnsemble:
    primary_ranker: Ranker
    """The ranker on the sentence encoder. Only it assesses outcomes other than the parent."""
    language_model_rankers: Mapping[str, Ranker]
    """The rankers on the language model's hidden states, keyed by prompt format."""
    weights: FloatArray
    """The weights of shape (rankers,), with the primary ranker first. They sum to 1."""

    @classmethod
    def fit(
        cls,
        taxonomy: Taxonomy,
        resources: MethodResources,
        training: TrainingConfig,
        plan: InferencePlan,
    ) -> Self:
        primary_ranker = Ranker.fit(taxonomy, resources, training)
        if not plan.model_indices:
            return cls(primary_ranker, {}, np.ones(1))
        training_indices, weighting_concepts = split_training_concepts(taxonomy, training, plan)
        networks = deserialize_networks(safetensors.numpy.load(_PRETRAINED_WEIGHTS))
        pretrained_network = networks[PARENT_NETWORK]
        rankers = {}
        for prompt_format, model_index in plan.model_indices.items():
            base_encoder = HiddenStateEncoder.from_taxonomy(taxonomy, prompt_format, model_index)
            encoder, index = fit_encoder_and_index(
                taxonomy,
                base_encoder,
                plan.concept_indices,
                primary_ranker.index.vector_index,
                resources,
            )
            ranker_resources = replace(resources, encoder=encoder)
            network = fine_tune_network(
                pretrained_network, taxonomy, index, ranker_resources, training, training_indices
            )
            rankers[prompt_format] = Ranker(
                taxonomy, ranker_resources, index, {PARENT_NETWORK: network}
            )
        weights = _fit_ranker_weights([primary_ranker, *rankers.values()], weighting_concepts)
        return cls(primary_ranker, rankers, weights)

    def serialize_state(self) -> MethodState:
        states = {
            prompt_format: {
                **ranker.get_state(),
                **cast(WhitenedStateEncoder, ranker.encoder).serialize_state(),
            }
            for prompt_format, ranker in self.language_model_rankers.items()
        }
        return {**self.primary_ranker.get_state(), **merge_states(states), "weights": self.weights}

    @classmethod
    def deserialize_state(
        cls, taxonomy: Taxonomy, resources: MethodResources, state: MethodState
    ) -> Self:
        states = split_state(state, prompts.PROMPT_FORMATS)
        encoders = {
            name: WhitenedStateEncoder.deserialize_state(name, states[name]) for name in states
        }
        rankers = {
            name: Ranker.from_state(
                taxonomy, replace(resources, encoder=encoder), MethodOptions(), states[name]
            )
            for name, encoder in encoders.items()
        }
        weights = state["weights"].reshape(1 + len(rankers))
        if not np.isclose(np.abs(weights).sum(), 1):
            raise ValueError("the rankers' weights do not add up to 1")
        return cls(Ranker.from_state(taxonomy, resources, MethodOptions(), state), rankers, weights)

    def adopt_taxonomy(self, taxonomy: Taxonomy) -> Self:
        """Return a copy that ranks the concepts of the edited `taxonomy`, without retraining."""
        rankers = {
            name: ranker.adopt_taxonomy(taxonomy)
            for name, ranker in self.language_model_rankers.items()
        }
        return type(self)(self.primary_ranker.adopt_taxonomy(taxonomy), rankers, self.weights)

    def rank_terms(
        self, terms: Sequence[Term], progress: ProgressCallback
    ) -> list[list[Suggestion]]:
        # Encoding all terms in one call is faster, and the encoders memoize the vectors.
        for ranker in self._all_rankers:
            ranker.encoder.encode_memoized([*map(EncoderInput.from_item, terms)])
        rankings = []
        for term in terms:
            rankings.append(self.rank_term(term))
            progress("Combining the rankers", len(rankings), len(terms))
        return rankings

    def rank_term(self, term: Term, required_ids: Sequence[str | None] = ()) -> list[Suggestion]:
        """Rank the union of all rankers' candidates and `required_ids`."""
        rankings = [
            ranker.rank_term(term, required_ids, explain=True) for ranker in self._all_rankers
        ]
        candidates, log_probabilities = align_rankings(rankings)
        return rerank_by_logits(candidates, self.weights @ log_probabilities)

    @property
    def _all_rankers(self) -> tuple[Ranker, ...]:
        return (self.primary_ranker, *self.language_model_rankers.values())


def split_training_concepts(
    taxonomy: Taxonomy, training: TrainingConfig, plan: InferencePlan
) -> tuple[IntArray, list[Concept]]:
    """Return the concept indices for fine-tuning, and the concepts for fitting the weights.

    The two sets are disjoint if the taxonomy is large enough.
    """
    encoded_ids = {taxonomy.sorted_concepts[i].id for i in plan.concept_indices}
    eligible_ids = encoded_ids - prompts.get_example_ids(taxonomy, plan.model_indices)
    indices = [
        i
        for i in select_training_indices(taxonomy, training)
        if taxonomy.sorted_concepts[i].id in eligible_ids
    ]
    training_count = min(
        max(len(indices) - _MAX_WEIGHTING_CONCEPTS, MAX_TRAINING_CONCEPTS),
        _MAX_LANGUAGE_MODEL_EXAMPLES,
    )
    weighting_concepts = [taxonomy.sorted_concepts[i] for i in indices[-_MAX_WEIGHTING_CONCEPTS:]]
    return np.array(indices[:training_count]), weighting_concepts


def _fit_ranker_weights(rankers: Sequence[Ranker], concepts: Sequence[Concept]) -> FloatArray:
    """Return weights that sum to 1, fitted by ranking `concepts` as if they were new terms."""
    concept_ids, examples = [concept.id for concept in concepts], []
    assessments_by_ranker = [
        ranker.reassess_concepts(concept_ids, MAX_CANDIDATES) for ranker in rankers
    ]
    for concept, *assessments in zip(concepts, *assessments_by_ranker, strict=True):
        candidates, log_probabilities = align_rankings(
            [assessment.ranking for assessment in assessments]
        )
        examples.append((log_probabilities, build_target_mask(candidates, concept.parents)))
    weights = fit_weights(examples, np.full(len(rankers), 1 / len(rankers))) + 1e-9
    normalized_weights: FloatArray = weights / weights.sum()
    return normalized_weights


def fit_weights(examples: Sequence[WeightingExample], prior_mean: FloatArray) -> FloatArray:
    """Return non-negative weights of shape (signals,), regularized towards `prior_mean`."""

    def compute_objective(weights: FloatArray) -> float:
        penalty = float(np.square((weights - prior_mean) / _WEIGHT_PRIOR_STD).sum() / 2)
        return compute_log_loss(examples, weights) + penalty

    bounds = [(0, None)] * len(prior_mean)
    weights: FloatArray = minimize(compute_objective, prior_mean, bounds=bounds).x
    return weights


def compute_log_loss(examples: Sequence[WeightingExample], weights: FloatArray) -> float:
    """Return the total negative log-likelihood of the correct choices."""
    likelihoods = np.array(
        [softmax(weights @ scores)[target_mask].sum() for scores, target_mask in examples]
    )
    return float(-np.log(likelihoods + 1e-30).sum())


def build_target_mask(ranking: list[Suggestion], parent_ids: Sequence[str]) -> BoolArray:
    """Return a mask of shape (choices,). Empty `parent_ids` make "top level" the correct choice."""
    is_correct = [s.id in parent_ids if parent_ids else s.id is None for s in ranking]
    return np.array([*is_correct, not any(is_correct)])


def align_rankings(rankings: Sequence[list[Suggestion]]) -> tuple[list[Suggestion], FloatArray]:
    """Return the union of the candidates, and log probabilities of shape (rankings, choices).

    Each candidate keeps the reason from the first ranking that contains it.
    """
    candidates: dict[str | None, Suggestion] = {}
    for suggestion in (s for ranking in rankings for s in ranking):
        candidates.setdefault(suggestion.id, suggestion)
    rows = []
    for ranking in rankings:
        confidence_by_id = {suggestion.id: suggestion.confidence for suggestion in ranking}
        rows.append(compute_log_probabilities([confidence_by_id.get(id, 0.0) for id in candidates]))
    log_probabilities = np.array(rows)
    lower_bounds = log_probabilities.max(axis=0) + np.log(MIN_RELATIVE_CONFIDENCE)
    return list(candidates.values()), log_probabilities.clip(lower_bounds)


def compute_log_probabilities(probabilities: Sequence[float]) -> FloatArray:
    """Return the logarithms of `probabilities` and of their remainder, of shape (choices,)."""
    log_probabilities: FloatArray = np.log(
        np.clip([*probabilities, 1 - sum(probabilities)], 1e-7, None)
    )
    return log_probabilities


def rerank_by_logits(ranking: list[Suggestion], logits: FloatArray) -> list[Suggestion]:
    """Replace the confidences with the softmax of `logits`, of shape (choices,), and sort."""
    probabilities = softmax(logits)[:-1].tolist()
    rescored = [s._replace(confidence=p) for s, p in zip(ranking, probabilities, strict=True)]
    return sorted(rescored, key=lambda suggestion: -suggestion.confidence)


def merge_states(states: Mapping[str, MethodState]) -> MethodState:
    """Merge states that are keyed by prefix into one state with keys of the form "prefix/key"."""
    return {
        f"{prefix}/{key}": tensor
        for prefix, state in states.items()
        for key, tensor in state.items()
    }


def split_state(state: MethodState, prefixes: Iterable[str]) -> dict[str, MethodState]:
    """Invert `merge_states` for those of `prefixes` that occur in `state`."""
    split_keys = [key.partition("/") for key in state]
    states = {
        prefix: {
            key: state[f"{prefix}/{key}"]
            for key_prefix, _, key in split_keys
            if key_prefix == prefix
        }
        for prefix in prefixes
    }
    return {prefix: tensors for prefix, tensors in states.items() if tensors}
