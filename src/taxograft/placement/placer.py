"""The `Placer`, which validates terms, ranks their parents and assigns statuses."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from taxograft.encoders import Encoder
from taxograft.errors import TaxograftError
from taxograft.formats.stated_positions import has_position_column
from taxograft.methods import Assessment, IncrementalMethod, Suggestion
from taxograft.methods.persistence import save_model
from taxograft.placement.audit import Finding, build_findings
from taxograft.placement.graft import Graft, assess_with_hierarchy
from taxograft.placement.ids import assign_ids, release_conflicting_id
from taxograft.placement.inputs import convert_terms
from taxograft.placement.joint import place_jointly
from taxograft.placement.model_loading import FittedModel, PlacerSettings, prepare_model
from taxograft.placement.nesting import nest_placements
from taxograft.placement.results import Placement, build_placement
from taxograft.taxonomy import Taxonomy, Term
from taxograft.taxonomy.graph import READER_VERSION
from taxograft.utils.cache import Cache

if TYPE_CHECKING:
    from taxograft.placement.llm.reviser import LlmReviser

Result = TypeVar("Result", Placement, Finding)

MAX_LABEL_LENGTH = 1000
# Terms in one chunk of a stream: enough to keep every core busy.
CHUNK_SIZE = 2048


class Placer:
    """Ranks the parents of new terms in one taxonomy.

    The constructor fits the method, or loads it from the cache or from `model`. Reuse the placer.

    Args:
        taxonomy: The taxonomy, such as `load` returns.
        effort: "fast" (the default), or "thorough", which adds a language model.
        method: The name of the method. The default is "ranker".
        options: The method's options, by name.
        model: A directory written by `save`, to load instead of fitting.
        encoder: A Hugging Face name or a path, or a list of them to concatenate.
        language: The taxonomy's language tag. By default, it is detected.
        names_only: Whether to ignore definitions.
        seed: The random seed for training.
        valid: Validation queries, for calibration or early stopping.
        examples: Items that are already filed. Only a `Classifier` accepts them.
        edges: The edges to train on. By default, all are used.
        cache: The cache directory.
        progress: Called with a step's name, the completed units and the total units.
        device: "cpu" (the default), "cuda" or "cuda:N".
        llm: The name of an LLM, or its `LlmSettings`. `place`, `stream` and `audit` then send it
            the taxonomy and the terms, and combine its answers with the ranker's.

    Raises:
        ModelError: If the encoder or the saved model cannot be loaded, or does not match.
        TaxograftError: If the taxonomy is empty, or a setting is invalid.
    """

    def __init__(self, taxonomy: Taxonomy, **settings: Unpack[PlacerSettings]) -> None:
        if not isinstance(taxonomy, Taxonomy):
            raise TypeError("Placer needs a Taxonomy, such as taxograft.load(path) gives.")
        if not taxonomy:
            raise TaxograftError("The taxonomy has no live concepts to place terms under.")
        self._llm: LlmReviser | None = None
        if (llm := settings.get("llm")) is not None:
            from taxograft.llm.consultation import Consultant
            from taxograft.placement.llm import reviser

            # Before the training, so that a missing key or an invalid batch file fails at once.
            consultant = Consultant(llm, Cache(settings.get("cache")))
        self._model = prepare_model(taxonomy, settings)
        self.taxonomy = self._model.taxonomy
        if llm is not None:
            self._llm = reviser.LlmReviser(consultant, self._model)

    @property
    def method(self) -> str:
        return self._model.metadata.method

    @property
    def names_only(self) -> bool:
        """Whether definitions are ignored, on request or because the method reads none."""
        return self._model.metadata.names_only

    @property
    def llm(self) -> str | None:
        """The name of the LLM, if there is one."""
        return self._llm.consultant.settings.model if self._llm else None

    @property
    def encoder(self) -> Encoder:
        return self._model.resources.encoder

    @property
    def fitted_model(self) -> FittedModel:
        """The fitted method, with its resources and metadata."""
        return self._model

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model to a directory, which `Placer(taxonomy, model=folder)` loads.

        Raises:
            InputError: If the directory holds other files, or cannot be written.
        """
        save_model(Path(folder), self._model.metadata, self._model.method.get_state())

    def place(
        self, terms: str | Term | Iterable[str | Term] | Any, top: int = 5, *, nest: bool = True
    ) -> list[Placement]:
        """Rank the parents of each term.

        Args:
            terms: Strings, `Term`s, or a pandas or Polars data frame with a `label` column.
                A parent or path column, or such a key of `Term.extra`, is used as context.
            top: The maximum number of candidates for each term.
            nest: Whether a term may get another term of the batch as its parent. If not, each
                result is independent of the other terms, except that an LLM reads them together.

        Returns:
            One placement for each term, in order. An invalid term gets the status "error".

        Raises:
            TaxograftError: If `top` is less than 1.
            ModelError: If the LLM's endpoint rejects the URL, the API key or the model.
        """
        batch = list(convert_terms(terms))
        batch = list(self._release_ids(batch, nest and any(map(has_position_column, batch))))
        terms_with_ids = list(assign_ids(batch, self.taxonomy, (term.id for term in batch)))
        return self._place_batch(terms_with_ids, top, nest)

    def _release_ids(self, terms: Iterable[Term], is_hierarchy: bool = False) -> Iterable[Term]:
        if not self._model.method.ranks_jointly:
            return terms
        return (release_conflicting_id(term, self.taxonomy, is_hierarchy) for term in terms)

    def _place_batch(
        self, batch: Sequence[tuple[str, Term]], top: int, nest: bool
    ) -> list[Placement]:
        candidate_count = self._count_candidates(top)
        results, graft = self._assess_terms(batch, candidate_count, nest)
        placements = [placement for placement, _ in results]
        if nest:
            placements = self._nest_terms(results, graft, candidate_count)
        if self._llm is None:
            return placements
        revised = self._llm.revise_placements(placements, nest, graft)
        return _truncate_candidates(revised, top)

    def _nest_terms(
        self, results: Sequence[tuple[Placement, Assessment]], graft: Graft, top: int
    ) -> list[Placement]:
        placements = [placement for placement, _ in results]
        terms = [self._prepare_term(placement.term) for placement in placements]
        if (method := self._model.method).ranks_jointly:
            return place_jointly(results, terms, self.taxonomy, method.rank_batch, graft, top)

        def rank_within_batch(indices: Sequence[int]) -> dict[str, Suggestion]:
            new_terms = [replace(terms[i], id=placements[i].id) for i in indices]
            return method.nest_terms(new_terms, [results[i][1] for i in indices])

        return nest_placements(placements, self.taxonomy, rank_within_batch, top, self.names_only)

    def stream(self, terms: Iterable[str | Term] | Any, top: int = 5) -> Iterator[Placement]:
        """Yield the results of `place(terms, top, nest=False)` in constant memory.

        An iterator is read only once, so a provisional id cannot avoid the ids of later terms.
        """
        is_collection = isinstance(terms, Collection)
        provided_ids = (term.id for term in convert_terms(terms)) if is_collection else ()
        released_terms = self._release_ids(convert_terms(terms))
        terms_with_ids = assign_ids(released_terms, self.taxonomy, provided_ids)
        while chunk := list(islice(terms_with_ids, CHUNK_SIZE)):
            yield from self._place_batch(chunk, top, nest=False)

    def without_llm(self) -> "Placer":
        """Return a placer that has the same fitted method, and sends nothing."""
        placer = copy(self)
        placer._llm = None
        return placer

    def adopting(self, taxonomy: Taxonomy) -> "Placer":
        """Return a placer for a changed copy of the taxonomy, without training again.

        Only the default method takes the changes into account. Others keep their old results.
        """
        placer, method = copy(self), self._model.method
        if isinstance(method, IncrementalMethod):
            visible_taxonomy = taxonomy.strip_definitions() if self.names_only else taxonomy
            metadata = replace(
                self._model.metadata,
                taxonomy_fingerprint=visible_taxonomy.fingerprint,
                reader_version=READER_VERSION,
                edges=None,
            )
            placer.taxonomy = taxonomy
            placer._model = self._model._replace(
                method=method.adopt_taxonomy(visible_taxonomy),
                metadata=metadata,
                visible_taxonomy=visible_taxonomy,
                taxonomy=taxonomy,
            )
            placer._llm = self._llm and self._llm.adopt_model(placer._model)
        return placer

    def audit(self, top: int = 5, *, ids: Collection[str] | None = None) -> list[Finding]:
        """Find the concepts that seem misplaced, duplicated or in need of a parent.

        Args:
            top: The maximum number of candidate parents for each finding.
            ids: The concepts to audit. By default, all are audited.

        Returns:
            The findings, highest score first.

        Raises:
            TaxograftError: If the method is not the default one.
        """
        if not isinstance(method := self._model.method, IncrementalMethod):
            raise TaxograftError(f"The method {self.method} cannot audit. Use the default one.")
        concepts = self._model.visible_taxonomy.sorted_concepts
        selected_ids = self.taxonomy.keys() if ids is None else set(ids)
        ids = [c.id for c in concepts if c.id in selected_ids and not c.imported_from]
        assessments = method.reassess_concepts(ids, self._count_candidates(top))
        findings = build_findings(self.taxonomy, ids, assessments)
        return (
            _truncate_candidates(self._llm.revise_findings(findings), top)
            if self._llm
            else findings
        )

    def rank_parents(self, terms: Sequence[Term], top: int) -> list[list[Suggestion]]:
        """Return only the method's parent ids and confidences, which is faster for evaluation."""
        return self._model.method.rank_parents([self._prepare_term(term) for term in terms], top)

    def _count_candidates(self, top: int) -> int:
        """Return how many candidates the method must rank, for results with `top` of them."""
        if top < 1:
            raise TaxograftError(f"top must be at least 1, not {top}.")
        return max(top, self._llm.candidate_count) if self._llm else top

    def _assess_terms(
        self, batch: Sequence[tuple[str, Term]], top: int, nest: bool
    ) -> tuple[list[tuple[Placement, Assessment]], Graft]:
        """Unless `nest`, each term's result is independent of the other terms."""
        results, valid_terms, method = {}, {}, self._model.method
        for index, (id, term) in enumerate(batch):
            if error := term.error or describe_invalid_term(term):
                results[index] = Placement(id, term, "error", error=error), Assessment([])
            else:
                valid_terms[index] = self._prepare_term(term)
        is_batch = nest and len(batch) > 1
        assessments, graft = assess_with_hierarchy(valid_terms, self._model, top, is_batch, nest)
        for index, assessment in zip(valid_terms, assessments, strict=True):
            placement = build_placement(
                self.taxonomy, *batch[index], valid_terms[index], assessment, method.is_calibrated
            )
            results[index] = placement, assessment
        return [results[index] for index in range(len(batch))], graft

    def _prepare_term(self, term: Term) -> Term:
        return replace(term, definition="") if self.names_only else term


def _truncate_candidates(results: Iterable[Result], top: int) -> list[Result]:
    return [replace(result, candidates=result.candidates[:top]) for result in results]


def describe_invalid_term(term: Term) -> str:
    """Return why the term cannot be placed, or "" if it can."""
    fields = (term.label, term.definition, *term.synonyms)
    if not all(isinstance(field, str) for field in fields):
        return "the label, the definition and the synonyms must be text"
    text = "".join(fields)
    if not term.label.strip():
        return "the label is empty"
    if len(term.label) > MAX_LABEL_LENGTH:
        return f"the label has more than {MAX_LABEL_LENGTH:,} characters"
    if not any(map(str.isalnum, text)):
        return "the term has no letters or digits"
    if text.encode(errors="replace").decode() != text:
        return "the term is not valid Unicode"
    return ""
