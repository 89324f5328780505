"""The Reconciliation API 0.2. Its candidates are parents for the queried term, not matches."""

import json
from collections.abc import Awaitable, Callable, Sequence
from html import escape
from typing import Annotated, Any
from urllib.parse import quote, unquote

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from taxograft.formats import iris
from taxograft.placement import Candidate, Placement
from taxograft.placement.results import TOP_LEVEL_LABEL
from taxograft.taxonomy import Taxonomy, Term, normalize_label
from taxograft.taxonomy.search import ConceptSearchIndex
from taxograft.web.application import MAX_BODY_BYTES
from taxograft.web.reconciliation_queries import ParsedQuery, parse_query

PATH_PREFIX = "/reconcile"
MAX_QUERIES_PER_BATCH = 1000
_SUGGEST_PAGE_SIZE = 20
_MAX_PREVIEW_CHILDREN = 8
# Follows the id in a preview URL, since OpenRefine leaves the ? and # of an id unescaped.
_ID_TERMINATOR = "?end"
_PARENT_TYPE = {"id": "parent", "name": "Parent concept"}
_PROPERTIES = [
    {"id": "definition", "name": "definition", "description": "What the new term means."},
    {"id": "synonyms", "name": "synonyms", "description": "Its other names, joined by |."},
]


def create_router(
    taxonomy: Taxonomy,
    place_terms: Callable[[Sequence[Term], int], Awaitable[list[Placement]]],
    taxonomy_name: str,
    url_token: str,
) -> APIRouter:
    router = APIRouter(prefix=PATH_PREFIX, tags=["Reconciliation"])
    search_index = ConceptSearchIndex(taxonomy.values())
    identifier_space = _infer_identifier_space(taxonomy, taxonomy_name)

    async def handle_queries(request: Request, queries: str | None) -> Response:
        if queries is None:
            base_url = f"{str(request.base_url).rstrip('/')}{PATH_PREFIX}"
            manifest = _build_manifest(base_url, taxonomy_name, identifier_space, url_token)
            return JSONResponse(manifest)
        batch = _parse_batch(queries)
        # Request one extra candidate, since the top level may be omitted from the result.
        top_k = max((query.limit for query in batch.values()), default=0) + 1
        placements = await place_terms([query.term or Term("") for query in batch.values()], top_k)
        responses = {
            key: _format_response(query, placement)
            for (key, query), placement in zip(batch.items(), placements, strict=True)
        }
        # json.dumps escapes non-ASCII characters, which matters if a key holds a lone surrogate.
        return Response(json.dumps(responses), media_type="application/json")

    @router.get("")
    @router.get("/", include_in_schema=False)
    async def get_manifest_or_batch(request: Request, queries: str | None = None) -> Response:
        """Return the service manifest or, with `queries`, the parents for a batch."""
        return await handle_queries(request, queries)

    @router.post("")
    @router.post("/", include_in_schema=False)
    async def post_batch(request: Request) -> Response:
        """Return the parents for the batch in the form field `queries`."""
        form = await request.form(max_files=0, max_part_size=MAX_BODY_BYTES)
        if not isinstance(queries := form.get("queries"), str):
            raise HTTPException(400, "Send the batch as JSON in the form field 'queries'.")
        return await handle_queries(request, queries)

    @router.get("/suggest/entity")
    def suggest_entity(
        prefix: Annotated[str, Query(max_length=1000)] = "",
        cursor: Annotated[int, Query(ge=0)] = 0,
    ) -> dict[str, Any]:
        """Search concepts by name or id, for choosing a parent that was not a candidate."""
        ids = search_index.search_ids(prefix)[cursor : cursor + _SUGGEST_PAGE_SIZE]
        return {"result": [_format_entity(Candidate.from_taxonomy(taxonomy, id, 0)) for id in ids]}

    @router.get("/suggest/property")
    def suggest_property(
        prefix: str = "", cursor: Annotated[int, Query(ge=0)] = 0
    ) -> dict[str, Any]:
        """List the properties that a query may have in addition to the term's label."""
        matches = [item for item in _PROPERTIES if normalize_label(prefix) in item["name"]]
        return {"result": matches[cursor:]}

    # The id is a path parameter, since OpenRefine leaves the & and + of an id unescaped.
    @router.get("/preview/{id:path}", response_class=HTMLResponse)
    def get_preview(request: Request, id: str) -> str:
        """Render a concept's path, definition and children."""
        query_string = f"?{request.scope['query_string'].decode()}"
        id_suffix, terminator, _ = query_string.rpartition(_ID_TERMINATOR)
        id += unquote(id_suffix)
        if not terminator and any(concept_id.startswith(f"{id}#") for concept_id in taxonomy):
            raise HTTPException(404, "The id was truncated at a #. Encode that as %23.")
        if id not in taxonomy and id != TOP_LEVEL_LABEL:
            raise HTTPException(404, "No concept has this id.")
        return _render_preview(taxonomy, id if id in taxonomy else None)

    return router


def _build_manifest(
    base_url: str, taxonomy_name: str, identifier_space: str, url_token: str
) -> dict[str, Any]:
    # OpenRefine can send a token only in a URL. A client that gets the manifest has the token.
    token_query = f"?token={url_token}" if url_token else ""
    preview_url = f"{base_url}/preview/{{{{id}}}}{_ID_TERMINATOR}{token_query.replace('?', '&')}"
    manifest: dict[str, Any] = {
        "versions": ["0.2"],
        "name": f"Parents for new terms in {taxonomy_name} (Taxograft)",
        "identifierSpace": identifier_space,
        "schemaSpace": "http://www.w3.org/2004/02/skos/core#Concept",
        "defaultTypes": [_PARENT_TYPE],
        "view": {"url": preview_url},
        "preview": {"url": preview_url, "width": 420, "height": 220},
        "suggest": {
            kind: {"service_url": base_url, "service_path": f"/suggest/{kind}{token_query}"}
            for kind in ("entity", "property")
        },
    }
    if url_token:
        manifest["authentication"] = {"type": "apiKey", "name": "token", "in": "query"}
    return manifest


def _infer_identifier_space(taxonomy: Taxonomy, taxonomy_name: str) -> str:
    namespaces = {iris.get_namespace(id) if "://" in id else "" for id in taxonomy}
    shared_namespace = namespaces.pop() if len(namespaces) == 1 else ""
    return shared_namespace or f"urn:taxograft:{quote(taxonomy_name)}:"


def _parse_batch(queries: str) -> dict[str, ParsedQuery]:
    try:
        # Unlike pydantic's parser, this one accepts a lone surrogate, which fails only its query.
        batch = json.loads(queries)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"'queries' is not valid JSON: {error}.") from error
    if not isinstance(batch, dict):
        raise HTTPException(400, "'queries' must be a JSON object with a key for each query.")
    if len(batch) > MAX_QUERIES_PER_BATCH:
        raise HTTPException(413, f"A batch has at most {MAX_QUERIES_PER_BATCH:,} queries.")
    return {key: parse_query(query) for key, query in batch.items()}


def _format_response(query: ParsedQuery, placement: Placement) -> dict[str, Any]:
    """Return the response to one query.

    A failed query has no `result`, which OpenRefine treats as an error in that cell alone.
    An empty `result` means "no match".
    """
    if query.term is None:
        return {"result": []}
    if placement.error:
        return {"status": "error", "message": placement.error}
    return {"result": _format_candidates(placement)[: query.limit]}


def _format_candidates(placement: Placement) -> list[dict[str, Any]]:
    """Return the result list. The top level is not a concept, so it is included only at rank 0."""
    return [
        _format_entity(candidate, placement.note if rank == 0 else "")
        | {
            "type": [_PARENT_TYPE],
            "score": round(100 * candidate.confidence, 2),
            "match": rank == 0 and placement.status == "confident",
        }
        for rank, candidate in enumerate(placement.candidates)
        if candidate.id is not None or rank == 0
    ]


def _format_entity(candidate: Candidate, note: str = "") -> dict[str, Any]:
    path = " > ".join(candidate.path)
    description = f"{path} (the term: {note})" if note else path
    return {
        "id": candidate.id or TOP_LEVEL_LABEL,
        "name": candidate.label,
        "description": description,
    }


def _render_preview(taxonomy: Taxonomy, id: str | None) -> str:
    candidate = Candidate.from_taxonomy(taxonomy, id, 0)
    children = taxonomy.roots if id is None else taxonomy.children(id)
    child_labels = ", ".join(taxonomy[child].label for child in children[:_MAX_PREVIEW_CHILDREN])
    hidden_count = len(children) - _MAX_PREVIEW_CHILDREN
    overflow_text = f" and {hidden_count:,} more" if hidden_count > 0 else ""
    paragraphs = [
        " > ".join(candidate.path),
        "" if id is None else taxonomy[id].definition,
        f"Children: {child_labels}{overflow_text}" if children else "",
    ]
    label = escape(candidate.label)
    body = "".join(f"<p>{escape(text)}</p>" for text in paragraphs if text)
    return f'<!doctype html><meta charset="utf-8"><title>{label}</title><b>{label}</b>{body}'
