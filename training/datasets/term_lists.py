"""Simulate the flat lists that users give to `build`, from parts of the corpus."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.support.datasets import read_concepts
from taxograft import Taxonomy
from training.datasets.corpus import (
    _normalize_to_alphanumeric,
    build_query_filter,
    corrupt_definitions,
    remove_concepts,
    sample_part,
)
from training.datasets.sources import create_rng

MAX_SOURCE_CONCEPTS = 1000
# `build` is tested on every concept of these sets, not only on their queries.
TEST_SETS = ("expansion-environment", "expansion-food", "expansion-science")
# For each list, the maximum size of a part and the number of parts.
LIST_SHAPES = [
    *[(1000, 1)] * 30,
    *[(400, 1)] * 150,
    *[(120, 1)] * 250,
    *[(30, 1)] * 250,
    *[(12, 4)] * 150,
    *[(5, 3)] * 200,
    *[(6, 1)] * 200,
]
# The shares of lists with only labels, with all texts, and with corrupted definitions.
VARIANT_SHARES = (0.4, 0.35, 0.25)
# The share of lists that also get a few terms of other sources.
STRAY_TERM_SHARE = 0.5


def load_list_sources(data_directory):
    """Return a part of each taxonomy of `corpus/`, by name, without any label of a test set."""
    is_query = build_query_filter(data_directory, ["test"])
    test_labels = {
        _normalize_to_alphanumeric(concept.label)
        for name in TEST_SETS
        for concept in read_concepts(data_directory / "benchmarks" / name / "taxonomy.tsv")
    }
    sources = {}
    for path in sorted(data_directory.glob("corpus/*.tsv.gz")):
        name = path.name.removesuffix(".tsv.gz")
        part = sample_part(Taxonomy(read_concepts(path)), MAX_SOURCE_CONCEPTS, create_rng(name))
        test_ids = {
            c.id
            for c in part.values()
            if is_query(c) or _normalize_to_alphanumeric(c.label) in test_labels
        }
        sources[name] = remove_concepts(part, test_ids)[0]
    return sources


class TermList(NamedTuple):
    source_name: str
    taxonomy: Taxonomy
    """The terms, with their nearest ancestors in the list as parents."""


def generate_lists(sources, rng):
    """Yield whole and thinned parts of each source, and mixtures of unrelated parts."""
    variants = {
        name: [
            strip_to_labels(taxonomy),
            taxonomy,
            corrupt_definitions(taxonomy, taxonomy, rng),
        ]
        for name, taxonomy in sources.items()
    }
    # Most users' terms are short, unlike the labels that ontologies compose from their parents'.
    weights = np.array(
        [np.mean([len(c.label.split()) for c in t.values()]) ** -1.5 for t in sources.values()]
    )

    def sample_terms(max_size, variant):
        name = rng.choice(list(sources), p=weights / weights.sum())
        part = sample_list(variants[name][variant], max_size, rng)
        # Sources may use the same ids.
        return name, [
            replace(c, id=f"{name} {c.id}", parents=tuple(f"{name} {id}" for id in c.parents))
            for c in part.values()
        ]

    for max_size, part_count in rng.permutation(LIST_SHAPES).tolist():
        variant = rng.choice(3, p=VARIANT_SHARES)
        parts = dict(sample_terms(max_size, variant) for _ in range(part_count))
        stray_count = rng.integers(1, 6) * (rng.random() < STRAY_TERM_SHARE)
        parts = dict(sample_terms(1, variant) for _ in range(stray_count)) | parts
        taxonomy = Taxonomy(concept for part in parts.values() for concept in part)
        if len(taxonomy) > 1:
            yield TermList(list(parts)[-1], taxonomy)


def strip_to_labels(taxonomy):
    return Taxonomy(replace(c, synonyms=(), definition="") for c in taxonomy.values())


def sample_list(taxonomy, max_size, rng):
    """Return at most `max_size` concepts of one branch, or of the whole taxonomy."""
    concepts = taxonomy.sorted_concepts
    start_id = concepts[rng.integers(len(concepts))].id
    if max_size == 1:
        return Taxonomy([replace(taxonomy[start_id], parents=())])
    root_ids = next(
        (
            [id]
            for id in reversed(taxonomy.path(start_id))
            if len(taxonomy.descendants([id])) >= max_size / 2
        ),
        taxonomy.roots,
    )
    # A random frontier keeps each concept's parent, and covers the upper levels first.
    ids, frontier = {}, list(root_ids)
    while frontier and len(ids) < max_size:
        if (id := frontier.pop(rng.integers(len(frontier)))) not in ids:
            ids[id] = None
            frontier += taxonomy.children(id)
    part = Taxonomy(
        replace(taxonomy[id], parents=tuple(p for p in taxonomy[id].parents if p in ids))
        for id in ids
    )
    # Users' lists lack some grouping terms, and often the root.
    removal_share = rng.choice([0, 0.2, 0.5, 1], p=[0.55, 0.25, 0.16, 0.04])
    removed_ids = {id for id in ids if part.children(id) and rng.random() < removal_share}
    if rng.random() < (0.55 if max_size < 100 else 0.3):
        removed_ids.update(root_ids)
    return remove_concepts(part, removed_ids)[0]
