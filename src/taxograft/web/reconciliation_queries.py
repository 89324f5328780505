"""Parse one query of the Reconciliation API into a term."""

import math
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from taxograft.placement.placer import MAX_LABEL_LENGTH
from taxograft.placement.requests import (
    MAX_CANDIDATES,
    MAX_SYNONYMS,
    NormalizedText,
    TermInput,
    format_validation_error,
)
from taxograft.taxonomy import Term

DEFAULT_LIMIT = 5


class ParsedQuery(NamedTuple):
    term: Term | None
    """None if the query is valid but has only properties that the service ignores."""
    limit: int = DEFAULT_LIMIT


class _QueryProperty(BaseModel):
    pid: str
    v: Any


class _ReconciliationQuery(BaseModel):
    """One query. Its `type` key is ignored, as the specification allows."""

    query: NormalizedText | None = None
    limit: int | None = Field(None, ge=1)
    properties: list[_QueryProperty] | None = Field(None, max_length=100)


def _unwrap_value(value: object) -> object:
    """Reduce a property value to a scalar. A data frame's empty cell is null or NaN."""
    if isinstance(value, dict):
        return value.get("name") or value.get("id")
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value) if isinstance(value, bool) else value


_ValueList = Annotated[
    list[Annotated[str, BeforeValidator(_unwrap_value)]], Field(max_length=MAX_SYNONYMS)
]


class _PropertyValues(BaseModel):
    """The values by property id. Those of other properties are not validated."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    definition: _ValueList = []
    synonyms: _ValueList = []


def parse_query(raw_query: object) -> ParsedQuery:
    """Parse one JSON query. An invalid one results in a term with an `error`."""
    if not isinstance(raw_query, dict):
        return ParsedQuery(Term("", error="a query must be a JSON object"))
    try:
        query = _ReconciliationQuery.model_validate(raw_query)
        limit = min(query.limit or DEFAULT_LIMIT, MAX_CANDIDATES)
        return ParsedQuery(_build_term(query), limit)
    except ValidationError as error:
        return ParsedQuery(
            Term("", error=format_validation_error(error.errors()).removesuffix("."))
        )


def _build_term(query: _ReconciliationQuery) -> Term | None:
    values_by_id: dict[str, list[object]] = {}
    for item in query.properties or ():
        item_values = item.v if isinstance(item.v, list) else [item.v]
        values_by_id.setdefault(item.pid, []).extend(item_values)
    values = _PropertyValues.model_validate(values_by_id)
    term = TermInput(
        label=query.query or "",
        definition=" ".join(values.definition),
        synonyms="|".join(values.synonyms).split("|"),
    ).to_term()
    if term.label or not query.properties:
        return term
    # A query may have only properties, but a term needs a label.
    label, *synonyms = term.synonyms or [term.definition[:MAX_LABEL_LENGTH]]
    return Term(label, term.definition, tuple(synonyms)) if label else None
