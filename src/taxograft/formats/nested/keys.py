"""Detect the roles of a record's keys, from the known table headings and some additional names."""

import re
from collections.abc import Collection, Mapping

from taxograft.formats.nested.nodes import MISSING_NODE, SyntaxNode
from taxograft.formats.tabular.io import columns

COLUMN_OPTION_HINT = "Name unusual keys as in --column label=title --column children=parts."

_CHILDREN_KEY = re.compile(r"(?:child|narrower|sub(?!ject|set)).*s", re.I)
_EXTRA_KEYS_BY_ROLE = {
    "children": "children, child id, child, subcategories, subcategory, narrower, subclasses, "
    "subtopic, subterm, subconcept, subgroup, hyponym, kid, sub, item, node, categories, term, "
    "concept, topic",
    "label": "text, display name, member",
    "id": "key, slug",
    "status": "status",
    **columns.ATTRIBUTION_HEADINGS,
}


class RecordSchema:
    """Maps roles such as "label" to record keys. `overrides` take precedence over detection."""

    def __init__(self, overrides: Mapping[str, str], children_keys: Collection[str] = ()) -> None:
        self._overrides, self._children_keys = overrides, children_keys
        self._cache: dict[tuple[str, ...], dict[str, str]] = {}

    def get_keys(self, record: SyntaxNode) -> dict[str, str]:
        """Return the key for each role that `record` has."""
        keys = tuple(record.pairs)
        if keys not in self._cache:
            self._cache[keys] = self._detect_roles(keys)
        return self._cache[keys]

    def get_value(self, record: SyntaxNode, role: str) -> SyntaxNode:
        key = self.get_keys(record).get(role)
        return MISSING_NODE if key is None else record.get(key)

    def _detect_roles(self, keys: tuple[str, ...]) -> dict[str, str]:
        names = [key.lstrip("@_") for key in keys]
        extra_roles = columns.match_columns(names, _EXTRA_KEYS_BY_ROLE)
        # "Terms" and "categories" head a label column in a table, but hold children in a record.
        plural_indices = {i for i in extra_roles.get("children", ()) if names[i].endswith("s")}
        headings = ["" if i in plural_indices else name for i, name in enumerate(names)]
        indices_by_role = extra_roles | columns.detect_roles(headings)
        if indices_by_role.get("children") == indices_by_role.get("label"):
            indices_by_role.pop("children", None)
        if children_indices := [i for i, name in enumerate(names) if _CHILDREN_KEY.fullmatch(name)]:
            indices_by_role.setdefault("children", children_indices)
        if children_indices := [i for i, key in enumerate(keys) if key in self._children_keys]:
            indices_by_role.setdefault("children", children_indices)
        chosen = columns.match_columns(keys, self._overrides)
        if "id" in chosen and indices_by_role.get("synonyms") == chosen["id"]:
            del indices_by_role["synonyms"]
        indices_by_role |= chosen
        return {role: keys[indices[0]] for role, indices in indices_by_role.items()}
