"""RDF and OWL edits follow the file's IRI abbreviations and produce the expected triples."""

import json
import random

import pyhornedowl
import pyoxigraph
import pytest
import rdflib
from rdflib import RDF, RDFS, SKOS, Literal, Namespace
from rdflib.compare import isomorphic

from taxograft import Decision, apply
from tests.support.samples import SAMPLES

LABELS = {1: "boat", 2: "sailboat", 3: "yawl"}
DECISIONS = [
    Decision("ketch", "sailboat", id="new:1", definition="Two masts."),
    Decision("dandy", "yawl", "synonym"),
    Decision("yawl", "new:1", "move"),
    Decision("barge", ("boat", "sailboat")),
]
SLASH_BASE = "http://example.org/boats/"
SLASH_PREFIX = f"{SLASH_BASE}c"
HASH_PREFIX = "http://example.org/boats#c"


def parse_graph(content, syntax):
    return rdflib.Graph().parse(data=content, format=syntax)


def build_expected_triples(iri_prefix):
    """Return the triples after DECISIONS. A concept's IRI is `iri_prefix` plus its number."""
    concept_iris = Namespace(iri_prefix)
    edges = [(2, 1), (4, 2), (3, 4), (5, 1), (5, 2)]
    triples = {
        (concept_iris[str(child)], SKOS.broader, concept_iris[str(parent)])
        for child, parent in edges
    }
    for number, label in (LABELS | {4: "ketch", 5: "barge"}).items():
        triples.add((concept_iris[str(number)], RDF.type, SKOS.Concept))
        triples.add((concept_iris[str(number)], SKOS.prefLabel, Literal(label, "en")))
    triples.add((concept_iris["3"], SKOS.altLabel, Literal("dandy", "en")))
    return triples | {(concept_iris["4"], SKOS.definition, Literal("Two masts.", "en"))}


def format_concepts(template, edge_template):
    """Concatenate `template`, formatted with each concept's `number`, `label` and `parent`.

    The placeholder EDGE is replaced by `edge_template`, or removed for the root.
    """
    return "".join(
        template.replace("EDGE", edge_template if number > 1 else "").format(
            number=number, label=label, parent=number - 1
        )
        for number, label in LABELS.items()
    )


@pytest.mark.parametrize(
    ("directives", "iri_template", "iri_prefix"),
    [
        ("@base <http://example.org/boats/> .", "<c{}>", SLASH_PREFIX),
        ("BASE <http://example.org/boats/index.ttl>", "<./c{}>", SLASH_PREFIX),
        ("BASE <http://example.org/other/>", "<../boats/c{}>", SLASH_PREFIX),
        ("BASE <http://example.org/> BASE <other/>", "</boats/c{}>", SLASH_PREFIX),
        ("@base <http://example.org/boats> .", "<#c{}>", HASH_PREFIX),
        ("BASE <http://example.org/boats/> PREFIX b: <>", "<c{}>", SLASH_PREFIX),
        ("BASE <http://example.org/boats/> PREFIX b: <>", "b:c{}", SLASH_PREFIX),
        ("BASE <http://example.org/boats/> PREFIX b: <>", f"<{SLASH_PREFIX}{{}}>", SLASH_PREFIX),
        ("PREFIX : <http://b.org/> PREFIX boats: <http://b.org/>", "boats:c{}", "http://b.org/c"),
        ("PREFIX b: <http://b.org/>", "b:v.é{}", "http://b.org/v.é"),
        ("PREFIX b: <http://b.org/>", "b:a%20b\\/c{}", "http://b.org/a%20b/c"),
        ("BASE <http://b.org/>", "<a/b:c{}>", "http://b.org/a/b:c"),
    ],
)
def test_turtle_edit_keeps_iri_style(write_file, directives, iri_template, iri_prefix):
    text = f"PREFIX skos: <{SKOS}>\n{directives}\n" + format_concepts(
        iri_template.format("{number}")
        + ' a skos:Concept ;\nEDGE  skos:prefLabel "{label}"@en .\n',
        "  skos:broader " + iri_template.format("{parent}") + " ;\n",
    )
    content = apply(write_file("t.ttl", text), DECISIONS).content.decode()
    triples = pyoxigraph.parse(content, pyoxigraph.RdfFormat.TURTLE)
    ntriples = pyoxigraph.serialize(triples, format=pyoxigraph.RdfFormat.N_TRIPLES)
    assert set(parse_graph(ntriples, "nt")) == build_expected_triples(iri_prefix)
    assert [content.count(iri_template.format(n)) for n in range(1, 6)] == [3, 3, 1, 2, 1]


def test_turtle_edit_uses_base_at_insertion_offset(write_file):
    text = f"""PREFIX skos: <{SKOS}> PREFIX rdf: <{RDF}>
BASE <http://example.org/boats/>
<c1> rdf:type skos:Concept ; skos:prefLabel "boat" .
BASE <http://example.org/>
<boats/c2> rdf:type skos:Concept ; skos:prefLabel "yawl" ; skos:broader <boats/c1> .
"""
    content = apply(write_file("t.ttl", text), [Decision("ketch", "boat")]).content.decode()
    assert content.removeprefix(text) == (
        '<boats/c3> rdf:type skos:Concept ; skos:prefLabel "ketch" ; skos:broader <boats/c1> .\n'
    )


@pytest.mark.parametrize(
    ("prolog", "base", "subject", "reference", "iri_prefix"),
    [
        ("", "http://example.org/boats/", 'rdf:about="c{}"', "c{}", SLASH_PREFIX),
        ("", "http://example.org/boats", 'rdf:about="#c{}"', "#c{}", HASH_PREFIX),
        ("", "http://example.org/boats", 'rdf:ID="c{}"', "#c{}", HASH_PREFIX),
        (
            "",
            "http://example.org/boats/",
            f'rdf:about="{SLASH_PREFIX}{{}}"',
            SLASH_PREFIX + "{}",
            SLASH_PREFIX,
        ),
        (
            '<!DOCTYPE rdf:RDF [<!ENTITY e "http://example.org/"><!ENTITY b "&e;boats/">]>',
            "http://example.org/other",
            'rdf:about="&b;c{}"',
            "&b;c{}",
            SLASH_PREFIX,
        ),
    ],
)
def test_rdf_xml_edit_keeps_iri_style(write_file, prolog, base, subject, reference, iri_prefix):
    concepts = format_concepts(
        f"  <Concept {subject.format('{number}')}>\nEDGE"
        '    <prefLabel xml:lang="en">{label}</prefLabel>\n  </Concept>\n',
        f'    <broader rdf:resource="{reference.format("{parent}")}"/>\n',
    )
    root = f'<rdf:RDF xmlns:rdf="{RDF}" xmlns="{SKOS}" xml:base="{base}">'
    text = f"{prolog}{root}\n{concepts}</rdf:RDF>"
    content = apply(write_file("t.rdf", text), DECISIONS).content.decode()
    assert set(parse_graph(content, "xml")) == build_expected_triples(iri_prefix)
    assert subject.format(4) in content and f'resource="{reference.format(4)}"' in content


@pytest.mark.parametrize(
    ("attribute_template", "element_template"),
    [
        ('IRI="#c{}"', "<IRI>#c{}</IRI>"),
        ('abbreviatedIRI=":c{}"', "<AbbreviatedIRI>:c{}</AbbreviatedIRI>"),
        (f'IRI="{HASH_PREFIX}{{}}"', f"<IRI>{HASH_PREFIX}{{}}</IRI>"),
    ],
)
def test_owl_xml_edit_keeps_iri_style(write_file, attribute_template, element_template):
    child, parent = (
        f"<Class {attribute_template.format(name)}/>" for name in ("{number}", "{parent}")
    )
    axioms = format_concepts(
        f"<Declaration>{child}</Declaration>\nEDGE<AnnotationAssertion>"
        '<AnnotationProperty abbreviatedIRI="rdfs:label"/>'
        f"{element_template.format('{number}')}"
        "<Literal>{label}</Literal></AnnotationAssertion>\n",
        f"<SubClassOf>{child}{parent}</SubClassOf>\n",
    )
    base = HASH_PREFIX.removesuffix("#c")
    text = f"""<Ontology xmlns="{rdflib.OWL}" xml:base="{base}" ontologyIRI="{base}">
<Prefix name="" IRI="{base}#"/>\n<Prefix name="rdfs" IRI="{RDFS}"/>\n{axioms}</Ontology>"""
    content = apply(write_file("t.owx", text), DECISIONS).content.decode()
    assert (
        content.count(attribute_template.format(4)),
        content.count(element_template.format(4)),
    ) == (3, 2)
    ontology = pyhornedowl.open_ontology_from_string(content, "owx")
    graph = parse_graph(ontology.save_to_string("rdf"), "xml")
    concept_iris = Namespace(HASH_PREFIX)
    assert list(graph.objects(concept_iris["3"], RDFS.subClassOf)) == [concept_iris["4"]]


@pytest.mark.parametrize("iri_template", ["boats:v.c{}", ":v.c{}", "<http://b.org/v.c{}>"])
def test_functional_syntax_edit_keeps_iri_style(write_file, iri_template):
    child, parent = iri_template.format("{number}"), iri_template.format("{parent}")
    axioms = format_concepts(
        f'Declaration(Class({child}))\nAnnotationAssertion(rdfs:label {child} "{{label}}")\nEDGE',
        f"SubClassOf({child} {parent})\n",
    )
    prefixes = f"Prefix(:=<http://b.org/>)\nPrefix(boats:=<http://b.org/>)\nPrefix(rdfs:=<{RDFS}>)"
    revision = apply(write_file("t.ofn", f"{prefixes}\nOntology(\n{axioms})"), DECISIONS)
    content = revision.content.decode()
    assert f"SubClassOf({iri_template.format(3)} {iri_template.format(4)})" in content
    ontology = pyhornedowl.open_ontology_from_string(content, "ofn")
    assert ontology.get_superclasses("http://b.org/v.c3") == {"http://b.org/v.c4"}


def build_english_literal(text):
    return {"@language": "en", "@value": text}


# Each value is (context, build_node).
JSON_LD_STYLES = {
    "compact IRIs": (
        {"skos": str(SKOS), "b": SLASH_BASE},
        lambda number, label, parent: {
            "@id": f"b:c{number}",
            "@type": "skos:Concept",
            "skos:prefLabel": build_english_literal(label),
            "skos:broader": {"@id": f"b:c{parent}"},
        },
    ),
    "base, vocabulary and aliases": (
        [
            {"@base": SLASH_BASE, "@vocab": str(SKOS), "@language": "en"},
            {"id": "@id", "type": "@type", "broader": {"@type": "@id"}},
        ],
        lambda number, label, parent: {
            "id": f"c{number}",
            "type": "Concept",
            "prefLabel": label,
            "broader": f"c{parent}",
        },
    ),
    "language maps and sets": (
        {
            "name": {"@id": "s:prefLabel", "@container": "@language"},
            "aka": {"@id": "s:altLabel", "@container": ["@language", "@set"]},
            "broader": {"@id": "s:broader", "@container": "@set"},
            "Term": "s:Concept",
            "uri": "@id",
            "s": str(SKOS),
        },
        lambda number, label, parent: {
            "uri": f"{SLASH_PREFIX}{number}",
            "@type": ["Term"],
            "name": {"en": label},
            "broader": [{"uri": f"{SLASH_PREFIX}{parent}"}],
        },
    ),
    "one term for each language": (
        {
            "fr": {"@id": SKOS.prefLabel, "@language": "fr"},
            "english": {"@id": SKOS.prefLabel, "@language": "en"},
            "broader": {"@id": SKOS.broader, "@type": "@id"},
            "b": {"@id": SLASH_PREFIX, "@prefix": True},
        },
        lambda number, label, parent: {
            "@id": f"b:{number}",
            "@type": str(SKOS.Concept),
            "english": label,
            "broader": f"b:{parent}",
        },
    ),
    "expanded": (
        {},
        lambda number, label, parent: {
            "@id": f"{SLASH_PREFIX}{number}",
            "@type": [str(SKOS.Concept)],
            str(SKOS.prefLabel): [build_english_literal(label)],
            str(SKOS.broader): [{"@id": f"{SLASH_PREFIX}{parent}"}],
        },
    ),
}


@pytest.mark.parametrize("layout", ["graph", "array", "named graph"])
@pytest.mark.parametrize("style", JSON_LD_STYLES)
def test_json_ld_edit_keeps_context_style_and_layout(write_file, style, layout):
    context, build_node = JSON_LD_STYLES[style]
    header = {"@context": context} if context else {}
    nodes = [build_node(number, label, number - 1) for number, label in LABELS.items()]
    nodes[0].popitem()  # The last key is the parent, and the root has none.
    document = {
        "graph": header | {"@graph": nodes},
        "array": [header | node for node in nodes],
        "named graph": [header | {"@id": "http://example.org/g", "@graph": nodes}],
    }[layout]
    content = apply(write_file("t.jsonld", json.dumps(document, indent=2)), DECISIONS).content
    triples = (quad.triple for quad in pyoxigraph.parse(content, pyoxigraph.RdfFormat.JSON_LD))
    ntriples = pyoxigraph.serialize(triples, format=pyoxigraph.RdfFormat.N_TRIPLES)
    assert set(parse_graph(ntriples, "nt")) == build_expected_triples(SLASH_PREFIX)
    if layout != "named graph":
        assert set(parse_graph(content, "json-ld")) == build_expected_triples(SLASH_PREFIX)
    result = json.loads(content)
    nodes = result if layout == "array" else (result if layout == "graph" else result[0])["@graph"]
    assert len(nodes) == 5
    assert build_node(3, "yawl", 4).items() <= nodes[2].items()
    assert any(build_node(4, "ketch", 2).items() <= node.items() for node in nodes)


@pytest.mark.parametrize("definition", [{"@id": "narrower"}, {"@reverse": "broader"}])
def test_json_ld_embedded_concepts_stay_embedded(write_file, definition):
    def build_node(number, label, *children):
        node = {"@id": f"c{number}", "@type": "Concept", "prefLabel": label}
        return node | ({"kinds": list(children)} if children else {})

    header = {"@context": {"@base": SLASH_BASE, "@vocab": str(SKOS), "kinds": definition}}
    yawl = build_node(3, "yawl", build_node(4, "dandy"))
    document = header | build_node(1, "boat", build_node(2, "sailboat", yawl))
    decisions = [Decision("two-master", "boat", id="new:1"), Decision("yawl", "new:1", "move")]
    content = apply(write_file("t.jsonld", json.dumps(document, indent=1)), decisions).content
    expected = build_node(1, "boat", build_node(2, "sailboat"), build_node(5, "two-master", yawl))
    expected_graph = parse_graph(json.dumps(header | expected), "json-ld")
    assert isomorphic(parse_graph(content, "json-ld"), expected_graph)
    sailboat, two_master = json.loads(content)["kinds"]
    assert "kinds" not in sailboat and two_master["kinds"] in (yawl, [yawl])


@pytest.mark.parametrize("syntax", ["turtle", "nt", "xml", "json-ld"])
def test_move_replaces_only_existential_restriction(write_file, syntax):
    text = SAMPLES["turtle.owl"] + "".join(
        f"<#D3> rdfs:subClassOf [ a owl:Restriction ; owl:onProperty <#in> ; owl:{kind} <#D2> ] .\n"
        for kind in ("someValuesFrom", "allValuesFrom")
    )
    path = write_file("t.owl", parse_graph(text, "turtle").serialize(format=syntax))
    content = apply(path, [Decision("latte", "tea", "move")], relation="in").content
    expected = text.replace("someValuesFrom <#D2>", "someValuesFrom <#D4>")
    assert isomorphic(parse_graph(content, syntax), parse_graph(expected, "turtle"))


def test_expanded_json_ld_may_start_with_untyped_node(write_file):
    note = {"@id": "http://example.org/d/note", str(RDFS.comment): [{"@value": "Draft."}]}
    text = json.dumps([note, *json.loads(SAMPLES["skos.jsonld"])])
    assert len(apply(write_file("t.json", text), [Decision("mocha", "coffee")]).taxonomy) == 5


@pytest.mark.parametrize("seed", range(20))
def test_random_moves_in_nested_json_ld_produce_expected_triples(write_file, seed):
    rng = random.Random(seed)
    # Parent 0 marks a root.
    parents = {1: 0} | {number: rng.randrange(1, number) for number in range(2, 9)}

    def build_node(number):
        node = {"@id": f"c{number}", "@type": "Concept", "prefLabel": f"term {number}"}
        if children := [build_node(child) for child in parents if parents[child] == number]:
            node["narrower"] = children if children[1:] else children[0]
        return node

    header = {"@context": {"@base": SLASH_BASE, "@vocab": str(SKOS)}}
    document = header | (build_node(1) if seed % 2 else {"@graph": build_node(1)})
    decisions = []
    for number in [9, *rng.sample(range(2, 9), 4)]:
        action = "move" if number in parents else "add"
        parents[number] = parent = rng.randrange(number)
        decisions.append(Decision(f"term {number}", f"term {parent}" if parent else (), action))
    content = apply(write_file("t.json", json.dumps(document)), decisions).content
    roots = [build_node(number) for number in parents if not parents[number]]
    expected = json.dumps(header | {"@graph": roots})
    triples, expected_triples = (
        set(pyoxigraph.parse(text, pyoxigraph.RdfFormat.JSON_LD)) for text in (content, expected)
    )
    assert triples == expected_triples


def test_json_ld_and_turtle_edits_write_equal_axiom_annotations(write_file):
    text = SAMPLES["turtle.owl"] + (
        "[] a owl:Axiom ; owl:annotatedSource <#D3> ; owl:annotatedProperty rdfs:subClassOf ;"
        ' owl:annotatedTarget <#D2> ; rdfs:label "checked" .'
    )
    context = {"owl": str(rdflib.OWL), "@vocab": str(RDFS), "d": "http://example.org/d#"}
    json_ld = parse_graph(text, "turtle").serialize(format="json-ld", context=context)
    decisions = [
        Decision("mocha", "coffee", definition="Sweet.", references=("X:1", "X:2")),
        Decision("latte", "tea", "move"),
    ]
    graph = parse_graph(apply(write_file("t.json", json_ld), decisions).content, "json-ld")
    turtle_graph = parse_graph(apply(write_file("t.ttl", text), decisions).content, "turtle")
    assert isomorphic(graph, turtle_graph)
    [source] = graph.objects(None, rdflib.OWL.annotatedSource)
    assert graph.value(source, RDFS.label) == Literal("mocha")
