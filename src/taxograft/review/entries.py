"""A term under review, with the curator's edits and decision."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from taxograft.errors import TaxograftError
from taxograft.taxonomy import Concept, Term

ReviewAction: TypeAlias = Literal["", "skip", "add", "synonym", "reject", "move"]


class StaleStateError(TaxograftError):
    """A request was based on an outdated version of an entry or a file."""


@dataclass(frozen=True)
class ConceptSnapshot:
    """A concept's label and parent ids at the time of a decision or a save."""

    label: str
    parents: tuple[str, ...]


@dataclass(frozen=True)
class ReviewEntry:
    """A term or an audit finding, and the decision about it.

    A new field, here or in `Term`, is stored only if `records` gets a new record version for it.
    """

    id: str
    """A provisional id such as new:1. Other entries refer to it even if `term.id` is set."""
    term: Term
    listed_term: Term | None = None
    """The term as read from the term list, or None if it was added in the page."""
    action: ReviewAction = ""
    parents: tuple[str, ...] = ()
    """The parent ids or, if `action` is "synonym", the id of the equivalent concept."""
    moves: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Maps each concept to move under `move_targets` to the parent ids that it loses."""
    snapshots: Mapping[str, ConceptSnapshot] = field(default_factory=dict)
    """The parents and moved concepts at decision time, by id, for detecting conflicts."""
    namesakes: tuple[str, ...] = ()
    """The ids of the concepts that had the term's label as a name at decision time."""
    version: int = 0
    """The number of the undo step that last changed the entry."""
    concept_id: str = ""
    """For a finding, the concept that it is about. "move" accepts it, and "reject" dismisses it."""

    @property
    def is_undecided(self) -> bool:
        return self.action in ("", "skip")

    @property
    def is_accepted(self) -> bool:
        return self.action in ("add", "synonym", "move")

    @property
    def move_targets(self) -> tuple[str, ...]:
        """The parents that the concepts in `moves` gain."""
        return self.parents if self.action == "move" else (self.id,)

    @property
    def is_unmodified(self) -> bool:
        """Whether the entry has no decision or edit, so that the term list may overwrite it."""
        return self.is_undecided and self.term == self.listed_term

    def clear_decision(self) -> "ReviewEntry":
        return ReviewEntry(
            self.id, self.term, self.listed_term, version=self.version, concept_id=self.concept_id
        )

    @cached_property
    def concept(self) -> Concept:
        term = self.term
        return Concept(self.id, term.label, self.parents, term.synonyms, term.definition)
