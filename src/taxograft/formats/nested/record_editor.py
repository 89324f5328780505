"""Edit JSON and YAML records, reusing the keys and value types of the existing records."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from taxograft.formats.derived_fields import (
    PARENT_LABEL_FIELD,
    ConceptPosition,
    PathSegment,
    select_samples,
)
from taxograft.formats.document import (
    ConceptEntry,
    IdScheme,
    ReadOptions,
    Relink,
    UnwritableError,
    find_most_common,
    group_by_key,
    meets_threshold,
)
from taxograft.formats.nested.derived_fields import DerivedField, infer_fields
from taxograft.formats.nested.nodes import (
    MISSING_NODE,
    SyntaxNode,
    SyntaxTree,
    parse_json,
    parse_yaml,
)
from taxograft.formats.nested.record_finder import ConceptRecord
from taxograft.formats.nested.records import RecordDocument
from taxograft.formats.nested.statements import RecordStatementStore
from taxograft.formats.nested.writer import (
    NodeLocation,
    SyntaxTreeWriter,
    UnquotedScalar,
    WritableValue,
)
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile

_SYNSET_KEYS = {"members", "partOfSpeech"}
_MISSING_SENSE_MESSAGE = (
    "this is an Open English WordNet synset file, where each new member needs a sense in an "
    "entries-*.yaml file, which is not written. Use --export table, and add it with WordNet's tools"
)


@dataclass
class _PendingMembers:
    """New members grouped by collection, so that each collection gets a single edit."""

    members: dict[tuple[SyntaxNode, str, SyntaxNode], list[tuple[str, WritableValue]]] = field(
        default_factory=dict
    )
    scalar_containers: dict[SyntaxNode, SyntaxNode] = field(default_factory=dict)
    """Maps each concept that is a plain string to the list that contains it."""

    def add_member(
        self,
        node: SyntaxNode,
        key: str,
        value: WritableValue,
        member_key: str = "",
        after: SyntaxNode = MISSING_NODE,
    ) -> None:
        """Add `value` to the collection under `key` of `node`, or to `node` if `key` is "".

        A non-empty `member_key` makes the collection a mapping, with `value` under that key.
        `after` is the member of `node` to follow, instead of the last.
        """
        self.members.setdefault((node, key, after), []).append((member_key, value))

    def iter_edits(self, writer: SyntaxTreeWriter, label_key: str) -> Iterator[TextEdit]:
        # If two collections end at the same offset, the edit of the inner one must come first.
        items = sorted(self.members.items(), key=lambda item: -item[0][0].start)
        for (node, key, after), pairs in items:
            content = dict(pairs) if pairs[0][0] else [value for _, value in pairs]
            if node.text:  # A plain string becomes a record.
                yield writer.replace_node(
                    node, {label_key: node, key: content}, self.scalar_containers[node]
                )
            else:
                yield (
                    writer.extend_key(node, key, content)
                    if key
                    else writer.append_members(node, content, after)
                )


class EditableRecordDocument(RecordDocument):
    """Adds concepts and synonyms to records, and moves them, as edits of the source text."""

    def __init__(self, tree: SyntaxTree, options: ReadOptions) -> None:
        super().__init__(tree, options)
        self.moves_subtrees = self._is_nested or "children" in self.keys_by_role

    @cached_property
    def statements(self) -> RecordStatementStore:
        return RecordStatementStore(self)

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        self._reject_wordnet_synsets(entries[0].id)
        additions = self._create_pending_members()
        # Records that follow the same one are inserted deepest first, to keep subtrees contiguous.
        for entry in sorted(entries, key=self._get_insertion_rank):
            fields = self._build_fields(entry)
            record_key = self._derive_record_key(entry.id, entry.label)
            segment = PathSegment(entry.id, entry.label)
            if not self._is_nested or not entry.parents:
                anchor = self._find_anchor_record(entry.id, entry.parents)
                position = ConceptPosition.from_graph(self.taxonomy, segment, entry.parents)
                data = self._add_derived_fields(fields, position)
                previous = self._last_node_by_subtree.get(
                    next(iter(entry.parents), ""), MISSING_NODE
                )
                member_key = record_key * bool(anchor.key)
                additions.add_member(anchor.container, "", data, member_key, previous)
            for parent in entry.parents:
                if not self._is_nested:
                    self._add_child(additions, parent, entry.id, entry.label, fields, record_key)
                    continue
                for parent_record in self.list_editable_records(parent):
                    path = (*self._get_position(parent_record).path, segment)
                    data = self._add_derived_fields(fields, ConceptPosition.from_path(path))
                    key = self._get_children_key(parent_record, entry.id)
                    additions.add_member(parent_record.node, key, data, record_key)
        return self._apply_additions(additions)

    def add_synonyms(self, synonyms: Mapping[str, Sequence[str]]) -> SourceFile:
        self._reject_wordnet_synsets(next(iter(synonyms)))
        additions = self._create_pending_members()
        for id, names in synonyms.items():
            for record in self.list_editable_records(id):
                role = "label" if self._has_synonyms_in_label else "synonyms"
                key = self._get_role_key(record, role)
                value = record.node.get(key)
                # A mapping holds the synonyms by language tag.
                node, key = (
                    (value, self.get_language_key(value)) if value.pairs else (record.node, key)
                )
                for name in names:
                    additions.add_member(node, key, name)
        return self._apply_additions(additions)

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        additions = self._create_pending_members()
        text_edits: list[TextEdit] = []
        removals: list[NodeLocation] = []
        for relink in relinks:
            records = self._records_by_id[relink.id]
            self._add_to_new_parents(additions, records[0], relink)
            leaves_top_level = relink.is_move and self._is_nested
            removals += [
                (record.node, record.container, record.outer_container)
                for record in records
                if (
                    record.parent.id in relink.removed_parents
                    if record.parent
                    else leaves_top_level
                )
            ]
            if "parents" in self.keys_by_role and not self._is_nested:
                for record in self.list_editable_records(relink.id):
                    text_edits += self._update_parent_references(record, relink)
        if not self._is_nested:
            removed_edges = {
                (relink.id, parent) for relink in relinks for parent in relink.removed_parents
            }
            removals += [
                (node, self._get_value(record, "children"), record.node)
                for record in self._records
                for node in self._list_references(record, "children")
                if (self._resolve_reference(node), record.id) in removed_edges
            ]
        source = self._apply_additions(additions, *text_edits, *self.writer.remove_nodes(removals))
        return self._update_moved_fields(source, relinks)

    def _get_insertion_rank(self, entry: ConceptEntry) -> int:
        parent = next(iter(entry.parents), "")
        return -self.taxonomy.depth(parent) if parent in self._last_node_by_subtree else 1

    @cached_property
    def _last_node_by_subtree(self) -> dict[str, SyntaxNode]:
        """The last record of each concept's subtree, if a flat list is mostly in preorder."""
        stack, is_in_order, last_nodes = list[ConceptRecord](), [], dict[str, SyntaxNode]()
        for record in [] if self._is_nested else self._list_full_records():
            parents = self.taxonomy[record.id].parents
            while stack and (
                stack[-1].id not in parents or stack[-1].container is not record.container
            ):
                stack.pop()
            is_in_order.append(bool(stack) or not parents)
            stack.append(record)
            last_nodes |= dict.fromkeys((ancestor.id for ancestor in stack), record.node)
        return last_nodes if meets_threshold(is_in_order, 0.9) else {}

    def _add_to_new_parents(
        self, additions: _PendingMembers, record: ConceptRecord, relink: Relink
    ) -> None:
        """Add `record` under its new parents, or at the top level if it loses all its parents."""
        record_key = record.key or self._derive_record_key(record.id, record.label)
        for parent_id in relink.added_parents:
            self._add_child(additions, parent_id, relink.id, record.label, record.node, record_key)
        parent_count = len(self.taxonomy[relink.id].parents)
        if (
            self._is_nested
            and not relink.added_parents
            and len(relink.removed_parents) == parent_count
        ):
            anchor = self._find_anchor_record(relink.id, ())
            additions.add_member(anchor.container, "", record.node, record_key * bool(anchor.key))

    def _reject_wordnet_synsets(self, id: str) -> None:
        if meets_threshold(
            record.key and record.node.pairs.keys() >= _SYNSET_KEYS for record in self._records
        ):
            raise UnwritableError(id, _MISSING_SENSE_MESSAGE)

    def _update_moved_fields(self, source: SourceFile, relinks: Sequence[Relink]) -> SourceFile:
        """Update the fields of moved records in a second pass, since subtrees move as text."""
        has_stale_parents = self._is_nested and "parents" in self.keys_by_role
        if not has_stale_parents and not self.derived_fields:
            return source
        parse_tree = parse_json if self._tree.is_json else parse_yaml
        new_document, text_edits = (
            EditableRecordDocument(parse_tree(source), self._options),
            list[TextEdit](),
        )
        new_document._is_nested = self._is_nested
        for relink in relinks if has_stale_parents else ():
            for record in new_document.list_editable_records(relink.id):
                if record.node.pairs:
                    text_edits += new_document._update_parent_references(record, relink)
        old_positions = set(map(self._get_position, self._list_full_records()))
        for record in new_document._list_full_records():
            if (position := new_document._get_position(record)) in old_positions:
                continue
            missing_fields = {}
            for key, derived_field in self.derived_fields.items():
                if key in record.node.pairs:
                    node = record.node.get(key)
                    text_edits += derived_field.update_node(
                        new_document.writer, node, record.node, position
                    )
                elif data := derived_field.format_value(position):
                    missing_fields[key] = data
            if missing_fields:
                # Insert after the label, since the record may end at the same offset as a child.
                label_node = new_document._get_value(record, "label")
                text_edits.append(
                    new_document.writer.append_members(record.node, missing_fields, label_node)
                )
        return source.apply_edits(text_edits)

    def _list_full_records(self) -> list[ConceptRecord]:
        """Return the records that have fields: no stubs, aliases or plain strings."""
        records = (r for r in self._records if r.id in self.taxonomy and r.node.style != "*")
        return [r for r in records if r.node.pairs and (self._is_nested or not r.parent)]

    def _get_position(self, record: ConceptRecord) -> ConceptPosition:
        if not self._is_nested:
            return ConceptPosition.from_id(self.taxonomy, record.id)
        path = [PathSegment(record.id, record.label)]
        while record.parent:
            record = record.parent
            path.append(PathSegment(record.id, record.label))
        return ConceptPosition.from_path(tuple(reversed(path)))

    @cached_property
    def derived_fields(self) -> dict[str, DerivedField]:
        """The keys that have no role but follow from the record's position."""
        records = self._list_full_records()
        samples = [(self._get_position(record), record.node) for record in select_samples(records)]
        return infer_fields(samples, {r.id: r.node for r in records}, self.keys_by_role.values())

    def _add_derived_fields(
        self, fields: Mapping[str, WritableValue], position: ConceptPosition
    ) -> dict[str, WritableValue]:
        all_fields = dict(fields)
        for key, derived_field in self.derived_fields.items():
            all_fields[key] = derived_field.format_value(position)
            # The file omits the key where it would be empty.
            if not all_fields[key] and derived_field.empty_node is MISSING_NODE:
                del all_fields[key]
        key_order = [key for key in self._typical_keys if key in all_fields]
        return {key: all_fields[key] for key in (*key_order, *all_fields)}

    def _apply_additions(self, additions: _PendingMembers, *text_edits: TextEdit) -> SourceFile:
        insertions = additions.iter_edits(self.writer, self.keys_by_role.get("label", ""))
        return self.source.apply_edits([*insertions, *text_edits])

    @cached_property
    def writer(self) -> SyntaxTreeWriter:
        return SyntaxTreeWriter(self._tree)

    @cached_property
    def _records_by_id(self) -> dict[str, list[ConceptRecord]]:
        return group_by_key((record.id, record) for record in self._records)

    def _create_pending_members(self) -> _PendingMembers:
        return _PendingMembers(
            scalar_containers={r.node: r.container for r in self._records if r.node.text}
        )

    def list_editable_records(self, id: str) -> list[ConceptRecord]:
        """Return the occurrences of the concept that can be extended, which excludes aliases."""
        records = [r for r in self._records_by_id[id] if r.node.value and r.node.style != "*"]
        if not records:
            raise UnwritableError(
                id, f"{id!r} has no record in the file. Add a record for it first"
            )
        return records if self._is_nested else [min(records, key=lambda r: bool(r.parent))]

    def _get_role_key(self, record: ConceptRecord, role: str) -> str:
        return self._schema.get_keys(record.node).get(role) or self.keys_by_role.get(role, role)

    def _derive_record_key(self, id: str, label: str) -> str:
        """Return a new record's key, or "" if records are stored in lists."""
        return (id if self.id_scheme is IdScheme.ID else label) if self._is_keyed else ""

    @cached_property
    def _is_keyed(self) -> bool:
        return meets_threshold(record.key for record in self._records)

    def _find_anchor_record(self, id: str, parents: Sequence[str]) -> ConceptRecord:
        """Return an existing record of the collection to which the concept `id` is appended."""
        records = self.list_editable_records(parents[0]) if parents else self._records
        anchor = next(record for record in records if not record.is_retired)
        if anchor.container is MISSING_NODE:
            raise UnwritableError(id, "the structure of the file allows only one top-level concept")
        return anchor

    def _get_children_key(self, record: ConceptRecord, child_id: str) -> str:
        """Return the key under which a nested `record` takes a child."""
        if self._has_scalar_children:
            raise UnwritableError(
                child_id,
                "each record of this file names one child as a string, and a list of children "
                "would change its schema. Use --export table.",
            )
        return self._get_role_key(record, "children")

    @cached_property
    def _has_scalar_children(self) -> bool:
        """Whether the records are rows, such as {"category": "Food", "subcategory": "Bread"}."""
        nodes = [
            r.node.get(self._get_role_key(r, "children")) for r in self._records if r.node.pairs
        ]
        return any(node.text for node in nodes) and not any(node.is_collection for node in nodes)

    def _add_child(
        self,
        additions: _PendingMembers,
        parent: str,
        id: str,
        label: str,
        data: WritableValue,
        record_key: str,
    ) -> None:
        if self._is_nested:
            for parent_record in self.list_editable_records(parent):
                children_key = self._get_children_key(parent_record, id)
                additions.add_member(parent_record.node, children_key, data, record_key)
        elif "children" in self.keys_by_role:
            [parent_record] = self.list_editable_records(parent)
            stub: WritableValue = self._format_id(id)
            if self._stub_keys:
                values = {"id": stub, "label": label}
                stub = {
                    key: values[role] for role, key in self._stub_keys.items() if role in values
                }
            children_key = self._get_role_key(parent_record, "children")
            additions.add_member(parent_record.node, children_key, stub)

    @cached_property
    def _stub_keys(self) -> dict[str, str]:
        """The keys by role of a stub: a short record by which a flat list refers to a child."""
        return next((self._schema.get_keys(r.node) for r in self._records if r.parent), {})

    def _update_parent_references(
        self, record: ConceptRecord, relink: Relink
    ) -> Iterator[TextEdit]:
        """Yield the edits that apply `relink` to the parent references in `record`."""
        key = self._get_role_key(record, "parents")
        references = self._list_references(record, "parents")
        kept_references: list[WritableValue] = [
            node
            for node in references
            if self._resolve_reference(node) not in relink.removed_parents
        ]
        added_references = [self._format_reference(parent) for parent in relink.added_parents]
        parents_node = record.node.get(key)
        if isinstance(parents_node.value, list) and (kept_references or not references):
            # The remaining references keep their text and their comments.
            yield from self.writer.remove_nodes(
                (n, parents_node, record.node) for n in references if n not in kept_references
            )
            if added_references:
                yield self.writer.extend_key(record.node, key, added_references)
        elif key in record.node.pairs:
            parents = self._format_role_value("parents", [*kept_references, *added_references])
            parents = self._default_fields.get(key) if parents is None else parents
            yield self.writer.replace_node(parents_node, parents, record.node)
        else:
            yield self.writer.append_members(
                record.node, {key: self._format_role_value("parents", added_references)}
            )

    def _build_fields(self, entry: ConceptEntry) -> dict[str, WritableValue]:
        """Return the fields of a new record: the default fields and those that `entry` sets."""
        values_by_role: dict[str, Sequence[WritableValue]] = {
            "id": [self._format_id(entry.id)] * ("id" in self.keys_by_role),
            "label": [entry.label] * ("label" in self.keys_by_role),
            "parents": [
                self._format_reference(p) for p in entry.parents if "parents" in self.keys_by_role
            ],
            "synonyms": entry.synonyms,
            "definition": [entry.definition] * bool(entry.definition),
            "references": entry.references,
            "contributor": [entry.contributor] * bool(entry.contributor),
        }
        if self._has_synonyms_in_label:
            values_by_role["label"] = [entry.label, *values_by_role.pop("synonyms")]
        entry_fields = {
            self.keys_by_role.get(role, role): self._format_role_value(role, values)
            for role, values in values_by_role.items()
            if values
        }
        return self._default_fields | entry_fields

    @cached_property
    def _has_synonyms_in_label(self) -> bool:
        """Whether synonyms follow the label in one list, as a synset's members do."""
        is_list = isinstance(self._example_values.get("label", MISSING_NODE).value, list)
        return is_list and "synonyms" not in self.keys_by_role

    @cached_property
    def active_mappings(self) -> list[SyntaxNode]:
        """The nodes of the records that have fields and are not retired."""
        return [r.node for r in self._records if r.node.pairs and not r.is_retired]

    @cached_property
    def _default_fields(self) -> dict[str, WritableValue]:
        """The typical fields of a leaf record that can be empty or are constant, with values."""
        nodes = self.active_mappings
        defaults: dict[str, WritableValue] = {}
        for key, node in (pair for mapping in nodes for pair in mapping.pairs.items()):
            if not node.value:
                defaults[key] = node.value
            elif isinstance(node.value, list):
                defaults.setdefault(key, [])
        defaults |= {
            self.keys_by_role[role]: None for role in ("id", "label") if role in self.keys_by_role
        }
        typical_keys = self._typical_keys
        for key in set(typical_keys) - set(self.keys_by_role.values()) if nodes[1:] else ():
            example = nodes[0].get(key)
            if example.text and all(node.get(key).value == example.value for node in nodes):
                defaults[key] = example.text if example.style else UnquotedScalar(example.text)
        return {key: defaults[key] for key in typical_keys if key in defaults}

    @cached_property
    def _typical_keys(self) -> tuple[str, ...]:
        """The most common sequence of keys among leaf records."""
        nodes = self.active_mappings
        leaves = [node for node in nodes if not self._schema.get_value(node, "children").value]
        return find_most_common((tuple(node.pairs) for node in leaves or nodes), ())

    def _format_reference(self, parent_id: str) -> WritableValue:
        """Return the parent as the file refers to parents: by id, by label or by a short record."""
        if parent_id not in self.taxonomy:
            return self._format_id(parent_id)
        label = self.taxonomy[parent_id].label
        example = self._example_values.get("parents", MISSING_NODE)
        if keys := self._schema.get_keys(next(iter(example.items), MISSING_NODE)):
            values = {"id": self._format_id(parent_id), "label": label}
            roles = {key: role for role, key in keys.items() if role in values}
            return {key: values[roles[key]] for key in example.items[0].pairs if key in roles}
        is_unique = self._has_label_references and self._resolver.find_candidates(label) == [
            parent_id
        ]
        return label if is_unique else self._format_id(parent_id)

    @cached_property
    def _has_label_references(self) -> bool:
        names = [node.text for r in self._records for node in self._list_references(r, "parents")]
        if not any(names):
            return bool(PARENT_LABEL_FIELD.fullmatch(self.keys_by_role.get("parents", "")))
        return meets_threshold(
            name not in self._records_by_id and self._resolver.find_by_label(name) for name in names
        )

    def _format_role_value(self, role: str, values: Sequence[WritableValue]) -> WritableValue:
        """Return `values` as the file stores `role`: as a scalar, as a list, or by language."""
        example = self._example_values.get(role, MISSING_NODE)
        inner_example = example.members[0] if example.pairs and role != "parents" else example
        is_list = (
            isinstance(inner_example.value, list)
            if inner_example.value
            else role in ("synonyms", "references")
        )
        data = values if is_list or len(values) > 1 else next(iter(values), None)
        return {self.get_language_key(example): data} if inner_example is not example else data

    def get_language_key(self, node: SyntaxNode) -> str:
        """Return the file's tag for the language, such as en-GB for en."""
        return next((t for t in node.pairs if t.lower().startswith(self.language)), self.language)

    @cached_property
    def _example_values(self) -> dict[str, SyntaxNode]:
        """An example of a non-empty value for each role."""
        values = (
            (role, self._get_value(r, role)) for role in self.keys_by_role for r in self._records
        )
        return {role: node for role, node in values if node.value}

    def _format_id(self, id: str) -> str:
        """Return `id`, unquoted if the file writes its ids as numbers."""
        example = self._example_values.get("id", MISSING_NODE)
        is_number = example.text.isdigit() and not example.style and id.isdigit()
        return UnquotedScalar(id) if is_number and (id[0] != "0" or not self._tree.is_json) else id
