"""Duplicate detection distinguishes spelling variants from similar labels of other concepts."""

import pytest

from taxograft import Concept, Placer, Taxonomy, Term, load
from taxograft.methods import Assessment, Suggestion
from taxograft.placement.duplicates import may_be_duplicate
from taxograft.placement.results import build_placement


@pytest.mark.parametrize(
    ("label", "concept_label"),
    [
        ("F#", "F"),
        ("C--", "C"),
        ("C ++", "C"),
        ("C #", "C"),
        ("C#入門", "C入門"),
        ("NAD(+)", "NAD"),
        ("Ca²⁺", "Ca"),
        ("HTML5", "HTML"),
        ("Q", "Q#"),
        ("Notepad++", "Notepad"),
        ("C++ developer", "C programmer"),
        ("grade B-", "grade B+"),
        ("CD8+ cell", "CD8- cell"),
        ("(+)-carvone", "(−)-carvone"),
        (".NET", "NET"),
        ("weight > 5", "weight < 5"),
        ("MV", "mV"),
        ("Vitamin B12", "Vitamin B6"),
        ("type II collagen", "type 1 collagen"),
        ("β-amylase", "alpha-amylase"),
        ("non-stick pans", "stick pans"),
    ],
)
def test_symbol_number_or_negation_rules_out_duplicate(label, concept_label):
    assert not may_be_duplicate(label, Concept("1", concept_label))


@pytest.mark.parametrize(
    ("label", "concept_label"),
    [
        ("c++", "C++"),
        ("C ++", "C++"),
        ("NAD(+)", "NAD+"),
        ("salt + pepper", "salt and pepper"),
        ("Art--History", "art history"),
        ("F sharp", "F#"),
        ("CD8-positive cell", "CD8+ cell"),
        ("t shirt", "T-shirts"),
        ("mens shoes", "Men's Shoes"),
        ("type II collagen", "type 2 collagen"),
        ("vitamin B 12", "vitamin B12"),
        ("α-amylase", "alpha amylase"),
        ("pre- and postnatal care", "pre and postnatal care"),
        ("salt+pepper", "salt & pepper"),
        ("5' end", "five prime end"),
        ("poly-(A) tail", "poly A tail"),
        ("couch", "sofa"),
    ],
)
def test_spelling_variant_may_be_duplicate(label, concept_label):
    assert may_be_duplicate(label, Concept("1", concept_label))


def test_place_reports_only_true_duplicates(write_file, encoder):
    stanzas = [
        ("subject", ""),
        ("J", "is_a: X:0"),
        ("J#", "is_a: X:0"),
        ("river", 'is_a: X:0\nsynonym: "brook" NARROW []\nsynonym: "watercourse" BROAD []'),
        ("sofa", 'is_a: X:0\nsynonym: "couch" EXACT []'),
    ]
    text = "".join(
        f"[Term]\nid: X:{i}\nname: {label}\n{tags}\n\n" for i, (label, tags) in enumerate(stanzas)
    )
    placer = Placer(load(write_file("t.obo", text)), encoder=encoder)
    placements = placer.place(["J++", "brook", "brooks", "watercourse", "j#", "couch"], nest=False)
    assert [[match.id for match in p.matches] for p in placements] == [*[[]] * 4, ["X:2"], ["X:4"]]
    assert [p.status == "exists" for p in placements] == [False] * 4 + [True] * 2
    assert [namesake.id for namesake in placements[1].namesakes] == ["X:3"]
    assert not [finding for finding in placer.audit() if finding.kind == "duplicate"]


@pytest.mark.parametrize("label", ["mill ponds", "millpond", "Pond, mill"])
def test_variant_of_inexact_synonym_is_not_duplicate(label):
    concept = Concept("1", "pond", synonyms=("mill pond",), inexact_synonyms=("mill pond",))
    assert not may_be_duplicate(label, concept)


@pytest.mark.parametrize(("synonym_count", "expected_status"), [(2, "exists"), (1, "review")])
def test_three_shared_names_make_duplicate(synonym_count, expected_status):
    synonyms = ("couch", "settee")
    taxonomy = Taxonomy([Concept("1", "sofa", (), synonyms, "A long seat.")])
    term = Term("Couch", "Upholstered furniture.", ("SOFA", "settee")[:synonym_count])
    assessment = Assessment([Suggestion(None, 0.5)], duplicate_probabilities={"1": 0.01})
    assert build_placement(taxonomy, "new", term, term, assessment, True).status == expected_status


@pytest.mark.parametrize(
    ("probability", "is_legacy", "expected_status", "expected_note"),
    [
        (0.2, False, "review", "perhaps the same as sofa (1)"),
        (0.05, False, "confident", ""),
        (0.2, True, "confident", ""),
    ],
)
def test_possible_duplicate_is_not_confident(
    probability, is_legacy, expected_status, expected_note
):
    taxonomy, term = Taxonomy([Concept("1", "sofa")]), Term("couch", "A long seat.")
    assessment = Assessment(
        [Suggestion(None, 0.95)], duplicate_probabilities={"1": probability}, is_legacy=is_legacy
    )
    placement = build_placement(taxonomy, "new", term, term, assessment, True)
    assert (placement.status, placement.note) == (expected_status, expected_note)
