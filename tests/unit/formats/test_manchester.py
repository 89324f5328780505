"""Manchester syntax is read as OWL, and py-horned-owl parses what is written."""

import pyhornedowl
import pytest

from taxograft import Decision, InputError, apply, load
from tests.support.samples import get_label_edges

BASE = "http://example.org/boats#"
# The whitespace is that of the OWL API.
ONTOLOGY = f"""# Boats
Prefix: : <{BASE}>
Prefix: obo: <http://purl.obolibrary.org/obo/>
Prefix: owl: <http://www.w3.org/2002/07/owl#>
Prefix: rdfs: <http://www.w3.org/2000/01/rdf-schema#>
Prefix: xsd: <http://www.w3.org/2001/XMLSchema#>

Ontology: <http://example.org/boats>
<http://example.org/boats/2>

Annotations:
    rdfs:comment "Class: not a frame # nor a comment"

AnnotationProperty: obo:IAO_0000115


ObjectProperty: partOf

    Annotations:
        rdfs:label "part of"

    Characteristics:
        Transitive


DataProperty: length


Class: B1

    Annotations:
        rdfs:label "boat"@en,

            Annotations: rdfs:seeAlso "a", rdfs:seeAlso "b"
        obo:IAO_0000115 "A small \\"vessel\\"."@en

    SubClassOf:
        owl:Thing


Class: B2

    Annotations:
        rdfs:label "mast"@en

    SubClassOf:
        partOf some B1


Class: B3

    Annotations:
        rdfs:label "sailing boat"@en

    EquivalentTo:
        B1
         and (inverse (partOf) some B2)


Class: B4

    Annotations:
        rdfs:label "sloop"@en

    SubClassOf:
        B1,
        B3, # checked
        length some xsd:integer[>= 5 , < 20],
        B2 or (not (B3)),
        partOf min 0 B2

    DisjointWith:
        B2


Class: B5

    Annotations:
        owl:deprecated true,
        rdfs:label "tub"@en


Individual: ark

    Types:
        B1

    Facts:
        length 137


DisjointClasses:
    B1,B2
"""
EDGES = {("sailing boat", "boat"), ("sloop", "boat"), ("sloop", "sailing boat")}


def read_axioms(content):
    """Return the axioms in functional syntax, with short names."""
    ontology = pyhornedowl.open_ontology_from_string(content.decode(), "omn")
    lines = ontology.save_to_string("ofn").splitlines()
    return {line.strip().replace(BASE, ":") for line in lines}


@pytest.fixture
def path(write_file):
    return write_file("boats.owl", ONTOLOGY)


def test_only_named_superclasses_and_genera_are_parents(path):
    taxonomy = load(path)
    assert get_label_edges(taxonomy) == EDGES and list(taxonomy.retired) == [BASE + "B5"]
    assert taxonomy[BASE + "B1"].definition == 'A small "vessel".'
    assert get_label_edges(load(path, relation="part of")) == {("mast", "boat")}


def test_rules_general_axioms_and_bare_prefixes_are_accepted(write_file):
    frames = """Prefix: note: <http://example.org/note>
    Rule: B1(?x), partOf(?y, ?x) -> B2(?y)
    Class: partOf some B2 SubClassOf: B1
    Class: B2 Annotations: note: 7.5 SuperClassOf: B3"""
    taxonomy = load(write_file("boats.omn", ONTOLOGY + frames))
    assert get_label_edges(taxonomy) == EDGES | {("sailing boat", "mast")}


def test_new_frame_has_style_of_file(path):
    revision = apply(path, [Decision("cutter", ("sloop", "mast"))])
    expected_frame = (
        '\n\nClass: B6\n\n    Annotations:\n        rdfs:label "cutter"@en\n\n'
        "    SubClassOf:\n        B4,\n        B2\n"
    )
    assert revision.content.decode().replace(expected_frame, "") == ONTOLOGY


def test_independent_parser_reads_exactly_the_changes(path):
    decisions = [
        Decision("cutter", "sloop", definition='A "fast" \\ boat.', references=("PMID:1", "X:2")),
        Decision("yacht", "sailing boat", "synonym"),
        Decision("sloop", "mast", "move", old_parents=("boat", "sailing boat")),
    ]
    old, new = read_axioms(path.read_bytes()), read_axioms(apply(path, decisions).content)
    assert old - new == {"SubClassOf(:B4 :B1)", "SubClassOf(:B4 :B3)"}
    added = "\n".join(new - old)
    assert {"SubClassOf(:B4 :B2)", "SubClassOf(:B6 :B4)"} <= new
    assert '"yacht"@en' in added and '"PMID:1"' in added and '"A \\"fast\\" \\\\ boat."@en' in added


def test_move_replaces_restriction_of_selected_relation(path):
    revision = apply(path, [Decision("mast", "sloop", "move")], relation="part of")
    assert revision.content.decode() == ONTOLOGY.replace("partOf some B1", "partOf some B4")


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ("B1,\n        B3", "B1\n        B3", r"line 67.*found 'B3'"),
        ("DisjointWith:", "Disjoint:", r"line 72.*found 'Disjoint:'"),
        ("owl:Thing", "top:Thing", r"line 38.*prefix of top:Thing is not declared"),
        ("(not (B3))", "(not (B3)", r"line 69.*expected '\)'"),
        ("B1,B2", '"B1', "quote is not closed"),
        ("owl:Thing", "(" * 2000, "nested deeper"),
    ],
    ids=["comma", "keyword", "prefix", "bracket", "quote", "depth"],
)
def test_syntax_error_names_line(write_file, old_text, new_text, message):
    with pytest.raises(InputError, match=message):
        load(write_file("boats.omn", ONTOLOGY.replace(old_text, new_text)))
