"""The served taxonomy, which is reloaded whenever its file changes."""

import stat
from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from typing import Any

from taxograft.errors import InputError, TaxograftError
from taxograft.formats.detection import resolve_branch_id
from taxograft.formats.projects import list_member_paths
from taxograft.formats.references import DecisionReferenceResolver
from taxograft.formats.text.source import translate_read_errors
from taxograft.review.taxonomy_file import open_taxonomy_document
from taxograft.taxonomy import Concept, Taxonomy
from taxograft.taxonomy.search import ConceptSearchIndex
from taxograft.utils.files import FileSignature, read_signature

_MAX_SUGGESTIONS = 5
# A larger file is read by the first call, so that the client's handshake does not time out.
MAX_STARTUP_READ_BYTES = 1_000_000


class Snapshot:
    """One version of the taxonomy. A tool call uses the same snapshot throughout."""

    def __init__(self, path: str, read_options: Mapping[str, Any]) -> None:
        document = open_taxonomy_document(path, read_options)
        self.taxonomy, self._parse_id = document.taxonomy, document.parse_id
        self._imports = document.imports
        if branch := read_options.get("branch"):
            self.taxonomy = self.taxonomy.extract_branch(resolve_branch_id(document, branch))
        self.search_index = ConceptSearchIndex(self.taxonomy.values())
        # The resolvers build their indexes lazily, which is not thread-safe.
        self._resolver_lock = Lock()
        self._resolvers = [
            DecisionReferenceResolver(concepts.values())
            for concepts in (self.taxonomy, self.taxonomy.retired)
        ]

    def has_outdated_imports(self) -> bool:
        return self._imports is not None and self._imports.is_outdated()

    def find_concept(self, reference: str) -> Concept:
        """Return the live, or else retired, concept with this id, label or path."""
        parsed_id = self._parse_id(reference) or reference
        for resolver in self._resolvers:
            try:
                with self._resolver_lock:
                    id = resolver.find_id(reference) or resolver.find_id(parsed_id)
            except LookupError as error:
                raise TaxograftError(error.args[0]) from error
            if id is not None:
                return resolver.concepts[id]
        similar_ids = self.search_index.search_ids(reference)[:_MAX_SUGGESTIONS]
        choices = ", ".join(f"{self.taxonomy[id].label} ({id})" for id in similar_ids)
        remedy = f"Similar names: {choices}" if choices else "Find its id with search_concepts"
        raise TaxograftError(f"No concept has the id, label or path {reference!r}. {remedy}.")

    def find_live_id(self, reference: str) -> str:
        if (id := self.find_concept(reference).id) not in self.taxonomy:
            raise TaxograftError(f"{reference!r} is retired. Choose a live concept.")
        return id


class SnapshotLoader:
    def __init__(self, path: str, read_options: Mapping[str, Any]) -> None:
        self.path, self.read_options, self._lock = path, read_options, Lock()
        self._signatures = _read_signatures(path)
        self._snapshot: Snapshot | None = None
        self.first_taxonomy: Taxonomy | None = None
        """The first version that was read, which a saved model must match."""
        if sum(file.stat().st_size for file in self._signatures) <= MAX_STARTUP_READ_BYTES:
            self._reload_if_changed()

    def load_snapshot(self) -> Snapshot:
        """Return the file's current version. A broken file is an error, never a stale answer."""
        with self._lock:
            try:
                return self._reload_if_changed()
            except InputError as error:
                remedy = "Repair or restore the file, then call the tool again."
                raise TaxograftError(f"{error} {remedy}") from error

    def _reload_if_changed(self) -> Snapshot:
        # The signatures are read first, so a write during parsing causes another reload.
        signatures = _read_signatures(self.path)
        if (
            self._snapshot is None
            or signatures != self._signatures
            or self._snapshot.has_outdated_imports()
        ):
            self._snapshot, self._signatures = Snapshot(self.path, self.read_options), signatures
            self.first_taxonomy = self.first_taxonomy or self._snapshot.taxonomy
        return self._snapshot


def _read_signatures(path: str) -> dict[Path, FileSignature]:
    """Return the signature of each file of the taxonomy, other than its imports."""
    with translate_read_errors(path):
        mode = Path(path).stat().st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            raise InputError(path, "a pipe or a device cannot be reloaded. Save it as a file.")
        # A WordNet database has no members, and may be in a subdirectory.
        files = list_member_paths(path) or [
            Path(path),
            *Path(path).glob("*"),
            *Path(path).glob("dict/*"),
        ]
        return {file: read_signature(file) for file in files if file.is_file()}
