"""What joint ranking keeps of a term's ranking among the existing concepts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from taxograft.encoders import FULL_SPAN, NAME_SPAN, Vectors
from taxograft.methods.arrays import FloatArray, IntArray
from taxograft.methods.base import Suggestion
from taxograft.methods.ranker.columns import Column, Features
from taxograft.methods.ranker.pairs import CandidatePairs
from taxograft.methods.ranker.retrieval import QuerySimilarities
from taxograft.methods.ranker.statistics import PARENT_SIMILARITY_VIEWS

EXISTING_CANDIDATE_COUNT = 10
_NEAREST_COUNT = 6


class JointContext(NamedTuple):
    """A term's best existing parents, best first. `nodes` is padded with -1."""

    ranking: list[Suggestion]
    """It starts with `nodes`, and may be longer."""
    vectors: Vectors
    """The term's own, of shape (spans, dimensions)."""
    nodes: IntArray
    probabilities: FloatArray
    solo_probabilities: FloatArray
    """The confidences in `nodes` that the term gets when it is placed on its own."""
    pair_features: Features
    """The parent network's input, of shape (candidates, features)."""
    term_features: Features
    """Shape (features,)."""


def build_joint_contexts(
    pairs: CandidatePairs,
    features: Features,
    probabilities: FloatArray,
    rankings: Sequence[list[Suggestion]],
    solo_probabilities: FloatArray | None = None,
) -> list[JointContext]:
    """Return a context for each term, from the parent network's input and output."""
    similarities, candidates = pairs.similarities, pairs.candidates
    order = np.lexsort((-probabilities, candidates < 0))[:, :EXISTING_CANDIDATE_COUNT]
    rows = np.arange(len(order))[:, None]
    # Margins are relative to the existing candidates alone, so they are not kept.
    columns = [i for i, name in enumerate(features.names) if not name.startswith("margin/")]
    pair_names = tuple(features.names[column] for column in columns)
    pair_values = features.values[rows, order].take(columns, axis=2)
    none_probabilities = 1 - probabilities.sum(axis=1)
    term_names, term_columns = zip(
        ("none_probability", none_probabilities), *_describe_terms(similarities), strict=True
    )
    term_values = np.array(term_columns, dtype=np.float32).T
    fields = (
        rankings,
        similarities.vectors.swapaxes(0, 1),
        candidates[rows, order],
        probabilities[rows, order],
        (probabilities if solo_probabilities is None else solo_probabilities)[rows, order],
        (Features(pair_names, values) for values in pair_values),
        (Features(term_names, values) for values in term_values),
    )
    return [JointContext(*values) for values in zip(*fields, strict=True)]


def _describe_terms(similarities: QuerySimilarities) -> Iterator[Column]:
    """Yield how close each term is to the taxonomy, and how general it seems."""
    index, tokens, neighbours = similarities.index, similarities.tokens, similarities.neighbours
    for view in ("meaning", "name", "genus", "letters", "words"):
        yield f"nearest/{view}/max", neighbours[view].scores[:, 0]
        yield f"nearest/{view}/mean", neighbours[view].scores.mean(axis=1)
    for view, span in (("meaning", FULL_SPAN), ("name", NAME_SPAN)):
        nodes, mean_vectors = (
            neighbours[view].nodes[:, :_NEAREST_COUNT],
            index.statistics.mean_vectors,
        )
        child_counts = index.child_edges.count_edges(nodes)
        yield f"nearest/{view}/leaf_fraction", (child_counts == 0).mean(axis=1)
        yield f"nearest/{view}/child_count", np.log1p(child_counts).mean(axis=1)
        centrality = (similarities.vectors[span] - mean_vectors[span]) * mean_vectors[FULL_SPAN]
        yield f"centrality/{view}", 3 * centrality.sum(axis=1)
    label_coverage = similarities.get_view("text has label")
    yield "concepts_with_label", np.log1p(np.count_nonzero(label_coverage > 0.99, axis=1)) / 2
    yield "label_length", np.log1p(tokens.names.lengths[tokens.is_label]) / 2
    yield "name_count", np.log(np.bincount(tokens.name_to_term))
    yield "definition_length", np.log1p(tokens.definitions.lengths) / 3
    for view, mean in zip(
        PARENT_SIMILARITY_VIEWS, index.statistics.mean_parent_similarity, strict=True
    ):
        yield f"taxonomy/parent_similarity/{view}", np.full(similarities.term_count, mean)
    labels = [term.label for term in similarities.terms]
    yield "label_has_digit", np.array([any(map(str.isdigit, label)) for label in labels])
    yield "label_is_plural", np.array([label.endswith("s") for label in labels])
    yield "label_has_conjunction", np.array([" and " in label.lower() for label in labels])
    yield "label_has_acronym", np.array([any(map(str.isupper, label.split())) for label in labels])
