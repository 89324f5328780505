"""Ambiguous layouts, unused input, and the details of the layouts that values imply."""

import csv
import io
import json
import pickle
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxograft import Decision, DecisionError, InputError, Placer, TaxograftError, apply, load
from taxograft.methods.persistence import save_model
from taxograft.taxonomy.graph import READING_WITHOUT_OVERRIDES
from tests.support.layouts import LAYOUTS
from tests.support.samples import EXPECTED_EDGES, get_label_edges, read_sample

TREE_NUMBERS = """Boats;V01
Boats, Small;V01.210
Rafts;V01.210.330
Log Rafts;V01.210.330.500
Floats;V02
Rafts;V02.100
Log Rafts;V02.100.500
Buoys;V03
"""


def list_added_lines(revision):
    return [line[1:] for line in revision.diff.splitlines()[2:] if line.startswith("+")]


def test_two_hierarchies_are_refused_with_options_that_settle_them(write_file):
    path = write_file("t.csv", "id,name,a,b\nk1,w,,k4\nk2,x,k1,k4\nk3,y,k2,k1\nk4,z,k1,\n")
    with pytest.raises(InputError, match="several hierarchies") as error:
        load(path)
    for heading, root in (("a", "k1"), ("b", "k4")):
        assert f"--column id=id --column label=name --column parents={heading}" in str(error.value)
        assert load(path, columns={"parents": heading}).roots == (root,)


def test_column_that_is_parents_or_levels_is_settled_by_number(write_file):
    path = write_file("t.csv", "2,w,0\n1,x,1\n3,y,2\n4,z,1\n")
    with pytest.raises(InputError, match=r"parents=3, or .*level=3"):
        load(path)
    assert load(path, columns={"id": "1", "label": "2", "level": "3"}).path("3") == ("2", "1", "3")
    assert load(path, columns={"id": "1", "label": "2", "parents": "3"}).path("3") == ("2", "3")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.dmp", "1\t|\t1\t|\tclade\t|\n3\t|\t1\t|\tclade\t|\n21\t|\t3\t|\tclade\t|\n", "names"),
        ("t.csv", "id,name,stars\n1,a,1\n2,b,1\n3,c,2\n4,d,3\n5,e,2\n", "no column 'parents'"),
        ("t.csv", "id,name,shown\n1,a,1\n2,b,1\n3,c,0\n4,d,1\n", "no column 'parents'"),
        ("t.csv", "id,name,see also\nk1,a,\nk2,b,k1\nk3,c,k2\n", "no column 'parents'"),
        ("t.txt", "<http://e.org/a/7>\tx\tu\n<http://e.org/a/8>\ty\tv\n", "no column"),
        ("t.json", '[{"id": "c1", "name": "a"}, {"id": "c12", "name": "b"}]', "or a parent"),
        ("t.csv", "id,name\n" + "".join(f"c{i},item {i}\n" for i in range(1, 30)), "no column"),
        ("t.xml", '<list><entry name="a"/><entry name="b"/></list>', "nested or have a parent"),
    ],
)
def test_file_without_hierarchy_is_refused(name, text, message):
    with pytest.raises(InputError, match=message):
        read_sample(name, text)


@pytest.mark.parametrize(
    ("name", "text", "expected_problem"),
    [
        ("t.csv", "code,title\n1,a\n11,b\nSource: a menu,\n", ("unused_row", 4)),
        ("t.csv", "id,name,parent,note\n1,a,,\n,,,stray\n2,b,1,\n", ("unused_row", 3)),
        ("t.csv", "id,name,parent,children\n1,a,,2|3\n2,b,1,\n3,c,,\n", ("unused_link", 2)),
        ("t.csv", "Category,Subcategory,Product\na,b,c\na,b,d\n", ("unused_column", 1)),
        ("t.csv", "Shop,Category,Subcategory\nx,a,b\nx,c,d\ny,e,f\n", ("unused_column", 1)),
        ("t.csv", "id,name,parent\n(code),(text),(code)\n1,a,\n2,b,1\n", ("unused_row", 2)),
        ("t.yaml", "tags: [x]\ncategories:\n  a: [b]\n", ("unused_row", 1)),
        ("t.md", "- a\n  - b\n\nThis list is not complete.\n", ("unused_row", 4)),
        ("t.txt", "en: a\n\n< en: a\nen: b\nstray\n", ("unused_row", 5)),
        (
            "t.xml",
            '<t><c id="1" name="a"><c id="2" name="b"/>\n<x title="c"/></c></t>',
            ("unused_row", 2),
        ),
    ],
)
def test_unused_input_is_listed_as_problem(name, text, expected_problem):
    assert [(p.kind, p.line) for p in read_sample(name, text).problems] == [expected_problem]


@pytest.mark.parametrize(
    ("name", "text", "expected_edges"),
    [
        ("t.csv", "code,desc\n1,a\n11,b, c\n12,d\n", {("b, c", "a"), ("d", "a")}),
        ("t.csv", "id,name,parent\nall,a,all\n1,b,all\n2,c,all\n", {("b", "a"), ("c", "a")}),
        ("t.txt", "A. a\nA1 b\nAB c\n", {("b", "a"), ("c", "a")}),
        (
            "t.csv",
            "code,title\nSection I,a\nChapter 1,b\n0101,c\nChapter 2,d\nSection II,e\n0301,f\n",
            {("b", "a"), ("c", "b"), ("d", "a"), ("f", "e")},
        ),
        (
            "t.csv",
            "major,major_label,minor,minor_label,unit,description\n"
            "1,a,11,b,111,c\n1,a,11,b,112,d\n1,a,12,e,121,f\n2,g,21,h,211,i\n",
            {tuple(edge) for edge in ("ba", "cb", "db", "ea", "fe", "hg", "ih")},
        ),
    ],
    ids=["unquoted-comma", "root-with-word-id", "letter-codes", "nested-chapters", "last-tier"],
)
def test_rows_give_expected_edges(name, text, expected_edges):
    assert get_label_edges(read_sample(name, text)) == expected_edges


def test_unheaded_first_column_is_tier():
    text = ",Category,Subcategory\na,b,c\na,d,e\nf,g,h\n"
    assert read_sample("t.csv", text).roots == ("a", "f")


def test_attribute_columns_are_not_tiers():
    text = "Category,Kategorie,Subcategory,Colour\na,A,b,red\na,A,c,red\nd,D,e,blue\n"
    assert get_label_edges(read_sample("t.csv", text)) == {("b", "a"), ("c", "a"), ("e", "d")}


def test_language_selects_label_column(write_file):
    assert load(write_file("t.csv", LAYOUTS["locales.csv"]), language="de")["c"].label == "Kaffee"


def test_escaped_separator_is_read_and_written(write_file):
    path = write_file("t.txt", "net\nnet/TCP\\/IP\nnet/TCP\\/IP/ports\n")
    assert get_label_edges(load(path)) == {("TCP/IP", "net"), ("ports", "TCP/IP")}
    assert list_added_lines(apply(path, [Decision("I/O", "TCP/IP")])) == ["net/TCP\\/IP/I\\/O"]


def test_moved_markdown_item_keeps_its_link(write_file):
    revision = apply(write_file("t.md", LAYOUTS["links.md"]), [Decision("coffee", "tea", "move")])
    assert b"        * [coffee](c_(x).md) - Roasted.\n" in revision.content


@pytest.mark.parametrize(
    ("name", "parent", "expected_line"),
    [
        ("placeholders.csv", "drink", '"05Bxx","new"'),
        ("digit-placeholders.txt", "drink", "43x new"),
        ("chapters.tsv", "drink", "I10\tnew"),
        ("notation.csv", "coffee", "http://example.org/c/10,1.1.2,new"),
        ("single-quotes.csv", "tea", "'5';'4';'new'"),
        ("dump.dmp", "tea", "22\t|\t7\t|\tnew\t|"),
        ("id-paths.csv", "tea", "6,new,1/4/6"),
    ],
)
def test_new_row_follows_notation_of_file(write_file, name, parent, expected_line):
    revision = apply(write_file(name, LAYOUTS[name]), [Decision("new", parent)])
    assert list_added_lines(revision) == [expected_line]


def test_concept_gets_tree_number_under_each_position_of_its_parent(write_file):
    path = write_file("mtrees.bin", TREE_NUMBERS)
    assert load(path)["Rafts"].parents == ("Boats, Small", "Floats") and len(load(path)) == 6
    revision = apply(path, [Decision("Reed Rafts", "Rafts")])
    assert list_added_lines(revision) == ["Reed Rafts;V01.210.330.501", "Reed Rafts;V02.100.501"]


@pytest.mark.parametrize("has_lists", [False, True])
def test_move_renumbers_subtree(write_file, has_lists):
    text = TREE_NUMBERS
    if has_lists:
        text = text.replace("Rafts;V02.100\nLog Rafts;V02.100.500\n", "").replace(";", "\t")
        text = text.replace("330\n", "330|V02.100\n").replace("500\n", "500|V02.100.500\n")
    content = apply(
        write_file("t.txt", text), [Decision("Rafts", ("Buoys", "Floats"), "move")]
    ).content.decode()
    numbers = set(re.findall(r"V[\d.]+", content)) ^ set(re.findall(r"V[\d.]+", text))
    assert numbers == {"V01.210.330", "V01.210.330.500", "V03.001", "V03.001.500"}


def test_format_option_overrides_detection(write_file):
    path = write_file("t.txt", "1\ta\n1.1\tb\n2\tc\n2.1\tb\n")
    assert len(load(path)) == 4 and load(path, format="Tree-Numbers")["b"].parents == ("a", "c")
    outline = write_file("t.yml", "- drink:\n  - tea\n")
    assert [c.label for c in load(outline, format="text").values()] == ["drink:", "tea"]
    with pytest.raises(TaxograftError, match=r"'word' is unknown.*turtle"):
        load(path, format="word")


def test_stanzas_keep_synonyms_and_definitions(write_file):
    path = write_file("t.txt", LAYOUTS["stanzas.txt"])
    decisions = [
        Decision("cha", "tea", "synonym"),
        Decision("1,5% milk", "drink", definition="White."),
    ]
    taxonomy = apply(path, decisions).taxonomy
    assert taxonomy["tea"].synonyms == ("cha",) and taxonomy["1,5% milk"].definition == "White."
    assert load(path, language="fr")["crème"].parents == ("coffee",)


def test_xml_fields_are_written_like_existing_ones(write_file):
    text = """<t>
  <c id="1">
    <name>drink</name>
    <description>A liquid.</description>
    <synonyms><synonym>beverage</synonym></synonyms>
    <c id="2">
      <name>tea</name>
    </c>
  </c>
</t>"""
    decisions = [Decision("cha", "tea", "synonym"), Decision("ale", "drink", definition="A & B.")]
    assert [
        line.strip() for line in list_added_lines(apply(write_file("t.xml", text), decisions))
    ] == [
        *(
            "<synonyms>",
            "<synonym>cha</synonym>",
            "</synonyms>",
        ),
        *('<c id="3">', "<name>ale</name>", "<description>A &amp; B.</description>", "</c>"),
    ]
    with pytest.raises(DecisionError, match="cannot store synonyms"):
        assert apply(write_file("t.opml", LAYOUTS["outline.opml"]), decisions).content


@pytest.mark.parametrize(
    ("name", "earlier_concept_count"),
    [("unheaded-tier.csv", 3), ("heading.txt", 5), ("id-paths.csv", 7)],
)
def test_saved_model_can_rebuild_earlier_reading(write_file, name, earlier_concept_count):
    taxonomy = pickle.loads(pickle.dumps(load(write_file(name, LAYOUTS[name]))))
    assert get_label_edges(taxonomy) == EXPECTED_EDGES
    assert len(taxonomy.get_reading(2)) == earlier_concept_count


def test_unchanged_reading_is_its_own_earlier_reading(write_file):
    taxonomy = load(write_file("t.csv", "id,name,parent\n1,a,\n2,b,1\n"))
    assert taxonomy.get_reading(2) is taxonomy


@settings(max_examples=25)
@given(
    st.lists(st.integers(0, 99), min_size=4, max_size=20), st.permutations(range(3)), st.booleans()
)
def test_parent_column_is_found_in_any_position(choices, order, has_header):
    parents = [None, 0, 1, *(choice % index for index, choice in enumerate(choices, 3))]
    rows = [
        (f"k{i}", f"name {chr(97 + i)}", "" if p is None else f"k{p}")
        for i, p in enumerate(parents)
    ]
    buffer = io.StringIO()
    all_rows = [("Kennung", "Wort", "Oben")] * has_header + rows
    csv.writer(buffer).writerows([row[column] for column in order] for row in all_rows)
    concepts = read_sample("t.csv", buffer.getvalue()).values()
    assert [(c.id, c.label, "".join(c.parents)) for c in concepts] == rows


def test_earlier_model_opens_with_options_that_settle_rejected_file(write_file, encoder, tmp_path):
    rows = [(1, 1, "top"), (4, 1, "realm"), (5, 1, "realm"), (42, 5, "order"), (47, 4, "order")]
    rows += [(53, 47, "tribe"), (58, 42, "tribe"), (421, 53, "form"), (536, 58, "form")]
    path = write_file("nodes.dmp", "".join("{}\t|\t{}\t|\t{}\t|\n".format(*row) for row in rows))
    with pytest.raises(InputError, match="--column"):
        load(path)
    taxonomy = load(path, columns={"label": "1"})
    earlier_reading = taxonomy.get_reading(READING_WITHOUT_OVERRIDES)
    assert earlier_reading.fingerprint != taxonomy.fingerprint
    model = Placer(earlier_reading, encoder=encoder, method="nearest-concept").fitted_model
    save_model(
        tmp_path / "model", replace(model.metadata, reader_version=2), model.method.get_state()
    )
    placer = Placer(taxonomy, model=tmp_path / "model", encoder=encoder)
    assert placer.taxonomy.fingerprint == earlier_reading.fingerprint


def test_rows_with_one_child_each_keep_their_schema(write_file):
    rows = [("Food", "Bread"), ("Food", "Cheese"), ("Drinks", "Tea"), ("Drinks", "Juice")]
    records = [{"category": category, "subcategory": child} for category, child in rows]
    path = write_file("rows.json", json.dumps(records))
    with pytest.raises(TaxograftError, match="one child as a string"):
        apply(path, [Decision("Rice", parents=["Food"])]).save(path)
    assert json.loads(path.read_text()) == records
