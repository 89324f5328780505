"""The tools that read the taxonomy without the model."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Annotated, Self

from mcp.types import CallToolResult
from pydantic import BaseModel, Field, StringConstraints

from taxograft.mcp.results import Limit, Offset, Page, build_page, build_result, truncate_text
from taxograft.mcp.snapshots import SnapshotLoader
from taxograft.placement.requests import MAX_TEXT_CHARACTERS
from taxograft.taxonomy import Taxonomy

_MAX_SUMMARY_CHARACTERS = 200
_MAX_DEFINITION_CHARACTERS = 5000
_MAX_SYNONYMS_SHOWN = 100
_MAX_CHILDREN_SHOWN = 20

NonEmptyText = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT_CHARACTERS)
]
ConceptReference = Annotated[
    NonEmptyText, Field(description='An id, an unambiguous label, or a path such as "tea > chai".')
]


IMPORTED_DESCRIPTION = "The import that defines it. It can be a parent, but cannot be changed."


class ConceptName(BaseModel):
    id: str
    label: str

    @classmethod
    def build_list(cls, taxonomy: Taxonomy, ids: Sequence[str]) -> list[Self]:
        return [cls(id=id, label=taxonomy[id].label) for id in ids]


class ConceptSummary(ConceptName):
    path: Sequence[str] = Field(description="The labels from a root down to the concept.")
    definition: str = ""
    synonyms: Sequence[str] = ()
    imported_from: str = Field(default="", description=IMPORTED_DESCRIPTION)


class SearchPage(Page):
    concepts: list[ConceptSummary]


class ConceptDetails(ConceptSummary):
    translations: Sequence[str] = Field(default=(), description="Names with a language tag.")
    retired: bool = False
    parents: list[ConceptName]
    children: list[ConceptName] = Field(description=f"The first {_MAX_CHILDREN_SHOWN}.")
    child_count: int
    line: int | None = Field(default=None, description="The line or row in the file.")


class SubtreeNode(ConceptName):
    parent: str | None = None
    depth: int
    child_count: int = 0
    imported_from: str = Field(default="", description=IMPORTED_DESCRIPTION)


class SubtreePage(Page):
    concepts: list[SubtreeNode]


class BrowsingTools:
    def __init__(self, loader: SnapshotLoader) -> None:
        self._loader = loader

    def search_concepts(
        self, query: NonEmptyText, offset: Offset = 0, limit: Limit = 10
    ) -> Annotated[CallToolResult, SearchPage]:
        """Find live concepts by id, or by a label or synonym that contains every word of the query.

        Exact matches come first. The search compares text, not meaning: use place_terms to find
        concepts that are related to a term, or that duplicate it under another name.
        """
        snapshot = self._loader.load_snapshot()

        def build_summary(id: str) -> ConceptSummary:
            concept = snapshot.taxonomy[id]
            return ConceptSummary(
                id=id,
                label=concept.label,
                path=snapshot.taxonomy.get_label_path(id),
                definition=truncate_text(concept.definition, _MAX_SUMMARY_CHARACTERS),
                synonyms=concept.synonyms[:5],
                imported_from=concept.imported_from,
            )

        ids = snapshot.search_index.search_ids(query)
        concepts, next_offset = build_page(ids, offset, limit, build_summary)
        return build_result(SearchPage(concepts=concepts, total=len(ids), next_offset=next_offset))

    def get_concept(self, concept: ConceptReference) -> Annotated[CallToolResult, ConceptDetails]:
        """Get one concept's definition, synonyms, path, parents and first children.

        Use it to check a suggested parent or duplicate. get_subtree lists all the children.
        """
        snapshot = self._loader.load_snapshot()
        taxonomy, record = snapshot.taxonomy, snapshot.find_concept(concept)
        is_live, child_ids = record.id in taxonomy, taxonomy.children(record.id)
        details = ConceptDetails(
            id=record.id,
            label=record.label,
            path=taxonomy.get_label_path(record.id) if is_live else (),
            definition=truncate_text(record.definition, _MAX_DEFINITION_CHARACTERS),
            synonyms=record.synonyms[:_MAX_SYNONYMS_SHOWN],
            imported_from=record.imported_from,
            translations=[
                f"{name}@{tag}" for tag, name in record.translations[:_MAX_SYNONYMS_SHOWN]
            ],
            retired=not is_live,
            parents=ConceptName.build_list(taxonomy, record.parents if is_live else ()),
            children=ConceptName.build_list(taxonomy, child_ids[:_MAX_CHILDREN_SHOWN]),
            child_count=len(child_ids),
            line=record.line,
        )
        return build_result(details)

    def get_subtree(
        self,
        concept: ConceptReference | None = None,
        depth: Annotated[int, Field(ge=0, description="The number of levels to descend.")] = 1,
        offset: Offset = 0,
        limit: Limit = 100,
    ) -> Annotated[CallToolResult, SubtreePage]:
        """List a concept and its descendants in depth-first order. Omit concept for the roots.

        A concept with several parents is listed under each, and expanded under only one.
        """
        snapshot = self._loader.load_snapshot()
        taxonomy = snapshot.taxonomy

        def build_node(row: tuple[str, str | None, int]) -> SubtreeNode:
            id, parent_id, node_depth = row
            label, child_count = taxonomy[id].label, len(taxonomy.children(id))
            return SubtreeNode(
                id=id,
                label=label,
                parent=parent_id,
                depth=node_depth,
                child_count=child_count,
                imported_from=taxonomy[id].imported_from,
            )

        root_ids = [snapshot.find_live_id(concept)] if concept else taxonomy.roots
        rows = list(iter_subtree(taxonomy, root_ids, depth))
        nodes, next_offset = build_page(rows, offset, limit, build_node)
        return build_result(SubtreePage(concepts=nodes, total=len(rows), next_offset=next_offset))


def iter_subtree(
    taxonomy: Taxonomy, root_ids: Sequence[str], max_depth: int
) -> Iterator[tuple[str, str | None, int]]:
    """Yield (id, parent id, depth) in depth-first order, and each edge at most once.

    A concept is expanded where it is shallowest, so that every concept within `max_depth` appears.
    """
    nearest_parents: dict[str, str | None] = dict.fromkeys(root_ids)
    queue = deque((id, 0) for id in root_ids)
    while queue and queue[0][1] < max_depth:
        id, depth = queue.popleft()
        for child_id in taxonomy.children(id):
            if child_id not in nearest_parents:
                nearest_parents[child_id] = id
                queue.append((child_id, depth + 1))
    stack: list[tuple[str, str | None, int]] = [(id, None, 0) for id in reversed(root_ids)]
    while stack:
        id, parent_id, depth = stack.pop()
        yield id, parent_id, depth
        if depth < max_depth and nearest_parents[id] == parent_id:
            stack += [(child_id, id, depth + 1) for child_id in reversed(taxonomy.children(id))]
