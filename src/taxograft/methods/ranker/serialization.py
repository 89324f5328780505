"""Convert the ranker's index and networks to and from their stored tensors.

The string literals here are the model format. Attributes may be renamed; these keys may not.
"""

import json
from collections.abc import Mapping
from importlib.resources import files
from itertools import count, pairwise, takewhile

from taxograft.methods.adjacency import AdjacencyList
from taxograft.methods.arrays import Array, decode_json, encode_json
from taxograft.methods.base import MethodState
from taxograft.methods.ranker.index import LEXICAL_VIEWS, TaxonomyIndex
from taxograft.methods.ranker.lexical.inverted_index import InvertedIndex
from taxograft.methods.ranker.lexical.mentions import NameIndex
from taxograft.methods.ranker.network import ScoringNetwork
from taxograft.methods.ranker.projection import ParentProjection
from taxograft.methods.ranker.statistics import TaxonomyStatistics
from taxograft.methods.ranker.vector_index import VectorIndex

PARENT_NETWORK, RELATION_NETWORK = "parents", "relations"
# One network for each round of joint ranking. Formats 1 and 2 have the nesting network instead.
JOINT_NETWORKS = ("joint-1", "joint-2")
BATCH_PARENT_NETWORK, NESTING_NETWORK = "batch-parents", "nesting"
_OUTPUT_COUNTS = {
    PARENT_NETWORK: 1,
    RELATION_NETWORK: 4,
    NESTING_NETWORK: 1,
    BATCH_PARENT_NETWORK: 1,
    **dict.fromkeys(JOINT_NETWORKS, 1),
}


def serialize_index(index: TaxonomyIndex) -> dict[str, Array]:
    tensors: dict[str, Array] = {
        "space.codes": index.vector_index.codes,
        "space.basis": index.vector_index.basis,
        "space.sketches": index.vector_index.reduced_codes,
        "space.centres": index.vector_index.centroids,
        "space.cluster": index.vector_index.cluster_assignments,
        "up.starts": index.parent_edges.starts,
        "up.targets": index.parent_edges.targets,
        "down.starts": index.child_edges.starts,
        "down.targets": index.child_edges.targets,
        "depth": index.depths,
        "label_length": index.label_lengths,
        "defined": index.has_definition,
        "names.keys": index.name_index.hashes,
        "names.concept": index.name_index.concept_indices,
        "names.name": index.name_index.name_positions,
        "projection.matrix": index.projection.matrix,
        "projection.inverse": index.projection.inverse_gram,
        "habits.kinship": index.statistics.parent_similarity,
        "habits.centrality": index.statistics.centrality,
        "habits.average": index.statistics.mean_vectors,
        "habits.child_squares": index.statistics.child_sum_squared_norms,
    }
    for view, postings in index.inverted_indexes.items():
        tensors[f"{view}.keys"] = postings.keys
        tensors[f"{view}.starts"] = postings.starts
        tensors[f"{view}.concept"] = postings.concept_indices
        tensors[f"{view}.weight"] = postings.weights
    return tensors


def deserialize_index(tensors: MethodState, concept_count: int) -> TaxonomyIndex:
    index = TaxonomyIndex(
        vector_index=VectorIndex(
            codes=tensors["space.codes"],
            basis=tensors["space.basis"],
            reduced_codes=tensors["space.sketches"],
            centroids=tensors["space.centres"],
            cluster_assignments=tensors["space.cluster"],
        ),
        parent_edges=AdjacencyList(starts=tensors["up.starts"], targets=tensors["up.targets"]),
        child_edges=AdjacencyList(starts=tensors["down.starts"], targets=tensors["down.targets"]),
        depths=tensors["depth"],
        label_lengths=tensors["label_length"],
        has_definition=tensors["defined"],
        name_index=NameIndex(
            hashes=tensors["names.keys"],
            concept_indices=tensors["names.concept"],
            name_positions=tensors["names.name"],
        ),
        inverted_indexes={
            view: InvertedIndex(
                keys=tensors[f"{view}.keys"],
                starts=tensors[f"{view}.starts"],
                concept_indices=tensors[f"{view}.concept"],
                weights=tensors[f"{view}.weight"],
            )
            for view in LEXICAL_VIEWS
        },
        projection=ParentProjection(
            matrix=tensors["projection.matrix"], inverse_gram=tensors["projection.inverse"]
        ),
        statistics=TaxonomyStatistics(
            parent_similarity=tensors["habits.kinship"],
            centrality=tensors["habits.centrality"],
            mean_vectors=tensors["habits.average"],
            child_sum_squared_norms=tensors["habits.child_squares"],
        ),
    )
    index.validate_arrays(concept_count)
    return index


def serialize_networks(networks: Mapping[str, ScoringNetwork]) -> dict[str, Array]:
    tensors: dict[str, Array] = {}
    for key, network in networks.items():
        tensors[f"{key}.features"] = encode_json(network.feature_names)
        for position, array in enumerate(
            [network.feature_means, network.feature_scales, *network.weights]
        ):
            tensors[f"{key}.{position}"] = array
    return tensors


def deserialize_networks(tensors: MethodState) -> dict[str, ScoringNetwork]:
    """Return the stored networks by key. Only `PARENT_NETWORK` is required."""
    keys = (key for key in _OUTPUT_COUNTS if key == PARENT_NETWORK or f"{key}.0" in tensors)
    return {key: deserialize_network(tensors, key, _OUTPUT_COUNTS[key]) for key in keys}


def migrate_format_1(tensors: MethodState) -> MethodState:
    """Add the feature names, which format 1 implied by column position."""
    frozen_names = json.loads(files(__package__).joinpath("format-1-features.json").read_bytes())
    stored_keys = (key for key in frozen_names if f"{key}.0" in tensors)
    return {**tensors, **{f"{key}.features": encode_json(frozen_names[key]) for key in stored_keys}}


def deserialize_network(tensors: MethodState, key: str, output_count: int = 1) -> ScoringNetwork:
    """The number and the widths of the layers are those of the stored tensors."""
    names = tuple(decode_json(tensors[f"{key}.features"]))
    weight_keys = takewhile(tensors.__contains__, (f"{key}.{position}" for position in count(2)))
    weights = [tensors[weight_key] for weight_key in weight_keys]
    network = ScoringNetwork(
        feature_means=tensors[f"{key}.0"],
        feature_scales=tensors[f"{key}.1"],
        weights=weights,
        feature_names=names,
    )
    widths = [len(names), *(len(bias) for bias in weights[1:-1:2]), output_count]
    expected_shapes: list[tuple[int, ...]] = [(len(names),), (len(names),)]
    for input_width, output_width in pairwise(widths):
        expected_shapes += [(input_width, output_width), (output_width,)]
    shapes = [array.shape for array in (network.feature_means, network.feature_scales, *weights)]
    if shapes != expected_shapes:
        raise ValueError(f"network {key!r} has tensor shapes {shapes}, expected {expected_shapes}")
    if len(set(names)) != len(names):
        raise ValueError(f"network {key!r} has duplicate feature names")
    return network
