"""The category index: all precomputed data that items are compared with."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from taxograft.encoders import FULL_SPAN, EncoderInput, Vectors, normalize_and_quantize
from taxograft.methods.adjacency import AdjacencyList
from taxograft.methods.arrays import Array, FloatArray, IntArray, compute_offsets
from taxograft.methods.base import MethodResources, MethodState
from taxograft.methods.classifier.texts import encode_texts, list_codes, split_exclusions
from taxograft.methods.ranker.index import LexicalView
from taxograft.methods.ranker.lexical.inverted_index import InvertedIndex
from taxograft.methods.ranker.lexical.key_bags import TokenizedTerms
from taxograft.methods.ranker.vector_index import (
    VectorIndex,
    dequantize_codes,
    iter_chunk_slices,
    quantize_chunks,
)
from taxograft.taxonomy import Taxonomy, Term, normalize_label
from taxograft.utils.parallel import ONE_BLAS_THREAD, map_batches

MAX_LABEL_WORDS = 8
# The names of views occur in feature names, so they are part of the model format.
DENSE_VIEWS = ("label", "path", "text", "ancestors", "subtree")
_RETRIEVAL_WEIGHTS = {"label": 1.0, "path": 0.5, "text": 0.5, "ancestors": 0.2}
_FAMILY_RETRIEVAL_WEIGHT = 0.5

_NAMES, _WORDS = TokenizedTerms.extract_name_words, TokenizedTerms.extract_all_words
# Each view compares items with one field of the categories.
LEXICAL_VIEWS = {
    "letters": ("text", LexicalView.from_extractor(TokenizedTerms.extract_trigrams)),
    "words": ("text", LexicalView.from_extractor(_WORDS)),
    "label in title": (
        "text",
        LexicalView(_NAMES, TokenizedTerms.extract_label_words, "concept coverage"),
    ),
    "title in path": ("path", LexicalView(_NAMES, _NAMES, "term coverage")),
    "excluded": ("exclusions", LexicalView(_NAMES, _NAMES, "term coverage")),
}

_PATH_LENGTH = 3
_ENCODING_BATCH_SIZE = 256
_HUB_SAMPLE_SIZE, _HUB_NEIGHBOUR_COUNT = 1000, 10
_RESIDUAL_LABEL = re.compile(r"\b(?:others?|misc\w*|general|n\.?e\.?c|elsewhere)\b", re.IGNORECASE)


class _Lineages(NamedTuple):
    """Each array has one node for each concept. A root is its own ancestor."""

    parents: IntArray
    grandparents: IntArray
    roots: IntArray


class CategoryIndex:
    """Only `encode_categories` is slow. The constructor derives all else from its result."""

    def __init__(self, taxonomy: Taxonomy, tensors: MethodState) -> None:
        concepts, self.tensors = taxonomy.sorted_concepts, tensors
        _validate_tensors(tensors, len(concepts))
        self.concept_count = len(concepts)
        paths = _list_paths(taxonomy)
        self.lineages = _Lineages(
            *(np.array([p[min(step, len(p) - 1)] for p in paths]) for step in (1, 2, len(paths)))
        )
        self.is_leaf = np.array([not taxonomy.children(concept.id) for concept in concepts])
        labels, exclusions = zip(*(split_exclusions(c.label) for c in concepts), strict=True)
        self.known_codes = frozenset(
            code for label in labels for code in list_codes(label) if not code.isdigit()
        )
        fields = {
            "text": [
                Term(label, c.definition, c.synonyms)
                for label, c in zip(labels, concepts, strict=True)
            ],
            "path": [Term(" ".join(labels[node] for node in path)) for path in paths],
            "exclusions": [Term(text) for text in exclusions],
        }
        self.category_texts = fields["text"]
        tokens = {field: TokenizedTerms(terms) for field, terms in fields.items()}
        self.inverted_indexes = {
            name: InvertedIndex.from_bags(
                view.concept_extractor(tokens[field]), len(concepts), view.metric
            )
            for name, (field, view) in LEXICAL_VIEWS.items()
        }

        lengths = tensors["words.counts"]
        self.word_codes = tensors["words.codes"]
        # Shape (concepts, words). The last word is repeated as padding, with a weight of 0.
        positions = np.arange(MAX_LABEL_WORDS)
        starts = compute_offsets(lengths)[:-1, None]
        self.word_rows = starts + np.minimum(positions, lengths[:, None] - 1)
        weights = self.compute_idf(tensors["words.hashes"])[self.word_rows]
        weights *= positions < lengths[:, None]
        self.word_weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

        self.codes = np.concatenate([tensors["views"], _pool_relatives(tensors["views"][0], paths)])
        """Shape (dense views, concepts, dimensions)."""
        with ONE_BLAS_THREAD:
            self.search_index = VectorIndex.from_chunks(
                map(self._blend_views, iter_chunk_slices(len(concepts))), len(concepts)
            )
        # Encoders differ in how similar they make unrelated texts, so features discount that.
        self.text_baseline = _compute_mean_similarity(self.codes[0])
        self.word_baseline = _compute_mean_similarity(self.word_codes)
        hubness = self.rescale_similarities(tensors["hubness"])
        family_sizes = np.bincount(self.lineages.parents, self.is_leaf, len(concepts))
        self.category_features: dict[str, Array] = {
            "hubness": hubness[0],
            "centrality": hubness[1],
            "is inner": ~self.is_leaf,
            "is residual": np.array([bool(_RESIDUAL_LABEL.search(label)) for label in labels]),
            "has exclusions": np.array([bool(text) for text in exclusions]),
            "has details": np.array([bool(c.definition or c.synonyms) for c in concepts]),
            "label length": np.log(lengths),
            "family size": np.log1p(family_sizes[self.lineages.parents]),
        }

    def compute_idf(self, stem_hashes: Array) -> FloatArray:
        inverted_index = self.inverted_indexes["label in title"]
        return inverted_index.compute_idf(stem_hashes, self.concept_count)

    def rescale_similarities(self, similarities: FloatArray) -> FloatArray:
        """Map the mean similarity of two labels to 0, and keep 1."""
        return (similarities - self.text_baseline) / (1 - self.text_baseline)

    def _blend_views(self, nodes: slice) -> Vectors:
        """Return the vectors that retrieval searches, so that it needs only one product."""
        family_codes = self.codes[DENSE_VIEWS.index("subtree"), self.lineages.parents[nodes]]
        vectors = _FAMILY_RETRIEVAL_WEIGHT * dequantize_codes(family_codes)
        for view, weight in _RETRIEVAL_WEIGHTS.items():
            vectors += weight * dequantize_codes(self.codes[DENSE_VIEWS.index(view), nodes])
        return (vectors / (_FAMILY_RETRIEVAL_WEIGHT + sum(_RETRIEVAL_WEIGHTS.values())))[None]


def encode_categories(taxonomy: Taxonomy, resources: MethodResources) -> dict[str, Array]:
    """Return the tensors of a `CategoryIndex`. Their keys are part of the model format."""
    concepts, paths = taxonomy.sorted_concepts, _list_paths(taxonomy)
    labels = [split_exclusions(concept.label)[0] for concept in concepts]

    def encode_batch(rows: slice) -> tuple[Array, ...]:
        texts = encode_texts(resources.encoder, [Term(label) for label in labels[rows]])
        path_inputs = [
            EncoderInput((" > ".join(labels[node] for node in path[:_PATH_LENGTH][::-1]),))
            for path in paths[rows]
        ]
        views = np.array([[text.vector for text in texts]] * 3)
        views[1] = resources.encoder.encode(path_inputs)[FULL_SPAN]
        if detailed := [i for i, c in enumerate(concepts[rows]) if c.definition or c.synonyms]:
            inputs = [EncoderInput.from_item(concepts[rows.start + i]) for i in detailed]
            views[2, detailed] = resources.encoder.encode(inputs)[FULL_SPAN]
        words = [text.word_vectors[:MAX_LABEL_WORDS] for text in texts]
        hashes = [h for text in texts for h in text.stem_hashes[:MAX_LABEL_WORDS]]
        return (
            quantize_chunks([views], len(texts)).swapaxes(0, 1),
            quantize_chunks([np.concatenate(words)[None]], len(hashes))[0],
            np.array(hashes, np.uint64),
            np.array([len(vectors) for vectors in words]),
        )

    batches = []
    for rows, batch in map_batches(encode_batch, len(concepts), _ENCODING_BATCH_SIZE):
        batches.append(batch)
        resources.progress("Encoding", rows.stop, len(concepts))
    views, word_codes, hashes, counts = map(np.concatenate, zip(*batches, strict=True))
    return {
        "views": np.ascontiguousarray(views.swapaxes(0, 1)),
        "words.codes": word_codes,
        "words.hashes": hashes,
        "words.counts": counts,
        "hubness": _compute_hubness(views[:, 0]),
    }


def _list_paths(taxonomy: Taxonomy) -> list[list[int]]:
    """Return each concept's nodes up to a root, without ancestors that repeat a label."""
    paths = []
    for concept in taxonomy.sorted_concepts:
        ids_by_label: dict[str, str] = {}
        for id in reversed(taxonomy.path(concept.id)):
            ids_by_label.setdefault(normalize_label(taxonomy[id].label), id)
        paths.append([taxonomy.index_by_id[id] for id in ids_by_label.values()])
    return paths


def _pool_relatives(label_codes: IntArray, paths: Sequence[Sequence[int]]) -> IntArray:
    """Return the mean label vector of each concept's ancestors, and that of its subtree."""

    def build_edges(target_lists: Sequence[Sequence[int]]) -> AdjacencyList:
        counts = np.array([len(targets) for targets in target_lists])
        return AdjacencyList(compute_offsets(counts), np.concatenate(target_lists))

    vectors, quantize = (
        dequantize_codes(label_codes),
        partial(quantize_chunks, concept_count=len(paths)),
    )
    edge_sets = build_edges([p[1:] or p for p in paths]), build_edges(paths).reverse_edges()
    sums = (edges.sum_target_vectors(vectors)[None] for edges in edge_sets)
    return np.concatenate([quantize([normalize_and_quantize(vectors)]) for vectors in sums])


def _compute_hubness(label_codes: IntArray) -> FloatArray:
    """Return each label's mean similarity to the nearest labels of a sample, and to all of them."""
    sample = dequantize_codes(label_codes[:: 1 + len(label_codes) // _HUB_SAMPLE_SIZE])
    parts = []
    for chunk in iter_chunk_slices(len(label_codes)):
        similarities = np.sort(dequantize_codes(label_codes[chunk]) @ sample.T, axis=1)
        nearest = similarities[:, -_HUB_NEIGHBOUR_COUNT:]
        parts.append(np.array([nearest.mean(axis=1), similarities.mean(axis=1)]))
    return np.concatenate(parts, axis=1)


def _compute_mean_similarity(codes: IntArray) -> float:
    """Return the mean similarity of distinct rows, shrunk towards 0 if there are few."""
    sample = dequantize_codes(codes[:: 1 + len(codes) // _HUB_SAMPLE_SIZE]).astype(float)
    total = np.square(sample.sum(axis=0)).sum() - np.square(sample).sum()
    return min(float(total) / (len(sample) ** 2 + 10), 0.95)


def _validate_tensors(tensors: MethodState, concept_count: int) -> None:
    """Raise `ValueError` if the tensors, which may be from a saved model, are inconsistent."""
    counts, dimensions = tensors["words.counts"], tensors["views"].shape[-1]
    expected_shapes = {
        "views": (3, concept_count, dimensions),
        "words.counts": (concept_count,),
        "words.codes": (counts.sum(), dimensions),
        "words.hashes": (counts.sum(),),
        "hubness": (2, concept_count),
    }
    for key, shape in expected_shapes.items():
        if tensors[key].shape != shape:
            raise ValueError(f"tensor {key!r} has shape {tensors[key].shape}, expected {shape}")
    if counts.min() < 1:
        raise ValueError("tensor 'words.counts' must be positive")
