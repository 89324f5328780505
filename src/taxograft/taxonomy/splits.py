"""Build queries with known answers from a taxonomy's own concepts."""

import random

from taxograft.taxonomy.concepts import Query, Term, normalize_label
from taxograft.taxonomy.graph import Taxonomy

HELD_OUT_FRACTION = 0.1
MAX_HELD_OUT_COUNT = 1000


def hold_out_leaves(taxonomy: Taxonomy, seed: int = 0) -> tuple[Taxonomy, list[Query]]:
    """Remove a random sample of leaves, and return the remaining taxonomy and the queries.

    Only leaves are removed, so every correct parent remains.
    """
    leaves = [c for c in taxonomy.sorted_concepts if c.parents and not taxonomy.children(c.id)]
    target_count = max(1, round(HELD_OUT_FRACTION * len(taxonomy)))
    query_count = min(target_count, MAX_HELD_OUT_COUNT, len(leaves))
    held_out = random.Random(seed).sample(leaves, query_count)
    queries = [Query(Term.from_concept(concept), concept.parents) for concept in held_out]
    return taxonomy.without([concept.id for concept in held_out]), queries


def find_additions(old: Taxonomy, new: Taxonomy) -> list[Query]:
    """Return the concepts of `new` that have a new id and a new label, and extend `old`.

    Their parents are concepts of `old` or other additions. A new top-level branch is left out.
    """
    old_labels = {normalize_label(c.label) for c in old.values()}
    stack = [id for id in old if id in new]
    known_ids = set(stack)
    while stack:
        for id in new.children(stack.pop()):
            if id not in known_ids and normalize_label(new[id].label) not in old_labels:
                known_ids.add(id)
                stack.append(id)
    return [
        Query(Term.from_concept(concept), tuple(p for p in concept.parents if p in known_ids))
        for concept in new.values()
        if concept.id in known_ids and concept.id not in old
    ]


def find_query_concepts(taxonomy: Taxonomy, query: Query) -> list[str]:
    """Return the ids of the concepts that have the term's label, and either its id or its parents.

    A concept with the same label and parents but another definition is another sense.
    """
    term = query.term
    return [
        concept.id
        for concept in map(taxonomy.__getitem__, taxonomy.named(term.label))
        if normalize_label(concept.label) == normalize_label(term.label)
        and (
            concept.id == term.id
            or (
                {*concept.parents} == {*query.parents}
                and term.definition in ("", concept.definition)
            )
        )
    ]
