"""Extract features of (term, candidate) pairs that are comparable across taxonomies."""

from collections.abc import Iterator

import numpy as np

from taxograft.methods.arrays import Array, FloatArray, IntArray
from taxograft.methods.ranker.columns import Column, Features, concatenate_features, prefix_columns
from taxograft.methods.ranker.context_features import extract_analogies, extract_paths
from taxograft.methods.ranker.index import VIEW_NAMES
from taxograft.methods.ranker.lexical.mentions import Mentions
from taxograft.methods.ranker.pairs import CandidatePairs
from taxograft.methods.ranker.statistics import PARENT_SIMILARITY_VIEWS


def extract_features(pairs: CandidatePairs) -> Features:
    """Return features of shape (terms, candidates, features), with zeros for padding."""
    scores = pairs.stack_columns([*_extract_similarities(pairs), *_extract_votes(pairs)])
    names, values = concatenate_features(
        _append_margins(scores),
        pairs.stack_columns(extract_mentions(pairs)),
        pairs.stack_columns(
            [*_extract_statistics(pairs), *_extract_structure(pairs), *_extract_ancestry(pairs)]
        ),
        _append_margins(pairs.stack_columns([*extract_paths(pairs), *extract_analogies(pairs)])),
    )
    return Features(names, values * (pairs.candidates >= 0)[..., None])


def extract_mentions(pairs: CandidatePairs) -> list[Column]:
    return [*_extract_name_mentions(pairs), *_extract_definition_mentions(pairs)]


def _append_margins(scores: Features) -> Features:
    """Repeat each value as its difference from the maximum over the term's candidates."""
    margins = scores.values - scores.values.max(axis=1, keepdims=True)
    return concatenate_features(scores, Features(scores.names, margins).prefix_names("margin"))


def _extract_similarities(pairs: CandidatePairs) -> Iterator[Column]:
    """Yield the term's similarity to the candidate, its children and its parents in each view."""
    children, parents = pairs.children, pairs.parents
    for view, matrix in zip(VIEW_NAMES, pairs.similarities.view_matrices, strict=True):
        child_scores = matrix.ravel()[children.flat_indices]
        max_child = pairs.compute_max_by_pair(children.pair_indices, child_scores)
        # The sample of children may omit the most similar one, so check the neighbours too.
        if neighbours := pairs.similarities.neighbours.get(view):
            term_indices = np.repeat(np.arange(len(matrix)), neighbours.nodes.shape[1])
            pair_indices, nodes = pairs.find_parent_pairs(term_indices, neighbours.nodes.ravel())
            np.maximum.at(max_child, pair_indices, matrix[pairs.term_indices[pair_indices], nodes])
        mean_child = pairs.sum_over_children(child_scores) / np.maximum(pairs.child_counts, 1)
        parent_scores = matrix.ravel()[parents.flat_indices]
        prefix = f"similarity/{view}"
        yield f"{prefix}/candidate", matrix[pairs.term_indices, pairs.nodes]
        yield f"{prefix}/max_child", max_child
        yield f"{prefix}/mean_child", mean_child
        yield f"{prefix}/max_parent", pairs.compute_max_by_pair(parents.pair_indices, parent_scores)


def _extract_votes(pairs: CandidatePairs) -> Iterator[Column]:
    """Yield the weight of the neighbours that are the candidate, its children or grandchildren."""
    for view, neighbours in pairs.similarities.neighbours.items():
        term_indices, ranks = np.nonzero(neighbours.scores > 0)
        nodes = neighbours.nodes[term_indices, ranks]
        scores = neighbours.scores[term_indices, ranks]
        weights = np.exp(8 * (scores / neighbours.scores.max(axis=1)[term_indices] - 1))
        weights /= np.bincount(term_indices, weights)[term_indices]
        for level in ("candidate", "children", "grandchildren"):
            yield f"votes/{view}/{level}", np.sqrt(pairs.sum_by_pair(term_indices, nodes, weights))
            sources, nodes = pairs.index.parent_edges.get_edges(nodes)
            term_indices, weights = term_indices[sources], weights[sources]


def _extract_name_mentions(pairs: CandidatePairs) -> list[Column]:
    """Return whether and where a name of the candidate occurs in a name of the term."""
    tokens, mentions = pairs.similarities.tokens, pairs.similarities.name_mentions
    words, first_words, last_words = tokens.names, mentions.first_words, mentions.last_words
    name_indices = words.text_indices[first_words]
    coverage = (last_words - first_words + 1) / words.lengths[name_indices]
    is_partial, is_label = coverage < 1, tokens.is_label[name_indices]
    is_head = is_partial & words.ends_phrase[last_words] & (words.phrase_indices[first_words] == 0)
    is_suffix = is_partial & (words.word_positions[last_words] == words.lengths[name_indices] - 1)
    features = {
        "label_coverage": is_partial * is_label * coverage,
        "suffix_coverage": is_suffix * coverage,
        "is_prefix": is_partial & (words.word_positions[first_words] == 0),
        "label_equals_label": ~is_partial & is_label & (mentions.name_positions == 0),
        "label_equals_synonym": ~is_partial & is_label & (mentions.name_positions > 0),
        "synonym_equals_name": ~is_partial & ~is_label,
    }
    columns = _aggregate_mentions(pairs, mentions, is_head * (0.5 + coverage / 2), features)
    return prefix_columns("name_mention", columns)


def _extract_definition_mentions(pairs: CandidatePairs) -> list[Column]:
    """Return whether and where a name of the candidate occurs in the term's definition."""
    words, mentions = pairs.similarities.tokens.definitions, pairs.similarities.definition_mentions
    first_words, last_words = mentions.first_words, mentions.last_words
    phrase_weights = 1 / (1 + words.phrase_indices[first_words])
    starts_phrase, ends_phrase = words.starts_phrase[first_words], words.ends_phrase[last_words]
    features = {
        "is_present": np.ones(len(phrase_weights)),
        "opens_phrase": phrase_weights * starts_phrase,
        "closes_phrase": phrase_weights * ends_phrase,
        "fills_phrase": phrase_weights * (starts_phrase & ends_phrase),
        "length": phrase_weights * np.log1p(last_words - first_words),
        "inverse_position": 1 / (1 + words.word_positions[first_words]),
    }
    columns = _aggregate_mentions(pairs, mentions, phrase_weights, features)
    return prefix_columns("definition_mention", columns)


def _aggregate_mentions(
    pairs: CandidatePairs, mentions: Mentions, strengths: FloatArray, features: dict[str, Array]
) -> Iterator[Column]:
    """Reduce per-mention `features` and `strengths` to their maximum for each pair."""

    def compute_max(values: Array) -> FloatArray:
        return pairs.compute_max_by_pair(pair_indices, values)

    matrix_indices = (mentions.term_indices, mentions.concept_indices)
    ngram_indices = mentions.ngram_indices
    pair_indices = pairs.pair_lookup[matrix_indices]
    # A softmax over the senses of each ambiguous name.
    exponentials = np.exp(15 * pairs.similarities.get_view("meaning")[matrix_indices])
    sense_weights = exponentials / np.bincount(ngram_indices, exponentials)[ngram_indices]
    sense_counts = np.bincount(ngram_indices)[ngram_indices]
    for name, values in features.items():
        yield name, compute_max(values)
    yield "strength", compute_max(strengths)
    yield "label_strength", compute_max(strengths * (mentions.name_positions == 0))
    yield "strength_per_sense", compute_max(strengths / sense_counts)
    for name, weights in (("outermost", mentions.is_outermost), ("sense", sense_weights)):
        yield from prefix_columns(
            name, pairs.iter_context_columns(compute_max(strengths * weights))
        )


def _extract_statistics(pairs: CandidatePairs) -> Iterator[Column]:
    """Yield how well the term fits under the candidate, relative to the existing children."""
    statistics, nodes, counts = pairs.index.statistics, pairs.nodes, pairs.child_counts
    for view, parent_similarity, taxonomy_mean in zip(
        PARENT_SIMILARITY_VIEWS,
        statistics.parent_similarity,
        statistics.mean_parent_similarity,
        strict=True,
    ):
        child_total = pairs.sum_over_children(parent_similarity[pairs.children.nodes])
        smoothed_mean = (child_total + taxonomy_mean) / (counts + 1)
        yield f"parent_similarity/{view}/mean_child", smoothed_mean
        yield f"parent_similarity/{view}/term_excess", pairs.get_similarities(view) - smoothed_mean
    yield "parent_similarity/meaning/candidate", statistics.parent_similarity[0, nodes]

    child_scores = pairs.similarities.get_view("meaning").ravel()[pairs.children.flat_indices]
    totals = pairs.sum_over_children(child_scores)
    squared_norms = pairs.index.compute_child_sum_squared_norms(nodes, *pairs.masked_children)
    cohesion = (counts > 1) * (squared_norms - counts) / np.maximum(counts * (counts - 1), 1)
    yield "children/centroid_similarity", totals / np.sqrt(np.maximum(squared_norms, 1))
    yield "children/cohesion", cohesion
    yield "children/term_excess", (counts > 1) * (totals / np.maximum(counts, 1) - cohesion)

    text_centrality, name_centrality = statistics.centrality
    neighbour_centrality = _average_over_neighbours(pairs, text_centrality)
    yield "centrality/text", text_centrality[nodes]
    yield "centrality/name", name_centrality[nodes]
    yield "centrality/neighbour_excess", neighbour_centrality - text_centrality[nodes]


def _extract_structure(pairs: CandidatePairs) -> Iterator[Column]:
    """Yield the candidate's position in the graph, and the amount of text on each side."""
    index, tokens, nodes = pairs.index, pairs.similarities.tokens, pairs.nodes
    leaf_counts = pairs.sum_over_children(pairs.count_visible_children(pairs.children) == 0)
    log_sibling_counts = pairs.compute_max_by_pair(
        pairs.parents.pair_indices, np.log1p(pairs.count_visible_children(pairs.parents))
    )
    label_lengths = tokens.names.lengths[tokens.is_label][pairs.term_indices]
    depth_excess = index.depths[nodes] - _average_over_neighbours(pairs, index.depths)
    yield "candidate/is_top_level", nodes == index.virtual_root_index
    yield "candidate/is_root", index.depths[nodes] == 1
    yield "candidate/is_leaf", pairs.child_counts == 0
    yield "candidate/child_count", np.log1p(pairs.child_counts) / 3
    yield "candidate/leaf_fraction", leaf_counts / np.maximum(pairs.child_counts, 1)
    yield "candidate/sibling_count", log_sibling_counts / 3
    yield "candidate/depth", np.log1p(index.depths[nodes]) / 2
    yield "candidate/depth_excess", np.tanh(depth_excess / 3)
    yield "candidate/parent_count", np.log1p(index.parent_edges.count_edges(nodes))
    yield "candidate/has_definition", index.has_definition[nodes]
    yield "candidate/label_length", np.log1p(index.label_lengths[nodes]) / 2
    yield "term/label_length_excess", np.tanh((label_lengths - index.label_lengths[nodes]) / 2)
    yield "term/label_length", np.log1p(label_lengths) / 2
    yield "term/has_definition", tokens.definitions.lengths[pairs.term_indices] > 0
    yield "taxonomy/size", np.full(pairs.pair_count, np.log10(index.virtual_root_index) / 4)


def _average_over_neighbours(pairs: CandidatePairs, node_values: Array) -> FloatArray:
    """Average `node_values` over the five nearest neighbours of each pair's term."""
    neighbours = pairs.similarities.neighbours["meaning"]
    # In a very small taxonomy, these include masked concepts, whose score is 0.
    weights = (neighbours.scores[:, :5] > 0) + 1e-6
    means: FloatArray = np.average(node_values[neighbours.nodes[:, :5]], 1, weights)
    return means[pairs.term_indices]


def _extract_ancestry(pairs: CandidatePairs) -> Iterator[Column]:
    """Yield the votes of the candidate's descendants, and the similarity to its ancestors."""
    similarities, virtual_root = pairs.similarities, pairs.index.virtual_root_index
    first_parents: IntArray = pairs.index.parent_edges.first_targets
    for view in ("meaning", "words"):
        neighbours = similarities.neighbours[view]
        term_indices, ranks = np.nonzero(neighbours.scores > 0)
        nodes, weights = neighbours.nodes[term_indices, ranks], 0.3 / (ranks + 2)
        votes = np.zeros(pairs.pair_count)
        for _ in range(10):
            votes += pairs.sum_by_pair(term_indices, nodes, weights)
            nodes, weights = first_parents[nodes], weights * (nodes != virtual_root)
        yield f"votes/{view}/descendants", np.sqrt(votes)
    ancestor_counts = np.maximum((pairs.ancestors != virtual_root).sum(axis=0), 1)
    for view in ("meaning", "projection", "label in text"):
        scores = similarities.get_view(view)[pairs.term_indices, pairs.ancestors]
        yield f"similarity/{view}/mean_ancestor", scores.sum(axis=0) / ancestor_counts
        yield f"similarity/{view}/max_distant_ancestor", scores[1:].max(axis=0)
