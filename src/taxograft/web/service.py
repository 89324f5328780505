"""The placement service: /place, /classify, a health check and the Reconciliation API."""

from collections.abc import Sequence
from functools import partial
from threading import Lock
from typing import Any

from anyio import CapacityLimiter, to_thread
from pydantic import BaseModel
from starlette.types import ASGIApp

from taxograft.placement import Placement, Placer
from taxograft.placement.classifier import Classifier
from taxograft.placement.requests import (
    MAX_CONCURRENT_REQUESTS,
    CandidateCount,
    ItemInput,
    ItemList,
    NestFlag,
    StrictModel,
    TermList,
    parse_term,
)
from taxograft.placement.results import Status
from taxograft.taxonomy import Term
from taxograft.web import reconciliation
from taxograft.web.application import create_app
from taxograft.web.guards import AccessMiddleware, AccessPolicy

OPENREFINE_ORIGINS = ("http://127.0.0.1:3333", "http://localhost:3333")


class PlaceRequest(StrictModel):
    terms: TermList
    top: CandidateCount = 5
    nest: NestFlag = True


class ClassifyRequest(StrictModel):
    items: ItemList
    top: CandidateCount = 5


# The class name is the schema's name in /openapi.json. With the dataclass of the same name as the
# response model, its internal fields would appear in responses.
class Candidate(BaseModel):
    """A concept or another new term. An `id` of null is the top level, whose path is empty."""

    id: str | None
    label: str
    path: list[str]
    confidence: float
    reason: str = ""


class Match(Candidate):
    """A concept that the term duplicates. `parent_id` is its parent on `path`, null for a root."""

    parent_id: str | None = None


class PlacementResult(BaseModel):
    """A placement, in the format of one line of the JSON Lines output of `taxograft place`."""

    id: str
    label: str
    status: Status
    candidates: list[Candidate]
    matches: list[Match]
    namesakes: list[Candidate]
    further_parents: list[Candidate]
    children: list[Candidate]
    error: str | None
    synonyms: list[str]
    definition: str
    extra: dict[str, Any]
    llm_note: str = ""


class PlaceResponse(BaseModel):
    placements: list[PlacementResult]


class HealthResponse(BaseModel):
    status: str = "ok"
    concepts: int


class ErrorResponse(BaseModel):
    status: str = "error"
    message: str


def create_service_app(
    placer: Placer,
    taxonomy_name: str,
    access_policy: AccessPolicy,
    origins: Sequence[str] = (),
    classifier: Classifier | None = None,
) -> ASGIApp:
    """Return the application. `origins` may call /reconcile, in addition to OpenRefine's.

    Without a `classifier`, the first request to /classify fits one.
    """
    app = create_app("Taxograft", responses={"4XX": {"model": ErrorResponse}})
    limiter, classifier_lock = CapacityLimiter(MAX_CONCURRENT_REQUESTS), Lock()

    async def place_terms(terms: Sequence[Term], top_k: int, nest: bool) -> list[Placement]:
        return await to_thread.run_sync(
            partial(placer.place, terms, top_k, nest=nest), limiter=limiter
        )

    @app.post("/place", response_model=PlaceResponse, response_model_exclude_unset=True)
    async def handle_place_request(request: PlaceRequest) -> object:
        """Rank the possible parents of each term. An invalid term has the status "error"."""
        terms = [parse_term(item) for item in request.terms]
        placements = await place_terms(terms, request.top, request.nest)
        return {"placements": [placement.to_dict() for placement in placements]}

    def classify_items(request: ClassifyRequest) -> list[Placement]:
        nonlocal classifier
        with classifier_lock:
            classifier = classifier or Classifier.from_placer(placer)
        return classifier.classify(
            [parse_term(item, ItemInput) for item in request.items], request.top
        )

    @app.post("/classify", response_model=PlaceResponse, response_model_exclude_unset=True)
    async def handle_classify_request(request: ClassifyRequest) -> object:
        """Rank the categories of each item. An invalid item has the status "error"."""
        placements = await to_thread.run_sync(classify_items, request, limiter=limiter)
        return {"placements": [placement.to_dict() for placement in placements]}

    @app.get("/health")
    async def get_health() -> HealthResponse:
        """Return the number of concepts. The server responds once the model is loaded."""
        return HealthResponse(concepts=len(placer.taxonomy))

    @app.get("/", include_in_schema=False)
    async def list_endpoints() -> dict[str, str]:
        paths = "place", "classify", "reconcile", "health", "openapi.json"
        return {path: f"/{path}" for path in paths}

    place_without_nesting = partial(place_terms, nest=False)
    app.include_router(
        reconciliation.create_router(
            placer.taxonomy, place_without_nesting, taxonomy_name, access_policy.url_token
        )
    )
    return AccessMiddleware(
        app,
        access_policy,
        cors_prefix=reconciliation.PATH_PREFIX,
        origins=[*OPENREFINE_ORIGINS, *origins],
    )
