"""Parsing of taxonomies and term lists from CSV, TSV and XLSX tables."""

import csv
import importlib.util
import io
import subprocess
import sys

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxograft import InputError, Term, load, read_terms
from tests.support.samples import read_sample
from tests.support.strategies import concept_lists

CANONICAL_CSV = "id,label,parents\n1,boisson,\n2,café crème,1\n3,thé glacé,1|2\n"


def build_two_sheet_workbook(*rows):
    """Return the bytes of an XLSX file with a cover sheet, then a sheet that contains `rows`."""
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["Read me first"])
    data_sheet = workbook.create_sheet("Data")
    for row in rows:
        data_sheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CANONICAL_CSV.replace(",", ";"),
        CANONICAL_CSV.replace(",", "\t"),
        CANONICAL_CSV.replace(",", " , "),
        CANONICAL_CSV.replace("\n", "\r\n"),
        CANONICAL_CSV.replace("\n", "\r"),
        CANONICAL_CSV.replace("\n", "\n,,\n\n"),
        CANONICAL_CSV.replace("id,label,parents", "Unique ID,NAME,Parent_ID"),
        CANONICAL_CSV.replace("boisson,", "boisson,NULL"),
        CANONICAL_CSV.replace("crème,1", "crème,1.0"),
        CANONICAL_CSV.replace("crème,1", "crème,Boisson"),
        CANONICAL_CSV.replace("1|2", '"1, 2"'),
        CANONICAL_CSV.replace("1|2", "1\n3,thé glacé,2"),
        "Drinks of the house\n\nName,menu\n" + CANONICAL_CSV,
        f"```csv\n{CANONICAL_CSV}```\n",
        CANONICAL_CSV.replace("1|2", '"1\n2"'),
        CANONICAL_CSV.replace("1|2", "1,2").replace("parents", "Parent 1,Parent 2"),
        "id,code,name,parent_code\n3,1,boisson,\n1,2,café crème,1\n2,3,thé glacé,1|2\n",
        CANONICAL_CSV + "Total,,3\n",
        "sep=;\n" + CANONICAL_CSV.replace(",", ";"),
        *(CANONICAL_CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        build_two_sheet_workbook(
            ["Drinks"],
            [None, "ID", "Label", "Parent"],
            [None, 1, "boisson"],
            [None, 2, "café crème", 1],
            [None, "3", " thé glacé", "1|2"],
        ),
    ],
    ids=lambda content: repr(content[:24]),
)
def test_table_variant_equals_canonical_table(write_file, content):
    taxonomy = load(write_file("drinks.csv", content))
    assert dict(taxonomy) == dict(load(write_file("clean.csv", CANONICAL_CSV)))
    assert taxonomy["3"].parents == ("1", "2") and not taxonomy.problems


@given(
    concept_lists(), st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
)
def test_csv_writer_output_round_trips(concepts, delimiter, quoting):
    rows = [
        (c.id, c.label, "|".join(c.parents), "|".join(c.synonyms), c.definition) for c in concepts
    ]
    if any(cell.startswith("'") for row in rows for cell in row):
        # A leading apostrophe can be a formula escape, which is tested separately.
        rows = concepts = []
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, quoting=quoting)
    writer.writerows([("id", "label", "parents", "synonyms", "definition"), *rows])
    assert list(read_sample("t.csv", buffer.getvalue()).values()) == concepts


@pytest.mark.parametrize(
    "labels", [['"big', 'small"'], ['"Smart"', "plain"], ['"a" or "b"', '12" single']]
)
def test_quotes_in_unquoted_tsv_are_literal(write_file, labels):
    text = "id\tlabel\tparents\n" + "".join(f"{i}\t{label}\t\n" for i, label in enumerate(labels))
    assert [c.label for c in load(write_file("t.tsv", text)).values()] == labels


def test_codes_stay_strings_and_obsolete_rows_are_retired(write_file):
    text = "code,name,parent,obsolete\n04,a,,\n04.1,b,04,no\n04.10,c,04.1,\n05,d,,TRUE\n"
    taxonomy = load(write_file("t.csv", text))
    assert taxonomy.path("04.10") == ("04", "04.1", "04.10")
    assert list(taxonomy.retired) == ["05"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\n1,a\n", "line 1: there is no column 'parents' among 'id', 'label'"),
        ("id,label,parents\n", "no live concepts"),
        ("id,label,label,parents\n1,a,b,\n", "line 1: 'label' and 'label' are each a label column"),
        ('id,label,parents\n1,a,\n2,"b,1\n3,c,1\n', "line 3: a quote"),
        ("id,label,parents\n1,a,\n2,b, c,1\n", "line 3: the row has more cells"),
        ("id,label,parents\n1,a,\n2,a,\n3,b,a\n", "line 4: 'a' is ambiguous: it may be 1 or 2"),
        ('id,label,parents\n1,a,\n2,"b,1\n3,c,1\n4,pipe 12",1\n', "line 3: a quote"),
        ("id,label,parents,retired\n1,a,,maybe\n", "line 2: 'maybe' is not a valid value"),
        (" \n", "is empty"),
        (b"PK\x03\x04 cut off", "not a readable workbook"),
        (bytes(range(256)), "not text"),
    ],
)
def test_invalid_table_is_rejected_with_cause(write_file, content, message):
    with pytest.raises(InputError, match=message):
        load(write_file("t.csv", content))


def test_workbook_with_oversized_used_range_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1000000"] = "x"
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="stray cells"):
        load(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("name", "content", "expected_labels"),
    [
        (
            "t.txt",
            'aorta, abdominal\n\n title \n12" single',
            ["aorta, abdominal", "title", '12" single'],
        ),
        ("t.txt", "name\nlabel\nname, family\n", ["name", "label", "name, family"]),
        ("t.txt", "Label\nmocha, iced\n", ["mocha, iced"]),
        ("t.txt", "label\tsource\nmocha\tmenu\n", ["mocha"]),
        ("t.txt", '"label","notes"\n"mocha","x"\n', ["mocha"]),
        ("t.txt", "rum\ngin, term, id\n", ["rum", "gin, term, id"]),
        ("t.csv", "rum\ngin\nlabel\ntea\n", ["rum", "gin", "label", "tea"]),
        ("t.csv", "mocha\ntitle\n", ["mocha", "title"]),
        ("t.csv", "Spring menu\n\nLABEL\nmocha\n", ["mocha"]),
        ("t.csv", "label\n'=1+1\n'tis\n", ["=1+1", "'tis"]),
    ],
)
def test_read_terms_distinguishes_header_from_labels(write_file, name, content, expected_labels):
    assert [term.label for term in read_terms(write_file(name, content))] == expected_labels


def test_read_terms_keeps_extra_columns_and_flags_invalid_rows(write_file):
    rows = [
        "Term,Synonyms,Description,By,By",
        "a,b|c,d,me,you",
        ",,x,,",
        "e,,f,g,h,i",
        '"j,,,,',
        "k",
    ]
    terms = read_terms(write_file("t.csv", "\n".join(rows)))
    assert terms[0] == Term("a", "d", ("b", "c"), extra={"By": "me", "By 5": "you"})
    assert [term.error[:6] for term in terms] == ["", "line 3", "line 4", "line 5", ""]


@pytest.mark.parametrize(
    "content",
    [
        "word,meaning\nmocha,a coffee\n",
        "definition\na coffee\n",
        "word,meaning\nmocha,a coffee\ntitle,a heading\n",
        "product,category\nmocha,coffee\n",
    ],
)
def test_read_terms_rejects_table_without_label_column(write_file, content):
    with pytest.raises(InputError, match="no column 'label'"):
        read_terms(write_file("t.csv", content))


def test_edge_list_creates_unlisted_root(write_file):
    taxonomy = load(write_file("t.csv", "child,parent\ncoffee,drink\nlatte,coffee\n"))
    assert taxonomy.path("latte") == ("drink", "coffee", "latte")
    assert [(p.kind, p.line) for p in taxonomy.problems] == [("unlisted_parent", 2)]


def test_merged_cell_value_applies_to_every_row(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [("id", "label", "parent"), (1, "drink"), (2, "tea", 1), (3, "coffee")]:
        workbook.active.append(row)
    workbook.active.merge_cells("C3:C4")
    workbook.save(tmp_path / "t.xlsx")
    assert load(tmp_path / "t.xlsx").children("1") == ["2", "3"]


def test_possible_additional_tier_column_is_logged(write_file, caplog):
    load(write_file("notes.csv", "Category,Subcategory,Note\nfood,fruit,fresh\nfood,nuts,dry\n"))
    path = write_file("t.csv", "Category,Subcategory,Product\nfood,fruit,fig\nfood,fruit,pear\n")
    assert len(load(path, columns={"tiers": "Category,Subcategory,Product"})) == 4
    assert not caplog.text
    assert len(load(path)) == 2
    assert '--column "tiers=Category,Subcategory,Product"' in caplog.text


def test_loading_table_does_not_import_other_readers(write_file):
    script = "import sys, taxograft; taxograft.load(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", script, write_file("t.csv", CANONICAL_CSV)]
    modules = subprocess.check_output(command, text=True).split()
    reader_names = ("lexical.lmf", "text.markup", "nested", "obo", "rdf")
    readers = {f"taxograft.formats.{name}" for name in reader_names}
    assert all(importlib.util.find_spec(name) for name in readers)  # Detects renamed modules.
    assert "taxograft.formats.tabular" in modules and readers.isdisjoint(modules)
