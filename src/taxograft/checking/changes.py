"""Compare two versions of a taxonomy, concept by concept."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal, TypeAlias

from taxograft.formats.document import group_by_key
from taxograft.taxonomy import Concept, Taxonomy

ChangeKind: TypeAlias = Literal["added", "moved", "renamed", "edited", "retired", "removed"]
LabelPath: TypeAlias = tuple[str, ...]

_MIN_RENAME_SIMILARITY = 0.6
# A more common label, such as "Other", does not help to identify its parent.
_MAX_NAMESAKE_COUNT = 10


@dataclass(frozen=True, slots=True)
class Change:
    """One difference. A concept that was both moved and renamed has two.

    The `old_` fields are empty for an added concept, and the others for a retired or removed one.
    Each parent is the path of labels from a root, or its id if it is outside the taxonomy.
    """

    kind: ChangeKind
    id: str = ""
    label: str = ""
    parents: tuple[LabelPath, ...] = ()
    old_id: str = ""
    old_label: str = ""
    old_parents: tuple[LabelPath, ...] = ()


def compare_taxonomies(old: Taxonomy, new: Taxonomy, has_stored_ids: bool) -> list[Change]:
    """Return the changes to the concepts that are not imported, in file order."""
    new_ids = _ConceptMatcher(old, new, has_stored_ids).match_concepts()
    old_ids = {new_id: old_id for old_id, new_id in new_ids.items()}

    def list_kinds(id: str) -> Iterator[ChangeKind]:
        if id not in old_ids:
            yield "added"
            return
        before, after = old[old_ids[id]], new[id]
        old_parents = {new_ids.get(p, p) for p in old.list_stated_parents(before.id)}
        if old_parents != set(new.list_stated_parents(id)):
            yield "moved"
        if before.label != after.label:
            yield "renamed"
        if before.definition != after.definition or {*before.synonyms} != {*after.synonyms}:
            yield "edited"

    changes = [
        Change(kind, *_describe_concept(new, id), *_describe_concept(old, old_ids.get(id)))
        for id, concept in new.items()
        if not concept.imported_from
        for kind in list_kinds(id)
    ]
    return changes + [
        Change(
            "retired" if id in new.retired else "removed", "", "", (), *_describe_concept(old, id)
        )
        for id, concept in old.items()
        if id not in new_ids and not concept.imported_from
    ]


def _describe_concept(taxonomy: Taxonomy, id: str | None) -> tuple[str, str, tuple[LabelPath, ...]]:
    if id is None:
        return "", "", ()
    parents = taxonomy.list_stated_parents(id)
    paths = (taxonomy.get_label_path(p) if p in taxonomy else (p,) for p in parents)
    return id, taxonomy[id].label, tuple(paths)


class _ConceptMatcher:
    """Finds each old concept in the new version, even if its id is a label, a path or a blank node.

    Renaming or moving a concept changes such an id, and with paths those of all its descendants.
    """

    def __init__(self, old: Taxonomy, new: Taxonomy, has_stored_ids: bool) -> None:
        self._old, self._new = old, new
        self._new_ids = {id: id for id in old if id in new}

        def select_unmatched(taxonomy: Taxonomy) -> dict[str, Concept]:
            ids = (id for id in taxonomy if not has_stored_ids or id.startswith("_:"))
            return {id: taxonomy[id] for id in ids if id not in self._new_ids}

        self._removed, self._added = select_unmatched(old), select_unmatched(new)
        added = self._added.values()
        self._added_by_label = group_by_key((c.label, c.id) for c in added)
        self._added_by_parents = group_by_key((c.parents, c.id) for c in added)
        self._added_by_position = {(c.parents, c.label): c.id for c in added}
        self._removed_label_counts = Counter(c.label for c in self._removed.values())
        self._removed_parent_counts = Counter(c.parents for c in self._removed.values())

    def match_concepts(self) -> dict[str, str]:
        """Return the new id of each old concept that still exists."""
        ids_by_depth = group_by_key((self._old.get_max_depth(id), id) for id in self._removed)
        # Parents are matched before their children, and strong evidence is used before weak.
        for depth in sorted(ids_by_depth):
            for find_match in (
                self._find_by_position,
                self._find_by_children,
                self._find_by_label,
                self._find_by_similar_label,
            ):
                for id in ids_by_depth[depth]:
                    match = id not in self._new_ids and find_match(self._old[id])
                    if match and self._added.pop(match, None):
                        self._new_ids[id] = match
        return self._new_ids

    def _map_parents(self, concept: Concept) -> tuple[str, ...]:
        return tuple(self._new_ids.get(parent, parent) for parent in concept.parents)

    def _find_by_position(self, concept: Concept) -> str | None:
        return self._added_by_position.get((self._map_parents(concept), concept.label))

    def _find_by_children(self, concept: Concept) -> str | None:
        """Return the added concept that has most of the children of `concept`."""
        children, votes = self._old.children(concept.id), Counter[str]()
        for child in children:
            if len(namesakes := self._new.named(self._old[child].label)) <= _MAX_NAMESAKE_COUNT:
                votes.update(p for id in namesakes for p in self._new[id].parents)
        ids = [id for id in votes if id in self._added and 2 * votes[id] > len(children)]
        parents = self._map_parents(concept)
        # A change of either the label or the parent is likelier than a change of both.
        return max(
            ids,
            key=lambda i: (self._new[i].label == concept.label, self._new[i].parents == parents),
            default=None,
        )

    def _find_by_label(self, concept: Concept) -> str | None:
        ids = self._added_by_label.get(concept.label, [])
        return ids[0] if len(ids) == self._removed_label_counts[concept.label] == 1 else None

    def _find_by_similar_label(self, concept: Concept) -> str | None:
        """Return the only added sibling, if `concept` is the only removed one and resembles it."""
        ids = self._added_by_parents.get(self._map_parents(concept), [])
        if len(ids) != 1 or self._removed_parent_counts[concept.parents] != 1:
            return None
        sibling = self._new[ids[0]]
        similarity = SequenceMatcher(None, concept.label.lower(), sibling.label.lower()).ratio()
        has_same_definition = concept.definition and concept.definition == sibling.definition
        return sibling.id if has_same_definition or similarity >= _MIN_RENAME_SIMILARITY else None
