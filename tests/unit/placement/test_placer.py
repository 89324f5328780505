"""`Placer` inputs and settings, and saving placements."""

import csv
import json
from dataclasses import replace

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxograft import InputError, Placement, Placer, Taxonomy, Term, read_terms, save
from taxograft.utils.files import write_atomically
from tests.support.strategies import label_texts

FORMULAS = ["=SUM(A1)", "+1 tea", "-cola", "@mint"]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_invalid_unicode_term_is_saved_with_error_status(placer, tmp_path, name):
    save(placements := placer.place(["caf\udce9", "mocha"]), tmp_path / name)
    assert placements[0].status == "error"
    invalid, valid = read_terms(tmp_path / name)
    assert invalid.label[:3] == "caf" and invalid.extra == {}
    assert valid.label == "mocha"


def test_candidate_has_path_confidence_and_reason(placer):
    (placement,) = placer.place(Term("prosecco", "A light sparkling wine from Italy."), top=3)
    top_candidate = placement.candidates[0]
    assert top_candidate.path == ("drink", "alcoholic drink", "wine", "sparkling wine")
    assert top_candidate.reason == 'definition mentions "sparkling wine"; beside "champagne"'
    assert len(placement.candidates) == 3 and top_candidate.confidence > 0.5


def test_existing_synonym_gets_exists_status_and_candidates(placer):
    (placement,) = placer.place("SODA")
    assert placement.status == "exists" and placement.candidates
    assert [match.id for match in placement.matches] == ["D29"]


def test_invalid_terms_do_not_abort_batch(placer):
    placements = placer.place(["", "mocha", None, "x" * 2000, "???", Term("rum", id="new:1")])
    assert [p.status == "error" for p in placements] == [True, False, True, True, True, False]
    assert len({p.id for p in placements}) == 6


def test_retired_concepts_are_never_candidates(drinks_taxonomy, encoder):
    taxonomy = Taxonomy(replace(c, retired=c.id == "D39") for c in drinks_taxonomy.values())
    (placement,) = Placer(taxonomy, encoder=encoder).place("dry sparkling wine", top=100)
    assert len(placement.candidates) > 20 and "D39" not in [c.id for c in placement.candidates]


def test_names_only_ignores_term_and_concept_definitions(drinks_taxonomy, encoder):
    placer = Placer(drinks_taxonomy, encoder=encoder, names_only=True)
    placements = placer.place(Term("mocha", "A red wine."))
    expected = Placer(drinks_taxonomy.strip_definitions(), encoder=encoder).place("mocha")
    assert placements[0].candidates == expected[0].candidates


def test_placer_rejects_unknown_keyword(drinks_taxonomy, encoder):
    with pytest.raises(TypeError, match="unexpected keyword argument 'name_only'"):
        Placer(drinks_taxonomy, encoder=encoder, name_only=True)


def test_place_accepts_data_frame(placer):
    frame = pd.DataFrame({"Label": ["mocha", None], "Definition": [None, "x"], "stock": [3, 4]})
    assert placer.place(frame.assign(synonyms=[["a", "b"], []]))[0].term.synonyms == ("a", "b")
    mocha, unlabelled = placer.place(frame)
    assert mocha.candidates == placer.place("mocha")[0].candidates
    assert (mocha.term.extra, unlabelled.status) == ({"stock": 3}, "error")


def test_save_writes_json_lines(placer, tmp_path):
    save(placer.place([Term("mocha", extra={"by": "bar"}), ""]), tmp_path / "out.jsonl")
    valid, invalid = map(json.loads, (tmp_path / "out.jsonl").read_text("utf-8").splitlines())
    assert valid["extra"] == {"by": "bar"} and valid["candidates"][0]["path"][0] == "drink"
    assert (invalid["status"], invalid["candidates"]) == ("error", [])


def test_save_escapes_formula_text(placer, tmp_path):
    placements = placer.place([Term(f, f, (f,), f, {"=head": f, "n": -5}) for f in FORMULAS])
    save(placements, tmp_path / "out.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active)
    assert [row[1].value for row in rows[1:]] == FORMULAS
    assert {cell.data_type for row in rows for cell in row} <= {"s", "n"}
    save(placements, tmp_path / "out.csv")
    cells = {
        cell
        for row in csv.reader((tmp_path / "out.csv").read_text("utf-8").splitlines())
        for cell in row
    }
    assert {cell for cell in cells if cell.startswith(("=", "+", "-", "@"))} == {"-5"}


@given(
    st.lists(st.tuples(label_texts, label_texts), min_size=1, max_size=4),
    st.sampled_from(["csv", "tsv", "xlsx"]),
)
def test_saved_sheet_round_trips_as_terms(tmp_path_factory, pairs, suffix):
    path = tmp_path_factory.mktemp("sheet") / f"out.{suffix}"
    terms = [Term(label, note, extra={"status": note}) for label, note in pairs]
    save([Placement("id", term, "review") for term in terms], path)
    loaded_fields = [(t.label, t.definition, t.extra["status"]) for t in read_terms(path)]
    assert loaded_fields == [(label, note, note) for label, note in pairs]


def test_failed_write_preserves_existing_file(write_file):
    path = write_file("out.csv", "old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "old"
    with pytest.raises(InputError, match="cannot be written"):
        save([], path / "below.csv")
