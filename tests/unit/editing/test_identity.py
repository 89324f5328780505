"""Matching decisions to concepts by label and id, and reading a sheet's other columns."""

import openpyxl
import pytest

from taxograft import Decision, DecisionError, InputError, apply, load, read_decisions
from taxograft.taxonomy.labels import LabelMatch, compare_labels

UNITS_CSV = """id,label,parents,synonyms,definition
1,Units,,,
2,mV,1,,
3,Elements,,,
4,Ni,3,,
5,Countries,,,
6,Birds,,,
7,turkey,6,,A large fowl.
8,Salt &amp; Pepper,3,Rock &#39;n&#39; Roll,
9,ms,1,,
"""
CODES_CSV = """code,parent,title
07,,Mining
071,07,Iron ore
07.10,07,Copper ore
07.1,07,Other
71,,Engineering
7.1,71,Other
72,,Research
720,72,Laboratories
"""
SHEET_HEADER = "id,label,action,parents,parent label,path,note,same as,old parent\n"


@pytest.fixture
def units_path(write_file):
    return write_file("units.csv", UNITS_CSV)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Green Tea", "green  tea", LabelMatch.SAME),
        ("GREEN TEA", "green tea", LabelMatch.SAME),
        ("Tea", "tea", LabelMatch.SAME),
        ("Vitamin A", "vitamin a", LabelMatch.SAME),
        ("iPhone", "IPHONE", LabelMatch.SAME),
        ("CUP OF TEA", "Cup Of Tea", LabelMatch.SAME),
        ("R&amp;D", "R&D", LabelMatch.SAME),
        ("R&amp;amp;D", "R&D", LabelMatch.SAME),
        ("ms", "MS", LabelMatch.AMBIGUOUS),
        ("Shh", "SHH", LabelMatch.AMBIGUOUS),
        ("Maße", "Masse", LabelMatch.AMBIGUOUS),
        ("CO poisoning", "Co poisoning", LabelMatch.AMBIGUOUS),
        ("mV", "MV", LabelMatch.DIFFERENT),
        ("mPa", "MPa", LabelMatch.DIFFERENT),
        ("Ni", "NI", LabelMatch.DIFFERENT),
        ("Cut&copy", "Cut©", LabelMatch.DIFFERENT),
    ],
)
def test_compare_labels_classifies_pairs_symmetrically(first, second, expected):
    assert compare_labels(first, second) == compare_labels(second, first) == expected


def test_symbol_in_different_case_adds_concept(units_path, write_file):
    decisions = [Decision("MV", "Units"), Decision("NI", "Countries"), Decision("a", "MV")]
    revision = apply(units_path, decisions)
    assert [revision.taxonomy[id].parents for id in revision.added] == [("1",), ("5",), ("10",)]
    assert revision.taxonomy["4"].parents == ("3",)
    assert apply(write_file("again.csv", revision.content), decisions).content == revision.content


def test_symbol_in_different_case_does_not_match_parent(units_path):
    with pytest.raises(DecisionError, match="'NI' is unknown"):
        apply(units_path, [Decision("Belfast", "NI")])


def test_symbol_in_different_case_is_added_as_synonym(units_path):
    revision = apply(
        units_path, [Decision("MV", "2", "synonym"), Decision("TURKEY", "7", "synonym")]
    )
    assert (revision.taxonomy["2"].synonyms, revision.taxonomy["7"].synonyms) == (("MV",), ())


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        (Decision("Turkey", "Countries"), r"'turkey' \(7, under 'Birds'\) has this label"),
        (Decision("turkey"), "has this label"),
        (Decision("MS", "Units"), "only in letter case"),
    ],
)
def test_ambiguous_label_is_rejected(units_path, decision, message):
    with pytest.raises(DecisionError, match=f"row 1 .*{message}"):
        apply(units_path, [decision])


@pytest.mark.parametrize(
    ("decision", "expected_id", "expected_parents"),
    [
        (Decision("turkey", "Countries", id="7"), "7", {"5", "6"}),
        (Decision("Turkey", ("Birds", "Countries")), "7", {"5", "6"}),
        (Decision("turkey", "Countries", definition="A large fowl."), "7", {"5", "6"}),
        (Decision("Turkey", "Countries", id="new:1"), "10", {"5"}),
        (Decision("Turkey", "Countries", definition="A state."), "10", {"5"}),
        (Decision("MS", "Units", id="new:1"), "10", {"1"}),
    ],
)
def test_id_parent_or_definition_resolves_identity(
    units_path, decision, expected_id, expected_parents
):
    revision = apply(units_path, [decision])
    assert revision.ids == (expected_id,)
    assert set(revision.taxonomy[expected_id].parents) == expected_parents


def test_same_label_under_two_parents_adds_two_concepts(units_path, write_file):
    decisions = [Decision("Other", "Units"), Decision("Other", "Birds")]
    revision = apply(units_path, decisions)
    assert [revision.taxonomy[id].parents for id in revision.ids] == [("1",), ("6",)]
    assert apply(write_file("again.csv", revision.content), decisions).ids == revision.ids


def test_repeated_row_merges_definition(units_path):
    decisions = [Decision("wren", "Birds"), Decision("wren", "Birds", definition="A small bird.")]
    assert apply(units_path, decisions).taxonomy["10"].definition == "A small bird."
    with pytest.raises(DecisionError, match=r"row 3 .*another definition"):
        apply(units_path, [*decisions, Decision("wren", "Birds", definition="A sailor.")])


def test_label_is_not_merged_where_labels_are_ids(write_file):
    path = write_file("t.csv", "label,parent\nBikes,\nBoats,\nParts,Bikes\n")
    with pytest.raises(DecisionError, match="labels are this file's ids"):
        apply(path, [Decision("Parts", "Boats", id="new:1")])
    revision = apply(path, [Decision("Parts", "Boats", id="Parts")])
    assert revision.taxonomy["Parts"].parents == ("Bikes", "Boats")


def test_html_entities_match_unescaped_characters(units_path, write_file):
    decisions = [
        Decision("Salt & Pepper", "Elements", synonyms="Rock 'n' Roll"),
        Decision("Mills", "Elements > Salt & Pepper"),
    ]
    revision = apply(units_path, decisions)
    assert revision.counts == {"concepts": 1, "synonyms": 0, "parents": 0, "moves": 0}
    assert revision.taxonomy["10"].parents == ("8",)
    path_list_path = write_file("t.txt", "Toys\nToys > Arts &amp; Crafts\nToys > Dolls\n")
    assert apply(path_list_path, [Decision("Glue", "Toys > Arts & Crafts")]).ids == (
        "Toys > Arts &amp; Crafts > Glue",
    )


@pytest.mark.parametrize(
    ("cells", "expected_parent"),
    [
        ("71,Iron ore,Mining > Iron ore", "071"),
        ("71,Iron ore,", "071"),
        ("7.1,Copper ore,Mining > Copper ore", "07.10"),
        ('"7,1",Copper ore,Mining > Copper ore', "07.10"),
        ("7.1,Other,Mining > Other", "07.1"),
        ("7.1,Other,Engineering > Other", "7.1"),
        ("71,Research,Mining > Iron ore", "72"),  # Only the label was edited.
        ("71,Engineering,Mining > Iron ore", "71"),  # Both cells were edited.
        ("72,Iron ore,Mining > Iron ore", "72"),  # Only the id was edited.
        ("071,Engineering,Engineering", "071"),  # A spreadsheet adds no zeros.
    ],
)
def test_id_rewritten_as_number_is_restored(write_file, cells, expected_parent):
    sheet = write_file("s.csv", f"{SHEET_HEADER}x1,Slag,add,{cells},,,\n")
    revision = apply(write_file("t.csv", CODES_CSV), read_decisions(sheet))
    assert revision.taxonomy["x1"].parents == (expected_parent,)


def test_numeric_id_is_ambiguous_if_other_cells_keep_leading_zeros(write_file):
    rows = "x1,Slag,add,71,Iron ore,Mining > Iron ore,,,\nx2,Coal,add,07,Mining,Mining,,,\n"
    with pytest.raises(DecisionError, match=r"row 2 .*may have turned into 71"):
        apply(
            write_file("t.csv", CODES_CSV), read_decisions(write_file("s.csv", SHEET_HEADER + rows))
        )


def test_numeric_ids_are_restored_in_synonyms_and_moves(write_file):
    rows = (
        "new:1,Haematite,synonym,7,Mining,Mining,the same as Iron ore (071),71,\n"
        "7.1,Copper ore,move,72,,,,,7\n"
    )
    revision = apply(
        write_file("t.csv", CODES_CSV), read_decisions(write_file("s.csv", SHEET_HEADER + rows))
    )
    assert revision.taxonomy["071"].synonyms == ("Haematite",)
    assert revision.taxonomy["07.10"].parents == ("72",)


@pytest.mark.parametrize(
    ("heading", "values", "expected_actions"),
    [
        ("keep", ["yes", "no"], ["add", "reject"]),
        ("Include?", ["TRUE", "FALSE"], ["add", "reject"]),
        ("include", ["x", ""], ["add", ""]),
        ("keep", ["1.0", "0.0"], ["add", "reject"]),
        ("keep", ["T", "F"], ["add", "reject"]),
        ("keep", ["✔\ufe0f", "-"], ["add", "reject"]),
        ("Exclude", ["", "x"], ["add", "reject"]),
        ("keep", ["", ""], ["add", "add"]),
        ("status", ["new", "requested"], ["add", "add"]),
        ("status", ["approved", "approved"], ["add", "add"]),
        ("in stock", ["yes", "no"], ["add", "add"]),
        ("", ["0", "1"], ["add", "add"]),
        ("review count", ["0", "12"], ["add", "add"]),
        ("comment", ["", "rejected ballots go elsewhere"], ["add", "add"]),
    ],
)
def test_filter_column_selects_rows(write_file, heading, values, expected_actions):
    sheet = write_file("d.csv", f"label,parents,{heading}\na,,{values[0]}\nb,,{values[1]}\n")
    assert [decision.action for decision in read_decisions(sheet)] == expected_actions


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("status", ["open", "declined"]),
        ("Status", ["", "no"]),
        ("status", ["approved", "pending"]),
        ("Approved by editor", ["Y", "N"]),
        ("to_add", ["1", "0"]),
        ("keep", ["yes", "maybe"]),
        ("keep", ["keep", "later"]),
        ("isApproved", ["true", "false"]),
        ("Relevant", ["yes", "no"]),
        ("Y/N", ["Y", "N"]),
        ("", ["yes", "no"]),
        ("QA", ["pass", "fail"]),
        ("status", ["new", "deprecated"]),
        ("status", ["open", "closed - not planned"]),
        ("comment", ["", "rejected by the board"]),
        ("delete?", ["", "yes"]),
        ("comment", ["see ticket", "Rejected: out of scope"]),
    ],
)
def test_possible_rejection_column_raises_error(write_file, heading, values):
    sheet = write_file("d.csv", f"label,parents,{heading}\na,,{values[0]}\nb,,{values[1]}\n")
    with pytest.raises(InputError, match=r"line 3: the column .* rejects some rows"):
        read_decisions(sheet)


def test_error_row_requires_parent(write_file):
    header = "label,status,action,parents,note\n"
    with pytest.raises(DecisionError, match=r"row 2 .*status is error \(bad quote\)"):
        read_decisions(write_file("d.csv", f"{header}a,error,add,,bad quote\n"))
    rows = "a,error,add,(top level),bad quote\nb,error,,,bad quote\n"
    assert [d.action for d in read_decisions(write_file("d.csv", header + rows))] == ["add", ""]


def test_unwritten_columns_are_logged(units_path, write_file, caplog):
    header = "label,action,parents,parent label,confidence,rank 2 id,label@fr,part_of,example"
    sheet = write_file(
        "d.csv", f"{header}\nwren,add,6,Birds,0.9,1,roitelet,5,\nemu,no,6,,,,,,An emu.\n"
    )
    apply(units_path, read_decisions(sheet))
    assert caplog.messages == [
        "These columns match no property of the file, and are left out: 'label@fr', 'part_of'. "
        "--export table keeps them."
    ]


def test_uncalculated_filter_column_raises_error(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["label", "parents", "keep"])
    workbook.active.append(["wren", "Birds", "=1>2"])
    workbook.save(path := tmp_path / "d.xlsx")
    with pytest.raises(InputError, match="C2"):
        read_decisions(path)


def test_named_ignores_html_escaping(units_path):
    assert (
        load(units_path).named("salt & pepper") == load(units_path).named("Rock 'n' Roll") == ["8"]
    )


@pytest.mark.parametrize(
    ("content", "expected_parents"),
    [
        ("label,parent code,parent name\nslag,71,Iron ore\n", ("071",)),
        ("label,parents,parent label\nslag,71|72,Iron ore\n", ("071", "72")),
        ("label,parents,parent label\nslag,071|71,Iron ore\n", ("071", "71")),
        ("id,label,parents,parent label\n,slag,7,Mining\n7,labs,72,\n", ("07",)),
        ("id,label,parents,parent label\n,slag,7,labs\n7,labs,72,\n", ("7",)),
    ],
)
def test_numeric_id_is_restored_among_other_ids(write_file, content, expected_parents):
    revision = apply(
        write_file("codes.csv", CODES_CSV), read_decisions(write_file("d.csv", content))
    )
    assert revision.taxonomy[revision.ids[0]].parents == expected_parents


def test_failed_lookup_formula_in_parents_is_rejected(write_file):
    with pytest.raises(DecisionError, match=r"row 2 .*#N/A"):
        read_decisions(write_file("d.csv", "label,parents\nwren,#N/A\n"))


@pytest.mark.parametrize("action", ["add", "move"])
def test_id_does_not_match_symbol_in_different_case(units_path, action):
    with pytest.raises(DecisionError, match="'Ni'"):
        apply(units_path, [Decision("NI", "Countries", action, id="4")])


@pytest.mark.parametrize(
    "header",
    [
        "label,parents,definition,label (fr),definition (fr),synonyms (broad)",
        "label (de),parents,definition (de),label (fr),definition (fr),synonyms (broad)",
    ],
)
def test_translation_and_scope_columns_are_logged_and_skipped(
    units_path, write_file, caplog, header
):
    sheet = write_file("d.csv", f"{header}\nwren,6,Small.,roitelet,Petit.,songbird\n")
    concept = apply(units_path, read_decisions(sheet)).taxonomy["10"]
    assert (concept.label, concept.definition, concept.synonyms) == ("wren", "Small.", ())
    assert "'label (fr)', 'definition (fr)', 'synonyms (broad)'" in caplog.text


def test_unwritten_details_of_move_rows_are_logged(write_file, caplog):
    rows = "nickel,4,synonym,A metal.,\nturkey,5,move,,fowl\n"
    read_decisions(write_file("d.csv", f"label,parents,action,definition,synonyms\n{rows}"))
    assert caplog.messages == [
        "row 3: the action move does not write these columns: 'synonyms'.",
    ]
