"""The tools that need the model."""

from collections.abc import Sequence
from threading import Lock
from typing import Annotated
from weakref import WeakKeyDictionary

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import BaseModel, ConfigDict, Field

from taxograft.errors import TaxograftError
from taxograft.mcp.browsing import IMPORTED_DESCRIPTION, ConceptReference
from taxograft.mcp.models import ModelRunner
from taxograft.mcp.results import Limit, Offset, Page, ResultCache, build_page, build_result
from taxograft.mcp.snapshots import Snapshot
from taxograft.mcp.terms import TermRegistry
from taxograft.placement import Finding, Placement, Placer
from taxograft.placement.audit import FindingKind
from taxograft.placement.classifier import Classifier
from taxograft.placement.requests import (
    CandidateCount,
    ItemInput,
    ItemList,
    NestFlag,
    TermList,
    parse_term,
)
from taxograft.placement.results import Status

_MAX_CACHED_BATCHES = 8
_AUDIT_CANDIDATE_COUNT = 3


class _AttributeModel(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Candidate(_AttributeModel):
    id: str | None = Field(description="A concept, another new term, or null for the top level.")
    label: str
    path: tuple[str, ...]
    confidence: float
    reason: str = ""
    imported_from: str = Field(default="", description=IMPORTED_DESCRIPTION)


class PlacementResult(_AttributeModel):
    id: str
    label: str
    status: Status
    candidates: tuple[Candidate, ...] = Field(description="Possible parents, best first.")
    matches: tuple[Candidate, ...] = Field(
        default=(), description="Concepts that the term duplicates."
    )
    namesakes: tuple[Candidate, ...] = Field(
        default=(), description="Same name, but another meaning."
    )
    further_parents: tuple[Candidate, ...] = Field(
        default=(), description="Likely additional parents."
    )
    children: tuple[Candidate, ...] = Field(
        default=(), description="Concepts to move under the term."
    )
    error: str = ""


class PlacementPage(Page):
    placements: list[PlacementResult]
    batch_id: str | None = Field(
        default=None, description="Pass it, with offset, for the next page."
    )


class FindingResult(_AttributeModel):
    id: str
    label: str
    kind: FindingKind
    score: float = Field(description="From 0 to 1, for sorting. It is not a probability.")
    parents: tuple[Candidate, ...] = Field(description="The current parents.")
    candidates: tuple[Candidate, ...] = Field(description="Suggested parents, best first.")
    matches: tuple[Candidate, ...] = Field(default=(), description="Concepts that it duplicates.")


class FindingPage(Page):
    findings: list[FindingResult]


class PlacingTools:
    def __init__(self, runner: ModelRunner, registry: TermRegistry) -> None:
        self._runner, self._registry = runner, registry
        self._batches = ResultCache[Sequence[Placement]](_MAX_CACHED_BATCHES)
        self._findings = WeakKeyDictionary[Snapshot, Sequence[Finding]]()
        self._classifiers = WeakKeyDictionary[Snapshot, Classifier]()
        self._audit_lock, self._classifier_lock = Lock(), Lock()

    async def place_terms(
        self,
        context: Context,
        terms: TermList | None = None,
        top: CandidateCount = 5,
        nest: NestFlag = True,
        batch_id: Annotated[
            str | None, Field(description="Instead of terms, for a later page of an earlier call.")
        ] = None,
        offset: Offset = 0,
        limit: Limit = 100,
    ) -> Annotated[CallToolResult, PlacementPage]:
        """Rank the possible parents of new terms, and detect duplicates. It writes nothing.

        Send all the terms of a request in one call, since one may belong under another, and give
        definitions, which improve accuracy. A term without an id gets one such as new:1, which
        preview_changes accepts. Each term has a status:
        - confident: the first candidate is probably right.
        - review: choose among the candidates, or find a better parent by browsing.
        - exists: it seems to duplicate a concept in matches. Consider adding it as a synonym.
        - no_fit: it seems to be from another domain.
        - error: the term is invalid.
        The first call prepares the model, which can take minutes on a large taxonomy. After a
        timeout, call again: the work continues.
        """

        def place_batch(snapshot: Snapshot, placer: Placer) -> Sequence[Placement]:
            parsed_terms = [parse_term(item) for item in terms or ()]
            batch = self._registry.register_terms(parsed_terms, snapshot.taxonomy)
            return placer.place(batch, top, nest=nest)

        if (terms is None) == (not batch_id):
            raise TaxograftError("Pass either terms, or the batch_id of an earlier result.")
        if not batch_id:
            batch = await self._runner.run_call(place_batch, context)
        elif not (batch := self._batches.results.get(batch_id, ())):
            raise TaxograftError("This batch_id is unknown or has expired. Pass the terms again.")
        placements, next_offset = build_page(batch, offset, limit, PlacementResult.model_validate)
        page = PlacementPage(placements=placements, total=len(batch), next_offset=next_offset)
        if next_offset:
            page.batch_id = batch_id or self._batches.add_result(batch)
        return build_result(page)

    async def classify_items(
        self,
        context: Context,
        items: ItemList,
        top: CandidateCount = 5,
        offset: Offset = 0,
        limit: Limit = 100,
    ) -> Annotated[CallToolResult, PlacementPage]:
        """Rank the leaf categories for items such as products, businesses or documents.

        Items are filed under concepts and never become concepts, so do not pass the results to
        preview_changes. For a later page, pass the same items with offset.
        """

        def classify_batch(snapshot: Snapshot, placer: Placer) -> Sequence[Placement]:
            with self._classifier_lock:
                if snapshot not in self._classifiers:
                    self._classifiers[snapshot] = Classifier.from_placer(placer)
            return self._classifiers[snapshot].classify(
                [parse_term(i, ItemInput) for i in items], top
            )

        batch = await self._runner.run_call(classify_batch, context)
        page, next_offset = build_page(batch, offset, limit, PlacementResult.model_validate)
        return build_result(
            PlacementPage(placements=page, total=len(batch), next_offset=next_offset)
        )

    async def audit_taxonomy(
        self,
        context: Context,
        concept: ConceptReference | None = None,
        kind: FindingKind | None = None,
        offset: Offset = 0,
        limit: Limit = 10,
    ) -> Annotated[CallToolResult, FindingPage]:
        """List the existing concepts that seem misplaced, duplicated or in need of a parent.

        Pass concept to list only those in its subtree. The most suspect come first, and many are
        false alarms, so check each one. The first call after a change assesses every concept, which
        can take minutes on a large taxonomy. After a timeout, call again: the work continues.
        """

        def select_findings(snapshot: Snapshot, placer: Placer) -> list[Finding]:
            taxonomy = snapshot.taxonomy
            ids = taxonomy.descendants([snapshot.find_live_id(concept)]) if concept else taxonomy
            with self._audit_lock:
                if snapshot not in self._findings:
                    self._findings[snapshot] = placer.audit(_AUDIT_CANDIDATE_COUNT)
            return [f for f in self._findings[snapshot] if f.id in ids and kind in (None, f.kind)]

        findings = await self._runner.run_call(select_findings, context)
        page, next_offset = build_page(findings, offset, limit, FindingResult.model_validate)
        return build_result(
            FindingPage(findings=page, total=len(findings), next_offset=next_offset)
        )
