"""Tests specific to the default method. tests/contract/test_methods.py has the common ones."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from taxograft import Concept, Placer, Query, Taxonomy, Term
from taxograft.encoders import FULL_SPAN
from taxograft.methods import MethodResources
from taxograft.methods.ranker.index import build_taxonomy_index
from taxograft.methods.ranker.network import ScoringNetwork, TrainingExamples, compute_probabilities
from taxograft.methods.ranker.pairs import CandidatePairs
from taxograft.methods.ranker.projection import ParentProjection
from taxograft.methods.ranker.retrieval import QuerySimilarities
from taxograft.utils.cache import Cache


def predict_top_candidate(taxonomy, term, **options):
    return Placer(taxonomy, **options).place(term)[0].candidates[0]


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    candidate_mask = np.arange(5) < rng.integers(2, 6, (6, 1))
    target_mask = candidate_mask & (rng.random((6, 5)) < 0.3)
    examples = TrainingExamples(rng.normal(size=(6, 5, 4)), candidate_mask, target_mask)
    network = ScoringNetwork.initialize_weights(examples, rng)
    network.weights[:] = [weight.astype(np.float64) for weight in network.weights]

    def compute_loss():
        probabilities = compute_probabilities(
            network.compute_logits(examples.features), candidate_mask
        )
        likelihoods = np.where(
            target_mask.any(1), (probabilities * target_mask).sum(1), 1 - probabilities.sum(1)
        )
        return -np.log(likelihoods).mean()

    for weight, gradient in zip(network.weights, network.compute_gradients(examples), strict=True):
        step = 1e-7 * rng.normal(size=weight.shape)
        initial_loss = compute_loss()
        weight += step
        assert compute_loss() - initial_loss == pytest.approx((gradient * step).sum(), rel=1e-3)


def test_leave_one_out_projection_equals_refitting():
    children, parents = np.random.default_rng(0).normal(size=(2, 30, 8))
    actual = ParentProjection.fit([(children, parents)]).project_vectors(
        children[:1], children[:1], parents[:1]
    )
    zeros = np.zeros((1, 8))
    expected = ParentProjection.fit([(children[1:], parents[1:])]).project_vectors(
        children[:1], zeros, zeros
    )
    assert actual == pytest.approx(expected)


def test_masked_concept_does_not_leak_into_parent_features(drinks_taxonomy, encoder):
    index = build_taxonomy_index(drinks_taxonomy, MethodResources(encoder, Cache()))
    index_by_id = drinks_taxonomy.index_by_id
    query_indices = np.array([index_by_id["D14"]])
    similarities = QuerySimilarities(
        index,
        [Term.from_concept(drinks_taxonomy["D14"])],
        index.vector_index.get_vectors(query_indices),
        query_indices,
    )
    masked_indices = [index_by_id[id] for id in ("D14", "D15", "D16")]
    assert set(np.flatnonzero(~similarities.visible_mask[0])) == set(masked_indices)
    assert not similarities.view_matrices[:, 0, masked_indices].any()
    assert set(similarities.name_mentions.concept_indices) == {index_by_id["D13"]}

    pairs = CandidatePairs(similarities, np.array([[index_by_id["D13"]]]))
    assert pairs.child_counts.tolist() == [1]
    squared_norms = index.compute_child_sum_squared_norms(pairs.nodes, *pairs.masked_children)
    assert squared_norms == pytest.approx(
        np.square(index.vector_index.get_vectors(index_by_id["D17"], FULL_SPAN)).sum()
    )


def test_ranker_handles_ten_concepts_without_definitions(encoder):
    children_by_parent = {"animal": ["bird", "fish", "mammal"], "bird": ["robin", "eagle"]}
    children_by_parent |= {"fish": ["salmon", "trout"], "mammal": ["dog", "horse"]}
    descendants = [
        Concept(name, name, (parent,))
        for parent, names in children_by_parent.items()
        for name in names
    ]
    placer = Placer(Taxonomy([Concept("animal", "animal"), *descendants]), encoder=encoder)
    placements = placer.place(["sparrow", "tuna", Term("goat", "A mammal with horns.")])
    assert [p.candidates[0].id for p in placements] == ["bird", "fish", "mammal"]


@pytest.mark.parametrize("labels", [["tea"], ["tea", "wine", "beer"], ["?", "the"], ["茶", "酒"]])
def test_ranker_handles_taxonomy_without_edges(encoder, labels):
    placer = Placer(Taxonomy(Concept(label, label) for label in labels), encoder=encoder)
    for placement in placer.place(["green tea", "a", "緑茶"]):
        assert None in [candidate.id for candidate in placement.candidates]
        assert 0 <= sum(candidate.confidence for candidate in placement.candidates) <= 1.001


def test_top_level_can_rank_first(encoder):
    products_by_department = {
        "Electronics": ["Laptops", "Phones", "Cameras"],
        "Clothing": ["Shirts", "Trousers", "Coats"],
        "Groceries": ["Cheese", "Bread", "Fruit"],
        "Furniture": ["Sofas", "Tables", "Beds"],
    }
    concepts = [
        Concept(department, f"{department} department") for department in products_by_department
    ]
    concepts += [
        Concept(name, name, (department,))
        for department, names in products_by_department.items()
        for name in names
    ]
    candidate = predict_top_candidate(Taxonomy(concepts), "Toy department", encoder=encoder)
    assert (candidate.id, candidate.path) == (None, ())


def test_ranker_learns_taxonomy_specific_convention(encoder, drinks_taxonomy):
    """Concepts are grouped by colour, whereas most taxonomies group them by head word."""
    colours = ["red", "green", "blue", "yellow", "black", "white"]
    drinks = [concept.label for concept in drinks_taxonomy.values()]
    concepts = [Concept(name, name) for name in [*colours, *drinks]]
    concepts += [Concept(f"{c} {d}", f"{c} {d}", (c,)) for c in colours for d in drinks[1:]]
    assert (
        predict_top_candidate(Taxonomy(concepts), f"blue {drinks[0]}", encoder=encoder).id == "blue"
    )


def test_validation_terms_calibrate_without_reordering(drinks_taxonomy, encoder, placer):
    mislabelled_queries = [
        Query(Term(f"sweet {c.label}"), ("D31",)) for c in drinks_taxonomy.values()
    ]
    calibrated_placer = Placer(drinks_taxonomy, encoder=encoder, valid=mislabelled_queries)
    candidates = placer.place("pineapple juice")[0].candidates
    calibrated_candidates = calibrated_placer.place("pineapple juice")[0].candidates
    assert [c.id for c in calibrated_candidates] == [c.id for c in candidates]
    assert calibrated_candidates[0].confidence < candidates[0].confidence


def test_ranking_is_batch_invariant_without_avx512(drinks_path):
    """OpenBLAS's AVX2 kernels round differently with one thread and with several."""
    program = f"""if True:
        from taxograft import Placer, Term, load
        placer = Placer(load({str(drinks_path)!r}))
        terms = [Term(f"dry {{c.label}}") for c in placer.taxonomy.values()] * 4
        expected = [placer.rank_parents([term], 5)[0] for term in terms[:20]]
        assert placer.rank_parents(terms, 5)[:20] == expected
    """
    environment = os.environ | {"OPENBLAS_CORETYPE": "Haswell"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_keyboard_interrupt_leaks_no_threads(drinks_taxonomy, encoder):
    def interrupt_placing(step, completed_count, total_count):
        if step == "Placing":
            raise KeyboardInterrupt

    placer = Placer(drinks_taxonomy, encoder=encoder, progress=interrupt_placing)
    initial_threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt) as exception_info:
        placer.place([f"tea {i}" for i in range(300)])
    # The traceback keeps the frames alive, so garbage collection cannot have stopped the threads.
    assert exception_info.tb
    assert set(threading.enumerate()) <= initial_threads
