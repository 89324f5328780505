"""A chat completion, reduced to the fields that Taxograft reads."""

import re
import textwrap
from typing import Self

from pydantic import BaseModel, JsonValue, NonNegativeInt

from taxograft.llm.text import flatten_text

_REFUSAL_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")
# Besides OpenAI's finish reasons, these have those of Gemini, Mistral, OpenRouter and vLLM.
_REFUSAL_REASON = re.compile("content_filter|refusal|SAFETY|PROHIBITED_CONTENT|BLOCKLIST")
_TRUNCATION_REASONS = ("length", "model_length")
_FAILURE_REASONS = ("error", "abort")


class _ContentPart(BaseModel):
    text: str = ""


class _Message(BaseModel):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message | None = None
    finish_reason: str | None = None
    error: JsonValue = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    total_tokens: NonNegativeInt | None = None

    @property
    def output_tokens(self) -> int | None:
        """Some providers count the reasoning tokens, which are billed, only in `total_tokens`."""
        if self.total_tokens and self.prompt_tokens:
            return max(self.total_tokens - self.prompt_tokens, self.completion_tokens or 0)
        return self.completion_tokens


class ResponseBody(BaseModel):
    """The body of a response from /chat/completions. It may report an error despite HTTP 200."""

    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: JsonValue = None


class ResponseError(Exception):
    """The response has no completion, and the same request may succeed later."""


class Completion(BaseModel, frozen=True):
    """The cache stores this as JSON."""

    text: str
    is_truncated: bool = False
    is_refused: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None

    @classmethod
    def from_body(cls, body: ResponseBody) -> Self:
        """Return the first choice of `body`, or raise `ResponseError`."""
        choice, usage = body.choices[0] if body.choices else _Choice(), body.usage or _Usage()
        message, reason = choice.message or _Message(), choice.finish_reason or ""
        error, content = body.error or choice.error, message.content or ""
        is_refused = bool(message.refusal or _REFUSAL_REASON.match(reason)) or is_refusal(error)
        if not is_refused and (error or reason in _FAILURE_REASONS):
            raise ResponseError(f"the server reported an error ({describe_error(error or reason)})")
        if not (is_refused or choice.message or reason):
            raise ResponseError("the response is not a chat completion")
        return cls(
            text=content if isinstance(content, str) else "".join(part.text for part in content),
            is_truncated=reason in _TRUNCATION_REASONS,
            is_refused=is_refused,
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.output_tokens,
        )


def is_refusal(error: object) -> bool:
    """Whether the error object of a response says that a content filter rejected the prompt."""
    if not isinstance(error, dict):
        return False
    metadata = error.get("metadata")  # OpenRouter's moderation has the status 403 as its code.
    is_flagged = isinstance(metadata, dict) and "flagged_input" in metadata
    return is_flagged or error.get("code") in _REFUSAL_CODES


def describe_error(error: object) -> str:
    """Return the message of an error object, or else its text, as one short line."""
    message = error.get("message") if isinstance(error, dict) else None
    return textwrap.shorten(flatten_text(str(message or error)), 300)
