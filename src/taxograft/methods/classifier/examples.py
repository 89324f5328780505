"""The items that the user has already filed, and the evidence that they give for a new item."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from taxograft.encoders import Vectors, normalize_and_quantize
from taxograft.methods.arrays import (
    FloatArray,
    IntArray,
    combine_hashes,
    decode_json,
    encode_json,
    expand_ranges,
    select_top_k,
)
from taxograft.methods.base import MethodState
from taxograft.methods.classifier.index import CategoryIndex
from taxograft.methods.classifier.profiles import BranchProfiles
from taxograft.methods.ranker.columns import Column, prefix_columns
from taxograft.methods.ranker.lexical.inverted_index import InvertedIndex, compute_tfidf
from taxograft.methods.ranker.lexical.key_bags import KeyBags, TokenizedTerms
from taxograft.methods.ranker.vector_index import (
    VectorIndex,
    dequantize_codes,
    iter_chunk_slices,
    quantize_chunks,
)
from taxograft.taxonomy import Term
from taxograft.utils.parallel import ONE_BLAS_THREAD

NEIGHBOUR_COUNT = 32
_EXTRACTORS = {
    "words": TokenizedTerms.extract_all_words,
    "letters": TokenizedTerms.extract_trigrams,
}
_LEXICAL_WEIGHT = 0.25
_VOTE_TEMPERATURE = 0.1
_SKETCH_SIZE = 512
_KERNEL_SHARPNESS, _KERNEL_LEXICAL_WEIGHT, _RIDGE_ALPHA = 1.7, 0.3, 0.3


class Neighbours(NamedTuple):
    """Each item's nearest examples, nearest first. The arrays have shape (items, neighbours)."""

    rows: IntArray
    scores: FloatArray
    """The overall similarity, which is -1 for an example that is held out."""
    scores_by_view: dict[str, FloatArray]
    sketches: Vectors
    """The items' own lexical vectors, of shape (items, `_SKETCH_SIZE`)."""
    bags_by_view: dict[str, KeyBags]
    """The items' own keys."""


def build_example_tensors(
    items: Sequence[Term], vectors: Vectors, category_lists: Sequence[Sequence[int]]
) -> MethodState:
    """Return the tensors of an `ExampleIndex`, which has one row for each item and category."""
    item_indices = np.repeat(np.arange(len(items)), [len(nodes) for nodes in category_lists])
    texts = [(items[i].label, items[i].definition) for i in item_indices.tolist()]
    return {
        "examples.texts": encode_json(texts),
        "examples.items": item_indices,
        "examples.categories": np.concatenate(category_lists),
        "examples.codes": quantize_chunks([vectors[None, item_indices]], len(item_indices))[0],
    }


class ExampleIndex:
    """Where a method takes `held_out`, that has the example that each item is, or else -1."""

    def __init__(self, index: CategoryIndex, tensors: MethodState) -> None:
        self._index = index
        self.items = [Term(*texts) for texts in decode_json(tensors["examples.texts"])]
        self.categories, self._item_indices = (
            tensors["examples.categories"],
            tensors["examples.items"],
        )
        self._codes, count = tensors["examples.codes"], len(self.items)
        shapes = [array.shape for array in (self._codes, self.categories, self._item_indices)]
        if shapes != (expected := [(count, index.codes.shape[2]), (count,), (count,)]):
            raise ValueError(f"the examples have tensor shapes {shapes}, expected {expected}")
        if self.categories.max() >= index.concept_count:
            raise ValueError(f"an example has the unknown category {self.categories.max()}")
        self.counts = np.bincount(self.categories, minlength=index.concept_count)
        tokens = TokenizedTerms(self.items)
        self._inverted_indexes = {
            view: InvertedIndex.from_bags(extract(tokens), count, "cosine")
            for view, extract in _EXTRACTORS.items()
        }
        with ONE_BLAS_THREAD:
            vectors = (dequantize_codes(self._codes[None, c]) for c in iter_chunk_slices(count))
            self._search_index = VectorIndex.from_chunks(vectors, count)
        self._example_sketches = self._sketch_terms(self.items)
        self._category_sketches = self._sketch_terms(index.category_texts)
        # A leaf's label counts as one more example, so that no leaf has an empty profile.
        leaves = np.flatnonzero(index.is_leaf)
        tokens = TokenizedTerms([*self.items, *(index.category_texts[node] for node in leaves)])
        self._profiles = BranchProfiles(
            index,
            np.concatenate([self.categories, leaves]),
            np.vstack([self._codes, index.codes[0, leaves]]),
            {view: extract(tokens) for view, extract in _EXTRACTORS.items()},
        )

    def find_neighbours(
        self, tokens: TokenizedTerms, vectors: Vectors, held_out: IntArray
    ) -> Neighbours:
        shape = len(vectors), len(self.items) + 1
        matrices = {view: np.empty(shape, np.float32) for view in ("meaning", *_EXTRACTORS)}
        self._search_index.compute_similarities(vectors, 0, matrices["meaning"])
        matrices["meaning"] = self._index.rescale_similarities(matrices["meaning"])
        scores = (1 - _LEXICAL_WEIGHT * len(_EXTRACTORS)) * matrices["meaning"]
        bags_by_view = {view: extract(tokens) for view, extract in _EXTRACTORS.items()}
        sketches = self._sketch_bags(bags_by_view, len(vectors))
        for view, bags in bags_by_view.items():
            self._inverted_indexes[view].compute_similarities(bags, "cosine", matrices[view])
            scores += _LEXICAL_WEIGHT * matrices[view]
        scores = np.where(self._item_indices == held_out[:, None], -1, scores[:, :-1])
        rows = select_top_k(scores, NEIGHBOUR_COUNT)
        order = np.lexsort((rows, -np.take_along_axis(scores, rows, 1)))
        rows = np.take_along_axis(rows, order, 1)
        scores_by_view = {view: np.take_along_axis(m, rows, 1) for view, m in matrices.items()}
        scores = np.take_along_axis(scores, rows, 1)
        return Neighbours(rows, scores, scores_by_view, sketches, bags_by_view)

    def extract_columns(
        self, neighbours: Neighbours, vectors: Vectors, candidates: IntArray, held_out: IntArray
    ) -> Iterator[Column]:
        """Yield features of shape (items, candidates)."""
        nodes, scores = self.categories[neighbours.rows], neighbours.scores
        is_visible = scores[:, None] > -1
        votes = np.exp((scores - scores[:, :1]) / _VOTE_TEMPERATURE)
        votes = (votes / votes.sum(axis=1, keepdims=True))[:, None]
        is_member = (nodes[:, None] == candidates[..., None]) & is_visible
        for view, view_scores in neighbours.scores_by_view.items():
            yield f"nearest {view}", (is_member * view_scores[:, None]).max(axis=2)
        masks = {"category": is_member}
        lineages = self._index.lineages._asdict()
        for level, ancestors in lineages.items():
            masks[level] = (
                ancestors[nodes][:, None] == ancestors[candidates][..., None]
            ) & is_visible
        for level, mask in masks.items():
            yield f"{level} nearest", (mask * scores[:, None]).max(axis=2)
            yield f"{level} votes", np.sqrt((mask * votes).sum(axis=2))
        yield "nearest overall", scores[:, :1].clip(0)

        own_items, own_rows = expand_ranges(
            *(np.searchsorted(self._item_indices, held_out, side) for side in ("left", "right"))
        )
        profile_columns = self._profiles.extract_columns(
            neighbours.bags_by_view, vectors, candidates, own_rows, own_items
        )
        yield from prefix_columns("profile", profile_columns)
        # Shape (items, candidates): whether the held-out example is filed under the candidate.
        is_own = np.zeros(candidates.shape, bool)
        np.logical_or.at(
            is_own, own_items, candidates[own_items] == self.categories[own_rows, None]
        )
        counts = self.counts[candidates] - is_own
        yield "count", np.log1p(counts)
        yield "has examples", counts > 0
        # If few examples are alone in their category, a category without any is unlikely.
        singleton_share = ((self.counts == 1).sum() + 1) / (len(self.items) + 1)
        yield "unseen share", np.log(singleton_share) * (counts == 0)
        yield "coverage", np.array(1 - singleton_share)

        weights, label_scores = map(
            np.array,
            zip(
                *map(self._regress_item, vectors, candidates, *neighbours[:2], neighbours.sketches),
                strict=True,
            ),
        )
        yield "regression label", self._index.rescale_similarities(label_scores)
        yield "regression own weight", weights[:, nodes.shape[1] :]
        targets = np.hstack([nodes, candidates])
        for level, groups in {"category": np.arange(len(self.counts)), **lineages}.items():
            is_relative = groups[candidates][..., None] == groups[targets][:, None]
            yield f"regression {level}", (is_relative * weights[:, None]).sum(axis=2)

    def _regress_item(
        self,
        vector: Vectors,
        candidates: IntArray,
        rows: IntArray,
        scores: FloatArray,
        sketch: Vectors,
    ) -> tuple[FloatArray, FloatArray]:
        """Express an item as a weighted sum of its nearest examples and its candidates' labels.

        This is kernel ridge regression. Unlike a vote, it discounts what the neighbours share
        with each other, such as a brand. Return the weights, and the similarity of each
        candidate's label to the predicted label vector.
        """
        label_codes = self._index.codes[0]
        vectors = dequantize_codes(np.concatenate([self._codes[rows], label_codes[candidates]]))
        sketch_codes = [self._example_sketches[rows], self._category_sketches[candidates]]
        sketches = dequantize_codes(np.concatenate(sketch_codes))
        # The last column is the item's. BLAS computes only half of a symmetric product.
        similarities = np.column_stack([vectors @ vectors.T, vectors @ vector])
        similarities = self._index.rescale_similarities(similarities)
        kernel = (1 - _KERNEL_LEXICAL_WEIGHT) * np.exp(_KERNEL_SHARPNESS * (similarities - 1))
        kernel += _KERNEL_LEXICAL_WEIGHT * np.column_stack(
            [sketches @ sketches.T, sketches @ sketch]
        )
        hidden = np.flatnonzero(scores <= -1)
        kernel[hidden], kernel[:, hidden] = 0, 0
        kernel[np.diag_indices(len(kernel))] += _RIDGE_ALPHA
        weights = np.linalg.solve(kernel[:, :-1], kernel[:, -1])
        targets = dequantize_codes(label_codes[np.concatenate([self.categories[rows], candidates])])
        return weights, targets[len(rows) :] @ normalize_and_quantize(weights @ targets)

    def _sketch_terms(self, terms: Sequence[Term]) -> IntArray:
        def sketch_chunk(chunk: slice) -> Vectors:
            tokens = TokenizedTerms(terms[chunk])
            bags_by_view = {view: extract(tokens) for view, extract in _EXTRACTORS.items()}
            return self._sketch_bags(bags_by_view, tokens.term_count)[None]

        codes: IntArray = quantize_chunks(
            map(sketch_chunk, iter_chunk_slices(len(terms))), len(terms)
        )[0]
        return codes

    def _sketch_bags(self, bags_by_view: Mapping[str, KeyBags], term_count: int) -> Vectors:
        """Hash TF-IDF vectors to a fixed size, so that any two can be compared in one product."""
        sketches = np.zeros((term_count, _SKETCH_SIZE))
        for view, bags in bags_by_view.items():
            idf = self._inverted_indexes[view].compute_idf(bags.keys, len(self.items))
            hashes = (combine_hashes(bags.keys, 1) >> np.uint64(20)).astype(np.int64)
            weights = compute_tfidf(bags, idf, "cosine") * (1 - 2 * (hashes & 1))
            np.add.at(sketches, (bags.term_indices, (hashes >> 1) % _SKETCH_SIZE), weights)
        return normalize_and_quantize(sketches)
