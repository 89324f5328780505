"""Propose the column roles of a taxonomy table from its headings."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from taxograft.formats.document import get_primary_subtag, group_by_key, meets_threshold
from taxograft.formats.profiles import normalize_words
from taxograft.formats.tabular.io import columns
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import ColumnsByRole, Table
from taxograft.formats.tabular.path_syntax import PathSyntax
from taxograft.taxonomy import normalize_label

CONFIGURABLE_ROLES = (
    *("id", "label", "parents", "synonyms", "definition", "retired"),
    *("tiers", "path", "level", "children", "notation", "references", "contributor"),
)
"""The roles that `--column` accepts."""

_TAXONOMY_HEADINGS = {
    "path": "path, full path, category path, full name, breadcrumb, hierarchy, product type, "
    "product category, google product category, taxonomy",
    "level": "level, depth",
    "children": "children, narrower, narrower terms, nt",
    **columns.ATTRIBUTION_HEADINGS,
}
# These are recognized only in a header that already has at least two roles.
_SECONDARY_HEADINGS = {"parent name": "parent name, parent label, parent title", "status": "status"}
_ID_WORDS = ("id", "code", "key", "no", "number")
_LABEL_WORDS = ("name", "title", "label", "description")
_ID_PATTERN, _LABEL_PATTERN = "|".join(_ID_WORDS), "|".join(_LABEL_WORDS)
_NUMBERED_TIER = re.compile(
    r"(?:\w+ )?(?:tier|level|lvl|lv|l|cat|category|sub ?category|layer) ?(\d\d?)"
    rf"(?: (?:category|{_LABEL_PATTERN})| ({_ID_PATTERN}))?"
)
# Rank names, each with optional "sub" prefixes. They are tiers if a header has several of them.
_NAMED_TIER = re.compile(
    r"((?:sub ?)*(?:main |top )?(?:category|department|sector|industry group|industry|segment|"
    r"section|division|group|domain|kingdom|phylum|class|order|family|genus|species|commodity|"
    rf"brick|topic|theme|type))(?: (?:{_LABEL_PATTERN})| ({_ID_PATTERN}))?"
)
_TAG_BY_LANGUAGE_NAME = {
    **{"english": "en", "german": "de", "french": "fr", "spanish": "es", "italian": "it"},
    **{"dutch": "nl", "portuguese": "pt", "polish": "pl", "swedish": "sv", "finnish": "fi"},
    **{"russian": "ru", "chinese": "zh", "japanese": "ja", "arabic": "ar", "danish": "da"},
}
# "id" and "no" are language codes too, but rarely in a heading.
_LOCALIZED_HEADING = re.compile(
    r"(.{2,60}?)[ _@.:-]*[ _@.:(\[-](?!(?:id|no|nr)\W*$)"
    r"([a-z]{2}(?:[_-][a-z]{2,4}| [a-z]{2})?)[)\]]?",
    re.I,
)


def detect_taxonomy_roles(headings: Sequence[str], overrides: Mapping[str, str]) -> ColumnsByRole:
    """Return the column indices by role, or {} if `headings` cannot be a taxonomy's header.

    `overrides` maps roles to the headings that the user passed with `--column`.
    """
    roles = match_overrides(headings, overrides)
    roles = {} if roles is None else complete_roles(headings, roles)
    return roles if roles.keys() & {"label", "tiers", "path"} else {}


def match_overrides(
    headings: Sequence[str], overrides: Mapping[str, str], allows_numbers: bool = False
) -> ColumnsByRole | None:
    """Return the columns that `overrides` name, or None if one of them does not exist."""
    numbers = {str(i + 1): [i] for i in range(len(headings)) if allows_numbers}
    roles: ColumnsByRole = {}
    for role, value in overrides.items():
        is_single = value in headings or role not in columns.MULTI_COLUMN_ROLES
        matches = [
            columns.match_columns(headings, {role: name}).get(role) or numbers.get(name.strip())
            for name in ([value] if is_single else value.split(","))
        ]
        if not all(matches):
            return None
        roles[role] = [indices[0] for indices in matches if indices]
    return roles


def localize_headings(
    headings: Sequence[str], language: str | None, kept_headings: Collection[str] = ()
) -> list[str]:
    """Return `headings` with the tag removed from the best of "name_de", "name_en" and so on."""
    headings = _normalize_language_names(headings, kept_headings)
    matches = [None if h in kept_headings else _LOCALIZED_HEADING.fullmatch(h) for h in headings]
    tags_by_name = group_by_key(
        (match[1], (re.sub("[_ ]", "-", match[2].lower()), column))
        for column, match in enumerate(matches)
        if match and columns.detect_roles([match[1]]).keys() & {"label", "synonyms", "definition"}
    )
    result, preferred_tag = list(headings), (language or "en").lower().replace("_", "-")
    untagged_roles = columns.detect_roles(
        ["" if m else h for h, m in zip(headings, matches, strict=True)]
    )
    for name, tags in tags_by_name.items():
        subtags = [get_primary_subtag(tag) for tag, _ in tags]
        matching = [column for tag, column in tags if tag == preferred_tag] or [
            column
            for (_, column), subtag in zip(tags, subtags, strict=True)
            if subtag == get_primary_subtag(preferred_tag)
        ]
        (role,) = columns.detect_roles([name])
        if role in untagged_roles and not (language and matching):
            continue
        for column in (*untagged_roles.get(role, ()), *(column for _, column in tags)):
            result[column] = ""
        result[matching[0] if matching else tags[0][1]] = name
    return result


def _normalize_language_names(headings: Sequence[str], kept_headings: Collection[str]) -> list[str]:
    """Rewrite "Name English" as "name en", and the heading "en" of a label column as "label en"."""
    result, has_label = list(headings), "label" in columns.detect_roles(headings)
    tags = _TAG_BY_LANGUAGE_NAME.values()
    for column, heading in enumerate(headings):
        words = [_TAG_BY_LANGUAGE_NAME.get(word, word) for word in normalize_words(heading).split()]
        if heading in kept_headings or not words:
            continue
        if words[-1] not in tags:
            words = [*words[1:], words[0]]
        is_known = columns.detect_roles([" ".join(words[:-1])]) if words[1:] else not has_label
        if words[-1] in tags and is_known:
            result[column] = " ".join(words if words[1:] else ["label", *words])
    return result


def complete_roles(headings: Sequence[str], overrides: ColumnsByRole) -> ColumnsByRole:
    """Return `overrides` and the roles of the other known headings."""
    roles = dict(overrides)
    unassigned = _mask_assigned_headings(headings, roles)
    if overrides.keys().isdisjoint(["tiers", "parents", "path", "notation"]):
        roles = _detect_tier_roles(unassigned) | roles
        unassigned = _mask_assigned_headings(headings, roles)
    roles = (
        columns.match_columns(unassigned, _TAXONOMY_HEADINGS)
        | columns.detect_roles(unassigned)
        | roles
    )
    if overrides.keys() & {"tiers", "path", "notation"} and "parents" not in overrides:
        roles.pop("parents", None)
    if "parents" in overrides and "path" not in overrides:
        roles.pop("path", None)
    if len(roles) > 1:
        roles |= columns.match_columns(
            _mask_assigned_headings(headings, roles), _SECONDARY_HEADINGS
        )
    if roles.keys().isdisjoint(["tiers", "path"]):
        roles = _add_roles_by_last_word(_mask_assigned_headings(headings, roles), roles)
    return roles


def refine_roles(
    table: Table, detect_syntax: Callable[..., PathSyntax | None]
) -> tuple[Table, PathSyntax | None]:
    """Return the table with its roles corrected to match its content, and its path syntax."""
    roles, rows = dict(table.roles), table.rows
    syntax = (
        detect_syntax(table.read_values("path", rows), is_path_column=True)
        if "path" in roles
        else None
    )
    if syntax and "parents" in roles:  # The column may contain paths of ids, or URLs.
        has_label_paths = meets_threshold(
            table.get_value(row, "path").endswith(table.get_value(row, "label")) for row in rows
        )
        syntax = syntax if has_label_paths else None
    if not syntax:
        roles.pop("path", None)
    if "level" in roles and not meets_threshold(table.parse_level(row) is not None for row in rows):
        del roles["level"]
    if "label" in roles and roles.keys().isdisjoint(["parents", "tiers", "level", "path"]):
        if syntax := detect_syntax(table.read_values("label", rows), is_path_column=False):
            roles["path"] = roles.pop("label")
    elif "tiers" in roles and "parents" in roles and "label" in roles:
        labels = {normalize_label(table.get_value(row, "label")) for row in rows}
        root_labels = filter(
            None, (normalize_label(table.get_cell(row, roles["tiers"][0])) for row in rows)
        )
        if not meets_threshold(label in labels for label in root_labels):
            del roles["tiers"]
    elif "tiers" in roles and roles.keys() & {"label", "definition"} and "id" not in roles:
        cells = (table.get_cell(row, column) for row in rows for column in roles["tiers"][1:])
        if meets_threshold((re.fullmatch(r"\w?[\d.-]+", cell) for cell in cells if cell), 0.9):
            # There is one column of codes per level, and a single column of labels.
            roles["id"] = roles.pop("tiers")
            roles["label"] = roles.get("label") or roles.pop("definition")
            rows = [_clear_ancestor_codes(table, row, roles["id"]) for row in rows]
    return replace(table, roles=roles, rows=rows), syntax


def _clear_ancestor_codes(table: Table, row: TableRow, code_columns: list[int]) -> TableRow:
    """Return the row with only its last non-empty code."""
    ancestor_columns = [column for column in code_columns if table.get_cell(row, column)][:-1]
    cells = ["" if column in ancestor_columns else cell for column, cell in enumerate(row.cells)]
    return row._replace(cells=cells)


def _detect_tier_roles(headings: Sequence[str]) -> ColumnsByRole:
    """Return the "tiers" columns, and the "tier ids" columns if every tier has one."""
    normalized = [normalize_words(heading) for heading in headings]

    def is_id_column(column: int) -> bool:
        return normalized[column].split()[-1] in _ID_WORDS

    for pattern in (_NUMBERED_TIER, _NAMED_TIER):
        is_numbered = pattern is _NUMBERED_TIER
        columns_by_tier: dict[str, list[int]] = {}
        for column, heading in enumerate(normalized):
            if match := pattern.fullmatch(heading):
                columns_by_tier.setdefault(match[1], []).append(column)
        tiers = sorted(columns_by_tier, key=int) if is_numbered else list(columns_by_tier)
        label_columns, id_columns = [], []
        for tier in tiers:
            # The label column sorts last. Next to "Family Title", "Family" contains the code.
            indices = sorted(
                columns_by_tier[tier], key=lambda i: (not is_id_column(i), len(normalized[i]))
            )
            if not is_id_column(indices[-1]):
                label_columns.append(indices[-1])
                if len(indices) > 1:
                    id_columns.append(indices[0])
        has_category = is_numbered and label_columns and "category" in normalized
        if (
            has_category
            and tiers[0] != "0"
            and all(normalized[column].startswith("sub") for column in label_columns)
        ):
            label_columns.insert(0, normalized.index("category"))
        # Next to a parent column, "type" and "group" are more likely attributes than tiers.
        if len(label_columns) > 1 and (
            is_numbered or "parents" not in columns.detect_roles(headings)
        ):
            has_ids = len(id_columns) == len(label_columns)
            return {"tiers": label_columns} | ({"tier ids": id_columns} if has_ids else {})
    return {}


def _add_roles_by_last_word(headings: Sequence[str], roles: ColumnsByRole) -> ColumnsByRole:
    """Return `roles` extended by headings such as "2022 NAICS Code" and "2022 NAICS Title"."""
    tokenized = list(enumerate(normalize_words(heading).split() for heading in headings))
    last_words = [(i, words[-1]) for i, words in tokenized if words and "parent" not in words]
    parent_columns = [
        i for i, words in tokenized if "parent" in words and words[-1] in ("id", "code")
    ]
    candidates = {
        "parents": parent_columns[:1],
        "id": [i for i, word in last_words if re.fullmatch(r"\w*codes?|id", word)][:1],
    }
    if "id" in roles or candidates["id"]:
        label_columns = [i for i, word in last_words if word.removesuffix("s") in _LABEL_WORDS]
        candidates["label"] = label_columns[:1] or roles.get("definition", [])
    roles = {role: indices for role, indices in candidates.items() if indices} | roles
    if "label" in roles and roles["label"] == roles.get("definition"):
        del roles["definition"]
    return roles


def _mask_assigned_headings(headings: Sequence[str], roles: ColumnsByRole) -> list[str]:
    role_columns = {column for indices in roles.values() for column in indices}
    return ["" if column in role_columns else heading for column, heading in enumerate(headings)]
