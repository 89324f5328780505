"""Find the concepts in plain XML or OPML: the elements that have a name, whatever their tag."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice

from taxograft.formats.document import (
    ReadOptions,
    collapse_whitespace,
    get_primary_subtag,
    group_by_key,
    meets_threshold,
)
from taxograft.formats.profiles import IDENTIFIER, ColumnProfile, find_links, score_label
from taxograft.formats.tabular.io import columns
from taxograft.formats.text.markup import XmlElement

_EXTRA_NAMES_BY_ROLE = {
    "label": "text, display name, caption, cat desc, value",
    "id": "key, slug",
    "definition": "desc, note",
    "synonyms": "alias",
    "status": "status",
}
# Elements that describe a concept, although they may have a name.
_METADATA_TAGS = {
    *("attribute", "attr", "property", "param", "field", "meta", "link", "image", "icon", "note"),
    *("synonym", "alias", "altlabel", "keyword", "translation", "author", "owner", "source"),
    *("parent", "broader", "related", "head", "header", "metadata"),
    *("font", "sectionindex", "atttype"),
}
# Elements that enclose a whole taxonomy. Their name is its title.
_SCHEME_TAGS = {"taxonomy", "classification", "scheme", "vocabulary", "thesaurus"}


@dataclass(eq=False)
class XmlRecord:
    """An element that is a concept."""

    element: XmlElement
    names: Mapping[str, str]
    """For each role, "@name" of an attribute, the tag of a child, or "" for the element's text."""
    parent: "XmlRecord | None" = None
    id: str = ""
    label: str = ""
    has_code: bool = False
    """Whether the element's name is a classification code, which is read as its id."""

    def list_fields(self, role: str) -> list[XmlElement]:
        """Return the child elements for `role`, or their items if they wrap a list."""
        fields = (child for child in self.element.children if child.tag == self.names.get(role))
        return [item for field in fields for item in field.children or [field]]

    def read_values(self, role: str, language: str = "") -> list[str]:
        name = self.names.get(role)
        if name is None or name.startswith("@"):
            texts = (
                self.element.get(name[1:]).split("|" if role == "synonyms" else "\0")
                if name
                else []
            )
        elif name:
            fields = self.list_fields(role)
            fields = [f for f in fields if get_language(f) in (language, "")] or fields[:1]
            texts = [field.text or next(iter(field.attributes.values()), "") for field in fields]
        else:
            texts = [self.element.text]
        return list(filter(None, map(collapse_whitespace, texts)))

    def read_value(self, role: str, language: str = "") -> str:
        return next(iter(self.read_values(role, language)), "")


def get_language(element: XmlElement) -> str:
    return get_primary_subtag(
        element.get("xml:lang") or element.get("lang") or element.get("language")
    )


def find_records(
    root: XmlElement, options: ReadOptions
) -> tuple[list[XmlRecord], list[XmlElement]]:
    """Return the concepts in document order, and the named elements that are not read."""
    candidates = _find_named_elements(root, options.columns)
    has_labels = meets_threshold(not _is_definition(r.names["label"]) for r in candidates)
    if not (_have_hierarchy(root, candidates) and has_labels) and (names := _infer_names(root)):
        candidates = _find_named_elements(root, names | dict(options.columns))
        _link_records(root, candidates)
    recursive_tags = {
        r.element.tag for r in candidates if r.parent and r.parent.element.tag == r.element.tag
    }
    inner_tags = {record.parent.element.tag for record in candidates if record.parent}
    signatures = {_get_signature(r) for r in candidates if r.element.tag in recursive_tags}
    signatures |= {("", None), ("", "@id")} if signatures else set()  # Items with only text.

    linked_tags = {record.element.tag for record in candidates if "parents" in record.names}
    references = {text for record in candidates for text in record.read_values("parents")}

    def is_concept(record: XmlRecord) -> bool:
        tag, label = record.element.tag, record.read_value("label")
        if tag in recursive_tags or tag in linked_tags:
            return True
        if linked_tags:  # The list is embedded in a larger document, such as a product feed.
            return not references.isdisjoint([record.read_value("id"), label])
        if record.element.local_name.lower() in _SCHEME_TAGS and tag in inner_tags:
            return False
        # Next to a tag that nests in itself, leaves of another shape are attributes or members.
        return (
            not signatures
            or tag in inner_tags
            or (_get_signature(record) in signatures and not IDENTIFIER.fullmatch(label))
        )

    records = list(filter(is_concept, candidates))
    _link_records(root, records)
    if "label" not in options.columns:
        _swap_code_names(records)
    return records, [record.element for record in candidates if not is_concept(record)]


def _find_named_elements(root: XmlElement, overrides: Mapping[str, str]) -> list[XmlRecord]:
    @cache
    def detect_roles(names: tuple[str, ...]) -> dict[str, str]:
        headings = [name.lstrip("@").rpartition(":")[2] for name in names]
        indices_by_role = columns.match_columns(headings, _EXTRA_NAMES_BY_ROLE)
        indices_by_role |= columns.detect_roles(headings)
        if root.local_name == "opml" and "@text" in names:
            indices_by_role["label"] = [names.index("@text")]
        name_indices = columns.match_columns(headings, {"id": "name"})
        if name_indices.get("id") != indices_by_role.get("label"):  # It is next to a label.
            indices_by_role = name_indices | indices_by_role
        chosen = columns.match_columns(headings, overrides)
        indices_by_role = {r: i for r, i in indices_by_role.items() if i not in chosen.values()}
        pairs = sorted((indices_by_role | chosen).items(), key=lambda pair: pair[1])
        return {role: names[indices[0]] for role, indices in pairs}

    # A tag with children is a concept or a wrapper, even where it only contains text.
    container_tags = {e.tag for e in root.iter_elements() if e.children}
    records, stack = [], [root]
    while stack:
        element = stack.pop()
        fields = (child.tag for child in element.children if _is_field(child, container_tags))
        names = detect_roles((*(f"@{name}" for name in element.attributes), *dict.fromkeys(fields)))
        if "label" not in names and element.text.strip() and _is_item(element, container_tags):
            names = names | {"label": ""}
        if "label" not in names and names.keys() >= {"id", "definition"}:
            names = {"label" if role == "definition" else role: n for role, n in names.items()}
        if (record := XmlRecord(element, names)).read_value("label"):
            records.append(record)
        field_tags = names.values()
        stack += (
            child
            for child in reversed(element.children)
            if child.tag not in field_tags and child.local_name.lower() not in _METADATA_TAGS
        )
    has_title = bool(records) and records[0].element is root and _is_title(records[0], records[1:])
    return records[has_title:]


def _have_hierarchy(root: XmlElement, records: Sequence[XmlRecord]) -> bool:
    _link_records(root, records)
    return any(record.parent or "parents" in record.names for record in records)


def _infer_names(root: XmlElement) -> dict[str, str]:
    """Infer from their values which fields of the most common record hold each role."""
    fields_by_element = {
        element: fields
        for element in islice(root.iter_elements(), 1, None)
        if (fields := _read_fields(element))
    }
    groups = group_by_key((element.tag, fields) for element, fields in fields_by_element.items())
    main_tag = max(groups, key=lambda tag: len(groups[tag]), default="")
    # Each level may have its own tag, as with <family> and <genus>, but they share fields.
    tags = {
        tag
        for tag, group in groups.items()
        if tag == main_tag or len(group[0].keys() & groups[main_tag][0].keys()) > 1
    }
    elements = [element for element in fields_by_element if element.tag in tags]
    rows = [fields_by_element[element] for element in elements]

    def read_value(name: str, index: int) -> str:
        return rows[index].get(name, "")

    names = dict.fromkeys(name for row in rows for name in row)
    profiles = [ColumnProfile(name, len(rows), partial(read_value, name)) for name in names]
    labels = [profile for profile in profiles if profile.is_name and profile.is_key(0.6)]
    labels = [profile for profile in labels if not _is_definition(profile.name)]
    if not (label := max(labels, key=score_label, default=None)):
        return {}
    keys = [profile for profile in profiles if profile.is_key() and profile is not label]
    id_profile = next((key for key in keys if key.is_identifier), None)
    links = find_links([p for p in profiles if p is not label], [*keys, label], None)
    profile_by_role = {"label": label, "id": id_profile}
    if len(links) == 1 and links[0].role == "parents":
        profile_by_role["parents"] = links[0].column
        profile_by_role["id"] = id_profile if links[0].key is label else links[0].key
    elif not any(d.tag in tags for e in elements for d in islice(e.iter_elements(), 1, 100)):
        return {}
    return {role: profile.name for role, profile in profile_by_role.items() if profile}


def _read_fields(element: XmlElement) -> dict[str, str]:
    attributes = {name.rpartition(":")[2]: value for name, value in element.attributes.items()}
    fields = (
        c for c in element.children if not c.children and (c.text.strip() or not c.attributes)
    )
    return attributes | {c.local_name: c.text.strip() for c in fields if c.tag != element.tag}


def _is_definition(name: str) -> bool:
    return name.lstrip("@").lower() in ("description", "desc", "definition")


def _is_field(element: XmlElement, container_tags: set[str]) -> bool:
    if element.local_name.lower() in ("synonyms", "aliases", "parents", "parent", "broader"):
        return True
    is_item = element.local_name.lower() in ("category", "term", "concept", "child")
    has_text = bool(element.text.strip())
    return (
        has_text
        and element.tag not in container_tags
        and not (is_item and _is_item(element, set()))
    )


def _is_item(element: XmlElement, container_tags: set[str]) -> bool:
    """Whether an element with only text is a member of a list, rather than a field."""
    if element.tag in container_tags or "id" in element.attributes:
        return True
    parent = element.parent
    siblings = parent.children[-2:] if parent else ()
    return all(
        sibling.tag == element.tag and not get_language(sibling) for sibling in siblings
    ) and (
        element.local_name.lower().endswith(
            ("category", "item", "term", "topic", "concept", "child", "node")
        )
    )


def _link_records(root: XmlElement, records: Sequence[XmlRecord]) -> None:
    record_by_element = {record.element: record for record in records}
    stack: list[tuple[XmlElement, XmlRecord | None]] = [(root, None)]
    while stack:
        element, parent = stack.pop()
        if record := record_by_element.get(element):
            record.parent, parent = parent, record
        stack += ((child, parent) for child in element.children)


def _is_title(root: XmlRecord, others: Sequence[XmlRecord]) -> bool:
    """Whether the root element names the taxonomy, since no concept has its tag."""
    return all(record.element.tag != root.element.tag for record in others)


def _get_signature(record: XmlRecord) -> tuple[str | None, str | None]:
    return record.names.get("label"), record.names.get("id")


def _swap_code_names(records: Sequence[XmlRecord]) -> None:
    """Where the name is a code and the description is the label, as in ICD-10-CM, read them so."""
    new_roles = {"label": "id", "definition": "label"}
    for group in group_by_key((record.element.tag, record) for record in records).values():
        has_codes = meets_threshold(
            (
                "id" not in r.names
                and "definition" in r.names
                and IDENTIFIER.fullmatch(r.read_value("label"))
                for r in group
            ),
            0.9,
        )
        for record in group if has_codes else ():
            if "definition" in record.names:
                record.names = {new_roles.get(r, r): name for r, name in record.names.items()}
                record.has_code = True
