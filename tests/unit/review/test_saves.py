"""Repeated saves of a review whose files change between saves."""

import csv
import io
import re
from contextlib import ExitStack, closing

import pytest

from taxograft import InputError, TaxograftError, Term
from taxograft.editing import Revision
from taxograft.review.entries import StaleStateError
from taxograft.review.session import ReviewChoice
from taxograft.review.store import ReviewStore
from tests.support.review_driver import ReviewDriver, append_text, replace_text

TERMS_CSV = """label,definition,references
fretsaw,A saw for curves.,ISBN:1
jigsaw,A powered fretsaw.,
mallet,,
"""
TAXONOMIES = {
    "ids.csv": "id,label,parents,synonyms,definition\n"
    "T01,tool,,,\nT02,saw,T01,,\nT03,hammer,T01,,\n",
    "ids.obo": "format-version: 1.2\n\n[Term]\nid: T:01\nname: tool\n\n"
    "[Term]\nid: T:02\nname: saw\nis_a: T:01\n\n[Term]\nid: T:03\nname: hammer\nis_a: T:01\n",
    "labels.csv": "label,parent,definition\ntool,,\nsaw,tool,\nhammer,tool,\n",
    "paths.txt": "tool\ntool > saw\ntool > hammer\n",
    "codes.csv": "code,label\n1,tool\n1.1,saw\n1.2,hammer\n",
}
FRETSAW_ROW = "T04,fretsaw,T02,,A saw for curves.\n"


@pytest.fixture
def start_review(write_file, tmp_path):
    def start_review(
        filename="ids.csv",
        output_name=None,
        terms=TERMS_CSV,
        terms_name="terms.csv",
        **read_options,
    ):
        taxonomy_path, terms_path = tmp_path / filename, write_file(terms_name, terms)
        if not taxonomy_path.exists():
            write_file(filename, TAXONOMIES[filename])
        output_path = output_name and tmp_path / output_name
        driver = ReviewDriver(taxonomy_path, terms_path, output_path, **read_options)
        return stack.enter_context(closing(driver)).start_session()

    with ExitStack() as stack:
        yield start_review


def save_term(driver, label="fretsaw", parent="saw"):
    driver.decide_term(label, "add", parent)
    driver.save_changes()
    return driver


def delete_concept(path, label):
    pattern = r"\n\[Term\]\n.*\nname: {}\n(?:.+\n)*" if path.suffix == ".obo" else r".*{}.*\n"
    replace_text(path, re.search(pattern.format(label), path.read_text("utf-8"))[0], "")


@pytest.mark.parametrize("filename", TAXONOMIES)
@pytest.mark.parametrize("has_output", [False, True])
@pytest.mark.parametrize("edit", ["rename", "delete"])
def test_save_preserves_external_edit_of_saved_term(start_review, filename, has_output, edit):
    driver = save_term(start_review(filename, f"output-{filename}" if has_output else None))
    target_path, expected_ids = driver.target_path, driver.get_saved_ids()
    fretsaw_id = expected_ids.pop("fretsaw")
    if edit == "rename":
        replace_text(target_path, "fretsaw", "scroll saw")
        expected_ids["scroll saw"] = fretsaw_id.replace("fretsaw", "scroll saw")
    else:
        delete_concept(target_path, "fretsaw")
    is_tracked = edit == "rename" and filename != "paths.txt"
    assert driver.start_session().get_state("fretsaw") == ("written" if is_tracked else "conflict")
    saved_ids = save_term(driver, "jigsaw").get_saved_ids()
    assert saved_ids.pop("jigsaw") != fretsaw_id and saved_ids == expected_ids


@pytest.mark.parametrize(
    ("filename", "old_text", "new_text"),
    [
        ("ids.csv", "fretsaw,T02", "fretsaw,T03"),
        ("ids.csv", "T04,", "T90,"),
        ("ids.csv", "for curves", "for tight curves"),
        ("labels.csv", "fretsaw,saw", "fretsaw,hammer"),
        ("paths.txt", "saw > fretsaw", "hammer > fretsaw"),
        ("paths.txt", "tool", "implement"),
        ("codes.csv", "1.1.1,", "1.2.1,"),
        ("ids.obo", "name: fretsaw", "name: obsolete fretsaw\nis_obsolete: true"),
    ],
)
def test_moved_renumbered_or_retired_term_stays_written(start_review, filename, old_text, new_text):
    driver = save_term(start_review(filename))
    replace_text(driver.taxonomy_path, old_text, new_text)
    assert driver.get_state("fretsaw") == "written"
    save_term(driver, "mallet", "hammer")
    assert driver.taxonomy_path.read_text("utf-8").count("fretsaw") == 1


def test_term_moved_out_of_branch_stays_written(start_review):
    driver = save_term(start_review(branch="saw"))
    replace_text(driver.taxonomy_path, "fretsaw,T02", "fretsaw,T03")
    assert driver.get_state("fretsaw") == "written"


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        (FRETSAW_ROW.replace("fretsaw", "scroll saw"), "renamed “scroll saw”"),
        (FRETSAW_ROW.replace("T02", "T03"), "has been moved"),
        ("", "no longer in the taxonomy"),
        ("T04,bow saw,T02,,A saw in a frame.\n", "no longer in the taxonomy"),
    ],
)
def test_pending_child_of_edited_saved_term_is_conflict(start_review, row, expected_message):
    driver = start_review()
    driver.decide_term("fretsaw", "add", "saw")
    driver.decide_term("jigsaw", "add", "fretsaw")
    replace_text(driver.terms_path, "powered", "motorised")  # The conflict omits it from the save.
    driver.save_changes()
    replace_text(driver.terms_path, "motorised", "powered")
    assert driver.get_state("jigsaw") == "accepted"
    replace_text(driver.taxonomy_path, FRETSAW_ROW, row)
    (conflict,) = driver.get_detail("jigsaw")["conflicts"]
    assert expected_message in conflict and driver.get_preview()["diff"] == []
    assert "jigsaw" in save_term(driver, "jigsaw", "saw").get_saved_ids()


@pytest.mark.parametrize("filename", TAXONOMIES)
def test_restore_rewrites_reverted_terms_with_same_ids(start_review, filename):
    driver = save_term(start_review(filename), "mallet", "hammer")
    save_term(save_term(driver), "jigsaw", "fretsaw")
    expected_ids = driver.get_saved_ids()
    driver.taxonomy_path.write_text(TAXONOMIES[filename])
    preview = driver.get_preview()
    assert (preview["missing"], preview["held"], preview["diff"]) == (3, 3, [])
    driver.session.restore_missing_entries()
    driver.start_session().save_changes()
    assert driver.get_saved_ids() == expected_ids


def test_missing_term_becomes_written_when_row_is_restored(start_review):
    driver = save_term(start_review())
    replace_text(driver.taxonomy_path, FRETSAW_ROW, "")
    step = driver.decide_term("fretsaw", "reject")
    assert driver.get_preview()["held"] == 0
    append_text(driver.taxonomy_path, FRETSAW_ROW)
    driver.start_session().session.undo_step(step)
    assert driver.get_state("fretsaw") == "written"


def test_deleted_term_is_added_again_only_after_new_decision(start_review):
    driver = save_term(start_review())
    replace_text(driver.taxonomy_path, FRETSAW_ROW, "")
    entry = driver.find_entry("fretsaw")
    driver.session.edit_term(entry.id, entry.version, Term("fret saw"))
    assert driver.get_state("fret saw") == "open"
    assert save_term(driver, "fret saw", "hammer").get_saved_ids()["fret saw"] == "T04"


def test_saved_entry_rejects_undo_and_edit(start_review):
    driver = start_review()
    step = driver.decide_term("fretsaw", "add", "saw")
    driver.save_changes()
    replace_text(driver.taxonomy_path, "fretsaw", "scroll saw")
    entry = driver.find_entry("fretsaw")
    with pytest.raises(TaxograftError, match="in the file now"):
        driver.session.undo_step(step)
    with pytest.raises(TaxograftError, match="in the file now"):
        driver.session.edit_term(entry.id, entry.version, Term("fret saw"))
    assert driver.start_session().get_state("fretsaw") == "written"


def test_saved_synonym_and_move_are_not_reapplied(start_review):
    driver = start_review()
    driver.decide_term("mallet", "synonym", "hammer")
    driver.decide_term("fretsaw", "add", "tool", children=["saw"])
    driver.save_changes()
    assert driver.get_state("mallet") == "written"
    replace_text(driver.taxonomy_path, "saw,T04", "saw,T01")
    replace_text(driver.taxonomy_path, "mallet", "")
    assert (driver.get_state("fretsaw"), driver.get_state("mallet")) == ("written", "conflict")
    taxonomy = save_term(driver, "jigsaw").load_target()
    assert (taxonomy["T02"].parents, taxonomy["T03"].synonyms) == (("T01",), ())


def test_saved_term_stays_written_after_term_list_changes(start_review):
    driver = save_term(start_review())
    for terms in ["label\nmallet\n", "label,definition\nmallet,\nfretsaw,A fine saw.\n"]:
        driver.terms_path.write_text(terms)
        assert driver.start_session().get_state("fretsaw") == "written"
        assert len(driver.session.draft.entries) == 2 and driver.get_preview()["diff"] == []


class SimulatedCrash(BaseException):
    pass


@pytest.mark.parametrize("output_name", [None, "output.csv"])
@pytest.mark.parametrize("is_written", [False, True])
@pytest.mark.parametrize("is_edited", [False, True])
def test_crash_during_save_neither_loses_nor_duplicates_term(
    start_review, monkeypatch, output_name, is_written, is_edited
):
    def raise_crash(*_):
        raise SimulatedCrash

    driver = start_review(output_name=output_name)
    with monkeypatch.context() as patch:
        if is_written:
            patch.setattr(ReviewStore, "update_saves", raise_crash)
        else:
            patch.setattr(Revision, "save", raise_crash)
        patch.setattr(driver.session, "reload_files", raise_crash)
        with pytest.raises(SimulatedCrash):
            save_term(driver)
    if is_edited and is_written:
        replace_text(driver.target_path, "fretsaw", "scroll saw")
    elif is_edited:
        append_text(driver.taxonomy_path, "T04,bow saw,T02,,\n")
    state = driver.start_session().get_state("fretsaw")
    if is_edited and (is_written or not output_name):
        assert state == "conflict"
    else:
        assert state == ("written" if is_written else "accepted")
    save_term(driver, "mallet", "hammer")
    expected_count = 0 if state == "conflict" and not is_written else 1
    assert driver.target_path.read_text().count("for curves") == expected_count


def test_failed_write_leaves_terms_pending(start_review, tmp_path):
    driver = start_review(output_name="directory/output.csv")
    with pytest.raises(InputError):
        save_term(driver)
    assert driver.session.store.load_saves() == [] and driver.get_state("fretsaw") == "accepted"
    (tmp_path / "directory").mkdir()
    driver.save_changes()
    assert driver.get_saved_ids()["fretsaw"] == "T04"


def test_second_save_preserves_ids_and_edits_in_output(start_review):
    driver = save_term(start_review(output_name="output.csv"), "mallet", "hammer")
    append_text(driver.output_path, "T05,rasp,T01,,\n")
    saved_ids = save_term(driver.start_session(), "fretsaw", "rasp").get_saved_ids()
    assert (saved_ids["mallet"], saved_ids["rasp"], saved_ids["fretsaw"]) == ("T04", "T05", "T06")
    assert driver.taxonomy_path.read_text() == TAXONOMIES["ids.csv"]


@pytest.mark.parametrize("filename", TAXONOMIES)
@pytest.mark.parametrize("output_template", ["output", "output-{}.gz", "{}.new"])
def test_output_is_read_in_input_format(start_review, filename, output_template):
    driver = save_term(start_review(filename, output_template.format(filename)))
    save_term(driver.start_session(), "jigsaw", "fretsaw")
    assert [driver.get_state(label) for label in ("fretsaw", "jigsaw")] == ["written"] * 2


def test_two_reviews_save_to_same_output(start_review):
    first_driver = start_review(output_name="output.csv")
    second_driver = start_review(
        output_name="output.csv", terms="label\nrasp\n", terms_name="more.csv"
    )
    second_driver.decide_term("rasp", "add", "tool")
    stale_key = second_driver.get_preview()["key"]
    save_term(first_driver)
    with pytest.raises(StaleStateError):
        second_driver.save_changes(stale_key)
    assert "output.csv exists already" in second_driver.get_preview()["warnings"][0]
    second_driver.save_changes()
    append_text(first_driver.taxonomy_path, "T30,plane,T01,,\n")
    saved_ids = save_term(first_driver, "mallet", "hammer").get_saved_ids()
    assert (saved_ids["fretsaw"], saved_ids["rasp"], saved_ids["mallet"]) == ("T04", "T05", "T06")


@pytest.mark.parametrize("content", ["notes", "id,label,parents\nA,animal,\nB,bird,A\n"])
def test_unrelated_output_file_is_rejected(start_review, write_file, content):
    output_path = write_file("output.csv", content)
    with pytest.raises(InputError, match=r"not a version of ids\.csv"):
        start_review(output_name="output.csv")
    assert output_path.read_text() == content


def test_deleted_output_is_rewritten_with_same_ids(start_review):
    driver = save_term(start_review(output_name="output.csv"), "mallet", "hammer")
    expected_ids = save_term(save_term(driver), "jigsaw", "fretsaw").get_saved_ids()
    driver.output_path.unlink()
    assert "output.csv is missing" in driver.get_preview()["warnings"][0]
    driver.save_changes()
    assert driver.get_saved_ids() == expected_ids


def test_replacing_input_with_output_does_not_duplicate_terms(start_review):
    driver = save_term(start_review(output_name="output.csv"))
    driver.output_path.replace(driver.taxonomy_path)
    assert driver.get_state("fretsaw") == "written"
    assert len(save_term(driver, "jigsaw", "fretsaw").get_saved_ids()) == 5


def test_input_change_propagates_to_unedited_output(start_review):
    driver = save_term(save_term(start_review(output_name="output.csv")), "jigsaw", "fretsaw")
    append_text(driver.taxonomy_path, "T30,plane,T01,,\n")
    saved_ids = save_term(driver, "mallet", "plane").get_saved_ids()
    assert (saved_ids["fretsaw"], saved_ids["jigsaw"], saved_ids["plane"]) == ("T04", "T05", "T30")
    assert driver.get_preview()["warnings"] == []


@pytest.mark.parametrize(("input_id", "output_row"), [("T30", "T20,rasp,T01,,\n"), ("T04", "")])
def test_unmergeable_input_change_produces_warning(start_review, input_id, output_row):
    driver = save_term(start_review(output_name="output.csv"))
    append_text(driver.output_path, output_row)
    expected_ids = driver.get_saved_ids()
    append_text(driver.taxonomy_path, f"{input_id},plane,T01,,\n")
    assert save_term(driver, "mallet", "hammer").get_saved_ids().items() > expected_ids.items()
    assert "output.csv, which lacks those changes" in driver.get_preview()["warnings"][0]


def test_output_allocates_ids_from_input_idranges_file(start_review, write_file):
    idranges = 'Datatype: idrange:1\n Annotations: allocatedto: "Ann"\n xsd:integer[>= 50, < 60]\n'
    write_file("ids-idranges.owl", idranges)
    driver = save_term(save_term(start_review("ids.obo", "output.obo")), "jigsaw")
    assert driver.get_saved_ids()["jigsaw"] == "T:51"


def test_output_in_different_directory_avoids_imported_ids(start_review, write_file, tmp_path):
    write_file("ids.obo", TAXONOMIES["ids.obo"].replace("1.2\n", "1.2\nimport: part.obo\n"))
    write_file("part.obo", "format-version: 1.2\n\n[Term]\nid: T:05\nname: rasp\n")
    (tmp_path / "build").mkdir()
    driver = save_term(save_term(start_review("ids.obo", "build/output.obo")), "jigsaw")
    assert driver.get_saved_ids()["jigsaw"] == "T:06"


def test_export_keeps_ids_and_is_not_overwritten_after_edit(start_review):
    driver = save_term(start_review("ids.obo", "changes.csv"), "mallet", "hammer")
    save_term(driver.start_session())
    rows = csv.DictReader(io.StringIO(driver.output_path.read_text("utf-8-sig")))
    assert {row["label"]: row["id"] for row in rows} == {"mallet": "T:04", "fretsaw": "T:05"}

    replace_text(driver.terms_path, "mallet,,\n", "")
    with pytest.raises(InputError, match="would erase “mallet”"):
        save_term(driver, "jigsaw")
    replace_text(driver.output_path, "curves", "tight curves")
    assert "did not write" in driver.get_preview()["error"]
    with pytest.raises(InputError, match="did not write"):
        driver.save_changes()
    assert "tight curves" in driver.output_path.read_text("utf-8")


@pytest.mark.parametrize("filename", ["ids.csv", "labels.csv", "paths.txt"])
def test_new_concept_with_same_label_and_parent_is_conflict(start_review, filename):
    driver = start_review(filename)
    driver.decide_term("fretsaw", "add", "saw")
    stubs = {"ids.csv": "T04,fretsaw,T02,,", "labels.csv": "fretsaw,saw,"}
    append_text(driver.taxonomy_path, stubs.get(filename, "tool > saw > fretsaw") + "\n")
    detail, expected_ids = driver.get_detail("fretsaw"), driver.get_saved_ids()
    assert "gained a concept with this name" in detail["conflicts"][0]
    options = [(option["kind"], option["label"]) for option in detail["options"]]
    assert options[:2] == [("same", "fretsaw"), ("parent", "saw")]
    assert detail["chosen"] == detail["options"][:1]

    choice = ReviewChoice(detail["id"], detail["version"], "synonym", (detail["chosen"][0]["id"],))
    driver.session.apply_choices([choice])
    [warning] = driver.get_preview()["warnings"]
    assert "has no field" in warning and "references" in warning
    driver.save_changes()
    assert driver.get_saved_ids() == expected_ids
    has_definition = bool(driver.load_target()[expected_ids["fretsaw"]].definition)
    assert has_definition == (filename != "paths.txt")


def test_further_columns_are_saved_after_restart(start_review):
    terms = "label,broad synonyms,xref\nfretsaw,cutter,WD:1\nsawblade,,WD:2\n"
    driver = start_review("ids.obo", terms=terms)
    driver.decide_term("fretsaw", "add", "saw")
    driver.decide_term("sawblade", "synonym", "saw")
    driver.start_session()
    assert driver.get_preview()["counts"]["details"] == 1
    driver.save_changes()
    text = driver.taxonomy_path.read_text("utf-8")
    assert 'synonym: "cutter" BROAD []\nxref: WD:1\n' in text
    assert 'synonym: "sawblade" EXACT []\nxref: WD:2\n' in text


def test_columns_of_a_sheet_do_not_become_decisions_or_properties(start_review):
    terms = "label,parents,confidence,note,owner\nsawblade,T01,0.9,above saw,Ann\n"
    driver = start_review(terms=terms)
    driver.decide_term("sawblade", "synonym", "saw")
    table = driver.build_download("table.csv")[1].decode()
    assert table.splitlines()[0].endswith(",contributor,parents (input),owner")
    assert table.splitlines()[2].startswith("T02,saw,update,,")


def test_homonym_is_saved_as_new_concept(start_review):
    driver = save_term(start_review(terms="label\nsaw\n"), "saw", "hammer")
    saw_parents = [c.parents for c in driver.load_target().values() if c.label == "saw"]
    assert saw_parents == [("T01",), ("T03",)]


def test_symbol_with_different_case_is_not_conflict(start_review):
    driver = start_review(terms="label\nCO\n")
    driver.decide_term("CO", "add", "saw")
    append_text(driver.taxonomy_path, "T04,Co,T02,,\n")
    driver.save_changes()
    assert driver.get_saved_ids()["CO"] == "T05"


def test_preview_warns_about_omitted_data(start_review):
    driver = start_review(terms="label,definition,French,contributor\nsaw,A proverb.,scie,Ann\n")
    driver.decide_term("saw", "add", "tool")
    warnings = "\n".join(driver.get_preview()["warnings"])
    assert "not added: “saw”" in warnings and "left out: “French”." in warnings


@pytest.mark.parametrize("output_name", [None, "output.obo"])
def test_downloads_are_identical_before_and_after_save(start_review, output_name):
    driver = start_review("ids.obo", output_name)
    with pytest.raises(TaxograftError, match="no changes to download"):
        driver.build_download("diff")
    for label in ["fretsaw", "mallet"]:
        driver.decide_term(label, "add", "saw")
        kinds = ["file", "diff", "table.csv", "robot.tsv", "kgcl.kgcl"]
        expected_downloads = [driver.build_download(kind) for kind in kinds]
        assert all(label.encode() in content for _, content in expected_downloads)
        diff = driver.get_preview()["diff"]
        driver.save_changes()
        preview = driver.start_session().get_preview()
        assert (preview["diff"], preview["saved"]["diff"]) == ([], diff)
        downloads = [driver.build_download(kind, preview["key"]) for kind in kinds]
        assert downloads == expected_downloads


def test_download_rejects_stale_preview_key(start_review):
    driver = start_review()
    for make_change in [
        lambda: driver.decide_term("fretsaw", "add", "saw"),
        lambda: append_text(driver.taxonomy_path, "T30,plane,T01,,\n"),
    ]:
        stale_key = driver.get_preview()["key"]
        make_change()
        with pytest.raises(StaleStateError):
            driver.build_download("file", stale_key)


def accept_selection(driver, label):
    """Accept the preselected option, as Enter does in the page."""
    entry, (selected,) = driver.find_entry(label), driver.get_detail(label)["chosen"]
    action = "synonym" if selected["kind"] == "same" else "add"
    return driver.session.apply_choices(
        [ReviewChoice(entry.id, entry.version, action, (selected["id"],))]
    )


@pytest.mark.parametrize("output_name", [None, "output.csv"])
def test_renamed_and_redefined_term_is_not_duplicated(start_review, output_name):
    driver = save_term(start_review(output_name=output_name))
    replace_text(driver.target_path, FRETSAW_ROW, "T04,scroll saw,T01,,A fine saw.\n")
    expected_content = driver.target_path.read_bytes()
    assert driver.get_preview()["missing"] == 0
    driver.session.restore_missing_entries()
    assert driver.get_state("fretsaw") == "conflict"
    accept_selection(driver, "fretsaw")
    driver.save_changes()
    assert driver.target_path.read_bytes() == expected_content
    assert driver.start_session().get_state("fretsaw") == "written"


def test_term_with_reused_id_is_added_with_new_id(start_review):
    driver = save_term(start_review())
    replace_text(driver.taxonomy_path, FRETSAW_ROW, "T04,rasp,T01,,A coarse file.\n")
    saved_ids = save_term(driver).get_saved_ids()
    assert (saved_ids["rasp"], saved_ids["fretsaw"]) == ("T04", "T05")


def test_input_concept_with_id_of_output_term_is_not_preselected(start_review):
    driver = save_term(start_review(output_name="output.csv"))
    driver.output_path.unlink()
    append_text(driver.taxonomy_path, "T04,rasp,T01,,\n")
    accept_selection(driver, "fretsaw")
    driver.save_changes()
    assert driver.get_saved_ids()["fretsaw"] == "T05"


def test_children_are_reparented_when_duplicate_becomes_synonym(start_review):
    driver = start_review()
    driver.decide_term("fretsaw", "add", "saw")
    driver.decide_term("jigsaw", "add", "fretsaw")
    append_text(driver.taxonomy_path, "T09,fretsaw,T02,,\n")
    driver.session.undo_step(accept_selection(driver, "fretsaw"))
    assert driver.find_entry("jigsaw").parents == (driver.find_entry("fretsaw").id,)
    accept_selection(driver, "fretsaw")
    driver.start_session().save_changes()
    assert driver.load_target()[driver.get_saved_ids()["jigsaw"]].parents == ("T09",)


@pytest.mark.parametrize("filename", ["ids.csv", "ids.obo", "labels.csv"])
@pytest.mark.parametrize("has_output", [False, True])
def test_rewriting_saved_move_is_not_conflict(start_review, filename, has_output):
    driver = start_review(filename, f"output-{filename}" if has_output else None)
    original_content = driver.taxonomy_path.read_bytes()
    driver.decide_term("fretsaw", "add", "tool", children=["saw"])
    driver.save_changes()
    expected_concepts = dict(save_term(driver, "jigsaw", "saw").load_target())
    if has_output:
        driver.output_path.unlink()
    else:
        driver.taxonomy_path.write_bytes(original_content)
        driver.start_session().session.restore_missing_entries()
    assert driver.get_preview()["held"] == 0
    driver.save_changes()
    assert dict(driver.load_target()) == expected_concepts
