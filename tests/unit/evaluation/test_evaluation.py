"""Evaluation splits, ranking metrics and error analysis."""

from dataclasses import replace

import pytest

from taxograft import Placer, Query, TaxograftError, Term, evaluate
from taxograft.evaluation.error_analysis import analyse_errors
from taxograft.evaluation.metrics import score_rankings
from taxograft.methods import Suggestion


def test_score_rankings_matches_reference_values(drinks_taxonomy):
    ranking = [Suggestion(id, 0) for id in ["D14", "D13", None, "D02", "D03", "D04", "D05"]]
    expected_parents = [("D01", "D14"), ("D13",), (), ("D05",), ("not in the file",)]
    scores = score_rankings(
        drinks_taxonomy, [Query(Term("x"), parents) for parents in expected_parents], [ranking] * 5
    )
    assert (scores.n, scores.h1, scores.h5, scores.h10) == (5, 20, 60, 80)
    assert scores.mrr == pytest.approx(20 * (1 + 1 / 2 + 1 / 3 + 1 / 7), abs=0.01)
    assert scores.wup == pytest.approx(20 * (1 + 4 / 5 + 2 / 5 + 2 / 7), abs=0.01)
    assert scores.intervals["h1"] == (3.62, 62.45)


def test_evaluate_uses_additions_of_later_release(drinks_taxonomy, encoder):
    result = evaluate(
        drinks_taxonomy.without(["D15", "D25", "D39"]), against=drinks_taxonomy, encoder=encoder
    )
    assert (result.queries, result.scores.n, result.scores.h5) == ("release", 4, 100)
    assert list(result.baselines) == ["nearest-concept", "nearest-sibling"]


def test_evaluate_removes_test_terms_from_taxonomy(drinks_taxonomy, encoder):
    test_queries = [
        Query(
            replace(Term.from_concept(drinks_taxonomy[id]), id="query"), drinks_taxonomy[id].parents
        )
        for id in ("D31", "D35", "D46")
    ]
    expected = evaluate(
        drinks_taxonomy.without(["D31", "D35", "D46"]), test=test_queries, encoder=encoder
    )
    result = evaluate(drinks_taxonomy, test=test_queries, encoder=encoder)
    assert result.to_dict() == expected.to_dict()


def test_release_without_additions_is_rejected(drinks_taxonomy):
    with pytest.raises(TaxograftError, match="Give the older first"):
        evaluate(drinks_taxonomy, against=drinks_taxonomy)


def test_analyse_errors_classifies_each_error_kind(drinks_taxonomy):
    cases = [
        ("gyokuro", Suggestion("D14", 0.9, path=("D01", "D13", "D14"))),
        ("gyokuro", Suggestion("D13", 0.8, path=("D02", "D13"))),
        ("gyokuro", Suggestion("D15", 0.7)),
        ("cola", Suggestion("D29", 0.6)),
        ("grey needle", Suggestion("D17", 0.5)),
        ("gyokuro", Suggestion("D36", 0.4)),
        ("gyokuro", None),
    ]
    queries = [Query(Term(label), ("D14",)) for label, _ in cases]
    analysis = analyse_errors(
        drinks_taxonomy, queries, [[prediction] if prediction else [] for _, prediction in cases]
    )
    assert [m.kind for m in analysis.mistakes] == list(analysis.kinds)
    assert set(analysis.kinds.values()) == {1}
    assert analysis.cousin_distance == {2: 1, 3: 2}
    assert (analysis.any_ancestor, analysis.valid_paths) == (28.57, 14.29)
    assert analysis.by_overlap == [("none", 6, 16.67), ("one", 1, 0)]
    assert analysis.overlap_correlation == pytest.approx(-1 / 6, abs=1e-3)
    assert analysis.by_confidence[0] == ("0.90", 1, 100)
    assert sum(b.n for b in analysis.by_frequency) == 7


def test_validation_terms_already_in_taxonomy_are_excluded(drinks_taxonomy, encoder, placer):
    validation_queries = [
        Query(Term.from_concept(concept), concept.parents)
        for concept in drinks_taxonomy.values()
        if concept.parents
    ]
    validated_placer = Placer(drinks_taxonomy, valid=validation_queries, encoder=encoder)
    assert validated_placer.place("rum") == placer.place("rum")
