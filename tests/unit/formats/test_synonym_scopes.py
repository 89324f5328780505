"""`Concept.inexact_synonyms` in each format that supports synonym scopes."""

import json

import pyhornedowl
import pytest
import rdflib

from tests.support.samples import read_sample

OBO_HEADER = """format-version: 1.2
synonymtypedef: UK "British spelling" EXACT
synonymtypedef: SLANG "Slang"

[Term]
id: L:1
name: valley
"""
TURTLE_TEMPLATE = """@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix oio: <http://www.geneontology.org/formats/oboInOwl#> .
<http://example.org/l> a owl:Ontology .
<http://example.org/l/1> a TYPE ; rdfs:label "valley"@en ;
    skos:altLabel "dale"@en, "vale"@en, "gorge"@en ;
    oio:hasExactSynonym "vale"@en, "gorge"@fr ;
    oio:hasNarrowSynonym "gorge"@en, "vale"@en, "dale"@fr ;
    oio:hasBroadSynonym "lowland"@en ;
    oio:hasRelatedSynonym "basin"@en, "valley"@en .
"""


@pytest.mark.parametrize(
    ("synonym_lines", "is_inexact"),
    [
        ('synonym: "vale" EXACT []', False),
        ('synonym: "vale" EXACT[]', False),
        ('synonym: "vale" EXACT SLANG [X:1 "NARROW"] ! BROAD', False),
        ('synonym: "vale" NARROW []', True),
        ('synonym: "vale" BROAD [X:1 "EXACT"]', True),
        ('synonym: "vale" RELATED UK []', True),
        ('synonym: "vale" []', True),
        ('synonym: "vale" SLANG []', True),
        ('synonym: "vale" UK []', False),
        ('exact_synonym: "vale" []', False),
        ('narrow_synonym: "vale" []', True),
        ('broad_synonym: "vale" []', True),
        ('related_synonym: "vale" []', True),
        ('synonym: "vale" EXACT []\nsynonym: "vale" NARROW []', False),
        ('synonym: "vale" NARROW []\nexact_synonym: "vale" []', False),
    ],
)
def test_obo_synonym_is_inexact_unless_scope_is_exact(synonym_lines, is_inexact):
    concept = read_sample("l.obo", f"{OBO_HEADER}{synonym_lines}\n")["L:1"]
    assert concept.synonyms == ("vale",)
    assert concept.inexact_synonyms == (("vale",) if is_inexact else ())


@pytest.mark.parametrize("syntax", ["turtle", "nt", "xml", "json-ld", "ofn", "owx"])
def test_owl_narrow_broad_and_related_synonyms_are_inexact(syntax):
    graph = rdflib.Graph().parse(data=TURTLE_TEMPLATE.replace("TYPE", "owl:Class"))
    for predicate in set(graph.predicates()) - {rdflib.RDF.type}:
        graph.add((predicate, rdflib.RDF.type, rdflib.OWL.AnnotationProperty))
    if syntax in ("ofn", "owx"):
        ontology = pyhornedowl.open_ontology_from_string(graph.serialize(format="xml"), "rdf")
        text = ontology.save_to_string(syntax)
    else:
        text = graph.serialize(format=syntax)
    [concept] = read_sample("l.owl", text).values()
    assert concept.synonyms == ("basin", "dale", "gorge", "lowland", "vale")
    assert concept.inexact_synonyms == ("basin", "gorge", "lowland")


def test_skos_alt_label_is_inexact_only_with_explicit_scope():
    [concept] = read_sample("l.ttl", TURTLE_TEMPLATE.replace("TYPE", "skos:Concept")).values()
    assert (concept.synonyms, concept.inexact_synonyms) == (("dale", "gorge", "vale"), ("gorge",))


def test_obo_graphs_narrow_broad_and_related_synonyms_are_inexact():
    synonyms = [
        {"pred": "hasNarrowSynonym", "val": "vale"},
        {"pred": "hasNarrowSynonym", "val": "gorge"},
        {"pred": "hasExactSynonym", "val": "vale"},
        {"pred": "oio:hasBroadSynonym", "val": "lowland"},
        {"pred": "hasRelatedSynonym", "val": "basin"},
        {"val": "dale"},
    ]
    node = {"id": "L:1", "lbl": "valley", "meta": {"synonyms": synonyms}}
    concept = read_sample("l.json", json.dumps({"graphs": [{"nodes": [node]}]}))["L:1"]
    assert concept.synonyms == ("vale", "gorge", "lowland", "basin", "dale")
    assert concept.inexact_synonyms == ("gorge", "lowland", "basin")
