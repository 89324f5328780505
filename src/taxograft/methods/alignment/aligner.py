"""Run the rounds of an alignment."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files

import numpy as np
import safetensors.numpy

from taxograft.methods.alignment.evidence import RoundEvidence
from taxograft.methods.alignment.features import FeatureExtractor
from taxograft.methods.alignment.hypotheses import build_initial_belief, select_hypotheses
from taxograft.methods.alignment.problem import AlignmentProblem, Belief, Hypothesis
from taxograft.methods.alignment.vectors import AlignmentVectors
from taxograft.methods.base import MethodResources
from taxograft.methods.ranker.columns import Features
from taxograft.methods.ranker.network import ScoringNetwork, compute_probabilities
from taxograft.methods.ranker.serialization import deserialize_network
from taxograft.taxonomy import Taxonomy
from taxograft.utils.parallel import ONE_BLAS_THREAD

ROUND_KEYS = ("first", "second", "third")
WEIGHTS_FILE = files(__package__).joinpath("prior.safetensors")


class Aligner:
    def __init__(
        self, problem: AlignmentProblem, taxonomy: Taxonomy, resources: MethodResources
    ) -> None:
        self._problem, self._taxonomy = problem, taxonomy
        self._vectors = AlignmentVectors(problem, taxonomy, resources)
        self._extractor = FeatureExtractor(problem, taxonomy, self._vectors)

    def align_nodes(self, networks: Sequence[ScoringNetwork] | None = None) -> list[Belief]:
        """Return each node's belief after a round with each of `networks`, or the shipped ones."""
        indices = range(len(self._problem.nodes))
        beliefs = [build_initial_belief(self._problem, self._taxonomy, i) for i in indices]
        with ONE_BLAS_THREAD:
            for network in _load_networks() if networks is None else networks:
                for index, hypotheses, features in self.iter_features(beliefs.copy()):
                    beliefs[index] = score_hypotheses(network, hypotheses, features)
        return beliefs

    def iter_features(
        self, beliefs: Sequence[Belief]
    ) -> Iterator[tuple[int, list[Hypothesis], Features]]:
        """Yield the input of the round after `beliefs`, for each node that is not a concept."""
        evidence = RoundEvidence(self._problem, self._taxonomy, beliefs)
        hypotheses = select_hypotheses(self._problem, self._taxonomy, self._vectors, evidence)
        self._extractor.load_vectors(hypotheses)
        for index, node in enumerate(self._problem.nodes):
            if node.concept_id is None:
                features = self._extractor.extract_features(index, hypotheses[index], evidence)
                yield index, hypotheses[index], features


def score_hypotheses(
    network: ScoringNetwork, hypotheses: Sequence[Hypothesis], features: Features
) -> Belief:
    logits = network.score_features(features._replace(values=features.values[None]))
    probabilities = compute_probabilities(logits, np.ones(logits.shape, bool))
    return dict(zip(hypotheses, probabilities[0].tolist(), strict=True))


@cache
def _load_networks() -> list[ScoringNetwork]:
    tensors = safetensors.numpy.load(WEIGHTS_FILE.read_bytes())
    return [deserialize_network(tensors, key) for key in ROUND_KEYS]
