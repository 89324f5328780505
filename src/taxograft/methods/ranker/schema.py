"""The features that this release computes for each network."""

from collections.abc import Mapping

import numpy as np

from taxograft.encoders import normalize_and_quantize
from taxograft.encoders.base import SPANS
from taxograft.methods.ranker.features import extract_features
from taxograft.methods.ranker.index import TaxonomyIndex
from taxograft.methods.ranker.joint.batch import JointBatch
from taxograft.methods.ranker.joint.context import build_joint_contexts
from taxograft.methods.ranker.joint.features import JointFeatures
from taxograft.methods.ranker.nesting import NestingBatch, build_ranking_contexts
from taxograft.methods.ranker.network import ScoringNetwork
from taxograft.methods.ranker.pairs import CandidatePairs
from taxograft.methods.ranker.relation_classifier import RelationShortlist
from taxograft.methods.ranker.retrieval import QuerySimilarities, retrieve_candidates
from taxograft.methods.ranker.serialization import (
    BATCH_PARENT_NETWORK,
    JOINT_NETWORKS,
    NESTING_NETWORK,
    PARENT_NETWORK,
    RELATION_NETWORK,
)
from taxograft.taxonomy import Concept, Taxonomy, Term


def list_feature_names() -> dict[str, tuple[str, ...]]:
    """Return each network's available features, by extracting them from a minimal taxonomy."""
    taxonomy = Taxonomy([Concept("1", "plant"), Concept("2", "tree", ("1",))])
    terms = [Term.from_concept(concept) for concept in taxonomy.sorted_concepts]
    vectors = normalize_and_quantize(np.ones((len(SPANS), len(terms), 4)))
    index = TaxonomyIndex.from_taxonomy(taxonomy, [vectors])
    similarities = QuerySimilarities(
        index, terms, vectors, np.full(len(terms), index.virtual_root_index)
    )
    pairs = CandidatePairs(similarities, retrieve_candidates(similarities))
    features, parent_probabilities = extract_features(pairs), np.zeros(pairs.candidates.shape)
    shortlist = RelationShortlist(pairs, features, parent_probabilities, taxonomy.sorted_concepts)
    contexts = build_ranking_contexts(pairs, features, parent_probabilities)
    batch = NestingBatch(terms, vectors, contexts, index.parent_edges)
    joint_contexts = build_joint_contexts(pairs, features, parent_probabilities, [[], []])
    joint_features = JointFeatures(JointBatch.from_terms(index, terms, joint_contexts))
    joint_names = tuple(joint_features.extract_columns(joint_features.initial_probabilities))
    return {
        PARENT_NETWORK: features.names,
        BATCH_PARENT_NETWORK: features.names,
        RELATION_NETWORK: shortlist.features.names,
        NESTING_NETWORK: batch.features.names,
        **dict.fromkeys(JOINT_NETWORKS, joint_names),
    }


def validate_feature_names(
    networks: Mapping[str, ScoringNetwork], pretrained: Mapping[str, ScoringNetwork]
) -> None:
    """Raise `ValueError` if a network has an input that this release does not compute."""
    for key, network in networks.items():
        # The inputs of the pretrained networks are known to exist, which avoids extracting them.
        reference = pretrained.get(PARENT_NETWORK if key == BATCH_PARENT_NETWORK else key)
        known_names = reference.feature_names if reference else ()
        unknown_names = set(network.feature_names) - set(known_names)
        if unknown_names and (unknown_names := unknown_names - set(list_feature_names()[key])):
            raise ValueError(f"network {key!r} needs the unknown feature {unknown_names.pop()!r}")
