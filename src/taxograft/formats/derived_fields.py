"""Infer the fields whose values follow from a concept's position: parent names, paths, levels."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

from taxograft.formats.document import (
    PATH_SEPARATOR,
    collapse_whitespace,
    find_most_common,
    meets_threshold,
)
from taxograft.taxonomy import Concept

T = TypeVar("T")

MAX_SAMPLE_COUNT = 300
MAX_TIER_COUNT = 8

_LEVEL_FIELD = re.compile("level|lvl|depth|tier", re.I)
_PATH_FIELD = re.compile("path|ancest|breadcrumb|lineage|hierarchy|full|qualified", re.I)
_PARENT_FIELD = re.compile("parent|broader", re.I)
PARENT_LABEL_FIELD = re.compile(r"(?:parent|broader)[\W_]?(?:name|label|title)", re.I)


class PathSegment(NamedTuple):
    id: str
    label: str


class ConceptPosition(NamedTuple):
    path: tuple[PathSegment, ...]
    """The path from a root to the concept, inclusive."""
    parents: tuple[PathSegment, ...]

    @classmethod
    def from_path(cls, path: tuple[PathSegment, ...]) -> "ConceptPosition":
        return cls(path, path[-2:-1])

    @classmethod
    def from_graph(
        cls, concepts: Mapping[str, Concept], segment: PathSegment, parent_ids: Sequence[str]
    ) -> "ConceptPosition":
        """Build the position whose path follows the first parent of each concept."""
        parents = tuple(PathSegment(id, concepts[id].label) for id in parent_ids if id in concepts)
        path = [segment, *parents[:1]]
        while parents and (next_ids := concepts[path[-1].id].parents):
            path.append(PathSegment(next_ids[0], concepts[next_ids[0]].label))
        return cls(tuple(reversed(path)), parents)

    @classmethod
    def from_id(cls, concepts: Mapping[str, Concept], id: str) -> "ConceptPosition":
        return cls.from_graph(concepts, PathSegment(id, concepts[id].label), concepts[id].parents)


FieldValue: TypeAlias = str | tuple[str, ...]
DerivationRule: TypeAlias = Callable[[ConceptPosition], FieldValue]
FieldSample: TypeAlias = tuple[ConceptPosition, FieldValue]
FieldReaders: TypeAlias = Mapping[str, Callable[[str], str]]
"""Maps each field name to a function that returns the field's value for a concept id."""
_SegmentFormatter: TypeAlias = Callable[[PathSegment], str]

_FORMATTERS: tuple[_SegmentFormatter, ...] = (
    lambda segment: collapse_whitespace(segment.label),
    lambda segment: segment.id,
    lambda segment: "-".join(re.findall(r"\w+", segment.label.lower())),
)


def select_samples(items: Sequence[T]) -> Sequence[T]:
    """Return about `MAX_SAMPLE_COUNT` evenly spaced items."""
    return items[:: len(items) // MAX_SAMPLE_COUNT + 1]


def infer_derivation_rule(
    field_name: str, samples: Sequence[FieldSample], readers: FieldReaders
) -> DerivationRule | None:
    """Return the rule that reproduces the field's non-empty values, if there is one."""
    non_empty_samples = [(position, value) for position, value in samples if value]
    if not non_empty_samples and not any(position.parents for position, _ in samples):
        # All samples are roots with empty values, so the rule is inferred from `field_name`.
        is_label = PARENT_LABEL_FIELD.fullmatch(field_name)
        return partial(_format_parents, _FORMATTERS[0], False, "") if is_label else None
    has_hierarchy_name = _PATH_FIELD.search(field_name) or _PARENT_FIELD.search(field_name)
    rules = _generate_rules(field_name, samples, readers) if non_empty_samples else ()
    for rule, min_depth in rules:
        matches = [
            _normalize_value(rule(position)) == _normalize_value(value)
            for position, value in non_empty_samples
            if len(position.path) > min_depth
        ]
        # A field that is named for the hierarchy may have some outdated values.
        min_fraction = 0.6 if has_hierarchy_name and min_depth else 0.9
        if meets_threshold(matches, min_fraction) and (has_hierarchy_name or len(matches) > 1):
            return rule
    return None


def _generate_rules(
    field_name: str, samples: Sequence[FieldSample], readers: FieldReaders
) -> Iterator[tuple[DerivationRule, int]]:
    """Yield candidates in order of priority, each with the minimum depth at which it is tested."""
    is_list = meets_threshold(isinstance(value, tuple) for _, value in samples if value)
    is_path = bool(_PATH_FIELD.search(field_name))
    if _LEVEL_FIELD.search(field_name):
        numeric_samples = ((p, v) for p, v in samples if re.fullmatch(r"\d{1,4}", str(v)))
        offset = find_most_common(
            (int(str(value)) - len(p.path) for p, value in numeric_samples), 0
        )
        yield (lambda position: str(len(position.path) + offset)), 0
    root_value = find_most_common(
        (value for p, value in samples if not p.parents), () if is_list else ""
    )
    # A field such as parent_slug copies the parent's field of the remaining name.
    copied_name = _normalize_name(_PARENT_FIELD.sub("", field_name))
    for name, read_value in readers.items() if _PARENT_FIELD.search(field_name) else ():
        if _normalize_name(name) == copied_name:
            yield partial(_format_parents, partial(_read_field, read_value), is_list, root_value), 1
    for formatter in _FORMATTERS:
        parent_rule = partial(_format_parents, formatter, is_list, root_value)
        if not is_path:
            yield parent_rule, 1
        for stop in (None, -1):
            if is_list:
                yield partial(_format_list, formatter, stop), 1
            elif affixes := _infer_affixes(formatter, stop, samples, is_path):
                yield partial(_format_path, formatter, stop, affixes, root_value), 1
        if is_path:
            yield parent_rule, 1
        for index in range(0 if is_list else MAX_TIER_COUNT):
            includes_self = meets_threshold(
                value for p, value in samples if len(p.path) == index + 1
            )
            yield partial(_format_tier, formatter, index, includes_self), index + 1


def _infer_affixes(
    formatter: _SegmentFormatter, stop: int | None, samples: Sequence[FieldSample], is_path: bool
) -> tuple[str, str, str] | None:
    """Return the most common prefix, separator and suffix of the paths."""
    affixes = []
    for position, value in samples:
        names = _format_list(formatter, stop, position)
        if isinstance(value, str) and len(names) > 1 and names[-1] in value:
            first, second, *others = map(re.escape, names)
            tail = "".join(rf"(?:\2){name}" for name in others)
            if match := re.fullmatch(rf"(.*?){first}(\W+?|_+){second}{tail}(\W*)", value):
                affixes.append((match[1], match[2], match[3]))
    if affixes:
        return find_most_common(affixes, affixes[0])
    return ("", PATH_SEPARATOR, "") if is_path else None


def _format_parents(
    formatter: _SegmentFormatter, is_list: bool, root_value: FieldValue, position: ConceptPosition
) -> FieldValue:
    names = tuple(map(formatter, position.parents))
    return (names if is_list or len(names) > 1 else names[0]) if names else root_value


def _format_list(
    formatter: _SegmentFormatter, stop: int | None, position: ConceptPosition
) -> tuple[str, ...]:
    return tuple(map(formatter, position.path[:stop]))


def _format_path(
    formatter: _SegmentFormatter,
    stop: int | None,
    affixes: tuple[str, str, str],
    root_value: FieldValue,
    position: ConceptPosition,
) -> FieldValue:
    names, (prefix, separator, suffix) = _format_list(formatter, stop, position), affixes
    return prefix + separator.join(names) + suffix if names else root_value


def _format_tier(
    formatter: _SegmentFormatter, index: int, includes_self: bool, position: ConceptPosition
) -> str:
    path = position.path if includes_self else position.path[:-1]
    return formatter(path[index]) if index < len(path) else ""


def _read_field(read_value: Callable[[str], str], segment: PathSegment) -> str:
    return read_value(segment.id)


def _normalize_name(field_name: str) -> str:
    return re.sub(r"[\W_]", "", field_name).casefold()


def _normalize_value(value: FieldValue) -> FieldValue:
    return collapse_whitespace(value) if isinstance(value, str) else value
