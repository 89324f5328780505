"""The JSON that the store holds, and its conversion to and from the review's classes.

The field names of these record types are the stored keys. Never rename one: add a record type
with the next version and a migration. The classes that they convert to can change freely.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, TypeAdapter

from taxograft.review.entries import ConceptSnapshot, ReviewEntry
from taxograft.review.saves import ReviewSave, SavedTerm
from taxograft.taxonomy import Concept, Term


class _StrictRecord(BaseModel):
    # No field has a default, so a missing key is an error, as an unknown key is.
    model_config = ConfigDict(extra="forbid")


class TermRecordV1(_StrictRecord):
    label: str
    definition: str
    synonyms: tuple[str, ...]
    id: str
    extra: dict[str, Any]
    error: str
    relation: str


class SnapshotRecordV1(_StrictRecord):
    label: str
    parents: tuple[str, ...]


class EntryRecordV1(_StrictRecord):
    id: str
    term: TermRecordV1
    listed: TermRecordV1 | None
    action: Literal["", "skip", "add", "synonym", "reject"]
    parents: tuple[str, ...]
    moves: dict[str, tuple[str, ...]]
    seen: dict[str, SnapshotRecordV1]
    namesakes: tuple[str, ...]
    version: int


class FindingRecordV3(_StrictRecord):
    id: str
    concept_id: str
    term: TermRecordV1
    action: Literal["", "skip", "move", "reject"]
    parents: tuple[str, ...]
    moves: dict[str, tuple[str, ...]]
    seen: dict[str, SnapshotRecordV1]
    version: int


class SavedTermRecordV2(_StrictRecord):
    entry_id: str
    version: int | None
    concept_id: str
    label: str
    parents: tuple[str, ...]
    definition: str
    is_new: bool
    added_synonyms: tuple[str, ...]
    added_parents: tuple[str, ...]
    namesakes: tuple[str, ...]


class SaveRecordV2(_StrictRecord):
    terms: list[SavedTermRecordV2]
    status: Literal["started", "complete", "uncertain"]
    output: str
    digest_before: str | None
    digest_after: str | None
    input_digest: str | None
    is_reproducible: bool


_EntryRecord: TypeAlias = EntryRecordV1 | FindingRecordV3
_ENTRY_RECORD: TypeAdapter[_EntryRecord] = TypeAdapter(_EntryRecord)
_STEP_RECORD = TypeAdapter(dict[str, _EntryRecord | None])


def encode_entry(entry: ReviewEntry) -> str:
    return _to_entry_record(entry).model_dump_json()


def decode_entry(text: str) -> ReviewEntry:
    return _from_entry_record(_ENTRY_RECORD.validate_json(text))


def encode_step(previous_entries: Mapping[str, ReviewEntry | None]) -> str:
    records = {
        id: _to_entry_record(entry) if entry else None for id, entry in previous_entries.items()
    }
    return _STEP_RECORD.dump_json(records).decode()


def decode_step(text: str) -> dict[str, ReviewEntry | None]:
    records = _STEP_RECORD.validate_json(text)
    return {id: _from_entry_record(record) if record else None for id, record in records.items()}


def encode_save(save: ReviewSave) -> str:
    return SaveRecordV2(
        terms=[_to_saved_term_record(term) for term in save.terms],
        status=save.status,
        output=save.output,
        digest_before=save.digest_before,
        digest_after=save.digest_after,
        input_digest=save.input_digest,
        is_reproducible=save.is_reproducible,
    ).model_dump_json()


def decode_save(number: int, text: str) -> ReviewSave:
    record = SaveRecordV2.model_validate_json(text)
    return ReviewSave(
        terms=tuple(map(_from_saved_term_record, record.terms)),
        status=record.status,
        output=record.output,
        digest_before=record.digest_before,
        digest_after=record.digest_after,
        input_digest=record.input_digest,
        is_reproducible=record.is_reproducible,
        number=number,
    )


def _to_term_record(term: Term) -> TermRecordV1:
    return TermRecordV1(
        label=term.label,
        definition=term.definition,
        synonyms=term.synonyms,
        id=term.id,
        extra=dict(term.extra),
        error=term.error,
        relation=term.relation,
    )


def _from_term_record(record: TermRecordV1) -> Term:
    return Term(
        label=record.label,
        definition=record.definition,
        synonyms=record.synonyms,
        id=record.id,
        extra=record.extra,
        error=record.error,
        relation=record.relation,
    )


def _to_entry_record(entry: ReviewEntry) -> _EntryRecord:
    values = {
        "id": entry.id,
        "term": _to_term_record(entry.term),
        "action": entry.action,
        "parents": entry.parents,
        "moves": dict(entry.moves),
        "seen": {
            id: SnapshotRecordV1(label=snapshot.label, parents=snapshot.parents)
            for id, snapshot in entry.snapshots.items()
        },
        "version": entry.version,
    }
    if entry.concept_id:
        return FindingRecordV3.model_validate(values | {"concept_id": entry.concept_id})
    listed = _to_term_record(entry.listed_term) if entry.listed_term else None
    return EntryRecordV1.model_validate(values | {"listed": listed, "namesakes": entry.namesakes})


def _from_entry_record(record: _EntryRecord) -> ReviewEntry:
    entry = ReviewEntry(
        id=record.id,
        term=_from_term_record(record.term),
        action=record.action,
        parents=record.parents,
        moves=record.moves,
        snapshots={
            id: ConceptSnapshot(label=snapshot.label, parents=snapshot.parents)
            for id, snapshot in record.seen.items()
        },
        version=record.version,
    )
    if isinstance(record, FindingRecordV3):
        return replace(entry, concept_id=record.concept_id)
    listed_term = _from_term_record(record.listed) if record.listed else None
    return replace(entry, listed_term=listed_term, namesakes=record.namesakes)


def _to_saved_term_record(term: SavedTerm) -> SavedTermRecordV2:
    return SavedTermRecordV2(
        entry_id=term.entry_id,
        version=term.version,
        concept_id=term.concept.id,
        label=term.concept.label,
        parents=term.concept.parents,
        definition=term.concept.definition,
        is_new=term.is_new,
        added_synonyms=term.added_synonyms,
        added_parents=term.added_parents,
        namesakes=term.namesakes,
    )


def _from_saved_term_record(record: SavedTermRecordV2) -> SavedTerm:
    return SavedTerm(
        entry_id=record.entry_id,
        version=record.version,
        concept=Concept(
            record.concept_id, record.label, record.parents, definition=record.definition
        ),
        is_new=record.is_new,
        added_synonyms=record.added_synonyms,
        added_parents=record.added_parents,
        namesakes=record.namesakes,
    )
