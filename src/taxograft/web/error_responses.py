"""Middleware that delivers every error response as JSON, including Starlette's own."""

from http import HTTPStatus

from anyio import move_on_after
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taxograft.web.application import create_http_error_response

_DRAIN_TIMEOUT_SECONDS = 2


class JsonErrorMiddleware:
    """Converts errors that bypass the exception handlers: body limit, CORS and Range checks."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_start: Message | None = None
        error_body = bytearray()
        has_unread_body = True

        async def receive_request() -> Message:
            nonlocal has_unread_body
            message = await receive()
            has_unread_body = message.get("more_body", False)
            return message

        async def send_response(message: Message) -> None:
            nonlocal error_start
            if message["type"] == "http.response.start" and message["status"] >= 400:
                error_start = message
            elif error_start is None:
                await send(message)
            else:
                error_body.extend(message.get("body", b""))
                if not message.get("more_body"):
                    await send_error(error_start)

        async def send_error(start_message: Message) -> None:
            body = _convert_to_json(start_message, bytes(error_body))
            await send(start_message)
            await send({"type": "http.response.body", "body": body, "more_body": True})
            # Closing a socket with unread data resets it, and the client loses the response.
            with move_on_after(_DRAIN_TIMEOUT_SECONDS):
                while has_unread_body:
                    await receive_request()
            await send({"type": "http.response.body"})

        await self._app(scope, receive_request, send_response)


def _convert_to_json(start_message: Message, body: bytes) -> bytes:
    """Return the JSON body, and update the headers of `start_message` to match it."""
    headers = MutableHeaders(scope=start_message)
    if headers.get("content-type") == "application/json":
        return body
    detail = body.decode(errors="replace") or HTTPStatus(start_message["status"]).phrase
    response = create_http_error_response(start_message["status"], detail)
    headers.update(response.headers)
    return bytes(response.body)
