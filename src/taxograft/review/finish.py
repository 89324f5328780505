"""Preview, save and export the result of a review."""

import io
import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from taxograft.errors import TaxograftError
from taxograft.review.conflicts import find_blocked_ids
from taxograft.review.entries import StaleStateError
from taxograft.review.messages import describe_error
from taxograft.review.revision import ReviewRevision
from taxograft.review.save_writer import check_export_overwrite, prepare_save, write_save
from taxograft.review.saves import SavedChanges
from taxograft.review.session import ReviewSession
from taxograft.utils.cache import compute_content_key

DownloadKind: TypeAlias = Literal[
    "file", "diff", "table.csv", "table.xlsx", "robot.tsv", "kgcl.kgcl"
]

# After a kind of download, the key of its messages in `SavedChanges.downloads`. It is stored.
_OMISSIONS_SUFFIX = " omissions"
_STALE_MESSAGE = "The decisions or the files have changed. Look at the new diff."


@dataclass
class SavePreview:
    """What a save would do. `counts` and `diff` are None if `error` prevents computing them."""

    key: str
    target_name: str
    blocked_count: int
    restorable_count: int
    warnings: list[str] = field(default_factory=list)
    counts: Mapping[str, int] | None = None
    diff: str | None = None
    last_changes: SavedChanges | None = None
    """The changes of the last save, if none are pending."""
    error: TaxograftError | None = None


class ReviewFinalizer:
    """A snapshot of the pending decisions, except those that `find_blocked_ids` returns."""

    def __init__(self, session: ReviewSession) -> None:
        with session.lock:
            session.reload_if_outdated()
            self._session, self._files, self._draft = session, session.files, session.draft
            self._baseline, self._saves = session.baseline, session.saves
            self._epoch = session.epoch
            self._blocked_ids = find_blocked_ids(self._draft, session.listed_terms)
        self._savable_draft = self._draft.omit_decisions(self._blocked_ids)

    @cached_property
    def preview_key(self) -> str:
        """A hash that changes whenever the result of a save would change."""
        concept_ids: object = None
        with suppress(TaxograftError):
            # The ids also depend on files outside the signature, such as an idranges file.
            concept_ids = self._review_revision.revision.ids
        versions = [(entry.id, entry.version) for entry in self._draft.pending_entries]
        return compute_content_key(self._epoch, versions, sorted(self._blocked_ids), concept_ids)

    def check_key(self, key: str) -> None:
        # Computing the key reads the file again, so the test for a changed file comes second.
        if (
            key != self.preview_key
            or self._session.is_outdated()
            or self._session.epoch != self._epoch
        ):
            raise StaleStateError(_STALE_MESSAGE)

    def build_preview(self) -> SavePreview:
        """Return errors in the preview instead of raising them, since an export may succeed."""
        preview = SavePreview(
            key=self.preview_key,
            target_name=self._files.target_path.name,
            blocked_count=len(self._blocked_ids),
            restorable_count=len(self._draft.find_restorable_ids()),
            warnings=[self._baseline.notice] if self._baseline.notice else [],
        )
        try:
            preview.counts = self._review_revision.revision.counts
            if kind := self._files.export_kind:
                self._review_revision.build_export(kind, self._files.target_path.suffix)
            preview.diff = self._review_revision.revision.diff
            preview.last_changes = self._last_changes
            self._check_overwrite()
        except TaxograftError as error:
            preview.error = error
        with suppress(TaxograftError):
            preview.warnings += self._review_revision.describe_omissions()
        return preview

    def save_changes(self, key: str) -> None:
        self.check_key(key)
        review_revision, files = self._review_revision, self._files
        terms = review_revision.build_saved_terms(files.is_export)
        changes = self._build_changes() if self._has_changes() else None
        self._check_overwrite()
        revision = review_revision.export_revision if files.is_export else review_revision.revision
        with self._session.lock:
            save = prepare_save(files, self._baseline, self._saves, terms)
            self.check_key(key)  # Rendering a large file takes long enough for an edit to arrive.
            try:
                write_save(files, self._session.store, save, revision, changes)
            finally:
                self._session.reload_files()

    def build_download(self, kind: DownloadKind, key: str | None = None) -> tuple[str, bytes]:
        """Return a file name and its content, which match the preview with this `key`."""
        if key is not None:
            self.check_key(key)
        source_path = Path(self._files.taxonomy_path)
        if kind == "file":
            revision = self._review_revision.revision
            if source_path.is_dir() or revision.files.keys() - {Path(self._baseline.file.path)}:
                return f"{source_path.absolute().name}.zip", _build_archive(revision.files)
            return source_path.name, revision.content
        filename = f"{source_path.stem}.diff" if kind == "diff" else f"{source_path.stem}-{kind}"
        if self._has_changes():
            return filename, self._render_download(kind)[0]
        if self._last_changes is None:
            raise TaxograftError("There are no changes to download.")
        content = self._last_changes.downloads[kind]
        if isinstance(content, str):
            raise TaxograftError(content)
        return filename, content

    def describe_download_omissions(self, kind: DownloadKind) -> list[str]:
        """Return the messages about what this download leaves out, besides the preview's."""
        if kind in ("file", "diff"):
            return []
        if self._has_changes():
            return self._render_download(kind)[1]
        downloads = self._last_changes.downloads if self._last_changes else {}
        return list(json.loads(downloads.get(kind + _OMISSIONS_SUFFIX, "[]")))

    @cached_property
    def _review_revision(self) -> ReviewRevision:
        return ReviewRevision(self._files, self._baseline.file, self._savable_draft, self._saves)

    @cached_property
    def _last_changes(self) -> SavedChanges | None:
        """The last save's changes, which are shown and downloaded while none are pending."""
        if self._has_changes():
            return None
        with self._session.lock:
            return self._session.store.load_last_changes()

    def _has_changes(self) -> bool:
        return any(self._review_revision.export_revision.counts.values())

    def _check_overwrite(self) -> None:
        included_ids = {entry.id for entry in self._savable_draft.pending_entries}
        check_export_overwrite(self._files, self._saves, self._draft.entries, included_ids)

    def _render_download(self, kind: str) -> tuple[bytes, list[str]]:
        """Return the content, and the messages about what it leaves out."""
        if kind == "diff":
            return self._review_revision.revision.diff.encode(), []
        export_name, suffix = kind.split(".")
        return self._review_revision.build_export(export_name, f".{suffix}")

    def _build_changes(self) -> SavedChanges:
        downloads: dict[str, bytes | str] = {}
        for kind in get_args(DownloadKind):
            if kind == "file":
                continue
            try:
                downloads[kind], omissions = self._render_download(kind)
                downloads[kind + _OMISSIONS_SUFFIX] = json.dumps(omissions)
            except TaxograftError as error:
                downloads[kind] = describe_error(error)
        return SavedChanges(self._review_revision.revision.counts, downloads)


def _build_archive(files: Mapping[Path, bytes]) -> bytes:
    if not files:
        raise TaxograftError("There are no changes to download.")
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path.name, content)
    return buffer.getvalue()
