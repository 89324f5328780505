"""Approximate nearest-neighbour search for large taxonomies, with a Faiss inverted file (IVF).

Models store plain arrays, from which the Faiss index is rebuilt on loading, because a file in
Faiss's own format can refer to other files. This module imports Faiss, so import it lazily.
"""

import math
from collections.abc import Sequence

import faiss
import numpy as np
from faiss.contrib.ivf_tools import add_preassigned

from taxograft.methods.arrays import FloatArray, IntArray

PROBED_CLUSTER_COUNT = 32
# Far more than the ranker keeps, because a masked concept's descendants are among the results.
MAX_SEARCH_RESULTS = 256


def fit_clusters(
    reduced_codes: IntArray, chunk_slices: Sequence[slice]
) -> tuple[FloatArray, IntArray]:
    """Run k-means on each span of `reduced_codes`, which has shape (spans, concepts, components).

    Return the centroids, of shape (spans, clusters, components), and the cluster assignments, of
    shape (spans, concepts). `chunk_slices` partition the concepts to bound memory.
    """
    _, concept_count, component_count = reduced_codes.shape
    cluster_count, centroids, assignments = math.isqrt(concept_count), [], []
    for codes in reduced_codes:
        kmeans = faiss.Kmeans(
            component_count, cluster_count, niter=8, spherical=True, min_points_per_centroid=1
        )
        kmeans.train(codes[:: max(1, cluster_count // 64)].astype(np.float32))
        centroids.append(kmeans.centroids)
        labels = [kmeans.assign(codes[chunk].astype(np.float32))[1] for chunk in chunk_slices]
        assignments.append(np.concatenate(labels))
    return np.array(centroids), np.array(assignments, dtype=np.int32)


class IvfIndex:
    """A Faiss index over the reduced codes of one span."""

    def __init__(
        self,
        reduced_codes: IntArray,
        centroids: FloatArray,
        assignments: IntArray,
        chunk_slices: Sequence[slice],
    ) -> None:
        cluster_count, component_count = centroids.shape
        quantizer = faiss.IndexFlatIP(component_count)
        quantizer.add(centroids)
        raw_int8 = faiss.ScalarQuantizer.QT_8bit_direct_signed
        self._index = index = faiss.IndexIVFScalarQuantizer(
            quantizer, component_count, cluster_count, raw_int8, faiss.METRIC_INNER_PRODUCT, False
        )
        index.is_trained, index.nprobe = True, PROBED_CLUSTER_COUNT
        for chunk in chunk_slices:
            list_indices = assignments[chunk].clip(0, cluster_count - 1).astype(np.int64)
            add_preassigned(index, reduced_codes[chunk].astype(np.float32), list_indices)

    def search_neighbours(self, queries: FloatArray) -> tuple[IntArray, IntArray, FloatArray]:
        """Return parallel arrays of query indices, concept indices and dot products.

        `queries` must hold integer values, because Faiss may truncate them to int8 as well.
        """
        # Faiss rounds differently for batches, so each query is searched separately.
        results = (self._index.search(query[None], MAX_SEARCH_RESULTS) for query in queries)
        products, nodes = map(np.concatenate, zip(*results, strict=True))
        return np.nonzero(nodes >= 0)[0], nodes[nodes >= 0], products[nodes >= 0]
