"""Parsing of SKOS files."""

import pytest
import rdflib
from hypothesis import given
from hypothesis import strategies as st
from rdflib import RDF, SKOS, Literal, URIRef

from taxograft import Concept, InputError, load
from tests.support.samples import read_sample
from tests.support.strategies import concept_lists

BOATS_TURTLE = """# A thesaurus
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix xl: <http://www.w3.org/2008/05/skos-xl#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix : <b:> .
:all a skos:ConceptScheme ; skos:prefLabel "Boats"@en .
:1 a skos:Concept ; skos:prefLabel "boat"@en, "bateau"@fr ; skos:narrower :2 .
:2 a skos:Concept ; skos:prefLabel "harbour tug"@en-GB ; skos:definition "Tows."@en, "Tire."@fr .
:3 skos:broader :1 ; xl:prefLabel [ xl:literalForm "punt" ] ; skos:altLabel "plate"@fr .
:4 a skos:Concept ; skos:prefLabel "péniche"@fr ; skos:broader :1 .
:5 a skos:Concept ; skos:prefLabel "raft"@en ; owl:deprecated true .
"""
RDF_XML_TEMPLATE = """<?xml version="1.0" encoding="ISO-8859-1"?>
<!DOCTYPE rdf:RDF [ {} ]>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
  xmlns:s="http://www.w3.org/2004/02/skos/core#">
<s:Concept rdf:about="&b;1"><s:prefLabel>piña crème</s:prefLabel></s:Concept>
</rdf:RDF>"""


def test_load_reads_labels_and_links_without_inverses(write_file):
    taxonomy = load(write_file("boats.ttl", BOATS_TURTLE))
    assert dict(taxonomy) == {
        "b:1": Concept("b:1", "boat"),
        "b:2": Concept("b:2", "harbour tug", ("b:1",), definition="Tows."),
        "b:3": Concept("b:3", "punt", ("b:1",)),
        "b:4": Concept("b:4", "péniche", ("b:1",)),
    }
    assert list(taxonomy.retired) == ["b:5"]


def test_language_option_selects_labels_and_definitions(write_file):
    taxonomy = load(write_file("boats.rdf", BOATS_TURTLE), language="FR")
    assert (taxonomy["b:1"].label, taxonomy["b:2"].definition) == ("bateau", "Tire.")


def test_rdf_xml_honors_declared_encoding_and_entities(write_file):
    content = RDF_XML_TEMPLATE.format('<!ENTITY b "b:">').encode("latin-1")
    assert load(write_file("boats.xml", content))["b:1"].label == "piña crème"


@given(concept_lists(), st.sampled_from(["turtle", "xml", "pretty-xml", "nt", "json-ld"]))
def test_rdflib_output_round_trips(concepts, syntax):
    graph = rdflib.Graph()
    for concept in concepts:
        predicate_objects = [
            (RDF.type, SKOS.Concept),
            (SKOS.prefLabel, Literal(concept.label, "en")),
        ]
        predicate_objects += [
            (SKOS.altLabel, Literal(synonym, "en")) for synonym in concept.synonyms
        ]
        predicate_objects += [(SKOS.broader, URIRef(parent)) for parent in concept.parents]
        for predicate, value in [
            *predicate_objects,
            (SKOS.definition, Literal(concept.definition)),
        ]:
            graph.add((URIRef(concept.id), predicate, value))
    taxonomy = read_sample("t", graph.serialize(format=syntax))
    assert dict(taxonomy) == {concept.id: concept for concept in concepts}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BOATS_TURTLE.replace(":4 a", ":4 a a ;;; ."), "line 10: this is not valid Turtle"),
        (RDF_XML_TEMPLATE.format('<!ENTITY b "b:">')[:-10], "line 6: this is not well-formed XML"),
        (RDF_XML_TEMPLATE.format('<!ENTITY b SYSTEM "other.txt">'), "line 2: the entity b"),
        (RDF_XML_TEMPLATE.format('<!ENTITY a "x"> <!ENTITY b "&a;&a;">'), "line 2: the entity b"),
        ("<b:1> <b:2> <b:3> .", "no SKOS concepts"),
    ],
)
def test_invalid_rdf_is_rejected_with_line_number(write_file, content, message):
    with pytest.raises(InputError, match=message):
        load(write_file("boats.rdf", content))
