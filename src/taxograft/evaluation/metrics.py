"""Ranking metrics with their confidence intervals, and calibration metrics."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from taxograft.methods import Suggestion
from taxograft.placement.results import CONFIDENT_THRESHOLD
from taxograft.taxonomy import Query, Taxonomy

METRIC_LABELS = {"h1": "H@1", "h5": "H@5", "h10": "H@10", "mrr": "MRR", "wup": "Wu-Palmer"}
CALIBRATION_BIN_COUNT = 10
CONFIDENCE_THRESHOLDS = (0.95, CONFIDENT_THRESHOLD, 0.8, 0.7, 0.5, 0.3, 0.0)
# A threshold suits Accept many if at least this percentage of the accepted terms is correct.
BULK_ACCEPT_TARGET = 90
_Z_SCORE_95 = statistics.NormalDist().inv_cdf(0.975)


def compute_wu_palmer(
    taxonomy: Taxonomy, predicted_id: str | None, expected_id: str | None
) -> float:
    """Return the Wu-Palmer similarity `2d / (a + b + 2d)`, as NLTK computes it.

    An id of None is the top level. The subsumer is the common ancestor with the greatest minimum
    depth; d is its maximum depth plus one, and a and b are its distances to the two concepts.
    A taxonomy with several roots gets a virtual root, one edge above each concept's farthest
    ancestor, which wins ties with the real roots.
    """
    if predicted_id == expected_id:
        return 1.0
    predicted_ancestors, expected_ancestors = (
        {} if id is None else taxonomy.ancestors(id) for id in (predicted_id, expected_id)
    )
    common_ancestors = predicted_ancestors.keys() & expected_ancestors.keys()
    subsumer = min(
        common_ancestors, key=lambda id: (-taxonomy.depth(id), id != predicted_id, id), default=None
    )
    if subsumer is None or (
        taxonomy.roots[1:] and subsumer != predicted_id and not taxonomy.depth(subsumer)
    ):
        ancestor_maps = predicted_ancestors, expected_ancestors
        return 2 / (2 + sum(max(m.values(), default=-1) + 1 for m in ancestor_maps))
    subsumer_ancestors = taxonomy.ancestors(subsumer)
    # NLTK's distance may pass through an ancestor of the subsumer, if that path is shorter.
    distance = sum(
        min(ancestors[id] + steps for id, steps in subsumer_ancestors.items())
        for ancestors in (predicted_ancestors, expected_ancestors)
    )
    depth = taxonomy.get_max_depth(subsumer) + 1
    return 2 * depth / (distance + 2 * depth)


def compute_confidence_interval(values: Sequence[float]) -> tuple[float, float]:
    """Return a 95% confidence interval for the mean of scores between 0 and 1.

    This is Wilson's interval with the sample's variance in place of p(1 - p). For hits and
    misses the two are equal, and unlike the normal interval it never shrinks to a point.
    """
    n, mean = len(values), statistics.fmean(values)
    half_width = _Z_SCORE_95 * math.sqrt(
        statistics.pvariance(values) / n + _Z_SCORE_95**2 / (4 * n**2)
    )
    centre, scale = mean + _Z_SCORE_95**2 / (2 * n), 1 + _Z_SCORE_95**2 / n
    return max(0.0, (centre - half_width) / scale), min(1.0, (centre + half_width) / scale)


@dataclass(frozen=True)
class Scores:
    """Metrics averaged over the queries, on a scale from 0 to 100.

    Attributes:
        n: The number of queries.
        h1: Hits at 1, the percentage of queries whose top prediction is an expected parent.
        h5: Hits at 5.
        h10: Hits at 10.
        mrr: The mean reciprocal rank of the highest-ranked expected parent.
        wup: The mean Wu-Palmer similarity of the top prediction to the nearest expected parent.
        intervals: The 95% confidence interval of each metric, by attribute name.
    """

    n: int
    h1: float
    h5: float
    h10: float
    mrr: float
    wup: float
    intervals: dict[str, tuple[float, float]]


def score_rankings(
    taxonomy: Taxonomy, queries: Sequence[Query], rankings: Sequence[Sequence[Suggestion]]
) -> Scores:
    """Score `rankings`. Any parent of a query is correct, unless `taxonomy` lacks it."""
    rows = [
        _score_query(taxonomy, q, [s.id for s in r]) for q, r in zip(queries, rankings, strict=True)
    ]
    columns = dict(zip(METRIC_LABELS, zip(*rows, strict=True), strict=True))
    means = {name: _to_percent(statistics.fmean(values)) for name, values in columns.items()}
    bounds = {name: compute_confidence_interval(values) for name, values in columns.items()}
    intervals = {
        name: (_to_percent(low), _to_percent(high)) for name, (low, high) in bounds.items()
    }
    return Scores(len(queries), **means, intervals=intervals)


def _score_query(taxonomy: Taxonomy, query: Query, predicted_ids: list[str | None]) -> list[float]:
    """Return the value of each metric, in the order of `METRIC_LABELS`."""
    expected_ids = [id for id in query.parents if id in taxonomy] if query.parents else [None]
    rank = next(
        (rank for rank, id in enumerate(predicted_ids, 1) if id in expected_ids), float("inf")
    )
    scorable_ids = [id for id in predicted_ids[:1] if id is None or id in taxonomy]
    wup = max(
        (
            compute_wu_palmer(taxonomy, predicted_id, id)
            for predicted_id in scorable_ids
            for id in expected_ids
        ),
        default=0,
    )
    return [float(rank <= 1), float(rank <= 5), float(rank <= 10), 1 / rank, wup]


def _to_percent(fraction: float) -> float:
    return round(100 * fraction, 2)


@dataclass(frozen=True)
class ConfidenceCut:
    """The terms whose top prediction has a confidence of at least `min_confidence`."""

    min_confidence: float
    n: int
    coverage: float
    """The percentage of all terms that reach the threshold."""
    h1: float | None
    """The percentage of these terms that are correct, or None if `n` is 0."""
    hit_count: int

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of `h1`. It is undefined if `n` is 0."""
        hits = [1.0] * self.hit_count + [0.0] * (self.n - self.hit_count)
        low, high = compute_confidence_interval(hits)
        return _to_percent(low), _to_percent(high)

    @property
    def meets_target(self) -> bool:
        """Whether the whole interval reaches `BULK_ACCEPT_TARGET`, which takes 35 or more terms."""
        return self.n > 0 and self.interval[0] >= BULK_ACCEPT_TARGET


@dataclass(frozen=True)
class CalibrationMetrics:
    """How well the confidence of the top predictions matches their accuracy."""

    calibration_error: float
    """The expected calibration error over ten bins of equal width. 0 is best."""
    cuts: tuple[ConfidenceCut, ...]

    @classmethod
    def from_predictions(cls, predictions: Sequence[tuple[float, bool]]) -> Self:
        """Compute the metrics from the (confidence, is correct) pair of each top prediction."""
        bin_errors = [0.0] * CALIBRATION_BIN_COUNT
        for confidence, is_correct in predictions:
            bin_index = min(int(confidence * CALIBRATION_BIN_COUNT), CALIBRATION_BIN_COUNT - 1)
            bin_errors[bin_index] += confidence - is_correct
        cuts = []
        for threshold in CONFIDENCE_THRESHOLDS:
            hits = [is_correct for confidence, is_correct in predictions if confidence >= threshold]
            h1 = round(100 * sum(hits) / len(hits), 2) if hits else None
            coverage = round(100 * len(hits) / len(predictions), 2)
            cuts.append(ConfidenceCut(threshold, len(hits), coverage, h1, sum(hits)))
        return cls(round(sum(map(abs, bin_errors)) / len(predictions), 4), tuple(cuts))

    @property
    def confident_cut(self) -> ConfidenceCut:
        """The cut at the threshold of the status "confident"."""
        return self.cuts[CONFIDENCE_THRESHOLDS.index(CONFIDENT_THRESHOLD)]

    def select_bulk_accept_cut(self, min_threshold: float) -> ConfidenceCut | None:
        """Return the best cut for Accept many, or None if no term reaches `min_threshold`.

        Of the cuts that meet the target, it is the one with the most terms. If there is none, it
        is the one with the highest lower bound. A tie goes to the higher threshold.
        """
        cuts = [c for c in self.cuts if c.n and c.min_confidence >= min_threshold]
        if suitable_cuts := [cut for cut in cuts if cut.meets_target]:
            return max(suitable_cuts, key=lambda cut: cut.n)
        return max(cuts, key=lambda cut: cut.interval[0], default=None)
