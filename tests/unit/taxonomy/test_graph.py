"""The taxonomy graph: repair, traversal, splits and graph-based metrics."""

from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given

from taxograft import Concept, Taxonomy
from taxograft.evaluation.metrics import compute_confidence_interval, compute_wu_palmer
from taxograft.taxonomy.splits import find_additions, hold_out_leaves
from tests.support.strategies import concept_lists


def build_taxonomy(**parents_by_id):
    return Taxonomy(Concept(id, id, tuple(parents)) for id, parents in parents_by_id.items())


def test_structural_problems_are_reported_and_repaired():
    taxonomy = Taxonomy(
        [
            Concept("root", "root"),
            Concept("a", "a", ("root", "b"), line=3),
            Concept("b", "b", ("a",)),
            Concept("self", "self", ("self", "root")),
            Concept("stray", "", ("elsewhere", "old")),
            Concept("old", "old", retired=True),
        ]
    )
    assert {(p.kind, p.id, p.line) for p in taxonomy.problems} == {
        ("cycle", "a", 3),
        ("self_link", "self", None),
        ("outside_parent", "stray", None),
        ("retired_parent", "stray", None),
        ("missing_label", "stray", None),
    }
    assert taxonomy.path("b") == ("root", "a", "b")
    assert taxonomy.roots == ("root", "stray")
    assert "old" not in taxonomy and "old" in taxonomy.retired


def test_entries_with_same_id_are_merged():
    rows = [Concept("c", "cat", ("a",)), Concept("c", "puss", ("b",), definition="A pet.")]
    taxonomy = Taxonomy([Concept("a", "a"), Concept("b", "b"), *rows])
    assert taxonomy["c"] == Concept("c", "cat", ("a", "b"), ("puss",), "A pet.")
    assert [p.kind for p in taxonomy.problems] == ["duplicate_id"]


@given(concept_lists(acyclic=False))
def test_repair_makes_graph_acyclic_and_reports_each_removed_edge(concepts):
    taxonomy = Taxonomy(concepts)
    assert taxonomy.edge_count + len(taxonomy.problems) == sum(len(c.parents) for c in concepts)
    for id, concept in taxonomy.items():
        assert all(id not in taxonomy.ancestors(parent) for parent in concept.parents)
        path = taxonomy.path(id)
        assert path[0] in taxonomy.roots and len(path) == taxonomy.get_max_depth(id) + 1
        ancestor_distances = taxonomy.ancestors(id)
        assert taxonomy.depth(id) == min(
            ancestor_distances[root] for root in taxonomy.roots if root in ancestor_distances
        )


@given(concept_lists())
def test_without_removes_descendants(concepts):
    taxonomy, removed_id = Taxonomy(concepts), concepts[len(concepts) // 2].id
    remaining = taxonomy.without([removed_id])
    assert set(remaining) == {id for id in taxonomy if removed_id not in taxonomy.ancestors(id)}
    assert not remaining.problems


def test_deep_cycle_is_repaired_without_recursion():
    taxonomy = Taxonomy(Concept(str(i), "x", (str((i - 1) % 5000),)) for i in range(5000))
    assert taxonomy.counts()["depth"] == 4999


def test_hold_out_leaves_keeps_parents_and_depends_on_seed(drinks_taxonomy):
    remaining, queries = hold_out_leaves(drinks_taxonomy, seed=1)
    assert len(queries) == 5 and len(remaining) == len(drinks_taxonomy) - 5
    assert all(q.term.id not in remaining and set(q.parents) <= set(remaining) for q in queries)
    assert queries == hold_out_leaves(drinks_taxonomy, seed=1)[1]
    assert queries != hold_out_leaves(drinks_taxonomy, seed=2)[1]


def test_additions_require_new_id_new_label_and_existing_ancestor():
    old_release = build_taxonomy(a="", b="a")
    new_release = build_taxonomy(a="", b="a", c="a", d="c", e="bcf", f="", g="f")
    new_release = Taxonomy(
        [*new_release.values(), replace(new_release["b"], id="renumbered", label="B")]
    )
    assert {q.term.id: q.parents for q in find_additions(old_release, new_release)} == {
        "c": ("a",),
        "d": ("c",),
        "e": ("b", "c"),
    }


@pytest.mark.parametrize(
    ("predicted_id", "expected_id", "expected_similarity"),
    [
        ("c", "c", 1),
        ("c", "d", 4 / 6),
        ("a", "c", 2 / 4),
        ("c", "z", 2 / 6),
        ("c", "a", 2 / 6),
        (None, "b", 2 / 4),
    ],
)
def test_wu_palmer_matches_reference_values(predicted_id, expected_id, expected_similarity):
    taxonomy = build_taxonomy(a="", b="a", c="b", d="b", z="")
    assert compute_wu_palmer(taxonomy, predicted_id, expected_id) == pytest.approx(
        expected_similarity
    )


def test_confidence_interval_of_hits_is_wilson_interval():
    assert compute_confidence_interval([1] * 8 + [0] * 2) == pytest.approx(
        (0.4902, 0.9433), abs=1e-4
    )
    assert compute_confidence_interval([1] * 10) == pytest.approx((0.7225, 1), abs=1e-4)


def test_depth_is_computed_without_recursion_or_path_enumeration():
    layers = [(f"a{depth}", f"b{depth}") for depth in range(3000)]
    parents_by_id = {id: parents for parents, layer in pairwise([(), *layers]) for id in layer}
    taxonomy = build_taxonomy(**parents_by_id, short=("a0", "b2999"))
    assert (taxonomy.depth("short"), taxonomy.get_max_depth("short")) == (1, 3000)
    assert taxonomy.path("short") == (*(a for a, _ in layers[:-1]), "b2999", "short")


def test_fingerprint_distinguishes_field_boundaries():
    variants = [
        Concept("b", "x", ("a",)),
        Concept("b", "x", synonyms=("a",)),
        Concept("b", "x", definition="a"),
        Concept("b", "xa"),
    ]
    assert len({Taxonomy([Concept("a", "a"), c]).fingerprint for c in variants}) == len(variants)


def test_concept_accepts_single_string_for_parents_and_synonyms():
    assert Concept("a", "a", "12", "bc") == Concept("a", "a", ("12",), ("bc",))
    assert Concept("a", "a", "", "") == Concept("a", "a")
