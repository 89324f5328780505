"""Sense vectors from word vectors, by Chinese Whispers (Pelevina et al. 2016)."""

import hashlib

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from taxograft.encoders import FULL_SPAN, EncoderInput
from taxograft.methods.base import MethodResources
from taxograft.utils.cache import compute_content_key

MAX_VOCABULARY_WORDS = 40_000
MAX_NEIGHBOURS = 200
MAX_ITERATIONS = 20
MIN_CLUSTER_SIZE = 5
MAX_POOLED_WORDS = 20
_BATCH_SIZE = 256


class SenseInducer:
    """Splits a vector into senses by clustering its neighbours among the most frequent words.

    If the encoder has no vocabulary, `concept_vectors` replace the word vectors.
    """

    def __init__(self, resources: MethodResources, concept_vectors: Tensor) -> None:
        self._resources = resources
        words = dict.fromkeys(w.lower() for w in resources.encoder.get_vocabulary() if w.isalpha())
        texts = [EncoderInput((word,)) for word in list(words)[:MAX_VOCABULARY_WORDS]]
        self._word_vectors = (
            torch.tensor(resources.encode_texts(texts)[FULL_SPAN]) if texts else concept_vectors
        )
        # In a small vocabulary, 200 neighbours would include most of the words.
        self._neighbour_count = max(1, min(MAX_NEIGHBOURS, len(self._word_vectors) // 4))
        self._cache_key = compute_content_key(
            "senses 1", _hash_vectors(self._word_vectors), self._neighbour_count
        )
        if not (arrays := resources.cache.load_arrays(self._cache_key)):
            thresholds = (
                self._find_neighbours(batch)[0][:, -1]
                for batch in torch.split(self._word_vectors, _BATCH_SIZE)
            )
            arrays = {"reach": torch.cat(list(thresholds)).numpy()}
            resources.cache.store_arrays(self._cache_key, arrays)
        # Each word's similarity to its least similar neighbour.
        self._neighbour_thresholds = torch.tensor(arrays["reach"])

    def induce_concept_senses(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Call `induce_senses` through the disk cache."""
        cache_key = compute_content_key(self._cache_key, _hash_vectors(vectors))
        cache = self._resources.cache
        if not (arrays := cache.load_arrays(cache_key)):
            senses, row_indices = self.induce_senses(vectors)
            arrays = {"senses": senses.numpy(), "owner": row_indices.numpy()}
            cache.store_arrays(cache_key, arrays)
        return torch.tensor(arrays["senses"]), torch.tensor(arrays["owner"])

    def induce_senses(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return unit vectors of shape (senses, dimensions), and the row of `vectors` of each.

        Every row has at least one sense.
        """
        senses, row_indices = [], []
        for start in range(0, len(vectors), _BATCH_SIZE):
            similarity, neighbour_indices = self._find_neighbours(
                vectors[start : start + _BATCH_SIZE]
            )
            neighbour_vectors = self._word_vectors[neighbour_indices]
            thresholds = self._neighbour_thresholds[neighbour_indices]
            weights = neighbour_vectors @ neighbour_vectors.transpose(1, 2)
            weights *= weights >= torch.minimum(thresholds[:, :, None], thresholds[:, None, :])
            weights.diagonal(dim1=1, dim2=2).zero_()
            for row, labels in enumerate(run_chinese_whispers(weights.clamp(min=0)).numpy()):
                clusters = np.flatnonzero(np.bincount(labels) >= MIN_CLUSTER_SIZE)
                pooled_indices = [
                    np.flatnonzero(labels == cluster)[:MAX_POOLED_WORDS] for cluster in clusters
                ]
                sense_vectors = [
                    similarity[row, indices].clamp(min=1e-6) @ neighbour_vectors[row, indices]
                    for indices in pooled_indices
                ]
                senses += sense_vectors or [vectors[start + row]]
                row_indices += [start + row] * max(len(sense_vectors), 1)
            self._resources.progress("Finding senses", start + len(neighbour_indices), len(vectors))
        return functional.normalize(torch.stack(senses)), torch.tensor(row_indices)

    def _find_neighbours(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        similarity = vectors @ self._word_vectors.T
        values, indices = similarity.masked_fill_(similarity > 0.995, -1).topk(
            self._neighbour_count
        )
        return values, indices


def run_chinese_whispers(weights: Tensor) -> Tensor:
    """Return (graphs, nodes) cluster labels for `weights` of shape (graphs, nodes, nodes).

    Each node in turn takes the label with the greatest total edge weight among its neighbours.
    """
    graph_count, node_count, _ = weights.shape
    labels, rng = torch.arange(node_count).repeat(graph_count, 1), np.random.default_rng(0)
    active_graphs = torch.arange(graph_count)
    for _ in range(MAX_ITERATIONS):
        active_labels, edges = labels[active_graphs], weights[active_graphs]
        for node in rng.permutation(node_count).tolist():
            weight, label = (
                edges.new_zeros(active_labels.shape)
                .scatter_add_(1, active_labels, edges[:, node])
                .max(1)
            )
            active_labels[:, node] = torch.where(weight > 0, label, active_labels[:, node])
        has_changed = (active_labels != labels[active_graphs]).any(dim=1)
        labels[active_graphs] = active_labels
        if not len(active_graphs := active_graphs[has_changed]):
            break
    return labels


def _hash_vectors(vectors: Tensor) -> str:
    return hashlib.sha256(vectors.numpy().tobytes()).hexdigest()
