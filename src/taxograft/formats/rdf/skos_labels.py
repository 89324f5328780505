"""Keep prefLabel, altLabel and hiddenLabel disjoint (SKOS Reference S13, S14 and S55 to S58)."""

from collections.abc import Iterator

from taxograft.formats.document import UnwritableError, collapse_whitespace
from taxograft.formats.rdf.graph import (
    OWL,
    RDF_TYPE,
    SKOS,
    SKOS_XL,
    BlankNode,
    Literal,
    RdfGraph,
    Triple,
)

_LITERAL_FORM = SKOS_XL + "literalForm"


def check_preferred_label(graph: RdfGraph, concept_id: str, label: Literal) -> None:
    """Raise `UnwritableError` if `concept_id` has a different prefLabel with the same tag."""
    for _, existing_label in _iter_labels(graph, concept_id, "prefLabel"):
        is_same_tag = existing_label.language.lower() == label.language.lower()
        if is_same_tag and not _is_same_literal(existing_label, label):
            message = (
                f"{concept_id} already has the prefLabel {existing_label.value!r}. "
                "Use another id, or omit the id"
            )
            raise UnwritableError(concept_id, message)


def check_unused_label(graph: RdfGraph, concept_id: str, label: Literal) -> None:
    """Raise `UnwritableError` if `label`, a new prefLabel, is another kind of label already."""
    for name in ("altLabel", "hiddenLabel"):
        if any(
            _is_same_literal(other, label) for _, other in _iter_labels(graph, concept_id, name)
        ):
            message = f"{label.value!r} is a skos:{name} of {concept_id}. Change it in the file"
            raise UnwritableError(concept_id, message)


def resolve_label_conflicts(
    graph: RdfGraph, concept_id: str, synonym: Literal, triples: list[Triple]
) -> tuple[list[Triple], list[Triple]]:
    """Return the triples to add and to remove so that `synonym` becomes an altLabel.

    `triples` are those that assert the altLabel. An equal hiddenLabel is converted to the altLabel,
    and an equal prefLabel raises `UnwritableError`.
    """
    if any(
        _is_same_literal(label, synonym)
        for _, label in _iter_labels(graph, concept_id, "prefLabel")
    ):
        message = (
            f"{synonym.value!r} is the prefLabel of {concept_id}, and cannot also be an altLabel"
        )
        raise UnwritableError(concept_id, message)
    removed = []
    for triple, label in _iter_labels(graph, concept_id, "hiddenLabel"):
        if not _is_same_literal(label, synonym):
            continue
        if _has_metadata(graph, triple):
            message = (
                f"{label.value!r} is a hiddenLabel of {concept_id} with annotations, "
                "and cannot also be an altLabel. Change it to an altLabel in the file"
            )
            raise UnwritableError(concept_id, message)
        if isinstance(triple.object, str) and triple.object.startswith("_:"):
            triple = triple._replace(
                object=BlankNode(((RDF_TYPE, SKOS_XL + "Label"), (_LITERAL_FORM, label)))
            )
        elif isinstance(triple.object, str):
            triples = [
                t
                for t in triples
                if t.subject == concept_id and not t.predicate.startswith(SKOS_XL)
            ]
            triples.append(triple._replace(predicate=SKOS_XL + "altLabel"))
        removed.append(triple)
    return triples, removed


def _iter_labels(
    graph: RdfGraph, concept_id: str, property_name: str
) -> Iterator[tuple[Triple, Literal]]:
    """Yield each SKOS and SKOS-XL triple of `property_name`, with its literal."""
    for node in graph.get_objects(concept_id, SKOS + property_name):
        if isinstance(node, Literal):
            yield Triple(concept_id, SKOS + property_name, node), node
    for resource in graph.list_resources(concept_id, SKOS_XL + property_name):
        for node in graph.get_objects(resource, _LITERAL_FORM):
            if isinstance(node, Literal):
                yield Triple(concept_id, SKOS_XL + property_name, resource), node


def _is_same_literal(first: Literal, second: Literal) -> bool:
    is_same_tag = first.language.lower() == second.language.lower()
    return is_same_tag and collapse_whitespace(first.value) == collapse_whitespace(second.value)


def _has_metadata(graph: RdfGraph, triple: Triple) -> bool:
    """Whether replacing `triple` would discard annotations on it or on its object."""
    if isinstance(triple.object, str) and triple.object.startswith("_:"):
        predicates = {p for p, subjects in graph.by_predicate.items() if triple.object in subjects}
        if predicates - {RDF_TYPE, _LITERAL_FORM}:
            return True
    return any(
        triple.subject in sources
        and triple.predicate in graph.get_objects(axiom, OWL + "annotatedProperty")
        and triple.object in graph.get_objects(axiom, OWL + "annotatedTarget")
        for axiom, sources in graph.get_objects_by_subject(OWL + "annotatedSource").items()
    )
