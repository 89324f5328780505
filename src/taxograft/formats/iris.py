"""Expand, contract and split IRIs, including those that follow OBO Foundry conventions."""

import re
from collections.abc import Mapping

OBO = "http://purl.obolibrary.org/obo/"
OBO_IN_OWL = "http://www.geneontology.org/formats/oboInOwl#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
XSD = "http://www.w3.org/2001/XMLSchema#"
STANDARD_PREFIXES = {
    "rdfs": RDFS,
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "oboInOwl": OBO_IN_OWL,
    "dcterms": "http://purl.org/dc/terms/",
}
HAS_DB_XREF, HAS_SYNONYM_TYPE = OBO_IN_OWL + "hasDbXref", OBO_IN_OWL + "hasSynonymType"
SYNONYM_IRIS_BY_SCOPE = {
    scope: f"{OBO_IN_OWL}has{scope.title()}Synonym" for scope in ("narrow", "broad", "related")
}
PART_OF = OBO + "BFO_0000050"
IS_A_NAMES = ("isa", "subclassof", "rdfs:subclassof", "broader", "skos:broader", "hypernym")
"""The names of the default parent relation, as `normalize_relation_name` returns them."""

_IRI = re.compile(r"""(?:[a-z][a-z0-9+.-]*://|urn:|mailto:)[^\s<>"{}|^`\\]+""", re.I)


def is_iri(text: str) -> bool:
    return _IRI.fullmatch(text) is not None


def expand_curie(text: str, prefixes: Mapping[str, str]) -> str | None:
    """Return the IRI for an IRI or a CURIE, or None if `text` is neither.

    An undeclared prefix that starts with an upper-case letter is treated as an OBO Foundry prefix.
    """
    text = text.removeprefix("<").removesuffix(">")
    prefix, _, local_id = text.partition(":")
    if is_iri(text):
        return text
    if not re.fullmatch(r"[\w.-]+", local_id):
        return None
    if prefix in prefixes:
        return prefixes[prefix] + local_id
    return f"{OBO}{prefix}_{local_id}" if prefix[:1].isupper() and prefix.isalnum() else None


def contract_obo_iri(iri: str) -> str:
    """Return the CURIE of an OBO Foundry IRI, such as CL:0000001. Other ids are unchanged."""
    match = re.fullmatch(rf"{re.escape(OBO)}([A-Za-z0-9]+)_(\w+)", iri)
    return f"{match[1]}:{match[2]}" if match else iri


def get_namespace(id: str) -> str:
    """Return the prefix that `id` has in common with the other ids of its vocabulary."""
    if contract_obo_iri(id) != id:
        return id[: id.index("_", len(OBO)) + 1]
    return id[: max(map(id.rstrip("/").rfind, "/#:")) + 1]


def get_local_name(iri: str) -> str:
    return iri[max(map(iri.rfind, "/#")) + 1 :]


def get_ontology_name(iri: str) -> str:
    """Return "cl" for http://purl.obolibrary.org/obo/cl/cl-base.owl or for "cl/cl-base"."""
    return re.split(r"[/.-]", iri.removeprefix(OBO))[0].lower()


def normalize_relation_name(name: str) -> str:
    """Normalize a relation's name, so that part_of, "part of" and partOf are equal."""
    return re.sub(r"[\s_-]", "", name).casefold()
