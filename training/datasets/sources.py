"""The training examples of one source: a taxonomy of the corpus, or a real release."""

import zlib
from typing import NamedTuple

import numpy as np

from taxograft import Query, Taxonomy, Term
from taxograft.encoders import EncoderInput
from taxograft.methods import MethodResources
from taxograft.methods.ranker.features import extract_features
from taxograft.methods.ranker.index import build_taxonomy_index
from taxograft.methods.ranker.joint.context import build_joint_contexts
from taxograft.methods.ranker.network import TrainingExamples, compute_probabilities
from taxograft.methods.ranker.pairs import CandidatePairs
from taxograft.methods.ranker.retrieval import QuerySimilarities, retrieve_candidates
from taxograft.methods.ranker.schema import list_feature_names
from taxograft.methods.ranker.serialization import PARENT_NETWORK
from taxograft.methods.ranker.training import (
    LOGIT_SCALE,
    MAX_TRAINING_STEPS,
    adapt_network,
    build_query_examples,
    build_training_examples,
    select_eligible_indices,
)
from training.datasets.batches import LabelledBatch, build_batches
from training.datasets.corpus import (
    build_query_filter,
    corrupt_definitions,
    load_corpus,
    sample_branches,
    sample_part,
)
from training.datasets.outcome_cases import OutcomeCase, build_relation_examples
from training.datasets.releases import (
    REAL_RELEASES,
    SEQUENTIAL_ID_TAXONOMIES,
    Release,
    load_real_release,
    simulate_release,
)

FEATURE_NAMES = list_feature_names()

# A larger taxonomy is sampled, because more taxonomies teach more than more of one does.
MAX_SOURCE_CONCEPTS = 2500
MAX_TAXONOMY_EXAMPLES, MAX_NAMES_ONLY_EXAMPLES = 600, 300
BRANCH_COUNT, MAX_BRANCH_EXAMPLES = 5, 25
CORRUPTED_BRANCH_COUNT, MAX_CORRUPTED_EXAMPLES = 2, 80
RELEASE_BRANCH_COUNT, MIN_RELEASE_BRANCH_SIZE = 3, 25
# For consecutive releases, whether the old concepts and the additions lose their definitions.
RELEASE_VARIANTS = [
    *[(False, False), (True, True), (False, False)],
    *[(False, True), (False, False), (True, False)],
    *[(False, False), (True, True)],
]
MAX_RANDOM_RELEASE_COUNT = 5
# Additions in their real order resemble the task more than random families do.
SEQUENTIAL_RELEASE_WEIGHT = 3
# The weights move about as far as those of a ranker's parent network for batches do.
FINE_TUNING_SETTINGS = {"learning_rate": 2e-3, "pretrained_fraction": 0.4}
TERMS_PER_BLOCK = 128


class CachingResources(MethodResources):
    """Terms are concepts of the corpus, so their vectors are in the disk cache."""

    def encode_terms(self, terms):
        return self.encode_texts([EncoderInput.from_item(term) for term in terms])


class Source(NamedTuple):
    name: str
    taxonomy: Taxonomy
    intact_ids: set[str]
    """The concepts that can be masked for examples."""
    real_release: Release | None = None

    @property
    def key(self):
        """The name alone is ambiguous, since a dev set's old release is also in the corpus."""
        return f"{self.name}-release" if self.real_release else self.name

    @property
    def has_definitions(self):
        return np.mean([bool(c.definition) for c in self.taxonomy.values()]) > 0.05

    @property
    def is_sequential(self):
        return self.name in SEQUENTIAL_ID_TAXONOMIES

    def generate_releases(self, count, rng):
        """Yield `(release, is_stripped, weight)` for up to `count` of `RELEASE_VARIANTS`."""
        if self.real_release:
            count = 1 + self.has_definitions
        for position, variant in enumerate(RELEASE_VARIANTS[:count]):
            is_sequential = self.is_sequential and position != 2
            release = self.real_release or simulate_release(self.taxonomy, is_sequential, rng)
            weight = SEQUENTIAL_RELEASE_WEIGHT if is_sequential or self.real_release else 1
            is_stripped = bool(variant[0] and self.has_definitions)
            yield release.strip_definitions(*variant), is_stripped, weight


class ParentExamples(NamedTuple):
    masked: dict[bool, TrainingExamples]
    """From masked concepts of the whole taxonomy, by whether its definitions were removed."""
    branches: list[TrainingExamples]
    additions: list[tuple[float, TrainingExamples]]
    """Each with the weight of its release."""


class ReleaseExamples(NamedTuple):
    batches: list[LabelledBatch]
    relations: list[TrainingExamples]


def create_rng(*names):
    """Return a generator for one source, so that its examples do not depend on the others."""
    return np.random.default_rng([zlib.crc32(name.encode()) for name in names])


def load_sources(data_directory):
    is_test_query = build_query_filter(data_directory, ["test"])
    for name in REAL_RELEASES:
        release = load_real_release(data_directory, name, is_test_query)
        yield Source(name, release.old, set(release.old), release)
    for name, (taxonomy, intact_ids) in load_corpus(data_directory):
        part = sample_part(
            taxonomy, MAX_SOURCE_CONCEPTS, np.random.default_rng(zlib.crc32(name.encode()))
        )
        yield Source(name, part, intact_ids & part.keys())


def compress_examples(examples):
    """Store the features as float16, so that the whole corpus fits in memory."""
    return examples._replace(features=examples.features.astype(np.float16))


def build_parent_examples(source, resources):
    rng, taxonomy = create_rng(source.key, "parents"), source.taxonomy
    feature_names = FEATURE_NAMES[PARENT_NETWORK]

    def mask_concepts(subset, max_examples):
        """Yield one set of examples, unless no concept is eligible."""
        nodes = rng.permutation(select_eligible_indices(subset, source.intact_ids))[:max_examples]
        if len(nodes):
            index = build_taxonomy_index(subset, resources)
            yield compress_examples(
                build_training_examples(subset, index, resources, nodes, feature_names)
            )

    examples = ParentExamples({}, [], [])
    [examples.masked[False]] = mask_concepts(taxonomy, MAX_TAXONOMY_EXAMPLES)
    branches = sample_branches(taxonomy, BRANCH_COUNT, rng)
    for position, branch in enumerate(branches):
        subset = branch if position % 3 else branch.strip_definitions()
        examples.branches.extend(mask_concepts(subset, MAX_BRANCH_EXAMPLES))
    if source.has_definitions:
        [examples.masked[True]] = mask_concepts(
            taxonomy.strip_definitions(), MAX_NAMES_ONLY_EXAMPLES
        )
        for branch in branches[:CORRUPTED_BRANCH_COUNT]:
            corrupted = corrupt_definitions(branch, taxonomy, rng)
            examples.branches.extend(mask_concepts(corrupted, MAX_CORRUPTED_EXAMPLES))
    for (old, additions, _), _, weight in source.generate_releases(2, rng):
        queries = [
            Query(Term.from_concept(concept), parent_ids)
            for concept in additions
            if (parent_ids := tuple(id for id in concept.parents if id in old))
        ]
        if queries:
            index = build_taxonomy_index(old, resources)
            vectors = resources.encode_terms([query.term for query in queries])
            nodes = np.full(len(queries), index.virtual_root_index)
            addition_examples = build_query_examples(
                old, index, resources, queries, vectors, nodes, feature_names
            )
            examples.additions.append((weight, compress_examples(addition_examples)))
    return examples


def build_release_examples(source, masked_examples, pretrained, case_generator, resources):
    """Return the joint and relation examples, after fine-tuning the parent network."""
    rng, examples = create_rng(source.key, "releases"), ReleaseExamples([], [])
    networks = {
        is_stripped: adapt_network(
            pretrained,
            masked._replace(features=masked.features.astype(np.float32)),
            MAX_TRAINING_STEPS,
            rng,
            **FINE_TUNING_SETTINGS,
        ).scale_logits(LOGIT_SCALE)
        for is_stripped, masked in masked_examples.items()
    }

    def add_release(release, weight, network, has_outcomes, is_branch=False):
        if not release.additions:
            return
        cases = [OutcomeCase(Term.from_concept(concept)) for concept in release.additions]
        if has_outcomes:
            release, cases = case_generator.generate_cases(source.name, release, is_branch, rng)
        index, contexts = build_taxonomy_index(release.old, resources), []
        vectors = resources.encode_terms([case.term for case in cases])
        for start in range(0, len(cases), TERMS_PER_BLOCK):
            rows = slice(start, start + TERMS_PER_BLOCK)
            scored = _score_terms(index, [c.term for c in cases[rows]], vectors[:, rows], network)
            contexts += build_joint_contexts(*scored, [[]] * len(cases[rows]))
            if has_outcomes:
                relations = build_relation_examples(cases[rows], release.old, *scored)
                examples.relations.append(compress_examples(relations))
        context_by_id = dict(zip((c.id for c in release.additions), contexts, strict=False))
        examples.batches.extend(build_batches(release, weight, index, context_by_id, rng))

    max_count = len(RELEASE_VARIANTS) if source.is_sequential else MAX_RANDOM_RELEASE_COUNT
    releases = source.generate_releases(min(2 + len(source.taxonomy) // 300, max_count), rng)
    for position, (release, is_stripped, weight) in enumerate(releases):
        add_release(release, weight, networks[is_stripped], has_outcomes=position in (0, 1, 5))
    if not source.real_release:
        branches = sample_branches(
            source.taxonomy, RELEASE_BRANCH_COUNT, rng, MIN_RELEASE_BRANCH_SIZE
        )
        for branch, variant in zip(branches, RELEASE_VARIANTS[1:], strict=False):
            release = simulate_release(branch, False, rng).strip_definitions(*variant)
            add_release(release, 1, pretrained.scale_logits(LOGIT_SCALE), True, is_branch=True)
    return examples


def _score_terms(index, terms, vectors, parent_network):
    """Return the candidate pairs of the new `terms`, their features and their probabilities."""
    query_nodes = np.full(len(terms), index.virtual_root_index)
    similarities = QuerySimilarities(index, terms, vectors, query_nodes)
    pairs = CandidatePairs(similarities, retrieve_candidates(similarities))
    features = extract_features(pairs)
    logits = parent_network.score_features(features)
    return pairs, features, compute_probabilities(logits, pairs.candidates >= 0)
