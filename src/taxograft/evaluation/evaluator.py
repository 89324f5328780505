"""Evaluates a method and the baselines on terms whose parents are known."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import Any, Unpack

from taxograft.encoders.hub import BASELINE_ENCODER, DEFAULT_ENCODER
from taxograft.errors import TaxograftError
from taxograft.evaluation.error_analysis import ErrorAnalysis, analyse_errors
from taxograft.evaluation.metrics import CalibrationMetrics, Scores, score_rankings
from taxograft.evaluation.queries import has_nested_queries, remove_test_items, select_queries
from taxograft.evaluation.report import ReportSource, render_report
from taxograft.methods import Suggestion
from taxograft.placement import Placer, PlacerSettings
from taxograft.placement.classifier import Classifier
from taxograft.placement.examples import convert_examples
from taxograft.placement.llm.judgements import has_llm_answer
from taxograft.taxonomy import Concept, Query, Taxonomy
from taxograft.utils.files import open_output

BASELINE_METHODS = ("nearest-concept", "nearest-sibling")
MAX_SCORED_RANK = 64

_SOURCE_DESCRIPTIONS = {
    "test": "from the test file",
    "release": "that the later release added",
    "held-out": "held out of the taxonomy",
}


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`.

    Attributes:
        method: The name of the evaluated method.
        queries: The source of the queries: "test", "release" or "held-out".
        names_only: Whether definitions were ignored.
        scores: The method's scores.
        baselines: The scores of each baseline on the same queries, by method name.
        llm: The name of the LLM whose answers the scores include, if any.
        llm_answer_count: The number of queries for which the LLM's answer was used.
    """

    method: str
    queries: str
    names_only: bool
    scores: Scores
    baselines: dict[str, Scores]
    llm: str | None
    llm_answer_count: int
    _known_taxonomy: Taxonomy = field(repr=False)
    _predictions: tuple[Taxonomy, Sequence[Query], list[list[Suggestion]]] = field(repr=False)

    @property
    def confidence(self) -> CalibrationMetrics:
        """The accuracy and coverage at each confidence threshold, and the calibration error."""
        return CalibrationMetrics.from_predictions(
            [
                (ranking[0].confidence, ranking[0].id in (query.parents or [None]))
                if ranking
                else (0, False)
                for query, ranking in zip(*self._predictions[1:], strict=True)
            ]
        )

    @property
    def summary(self) -> str:
        """A sentence that states the number of queries, their source and the input used."""
        inputs = "from names alone" if self.names_only else "with definitions where there are any"
        inputs += f", {self.llm_answer_count:,} of them with the LLM {self.llm}" if self.llm else ""
        terms = f"{self.scores.n:,} term{'s' * (self.scores.n != 1)}"
        return f"{terms} {_SOURCE_DESCRIPTIONS[self.queries]}, {inputs}."

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object that `taxograft evaluate --json` prints."""
        run_fields = {"method": self.method, "queries": self.queries, "names_only": self.names_only}
        llm_fields = {"llm": self.llm, "llm_answers": self.llm_answer_count} if self.llm else {}
        baselines = {name: asdict(scores) for name, scores in self.baselines.items()}
        confidence = self.confidence
        calibration_fields = {
            "calibration_error": confidence.calibration_error,
            "by_confidence": [
                {"least": cut.min_confidence, "n": cut.n, "coverage": cut.coverage, "h1": cut.h1}
                for cut in confidence.cuts
            ],
        }
        return {
            **asdict(self.scores),
            **calibration_fields,
            **run_fields,
            **llm_fields,
            "baselines": baselines,
        }

    def analyse(self, language: str = "en") -> ErrorAnalysis:
        """Classify the incorrect top predictions, and break the accuracy down by term.

        Args:
            language: The code of the language whose word frequencies are used.

        Returns:
            The analysis. Its `kinds` holds the number of errors of each kind.
        """
        return analyse_errors(*self._predictions, language, self._known_taxonomy)

    def save_report(
        self,
        path: str | PathLike[str],
        language: str = "en",
        *,
        taxonomy_path: str | PathLike[str] | None = None,
        queries_path: str | PathLike[str] | None = None,
    ) -> None:
        """Write the scores and the error analysis as a self-contained HTML page.

        Args:
            path: The file to write.
            language: The code of the language whose word frequencies are used.
            taxonomy_path: The taxonomy's file, which the page names.
            queries_path: The test file or the later release, which the page names.

        Raises:
            InputError: If `path` cannot be written.
        """
        source = ReportSource(*self._predictions[:2], taxonomy_path, queries_path)
        page = render_report(self, self.analyse(language), source)
        with open_output(path) as file:
            file.write(page)


def evaluate(
    taxonomy: Taxonomy,
    *,
    test: Sequence[Query] | None = None,
    against: Taxonomy | None = None,
    classify: bool = False,
    inner: bool = False,
    **settings: Unpack[PlacerSettings],
) -> Evaluation:
    """Score a method and the baselines on terms whose parents are known.

    Without `test` or `against`, leaves are held out of `taxonomy` and used as the queries.

    Args:
        taxonomy: The taxonomy to place the queries in.
        test: The test queries. Any that are still in `taxonomy` are removed from it, together
            with their descendants. If 5% are under others, they are placed as one batch.
        against: A later release of `taxonomy`. Every concept that it added is a query, and they
            are placed as one batch.
        classify: Whether to score a `Classifier`. `test` then has filed items, and any of them
            that are among the `examples` are left out of those.
        inner: With `classify`, whether any category may get items.
        **settings: The keyword arguments of `Placer`.

    Returns:
        The scores of the method and of the baselines.

    Raises:
        TypeError: If `taxonomy` or `against` is not a `Taxonomy`.
        TaxograftError: If both `test` and `against` are passed, if `model` is passed with
            neither, or if there are no queries.
    """
    if not isinstance(taxonomy, Taxonomy) or not isinstance(against, Taxonomy | None):
        raise TypeError("evaluate needs a Taxonomy, such as taxograft.load(path) returns.")
    if settings.get("model") and test is None and against is None:
        raise TaxograftError(
            "A saved model has seen every concept. Give test terms or a later release."
        )
    placer: Placer
    if classify:
        if not test or against is not None:
            raise TaxograftError("To evaluate classify, give test items, and no later release.")
        if (examples := settings.get("examples")) is not None:
            settings["examples"] = remove_test_items(convert_examples(examples, taxonomy), test)
        query_source, queries, is_batch = "test", test, False
        placer = Classifier(taxonomy, inner=inner, **settings)
    else:
        query_source, taxonomy, queries = select_queries(
            taxonomy, test, against, settings.get("seed", 0)
        )
        placer = Placer(taxonomy, **settings)
        is_batch = against is not None or has_nested_queries(taxonomy, queries)
    terms = [query.term for query in queries]
    scored_taxonomy, rankings, llm_answer_count = _place_queries(placer, queries, is_batch)
    # The baselines get the same input as the method, but not the encoder tuned for the ranker.
    is_tuned = list(placer.encoder.sources) == [DEFAULT_ENCODER] and not settings.get("encoder")
    baseline_settings: PlacerSettings = {
        **settings,
        "encoder": BASELINE_ENCODER if is_tuned else placer.encoder,
        "names_only": placer.names_only,
        "model": None,
        "effort": None,
        "options": {},
        "llm": None,
        "examples": None,
    }
    baselines = {}
    for name in BASELINE_METHODS:
        baseline_settings["method"] = name
        baseline_rankings = Placer(taxonomy, **baseline_settings).rank_parents(
            terms, MAX_SCORED_RANK
        )
        baselines[name] = score_rankings(scored_taxonomy, queries, baseline_rankings)
    scores = score_rankings(scored_taxonomy, queries, rankings)
    return Evaluation(
        placer.method,
        query_source,
        placer.names_only,
        scores,
        baselines,
        placer.llm,
        llm_answer_count,
        taxonomy,
        (scored_taxonomy, queries, rankings),
    )


def _place_queries(
    placer: Placer, queries: Sequence[Query], is_batch: bool
) -> tuple[Taxonomy, list[list[Suggestion]], int]:
    """Return the taxonomy to score in, the rankings, and how many include an LLM's answer."""
    terms = [query.term for query in queries]
    if not (is_batch or placer.llm):
        return placer.taxonomy, placer.rank_parents(terms, MAX_SCORED_RANK), 0
    placements = placer.place(terms, MAX_SCORED_RANK, nest=is_batch)
    additions = [
        Concept(placement.id, query.term.label, query.parents)
        for placement, query in zip(placements, queries, strict=True)
        if is_batch and placement.id not in placer.taxonomy
    ]
    rankings = [[Suggestion(c.id, c.confidence) for c in p.candidates] for p in placements]
    scored_taxonomy = (
        Taxonomy([*placer.taxonomy.values(), *additions]) if additions else placer.taxonomy
    )
    return scored_taxonomy, rankings, sum(map(has_llm_answer, placements)) if placer.llm else 0
