"""Write a generated tree in each format that has a separate reader."""

import json
from typing import NamedTuple


class Syntax(NamedTuple):
    """Format strings: `item` is rendered for each concept, and `link` for its parent, if any."""

    item: str
    link: str = ""
    header: str = ""
    footer: str = ""
    separator: str = ""


_IRI, _SKOS = "http://example.org/", "http://www.w3.org/2004/02/skos/core#"
_RDFS = "http://www.w3.org/2000/01/rdf-schema#"

SYNTAXES = {
    "table.tsv": Syntax("G:{id}\t{label}\t{link}\n", "G:{parent}", "id\tlabel\tparents\n"),
    "paths.txt": Syntax("{path}\n"),
    "outline.txt": Syntax("{indent}{label}\n"),
    "terms.obo": Syntax(
        "\n[Term]\nid: G:{id}\nname: {label}\n{link}",
        "is_a: G:{parent} ! {parent_label}\n",
        "format-version: 1.2\n",
    ),
    "skos.ttl": Syntax(
        '\n:G{id} a skos:Concept ;\n{link}    skos:prefLabel "{label}"@en .\n',
        "    skos:broader :G{parent} ;\n",
        f"@prefix : <{_IRI}> .\n@prefix skos: <{_SKOS}> .\n",
    ),
    "skos.rdf": Syntax(
        '  <skos:Concept rdf:about="{iri}G{id}">\n'
        '    <skos:prefLabel xml:lang="en">{label}</skos:prefLabel>\n{link}  </skos:Concept>\n',
        '    <skos:broader rdf:resource="{iri}G{parent}"/>\n',
        f'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:skos="{_SKOS}">\n',
        "</rdf:RDF>\n",
    ),
    "skos.jsonld": Syntax(
        '{{"@id": "{iri}G{id}", "@type": "Concept", "prefLabel": "{label}"{link}}}',
        ', "broader": {{"@id": "{iri}G{parent}"}}',
        f'{{"@context": {{"@vocab": "{_SKOS}"}}, "@graph": [\n',
        "\n]}\n",
        ",\n",
    ),
    "classes.ofn": Syntax(
        'Declaration(Class(:G{id}))\nAnnotationAssertion(rdfs:label :G{id} "{label}")\n{link}',
        "SubClassOf(:G{id} :G{parent})\n",
        f"Prefix(:=<{_IRI}>)\nPrefix(rdfs:=<{_RDFS}>)\nOntology(<{_IRI}>\n",
        ")\n",
    ),
    "classes.owx": Syntax(
        '  <Declaration><Class IRI="{iri}G{id}"/></Declaration>\n{link}'
        '  <AnnotationAssertion><AnnotationProperty abbreviatedIRI="rdfs:label"/>'
        "<IRI>{iri}G{id}</IRI><Literal>{label}</Literal></AnnotationAssertion>\n",
        '  <SubClassOf><Class IRI="{iri}G{id}"/><Class IRI="{iri}G{parent}"/></SubClassOf>\n',
        '<Ontology xmlns="http://www.w3.org/2002/07/owl#">\n'
        f'  <Prefix name="rdfs" IRI="{_RDFS}"/>\n',
        "</Ontology>\n",
    ),
    "records.json": Syntax(
        '  {{"id": "G:{id}", "label": "{label}"{link}}}',
        ', "parent": "G:{parent}"',
        "[\n",
        "\n]\n",
        ",\n",
    ),
    "names.yaml": Syntax("{indent}{label}:\n"),
    "wiktionary.jsonl": Syntax(
        '{{"word": "{label}", "lang_code": "en", "pos": "noun"{link}}}\n',
        ', "hypernyms": [{{"word": "{parent_label}"}}]',
    ),
}
# WN-LMF lists each concept twice: as a lexical entry and as a synset.
_LMF_SECTIONS = (
    Syntax(
        '    <LexicalEntry id="g-{id}">\n      <Lemma writtenForm="{label}" partOfSpeech="n"/>\n'
        '      <Sense id="g-{id}-1" synset="g-{id}-n"/>\n    </LexicalEntry>\n',
        header='<LexicalResource>\n  <Lexicon id="g" label="Generated" language="en">\n',
    ),
    Syntax(
        '    <Synset id="g-{id}-n" members="g-{id}-1" partOfSpeech="n">\n{link}    </Synset>\n',
        '      <SynsetRelation relType="hypernym" target="g-{parent}-n"/>\n',
        footer="  </Lexicon>\n</LexicalResource>\n",
    ),
)
FILE_NAMES = (*SYNTAXES, "table.xlsx", "graphs.json", "lmf.xml")


def write_taxonomy(rows, path):
    """Write rows from `generate_rows`. `path.name`, one of FILE_NAMES, selects the format."""
    concepts = list(_iter_template_fields(rows))
    if path.name == "table.xlsx":
        from taxograft.formats.tabular.io.workbook import write_sheet

        cells = ([row.id, row.label, row.parents] for row in rows)
        with path.open("wb") as file:
            write_sheet([["id", "label", "parents"], *cells], file)
    elif path.name == "graphs.json":
        nodes = [{"id": row.id, "lbl": row.label, "type": "CLASS"} for row in rows]
        edges = [{"sub": row.id, "pred": "is_a", "obj": row.parents} for row in rows if row.parents]
        path.write_text(json.dumps({"graphs": [{"nodes": nodes, "edges": edges}]}, indent=2))
    else:
        sections = _LMF_SECTIONS if path.name == "lmf.xml" else [SYNTAXES[path.name]]
        path.write_text("".join(_render_section(syntax, concepts) for syntax in sections))


def _render_section(syntax, concepts):
    links = (syntax.link.format(**c) if c["parent"] else "" for c in concepts)
    items = (syntax.item.format(**c, link=link) for c, link in zip(concepts, links, strict=True))
    return syntax.header + syntax.separator.join(items) + syntax.footer


def _iter_template_fields(rows):
    """Yield the template fields of each concept, in depth-first order."""
    rows_by_parent = {}
    for row in reversed(rows):
        rows_by_parent.setdefault(row.parents, []).append(row)
    stack = [(row, ()) for row in rows_by_parent[""]]
    while stack:
        row, ancestor_labels = stack.pop()
        path = (*ancestor_labels, row.label)
        stack += [(child, path) for child in rows_by_parent.get(row.id, ())]
        yield {
            "iri": _IRI,
            "id": row.id.removeprefix("G:"),
            "label": row.label,
            "parent": row.parents.removeprefix("G:"),
            "parent_label": ancestor_labels[-1] if ancestor_labels else "",
            "path": " > ".join(path),
            "indent": "  " * len(ancestor_labels),
        }
