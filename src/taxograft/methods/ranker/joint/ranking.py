"""Score a batch's candidates in rounds, each of which reads the results of the one before."""

from collections.abc import Sequence

import numpy as np

from taxograft.methods.arrays import FloatArray
from taxograft.methods.base import Suggestion
from taxograft.methods.ranker.index import VIEW_NAMES
from taxograft.methods.ranker.joint.batch import JointBatch
from taxograft.methods.ranker.joint.features import JointFeatures
from taxograft.methods.ranker.network import ScoringNetwork, compute_probabilities
from taxograft.utils.parallel import map_batches

_TERMS_PER_BLOCK = 128
# The networks learn from releases, and so undervalue fine-tuning for a batch of unrelated terms.
# There, a term's own ranking gets up to this weight.
_MAX_SOLO_WEIGHT = 0.35
# The weight rises over this range of how much closer the terms are to concepts than to each other.
_UNRELATEDNESS_RANGE = (0.06, 0.14)
# The risk of a missing grouping concept rises between these numbers of terms under one concept.
_CROWD_SIZE_RANGE = (4, 25)
# In held-out releases, the networks overstate the accuracy of large crowds by about this fraction.
_MAX_CROWDING_RISK = 0.12
# The fraction of that risk that goes away if the term's definition opens with the concept's name.
_GENUS_RISK_REDUCTION = 0.7


def run_round(
    features: JointFeatures, network: ScoringNetwork, probabilities: FloatArray
) -> FloatArray:
    """Return the next probabilities, of shape (terms, candidates)."""
    columns = features.extract_columns(probabilities)

    def score_rows(rows: slice) -> FloatArray:
        return network.score_features(features.stack_columns(columns, network.feature_names, rows))

    blocks = map_batches(score_rows, len(probabilities), _TERMS_PER_BLOCK)
    return compute_probabilities(np.concatenate([logits for _, logits in blocks]), features.mask)


def _blend_solo_probabilities(batch: JointBatch, probabilities: FloatArray) -> FloatArray:
    """Redistribute the existing candidates' total by a weighted geometric mean of two rankings."""
    existing, new = np.split(probabilities, [batch.existing.nodes.shape[1]], axis=1)
    nearest_concepts = batch.existing.term_features.select_columns(("nearest/meaning/max",))
    nearest_peers = batch.new.peer_similarities[..., VIEW_NAMES.index("meaning")].max(axis=1)
    unrelatedness = nearest_concepts.mean() - nearest_peers.mean()
    weight = float(np.interp(unrelatedness, _UNRELATEDNESS_RANGE, (0, _MAX_SOLO_WEIGHT)))
    means = existing ** (1 - weight) * batch.existing.solo_probabilities**weight
    scales = existing.sum(axis=1) / np.maximum(means.sum(axis=1), 1e-30)
    return np.hstack([means * scales[:, None], new])


def _estimate_crowding_risks(batch: JointBatch, probabilities: FloatArray) -> FloatArray:
    """Return the probability that each term shares an error with the others under its concept."""
    rows, columns = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    nodes = batch.candidates[rows, columns]
    _, crowds, sizes = np.unique(nodes, return_inverse=True, return_counts=True)
    risks = np.interp(np.log(sizes[crowds]), np.log(_CROWD_SIZE_RANGE), (0, _MAX_CROWDING_RISK))
    is_existing = columns < batch.existing.nodes.shape[1]
    mentions = batch.existing.features.select_columns(("definition_mention/strength",))[..., 0]
    reductions = _GENUS_RISK_REDUCTION * mentions[rows, columns * is_existing]
    crowding_risks: FloatArray = risks * (1 - reductions) * is_existing
    return crowding_risks


def rank_jointly(
    batch: JointBatch, networks: Sequence[ScoringNetwork], rankings: Sequence[list[Suggestion]]
) -> list[list[Suggestion]]:
    """Return `rankings` with joint confidences, and with other terms among the candidates.

    Each of `rankings` must start with the existing candidates of its term's context.
    """
    features = JointFeatures(batch)
    probabilities = features.initial_probabilities
    for network in networks:
        probabilities = run_round(features, network, probabilities)
    probabilities = _blend_solo_probabilities(batch, probabilities)
    probabilities = probabilities * (1 - _estimate_crowding_risks(batch, probabilities))[:, None]
    existing_count = batch.existing.nodes.shape[1]
    # The concepts beyond the context share the probability of "none of these", as they did before.
    tail_scales = (1 - probabilities.sum(axis=1)).clip(0) / np.maximum(
        1 - batch.existing.probabilities.sum(axis=1), 1e-6
    )
    joint_rankings = list(rankings)
    for row, input_index in enumerate(batch.input_indices):
        ranking, values = rankings[input_index], probabilities[row].tolist()
        tail_scale = min(float(tail_scales[row]), 1.0)
        suggestions = [
            suggestion._replace(
                confidence=values[column]
                if column < existing_count
                else suggestion.confidence * tail_scale
            )
            for column, suggestion in enumerate(ranking)
        ]
        suggestions += [
            Suggestion(batch.concepts[new_row].id, confidence, f"also a new term; {reason}")
            for new_row, reason, confidence in zip(
                batch.new.rows[row].tolist(),
                batch.new.reasons[row],
                values[existing_count:],
                strict=True,
            )
            if new_row >= 0
        ]
        joint_rankings[input_index] = sorted(suggestions, key=lambda s: -s.confidence)
    return joint_rankings
