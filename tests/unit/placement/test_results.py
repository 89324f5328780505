"""Placement results: duplicates, `no_fit`, further parents, children and nesting."""

import csv
import random
from dataclasses import replace

import pytest

from taxograft import Concept, Placer, Taxonomy, Term, apply, read_decisions, save
from taxograft.evaluation.metrics import CalibrationMetrics
from taxograft.methods import Suggestion
from taxograft.placement.nesting import MAX_NESTED_TERMS, nest_placements
from taxograft.placement.results import Candidate, Placement

RUM_TERMS = [
    Term("dark rum", "A rum aged in charred barrels."),
    Term("rum", "A spirit distilled from sugar cane."),
    Term("spiced dark rum", "A dark rum flavoured with spices."),
]


def get_ids(candidates):
    return [candidate.id for candidate in candidates]


@pytest.mark.parametrize(
    ("term", "expected_id"),
    [
        (Term("Lattes"), "D08"),
        (Term("pour over"), "D11"),
        (Term("bergamot tea", "A black tea scented with bergamot."), "D19"),
        (Term("Matcha", "Finely ground Japanese green tea powder, whisked with hot water."), "D16"),
    ],
)
def test_duplicate_matches_existing_concept(placer, term, expected_id):
    (placement,) = placer.place(term)
    assert (placement.status, get_ids(placement.matches)) == ("exists", [expected_id])
    assert placement.candidates


def test_homonym_is_namesake_and_not_duplicate(placer):
    term = Term("americano", "A cocktail of bitters, sweet vermouth and soda water.")
    (placement,) = placer.place(term)
    assert placement.status != "exists" and get_ids(placement.namesakes) == ["D04"]
    assert placement.candidates[0].label == "cocktail" and "distinct from" in placement.note


def test_out_of_domain_term_gets_no_fit_status(placer):
    out_of_domain_terms = [
        "quantum field theory",
        Term("tort", "A civil wrong that gives rise to legal liability."),
    ]
    placements = placer.place(out_of_domain_terms)
    assert [(p.status, len(p.candidates)) for p in placements] == [("no_fit", 5)] * 2
    assert "no_fit" not in [p.status for p in placer.place(["mocha", "oolong", "vodka", "lager"])]


def test_further_parents_are_suggested_only_in_polyhierarchy(encoder):
    fruits = ["apple", "cherry", "lemon", "peach", "plum", "mango", "banana", "orange", "fig"]
    dishes = ["pie", "juice", "jam", "cake", "sorbet", "sauce"]
    concepts = [Concept("food", "food")]
    concepts += [Concept(d, d, ("food",)) for d in dishes]
    concepts += [Concept(f, f"{f} food", ("food",)) for f in fruits]
    multi_parent = [Concept(f"{f} {d}", f"{f} {d}", (f, d)) for f in fruits for d in dishes][1:]
    (placement,) = Placer(Taxonomy(concepts + multi_parent), encoder=encoder).place("apple pie")
    assert {placement.candidates[0].id, *get_ids(placement.further_parents)} == {"apple", "pie"}

    single_parent = [replace(c, parents=c.parents[1:]) for c in multi_parent]
    (placement,) = Placer(Taxonomy(concepts + single_parent), encoder=encoder).place("apple pie")
    assert (placement.candidates[0].id, placement.further_parents) == ("pie", ())


def test_existing_concepts_are_suggested_as_children(drinks_taxonomy, encoder):
    remaining = [c for c in drinks_taxonomy.values() if c.id != "D03"]
    flattened = [replace(c, parents=("D02",)) if c.parents == ("D03",) else c for c in remaining]
    placer = Placer(Taxonomy(flattened), encoder=encoder)
    (placement,) = placer.place(Term.from_concept(drinks_taxonomy["D03"]))
    assert placement.candidates[0].id == "D02"
    assert placement.children
    assert {*get_ids(placement.children)} <= {*drinks_taxonomy.children("D03")}


def test_nested_placements_can_be_saved_and_applied(placer, drinks_path, tmp_path):
    dark_rum, rum, spiced_rum = placements = placer.place(RUM_TERMS)
    assert [p.candidates[0].id for p in (dark_rum, spiced_rum)] == [rum.id, dark_rum.id]
    assert spiced_rum.candidates[0].path[-3:] == ("spirit", "rum", "dark rum")
    assert sum(c.confidence for c in spiced_rum.candidates) <= 1

    save(placements, sheet := tmp_path / "placed.csv")
    header, *rows = csv.reader(sheet.read_text("utf-8").splitlines())
    with sheet.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *([*row[:3], "add", *row[4:]] for row in rows)])
    revision = apply(drinks_path, read_decisions(sheet))
    assert [revision.taxonomy.path(id)[-2] for id in revision.ids[::2]] == [*revision.ids[1::-1]]


def test_repeated_terms_do_not_change_nesting(placer):
    with_one_copy, with_three_copies = (
        placer.place([RUM_TERMS[0], *RUM_TERMS[1:2] * copy_count, RUM_TERMS[0]])
        for copy_count in (1, 3)
    )
    assert (
        with_three_copies[0].candidates
        == with_three_copies[-1].candidates
        == with_one_copy[0].candidates
    )
    assert with_three_copies[0].candidates[0].label == "rum"


def test_names_only_nesting_ignores_definitions(drinks_taxonomy, encoder):
    placer = Placer(drinks_taxonomy, encoder=encoder, names_only=True)
    without_definition, with_definition = (
        placer.place(["dark rum", "rum", Term("rum", d)]) for d in ("", "Odd.")
    )
    assert without_definition[0].candidates == with_definition[0].candidates


def test_place_does_not_modify_cache(drinks_taxonomy, encoder, tmp_path):
    placer = Placer(drinks_taxonomy, encoder=encoder, cache=tmp_path)
    original_contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    placer.place(RUM_TERMS)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_contents


def test_placements_are_independent_without_nesting(placer):
    batch_candidates = [p.candidates for p in placer.place(RUM_TERMS, nest=False)]
    assert batch_candidates == [placer.place(term)[0].candidates for term in RUM_TERMS]


@pytest.mark.parametrize("seed", range(20))
def test_nesting_is_acyclic_for_random_suggestions(seed):
    rng, ids = random.Random(seed), [f"new:{i}" for i in range(8)]
    root_candidates = (Candidate("root", "root", ("root",), 0.5),)
    suggestions = {id: Suggestion(rng.choice(ids), rng.random()) for id in ids}
    placements = nest_placements(
        [Placement(id, Term(id), "review", root_candidates) for id in ids],
        Taxonomy([Concept("root", "root")]),
        lambda indices: suggestions,
        5,
    )
    concepts = [Concept(p.id, p.id, (p.candidates[0].id,)) for p in placements]
    taxonomy = Taxonomy([Concept("root", "root"), *concepts])
    assert not taxonomy.problems and taxonomy.counts()["depth"] > 1
    assert all(p.candidates[0].path == taxonomy.path(p.id)[:-1] for p in placements)


def test_unlikely_new_parent_ranks_second_and_rescales_confidences():
    root_candidates = (Candidate("root", "root", ("root",), 0.95),)
    placements = [Placement(id, Term(id), "confident", root_candidates) for id in "abc"]
    suggestions = {"a": Suggestion("b", 0.3), "c": Suggestion("b", 0.05)}
    nested, *unchanged = nest_placements(
        placements, Taxonomy([Concept("root", "root")]), lambda _: suggestions, 5
    )
    assert [(c.path, c.confidence) for c in nested.candidates] == [
        (("root",), 0.665),
        (("root", "b"), 0.3),
    ]
    assert nested.status == "review" and unchanged == placements[1:]


def test_nesting_is_independent_of_term_order(placer):
    def compute_candidate_paths(terms):
        return {p.label: [c.path for c in p.candidates] for p in placer.place(terms)}

    assert compute_candidate_paths(RUM_TERMS) == compute_candidate_paths(RUM_TERMS[::-1])


def test_batch_above_size_limit_is_not_nested(drinks_taxonomy, caplog):
    placements = [Placement(str(i), Term(str(i)), "review") for i in range(MAX_NESTED_TERMS + 1)]
    with caplog.at_level("INFO"):
        assert nest_placements(placements, drinks_taxonomy, None, 5) == placements
    assert "none is put under another" in caplog.text


def test_adopting_does_not_modify_original_placer(placer, drinks_taxonomy):
    spirit_ids = tuple(drinks_taxonomy.named("spirit"))
    extended_placer = placer.adopting(
        Taxonomy([*drinks_taxonomy.values(), Concept("R", "rum", spirit_ids)])
    )
    assert extended_placer.place(RUM_TERMS[0])[0].candidates[0].path[-2:] == ("spirit", "rum")
    assert "R" not in get_ids(placer.place(RUM_TERMS[0], top=100)[0].candidates)


def test_calibration_metrics_match_reference_values():
    metrics = CalibrationMetrics.from_predictions(
        [(0.95, True), (0.95, False), (0.25, False), (0.25, True)]
    )
    assert metrics.calibration_error == pytest.approx((0.45 + 0.25) / 2)
    confident_cut = metrics.confident_cut
    assert (confident_cut.n, confident_cut.coverage, confident_cut.h1) == (2, 50, 50)
