"""Word counts and mean vectors of the examples in each category and in each of its branches."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.sparse import csr_array

from taxograft.encoders import Vectors
from taxograft.methods.arrays import FloatArray, IntArray, find_sorted_indices
from taxograft.methods.classifier.index import CategoryIndex
from taxograft.methods.ranker.columns import Column
from taxograft.methods.ranker.lexical.key_bags import KeyBags
from taxograft.methods.ranker.vector_index import dequantize_codes

_LEVELS = ("category", "parent", "grandparent", "root")
_PSEUDOCOUNT = 0.3


class BranchProfiles:
    """A group is a category or one of its ancestors, and a document is a text filed under it.

    Unlike the nearest examples, a group's counts show which words decide the branch, such as
    "wholesalers". `categories`, `codes` and `bags_by_view` describe the documents.
    """

    def __init__(
        self,
        index: CategoryIndex,
        categories: IntArray,
        codes: IntArray,
        bags_by_view: Mapping[str, KeyBags],
    ) -> None:
        self._index, self._categories, self._codes = index, categories, codes
        count = len(categories)
        level_nodes = np.column_stack([np.arange(index.concept_count), *index.lineages])
        group_keys = level_nodes * len(_LEVELS) + np.arange(len(_LEVELS))
        keys, groups = np.unique(group_keys, return_inverse=True)
        self._groups = groups.reshape(group_keys.shape)
        """Shape (concepts, levels)."""
        entries = self._groups[categories].ravel(), np.repeat(np.arange(count), len(_LEVELS))
        membership = _build_indicator_matrix(*entries, (len(keys), count))
        self._sizes = membership.sum(axis=1)
        self._vector_sums = membership @ dequantize_codes(codes)
        self._tables = {}
        for view, bags in bags_by_view.items():
            vocabulary, columns, frequencies = np.unique(
                bags.keys, return_inverse=True, return_counts=True
            )
            # The last column is empty, for the keys that no document has.
            shape = count, len(vocabulary) + 1
            counts = membership @ _build_indicator_matrix(bags.term_indices, columns, shape)
            self._tables[view] = vocabulary, np.append(frequencies, 0), counts

    def extract_columns(
        self,
        bags_by_view: Mapping[str, KeyBags],
        vectors: Vectors,
        candidates: IntArray,
        own_documents: IntArray,
        own_items: IntArray,
    ) -> Iterator[Column]:
        """Yield features of shape (items, candidates).

        Each of `own_documents` is a copy of the item in `own_items`, and does not count for it.
        """
        groups = self._groups[candidates]
        own_counts = np.zeros(groups.shape, np.float32)
        own_groups = self._groups[self._categories[own_documents]]
        np.add.at(own_counts, own_items, groups[own_items] == own_groups[:, None])
        own_vectors = np.zeros_like(vectors)
        own_vectors[own_items] = dequantize_codes(self._codes[own_documents])
        sizes = self._sizes[groups] - own_counts
        features = {
            "size": np.log(sizes + 0.1),
            "centroid": np.array(
                list(map(self._compare_centroids, vectors, groups, own_vectors, own_counts))
            ),
        }
        copy_counts = np.bincount(own_items, minlength=len(vectors))
        for view, bags in bags_by_view.items():
            scores = self._score_keys(view, bags, groups, own_counts, copy_counts)
            features |= {f"{view} {name}": values for name, values in scores.items()}
        for name, values in features.items():
            # Absolute values grow with the length of a text and with the number of examples.
            gaps = values - values.max(axis=1, keepdims=True)
            for position, level in enumerate(_LEVELS):
                yield f"{level} {name}", gaps[..., position]

    def _compare_centroids(
        self, vector: Vectors, groups: IntArray, own_vector: Vectors, own_counts: FloatArray
    ) -> FloatArray:
        used_groups, firsts, positions = np.unique(groups, return_index=True, return_inverse=True)
        sums = self._vector_sums[used_groups]
        if own_counts.any():
            sums -= own_counts.flat[firsts][:, None] * own_vector
        # The floor keeps the rounding error of an emptied group from counting as a direction.
        norms = np.sqrt(np.einsum("ij,ij->i", sums, sums)).clip(0.01)
        similarities = self._index.rescale_similarities(sums @ vector / norms)
        return similarities[positions.reshape(groups.shape)]

    def _score_keys(
        self,
        view: str,
        bags: KeyBags,
        groups: IntArray,
        own_counts: FloatArray,
        copy_counts: IntArray,
    ) -> dict[str, FloatArray]:
        """Return sums over each item's keys, with the shape of `groups`."""
        vocabulary, all_frequencies, all_counts = self._tables[view]
        items = bags.term_indices
        columns = find_sorted_indices(vocabulary, bags.keys) % len(all_frequencies)
        used_groups, group_positions = np.unique(groups, return_inverse=True)
        used_columns, column_positions = np.unique(columns, return_inverse=True)
        table = all_counts[used_groups][:, used_columns].toarray()
        # The arrays below have one row for each key of each item.
        own_rows = own_counts.reshape(len(groups), -1)[items]
        group_rows = group_positions.reshape(len(groups), -1)[items]
        counts = (table[group_rows, column_positions[:, None]] - own_rows).clip(0)
        frequencies = (all_frequencies[columns] - copy_counts[items]).clip(0).astype(np.float32)
        sizes = self._sizes[used_groups][group_rows] - own_rows
        document_counts = (len(self._categories) - copy_counts[items]).astype(np.float32)
        expected_counts = sizes * (frequencies / document_counts)[:, None]
        idf = np.log((document_counts + 2) / (frequencies + 1))
        shape = len(groups), len(items)
        summation = _build_indicator_matrix(items, np.arange(len(items)), shape)
        key_counts = np.bincount(items, minlength=len(groups)).clip(1)[:, None]
        lifts = np.log((counts + _PSEUDOCOUNT) / (expected_counts + _PSEUDOCOUNT))
        scores = {
            "coverage": (summation @ (counts.clip(max=1) * idf[:, None]))
            / (summation @ idf + 1e-6)[:, None],
            "lift": (summation @ lifts) / np.sqrt(key_counts),
            "share": (summation @ (counts / (frequencies[:, None] + 0.5))) / np.sqrt(key_counts),
        }
        return {name: values.reshape(groups.shape) for name, values in scores.items()}


def _build_indicator_matrix(rows: IntArray, columns: IntArray, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)
