"""Rows are inserted into workbooks with their formulas and references intact."""

import io
import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.formatting.rule import FormulaRule
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.formula import ArrayFormula
from openpyxl.worksheet.table import Table, TableFormula
from python_calamine import CalamineWorkbook

from taxograft import Decision, DecisionError, InputError, apply, load, read_decisions, read_terms
from taxograft.formats.tabular.xlsx.references import translate_formula

SHEET_PART = "xl/worksheets/sheet1.xml"
HEADER = ("id", "label", "parent", "stock")
ROWS = [("T1", "tools", None, 4), ("T2", "saws", "T1", 12), ("T3", "drills", "T1", 7)]
ADD_DECISIONS = [Decision("files", "tools"), Decision("rasps", "files")]


def create_workbook(*rows):
    workbook = openpyxl.Workbook()
    workbook.active.title = "My data"
    for row in rows:
        workbook.active.append(row)
    return workbook


def add_table(workbook, reference, totals_row_count=None, name="Stock"):
    table = Table(displayName=name, ref=reference, totalsRowCount=totals_row_count)
    workbook.active.add_table(table)
    workbook.save(io.BytesIO())  # Saving creates the table's columns and its filter.
    if totals_row_count:
        table.autoFilter.ref = f"{reference[:-1]}{int(reference[-1]) - 1}"
    return table


def read_parts(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def write_parts(path, parts):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)


@pytest.fixture
def save_workbook(tmp_path):
    def save_workbook(workbook, replacements=None):
        """Save `workbook` and return its path.

        `replacements` maps substrings of the first sheet's XML to new text, to produce markup
        that openpyxl cannot write.
        """
        workbook.save(buffer := io.BytesIO())
        parts = read_parts(buffer.getvalue())
        for original, replacement in (replacements or {}).items():
            sheet_xml = parts[SHEET_PART].replace("<v></v>", "<v/>").replace("<v />", "<v/>")
            assert original in sheet_xml
            parts[SHEET_PART] = sheet_xml.replace(original, replacement)
        write_parts(path := tmp_path / "workbook.xlsx", parts)
        return path

    return save_workbook


def apply_and_open(path, decisions=ADD_DECISIONS):
    path.write_bytes(apply(path, decisions).content)
    return openpyxl.load_workbook(path)


def create_annotated_workbook():
    rows = [(*row, f"=D{n}/$D$5", f"=SUM($D$2:D{n})") for n, row in enumerate(ROWS, 2)]
    totals = ("Summe", None, None, "=SUBTOTAL(109,Stock[stock])", "=SUM(E2:E4)")
    workbook = create_workbook((*HEADER, "fraction", "running", "length"), *rows, totals)
    sheet, table = workbook.active, add_table(workbook, "A1:G5", totals_row_count=1)
    formula = TableFormula(attr_text="LEN(Stock[[#This Row],[label]])")
    table.tableColumns[6].calculatedColumnFormula = formula
    sheet.add_data_validation(DataValidation("list", "$A$2:$A$4", sqref="C2:C4"))
    sheet.conditional_formatting.add("D2:D4", FormulaRule(["D2>$D$5/2"]))
    sheet["D5"].comment = Comment("checked", "stores")
    sheet["I7"] = '=D5&" in D5"'
    sheet.merge_cells("I7:J7")
    chart = BarChart()
    chart.add_data(Reference(sheet, 4, 2, 4, 4))
    sheet.add_chart(chart, "A9")
    workbook.defined_names["Ids"] = DefinedName("Ids", attr_text="'My data'!$A$2:$A$4")
    summary = workbook.create_sheet("Summary")
    summary.append(["='My data'!D5+D5", "=COUNTA('My data'!A2:A4)", "='My data'!D4"])
    return workbook


def test_rows_are_inserted_into_table_above_totals_row(save_workbook):
    path = save_workbook(create_annotated_workbook())
    assert list(load(path)) == ["T1", "T2", "T3"]
    workbook = apply_and_open(path)
    sheet, table = workbook.active, workbook.active.tables["Stock"]
    length_formula = "=LEN(Stock[[#This Row],[label]])"
    assert [row[:7] for row in sheet.values][3:7] == [
        ("T3", "drills", "T1", 7, "=D4/$D$7", "=SUM($D$2:D4)", None),
        ("T4", "files", "T1", None, "=D5/$D$7", "=SUM($D$2:D5)", length_formula),
        ("T5", "rasps", "T4", None, "=D6/$D$7", "=SUM($D$2:D6)", length_formula),
        ("Summe", None, None, "=SUBTOTAL(109,Stock[stock])", "=SUM(E2:E6)", None, None),
    ]
    assert (table.ref, table.autoFilter.ref) == ("A1:G7", "A1:G6")
    [validation], [formatting] = sheet.data_validations.dataValidation, sheet.conditional_formatting
    assert (validation.sqref, validation.formula1) == ("C2:C6", "$A$2:$A$6")
    assert (formatting.sqref, formatting.rules[0].formula) == ("D2:D6", ["D2>$D$7/2"])
    assert workbook.defined_names["Ids"].attr_text == "'My data'!$A$2:$A$6"
    assert (sheet["D7"].comment.text, sheet["I9"].value) == ("checked", '=D7&" in D5"')
    assert str(sheet.merged_cells) == "I9:J9"
    expected_summary = ("='My data'!D7+D5", "=COUNTA('My data'!A2:A6)", "='My data'!D4")
    assert list(workbook["Summary"].values) == [expected_summary]
    parts = read_parts(path.read_bytes())
    assert "'My data'!$D$2:$D$6" in parts["xl/charts/chart1.xml"]
    assert "<row>10</row>" in parts["xl/drawings/drawing1.xml"]
    assert "Row>6<" in next(text for name, text in parts.items() if name.endswith(".vml"))
    assert list(load(path)) == ["T1", "T2", "T3", "T4", "T5"]


@pytest.mark.parametrize(
    "leading_cells", [("Summe", None), (None, "All items"), ("Total", "all"), (None, None)]
)
def test_rows_are_inserted_above_sum_row_and_notes(save_workbook, leading_cells):
    notes = [(), (None, None, None, "Counted in May")]
    path = save_workbook(
        create_workbook(HEADER, *ROWS, (*leading_cells, None, "=SUM(D2:D4)"), *notes)
    )
    assert len(load(path)) == 3
    rows = list(apply_and_open(path).active.values)
    assert [row[1] for row in rows[4:6]] == ["files", "rasps"]
    assert (rows[6], rows[8]) == ((*leading_cells, None, "=SUM(D2:D6)"), notes[1])


def test_rows_are_inserted_above_note_in_label_column(save_workbook):
    path = save_workbook(
        create_workbook(("label", "parent"), ["tools"], ("saws", "tools"), (), ["In May"])
    )
    labels = [row[0] for row in apply_and_open(path).active.values]
    assert labels == ["label", "tools", "saws", "files", "rasps", None, "In May"]


def test_parent_row_with_subtotal_is_read_as_concept(save_workbook):
    rows = [("saws", "tools", 12), ("drills", "tools", 7), ("tools", None, "=SUM(C2:C3)")]
    taxonomy = load(save_workbook(create_workbook(("label", "parent", "stock"), *rows)))
    assert len(taxonomy) == 3 and not taxonomy.problems


def test_insertion_does_not_shift_adjacent_list(save_workbook):
    workbook = create_workbook(HEADER, *ROWS)
    add_table(workbook, "A1:D4")
    for number in range(1, 8):
        workbook.active[f"F{number}"] = f"unit {number}"
    sheet = apply_and_open(save_workbook(workbook)).active
    assert [cell.value for cell in sheet["F"]] == [f"unit {number}" for number in range(1, 8)]
    assert (sheet["B6"].value, sheet.tables["Stock"].ref) == ("rasps", "A1:D6")


def test_copied_row_keeps_numeric_values_and_adjacent_cells(save_workbook):
    rows = [
        ("tools", None, 1),
        ("saws", "tools", 2.5, None, "box"),
        ("sharp", None, 3, None, "bag"),
    ]
    workbook = create_workbook(
        ("label", "parent", "weight"), *rows, (None, None, None, None, "tin")
    )
    sheet = apply_and_open(save_workbook(workbook), [Decision("saws", ("tools", "sharp"))]).active
    assert list(sheet.values)[4] == ("saws", "sharp", 2.5, None, "tin")


def test_extension_rules_and_page_breaks_are_updated(save_workbook):
    def format_extensions(last_row):
        return (
            f'<rowBreaks><brk id="{last_row + 1}"/></rowBreaks><extLst><ext uri="u" xmlns:x14="a" '
            f'xmlns:xm="b"><x14:dataValidation><x14:formula1><xm:f>$A$2:$A${last_row}</xm:f>'
            f"</x14:formula1><xm:sqref>C2 C3:C{last_row}</xm:sqref></x14:dataValidation></ext>"
            "</extLst></worksheet>"
        )

    workbook = create_workbook(HEADER, *ROWS, ("Total", None, None, "=SUM(D2:D4)"))
    revision = apply(save_workbook(workbook, {"</worksheet>": format_extensions(4)}), ADD_DECISIONS)
    assert read_parts(revision.content)[SHEET_PART].endswith(format_extensions(6))


def test_shared_formulas_are_filled_down_and_updated(save_workbook):
    rows = [(*row, f"=D{n}/D$5") for n, row in enumerate(ROWS, 2)]
    workbook = create_workbook((*HEADER, "fraction"), *rows, ("Total", None, None, "=SUM(D2:D4)"))
    replacements = {f"<f>D{n}/D$5</f>": '<f t="shared" si="0"/>' for n in (3, 4)}
    replacements["<f>D2/"] = '<f t="shared" ref="E2:E4" si="0">D2/'
    sheet = apply_and_open(save_workbook(workbook, replacements)).active
    assert [cell.value for cell in sheet["E"][1:6]] == [f"=D{n}/D$7" for n in range(2, 7)]


def test_derived_column_gets_cached_formula_and_key_column_gets_constant(save_workbook):
    format_lookup = 'IFERROR(VLOOKUP(C{},$A$2:$B${},2,0),"")'.format
    rows = [("T1", "tools", None), ("T2", "saws", "=A2"), ("T3", "drills", "=A2")]
    rows = [(*row, f"={format_lookup(n, 4)}") for n, row in enumerate(rows, 2)]
    cached_values = {"D2": "", "D3": "tools", "D4": "tools", "C3": "T1", "C4": "T1"}
    workbook = create_workbook(("id", "label", "parent id", "parent name"), *rows)
    replacements = {}
    for address, value in cached_values.items():
        formula_xml = f"<f>{workbook.active[address].value[1:]}</f>"
        uncached_xml = f'<c r="{address}">{formula_xml}<v/>'
        replacements[uncached_xml] = f'<c r="{address}" t="str">{formula_xml}<v>{value}</v>'
    path = save_workbook(workbook, replacements)
    sheet = apply_and_open(path).active
    assert list(sheet.values)[5] == ("T5", "rasps", "T4", f"={format_lookup(6, 6)}")
    apply_and_open(path, [Decision("rasps", "saws", "move")])
    row = (
        CalamineWorkbook.from_path(path)
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()[5]
    )
    assert row == ["T5", "rasps", "T2", "saws"]
    with pytest.raises(DecisionError, match=r"row 1.*C4 is a formula"):
        apply_and_open(path, [Decision("drills", "saws", "move")])


def test_edit_removes_calculation_chain_and_requests_recalculation(save_workbook):
    workbook = create_workbook(HEADER, *ROWS, ("Total", None, None, "=SUM(D2:D4)"))
    workbook.calculation.fullCalcOnLoad = False
    parts = read_parts((path := save_workbook(workbook)).read_bytes())
    parts["xl/calcChain.xml"] = '<calcChain><c r="D5" i="1"/></calcChain>'
    override = '<Override PartName="/xl/calcChain.xml" ContentType="application/xml"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", override)
    write_parts(path, parts)
    assert apply_and_open(path).calculation.fullCalcOnLoad
    assert "calcChain" not in str(read_parts(path.read_bytes()))


def test_new_synonyms_column_extends_table(save_workbook):
    workbook = create_workbook(HEADER, *ROWS)
    add_table(workbook, "A1:D4")
    sheet = apply_and_open(
        save_workbook(workbook), [Decision("borers", "drills", "synonym")]
    ).active
    table = sheet.tables["Stock"]
    assert (table.ref, table.column_names[-1], sheet["E4"].value) == ("A1:E4", "synonyms", "borers")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"I2": '=INDIRECT("D5")'}, "names D5 as text"),
        ({"I2": "=SUM('My data:Other'!D5)"}, "several sheets"),
        ({"G3": ArrayFormula("G3:G6", "=ROW(A1:A4)")}, "array formula in G3:G6"),
        ({"G3": "unit", "G4": "box", "G6": "bag"}, "other table, G3:G6"),
    ],
)
def test_unsafe_insertion_is_rejected(save_workbook, cells, message):
    workbook = create_workbook(HEADER, *ROWS, ("Total", None, None, "=SUM(D2:D4)"))
    workbook.create_sheet("Other")
    for address, value in cells.items():
        workbook.active[address] = value
    if "G4" in cells:
        add_table(workbook, "G3:G6")
    with pytest.raises(DecisionError, match=f"row 1.*{message}.*--export table"):
        apply_and_open(save_workbook(workbook))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("LOG10(A1)+$A$1+A$1+$A1", "LOG10(B2)+$A$1+B$1+$A2"),
        ("SUM(A:A,1:2,'A1''s'!A1:B2,[1]X!A1)", "SUM(B:B,2:3,'A1''s'!B2:C3,[1]X!B2)"),
        ('"A1"&Q1![x]&T[[#This Row],[A1]]&ZZZ1&A1_B&1E5', None),
    ],
)
def test_translate_formula_shifts_only_relative_references(formula, expected):
    assert translate_formula(formula, 1, 1) == (expected or formula)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, ROWS[0], ("T2", "saws", "=A2"), ("T3", "drills", "=A2")], "C3, C4 are formulas"),
        ([HEADER, *ROWS, ('="T4"', '="files"', "=A2")], "A5, B5, C5 are formulas"),
        ([("id", "label", "parent", '="definition"'), *ROWS], "D1 is a formula"),
        ([("id", "label", '="parent"'), *ROWS], "C1 is a formula"),
        ([("L1", "L2"), ("tools", "saws"), ("=A2", "drills")], "A3 is a formula"),
        ([("tools",), ("tools", '="saws"')], "B2 is a formula"),
    ],
)
def test_taxonomy_with_uncached_formulas_is_rejected(save_workbook, rows, message):
    with pytest.raises(InputError, match=f"{message} with no saved value"):
        load(save_workbook(create_workbook(*rows)))


def test_placeholder_zeros_are_not_cached_values(save_workbook):
    workbook = create_workbook(HEADER, *ROWS, ("T4", "files", "=A2"))
    with pytest.raises(InputError, match="line 5: C5 is a formula"):
        load(save_workbook(workbook, {"<v/>": "<v>0</v>"}))


def test_uncached_formulas_in_terms_and_decisions_are_reported(save_workbook, caplog):
    header = ("label", "parents", "definition", "note")
    rows = [("awl", "tools", None, "=1+1"), ("=A2", "=B2"), ("adze", "tools", "=A2")]
    path = save_workbook(create_workbook(header, *rows))
    errors = [term.error for term in read_terms(path)]
    assert not errors[0] and "A3 is a formula" in errors[1] and "C4 is a formula" in errors[2]
    assert "D2, B3 are formulas" in caplog.text
    with pytest.raises(InputError, match="A3, B3 are formulas"):
        read_decisions(save_workbook(create_workbook(header[:2], rows[0][:2], rows[1])))


@pytest.mark.parametrize("label", ["Order_x0020_Date", "_x005F_x0041_", "a_x000d__x000A_b"])
def test_text_resembling_xlsx_escape_is_preserved(save_workbook, write_file, label):
    path = save_workbook(create_workbook(HEADER, *ROWS))
    revision = apply(path, [Decision(label, "tools")])
    assert load(write_file("new.xlsx", revision.content))["T4"].label == label
    export_path = write_file("export.xlsx", revision.export("table", ".xlsx"))
    assert [term.label for term in read_terms(export_path)] == [label]


@pytest.mark.parametrize(
    ("footer_rows", "expected_last_row"),
    [
        ([("Count:", None, "=COUNTA(B2:B4)")], ["Count:", None, "=COUNTA(B2:B6)", None]),
        ([("Items", "=ROWS(B2:B4)")], ["Items", "=ROWS(B2:B6)", None, None]),
        ([(None, '=COUNTA(B2:B4)&" items"')], [None, '=COUNTA(B2:B6)&" items"', None, None]),
        ([("Totaal", "all", None, "=SUM(D2:D4)")], ["Totaal", "all", None, "=SUM(D2:D6)"]),
        (
            [("Total stock", "all", None, "=SUM(D2:D4)")],
            ["Total stock", "all", None, "=SUM(D2:D6)"],
        ),
        ([("-", "Total", "-", "=SUM(D2:D4)")], ["-", "Total", "-", "=SUM(D2:D6)"]),
        ([("Entries", None, "=COUNTA(B:B)-1")], ["Entries", None, "=COUNTA(B:B)-1", None]),
        ([(None, "=COUNTA(Stock[label])")], [None, "=COUNTA(Stock[label])", None, None]),
        ([("Count", "=ROWS(Stock)")], ["Count", "=ROWS(Stock)", None, None]),
        ([(None, "Total", None, 23)], [None, "Total", None, 23]),
        (
            [("Total", None, None, "=SUM(D2:D4)"), ("Reserve", None, None, "=D5*0.2")],
            ["Reserve", None, None, "=D7*0.2"],
        ),
    ],
)
def test_summary_rows_stay_below_inserted_rows(save_workbook, footer_rows, expected_last_row):
    path = save_workbook(create_workbook(HEADER, *ROWS, *footer_rows))
    assert list(load(path)) == ["T1", "T2", "T3"]
    rows = list(apply_and_open(path).active.values)
    assert [row[1] for row in rows[4:6]] == ["files", "rasps"]
    assert list(rows[-1]) == expected_last_row


@pytest.mark.parametrize(
    "row",
    [
        ("T4", "Total", "T1", 23),
        ("T4", "other", None, "=100-SUM(D2:D4)"),
        ("T4", "total stations", "T1", "=100-SUM(D2:D4)"),
        ("T4", "total stations", None, "=COUNTIF(C2:C4,A5)"),
    ],
)
def test_last_row_resembling_total_is_read_as_concept(save_workbook, row):
    assert load(save_workbook(create_workbook(HEADER, *ROWS, row)))["T4"].label == row[1]
