"""The default method: retrieve candidates, extract their features and score them."""

import logging
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from importlib.resources import files
from typing import Self, TypeVar, cast

import numpy as np
import safetensors.numpy

from taxograft.encoders import Encoder, Vectors
from taxograft.methods.arrays import FloatArray, IntArray
from taxograft.methods.base import (
    Assessment,
    IncrementalMethod,
    MethodResources,
    MethodState,
    NestingContext,
    Suggestion,
    TrainingConfig,
    get_confidences,
)
from taxograft.methods.options import MethodOptions
from taxograft.methods.ranker import serialization
from taxograft.methods.ranker.columns import Features
from taxograft.methods.ranker.features import extract_features
from taxograft.methods.ranker.index import TaxonomyIndex, build_taxonomy_index
from taxograft.methods.ranker.joint.batch import JointBatch
from taxograft.methods.ranker.joint.context import (
    EXISTING_CANDIDATE_COUNT,
    JointContext,
    build_joint_contexts,
)
from taxograft.methods.ranker.joint.ranking import rank_jointly
from taxograft.methods.ranker.nesting import NestingBatch, RankingContext, build_ranking_contexts
from taxograft.methods.ranker.network import ScoringNetwork, compute_probabilities
from taxograft.methods.ranker.pairs import CandidatePairs
from taxograft.methods.ranker.reasons import SuggestionExplainer
from taxograft.methods.ranker.relation_classifier import (
    OUT_OF_DOMAIN_CLASS,
    RelationShortlist,
    is_encoder_compatible,
)
from taxograft.methods.ranker.retrieval import (
    MAX_CANDIDATES,
    QuerySimilarities,
    compute_batch_size,
    retrieve_candidates,
)
from taxograft.methods.ranker.schema import validate_feature_names
from taxograft.methods.ranker.serialization import (
    BATCH_PARENT_NETWORK,
    JOINT_NETWORKS,
    NESTING_NETWORK,
    PARENT_NETWORK,
    RELATION_NETWORK,
)
from taxograft.methods.ranker.training import (
    derive_batch_network,
    fine_tune_network,
    select_training_indices,
)
from taxograft.methods.ranker.vector_index import iter_chunk_slices
from taxograft.taxonomy import Taxonomy, Term, normalize_label
from taxograft.utils.parallel import ONE_BLAS_THREAD, map_batches

logger = logging.getLogger(__name__)

T = TypeVar("T")

MAX_TRAINING_CONCEPTS = 2400
# The logit of the class "no other new term is the parent". It is positive because many batches are
# less closely related than the ontology releases that the nesting network was trained on.
NO_NESTING_LOGIT = 0.5

# The encoder groups texts by length, and one batch has too few texts to fill those groups.
_BATCHES_PER_ENCODER_CALL = 4

_PRETRAINED_WEIGHTS = files(__package__).joinpath("prior.safetensors").read_bytes()


class Ranker(IncrementalMethod):
    """Ranks parents with a network pretrained on other taxonomies and fine-tuned on this one."""

    version = f"6-{zlib.crc32(_PRETRAINED_WEIGHTS)}"
    is_calibrated = True

    def __init__(
        self,
        taxonomy: Taxonomy,
        resources: MethodResources,
        index: TaxonomyIndex,
        networks: Mapping[str, ScoringNetwork],
    ) -> None:
        """`networks` has only `PARENT_NETWORK` if the encoder is incompatible with the others."""
        self._taxonomy, self._resources, self.index = taxonomy, resources, index
        self._networks = networks
        joint_keys = JOINT_NETWORKS if BATCH_PARENT_NETWORK in networks else ()
        self._joint_networks = [networks[key] for key in joint_keys]
        self._is_legacy = NESTING_NETWORK in networks

    @classmethod
    def fit(cls, taxonomy: Taxonomy, resources: MethodResources, training: TrainingConfig) -> Self:
        networks = load_pretrained_networks()
        index = build_taxonomy_index(taxonomy, resources)
        nodes = select_training_indices(taxonomy, training)[:MAX_TRAINING_CONCEPTS]
        network = fine_tune_network(
            networks[PARENT_NETWORK], taxonomy, index, resources, training, nodes
        )
        networks[BATCH_PARENT_NETWORK] = derive_batch_network(network, networks[PARENT_NETWORK])
        if not is_encoder_compatible(resources.encoder):
            logger.debug(
                "The encoder gives unrelated texts similar vectors, so the relation and joint "
                "networks are disabled: the ranker predicts only parents among existing concepts."
            )
            networks = {}
        return cls(taxonomy, resources, index, {**networks, PARENT_NETWORK: network})

    @property
    def encoder(self) -> Encoder:
        return self._resources.encoder

    def get_state(self) -> MethodState:
        tensors = serialization.serialize_index(self.index)
        return tensors | serialization.serialize_networks(self._networks)

    @classmethod
    def migrate_state(cls, state: MethodState, format_version: int) -> MethodState:
        return serialization.migrate_format_1(state) if format_version == 1 else state

    @classmethod
    def from_state(
        cls,
        taxonomy: Taxonomy,
        resources: MethodResources,
        options: MethodOptions,
        state: MethodState,
    ) -> Self:
        index = serialization.deserialize_index(state, len(taxonomy))
        networks = serialization.deserialize_networks(state)
        validate_feature_names(networks, load_pretrained_networks())
        return cls(taxonomy, resources, index, networks)

    def adopt_taxonomy(self, taxonomy: Taxonomy) -> Self:
        node_by_concept = {
            concept: node for node, concept in enumerate(self._taxonomy.sorted_concepts)
        }
        old_nodes = np.array([node_by_concept.get(c, -1) for c in taxonomy.sorted_concepts])

        def get_chunk_vectors(chunk: slice) -> Vectors:
            """Reuse the vectors of unchanged concepts, and encode the others."""
            vectors = self.index.vector_index.get_vectors(old_nodes[chunk])
            new_rows = np.flatnonzero(old_nodes[chunk] < 0)
            if new_terms := [
                Term.from_concept(taxonomy.sorted_concepts[chunk.start + row]) for row in new_rows
            ]:
                vectors[:, new_rows] = self._resources.encode_terms(new_terms)
            return vectors

        index = TaxonomyIndex.from_taxonomy(
            taxonomy, map(get_chunk_vectors, iter_chunk_slices(len(old_nodes)))
        )
        return type(self)(taxonomy, self._resources, index, self._networks)

    def rank_parents(
        self, terms: Sequence[Term], top: int, explain: bool = False
    ) -> list[list[Suggestion]]:
        def rank_batch(similarities: QuerySimilarities) -> list[list[Suggestion]]:
            pairs = CandidatePairs(similarities, retrieve_candidates(similarities))
            explainer = self._create_explainer(pairs) if explain else None
            return self._build_rankings(pairs, self._score_pairs(pairs)[1], top, explainer)

        return list(self._map_term_batches(terms, rank_batch))

    def assess_terms(
        self, terms: Sequence[Term], top: int, keep_contexts: bool = False
    ) -> Iterator[Assessment]:
        keep_contexts &= self.ranks_jointly
        return self._map_term_batches(
            terms, lambda batch: self._assess_batch(batch, top, keep_contexts=keep_contexts)
        )

    def reassess_concepts(self, ids: Sequence[str], top: int) -> list[Assessment]:
        def reassess_batch(rows: slice) -> list[Assessment]:
            nodes = np.array([self._taxonomy.index_by_id[id] for id in ids[rows]])
            terms = [Term.from_concept(self._taxonomy[id]) for id in ids[rows]]
            similarities = QuerySimilarities(
                self.index, terms, self.index.vector_index.get_vectors(nodes), nodes
            )
            return self._assess_batch(similarities, top, self.index.parent_edges.get_edges(nodes))

        batches = map_batches(reassess_batch, len(ids), compute_batch_size(self.index))
        return list(self._iter_with_progress(batches, len(ids)))

    @property
    def ranks_jointly(self) -> bool:
        return bool(self._joint_networks)

    def rank_batch(
        self, terms: Sequence[Term], assessments: Sequence[Assessment]
    ) -> list[list[Suggestion]]:
        contexts = [cast(JointContext, assessment.context) for assessment in assessments]
        with ONE_BLAS_THREAD:
            batch = JointBatch.from_terms(self.index, terms, contexts)
            return rank_jointly(batch, self._joint_networks, [c.ranking for c in contexts])

    def build_contexts(
        self, terms: Sequence[Term], rankings: Sequence[list[Suggestion]]
    ) -> list[JointContext]:
        """Return contexts for `rank_batch` that hold `rankings` instead of this ranker's own."""
        vectors = self._resources.encode_terms(terms)

        def build_batch(rows: slice) -> list[JointContext]:
            candidates = np.full((len(terms[rows]), MAX_CANDIDATES), -1)
            probabilities = np.zeros(candidates.shape, np.float32)
            for row, ranking in enumerate(rankings[rows]):
                for column, (id, confidence, *_) in enumerate(ranking[:MAX_CANDIDATES]):
                    candidates[row, column] = self._get_node(id)
                    probabilities[row, column] = confidence
            pairs = CandidatePairs(
                self._compare_new_terms(terms[rows], vectors[:, rows]), candidates
            )
            return build_joint_contexts(
                pairs, extract_features(pairs), probabilities, rankings[rows]
            )

        batches = map_batches(build_batch, len(terms), compute_batch_size(self.index))
        return [context for _, contexts in batches for context in contexts]

    def nest_terms(
        self, terms: Sequence[Term], assessments: Sequence[Assessment]
    ) -> dict[str, Suggestion]:
        if not (network := self._networks.get(NESTING_NETWORK)):
            return {}
        vectors = self._resources.encode_terms(terms)
        contexts = [cast(RankingContext, assessment.context) for assessment in assessments]
        with ONE_BLAS_THREAD:
            batch = NestingBatch(terms, vectors, contexts, self.index.parent_edges)
            logits = network.score_features(batch.features)
            parent_probabilities = compute_probabilities(
                logits, batch.candidates >= 0, NO_NESTING_LOGIT
            )
        # A term with the same label is another sense of the word, never a parent.
        labels = [normalize_label(concept.label) for concept in batch.concepts]
        _, label_ids = np.unique(labels, return_inverse=True)
        parent_probabilities[label_ids[batch.candidates] == label_ids[:, None]] = 0
        explainer = SuggestionExplainer(batch.similarities, batch.concepts)
        return {
            batch.concepts[row].id: explainer.build_suggestion(
                row, node, float(parent_probabilities[row, column])
            )
            for row, column in enumerate(parent_probabilities.argmax(axis=1))
            if (node := batch.candidates[row, column]) >= 0
        }

    def score_parents(
        self, terms: Sequence[Term], parents: Sequence[Sequence[str | None]]
    ) -> list[list[float]]:
        """Return each parent's probability, after adding it to the retrieved candidates."""
        return [
            get_confidences(self.rank_term(term, ids, explain=False), ids)
            for term, ids in zip(terms, parents, strict=True)
        ]

    def rank_term(
        self, term: Term, required_ids: Sequence[str | None], explain: bool
    ) -> list[Suggestion]:
        """Rank all retrieved candidates together with `required_ids` (None is the top level)."""
        vectors = self._resources.encode_terms([term])
        nodes = [self._get_node(id) for id in required_ids]
        with ONE_BLAS_THREAD:
            similarities = self._compare_new_terms([term], vectors)
            candidates = np.union1d(retrieve_candidates(similarities), np.array(nodes, np.int64))
            pairs = CandidatePairs(similarities, candidates[None])
            _, parent_probabilities = self._score_pairs(pairs)
            explainer = self._create_explainer(pairs) if explain else None
            return self._build_rankings(pairs, parent_probabilities, pairs.pair_count, explainer)[0]

    def _map_term_batches(
        self, terms: Sequence[Term], process_batch: Callable[[QuerySimilarities], list[T]]
    ) -> Iterator[T]:
        """Yield results as they are ready, so that the caller's work overlaps later batches."""
        batch_size = compute_batch_size(self.index)

        def process_chunk(chunk: slice) -> list[T]:
            chunk_terms = terms[chunk]
            vectors = self._resources.encode_terms(chunk_terms)

            def process_rows(rows: slice) -> list[T]:
                return process_batch(self._compare_new_terms(chunk_terms[rows], vectors[:, rows]))

            batches = map_batches(process_rows, len(chunk_terms), batch_size)
            return [result for _, results in batches for result in results]

        chunk_size = _BATCHES_PER_ENCODER_CALL * batch_size
        chunks = map_batches(process_chunk, len(terms), chunk_size, batch_size)
        return self._iter_with_progress(chunks, len(terms))

    def _iter_with_progress(
        self, batches: Generator[tuple[slice, list[T]], None, None], term_count: int
    ) -> Iterator[T]:
        with closing(batches):  # Otherwise a traceback keeps the generator's threads alive.
            for rows, results in batches:
                self._resources.progress("Placing", rows.stop, term_count)
                yield from results

    def _compare_new_terms(self, terms: Sequence[Term], vectors: Vectors) -> QuerySimilarities:
        return QuerySimilarities(
            self.index, terms, vectors, np.full(len(terms), self.index.virtual_root_index)
        )

    def _score_pairs(self, pairs: CandidatePairs) -> tuple[Features, FloatArray]:
        """Return the features, and the parent probabilities of shape (terms, candidates)."""
        features = extract_features(pairs)
        logits = self._networks[PARENT_NETWORK].score_features(features)
        return features, compute_probabilities(logits, pairs.candidates >= 0)

    def _assess_batch(
        self,
        similarities: QuerySimilarities,
        top_k: int,
        current_parents: tuple[IntArray, IntArray] | None = None,
        keep_contexts: bool = False,
    ) -> list[Assessment]:
        """`current_parents` has (term indices, parent nodes) if the terms are existing concepts."""
        pairs = CandidatePairs(similarities, retrieve_candidates(similarities, current_parents))
        features, parent_probabilities = self._score_pairs(pairs)
        explainer = self._create_explainer(pairs)
        rankings = self._build_rankings(pairs, parent_probabilities, top_k, explainer)
        assessments = [Assessment(ranking, is_legacy=self._is_legacy) for ranking in rankings]
        assessment: Assessment  # Indexing a list with a NumPy integer would infer `Any`.
        if current_parents:
            pair_probabilities = parent_probabilities[pairs.term_indices, pairs.candidate_columns]
            # The appended 0 is for the sentinel index: a parent that is not a candidate.
            values = np.append(pair_probabilities, 0)[pairs.pair_lookup[current_parents]]
            for row, node, probability in zip(*current_parents, values.tolist(), strict=True):
                assessment = assessments[row]
                assessment.current_parent_confidences[self._get_concept_id(node)] = probability
        contexts: Sequence[NestingContext] = ()
        if keep_contexts:
            contexts = self._build_batch_contexts(
                pairs, features, parent_probabilities, top_k, explainer
            )
        elif self._is_legacy:
            contexts = build_ranking_contexts(pairs, features, parent_probabilities)
        for assessment, context in zip(assessments, contexts, strict=False):
            assessment.context = context
        if network := self._networks.get(RELATION_NETWORK):
            shortlist = RelationShortlist(
                pairs,
                features,
                parent_probabilities,
                self._taxonomy.sorted_concepts,
                self._is_legacy,
            )
            predictions = shortlist.predict_probabilities(network).tolist()
            for row, node, scores in zip(
                shortlist.term_indices, shortlist.nodes, predictions, strict=True
            ):
                assessment = assessments[row]
                if (id := self._get_concept_id(node)) is None:
                    assessment.out_of_domain_probability = scores[OUT_OF_DOMAIN_CLASS]
                else:
                    (
                        assessment.parent_probabilities[id],
                        assessment.child_probabilities[id],
                        assessment.duplicate_probabilities[id],
                        _,
                    ) = scores
        return assessments

    def _build_batch_contexts(
        self,
        pairs: CandidatePairs,
        features: Features,
        solo_probabilities: FloatArray,
        top_k: int,
        explainer: SuggestionExplainer,
    ) -> list[JointContext]:
        logits = self._networks[BATCH_PARENT_NETWORK].score_features(features)
        probabilities = compute_probabilities(logits, pairs.candidates >= 0)
        ranking_length = max(top_k, EXISTING_CANDIDATE_COUNT)
        rankings = self._build_rankings(pairs, probabilities, ranking_length, explainer)
        return build_joint_contexts(pairs, features, probabilities, rankings, solo_probabilities)

    def _create_explainer(self, pairs: CandidatePairs) -> SuggestionExplainer:
        return SuggestionExplainer(pairs.similarities, self._taxonomy.sorted_concepts)

    def _build_rankings(
        self,
        pairs: CandidatePairs,
        parent_probabilities: FloatArray,
        top_k: int,
        explainer: SuggestionExplainer | None,
    ) -> list[list[Suggestion]]:
        order = np.lexsort((-parent_probabilities, pairs.candidates < 0))[:, :top_k]
        top_nodes = np.take_along_axis(pairs.candidates, order, 1).tolist()
        top_probabilities = np.take_along_axis(parent_probabilities, order, 1).tolist()
        return [
            [
                explainer.build_suggestion(row, node, confidence)
                if explainer
                else Suggestion(self._get_concept_id(node), confidence)
                for node, confidence in zip(top_nodes[row], top_probabilities[row], strict=True)
                if node >= 0
            ]
            for row in range(len(top_nodes))
        ]

    def _get_node(self, id: str | None) -> int:
        return self.index.virtual_root_index if id is None else self._taxonomy.index_by_id[id]

    def _get_concept_id(self, node: int) -> str | None:
        return (
            None
            if node == self.index.virtual_root_index
            else self._taxonomy.sorted_concepts[node].id
        )


def load_pretrained_networks() -> dict[str, ScoringNetwork]:
    return serialization.deserialize_networks(safetensors.numpy.load(_PRETRAINED_WEIGHTS))
