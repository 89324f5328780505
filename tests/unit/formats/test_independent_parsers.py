"""Third-party parsers read the output of `apply` correctly."""

import fastobo
import openpyxl
import pyhornedowl
import pytest
import rdflib
import wn.lmf
from kgcl_schema.grammar.parser import parse_statement
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table
from rdflib import DCTERMS, OWL, RDFS, SKOS, Literal, URIRef

from taxograft import Decision, apply, load
from tests.support.samples import SAMPLES

LABEL = '12" (cold) [iced] {x=1} <b> & \\ ! é\nbrew'
ORCID = "https://orcid.org/0000-0000-0000-0000"
XREF = URIRef("http://www.geneontology.org/formats/oboInOwl#hasDbXref")
DECISIONS = [
    Decision(
        LABEL,
        ("coffee", "tea"),
        id="new:1",
        synonyms=("brew",),
        definition='Made "slowly".',
        references=("PMID:1", "https://example.org/?a=1,2"),
        contributor=ORCID,
    ),
    Decision("latte", "new:1", "move"),
    Decision("cha", "tea", "synonym"),
]


@pytest.fixture
def apply_to_sample(write_file):
    def apply_to_sample(name, decisions=DECISIONS):
        return apply(write_file(name, SAMPLES[name]), decisions)

    return apply_to_sample


def test_fastobo_parses_edited_obo(apply_to_sample):
    frames = fastobo.loads(apply_to_sample("d.obo").content.decode())
    clauses = {str(frame.id): list(frame) for frame in frames}
    name, definition, synonym, *parents, contributor = clauses["D:0000005"]
    assert (name.name, definition.definition) == (LABEL, 'Made "slowly".')
    assert len(definition.xrefs) == 2 and synonym.synonym.desc == "brew"
    assert [str(parent.term) for parent in parents] == ["D:0000002", "D:0000004"]
    assert contributor.creator == ORCID and str(clauses["D:0000003"][1].term) == "D:0000005"


@pytest.mark.parametrize(
    ("name", "syntax"), [("skos.ttl", "turtle"), ("skos.rdf", "xml"), ("skos.nt", "nt")]
)
def test_edited_skos_keeps_language_scheme_and_inverse_links(apply_to_sample, name, syntax):
    original_graph, edited_graph = (
        rdflib.Graph().parse(data=data, format=syntax)
        for data in (SAMPLES[name], apply_to_sample(name).content)
    )
    drinks = rdflib.Namespace("http://example.org/d/")
    assert set(original_graph - edited_graph) == {
        (drinks["3"], SKOS.broader, drinks["2"]),
        (drinks["2"], SKOS.narrower, drinks["3"]),
    }
    assert set(edited_graph - original_graph) > {
        (drinks["5"], SKOS.prefLabel, Literal(LABEL, "en-GB")),
        (drinks["5"], SKOS.inScheme, drinks["all"]),
        (drinks["5"], DCTERMS.contributor, URIRef(ORCID)),
        (drinks["4"], SKOS.narrower, drinks["5"]),
        (drinks["4"], SKOS.altLabel, Literal("cha", "en-GB")),
    }


def test_edited_skos_xl_uses_only_xl_labels(apply_to_sample):
    graph = rdflib.Graph().parse(data=apply_to_sample("xl.ttl").content, format="turtle")
    xl = rdflib.Namespace("http://www.w3.org/2008/05/skos-xl#")
    labels = graph.objects(URIRef("http://example.org/d/c5"), xl.prefLabel / xl.literalForm)
    assert list(labels) == [Literal(LABEL, "en")]
    assert not {SKOS.prefLabel, SKOS.narrower} & set(graph.predicates())


@pytest.mark.parametrize(
    ("name", "syntax"),
    [
        ("turtle.owl", "turtle"),
        ("rdfxml.owl", "xml"),
        ("functional.owl", "ofn"),
        ("owlxml.owl", "owx"),
    ],
)
def test_edited_owl_has_new_class_and_annotations(apply_to_sample, name, syntax):
    revision = apply_to_sample(name)
    text = revision.content.decode()
    if syntax in ("ofn", "owx"):
        ontology = pyhornedowl.open_ontology_from_string(text, syntax)
        text, syntax = ontology.save_to_string("rdf"), "xml"
    graph = rdflib.Graph().parse(data=text, format=syntax)
    label = next(literal for literal in graph.objects(None, RDFS.label) if "cold" in literal)
    new_class = graph.value(None, RDFS.label, label)
    assert str(label) == LABEL and len(list(graph.objects(new_class, RDFS.subClassOf))) == 2
    assert len(list(graph.objects(graph.value(None, OWL.annotatedSource, new_class), XREF))) == 2
    assert graph.value(new_class, DCTERMS.contributor) == URIRef(ORCID)


def test_wn_parses_edited_lmf(apply_to_sample, write_file):
    [lexicon] = wn.lmf.load(write_file("new.xml", apply_to_sample("lmf.xml").content), None)[
        "lexicons"
    ]
    synset = lexicon["synsets"][-1]
    lemma_by_sense_id = {
        sense["id"]: entry["lemma"]["writtenForm"]
        for entry in lexicon["entries"]
        for sense in entry["senses"]
    }
    assert [lemma_by_sense_id[member] for member in synset["members"]] == [LABEL, "brew"]
    assert (synset["id"], synset["ili"], synset["meta"]["contributor"]) == ("d-05-n", "", ORCID)


def test_edited_workbook_keeps_other_cells_sheets_and_formatting(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "=COUNT(Drinks!A2:A3)"
    sheet = workbook.create_sheet("Drinks")
    for row in [("id", "label", "parent", "size"), (1, "drink", None, "=LEN(B2)"), (2, "tea", 1)]:
        sheet.append(row)
    sheet["B3"].font, sheet["B9"].font = Font(italic=True), Font(bold=True)
    sheet.add_table(Table(displayName="All", ref="A1:D3"))
    workbook.save(path := tmp_path / "drinks.xlsx")
    apply(path, [Decision("=1+1", "drink"), Decision("_x0041_", "tea")]).save(path)
    workbook = openpyxl.load_workbook(path)
    sheet = workbook["Drinks"]
    assert (workbook.active["A1"].value, sheet["D2"].value) == ("=COUNT(Drinks!A2:A5)", "=LEN(B2)")
    assert [(cell.value, cell.data_type) for cell in sheet[4][:3]] == [
        (3, "n"),
        ("=1+1", "s"),
        (1, "n"),
    ]
    assert sheet["B4"].font.italic and sheet["B9"].font.bold and sheet.tables["All"].ref == "A1:D5"
    assert load(path)["4"].label == "_x0041_"


def test_kgcl_schema_parses_kgcl_export(apply_to_sample):
    decisions = [Decision('12" (cold)', "coffee", id="new:1", definition="Slow."), *DECISIONS[1:]]
    changes = map(
        parse_statement, apply_to_sample("d.obo", decisions).export("kgcl").decode().splitlines()
    )
    node, definition, edge, synonym, added_edge, removed_edge = changes
    assert (node.about_node, node.name, definition.new_value) == (
        "D:0000005",
        '12" (cold)',
        "Slow.",
    )
    assert (edge.predicate, edge.object, synonym.new_value) == (
        "rdfs:subClassOf",
        "D:0000002",
        "cha",
    )
    assert (added_edge.object, type(removed_edge).__name__) == ("D:0000005", "RemoveUnder")
