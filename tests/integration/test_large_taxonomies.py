"""The optimizations for large taxonomies, tested on small ones by lowering their thresholds."""

import sys
from importlib.resources import files

import numpy as np
import onnx.parser
import pytest

from benchmarks import generated
from taxograft import Placer, TaxograftError, Term, load, read_terms
from taxograft.encoders import normalize_and_quantize
from taxograft.methods.adjacency import AdjacencyList
from taxograft.methods.arrays import select_top_k
from taxograft.methods.ranker import method, pairs, vector_index
from taxograft.methods.ranker.lexical import inverted_index
from taxograft.utils.parallel import allocate_workspace, map_batches


@pytest.mark.parametrize("seed", range(20))
def test_select_top_k_returns_largest_values_of_each_row(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, rng.choice([3, 10_000]), (3, rng.integers(1, 20_000)))
    count = int(rng.integers(1, 40))
    columns = select_top_k(values, count)
    assert all(len(set(row)) == len(row) for row in columns.tolist())
    assert (np.sort(np.take_along_axis(values, columns, 1)) == np.sort(values)[:, -count:]).all()


@pytest.mark.parametrize("dimensions", [1, 2, 7, 384])
def test_multiply_quantized_is_exact_for_extreme_values(dimensions):
    rng = np.random.default_rng(dimensions)
    queries = normalize_and_quantize(
        np.vstack([rng.normal(size=(9, dimensions)), np.eye(dimensions)[:2]])
    )
    codes = rng.choice(np.int8([-127, -3, 50, 127]), (dimensions, 33))
    products = np.empty((len(queries), 33), dtype=np.float32)
    vector_index.multiply_quantized(queries, codes, 0.5, products)
    assert (products == np.round(queries * 64) / 64 @ codes * 0.5).all()


def test_onnx_product_graph_matches_text_source():
    package_directory = files(vector_index.__package__)
    expected = onnx.parser.parse_model((package_directory / "products.onnxtxt").read_text())
    assert onnx.load_from_string((package_directory / "products.onnx").read_bytes()) == expected


def test_workspace_is_not_reused_while_view_is_referenced():
    def detect_overlap(_):
        row = allocate_workspace((4, 100))[0]
        return np.shares_memory(row, allocate_workspace((4, 100)))

    assert [overlaps for _, overlaps in map_batches(detect_overlap, 8, 1)] == [False] * 8


def test_sampled_edges_are_evenly_spaced():
    adjacency = AdjacencyList(np.array([0, 2, 2, 11]), np.arange(11))
    sources, targets = adjacency.sample_edges(np.array([2, 1, 0]), 3)
    assert (sources.tolist(), targets.tolist()) == ([0, 0, 0, 2, 2], [2, 5, 8, 0, 1])


@pytest.fixture(scope="module")
def exact_baseline(tmp_path_factory, encoder):
    """A generated taxonomy, its test terms, and their rankings without any approximation."""
    directory = tmp_path_factory.mktemp("generated")
    generated.generate_dataset(directory, "catalogue", 1200, 120)
    taxonomy, terms = load(directory / "taxonomy.tsv"), read_terms(directory / "test.tsv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(method, "MAX_TRAINING_CONCEPTS", 200)
        yield taxonomy, terms, Placer(taxonomy, encoder=encoder).rank_parents(terms, 1)


@pytest.mark.parametrize(
    ("module", "limit_name", "limit"),
    [(vector_index, "MAX_EXHAUSTIVE_CONCEPTS", 1000), (pairs, "MAX_SAMPLED_CHILDREN", 8)],
    ids=["approximate search", "sampled children"],
)
def test_approximation_changes_few_predictions(
    exact_baseline, module, limit_name, limit, encoder, monkeypatch, tmp_path
):
    taxonomy, terms, exact_rankings = exact_baseline
    monkeypatch.setattr(module, limit_name, limit)
    placer = Placer(taxonomy, encoder=encoder, cache=tmp_path)
    rankings = placer.rank_parents(terms, 1)
    assert rankings != exact_rankings
    matches = [a.id == b.id for (a,), (b,) in zip(rankings, exact_rankings, strict=True)]
    assert np.mean(matches) > 0.85
    assert [placer.rank_parents([term], 1)[0] for term in terms[:20]] == rankings[:20]
    assert Placer(taxonomy, encoder=encoder, cache=tmp_path).rank_parents(terms, 1) == rankings


@pytest.mark.parametrize("dimensions", [50, 384])
def test_approximate_search_recalls_nearest_neighbours(monkeypatch, dimensions):
    monkeypatch.setattr(vector_index, "MAX_EXHAUSTIVE_CONCEPTS", 1000)
    rng = np.random.default_rng(0)
    vectors = normalize_and_quantize(
        rng.normal(size=(3, 3000, 20)) @ rng.normal(size=(20, dimensions))
    )
    queries = vectors[1, :10]
    similarities = np.empty((10, 3000), dtype=np.float32)
    vector_index.VectorIndex.from_chunks([vectors], 3000).compute_similarities(
        queries, 1, similarities
    )
    expected = queries @ vectors[1].T
    errors = np.take_along_axis(abs(similarities - expected), select_top_k(expected, 5), axis=1)
    assert np.mean(errors < 0.02) > 0.95


def test_batching_postings_keeps_rankings(placer, monkeypatch):
    terms = [Term.from_concept(concept) for concept in placer.taxonomy.values()]
    expected = placer.rank_parents(terms, 5)
    monkeypatch.setattr(inverted_index, "_MAX_POSTINGS_PER_BATCH", 100)
    assert placer.rank_parents(terms, 5) == expected


def test_missing_faiss_raises_before_encoding(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    monkeypatch.delitem(sys.modules, "taxograft.methods.ranker.approximate_search", raising=False)
    with pytest.raises(TaxograftError, match=r"large"):
        vector_index.VectorIndex.from_chunks(
            map(pytest.fail, ["a chunk was encoded before the check for faiss"]),
            vector_index.MAX_EXHAUSTIVE_CONCEPTS + 1,
        )
