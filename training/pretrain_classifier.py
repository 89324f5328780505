"""Train the two networks that `classify` starts from.

    python -m training.pretrain_classifier DATA [--hold-out TASK ...]

With --hold-out, those tasks are left out and scored, and the shipped weights are not replaced.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from taxograft.encoders import load_encoder
from taxograft.methods import MethodResources, classifier
from taxograft.methods.classifier.features import BLEND_FEATURE, MAX_CANDIDATES
from taxograft.methods.classifier.index import CategoryIndex, encode_categories
from taxograft.methods.classifier.method import (
    EXAMPLE_NETWORK,
    PLAIN_NETWORK,
    ClassifierOptions,
    ItemClassifier,
)
from taxograft.methods.ranker.columns import Features
from taxograft.methods.ranker.network import TrainingExamples, compute_probabilities
from taxograft.methods.ranker.serialization import serialize_networks
from taxograft.utils.cache import Cache
from training.datasets.items import RECIPES, load_task
from training.optimizer import train_network

WEIGHTS_PATH = Path(classifier.__file__).with_name("prior.safetensors")
# The only task with real items is sampled most often, and then the product titles.
WEIGHT_BY_TASK = {"naics": 6} | {name: 2 for name, r in RECIPES.items() if r.has_titles}
# Generated titles repeat a label more often than real ones do, so exact matches would mislead.
UNUSED_FEATURES = ("words", "label in title", "title in path", "retrieval", "best word")
# Dropout leaves the network with examples underconfident on most held-out tasks.
EXAMPLE_LOGIT_SCALE = 1.1
# Averaging with the untrained blend helps on kinds of items that no task has, and it lowers the
# confidence for short titles, for which the blend is small.
PLAIN_LOGIT_SCALE, BLEND_WEIGHT = 0.75, 2.25
FEW_EXAMPLE_COUNTS, FEW_EXAMPLE_QUERY_COUNT = (15, 120), 200


def label_candidates(method, queries, held_out=None):
    """Return the feature names and the examples, with every feature that the method computes."""
    features, target_mask = method.label_candidates(queries, held_out)
    padding = [(0, 0), (0, MAX_CANDIDATES - target_mask.shape[1])]
    arrays = np.ones_like(target_mask), target_mask
    values = np.pad(features.values, [*padding, (0, 0)])
    return features.names, TrainingExamples(values, *(np.pad(a, padding) for a in arrays))


def build_task_examples(task, resources):
    """Return, by network key, a list of (feature names, examples)."""
    taxonomy, queries = task.taxonomy, task.queries
    index = CategoryIndex(taxonomy, encode_categories(taxonomy, resources))
    method = ItemClassifier(taxonomy, resources, ClassifierOptions(task.is_inner), index, {}, None)
    example_sets = [
        label_candidates(method.index_examples(queries, None), queries, np.arange(len(queries)))
    ]
    for count in FEW_EXAMPLE_COUNTS:
        other_queries = queries[count : count + FEW_EXAMPLE_QUERY_COUNT]
        example_sets.append(
            label_candidates(method.index_examples(queries[:count], None), other_queries)
        )
    return {PLAIN_NETWORK: [label_candidates(method, queries)], EXAMPLE_NETWORK: example_sets}


def train_classifier_network(examples_by_task, key):
    all_names = next(iter(examples_by_task.values()))[key][0][0]
    names = tuple(name for name in all_names if name.removeprefix("gap/") not in UNUSED_FEATURES)
    weighted_sets = [
        (WEIGHT_BY_TASK.get(task_name, 1), select_features(labelled, names))
        for task_name, sets_by_key in examples_by_task.items()
        for labelled in sets_by_key[key]
    ]
    network = train_network(weighted_sets, names, (48,), 1200, 64, weight_decay=1.0, dropout=0.25)
    if key == EXAMPLE_NETWORK:
        return network.scale_logits(EXAMPLE_LOGIT_SCALE)
    return add_blend_unit(network.scale_logits(PLAIN_LOGIT_SCALE))


def add_blend_unit(network):
    """Add `BLEND_WEIGHT` times the blend to the logits, as one more hidden unit."""
    hidden_weights, hidden_biases, output_weights, output_bias = network.weights
    column = network.feature_names.index(BLEND_FEATURE)
    # The blend is never positive, so its negation passes the ReLU unchanged.
    unit_weights = np.zeros(len(hidden_weights))
    unit_weights[column] = -1 / network.feature_scales[column]
    weights = [
        np.column_stack([hidden_weights, unit_weights]),
        np.append(hidden_biases, -network.feature_means[column]),
        np.vstack([output_weights, [-BLEND_WEIGHT]]),
        output_bias,
    ]
    return replace(network, weights=[np.ascontiguousarray(w, np.float32) for w in weights])


def select_features(labelled, selected_names):
    names, examples = labelled
    return examples._replace(
        features=Features(names, examples.features).select_columns(selected_names)
    )


def describe_accuracy(network, labelled):
    examples = select_features(labelled, network.feature_names)
    logits = network.compute_logits(examples.features)
    confidences = compute_probabilities(logits, examples.candidate_mask)
    is_correct = examples.target_mask[np.arange(len(logits)), confidences.argmax(axis=1)]
    return f"H@1 {is_correct.mean():.1%}, mean confidence {confidences.max(axis=1).mean():.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--hold-out", nargs="+", default=[], choices=["naics", *RECIPES])
    arguments = parser.parse_args()
    resources = MethodResources(load_encoder(), Cache())
    examples_by_task = {
        name: build_task_examples(load_task(arguments.data, name), resources)
        for name in ("naics", *RECIPES)
    }
    held_out = {name: examples_by_task.pop(name) for name in arguments.hold_out}
    networks = {
        key: train_classifier_network(examples_by_task, key)
        for key in (PLAIN_NETWORK, EXAMPLE_NETWORK)
    }
    for name, sets_by_key in held_out.items():
        for key, network in networks.items():
            print(f"{name}, {key}: {describe_accuracy(network, sets_by_key[key][0])}")
    if not held_out:
        WEIGHTS_PATH.write_bytes(safetensors.numpy.save(serialize_networks(networks)))


if __name__ == "__main__":
    main()
