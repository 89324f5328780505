"""The taxonomy "drink > coffee > latte" and "drink > tea", in every supported format."""

import io
import json

import openpyxl
import rdflib

from taxograft.formats.detection import read_document
from taxograft.formats.document import ReadOptions
from taxograft.formats.text.source import SourceFile

EXPECTED_EDGES = {("coffee", "drink"), ("latte", "coffee"), ("tea", "drink")}
# Each row is (id, label, parent_id).
_CONCEPT_ROWS = [(1, "drink", None), (2, "coffee", 1), (3, "latte", 2), (4, "tea", 1)]


def read_sample(name, text):
    """Return the taxonomy that `text` defines, parsed as a file called `name`."""
    return read_document(SourceFile(name, text.encode()), ReadOptions()).taxonomy


def get_label_edges(taxonomy):
    """Return the set of (child label, parent label) pairs."""
    return {
        (taxonomy[child].label, taxonomy[parent].label)
        for child, parent, _ in taxonomy.list_edges()
    }


def build_workbook(*rows):
    """Return the bytes of an XLSX file whose only sheet contains `rows`."""
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


def _render_concepts(template, edge_template=""):
    """Concatenate `template`, formatted with each concept's `id`, `label` and `parent`.

    The placeholder EDGE is replaced by `edge_template`, or removed for the root.
    """
    return "".join(
        template.replace("EDGE", edge_template if parent else "").format(
            id=id, label=label, parent=parent
        )
        for id, label, parent in _CONCEPT_ROWS
    )


def _build_nested_records(build_record, parent_id=None):
    """Return `build_record(id, label, children)` for each child of `parent_id`, recursively."""
    return [
        build_record(id, label, _build_nested_records(build_record, id))
        for id, label, parent in _CONCEPT_ROWS
        if parent == parent_id
    ]


def _convert_turtle(turtle, syntax):
    return rdflib.Graph().parse(data=turtle).serialize(format=syntax)


_SKOS_TURTLE = """@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix d: <http://example.org/d/> .

d:all a skos:ConceptScheme ;
    skos:hasTopConcept d:1 .

# The root.
d:1 a skos:Concept ;
    skos:inScheme d:all ;
    skos:narrower d:2, d:4 ;
    skos:prefLabel "drink"@en-GB, "boisson"@fr .

d:2 a skos:Concept ;
    skos:broader d:1 ; # checked
    skos:inScheme d:all ;
    skos:prefLabel "coffee"@en-GB ;
    skos:narrower d:3 .

d:3 a skos:Concept ; skos:broader d:2 ; skos:inScheme d:all ; skos:prefLabel '''latte'''@en-GB .
d:4 a skos:Concept ; skos:broader d:1 ; skos:inScheme d:all ; skos:prefLabel "tea"@en-GB.
"""
_OWL_TURTLE = """PREFIX owl: <http://www.w3.org/2002/07/owl#>
PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
BASE <http://example.org/d>
<http://example.org/d> a owl:Ontology .
""" + _render_concepts(
    '<#D{id}> a owl:Class ;\nEDGE  rdfs:label "{label}" .\n', "  rdfs:subClassOf <#D{parent}> ;\n"
)
_RDF_XMLNS = 'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"'
_IRI_PREFIX = "http://purl.obolibrary.org/obo/D_000000"

# File content by file name.
SAMPLES = {
    "d.obo": "format-version: 1.2\nontology: d\n"
    + _render_concepts(
        "\n[Term]\nid: D:000000{id}\nname: {label}\nEDGE", "is_a: D:000000{parent} ! up\n"
    )
    + "\n[Typedef]\nid: part_of\n",
    "skos.ttl": _SKOS_TURTLE,
    "skos.nt": _convert_turtle(_SKOS_TURTLE, "nt"),
    "skos.rdf": _convert_turtle(_SKOS_TURTLE, "xml"),
    "skos.jsonld": _convert_turtle(_SKOS_TURTLE, "json-ld"),
    "nested.rdf": f"""<rdf:RDF {_RDF_XMLNS} xmlns="http://www.w3.org/2004/02/skos/core#"
    xml:base="http://example.org/d" xml:lang="en">
  <Concept rdf:ID="c1">
    <prefLabel>drink</prefLabel>
    <narrower>
      <Concept rdf:ID="c2">
        <prefLabel>coffee</prefLabel>
        <narrower><Concept rdf:ID="c3"><prefLabel>latte</prefLabel></Concept></narrower>
      </Concept>
    </narrower>
    <narrower rdf:resource="#c4"/>
  </Concept>
  <Concept rdf:about="#c4" xmlns:s="http://www.w3.org/2004/02/skos/core#" s:prefLabel="tea"/>
</rdf:RDF>
""",
    "xl.ttl": "@prefix s: <http://www.w3.org/2004/02/skos/core#> .\n"
    "@prefix xl: <http://www.w3.org/2008/05/skos-xl#> .\n@prefix : <http://example.org/d/> .\n"
    + _render_concepts(
        ':c{id} a s:Concept ; EDGExl:prefLabel [ xl:literalForm "{label}"@en ] .\n',
        "s:broader :c{parent} ; ",
    ),
    "turtle.owl": _OWL_TURTLE,
    "rdfxml.owl": f"""<?xml version="1.0"?>
<rdf:RDF {_RDF_XMLNS}
     xmlns:owl="http://www.w3.org/2002/07/owl#" xmlns:rdfs="http://www.w3.org/2000/01/rdf-schema#">
    <owl:Ontology rdf:about="http://purl.obolibrary.org/obo/d.owl"/>
"""
    + _render_concepts(
        f'\n    <!-- é -->\n    <owl:Class rdf:about="{_IRI_PREFIX}{{id}}">\n'
        "EDGE        <rdfs:label>{label}</rdfs:label>\n    </owl:Class>\n",
        f'        <rdfs:subClassOf rdf:resource="{_IRI_PREFIX}{{parent}}"/>\n',
    )
    + "</rdf:RDF>\n",
    "functional.owl": "Prefix(:=<http://example.org/d/>)\n"
    "Prefix(rdfs:=<http://www.w3.org/2000/01/rdf-schema#>)\nOntology(<http://example.org/d>\n"
    + _render_concepts("Declaration(Class(:D{id}))\n")
    + _render_concepts(
        '\n# Class: :D{id} ({label})\n\nAnnotationAssertion(rdfs:label :D{id} "{label}"@en)\nEDGE',
        "SubClassOf(:D{id} :D{parent})\n",
    )
    + ")",
    "owlxml.owl": '<Ontology xmlns="http://www.w3.org/2002/07/owl#" xml:base="http://example.org/d"'
    ' ontologyIRI="http://example.org/d">\n'
    '  <Prefix name="rdfs" IRI="http://www.w3.org/2000/01/rdf-schema#"/>\n'
    + _render_concepts(
        '  <Declaration><Class IRI="#D{id}"/></Declaration>\nEDGE  <AnnotationAssertion>\n'
        '    <AnnotationProperty abbreviatedIRI="rdfs:label"/>\n'
        "    <IRI>#D{id}</IRI><Literal>{label}</Literal>\n  </AnnotationAssertion>\n",
        '  <SubClassOf><Class IRI="#D{id}"/><Class IRI="#D{parent}"/></SubClassOf>\n',
    )
    + "</Ontology>\n",
    "manchester.omn": "Prefix: : <http://example.org/d/>\nOntology: <http://example.org/d>\n"
    + _render_concepts(
        '\nClass: :D{id}\n    Annotations: rdfs:label "{label}"@en\nEDGE',
        "    SubClassOf: :D{parent}\n",
    ),
    "graphs.json": json.dumps(
        {
            "graphs": [
                {
                    "nodes": [
                        {"id": f"{_IRI_PREFIX}{id}", "lbl": label, "type": "CLASS"}
                        for id, label, _ in _CONCEPT_ROWS
                    ],
                    "edges": [
                        {
                            "sub": f"{_IRI_PREFIX}{id}",
                            "pred": "is_a",
                            "obj": f"{_IRI_PREFIX}{parent}",
                        }
                        for id, _, parent in _CONCEPT_ROWS[1:]
                    ],
                }
            ]
        },
        indent=2,
    ),
    "lmf.xml": """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE LexicalResource SYSTEM "http://globalwordnet.github.io/schemas/WN-LMF-1.1.dtd">
<LexicalResource xmlns:dc="https://globalwordnet.github.io/schemas/dc/">
  <Lexicon id="d" label="Drinks" language="en" email="a@example.org" license="CC0" version="1">
"""
    + _render_concepts(
        '    <LexicalEntry id="d-{label}-n">\n'
        '      <Lemma writtenForm="{label}" partOfSpeech="n"/>\n'
        '      <Sense id="d-{label}-n-1" synset="d-0{id}-n"/>\n    </LexicalEntry>\n'
    )
    + _render_concepts(
        '    <Synset id="d-0{id}-n" ili="" members="d-{label}-n-1" partOfSpeech="n">\n'
        "EDGE      <Example>a {label}</Example>\n    </Synset>\n",
        '      <SynsetRelation relType="hypernym" target="d-0{parent}-n"/>\n',
    )
    + "  </Lexicon>\n</LexicalResource>\n",
    "parents.csv": "id,label,parents,synonyms,definition\n"
    + _render_concepts("{id},{label},EDGE,,\n", "{parent}"),
    "quoted.tsv": '"ID"\t"Name"\t"Parent"\n'
    + _render_concepts('"{id}"\t"{label}"\t"EDGE"\n', "{parent}"),
    "bare.tsv": "id\tlabel\tparents\n" + _render_concepts("{id}\t{label}\tEDGE\n", "{parent}"),
    "children.csv": "id,name,children\n1,drink,2|4\n2,coffee,3\n3,latte,\n4,tea,\n",
    "links.csv": "child;parent\ncoffee;drink\nlatte;coffee\ntea;drink",
    "parents.xlsx": build_workbook(("id", "label", "parent", "synonyms"), *_CONCEPT_ROWS),
    "tiers.csv": "Tier 1,Tier 2,Tier 3\ndrink,coffee,latte\ndrink,tea,\n",
    "stairs.csv": "Level 1,Level 2,Level 3,Notes\ndrink,,,\n,coffee,,hot\n,,latte,\n,tea,,\n",
    "both.tsv": "Drinks\nUnique ID\tParent\tName\tTier 1\tTier 2\tTier 3\n1\t\tdrink\tdrink\t\t\n"
    "2\t1\tcoffee\tdrink\tcoffee\t\n3\t2\tlatte\tdrink\tcoffee\tlatte\n4\t1\ttea\tdrink\ttea\t\n",
    "headless.xlsx": build_workbook(
        (1, "drink"), (2, "drink", "coffee"), (3, "drink", "coffee", "latte"), (4, "drink", "tea")
    ),
    "levels.csv": "level,name\n0,drink\n1,coffee\n2,latte\n1,tea\n",
    "paths.csv": "id,path\n1,drink\n2,drink/coffee\n3,drink/coffee/latte\n4,drink/tea\n",
    "codes.csv": "Drink Code,Drink Title\n01,drink\n01.1,coffee\n01.11,latte\n01.2,tea\n",
    "codes.txt": "1. drink\n1.1. coffee\n1.1.1. latte\n1.2. tea\n",
    "paths.txt": "drink\ndrink > coffee\ndrink > coffee > latte\ndrink > tea",
    "numbered.txt": "# Version 2\n7 - drink\n31 - drink > coffee\n5 - drink > coffee > latte\n"
    "412 - drink > tea\n",
    "outline.txt": "drink\n\tcoffee\n\t\tlatte\n\ttea\n",
    "bullets.md": "# Drinks\n\n- drink\n  - coffee\n    - latte\n  - tea\n",
    "headings.md": "# drink\n\n## coffee\n\n### latte\n\n## tea\n",
    "nested.json": json.dumps(
        _build_nested_records(
            lambda id, label, children: {"id": id, "name": label, "children": children}
        ),
        indent=2,
    ),
    "oneline.json": json.dumps(
        {
            "version": 2,
            "categories": _build_nested_records(
                lambda id, label, children: (
                    {"title": label} | ({"subcategories": children} if children else {})
                )
            ),
        }
    ),
    "parents.json": "[\n"
    + ",\n".join(
        "  " + json.dumps({"id": id, "name": label, "parentId": parent})
        for id, label, parent in _CONCEPT_ROWS
    )
    + "\n]\n",
    "stubs.json": json.dumps(
        [
            {
                "id": id,
                "name": label,
                "children": [
                    {"id": child_id, "name": child_label}
                    for child_id, child_label, parent in _CONCEPT_ROWS
                    if parent == id
                ],
            }
            for id, label, _ in _CONCEPT_ROWS
        ]
    ),
    "parents.jsonl": "".join(
        json.dumps({"id": f"d{id}", "label": label, "parents": [f"d{parent}"] if parent else []})
        + "\n"
        for id, label, parent in _CONCEPT_ROWS
    ),
    "names.json": json.dumps({"drink": {"coffee": {"latte": {}}, "tea": {}}}, indent=4),
    "lists.json": '{"drink": ["coffee", "tea"], "coffee": ["latte"], "tea": []}',
    "nested.yaml": """# Drinks
- name: drink
  children:
    - name: coffee  # hot
      children:
        - latte
    - name: tea
      description: |
        Brewed from leaves.
""",
    "children.yml": """---
- id: d
  name: drink
  children:
  - d-1
  - d-2
- id: d-1
  name: coffee
  children:
  - d-1-1
- id: d-1-1
  name: latte
  children: []  # so far
- id: d-2
  name: tea
  children: []
""",
    "keyed.yaml": "d1:\n  name: drink\nd2:\n  name: coffee\n  parent: d1\n"
    "d3:\n  name: latte\n  parent: d2\nd4: {name: tea, parent: d1}\n",
    "names.yaml": "drink:\n  - coffee:\n      - latte\n  - tea\n",
    "keys.yaml": "drink:\n  coffee:\n    latte:\n  tea:\n",
}

# A concept's code determines its only parent, so moves and additional parents are unsupported.
CODE_SAMPLES = {"codes.csv", "codes.txt"}
# A concept is identified by its path, so each additional parent creates a separate concept.
PATH_SAMPLES = {
    *("tiers.csv", "stairs.csv", "levels.csv", "paths.txt", "outline.txt", "bullets.md"),
    *("headings.md", "oneline.json", "names.json", "nested.yaml", "names.yaml", "keys.yaml"),
}
# These formats cannot store synonyms.
LABEL_ONLY_SAMPLES = {
    *("headless.xlsx", "codes.txt", "paths.txt", "numbered.txt", "outline.txt", "bullets.md"),
    *("headings.md", "names.json", "lists.json", "names.yaml", "keys.yaml"),
}


# Adds an obsolete term, a term with a logical definition and an alt_id, and one with two parents.
EDITED_OBO = SAMPLES["d.obo"].replace(
    "[Typedef]",
    """[Term]
id: D:0000007
name: mead
is_obsolete: true

[Term]
id: D:0000005
name: iced coffee
alt_id: D:0000008
intersection_of: D:0000002
intersection_of: part_of D:0000001

[Term]
id: D:0000006
name: dirty chai
is_a: D:0000002
is_a: D:0000004

[Typedef]""",
)
