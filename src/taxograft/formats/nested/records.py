"""Read concept records that are nested, or listed flat with references to parents or children."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from taxograft.formats import codes
from taxograft.formats.document import (
    PATH_SEPARATOR,
    IdScheme,
    ReadOptions,
    WritableDocument,
    find_most_common,
    group_by_key,
    meets_threshold,
)
from taxograft.formats.headings import parse_heading
from taxograft.formats.layout import Layout
from taxograft.formats.nested.keys import COLUMN_OPTION_HINT, RecordSchema
from taxograft.formats.nested.link_keys import infer_children_keys, infer_link_keys
from taxograft.formats.nested.nodes import SyntaxNode, SyntaxTree
from taxograft.formats.nested.record_finder import ConceptRecord, RecordFinder
from taxograft.formats.references import ReferenceResolver
from taxograft.formats.tabular.io import columns
from taxograft.taxonomy import Concept, Taxonomy
from taxograft.taxonomy.repair import build_outside_child_problem


class RecordDocument(WritableDocument):
    """The reader for JSON and YAML records. `EditableRecordDocument` implements the edits."""

    supported_options = ("column",)

    def __init__(self, tree: SyntaxTree, options: ReadOptions) -> None:
        super().__init__(tree.source)
        self.suffixes, self._tree, self._schema = tree.suffixes, tree, RecordSchema(options.columns)
        is_current = self.source.reader_version > 2
        if is_current and "children" not in options.columns:
            self._schema = RecordSchema(options.columns, infer_children_keys(tree, self._schema))
        self._options = options
        self.language = (options.language or "en").lower()
        self._records = list(RecordFinder(tree, self._schema).iter_records())
        if is_current and (
            overrides := infer_link_keys(self.source, self._records, self._schema, options.columns)
        ):
            self._schema = RecordSchema({**options.columns, **overrides})
            self._records = list(RecordFinder(tree, self._schema).iter_records())
        self._assign_ids()
        role_key_pairs = (
            pair for record in self._records for pair in self._schema.get_keys(record.node).items()
        )
        self.keys_by_role = {
            role: find_most_common(keys, "") for role, keys in group_by_key(role_key_pairs).items()
        }
        for role, name in options.columns.items():
            key = self.keys_by_role.get(role)
            if key is None or not columns.match_columns([key], {role: name}):
                raise self.source.make_error(f"no record has the key {name!r}, for the {role}.")
        self._parent_by_code: dict[str, str | None] = {}
        if self.keys_by_role.keys().isdisjoint(["children", "parents"]):
            self._read_codes()
        self.taxonomy = self._build_taxonomy()

    def describe_layout(self) -> Layout:
        role_by_key = {key: role for role, key in self.keys_by_role.items()}
        keys = dict.fromkeys(key for record in self._records for key in record.node.pairs)
        name = "nested records" if self._is_nested else "records"
        name = "codes" if self._parent_by_code else name
        return Layout(name, [(key, role_by_key.get(key, "")) for key in keys])

    def get_referenced_ids(self) -> Collection[str]:
        return {
            self._read_reference(node)
            for r in self._records
            for node in self._list_references(r, "children")
        }

    def _read_codes(self) -> None:
        """Set the parents that the ids imply, for records that state no link."""
        ids = list(dict.fromkeys(record.id for record in self._records))
        # Database keys such as c1 and c12 nest by coincidence.
        are_keys = all(id.isdecimal() and id[0] != "0" for id in codes.strip_common_prefix(ids))
        has_code_key = "code" in self.keys_by_role.get("id", "").lower()
        if self.id_scheme is IdScheme.ID and (has_code_key or not are_keys):
            self._parent_by_code = codes.infer_parents(ids)
        if not meets_threshold(self._parent_by_code.values(), codes.MIN_NESTED_FRACTION):
            raise self.source.make_error(
                f"no record has both a name and children or a parent. {COLUMN_OPTION_HINT}"
            )
        self.id_scheme, self.has_duplicate_labels, self._is_nested = IdScheme.CODE, True, False

    def _assign_ids(self) -> None:
        """Infer the id scheme and whether records are nested, and set every id and label."""
        records = self._records
        for record in records:
            record.label = "".join(self._read_strings(self._get_value(record, "label"))[:1])
            record.id = self._get_value(record, "id").text or record.key * bool(record.label)
            record.label = record.label or record.key
        self._is_nested = meets_threshold(record.parent for record in records) or not any(
            self._list_references(r, "parents")
            or (not r.parent and self._list_references(r, "children"))
            for r in records
        )
        # A nested stub is only a reference if its full record is in the top-level list.
        root_ids = {record.id for record in records if not record.parent}
        self._is_nested &= not meets_threshold(
            (r.id and r.id in root_ids for r in records if r.parent), 0.9
        )
        labels = {record.label for record in records}
        is_flat = not any(record.parent for record in records)
        label_matches = (
            is_flat and n.text in labels
            for r in records
            for n in self._list_references(r, "children")
        )
        if not meets_threshold(record.id for record in records):
            has_parents_key = any("parents" in self._schema.get_keys(r.node) for r in records)
            self._is_nested = not (has_parents_key or meets_threshold(label_matches))
            self.id_scheme = IdScheme.PATH if self._is_nested else IdScheme.LABEL
            self.has_duplicate_labels = self._is_nested
            records += self._build_string_records() if self._is_nested else []
            # Nested records can name their parent too, and are still written nested.
            root_labels = {record.label for record in records if not record.parent}
            self._is_nested |= meets_threshold(
                r.label not in root_labels for r in records if r.parent
            )
        for record in records:
            if self.id_scheme is IdScheme.LABEL:
                record.id = record.label
            elif self.id_scheme is IdScheme.PATH or not record.id:
                prefix = record.parent.id + PATH_SEPARATOR if record.parent else ""
                record.id = prefix + record.label

    def _build_string_records(self) -> list[ConceptRecord]:
        """Return a record for each child that is a plain string."""
        return [
            ConceptRecord(
                node, self._get_value(record, "children"), record.node, record, label=node.text
            )
            for record in self._records
            for node in self._list_references(record, "children")
        ]

    def _build_taxonomy(self) -> Taxonomy:
        concepts = [self._build_concept(record) for record in self._records]
        self._resolver, problems = ReferenceResolver(concepts), []
        parent_ids: dict[str, list[str]] = {}
        for record, concept in zip(self._records, concepts, strict=True):
            try:
                references = map(self._read_reference, self._list_references(record, "parents"))
                parent_ids.setdefault(record.id, []).extend(
                    self._resolver.resolve_parents(references)
                )
                children = (
                    self._list_references(record, "children")
                    if self.id_scheme is not IdScheme.PATH
                    else []
                )
                for child in children:
                    if id := self._resolve_reference(child):
                        parent_ids.setdefault(id, []).append(record.id)
                    else:
                        problem = build_outside_child_problem(record.id, child.text, concept.line)
                        problems.append(problem)
            except LookupError as error:
                raise self.source.make_error(error.args[0], concept.line) from error
        linked_concepts = (
            replace(c, parents=(*c.parents, *parent_ids.pop(c.id, ()))) for c in concepts
        )
        return Taxonomy(linked_concepts, problems)

    def _build_concept(self, record: ConceptRecord) -> Concept:
        status_values = [self._get_value(record, role).text for role in ("retired", "status")]
        if self.source.reader_version < 3:
            status_values = [value for value in status_values if not columns.is_date(value)]
        other_labels = self._read_strings(self._get_value(record, "label"))[1:]
        synonyms = other_labels + self._read_strings(self._get_value(record, "synonyms"))
        parent_id = record.parent.id if record.parent else self._parent_by_code.get(record.id)
        return Concept(
            record.id,
            record.label,
            (parent_id,) if parent_id else (),
            tuple(dict.fromkeys(synonyms)),
            "".join(self._read_strings(self._get_value(record, "definition"))[:1]),
            record.is_retired or any(map(columns.is_retired_value, filter(None, status_values))),
            self.source.get_line_number(record.node.start),
            translations=tuple(self._iter_translations(record)),
        )

    def _iter_translations(self, record: ConceptRecord) -> Iterator[tuple[str, str]]:
        """Yield the names in a mapping by language tag, and under keys such as `name_fr`."""
        for key, node in record.node.pairs.items():
            if (heading := parse_heading(key)).is_exact_name:
                for tag, value in (node.pairs or {heading.language: node}).items():
                    if tag and not tag.lower().startswith(self.language):
                        yield from ((tag.lower(), item.text) for item in value.items if item.text)

    def _read_strings(self, node: SyntaxNode) -> list[str]:
        """Return the strings of a scalar, of a list, or of either in a mapping by language tag."""
        if node.pairs:
            tags = sorted(node.pairs, key=lambda tag: not tag.lower().startswith(self.language))
            node = node.get(tags[0])
        return [item.text for item in node.items if item.text]

    def _get_value(self, record: ConceptRecord, role: str) -> SyntaxNode:
        return self._schema.get_value(record.node, role)

    def _list_references(self, record: ConceptRecord, role: str) -> list[SyntaxNode]:
        """Return the nodes under `role` that refer to other records, excluding nested children."""
        items = self._get_value(record, role).items
        return [n for n in items if n.text or (role == "parents" and self._read_reference(n))]

    def _read_reference(self, node: SyntaxNode) -> str:
        return node.text or self._schema.get_value(node, "id").text

    def _resolve_reference(self, reference: SyntaxNode) -> str | None:
        return self._resolver.find_id(self._read_reference(reference))
