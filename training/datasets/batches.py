"""Training examples for joint ranking: batches of additions, with each term's correct parents."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from taxograft import Term
from taxograft.methods.ranker.joint.batch import JointBatch

SMALL_BATCH_SIZES = (2, 3, 5, 8, 20)
# The errors within a family are correlated, so a larger one's members get less weight.
MAX_FULL_WEIGHT_FAMILY_SIZE = 4


class LabelledBatch(NamedTuple):
    batch: JointBatch
    target_mask: np.ndarray
    weights: np.ndarray


def sample_batches(release, rng):
    """Yield the whole release, and parts of it, as the parents of each term by id."""
    parents = {concept.id: concept.parents for concept in release.additions}
    yield parents

    def select_terms(ids):
        """Replace each parent that is not among `ids` with its nearest available ancestors."""

        def resolve_parents(id):
            return [
                ancestor_id
                for parent_id in parents[id]
                for ancestor_id in (
                    resolve_parents(parent_id)
                    if parent_id in parents and parent_id not in ids
                    else [parent_id]
                )
            ]

        return {id: resolve_parents(id) for id in ids}

    if len(parents) < 30:
        return
    if rng.random() < 0.4:  # Terms that all belong directly under existing concepts.
        yield select_terms([id for id in parents if parents.keys().isdisjoint(parents[id])][:150])
    for size in rng.choice(SMALL_BATCH_SIZES, 3, replace=False):
        # In depth-first order, consecutive terms are a family. Otherwise they are unrelated.
        is_family = rng.random() < 0.6
        ids = (
            sorted(parents, key=release.new.path)
            if is_family
            else rng.permutation([*parents]).tolist()
        )
        start = rng.integers(len(ids) - size)
        yield select_terms(ids[start : start + size])


def build_batches(release, weight, index, contexts, rng):
    """Yield a `LabelledBatch` for each result of `sample_batches`."""
    terms = {concept.id: Term.from_concept(concept) for concept in release.additions}
    for parents in sample_batches(release, rng):
        if len(parents) < 2:
            continue
        batch = JointBatch.from_terms(
            index, [terms[id] for id in parents], [contexts[id] for id in parents]
        )
        node_by_id = {c.id: node for c, node in zip(batch.concepts, batch.term_nodes, strict=True)}
        node_by_id |= release.old.index_by_id
        target_mask = np.array(
            [
                np.isin(nodes, [node_by_id[id] for id in parents[concept.id]])
                for concept, nodes in zip(batch.concepts, batch.candidates, strict=True)
            ]
        )
        parent_lists = [parents[concept.id] for concept in batch.concepts]
        _, families, sizes = np.unique(
            [min(ids) for ids in parent_lists], return_inverse=True, return_counts=True
        )
        weights = weight * np.minimum(np.sqrt(MAX_FULL_WEIGHT_FAMILY_SIZE / sizes[families]), 1)
        # The networks do not read the reasons, and pickling them is slow.
        batch = replace(batch, new=batch.new._replace(reasons=None))
        yield LabelledBatch(batch, target_mask, weights)
