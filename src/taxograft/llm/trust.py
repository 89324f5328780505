"""Combine the LLM's probabilities with the ranker's, by a trust measured on hidden concepts.

A trust of 0 gives the ranker's probabilities. A trust of 1 gives the combination that was best for
a frontier model on the validation releases, which `benchmarks/llm_accuracy.py fit` finds.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taxograft.llm.questions import Reference

# Below this trust, the model's answers are ignored.
MIN_TRUST = 0.2

_MIN_RANKER_PROBABILITY = 0.003
_MIN_STATED_PROBABILITY = 0.02
# The grid extends past 1, or the mean would be too low for a model that deserves full trust.
_TRUST_GRID = np.linspace(0, 1.25, 26)
# Hidden concepts favour the ranker, which was fine-tuned on them: on the validation releases, the
# model to which the weights were fitted had this posterior mean on average.
_FULL_TRUST_MEAN = 0.92
# How much less likely a fully trusted model is than an untrusted one to give no usable answer.
_UNUSABLE_ANSWER_PENALTY = 0.5


class PoolingWeights(NamedTuple):
    stated: float
    """The exponent of the model's probability."""
    ranker: float
    """The exponent of the ranker's probability."""
    first_choice: float
    """The log odds added to the model's first choice."""


FULL_TRUST_WEIGHTS = PoolingWeights(stated=1.19, ranker=0, first_choice=0.13)
_NO_TRUST_WEIGHTS = PoolingWeights(stated=0, ranker=1, first_choice=0)


class Observation(NamedTuple):
    """The two predictions for a term whose parents are known."""

    ranking: Mapping[Reference, float]
    stated: Mapping[Reference, float]
    """Empty if the model gave no usable answer."""
    expected: Collection[Reference]


def combine_probabilities(
    ranking: Mapping[Reference, float], stated: Mapping[Reference, float], trust: float
) -> dict[Reference, float]:
    """Return the probability of each parent that either side names, best first."""
    *probabilities, remainder = _pool_options(ranking, stated, _interpolate_weights(trust)).tolist()
    scale = remainder / _get_ranker_probabilities(ranking, stated)[-1]
    combined = {reference: float(scale * p) for reference, p in ranking.items()}
    combined.update(zip(stated, probabilities, strict=True))
    return dict(sorted(combined.items(), key=lambda item: -item[1]))


def estimate_trust(observations: Collection[Observation]) -> float:
    """Return the trust from 0 to 1: its rescaled posterior mean, from a uniform prior."""
    unusable_count = sum(not observation.stated for observation in observations)
    log_likelihoods = unusable_count * np.log1p(-_UNUSABLE_ANSWER_PENALTY * _TRUST_GRID)
    log_likelihoods += [
        compute_log_likelihood(observations, _interpolate_weights(trust)) for trust in _TRUST_GRID
    ]
    posterior = np.exp(log_likelihoods - log_likelihoods.max())
    return min(float(np.average(_TRUST_GRID, weights=posterior)) / _FULL_TRUST_MEAN, 1)


def compute_log_likelihood(observations: Iterable[Observation], weights: PoolingWeights) -> float:
    total = 0.0
    for ranking, stated, expected in observations:
        is_expected = [reference in expected for reference in stated]
        probabilities = _pool_options(ranking, stated, weights)
        total += np.log(probabilities[[*is_expected, not any(is_expected)]].sum())
    return total


def _interpolate_weights(trust: float) -> PoolingWeights:
    pairs = zip(_NO_TRUST_WEIGHTS, FULL_TRUST_WEIGHTS, strict=True)
    return PoolingWeights(*(max(low + trust * (high - low), 0) for low, high in pairs))


def _pool_options(
    ranking: Mapping[Reference, float], stated: Mapping[Reference, float], weights: PoolingWeights
) -> NDArray[np.float64]:
    """Return the probability of each parent in `stated`, and last, that of any other parent."""
    stated_probabilities = np.array([*stated.values(), 1 - sum(stated.values())], np.float64)
    scores = np.maximum(stated_probabilities, _MIN_STATED_PROBABILITY) ** weights.stated
    scores *= _get_ranker_probabilities(ranking, stated) ** weights.ranker
    scores[0] *= np.exp(weights.first_choice)
    return np.asarray(scores / scores.sum())


def _get_ranker_probabilities(
    ranking: Mapping[Reference, float], stated: Collection[Reference]
) -> NDArray[np.float64]:
    probabilities = [ranking.get(reference, 0.0) for reference in stated]
    return np.maximum([*probabilities, 1 - sum(probabilities)], _MIN_RANKER_PROBABILITY)
