"""The base class for OWL/XML, functional and Manchester syntax, which serialize the same axioms."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias

from taxograft.formats.document import group_by_key
from taxograft.formats.rdf.graph import (
    ON_PROPERTY,
    OWL,
    RDF,
    RDF_TYPE,
    RDFS,
    RDFS_LABEL,
    SOME_VALUES_FROM,
    SUBCLASS_OF,
    XSD,
    BlankNode,
    Literal,
    RdfNode,
    RdfSyntax,
    Triple,
    group_by_subject,
)
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile

OwlArgument: TypeAlias = "RdfNode | OwlExpression"

STANDARD_PREFIXES = {"owl": OWL, "rdf": RDF, "rdfs": RDFS, "xsd": XSD}
ENTITY_TYPES = ("Class", "ObjectProperty", "AnnotationProperty", "NamedIndividual")
_ASSERTION_TYPES = ("AnnotationAssertion", "ObjectPropertyAssertion", "DataPropertyAssertion")


@dataclass(eq=False, slots=True)
class OwlExpression:
    """An axiom, class expression or entity, with its character offsets if it was parsed."""

    name: str
    arguments: list[OwlArgument] = field(default_factory=list)
    start: int = 0
    end: int = 0

    def list_operands(self) -> list[OwlArgument]:
        """Return the arguments except annotations, with entities such as Class(x) as IRIs."""
        return [
            argument.arguments[0]
            if isinstance(argument, OwlExpression)
            and argument.name in ENTITY_TYPES
            and argument.arguments
            else argument
            for argument in self.arguments
            if not (isinstance(argument, OwlExpression) and argument.name == "Annotation")
        ]


class AxiomSyntax(RdfSyntax):
    declares_referenced_classes = False
    """Whether a superclass from another file needs a declaration, for the file to be parsed."""

    @abstractmethod
    def get_ontology(self) -> OwlExpression:
        """Return the ontology, whose arguments are its optional IRI and its axioms."""

    @abstractmethod
    def insert_axioms(
        self, subject: str, axioms: list[OwlExpression], anchor_subject: str
    ) -> Iterator[TextEdit]:
        """Yield the edits that add `axioms`. A new `subject` follows `anchor_subject`."""

    @abstractmethod
    def remove_axioms(self, axioms: Sequence[OwlExpression]) -> Iterable[TextEdit]: ...

    def apply_edits(self, text_edits: list[TextEdit]) -> SourceFile:
        return self.source.apply_edits(text_edits)

    def parse_triples(self) -> Iterator[tuple[str, str, RdfNode]]:
        """Yield the triples that the axioms map to, limited to those that a taxonomy needs."""
        for argument in self.get_ontology().arguments:
            if isinstance(argument, OwlExpression):
                yield from _convert_axiom(argument)
            elif isinstance(argument, str):
                yield argument, RDF_TYPE, OWL + "Ontology"

    def list_imports(self) -> list[str]:
        arguments = (a for axiom in self.axioms if axiom.name == "Import" for a in axiom.arguments)
        return [iri for iri in arguments if isinstance(iri, str)]

    def find_offset(self, subject: str) -> int | None:
        # Declarations are usually listed far from the other axioms, and links matter most.
        axioms = [axiom for axiom in self.axioms_by_subject.get(subject, ()) if axiom.end]
        axioms.sort(key=lambda axiom: (axiom.name != "SubClassOf", axiom.name == "Declaration"))
        return axioms[0].start if axioms else None

    def add_triples(self, triples: Sequence[Triple], anchors: Mapping[str, str]) -> SourceFile:
        text_edits: list[TextEdit] = []
        for subject, subject_triples in group_by_subject(triples).items():
            axioms = [self._build_axiom(triple) for triple in subject_triples]
            text_edits += self.insert_axioms(subject, axioms, anchors[subject])
        # OWL 2 requires a declaration for every annotation property.
        annotation_properties = {
            p
            for triple in triples
            for p, node in [triple[1:3], *triple.annotations]
            if self._is_annotation(p, node)
        }
        undeclared = annotation_properties - self._collect_declared_entities("AnnotationProperty")
        for iri in sorted(undeclared):
            if not iri.startswith((OWL, RDFS)) and iri not in self.graph.by_predicate:
                declaration = OwlExpression(
                    "Declaration", [_build_entity("AnnotationProperty", iri)]
                )
                text_edits += self.insert_axioms(iri, [declaration], "")
        if self.declares_referenced_classes:
            links = (triple for triple in triples if triple.predicate == SUBCLASS_OF)
            referenced = {iri for link in links for iri in link.collect_object_iris()}
            restrictions = (t.object for t in triples if isinstance(t.object, BlankNode))
            relations = {dict(node.predicate_objects).get(ON_PROPERTY) for node in restrictions}
            for iri in sorted(referenced - self.graph.get_objects_by_subject(RDF_TYPE).keys()):
                entity = _build_entity("ObjectProperty" if iri in relations else "Class", iri)
                text_edits += self.insert_axioms(iri, [OwlExpression("Declaration", [entity])], "")
        return self.apply_edits(text_edits)

    def remove_triples(self, triples: Sequence[Triple]) -> SourceFile:
        removed_axioms = []
        for triple in triples:
            if triple.subject not in self.axioms_by_subject:
                continue
            expected_key = _get_comparison_key(self._build_axiom(triple))
            for axiom in self.axioms_by_subject.get(triple.subject, ()):
                # Annotations on a label are independent data, unlike those on a moved link.
                is_annotated = len(axiom.arguments) > len(axiom.list_operands())
                is_protected = is_annotated and isinstance(triple.object, Literal)
                if _get_comparison_key(axiom) == expected_key and not is_protected:
                    removed_axioms.append(axiom)
        return self.apply_edits(list(self.remove_axioms(removed_axioms)))

    def find_anchor(self, axiom_type: str, *subjects: str) -> OwlExpression:
        """Return the last `axiom_type` axiom of the first subject that has one.

        The fallbacks are the last axiom of that type in the file, and then the last axiom.
        """
        subject_axioms = (self.axioms_by_subject.get(subject, []) for subject in subjects)
        for axioms in (*subject_axioms, self.axioms):
            if anchor := next((a for a in reversed(axioms) if a.name == axiom_type), None):
                return anchor
        return self.axioms[-1]

    @cached_property
    def axioms(self) -> list[OwlExpression]:
        return [a for a in self.get_ontology().arguments if isinstance(a, OwlExpression)]

    @cached_property
    def axioms_by_subject(self) -> dict[str, list[OwlExpression]]:
        axioms_by_subject: dict[str, list[OwlExpression]] = {}
        for axiom in self.axioms:
            subject_index = int(axiom.name.endswith("Assertion"))
            for subject in axiom.list_operands()[subject_index : subject_index + 1]:
                if isinstance(subject, str):
                    axioms_by_subject.setdefault(subject, []).append(axiom)
        return axioms_by_subject

    @cached_property
    def annotations_by_triple(self) -> Mapping[tuple[object, ...], list[tuple[str, RdfNode]]]:
        return group_by_key(
            (triple, (predicate, node))
            for axiom in self.axioms
            if axiom.name == "AnnotationAssertion"
            for argument in axiom.arguments
            if isinstance(argument, OwlExpression) and argument.name == "Annotation"
            for predicate, node in pairwise(argument.list_operands())
            if isinstance(predicate, str) and not isinstance(node, OwlExpression)
            for triple in _convert_axiom(axiom)
        )

    def _collect_declared_entities(self, entity_type: str) -> set[str]:
        return set(self.graph.list_instances(OWL + entity_type))

    @cached_property
    def _object_properties(self) -> set[str]:
        predicates = (
            a.list_operands()[0] for a in self.axioms if a.name == "ObjectPropertyAssertion"
        )
        used_iris = {p for p in predicates if isinstance(p, str)}
        return used_iris | self._collect_declared_entities("ObjectProperty")

    def _is_annotation(self, predicate: str, node: RdfNode | BlankNode) -> bool:
        is_object_property = isinstance(node, str) and predicate in self._object_properties
        return predicate not in (RDF_TYPE, SUBCLASS_OF) and not is_object_property

    def _build_axiom(self, triple: Triple) -> OwlExpression:
        subject, predicate, node, annotation_pairs = triple
        if isinstance(node, BlankNode):
            objects = dict(node.predicate_objects)
            operands = (
                _build_entity("ObjectProperty", objects[ON_PROPERTY]),
                _build_entity("Class", objects[SOME_VALUES_FROM]),
            )
            restriction = OwlExpression("ObjectSomeValuesFrom", [*operands])
            return OwlExpression("SubClassOf", [_build_entity("Class", subject), restriction])
        if predicate == SUBCLASS_OF:
            return OwlExpression(
                "SubClassOf", [_build_entity("Class", subject), _build_entity("Class", node)]
            )
        if (predicate, node) == (RDF_TYPE, OWL + "Class"):
            return OwlExpression("Declaration", [_build_entity("Class", subject)])
        individual = _build_entity("NamedIndividual", subject)
        if predicate == RDF_TYPE:
            return OwlExpression("ClassAssertion", [_build_entity("Class", node), individual])
        if not self._is_annotation(predicate, node):
            object_property = _build_entity("ObjectProperty", predicate)
            target = _build_entity("NamedIndividual", node)
            return OwlExpression("ObjectPropertyAssertion", [object_property, individual, target])
        annotations = [
            OwlExpression("Annotation", [_build_entity("AnnotationProperty", p), value])
            for p, value in annotation_pairs
        ]
        annotation_property = _build_entity("AnnotationProperty", predicate)
        return OwlExpression(
            "AnnotationAssertion", [*annotations, annotation_property, subject, node]
        )


def find_label(axioms: Sequence[OwlExpression]) -> str:
    """Return the first rdfs:label that `axioms` assert, or ""."""
    labels = (node for axiom in axioms for _, p, node in _convert_axiom(axiom) if p == RDFS_LABEL)
    return next((node.value for node in labels if isinstance(node, Literal)), "")


def format_literal(literal: Literal, format_iri: Callable[[str], str]) -> str:
    """Return `literal` as functional and Manchester syntax write it."""
    text = re.sub(r'(["\\])', r"\\\1", literal.value)
    if literal.datatype:
        return f'"{text}"^^{format_iri(literal.datatype)}'
    return f'"{text}"' + f"@{literal.language}" * bool(literal.language)


def _build_entity(entity_type: str, iri: RdfNode) -> OwlExpression:
    return OwlExpression(entity_type, [iri])


def _get_comparison_key(axiom: OwlExpression) -> list[object]:
    """Return a value that is equal for axioms that differ only in their annotations."""
    operands = (
        (a.name, a.list_operands()) if isinstance(a, OwlExpression) else a
        for a in axiom.list_operands()
    )
    return [axiom.name, *operands]


def _convert_axiom(axiom: OwlExpression) -> Iterator[tuple[str, str, RdfNode]]:
    match axiom.name, axiom.list_operands():
        case name, [str(predicate), str(subject), str() | Literal() as node] if (
            name in _ASSERTION_TYPES
        ):
            yield subject, predicate, node
        case "Declaration", [str(iri)]:
            if isinstance(entity := axiom.arguments[-1], OwlExpression):
                yield iri, RDF_TYPE, OWL + entity.name
        case "ClassAssertion", [str(class_iri), str(iri)]:
            yield iri, RDF_TYPE, class_iri
        case "SubClassOf", [str(iri), parent]:
            yield from _convert_class_expression(iri, SUBCLASS_OF, parent)
        case "EquivalentClasses", operands:
            for named_class in operands:
                for expression in operands:
                    if isinstance(named_class, str) and isinstance(expression, OwlExpression):
                        yield from _convert_class_expression(
                            named_class, OWL + "equivalentClass", expression
                        )


def _convert_class_expression(
    iri: str, root_predicate: str, root_expression: OwlArgument
) -> Iterator[tuple[str, str, RdfNode]]:
    """Yield the triple that links `iri` to a class expression, and the expression's triples."""
    stack = [(iri, root_predicate, root_expression)]
    while stack:
        subject, predicate, expression = stack.pop()
        if not isinstance(expression, OwlExpression):
            yield subject, predicate, expression
            continue
        yield subject, predicate, (node := f"_:{expression.start}")
        if expression.name == "ObjectIntersectionOf":
            # The order of the operands is irrelevant, so one list cell holds all of them.
            yield node, OWL + "intersectionOf", f"{node}list"
            stack += [
                (f"{node}list", RDF + "first", operand) for operand in expression.list_operands()
            ]
        elif expression.name == "ObjectSomeValuesFrom":
            stack += zip(
                [node] * 2,
                (ON_PROPERTY, SOME_VALUES_FROM),
                expression.list_operands(),
                strict=False,
            )


def expand_name(name: str, prefixes: Mapping[str, str]) -> str:
    prefix, colon, local_name = name.partition(":")
    namespace = colon and local_name and (prefixes.get(prefix) or STANDARD_PREFIXES.get(prefix))
    return namespace + local_name if namespace else name
