"""The taxonomy index: all precomputed data that terms are compared with."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from threading import Lock
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from taxograft.encoders import FULL_SPAN, NAME_SPAN, OPENING_SPAN, Vectors
from taxograft.encoders.base import SPANS
from taxograft.methods.adjacency import AdjacencyList
from taxograft.methods.arrays import BoolArray, FloatArray, HashArray, IntArray, compute_offsets
from taxograft.methods.base import MethodResources
from taxograft.methods.ranker.lexical.inverted_index import InvertedIndex, LexicalMetric
from taxograft.methods.ranker.lexical.key_bags import KeyBags, TokenizedTerms
from taxograft.methods.ranker.lexical.mentions import NameIndex
from taxograft.methods.ranker.projection import ParentProjection
from taxograft.methods.ranker.statistics import PARENT_SIMILARITY_VIEWS, TaxonomyStatistics
from taxograft.methods.ranker.vector_index import VectorIndex, iter_chunk_slices
from taxograft.taxonomy import Concept, Taxonomy
from taxograft.utils.parallel import (
    ONE_BLAS_THREAD,
    allocate_workspace,
    map_batches,
    run_concurrently,
)

_KeyExtractor: TypeAlias = Callable[[TokenizedTerms], KeyBags]
_BagsByExtractor: TypeAlias = dict[_KeyExtractor, KeyBags]


class LexicalView(NamedTuple):
    term_extractor: _KeyExtractor
    concept_extractor: _KeyExtractor
    metric: LexicalMetric

    @classmethod
    def from_extractor(cls, extractor: _KeyExtractor) -> "LexicalView":
        """Return the view that compares the same kind of keys on both sides, by cosine."""
        return cls(extractor, extractor, "cosine")


# View names occur in feature names and tensor keys, so they are part of the model format and must
# not be renamed. A dense view is (term span, concept span); keep them sorted by concept span.
DENSE_VIEWS = {
    "meaning": (FULL_SPAN, FULL_SPAN),
    "projection": (FULL_SPAN, FULL_SPAN),
    "name": (NAME_SPAN, NAME_SPAN),
    "genus": (OPENING_SPAN, NAME_SPAN),
    "same genus": (OPENING_SPAN, OPENING_SPAN),
}
LEXICAL_VIEWS = {
    "letters": LexicalView.from_extractor(TokenizedTerms.extract_trigrams),
    "words": LexicalView.from_extractor(TokenizedTerms.extract_all_words),
    "name ends": LexicalView.from_extractor(TokenizedTerms.extract_name_affixes),
    "opening": LexicalView.from_extractor(TokenizedTerms.extract_definition_opening),
    "label in names": LexicalView(
        TokenizedTerms.extract_name_words, TokenizedTerms.extract_label_words, "concept coverage"
    ),
    "label in text": LexicalView(
        TokenizedTerms.extract_all_words, TokenizedTerms.extract_label_words, "concept coverage"
    ),
    "text has label": LexicalView(
        TokenizedTerms.extract_label_words, TokenizedTerms.extract_all_words, "term coverage"
    ),
}
VIEW_NAMES = (*DENSE_VIEWS, *LEXICAL_VIEWS)
TERM_SPANS, CONCEPT_SPANS = np.array(list(DENSE_VIEWS.values())).T

_TOKENIZATION_BATCH_SIZE = 1024
# Prevents each thread from computing its own copy of the child vector sums.
_CHILD_SUMS_LOCK = Lock()


@dataclass(frozen=True)
class TaxonomyIndex:
    """`depths`, `label_lengths` (in words) and `has_definition` have shape (nodes,)."""

    vector_index: VectorIndex
    parent_edges: AdjacencyList
    child_edges: AdjacencyList
    depths: IntArray
    label_lengths: IntArray
    has_definition: BoolArray
    name_index: NameIndex
    inverted_indexes: dict[str, InvertedIndex]
    projection: ParentProjection
    statistics: TaxonomyStatistics

    @classmethod
    def from_taxonomy(
        cls, taxonomy: Taxonomy, chunks: Iterable[Vectors], reference: "TaxonomyIndex | None" = None
    ) -> "TaxonomyIndex":
        """Index `taxonomy`. `chunks` yields the concept vectors in canonical order.

        With a `reference`, its projection and IDF weights are used, so that the similarities in
        both indexes are comparable.
        """
        concept_count = len(taxonomy)
        # With several BLAS threads, rounding would depend on the number of cores.
        with ONE_BLAS_THREAD:
            vector_index = VectorIndex.from_chunks(chunks, concept_count)
        parent_edges = AdjacencyList.from_taxonomy(taxonomy)
        child_edges = parent_edges.reverse_edges()
        bags, name_index, label_lengths, has_definition = _tokenize_concepts(
            taxonomy.sorted_concepts
        )
        coverage_views = [LEXICAL_VIEWS[name] for name in PARENT_SIMILARITY_VIEWS[1:]]
        view_bags = [(bags[v.term_extractor], bags[v.concept_extractor]) for v in coverage_views]
        vector_batches = (
            _get_child_parent_vectors(vector_index, parent_edges, np.arange(rows.start, rows.stop))
            for rows in iter_chunk_slices(concept_count)
        )

        def build_inverted_index(name: str) -> InvertedIndex:
            _, extractor, metric = LEXICAL_VIEWS[name]
            get_idf = partial(reference.compute_idf, name) if reference else None
            return InvertedIndex.from_bags(bags[extractor], concept_count, metric, get_idf)

        projection, statistics, *inverted_indexes = run_concurrently(
            lambda: reference.projection if reference else ParentProjection.fit(vector_batches),
            partial(
                TaxonomyStatistics.from_graph, vector_index, parent_edges, child_edges, view_bags
            ),
            *(partial(build_inverted_index, name) for name in LEXICAL_VIEWS),
        )
        return cls(
            vector_index,
            parent_edges,
            child_edges,
            np.array([*(taxonomy.depth(c.id) + 1 for c in taxonomy.sorted_concepts), 0]),
            np.append(label_lengths, 0),
            np.append(has_definition, False),
            name_index,
            dict(zip(LEXICAL_VIEWS, inverted_indexes, strict=True)),
            projection,
            statistics,
        )

    @property
    def virtual_root_index(self) -> int:
        """The node that represents the top level. It equals the number of concepts."""
        return self.vector_index.concept_count

    @property
    def node_count(self) -> int:
        return self.virtual_root_index + 1

    def get_node_vectors(self, nodes: IntArray, span: int) -> Vectors:
        """Return the vectors of `nodes`, with zeros for the virtual root and for padding (-1)."""
        is_concept = (nodes >= 0) & (nodes < self.virtual_root_index)
        vectors = self.vector_index.get_vectors(nodes * is_concept, span)
        vectors[~is_concept] = 0
        return vectors

    def compute_idf(self, view: str, keys: HashArray) -> FloatArray:
        return self.inverted_indexes[view].compute_idf(keys, self.vector_index.concept_count)

    def validate_arrays(self, concept_count: int) -> None:
        """Raise `ValueError` if the arrays are inconsistent.

        A saved model is untrusted input, and SciPy does not check sparse indices before using them.
        """
        node_count = concept_count + 1
        csr_structures = [
            (postings.starts, postings.concept_indices, (len(postings.keys), concept_count))
            for postings in self.inverted_indexes.values()
        ]
        csr_structures += [
            (self.parent_edges.starts, self.parent_edges.targets, (node_count, node_count)),
            (self.child_edges.starts, self.child_edges.targets, (node_count, concept_count)),
        ]
        for starts, targets, shape in csr_structures:
            matrix = csr_array((np.empty(len(targets), bool), targets, starts), shape)
            matrix.check_format(full_check=True)
            if starts[-1] != len(targets) or targets.dtype.kind != "i":
                raise ValueError(
                    f"a sparse index has {len(targets)} entries of dtype {targets.dtype}, "
                    f"expected {starts[-1]} signed integers"
                )
        codes, dimensions = self.vector_index.codes, len(self.projection.matrix)
        if codes.shape[::2] != (len(SPANS), dimensions) or codes.dtype != np.int8:
            raise ValueError(
                f"the concept vectors have shape {codes.shape} and dtype {codes.dtype}, "
                f"expected {(len(SPANS), concept_count, dimensions)} and int8"
            )
        cluster_shape = self.vector_index.cluster_assignments.shape
        if not self.vector_index.is_exhaustive and cluster_shape != (len(SPANS), concept_count):
            raise ValueError(
                f"the cluster assignments have shape {cluster_shape}, "
                f"expected {(len(SPANS), concept_count)}"
            )
        lengths = {
            self.node_count,
            *map(len, (self.depths, self.label_lengths, self.has_definition)),
        }
        if lengths != {node_count}:
            raise ValueError(
                f"the node arrays have lengths {sorted(lengths)}, expected {node_count}"
            )

    def compute_child_sum_squared_norms(
        self, nodes: IntArray, masked_rows: IntArray, masked_children: IntArray
    ) -> FloatArray:
        """Return the squared norm of the sum of each node's child vectors.

        `masked_children[i]` is excluded from the sum for `nodes[masked_rows[i]]`.
        """
        squared_norms: FloatArray = self.statistics.child_sum_squared_norms[nodes]
        if len(masked_rows):
            changed_rows, counts = np.unique(masked_rows, return_counts=True)
            sorted_children = masked_children[np.argsort(masked_rows, kind="stable")]
            masked_sums = _sum_vector_groups(self.vector_index, counts, sorted_children)
            with _CHILD_SUMS_LOCK:
                internal_nodes, sums = self._child_vector_sums
            visible_sums = sums[np.searchsorted(internal_nodes, nodes[changed_rows])] - masked_sums
            squared_norms[changed_rows] = np.square(visible_sums).sum(axis=1)
        return squared_norms

    def build_dense_queries(self, vectors: Vectors, query_nodes: IntArray) -> Vectors:
        """Return the terms' query vectors, of shape (dense views, terms, dimensions).

        `query_nodes` has the concept that each term is, or the virtual root for a new term.
        """
        queries: Vectors = vectors[TERM_SPANS]
        held_out = _get_child_parent_vectors(self.vector_index, self.parent_edges, query_nodes)
        queries[VIEW_NAMES.index("projection")] = self.projection.project_vectors(
            vectors[FULL_SPAN], *held_out
        )
        return queries

    def compute_similarities(self, tokens: TokenizedTerms, dense_queries: Vectors) -> FloatArray:
        """Return an array of shape (views, terms, nodes). The dense views may be approximate."""
        out = allocate_workspace((len(VIEW_NAMES), tokens.term_count, self.node_count))
        for span in SPANS:
            views = slice(*np.searchsorted(CONCEPT_SPANS, [span, span + 1]))
            queries = np.concatenate(dense_queries[views])
            self.vector_index.compute_similarities(
                queries, span, out[views].reshape(-1, self.node_count)
            )
        bags = _extract_bags(tokens)
        for matrix, (name, view) in zip(
            out[len(DENSE_VIEWS) :], LEXICAL_VIEWS.items(), strict=True
        ):
            term_bags = bags[view.term_extractor]
            self.inverted_indexes[name].compute_similarities(term_bags, view.metric, matrix)
        return out

    @cached_property
    def _child_vector_sums(self) -> tuple[IntArray, FloatArray]:
        """The nodes that have children, and the sum of the child vectors of each."""
        internal_nodes, edges = self.child_edges.drop_empty_rows()
        return internal_nodes, self.vector_index.sum_target_vectors(edges, FULL_SPAN)


def build_taxonomy_index(taxonomy: Taxonomy, resources: MethodResources) -> TaxonomyIndex:
    """Encode the concepts, using the cache, and index them."""
    return TaxonomyIndex.from_taxonomy(taxonomy, resources.encode_concepts(taxonomy))


def _extract_bags(tokens: TokenizedTerms) -> _BagsByExtractor:
    views = LEXICAL_VIEWS.values()
    extractors = {e for view in views for e in (view.term_extractor, view.concept_extractor)}
    return {extractor: extractor(tokens) for extractor in extractors}


def _tokenize_concepts(
    concepts: Sequence[Concept],
) -> tuple[_BagsByExtractor, NameIndex, IntArray, BoolArray]:
    """Return the key bags, the name index, the label lengths and the has-definition mask."""

    def tokenize_batch(rows: slice) -> tuple[_BagsByExtractor, NameIndex, IntArray, BoolArray]:
        tokens = TokenizedTerms(concepts[rows])
        return (
            {e: bags.shift_term_indices(rows.start) for e, bags in _extract_bags(tokens).items()},
            NameIndex.from_concepts(tokens, rows.start),
            tokens.names.lengths[tokens.is_label],
            tokens.definitions.lengths > 0,
        )

    batches = map_batches(tokenize_batch, len(concepts), _TOKENIZATION_BATCH_SIZE)
    bag_batches, name_indexes, label_lengths, has_definition = zip(
        *(result for _, result in batches), strict=True
    )
    # `pop` frees each batch's bags once they are merged.
    merged_bags = {
        extractor: KeyBags.from_batches([batch.pop(extractor) for batch in bag_batches])
        for extractor in list(bag_batches[0])
    }
    name_index = NameIndex.from_batches(name_indexes)
    return merged_bags, name_index, np.concatenate(label_lengths), np.concatenate(has_definition)


def _get_child_parent_vectors(
    vector_index: VectorIndex, parent_edges: AdjacencyList, nodes: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return each node's vector and its parents' mean vector. Both are 0 if it has no parent."""
    rows, parents = parent_edges.get_edges(nodes)
    is_concept = parents < vector_index.concept_count
    counts = np.bincount(rows[is_concept], minlength=len(nodes))
    parent_sums = _sum_vector_groups(vector_index, counts, parents[is_concept])
    parent_means = parent_sums / np.maximum(counts, 1).astype(np.float32)[:, None]
    child_vectors = vector_index.get_vectors(np.where(counts > 0, nodes, 0), FULL_SPAN)
    return child_vectors * (counts > 0)[:, None], parent_means


def _sum_vector_groups(
    vector_index: VectorIndex, group_sizes: IntArray, nodes: IntArray
) -> FloatArray:
    """Sum the vectors of consecutive groups of `nodes`."""
    groups = AdjacencyList(compute_offsets(group_sizes), np.arange(len(nodes)))
    return groups.sum_target_vectors(vector_index.get_vectors(nodes, FULL_SPAN))
