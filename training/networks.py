"""Train each of the ranker's networks on the examples of all sources."""

from taxograft.methods.ranker.joint.features import JointFeatures
from taxograft.methods.ranker.joint.ranking import run_round
from taxograft.methods.ranker.network import HIDDEN_LAYER_SIZES, TrainingExamples
from taxograft.methods.ranker.serialization import JOINT_NETWORKS, PARENT_NETWORK, RELATION_NETWORK
from training.datasets.sources import FEATURE_NAMES, compress_examples
from training.optimizer import train_network

# Examples from small taxonomies and from additions are few, so they are sampled more often.
BRANCH_WEIGHT, ADDITION_WEIGHT = 2, 1.5


def train_parent_network(source_examples):
    weighted_sets = []
    for examples in source_examples:
        weighted_sets += [(1, masked) for masked in examples.masked.values()]
        weighted_sets += [(BRANCH_WEIGHT, branch) for branch in examples.branches]
        weighted_sets += [(ADDITION_WEIGHT * weight, e) for weight, e in examples.additions]
    return train_network(
        weighted_sets,
        FEATURE_NAMES[PARENT_NETWORK],
        HIDDEN_LAYER_SIZES,
        step_count=5000,
        batch_size=96,
        weight_decay=0.05,
        dropout=0.25,
    )


def train_relation_network(source_examples):
    return train_network(
        [(1, relations) for examples in source_examples for relations in examples.relations],
        FEATURE_NAMES[RELATION_NETWORK],
        HIDDEN_LAYER_SIZES,
        step_count=8000,
        batch_size=512,
        weight_decay=0.1,
        dropout=0.05,
    )


def train_joint_networks(source_examples):
    """Return the network of each round, trained on the results of the round before it."""
    batches = [batch for examples in source_examples for batch in examples.batches]
    feature_sets = [JointFeatures(labelled.batch) for labelled in batches]
    probabilities = [features.initial_probabilities for features in feature_sets]
    networks = {}
    for key in JOINT_NETWORKS:
        states = list(zip(batches, feature_sets, probabilities, strict=True))
        networks[key] = train_network(
            [
                (state[0].weights, build_joint_examples(*state, FEATURE_NAMES[key]))
                for state in states
            ],
            FEATURE_NAMES[key],
            HIDDEN_LAYER_SIZES,
            step_count=2500,
            batch_size=128,
            weight_decay=1.0,
            dropout=0.2,
        )
        probabilities = [run_round(features, networks[key], p) for _, features, p in states]
    return networks


def build_joint_examples(labelled, features, probabilities, names):
    """Return the examples of the round that follows the one that gave `probabilities`."""
    values = features.stack_columns(features.extract_columns(probabilities), names, slice(None))
    return compress_examples(TrainingExamples(values.values, features.mask, labelled.target_mask))
