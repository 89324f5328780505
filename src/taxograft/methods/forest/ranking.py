"""Score each term's candidates in rounds, each of which reads the links of the one before."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from importlib.resources import files
from itertools import count, takewhile
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy

from taxograft.encoders.hub import DEFAULT_ENCODER
from taxograft.methods.arrays import Array, FloatArray
from taxograft.methods.base import MethodResources
from taxograft.methods.forest.comparison import ListComparison
from taxograft.methods.forest.features import ForestFeatures
from taxograft.methods.forest.prior import HierarchyPrior
from taxograft.methods.ranker.network import ScoringNetwork, compute_probabilities
from taxograft.methods.ranker.serialization import (
    PARENT_NETWORK,
    deserialize_networks,
    serialize_networks,
)
from taxograft.taxonomy import Taxonomy
from taxograft.utils.parallel import ONE_BLAS_THREAD, map_batches

WEIGHTS_FILE_NAME = "prior.safetensors"
_TERMS_PER_BLOCK = 128
# These write a compound without spaces and with its head last, as in "Rotwein".
_COMPOUNDING_LANGUAGES = ("da", "de", "et", "fi", "hu", "ja", "ko", "nb", "nl", "no", "sv", "zh")
# The factors for the odds of a label that ends the term's, and makes up this share of it.
_HEAD_ODDS, _COMPOUND_HEAD_ODDS, _MIN_HEAD_COVERAGE = 5, 12, 0.25
# The same for a word's category, in proportion to the square root of the lexicon's probability.
_LEXICON_ODDS, _MIN_LEXICON_MATCH = 10, 0.3


class ForestWeights(NamedTuple):
    networks: Sequence[ScoringNetwork]
    """One for each round."""
    prior: HierarchyPrior

    def to_bytes(self) -> bytes:
        tensors = {name: array.astype(np.float16) for name, array in self.prior._asdict().items()}
        for index, network in enumerate(self.networks):
            arrays = serialize_networks({PARENT_NETWORK: network})
            tensors |= {f"{index}/{key}": array for key, array in arrays.items()}
        return safetensors.numpy.save(tensors)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        tensors = safetensors.numpy.load(data)

        def select_tensors(index: int) -> dict[str, Array]:
            return {k.partition("/")[2]: v for k, v in tensors.items() if k.startswith(f"{index}/")}

        groups = takewhile(bool, map(select_tensors, count()))
        return cls(
            [deserialize_networks(group)[PARENT_NETWORK] for group in groups],
            HierarchyPrior(*(tensors[name].astype(np.float32) for name in HierarchyPrior._fields)),
        )


@cache
def load_weights() -> ForestWeights:
    return ForestWeights.from_bytes(files(__package__).joinpath(WEIGHTS_FILE_NAME).read_bytes())


def run_round(
    features: ForestFeatures, network: ScoringNetwork, probabilities: FloatArray | None
) -> FloatArray:
    """Return the next probabilities, of shape (terms, candidates)."""
    columns = features.extract_columns(probabilities)

    def score_rows(rows: slice) -> FloatArray:
        return network.score_features(features.stack_columns(columns, network.feature_names, rows))

    blocks = map_batches(score_rows, len(features.mask), _TERMS_PER_BLOCK)
    return compute_probabilities(np.concatenate([logits for _, logits in blocks]), features.mask)


def _compute_odds_factors(comparison: ListComparison, language: str) -> FloatArray:
    """Favour evidence that the networks undervalue, since the corpus has few everyday lists."""
    features = comparison.pair_features.select_columns(("suffix_coverage", "lexicon/word"))
    head_odds = _COMPOUND_HEAD_ODDS if language in _COMPOUNDING_LANGUAGES else _HEAD_ODDS
    factors: FloatArray = np.where(features[..., 0] >= _MIN_HEAD_COVERAGE, head_odds, 1)
    return factors * (
        1 + _LEXICON_ODDS * features[..., 1] * (features[..., 1] >= _MIN_LEXICON_MATCH)
    )


def rank_list(
    terms: Taxonomy,
    resources: MethodResources,
    language: str,
    name_keys: Mapping[str, str],
    stated_parents: Mapping[str, Collection[str | None]],
) -> dict[str, dict[str | None, float]]:
    """Return the probability of each candidate parent of each term, best first, by id.

    Args:
        terms: The list, as concepts without edges.
        resources: The encoder and its cache.
        language: The primary subtag of the terms' language.
        name_keys: By id, a key that is equal for terms that cannot be each other's parent.
        stated_parents: The known parents of some terms, which are evidence for the others.
            None is the top level, here and in the result.
    """
    networks, prior = load_weights()
    has_prior = list(resources.encoder.sources) == [DEFAULT_ENCODER]
    ids: list[str | None] = [*(concept.id for concept in terms.sorted_concepts), None]
    with ONE_BLAS_THREAD:
        comparison = ListComparison.from_terms(
            terms, resources, prior if has_prior else None, language, name_keys
        )
        features, candidates = ForestFeatures(comparison), comparison.candidates.tolist()
        probabilities = None
        for network in networks:
            probabilities = run_round(features, network, probabilities)
            for id, parent_ids in stated_parents.items():
                row = terms.index_by_id[id]
                is_stated = [node >= 0 and ids[node] in parent_ids for node in candidates[row]]
                probabilities[row] = np.divide(is_stated, len(parent_ids))
    assert probabilities is not None
    # Before the last round, this would also draw unrelated terms to the favoured parents.
    gains = probabilities * (_compute_odds_factors(comparison, language) - 1)
    probabilities = (probabilities + gains) / (1 + gains.sum(axis=1, keepdims=True))
    orders, values = np.argsort(-probabilities, kind="stable").tolist(), probabilities.tolist()
    return {
        concept.id: {ids[nodes[column]]: row[column] for column in order if nodes[column] >= 0}
        for concept, nodes, row, order in zip(
            terms.sorted_concepts, candidates, values, orders, strict=True
        )
    }
