"""The FastAPI setup that both servers share: request limits, and JSON error responses."""

import json
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from taxograft.errors import ModelError, TaxograftError
from taxograft.placement.requests import format_validation_error

MAX_BODY_BYTES = 10_000_000


def create_app(title: str, **fastapi_options: Any) -> FastAPI:
    app = FastAPI(
        title=title,
        version=version("taxograft"),
        max_body_size=MAX_BODY_BYTES,
        # These two pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        **fastapi_options,
    )
    for exception_type in (
        HTTPException,
        RequestValidationError,
        ClientDisconnect,
        TaxograftError,
        Exception,
    ):
        app.add_exception_handler(exception_type, _handle_exception)
    return app


def create_error_response(status_code: int, message: str) -> Response:
    """Return a JSON error. It has a `status` key because reconciliation clients look for one."""
    body = json.dumps({"status": "error", "message": message})
    return Response(body, status_code, media_type="application/json")


def create_http_error_response(status_code: int, detail: str) -> Response:
    """Return a JSON error, replacing Starlette's body limit message with one giving the limit."""
    if detail == "Content Too Large":
        detail = f"The request body has more than {MAX_BODY_BYTES:,} bytes."
    return create_error_response(status_code, detail)


async def _handle_exception(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = create_http_error_response(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return create_error_response(
                415, "Send JSON, with the header Content-Type: application/json."
            )
        return create_error_response(422, format_validation_error(error.errors()))
    if isinstance(error, ClientDisconnect):
        return create_error_response(
            400, "The client disconnected before sending the whole request."
        )
    if isinstance(error, TaxograftError):
        return create_error_response(502 if isinstance(error, ModelError) else 422, str(error))
    return create_error_response(
        500, "The server had an internal error. See its terminal for details."
    )
