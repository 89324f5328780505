"""Format-specific edge cases, read options and input limits of `load`."""

import gzip
import json

import openpyxl
import pytest

from taxograft import Concept, Decision, InputError, apply, load
from tests.support.samples import EXPECTED_EDGES, SAMPLES, get_label_edges, read_sample

TURTLE_PREFIXES = """@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix : <http://example.org/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
"""


def test_functional_syntax_reads_genus_external_parents_and_deprecated_classes():
    taxonomy = read_sample(
        "t.owl",
        """Prefix(:=<http://example.org/>) Ontology(<http://example.org/o>
        Import(<http://example.org/never-fetched>) # A comment (with a bracket.
        Declaration(Class(:IcedTea)) Declaration(Class(<http://example.org/other/X_0001>))
        Declaration(Class(:A)) AnnotationAssertion(rdfs:label :A "tea (\\"cha\\")"^^xsd:string)
        SubClassOf(:A owl:Thing) SubClassOf(:A <http://example.org/other/X_0001>)
        EquivalentClasses(Annotation(rdfs:comment ")") :IcedTea
            ObjectIntersectionOf(:A ObjectSomeValuesFrom(:has :Old)))
        SubClassOf(ObjectIntersectionOf(:A :Old) :IcedTea) DLSafeRule(Body() Head())
        Declaration(Class(:Old)) AnnotationAssertion(owl:deprecated :Old "true"^^xsd:boolean))""",
    )
    assert get_label_edges(taxonomy) == {("Iced Tea", 'tea ("cha")')} and len(taxonomy) == 2
    assert [p.kind for p in taxonomy.problems] == ["outside_parent"] and len(taxonomy.retired) == 1


def test_genus_is_parent_in_rdf_and_obo_graphs():
    turtle = """:a a owl:Class . :b a owl:Class ; owl:equivalentClass [ owl:intersectionOf
        ( [ owl:onProperty :p ; owl:someValuesFrom :c ] :a ) ] . :c a owl:Class ."""
    assert get_label_edges(read_sample("t", TURTLE_PREFIXES + turtle)) == {("b", "a")}
    nodes = [
        {"id": "a", "lbl": "a"},
        {"id": "b", "lbl": "b"},
        {"id": "p", "lbl": "p", "type": "PROPERTY"},
    ]
    axioms = [{"definedClassId": "b", "genusIds": ["a"]}]
    taxonomy = read_sample(
        "t", json.dumps({"graphs": [{"nodes": nodes, "logicalDefinitionAxioms": axioms}]})
    )
    assert get_label_edges(taxonomy) == {("b", "a")} and len(taxonomy) == 2


def test_move_removes_axiom_annotation_of_old_edge(write_file):
    axiom = """[ a owl:Axiom ; owl:annotatedSource <#D3> ; owl:annotatedProperty rdfs:subClassOf ;
        owl:annotatedTarget <#D2> ; rdfs:comment "checked" ] .\n"""
    path = write_file("t.ttl", SAMPLES["turtle.owl"] + axiom)
    assert b"checked" not in apply(path, [Decision("latte", "tea", "move")]).content


def test_hierarchy_is_inferred_from_transitive_links():
    labels = "".join(
        f':{name} skos:prefLabel "{name}" .\n' for name in ("drink", "coffee", "latte", "tea")
    )
    closure = """:latte skos:broaderTransitive :coffee, :drink .
        :coffee skos:broaderTransitive :drink . :drink skos:narrowerTransitive :tea ."""
    assert get_label_edges(read_sample("t", TURTLE_PREFIXES + labels + closure)) == EXPECTED_EDGES


def test_malformed_metadata_is_ignored():
    invalid_triples = (
        'd:1 <http://example.org/a b> "x"@en-x-US, "soon"^^<http://example.org/date> .\n'
    )
    turtle = SAMPLES["skos.ttl"] + invalid_triples
    obo = "date: someday\nstray line\n" + SAMPLES["d.obo"]
    lmf = "\n\n" + SAMPLES["lmf.xml"].replace(' ili=""', ' odd="1"')
    for text in (turtle, obo, lmf):
        assert get_label_edges(read_sample("t", text)) == EXPECTED_EDGES


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.txt", "Our drinks\n\ndrink > coffee > latte\ndrink > tea\ndrink\n"),
        ("t.txt", "drink\ndrink>coffee\ndrink > coffee > latte\ndrink  >  tea \n"),
        ("t.txt", "drink\n    coffee\n       latte\n\n    tea\n"),
        ("t.txt", "drink\n- coffee\n-- latte\n- tea\n"),
        (
            "t.txt",
            "x/1  : drink\nx/12 : drink > coffee\nx/9 : drink > coffee > latte\nx/7 : drink > tea",
        ),
        ("t.txt", "01\tdrink\n011\tcoffee\n0111\tlatte\n012\ttea\n"),
        ("t.csv", 'Category\ndrink > coffee > latte\n"drink > tea"\n'),
        ("t.csv", "Category;Subcategory;Sub-subcategory\ndrink;coffee;latte\n;tea;\n"),
        ("t.csv", "L1 ID,L1,L2 ID,L2,L3 ID,L3\n1,drink,2,coffee,3,latte\n1,drink,4,tea,,\n"),
        ("t.csv", "Name,Tier 1,Tier 2\ndrink,,\ncoffee,drink,\nlatte,drink,coffee\ntea,drink,\n"),
        ("t.csv", "Kode;Bezeichnung\nA00-A09;drink\nA00;coffee\nA00.1;latte\nA09;tea\n"),
        ("t.csv", "code,description\n100,drink\n110,coffee\n111,latte\n120,tea\nSource: a menu,\n"),
        ("t.csv", "Tier 1,Tier 2,Tier 3\ndrink,coffee,\nDRINK,Coffee,latte\nDrink,tea,\n"),
        ("t.csv", "Division,Group,Class,Title\n1,,,drink\n1,11,,coffee\n,,111,latte\n,12,,tea\n"),
        ("t.txt", "1. drink\n   1. coffee\n      a) latte\n   2. tea\n"),
        ("t.txt", "drink\n├── coffee\n│   └── latte\n└── tea\n"),
        ("t.txt", "/drink\n/drink/coffee\n/drink/coffee/latte\n/drink/tea\n"),
        ("t.txt", "11-0000 drink\n11-1000 coffee\n11-1010 latte\n11-2000 tea\n"),
        ("t.txt", "0300-1 drink\n0310-2 coffee\n0311-5 latte\n0320-9 tea\n"),
        ("t.tsv", "drink\n\tcoffee\n\t\tlatte\n\ttea\n"),
        ("t.yml", "- drink\n  - coffee\n    - latte\n  - tea\n"),
        ("t.yml", "drink:\n  children:\n    coffee:\n      children: [latte]\n    tea: {}\n"),
        (
            "t.json",
            '{"data": {"name": "drink", "children": [{"name": "tea"}, '
            '{"name": "coffee", "children": [{"name": {"fr": "crème", "en": "latte"}}]}]}}',
        ),
    ],
)
def test_layout_variants_produce_same_taxonomy(name, content):
    taxonomy = read_sample(name, content)
    assert get_label_edges(taxonomy) == EXPECTED_EDGES and len(taxonomy) == 4


def test_all_record_lists_with_edges_are_read():
    groups = {name: [{"name": name, "children": [{"name": "other"}]}] for name in ("tea", "coffee")}
    taxonomy = read_sample("t.json", json.dumps({**groups, "editors": [{"name": "someone"}]}))
    assert get_label_edges(taxonomy) == {("other", "tea"), ("other", "coffee")}
    assert len(taxonomy) == 4


def test_yaml_scalars_stay_strings_and_tags_are_not_executed():
    text = "- id: 04.10\n  name: no\n  children: [1]\n- id: 1\n  name: !!python/name:os.getcwd on\n"
    assert list(read_sample("t.yml", text).values()) == [
        Concept("04.10", "no"),
        Concept("1", "on", ("04.10",)),
    ]


def test_conflicting_parent_and_tier_columns_are_reported():
    text = SAMPLES["both.tsv"].replace("3\t2", "3\t1").replace("4\t1", "4\t4")
    taxonomy = read_sample("t.tsv", text)
    assert get_label_edges(taxonomy) == EXPECTED_EDGES
    assert [(p.kind, p.id, p.line) for p in taxonomy.problems] == [
        ("parent_conflict", "3", 5),
        ("parent_conflict", "4", 6),
    ]


def test_misspelled_tier_creates_no_concept(write_file):
    text = SAMPLES["both.tsv"].replace("drink\tcoffee\tlatte", "drink\tcofee\tlatte")
    revision = apply(write_file("t.tsv", text), [Decision("iced", "latte")])
    assert get_label_edges(revision.taxonomy) == EXPECTED_EDGES | {("iced", "latte")}
    assert [problem.id for problem in revision.taxonomy.problems] == ["3"]


def test_options_select_columns_keys_and_sheets(write_file, tmp_path):
    path = write_file("t.csv", SAMPLES["parents.csv"].replace("id,label,parents", "Nr,Wort,Oben"))
    taxonomy = load(path, columns={"id": "nr", "label": "Wort", "parent": "Oben"})
    assert get_label_edges(taxonomy) == EXPECTED_EDGES

    path = write_file("u.csv", SAMPLES["tiers.csv"].replace("Tier 1,Tier 2,Tier 3", "A,B,C"))
    assert get_label_edges(load(path, columns={"tiers": "A,B,C"})) == EXPECTED_EDGES

    path = write_file(
        "t.json", SAMPLES["nested.json"].replace("children", "parts").replace("name", "n")
    )
    taxonomy = load(path, columns={"label": "n", "children": "parts"})
    assert get_label_edges(taxonomy) == EXPECTED_EDGES

    workbook = openpyxl.Workbook()
    for sheet, label in [(workbook.active, "drink"), (workbook.create_sheet("Food"), "food")]:
        sheet.append(["id", "label", "parent"])
        sheet.append([1, label])
    workbook.save(path := tmp_path / "t.xlsx")
    assert apply(path, [Decision("pie", "food")], sheet="food").taxonomy.path("2") == ("1", "2")


def test_branch_option_loads_subtree(write_file):
    taxonomy = load(write_file("d.obo", SAMPLES["d.obo"]), branch="Coffee")
    assert get_label_edges(taxonomy) == {("latte", "coffee")} and not taxonomy.problems


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("d.obo", {"relation": "near"}, "no term has the relation 'near'"),
        ("d.obo", {"sheet": "A"}, "no sheet to choose"),
        ("d.obo", {"branch": "ale"}, "no live concept has 'ale'"),
        ("parents.xlsx", {"sheet": "A"}, "no sheet 'A'. Choose from: 'Sheet'"),
        ("parents.csv", {"columns": {"label": "Wort"}}, "no row has the headings 'Wort'"),
        ("nested.json", {"columns": {"label": "Wort"}}, "no record has the key 'Wort'"),
    ],
)
def test_inapplicable_option_is_rejected(write_file, name, options, message):
    with pytest.raises(InputError, match=message):
        load(write_file(name, SAMPLES[name]), **options)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.json", SAMPLES["nested.json"][:60], r"line \d: this is not valid JSON"),
        ("t.json", '{"a": {"b": {}},\n"a": {}}', "line 2: the key 'a' is given twice"),
        ("t.json", '[{"name": "a"}, {"name": "b"}]', "no record has both"),
        ("t.json", "// A note\n" + SAMPLES["names.json"], "line 1: this is not valid JSON"),
        ("t.json", '[{"nom": "a", "sous": [{"nom": "b"}]}]', "no key of these records"),
        ("t.txt", "if (a) {\n  b {\n  }\n}\n", "format is unknown"),
        ("t.yml", "a:\n  - b\n c: d", "line 3: this is not valid YAML"),
        ("t.yml", "a: &x [b, c]\nd: [*x, *x]", "line 2: a YAML alias"),
        (
            "t.owl",
            SAMPLES["functional.owl"].replace(":D2 :D1)", ":D2 :D1"),
            "line 16: .*not closed",
        ),
        ("t.owl", "Prefix: a: <b:>\nClass: a:b\n    SubclassOf: a:c\n", "Manchester"),
        ("t.xml", "<html><body/></html>", "root <html>"),
        ("t.txt", "rum\ngin\ntea\n", "format is unknown"),
        ("t.csv", "id,label\n" + "".join(f"{n},a\n" for n in range(1, 40)), "no column 'parents'"),
        (
            "t.csv",
            "id,label\n" + "".join(f"{n},a\n" for n in range(100, 140)),
            "no column 'parents'",
        ),
        ("t.gz", gzip.compress(b"a > b\n" * 9, mtime=0)[:-9], "damaged"),
        ("t.gz", gzip.compress(bytes(1 << 20), mtime=0) * 65, "decompressed data is larger"),
        ("t.json", "[" * 5000 + "]" * 5000, "nested deeper"),
        ("t.yml", "a: " + "[" * 5000 + "]" * 5000, "nested deeper|nesting depth"),
        ("t.ofn", "Ontology(" * 5000, "nested deeper"),
        ("t.ttl", TURTLE_PREFIXES + ":a :b " + "[ :b " * 5000, "nested deeper"),
        ("t.xml", "<LexicalResource>" + "<a>" * 5000, "nested deeper"),
        ("t.txt", "a\n" + "a > " * 5000 + "a", "nested deeper"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_malformed_or_oversized_input_is_rejected(write_file, name, content, message):
    with pytest.raises(InputError, match=message):
        load(write_file(name, content))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "id,name,parent\n#1,a,\n# Fruit, nuts, and so on, too\n2,#2 b,#1\n#end\n"),
        ("t.csv", "name,parent\na,\n# Fruit\n#2 b,a\n"),
        ("t.csv", "id,name,parent\n1,a,\n2,#2 b,1\nTotal,2,\n"),
        ("t.csv", "ID,Label,Parent\nID,LABEL,SC %\nX:1,a,\nX:2,#2 b,X:1\n"),
        ("t.csv", "Term,BT,UF,SN\na,,,\n#2 b,a,c,d\n"),
        ("t.txt", "#1 comment\na\n  # Another\n  #2 b\n"),
    ],
)
def test_comment_total_and_directive_rows_are_distinguished_from_concepts(name, text):
    taxonomy = read_sample(name, text)
    assert get_label_edges(taxonomy) == {("#2 b", "a")} and len(taxonomy) == 2


def test_unknown_obo_graphs_node_type_is_rejected():
    with pytest.raises(InputError, match=r"line \d+: the type 'CLAS' is not CLASS"):
        read_sample("t.json", SAMPLES["graphs.json"].replace("CLASS", "CLAS", 1))


def test_plain_text_thesaurus_is_not_parsed_as_outline():
    with pytest.raises(InputError, match="thesaurus"):
        read_sample("t.txt", "Food\n  NT Fruit\n  UF Grub\nFruit\n  BT Food\n")


def test_title_above_outline_is_skipped_and_logged(caplog):
    with caplog.at_level("INFO", "taxograft"):
        assert len(read_sample("t.txt", "Menu\n\ndrink\n  tea\n  coffee\n")) == 3
    assert "skipped the text above line 3" in caplog.text
