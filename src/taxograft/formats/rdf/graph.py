"""RDF triples, an in-memory graph of them, and the interface that each syntax implements."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from sys import intern
from typing import Any, NamedTuple, TypeAlias

from taxograft.formats import iris
from taxograft.formats.document import UnwritableError, group_by_key
from taxograft.formats.text.source import SourceFile

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDFS, XSD = iris.RDFS, iris.XSD
OWL = "http://www.w3.org/2002/07/owl#"
SKOS = "http://www.w3.org/2004/02/skos/core#"
SKOS_XL = "http://www.w3.org/2008/05/skos-xl#"
DCTERMS = "http://purl.org/dc/terms/"

RDF_TYPE, RDFS_LABEL, SUBCLASS_OF = RDF + "type", RDFS + "label", RDFS + "subClassOf"
ON_PROPERTY, SOME_VALUES_FROM = OWL + "onProperty", OWL + "someValuesFrom"


class Literal(NamedTuple):
    value: str
    language: str = ""
    datatype: str = ""
    """The datatype's IRI, or "" for a string."""

    @classmethod
    def from_datatype(cls, value: str, datatype: str) -> "Literal":
        is_string = datatype in (XSD + "string", RDF + "PlainLiteral")
        return cls(value, "", "" if is_string else intern(datatype))


RdfNode: TypeAlias = str | Literal
"""A string is an IRI, or a blank node label if it starts with "_:"."""
RdfStatement: TypeAlias = tuple[str, str, RdfNode]


class BlankNode(NamedTuple):
    """A blank node that is identified by its predicates and objects rather than by a label."""

    predicate_objects: tuple[tuple[str, RdfNode], ...]


class Triple(NamedTuple):
    """A triple to add or remove. `annotations` are (predicate, object) pairs about the triple."""

    subject: str
    predicate: str
    object: RdfNode | BlankNode
    annotations: tuple[tuple[str, RdfNode], ...] = ()

    def collect_object_iris(self) -> set[str]:
        """Return the object's IRI, or for a blank node the IRIs of its objects except types."""
        nodes = (
            dict(self.object.predicate_objects)
            if isinstance(self.object, BlankNode)
            else {"": self.object}
        )
        return {node for p, node in nodes.items() if p != RDF_TYPE and isinstance(node, str)}

    def build_annotation_axiom(self) -> BlankNode:
        """Return the owl:Axiom blank node that attaches `annotations` to this triple."""
        assert not isinstance(self.object, BlankNode)
        components = {"Source": self.subject, "Property": self.predicate, "Target": self.object}
        predicate_objects = ((f"{OWL}annotated{role}", node) for role, node in components.items())
        return BlankNode(((RDF_TYPE, OWL + "Axiom"), *predicate_objects, *self.annotations))


def build_restriction_triple(subject: str, relation: str, filler: str) -> Triple:
    """Return the axiom that `subject` is a subclass of `relation` some `filler`."""
    pairs = (RDF_TYPE, OWL + "Restriction"), (ON_PROPERTY, relation), (SOME_VALUES_FROM, filler)
    return Triple(subject, SUBCLASS_OF, BlankNode(pairs))


class TripleSet:
    """Triples to remove, indexed for matching against the statements in a file's text."""

    def __init__(self, triples: Sequence[Triple]) -> None:
        self.by_subject = group_by_subject(triples)
        self._triples = {
            (s, p, _lowercase_language(o)) for s, p, o, _ in triples if not isinstance(o, BlankNode)
        }
        self._blank_nodes = group_by_key(
            ((s, p), o) for s, p, o, _ in triples if isinstance(o, BlankNode)
        )

    def contains_triple(self, subject: str, predicate: str, node: RdfNode) -> bool:
        return (subject, predicate, _lowercase_language(node)) in self._triples

    def contains_blank_node(
        self, subject: str, predicate: str, predicate_objects: Iterable[tuple[str, RdfNode]]
    ) -> bool:
        """Whether a triple's object is a blank node whose pairs are all in `predicate_objects`."""
        blank_nodes = self._blank_nodes.get((subject, predicate), [])
        normalized = (
            {(p, _lowercase_language(node)) for p, node in predicate_objects}
            if blank_nodes
            else set()
        )
        return any(
            all(
                p == RDF_TYPE or (p, _lowercase_language(node)) in normalized
                for p, node in blank_node.predicate_objects
            )
            for blank_node in blank_nodes
        )

    def is_annotated_by(self, iris_by_predicate: Mapping[str, Collection[RdfNode]]) -> bool:
        """Whether the node with `iris_by_predicate` is the owl:Axiom of one of the triples."""
        sources, predicates, targets = (
            iris_by_predicate.get(f"{OWL}annotated{role}", ())
            for role in ("Source", "Property", "Target")
        )
        return any(
            triple.predicate in predicates
            and triple.collect_object_iris()
            and triple.collect_object_iris().issubset(targets)
            for source in sources
            for triple in self.by_subject.get(str(source), ())
        )


def _lowercase_language(node: RdfNode) -> RdfNode:
    return Literal(node.value, node.language.lower()) if isinstance(node, Literal) else node


class RdfGraph:
    """Triples indexed by predicate and then by subject, in file order."""

    def __init__(self, triples: Iterable[tuple[str, str, RdfNode]]) -> None:
        self.by_predicate: dict[str, dict[str, list[RdfNode]]] = {}
        for subject, predicate, node in triples:
            self.by_predicate.setdefault(predicate, {}).setdefault(subject, []).append(node)

    def get_objects_by_subject(self, predicate: str) -> Mapping[str, list[RdfNode]]:
        return self.by_predicate.get(predicate, {})

    def get_objects(self, subject: str, predicate: str) -> Sequence[RdfNode]:
        return (
            self.by_predicate[predicate].get(subject, ()) if predicate in self.by_predicate else ()
        )

    def list_resources(self, subject: str, predicate: str) -> list[str]:
        """Return the objects that are IRIs or blank nodes."""
        return [node for node in self.get_objects(subject, predicate) if isinstance(node, str)]

    def list_edges(self, predicate: str) -> list[tuple[str, str]]:
        """Return the (subject, object) pairs of `predicate` whose object is not a literal."""
        entries = self.get_objects_by_subject(predicate).items()
        return [
            (subject, node) for subject, nodes in entries for node in nodes if isinstance(node, str)
        ]

    def list_instances(self, *type_iris: str) -> list[str]:
        """Return the subjects whose rdf:type is any of `type_iris`."""
        type_set = set(type_iris)
        entries = self.get_objects_by_subject(RDF_TYPE).items()
        return [subject for subject, types in entries if not type_set.isdisjoint(types)]

    def iter_list_members(self, subject: str, predicate: str) -> Iterator[str]:
        """Yield the members of the rdf:List that is the object of `subject` and `predicate`."""
        cells, visited = self.list_resources(subject, predicate), set()
        while cells:
            if (cell := cells.pop()) not in visited:
                visited.add(cell)
                yield from self.list_resources(cell, RDF + "first")
                cells += self.list_resources(cell, RDF + "rest")

    def iter_predicate_objects(self, subject: str) -> Iterator[tuple[str, RdfNode]]:
        return ((p, node) for p in self.by_predicate for node in self.get_objects(subject, p))

    def select_asserted_triples(self, triples: Sequence[Triple]) -> list[Triple]:
        """Return the `triples` that are in the graph, with those of their blank node objects.

        The triples of a blank node with several references are omitted, since it must be kept.
        """
        triple_set, asserted = TripleSet(triples), []
        for subject, predicate in dict.fromkeys(triple[:2] for triple in triples):
            for node in self.get_objects(subject, predicate):
                if triple_set.contains_triple(subject, predicate, node):
                    asserted.append(Triple(subject, predicate, node))
                elif isinstance(node, str) and node.startswith("_:"):
                    predicate_objects = tuple(self.iter_predicate_objects(node))
                    if triple_set.contains_blank_node(subject, predicate, predicate_objects):
                        asserted.append(Triple(subject, predicate, BlankNode(predicate_objects)))
                        if self._reference_counts[node] == 1:
                            asserted.append(Triple(subject, predicate, node))
                            asserted += [Triple(node, *pair) for pair in predicate_objects]
        return asserted

    @cached_property
    def _reference_counts(self) -> Counter[str]:
        return Counter(
            n for p in self.by_predicate for _, n in self.list_edges(p) if n.startswith("_:")
        )

    def collect_resources(self) -> set[str]:
        """Return every IRI and blank node label that is a subject or an object."""
        subjects = {subject for index in self.by_predicate.values() for subject in index}
        return subjects | {node for p in self.by_predicate for _, node in self.list_edges(p)}


class RdfSyntax(ABC):
    """A parser and an in-place editor for one serialization of RDF or OWL."""

    suffixes: tuple[str, ...]

    def __init__(self, source: SourceFile) -> None:
        self.source = source

    @cached_property
    def graph(self) -> RdfGraph:
        return RdfGraph(self.parse_triples())

    def list_imports(self) -> list[str]:
        return [iri for _, iri in self.graph.list_edges(OWL + "imports")]

    def list_annotations(self, triple: Triple) -> Sequence[tuple[str, RdfNode]]:
        """Return the (predicate, object) pairs of the annotations on `triple`."""
        return self.annotations_by_triple.get(triple[:3], ())

    def collect_annotation_values(self, predicate: str) -> list[str]:
        """Return the IRIs that `predicate` has as objects in annotations on triples."""
        pairs = (pair for pairs in self.annotations_by_triple.values() for pair in pairs)
        return [node for p, node in pairs if p == predicate and isinstance(node, str)]

    @cached_property
    def annotations_by_triple(self) -> Mapping[tuple[object, ...], list[tuple[str, RdfNode]]]:
        graph, annotations = self.graph, dict[tuple[object, ...], list[tuple[str, RdfNode]]]()
        roles = [f"{OWL}annotated{role}" for role in ("Source", "Property", "Target")]
        for axiom in graph.get_objects_by_subject(roles[0]):
            key = tuple(node for role in roles for node in graph.get_objects(axiom, role))
            pairs = graph.iter_predicate_objects(axiom)
            annotations.setdefault(key, []).extend(
                pair for pair in pairs if pair[0] not in (RDF_TYPE, *roles)
            )
        return annotations

    @abstractmethod
    def parse_triples(self) -> Iterable[tuple[str, str, RdfNode]]:
        """Return the file's (subject, predicate, object) tuples."""

    @abstractmethod
    def find_offset(self, subject: str) -> int | None:
        """Return the offset in the text at which `subject` is described, if it is."""

    @abstractmethod
    def get_prefixes(self) -> Mapping[str, str]:
        """Return the namespace IRI of each declared prefix."""

    @abstractmethod
    def add_triples(self, triples: Sequence[Triple], anchors: Mapping[str, str]) -> SourceFile:
        """Return the edited file. `anchors` maps each new subject to the subject it follows."""

    @abstractmethod
    def remove_triples(self, triples: Sequence[Triple]) -> SourceFile:
        """Return the file without those `triples` that one pass over the text can remove."""

    def remove_all_triples(self, triples: Sequence[Triple], graph: RdfGraph) -> SourceFile:
        """Repeat `remove_triples` until no triple remains, or raise `UnwritableError`.

        `graph` is any version of the file's graph that contains `triples`. Passing it saves one
        parse.
        """
        syntax, remaining = self, graph.select_asserted_triples(triples)
        while remaining:
            source = syntax.remove_triples(remaining)
            if source.data == syntax.source.data:
                subject, predicate, *_ = remaining[0]
                message = f"the {predicate} statement of {subject} cannot be removed. Edit the file"
                raise UnwritableError(subject, message)
            syntax = type(self)(source)
            remaining = syntax.graph.select_asserted_triples(triples)
        return syntax.source


def group_by_subject(triples: Iterable[Triple]) -> dict[str, list[Triple]]:
    return group_by_key((triple.subject, triple) for triple in triples)


def parse_with_oxigraph(
    source: SourceFile, text: str, extension: str
) -> Iterator[tuple[str, str, RdfNode]]:
    """Yield the triples of `text`, whose format is given by the file `extension`.

    Oxigraph runs in lenient mode, so it accepts invalid IRIs and language tags. It makes no network
    requests.
    """
    import pyoxigraph

    def convert_term(term: Any) -> Any:
        if (term_type := type(term)) is pyoxigraph.NamedNode:
            # IRIs repeat often, and without interning their copies would dominate memory use.
            return intern(term.value)
        if term_type is pyoxigraph.Literal:
            if language := term.language:
                return Literal(term.value, intern(language))
            return Literal.from_datatype(term.value, term.datatype.value)
        return str(term)

    rdf_format = pyoxigraph.RdfFormat.from_extension(extension)
    assert rdf_format
    try:
        for quad in pyoxigraph.parse(text, rdf_format, lenient=True):
            yield convert_term(quad.subject), quad.predicate.value, convert_term(quad.object)
    except SyntaxError as error:
        message = f"this is not valid {rdf_format.name}: {error.msg}"
        raise source.make_error(message, error.lineno) from error
