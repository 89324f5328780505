"""The review session without HTTP: decisions, the store, changed input files and saving."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import taxograft
from taxograft import Decision, InputError, TaxograftError, Term
from taxograft.review.choices import ReviewChoice
from taxograft.review.entries import StaleStateError
from taxograft.review.finish import ReviewFinalizer
from taxograft.review.store import ReviewStore, get_default_store_path
from taxograft.web.review import views
from taxograft.web.review.concept_views import serialize_concept_list, serialize_position
from tests.support.paths import FORMAT_1_DIRECTORY
from tests.support.review_driver import ReviewDriver, append_text, replace_text

TERMS_CSV = """label,definition,references
oolong tea,A tea made from partly oxidised leaves.,PMID:1
tieguanyin,An oolong tea from Fujian with an orchid scent.,
rum,A spirit distilled from sugar cane.,
soda,,
espresso martini,A cocktail of vodka and espresso.,
"""
FRUITS = ["pear", "plum", "lemon", "lime", "melon", "fig", "date", "guava", "papaya", "apricot"]
OOLONG_ID, TIEGUANYIN_ID, RUM_ID, SODA_ID, MARTINI_ID = (f"new:{n}" for n in range(1, 6))


@pytest.fixture
def driver(write_file, drinks_path, encoder):
    """A driver for a review of the drinks taxonomy with the default method, not yet started."""
    taxonomy_path = write_file("drinks.csv", drinks_path.read_bytes())
    terms_path = write_file("terms.csv", TERMS_CSV)
    driver = ReviewDriver(taxonomy_path, terms_path, placer_options={"encoder": encoder})
    with closing(driver):
        yield driver


def get_parent_labels(taxonomy, label):
    (concept_id,) = taxonomy.named(label)
    return [taxonomy[parent_id].label for parent_id in taxonomy[concept_id].parents]


def get_option_ids(driver, entry_id):
    return [option["id"] for option in driver.get_entry_detail(entry_id)["options"]]


def get_queue_rows(driver):
    return views.serialize_changes(driver.session, "", 0)["rows"]


def test_queued_term_is_candidate_parent_until_rejected(driver):
    detail = driver.start_session().get_entry_detail(TIEGUANYIN_ID)
    assert detail["awaited"]["id"] == detail["parent"] == OOLONG_ID
    assert detail["path"] == ["drink", "tea", "oolong tea"] and detail["options"][0]["queued"]
    for query, parent_id in [("ool", None), ("", "D13")]:
        concepts = serialize_concept_list(driver.session, query, parent_id)["found"]
        assert (concepts[-1]["id"], concepts[-1]["size"]) == (OOLONG_ID, 1)
    step = driver.decide_entry(OOLONG_ID, "add", "D01")
    detail = driver.get_entry_detail(TIEGUANYIN_ID)
    assert (detail["path"], detail["awaited"]) == (["drink", "oolong tea"], None)
    driver.session.undo_step(step)
    driver.decide_entry(OOLONG_ID, "reject")
    assert OOLONG_ID not in get_option_ids(driver, TIEGUANYIN_ID)


def test_stated_hierarchy_outlasts_decisions(driver):
    rows = ["1,Bar Snacks,", "2,Zorblat,1", "3,Hot Drinks,", "4,Coffees,3", "5,Quux,4"]
    driver.terms_path.write_text("id,label,parent\n" + "\n".join(rows))
    driver.start_session().decide_entry("new:3", "add", "D01")
    assert [get_option_ids(driver, id)[0] for id in ("new:2", "new:5")] == ["new:1", "D02"]


def test_placer_gets_own_ids_and_further_columns(driver, monkeypatch):
    def record_terms(placer, terms, *arguments, **options):
        batches.append(terms)
        return place(placer, terms, *arguments, **options)

    batches, place = [], taxograft.Placer.place
    monkeypatch.setattr(taxograft.Placer, "place", record_terms)
    header, oolong, tieguanyin, *_ = TERMS_CSV.splitlines()
    driver.terms_path.write_text(f"id,{header},parent\nX1,{oolong},\nX2,{tieguanyin},X1\n")
    assert driver.start_session().get_detail("tieguanyin")["parent"] == OOLONG_ID
    assert [(t.id, t.extra.get("parent")) for t in batches[0]] == [("X1", None), ("X2", "X1")]


def test_term_under_queued_parent_is_saved_only_after_that_parent(driver):
    driver.start_session().decide_entry(TIEGUANYIN_ID, "add", OOLONG_ID, child_ids=["D18"])
    driver.decide_entry(MARTINI_ID, "add", TIEGUANYIN_ID)
    session = driver.start_session().session
    detail = driver.get_entry_detail(MARTINI_ID)
    assert (detail["waiting"], detail["conflicts"]) == (True, [])
    assert detail["path"] == ["drink", "tea", "oolong tea", "tieguanyin"]
    assert (driver.get_preview()["held"], driver.get_preview()["diff"]) == (2, [])
    for parent_ids in ([MARTINI_ID], ["D18"], [TIEGUANYIN_ID, RUM_ID]):
        with pytest.raises(TaxograftError, match="under itself"):
            driver.decide_entry(OOLONG_ID, "add", *parent_ids)
    session.undo_step(driver.decide_entry(OOLONG_ID, "add", "D13"))
    clock = session.clock
    driver.decide_entry(OOLONG_ID, "add", "D01")
    assert MARTINI_ID in session.get_changed_ids(clock)
    driver.save_changes()
    path = driver.load_target().get_label_path(driver.get_saved_ids()["espresso martini"])
    assert path == ("drink", "oolong tea", "tieguanyin", "espresso martini")


def test_waiting_term_follows_decision_about_its_parent(driver):
    driver.start_session().decide_entry(TIEGUANYIN_ID, "add", OOLONG_ID)
    step = driver.decide_entry(OOLONG_ID, "reject")
    assert driver.get_state("tieguanyin") == "open"
    driver.session.undo_step(step)
    assert driver.get_detail("tieguanyin")["waiting"]
    driver.decide_entry(OOLONG_ID, "synonym", "D13")
    driver.save_changes()
    assert get_parent_labels(driver.load_target(), "tieguanyin") == ["tea"]


@pytest.mark.parametrize("terms_text", [TERMS_CSV, "label,parent\noolong tea,\nx1,oolong tea\n"])
def test_proposed_parent_is_replaced_by_concept_that_it_is_synonym_of(driver, terms_text):
    driver.terms_path.write_text(terms_text, "utf-8")
    driver.start_session().decide_term("oolong tea", "synonym", "herbal infusion")
    option_ids = get_option_ids(driver, "new:2")
    assert option_ids[0] == driver.get_saved_ids()["herbal infusion"]
    assert len(set(option_ids)) == len(option_ids)
    assert driver.get_entry_detail("new:2")["confidence"] > 0.5


def test_acceptance_updates_suggestions_of_undecided_terms(driver):
    dark_rum = Term("dark rum", "A rum aged in charred barrels.")
    _, dark_rum_id = driver.start_session().session.add_term(dark_rum)
    assert RUM_ID not in get_option_ids(driver, dark_rum_id)
    driver.decide_entry(RUM_ID, "add", "D41")
    assert RUM_ID in get_option_ids(driver, dark_rum_id)[:2]


def test_placing_entry_again_keeps_confidence_from_batch(driver, write_file):
    rows = [f"{name} fizz,A cocktail of gin and {name}.\n" for name in FRUITS]
    write_file("terms.csv", "label,definition\nrum,A spirit.\n" + "".join(rows))
    worker = driver.start_session().session.suggestion_worker
    ids = [driver.find_entry(f"{name} fizz").id for name in FRUITS]
    limits = [worker.get_suggestion(id).candidates[0] for id in ids]
    assert all("a grouping concept may be missing" in limit.reason for limit in limits)
    driver.decide_term("rum", "add", "spirit")
    driver.get_detail("rum")  # Waits for the suggestions.
    for id, limit in zip(ids, limits, strict=True):
        first = worker.get_suggestion(id).candidates[0]
        assert "grouping" not in first.reason and first.id == limit.id
        assert first.confidence <= limit.confidence


def test_save_matches_apply_and_is_repeatable(driver):
    driver.start_session().decide_entry(OOLONG_ID, "add", "D13", child_ids=["D18"])
    driver.decide_entry(TIEGUANYIN_ID, "add", OOLONG_ID)
    driver.decide_entry(RUM_ID, "synonym", "D41")
    driver.decide_entry(SODA_ID, "reject")
    oolong, tieguanyin = map(driver.get_entry_detail, (OOLONG_ID, TIEGUANYIN_ID))
    decisions = [
        Decision("oolong tea", ("tea",), definition=oolong["definition"]),
        Decision("Assam", ("oolong tea",), "move"),
        Decision("tieguanyin", ("oolong tea",), definition=tieguanyin["definition"]),
        Decision("rum", ("spirit",), "synonym"),
    ]
    expected_content = taxograft.apply(driver.taxonomy_path, decisions).content
    assert b"PMID:1" in driver.build_download("table.csv")[1]
    driver.save_changes()
    assert driver.taxonomy_path.read_bytes() == expected_content

    driver.start_session()
    for detail in map(driver.get_entry_detail, (OOLONG_ID, TIEGUANYIN_ID, RUM_ID)):
        assert (detail["state"], detail["conflicts"]) == ("written", [])
    with pytest.raises(TaxograftError, match="in the file now"):
        driver.decide_entry(OOLONG_ID, "reject")
    driver.decide_entry(MARTINI_ID, "add", "D44", "D03")
    driver.save_changes()
    taxonomy = driver.load_target()
    assert len(taxonomy) == 49
    assert get_parent_labels(taxonomy, "espresso martini") == ["cocktail", "espresso drink"]


def test_save_writes_move_and_multiple_parents_to_path_list(driver, write_file):
    paths = "tea\ntea > green\ntea > green > sencha\ncoffee\n"
    driver.taxonomy_path = write_file("paths.txt", paths)
    driver.start_session().decide_entry(OOLONG_ID, "add", "tea", child_ids=["tea > green"])
    driver.decide_entry(MARTINI_ID, "add", "tea", "coffee")
    driver.save_changes()
    expected_ids = {"tea > oolong tea > green > sencha", "coffee > espresso martini"}
    assert expected_ids <= set(driver.load_target())
    for entry_id in (OOLONG_ID, MARTINI_ID):
        assert driver.get_entry_detail(entry_id)["state"] == "written"


def test_choice_that_invalidates_graph_is_rejected(driver):
    driver.start_session().decide_entry(OOLONG_ID, "add", "D13")
    driver.decide_entry(TIEGUANYIN_ID, "add", OOLONG_ID, child_ids=["D18"])
    for message, entry_id, action, parent_ids, child_ids in [
        ("under itself", OOLONG_ID, "add", [TIEGUANYIN_ID], []),
        ("under itself", RUM_ID, "add", ["D41"], ["D32"]),
        ("another place first", OOLONG_ID, "reject", [], []),
        ("is gone", RUM_ID, "add", ["new:99"], []),
        ("under itself", RUM_ID, "add", [RUM_ID], []),
        ("cannot be moved", RUM_ID, "move", ["D41"], []),
        ("being moved", RUM_ID, "add", ["D41"], ["D18"]),
        ("one other concept", RUM_ID, "synonym", [], []),
    ]:
        with pytest.raises(TaxograftError, match=message):
            driver.decide_entry(entry_id, action, *parent_ids, child_ids=child_ids)
    stored_entries = driver.session.store.load_entries()
    assert [entry.id for entry in stored_entries if entry.action] == [OOLONG_ID, TIEGUANYIN_ID]


def test_stale_choice_undo_and_save_change_nothing(driver):
    step = driver.start_session().decide_entry(RUM_ID, "add", "D41")
    stale_key = driver.get_preview()["key"]
    with pytest.raises(StaleStateError):
        driver.session.apply_choices(
            [ReviewChoice(SODA_ID, 0, "reject"), ReviewChoice(RUM_ID, 0, "reject")]
        )
    driver.decide_entry(RUM_ID, "add", "D32")
    with pytest.raises(StaleStateError):
        driver.session.undo_step(step)
    with pytest.raises(StaleStateError):
        driver.save_changes(stale_key)
    assert driver.get_entry_detail(SODA_ID)["state"] == "open"
    assert driver.get_entry_detail(RUM_ID)["parent"] == "D32"


@pytest.mark.parametrize(
    ("input_name", "old_text", "new_text", "expected_message"),
    [
        ("taxonomy", "D41,spirit,D32", "D41,hard liquor,D32", "renamed “hard liquor”"),
        ("taxonomy", "D41,spirit,D32", "D41,spirit,D01", "has been moved"),
        ("taxonomy", "D41", "D99", "no longer in the taxonomy"),
        ("taxonomy", "D45,martini", "D45,rum", "gained a concept with this name"),
        ("terms", "sugar cane", "molasses", "definition to “A spirit distilled from molasses”."),
        ("terms", "rum,A spirit", "cachaça,A spirit", "no longer in the term list"),
    ],
)
def test_input_change_after_decision_is_conflict(
    driver, input_name, old_text, new_text, expected_message
):
    driver.start_session().decide_entry(RUM_ID, "add", "D41")
    driver.decide_entry(MARTINI_ID, "add", RUM_ID)
    driver.decide_entry(OOLONG_ID, "add", "D13")
    path = driver.taxonomy_path if input_name == "taxonomy" else driver.terms_path
    replace_text(path, old_text, new_text)
    detail = driver.start_session().get_entry_detail(RUM_ID)
    (conflict,) = detail["conflicts"]
    assert expected_message in conflict and detail["state"] == "accepted"
    preview = driver.get_preview()
    assert (preview["held"], preview["counts"]["concepts"]) == (2, 1)
    driver.decide_entry(RUM_ID, "add", "D32")
    assert driver.get_preview()["held"] == 0


def test_decisions_match_terms_after_term_list_is_reordered(driver):
    driver.terms_path.write_text("label,definition\nport,A wine.\nport,A harbour.\nmead,\nale,\n")
    driver.start_session().decide_entry("new:1", "add", "D36")
    driver.terms_path.write_text("label,definition\nale,A beer.\nport,A harbour.\nport,A wine.\n")
    rows = get_queue_rows(driver.start_session())
    assert [(row["definition"], row["state"], row["conflicts"]) for row in rows] == [
        ("A beer.", "open", []),
        ("A harbour.", "open", []),
        ("A wine.", "accepted", []),
    ]


def test_omissions_of_export_are_reported_for_output_and_after_save(driver):
    expected_text = "no command for the references or contributor of “oolong tea”"
    driver.output_path = driver.taxonomy_path.with_suffix(".kgcl")
    driver.start_session().decide_entry(OOLONG_ID, "add", "D13")
    assert expected_text in "".join(driver.get_preview()["warnings"])
    driver.output_path = None
    driver.start_session().save_changes()
    (omission,) = ReviewFinalizer(driver.session).describe_download_omissions("kgcl.kgcl")
    assert expected_text in omission


def test_listed_id_in_use_is_refused_on_accept(driver):
    driver.terms_path.write_text("id,label\nD01,rum\n")
    with pytest.raises(TaxograftError, match="clashes with that of 'drink'"):
        driver.start_session().decide_term("rum", "add", "spirit")


def test_preview_error_identifies_unwritable_term(driver):
    driver.start_session().session.edit_term(RUM_ID, 0, Term("rum", id="D90"))
    driver.decide_entry(RUM_ID, "add", "D41")
    append_text(driver.taxonomy_path, "D90,mead,D32,,\n")
    preview = driver.get_preview()
    assert preview["term"] == RUM_ID and "clashes" in preview["error"]


def test_format_1_store_keeps_decisions_and_undo_steps(driver):
    with closing(sqlite3.connect(driver.store_path)) as database:
        database.executescript((FORMAT_1_DIRECTORY / "review.sql").read_text("utf-8"))
    rows = get_queue_rows(driver.start_session())
    assert [(row["label"], row["state"], row["conflicts"]) for row in rows] == [
        ("oolong tea", "accepted", []),
        ("Tieguanyin", "accepted", []),
        ("rum", "synonym", []),
        ("soda", "rejected", []),
        ("espresso martini", "skipped", []),
        ("café royal", "accepted", []),
    ]
    (last_step,) = driver.session.store.load_step_numbers(1)
    driver.session.undo_step(last_step)
    assert driver.get_entry_detail(MARTINI_ID)["state"] == "open"
    driver.save_changes()
    taxonomy = driver.load_target()
    assert get_parent_labels(taxonomy, "Assam") == ["oolong tea"]
    assert get_parent_labels(taxonomy, "iron goddess") == ["oolong tea"]
    assert get_parent_labels(taxonomy, "café royal") == ["coffee", "cocktail"]
    assert (taxonomy["T7"].label, taxonomy.named("rum")) == ("Tieguanyin", ["D41"])


def test_unusable_store_is_rejected_and_unmodified(tmp_path, drinks_path):
    newer_path, foreign_path, csv_path = (tmp_path / name for name in ("newer", "foreign", "csv"))
    with closing(ReviewStore(newer_path)), pytest.raises(InputError, match="running already"):
        ReviewStore(newer_path)
    for path, script in [
        (newer_path, "PRAGMA user_version = 4"),
        (foreign_path, "CREATE TABLE unrelated (x)"),
    ]:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(script)
    shutil.copy(drinks_path, csv_path)
    for path, message in [
        (newer_path, "newer Taxograft"),
        (foreign_path, "not a review store"),
        (csv_path, "cannot be used"),
    ]:
        original_content = path.read_bytes()
        with pytest.raises(InputError, match=message):
            ReviewStore(path)
        assert path.read_bytes() == original_content


def test_default_store_path_depends_on_resolved_input_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store_path = get_default_store_path("a.obo", "t.csv")
    assert store_path == get_default_store_path(str(tmp_path / "a.obo"), "./t.csv")
    assert store_path != get_default_store_path("b.obo", "t.csv")


def test_reverting_move_cannot_create_cycle(driver):
    driver.start_session().decide_entry(OOLONG_ID, "add", "D01", child_ids=["D14"])
    driver.decide_entry(RUM_ID, "add", "D14", child_ids=["D13"])
    with pytest.raises(TaxograftError, match="“green tea” under itself"):
        driver.decide_entry(OOLONG_ID, "reject")


def test_cited_siblings_are_listed_first(driver):
    driver.start_session().decide_entry(OOLONG_ID, "add", "D13")
    position = serialize_position(
        driver.session.build_proposal_tree(), "D13", "D14", cited_ids=["D17"]
    )
    labels = [sibling["label"] for sibling in position["siblings"]]
    assert labels[:2] == ["black tea", "oolong tea"] and "green tea" not in labels
