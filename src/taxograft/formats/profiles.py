"""Classify the values of a table's columns or of records' keys, and find references among them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from taxograft.formats.derived_fields import select_samples
from taxograft.formats.document import meets_threshold
from taxograft.formats.references import NO_PARENT_MARKERS

IDENTIFIER = re.compile(r"(?=\S*\d)\S+|<?(?:https?://|urn:)\S+")

_PARENT_NAME = re.compile(r"parent|broader|super|above|upper|under|hyper|belongs|father|sub ?class")
_CHILD_NAME = re.compile("child|narrower|hypo")
# The values of such a column may be ids by coincidence, or state another relation.
_UNRELATED_NAME = re.compile(
    r"\b(?:sort\w*|order|position|pos|seq\w*|index|rank|weight|priority|count|total|level|depth|"
    r"size|price|quantity|qty|version|status|active|enabled|visible|lang\w*|locale|lft|rgt|left|"
    r"right|related|see|same|equivalent|replace\w*|successor|next|prev\w*|old|opposite)\b"
)
_KEYWORDS = {
    *("yes", "no", "true", "false", "no rank", "clade", "domain", "superkingdom", "kingdom"),
    *("phylum", "class", "order", "family", "subfamily", "tribe", "genus", "species", "subspecies"),
}
_MIN_LINKED_FRACTION = 0.3
_MIN_RESOLVED_FRACTION = 0.8


class ColumnProfile:
    """The values of one column. Its type comes from a sample, so most are never read in full."""

    def __init__(self, name: str, row_count: int, read_value: Callable[[int], str]) -> None:
        self.name, self.words = name, normalize_words(name)
        self._indices, self._read_value = range(row_count), read_value
        self.sample = list(map(read_value, select_samples(self._indices)))
        self.filled_sample = list(filter(None, self.sample))

    @cached_property
    def values(self) -> list[str]:
        return list(map(self._read_value, self._indices))

    @cached_property
    def row_by_key(self) -> dict[str, int]:
        """The index of a row for each normalized value."""
        return {_normalize_key(value): row for row, value in enumerate(self.values) if value}

    @cached_property
    def is_identifier(self) -> bool:
        return meets_threshold(map(IDENTIFIER.fullmatch, self.filled_sample), 0.6)

    @cached_property
    def is_name(self) -> bool:
        """Whether the values are names, rather than identifiers, sentences, flags or ranks."""
        values = self.filled_sample
        return (
            not self.is_identifier
            and meets_threshold(re.search(r"[^\W\d]", value) for value in values)
            and not meets_threshold(v.endswith(".") or v.count(" ") > 11 for v in values)
            and not meets_threshold((value.casefold() in _KEYWORDS for value in values), 0.7)
        )

    @cached_property
    def is_counter(self) -> bool:
        """Whether the values are all numbers from 0 or 1 up, as ratings and sort positions are."""
        numbers = set(self.values) - {"", "0"}
        return numbers == set(map(str, range(1, len(numbers) + 1)))

    @property
    def is_unrelated(self) -> bool:
        """Whether the name says that the column does not encode the hierarchy."""
        return bool(_UNRELATED_NAME.search(self.words)) and not self.has_link_name

    @property
    def has_link_name(self) -> bool:
        return bool(_PARENT_NAME.search(self.words) or _CHILD_NAME.search(self.words))

    def is_key(self, min_distinct_fraction: float = 0.95) -> bool:
        """Whether nearly every row has a value, and enough of the sampled values differ."""
        values = self.filled_sample
        return meets_threshold(self.sample, 0.8) and (
            len(set(values)) >= min_distinct_fraction * len(values)
        )


class ColumnLink(NamedTuple):
    """A column whose values identify other rows by their value in the column `key`."""

    column: ColumnProfile
    key: ColumnProfile
    role: str
    """Either "parents" or "children"."""
    edges: frozenset[tuple[int, int]]
    """The (child, parent) pairs of row indices."""


def normalize_words(heading: str) -> str:
    """Return the lower-case words, separated by spaces: "ParentID" becomes "parent id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\d)(?=[A-Za-z])", " ", heading[:100])
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def score_label(profile: ColumnProfile) -> tuple[bool, bool, bool]:
    """Rank the candidates for the label. Slugs and letter codes are more likely the id."""
    text = "".join(profile.filled_sample)
    is_slug = " " not in text and (text.islower() or text.isupper())
    return profile.is_key(0.9), not is_slug, profile.words.endswith(("name", "title", "label"))


def find_links(
    columns: Sequence[ColumnProfile], keys: Sequence[ColumnProfile], label: ColumnProfile | None
) -> list[ColumnLink]:
    """Return the distinct hierarchies that `columns` state. More than one is an ambiguity.

    `keys` are the columns that could be referenced, in order of preference.
    """
    links: list[ColumnLink] = []
    for column in columns:
        if not column.is_unrelated and len(set(column.filled_sample)) + column.has_link_name > 1:
            candidates = (_match_key(column, key, label) for key in keys if key is not column)
            links += sorted(filter(None, candidates), key=_score_link, reverse=True)[:1]
    # Of two columns that contain each other's values, the one with more distinct values is the key.
    pairs = {(link.key, link.column) for link in links}
    links = [
        link
        for link in links
        if (link.column, link.key) not in pairs
        or len(link.key.row_by_key) >= len(link.column.row_by_key)
    ]
    named_links = [link for link in links if link.column.has_link_name]
    links = named_links or [link for link in links if not link.column.is_counter] or links
    # A column that repeats the parent, or names another ancestor, adds no hierarchy.
    distinct_links: list[ColumnLink] = []
    for link in sorted(links, key=lambda link: -len({parent for _, parent in link.edges})):
        if not any(are_ancestor_edges(link.edges, dict(other.edges)) for other in distinct_links):
            distinct_links.append(link)
    return distinct_links


def are_ancestor_edges(edges: Collection[tuple[int, int]], parent_by_row: dict[int, int]) -> bool:
    """Whether 90% of `edges` lead to an ancestor according to `parent_by_row`."""
    return meets_threshold(
        (parent in _list_ancestors(row, parent_by_row) for row, parent in _sample_edges(edges)), 0.9
    )


def _score_link(link: ColumnLink) -> tuple[int, bool]:
    """Of keys that give as many edges, prefer one that is spelled exactly as the references are."""
    return len(link.edges), not set(link.column.filled_sample).isdisjoint(link.key.values)


def _sample_edges(edges: Collection[tuple[int, int]]) -> Sequence[tuple[int, int]]:
    return select_samples(sorted(edges))


def _list_ancestors(row: int, parent_by_row: dict[int, int]) -> set[int]:
    ancestors = set()
    while (row := parent_by_row.get(row, -1)) >= 0 and row not in ancestors:
        ancestors.add(row)
    return ancestors


def _match_key(
    column: ColumnProfile, key: ColumnProfile, label: ColumnProfile | None
) -> ColumnLink | None:
    def find_row(item: str) -> int | None:
        item = _normalize_key(item)
        if item in key.row_by_key:
            return key.row_by_key[item]
        return label.row_by_key.get(item) if label and label is not column else None

    def split_items(value: str) -> list[str]:
        items = [value] if find_row(value) is not None else re.split("[|;,]", value)
        return [i for i in items if find_row(i) is not None or not _is_root_marker(i)]

    sample_items = [item for value in column.filled_sample for item in split_items(value)]
    unknown_counts = Counter(item for item in sample_items if find_row(item) is None)
    # The parent of the top level often has no row.
    outside_count = max(unknown_counts.values(), default=0)
    resolved_count = len(sample_items) - unknown_counts.total()
    min_fraction = 0.5 if column.has_link_name else _MIN_RESOLVED_FRACTION
    if resolved_count < max(min_fraction * (len(sample_items) - outside_count), 1) or not any(
        _normalize_key(item) in key.row_by_key for item in sample_items
    ):
        return None
    own_rows = [
        key.row_by_key.get(_normalize_key(value), row) for row, value in enumerate(key.values)
    ]
    edges = {
        (row, target)
        for row, value in zip(own_rows, column.values, strict=True)
        for target in map(find_row, split_items(value))
        if target is not None and target != row
    }
    has_child_lists = len({row for row, _ in edges}) < len({target for _, target in edges})
    is_children = _CHILD_NAME.search(column.words) if column.has_link_name else has_child_lists
    if is_children:
        edges = {(target, row) for row, target in edges}
    parent_by_row = dict(edges)
    is_coincidence = not column.has_link_name and (
        len(parent_by_row) < _MIN_LINKED_FRACTION * len(key.row_by_key)
        or len(set(parent_by_row.values())) < 2  # A flag has one value, which may be an id.
        or (column.is_counter and {"", "0"}.isdisjoint(column.values))
    )
    if (
        not edges
        or is_coincidence
        or meets_threshold(
            (row in _list_ancestors(row, parent_by_row) for row, _ in _sample_edges(edges)), 0.2
        )
    ):
        return None
    return ColumnLink(column, key, "children" if is_children else "parents", frozenset(edges))


def _normalize_key(value: str) -> str:
    """Ignore case, quotes around a label, and the ".0" that a data frame appends to a number."""
    return value.strip(" '").casefold().removesuffix(".0")


def _is_root_marker(item: str) -> bool:
    return not item.strip() or _normalize_key(item) in NO_PARENT_MARKERS
