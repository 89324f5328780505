"""A taxonomy file that decisions can be applied to: the input, or an existing output."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from taxograft.formats.detection import build_read_options, open_document, resolve_branch_id
from taxograft.formats.document import (
    Document,
    IdScheme,
    ReadOptions,
    UnwritableError,
    WritableDocument,
    group_by_key,
)
from taxograft.formats.imports import ImportClosure
from taxograft.formats.projects import list_member_paths
from taxograft.formats.text.source import translate_read_errors
from taxograft.taxonomy import Concept, Taxonomy
from taxograft.utils.cache import compute_content_key
from taxograft.utils.files import has_content


@dataclass(frozen=True)
class TaxonomyFile:
    path: str
    taxonomy: Taxonomy
    """The taxonomy under review, which --branch restricts to one branch."""
    full_taxonomy: Taxonomy
    id_scheme: IdScheme
    stores_definitions: bool
    reserved_ids: frozenset[str]
    imports: ImportClosure | None
    document: Document

    @classmethod
    def load(
        cls, path: str, read_options: Mapping[str, Any], project_path: str = ""
    ) -> "TaxonomyFile":
        """Read `path`. `project_path` is the input file, if `path` is a version of it."""
        document = open_taxonomy_document(path, read_options, project_path)
        branch = read_options.get("branch")
        taxonomy = full_taxonomy = document.taxonomy
        if branch:
            taxonomy = full_taxonomy.extract_branch(resolve_branch_id(document, branch))
        return cls(
            path,
            taxonomy,
            full_taxonomy,
            document.id_scheme,
            "definition" in document.supported_details,
            frozenset(document.get_reserved_ids()),
            document.imports,
            document,
        )

    @property
    def name(self) -> str:
        return Path(self.path).name

    @property
    def has_ids(self) -> bool:
        """False if a concept's id is its label or its path."""
        return self.id_scheme.has_stored_ids

    def find_concept(self, id: str) -> Concept | None:
        """Return the live or retired concept with this id."""
        return self.full_taxonomy.get(id) or self.full_taxonomy.retired.get(id)

    def is_id_used(self, id: str) -> bool:
        return id in self.reserved_ids or self.find_concept(id) is not None

    def can_store_synonyms(self, ids: Sequence[str]) -> bool:
        """Whether these concepts can gain synonyms, if need be in a new column or key."""
        document, taxonomy = self.document, self.document.own_taxonomy
        if "synonyms" in document.supported_details or not isinstance(document, WritableDocument):
            return True  # A read-only file gives only exports, which have synonyms.
        # Any existing concept stands in for those that are not in the file yet.
        existing_ids = [id for id in ids if id in taxonomy] or [*taxonomy][:1]
        try:
            document.add_synonyms(dict.fromkeys(existing_ids, ("synonym",)))
        except UnwritableError:
            return False
        return True

    def find_by_definition(self, definition: str) -> Sequence[Concept]:
        return self._concepts_by_definition.get(definition, ())

    @cached_property
    def _concepts_by_definition(self) -> dict[str, list[Concept]]:
        return group_by_key((c.definition, c) for c in self.full_taxonomy.values() if c.definition)


def open_taxonomy_document(
    path: str, read_options: Mapping[str, Any], project_path: str = ""
) -> Document:
    return open_document(path, convert_read_options(read_options, project_path))


def convert_read_options(keywords: Mapping[str, Any], project_path: str) -> ReadOptions:
    """Convert the keyword arguments of `taxograft.load`."""
    values = map(keywords.get, ("language", "columns", "sheet", "relation", "format"))
    return replace(build_read_options(*values), project_path=project_path)


def compute_digest(path: str | Path) -> str:
    """Return the SHA-256 of a file or of a directory's taxonomy, or "" if it has no content."""
    if Path(path).is_dir():
        digests = (f"{member.name} {compute_digest(member)}" for member in list_member_paths(path))
        return compute_content_key(*digests)
    if not has_content(path):
        return ""
    with translate_read_errors(path), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
