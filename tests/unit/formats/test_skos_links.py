"""Subproperties of skos:broader and IRIs in literals give parents, and so do other vocabularies."""

import fastobo
import pytest
import rdflib
from rdflib import SKOS

from taxograft import Decision, DecisionError, apply, load
from taxograft.formats.detection import open_document
from taxograft.formats.document import ReadOptions, Relink
from tests.support.samples import SAMPLES, get_label_edges

EX = rdflib.Namespace("http://example.org/c")
AAT = rdflib.Namespace("http://vocab.getty.edu/aat/")
ISO = rdflib.Namespace("http://purl.org/iso25964/skos-thes#")
HEADER = f"""@prefix s: <{SKOS}> . @prefix iso: <{ISO}> . @prefix aat: <{AAT}> .
@prefix : <http://example.org/> . @prefix xsd: <{rdflib.XSD}> . @prefix rdfs: <{rdflib.RDFS}> .
:c1 a s:Concept ; s:prefLabel "boat" .
:c2 a s:Concept ; s:prefLabel "ship" .
:c3 a s:Concept ; s:prefLabel "hull" .
"""
LINKS = [
    ":c3 iso:broaderGeneric :c1 .",
    ":c1 iso:narrowerInstantial :c3 .",
    ":c3 <http://vocab.getty.edu/ontology#broaderPreferred> :c1 .",
    ":under rdfs:subPropertyOf s:broader . :c3 :under :c1 .",
    f':c3 s:broader "{EX}1" .',
    f':c3 s:broader "{EX}1"^^xsd:anyURI .',
    f':c1 s:narrower " {EX}3"@en .',
]


def diff_graphs(path, *decisions):
    """Return the added and the removed triples according to rdflib, and check idempotence."""
    old = set(rdflib.Graph().parse(path))
    path.write_bytes(apply(path, decisions).content)
    assert apply(path, decisions).diff == ""
    new = set(rdflib.Graph().parse(path))
    return new - old, old - new


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("syntax", ["turtle", "xml", "json-ld"])
def test_link_is_read_and_moved(write_file, link, syntax):
    path = write_file("t", rdflib.Graph().parse(data=HEADER + link).serialize(format=syntax))
    taxonomy = load(path)
    assert get_label_edges(taxonomy) == {("hull", "boat")}
    assert len(taxonomy.get_reading(2)) == 3 and not taxonomy.get_reading(2).edge_count
    revision = apply(path, [Decision("hull", "ship", "move")])
    assert get_label_edges(revision.taxonomy) == {("hull", "ship")}


def test_mapping_is_no_link_and_other_literal_is_problem(write_file):
    links = 's:broadMatch rdfs:subPropertyOf s:broader . :c3 s:broadMatch :c1 ; s:broader "ship" .'
    taxonomy = load(write_file("t.ttl", HEADER + links))
    assert not taxonomy.edge_count and [p.kind for p in taxonomy.problems] == ["outside_parent"]


def test_moved_part_remains_part_and_new_concept_is_no_part(write_file):
    path = write_file("t.ttl", HEADER + ":c3 iso:broaderPartitive :c1 .")
    added, removed = diff_graphs(path, Decision("hull", "ship", "move"), Decision("tug", "boat"))
    assert {(EX["3"], ISO.broaderPartitive, EX["2"]), (EX["4"], SKOS.broader, EX["1"])} <= added
    assert removed == {(EX["3"], ISO.broaderPartitive, EX["1"])}


@pytest.mark.parametrize("parent", ["aat:300", f"{AAT}300"])
def test_outside_parent_is_linked_like_existing_ones(write_file, parent):
    links = ":c1 s:broader aat:100 ; s:topConceptOf :all . aat:100 s:narrower :c1 ."
    path = write_file("t.ttl", f"{HEADER}{links} :c3 s:broader :c1 .")
    added, removed = diff_graphs(path, Decision("raft", parent))
    assert not removed and {triple[1:] for triple in added if triple[0] == EX["4"]} == {
        (rdflib.RDF.type, SKOS.Concept),
        (SKOS.prefLabel, rdflib.Literal("raft")),
        (SKOS.broader, AAT["300"]),
        (SKOS.topConceptOf, rdflib.URIRef("http://example.org/all")),
    }
    assert (AAT["300"], SKOS.narrower, EX["4"]) in added


@pytest.mark.parametrize(
    ("decision", "expected_parent", "is_replaced"),
    [
        (Decision("boat", "aat:300", "move"), AAT["300"], True),
        (Decision("boat", "ship", "move"), EX["2"], False),
        (Decision("boat", "ship", "move", old_parents=("aat:100",)), EX["2"], True),
        (Decision("boat", "aat:300", id=":c1"), AAT["300"], False),
    ],
)
def test_outside_parent_is_replaced_only_on_request(
    write_file, decision, expected_parent, is_replaced
):
    path = write_file("t.ttl", f"{HEADER}:c1 s:broader aat:100 . :c3 s:broader aat:200 .")
    added, removed = diff_graphs(path, decision)
    assert added == {(EX["1"], SKOS.broader, expected_parent)}
    assert list(removed) == [(EX["1"], SKOS.broader, AAT["100"])] * is_replaced


@pytest.mark.parametrize(
    ("links", "decision", "message"),
    [
        ("", Decision("raft", "aat:300"), "unknown"),
        (":c1 s:broader aat:100, :c8 .", Decision("raft", ":c9"), f"such as {AAT}"),
        (":c1 s:broader aat:100 .", Decision("raft", "http://example.com/1"), "unknown"),
        (":c1 s:broader aat:100 .", Decision("craft", "aat:100", "synonym"), "cannot be changed"),
    ],
)
def test_other_outside_references_are_rejected(write_file, links, decision, message):
    with pytest.raises(DecisionError, match=message):
        apply(write_file("t.ttl", HEADER + links), [decision])


def test_obo_accepts_curie_with_prefix_of_outside_parent(write_file):
    text = "format-version: 1.2\n\n[Term]\nid: B:01\nname: boat\nis_a: CRAFT:1 ! vessel\n"
    revision = apply(write_file("b.obo", text), [Decision("raft", ("CRAFT:1", "CRAFT:7"))])
    assert revision.content.endswith(b"name: raft\nis_a: CRAFT:1 ! vessel\nis_a: CRAFT:7\n")
    assert [str(frame.id) for frame in fastobo.loads(revision.content.decode())] == ["B:01", "B:02"]
    assert ["CRAFT:7" in warning for warning in revision.warnings] == [True]
    assert b"CRAFT:7" in revision.export("kgcl") and b"CRAFT_7" in revision.export("robot")


def test_superclass_in_literal_is_read_and_moved(write_file):
    classes = HEADER.replace("s:Concept", "rdfs:Class").replace("s:prefLabel", "rdfs:label")
    path = write_file("t.ttl", f'{classes}:c3 rdfs:subClassOf "{EX}1" .')
    assert get_label_edges(load(path)) == {("hull", "boat")}
    assert not load(path).get_reading(2).edge_count
    added, removed = diff_graphs(path, Decision("hull", "ship", "move"))
    assert [triple[2] for triple in (*added, *removed)] == [EX["2"], rdflib.Literal(f"{EX}1")]


@pytest.mark.parametrize(
    "name", ["d.obo", "rdfxml.owl", "functional.owl", "owlxml.owl", "manchester.omn", "graphs.json"]
)
def test_every_ontology_syntax_links_to_outside_parent(write_file, name):
    path = write_file(name, SAMPLES[name])
    [drink_id], outside_id = load(path).named("drink"), "http://example.com/x/1"
    document = open_document(path, ReadOptions())
    path.write_bytes(document.apply_relinks([Relink(drink_id, (outside_id,))]).data)
    decisions = [Decision("soup", "http://example.com/x/2"), Decision("tea", outside_id, "move")]
    path.write_bytes(apply(path, decisions).content)
    taxonomy = load(path)
    parents = {taxonomy[id].label: ids for id, ids in taxonomy.outside_parents.items()}
    assert parents == {"drink": (outside_id,), "tea": (outside_id,), "soup": decisions[0].parents}
    assert apply(path, decisions).diff == "" and len(taxonomy.roots) == 3
