"""The interface that every method implements, and the types that it accepts and returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

from taxograft.encoders import Encoder, EncoderInput, Vectors, encode_cached
from taxograft.encoders.cached import iter_cached_vectors
from taxograft.encoders.device import CPU
from taxograft.methods.arrays import Array
from taxograft.methods.options import MethodOptions
from taxograft.taxonomy import Edge, Query, Taxonomy, Term
from taxograft.utils.cache import Cache
from taxograft.utils.progress import ProgressCallback, ignore_progress

MethodState: TypeAlias = Mapping[str, Array]
"""A fitted method's arrays, by their keys in a saved model."""


class Suggestion(NamedTuple):
    """One candidate parent in a ranking."""

    id: str | None
    """The parent's id, or None for the top level."""
    confidence: float
    reason: str = ""
    path: tuple[str, ...] = ()
    """The generated path down to the parent, after unconstrained decoding. It may be invalid."""
    sibling_ids: tuple[str, ...] = ()
    """The ids of the parent's children that `reason` cites."""


def get_confidences(ranking: Sequence[Suggestion], ids: Iterable[str | None]) -> list[float]:
    """Return the confidence of each parent in `ids`, all of which must be in `ranking`."""
    confidence_by_id = {suggestion.id: suggestion.confidence for suggestion in ranking}
    return [confidence_by_id[id] for id in ids]


class NestingContext(Protocol):
    """Marks per-term data that a method's `assess_terms` passes to `rank_batch` or `nest_terms`.

    It has no members, because only the method that created the data may read it.
    """


@dataclass
class Assessment:
    """A term's ranking and, if the method estimates them, the probabilities of other relations."""

    ranking: list[Suggestion]
    parent_probabilities: dict[str, float] = field(default_factory=dict)
    """By concept id, the probability that it is a parent of the term. The sum may exceed 1."""
    child_probabilities: dict[str, float] = field(default_factory=dict)
    """By concept id, the probability that it is a direct child of the term."""
    duplicate_probabilities: dict[str, float] = field(default_factory=dict)
    """By concept id, the probability that the term is a duplicate of it."""
    out_of_domain_probability: float = 0.0
    """The probability that the term is outside the taxonomy's domain."""
    current_parent_confidences: dict[str | None, float] = field(default_factory=dict)
    """For a reassessed concept, the confidence of each current parent, however low it ranks."""
    context: NestingContext | None = None
    is_legacy: bool = False
    """Whether a saved ranker of format 1 or 2 made it, whose statuses must stay as they were."""
    is_aligned: bool = False
    """Whether it takes the term's stated parent or children into account."""


@dataclass(frozen=True)
class MethodResources:
    """The encoder, cache, progress callback and device that a method uses."""

    encoder: Encoder
    cache: Cache
    progress: ProgressCallback = ignore_progress
    device: str = CPU
    """The PyTorch device to train on, such as "cuda". The caller has validated it."""

    def encode_concepts(self, taxonomy: Taxonomy) -> Iterator[Vectors]:
        """Yield the vectors of `taxonomy.sorted_concepts` in chunks, which bounds memory."""
        texts = [EncoderInput.from_item(concept) for concept in taxonomy.sorted_concepts]
        return iter_cached_vectors(self.encoder, texts, self.cache, self.progress)

    def encode_terms(self, terms: Sequence[Term]) -> Vectors:
        """Encode `terms` through the encoder's in-memory cache."""
        return self.encoder.encode_memoized([EncoderInput.from_item(term) for term in terms])

    def encode_texts(self, texts: Sequence[EncoderInput]) -> Vectors:
        """Encode `texts` through the disk cache."""
        return encode_cached(self.encoder, texts, self.cache, self.progress)


@dataclass(frozen=True)
class TrainingConfig:
    """The arguments of one training run."""

    seed: int = 0
    validation_queries: Sequence[Query] = ()
    """Queries for tuning and early stopping. They are never training examples."""
    edges: Sequence[Edge] | None = None
    """The edges to use as training examples, or None for all edges."""
    options: Any = field(default_factory=MethodOptions)
    """An instance of the method's `options_class`."""
    cache_key: str = ""
    """Identifies this run's checkpoints in the cache. An empty key disables checkpoints."""
    examples: Sequence[Query] = ()
    """Items that are already filed. Only the classifier learns from them."""

    def get_edges(self, taxonomy: Taxonomy) -> Sequence[Edge]:
        return taxonomy.list_edges() if self.edges is None else self.edges


class Method(ABC):
    """An algorithm that ranks parents, fitted to one taxonomy.

    No result depends on an id. Except in `rank_batch` and `nest_terms`, a term's result never
    depends on the other terms of its batch.
    """

    version: ClassVar[str] = "1"
    """Part of the cache key. Change it whenever `fit` would produce a different state."""
    is_calibrated: ClassVar[bool] = False
    """Whether a confidence is the probability of being correct, rather than only a score."""
    options_class: ClassVar[type[MethodOptions]] = MethodOptions

    @classmethod
    def uses_definitions(cls, options: Any) -> bool:
        """Return whether the method uses definitions. If not, they are removed from its input."""
        return True

    @classmethod
    @abstractmethod
    def fit(
        cls, taxonomy: Taxonomy, resources: MethodResources, training: TrainingConfig
    ) -> Self: ...

    @abstractmethod
    def get_state(self) -> MethodState:
        """Return the fitted state as arrays. The keys are part of the model format."""

    @classmethod
    def migrate_state(cls, state: MethodState, format_version: int) -> MethodState:
        """Convert a state that was saved in `format_version` to what `from_state` reads."""
        return state

    @classmethod
    @abstractmethod
    def from_state(
        cls, taxonomy: Taxonomy, resources: MethodResources, options: Any, state: MethodState
    ) -> Self:
        """Rebuild the method from a `state` that was fitted to the same `taxonomy`."""

    @abstractmethod
    def rank_parents(
        self, terms: Sequence[Term], top: int, explain: bool = False
    ) -> list[list[Suggestion]]:
        """Return up to `top` parents for each term, best first, with reasons if `explain`."""

    @abstractmethod
    def score_parents(
        self, terms: Sequence[Term], parents: Sequence[Sequence[str | None]]
    ) -> list[list[float]]:
        """Score each id in `parents[i]` as a parent of `terms[i]`. Higher is better."""

    def assess_terms(
        self, terms: Sequence[Term], top: int, keep_contexts: bool = False
    ) -> Iterable[Assessment]:
        """Return an assessment of each term. By default, it holds only the ranking.

        `rank_batch` needs assessments that were made with `keep_contexts`.
        """
        return [Assessment(ranking) for ranking in self.rank_parents(terms, top, explain=True)]

    @property
    def ranks_jointly(self) -> bool:
        """Whether the method implements `rank_batch`."""
        return False

    def rank_batch(
        self, terms: Sequence[Term], assessments: Sequence[Assessment]
    ) -> list[list[Suggestion]]:
        """Rank each term's parents among the concepts and the other `terms`, best first.

        The terms have distinct ids, and `assessments` are from `assess_terms`. The first candidates
        may form cycles.
        """
        raise NotImplementedError

    def nest_terms(
        self, terms: Sequence[Term], assessments: Sequence[Assessment]
    ) -> dict[str, Suggestion]:
        """Return, by term id, the most probable parent among the other `terms`.

        Only models saved in formats 1 and 2 nest terms in this way. Otherwise the result is empty.
        """
        return {}


class IncrementalMethod(Method):
    """A method that can add and mask concepts without retraining."""

    @abstractmethod
    def adopt_taxonomy(self, taxonomy: Taxonomy) -> "IncrementalMethod":
        """Return a copy with the same learned weights for `taxonomy`, a modified version."""

    @abstractmethod
    def reassess_concepts(self, ids: Sequence[str], top: int) -> list[Assessment]:
        """Assess existing concepts as new terms, masking each concept and its descendants."""
