"""Group the relinks of a plan into few batches, because the file is reread after each batch."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from taxograft.editing.plan import EditPlan, compute_path_id
from taxograft.formats.document import Relink, WritableDocument
from taxograft.taxonomy.graph import compute_ancestor_distances


def merge_relinks(plan: EditPlan, document: WritableDocument) -> list[Relink]:
    """Return the net change of each concept's parents, in terms of the ids in `document`."""
    taxonomy, is_hierarchical = document.taxonomy, document.id_scheme.is_hierarchical
    moved_ids = {relink.id for relink in plan.relinks if relink.is_move}
    ids = list(dict.fromkeys(relink.id for relink in plan.relinks))
    if is_hierarchical and ids:  # Each id in `plan.relinks` is a path after the earlier moves.
        ids = [id for id in plan.decision_by_id if id in plan.concepts and id not in plan.entries]
    relinks = []
    for id in ids:
        old_parents, new_parents = plan.list_parents(taxonomy, id), plan.concepts[id].parents
        added_parents = tuple(parent for parent in new_parents if parent not in old_parents)
        removed_parents = tuple(parent for parent in old_parents if parent not in new_parents)
        if added_parents or removed_parents:
            relinks.append(
                Relink(id, added_parents, removed_parents, is_hierarchical or id in moved_ids)
            )
    return relinks


def batch_relinks(
    relinks: Sequence[Relink], document: WritableDocument
) -> Iterator[dict[str, Relink]]:
    """Yield batches keyed by original id. A relink has the ids that earlier batches result in."""
    if not document.moves_subtrees:
        if relinks:
            yield {relink.id: relink for relink in relinks}
        return
    scheduler, pending = _MoveScheduler(document), list(relinks)
    while pending:
        # Concepts with equal labels can only swap parents within one batch, hence the fallback. It
        # is never empty: the first relink in the final topological order closes no cycle.
        batch = scheduler.select_batch(pending, check_labels=True)
        batch = batch or scheduler.select_batch(pending, check_labels=False)
        yield {id: scheduler.translate_ids(relink) for id, relink in batch.items()}
        scheduler.apply_batch(list(batch.values()))
        pending = [relink for relink in pending if relink.id not in batch]


class _MoveScheduler:
    """Tracks each concept's parents from batch to batch, by its id before the first batch."""

    def __init__(self, document: WritableDocument) -> None:
        self._is_hierarchical = document.id_scheme.is_hierarchical
        self._concepts = {concept.id: concept for concept in document.taxonomy.values()}

    def select_batch(self, pending: Sequence[Relink], check_labels: bool) -> dict[str, Relink]:
        """Select relinks of which none has its source or target in the subtree of another.

        The number of batches then depends on how deeply the moves nest, not on their count.
        """
        batch: dict[str, Relink] = {}
        affected_ids, target_ids = set[str](), set[str]()
        child_counts = Counter(parent for c in self._concepts.values() for parent in c.parents)
        sibling_keys = {(c.parents, c.label) for c in self._concepts.values()}
        emptied_ids = set[str]()
        for relink in pending:
            target_ancestors = self._find_ancestors(relink.added_parents)
            ancestors = target_ancestors | self._find_ancestors([relink.id])
            is_nested = relink.id in affected_ids or any(id in batch for id in ancestors)
            # An emptied collection is rewritten whole, so the same batch cannot append to it.
            new_emptied_ids = {id for id in relink.removed_parents if child_counts[id] == 1}
            has_conflict = new_emptied_ids & target_ids or emptied_ids & set(relink.added_parents)
            sibling_key = relink.added_parents, self._concepts[relink.id].label
            is_duplicate = check_labels and self._is_hierarchical and sibling_key in sibling_keys
            if is_nested or has_conflict or is_duplicate or relink.id in target_ancestors:
                continue
            batch[relink.id] = relink
            affected_ids |= ancestors
            emptied_ids |= new_emptied_ids
            target_ids.update(relink.added_parents)
            child_counts.subtract(relink.removed_parents)
        return batch

    def apply_batch(self, batch: Sequence[Relink]) -> None:
        for relink in batch:
            concept = self._concepts[relink.id]
            retained = (id for id in concept.parents if id not in relink.removed_parents)
            self._concepts[relink.id] = replace(concept, parents=(*retained, *relink.added_parents))

    def translate_ids(self, relink: Relink) -> Relink:
        if not self._is_hierarchical:
            return relink
        return replace(
            relink,
            id=self._get_path(relink.id),
            added_parents=tuple(map(self._get_path, relink.added_parents)),
            removed_parents=tuple(map(self._get_path, relink.removed_parents)),
        )

    def _get_path(self, id: str) -> str:
        return compute_path_id(id, self._concepts)

    def _find_ancestors(self, ids: Sequence[str]) -> set[str]:
        """Return `ids` and all their ancestors."""
        return set(compute_ancestor_distances(ids, self._concepts.__getitem__))
