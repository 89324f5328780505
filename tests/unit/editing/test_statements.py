"""Further columns of a decision are written as the file's properties, as other parsers see them."""

import csv
import io
import json
from dataclasses import replace
from datetime import UTC, datetime

import fastobo
import openpyxl
import pyhornedowl
import pytest
import rdflib
import wn.lmf
import yaml
from kgcl_schema.grammar.parser import parse_statement
from rdflib import DCTERMS, OWL, RDFS, SKOS, XSD, Literal, URIRef

from taxograft import (
    Candidate,
    Decision,
    DecisionError,
    Placement,
    apply,
    load,
    read_decisions,
    read_terms,
    save,
)
from tests.support.projects import CATEGORY_FILES, WORDNET_FILES, write_directory
from tests.support.samples import SAMPLES, build_workbook

TREES = rdflib.Namespace("http://example.org/trees/")
OBO = rdflib.Namespace("http://purl.obolibrary.org/obo/")
OIO = rdflib.Namespace("http://www.geneontology.org/formats/oboInOwl#")
THESAURUS = f"""@prefix skos: <{SKOS}> .
@prefix dct: <{DCTERMS}> .
@prefix xsd: <{XSD}> .
@prefix wd: <http://www.wikidata.org/entity/> .
@prefix : <{TREES}> .

:1 a skos:Concept ;
    skos:prefLabel "tree"@en, "arbre"@fr-FR ;
    skos:notation "1" ;
    dct:created "2020-02-03"^^xsd:date .

:2 a skos:Concept ;
    skos:prefLabel "fir"@en, "sapin"@fr-FR, "abeto"@es ;
    skos:definition "A conifer."@en ;
    skos:notation "2" ;
    skos:related :3 ;
    skos:broader :1 .

:3 a skos:Concept ;
    skos:prefLabel "beech"@en ;
    skos:notation "3" ;
    skos:related :2 ;
    skos:broader :1 .
"""
ONTOLOGY = f"""Prefix(obo:=<{OBO}>)
Prefix(oio:=<{OIO}>)
Prefix(rdfs:=<{RDFS}>)
Prefix(xsd:=<{XSD}>)
Ontology(<{OBO}p.owl>
Declaration(Class(obo:P_01))
Declaration(Class(obo:P_02))
Declaration(Class(obo:P_03))
Declaration(ObjectProperty(obo:BFO_0000050))
Declaration(AnnotationProperty(obo:IAO_0000115))
Declaration(AnnotationProperty(obo:OMO_0003000))
Declaration(AnnotationProperty(oio:creation_date))
AnnotationAssertion(rdfs:label obo:P_01 "organ")
AnnotationAssertion(rdfs:label obo:P_02 "leaf")
AnnotationAssertion(obo:IAO_0000115 obo:P_02 "A flat organ.")
AnnotationAssertion(oio:creation_date obo:P_02 "2020-02-03T04:05:06Z"^^xsd:dateTime)
SubClassOf(obo:P_02 obo:P_01)
AnnotationAssertion(rdfs:label obo:P_03 "stem")
SubClassOf(obo:P_03 obo:P_01)
)
"""
MANCHESTER = f"""Prefix: obo: <{OBO}>
Prefix: oio: <{OIO}>
Prefix: rdfs: <{RDFS}>
Prefix: xsd: <{XSD}>
Ontology: <{OBO}p.owl>

AnnotationProperty: obo:OMO_0003000

ObjectProperty: obo:BFO_0000050

Class: obo:P_01
    Annotations: rdfs:label "organ"

Class: obo:P_02
    Annotations: rdfs:label "leaf",
        obo:IAO_0000115 "A flat organ.",
        oio:creation_date "2020-02-03T04:05:06Z"^^xsd:dateTime
    SubClassOf: obo:P_01

Class: obo:P_03
    Annotations: rdfs:label "stem"
    SubClassOf: obo:P_01
"""
OBO_FILE = """format-version: 1.2
subsetdef: core "Core terms"
synonymtypedef: abbreviation "short form"
ontology: p

[Term]
id: P:01
name: organ

[Term]
id: P:02
name: leaf
def: "A flat organ." [PMID:9 "a, b"] {source="x"}
is_a: P:01 ! organ
property_value: IAO:0000112 "oak leaf" xsd:string
creation_date: 2020-02-03T04:05:06Z

[Term]
id: P:03
name: stem
is_a: P:01 ! organ

[Term]
id: P:00
name: obsolete twig
is_obsolete: true

[Typedef]
id: part_of
name: part of
xref: BFO:0000050
"""
ONTOLOGY_DECISIONS = """\
id,label,action,parents,definition,references,related synonyms,synonym type,synonym references,\
part of,xref
,petiole,add,organ,A stalk.,PMID:1,PT,abbreviation,PMID:2,leaf|PO:0000003,FMA:1
P:02,,update,,,PMID:3,,,,,
,stem,update,,An axis.,PMID:4,,,,,
"""


@pytest.fixture
def apply_table(write_file):
    """Apply a table, and check that applying it to the result changes nothing and warns no more."""

    def apply_table(name, content, table, **options):
        decisions = read_decisions(write_file("decisions.csv", table))
        revision = apply(write_file(name, content), decisions, **options)
        repeated = apply(write_file(f"new-{name}", revision.content), decisions, **options)
        assert not repeated.diff and len(repeated.warnings) <= len(revision.warnings)
        return revision

    return apply_table


def get_today():
    return datetime.now(UTC).date().isoformat()


def parse_rdf(content, syntax):
    if syntax in ("ofn", "owx", "omn"):
        ontology = pyhornedowl.open_ontology_from_string(content.decode(), syntax)
        content, syntax = ontology.save_to_string("rdf"), "xml"
    return rdflib.Graph().parse(data=content, format=syntax)


def convert_ontology(syntax):
    if syntax in ("ofn", "omn"):
        return ONTOLOGY if syntax == "ofn" else MANCHESTER
    if syntax == "owx":
        return pyhornedowl.open_ontology_from_string(ONTOLOGY, "ofn").save_to_string("owx")
    return parse_rdf(ONTOLOGY.encode(), "ofn").serialize(format=syntax)


def list_annotations(graph, subject, target):
    axioms = graph.subjects(OWL.annotatedSource, subject)
    [axiom] = (a for a in axioms if str(graph.value(a, OWL.annotatedTarget)) == target)
    return {str(node) for p, node in graph.predicate_objects(axiom) if p.startswith(OIO)}


@pytest.mark.parametrize(
    ("suffix", "syntax"), [("ttl", "turtle"), ("nt", "nt"), ("rdf", "xml"), ("jsonld", "json-ld")]
)
def test_skos_concept_gets_translations_relations_and_conventions(apply_table, suffix, syntax):
    old_graph = parse_rdf(THESAURUS, "turtle")
    table = (
        "label,parents,Label (French),synonyms@es,definition_es,related,exactMatch,example\n"
        "larch,tree,mélèze,alerce|lárice,Un árbol.,beech,http://example.com/1,a larch wood\n"
    )
    revision = apply_table(f"t.{suffix}", old_graph.serialize(format=syntax), table)
    graph = parse_rdf(revision.content, syntax)
    assert not set(old_graph - graph) and not revision.warnings
    assert set(graph.predicate_objects(TREES["4"])) == {
        (rdflib.RDF.type, SKOS.Concept),
        (SKOS.broader, TREES["1"]),
        (SKOS.prefLabel, Literal("larch", "en")),
        (SKOS.prefLabel, Literal("mélèze", "fr-FR")),
        (SKOS.altLabel, Literal("alerce", "es")),
        (SKOS.altLabel, Literal("lárice", "es")),
        (SKOS.definition, Literal("Un árbol.", "es")),
        (SKOS.related, TREES["3"]),
        (SKOS.exactMatch, URIRef("http://example.com/1")),
        (SKOS.example, Literal("a larch wood", "en")),
        (SKOS.notation, Literal("4")),
        (DCTERMS.created, Literal(get_today(), datatype=XSD.date)),
    }
    assert (TREES["3"], SKOS.related, TREES["4"]) in graph


def test_table_without_parents_translates_existing_concepts(apply_table):
    table = f"id,label@fr,definition@fr\n{TREES}3,hêtre,Un feuillu.\n{TREES}2,pin,\n"
    revision = apply_table("t.ttl", THESAURUS, table)
    assert set(parse_rdf(revision.content, "turtle") - parse_rdf(THESAURUS, "turtle")) == {
        (TREES["3"], SKOS.prefLabel, Literal("hêtre", "fr-FR")),
        (TREES["3"], SKOS.definition, Literal("Un feuillu.", "fr-FR")),
    }
    assert revision.counts["details"] == 2
    assert revision.warnings == (
        f"row 3: 'fir' ({TREES}2) already has another label, so the row's 'label@fr' is not "
        "written.",
    )


def test_columns_are_selected_by_the_language_that_is_read(apply_table):
    table = "label@en,label@es,definition@en,parents\nlarch,alerce,A conifer.,abeto\n"
    revision = apply_table("t.ttl", THESAURUS, table, language="es")
    graph = parse_rdf(revision.content, "turtle")
    assert set(graph.objects(TREES["4"], SKOS.prefLabel | SKOS.definition)) == {
        Literal("alerce", "es"),
        Literal("larch", "en"),
        Literal("A conifer.", "en"),
    }


def test_synonym_row_adds_translations_as_synonyms_and_missing_definition(apply_table):
    table = (
        "label,action,parents,label@es,definition\n"
        "silver fir,synonym,fir,pinabete,Other.\nfagus,synonym,beech,haya,Smooth.\n"
    )
    revision = apply_table("t.ttl", THESAURUS, table)
    assert set(parse_rdf(revision.content, "turtle") - parse_rdf(THESAURUS, "turtle")) == {
        (TREES["2"], SKOS.altLabel, Literal("silver fir", "en")),
        (TREES["2"], SKOS.altLabel, Literal("pinabete", "es")),
        (TREES["3"], SKOS.altLabel, Literal("fagus", "en")),
        (TREES["3"], SKOS.prefLabel, Literal("haya", "es")),
        (TREES["3"], SKOS.definition, Literal("Smooth.", "en")),
    }
    assert "already has another definition" in revision.warnings[0]


def test_new_concept_with_translated_name_of_another_gets_warning(write_file):
    decision = Decision("spruce", "tree", properties={"label@es": "Abeto", "label@fr": "arbre2"})
    [warning] = apply(write_file("t.ttl", THESAURUS), [decision]).warnings
    assert "'Abeto' is also a name of 'fir'" in warning


@pytest.mark.parametrize(
    ("content", "properties", "message"),
    [
        (THESAURUS, {"related": "tree"}, "above or below"),
        (THESAURUS, {"related": "oak"}, "'related' has 'oak', but no concept"),
        (THESAURUS, {"related": f"{TREES}9"}, "no concept"),
        (THESAURUS, {"notation": "2"}, "another concept has the notation"),
        (THESAURUS, {"exactMatch": "larch"}, "needs an IRI"),
        (THESAURUS, {"created": "yesterday"}, "needs a date"),
        (THESAURUS, {"hiddenLabel": "larch"}, "cannot also be a hiddenLabel"),
        (OBO_FILE, {"part_of": "P:00"}, "retired"),
        (OBO_FILE, {"part_of": "larch"}, "the concept itself"),
        (OBO_FILE, {"subset": "other"}, "declares only core"),
        (OBO_FILE, {"xref": "a book"}, "an xref is"),
        (OBO_FILE, {"synonyms": "x", "synonym scope": "wide"}, "a scope is"),
        (OBO_FILE, {"synonyms": "x", "synonym type": "slang"}, "declares only abbreviation"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_value_is_rejected(write_file, content, properties, message):
    name, parent = ("t.ttl", "tree") if content == THESAURUS else ("p.obo", "organ")
    with pytest.raises(DecisionError, match=message):
        _ = apply(
            write_file(name, content), [Decision("larch", parent, properties=properties)]
        ).diff


@pytest.mark.parametrize("syntax", ["ofn", "owx", "omn", "turtle", "xml", "json-ld"])
def test_owl_class_gets_annotated_synonym_restriction_and_date(apply_table, syntax):
    name = "p.jsonld" if syntax == "json-ld" else "p.owl"
    revision = apply_table(name, convert_ontology(syntax), ONTOLOGY_DECISIONS)
    graph = parse_rdf(revision.content, syntax)
    assert not revision.warnings
    assert str(graph.value(OBO.P_04, OIO.hasRelatedSynonym)) == "PT"
    assert list_annotations(graph, OBO.P_04, "PT") == {"PMID:2", f"{OBO}OMO_0003000"}
    assert set(graph.objects(OBO.P_04, RDFS.subClassOf / OWL.someValuesFrom)) == {
        OBO.P_02,
        OBO.PO_0000003,
    }
    assert str(graph.value(OBO.P_04, OIO.hasDbXref)) == "FMA:1"
    date = graph.value(OBO.P_04, OIO.creation_date)
    assert date.datatype == XSD.dateTime and date.startswith(get_today())
    assert list_annotations(graph, OBO.P_02, "A flat organ.") == {"PMID:3"}
    assert list_annotations(graph, OBO.P_03, "An axis.") == {"PMID:4"}


def test_obo_term_gets_tags_in_standard_order(apply_table):
    header, row, *rows = ONTOLOGY_DECISIONS.splitlines()
    lines = [f"{header},example,subset", f'{row},"a ""long"" one",Core terms', *rows]
    revision = apply_table("p.obo", OBO_FILE, "\n".join(lines))
    frames = {str(frame.id): frame for frame in fastobo.loads(revision.content.decode())}
    assert [str(clause).partition(" !")[0] for clause in frames["P:04"]] == [
        "name: petiole",
        'def: "A stalk." [PMID:1]',
        "subset: core",
        'synonym: "PT" RELATED abbreviation [PMID:2]',
        "xref: FMA:1",
        "is_a: P:01",
        "relationship: part_of P:02",
        "relationship: part_of PO:0000003",
        r'property_value: IAO:0000112 "a \"long\" one" xsd:string',
        f"creation_date: {get_today()}T00:00:00Z",
    ]
    assert [str(xref.id) for xref in frames["P:02"][1].xrefs] == ["PMID:9", "PMID:3"]
    assert str(frames["P:03"][1]) == 'def: "An axis." [PMID:4]'


def test_obo_graphs_node_gets_meta_and_edges(apply_table):
    labels = {"P:01": "organ", "P:02": "leaf", "P:03": "stem"}
    nodes = [{"id": id, "lbl": label, "type": "CLASS"} for id, label in labels.items()]
    synonym = {"pred": "hasExactSynonym", "val": "lf", "synonymType": "abbreviation"}
    nodes[1]["meta"] = {"definition": {"val": "Flat."}, "synonyms": [synonym]}
    edges = [{"sub": "P:02", "pred": p, "obj": "P:01"} for p in ("is_a", "BFO:0000050")]
    content = json.dumps({"graphs": [{"nodes": nodes, "edges": edges}]}, indent=2)
    [graph] = json.loads(apply_table("p.json", content, ONTOLOGY_DECISIONS).content)["graphs"]
    _, leaf, stem, petiole = (node.get("meta") for node in graph["nodes"])
    assert leaf["definition"]["xrefs"] == ["PMID:3"] and stem["definition"]["val"] == "An axis."
    assert petiole["xrefs"] == [{"val": "FMA:1"}]
    assert petiole["synonyms"] == [
        {**synonym, "pred": "hasRelatedSynonym", "val": "PT", "xrefs": ["PMID:2"]}
    ]
    assert {"sub": "P:04", "pred": "BFO:0000050", "obj": "P:02"} in graph["edges"]


def test_lmf_synset_gets_examples_and_inverse_relation(apply_table, write_file):
    table = (
        "label,action,parents,definition,references,example,part_of\n"
        "crema,add,drink,Foam.,,a <thick> crema,coffee\ntea,update,,An infusion.,Book,,\n"
    )
    inverse = '<SynsetRelation relType="hyponym" target="d-02-n"/></Synset>'
    original = SAMPLES["lmf.xml"].replace("</Synset>", inverse, 1)
    content = apply_table("lmf.xml", original, table).content
    [lexicon] = wn.lmf.load(write_file("out.xml", content), None)["lexicons"]
    _, coffee, _, tea, crema = lexicon["synsets"]
    assert crema["examples"][0]["text"] == "a <thick> crema"
    assert (crema["relations"][-1]["relType"], crema["relations"][-1]["target"]) == (
        "holo_part",
        coffee["id"],
    )
    assert coffee["relations"][-1]["relType"] == "mero_part"
    assert (tea["definitions"][0]["text"], tea["meta"]["source"]) == ("An infusion.", "Book")


def test_wordnet_yaml_stores_part_of_on_the_whole(tmp_path):
    path = write_directory(tmp_path / "yaml", WORDNET_FILES)
    [whole_id] = load(path).named("bread")
    properties = {"part_of": whole_id, "example": "a: crust|it's hard", "source": "Book"}
    revision = apply(path, [Decision("crust", whole_id, definition="Hard.", properties=properties)])
    revision.save(path)
    files = [file.read_text() for file in path.glob("noun.*")]
    synsets = {id: synset for text in files for id, synset in yaml.safe_load(text).items()}
    assert synsets[whole_id]["mero_part"] == [*revision.added]
    assert synsets[revision.added[0]]["example"] == ["a: crust", "it's hard"]
    assert synsets[revision.added[0]]["source"] == "Book"
    assert all(yaml.safe_dump(yaml.safe_load(text), allow_unicode=True) == text for text in files)


def test_flat_record_follows_descendants_of_its_parent(tmp_path):
    path = write_directory(tmp_path / "categories", CATEGORY_FILES)
    parent_ids = [*load(path)]
    apply(path, [Decision(f"new {id}", id) for id in parent_ids]).save(path)
    for file in path.iterdir():
        ids = [record["id"] for record in yaml.safe_load(file.read_text())]
        assert ids == sorted(ids)


def test_record_gets_keys_and_translations(apply_table):
    content = (
        "- id: 1\n  name: {en: tree, fr: arbre}\n  tags: [wood]\n  height: 30\n"
        "- id: 2\n  name:\n    en: fir\n  parent: 1\n  tags: []\n"
    )
    table = "id,label,parents,label@fr,tags,height\n,larch,1,mélèze,a|b,25\n2,fir,1,sapin,c,\n"
    revision = apply_table("t.yaml", content, table)
    _, fir, larch = yaml.safe_load(revision.content)
    assert (fir["name"], fir["tags"]) == ({"en": "fir", "fr": "sapin"}, ["c"])
    assert (larch["name"]["fr"], larch["tags"], larch["height"]) == ("mélèze", ["a", "b"], 25)
    assert revision.taxonomy.named("Sapin") == ["2"]


def test_stanza_gets_names_in_other_languages(apply_table):
    content = "en: tree\nfr: arbre\nwikidata:en: Q1\n\n< en: tree\nen: fir\nfr: sapin\n"
    table = "label,parents,label@fr,synonyms@fr,wikidata\nlarch,tree,mélèze,larix,Q2\n"
    revision = apply_table("categories.txt", content, table)
    assert revision.content.decode().endswith("en: larch\nfr: mélèze, larix\nwikidata:en: Q2\n")
    assert revision.taxonomy.named("larix") == ["larch"]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_table_gets_its_own_columns(apply_table, name):
    rows = [
        ("id", "label", "parent", "label_fr", "definition", "Tax code"),
        ("1", "tree", "", "arbre", "", "T1"),
        ("2", "fir", "1", "", "", "T9"),
    ]
    content = build_workbook(*rows) if name == "t.xlsx" else "\n".join(map(",".join, rows))
    table = (
        "id,label,parents,label@fr,definition,tax_code\n"
        ",larch,1,mélèze,,007\n2,fir,1,sapin,A conifer.,T2\n"
    )
    revision = apply_table(name, content, table)
    if name == "t.xlsx":
        cells = openpyxl.load_workbook(io.BytesIO(revision.content)).active.values
    else:
        cells = csv.reader(io.StringIO(revision.content.decode()))
    assert [[cell or "" for cell in row[3:]] for row in list(cells)[2:]] == [
        ["sapin", "A conifer.", "T9"],
        ["mélèze", "", "007"],
    ]
    assert "'tax_code' is not written" in revision.warnings[0]
    assert revision.taxonomy.named("mélèze") == ["3"]


def test_terms_keep_translations_and_scoped_synonyms_as_further_columns(write_file):
    header = "Label (fr),label,synonyms (broad),synonyms,definition (fr)"
    [term] = read_terms(write_file("t.csv", f"{header}\nmélèze,larch,tree,larix,Un arbre.\n"))
    assert (term.label, term.synonyms, term.definition) == ("larch", ("larix",), "")
    assert list(term.extra.values()) == ["mélèze", "tree", "Un arbre."]


@pytest.mark.parametrize(
    ("name", "content", "table"),
    [
        ("p.obo", OBO_FILE, ONTOLOGY_DECISIONS),
        ("p.ofn", ONTOLOGY, ONTOLOGY_DECISIONS),
        ("t.ttl", THESAURUS, "label,parents,label@fr,related,French\nlarch,tree,mélèze,fir,x\n"),
    ],
    ids=["obo", "owl", "skos"],
)
def test_exported_table_gives_same_file(apply_table, name, content, table):
    revision = apply_table(name, content, table)
    exported_table = revision.export("table", ".csv").decode("utf-8-sig")
    reapplied = apply_table(name, content, exported_table)
    assert sorted(reapplied.content.splitlines()) == sorted(revision.content.splitlines())
    assert reapplied.warnings == revision.warnings


def test_robot_template_has_column_for_each_property(apply_table):
    template = apply_table("p.obo", OBO_FILE, ONTOLOGY_DECISIONS).export("robot").decode()
    _, templates, *rows = csv.reader(io.StringIO(template), delimiter="\t")
    cells = {row[0]: [pair for pair in zip(templates, row, strict=True) if pair[1]] for row in rows}
    assert cells[f"{OBO}P_04"][-6:] == [
        ("A oboInOwl:hasRelatedSynonym", "PT"),
        (">A oboInOwl:hasDbXref SPLIT=|", "PMID:2"),
        (">AI oboInOwl:hasSynonymType", f"{OBO}p#abbreviation"),
        ("SC BFO:0000050 some % SPLIT=|", f"{OBO}P_02|{OBO}PO_0000003"),
        ("A oboInOwl:hasDbXref SPLIT=|", "FMA:1"),
        ("A oboInOwl:creation_date SPLIT=|", f"{get_today()}T00:00:00Z"),
    ]
    assert cells[f"{OBO}P_02"][-2:] == [
        ("A IAO:0000115", "A flat organ."),
        (">A oboInOwl:hasDbXref SPLIT=|", "PMID:3"),
    ]


def test_kgcl_has_scoped_synonyms_and_edges_and_warns_about_the_rest(apply_table, caplog):
    commands = apply_table("p.obo", OBO_FILE, ONTOLOGY_DECISIONS).export("kgcl").decode()
    *_, synonym, edge, _, definition = map(parse_statement, commands.splitlines())
    assert (synonym.new_value, synonym.qualifier) == ("PT", "related")
    assert (edge.predicate, edge.object, definition.new_value) == (
        "BFO:0000050",
        "P:02",
        "An axis.",
    )
    assert "no command for the xref of row 2" in caplog.text


@pytest.mark.parametrize(("language", "edited_label"), [("en", "larch tree"), ("es", "larch")])
def test_sheet_keeps_languages_and_the_edits_of_a_curator(
    write_file, tmp_path, language, edited_label
):
    terms = write_file("terms.csv", "label@en,label@es,synonyms@en\nlarch,alerce,larix\n")
    [term] = read_terms(terms)
    term = replace(term, label=edited_label, synonyms=() if language == "en" else term.synonyms)
    candidate = Candidate(str(TREES["1"]), "", (), 1.0)
    save([Placement("new:1", term, "review", (candidate,))], sheet := tmp_path / "sheet.csv")
    decisions = read_decisions(write_file("d.csv", sheet.read_text().replace("review,", ",add")))
    revision = apply(write_file("t.ttl", THESAURUS), decisions, language=language)
    names = parse_rdf(revision.content, "turtle").objects(
        TREES["4"], SKOS.prefLabel | SKOS.altLabel
    )
    expected_names = {Literal(edited_label, "en"), Literal("alerce", "es")}
    assert set(names) == expected_names | {Literal(name, "en") for name in term.synonyms}
    assert not revision.warnings


def test_synonym_row_does_not_copy_translation_into_own_language(write_file):
    assert not apply(write_file("t.ttl", THESAURUS), [Decision("Abeto", "sapin", "synonym")]).diff


@pytest.mark.parametrize("name", sorted(SAMPLES))
def test_every_format_writes_or_reports_each_column(write_file, name):
    path = write_file(name, SAMPLES[name])
    properties = {"label@fr": "thé vert", "broad synonyms": "infusion", "example": "a cup"}
    decisions = [
        Decision("green tea", "tea", properties=properties),
        Decision("latte", action="update", definition="Milky.", properties={"label@fr": "crème"}),
    ]
    revision = apply(path, decisions)
    text, warnings = revision.content.decode(errors="ignore"), " ".join(revision.warnings)
    for heading, value in properties.items():
        assert value in text or json.dumps(value) in text or repr(heading) in warnings
    latte = load(write_file(f"new-{name}", revision.content))[revision.ids[1]]
    assert latte.label == "latte"
    assert latte.definition == "Milky." or "definition" in warnings
    assert latte.has_translation("crème", "fr") or "'label@fr'" in warnings


def test_json_ld_context_gives_language_map_and_datatype(apply_table):
    context = {
        "@vocab": str(SKOS),
        "xsd": str(XSD),
        "prefLabel": {"@container": "@language"},
        "broader": {"@type": "@id"},
        "created": {"@id": str(DCTERMS.created), "@type": "xsd:date"},
    }
    nodes = [
        {
            "@id": TREES["1"],
            "@type": "Concept",
            "prefLabel": {"en": "tree"},
            "created": "2020-02-03",
        },
        {"@id": TREES["2"], "@type": "Concept", "prefLabel": {"en": "fir"}, "broader": TREES["1"]},
    ]
    content = json.dumps({"@context": context, "@graph": nodes})
    revision = apply_table("t.jsonld", content, "label,parents,label@fr\nlarch,tree,mélèze\n")
    larch = json.loads(revision.content)["@graph"][-1]
    assert (larch["prefLabel"], larch["created"]) == ({"en": "larch", "fr": "mélèze"}, get_today())


def test_translation_of_untagged_label_is_not_the_language_of_the_file(write_file):
    content = ONTOLOGY.replace(
        "SubClassOf(", 'AnnotationAssertion(rdfs:label obo:P_02 "feuille"@fr)\nSubClassOf(', 1
    )
    taxonomy = load(write_file("p.ofn", content))
    assert taxonomy[f"{OBO}P_02"].label == "leaf"
    assert taxonomy.get_reading(2)[f"{OBO}P_02"].label == "feuille"


def test_whole_thesaurus_is_translated_into_english(write_file):
    path = write_file("t.ttl", THESAURUS.replace("@en", "@de"))
    decisions = [
        Decision("", action="update", id=f":{n}", properties={"label@en": f"name {n}"})
        for n in (1, 2)
    ]
    graph = parse_rdf(apply(path, decisions).content, "turtle")
    assert (TREES["2"], SKOS.prefLabel, Literal("name 2", "en")) in graph
