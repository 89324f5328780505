"""The HTTP routes that the review page calls."""

import mimetypes
from contextlib import suppress
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import Field
from starlette.types import ASGIApp

from taxograft.errors import TaxograftError
from taxograft.placement.requests import StrictModel, TermInput
from taxograft.review.choices import ReviewChoice
from taxograft.review.entries import StaleStateError
from taxograft.review.finish import DownloadKind, ReviewFinalizer
from taxograft.review.messages import describe_error
from taxograft.review.session import ReviewSession
from taxograft.taxonomy import Term
from taxograft.taxonomy.provisional_ids import is_provisional_id
from taxograft.utils.cache import compute_content_key
from taxograft.web.application import create_app, create_error_response
from taxograft.web.guards import AccessMiddleware, AccessPolicy
from taxograft.web.review import views
from taxograft.web.review.concept_views import (
    JsonObject,
    serialize_concept_list,
    serialize_position,
)
from taxograft.web.review.preview_views import serialize_preview

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_MAX_UNDO_STEPS = 1000


class ChangeRequest(StrictModel):
    """Carries the client's `epoch` and `clock`, so that the response can list the changed rows."""

    epoch: str = ""
    clock: int = 0


class DecideRequest(ChangeRequest):
    choices: list[ReviewChoice] = Field(min_length=1, fail_fast=True)


class AddRequest(ChangeRequest):
    term: TermInput

    def parse_term(self) -> Term:
        if not self.term.label:
            raise TaxograftError("A term needs a label.")
        if is_provisional_id(self.term.id or ""):
            raise TaxograftError("An id such as new:1 is only provisional. Leave the id empty.")
        return self.term.to_term()


class EditRequest(AddRequest):
    id: str
    version: int


class UndoRequest(ChangeRequest):
    step: int = Field(ge=1, lt=2**63)


class PreviewKeyRequest(StrictModel):
    key: str


class IdOwnerRequest(StrictModel):
    owner: str = Field(max_length=1000)


def create_review_app(session: ReviewSession, access_policy: AccessPolicy) -> ASGIApp:
    review_id = compute_content_key(str(session.store.path.resolve()))

    async def check_review_id(x_review: Annotated[str, Header()] = review_id) -> None:
        """Reject a tab that outlived its server and now reaches another review on the port."""
        if x_review != review_id:
            raise HTTPException(410, "Another review is running here now. Reload the page.")

    app = create_app("Taxograft review", openapi_url=None)
    app.add_exception_handler(
        StaleStateError, lambda _, error: create_error_response(409, str(error))
    )
    app.exception_handler(TaxograftError)(
        lambda _, error: create_error_response(422, describe_error(error))
    )
    for router in (
        _create_query_router(session, review_id),
        _create_change_router(session),
        _create_save_router(session),
    ):
        app.include_router(router, prefix="/api", dependencies=[Depends(check_review_id)])
    app.add_api_route("/", lambda: FileResponse(_STATIC_DIRECTORY / "index.html"))
    # Windows may register .js as text/plain, which browsers refuse to run as a module.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/page", StaticFiles(directory=_STATIC_DIRECTORY))
    return AccessMiddleware(app, access_policy, public_prefix="/page")


def _create_query_router(session: ReviewSession, review_id: str) -> APIRouter:
    router = APIRouter()

    def check_concept_id(id: str | None) -> None:
        if id is not None and id not in session.build_proposal_tree():
            raise HTTPException(404, "That concept is no longer there.")

    @router.get("/review")
    def get_review() -> JsonObject:
        with session.lock:
            with suppress(TaxograftError):  # The queue's response reports it.
                session.reload_if_outdated()
            return {
                "review": review_id,
                "taxonomy": Path(session.files.taxonomy_path).name,
                "terms": session.files.terms_path and Path(session.files.terms_path).name,
                "calibrated": session.suggestion_worker.batch.is_calibrated,
                "steps": session.store.load_step_numbers(_MAX_UNDO_STEPS),
            }

    @router.get("/queue")
    def get_queue(epoch: str = "", clock: int = 0) -> Response:
        with session.lock:
            session.retry_failed_read()
            return JSONResponse(views.serialize_changes(session, epoch, clock))

    @router.get("/term")
    def get_term(id: str) -> Response:
        with session.lock:
            if id not in session.draft.entries:
                raise HTTPException(404, "That term is no longer in the review.")
            session.suggestion_worker.prioritize_entry(id)
            return JSONResponse(views.serialize_entry(session, session.draft.entries[id]))

    @router.get("/concepts")
    def list_concepts(
        text: Annotated[str, Query(max_length=1000)] = "",
        parent_id: Annotated[str | None, Query(alias="under")] = None,
        term: str = "",
        active: str | None = None,
        offset: Annotated[int, Query(ge=0)] = 0,
    ) -> JsonObject:
        with session.lock:
            check_concept_id(parent_id)
            term_id = session.draft.get_concept_id(term)
            return serialize_concept_list(session, text, parent_id, term_id, active, offset)

    @router.get("/site")
    def get_position(term: str, id: str | None = None) -> JsonObject:
        with session.lock:
            check_concept_id(id)
            term_id = session.draft.get_concept_id(term)
            return serialize_position(session.build_proposal_tree(), id, term_id)

    return router


def _create_change_router(session: ReviewSession) -> APIRouter:
    router = APIRouter()

    def create_response(request: ChangeRequest, **extra_fields: object) -> Response:
        return JSONResponse(
            views.serialize_changes(session, request.epoch, request.clock) | extra_fields
        )

    @router.post("/decide")
    def apply_choices(request: DecideRequest) -> Response:
        with session.lock:
            return create_response(request, step=session.apply_choices(request.choices))

    @router.post("/edit")
    def edit_term(request: EditRequest) -> Response:
        with session.lock:
            step = session.edit_term(request.id, request.version, request.parse_term())
            return create_response(request, step=step)

    @router.post("/add")
    def add_term(request: AddRequest) -> Response:
        with session.lock:
            step, id = session.add_term(request.parse_term())
            return create_response(request, step=step, id=id)

    @router.post("/undo")
    def undo_step(request: UndoRequest) -> Response:
        with session.lock:
            return create_response(request, undone=session.undo_step(request.step))

    return router


def _create_save_router(session: ReviewSession) -> APIRouter:
    router = APIRouter()

    @router.get("/preview")
    def get_preview() -> JsonObject:
        return serialize_preview(ReviewFinalizer(session).build_preview())

    @router.post("/save")
    def save_changes(request: PreviewKeyRequest) -> JsonObject:
        with session.lock:
            ReviewFinalizer(session).save_changes(request.key)
        return {"saved": session.files.target_path.name}

    @router.post("/restore")
    def restore_missing_entries(request: PreviewKeyRequest) -> JsonObject:
        with session.lock:
            ReviewFinalizer(session).check_key(request.key)
            restored_count = len(session.draft.find_restorable_ids())
            session.restore_missing_entries()
        return {"restored": restored_count}

    @router.post("/id-owner")
    def select_id_owner(request: IdOwnerRequest) -> JsonObject:
        with session.lock:
            session.select_id_owner(request.owner)
        return {}

    @router.get("/omissions")
    def list_omissions(kind: Annotated[DownloadKind, Query(alias="what")]) -> JsonObject:
        return {"warnings": ReviewFinalizer(session).describe_download_omissions(kind)}

    @router.get("/download")
    def download_file(
        kind: Annotated[DownloadKind, Query(alias="what")], key: str | None = None
    ) -> Response:
        filename, content = ReviewFinalizer(session).build_download(kind, key)
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(filename)}"}
        return Response(content, headers=headers, media_type="application/octet-stream")

    return router
