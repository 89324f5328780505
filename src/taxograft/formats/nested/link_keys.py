"""Infer from their values which keys of records hold the ids, the references and the children."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from taxograft.formats.derived_fields import select_samples
from taxograft.formats.document import meets_threshold
from taxograft.formats.nested.keys import RecordSchema
from taxograft.formats.nested.nodes import SyntaxTree
from taxograft.formats.nested.record_finder import ConceptRecord
from taxograft.formats.profiles import ColumnProfile, find_links
from taxograft.formats.text.source import SourceFile

# Lists of named records that describe a concept, or are classified by it.
_UNRELATED_KEY = re.compile(
    "attr|propert|field|param|option|filter|value|product|example|image|link|source|author|tag|"
    "keyword|alias|synonym|translation|locale|lang|related|ancestor|path|breadcrumb|mapping",
    re.I,
)


def infer_children_keys(tree: SyntaxTree, schema: RecordSchema) -> set[str]:
    """Return the keys, such as "divisions" and "groups", whose lists hold a record's children."""
    children_keys, other_keys = set[str](), set[str]()
    for node in tree.root.iter_nodes():
        if not node.pairs or "label" not in (key_by_role := schema.get_keys(node)):
            continue
        keys = {
            key
            for key, value in node.pairs.items()
            if isinstance(value.value, list)
            and any(key_by_role["label"] in item.pairs for item in value.items[:1])
            and key not in key_by_role.values()
            and not _UNRELATED_KEY.search(key)
        }
        has_links = not key_by_role.keys().isdisjoint(["children", "parents"])
        if has_links or len(keys) > 1:
            other_keys |= keys
        elif node is not tree.root:  # The root's name is the taxonomy's title.
            children_keys |= keys
    return children_keys - other_keys


def infer_link_keys(
    source: SourceFile,
    records: Sequence[ConceptRecord],
    schema: RecordSchema,
    overrides: Mapping[str, str],
) -> dict[str, str]:
    """Return the keys for "id" and for "parents" or "children", where their names do not tell."""
    if any(record.parent or record.key for record in records):
        return {}
    samples = select_samples(records)
    key_by_role = {role: key for r in samples for role, key in schema.get_keys(r.node).items()}

    def read_value(key: str, index: int) -> str:
        return "|".join(item.text for item in records[index].node.get(key).items)

    keys = dict.fromkeys(key for record in samples for key in record.node.pairs)
    profiles = {key: ColumnProfile(key, len(records), partial(read_value, key)) for key in keys}
    link_key = key_by_role.get("parents") or key_by_role.get("children", "")
    id_key, label_key = key_by_role.get("id", ""), key_by_role.get("label", "")
    if link_key and id_key:
        ids = {record.node.get(id_key).value for record in records if record.node.get(id_key).text}
        values = profiles[link_key].filled_sample
        if not values or meets_threshold(value.partition("|")[0] in ids for value in values):
            return {}
    candidates = [link_key] if link_key else [k for k in keys if k not in key_by_role.values()]
    unique_keys = [] if "id" in overrides else [key for key in keys if profiles[key].is_key()]
    links = find_links(
        [profiles[key] for key in candidates],
        [profiles[key] for key in dict.fromkeys([id_key, label_key, *unique_keys]) if key],
        None,
    )
    choices = [
        ({} if link_key else {link.role: link.column.name})
        | ({} if link.key.name in (id_key, label_key) else {"id": link.key.name})
        for link in links
    ]
    if choices[1:]:
        options = (" ".join(f"--column {role}={key}" for role, key in c.items()) for c in choices)
        raise source.make_error(f"the keys fit several hierarchies. Pass {', or '.join(options)}.")
    return next(iter(choices), {})
