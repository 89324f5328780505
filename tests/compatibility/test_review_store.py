"""The review store's formats: every stored field, and the migrations from formats 1 and 2."""

import json
import sqlite3
from contextlib import closing
from dataclasses import fields
from pathlib import Path

import pytest

from taxograft import Concept, InputError, Term
from taxograft.review import records
from taxograft.review.entries import ConceptSnapshot, ReviewEntry
from taxograft.review.saves import ReviewSave, SavedTerm
from taxograft.review.store import ReviewStore, get_default_store_path
from tests.support.paths import FORMAT_1_DIRECTORY, FORMAT_2_DIRECTORY
from tests.support.review_driver import ReviewDriver, append_text, replace_text

CHISEL_ROW = "T09,chisel,T01,,A tool with a cutting edge at its tip.\n"


@pytest.fixture
def driver(write_file):
    """The format-1 review, in which only "chisel" has been saved."""
    paths = [
        write_file(f"{name}.csv", (FORMAT_1_DIRECTORY / f"review-complete-{name}.csv").read_bytes())
        for name in ("taxonomy", "terms")
    ]
    with closing(ReviewDriver(*paths)) as driver:
        with closing(sqlite3.connect(driver.store_path)) as database:
            database.executescript((FORMAT_1_DIRECTORY / "review-complete.sql").read_text("utf-8"))
        yield driver


def run_query(path, query):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(query).fetchall()


def test_store_reads_every_format_1_field(driver):
    with closing(ReviewStore(driver.store_path)) as store:
        entries = {entry.id: entry for entry in store.load_entries()}
        assert store.load_step_numbers(100) == list(range(1, 11))
        assert store.load_step(8) == {"new:10": None}
        assert list(store.load_step(7)) == ["new:6", "new:7"]
        previous_backsaw = store.load_step(10)["new:2"]
    backsaw = Term(
        "backsaw",
        "A saw with a rib along its back.",
        ("back saw", "rib saw"),
        "T40",
        {"references": "ISBN:2|ISBN:3", "relation": "is_a"},
    )
    snapshots = {
        "T02": ConceptSnapshot("saw", ("T01",)),
        "T05": ConceptSnapshot("tenon saw", ("T02",)),
    }
    assert previous_backsaw == ReviewEntry(
        "new:2", backsaw, backsaw, "add", ("T02",), {"T05": ("T02",)}, snapshots, (), 2
    )
    snapshots |= {
        "T01": ConceptSnapshot("tool", ()),
        "T08": ConceptSnapshot("pruning saw", ("T02", "T07")),
    }
    moves = {"T05": ("T02",), "T08": ("T02",)}
    assert entries["new:2"] == ReviewEntry(
        "new:2", backsaw, backsaw, "add", ("T02", "T01"), moves, snapshots, (), 10
    )
    expected_actions = ["add", "add", "add", "synonym", "add", "reject", "skip", "", "", "add"]
    assert [entry.action for entry in entries.values()] == expected_actions
    assert (entries["new:3"].term.label, entries["new:3"].listed_term.label) == ("dōzuki", "dozuki")
    assert entries["new:5"].namesakes == ("T06",)
    assert entries["new:9"].term.error.startswith("line 10: the row has more cells")
    assert (entries["new:10"].term.relation, entries["new:10"].listed_term) == ("is_a", None)


def test_entries_and_steps_are_encoded_with_format_1_keys(driver):
    for (text,) in run_query(driver.store_path, "SELECT record FROM entry"):
        assert records.encode_entry(records.decode_entry(text)) == text
    for (text,) in run_query(driver.store_path, "SELECT before FROM step"):
        assert records.encode_step(records.decode_step(text)) == text


@pytest.mark.parametrize(
    ("runtime_type", "record_type"),
    [
        (Term, records.TermRecordV1),
        (ConceptSnapshot, records.SnapshotRecordV1),
    ],
)
def test_each_runtime_field_has_stored_field(runtime_type, record_type):
    assert len(fields(runtime_type)) == len(record_type.model_fields)


def test_each_entry_field_has_stored_field():
    stored_keys = records.EntryRecordV1.model_fields | records.FindingRecordV3.model_fields
    assert len(fields(ReviewEntry)) == len(stored_keys)


def test_finding_is_encoded_with_format_3_keys():
    term_record = {"label": "saw", "definition": "", "synonyms": [], "id": "T02"}
    record = {
        "id": "new:1",
        "concept_id": "T02",
        "term": term_record | {"extra": {}, "error": "", "relation": ""},
        "action": "move",
        "parents": ["T01"],
        "moves": {"T02": ["T03"]},
        "seen": {"T01": {"label": "tool", "parents": []}},
        "version": 4,
    }
    term, snapshots = Term("saw", id="T02"), {"T01": ConceptSnapshot("tool", ())}
    entry = ReviewEntry(
        "new:1", term, None, "move", ("T01",), {"T02": ("T03",)}, snapshots, (), 4, "T02"
    )
    assert records.decode_entry(json.dumps(record)) == entry
    assert json.loads(records.encode_entry(entry)) == record


def test_format_2_store_keeps_decisions_saves_and_undo_steps(write_file):
    paths = [
        write_file(f"{name}.csv", (FORMAT_2_DIRECTORY / f"review-{name}.csv").read_bytes())
        for name in ("taxonomy", "terms")
    ]
    with closing(ReviewDriver(*paths)) as driver:
        with closing(sqlite3.connect(driver.store_path)) as database:
            database.executescript((FORMAT_2_DIRECTORY / "review.sql").read_text("utf-8"))
        tables = ("entry", "step", "save", "change_count", "download")
        original_rows = [run_query(driver.store_path, f"SELECT * FROM {t}") for t in tables]
        session = driver.start_session().session
        assert run_query(driver.store_path, "PRAGMA user_version") == [(3,)]
        assert [run_query(driver.store_path, f"SELECT * FROM {t}") for t in tables] == original_rows
        labels = ["chisel", "maul", "backsaw", "spoon", "rasp", "awl"]
        expected_states = ["written", "written", "accepted", "rejected", "skipped", "open"]
        assert [*map(driver.get_state, labels)] == expected_states
        assert driver.get_preview()["counts"] == {
            "concepts": 3,
            "synonyms": 0,
            "parents": 0,
            "moves": 1,
        }
        for step in reversed(session.store.load_step_numbers(6)):
            session.undo_step(step)
        assert b"create node T06 'chisel'" in driver.build_download("kgcl.kgcl")[1]


def test_save_is_encoded_with_format_2_keys():
    term_record = {
        "entry_id": "new:1",
        "version": 3,
        "concept_id": "T04",
        "label": "mallet",
        "parents": ["T03", "T07"],
        "definition": "A soft hammer.",
        "is_new": False,
        "added_synonyms": ["maul"],
        "added_parents": ["T07"],
        "namesakes": ["T05"],
    }
    record = {
        "terms": [term_record],
        "status": "complete",
        "output": "/data/out.csv",
        "digest_before": "a",
        "digest_after": "b",
        "input_digest": "c",
        "is_reproducible": True,
    }
    concept = Concept("T04", "mallet", ("T03", "T07"), (), "A soft hammer.")
    saved_term = SavedTerm("new:1", 3, concept, False, ("maul",), ("T07",), ("T05",))
    save = ReviewSave((saved_term,), "complete", "/data/out.csv", "a", "b", "c", True, 7)
    assert records.decode_save(7, json.dumps(record)) == save
    assert json.loads(records.encode_save(save)) == record


@pytest.mark.parametrize(
    ("old_text", "new_text"), [('"moves"', '"other":1,"moves"'), ('"seen":{},', "")]
)
def test_unknown_or_missing_key_is_rejected_before_migration(driver, old_text, new_text):
    query = f"UPDATE entry SET record = replace(record, '{old_text}', '{new_text}')"
    run_query(driver.store_path, query)
    original_content = driver.store_path.read_bytes()
    with pytest.raises(InputError, match="damaged"):
        driver.start_session()
    assert driver.store_path.read_bytes() == original_content


def test_default_store_filename_is_stable(monkeypatch):
    # This makes the hashed paths the same on every system.
    monkeypatch.setattr(Path, "resolve", Path.as_posix)
    path = get_default_store_path("/data/tools.csv", "/data/new tools.csv")
    assert path.name == "new tools-72ae802a2bf4.sqlite"


def test_migration_preserves_rows_and_does_not_duplicate_saved_term(driver):
    queries = ["SELECT * FROM entry", "SELECT * FROM step"]
    original_rows = [run_query(driver.store_path, query) for query in queries]
    assert driver.start_session().get_state("chisel") == "written"
    assert run_query(driver.store_path, "PRAGMA user_version") == [(3,)]
    assert [run_query(driver.store_path, query) for query in queries] == original_rows

    replace_text(driver.taxonomy_path, ",chisel,T01,", ",chisel,T03,")
    driver.start_session().session.undo_step(10)
    assert driver.decide_term("mortise chisel", "add", "chisel") == 12
    driver.save_changes()
    taxonomy = driver.load_target()
    assert len(taxonomy) == 13 and taxonomy.named("chisel") == ["T09"]
    assert taxonomy["T05"].parents == ("T40",) and taxonomy["T08"].parents == ("T02", "T07")
    assert taxonomy["T04"].synonyms == ("beetle", "maul")


def test_failed_migration_leaves_store_unmodified(driver, monkeypatch):
    def raise_disk_full(_):
        raise sqlite3.OperationalError("database or disk is full")

    original_content = driver.store_path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(records, "encode_save", raise_disk_full)
        with pytest.raises(InputError, match="disk is full"):
            driver.start_session()
    assert driver.store_path.read_bytes() == original_content
    assert driver.start_session().get_state("chisel") == "written"


def test_migration_finds_term_saved_to_output(driver, write_file):
    driver.output_path = write_file("output.csv", driver.taxonomy_path.read_bytes())
    replace_text(driver.taxonomy_path, CHISEL_ROW, "")
    append_text(driver.output_path, "T20,rasp,T01,,\n")
    assert driver.start_session().get_state("chisel") == "written"
    driver.save_changes()
    taxonomy = driver.load_target()
    assert (taxonomy.named("chisel"), taxonomy.named("rasp")) == (["T09"], ["T20"])
    assert len(taxonomy) == 14


@pytest.mark.parametrize(
    "row",
    [
        CHISEL_ROW.replace("chisel", "wood chisel"),
        CHISEL_ROW.replace("T01", "T03"),
        "T09,chisel,T01,,\n",
    ],
    ids=["renamed", "moved", "stub"],
)
def test_inexact_match_at_migration_is_conflict(driver, row):
    replace_text(driver.taxonomy_path, CHISEL_ROW, row)
    assert driver.start_session().get_state("chisel") == "conflict"
    driver.save_changes()
    assert driver.taxonomy_path.read_text("utf-8").count(CHISEL_ROW[3:]) == 0


def test_term_retired_before_migration_is_conflict(driver):
    header, *rows = driver.taxonomy_path.read_text("utf-8").splitlines()
    rows = [f"{row},false" for row in rows[:-1]] + ["T09,obsolete chisel,,,,true"]
    driver.taxonomy_path.write_text("\n".join([f"{header},obsolete", *rows, ""]), "utf-8")
    assert "T09, which is retired" in driver.start_session().get_detail("chisel")["conflicts"][0]
    driver.save_changes()
    assert not driver.load_target().named("chisel")
