"""RDF/XML. Oxigraph parses the triples, and an element tree locates them for editing."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from textwrap import dedent

from taxograft.formats.document import group_by_key, meets_threshold
from taxograft.formats.rdf.abbreviations import (
    IriStyle,
    XmlEntities,
    resolve_reference,
)
from taxograft.formats.rdf.graph import (
    RDF,
    RDF_TYPE,
    BlankNode,
    Literal,
    RdfNode,
    RdfSyntax,
    Triple,
    TripleSet,
    group_by_subject,
    parse_with_oxigraph,
)
from taxograft.formats.text import edits, markup
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.markup import XmlElement
from taxograft.formats.text.source import SourceFile

_RDF_DESCRIPTION = RDF + "Description"


class RdfXmlSyntax(RdfSyntax):
    suffixes = (".rdf", ".xml")

    def parse_triples(self) -> Iterable[tuple[str, str, RdfNode]]:
        # Expat reports line numbers, detects truncation and rejects excessive entity expansion.
        markup.parse_xml(self.source, check_only=True)
        return parse_with_oxigraph(
            self.source, markup.blank_xml_declaration(self.source.text), "rdf"
        )

    def get_prefixes(self) -> Mapping[str, str]:
        return self._root.collect_namespaces()

    def find_offset(self, subject: str) -> int | None:
        elements = self._descriptions_by_iri.get(subject)
        return max(elements, key=lambda e: len(e.children)).start if elements else None

    def add_triples(self, triples: Sequence[Triple], anchors: Mapping[str, str]) -> SourceFile:
        text_edits = []
        for subject, subject_triples in group_by_subject(triples).items():
            descriptions = self._descriptions_by_iri.get(subject, [])
            predicate_objects = [(triple.predicate, triple.object) for triple in subject_triples]
            if properties := [child for element in descriptions for child in element.children]:
                same_predicate = [
                    p for p in properties if _expand_tag(p) == predicate_objects[0][0]
                ]
                anchor = (
                    same_predicate or max(descriptions, key=lambda e: len(e.children)).children
                )[-1]
                scope = anchor.parent or self._root
                lines = [
                    line
                    for pair in predicate_objects
                    for line in self._format_property(*pair, scope)
                ]
            else:
                candidates = (
                    descriptions
                    or self._descriptions_by_iri.get(anchors[subject])
                    or self._root.children
                )
                anchor = self._find_top_level_anchor(candidates[-1])
                lines = [""] * self._uses_blank_lines
                lines += self._format_node(subject, predicate_objects, self._root)
            text_edits.append(self._writer.insert_after(anchor, lines))
            axioms = (t.build_annotation_axiom() for t in subject_triples if t.annotations)
            for axiom in axioms:
                lines = self._format_node("", axiom.predicate_objects, self._root)
                text_edits.append(
                    self._writer.insert_after(self._find_top_level_anchor(anchor), lines)
                )
        return markup.apply_xml_edits(self.source, text_edits)

    def remove_triples(self, triples: Sequence[Triple]) -> SourceFile:
        text_edits: list[TextEdit] = []
        triple_set = TripleSet(triples)
        for subject in triple_set.by_subject:
            for element in self._descriptions_by_iri.get(subject, ()):
                for child in element.children:
                    if _matches_property(subject, child, triple_set):
                        text_edits += [
                            self._writer.delete_element(child),
                            *self._hoist_nested_descriptions(child),
                        ]
        for element in self._root.children:
            iris_by_predicate = {
                _expand_tag(child): _collect_object_iris(child)
                for child in element.children
                if "annotated" in child.local_name
            }
            if (
                triple_set.is_annotated_by(iris_by_predicate)
                or _get_node_id(element) in triple_set.by_subject
            ):
                text_edits.append(self._writer.delete_element(element))
        return markup.apply_xml_edits(self.source, text_edits)

    def _hoist_nested_descriptions(self, property_element: XmlElement) -> Iterator[TextEdit]:
        """Copy descriptions nested in a removed property element to the top level."""
        text = self.source.text
        for node in property_element.children:
            if _resolve_iri_attribute(node):
                lines = dedent(edits.get_indent(text, node.start) + text[node.start : node.end])
                yield self._writer.insert_after(
                    self._find_top_level_anchor(property_element), lines.split("\n")
                )

    def _find_top_level_anchor(self, element: XmlElement) -> XmlElement:
        """Return the top-level ancestor of `element`, or the last owl:Axiom directly after it."""
        while element.parent and element.parent is not self._root:
            element = element.parent
        while (sibling := self._next_siblings.get(element)) and sibling.local_name == "Axiom":
            element = sibling
        return element

    def _format_node(
        self,
        subject: str,
        predicate_objects: Sequence[tuple[str, RdfNode | BlankNode]],
        scope: XmlElement,
    ) -> list[str]:
        """Return the lines of a node element. An empty `subject` gives a blank node."""
        type_iri = _RDF_DESCRIPTION
        if predicate_objects[0][0] == RDF_TYPE and (self._uses_typed_nodes or not subject):
            type_iri, predicate_objects = str(predicate_objects[0][1]), predicate_objects[1:]
        content = [
            line for pair in predicate_objects for line in self._format_property(*pair, scope)
        ]
        if not subject:
            return self._format_element(type_iri, {}, content, scope)
        reference = self._abbreviate_iri(subject, scope)
        is_fragment = reference.startswith("#") and markup.is_valid_id(reference[1:])
        is_new = subject not in self._descriptions_by_iri  # Each rdf:ID may occur only once.
        if is_new and self._uses_rdf_id and is_fragment:
            return self._format_element(type_iri, {"ID": reference[1:]}, content, scope)
        start_tag, *remaining_lines = self._format_element(
            type_iri, {"about": reference}, content, scope
        )
        return [self._entities.abbreviate_reference(start_tag, reference), *remaining_lines]

    def _format_property(
        self, predicate: str, node: RdfNode | BlankNode, scope: XmlElement
    ) -> list[str]:
        if isinstance(node, BlankNode):
            return self._format_element(
                predicate, {}, self._format_node("", node.predicate_objects, scope), scope
            )
        if isinstance(node, Literal) and node.datatype:
            return self._format_element(predicate, {"datatype": node.datatype}, node.value, scope)
        if isinstance(node, Literal):
            is_inherited = (
                node.language.lower() == scope.get_inherited_attribute("xml:lang").lower()
            )
            language = {} if is_inherited else {"xml:lang": node.language}
            return self._format_element(predicate, language, node.value, scope)
        reference = self._abbreviate_iri(node, scope)
        [line] = self._format_element(predicate, {"resource": reference}, "", scope)
        return [self._entities.abbreviate_reference(line, reference)]

    def _abbreviate_iri(self, iri: str, scope: XmlElement) -> str:
        base = scope.get_inherited_attribute("xml:base")
        candidates = self._iri_style.list_candidates(iri)
        return next((text for text in candidates if resolve_reference(base, text) == iri), iri)

    def _format_element(
        self, iri: str, attributes: dict[str, str], content: str | list[str], scope: XmlElement
    ) -> list[str]:
        """Return an element's lines. A namespace with no prefix in `scope` is declared on it."""
        prefixes = {namespace: prefix for prefix, namespace in scope.collect_namespaces().items()}
        local_name = re.split(r"[/#:]", iri)[-1]
        namespace, declarations = iri.removesuffix(local_name), {}
        if namespace not in prefixes:
            prefixes[namespace], declarations["xmlns:ns"] = "ns", namespace
        rdf_prefix = prefixes.get(RDF) or "rdf"
        if not prefixes.get(RDF):
            declarations["xmlns:rdf"] = RDF
        attributes = {
            key if ":" in key else f"{rdf_prefix}:{key}": value for key, value in attributes.items()
        }
        tag = f"{prefixes[namespace]}:{local_name}".lstrip(":")
        return self._writer.format_element(tag, declarations | attributes, content)

    @cached_property
    def _root(self) -> XmlElement:
        return markup.parse_xml(self.source)

    @cached_property
    def _writer(self) -> markup.XmlWriter:
        return markup.XmlWriter(self.source.text, self._root)

    @cached_property
    def _entities(self) -> XmlEntities:
        return XmlEntities(self.source.text, self._root.start)

    @cached_property
    def _iri_style(self) -> IriStyle:
        return IriStyle(
            (resolve_reference(element.get_inherited_attribute("xml:base"), reference), reference)
            for element in self._root.iter_elements()
            if (reference := _get_reference(element, ("about", "ID", "resource")))
        )

    @cached_property
    def _uses_rdf_id(self) -> bool:
        return meets_threshold(
            any(_get_reference(element, ["ID"]) for element in elements)
            for elements in self._descriptions_by_iri.values()
        )

    @cached_property
    def _next_siblings(self) -> dict[XmlElement, XmlElement]:
        return dict(zip(self._root.children, self._root.children[1:], strict=False))

    @cached_property
    def _uses_typed_nodes(self) -> bool:
        return meets_threshold(
            element.local_name != "Description" for element in self._root.children
        )

    @cached_property
    def _uses_blank_lines(self) -> bool:
        text = self.source.text
        return meets_threshold(
            text.count("\n", a.end, b.start) > 1 for a, b in self._next_siblings.items()
        )

    @cached_property
    def _descriptions_by_iri(self) -> dict[str, list[XmlElement]]:
        return group_by_key(
            (iri, element)
            for element in self._root.iter_elements()
            if (iri := _resolve_iri_attribute(element))
        )


def _expand_tag(element: XmlElement) -> str:
    prefix, _, name = element.tag.rpartition(":")
    return element.get_inherited_attribute(f"xmlns:{prefix}".rstrip(":")) + name


def _resolve_iri_attribute(element: XmlElement, attributes: Sequence[str] = ("about", "ID")) -> str:
    """Return the resolved IRI in the first of `attributes` that is present, or ""."""
    reference = _get_reference(element, attributes)
    return (
        ""
        if reference is None
        else resolve_reference(element.get_inherited_attribute("xml:base"), reference)
    )


def _get_reference(element: XmlElement, attributes: Sequence[str]) -> str | None:
    """Return the unresolved IRI reference in the first of `attributes` that is present."""
    for key, value in element.attributes.items():
        if (name := key.rpartition(":")[2]) in attributes:
            return f"#{value}" if name == "ID" else value
    return None


def _get_node_id(element: XmlElement) -> str:
    label = _get_reference(element, ["nodeID"])
    return f"_:{label}" if label else ""


def _parse_object(element: XmlElement) -> RdfNode:
    """Return the object of a property element, or "" for an anonymous blank node."""
    if element.children:
        return _resolve_iri_attribute(element.children[0])
    resource = _resolve_iri_attribute(element, ["resource"]) or _get_node_id(element)
    has_datatype = _get_reference(element, ["datatype"]) is not None
    return resource or Literal(
        element.text, "" if has_datatype else element.get_inherited_attribute("xml:lang")
    )


def _matches_property(subject: str, element: XmlElement, triple_set: TripleSet) -> bool:
    if node := _parse_object(element):
        return triple_set.contains_triple(subject, _expand_tag(element), node)
    blank_node = (
        element if _get_reference(element, ["parseType"]) == "Resource" else element.children[0]
    )
    predicate_objects = (
        (_expand_tag(child), _parse_object(child)) for child in blank_node.children
    )
    return triple_set.contains_blank_node(subject, _expand_tag(element), predicate_objects)


def _collect_object_iris(element: XmlElement) -> set[str]:
    """Return the IRI of a property element's object, or the IRIs inside its blank node."""
    direct_iris = {
        _resolve_iri_attribute(element, ["resource"]),
        *map(_resolve_iri_attribute, element.children),
    } - {""}
    nested_properties = (
        child
        for node in element.children
        for child in node.children
        if _expand_tag(child) != RDF_TYPE
    )
    return direct_iris or {
        _resolve_iri_attribute(descendant, ["resource", "about"])
        for child in nested_properties
        for descendant in child.iter_elements()
    } - {""}
