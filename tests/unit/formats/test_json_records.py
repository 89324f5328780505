"""Terms and decisions as JSON Lines, including the output of `place` and `audit`."""

import csv
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxograft import (
    Candidate,
    Finding,
    InputError,
    Placement,
    Term,
    apply,
    read_decisions,
    read_queries,
    read_terms,
    save,
    save_findings,
)
from taxograft.formats.tabular.io import spool
from taxograft.formats.tabular.io.cells import MAX_VALUE_DEPTH
from taxograft.formats.tabular.io.records import MAX_KEY_COUNT
from tests.support.strategies import label_texts

RECORDS = [
    {"id": 7, "Label": "rosé", "synonyms": ["pink wine", "a|b"], "parent": "wine"},
    {"Label": "rum", "definition": None, "path": ["drink", "spirit"]},
]
RECORD_TERMS = [
    Term("rosé", "", ("pink wine", "a|b"), "7", {"parent": "wine", "path": None}),
    Term("rum", extra={"parent": None, "path": ["drink", "spirit"]}),
]


def format_lines(records, **options):
    return "".join(f"{json.dumps(record, **options)}\n" for record in records)


def read_records(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


@pytest.mark.parametrize("name", ["t.jsonl", "t.json", "t.txt", "t"])
@pytest.mark.parametrize(
    "content",
    [
        format_lines(RECORDS),
        "\ufeff\n" + format_lines(RECORDS, ensure_ascii=False).replace("\n", "\r\n\r\n"),
        format_lines(RECORDS, ensure_ascii=False).encode("utf-16"),
        gzip.compress(format_lines(RECORDS).encode(), mtime=0),
        format_lines(RECORDS, indent=2),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=1),
    ],
    ids=["lines", "windows", "utf-16", "gzip", "indented", "array", "indented array"],
)
def test_json_layouts_give_same_terms(write_file, name, content):
    assert read_terms(write_file(name, content)) == RECORD_TERMS


@pytest.mark.parametrize("indent", [None, 2])
def test_long_json_is_read_in_chunks(write_file, monkeypatch, indent):
    monkeypatch.setattr(spool, "CHUNK_SIZE_BYTES", 256)
    path = write_file("t.jsonl", format_lines(RECORDS * 50, indent=indent))
    assert read_terms(path) == RECORD_TERMS * 50


def test_strings_are_labels_and_bracketed_text_is_not_json(write_file):
    assert read_terms(write_file("t.json", '["rum", "gin"]')) == [Term("rum"), Term("gin")]
    terms = read_terms(write_file("t.txt", "[3H]thymidine\n{x}\n"))
    assert [term.label for term in terms] == ["[3H]thymidine", "{x}"]


def test_numeric_ids_are_read_as_written(write_file):
    content = '{"label": "a", "id": 4.10}\n{"label": "b", "id": 4.0}\n{"label": "c", "id": NaN}'
    assert [term.id for term in read_terms(write_file("t.jsonl", content))] == ["4.10", "4", ""]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"label": "b"', "this is not valid JSON (Expecting ',' delimiter at column 14)"),
        ("17", "a record must be an object"),
        ('{"definition": "b"}', "the label is empty"),
        ('{"label": {"en": "b"}}', "the label must be text"),
        ('{"label": ["b", "c"]}', "the label must be text"),
        ('{"label": "b", "synonyms": [{"a": 1}]}', "must be text or a list of texts"),
        ('{"label": "b", "n": ' + "9" * 5000 + "}", "too many digits"),
        ('{"label": "b", "x": ' + "[" * 33 + "]" * 33 + "}", "limit of 32 levels"),
        ('{"label": "b", "x": ' + "[" * 100_000 + "}", "limit of 32 levels"),
    ],
    ids=range(9),
)
def test_invalid_line_is_error_term(write_file, line, message):
    path = write_file("t.jsonl", f'{{"label": "a"}}\n\n{line}\n{{"label": "c"}}\n')
    first, invalid, last = read_terms(path)
    assert (first.label, first.error, last.label, last.error) == ("a", "", "c", "")
    assert invalid.error.startswith("line 3: ") and message in invalid.error


def test_value_at_depth_limit_is_kept(write_file):
    value = "[" * MAX_VALUE_DEPTH + "]" * MAX_VALUE_DEPTH
    (term,) = read_terms(write_file("t.jsonl", f'{{"label": "a", "x": {value}}}'))
    assert (term.error, term.extra) == ("", {"x": json.loads(value)})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"word": "a"}\n', "there is no key 'label' among 'word'"),
        ('{"word": "a", "category": "b"}\n', "there is no key 'label'"),
        ('{"label": "a", "Label": "b"}\n', "are each a label column"),
        ("label,definition\n", "line 1: this is not valid JSON"),
        ('{\n"label": "a"\n}\n{\n"label" "b"\n}', "line 5: this is not valid JSON"),
        ('[\n{"label": "a"}\n{"label": "b"}]', "line 3: this is not valid JSON"),
        ('[{"label": "a"},\n', "line 1: this is not valid JSON"),
        ('// note\n[\n{"label": "a"}\n]', "line 1: this is not valid JSON"),
        ("[" * 100_000, "limit of 32 levels"),
        (format_lines({"label": "a", f"k{n}": 1} for n in range(MAX_KEY_COUNT)), "1,000 different"),
    ],
    ids=range(10),
)
def test_unreadable_terms_are_rejected(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_terms(write_file("t.jsonl", content))


@given(
    st.lists(st.tuples(label_texts, label_texts), min_size=1, max_size=3),
    st.sampled_from(["jsonl", "csv", "xlsx"]),
)
def test_output_is_read_as_its_input_terms(tmp_path_factory, pairs, suffix):
    names = "parent", "Path", "status", "confidence", "rank 9 id", "sku"
    terms = [
        Term(label, text, id=f"n{index}", extra=dict.fromkeys(names, text))
        for index, (label, text) in enumerate(pairs)
    ]
    candidates = (Candidate("1", "tea", ("tea",), 0.5),) * 2
    path = tmp_path_factory.mktemp("output") / f"out.{suffix}"
    save([Placement(term.id, term, "review", candidates) for term in terms], path)
    assert read_terms(path) == terms


def test_supplier_columns_are_not_taken_for_results(write_file):
    content = "label,parents,parent label,path,status\nrum,7,spirit,a > spirit,new\n"
    (term,) = read_terms(write_file("t.csv", content))
    assert list(term.extra) == ["parents", "parent label", "path", "status"]


def test_queries_are_read_from_json_lines(write_file, drinks_taxonomy):
    path = write_file("q.jsonl", '{"label": "rum", "parents": ["spirit", "D44"]}\n')
    (query,) = read_queries(path, drinks_taxonomy)
    assert (query.term.label, query.parents) == ("rum", ("D41", "D44"))
    with pytest.raises(InputError, match="no key 'parents' among 'label'"):
        read_queries(write_file("q.jsonl", '{"label": "rum"}'), drinks_taxonomy)


def test_json_decisions_equal_csv_decisions(write_file):
    records = [
        {"id": "new:1", "label": "rum", "action": "add", "parents": [41], "xref": ["a", "b"]},
        {"label": "ron", "action": "synonym", "same_as": "new:1", "parents": None},
        {"label": "gin", "action": False, "synonyms": "genever|jenever"},
        {"label": "ale"},
    ]
    table = (
        "id,label,action,parents,xref,same as,synonyms\nnew:1,rum,add,41,a|b,,\n"
        ",ron,synonym,,,new:1,\n,gin,no,,,,genever|jenever\n,ale,,,,,\n"
    )
    decisions = read_decisions(write_file("d.jsonl", format_lines(records)))
    assert decisions == read_decisions(write_file("d.csv", table))
    assert [decision.row for decision in decisions] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"label": "b", ', "row 2: this is not valid JSON"),
        ('"b"', "row 2: a record must be an object"),
        ('{"label": "b", "parents": [{"id": 1}]}', "row 2: the parents must be text or a list"),
        ('{"label": "b", "action": "maybe"}', "row 2 .*'maybe' is not add"),
        ('{"label": "b", "action": "add", "status": "review", "candidates": []}', "no candidates"),
    ],
)
def test_invalid_decision_line_is_rejected(write_file, line, message):
    with pytest.raises(InputError, match=message):
        read_decisions(write_file("d.jsonl", f'{{"label": "a", "parents": "tea"}}\n{line}\n'))


def test_marked_output_has_same_effect_as_marked_sheet(placer, drinks_path, write_file, tmp_path):
    terms = [
        Term("dark rum", "A rum aged in barrels.", ("black rum",)),
        Term("rum", "A spirit distilled from sugar cane."),
        *map(Term, ["Lattes", "pour over", "gravity", "mocha"]),
    ]
    extra = {"parent": "n/a", "status": "rejected", "decision": "add", "note": "x"}
    placements = placer.place([Term(t.label, t.definition, t.synonyms, extra=extra) for t in terms])
    actions = ["add", "add", "synonym", "add", "reject", None]
    save(placements, tmp_path / "out.jsonl")
    save(placements, sheet := tmp_path / "out.csv")
    assert not apply(drinks_path, read_decisions(tmp_path / "out.jsonl")).diff

    records = zip(read_records(tmp_path / "out.jsonl"), actions, strict=True)
    content = format_lines(record | ({"action": a} if a else {}) for record, a in records)
    header, *rows = csv.reader(sheet.read_text("utf-8").splitlines())
    with sheet.open("w", encoding="utf-8", newline="") as file:
        marked_rows = ([*row[:3], a, *row[4:]] for row, a in zip(rows, actions, strict=True))
        csv.writer(file).writerows([header, *marked_rows])
    revision, expected = (
        apply(drinks_path, write_file("d.jsonl", content)),
        apply(drinks_path, sheet),
    )
    assert (revision.content, revision.ids) == (expected.content, expected.ids)
    assert revision.taxonomy[revision.ids[0]].parents == (revision.ids[1],)
    assert revision.ids[2] == "D08"


@pytest.mark.parametrize(
    ("edits", "expected_parents"),
    [
        ({"accept": True}, ("D02",)),
        ({"action": "add", "parent": None}, ("D02",)),
        ({"action": "add", "parent": "milk coffee"}, ("D06",)),
        ({"action": "add", "parents": ["D03", "D10"]}, ("D03", "D10")),
        ({"action": "add", "parents": []}, ()),
        ({"action": "add", "candidates": [{"id": "D10"}]}, ("D10",)),
    ],
)
def test_edited_record_selects_parents(drinks_path, write_file, edits, expected_parents):
    candidate = Candidate("D02", "coffee", ("drink", "coffee"), 0.5)
    record = Placement("new:1", Term("mocha"), "review", (candidate,)).to_dict() | edits
    revision = apply(drinks_path, write_file("d.jsonl", format_lines([record])))
    assert revision.taxonomy[revision.ids[0]].parents == expected_parents
    assert not revision.warnings


def test_marked_finding_moves_concept_to_its_candidate(drinks_path, write_file, tmp_path):
    parent, candidate = (Candidate(id, "", (), 0.5) for id in ("D06", "D10"))
    finding = Finding("D08", "latte", "misplaced", 1, (parent,), (candidate,))
    save_findings([finding], tmp_path / "audit.jsonl")
    record = read_records(tmp_path / "audit.jsonl")[0] | {"action": "move"}
    for edits, expected in [({}, ("D10",)), ({"parent": "D02"}, ("D02",))]:
        path = write_file("d.jsonl", format_lines([record | edits]))
        assert apply(drinks_path, path).taxonomy["D08"].parents == expected
    with pytest.raises(InputError, match="D02 is not one of its parents"):
        apply(drinks_path, [record | {"parents": ["D02"]}])


def test_marked_json_lines_are_not_overwritten(placer, tmp_path):
    placements = placer.place(Term("rum", extra={"action": "ask the bar"}))
    save(placements, path := tmp_path / "out.jsonl")
    save(placements, path)
    path.write_text(content := format_lines([read_records(path)[0] | {"action": "add"}]))
    with pytest.raises(InputError, match="has decisions"):
        save(placements, path)
    assert path.read_text() == content
