"""Complete the roles that a table's headings give with those that its values imply."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

from taxograft.formats.derived_fields import select_samples
from taxograft.formats.document import meets_threshold
from taxograft.formats.profiles import (
    ColumnLink,
    ColumnProfile,
    are_ancestor_edges,
    find_links,
    score_label,
)
from taxograft.formats.tabular import tiers
from taxograft.formats.tabular.code_table import infer_code_parents
from taxograft.formats.tabular.io.table import ColumnsByRole, Table
from taxograft.formats.tabular.path_syntax import detect_path_syntax

_TREE_NUMBERS = re.compile(r"(?:[A-Z]{1,3}\d{1,3}(?:\.\d{2,4})*(?:$|[|;, ]+))+")
_MESH_TREE_NUMBER = re.compile(r"[A-Z]\d\d(?:\.\d{3})*")
_CURIE = re.compile(r"\w+:\w*\d\w*")
_TITLE_HEADING = re.compile("text|caption|heading|wording")
_MAX_LEVEL = 20


class RoleInference:
    """Infers the roles of `table`. The user has set `fixed_roles`, so those are kept."""

    def __init__(
        self, table: Table, fixed_roles: Collection[str], has_text_lines: bool = False
    ) -> None:
        self._has_text_lines = has_text_lines
        self._table, self._fixed_roles = table, fixed_roles
        self._code_parents: dict[tuple[int, ...], dict[str, str | None]] = {}

    def list_readings(self) -> list[ColumnsByRole]:
        """Return the roles of each reading that explains the table. Several are an ambiguity."""
        roles = self._table.roles
        if not self._table.rows:
            return [roles]
        if "tiers" in roles:
            return [self._remove_ambiguous_ids(self._extend_tiers(roles))]
        if "path" in roles or self._has_resolved_references():
            return [roles]
        if self._has_text_lines:  # The parser has already separated ids, labels and levels.
            has_hierarchy = "level" in roles or ("id" in roles and self.get_code_parents(roles))
            return [roles] if has_hierarchy else list(self._read_paths(roles))
        if roles.keys().isdisjoint(["parents", "children"]) and not self._fixed_roles:
            columns = tiers.find_numbered_tiers(self._profiles)
            if columns and set(columns).isdisjoint(roles.get("synonyms", ())):
                return [self._assign_tiers(columns)]
        roles = self._assign_id_and_label(roles)
        if link_columns := roles.get("parents") or roles.get("children"):
            links = self._find_links(roles, link_columns[:1])
            roles = self._assign_key(roles, links[0]) if links else roles
        if link_columns or "notation" in roles:
            return [roles] if "label" in roles else []
        # Explicit links come first, because codes and tiers can match by coincidence.
        strategies = [self._read_id_tiers, self._read_links, self._read_codes] * ("label" in roles)
        strategies += self._read_paths, self._read_tiers
        return next(filter(None, (list(strategy(roles)) for strategy in strategies)), [])

    def find_possible_tier(self, roles: ColumnsByRole) -> int | None:
        """Return a column that is not read, but could be one more tier."""
        if "tiers" not in roles or "label" in roles or "tiers" in self._fixed_roles:
            return None
        unassigned_columns, after = self._list_unassigned(roles), max(roles["tiers"]) + 1
        if (
            "tiers" not in self._table.roles
            and after in unassigned_columns
            and self._profiles[after].is_name
        ):
            return after  # No heading tells where the tiers end.
        return tiers.find_possible_tier(self._profiles, roles["tiers"], unassigned_columns)

    def has_unlabelled_links(self) -> bool:
        return "label" not in (roles := self._assign_id_and_label(self._table.roles)) and bool(
            self._find_links(roles, self._list_unassigned(roles))
        )

    @cached_property
    def _profiles(self) -> list[ColumnProfile]:
        return create_profiles(self._table)

    def _list_unassigned(self, roles: ColumnsByRole) -> list[int]:
        """Return the non-empty columns that have no role."""
        assigned = {column for columns in roles.values() for column in columns}
        return [i for i, p in enumerate(self._profiles) if p.filled_sample and i not in assigned]

    def _has_resolved_references(self) -> bool:
        """Whether the headings suffice: sampled parents are ids. This is the common, fast case."""
        table, roles = self._table, self._table.roles
        if not roles.keys() >= {"label", "parents"}:
            return False
        column = roles.get("id", roles["label"])[0]
        ids = {row.cells[column] for row in table.rows if len(row.cells) > column}
        references = table.read_lists("parents", select_samples(table.rows))
        return meets_threshold(items[0] in ids for items in references if items)

    def _assign_id_and_label(self, roles: ColumnsByRole) -> ColumnsByRole:
        profiles, roles = self._profiles, dict(roles)
        names = [
            i
            for i in self._list_unassigned(roles)
            if profiles[i].is_name and profiles[i].is_key(0.6)
        ]
        if "label" in roles and "label" not in self._fixed_roles and "definition" not in roles:
            # The description is the label only for lack of a better column.
            titles = [i for i in names if _TITLE_HEADING.fullmatch(profiles[i].words)]
            if titles and "description" in profiles[roles["label"][0]].words:
                roles["definition"], roles["label"] = roles["label"], titles[:1]
        if "label" not in roles and names:
            roles["label"] = [max(names, key=lambda i: score_label(profiles[i]))]
        if roles.keys() & {"parents", "children"}:
            return roles
        if "notation" not in roles and "id" not in self._fixed_roles:
            columns = [*self._list_unassigned(roles), *roles.get("id", ())]
            for column in columns:
                if self._has_tree_numbers(column, roles):
                    roles = _assign_role(roles, "notation", column)
                    break
        if "id" not in roles:
            ids = (i for i in self._list_unassigned(roles) if profiles[i].is_identifier)
            if columns := [
                i for i in ids if profiles[i].is_key(0.7) and not profiles[i].is_unrelated
            ]:
                roles["id"] = columns[:1]
        return roles

    def _has_tree_numbers(self, column: int, roles: ColumnsByRole) -> bool:
        """Whether the column gives positions, of which a concept can have several, as in MeSH."""
        profile = self._profiles[column]
        if re.search("tree ?(?:number|num|no|code)", profile.words):
            return True
        values = profile.filled_sample
        if "label" in roles and all(map(_MESH_TREE_NUMBER.fullmatch, values)):
            labels = self._profiles[roles["label"][0]]
            if len(labels.row_by_key) < len(labels.values) and any("." in v for v in values):
                return True
        return (
            # Codes that precede their titles identify them, so equal titles are different concepts.
            column > roles.get("label", [column])[0]
            and column not in roles.get("id", ())
            and all(map(_TREE_NUMBERS.fullmatch, values))
            and meets_threshold(("." in value for value in values), 0.3)
        )

    def _find_links(self, roles: ColumnsByRole, columns: Sequence[int]) -> list[ColumnLink]:
        profiles = self._profiles
        label = profiles[roles["label"][0]] if "label" in roles else None
        keys = [*roles.get("id", ()), *roles.get("label", ())]
        if "id" not in self._fixed_roles:
            others = (*self._list_unassigned(roles), *roles.get("synonyms", ()))
            keys += [index for index in others if profiles[index].is_key(0.7)]
        return find_links([profiles[i] for i in columns], [profiles[i] for i in keys], label)

    def _assign_key(self, roles: ColumnsByRole, link: ColumnLink) -> ColumnsByRole:
        """Return `roles` with the column that `link` refers to as the id."""
        key, name_headings = self._profiles.index(link.key), _list_name_headings(link.column)
        columns = [
            i for i in self._list_unassigned(roles) if self._profiles[i].words in name_headings
        ]
        if columns and link.role == "parents":
            roles = {"parent name": columns[:1]} | roles
        return roles if [key] == roles.get("label") else _assign_role(roles, "id", key)

    def _read_id_tiers(self, roles: ColumnsByRole) -> Iterator[ColumnsByRole]:
        """Read a table that has each row's id in the column of its level."""
        profiles = self._profiles
        if "id" in self._fixed_roles or not (columns := tiers.find_indented_ids(profiles)):
            return
        roles = {role: c for role, c in roles.items() if set(c).isdisjoint(columns)}
        ids = list(map("".join, zip(*(profiles[i].sample for i in columns), strict=True)))
        if id_columns := [i for i, profile in enumerate(profiles) if profile.sample == ids]:
            yield roles | {"id": id_columns[:1], "tiers": columns}
        elif self.get_code_parents(roles | {"id": columns}):
            yield roles | {"id": columns}

    def _read_links(self, roles: ColumnsByRole) -> Iterator[ColumnsByRole]:
        if "level" in self._fixed_roles:
            return
        # An inferred id could be the parent column, if that comes first.
        columns = self._list_unassigned(roles) + (
            [] if "id" in self._table.roles else roles.get("id", [])
        )
        for link in self._find_links(roles, columns):
            column = self._profiles.index(link.column)
            if not self._follows_from_codes(link, roles):
                yield self._assign_key(_assign_role(roles, link.role, column), link)
                if not link.column.has_link_name and _has_levels(link.column):
                    yield _assign_role(roles, "level", column)

    def _follows_from_codes(self, link: ColumnLink, roles: ColumnsByRole) -> bool:
        """Whether the ids are codes, and the column only gives an ancestor or a level of each."""
        if "id" not in roles or not (parent_by_code := self.get_code_parents(roles)):
            return False
        codes = self._profiles[roles["id"][0]].values
        row_by_code = {code: row for row, code in enumerate(codes)}
        parents = {row_by_code[c]: row_by_code[p] for c, p in parent_by_code.items() if p}
        pairs = set(zip(map(len, codes), link.column.values, strict=True))
        is_level = len(pairs) == len(dict(pairs)) and _has_levels(link.column)
        return is_level or are_ancestor_edges(link.edges, parents)

    def _read_codes(self, roles: ColumnsByRole) -> Iterator[ColumnsByRole]:
        if "level" in roles or ("id" in roles and self.get_code_parents(roles)):
            yield roles
            return
        for column in self._list_unassigned(roles):
            profile = self._profiles[column]
            if profile.is_identifier and profile.is_key() and not profile.is_unrelated:
                parent_by_code = self.get_code_parents(roles | {"id": [column]})
                if meets_threshold(parent_by_code.values()):
                    yield roles | {"notation" if "id" in roles else "id": [column]}

    def get_code_parents(self, roles: ColumnsByRole) -> dict[str, str | None]:
        """Return the parent of each code, which is cached for the reader."""
        key = tuple(roles["id"])
        if key not in self._code_parents:
            self._code_parents[key] = infer_code_parents(replace(self._table, roles=roles))
        return self._code_parents[key]

    def _read_paths(self, roles: ColumnsByRole) -> Iterator[ColumnsByRole]:
        unassigned_columns = [] if self._has_text_lines else self._list_unassigned(roles)
        for column in (*roles.get("label", ()), *unassigned_columns):
            values = self._profiles[column].values
            has_curies = all(map(_CURIE.fullmatch, self._profiles[column].filled_sample))
            if not has_curies and detect_path_syntax(values, is_fallback=True):
                yield _assign_role(roles, "path", column)
                return

    def _read_tiers(self, roles: ColumnsByRole) -> Iterator[ColumnsByRole]:
        named_label = self._table.roles.get("label", [])
        columns = sorted([*self._list_unassigned(roles), *roles.get("label", ())])
        columns = [column for column in columns if not self._profiles[column].is_unrelated]
        columns = tiers.find_tiers(self._profiles, columns)
        # After pairs of a code and a name, a description with its own code is the last tier.
        extended_columns = [*columns, *roles.get("definition", ())]
        if columns and tiers.find_tier_ids(self._profiles, extended_columns):
            columns = extended_columns
        if columns and set(named_label) <= set(columns):
            yield self._assign_tiers(columns, roles.get("id", []))

    def _assign_tiers(self, columns: list[int], id_columns: Sequence[int] = ()) -> ColumnsByRole:
        roles = {"tiers": columns} | tiers.find_tier_ids(self._profiles, columns)
        used_columns = {column for indices in roles.values() for column in indices}
        other_roles = self._table.roles | ({"id": list(id_columns)} if id_columns else {})
        if "label" in other_roles and "descr" in self._profiles[other_roles["label"][0]].words:
            other_roles["definition"] = other_roles.pop("label")
        if "tier ids" in roles:
            other_roles.pop("id", None)
        other_roles = {r: c for r, c in other_roles.items() if used_columns.isdisjoint(c)}
        return self._remove_ambiguous_ids(self._extend_tiers(other_roles | roles))

    def _remove_ambiguous_ids(self, roles: ColumnsByRole) -> ColumnsByRole:
        """If each tier numbers its concepts separately, keep at most the last tier's ids."""
        pairs = list(zip(roles.get("tier ids", ()), roles["tiers"], strict=False))
        if not pairs or tiers.are_ids_unique(self._profiles, pairs):
            return roles
        roles = {role: columns for role, columns in roles.items() if role != "tier ids"}
        has_leaf_ids = tiers.are_ids_unique(self._profiles, pairs[-1:])
        return {"id": [pairs[-1][0]]} | roles if has_leaf_ids else roles

    def _extend_tiers(self, roles: ColumnsByRole) -> ColumnsByRole:
        if "tiers" in self._fixed_roles:
            return roles
        if tiers.are_reversed([self._profiles[column] for column in roles["tiers"]]):
            roles = {role: c[::-1] if role.startswith("tier") else c for role, c in roles.items()}
        label = self._profiles[roles["label"][0]] if "label" in roles else None
        columns = tiers.extend_tiers(
            self._profiles, roles["tiers"], self._list_unassigned(roles), label
        )
        if columns == roles["tiers"]:
            return roles
        roles = {role: indices for role, indices in roles.items() if role != "tier ids"}
        return roles | {"tiers": columns} | tiers.find_tier_ids(self._profiles, columns)


def create_profiles(table: Table) -> list[ColumnProfile]:
    def read_cell(column: int, row_index: int) -> str:
        return table.get_cell(table.rows[row_index], column)

    return [
        ColumnProfile(heading, len(table.rows), partial(read_cell, column))
        for column, heading in enumerate(table.headings)
    ]


def _assign_role(roles: ColumnsByRole, role: str, column: int) -> ColumnsByRole:
    """Return `roles` in which `column` has `role`, and no other."""
    return {r: columns for r, columns in roles.items() if columns != [column]} | {role: [column]}


def _list_name_headings(profile: ColumnProfile) -> list[str]:
    """Return headings such as "superclass label", for the ids under "superclass"."""
    return [f"{profile.words.removesuffix(' id')} {word}" for word in ("label", "name")]


def _has_levels(profile: ColumnProfile) -> bool:
    """Whether the values start at their minimum and rise by one at most, as an outline's do."""
    if not all(value.isdecimal() and len(value) < 3 for value in profile.values):
        return False
    levels = list(map(int, profile.values))
    steps = [second - first for first, second in pairwise(levels)]
    return levels[0] == min(levels) < max(levels) <= _MAX_LEVEL and min(steps) < 0 < max(steps) == 1
