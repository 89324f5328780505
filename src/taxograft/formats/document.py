"""The base classes that every format implements, and helpers for inferring file conventions."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from taxograft.formats import iris
from taxograft.formats.statements import StatementStore
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Problem, Taxonomy

if TYPE_CHECKING:
    from taxograft.formats.imports import ImportClosure

T = TypeVar("T", bound=Hashable)
V = TypeVar("V")

DETAIL_FIELDS = ("synonyms", "definition", "references", "contributor")
PATH_SEPARATOR = " > "


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading a taxonomy file, which `load` documents."""

    language: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    sheet: str | None = None
    relations: tuple[str, ...] = ()
    format: str | None = None
    project_path: str = field(default="", kw_only=True)
    """The file whose catalog locates the imports, if the file to read is a copy of that one."""
    is_import: bool = field(default=False, kw_only=True)
    """Whether the file is an import, which may lack concepts, the language or the relations."""


@dataclass(frozen=True)
class ConceptEntry:
    """A concept to add to a file. Its `parents` are ids of concepts that the file contains."""

    id: str
    label: str
    parents: tuple[str, ...] = ()
    synonyms: tuple[str, ...] = ()
    definition: str = ""
    references: tuple[str, ...] = ()
    contributor: str = ""


@dataclass(frozen=True)
class Relink:
    """A change to the parent ids of the concept `id`."""

    id: str
    added_parents: tuple[str, ...]
    removed_parents: tuple[str, ...] = ()
    is_move: bool = False
    """Whether the concept is moved, rather than gaining an additional parent."""


class ConceptDescription(NamedTuple):
    """What one file states about a concept, which another file may define."""

    concept: Concept
    has_label: bool
    """False if the concept's label is empty, or is derived from its id or from a comment."""


class AnnotationProperty(NamedTuple):
    iri: str
    language: str = ""


class ExportSchema(NamedTuple):
    """The RDF properties and language tags for an export. The defaults are the OBO Foundry's."""

    defines_iris: bool = False
    """Whether the format maps ids to IRIs."""
    is_skos: bool = False
    label: AnnotationProperty = AnnotationProperty("http://www.w3.org/2000/01/rdf-schema#label")
    synonym: AnnotationProperty = AnnotationProperty(iris.OBO_IN_OWL + "hasExactSynonym")
    definition: AnnotationProperty = AnnotationProperty(iris.OBO + "IAO_0000115")
    contributor: str = "http://purl.org/dc/terms/contributor"
    references: AnnotationProperty = AnnotationProperty(iris.HAS_DB_XREF)


class UnwritableError(Exception):
    """The format cannot represent an edit. The arguments are a concept's id and the reason."""


class IdScheme(StrEnum):
    """The kind of value that identifies a concept in a file."""

    ID = "id"
    CODE = "code"
    """An id that implies the parent, as 04.1 implies 04."""
    LABEL = "label"
    PATH = "path"

    @property
    def has_stored_ids(self) -> bool:
        """Whether the file states ids, rather than deriving them from labels."""
        return self in (IdScheme.ID, IdScheme.CODE)

    @property
    def is_hierarchical(self) -> bool:
        """Whether an id contains the labels of its ancestors, so that a move changes it."""
        return self is IdScheme.PATH

    def derive_id(self, label: str, parent_id: str | None) -> str | None:
        """Return the id that follows from a label and a parent, or None if ids are allocated."""
        if self.has_stored_ids:
            return None
        return parent_id + PATH_SEPARATOR + label if parent_id and self.is_hierarchical else label


class Document:
    """A taxonomy and the metadata of its file. `WritableDocument` adds editing."""

    taxonomy: Taxonomy
    """The concepts of the file and of its imports."""
    imports: "ImportClosure | None" = None
    imported_edges: Mapping[tuple[str, str], str] = {}
    """The name of the import that states each (child id, parent id) edge of an own concept."""
    is_skos = False
    id_scheme = IdScheme.ID
    supported_details: Collection[str] = DETAIL_FIELDS
    """The optional fields of `ConceptEntry` that the file can store."""
    supported_options: Collection[str] = ()
    """Which of the read options "column", "sheet" and "relation" apply to this format."""
    parent_relation = "rdfs:subClassOf"
    """The relation from a child to its parent, as exports name it."""
    has_duplicate_labels = False
    """Whether the format normally allows several concepts to have the same label."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._own_taxonomy: Taxonomy | None = None

    @property
    def own_taxonomy(self) -> Taxonomy:
        """The taxonomy without imports, from which the file's conventions are inferred."""
        return self.taxonomy if self._own_taxonomy is None else self._own_taxonomy

    @property
    def is_ontology(self) -> bool:
        """Whether ids stand for IRIs, so that a parent may be defined in another file."""
        return self.get_export_schema().defines_iris

    @cached_property
    def statements(self) -> StatementStore:
        """The other properties of the file's concepts, and their values."""
        return StatementStore()

    def set_imports(
        self, imports: "ImportClosure", taxonomy: Taxonomy, edges: Mapping[tuple[str, str], str]
    ) -> None:
        self._own_taxonomy, self.taxonomy = self.own_taxonomy, taxonomy
        self.imports, self.imported_edges = imports, edges

    def iter_descriptions(self) -> Iterator[ConceptDescription]:
        """Yield what the file itself states about each concept, including outside parents."""
        taxonomy = self.own_taxonomy
        for concept in (*taxonomy.values(), *taxonomy.retired.values()):
            if concept.id in taxonomy.outside_parents:
                concept = replace(concept, parents=taxonomy.list_stated_parents(concept.id))
            has_label = self.has_label(concept.id)
            if not has_label and concept.label == concept.id:  # The taxonomy's fallback.
                concept = replace(concept, label="")
            yield ConceptDescription(concept, has_label)

    def has_label(self, id: str) -> bool:
        """Whether the file states a label for the live or retired concept `id`."""
        return True

    def is_valid_outside_parent(self, id: str) -> bool:
        """Whether `id`, which is not a concept, may be written as a parent."""
        return self.is_ontology and (
            iris.get_namespace(id) in self.outside_namespaces
            or any(id in parents for parents in self.taxonomy.outside_parents.values())
        )

    def parse_outside_id(self, text: str) -> str:
        """Return the id of a relation's target in another vocabulary, or raise `ValueError`."""
        id = self.parse_id(text)
        if id and iris.get_namespace(id) not in ("", self._main_namespace):
            return id
        raise ValueError("no concept or accepted row has that id, label or path")

    @cached_property
    def _main_namespace(self) -> str:
        return find_most_common(map(iris.get_namespace, self.own_taxonomy), "")

    @cached_property
    def outside_namespaces(self) -> set[str]:
        """The namespaces in which a new parent need not be a concept.

        If the file has parents from other vocabularies, these are all the vocabularies whose
        classes it refers to. In its own vocabulary, an unknown id is probably a typo.
        """
        own_ids = (id for id, concept in self.taxonomy.items() if not concept.imported_from)
        own_counts = Counter(map(iris.get_namespace, own_ids))

        def select_namespaces(ids: Iterable[str]) -> set[str]:
            excluded = {"", "_:", find_most_common(own_counts.elements(), "")}
            return (Counter(map(iris.get_namespace, set(ids))) - own_counts).keys() - excluded

        parents = [id for ids in self.own_taxonomy.outside_parents.values() for id in ids]
        if not select_namespaces(parents):
            return set()
        described_ids = (d.concept.id for d in self.iter_descriptions() if not d.has_label)
        return select_namespaces([*parents, *described_ids])

    def iter_integrity_problems(self) -> Iterator[Problem]:
        """Yield the defects that reading passes over, and that only `check` looks for."""
        yield from ()

    def find_line(self, id: str) -> int | None:
        """Return the line that describes concept `id`, in a format whose concepts have none."""
        return None

    def is_defined_elsewhere(self, id: str) -> bool:
        """Whether the format shows that `id`, which is not a concept, belongs to another file."""
        return False

    def explain_missing_concept(self, id: str) -> str:
        """Return why a link to `id`, which is not a concept, may still be valid, or ""."""
        is_imported = self.imports and self.imports.missing_iris and self.is_non_concept_id(id)
        return "is declared, and may be defined in a missing import" if is_imported else ""

    def get_reserved_ids(self) -> Collection[str]:
        """Return the ids that were allocated but are no longer in use, as after a merge."""
        return ()

    def get_referenced_ids(self) -> Collection[str]:
        """Return the other ids that occur in the file, which a new id must not collide with."""
        return ()

    def is_non_concept_id(self, id: str) -> bool:
        """Whether `id` identifies another kind of entity in the file, such as a relation."""
        return False

    def list_imports(self) -> Sequence[str]:
        """Return the IRIs or relative paths of the ontologies that the file imports."""
        return ()

    def list_ontology_iris(self) -> Collection[str]:
        """Return the IRIs under which another file would import this one."""
        return ()

    def list_relation_labels(self) -> Mapping[str, str]:
        """Return the label of each object property that the file declares, by IRI."""
        return {}

    def get_import_options(self) -> tuple[str | None, tuple[str, ...]]:
        """Return the language and the relations to read from the imports."""
        return None, ()

    def get_local_prefixes(self) -> Collection[str]:
        """Return the lower-case id prefixes that the file declares for its concepts."""
        return ()

    def get_logical_definition_edges(self) -> Collection[tuple[str, str]]:
        """Return the (child id, parent id) edges that logical definitions imply."""
        return ()

    def parse_id(self, text: str) -> str | None:
        """Return `text` in the file's id notation, or None if it is not a valid id."""
        return text if self.id_scheme.has_stored_ids else None

    def get_export_schema(self) -> ExportSchema:
        return ExportSchema()

    def expand_id(self, id: str) -> str:
        """Return the IRI of a concept or relation, or `id` itself if the file defines none."""
        return id

    def find_export_label(self, id: str) -> str:
        """Return a concept's or relation's label if an export can restate it unchanged, or ""."""
        return self.taxonomy[id].label if id in self.taxonomy else ""

    def check_relinks(self, relinks: Sequence[Relink]) -> None:
        """Raise UnwritableError if `relinks` violate an integrity condition of the format."""

    def adapt_new_id(self, id: str, parent_id: str | None) -> str:
        """Return the generated `id` of a child of `parent_id` in a form that the format allows."""
        return id


class WritableDocument(Document):
    """A document whose bytes are in memory. Each edit returns a new `SourceFile`."""

    suffixes: Collection[str] = ()
    """The file name extensions that suit the format."""
    moves_subtrees = False
    """Whether a move rewrites a whole subtree, so that a batch of relinks must not overlap."""
    new_root_error = ""
    """Why no top-level concept can be added, or "" if one can."""
    missing_definition_warning = ""
    """The warning about the new concepts in `{rows}`, if the format expects definitions."""

    def __init__(self, source: SourceFile) -> None:
        super().__init__(source.name)
        self.source = source

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        raise NotImplementedError

    def add_synonyms(self, synonyms: Mapping[str, Sequence[str]]) -> SourceFile:
        raise UnwritableError(next(iter(synonyms)), "this format cannot store synonyms")

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        raise NotImplementedError


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def find_most_common(items: Iterable[T], default: T) -> T:
    """Return the most common item, the first on a tie, or `default` if there are no items."""
    counts = Counter(items)
    return max(counts, key=counts.__getitem__, default=default)


def get_primary_subtag(language_tag: str) -> str:
    """Return the lower-case primary subtag of `language_tag`, such as "en" for "en-GB"."""
    return language_tag.lower().partition("-")[0]


def group_by_key(pairs: Iterable[tuple[T, V]]) -> dict[T, list[V]]:
    groups: dict[T, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def is_symmetric(edges: Collection[tuple[str, str]]) -> bool:
    """Whether most of a relation's `edges` are also stated in the opposite direction."""
    edge_set = set(edges)
    return meets_threshold(a != b and (b, a) in edge_set for a, b in edges)


def meets_threshold(values: Iterable[object], min_fraction: float = 0.5) -> bool:
    """Whether at least one of `values`, and at least `min_fraction` of them, are truthy."""
    counts = Counter(map(bool, values))
    return counts[True] >= max(min_fraction * counts.total(), 1)
