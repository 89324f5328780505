"""The layout of the sheet, Markdown output, and the display of placements."""

import csv
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import openpyxl
import pytest
from markdown_it import MarkdownIt

from taxograft import (
    Candidate,
    Concept,
    Finding,
    Placement,
    Taxonomy,
    Term,
    apply,
    read_decisions,
    save,
    save_findings,
)
from tests.support.requirements import require_path

MARKUP = "<img src=x onerror=alert(1)> | **b** [a](http://x.test) `c` \\ $x$"


class TextCollector(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text.replace("\u200b", ""))


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


def test_exists_row_shows_match_and_its_parent(placer, tmp_path):
    save(placer.place(["Lattes", "beverage"]), sheet := tmp_path / "out.csv")
    headings = "parents", "parent label", "path", "reason", "same as"
    assert [[row[heading] for heading in headings] for row in read_rows(sheet)] == [
        [
            "D06",
            "milk coffee",
            "drink > coffee > espresso drink > milk coffee > latte",
            "the same as latte",
            "D08",
        ],
        ["", "(top level)", "drink", "the same as drink", "D01"],
    ]


@pytest.mark.parametrize("deleted_heading", ["", "reason", "path", "status"])
@pytest.mark.parametrize(
    ("label", "edits", "expected_label", "expected_parents"),
    [
        ("Lattes", {"action": "synonym"}, "latte", ("D06",)),
        ("beverage", {"action": "synonym"}, "drink", ()),
        ("Lattes", {"action": "add"}, "Lattes", ("D06",)),
        ("Lattes", {"action": "add", "parents": "D02"}, "Lattes", ("D02",)),
    ],
)
def test_exists_row_is_applied(
    placer, drinks_path, tmp_path, deleted_heading, label, edits, expected_label, expected_parents
):
    save(placer.place(label), sheet := tmp_path / "out.csv")
    row = read_rows(sheet)[0] | edits
    if deleted_heading == "path" and "parents" in edits:
        del row["parent label"]
    row.pop(deleted_heading, None)
    revision = apply(drinks_path, read_decisions(write_rows(sheet, [row])))
    concept = revision.taxonomy[revision.ids[0]]
    assert (concept.label, concept.parents) == (expected_label, expected_parents)


def test_exists_row_follows_edited_parent_label(placer, drinks_path, tmp_path):
    save(placer.place("Lattes"), sheet := tmp_path / "out.csv")
    row = read_rows(sheet)[0] | {"action": "add", "parent label": "latte"}
    revision = apply(drinks_path, read_decisions(write_rows(sheet, [row])))
    assert revision.taxonomy[revision.ids[0]].parents == ("D08",)


def test_match_parent_is_on_its_path():
    taxonomy = Taxonomy([Concept("a", "a"), Concept("b", "b", "a"), Concept("c", "c", ("a", "b"))])
    match = Candidate.from_taxonomy(taxonomy, "c", 1)
    record = Placement("new:1", Term("c"), "exists", matches=(match,)).to_dict()
    assert (record["matches"][0]["parent_id"], match.path) == ("b", ("a", "b", "c"))


def assert_sheet_layout(sheet, expected_choices, expected_visible_count):
    headings = [cell.value for cell in sheet[1]]
    (validation,) = sheet.data_validations.dataValidation
    assert (validation.type, validation.formula1) == ("list", f'"{expected_choices}"')
    assert not validation.showDropDown  # In the file format, true hides the arrow.
    assert sheet.cell(sheet.max_row, headings.index("action") + 1).coordinate in validation
    hidden_numbers = [
        number
        for dimension in sheet.column_dimensions.values()
        if dimension.hidden and dimension.outlineLevel == 1
        for number in range(dimension.min, dimension.max + 1)
    ]
    assert hidden_numbers == list(range(expected_visible_count + 1, len(headings) + 1))
    assert headings[expected_visible_count] == "rank 2 id"


def test_audit_workbook_offers_move(placer, tmp_path):
    parents = placer.place("rum")[0].candidates
    save_findings([Finding("D08", "latte", "misplaced", 1, (), parents)], tmp_path / "out.xlsx")
    assert_sheet_layout(openpyxl.load_workbook(tmp_path / "out.xlsx").active, "move,reject", 12)


@pytest.mark.parametrize("is_resaved", [False, True])
def test_workbook_has_drop_down_and_round_trips(placer, drinks_path, tmp_path, is_resaved):
    placements = placer.place([Term("=1+1 juice", extra={"sku": "007"}), "Lattes", "rum"])
    save(placements, path := tmp_path / "out.xlsx")
    workbook = openpyxl.load_workbook(path)
    workbook.active["D2"], workbook.active["D3"] = "add", "synonym"
    workbook.save(path)
    if is_resaved:
        unmarked_path = tmp_path / "unmarked.xlsx"
        save(placements, unmarked_path)
        unmarked_path, path = convert_with_libreoffice([unmarked_path, path], tmp_path / "resaved")
        assert_sheet_layout(openpyxl.load_workbook(unmarked_path).active, "add,synonym,reject", 16)
    assert_sheet_layout(openpyxl.load_workbook(path).active, "add,synonym,reject", 16)
    revision = apply(drinks_path, read_decisions(path))
    added = revision.taxonomy[revision.ids[0]]
    assert (added.label, added.parents) == ("=1+1 juice", (placements[0].candidates[0].id,))
    assert revision.ids[1:] == ("D08", None) and "Lattes" in revision.taxonomy["D08"].synonyms


def convert_with_libreoffice(paths, output_directory):
    require_path(Path(shutil.which("soffice") or "/usr/bin/soffice"), "needs LibreOffice Calc")
    profile = f"-env:UserInstallation={(output_directory / 'profile').as_uri()}"
    options = "--headless", "--convert-to", "xlsx", "--outdir", output_directory
    subprocess.run(["soffice", profile, *options, *paths], check=True, capture_output=True)
    return [output_directory / path.name for path in paths]


def test_markdown_keeps_text_as_text(placer, tmp_path):
    terms = [Term(MARKUP, extra={"<b>": "two\nlines"}), "Lattes"]
    save(placer.place(terms), path := tmp_path / "out.md")
    text = path.read_text("utf-8")
    page = TextCollector(MarkdownIt().enable("table").render(text))
    assert page.tags == {"table", "thead", "tbody", "tr", "th", "td"}
    assert {MARKUP, "<b>", "two lines", "the same as latte"} <= set(page.texts)
    assert len(text.splitlines()) == 4


def test_list_cells_are_joined_in_tables(placer, tmp_path):
    extra = {"tags": ["a", 2.0], "size": {"cl": [33]}}
    save(placer.place(Term("rum", extra=extra)), sheet := tmp_path / "out.csv")
    (row,) = read_rows(sheet)
    assert (row["tags"], row["size"]) == ("a|2", '{"cl": [33]}')


def test_repr_is_one_short_line():
    tea = Candidate("1", "tea", ("tea",), 0.625)
    placements = [
        Placement("new:1", Term("chai"), "review", (tea,)),
        Placement("new:2", Term("cha"), "exists", (), (tea,)),
        Placement("new:3", Term("x\n" * 2000), "error", error="the label is too long"),
    ]
    assert list(map(repr, placements)) == [
        "<Placement 'chai': review, under 'tea' (62%)>",
        "<Placement 'cha': exists, same as 'tea' (62%)>",
        f"<Placement '{'x ' * 24}x…': error, the label is too long>",
    ]


def test_placement_display_escapes_text():
    candidate = Candidate(MARKUP, MARKUP, (MARKUP,), 0.5, MARKUP)
    placement = Placement("new:1", Term(MARKUP), "review", (candidate,), warnings=(MARKUP,))
    page = TextCollector(placement._repr_html_())
    assert page.tags == {"div", "p", "b", "table", "thead", "tbody", "tr", "th", "td"}
    assert page.texts.count(MARKUP) == 5


def test_taxonomy_display_is_escaped_and_bounded():
    concepts = [Concept(f"<i>{n}", MARKUP, f"<i>{n // 20}" if n else ()) for n in range(10_000)]
    page = TextCollector(html := Taxonomy(concepts)._repr_html_())
    assert page.tags == {"div", "p", "b", "ul", "li", "details", "summary", "small"}
    assert "10000 concepts" in html and "and 11 more" in html and len(html) < 20_000
