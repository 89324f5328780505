"""The tools that preview changes to the taxonomy's file, and write a previewed result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import Annotated, Any, Literal

from mcp.types import CallToolResult
from pydantic import BaseModel, Field

from taxograft.editing import Decision, Revision, apply
from taxograft.errors import TaxograftError
from taxograft.mcp.browsing import ConceptName, NonEmptyText
from taxograft.mcp.results import MAX_PAGE_CHARACTERS, Offset, ResultCache, build_result
from taxograft.mcp.snapshots import SnapshotLoader
from taxograft.mcp.terms import TermRegistry
from taxograft.placement.requests import MAX_SYNONYMS, NormalizedText, StrictModel
from taxograft.review.taxonomy_file import compute_digest
from taxograft.taxonomy import Taxonomy, Term
from taxograft.taxonomy.labels import LabelMatch, compare_labels
from taxograft.taxonomy.provisional_ids import is_provisional_id

# The summary of a preview lists every change, and must stay short.
_MAX_CHANGES = 200
_MAX_PROPERTIES = 100
# Each preview holds the parsed old and new files.
_MAX_CACHED_PREVIEWS = 3

TextList = Annotated[list[NonEmptyText], Field(max_length=MAX_SYNONYMS)]


class Change(StrictModel):
    action: Literal["add", "synonym", "move", "update"] = Field(
        "add",
        description="add: create the term under parents, or give an existing concept further "
        "parents. synonym: add label and synonyms to the one concept in parents. "
        "move: put the existing concept under parents instead. "
        "update: give the existing concept the details that it lacks; parents may be empty.",
    )
    id: NormalizedText = Field(
        "",
        description="The term's id from place_terms, which supplies its label, definition and "
        "synonyms if they are omitted. For a move, the concept's id.",
    )
    label: NormalizedText = ""
    parents: TextList = Field(
        description="The ids, unambiguous labels or paths of concepts, or of other new terms in "
        "changes. An empty list means the top level."
    )
    definition: NormalizedText | None = None
    synonyms: TextList | None = None
    references: TextList = Field([], description="The definition's sources, such as PMID:123.")
    contributor: NormalizedText = Field("", description="An ORCID or a name to credit.")
    old_parents: TextList = Field([], description="The parents that a move replaces, if ambiguous.")
    properties: dict[NonEmptyText, TextList] = Field(
        {},
        max_length=_MAX_PROPERTIES,
        description="Further values by property, such as label@fr, definition@fr, broad synonyms, "
        "synonym references, part_of, xref, example, or any other property that the file uses.",
    )


class ChangedConcept(ConceptName):
    parents: list[ConceptName]
    is_new: bool = False


class ChangeSummary(BaseModel):
    counts: dict[str, int] = Field(
        description="New concepts, synonyms, parents, details and moves."
    )
    concepts: list[ChangedConcept] = Field(description="The result of each change, in order.")
    warnings: Sequence[str] = ()


class PreviewPage(BaseModel):
    preview_id: str
    summary: ChangeSummary | None = Field(default=None, description="Only on the first page.")
    diff: str = Field(description="A unified diff. Pages continue mid-line.")
    next_offset: int | None = Field(default=None, description="Present if the diff continues.")


@dataclass(frozen=True)
class _Preview:
    decisions: Sequence[Decision]
    revision: Revision
    summary: ChangeSummary
    file_digest: str


class ChangeTools:
    def __init__(
        self, loader: SnapshotLoader, registry: TermRegistry, write_options: Mapping[str, Any]
    ) -> None:
        self._loader, self._registry, self._write_options = loader, registry, write_options
        self._previews = ResultCache[_Preview](_MAX_CACHED_PREVIEWS)
        self._applied_ids: set[str] = set()
        # Serializes writes, and bounds the memory that concurrent previews use.
        self._lock = Lock()

    def preview_changes(
        self,
        changes: Annotated[list[Change], Field(min_length=1, max_length=_MAX_CHANGES)]
        | None = None,
        preview_id: Annotated[
            str | None, Field(description="Instead of changes, for a later page of the diff.")
        ] = None,
        offset: Offset = 0,
    ) -> Annotated[CallToolResult, PreviewPage]:
        """Validate changes, allocate real ids and return the file's diff. It writes nothing.

        To accept a placement, pass {"id": "new:1", "parents": [the chosen candidate's id]}. If that
        parent is another new term, include a change for it too, in any order. Terms need not come
        from place_terms: give a label instead of an id. Read the warnings in the summary. An error
        names a change by its row, counting from 1.
        """
        if bool(changes) == bool(preview_id):
            raise TaxograftError("Pass either changes, or the preview_id of an earlier result.")
        with self._lock:
            preview_id = preview_id or self._previews.add_result(self._build_preview(changes or ()))
            preview = self._get_preview(preview_id)
        diff, end = preview.revision.diff, offset + MAX_PAGE_CHARACTERS
        page = PreviewPage(
            preview_id=preview_id,
            summary=None if offset else preview.summary,
            diff=diff[offset:end],
            next_offset=end if end < len(diff) else None,
        )
        return build_result(page)

    def apply_changes(
        self, preview_id: Annotated[str, Field(description="From preview_changes.")]
    ) -> Annotated[CallToolResult, ChangeSummary]:
        """Write exactly the diff that preview_changes returned to the taxonomy's file, atomically.

        It fails, and writes nothing, if the file has changed since the preview.
        """
        with self._lock:
            preview, path = self._get_preview(preview_id), self._loader.path
            if compute_digest(path) != preview.file_digest:
                raise TaxograftError(
                    f"{path} has changed since this preview, so nothing was written. "
                    "Call preview_changes again."
                )
            preview.revision.save(path)
            self._applied_ids.add(preview_id)
            del self._previews.results[preview_id]
            for decision, concept in zip(preview.decisions, preview.summary.concepts, strict=True):
                if decision.id:
                    self._registry.applied_concepts[decision.id] = concept.id, concept.label
        return build_result(preview.summary)

    def _get_preview(self, preview_id: str) -> _Preview:
        if preview_id in self._applied_ids:
            raise TaxograftError("This preview is already applied. Check it with get_concept.")
        if (preview := self._previews.results.get(preview_id)) is None:
            message = "This preview_id is unknown or has expired. Call preview_changes again."
            raise TaxograftError(message)
        return preview

    def _build_preview(self, changes: Sequence[Change]) -> _Preview:
        taxonomy, path = self._loader.load_snapshot().taxonomy, self._loader.path
        file_digest = compute_digest(path)
        decisions = _link_terms(
            [self._build_decision(change, row, taxonomy) for row, change in enumerate(changes, 1)],
            self._registry,
            taxonomy,
        )
        revision = apply(path, decisions, **self._loader.read_options, **self._write_options)
        return _Preview(decisions, revision, _build_summary(revision), file_digest)

    def _build_decision(self, change: Change, row: int, taxonomy: Taxonomy) -> Decision:
        """Return `change` as a decision, with omitted fields taken from the placed term."""
        id, term = change.id, self._registry.terms.get(change.id, Term(""))
        if change.label and not _is_same_label(change.label, term.label):
            term = Term("")  # The caller has renamed the term, or reuses its id for another.
        # A term that is already written must not be added a second time.
        applied_id = self._registry.find_applied_id(id, taxonomy)
        if applied_id and _is_same_label(change.label or term.label, taxonomy[applied_id].label):
            id, term = applied_id, Term(taxonomy[applied_id].label)
        elif change.action in ("move", "update"):
            term = Term("")
        definition = term.definition if change.action == "add" else ""
        decision = Decision(
            change.label or term.label,
            tuple(change.parents),
            change.action,
            id,
            synonyms=term.synonyms if change.synonyms is None else tuple(change.synonyms),
            definition=definition if change.definition is None else change.definition,
            references=tuple(change.references),
            contributor=change.contributor,
            old_parents=tuple(change.old_parents),
            source="changes",
            row=row,
            properties=change.properties,
        )
        if term.error:
            raise decision.build_error(f"place_terms rejected {id} ({term.error}). Omit the id")
        if not decision.label and (not id or is_provisional_id(id)):
            raise decision.build_error("give a label, or an id that place_terms has returned")
        return decision


def _link_terms(
    decisions: list[Decision], registry: TermRegistry, taxonomy: Taxonomy
) -> list[Decision]:
    """Resolve each parent that is a placed term's id, but not the id of any of `decisions`."""

    def resolve_parent(name: str, child: Decision) -> str:
        if name in taxonomy or any(decision.id == name for decision in decisions):
            return name
        if concept_id := registry.find_applied_id(name, taxonomy):
            return concept_id
        if (term := registry.terms.get(name)) is None:
            return name
        for index, other in enumerate(decisions):
            is_unnamed_term = not other.id and other.action != "move" and other.row != child.row
            if is_unnamed_term and _is_same_label(other.label, term.label):
                decisions[index] = replace(other, id=name)
                return name
        raise child.build_error(
            f"its parent {name} is the new term {term.label!r}, which is not in changes. "
            f"Add a change with the id {name}, or choose another parent"
        )

    parents = [tuple(resolve_parent(name, d) for name in d.parents) for d in decisions]
    return [replace(d, parents=names) for d, names in zip(decisions, parents, strict=True)]


def _is_same_label(first: str, second: str) -> bool:
    return compare_labels(first, second) == LabelMatch.SAME


def _build_summary(revision: Revision) -> ChangeSummary:
    taxonomy = revision.taxonomy  # Building the new file may add warnings, so it comes first.
    concepts = [
        ChangedConcept(
            id=id,
            label=taxonomy[id].label,
            parents=ConceptName.build_list(taxonomy, taxonomy[id].parents),
            is_new=id in revision.added,
        )
        for id in filter(None, revision.ids)
    ]
    return ChangeSummary(counts=revision.counts, concepts=concepts, warnings=revision.warnings)
