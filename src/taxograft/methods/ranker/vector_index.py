"""Store the concept vectors as int8 codes, and compute their similarity to queries.

The search is exhaustive up to `MAX_EXHAUSTIVE_CONCEPTS`. Above that, a query is compared only with
PCA-reduced codes, and only in the nearest clusters.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from importlib.resources import files
from threading import Lock
from typing import Any

import numpy as np
from onnxruntime import InferenceSession, OrtValue

from taxograft.encoders import Vectors, normalize_and_quantize
from taxograft.encoders.onnx import create_inference_session
from taxograft.errors import MissingExtraError
from taxograft.methods.adjacency import AdjacencyList
from taxograft.methods.arrays import Array, FloatArray, IntArray

MAX_EXHAUSTIVE_CONCEPTS = 200_000
PCA_COMPONENT_COUNT = 112
_PCA_SAMPLE_SIZE = 6000

# A power of two, so that dot products with quantized vectors stay exact.
_CODE_SCALE = 128
# Queries use seven bits, because with eight the sums overflow on processors without VNNI.
# products.onnx has the same value as its zero point.
_QUERY_SCALE = 64
_CHUNK_SIZE = 8192
# Prevents each thread from building its own copy of the search structures.
_SEARCH_STRUCTURE_LOCK = Lock()


@dataclass(frozen=True)
class VectorIndex:
    """The concept vectors. For exhaustive search, every array except `codes` is empty."""

    codes: IntArray
    """The int8 vectors, of shape (spans, concepts, dimensions)."""
    basis: FloatArray
    """The principal axes, of shape (spans, dimensions, components)."""
    reduced_codes: Array
    """The int8 projections onto `basis`, of shape (spans, concepts, components)."""
    centroids: FloatArray
    """Shape (spans, clusters, components)."""
    cluster_assignments: Array
    """Shape (spans, concepts)."""

    @classmethod
    def from_chunks(cls, chunks: Iterable[Vectors], concept_count: int) -> "VectorIndex":
        """Index the vectors of `concept_count` concepts, which `chunks` yields in order."""
        if concept_count > MAX_EXHAUSTIVE_CONCEPTS:
            _require_faiss()  # Fail before consuming `chunks`, which encodes every concept.
            return cls.build_approximate_index(quantize_chunks(chunks, concept_count))
        empty = np.empty((0, 0), dtype=np.float32)
        return cls(quantize_chunks(chunks, concept_count), empty, empty, empty, empty)

    @classmethod
    def build_approximate_index(cls, codes: IntArray) -> "VectorIndex":
        """Reduce and cluster `codes` for approximate search."""
        _require_faiss()
        from taxograft.methods.ranker.approximate_search import fit_clusters

        concept_count = codes.shape[1]
        sample = dequantize_codes(codes[:, :: max(concept_count // _PCA_SAMPLE_SIZE, 1)])
        _, axes = np.linalg.eigh(sample.swapaxes(1, 2) @ sample)
        basis = normalize_and_quantize(axes.swapaxes(1, 2)[:, -PCA_COMPONENT_COUNT:]).swapaxes(1, 2)
        chunk_slices = list(iter_chunk_slices(concept_count))
        projections = (dequantize_codes(codes[:, chunk]) @ basis for chunk in chunk_slices)
        reduced_codes = quantize_chunks(projections, concept_count)
        return cls(codes, basis, reduced_codes, *fit_clusters(reduced_codes, chunk_slices))

    @property
    def concept_count(self) -> int:
        return int(self.codes.shape[1])

    @property
    def is_exhaustive(self) -> bool:
        """If false, `compute_similarities` is approximate and gives most concepts 0."""
        return not self.basis.size

    def get_vectors(self, nodes: IntArray | slice, span: int | slice = slice(None)) -> Vectors:
        """Return the float32 vectors of `nodes`, for one span or by default for all."""
        return dequantize_codes(self.codes[span][..., nodes, :])

    def compute_similarities(self, queries: Vectors, span: int, out: FloatArray) -> None:
        """Write the similarities into `out`, of shape (queries, nodes). The virtual root gets 0."""
        with _SEARCH_STRUCTURE_LOCK:
            search_structure = self._search_structures[span]
        if self.is_exhaustive:
            multiply_quantized(queries, search_structure, 1 / _CODE_SCALE, out)
        else:
            reduced_queries = _quantize_vectors(queries @ self.basis[span])
            rows, nodes, products = search_structure.search_neighbours(reduced_queries)
            out[:] = 0
            out[rows, nodes] = products / _CODE_SCALE**2

    def compute_exact_similarities(
        self, queries: Vectors, spans: IntArray, nodes: IntArray
    ) -> FloatArray:
        """Compare `queries[i]` with span `spans[i]` of `nodes`. The shape is (queries, nodes)."""
        products = self.codes.take(nodes, axis=1).astype(np.float32) @ queries.T
        similarities: FloatArray = products[spans, :, np.arange(len(spans))] / _CODE_SCALE
        return similarities

    def sum_target_vectors(self, edges: AdjacencyList, span: int) -> FloatArray:
        """Return, for each source node of `edges`, the sum of its targets' vectors."""
        codes = self.codes[span]
        block_width = max(1, _CHUNK_SIZE**2 // 4 // self.concept_count)
        blocks = (
            codes[:, start : start + block_width] for start in range(0, codes.shape[1], block_width)
        )
        return np.hstack([edges.sum_target_vectors(dequantize_codes(block)) for block in blocks])

    @cached_property
    def _search_structures(self) -> Any:
        """For each span, the transposed codes if the search is exhaustive, else an `IvfIndex`."""
        span_count, concept_count, dimensions = self.codes.shape
        chunk_slices = list(iter_chunk_slices(concept_count))
        if self.is_exhaustive:
            transposed = np.zeros((span_count, dimensions, concept_count + 1), dtype=np.int8)
            for chunk in chunk_slices:
                transposed[..., chunk] = self.codes[:, chunk].swapaxes(1, 2)
            return transposed
        _require_faiss()
        from taxograft.methods.ranker.approximate_search import IvfIndex

        spans = zip(self.reduced_codes, self.centroids, self.cluster_assignments, strict=False)
        return [IvfIndex(*arrays, chunk_slices) for arrays in spans]


def iter_chunk_slices(row_count: int) -> Iterator[slice]:
    """Yield slices small enough to dequantize: all vectors may not fit in memory as floats."""
    starts = range(0, row_count, _CHUNK_SIZE)
    return (slice(start, min(start + _CHUNK_SIZE, row_count)) for start in starts)


def multiply_quantized(queries: Vectors, codes: IntArray, scale: float, out: FloatArray) -> None:
    """Write `queries @ codes * scale` into the contiguous `out`. Query norms must be at most 1.

    ONNX Runtime's int8 product is five times as fast as NumPy's float32 product.
    """
    # The binding does not copy these arrays, so they must stay alive until the run ends.
    inputs = {
        "queries": np.round((queries + 1) * _QUERY_SCALE).astype(np.uint8, order="C"),
        "codes": codes,
        "unit": np.array(scale / _QUERY_SCALE, dtype=np.float32),
    }
    session = _load_product_session()
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("products", output := OrtValue.ortvalue_from_numpy(out))
    session.run_with_iobinding(binding)
    assert output.data_ptr() == out.ctypes.data


@cache
def _load_product_session() -> InferenceSession:
    return create_inference_session(files(__package__).joinpath("products.onnx").read_bytes())


def _require_faiss() -> None:
    try:
        import_module("faiss")
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"A taxonomy of over {MAX_EXHAUSTIVE_CONCEPTS:,} concepts", "large"
        ) from error


def quantize_chunks(chunks: Iterable[Vectors], concept_count: int) -> IntArray:
    codes, offset = None, 0
    for chunk in chunks:
        span_count, row_count, dimensions = chunk.shape
        if codes is None:
            codes = np.empty((span_count, concept_count, dimensions), dtype=np.int8)
        codes[:, offset : offset + row_count] = _quantize_vectors(chunk)
        offset += row_count
    assert codes is not None
    return codes


def _quantize_vectors(vectors: FloatArray) -> FloatArray:
    """Scale and round `vectors` to the int8 range, keeping the float dtype."""
    codes: FloatArray = np.round(vectors * _CODE_SCALE).clip(-127, 127)
    return codes


def dequantize_codes(codes: Array) -> Vectors:
    vectors: Vectors = codes * np.float32(1 / _CODE_SCALE)
    return vectors
