"""Read and edit plain XML and OPML, whose elements are nested or refer to their parents."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from taxograft.formats.document import (
    PATH_SEPARATOR,
    ConceptEntry,
    IdScheme,
    ReadOptions,
    Relink,
    UnwritableError,
    WritableDocument,
    find_most_common,
    get_primary_subtag,
    group_by_key,
    meets_threshold,
)
from taxograft.formats.layout import Layout
from taxograft.formats.nested.keys import COLUMN_OPTION_HINT
from taxograft.formats.nested.xml_tree import XmlRecord, find_records, get_language
from taxograft.formats.references import ReferenceResolver
from taxograft.formats.tabular.io import columns
from taxograft.formats.text import edits, markup
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.markup import XmlElement
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Problem, Taxonomy

_Lines = list[str]


class XmlTreeDocument(WritableDocument):
    supported_options = ("column",)
    suffixes = (".xml", ".opml")

    def __init__(self, source: SourceFile, options: ReadOptions) -> None:
        super().__init__(source)
        self._root, self._language = (
            markup.parse_xml(source),
            get_primary_subtag(options.language or "en"),
        )
        self._records, unused_elements = find_records(self._root, options)
        pairs = group_by_key(pair for record in self._records for pair in record.names.items())
        self._names = {role: find_most_common(names, "") for role, names in pairs.items()}
        for role in options.columns.keys() - self._names.keys():
            raise source.make_error(f"no element has {options.columns[role]!r}, for the {role}.")
        self._is_nested = self.moves_subtrees = any(record.parent for record in self._records)
        if not self._is_nested and "parents" not in self._names:
            raise source.make_error(
                f"XML with the root <{self._root.tag}> is not RDF/XML, OWL/XML or WN-LMF, and has "
                f"no named elements that are nested or have a parent. {COLUMN_OPTION_HINT}"
            )
        if self._root.local_name == "opml":
            self._names.setdefault("definition", "@_note")
        self.supported_details = [r for r in ("synonyms", "definition") if r in self._names]
        self._assign_ids()
        problems = [
            Problem(
                "unused_row",
                "",
                f"<{tag}> is not read as a concept, in {len(group):,} elements",
                self._get_line(group[0]),
            )
            for tag, group in group_by_key((e.tag, e) for e in unused_elements).items()
        ]
        self.taxonomy = Taxonomy(self._read_concepts(), problems)

    def describe_layout(self) -> Layout:
        tags = ", ".join(dict.fromkeys(f"<{record.element.tag}>" for record in self._records))
        pairs = {pair: None for record in self._records for pair in record.names.items()}
        layout_name = f"nested {tags}" if self._is_nested else f"parents of {tags}"
        return Layout(layout_name, [(name or "text", role) for role, name in pairs])

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        additions: dict[XmlRecord | None, _Lines] = {}
        for entry in entries:
            for parent in self._list_targets(entry.parents):
                additions.setdefault(parent, []).extend(self._format_entry(entry, parent))
        return markup.apply_xml_edits(self.source, self._iter_insertions(additions, set()))

    def add_synonyms(self, synonyms: Mapping[str, Sequence[str]]) -> SourceFile:
        if "synonyms" not in self._names:
            return super().add_synonyms(synonyms)
        text_edits = [
            edit
            for id, names in synonyms.items()
            for record in self._records_by_id[id]
            for edit in self._iter_field_edits(record, "synonyms", names, keeps_values=True)
        ]
        return markup.apply_xml_edits(self.source, text_edits)

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        additions: dict[XmlRecord | None, _Lines] = {}
        text_edits, removed_elements = list[TextEdit](), set[XmlElement]()
        for relink in relinks:
            records, old_ids = self._records_by_id[relink.id], self.taxonomy[relink.id].parents
            parent_ids = [
                *(i for i in old_ids if i not in relink.removed_parents),
                *relink.added_parents,
            ]
            if not self._is_nested:
                text_edits += self._iter_field_edits(records[0], "parents", parent_ids)
                continue
            if "parents" in records[0].names:
                raise UnwritableError(relink.id, "its element is nested and also names its parent")
            if relink.added_parents or not parent_ids:
                for parent in self._list_targets(relink.added_parents):
                    additions.setdefault(parent, []).extend(self._copy_lines(records[0].element))
            for record in records:
                if record.parent.id in relink.removed_parents if record.parent else relink.is_move:
                    removed_elements.add(record.element)
        if self._root in removed_elements:
            raise UnwritableError(relinks[0].id, "the file's root element cannot be moved")
        text_edits += map(self._writer.delete_element, removed_elements)
        text_edits += self._iter_insertions(additions, removed_elements)
        return markup.apply_xml_edits(self.source, text_edits)

    def _assign_ids(self) -> None:
        for record in self._records:
            record.id, record.label = (
                record.read_value("id"),
                record.read_value("label", self._language),
            )
        if not meets_threshold(record.id for record in self._records):
            self.id_scheme = IdScheme.PATH if self._is_nested else IdScheme.LABEL
            self.has_duplicate_labels = self._is_nested
        elif self._is_nested and meets_threshold(record.has_code for record in self._records):
            self.id_scheme = IdScheme.CODE
        for record in self._records:
            if not record.id or not self.id_scheme.has_stored_ids:
                record.id = (
                    record.parent.id + PATH_SEPARATOR if record.parent else ""
                ) + record.label

    def _read_concepts(self) -> list[Concept]:
        concepts = [
            Concept(
                record.id,
                record.label,
                (record.parent.id,) if record.parent else (),
                tuple(record.read_values("synonyms", self._language)),
                record.read_value("definition", self._language),
                any(columns.is_retired_value(record.read_value(r)) for r in ("retired", "status")),
                self._get_line(record.element),
            )
            for record in self._records
        ]
        resolver = ReferenceResolver(concepts)
        for index, (record, concept) in enumerate(zip(self._records, concepts, strict=True)):
            try:
                references = (r for text in record.read_values("parents") for r in text.split("|"))
                if parent_ids := resolver.resolve_parents(references):
                    concepts[index] = replace(concept, parents=(*concept.parents, *parent_ids))
            except LookupError as error:
                raise self.source.make_error(error.args[0], concept.line) from error
        return concepts

    def _get_line(self, element: XmlElement) -> int:
        return self.source.get_line_number(element.start)

    @cached_property
    def _writer(self) -> markup.XmlWriter:
        return markup.XmlWriter(self.source.text, self._root)

    @cached_property
    def _records_by_id(self) -> dict[str, list[XmlRecord]]:
        return group_by_key((record.id, record) for record in self._records)

    @cached_property
    def _children(self) -> dict[XmlRecord | None, list[XmlRecord]]:
        return group_by_key((record.parent, record) for record in self._records)

    @cached_property
    def _child_examples(self) -> dict[str, XmlRecord]:
        """An example of a child for each tag of a parent."""
        return {r.parent.element.tag: r for r in self._records if r.parent}

    def _list_targets(self, parent_ids: Sequence[str]) -> list[XmlRecord | None]:
        """Return the records to nest an element in, where None is the top level."""
        if self._is_nested and parent_ids:
            return [record for id in parent_ids for record in self._records_by_id[id]]
        if self._records[0].element is self._root:
            raise UnwritableError("", "the structure of the file allows only one top-level concept")
        return [None]

    def _find_template(self, parent: XmlRecord | None) -> XmlRecord:
        """Return the record whose tag and fields a new child of `parent` copies."""
        if parent is None or parent in self._children:
            return self._children[parent][-1]
        return self._child_examples.get(parent.element.tag, parent)

    def _format_entry(self, entry: ConceptEntry, parent: XmlRecord | None) -> _Lines:
        template = self._find_template(parent)
        values_by_role = {
            "id": [entry.id] * self.id_scheme.has_stored_ids,
            "label": [entry.label],
            "parents": [parent.id] if parent else entry.parents,
            "definition": [entry.definition] * bool(entry.definition),
            "synonyms": entry.synonyms,
        }
        attributes, lines, text = dict[str, str](), _Lines(), ""
        for role, name in {**template.names, **self._names, **template.names}.items():
            if not (values := values_by_role.get(role)):
                continue
            if name.startswith("@"):
                attributes[name[1:]] = "|".join(values)
            elif name:
                lines += self._format_fields(role, values)
            else:
                text = entry.label
        if self._root.local_name == "opml" and template.element.get("title") == template.label:
            attributes["title"] = entry.label
        order = [name for name in template.element.attributes if name in attributes]
        attributes = {name: attributes[name] for name in (*order, *attributes)}
        content = [markup.escape_text(text), *lines] if text and lines else text or lines
        return self._writer.format_element(template.element.tag, attributes, content)

    def _format_fields(self, role: str, values: Sequence[str], is_wrapped: bool = True) -> _Lines:
        """Return one child element for each value, in the style of an existing field."""
        tag, example = self._names[role], self._field_examples[role]
        attributes = {n: v for n, v in example.attributes.items() if "lang" in n}
        lines = [
            line
            for value in values
            for line in (
                self._writer.format_element(example.tag, attributes, value)
                if example.text.strip() or not example.attributes
                else self._writer.format_element(
                    example.tag, {next(iter(example.attributes)): value}
                )
            )
        ]
        return (
            self._writer.format_element(tag, {}, lines)
            if is_wrapped and example.tag != tag
            else lines
        )

    @cached_property
    def _field_examples(self) -> dict[str, XmlElement]:
        fields = ((role, f) for r in self._records for role in r.names for f in r.list_fields(role))
        return {
            role: max(
                group,
                key=lambda f: (
                    bool(f.text or f.attributes),
                    get_language(f) in (self._language, ""),
                ),
            )
            for role, group in group_by_key(fields).items()
        }

    def _iter_field_edits(
        self, record: XmlRecord, role: str, values: Sequence[str], keeps_values: bool = False
    ) -> Iterator[TextEdit]:
        """Yield the edits that set the values of `role`, or append to them."""
        writer, element, name = (
            self._writer,
            record.element,
            record.names.get(role, self._names[role]),
        )
        if name.startswith("@"):
            text = "|".join([*(record.read_values(role) if keeps_values else ()), *values])
            attribute = writer.format_attribute(name[1:], text)
            if name[1:] in element.attributes:
                start, end = writer.find_attribute_value_span(element, name[1:])
                yield TextEdit(start - 1, end + 1, attribute.partition("=")[2])
            else:
                end = writer.find_start_tag_end(element)
                yield edits.insert_text(end - 1 - (end == element.end), attribute)
            return
        fields = record.list_fields(role)
        if values and fields:
            yield writer.insert_after(
                fields[-1], self._format_fields(role, values, fields[-1].tag == name)
            )
        elif values and (label_fields := record.list_fields("label")):
            yield writer.insert_after(label_fields[-1], self._format_fields(role, values))
        elif values:
            yield writer.insert_first_child(element, self._format_fields(role, values))
        yield from map(writer.delete_element, () if keeps_values else fields)

    def _copy_lines(self, element: XmlElement) -> _Lines:
        text = self.source.text
        indent = edits.get_indent(text, element.start)
        return [line.removeprefix(indent) for line in text[element.start : element.end].split("\n")]

    def _iter_insertions(
        self, additions: Mapping[XmlRecord | None, _Lines], removed_elements: set[XmlElement]
    ) -> Iterator[TextEdit]:
        writer = self._writer
        for parent, lines in additions.items():
            siblings = [record.element for record in self._children.get(parent, ())]
            if kept_siblings := [e for e in siblings if e not in removed_elements]:
                yield writer.insert_after(kept_siblings[-1], lines)
            elif siblings and siblings[0].parent:
                yield writer.insert_first_child(siblings[0].parent, lines)
            elif parent:
                yield self._insert_only_children(parent, lines)

    def _insert_only_children(self, parent: XmlRecord, lines: _Lines) -> TextEdit:
        """Insert a leaf's first children, in a wrapper such as <children> if others have one."""
        writer, element, example = self._writer, parent.element, self._find_template(parent)
        wrapper = example.element.parent
        if wrapper and example.parent and wrapper is not example.parent.element:
            if own_wrappers := element.find_children(wrapper.local_name):
                return writer.insert_first_child(own_wrappers[0], lines)
            lines = writer.format_element(wrapper.tag, {}, lines)
        if element.children:
            return writer.insert_after(element.children[-1], lines)
        if element.text.strip():  # The label stays in front of the children.
            return edits.insert_text(
                self.source.text.rindex("<", 0, element.end), "".join(map(str.strip, lines))
            )
        if element.text or element.end == writer.find_start_tag_end(element):
            return writer.insert_first_child(element, lines)
        edit = writer.insert_first_child(element, lines)
        return edit._replace(
            text=f"{edit.text}\n{edits.get_indent(self.source.text, element.start)}"
        )
