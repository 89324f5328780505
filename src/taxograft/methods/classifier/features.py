"""Retrieve each item's candidate categories, and compute their features."""

from collections.abc import Iterator, Sequence

import numpy as np

from taxograft.encoders import normalize_and_quantize
from taxograft.methods.arrays import BoolArray, FloatArray, IntArray, select_top_k
from taxograft.methods.classifier.examples import ExampleIndex
from taxograft.methods.classifier.index import DENSE_VIEWS, LEXICAL_VIEWS, CategoryIndex
from taxograft.methods.classifier.texts import EncodedText
from taxograft.methods.ranker.columns import Column, Features, prefix_columns
from taxograft.methods.ranker.lexical.key_bags import TokenizedTerms
from taxograft.methods.ranker.vector_index import dequantize_codes
from taxograft.taxonomy import Term

MAX_CANDIDATES = 40
_RETRIEVAL_WEIGHTS = {"letters": 0.1, "words": 0.05, "label in title": 0.07, "title in path": 0.05}
# The categories of this many nearest examples are always candidates.
_RETRIEVED_EXAMPLE_COUNT = 14
_SHARE_TEMPERATURE = 0.06
# The candidates compete for each word of an item, against a fixed similarity for "no candidate".
_WORD_TEMPERATURE, _UNMATCHED_WORD_SIMILARITY = 0.08, 0.5
# A nearest-leaf score that needs no training. Its weight grows with the title, up to a limit.
BLEND_FEATURE, _MAX_BLEND_TITLE_LENGTH = "blend", 12
_BLEND_WEIGHTS = {"gap/label": 1.0, "gap/path": 1.0, "gap/letters": 0.3}
_ALIGNMENT_NAMES = (
    *("label covered", "weakest label word", "last label word", "label in head"),
    *("best word", "item covered", "item covered by path", "head noun", "last word"),
    *("parent covered", "match position", "word shares", "best word share"),
)


class ItemBatch:
    """Cleaned items with their candidates. `held_out` is as in `ExampleIndex`."""

    def __init__(
        self,
        index: CategoryIndex,
        is_eligible: BoolArray,
        examples: ExampleIndex | None,
        items: Sequence[Term],
        texts: Sequence[EncodedText],
        held_out: IntArray | None = None,
    ) -> None:
        self._index, self._examples, self._texts = index, examples, texts
        self._held_out = np.full(len(items), -1) if held_out is None else held_out
        self._vectors = np.array([text.vector for text in texts])
        tokens, shape = TokenizedTerms(items), (len(items), index.concept_count + 1)
        scores = np.empty(shape, np.float32)
        index.search_index.compute_similarities(self._vectors, 0, scores)
        scores = index.rescale_similarities(scores)
        extractors = {view.term_extractor for _, view in LEXICAL_VIEWS.values()}
        bags = {extract: extract(tokens) for extract in extractors}
        matrices = {name: np.empty(shape, np.float32) for name in LEXICAL_VIEWS}
        for name, (_, view) in LEXICAL_VIEWS.items():
            inverted_index = index.inverted_indexes[name]
            inverted_index.compute_similarities(
                bags[view.term_extractor], view.metric, matrices[name]
            )
        for name, weight in _RETRIEVAL_WEIGHTS.items():
            scores += weight * matrices[name]

        rows, priorities = np.arange(len(items))[:, None], scores[:, :-1].copy()
        self.neighbours = examples and examples.find_neighbours(
            tokens, self._vectors, self._held_out
        )
        if examples and self.neighbours:
            nearest = slice(_RETRIEVED_EXAMPLE_COUNT)
            item_rows, ranks = np.nonzero(self.neighbours.scores[:, nearest] > -1)
            priorities[item_rows, examples.categories[self.neighbours.rows[item_rows, ranks]]] += (
                100
            )
        eligible_nodes = np.flatnonzero(is_eligible)
        columns = select_top_k(priorities[:, eligible_nodes], MAX_CANDIDATES)
        self.candidates: IntArray = np.sort(eligible_nodes[columns], axis=1)
        """Shape (items, candidates)."""
        self._retrieval_scores = scores[rows, self.candidates]
        self.lexical_scores = {name: m[rows, self.candidates] for name, m in matrices.items()}

    def extract_features(self) -> Features:
        """Return features of shape (items, candidates, features)."""
        index, candidates = self._index, self.candidates
        similarities = np.array(list(map(self._compare_item, self._texts, candidates)))
        names = (
            *DENSE_VIEWS,
            "title",
            "head",
            "best pair",
            "parent",
            "family",
            "clan",
            "root",
            *_ALIGNMENT_NAMES,
        )
        columns: list[Column] = [
            *zip(names, similarities.swapaxes(0, 1), strict=True),
            *self.lexical_scores.items(),
            ("retrieval", self._retrieval_scores),
        ]
        columns += prefix_columns(
            "gap", [(n, v - v.max(axis=1, keepdims=True)) for n, v in columns]
        )
        columns += self._extract_family_columns()
        columns += [(name, values[candidates]) for name, values in index.category_features.items()]
        lengths = np.array([(t.title_length, len(t.word_vectors)) for t in self._texts])
        blend = sum(_BLEND_WEIGHTS[n] * values for n, values in columns if n in _BLEND_WEIGHTS)
        columns += [
            (BLEND_FEATURE, blend * np.log(lengths[:, :1].clip(max=_MAX_BLEND_TITLE_LENGTH))),
            ("title length", np.log(lengths[:, :1])),
            ("has description", lengths[:, 1:] > lengths[:, :1]),
        ]
        if self._examples and self.neighbours:
            example_columns = self._examples.extract_columns(
                self.neighbours, self._vectors, candidates, self._held_out
            )
            columns += prefix_columns("examples", example_columns)
        values = np.empty((*candidates.shape, len(columns)), np.float32)
        for position, (_, column) in enumerate(columns):
            values[..., position] = column
        return Features(tuple(name for name, _ in columns), values)

    def _compare_item(self, text: EncodedText, nodes: IntArray) -> FloatArray:
        """Return the similarities of whole texts and then of words, each of shape (nodes,)."""
        index, lineages = self._index, self._index.lineages
        subtree_codes, parents = index.codes[DENSE_VIEWS.index("subtree")], lineages.parents[nodes]
        relative_codes = [
            index.codes[0, parents],
            *(subtree_codes[ancestors[nodes]] for ancestors in lineages),
        ]
        own_vectors = dequantize_codes(index.codes[:, nodes])
        words = text.word_vectors
        prefixes = [words[:length].sum(axis=0) for length in (text.title_length, text.head_length)]
        # The title, its first phrase, each pair of adjacent words, and the last word.
        spans = np.concatenate([prefixes, words[:-1] + words[1:], words[-1:]])
        span_scores = normalize_and_quantize(spans) @ own_vectors[0].T
        similarities = [
            own_vectors @ text.vector,
            span_scores[:2],
            span_scores[2:].max(axis=0),
            dequantize_codes(np.array(relative_codes)) @ text.vector,
        ]
        alignments = (self._align_words(text, nodes) - index.word_baseline) / (
            1 - index.word_baseline
        )
        return np.vstack([index.rescale_similarities(np.vstack(similarities)), alignments])

    def _align_words(self, text: EncodedText, nodes: IntArray) -> FloatArray:
        """Match each word with the most similar one on the other side, as late interaction does."""
        index, count = self._index, len(nodes)
        nodes = np.concatenate([nodes, index.lineages.parents[nodes]])
        word_rows, positions = np.unique(index.word_rows[nodes].T, return_inverse=True)
        products = dequantize_codes(index.word_codes[word_rows]) @ text.word_vectors.T
        # Both have shape (label words, nodes), and `positions` indexes the rows of `products`.
        positions, weights = positions.reshape(-1, len(nodes)), index.word_weights[nodes].T
        label_scores = products.max(axis=1)[positions]
        label_coverage = (label_scores * weights).sum(axis=0)
        head_scores = products[:, : text.head_length].max(axis=1)[positions]
        # Shape (nodes, item words).
        item_scores, parent_scores = products[positions].max(axis=0).reshape(2, count, -1)
        path_scores = np.maximum(item_scores, parent_scores)
        item_weights = index.compute_idf(np.array(text.stem_hashes, np.uint64))
        item_weights /= item_weights.sum()
        shares = np.exp((item_scores - _UNMATCHED_WORD_SIMILARITY) / _WORD_TEMPERATURE)
        shares /= shares.sum(axis=0) + 1
        return np.array(
            [
                label_coverage[:count],
                label_scores[:, :count].min(axis=0),
                label_scores[-1, :count],
                (head_scores * weights).sum(axis=0)[:count],
                item_scores.max(axis=1),
                item_scores @ item_weights,
                path_scores @ item_weights,
                item_scores[:, text.head_length - 1],
                path_scores[:, text.title_length - 1],
                label_coverage[count:],
                item_scores.argmax(axis=1) >= text.head_length,
                np.sqrt(shares.sum(axis=1)),
                shares.max(axis=1),
            ],
            np.float32,
        )

    def _extract_family_columns(self) -> Iterator[Column]:
        """Yield how well the candidates in the same branch match, which suggests "Other"."""
        gaps = self._retrieval_scores - self._retrieval_scores.max(axis=1, keepdims=True)
        shares = np.exp(gaps / _SHARE_TEMPERATURE)
        shares /= shares.sum(axis=1, keepdims=True)
        yield "share", np.sqrt(shares)
        for level, ancestors in self._index.lineages._asdict().items():
            groups = ancestors[self.candidates]
            is_relative = groups[:, :, None] == groups[:, None]
            yield f"{level} share", np.sqrt((is_relative * shares[:, None]).sum(axis=2))
