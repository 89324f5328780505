"""The OWL 2 XML serialization."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from urllib.parse import urljoin

from taxograft.formats.rdf.abbreviations import (
    OWL_LOCAL_NAME,
    IriStyle,
    XmlEntities,
    list_prefixed_names,
)
from taxograft.formats.rdf.axioms import (
    ENTITY_TYPES,
    STANDARD_PREFIXES,
    AxiomSyntax,
    OwlArgument,
    OwlExpression,
)
from taxograft.formats.rdf.graph import Literal
from taxograft.formats.text import markup
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.markup import XmlElement
from taxograft.formats.text.source import SourceFile


class OwlXmlSyntax(AxiomSyntax):
    suffixes = (".owx", ".xml")

    def __init__(self, source: SourceFile) -> None:
        super().__init__(source)
        self._root = markup.parse_xml(source)
        self._prefixes = {p.get("name"): p.get("IRI") for p in self._root.find_children("Prefix")}
        self._elements_by_offset = {element.start: element for element in self._root.children}
        self._ontology = OwlExpression("Ontology", [self._root.get("ontologyIRI")])
        stack = [(self._root, self._ontology)]
        while stack:
            element, expression = stack.pop()
            for child in element.children:
                expression.arguments.append(argument := self._parse_argument(child))
                if isinstance(argument, OwlExpression):
                    stack.append((child, argument))

    def get_ontology(self) -> OwlExpression:
        return self._ontology

    def get_prefixes(self) -> Mapping[str, str]:
        return self._prefixes

    def insert_axioms(
        self, subject: str, axioms: list[OwlExpression], anchor_subject: str
    ) -> Iterator[TextEdit]:
        """Add each axiom after an axiom of the same type."""
        for axiom in axioms:
            anchor = self._elements_by_offset[
                self.find_anchor(axiom.name, subject, anchor_subject).start
            ]
            yield self._writer.insert_after(anchor, self._format_argument(axiom))

    def remove_axioms(self, axioms: Sequence[OwlExpression]) -> Iterator[TextEdit]:
        return (self._writer.delete_element(self._elements_by_offset[a.start]) for a in axioms)

    def apply_edits(self, text_edits: list[TextEdit]) -> SourceFile:
        return markup.apply_xml_edits(self.source, text_edits)

    @cached_property
    def _writer(self) -> markup.XmlWriter:
        return markup.XmlWriter(self.source.text, self._root)

    @cached_property
    def _uses_abbreviated_iris(self) -> bool:
        return "abbreviatedIRI" in self.source.text

    @cached_property
    def _entities(self) -> XmlEntities:
        return XmlEntities(self.source.text, self._root.start)

    @cached_property
    def _iri_style(self) -> IriStyle:
        """The file's IRI style. As in Turtle, "<" marks a reference that is not prefixed."""
        references = []
        for element in self._root.iter_elements():
            if element.local_name in ("IRI", "AbbreviatedIRI"):
                text, is_prefixed = element.text.strip(), element.local_name != "IRI"
            else:
                text = element.get("IRI") or element.get("abbreviatedIRI")
                is_prefixed = not element.get("IRI")
            if text and element.local_name != "Prefix":
                references.append((self._expand_iri(text), text if is_prefixed else f"<{text}"))
        return IriStyle(references)

    def _abbreviate_iri(self, iri: str) -> tuple[str, bool]:
        """Return the reference to write, and whether it is a prefixed name."""
        names = list_prefixed_names(iri, self._prefixes if self._uses_abbreviated_iris else {})
        for candidate in self._iri_style.list_candidates(iri, names):
            text = candidate.removeprefix("<")
            is_prefixed = text == candidate
            is_valid = OWL_LOCAL_NAME.fullmatch(text.partition(":")[2]) if is_prefixed else text
            if is_valid and self._expand_iri(text) == iri:
                return text, is_prefixed
        return iri, False

    def _parse_argument(self, element: XmlElement) -> OwlArgument:
        name = element.local_name
        if name == "Literal":
            if language := element.get("xml:lang"):
                return Literal(element.text, language)
            return Literal.from_datatype(element.text, element.get("datatypeIRI"))
        if name == "Import":
            return OwlExpression(name, [element.text.strip()], element.start, element.end)
        if name in ("IRI", "AbbreviatedIRI"):
            return self._expand_iri(element.text.strip())
        iri = element.get("IRI") or element.get("abbreviatedIRI")
        return OwlExpression(
            name, [self._expand_iri(iri)] if iri else [], element.start, element.end
        )

    def _expand_iri(self, text: str) -> str:
        """Expand a full or abbreviated IRI. Some tools abbreviate where a full IRI is required."""
        prefix, colon, local_name = text.partition(":")
        if not colon:
            return urljoin(self._root.get("xml:base") or self._root.get("ontologyIRI"), text)
        namespace = self._prefixes.get(prefix) or STANDARD_PREFIXES.get(prefix)
        return namespace + local_name if namespace and not local_name.startswith("//") else text

    def _format_argument(self, argument: OwlArgument) -> list[str]:
        prefix = self._root.tag.removesuffix(self._root.local_name)
        if isinstance(argument, Literal):
            pairs = ("xml:lang", argument.language), ("datatypeIRI", argument.datatype)
            attributes = {name: value for name, value in pairs if value}
            return self._writer.format_element(f"{prefix}Literal", attributes, argument.value)
        if isinstance(argument, str):
            text, is_prefixed = self._abbreviate_iri(argument)
            [line] = self._writer.format_element(
                prefix + ("AbbreviatedIRI" if is_prefixed else "IRI"), {}, text
            )
            return [self._entities.abbreviate_reference(line, text)]
        if argument.name in ENTITY_TYPES:
            text, is_prefixed = self._abbreviate_iri(str(argument.arguments[0]))
            attribute = "abbreviatedIRI" if is_prefixed else "IRI"
            [line] = self._writer.format_element(prefix + argument.name, {attribute: text})
            return [self._entities.abbreviate_reference(line, text)]
        content = [line for nested in argument.arguments for line in self._format_argument(nested)]
        return self._writer.format_element(prefix + argument.name, {}, content)
