"""Renders an evaluation as a self-contained HTML page."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple

from taxograft.evaluation import report_summary
from taxograft.evaluation.error_analysis import (
    ERROR_KINDS,
    AccuracyBin,
    ErrorAnalysis,
    Misplacement,
)
from taxograft.evaluation.metrics import (
    BULK_ACCEPT_TARGET,
    METRIC_LABELS,
    CalibrationMetrics,
    Scores,
)
from taxograft.methods import get_method_class
from taxograft.placement.results import format_confidence
from taxograft.taxonomy import Query, Taxonomy
from taxograft.utils import html

if TYPE_CHECKING:
    from taxograft.evaluation.evaluator import Evaluation

MAX_LISTED_ERRORS = 50

_METRIC_DEFINITIONS = {
    "H@1": "Hits at 1: the percentage of terms whose first suggestion is a right parent.",
    "H@5, H@10": "The percentage of terms with a right parent among the first 5 or 10 suggestions.",
    "MRR": "The mean reciprocal rank. A term scores 100 if a right parent comes first, 50 if it "
    "comes second, 33 if third, and so on.",
    "Wu-Palmer": "How close the first suggestion is to a right parent in the taxonomy. It is 100 "
    "for that parent, and falls with the distance to the ancestor that they share.",
}
_BASELINE_DEFINITIONS = {
    "nearest-concept": "A baseline that suggests the concept whose text is most like the term's.",
    "nearest-sibling": "A baseline that suggests the parents of that most similar concept.",
}
_HELD_OUT_CAVEAT = (
    "Real additions are often harder to place than existing leaves, so these figures can be too "
    "high, and they cannot justify a threshold below the default. If you have two releases, "
    "measure on the real additions:"
)


class ReportSource(NamedTuple):
    """What was evaluated. A path is None if it is unknown."""

    taxonomy: Taxonomy
    """The taxonomy that the predictions were scored in."""
    queries: Sequence[Query]
    taxonomy_path: str | PathLike[str] | None
    queries_path: str | PathLike[str] | None


def render_report(evaluation: "Evaluation", analysis: ErrorAnalysis, source: ReportSource) -> bytes:
    is_calibrated = get_method_class(evaluation.method).is_calibrated
    calibration = evaluation.confidence if is_calibrated else None
    taxonomy_name = html.get_file_name(source.taxonomy_path)
    return html.render_page(
        f"Evaluation of {taxonomy_name}" if taxonomy_name else "Evaluation",
        *_render_summary(evaluation, calibration, len(analysis.mistakes), source),
        _render_scores(evaluation),
        _render_thresholds(evaluation, calibration)
        if calibration
        else _render_score_bins(analysis),
        *_render_error_breakdowns(analysis),
        *_render_term_breakdowns(analysis),
        *_render_errors(analysis.mistakes, source.taxonomy, is_calibrated),
    )


def _render_summary(
    evaluation: "Evaluation",
    calibration: CalibrationMetrics | None,
    error_count: int,
    source: ReportSource,
) -> Iterator[html.Markup]:
    file_names = map(html.get_file_name, (source.taxonomy_path, source.queries_path))
    yield html.render_paragraph(
        report_summary.describe_queries(evaluation, *file_names),
        " ",
        report_summary.describe_inputs(evaluation, source.taxonomy, source.queries),
    )
    for headline, details in (
        report_summary.describe_accuracy(evaluation, error_count),
        report_summary.describe_threshold(
            calibration, report_summary.get_min_threshold(evaluation)
        ),
    ):
        yield html.render_paragraph(html.render_element("strong", headline), " ", details)
    if evaluation.queries == "held-out":
        yield html.render_paragraph(_HELD_OUT_CAVEAT)
        yield html.render_element("pre", "taxograft evaluate OLDER --against NEWER")


def _render_scores(evaluation: "Evaluation") -> html.Markup:
    def render_cell(scores: Scores, metric: str) -> html.Markup:
        low, high = scores.intervals[metric]
        return _render_cell(f"{getattr(scores, metric):.1f}", f"{low:.1f}–{high:.1f}")

    columns = [(evaluation.method, evaluation.scores), *evaluation.baselines.items()]
    rows = (
        [heading, *(render_cell(scores, metric) for _, scores in columns)]
        for metric, heading in METRIC_LABELS.items()
    )
    definitions = _METRIC_DEFINITIONS | _BASELINE_DEFINITIONS
    return html.render_section(
        "Scores",
        html.render_paragraph(
            "Each score is out of 100, and higher is better. Below it is its 95% confidence "
            "interval. The last two columns are simple baselines on the same terms."
        ),
        html.render_table(["Score", *(name for name, _ in columns)], rows, class_="scores"),
        html.render_description_list((name, [text]) for name, text in definitions.items()),
    )


def _render_thresholds(evaluation: "Evaluation", calibration: CalibrationMetrics) -> html.Markup:
    min_threshold = report_summary.get_min_threshold(evaluation)
    rows = (
        [
            f"{cut.min_confidence:.0%}",
            _render_cell(f"{cut.n:,}", f"{cut.coverage:.1f}% of all"),
            _render_cell(f"{cut.h1:.1f}%", report_summary.format_interval(cut.interval)),
            f"{cut.n - cut.hit_count:,}",
        ]
        for cut in calibration.cuts
        if cut.n
    )
    return html.render_section(
        "Accuracy by confidence",
        html.render_paragraph(
            "Accept many, in the review page, accepts each first suggestion whose confidence "
            "reaches a threshold. This report recommends the lowest threshold, of "
            f"{min_threshold:.0%} or more, at which the whole 95% interval is at least "
            f"{BULK_ACCEPT_TARGET}% right. Choose a higher one if errors are costly."
        ),
        html.render_table(["Threshold", "Terms", "Right", "Errors"], rows),
    )


def _render_score_bins(analysis: ErrorAnalysis) -> html.Markup:
    term_count = analysis.by_confidence[-1].n
    bins = [
        b._replace(label=f"Top {b.n / term_count:.0%}, from {b.label}")
        for b in analysis.by_confidence
    ]
    return html.render_section(
        "Accuracy by confidence",
        html.render_paragraph("H@1 among the terms whose first suggestion has the highest score."),
        _render_accuracy_chart("Terms", bins),
    )


def _render_error_breakdowns(analysis: ErrorAnalysis) -> Iterator[html.Markup]:
    if analysis.mistakes:
        kind_counts = [
            (_render_cell(kind, ERROR_KINDS[kind]), count) for kind, count in analysis.kinds.items()
        ]
        yield html.render_section(
            "Kinds of error",
            html.render_paragraph(
                "Each wrong first suggestion counts under the first kind that applies. "
                f"{analysis.any_ancestor:.1f}% of all first suggestions are an expected parent "
                "or an ancestor of one."
            ),
            _render_distribution_chart("The suggestion is", kind_counts),
        )
    if analysis.cousin_distance:
        distance_counts = [(str(steps), n) for steps, n in analysis.cousin_distance.items()]
        yield html.render_section(
            "Cousin distance",
            html.render_paragraph(
                "For a suggestion on another branch, the number of links from the term up to the "
                "ancestor that they share. A small number is a near miss."
            ),
            _render_distribution_chart("Links", distance_counts),
        )
    if analysis.valid_paths is not None:
        note = f"{analysis.valid_paths:.1f}% of the terms have a valid generated path."
        yield html.render_section("Path validity", html.render_paragraph(note))


def _render_term_breakdowns(analysis: ErrorAnalysis) -> Iterator[html.Markup]:
    """Yield the breakdowns that divide the terms into at least two different groups."""
    overlap_note = "H@1 by how many of a term's names are already names in the taxonomy."
    if analysis.overlap_correlation is not None:
        overlap_note += f" The correlation with correctness is {analysis.overlap_correlation:.2f}."
    frequency_note = (
        "H@1 by how common a term's names are, on the Zipf scale: 3 is once in a million words, "
        "and each step up is ten times as common."
    )
    for title, note, heading, bins in (
        ("Lemma overlap", overlap_note, "Known names", analysis.by_overlap),
        ("Word frequency", frequency_note, "Frequency", analysis.by_frequency or []),
    ):
        if len({b.label for b in bins}) > 1:
            chart = _render_accuracy_chart(heading, bins)
            yield html.render_section(title, html.render_paragraph(note), chart)


def _render_errors(
    errors: Sequence[Misplacement], taxonomy: Taxonomy, is_calibrated: bool
) -> Iterator[html.Markup]:
    if listed_errors := errors[:MAX_LISTED_ERRORS]:
        yield html.render_section(
            "Most confident errors",
            html.render_paragraph(
                f"{len(listed_errors):,} of {len(errors):,}. A suggestion counts as wrong even "
                "where it is as good as the expected parent."
            ),
            *(_render_error(error, taxonomy, is_calibrated) for error in listed_errors),
        )


def _render_error(error: Misplacement, taxonomy: Taxonomy, is_calibrated: bool) -> html.Markup:
    def render_parent(label: str, id: str | None) -> html.Markup:
        path = taxonomy.get_label_path(id) if id is not None and id in taxonomy else ()
        return html.render_concept(label, id, path)

    confidence = error.confidence
    score = format_confidence(confidence) if is_calibrated else f"{confidence:.2f}"
    suggestion = html.join_markup(
        f"{score} ", render_parent(error.predicted_parent, error.predicted_id)
    )
    entries: list[tuple[str, list[str]]] = [
        ("Suggested", [] if error.kind == "no answer" else [suggestion]),
        ("Expected", [*map(render_parent, error.expected_parents, error.expected_ids)]),
        ("Kind", [error.kind]),
    ]
    heading = html.render_element("h3", html.isolate_text(error.term))
    return html.render_element("article", heading, html.render_description_list(entries))


def _render_cell(text: str, note: str) -> html.Markup:
    return html.join_markup(text, " ", html.render_element("small", note))


def _render_accuracy_chart(heading: str, bins: Sequence[AccuracyBin]) -> html.Markup:
    bars = ((b.label, b.h1, f"{b.h1:.1f}% of {b.n:,}") for b in bins)
    return _render_bar_chart([heading, "H@1"], bars)


def _render_distribution_chart(heading: str, counts: Sequence[tuple[str, int]]) -> html.Markup:
    total = sum(n for _, n in counts)
    bars = ((label, 100 * n / total, f"{n / total:.1%} ({n:,})") for label, n in counts if n)
    return _render_bar_chart([heading, "Errors"], bars)


def _render_bar_chart(
    headings: Sequence[str], bars: Iterable[tuple[str, float, str]]
) -> html.Markup:
    """Return a table with one bar for each (label, percentage, caption)."""
    rows = []
    for label, percentage, caption in bars:
        bar = html.render_element("div", class_="bar", style=f"width: {percentage:.1f}%")
        rows.append([label, html.join_markup(caption, bar)])
    return html.render_table(headings, rows, class_="chart")
