"""Send a request to an OpenAI-compatible endpoint, and classify its failures.

The `openai` client retries failed connections and the statuses 408, 409, 429 and 5xx with
exponential backoff, and honours `Retry-After`. The caller retries a request whose response is lost.
"""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from taxograft.errors import MissingExtraError, ModelError
from taxograft.llm.completions import (
    Completion,
    ResponseBody,
    ResponseError,
    describe_error,
    is_refusal,
)
from taxograft.llm.settings import LlmSettings

try:
    import httpx2
    import openai
except ImportError as error:
    raise MissingExtraError("--llm", "llm") from error

MAX_RETRIES = 4
_CONNECT_TIMEOUT_SECONDS = 10
_TRANSIENT_STATUSES = (408, 409, 429)
_PROTOCOL_HEADERS = ("host", "accept", "accept-encoding", "content-type", "content-length")
# Shorter keys are placeholders, such as "ollama", and redacting them would damage the answers.
_MIN_SECRET_LENGTH = 8


class RequestError(Exception):
    """One request failed, and others may succeed."""

    def __init__(self, cause: str, *, may_be_billed: bool = False) -> None:
        super().__init__(cause)
        self.may_be_billed = may_be_billed


class LostResponseError(RequestError, openai.OpenAIError):
    """The request was sent, and may be billed. The client does not retry an `OpenAIError`."""


class _HttpClient(httpx2.Client):
    """Stops the retries that may be billed, because each needs a reservation of the budget."""

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            return super().send(request, **options)
        except httpx2.ReadTimeout:
            cause = f"the request timed out after {request.extensions['timeout']['read']} s"
        except (httpx2.ReadError, httpx2.RemoteProtocolError):
            cause = "the connection was lost"
        raise LostResponseError(cause, may_be_billed=True)


class Endpoint:
    def __init__(self, settings: LlmSettings) -> None:
        self._settings, self._api_key = settings, settings.read_api_key()
        self.has_responded = False
        """Whether a request has succeeded, which shows that the URL, key and model are valid."""
        self._client = openai.OpenAI(
            api_key=self._api_key or "none",
            base_url=settings.base_url,
            timeout=httpx2.Timeout(settings.limits.timeout, connect=_CONNECT_TIMEOUT_SECONDS),
            max_retries=MAX_RETRIES,
            # A redirect, or a proxy for loopback, would send the text to an unstated destination.
            http_client=_HttpClient(
                follow_redirects=False,
                trust_env=not settings.is_local,
                event_hooks={"request": [] if settings.is_openai else [self._reset_headers]},
            ),
        )

    def send_request(self, body: Mapping[str, object]) -> Completion:
        """Return the completion.

        Raises:
            RequestError: If only this request failed.
            ModelError: If no request can succeed with these settings.
        """
        # `from None` keeps the client's exceptions, which may quote the key, out of tracebacks.
        try:
            response = self._client.post("/chat/completions", body=body, cast_to=httpx2.Response)
            response_body = ResponseBody.model_validate_json(self._redact_key(response.text))
            completion = Completion.from_body(response_body)
        except openai.APIStatusError as error:
            if not is_refusal(error.body):
                raise self._classify_status_error(error) from None
            return Completion(text="", is_refused=True)
        except openai.APIConnectionError as error:
            raise self._classify_connection_error(error) from None
        except ResponseError as error:
            raise RequestError(str(error), may_be_billed=True) from None
        except ValidationError:
            raise RequestError(
                "the response is not a chat completion", may_be_billed=True
            ) from None
        self.has_responded = True
        return completion

    def _reset_headers(self, request: httpx2.Request) -> None:
        """Remove what the client adds from OpenAI's environment variables, such as the project."""
        for name in set(request.headers).difference(_PROTOCOL_HEADERS):
            del request.headers[name]
        request.headers["User-Agent"] = "taxograft"
        if self._api_key:
            request.headers["Authorization"] = f"Bearer {self._api_key}"

    def _classify_connection_error(self, error: openai.APIConnectionError) -> Exception:
        is_unreachable = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
        if is_unreachable and not self.has_responded:
            cause = self._redact_key(str(error.__cause__))
            url = self._settings.base_url
            return ModelError(f"Cannot connect to the LLM at {url} ({cause}). Check --llm-url.")
        return RequestError("the connection failed", may_be_billed=not is_unreachable)

    def _classify_status_error(self, error: openai.APIStatusError) -> Exception:
        status, url, model = error.status_code, self._settings.base_url, self._settings.model
        message = error.body.get("message") if isinstance(error.body, dict) else None
        detail = describe_error(self._redact_key(str(message or error.response.text)))
        if status in (401, 403):
            # The server's message is omitted, because some quote a part of the key.
            variables = " or ".join(self._settings.key_variables)
            action = "rejected the API key" if self._api_key else "needs an API key"
            return ModelError(f"{url} {action} for {model} (HTTP {status}). Check {variables}.")
        if status == 402 or error.code == "insufficient_quota":
            return ModelError(f"The account at {url} has no credit left (HTTP {status}: {detail}).")
        is_transient = status >= 500 or status in _TRANSIENT_STATUSES
        is_too_long = status == 413 or re.search(r"context|tokens|too long", detail, re.IGNORECASE)
        if is_transient or (self.has_responded and status != 404):
            hint = ". Give a smaller --llm-context" if is_too_long and not is_transient else ""
            return RequestError(f"the request failed (HTTP {status}: {detail}){hint}")
        remedy = "Give a smaller --llm-context" if is_too_long else "Check --llm and --llm-url"
        cause = f"rejected the request for the model {model!r} (HTTP {status}: {detail})"
        return ModelError(f"{url} {cause}. {remedy}.")

    def _redact_key(self, text: str) -> str:
        is_secret = len(self._api_key) >= _MIN_SECRET_LENGTH
        return text.replace(self._api_key, "[API key]") if is_secret else text
