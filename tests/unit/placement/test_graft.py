import csv
import json
import random

import pandas as pd
import pytest

import taxograft
from taxograft import Placer, Query, Term
from taxograft.formats.terms import open_terms
from taxograft.placement import streaming
from tests.support.llm_server import ScriptedModel

SHOP_PATHS = """
Furniture > Sofas, Beds, Dining Tables, Wardrobes, Armchairs
Kitchen > Cutlery > Forks, Knives, Spoons
Kitchen > Cookware > Frying Pans, Saucepans
Sports > Cycling > Helmets, Bicycle Parts > Pedals, Saddles
Sports > Tennis > Rackets, Tennis Balls
Clothing > Shirts, Trousers, Jackets
"""
SUPPLIER_ROWS = [
    ("s1", "Bike Components", ""),
    ("s2", "Forks", "s1"),
    ("s3", "Pedals", "s1"),
    ("s4", "Brakes", "s1"),
    ("s5", "Hydraulic", "s4"),
    ("s6", "Living Room Furniture", ""),
    ("s7", "Couches", "s6"),
    ("s8", "Armchairs", "s6"),
    ("s9", "Corner", "s7"),
]
SUPPLIER_TERMS = [Term(label, id=id, extra={"parent": p}) for id, label, p in SUPPLIER_ROWS]


@pytest.fixture(scope="module")
def shop_path(tmp_path_factory):
    paths = []
    for line in SHOP_PATHS.strip().splitlines():
        prefix = ""
        for labels in line.split(" > "):
            paths += [prefix + label for label in labels.split(", ")]
            prefix = f"{paths[-1]} > "
    path = tmp_path_factory.mktemp("shop") / "shop.txt"
    path.write_text("\n".join(dict.fromkeys(paths)) + "\n")
    return path


@pytest.fixture(scope="module")
def shop_placer(shop_path, encoder):
    return Placer(taxograft.load(shop_path), encoder=encoder)


@pytest.fixture(scope="module")
def placements(shop_placer):
    return {placement.label: placement for placement in shop_placer.place(SUPPLIER_TERMS)}


def test_homonym_under_another_parent_is_new(shop_placer, placements):
    assert shop_placer.place("Forks")[0].status == "exists"
    forks = placements["Forks"]
    assert forks.status in ("confident", "review")
    assert [namesake.path for namesake in forks.namesakes] == [("Kitchen", "Cutlery", "Forks")]
    assert forks.candidates[0].path[:2] == ("Sports", "Cycling")


@pytest.mark.parametrize(
    ("label", "expected_match"),
    [("Couches", "Sofas"), ("Pedals", "Pedals"), ("Armchairs", "Armchairs")],
)
def test_duplicate_is_matched(placements, label, expected_match):
    assert [match.label for match in placements[label].matches] == [expected_match]


def test_link_to_a_new_term_is_kept(placements):
    parent = placements["Hydraulic"].candidates[0]
    assert (parent.id, parent.reason) == ("s4", 'also a new term; listed under "Brakes"')


def test_child_of_a_duplicate_goes_under_its_concept(placements):
    assert placements["Corner"].candidates[0].path == ("Furniture", "Sofas")


def test_row_order_has_no_effect(shop_placer, placements):
    for placement in shop_placer.place(
        random.Random(0).sample(SUPPLIER_TERMS, len(SUPPLIER_TERMS))
    ):
        expected = placements[placement.label]
        assert (placement.status, placement.candidates[0].id) == (
            expected.status,
            expected.candidates[0].id,
        )


def test_path_is_context_for_a_single_term(shop_placer):
    paths = ["Bikes > Bike Components", "Tableware > Cutlery"]
    terms = [Term("Forks", id=path, extra={"path": path}) for path in paths]
    separate = [shop_placer.place(term)[0] for term in terms]
    assert [placement.status == "exists" for placement in separate] == [False, True]
    assert shop_placer.place(terms, nest=False) == list(shop_placer.stream(terms)) == separate


def test_terms_with_one_label_keep_their_own_parents(shop_placer):
    rows = [("a", "Golf", ""), ("b", "Extras", "a"), ("c", "Fishing", ""), ("d", "Extras", "c")]
    results = shop_placer.place(Term(label, id=id, extra={"parent": p}) for id, label, p in rows)
    assert [results[index].candidates[0].id for index in (1, 3)] == ["a", "c"]


def test_every_stated_link_of_a_term_is_kept(shop_placer):
    rows = [("a", "Golf", ""), ("b", "Footwear", ""), ("c", "Golf Shoes", "a|b")]
    shoes = shop_placer.place(Term(label, id=id, extra={"parent": p}) for id, label, p in rows)[2]
    assert [c.id for c in (shoes.candidates[0], *shoes.further_parents)] == ["a", "b"]


@pytest.mark.parametrize("reference", ["D44", "cocktail", "alcoholic drink > cocktail"])
def test_proposed_parent_decides_an_unknown_name(placer, reference):
    assert placer.place("Zorblat")[0].candidates[0].id != "D44"
    [placement] = placer.place(Term("Zorblat", extra={"proposed parent": reference}))
    assert placement.candidates[0].id == "D44"


@pytest.mark.parametrize("category", ["high priority", "spring sale"])
@pytest.mark.parametrize("nest", [True, False])
def test_name_that_is_no_category_is_ignored(placer, category, nest):
    labels = ["latte", "Merlot", "pear juice"]
    results = placer.place(
        [Term(label, extra={"category": category}) for label in labels], nest=nest
    )
    for result, expected in zip(results, placer.place(labels, nest=nest), strict=True):
        assert (result.status, result.candidates) == (expected.status, expected.candidates)


def test_parent_that_is_not_valid_unicode_is_read(placer):
    [placement] = placer.place(Term("pear juice", extra={"parent": "fruit \ud800 juices"}))
    assert placement.candidates[0].id == "D24"


def test_wrong_proposal_is_listed_but_not_confident(placer):
    term = Term("Pinot Noir", "A light red wine from Burgundy.", extra={"parent": "D17"})
    [placement] = placer.place(term, top=2)
    assert {candidate.id for candidate in placement.candidates} == {"D37", "D17"}
    assert placement.status == "review" or placement.candidates[0].id == "D37"


def test_existing_name_with_a_proposal_is_still_a_duplicate(placer):
    terms = [Term("cappuccino", extra={"parent": id}) for id in ("D06", "D02", "D03")]
    assert [p.matches[0].id for p in placer.place(terms, nest=False)] == ["D07"] * 3


def test_supplier_ids_that_the_taxonomy_uses_are_replaced(placer):
    terms = [Term("smoothie", id="D05"), Term("mango blast", id="D06", extra={"parent": "D05"})]
    parent, child = placer.place(terms)
    assert child.candidates[0].id == parent.id
    assert parent.id not in placer.taxonomy
    assert parent.term.extra["id (input)"] == "D05"


@pytest.mark.parametrize("column", ["parent", "parents", "path", "proposed parent"])
def test_evaluation_never_sees_a_stated_parent(drinks_taxonomy, encoder, column):
    def evaluate_terms(has_column):
        terms = [Term(label, extra={column: "cocktail"} if has_column else {}) for label in "XY"]
        # The nested query makes the evaluation place the terms as one batch.
        queries = [Query(Term("Z", id="z"), "D44"), Query(Term("W"), "z")]
        queries += [Query(term, "D44") for term in terms]
        return taxograft.evaluate(drinks_taxonomy, test=queries, encoder=encoder).to_dict()

    assert evaluate_terms(True) == evaluate_terms(False)


def test_queries_have_no_stated_parent(drinks_taxonomy, write_file):
    path = write_file("test.csv", "label,parents,parent name,path,note\nnegroni,D44,a,b > c,d\n")
    [query] = taxograft.read_queries(path, drinks_taxonomy)
    assert (query.parents, query.term.extra) == (("D44",), {"note": "d"})


def test_llm_is_told_the_stated_ancestors_only(build_llm_placer, llm_server):
    extra = {"path": "Bar > Mixed Drinks", "price": "secret"}
    build_llm_placer().place(Term("Zorblat", extra=extra))
    prompts = json.dumps(llm_server.bodies)
    assert "lists it under Bar > Mixed Drinks" in prompts
    assert "secret" not in prompts


def test_placed_supplier_list_is_applied(shop_path, run_command, write_file, tmp_path):
    write_file("supplier.csv", "id,label,parent\n" + "\n".join(map(",".join, SUPPLIER_ROWS)))
    assert run_command("place", shop_path, "supplier.csv", "-o", "placed.csv").returncode == 0
    with (tmp_path / "placed.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [r | {"action": "add" * (r["status"] != "exists")} for r in csv.DictReader(file)]
    with (tmp_path / "marked.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    result = run_command("apply", shop_path, "marked.csv", "-o", "new.txt")
    assert result.returncode == 0, result.stderr
    lines = (tmp_path / "new.txt").read_text().splitlines()
    assert "Furniture > Sofas > Corner" in lines
    assert any(line.endswith("> Brakes > Hydraulic") for line in lines)
    assert [line.split(" > ")[0] for line in lines if line.endswith("Forks")] == [
        "Kitchen",
        "Sports",
    ]


# The taxonomy of drinks uses the id D02 for coffee.
CONFLICTING_LIST = "id,label,parent\nS1,Mate,\nS2,Cocoa,S1\nD02,Oolong,S1\nS3,Dark,D02\n"


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl"])
def test_output_with_released_ids_is_valid_input(suffix, placer, write_file, tmp_path):
    placements = placer.place(taxograft.read_terms(write_file("terms.csv", CONFLICTING_LIST)))
    taxograft.save(placements, path := tmp_path / f"placed{suffix}")
    repeated = placer.place(taxograft.read_terms(path))
    assert [p.candidates for p in repeated] == [p.candidates for p in placements]


def test_selected_output_columns_are_not_context(placer):
    frame = taxograft.to_frame(placer.place("mocha"))
    [placement] = placer.place(frame[["label", "status", "parents", "confidence", "path"]])
    assert placement.candidates == placer.place("mocha")[0].candidates


def test_released_id_keeps_the_index_of_a_frame(placer, write_file):
    frame = pd.read_csv(write_file("terms.csv", CONFLICTING_LIST)).set_axis([*"wxyz"])
    result = taxograft.to_frame(placer.place(frame))
    assert list(result.index) == [*"wxyz"]
    assert list(result.loc["y", ["id", "id (input)"]]) == ["new:1", "D02"]


def test_streamed_supplier_ids_never_name_concepts(placer, write_file, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_SIZE", 2)
    with open_terms(write_file("terms.csv", CONFLICTING_LIST)) as terms:
        streaming.place_file(placer, terms, streamed_path := tmp_path / "streamed.csv", 5)
        placements = placer.place(terms, nest=False)
    assert [p.id for p in placements] == ["S1", "S2", "new:1", "S3"]
    assert placements[-1].candidates == placer.place("Dark")[0].candidates
    taxograft.save(placements, saved_path := tmp_path / "saved.csv")
    assert streamed_path.read_bytes() == saved_path.read_bytes()


def test_apply_omits_the_id_and_position_in_the_source(write_file):
    header = "code,label,parent code,id,path,Level 1,stock"
    path = write_file("shop.csv", f"{header}\nA,Sports,,,,,\nB,Cycling,A,,,,\n")
    row = {"id": "C", "label": "Forks", "parents": "B", "path": "Sports > Cycling", "stock": 4}
    row |= {"id (input)": "7", "path (input)": "Bikes > Forks", "Level 1": "Bikes"}
    assert taxograft.apply(path, [row]).content.decode().splitlines()[-1] == "C,Forks,B,,,,4"


def test_llm_keeps_the_links_among_new_terms(build_llm_placer, llm_server, drinks_taxonomy):
    rows = [("Oolong", "tea"), ("Samplers", "tea"), ("Dark", "Oolong|Samplers")]
    answers = {"Oolong": "Dark", "Samplers": "tea", "Dark": "coffee"}
    llm_server.respond = ScriptedModel(drinks_taxonomy, answers)
    terms = [Term(label, extra={"parent": parent}) for label, parent in rows]
    oolong, samplers, dark = build_llm_placer().place(terms)
    assert (dark.status, dark.candidates[0].id) == ("review", oolong.id)
    assert [parent.id for parent in dark.further_parents] == [samplers.id]
