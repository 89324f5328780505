"""Validation and resolution of decisions, given as `Decision` objects or as sheet rows."""

import csv

import pytest

from taxograft import Decision, DecisionError, InputError, apply, read_decisions, save
from tests.support.samples import SAMPLES


@pytest.mark.parametrize(
    ("decisions", "message"),
    [
        ([Decision("a", "tea"), Decision("b", "ale")], "row 2 .*'ale' is unknown"),
        (
            [Decision("a", "tea", id="new:1"), Decision("b", id="new:1"), Decision("c", "new:1")],
            "row 3 .*ambiguous.*rows 1 and 2",
        ),
        ([Decision("a", "mead")], "row 1 .*'mead' is retired"),
        ([Decision("a", "b"), Decision("b", "a")], "row 1 .*cycle through the rows: 1, 2"),
        ([Decision("a", "new:1", id="new:1")], "row 1 .*cycle"),
        ([Decision("drink", "latte", "move")], "row 1 .*cycle"),
        ([Decision("drink", "latte", id="D:0000001")], "row 1 .*cycle"),
        ([Decision("a", id="D:0000002")], "row 1 .*clashes with that of 'coffee'"),
        ([Decision("a", id="D:0000007")], "row 1 .*retired or alternative"),
        ([Decision("a", id="D:0000008")], "row 1 .*retired or alternative"),
        ([Decision("a", id="D:9"), Decision("b", id="D:9")], "row 2 .*clashes"),
        ([Decision("a", "", "", "new:1"), Decision("b", "new:1")], "row 2 .*row 1.* not accepted"),
        ([Decision("tea", "latte", id="new:1"), Decision("b", "tea")], "row 2 .*ambiguous"),
        ([Decision("", "tea")], "row 1: the label is empty"),
        ([Decision("a", (), "synonym")], "row 1 .*needs one concept"),
        ([Decision("ale", "tea", "move")], "row 1 .*no concept 'ale'"),
        ([Decision("dirty chai", "drink", "move")], "row 1 .*'old parent'"),
        ([Decision("iced coffee", "tea", "move")], "row 1 .*logical definition"),
    ],
)
def test_invalid_decision_error_reports_row(obo_path, decisions, message):
    with pytest.raises(DecisionError, match=message):
        apply(obo_path, decisions)


def test_move_replaces_only_implied_or_specified_parent(obo_path):
    moves = [Decision(label, "mixed", "move") for label in ("dirty chai", "iced coffee")]
    taxonomy = apply(obo_path, [*moves, Decision("mixed", "coffee")]).taxonomy
    assert set(taxonomy["D:0000006"].parents) == {"D:0000009", "D:0000004"}
    assert taxonomy["D:0000005"].parents == ("D:0000009",)
    taxonomy = apply(
        obo_path, [Decision("dirty chai", "drink", "move", old_parents="tea")]
    ).taxonomy
    assert set(taxonomy["D:0000006"].parents) == {"D:0000001", "D:0000002"}


def test_additional_parent_preserves_genus(obo_path):
    taxonomy = apply(obo_path, [Decision("Iced Coffee", "tea", id="D:0000005")]).taxonomy
    assert set(taxonomy["D:0000005"].parents) == {"D:0000002", "D:0000004"}


def test_existing_label_with_provisional_id_adds_concept(obo_path, write_file):
    decisions = [Decision("latte", "D:0000004", id="new:1"), Decision("a", "new:1", id="REQ-7")]
    revision = apply(obo_path, decisions)
    assert revision.added == ("D:0000009", "D:0000010")
    assert b"new:" not in revision.content and b"REQ" not in revision.content
    assert not apply(write_file("again.obo", revision.content), decisions).added


def test_duplicate_labels_are_resolved_by_path_or_branch(write_file):
    path = write_file("t.txt", "a\na > Parts\nb\nb > Parts\n")
    with pytest.raises(DecisionError, match="may be a > Parts or b > Parts"):
        apply(path, [Decision("peg", "Parts")])
    assert apply(path, [Decision("peg", "B>parts")]).ids == ("b > Parts > peg",)
    revision = apply(path, [Decision("peg", "Parts")], branch="a")
    assert revision.content == b"a\na > Parts\na > Parts > peg\nb\nb > Parts\n"
    with pytest.raises(DecisionError, match="outside the branch"):
        apply(path, [Decision("peg", "b")], branch="a")


SHEET_HEADER = (
    "id,label,status,action,parents,parent label,path,same as,Parents (input),parent id\n"
)


@pytest.mark.parametrize(
    ("cells", "expected_parent"),
    [
        ("2,coffee,drink > coffee", "2"),
        ("4,coffee,drink > coffee", "4"),
        ("2,Tea,drink > coffee", "4"),
        ("4,tea,drink > coffee", "4"),
        (",tea,", "4"),
        ("4,(top level),", "4"),
    ],
)
def test_parent_is_read_from_edited_id_or_label_cell(write_file, cells, expected_parent):
    sheet = write_file(
        "s.csv", f"{SHEET_HEADER}new:1,'=x,review,Add,{cells},,3,3\nnew:2,y,confident,,2,,,,,\n"
    )
    revision = apply(write_file("t.csv", SAMPLES["parents.csv"]), read_decisions(sheet))
    assert revision.ids == ("5", None)
    assert (revision.taxonomy["5"].label, revision.taxonomy["5"].parents) == (
        "=x",
        (expected_parent,),
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('a,"b\nc",,,,,,,,\nd,e,,add,3,tea,drink > coffee,,,', "row 3 .*'parent label' says 'tea'"),
        ("a,b,,maybe,,,,,,", "row 2 .*'maybe' is not add"),
        ("a,b\x1b,,add,,,,,,", r"row 2 .*U\+001B"),
    ],
)
def test_invalid_sheet_row_is_rejected(write_file, rows, message):
    with pytest.raises(DecisionError, match=message):
        apply(
            write_file("t.csv", SAMPLES["parents.csv"]),
            read_decisions(write_file("s.csv", SHEET_HEADER + rows)),
        )


def test_same_as_column_selects_synonym_target(write_file):
    sheet = write_file("s.csv", f"{SHEET_HEADER}new:1,cha,exists,synonym,1,drink,drink,4,,\n")
    revision = apply(write_file("t.csv", SAMPLES["parents.csv"]), read_decisions(sheet))
    assert revision.taxonomy["4"].synonyms == ("cha",)


def test_apply_accepts_saved_placement_sheet(placer, drinks_path, tmp_path):
    placements = placer.place(["flat white", "sencha"])
    save(placements, sheet := tmp_path / "placed.csv")
    assert not apply(drinks_path, read_decisions(sheet)).added
    rows = list(csv.DictReader(sheet.read_text("utf-8").splitlines()))
    with sheet.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [rows[0], (rows[0] | {"action": "add"}).values(), rows[1].values()]
        )
    revision = apply(drinks_path, read_decisions(sheet))
    [added_id] = revision.added
    assert revision.taxonomy[added_id].parents[0] == placements[0].candidates[0].id


def test_accept_column_is_read_as_action(write_file):
    decisions = read_decisions(write_file("s.csv", "label,parents,Accept?\na,,yes\nb,,no\nc,,\n"))
    assert [decision.action for decision in decisions] == ["add", "reject", ""]


@pytest.mark.parametrize(
    "decisions",
    [
        [Decision("x", "a > b > c"), Decision("a > b", "d > e", "move")],
        [Decision("b", "d", "move"), Decision("x", "a > b")],
        [Decision("a > b", (), "move"), Decision("x", "a > b > c")],
        [Decision("x", "a > b"), Decision("f", "d", id="new:1"), Decision("b", "new:1", "move")],
        [Decision("x", "a > b"), Decision("a > b", "d > e", "move"), Decision("e", "a", "move")],
    ],
)
def test_reapplying_decisions_with_moved_paths_is_idempotent(write_file, decisions):
    revision = apply(write_file("t.txt", "a\na > b\na > b > c\nd\nd > e\n"), decisions)
    reapplied = apply(write_file("again.txt", revision.content), decisions)
    assert (reapplied.content, reapplied.ids) == (revision.content, revision.ids)


def test_rejection_outside_action_column_raises_error(write_file):
    with pytest.raises(InputError, match="column 'status' rejects some rows"):
        read_decisions(
            write_file("d.csv", "label,parents,status\na,tea,accepted\nb,tea,rejected\n")
        )
    (decision,) = read_decisions(write_file("d.csv", "label,parents,urgent\na,tea,no\n"))
    assert decision.action == "add"


@pytest.mark.parametrize(("parent_label", "expected_id"), [("soft drink", "D29"), ("cola", "D30")])
def test_synonym_target_follows_edited_parent_label(
    drinks_path, write_file, parent_label, expected_id
):
    header = "label,action,parents,parent label,path,same as\n"
    sheet = write_file("d.csv", f"{header}pop,synonym,D29,{parent_label},drink > soft drink,D29\n")
    assert apply(drinks_path, read_decisions(sheet)).ids == (expected_id,)


def test_adding_suspected_duplicate_logs_warning(write_file, caplog):
    read_decisions(write_file("d.csv", "label,action,parents,same as\nsoda,add,D01,D29\n"))
    assert "soda seems to be the same as D29" in caplog.text


def test_save_rejects_owl_suffix_for_obo_taxonomy(obo_path, tmp_path):
    with pytest.raises(InputError, match="keeps its format"):
        apply(obo_path, [Decision("mocha", "coffee")]).save(tmp_path / "new.owl")
