"""Classifies a method's errors, following the analysis of Cho et al. 2020."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

from taxograft.methods import Suggestion
from taxograft.placement.results import TOP_LEVEL_LABEL
from taxograft.taxonomy import Concept, Query, Taxonomy, Term, normalize_label

ERROR_KINDS = {
    "higher ancestor": "an ancestor of an expected parent",
    "sibling": "a child of an expected parent",
    "other sense": "the parent of a concept that has one of the term's names",
    "shared word": "the parent of a concept whose names share a word with the term's",
    "other": "none of these",
    "no answer": "missing, or a generated path that ends at no concept",
}
FREQUENCY_BIN_COUNT = 6
COVERAGE_FRACTIONS = (0.05, 0.1, 0.25, 0.5, 0.75, 1.0)


class AccuracyBin(NamedTuple):
    """A group of `n` terms, and the percentage of them whose top prediction is correct."""

    label: str
    n: int
    h1: float


class Misplacement(NamedTuple):
    """An incorrect top prediction, with the labels and the ids of the parents."""

    term: str
    predicted_parent: str
    expected_parents: list[str]
    kind: str
    confidence: float
    predicted_id: str | None
    """None for the top level, or if there is no prediction."""
    expected_ids: Sequence[str | None]


class _ChildVocabulary(NamedTuple):
    """The names of a concept's children, and the words in them."""

    names: set[str]
    words: set[str]


@dataclass(frozen=True)
class ErrorAnalysis:
    """The kinds of error that a method makes, and its accuracy on groups of terms."""

    kinds: dict[str, int]
    """The number of errors of each kind. The first matching entry of `ERROR_KINDS` applies."""
    cousin_distance: dict[int, int]
    """The number of errors on another branch, by the term's distance to the common ancestor."""
    any_ancestor: float
    """The percentage of top predictions that are an expected parent or an ancestor of one."""
    valid_paths: float | None
    """The percentage of terms with a valid generated path, or None if no path was generated."""
    overlap_correlation: float | None
    """The correlation of correctness with the number of the term's names in the taxonomy."""
    by_overlap: list[AccuracyBin]
    by_frequency: list[AccuracyBin] | None
    """None if wordfreq is not installed or does not support the language."""
    by_confidence: list[AccuracyBin]
    """Growing fractions of the most confident terms, labelled with their minimum confidence."""
    mistakes: list[Misplacement]
    """The errors, in descending order of confidence."""


def analyse_errors(
    taxonomy: Taxonomy,
    queries: Sequence[Query],
    rankings: Sequence[Sequence[Suggestion]],
    language: str = "en",
    known_taxonomy: Taxonomy | None = None,
) -> ErrorAnalysis:
    """Analyse the top prediction for each query. `language` selects the word frequencies.

    If `taxonomy` includes the queries, `known_taxonomy` is the part that the method saw.
    """
    known_taxonomy = known_taxonomy or taxonomy
    top_predictions = [ranking[0] if ranking else None for ranking in rankings]
    pairs = list(zip(queries, top_predictions, strict=True))
    hits = [
        prediction is not None and prediction.id in (q.parents or [None]) for q, prediction in pairs
    ]
    incorrect_pairs = [pair for pair, hit in zip(pairs, hits, strict=True) if not hit]
    # Many errors may share a predicted parent that has thousands of children.
    get_child_vocabulary = cache(partial(_collect_child_vocabulary, known_taxonomy))
    mistakes = [
        _describe_misplacement(taxonomy, query, prediction, get_child_vocabulary)
        for query, prediction in incorrect_pairs
    ]
    kinds = Counter(mistake.kind for mistake in mistakes)
    distances = Counter(
        _compute_cousin_distance(taxonomy, query, prediction)
        for query, prediction in incorrect_pairs
    )
    overlaps = [
        sum(bool(known_taxonomy.named(name)) for name in _get_normalized_names(q.term))
        for q in queries
    ]
    has_variance = len(set(overlaps)) > 1 and len(set(hits)) > 1
    correlation = round(statistics.correlation(overlaps, hits), 3) if has_variance else None
    overlap_ranges = {"none": range(1), "one": range(1, 2), "several": range(2, max(overlaps) + 1)}
    indices_by_group = {
        name: [i for i, n in enumerate(overlaps) if n in overlap_range]
        for name, overlap_range in overlap_ranges.items()
    }
    return ErrorAnalysis(
        kinds={kind: kinds[kind] for kind in ERROR_KINDS},
        cousin_distance={steps: distances[steps] for steps in sorted(distances) if steps},
        any_ancestor=_compute_percentage([True] * kinds["higher ancestor"] + hits, len(hits)),
        valid_paths=_compute_path_validity(taxonomy, top_predictions),
        overlap_correlation=correlation,
        by_overlap=[
            _build_bin(name, hits, indices) for name, indices in indices_by_group.items() if indices
        ],
        by_frequency=_bin_by_frequency(queries, hits, language),
        by_confidence=_bin_by_confidence(top_predictions, hits),
        mistakes=sorted(mistakes, key=lambda mistake: -mistake.confidence),
    )


def _describe_misplacement(
    taxonomy: Taxonomy,
    query: Query,
    prediction: Suggestion | None,
    get_child_vocabulary: Callable[[str], _ChildVocabulary],
) -> Misplacement:
    def get_label(id: str | None) -> str:
        return TOP_LEVEL_LABEL if id is None else taxonomy[id].label if id in taxonomy else id

    expected_ids: Sequence[str | None] = query.parents or [None]
    expected_parents = [get_label(id) for id in expected_ids]
    if prediction is None:
        return Misplacement(
            query.term.label, "", expected_parents, "no answer", 0, None, expected_ids
        )
    kind = (
        "other"
        if prediction.id is None
        else _classify_error(taxonomy, query, prediction.id, get_child_vocabulary(prediction.id))
    )
    return Misplacement(
        query.term.label,
        get_label(prediction.id),
        expected_parents,
        kind,
        round(prediction.confidence, 4),
        prediction.id,
        expected_ids,
    )


def _classify_error(
    taxonomy: Taxonomy, query: Query, predicted_id: str, child_vocabulary: _ChildVocabulary
) -> str:
    if any(predicted_id in taxonomy.ancestors(id) for id in query.parents if id in taxonomy):
        return "higher ancestor"
    if {*(taxonomy[predicted_id].parents or [None])} & {*(query.parents or [None])}:
        return "sibling"
    term_names = _get_normalized_names(query.term)
    if term_names & child_vocabulary.names:
        return "other sense"
    return "shared word" if {*" ".join(term_names).split()} & child_vocabulary.words else "other"


def _collect_child_vocabulary(taxonomy: Taxonomy, id: str) -> _ChildVocabulary:
    names = {
        name for child in taxonomy.children(id) for name in _get_normalized_names(taxonomy[child])
    }
    return _ChildVocabulary(names, {*" ".join(names).split()})


def _compute_cousin_distance(
    taxonomy: Taxonomy, query: Query, prediction: Suggestion | None
) -> int:
    """Return the number of edges from the term up to its common ancestor with `prediction`.

    The result is 0 if there is none, or if `prediction` is above or below an expected parent.
    """
    if prediction is None or prediction.id is None:
        return 0
    expected_ancestor_maps = [taxonomy.ancestors(id) for id in query.parents if id in taxonomy]
    predicted_ancestors = taxonomy.ancestors(prediction.id)
    is_above = any(prediction.id in ancestors for ancestors in expected_ancestor_maps)
    is_below = not predicted_ancestors.keys().isdisjoint(query.parents)
    if is_above or is_below:
        return 0
    return min(
        (
            1 + ancestors[id]
            for ancestors in expected_ancestor_maps
            for id in ancestors.keys() & predicted_ancestors
        ),
        default=0,
    )


def _compute_path_validity(
    taxonomy: Taxonomy, top_predictions: Sequence[Suggestion | None]
) -> float | None:
    paths = [prediction.path for prediction in top_predictions if prediction and prediction.path]
    is_valid = [all(a in taxonomy[b].parents for a, b in pairwise(path)) for path in paths]
    return _compute_percentage(is_valid, len(top_predictions)) if paths else None


def _bin_by_frequency(
    queries: Sequence[Query], hits: list[bool], language: str
) -> list[AccuracyBin] | None:
    """Return bins of equal size, ordered by the mean Zipf frequency of the term's names."""
    try:
        from wordfreq import zipf_frequency

        frequencies = [
            statistics.fmean(zipf_frequency(n, language) for n in _get_normalized_names(q.term))
            for q in queries
        ]
    except (ImportError, LookupError, ValueError):
        return None
    order = sorted(range(len(frequencies)), key=frequencies.__getitem__)
    bin_count = min(FREQUENCY_BIN_COUNT, len(frequencies))
    bin_edges = (len(order) * i // bin_count for i in range(bin_count + 1))
    bins = [order[start:stop] for start, stop in pairwise(bin_edges)]
    return [
        _build_bin(
            f"{frequencies[indices[0]]:.1f} to {frequencies[indices[-1]]:.1f}", hits, indices
        )
        for indices in bins
    ]


def _bin_by_confidence(
    top_predictions: Sequence[Suggestion | None], hits: list[bool]
) -> list[AccuracyBin]:
    confidences = [prediction.confidence if prediction else 0 for prediction in top_predictions]
    order = sorted(range(len(hits)), key=lambda i: -confidences[i])
    sizes = sorted({max(1, round(fraction * len(hits))) for fraction in COVERAGE_FRACTIONS})
    return [_build_bin(f"{confidences[order[n - 1]]:.2f}", hits, order[:n]) for n in sizes]


def _get_normalized_names(item: Concept | Term) -> set[str]:
    return {normalize_label(name) for name in (item.label, *item.synonyms)}


def _build_bin(label: str, hits: list[bool], indices: Sequence[int]) -> AccuracyBin:
    return AccuracyBin(
        label, len(indices), _compute_percentage([hits[i] for i in indices], len(indices))
    )


def _compute_percentage(flags: Sequence[bool], total_count: int) -> float:
    return round(100 * sum(flags) / total_count, 2)
