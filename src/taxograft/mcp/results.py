"""Tool results: compact JSON, in pages that fit an agent's context."""

import json
import secrets
from collections.abc import Callable, Sequence
from threading import Lock
from typing import Annotated, Generic, TypeVar

from mcp.types import CallToolResult, TextContent
from pydantic import BaseModel, Field

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)

# About 5,000 tokens. Clients truncate or reject results that are a few times longer.
MAX_PAGE_CHARACTERS = 20_000

Offset = Annotated[int, Field(ge=0, description="The previous page's next_offset.")]
Limit = Annotated[int, Field(ge=1, le=500, description="The maximum number of items in the page.")]


class Page(BaseModel):
    total: int = Field(description="The number of items in all pages.")
    next_offset: int | None = Field(default=None, description="Present if there is another page.")


class ResultCache(Generic[T]):
    """The most recent results, by a random id that a restarted server cannot confuse."""

    def __init__(self, max_count: int) -> None:
        self._max_count, self._lock = max_count, Lock()
        self.results: dict[str, T] = {}

    def add_result(self, result: T) -> str:
        with self._lock:
            self.results[id := secrets.token_hex(4)] = result
            for expired_id in list(self.results)[: -self._max_count]:
                self.results.pop(expired_id, None)
        return id


def build_page(
    items: Sequence[T], offset: int, limit: int, convert_item: Callable[[T], Model]
) -> tuple[list[Model], int | None]:
    """Return up to `limit` converted items that fit `MAX_PAGE_CHARACTERS`, and the next offset."""
    page: list[Model] = []
    character_count = 0
    for model in map(convert_item, items[offset : offset + limit]):
        character_count += len(_serialize_model(model))
        if page and character_count > MAX_PAGE_CHARACTERS:
            break
        page.append(model)
    end = offset + len(page)
    return page, end if end < len(items) else None


def build_result(model: BaseModel) -> CallToolResult:
    """Return `model` both as structured content and as text, for clients that read only one."""
    text = _serialize_model(model)
    return CallToolResult(content=[TextContent(text=text)], structured_content=json.loads(text))


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, from a JSON file or a path, which the transport cannot encode."""
    return text.encode(errors="replace").decode()


def _serialize_model(model: BaseModel) -> str:
    fields = model.model_dump(exclude_defaults=True)
    return replace_surrogates(json.dumps(fields, ensure_ascii=False, separators=(",", ":")))
