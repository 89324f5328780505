"""Placement finds duplicates in every language, and marks imported concepts without moving them."""

from dataclasses import replace

import pytest

from taxograft import Concept, Placer, Taxonomy, Term
from taxograft.methods import Assessment, Suggestion
from taxograft.placement.results import build_placement

TREES = Taxonomy(
    [
        Concept("1", "tree", imported_from="plants.owl"),
        Concept("2", "fir", ("1",), translations=(("es", "abeto"), ("fr-fr", "sapin"))),
        Concept("3", "oak", ("1",), imported_from="plants.owl"),
    ]
)


def place_term(term, **probabilities):
    assessment = Assessment([Suggestion("1", 0.8)], **probabilities)
    return build_placement(TREES, "new:1", term, term, assessment, True)


@pytest.mark.parametrize(
    ("term", "expected_ids"),
    [
        (Term("Abeto"), ["2"]),
        (Term("silver fir", extra={"label@fr": "Sapin"}), ["2"]),
        (Term("silver fir", extra={"label@de": "sapin", "owner": "abeto", "name@fr": 1}), []),
    ],
)
def test_duplicate_is_found_in_other_language(term, expected_ids):
    placement = place_term(term)
    assert [match.id for match in placement.matches] == expected_ids
    assert (placement.status == "exists") == bool(expected_ids)


def test_imported_concepts_are_marked_and_are_not_children():
    placement = place_term(Term("woody plant"), child_probabilities={"2": 0.9, "3": 0.9})
    assert placement.note == "above fir (2); tree is imported from plants.owl"
    assert placement.to_dict()["candidates"][0]["imported_from"] == "plants.owl"
    assert place_term(Term("oak")).note == "the same as oak (3); oak is imported from plants.owl"


def test_audit_reports_own_copy_of_imported_concept(drinks_taxonomy):
    concepts = [replace(c, imported_from="drinks.owl") for c in drinks_taxonomy.values()]
    original = next(concept for concept in concepts if concept.definition and concept.parents)
    taxonomy = Taxonomy([*concepts, replace(original, id="copy", imported_from="")])
    [finding] = Placer(taxonomy).audit()
    assert (finding.id, finding.matches[0].imported_from) == ("copy", "drinks.owl")
