"""Refine a first forest: the ranker masks each term and ranks its parents, as in an audit."""

from collections import defaultdict
from collections.abc import Mapping

from taxograft.methods.base import MethodResources
from taxograft.methods.ranker.index import build_taxonomy_index
from taxograft.methods.ranker.method import Ranker, load_pretrained_networks
from taxograft.methods.ranker.serialization import PARENT_NETWORK
from taxograft.taxonomy import Taxonomy

_RANKER_CANDIDATE_COUNT = 20
_MIN_RANKER_PROBABILITY = 0.003
# Both were chosen on the validation lists. The second counters a preference for crowded ancestors.
_RANKER_WEIGHT, _CROWDING_EXPONENT = 0.3, 0.25


def refine_rankings(
    forest: Taxonomy,
    rankings: Mapping[str, Mapping[str | None, float]],
    resources: MethodResources,
) -> dict[str, dict[str | None, float]]:
    """Redistribute each term's probability of having a parent. That of the top level is kept."""
    # Fine-tuning on the forest would only teach the network the forest's mistakes.
    networks = {PARENT_NETWORK: load_pretrained_networks()[PARENT_NETWORK]}
    ranker = Ranker(forest, resources, build_taxonomy_index(forest, resources), networks)
    child_counts: dict[str | None, float] = defaultdict(float)
    for ranking in rankings.values():
        for parent_id, probability in ranking.items():
            child_counts[parent_id] += probability
    assessments = ranker.reassess_concepts(list(rankings), _RANKER_CANDIDATE_COUNT)
    refined = {}
    for (id, ranking), assessment in zip(rankings.items(), assessments, strict=True):
        confidences = {suggestion.id: suggestion.confidence for suggestion in assessment.ranking}
        scores = {
            parent_id: probability ** (1 - _RANKER_WEIGHT)
            * (confidences.get(parent_id, 0) + _MIN_RANKER_PROBABILITY) ** _RANKER_WEIGHT
            / (1 + child_counts[parent_id] - probability) ** _CROWDING_EXPONENT
            for parent_id, probability in ranking.items()
            if parent_id is not None
        }
        scale = sum(map(ranking.__getitem__, scores)) / max(sum(scores.values()), 1e-12)
        items = [(None, ranking[None]), *((key, scale * score) for key, score in scores.items())]
        refined[id] = dict(sorted(items, key=lambda item: -item[1]))
    return refined
