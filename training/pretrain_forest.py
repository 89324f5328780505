"""Train the networks with which `build` links the terms of a flat list.

    python -m training.pretrain_forest DATA [--output FILE]

Run it after a change to the default encoder, to the ranker's views or to methods/forest. It
overwrites src/taxograft/methods/forest/prior.safetensors.
"""

import argparse
from pathlib import Path

import numpy as np

from taxograft import Concept, Taxonomy
from taxograft.encoders import FULL_SPAN, NAME_SPAN, load_encoder, normalize_and_quantize
from taxograft.encoders.base import DerivedEncoder
from taxograft.methods import MethodResources
from taxograft.methods.forest import ranking
from taxograft.methods.forest.comparison import ListComparison
from taxograft.methods.forest.features import ForestFeatures
from taxograft.methods.forest.prior import HierarchyPrior
from taxograft.methods.ranker.network import (
    HIDDEN_LAYER_SIZES,
    TrainingExamples,
    compute_probabilities,
)
from taxograft.utils.cache import Cache
from training.datasets.sources import compress_examples, create_rng
from training.datasets.term_lists import generate_lists, load_list_sources, strip_to_labels
from training.optimizer import train_network

WEIGHTS_PATH = Path(ranking.__file__).with_name(ranking.WEIGHTS_FILE_NAME)
ROUND_COUNT, FOLD_COUNT = 3, 6
# Other encoders lack the prior, and other languages the lexicon too, as do these shares of lists.
PRIORLESS_SHARE, OTHER_LANGUAGE_SHARE = 0.22, 0.15
PROJECTION_ALPHA, GENERALITY_ALPHA, IDENTITY_SCALE = 30, 30, 0.5


class DegradedEncoder(DerivedEncoder):
    """Imitates a multilingual encoder, which maps the words that it hardly knows to one region."""

    def __init__(self, base_encoder, rng):
        self.base_encoder, self._rng = base_encoder, rng

    def transform_vectors(self, vectors):
        _, text_count, dimensions = vectors.shape
        noise = self._rng.normal(0, dimensions**-0.5, (text_count + 1, dimensions))
        shares = self._rng.beta(0.8, 1.6, (text_count, 1))
        return normalize_and_quantize((1 - shares) * vectors + shares * (noise[0] + noise[1:] / 2))


def encode_concepts(taxonomy, resources):
    return np.concatenate(list(resources.encode_concepts(taxonomy)), axis=1)


def compute_prior_statistics(taxonomy, resources):
    """Return the Gram matrix and the cross product of each of the prior's three regressions."""
    vectors, index_by_id = encode_concepts(taxonomy, resources), taxonomy.index_by_id
    children, parents = np.array(
        [[index_by_id[id] for id in e[:2]] for e in taxonomy.list_edges()]
    ).T
    # Otherwise a few large families would dominate.
    weights = np.bincount(parents)[parents, None] ** -0.25
    sources, targets = vectors[FULL_SPAN, children] * weights, vectors[FULL_SPAN, parents] * weights
    statistics = [(sources.T @ sources, sources.T @ targets)]
    sizes = np.log([len(taxonomy.descendants([c.id])) for c in taxonomy.sorted_concepts])
    for span in (FULL_SPAN, NAME_SPAN):
        centred = vectors[span] - vectors[span].mean(axis=0)
        statistics.append((centred.T @ centred, centred.T @ np.minimum(sizes, 4)))
    return statistics


def fit_prior(statistics):
    projection, *generality = (
        [sum(arrays) for arrays in zip(*regression, strict=True)]
        for regression in zip(*statistics, strict=True)
    )
    identity = np.eye(len(projection[0]))
    matrix = np.linalg.solve(
        projection[0] + PROJECTION_ALPHA * identity,
        projection[1] + PROJECTION_ALPHA * IDENTITY_SCALE * identity,
    )
    vectors = [np.linalg.solve(gram + GENERALITY_ALPHA * identity, y) for gram, y in generality]
    return HierarchyPrior(matrix.astype(np.float32), np.array(vectors, np.float32))


def fit_priors(sources, resources):
    """Return the prior of all sources, and for each source, one that was fitted without it."""
    statistics = [
        (index % FOLD_COUNT, compute_prior_statistics(variant, resources))
        for index, taxonomy in enumerate(sources.values())
        for variant in (taxonomy, strip_to_labels(taxonomy))
    ]
    *priors, prior = (
        fit_prior([s for fold, s in statistics if fold != excluded_fold])
        for excluded_fold in range(FOLD_COUNT + 1)
    )
    return prior, {name: priors[index % FOLD_COUNT] for index, name in enumerate(sources)}


def label_list(taxonomy, prior, language, resources):
    """Return the features of the concepts as a flat list, and the mask of their true parents."""
    concepts = taxonomy.sorted_concepts
    terms = Taxonomy(Concept(c.id, c.label, (), c.synonyms, c.definition) for c in concepts)
    comparison = ListComparison.from_terms(terms, resources, prior, language)
    parent_nodes = (
        [taxonomy.index_by_id[id] for id in c.parents] or [len(concepts)] for c in concepts
    )
    target_mask = np.array(list(map(np.isin, comparison.candidates, parent_nodes)))
    return ForestFeatures(comparison), target_mask


def train_networks(labelled_lists):
    """Return the network of each round, trained on the results of the round before it."""
    networks, probabilities = [], [None] * len(labelled_lists)
    for seed in range(ROUND_COUNT):
        weighted_sets = []
        for (features, target_mask), previous in zip(labelled_lists, probabilities, strict=True):
            columns = features.extract_columns(previous)
            names, values = features.stack_columns(columns, tuple(columns), slice(None))
            examples = compress_examples(TrainingExamples(values, features.mask, target_mask))
            # The terms of a long list are correlated, so each counts for less.
            weighted_sets.append((len(values) ** -0.25, examples))
        network = train_network(
            weighted_sets, names, HIDDEN_LAYER_SIZES, 3000, 128, 0.3, dropout=0.1, seed=seed
        )
        networks.append(network)
        probabilities = [
            compute_probabilities(network.compute_logits(e.features.astype(np.float32)), e[1])
            for _, e in weighted_sets
        ]
    return networks


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the directory of the data sets and the corpus")
    parser.add_argument("--output", type=Path, default=WEIGHTS_PATH)
    arguments = parser.parse_args()
    resources, rng = MethodResources(load_encoder(), Cache()), create_rng("forest")
    sources = load_list_sources(arguments.data)
    prior, held_out_priors = fit_priors(sources, resources)
    degraded_resources = MethodResources(DegradedEncoder(resources.encoder, rng), resources.cache)
    labelled_lists = []
    for name, taxonomy in generate_lists(sources, rng):
        if (draw := rng.random()) < OTHER_LANGUAGE_SHARE:
            labelled_lists.append(label_list(taxonomy, None, "und", degraded_resources))
        else:
            list_prior = held_out_priors[name] if draw > PRIORLESS_SHARE else None
            labelled_lists.append(label_list(taxonomy, list_prior, "en", resources))
    weights = ranking.ForestWeights(train_networks(labelled_lists), prior)
    arguments.output.write_bytes(weights.to_bytes())


if __name__ == "__main__":
    main()
