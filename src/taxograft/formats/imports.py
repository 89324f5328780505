"""Merge the concepts of an ontology's local imports into its taxonomy. Nothing is downloaded."""

import logging
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

from taxograft.errors import InputError
from taxograft.formats import detection
from taxograft.formats.catalog import CATALOG_NAME, XmlCatalog
from taxograft.formats.document import (
    ConceptDescription,
    Document,
    ReadOptions,
    group_by_key,
)
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Problem, Taxonomy
from taxograft.taxonomy.repair import merge_concepts
from taxograft.utils.files import FileSignature, has_content, read_signature

logger = logging.getLogger(__name__)

_MAX_CACHED_FILES = 64
_MAX_LISTED_IMPORTS = 5
_GIT_LFS_POINTER = b"version https://git-lfs."


@dataclass(frozen=True)
class _ImportedFile:
    """What one import states. Every id is an IRI."""

    name: str
    is_skos: bool
    descriptions: Sequence[ConceptDescription]
    reserved_ids: frozenset[str]
    """The alternative ids, and the ids of properties and individuals."""
    referenced_ids: frozenset[str]
    import_iris: Sequence[str]
    relation_labels: Mapping[str, str]


class ImportClosure:
    """The files that `document` imports, directly or not, as the catalog beside `path` maps them.

    Attributes:
        missing_iris: The imports that are not on disk.
        errors: Why an import that is on disk cannot be read, by its IRI.
    """

    def __init__(self, document: Document, path: Path) -> None:
        self.missing_iris: list[str] = []
        self.errors: dict[str, InputError] = {}
        self._files: list[_ImportedFile] = []
        self._signatures: dict[Path, FileSignature] = {}
        self._read_files(document, path.absolute())

    def list_paths(self) -> list[Path]:
        """Return the paths of the catalogs and the imports, whether or not they exist."""
        return list(self._signatures)

    def is_outdated(self) -> bool:
        """Whether a catalog or an import has changed, appeared or disappeared."""
        return any(read_signature(path) != old for path, old in self._signatures.items())

    def collect_used_ids(self, document: Document) -> set[str]:
        """Return every id in the imports. Raise `InputError` if the ids of one are unknown."""
        if self.errors:
            raise next(iter(self.errors.values()))
        iris = (iri for file in self._files for iri in file.referenced_ids | file.reserved_ids)
        return set(filter(None, map(document.parse_id, iris)))

    def find_reserving_file(self, iri: str) -> str | None:
        """Return the name of the import in which `iri` is in use, but not for a concept."""
        return next((file.name for file in self._files if iri in file.reserved_ids), None)

    def collect_relation_labels(self) -> dict[str, str]:
        """Return the label of each object property in the imports, by IRI."""
        pairs = (pair for file in self._files for pair in file.relation_labels.items())
        return {iri: label for iri, label in pairs if label}

    def merge_into(self, document: Document) -> None:
        """Replace the taxonomy of `document` with one that includes the imported concepts."""
        own_taxonomy = document.taxonomy
        descriptions = [*document.iter_descriptions(), *self._iter_descriptions(document)]
        concepts, imported_edges = [], dict[tuple[str, str], str]()
        for id, group in group_by_key((d.concept.id, d) for d in descriptions).items():
            parts = _select_parts(group)
            if parts[0].label or parts[0].retired or id in own_taxonomy:
                concepts.append(merge_concepts(parts) if parts[1:] else parts[0])
                imported_edges |= {
                    (id, parent): part.imported_from
                    for part in parts
                    for parent in part.parents
                    if part.imported_from and not parts[0].imported_from
                }
        # Reader versions 1 and 2 ignored imports.
        earlier_readings = {v: partial(own_taxonomy.get_reading, v) for v in (1, 2)}
        taxonomy = Taxonomy(concepts, earlier_readings=earlier_readings)
        problems = [*self._iter_problems(), *_select_problems(own_taxonomy, taxonomy)]
        document.set_imports(self, taxonomy.with_problems(problems), imported_edges)

    def log_problems(self, name: str) -> None:
        if self.missing_iris:
            iris = ", ".join(self.missing_iris[:_MAX_LISTED_IMPORTS])
            hidden_count = len(self.missing_iris) - _MAX_LISTED_IMPORTS
            iris += f" and {hidden_count} more" * (hidden_count > 0)
            message = "%s: these imports are not on disk, so their concepts and ids are unknown: %s"
            logger.warning(message, name, iris)
        for error in dict.fromkeys(self.errors.values()):
            logger.warning("%s: an import is left out. %s", name, error)

    def _read_files(self, document: Document, path: Path) -> None:
        try:
            catalog = XmlCatalog(catalog_path := path.with_name(CATALOG_NAME))
        except InputError as error:
            self.errors = dict.fromkeys(document.list_imports(), error)
            self._signatures = {catalog_path: read_signature(catalog_path)}
            return
        self._signatures = {p: read_signature(p) for p in catalog.paths}
        pending = deque((iri, path) for iri in document.list_imports())
        visited = {os.path.realpath(path), *document.list_ontology_iris()}
        language, relations = document.get_import_options()
        while pending:
            iri, importer_path = pending.popleft()
            import_path = catalog.resolve_import(iri, importer_path)
            key = os.path.realpath(import_path) if import_path else iri
            if key in visited or iri in visited:
                continue
            visited.add(key)
            if import_path:
                self._signatures[import_path] = signature = read_signature(import_path)
            try:
                # Build scripts create empty files as placeholders.
                is_present = import_path and has_content(import_path)
                file = is_present and _read_import(import_path, signature, language, relations)
            except InputError as error:
                self.errors[iri] = error
                continue
            if file and import_path:
                self._files.append(file)
                pending += [(import_iri, import_path) for import_iri in file.import_iris]
            else:
                self.missing_iris.append(iri)

    def _iter_descriptions(self, document: Document) -> Iterator[ConceptDescription]:
        """Yield the descriptions in the imports, with ids in the notation of `document`."""
        for file in self._files:
            # A thesaurus imports the schemas of its vocabulary, whose classes are not concepts.
            if document.taxonomy and file.is_skos != document.is_skos:
                continue
            for concept, has_label in file.descriptions:
                if id := document.parse_id(concept.id):
                    parents = tuple(filter(None, map(document.parse_id, concept.parents)))
                    yield ConceptDescription(replace(concept, id=id, parents=parents), has_label)

    def _iter_problems(self) -> Iterator[Problem]:
        for iri in self.missing_iris:
            yield Problem("missing_import", iri, f"{iri} is not on disk, and is not downloaded")
        for iri, error in self.errors.items():
            yield Problem("unreadable_import", iri, str(error))


def attach_imports(document: Document, options: ReadOptions) -> None:
    """Read the imports of `document`, and add their concepts to its taxonomy."""
    imports = ImportClosure(document, Path(options.project_path or document.path))
    imports.merge_into(document)
    if not options.project_path:  # Otherwise, the project's own file has been read before.
        imports.log_problems(document.path)


def _select_parts(descriptions: Sequence[ConceptDescription]) -> list[Concept]:
    """Return what each file states about one concept, starting with the file that defines it."""

    def compute_rank(description: ConceptDescription) -> tuple[bool, ...]:
        concept, has_label = description
        # A declaration alone only refers to a concept.
        is_named = bool(concept.label)
        is_own = not concept.imported_from and (has_label or bool(concept.parents) or not is_named)
        return has_label, is_named, is_own, bool(concept.parents), bool(concept.imported_from)

    main = max(descriptions, key=compute_rank)
    # An import module may hold a copy of the concept from an earlier release, which is outdated.
    ignores_copies = not main.concept.imported_from and bool(main.concept.parents)
    others = (d for d in descriptions if d is not main and not (d.has_label and ignores_copies))
    return [main.concept, *(d.concept if d.has_label else _drop_label(d.concept) for d in others)]


def _drop_label(concept: Concept) -> Concept:
    return replace(concept, label="")


def _select_problems(own_taxonomy: Taxonomy, taxonomy: Taxonomy) -> Iterable[Problem]:
    """Return the problems of the file's own concepts that the imports do not resolve."""
    rechecked_kinds = ("outside_parent", "missing_label")
    own_problems = (p for p in own_taxonomy.problems if p.kind not in rechecked_kinds)
    return [
        problem
        for problem in (*own_problems, *taxonomy.problems)
        if problem.id not in taxonomy or not taxonomy[problem.id].imported_from
    ]


@lru_cache(_MAX_CACHED_FILES)
def _read_import(
    path: Path, signature: FileSignature, language: str | None, relations: tuple[str, ...]
) -> _ImportedFile | None:
    """Return None if the file is only a pointer to its content.

    The result is cached because a review reapplies its decisions for every preview. `signature` is
    only part of the cache key.
    """
    source = SourceFile.from_path(path)
    if source.data.startswith(_GIT_LFS_POINTER):
        return None
    options = ReadOptions(language, relations=relations, is_import=True)
    document = detection.read_document(source, options)
    if not document.is_ontology:
        raise source.make_error("this is not OBO, OWL or SKOS, so it cannot be imported.")
    expand_id = document.expand_id
    descriptions = list(_iter_expanded_descriptions(document, path.name))
    referenced_ids = document.get_referenced_ids()
    entity_ids = filter(document.is_non_concept_id, referenced_ids)
    reserved_iris = frozenset(map(expand_id, (*document.get_reserved_ids(), *entity_ids)))
    concept_iris = {concept.id for concept, _ in descriptions}
    return _ImportedFile(
        path.name,
        document.is_skos,
        descriptions,
        reserved_iris - concept_iris,
        frozenset(map(expand_id, referenced_ids)) | concept_iris,
        document.list_imports(),
        document.list_relation_labels(),
    )


def _iter_expanded_descriptions(document: Document, name: str) -> Iterator[ConceptDescription]:
    for concept, has_label in document.iter_descriptions():
        # A class that is only declared belongs to another file, even if its IRI suggests a label.
        is_defined = has_label or concept.parents or document.taxonomy.children(concept.id)
        expanded_concept = replace(
            concept,
            id=document.expand_id(concept.id),
            label=concept.label if is_defined else "",
            parents=tuple(map(document.expand_id, concept.parents)),
            line=None,
            imported_from=name,
        )
        yield ConceptDescription(expanded_concept, has_label)
