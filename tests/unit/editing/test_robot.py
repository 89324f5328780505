"""ROBOT templates, parsed with ROBOT's CSV dialect."""

import csv
import io

import pytest

from taxograft import Decision, DecisionError, TaxograftError, apply
from tests.support.samples import SAMPLES

OBO_PREFIX = "http://purl.obolibrary.org/obo/"
ORCID = "https://orcid.org/0000-0000-0000-0000"


@pytest.fixture
def export_rows(write_file):
    def export_rows(text, *decisions, suffix=".tsv", **options):
        """Return each row's non-empty cells by template string."""
        content = apply(write_file("taxonomy", text), decisions, **options).export("robot", suffix)
        delimiter = "," if suffix == ".csv" else "\t"
        reader = csv.reader(io.StringIO(content.decode()), delimiter=delimiter, escapechar="\\")
        headings, templates, *rows = reader
        assert all(headings) and len(headings) == len(templates)
        return [{t: cell for t, cell in zip(templates, row, strict=True) if cell} for row in rows]

    return export_rows


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@pytest.mark.parametrize("text", ["\\alpha", "a\\", 'a\\"b", c', "a\\\\b", '12" (cold)\nbrew'])
def test_text_with_escape_character_round_trips(export_rows, suffix, text):
    [row] = export_rows(SAMPLES["d.obo"], Decision(text, "tea", definition=text), suffix=suffix)
    assert (row["LABEL"], row["A IAO:0000115"]) == (text, text)


def test_references_and_contributors_use_matching_columns(export_rows):
    defined_row, undefined_row, synonym_row = export_rows(
        SAMPLES["d.obo"],
        Decision("a", ("coffee", "tea"), definition="A.", references="X:1", contributor=ORCID),
        Decision("b", "tea", references=("X:2", "X:3"), contributor="Kim Lee"),
        Decision("cha", "tea", "synonym"),
    )
    assert defined_row == {
        "ID": f"{OBO_PREFIX}D_0000005",
        "LABEL": "a",
        "TYPE": "class",
        "SC % SPLIT=|": f"{OBO_PREFIX}D_0000002|{OBO_PREFIX}D_0000004",
        "A IAO:0000115": "A.",
        ">A oboInOwl:hasDbXref SPLIT=|": "X:1",
        "AI dc:contributor": ORCID,
    }
    assert undefined_row["A oboInOwl:hasDbXref SPLIT=|"] == "X:2|X:3"
    assert undefined_row["A dc:contributor"] == "Kim Lee"
    assert synonym_row["A oboInOwl:hasExactSynonym SPLIT=|"] == "cha"


def test_split_character_occurs_in_no_value(export_rows):
    decision = Decision("a", "tea", synonyms=("b|c", "d"), references=("X:1;2", "X:3"))
    [row] = export_rows(SAMPLES["d.obo"], decision)
    assert row["A oboInOwl:hasExactSynonym SPLIT=~"] == "b|c~d"
    assert row["A oboInOwl:hasDbXref SPLIT=~"] == "X:1;2~X:3"


def test_skos_template_has_language_tags(export_rows):
    decision = Decision("a", "tea", synonyms="b", definition="C.", references=("Book", ORCID))
    [row] = export_rows(SAMPLES["skos.ttl"], decision)
    assert row == {
        "ID": "http://example.org/d/5",
        "AL skos:prefLabel@en-GB": "a",
        "TYPE": "skos:Concept",
        "AI skos:broader SPLIT=|": "http://example.org/d/4",
        "AL skos:definition@en-GB": "C.",
        "A dc:source SPLIT=|": "Book",
        "AI dc:source SPLIT=|": ORCID,
        "AL skos:altLabel@en-GB SPLIT=|": "b",
    }


def test_owl_template_uses_existing_properties_and_language_tags(export_rows):
    [row] = export_rows(SAMPLES["functional.owl"], Decision("a", "tea", definition="C."))
    assert (row["AL rdfs:label@en"], row["AL rdfs:comment@en"]) == ("a", "C.")


@pytest.mark.parametrize(
    ("typedef", "iri", "template"),
    [
        ("xref: X:1\nxref: BFO:0000050", f"{OBO_PREFIX}BFO_0000050", "SC BFO:0000050 some %"),
        ("xref: X:1", "http://example.org/x/1", "SC (http://example.org/x/1 some %)"),
        ("name: part of", f"{OBO_PREFIX}d#part_of", "SC 'part of' some %"),
    ],
)
def test_obo_relation_is_declared_by_iri(export_rows, typedef, iri, template):
    text = "idspace: X http://example.org/x/\n" + SAMPLES["d.obo"] + typedef
    text = text.replace("is_a:", "relationship: part_of")
    relation_row, row = export_rows(text, Decision("leaf", "tea"), relation="part_of")
    assert (relation_row["ID"], relation_row["TYPE"]) == (iri, "object property")
    assert relation_row.get("LABEL") == ("part of" if "#" in iri else None)
    assert row[f"{template} SPLIT=|"] == f"{OBO_PREFIX}D_0000004"


def test_hash_iris_in_restriction_are_replaced_by_labels(export_rows):
    text = SAMPLES["turtle.owl"] + (
        "<#D3> rdfs:subClassOf [ owl:onProperty <#in> ; owl:someValuesFrom <#D2> ] .\n"
    )
    with pytest.raises(TaxograftError, match=r"cannot parse \S+#in "):
        export_rows(text, Decision("leaf", "tea"), relation="in")
    text += '<#in> rdfs:label "is in" .'
    relation_row, parent_row, row = export_rows(text, Decision("leaf", "tea"), relation="in")
    assert (relation_row["ID"], relation_row["LABEL"]) == ("http://example.org/d#in", "is in")
    assert (parent_row["ID"], parent_row["LABEL"]) == ("http://example.org/d#D4", "tea")
    assert row["SC 'is in' some % SPLIT=|"] == "'tea'"


def test_skos_relation_is_exported_as_annotation(export_rows):
    text = SAMPLES["skos.ttl"] + "d:3 d:in d:2 ."
    [row] = export_rows(text, Decision("leaf", "tea"), relation="in")
    assert row["AI http://example.org/d/in SPLIT=|"] == "http://example.org/d/4"


@pytest.mark.parametrize("name", ["parents.csv", "lmf.xml"])
def test_unresolvable_id_is_rejected(export_rows, name):
    with pytest.raises(DecisionError, match=r"row 1.*cannot resolve the id"):
        export_rows(SAMPLES[name], Decision("sencha", "tea"))


def test_table_curies_are_preserved_with_prefix_warning(export_rows, caplog):
    [row] = export_rows("id,label,parents\nEX:1,tea,\nEX:2,chai,EX:1\n", Decision("sencha", "tea"))
    assert (row["ID"], row["SC % SPLIT=|"]) == ("EX:3", "EX:1") and "--prefix" in caplog.text


def test_move_is_rejected(export_rows):
    with pytest.raises(DecisionError, match=r"row 1.*cannot move"):
        export_rows(SAMPLES["d.obo"], Decision("latte", "tea", "move"))
