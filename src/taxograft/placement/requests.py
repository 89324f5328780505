"""The schema and limits of a placement request, which the HTTP and MCP servers share."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    SkipValidation,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import ErrorDetails

from taxograft.taxonomy import Term

MAX_TERMS_PER_REQUEST = 10_000
MAX_TEXT_CHARACTERS = 20_000
MAX_SYNONYMS = 1000
MAX_CANDIDATES = 100
# Additional requests are queued, since each one may build its own index.
MAX_CONCURRENT_REQUESTS = 4

NormalizedText = Annotated[
    str, Field(max_length=MAX_TEXT_CHARACTERS), AfterValidator(lambda text: " ".join(text.split()))
]
_TEXT_ADAPTER = TypeAdapter(NormalizedText)


class StrictModel(BaseModel):
    """A request body in which an unknown key is an error, so that a misspelling is not ignored."""

    model_config = ConfigDict(extra="forbid")


class TermInput(StrictModel):
    label: NormalizedText
    definition: NormalizedText | None = None
    synonyms: list[NormalizedText] = Field([], max_length=MAX_SYNONYMS, fail_fast=True)
    id: NormalizedText | None = None
    parent: NormalizedText | None = Field(
        default=None,
        description="The proposed parent, as context: the id, label or path (A > B) of another "
        "term, of a concept, or of a category in the term's own hierarchy.",
    )

    def to_term(self) -> Term:
        synonyms = tuple(filter(None, self.synonyms))
        extra = {"parent": self.parent} if self.parent else {}
        return Term(self.label, self.definition or "", synonyms, self.id or "", extra)


class ItemInput(TermInput):
    label: NormalizedText = Field(
        validation_alias=AliasChoices("label", "title", "name"),
        description='The title. The key may also be "title" or "name".',
    )
    definition: NormalizedText | None = Field(
        None,
        validation_alias=AliasChoices("definition", "description"),
        description='Text or HTML. The key may also be "description".',
    )


# `parse_term` validates each item, so that an invalid one does not fail the request.
TermList = Annotated[
    list[SkipValidation[NormalizedText | TermInput]],
    Field(
        max_length=MAX_TERMS_PER_REQUEST,
        examples=[["flat white", {"label": "prosecco", "definition": "A sparkling wine."}]],
    ),
]
ItemList = Annotated[
    list[SkipValidation[NormalizedText | ItemInput]],
    Field(
        max_length=MAX_TERMS_PER_REQUEST,
        examples=[["Trail Pro 2-person tent", {"title": "Nordkapp 40", "description": "A stove."}]],
    ),
]
CandidateCount = Annotated[
    int, Field(ge=1, le=MAX_CANDIDATES, description="The maximum number of candidates per term.")
]
NestFlag = Annotated[bool, Field(description="Whether a new term may be another's parent.")]


def parse_term(item: object, schema: type[TermInput] = TermInput) -> Term:
    """Return `item` as a term. An invalid one gets an `error`, and keeps a valid label and id."""
    if not isinstance(item, str | dict):
        return Term("", error="a term must be a string, or an object with a label")
    fields = {"label": item} if isinstance(item, str) else item
    try:
        return schema.model_validate(fields).to_term()
    except ValidationError as error:
        label, id = (_parse_text_or_empty(fields.get(key)) for key in ("label", "id"))
        return Term(label, id=id, error=format_validation_error(error.errors()).removesuffix("."))


def format_validation_error(errors: Sequence[ErrorDetails]) -> str:
    """Return the location and message of the first error, without the input, which may be huge."""
    location = ".".join(str(segment)[:50] for segment in errors[0]["loc"])
    return f"{location}: {errors[0]['msg']}." if location else f"{errors[0]['msg']}."


def _parse_text_or_empty(value: object) -> str:
    try:
        return _TEXT_ADAPTER.validate_python(value)
    except ValidationError:
        return ""
