"""What the LLM is asked about one term, and its validated answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from taxograft.taxonomy import Term

Reference: TypeAlias = str | int | None
"""A concept's id, the index of another question of the batch, or None for the top level."""


@dataclass(frozen=True)
class Question:
    term: Term
    ranking: Mapping[Reference, float]
    """The ranker's confidence in each candidate parent, best first."""
    match_ids: tuple[str, ...] = ()
    """The concepts that have the term's name, or that the ranker takes for duplicates."""
    can_be_parent: bool = False
    """Whether another term of the batch may be placed under this one."""
    concept_id: str | None = None
    """In an audit, the concept that the term stands for."""


class Judgement(NamedTuple):
    probability: float
    reason: str


@dataclass(frozen=True)
class Answer:
    parents: Mapping[Reference, float]
    """The stated probability of each parent, best first. The sum is at most 1."""
    reason: str = ""
    """The reason for the first parent."""
    duplicates: Mapping[str, Judgement] = field(default_factory=dict)
    duplicate_terms: Mapping[int, Judgement] = field(default_factory=dict)
    """The other terms of the batch that mean the same."""
    further_parents: Mapping[str, Judgement] = field(default_factory=dict)
    children: Mapping[str, Judgement] = field(default_factory=dict)
    unrelated: Judgement = field(default=Judgement(0, ""))
    """That the term is outside the taxonomy's domain."""
    branch_ids: tuple[str, ...] = ()
    """The concepts whose omitted descendants the model asks to see."""
