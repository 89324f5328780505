"""Write a revision to the review's target file, with a write-ahead record in the store."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from taxograft.editing import Revision
from taxograft.errors import InputError, TaxograftError
from taxograft.review.baseline import Baseline
from taxograft.review.entries import ReviewEntry
from taxograft.review.files import ReviewFiles
from taxograft.review.saves import ReviewSave, SavedChanges, SavedTerm, find_last_save
from taxograft.review.store import ReviewStore
from taxograft.review.taxonomy_file import compute_digest


def prepare_save(
    files: ReviewFiles,
    baseline: Baseline,
    saves: Sequence[ReviewSave],
    terms: tuple[SavedTerm, ...],
) -> ReviewSave:
    save = ReviewSave(terms, "started", files.output_key, compute_digest(files.target_path))
    if not files.output_path or files.is_export:
        return save
    last_save = find_last_save(saves, files.output_key)
    if baseline.is_output and last_save and last_save.input_digest is not None:
        is_unedited = last_save.is_reproducible and last_save.digest_after == save.digest_before
        return replace(save, input_digest=last_save.input_digest, is_reproducible=is_unedited)
    input_digest = compute_digest(files.taxonomy_path)
    return replace(save, input_digest=input_digest, is_reproducible=not baseline.is_output)


def write_save(
    files: ReviewFiles,
    store: ReviewStore,
    save: ReviewSave,
    revision: Revision,
    changes: SavedChanges | None,
) -> None:
    """Record `save` before the write, so that no crash leaves saved terms without a record."""
    save = store.insert_save(save, changes)
    try:
        revision.save(files.target_path)
    except TaxograftError:
        store.delete_save(save)
        raise
    store.update_saves(
        [replace(save, status="complete", digest_after=compute_digest(files.target_path))]
    )


def recover_interrupted_saves(files: ReviewFiles, store: ReviewStore) -> None:
    """Drop a started save whose file is unchanged. Mark any other as uncertain."""
    for save in store.load_saves():
        if save.status != "started":
            continue
        if compute_digest(save.output or files.taxonomy_path) == save.digest_before:
            store.delete_save(save)
        else:
            store.update_saves([replace(save, status="uncertain")])


def check_export_overwrite(
    files: ReviewFiles,
    saves: Sequence[ReviewSave],
    entries: Mapping[str, ReviewEntry],
    included_ids: Collection[str],
) -> None:
    """Raise `InputError` if replacing the existing export would lose any of its content.

    `included_ids` are the ids of the entries in the new export.
    """
    if not files.is_export or not (digest := compute_digest(files.target_path)):
        return
    last_save = find_last_save(saves, files.output_key)
    remedy = "Move it to another name, or download the changes instead."
    if last_save is None or last_save.digest_after != digest:
        message = f"Save would erase content that this review did not write. {remedy}"
        raise InputError(files.target_path, message)
    for term in last_save.terms:
        entry = entries.get(term.entry_id)
        if entry and entry.is_accepted and entry.id not in included_ids:
            raise InputError(files.target_path, f"Save would erase “{entry.term.label}”. {remedy}")
