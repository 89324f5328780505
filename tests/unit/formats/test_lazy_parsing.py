"""Turtle clauses and worksheet cells are parsed on demand, with the result of a full parse."""

from hypothesis import given
from hypothesis import strategies as st

from taxograft.formats.rdf.turtle_scanner import scan_statements
from taxograft.formats.tabular.xlsx.parts import XmlPart
from taxograft.formats.text.markup import parse_xml

TURTLE_OBJECTS = [
    *(":a.b", r":a\.", "<urn:a.#b>", "1.5", ".5", "-.5e1", "1", "true"),
    *('"a . # b"', "'''a .\n' . '''", r'"\". "@en', '"."^^:t', "[ :p .5 ; :q :b ]", "( 1 .5 )"),
]
CELL_TEMPLATES = [
    "<{p}c/>",
    '<{p}c t="inlineStr"><{p}is><{p}t>thé 𝄞 &lt;/row></{p}t></{p}is></{p}c>',
    "\r\n <{p}c s='1'><{p}v>1</{p}v></{p}c >",
    "<{p}c><{p}f>A1</{p}f></{p}c>",
    "<{p}c><{p}f/></{p}c>",
]
ROW_TEMPLATES = ["<{p}row>{cells}</{p}row>", '<{p}row ht="9" >{cells}\n</{p}row >', "<{p}row />"]


@given(
    st.lists(st.lists(st.sampled_from(TURTLE_OBJECTS), min_size=1, max_size=3), min_size=1),
    st.sampled_from([" .\n", ".\n", " ; . # a . b\n", " # a . b\n. PREFIX x: <urn:x.>\n"]),
)
def test_turtle_statements_end_at_their_own_period(object_lists, terminator):
    statements = (f":s{i} :p {', '.join(o)}{terminator}" for i, o in enumerate(object_lists))
    text = "@prefix : <urn:> .\n" + "".join(statements)
    assert [
        (statement.subject, [text[node.start : node.end] for node in clause.objects])
        for statement in scan_statements(text)
        for clause in statement.clauses
    ] == [(f"urn:s{index}", objects) for index, objects in enumerate(object_lists)]


@given(
    st.lists(st.tuples(st.sampled_from(ROW_TEMPLATES), st.lists(st.sampled_from(CELL_TEMPLATES)))),
    st.sampled_from(["", "x:"]),
    st.sampled_from(["", "<!-- <row><c/> -->", "<?note <row><c/> ?>"]),
)
def test_lazy_cells_equal_full_parse(rows, prefix, comment):
    def list_spans(cells):
        return [(e.tag, e.start, e.end, e.text) for cell in cells for e in cell.iter_elements()]

    content = "".join(
        comment + row.format(p=prefix, cells="".join(cells).format(p=prefix)) for row, cells in rows
    )
    xml = f'\ufeff<?xml version="1.0"?><worksheet><sheetData>{content}</sheetData></worksheet>'
    part = XmlPart("sheet", xml.encode())
    assert len(part.formulas) == content.count(f"<{prefix}f")
    expected_rows = parse_xml(part.source).children[0].children
    for row, expected_row in zip(part.rows.values(), expected_rows, strict=True):
        assert list_spans(part.index_cells(row).values()) == list_spans(expected_row.children)
