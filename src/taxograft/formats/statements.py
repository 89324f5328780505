"""Statements about a concept beyond its parents: translations, relations, examples and so on."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeAlias

from taxograft.formats import iris
from taxograft.formats.text.source import SourceFile

_DATE_NAMES = "creation_date, created, date created, created on, date"
# Each entry lists the names that one property has in different vocabularies.
_EQUIVALENT_NAMES = (
    "xref, dbxref, hasDbXref, cross-reference, database cross reference",
    "example, example of usage, IAO:0000112",
    "part_of, BFO:0000050, isPartOf, holo_part",
    "has_part, BFO:0000051, mero_part",
    "develops_from, RO:0002202",
    "related, related term, related concept, RT",
    "subset, inSubset",
    _DATE_NAMES,
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d(?::\d\d)?[.\d]*(Z|[+-][\d:]+)?)?")
# Most ontologies date only the entries that were added after they started to.
_MIN_DATED_FRACTION = 0.1


class ValueKind(Enum):
    TEXT = auto()
    CONCEPT = auto()
    """The id of a concept, which may be in another vocabulary."""
    RESOURCE = auto()
    """The id of anything else, such as a subset or a web page."""


@dataclass(frozen=True)
class Property:
    """A property that the concepts of one file can have."""

    key: str
    """The format's name for it: a tag, an IRI, a heading or a record's key."""
    names: Sequence[str] = field(default=(), compare=False)
    """The other headings that refer to it. The first is the one that an export writes."""
    role: str = ""
    """"label", "synonyms", "definition" or "references" if it holds that field of a concept."""
    kind: ValueKind = ValueKind.TEXT
    is_single: bool = False
    """Whether a concept has at most one value in each language."""
    is_localized: bool = False
    """Whether a value can have a language tag."""
    has_qualifiers: bool = False
    """Whether a synonym can have a scope, a type and references."""
    iri: str = ""
    """Its IRI in an export, if it has one."""
    is_restriction: bool = False
    """Whether a value is an OWL existential restriction rather than an annotation."""
    datatype: str = ""
    default_tag: str = ""
    """The language tag of a value in the file's own language."""
    inverse_key: str = ""
    """The property that the file states in the opposite direction, if it usually does."""
    is_virtual: bool = False
    """Whether the file states only the inverse."""
    values: Sequence[str] = field(default=(), compare=False, repr=False)
    """Its values in the file, if it is known to be in use."""

    @cached_property
    def latest_date(self) -> str:
        """The latest of `values` that is an ISO date, or ""."""
        return max(filter(_ISO_DATE.fullmatch, self.values), default="")

    @property
    def heading(self) -> str:
        return self.role or next(iter(self.names), self.key)


class Statement(NamedTuple):
    property: Property
    value: str
    language: str = ""
    """The language tag, or "" for the file's own language."""
    scope: str = ""
    """For a synonym: "narrow", "broad", "related", or "" if it is exact."""
    synonym_type: str = ""
    references: tuple[str, ...] = ()
    """The sources of a synonym."""

    def format_heading(self) -> str:
        return self.property.heading + f"@{self.language}" * bool(self.language)

    def has_qualifiers(self) -> bool:
        return bool(self.scope or self.synonym_type or self.references)

    def implies(self, other: "Statement") -> bool:
        """Whether this statement has the value and all the qualifiers of `other`."""
        return (
            self.value == other.value
            and other.scope in ("", self.scope)
            and other.synonym_type in ("", self.synonym_type)
            and set(other.references) <= set(self.references)
        )


StatementsById: TypeAlias = Mapping[str, Sequence[Statement]]


class StatementStore:
    """Reads and writes the statements of one document. This base class has no properties."""

    language = "en"
    """The primary subtag of the file's own language. A file without tags is taken as English."""

    def list_properties(self) -> Iterable[Property]:
        return ()

    def list_statements(self, id: str, property: Property, language: str) -> Sequence[Statement]:
        """Return what the file states about the concept `id`, which it may not contain yet."""
        return ()

    def add_statements(self, statements: StatementsById) -> SourceFile:
        raise NotImplementedError

    def normalize_language(self, tag: str) -> str:
        """Return "" if `tag` is the file's own language, or else the tag as the file writes it."""
        return "" if tag.partition("-")[0] == self.language else tag

    def parse_value(self, property: Property, text: str) -> str:
        """Return the value to write for `text`, which names no concept.

        Raise `ValueError` with the reason if the file cannot have that value.
        """
        if property.kind is ValueKind.CONCEPT:
            raise ValueError("no concept or accepted row has that id, label or path")
        return text

    def parse_synonym_type(self, text: str) -> str:
        """Return the id of a synonym type, or raise `ValueError`."""
        raise NotImplementedError

    def find_conflict(self, id: str, statement: Statement) -> str:
        """Return why `statement` must be left out of the existing concept `id`, or ""."""
        return ""

    def derive_statements(self, id: str) -> Iterable[Statement]:
        """Return the statements that the file's conventions give every new concept."""
        return ()

    @cached_property
    def properties(self) -> list[Property]:
        """The properties, most used first, so that the common one of two namesakes is found."""
        return sorted(self.list_properties(), key=lambda property: -len(property.values))

    def find_property(self, name: str) -> Property | None:
        """Return the property that has this name, or else an equivalent one."""
        key = _compute_name_key(name)
        key_groups = (_list_name_keys(names) for names in _EQUIVALENT_NAMES)
        keys = [key, *next((group for group in key_groups if key in group), ())]
        return next(filter(None, map(self._properties_by_name.get, keys)), None)

    def find_role_property(self, role: str) -> Property | None:
        return next((property for property in self.properties if property.role == role), None)

    def derive_creation_date(self, concept_count: int) -> list[Statement]:
        """Return today's date as a statement of the property that has the file's latest date."""
        date_keys = _list_name_keys(_DATE_NAMES)
        properties = [
            property
            for property in self.properties
            if any(_compute_name_key(name) in date_keys for name in property.names)
            if property.latest_date
        ]
        dated_count = sum(len(property.values) for property in properties)
        if not dated_count or dated_count < _MIN_DATED_FRACTION * concept_count:
            return []
        property = max(properties, key=lambda property: property.latest_date)
        # A time of day would make the saved file differ from the diff that was previewed.
        return [Statement(property, format_date(property, datetime.now(UTC).date().isoformat()))]

    @cached_property
    def _properties_by_name(self) -> dict[str, Property]:
        return {
            _compute_name_key(name): property
            for property in reversed(self.properties)
            for name in (*property.names, *[property.key] * (not property.role))
        }


def format_date(property: Property, text: str) -> str:
    """Return an ISO date with the precision of the property's latest date. Other text is kept."""
    example = _ISO_DATE.fullmatch(property.latest_date)
    if not example or not (match := _ISO_DATE.fullmatch(text)):
        return text
    if not example[1]:
        return text[:10]
    if match[2]:
        return text[:10] + example[1] + text[11:]
    time = f"{text[11:]}:00"[:8] if match[1] else "00:00:00"
    return f"{text[:10]}{example[1]}{time}{'Z' * bool(example[2])}"


def select_choice(text: str, names_by_id: Mapping[str, Iterable[str]]) -> str:
    """Return the id that is `text` or has it as a name, or raise `ValueError`."""
    key = iris.normalize_relation_name(text)
    for id, names in names_by_id.items():
        if key in map(iris.normalize_relation_name, (id, *names)):
            return id
    choices = ", ".join(sorted(map(iris.get_local_name, names_by_id))[:20])
    raise ValueError(f"the file declares {f'only {choices}' if choices else 'none'}")


@lru_cache
def _list_name_keys(names: str) -> list[str]:
    return list(map(_compute_name_key, names.split(", ")))


@lru_cache(1024)
def _compute_name_key(name: str) -> str:
    return iris.normalize_relation_name(name).removesuffix("s")
