"""The record types that every layer shares."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Concept:
    """A node of a taxonomy.

    Attributes:
        id: The identifier, exactly as the file writes it.
        label: The preferred name.
        parents: The ids of its parents. A root has none.
        synonyms: Its other names.
        definition: Its definition, or "".
        retired: Whether the file marks it as obsolete or deprecated.
        line: Its line or row in the file, if known.
    """

    id: str
    label: str
    parents: tuple[str, ...] = ()
    synonyms: tuple[str, ...] = ()
    definition: str = ""
    retired: bool = False
    line: int | None = field(default=None, compare=False)
    category: str = ""
    """A coarse class that is independent of the edges. In WordNet, it is the lexname."""
    inexact_synonyms: tuple[str, ...] = field(default=(), compare=False)
    """The subset of `synonyms` that the file scopes as narrow, broad or related."""
    imported_from: str = field(default="", compare=False)
    """The name of the imported file that defines the concept, or "" if it is the taxonomy's own."""
    translations: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    """A (language tag, name) pair for each label and synonym in the file's other languages."""

    def __post_init__(self) -> None:
        # Accept a single parent or synonym as a string.
        if isinstance(self.parents, str):
            object.__setattr__(self, "parents", (self.parents,) * bool(self.parents))
        if isinstance(self.synonyms, str):
            object.__setattr__(self, "synonyms", (self.synonyms,) * bool(self.synonyms))

    @property
    def names(self) -> tuple[str, ...]:
        """The label, the synonyms and their translations."""
        return self.label, *self.synonyms, *(name for _, name in self.translations)

    def has_translation(self, name: str, language: str = "") -> bool:
        """Whether `name` is one of the translations, in `language` if that is not ""."""
        key, subtag = normalize_label(name), language.lower().partition("-")[0]
        return any(
            normalize_label(other) == key and subtag in ("", tag.partition("-")[0])
            for tag, other in self.translations
        )


@dataclass(frozen=True, slots=True)
class Term:
    """A new term to place in a taxonomy.

    Attributes:
        label: Its name.
        definition: Its definition, or "".
        synonyms: Its other names.
        id: Its identifier, or "" to get a provisional one.
        extra: The user's other columns, which are copied to the output unchanged.
        error: Why the row that the term came from is unusable, or "".
    """

    label: str
    definition: str = ""
    synonyms: tuple[str, ...] = ()
    id: str = ""
    extra: Mapping[str, object] = field(default_factory=dict, hash=False)
    error: str = ""
    relation: str = ""
    """The relation to predict, for a method that was trained on several. See `Edge`."""

    def __post_init__(self) -> None:
        # Accept None as the definition, and a single synonym as a string.
        synonyms = (self.synonyms,) if isinstance(self.synonyms, str) else self.synonyms
        object.__setattr__(self, "synonyms", tuple(synonyms or ()))
        object.__setattr__(self, "definition", self.definition or "")

    @classmethod
    def from_concept(cls, concept: Concept) -> "Term":
        """Return the concept as a new term, without its parents."""
        return cls(concept.label, concept.definition, concept.synonyms, concept.id)


@dataclass(frozen=True, slots=True)
class Query:
    """A term with the ids of its correct parents. An empty `parents` means the top level."""

    term: Term
    parents: tuple[str, ...]

    def __post_init__(self) -> None:
        if isinstance(self.parents, str):  # Accept a single parent as a string.
            object.__setattr__(self, "parents", (self.parents,))


class Edge(NamedTuple):
    """A child-to-parent edge to train on. Only TransE and M3GM use `relation`."""

    child: str
    parent: str
    relation: str = ""


@dataclass(frozen=True, slots=True)
class Problem:
    """A defect in a taxonomy file that did not prevent loading it."""

    kind: str
    id: str
    message: str
    line: int | None = None
    path: str = ""
    """The file that has `line`, if the taxonomy consists of several files."""
    target: str = ""
    """The id that a defective link refers to, or ""."""


def normalize_label(name: str) -> str:
    """Return a key shared by names that differ only in case, spacing or Unicode form."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
    return name if key == name else key  # Reusing the string saves memory in indexes.
