"""SKOS and OWL documents in every supported syntax.

An `RdfSyntax` converts between text and triples. An `RdfDocument` converts between triples and
concepts.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from taxograft.formats.document import ReadOptions, WritableDocument
from taxograft.formats.rdf.document import RdfDocument
from taxograft.formats.rdf.functional import FunctionalSyntax
from taxograft.formats.rdf.graph import RdfGraph, RdfStatement, RdfSyntax
from taxograft.formats.rdf.jsonld import JsonLdSyntax
from taxograft.formats.rdf.manchester import ManchesterSyntax
from taxograft.formats.rdf.owl import OwlDocument
from taxograft.formats.rdf.owlxml import OwlXmlSyntax
from taxograft.formats.rdf.rdfxml import RdfXmlSyntax
from taxograft.formats.rdf.skos import SkosDocument, find_links_since_version_3
from taxograft.formats.rdf.turtle import TurtleSyntax
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Taxonomy

_SYNTAX_CLASSES: dict[str, type[RdfSyntax]] = {
    "functional": FunctionalSyntax,
    "jsonld": JsonLdSyntax,
    "manchester": ManchesterSyntax,
    "owlxml": OwlXmlSyntax,
    "rdfxml": RdfXmlSyntax,
    "turtle": TurtleSyntax,
}


def read_document(syntax_name: str, source: SourceFile, options: ReadOptions) -> WritableDocument:
    document = _build_document(syntax := _SYNTAX_CLASSES[syntax_name](source), options)
    relation_iris = document.relation_iris * document.is_skos
    new_links = find_links_since_version_3(syntax.graph, relation_iris)
    if has_new_language := document.language != document.tagged_language:
        options = replace(options, language=document.tagged_language)
    if new_links or has_new_language:
        read_version_2 = partial(_read_without_links, syntax_name, source, options, new_links)
        document.taxonomy = document.taxonomy.with_earlier_readings({2: read_version_2})
    return document


def _build_document(syntax: RdfSyntax, options: ReadOptions) -> RdfDocument:
    """Read the graph as SKOS or OWL, whichever has more concepts and links.

    The sizes are compared because a thesaurus may declare a few classes, and an ontology a few
    concepts.
    """
    skos_count = SkosDocument.count_concepts_and_links(syntax.graph)
    owl_count = OwlDocument.count_concepts_and_links(syntax.graph)
    if not (skos_count or owl_count or options.is_import or syntax.list_imports()):
        raise syntax.source.make_error("this RDF file has no SKOS concepts and no OWL classes.")
    return (SkosDocument if skos_count >= max(owl_count, 1) else OwlDocument)(syntax, options)


def _read_without_links(
    syntax_name: str, source: SourceFile, options: ReadOptions, links: Collection[RdfStatement]
) -> Taxonomy:
    syntax = _SYNTAX_CLASSES[syntax_name](source)
    # Each parse may label the blank nodes differently, but a concept rarely is one.
    syntax.graph = RdfGraph(triple for triple in syntax.parse_triples() if triple not in links)
    return _build_document(syntax, options).taxonomy
