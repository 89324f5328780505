"""Fine-tune a pretrained network on one taxonomy.

Each training example masks an existing concept and its descendants, and has that concept's
parents as its targets.
"""

import hashlib
import math
from collections.abc import Collection, Sequence

import numpy as np

from taxograft.encoders import EncoderInput, Vectors, encode_cached
from taxograft.methods.arrays import Array, IntArray
from taxograft.methods.base import MethodResources, TrainingConfig
from taxograft.methods.ranker.features import extract_features
from taxograft.methods.ranker.index import TaxonomyIndex
from taxograft.methods.ranker.network import DEFAULT_BATCH_SIZE, ScoringNetwork, TrainingExamples
from taxograft.methods.ranker.pairs import CandidatePairs
from taxograft.methods.ranker.retrieval import (
    QuerySimilarities,
    compute_batch_size,
    retrieve_candidates,
)
from taxograft.taxonomy import Query, Taxonomy, Term
from taxograft.utils.parallel import ONE_BLAS_THREAD, map_batches
from taxograft.utils.progress import ProgressCallback, ignore_progress

# New terms often have only a label, so this fraction of the examples is repeated in that form.
LABEL_ONLY_FRACTION = 0.2

EPOCH_COUNT = 4
LEARNING_RATE = 4e-3
REGULARIZATION_STRENGTH = 1.0
# The step limit is the larger of this and an eighth of the number of training concepts.
MAX_TRAINING_STEPS = 300
# New terms differ from masked concepts, so the result is averaged with the pretrained weights.
PRETRAINED_WEIGHT_FRACTION = 0.3
# The additions of a release differ even more, so the network for batches is moved back again.
BATCH_PRETRAINED_WEIGHT_FRACTION = 0.5
# New terms are also harder. This logit multiplier was tuned on additions to six ontologies.
LOGIT_SCALE = 0.9


def select_eligible_indices(taxonomy: Taxonomy, allowed_ids: Collection[str]) -> IntArray:
    """Return the indices of the concepts in `allowed_ids` that have a parent or a child.

    An isolated concept has not been classified yet, so it is not a top-level example.
    """
    id_set = set(allowed_ids)
    return np.flatnonzero(
        [
            c.id in id_set and bool(c.parents or taxonomy.children(c.id))
            for c in taxonomy.sorted_concepts
        ]
    )


def shuffle_by_hash(taxonomy: Taxonomy, concept_indices: IntArray, seed: int) -> IntArray:
    """Shuffle by a hash of `seed` and each concept's text, so that the order survives edits."""

    def hash_concept(concept_index: int) -> bytes:
        concept = taxonomy.sorted_concepts[concept_index]
        text = f"{seed} {concept.label} {concept.definition[:100]}"
        return hashlib.blake2s(text.encode(errors="replace")).digest()

    return np.array(sorted(concept_indices.tolist(), key=hash_concept), dtype=np.int64)


def select_training_indices(taxonomy: Taxonomy, training: TrainingConfig) -> IntArray:
    """Return the eligible concept indices, shuffled by `training.seed`."""
    allowed_ids = [*taxonomy.roots, *(edge.child for edge in training.get_edges(taxonomy))]
    return shuffle_by_hash(taxonomy, select_eligible_indices(taxonomy, allowed_ids), training.seed)


def build_training_examples(
    taxonomy: Taxonomy,
    index: TaxonomyIndex,
    resources: MethodResources,
    query_nodes: IntArray,
    feature_names: tuple[str, ...],
) -> TrainingExamples:
    """Return an example for each of `query_nodes`, and label-only variants of the first ones."""
    concepts = [taxonomy.sorted_concepts[node] for node in query_nodes]
    queries = [Query(Term.from_concept(concept), concept.parents) for concept in concepts]
    vectors = index.vector_index.get_vectors(query_nodes)
    leading_concepts = concepts[: round(LABEL_ONLY_FRACTION * len(concepts))]
    if rows := [row for row, c in enumerate(leading_concepts) if c.definition or c.synonyms]:
        label_queries = [Query(Term(concepts[row].label), concepts[row].parents) for row in rows]
        queries += label_queries
        # No progress is reported here, because it would look as if encoding had restarted.
        texts = [EncoderInput.from_item(query.term) for query in label_queries]
        label_vectors = encode_cached(resources.encoder, texts, resources.cache)
        vectors = np.concatenate([vectors, label_vectors], axis=1)
        query_nodes = np.concatenate([query_nodes, query_nodes[rows]])
    return build_query_examples(
        taxonomy, index, resources, queries, vectors, query_nodes, feature_names
    )


def build_query_examples(
    taxonomy: Taxonomy,
    index: TaxonomyIndex,
    resources: MethodResources,
    queries: Sequence[Query],
    vectors: Vectors,
    query_nodes: IntArray,
    feature_names: tuple[str, ...],
) -> TrainingExamples:
    """Return each query's labelled candidates. See `QuerySimilarities` for `query_nodes`."""
    index_by_id = taxonomy.index_by_id

    def build_batch(rows: slice) -> TrainingExamples:
        terms = [query.term for query in queries[rows]]
        similarities = QuerySimilarities(index, terms, vectors[:, rows], query_nodes[rows])
        candidates = retrieve_candidates(similarities)
        target_mask = np.zeros(candidates.shape, dtype=bool)
        for row, query in enumerate(queries[rows]):
            parent_nodes = [index_by_id.get(id) for id in query.parents]
            for parent in parent_nodes or [index.virtual_root_index]:
                target_mask[row] |= candidates[row] == parent
        features = extract_features(CandidatePairs(similarities, candidates))
        return TrainingExamples(
            features.select_columns(feature_names), candidates >= 0, target_mask
        )

    examples = None
    for rows, batch in map_batches(build_batch, len(queries), compute_batch_size(index)):
        if examples is None:
            arrays: list[Array] = [np.empty((len(queries), *a.shape[1:]), a.dtype) for a in batch]
            examples = TrainingExamples(*arrays)
        for destination, source in zip(examples, batch, strict=True):
            destination[rows] = source
        resources.progress("Studying the taxonomy", rows.stop, len(queries))
    assert examples is not None
    return examples


def adapt_network(
    pretrained: ScoringNetwork,
    examples: TrainingExamples,
    max_step_count: int,
    rng: np.random.Generator,
    progress: ProgressCallback = ignore_progress,
    learning_rate: float = LEARNING_RATE,
    pretrained_fraction: float = PRETRAINED_WEIGHT_FRACTION,
) -> ScoringNetwork:
    """Train a copy of `pretrained` on `examples`, and move it part of the way back."""
    step_count = math.ceil(EPOCH_COUNT * len(examples.target_mask) / DEFAULT_BATCH_SIZE)
    network = pretrained.train_copy(
        examples,
        min(step_count, max_step_count),
        learning_rate,
        REGULARIZATION_STRENGTH,
        rng,
        progress,
    )
    return network.interpolate_weights(pretrained, pretrained_fraction)


def derive_batch_network(fine_tuned: ScoringNetwork, pretrained: ScoringNetwork) -> ScoringNetwork:
    """Return the parent network for joint ranking, given the result of `fine_tune_network`."""
    scaled = pretrained.scale_logits(LOGIT_SCALE)
    return fine_tuned.interpolate_weights(scaled, BATCH_PRETRAINED_WEIGHT_FRACTION)


def fine_tune_network(
    pretrained: ScoringNetwork,
    taxonomy: Taxonomy,
    index: TaxonomyIndex,
    resources: MethodResources,
    training: TrainingConfig,
    training_nodes: IntArray,
) -> ScoringNetwork:
    """Return `pretrained` fine-tuned on `training_nodes`, and calibrated on validation queries."""
    network, rng = pretrained, np.random.default_rng(training.seed)
    feature_names = pretrained.feature_names
    # With several BLAS threads, rounding would depend on the number of cores.
    with ONE_BLAS_THREAD:
        if len(training_nodes):
            examples = build_training_examples(
                taxonomy, index, resources, training_nodes, feature_names
            )
            max_step_count = max(MAX_TRAINING_STEPS, len(training_nodes) // 8)
            network = adapt_network(pretrained, examples, max_step_count, rng, resources.progress)
        network = network.scale_logits(LOGIT_SCALE)
        if queries := training.validation_queries:
            vectors = resources.encode_terms([query.term for query in queries])
            query_nodes = np.full(len(queries), index.virtual_root_index)
            network = network.calibrate_temperature(
                build_query_examples(
                    taxonomy, index, resources, queries, vectors, query_nodes, feature_names
                )
            )
    return network
