"""Find the statements that link a concept to its parent, with any property or a literal."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from taxograft.formats.rdf.graph import RDFS, SKOS, Literal, RdfGraph, RdfNode, Triple

AdjacencySets = defaultdict[str, set[str]]

_ISO_25964 = "http://purl.org/iso25964/skos-thes#"
_EXTENSIONS = "http://www.w3.org/2004/02/skos/extensions#"
_GETTY = "http://vocab.getty.edu/ontology#"
_XKOS = "http://rdf-vocabulary.ddialliance.org/xkos#"
_ISO_SUFFIXES = ("Generic", "Instantial", "Partitive")
_EXTENSION_SUFFIXES = ("Generic", "Instantive", "Partitive")
# Files use these subproperties without repeating the declarations of their vocabularies.
_UPWARD_PREDICATES = (
    SKOS + "broader",
    *(f"{_ISO_25964}broader{suffix}" for suffix in _ISO_SUFFIXES),
    *(f"{_GETTY}broader{suffix}" for suffix in ("", "Preferred", "NonPreferred", *_ISO_SUFFIXES)),
    *(f"{_EXTENSIONS}broader{suffix}" for suffix in _EXTENSION_SUFFIXES),
    _XKOS + "specializes",
    _XKOS + "isPartOf",
)
_DOWNWARD_PREDICATES = (
    SKOS + "narrower",
    *(f"{_ISO_25964}narrower{suffix}" for suffix in _ISO_SUFFIXES),
    *(f"{_EXTENSIONS}narrower{suffix}" for suffix in _EXTENSION_SUFFIXES),
    _GETTY + "narrower",
    _XKOS + "generalizes",
    _XKOS + "hasPart",
)


def list_direct_predicates(graph: RdfGraph) -> tuple[list[str], list[str]]:
    """Return skos:broader and skos:narrower, each followed by its subproperties.

    The mapping properties are left out, because they link different vocabularies.
    """
    mappings = list_subproperties(graph, SKOS + "broadMatch", SKOS + "narrowMatch")
    upward, downward = (
        [p for p in list_subproperties(graph, *predicates) if p not in mappings]
        for predicates in (_UPWARD_PREDICATES, _DOWNWARD_PREDICATES)
    )
    return upward, downward


def list_subproperties(graph: RdfGraph, *predicates: str) -> list[str]:
    """Return `predicates`, followed by the subproperties that the file declares for them."""
    subproperties: AdjacencySets = defaultdict(set)
    for subproperty, predicate in graph.list_edges(RDFS + "subPropertyOf"):
        subproperties[predicate].add(subproperty)
    declared = find_reachable(predicates, subproperties.__getitem__)
    return [*predicates, *sorted(declared.difference(predicates))]


def list_links(
    graph: RdfGraph, upward_predicates: Iterable[str], downward_predicates: Iterable[str] = ()
) -> list[tuple[str, str]]:
    """Return the (child, parent) pairs that the predicates or their inverses assert."""
    upward, downward = (
        [
            (subject, target)
            for predicate in predicates
            for subject, nodes in graph.get_objects_by_subject(predicate).items()
            for node in nodes
            if (target := get_link_target(node))
        ]
        for predicates in (upward_predicates, downward_predicates)
    )
    return upward + [(child, parent) for parent, child in downward]


def get_link_target(node: RdfNode) -> str:
    """Return the id that `node` names. Spreadsheet converters often write an IRI as a literal."""
    return node.value.strip().strip("<>") if isinstance(node, Literal) else node


def iter_link_forms(graph: RdfGraph, link: Triple) -> Iterator[Triple]:
    """Yield `link`, and each statement of the file that has its object as a literal."""
    yield link
    for node in graph.get_objects(link.subject, link.predicate):
        if isinstance(node, Literal) and get_link_target(node) == link.object:
            yield link._replace(object=node)


def find_reachable(
    start_nodes: Iterable[str], get_successors: Callable[[str], set[str]]
) -> set[str]:
    reached, stack = set[str](), list(start_nodes)
    while stack:
        successors = get_successors(stack.pop()) - reached
        reached |= successors
        stack += successors
    return reached
