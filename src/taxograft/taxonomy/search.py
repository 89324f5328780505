"""Search for concepts by id or by part of a name."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property

from taxograft.taxonomy import Concept, normalize_label

_WHOLE_ID, _LOCAL_ID, _ID_PREFIX = range(3)


class ConceptSearchIndex:
    """An index of ids and names. It is built on the first search, which may never happen."""

    def __init__(self, concepts: Collection[Concept]) -> None:
        self._concepts = concepts

    @cached_property
    def _id_entries(self) -> list[tuple[str, str]]:
        """A (normalized id, concept id) tuple for each concept."""
        return [(_normalize_id(concept.id), concept.id) for concept in self._concepts]

    @cached_property
    def _name_entries(self) -> list[tuple[str, bool, str]]:
        """A (normalized name, is synonym, concept id) tuple for each label and synonym."""
        return [
            (normalize_label(name), index > 0, concept.id)
            for concept in self._concepts
            for index, name in enumerate(concept.names)
        ]

    def search_ids(self, text: str, extra_concepts: Collection[Concept] = ()) -> list[str]:
        """Return the ids of the concepts with this id, or with a name that contains every word.

        An id may be a CURIE, an IRI, or only its local part or number. Exact matches come first,
        then prefix matches, then names with a word that has the prefix, and last partial ids.
        """
        if not (query := normalize_label(text)):
            return []
        matches = self._name_entries + ConceptSearchIndex(extra_concepts)._name_entries
        for word in set(query.split()):
            matches = [entry for entry in matches if word in entry[0]]

        def compute_sort_key(entry: tuple[str, bool, str]) -> tuple[object, ...]:
            name, is_synonym, _ = entry
            mismatches = name != query, not name.startswith(query), f" {query}" not in f" {name}"
            return *mismatches, is_synonym, len(name), name

        matches.sort(key=compute_sort_key)
        id_matches = sorted(self._match_ids(text))
        ids = [
            *(id for rank, id in id_matches if rank == _WHOLE_ID),
            *(id for name, _, id in matches if name == query),
            *(id for rank, id in id_matches if rank == _LOCAL_ID),
            *(id for _, _, id in matches),
            *(id for _, id in id_matches),
        ]
        return list(dict.fromkeys(ids))

    def _match_ids(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield the rank of the match and the concept id, for each id that `text` matches."""
        whole_query = _normalize_id(text.strip())
        # An OBO file has CURIEs, for which users paste IRIs.
        query = re.sub(r"^\w+://.*/(?=\w+:\w+$)", "", whole_query)
        pattern = re.compile(rf"(?:^|[:/#])0*{re.escape(query)}")
        has_digit = any(map(str.isdigit, query))
        for key, id in [entry for entry in self._id_entries if query in entry[0]]:
            if key in (whole_query, query):
                yield _WHOLE_ID, id
            # An id with a space is a label or a path, whose words are matched as names.
            elif " " not in key and (match := pattern.search(key)):
                if match.end() == len(key):
                    yield _LOCAL_ID, id
                elif has_digit:
                    yield _ID_PREFIX, id


def _normalize_id(id: str) -> str:
    """Return a key shared by a CURIE such as CL:0000001 and the end of its IRI, CL_0000001."""
    return id.casefold().replace("_", ":")
