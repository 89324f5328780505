"""Tell a taxonomy's own ids from those of other vocabularies, by their namespaces."""

import re
from collections import Counter
from functools import cached_property

from taxograft.formats import iris
from taxograft.formats.document import Document

_CURIE = re.compile(r"[A-Za-z][\w.-]*:[^\s:]+")


class VocabularyIndex:
    """The namespaces of the concepts that a document defines."""

    def __init__(self, document: Document) -> None:
        self._document = document

    def is_own_id(self, id: str) -> bool:
        """Whether the taxonomy would have to define `id`, as it must any id without a namespace."""
        namespace = self._get_namespace(id)
        return not namespace or namespace in self._own_namespaces

    def has_concepts_like(self, id: str) -> bool:
        """Whether the taxonomy defines any concept in the namespace of `id`."""
        return self._get_namespace(id) in self._concept_counts

    def _get_namespace(self, id: str) -> str:
        """Ignore letter case and the "s" of https, since those differences are typing errors."""
        is_curie = self._document.id_scheme.has_stored_ids and _CURIE.fullmatch(id)
        namespace = iris.get_namespace(id) if is_curie or iris.is_iri(id) else ""
        return namespace.lower().replace("https://", "http://")

    @cached_property
    def _concept_counts(self) -> Counter[str]:
        # An ontology lists the classes that it only refers to without their labels.
        taxonomy = self._document.own_taxonomy
        labelled_ids = list(filter(self._document.has_label, taxonomy))
        return Counter(map(self._get_namespace, labelled_ids or taxonomy))

    @cached_property
    def _own_namespaces(self) -> set[str]:
        """An ontology may hold copies of other vocabularies' classes, without their ancestors."""
        document, counts = self._document, self._concept_counts
        if not document.is_ontology:
            return set(counts)
        names = {
            *document.get_local_prefixes(),
            *(
                self._get_namespace(f"{i.rstrip('/#')}/x")[:-1]
                for i in document.list_ontology_iris()
            ),
        }
        declared = {n for n in counts if n and n.removeprefix(iris.OBO)[:-1] in names}
        min_count = max(counts.values(), default=0) / 2
        main = declared or {namespace for namespace in counts if counts[namespace] >= min_count}
        # IRIs may spell out a path, so that each branch has its own namespace.
        return {n for n in counts for m in main if n and m and (n.startswith(m) or m.startswith(n))}
