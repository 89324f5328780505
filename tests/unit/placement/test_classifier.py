import csv
import json
from dataclasses import replace

import pandas as pd
import pytest

import taxograft
from taxograft import Classifier, Concept, DecisionError, InputError, Query, Taxonomy, Term
from taxograft.placement.dask_backend import load_job_bundle, write_job_bundle
from taxograft.placement.streaming import PlacementJob
from tests.support.llm_server import ScriptedModel
from tests.support.paths import REPOSITORY_ROOT

TENT, STOVE, KETTLE = (
    "Camping > Tents > Dome Tents",
    "Camping > Cooking > Stoves",
    "Camping > Cooking > Kettles",
)
HELMET, GLOVES = "Cycling > Clothing > Helmets", "Cycling > Clothing > Gloves"
CATEGORY_BY_TITLE = {
    "Nordkapp TX-400 2-Person Dome Tent with Carry Bag, Green": TENT,
    "Brenna GS20 Portable Gas Stove 2,800W for Tents": STOVE,
    "VELORA Aero MIPS Bike Helmet - Matte Black (54-58cm)": HELMET,
    "Whistling Tea Kettle 1.5L Stainless": KETTLE,
    "Gloves": GLOVES,
}
# The product lines say nothing about the categories, so only examples can teach them.
EXAMPLES = [
    Query(Term(f"{line} {variant}"), category)
    for line, category in {"Zorvik": KETTLE, "Malumo": GLOVES, "Quenta": TENT}.items()
    for variant in ("Classic", "Pro Blue", "Lite", "Max")
]


@pytest.fixture(scope="module")
def shop():
    return taxograft.load(REPOSITORY_ROOT / "examples" / "shop.txt")


@pytest.fixture(scope="module")
def classifier(shop, isolated_cache):
    return Classifier(shop)


@pytest.fixture(scope="module")
def trained_classifier(shop, isolated_cache):
    return Classifier(shop, examples=EXAMPLES)


def get_best_ids(placements):
    return [placement.candidates[0].id for placement in placements]


def test_noisy_titles_are_filed_under_leaves(classifier, shop):
    placements = classifier.classify(list(CATEGORY_BY_TITLE))
    assert get_best_ids(placements) == list(CATEGORY_BY_TITLE.values())
    assert {placement.status for placement in placements} <= {"confident", "review"}
    assert not any(shop.children(c.id) for p in placements for c in p.candidates)
    assert not any(p.matches or p.namesakes or p.children for p in placements)


def test_long_html_description_is_used(classifier):
    description = "<style>p {color: red}</style><p>A <b>kettle</b> for boiling water.</p>"
    item = Term("Zorvik Z-200", description + "<li>Free&nbsp;shipping</li>" * 5000)
    assert get_best_ids(classifier.classify([item])) == [KETTLE]


@pytest.mark.parametrize("name", ["classifier", "trained_classifier"])
def test_result_does_not_depend_on_batch(request, name):
    classifier = request.getfixturevalue(name)
    items = [Term(title, id=title) for title in [*CATEGORY_BY_TITLE, "Zorvik", "the", "4711"]]
    expected = [classifier.classify(item)[0] for item in items]
    assert classifier.classify(items * 12) == expected * 12
    assert list(classifier.stream(iter(items))) == expected


def test_invalid_and_unrelated_items_get_their_statuses(classifier):
    placements = classifier.classify(["", "???", "quarterly tax litigation", "Dome tent"])
    assert [p.status for p in placements[:3]] == ["error", "error", "no_fit"]
    assert get_best_ids(placements[3:]) == [TENT]


def test_inner_option_admits_categories_with_children(shop):
    placements = Classifier(shop, inner=True).classify(["Tents", "Dome tent, green"], top=20)
    assert get_best_ids(placements) == ["Camping > Tents", TENT]
    assert len(placements[0].candidates) == len(shop)


def test_single_category_is_the_only_candidate():
    placements = Classifier(Taxonomy([Concept("a", "Tents")])).classify("Dome tent")
    assert [c.id for c in placements[0].candidates] == ["a"]


def test_examples_teach_product_lines(trained_classifier, shop):
    placements = trained_classifier.classify(["Zorvik Mini", "Malumo XL", "Quenta Sport"])
    assert get_best_ids(placements) == [KETTLE, GLOVES, TENT]
    assert 'resembles the example "Zorvik' in placements[0].candidates[0].reason
    assert get_best_ids(trained_classifier.classify("Aero bike helmet")) == [HELMET]
    reordered = Classifier(shop, examples=EXAMPLES[::-1])
    assert reordered.classify([p.label for p in placements]) == placements


def test_example_makes_its_inner_category_a_candidate(shop):
    classifier = Classifier(shop, examples=[{"title": "Titanium spork", "category": "Cooking"}])
    assert get_best_ids(classifier.classify("Titanium spork, folding")) == ["Camping > Cooking"]


def test_saved_model_and_cluster_bundle_reproduce_results(trained_classifier, shop, tmp_path):
    items = [Term(title, id=title) for title in ("Zorvik Mini", "Gloves")]
    job = PlacementJob(trained_classifier, 3, ".jsonl")
    for name, path in write_job_bundle(job, tmp_path).items():
        if not (destination := tmp_path / name).exists():
            destination.parent.mkdir(exist_ok=True)
            destination.symlink_to(path)
    assert load_job_bundle(tmp_path)(items) == job(items)
    loaded = Classifier(shop, model=tmp_path / "model")
    assert loaded.classify(items) == trained_classifier.classify(items)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "SKU,Product Name,Category,Description\n7,Tea kettle,Old,Boils.\n"),
        ("a.txt", "SKU,Title,Category,Description\n7,Tea kettle,Old,Boils.\n"),
        ("a.tsv", "SKU\tTitle\tCategory\tBody (HTML)\n7\tTea kettle\tOld\tBoils.\n"),
        ("a.jsonl", '{"SKU":"7","product_name":"Tea kettle","Category":"Old","text":"Boils."}\n'),
    ],
)
def test_item_headings_are_recognized(write_file, name, content):
    expected = Term("Tea kettle", "Boils.", extra={"SKU": "7", "Category": "Old"})
    assert taxograft.read_items(write_file(name, content)) == [expected]


def test_data_frame_keeps_its_index(classifier):
    frame = pd.DataFrame({"product name": ["Tea kettle"], "category id": [3]}, index=["x"])
    result = taxograft.to_frame(classifier.classify(frame))
    assert result.loc["x", "parents"] == KETTLE


@pytest.mark.parametrize("heading", ["category", "Parent", "parents", "Category ID"])
def test_example_categories_are_labels_or_paths(shop, write_file, caplog, heading):
    rows = "Pot,kettles\nLid,Clothing > Helmets\nOar,Boats\nBlank,\n"
    queries = taxograft.read_examples(write_file("e.csv", f"name,{heading}\n{rows}"), shop)
    assert [(q.term.label, q.parents) for q in queries] == [("Pot", (KETTLE,)), ("Lid", (HELMET,))]
    assert "skipping 2 item(s)" in caplog.text
    assert "'Oar' on line 4" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [("title,price\nPot,3\n", "no usable header"), ("title,category\nOar,Boats\n", "no item has")],
)
def test_unusable_examples_are_rejected(shop, write_file, content, message):
    with pytest.raises(InputError, match=message):
        Classifier(shop, examples=write_file("e.csv", content))


def test_reviewed_sheet_gives_accepted_and_corrected_rows(classifier, shop, tmp_path):
    path = tmp_path / "reviewed.csv"
    taxograft.save(classifier.classify(list(CATEGORY_BY_TITLE)), path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    rows[0]["action"], rows[3]["action"] = "yes", "reject"
    rows[1] |= {"action": "add", "parents": GLOVES}
    rows[2] |= {"action": "add", "parent label": "Stoves"}
    pd.DataFrame(rows).to_csv(path, index=False)
    queries = taxograft.read_examples(path, shop)
    assert [query.parents for query in queries] == [(TENT,), (GLOVES,), (STOVE,)]


def test_apply_refuses_accepted_items(classifier, tmp_path):
    placements = classifier.classify("Tea kettle")
    records_path, sheet_path = tmp_path / "a.jsonl", tmp_path / "a.csv"
    records_path.write_text(json.dumps(placements[0].to_dict() | {"action": "add"}))
    taxograft.to_frame(placements).drop(columns="action").to_csv(sheet_path, index=False)
    for path in (records_path, sheet_path):
        with pytest.raises(DecisionError, match="an item from classify"):
            taxograft.read_decisions(path)


def test_llm_answers_are_restricted_to_categories_that_take_items(shop, llm_server):
    answers = {
        "Zorvik Mini": "Kettles",
        "Gloves": {"parents": {"@Gloves": 0.9}, "same_as": [{"id": "@Gloves", "p": 0.99}]},
        "Aero helmet": {"parents": {"@Clothing": 0.9, "top": 0.1}},
    }
    llm_server.respond = ScriptedModel(shop, answers)
    classifier = Classifier(shop, llm=taxograft.LlmSettings(llm_server.model, llm_server.url))
    items = [Term(title, "<p>In stock</p>", extra={"cost": "secret"}) for title in answers]
    placements = classifier.classify(items, top=16)
    assert get_best_ids(placements) == [KETTLE, GLOVES, HELMET]
    assert placements[0].candidates[0].reason == "item: LLM: a kind of Kettles"
    assert not any(p.matches for p in placements)
    assert all(c.id and not shop.children(c.id) for p in placements for c in p.candidates)
    [messages] = [b["messages"] for b in llm_server.bodies if "Zorvik" in str(b)]
    assert messages[0]["content"].startswith("You file items")
    assert "[definition: In stock]" in messages[1]["content"]
    assert "secret" not in str(messages)


def test_evaluate_leaves_test_items_out_of_examples(shop, caplog):
    test = [EXAMPLES[0], replace(EXAMPLES[0], term=Term("Gloves"), parents=GLOVES)]
    result = taxograft.evaluate(shop, test=test, classify=True, examples=EXAMPLES)
    assert (result.method, result.scores.h1) == ("classifier", 100)
    assert "Leaving out 1 example(s)" in caplog.text
